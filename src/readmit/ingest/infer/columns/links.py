"""Whose each row of events or results is, and when it was."""

from collections.abc import Mapping
from functools import partial

import polars as pl

from readmit.core.values import normalise_name
from readmit.ingest.infer.columns import keys
from readmit.ingest.infer.columns.stays import Stays
from readmit.ingest.infer.drafts import Draft
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, Evidence, Fit
from readmit.ingest.infer.headers import NameMatch, name_match, names_another_thing, says
from readmit.ingest.infer.profiles import ENOUGH_ROWS, Profile, say_the_same

LONG_BEFORE_DAYS = 10 * 365
NEAR_DAYS = 60


def choose_keys(draft: Draft, stays: Stays, needed: bool = True) -> bool:
    """Choose the ids of the patient and the encounter, and return whether the table has either. One is enough."""
    admissions = stays.draft.sample
    encounter = None

    def judged(column: Profile, key: Profile, has_another_key: bool) -> Evidence:
        evidence = keys.as_reference(column, key, has_another_key)
        if column.header == key.header and evidence.weight > 0 and column.header.lower() != "id":
            return Evidence(Fit.PROVE, f"it has the name and the values of '{key.header}'", 2)
        is_the_best = evidence.fit < Fit.PROVE or keys.reference_to(key, draft.sample, admissions) is column
        return evidence if is_the_best else ALLOWED

    if (key := stays.encounter) and draft.section != "patients":
        has_patient = keys.reference_to(stays.patient, draft.sample, admissions) is not None
        encounter = draft.choose("encounter_id", lambda column: judged(column, key, has_patient), ask=False)

    def as_patient(column: Profile) -> Evidence:
        evidence = judged(column, stays.patient, encounter is not None)
        if encounter and evidence.fit == Fit.PROVE and not says(column.header, "patient_id"):
            return evidence if _is_the_encounters_patient(column, encounter, stays) else CONTRADICTED
        return evidence

    is_needed = needed and not encounter
    patient = draft.choose("patient_id", as_patient, needed=is_needed, ask=is_needed)
    return bool(encounter or patient)


def choose_dates(draft: Draft, stays: Stays) -> None:
    """Choose the date of what happened, and any date on which the row became known.

    Copies of its encounter's dates, the date of an order, and an end serve only if the table has no other date.
    """
    has_encounter = "encounter_id" in draft.columns
    dates = _possible_dates(draft, stays)
    updated = [each for each in dates if says(each.header, "version")]
    dates = [each for each in dates if each not in updated]
    plain = [each for each in dates if not names_another_thing(each.header) or says(each.header, "date", "known")]
    dates = plain or [each for each in dates if has_encounter and _is_near_its_encounter(each, draft, stays, days=0)]

    # Sort the dates by what their headers say that they are.
    admissions = stays.draft.columns
    stay_headers = {admissions[name].header: name for name in ("admit", "discharge") if name in admissions}
    of_the_stay = [each for each in dates if _is_of_the_stay(each, stay_headers, stays)]
    ends = [
        each for each in of_the_stay if stay_headers.get(each.header) == "discharge" or says(each.header, "discharge")
    ]
    ordered = [each for each in dates if says(each.header, "ordered")]
    known = [each for each in dates if says(each.header, "known")]
    own = [each for each in dates if each not in (*of_the_stay, *ordered, *known)]
    own = [each for each in own if not says(each.header, "end")] or own

    # If the row is dated by something else, a date such as that of a report says when it became known.
    if "date" in draft.columns or own or (has_encounter and draft.section == "events"):
        sure = [each for each in known if _is_surely_when_known(each, draft, stays)]
        draft.choose("known", lambda column: ALLOWED if column in sure else CONTRADICTED, ask=False)
        updated += [each for each in known if each not in sure]
        known = []
    fitting = own or known or ordered
    if not fitting and not has_encounter:
        fitting = ends or of_the_stay
    as_date = partial(_as_date, fitting=fitting, draft=draft, stays=stays)
    date = draft.choose("date", as_date, "date", "start", needed=not has_encounter)
    if date and "known" not in draft.columns and draft.sample.rows >= ENOUGH_ROWS:
        draft.choose("known", lambda column: _as_known(column, date) if column in (*own, *updated) else CONTRADICTED)


def is_in_the_records(column: Profile, stays: Stays) -> bool:
    """Return whether a column holds dates from the years of the records, and not from long before, as births are."""
    if not column.is_date:
        return False
    long_before = stays.rows.select(pl.col("admit").min() - pl.duration(days=LONG_BEFORE_DAYS)).item()
    return long_before is not None and (column.days > long_before).sum() > column.days.count() / 2


