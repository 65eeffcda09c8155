"""Care that the team itself arranges. It follows from the risk, so it is neither a reason nor a cause to call."""

import re

import polars as pl

from readmit.codes.procedures import ROUTINE_SERVICE

SYSTEM, CODE = pl.col("system").cast(pl.String), pl.col("code").cast(pl.String)
IS_AN_ILLNESS = ((SYSTEM == "icd10") & ~CODE.str.starts_with("Z")) | ((SYSTEM == "icd9") & ~CODE.str.starts_with("V"))
"""Every diagnosis is an illness but those of the chapters Z and V, which give a visit's purpose or a circumstance."""
ARRANGED_CODES = (
    r"^(icd10:Z(0|1[0-3]|2[3-9]|3[0-269]|4|5[0-4]|7[016])"
    r"|icd9:V(0[3-7]|2[0245]|5[0-9]|6[5-8]|7|8[0-2])"
    rf"|(cpt4?|hcpcs):({ROUTINE_SERVICE.pattern}|9896[6-8]|99[56]\d\d|G0463)$"
    r"|loinc:|lab:)"
)
"""Examinations, screening, vaccination, aftercare and counselling; billed visits and calls; and orders for tests."""
ARRANGED_WORDS = re.compile(
    r"(?i)^(?!.*\b(missed|no(?!\W+of\b)|not|without|dna|noshows?|cancell?ed|lost|ambulance|emergency)\b).*"
    r"(follow.?up|after.?care|appointment|\bappt|\bclinic\b|out.?patient|check.?up|\breferr|\bordered"
    r"|\b(scheduled|booked|enrol|vaccin)"
    r"|\b(tele)?phone|\bcalls?\b|tele(health|medicine)|(home|nurse|office).(visit|health|care)"
    r"|\blab\w* (test|procedure|order)s)"
)
"""Words for such care in a column's name, or in the title of a hospital's own code. Missed care does not match."""


def is_arranged(patient: str) -> pl.Expr:
    """Whether each event is arranged care. Events need their stay's `admit`, `discharge` and `principal` code.

    A visit other than to the ED is arranged, and so is all that is recorded at one since the discharge. What such a
    visit finds is still news: an illness that the stay did not have, and any result of a test. `patient` names the
    column of ids.
    """
    day, category = pl.col("date"), CODE.str.head(3)
    is_visit = SYSTEM == "visit"
    is_ed = is_visit & (CODE == "ED")
    day_has_only_arranged_visits = (is_visit.any() & ~is_ed.any()).over(patient, "date")
    is_at_a_visit = (day > pl.col("discharge")) & day_has_only_arranged_visits
    was_of_the_stay = day.is_between("admit", "discharge").any().over(patient, SYSTEM, category)
    is_a_finding = IS_AN_ILLNESS & ~was_of_the_stay & category.ne_missing(pl.col("principal").str.head(3))
    has_such_a_code = pl.format("{}:{}", SYSTEM, CODE).str.contains(ARRANGED_CODES)
    return (is_visit & ~is_ed) | has_such_a_code | (is_at_a_visit & ~is_a_finding)