def _is_the_encounters_patient(column: Profile, encounter: Profile, stays: Stays) -> bool:
    """Return whether a column has each encounter's patient. Where ids count up from 1, results may look like them."""
    assert stays.encounter
    known = pl.DataFrame({"patient": stays.patient.cells, "encounter": stays.encounter.cells})
    rows = pl.DataFrame({"patient": column.cells, "encounter": encounter.cells}).drop_nulls()
    rows = rows.join(known, on="encounter", how="semi")
    return rows.join(known, on=["patient", "encounter"], how="semi").height >= 0.8 * rows.height


def _possible_dates(draft: Draft, stays: Stays) -> list[Profile]:
    """Return the columns of dates, except those of a birth, a death, a cancellation or the extract itself."""
    dates = [each for each in draft.unassigned if is_in_the_records(each, stays)]
    if "date" in draft.sample.layout:  # Then `time` gives only the time of day, even if it has the date again.
        dates = [each for each in dates if normalise_name(each.header) != "time"]
    dates = [each for each in dates if not says(each.header, "withdrawn", "death_date")]
    return [each for each in dates if not _is_of_the_extract(each, stays)]


def _as_date(column: Profile, fitting: list[Profile], draft: Draft, stays: Stays) -> Evidence:
    has_encounter = "encounter_id" in draft.columns
    if column not in fitting:
        return ALLOWED if column.is_date and not fitting and not has_encounter else CONTRADICTED
    if has_encounter and not _is_near_its_encounter(column, draft, stays, NEAR_DAYS):
        is_named = name_match(column.header, "date") >= NameMatch.SAYS
        return Evidence(Fit.SUGGEST, "it is often far from its row's encounter", doubted=not is_named)
    if all(say_the_same(column, other) for other in fitting):
        return Evidence(Fit.PROVE, "it is the only date of its kind", column.has_times)
    return Evidence(Fit.SUGGEST, "it holds dates within the records' years")


def _is_of_the_extract(column: Profile, stays: Stays) -> bool:
    """Return whether every row has one day, as the rows of many months' encounters cannot."""
    is_one_day = column.filled >= ENOUGH_ROWS and column.days.drop_nulls().n_unique() == 1
    return is_one_day and stays.rows["admit"].n_unique() >= ENOUGH_ROWS and normalise_name(column.header) != "date"


def _is_surely_when_known(column: Profile, draft: Draft, stays: Stays) -> bool:
    """Return whether a date says when the row became known.

    Its coder may have created it, or a warehouse years later.
    """
    if not names_another_thing(column.header):
        return True
    return "encounter_id" in draft.columns and _is_near_its_encounter(column, draft, stays, NEAR_DAYS)


def _is_near_its_encounter(column: Profile, draft: Draft, stays: Stays, days: int) -> bool:
    """Return whether most of a column's dates lie within so many `days` of their row's encounter."""
    if not stays.encounter:
        return True
    spans = stays.rows.select("admit", end=pl.coalesce("discharge", "admit"), encounter=stays.encounter.cells)
    spans = spans.group_by("encounter").agg(pl.min("admit"), pl.max("end"))
    rows = pl.DataFrame({"encounter": draft.columns["encounter_id"].cells, "day": column.days})
    rows = rows.drop_nulls().join(spans, on="encounter")
    margin = pl.duration(days=days)
    near = rows.filter(pl.col("day").is_between(pl.col("admit") - margin, pl.col("end") + margin))
    return near.height >= 0.8 * rows.height


def _is_of_the_stay(column: Profile, headers: Mapping[str, str], stays: Stays) -> bool:
    """Return whether a column copies a date of the admissions, whose `headers` these are.

    A header such as "start" may be theirs, and yet be a drug's own here. The column then has other days too.
    """
    if name := headers.get(column.header):
        return column.days.is_in(stays.rows[name].implode()).sum() == column.days.count()
    return says(column.header, "admit", "discharge")


def _as_known(column: Profile, date: Profile) -> Evidence:
    delay = (column.days - date.days).dt.total_days().drop_nulls()
    if delay.is_between(0, 30).sum() < 0.97 * delay.len() or not (delay > 0).any():
        return CONTRADICTED
    return Evidence(Fit.SUGGEST, f"it is soon after '{date.header}'", doubted=says(column.header, "version"))
