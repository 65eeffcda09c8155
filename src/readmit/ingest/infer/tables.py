"""What each table beside the admissions is, by what it holds."""

from typing import NamedTuple

import polars as pl

from readmit.codes.dispositions import disposition_meaning
from readmit.core.settings import EventsSettings, FileSettings
from readmit.ingest.converters.weather import temperature_columns
from readmit.ingest.formats.own_tables import is_own_output
from readmit.ingest.infer.columns import codes, results
from readmit.ingest.infer.columns.events import as_event_code
from readmit.ingest.infer.columns.links import choose_keys, is_in_the_records
from readmit.ingest.infer.columns.people import choose_people
from readmit.ingest.infer.columns.stays import Stays, date_pairs
from readmit.ingest.infer.drafts import Draft
from readmit.ingest.infer.findings import SECTIONS, Fit
from readmit.ingest.infer.headers import mentions, names_another_thing, says
from readmit.ingest.infer.profiles import Profile
from readmit.ingest.infer.samples import Sample
from readmit.ingest.names import candidates

USEFUL_TITLES = ("diagnoses", "procedures", "drugs", "results", "ed_visits", "death_date", "people")


class Use(NamedTuple):
    """What a table is taken to be, and why. Unless that `is_proved`, the user is asked."""

    name: str
    evidence: str
    is_proved: bool = True

    @property
    def section(self) -> str:
        return SECTIONS.get(self.name, self.name)


def use_of(sample: Sample, stays: Stays) -> Use:
    """Work out what a table is. The kinds are tried in turn, and the first that fits is taken."""
    if sample.problem:
        return Use("skip", f"it cannot be read. {sample.problem}", is_proved="is empty" in str(sample.problem))
    if not sample.rows:
        return Use("skip", "it has no rows")
    if is_own_output(sample.columns):
        return Use("skip", "readmit wrote it")
    draft = Draft("events", sample, EventsSettings())
    if not choose_keys(draft, stays, needed=False):
        return _use_without_ids(sample)
    if mentions(sample.title, "corrections"):
        reason = "its name says that it corrects other tables, which readmit cannot apply. Do so in the export"
        return Use("skip", reason, is_proved=False)
    patient, has_encounter = draft.columns.get("patient_id"), "encounter_id" in draft.columns
    is_dated = bool(sample.dates) or has_encounter
    return (
        (patient and _as_stays(draft, patient, stays))
        or (is_dated and _as_results(sample, draft.unassigned))
        or (patient and not has_encounter and _as_people(sample, patient, stays))
        or _as_codes(sample, draft.unassigned, is_dated)
        or _as_deaths(sample)
        or _as_doubtful(draft, stays)
        or Use("skip", "it has no codes, results, stays or deaths")
    )


def is_the_same_table(sample: Sample, stays: Stays) -> bool:
    """Return whether a table has more rows of the admissions: of the same kind, and mostly other stays."""
    columns = stays.draft.columns
    if sample.layout != stays.draft.sample.layout or mentions(sample.title, "ed_visits", "corrections"):
        return False
    if "admit" not in columns or "discharge" not in columns:
        return False

    def like(column: Profile) -> Profile:
        return sample.columns[sample.table.require(column.header, "")]

    admit, discharge = like(columns["admit"]), like(columns["discharge"])
    rows = pl.DataFrame({"patient": like(stays.patient).cells, "admit": admit.days, "discharge": discharge.days})
    are_new = rows.join(stays.rows, on=["patient", "admit"], how="semi").height <= 0.2 * rows.height
    return are_new and ("class" in columns or abs(_overnight_share(rows) - _overnight_share(stays.rows)) < 0.25)


def _use_without_ids(sample: Sample) -> Use:
    """Work out what a table is that has none of the admissions' ids."""
    if temperature_columns(sample.table) and sample.dates:
        return Use("weather", "it has temperatures for each day")
    if all(candidates("titles", sample.columns).values()):
        return Use("titles", "it has the standard columns of titles")
    repeating = [each for each in sample.columns.values() if each.distinct < 0.8 * each.filled]
    has_codes = any(Fit.PROVE in (as_event_code(each).fit, results.as_tests(each).fit) for each in repeating)
    if has_codes and (sample.dates or mentions(sample.title, *USEFUL_TITLES)):
        return Use("events", "it has codes or tests, but no column has the ids of the admissions", is_proved=False)
    if date_pairs(sample) and not names_another_thing(sample.title):
        return Use("admissions", "it has two dates that are days apart, as stays do", is_proved=False)
    if sample.is_cut_off and not names_another_thing(sample.title):
        return Use("patients", "the ids of the admissions may come after its first rows", is_proved=False)
    return _as_deaths(sample) or Use("skip", "no column has the ids of the admissions")


def _as_stays(draft: Draft, patient: Profile, stays: Stays) -> Use | None:
    """Find ED visits, or further stays.

    Rows that lie within the known stays, as moves between wards do, are neither.
    """
    sample, encounter = draft.sample, draft.columns.get("encounter_id")
    usual = candidates("admissions", sample.columns)
    named = [(sample.columns[a], sample.columns[b]) for a in usual["admit"] for b in usual["discharge"]]
    spans = [
        pl.DataFrame({"patient": patient.cells, "admit": first.days, "discharge": second.days}).drop_nulls("admit")
        for first, second in named or date_pairs(sample)
        if not says(second.header, "known") and not says(first.header, "ordered", "death_date")
    ]
    is_of_the_ed = mentions(sample.title, "ed_visits") or any(mentions(header, "triage") for header in sample.columns)
    if is_of_the_ed and sample.dates and all(_overnight_share(rows) < 0.5 for rows in spans):
        return Use("ed_visits", "its names say so, and its rows hardly last a night")
    has_drugs_or_results = any(
        says(header, "drugs", "value") or codes.as_drugs(column).fit for header, column in sample.columns.items()
    )
    is_of_something_else = has_drugs_or_results or mentions(sample.title, "drugs", "results", "death_date")
    if encounter and stays.encounter:
        in_known_encounters = encounter.cells.is_in(stays.encounter.counts["level"].implode()).sum()
        is_of_something_else |= in_known_encounters >= 0.98 * sample.rows
    if spans and not is_of_something_else and not any(_lie_within(rows, stays) for rows in spans):
        reason = "it has patients and two dates that are days apart, so it may hold returns"
        return Use("admissions", reason, is_proved=False)
    return None


def _as_results(sample: Sample, columns: list[Profile]) -> Use | None:
    """Find a table of results, with a column for each test or a row for each result."""
    across = results.tests_across(columns) if sample.dates else []
    well_known = sum(results.is_well_known(column.header) for column in across)
    if well_known > 1 or (across and mentions(sample.title, "results")):
        return Use("measurements", "it has a column for each test, under names that say so")
    are_drugs = mentions(sample.title, "drugs") or any(says(column.header, "drugs") for column in columns)
    has_values = any(says(column.header, "value") and not column.is_date for column in columns)
    has_numbers = has_values or any(column.is_number for column in columns)
    has_units = any(results.as_units(column).fit == Fit.PROVE for column in columns)
    if are_drugs and not has_values:
        return None
    if has_numbers and any(results.as_tests(column).fit == Fit.PROVE for column in columns):
        return Use("measurements", "it has numbers for well-known tests")
    if has_values and (has_units or mentions(sample.title, "results")):
        return Use("measurements", "it has results, and their tests or units")
    if has_values or (has_numbers and has_units and all(as_event_code(each).fit < Fit.PROVE for each in columns)):
        return Use("measurements", "it has values, which may be results", is_proved=False)
    return None


def _as_people(sample: Sample, patient: Profile, stays: Stays) -> Use | None:
    """Find a table of patients, which has about one row for each."""
    if patient.distinct < 0.9 * sample.rows and not mentions(sample.title, "people"):
        return None
    draft = Draft("patients", sample, FileSettings())
    draft.assign("patient_id", patient, "")
    choose_people(draft, patient, stays.lives)
    if len(draft.columns) > 1 or mentions(sample.title, "people"):
        return Use("patients", "it has a row for each patient, with their birth, sex or death")
    if any(as_event_code(column).fit >= Fit.SUGGEST or says(column.header, "code") for column in draft.unassigned):
        may_be_deaths = any(question.setting == "columns.death_date" for question in draft.questions)
        reason = "it has a row for each patient, who may have died"
        return Use("patients", reason, is_proved=False) if may_be_deaths else None
    if draft.questions:
        return Use("patients", "it has a row for each patient, with what may be their birth or death")
    if names_another_thing(sample.title) or mentions(sample.title, *USEFUL_TITLES):
        return None
    return Use("patients", "it has a row for each patient, and its columns may be features", is_proved=False)


def _as_codes(sample: Sample, columns: list[Profile], is_dated: bool) -> Use | None:
    """Find a table of diagnoses, procedures or drugs."""
    found = codes.code_columns(columns)
    is_named = any(says(column.header, "drugs") for column in columns)
    is_named |= mentions(sample.title, "diagnoses", "procedures", "drugs") and bool(columns)
    if found.diagnoses or found.procedures or is_named or any(codes.as_drugs(column).fit for column in columns):
        is_proved = is_dated and not names_another_thing(sample.title)
        return Use("events", "it has medical codes" if is_dated else "it has medical codes, but no dates", is_proved)
    return Use("events", "its values may be medical codes", is_proved=False) if found.doubtful else None


def _as_deaths(sample: Sample) -> Use | None:
    if any(says(column.header, "death_date") for column in sample.dates):
        return Use("patients", "it has dates of death", is_proved=False)
    return None


def _as_doubtful(draft: Draft, stays: Stays) -> Use | None:
    """Return a use to ask about, for a table of no known kind that may still matter."""
    sample, columns, patient = draft.sample, draft.unassigned, draft.columns.get("patient_id")
    could_give_dispositions = "encounter_id" in draft.columns and "disposition" not in stays.draft.columns
    if could_give_dispositions and any(map(_says_how_it_ended, columns)):
        reason = "it seems to have dispositions, which belong in the admissions. Join it to those"
        return Use("skip", reason, is_proved=False)
    has_a_useful_header = any(says(each.header, "code", "value", "disposition") for each in columns)
    if mentions(sample.title, *USEFUL_TITLES) or has_a_useful_header:
        return Use("events", "it has these patients' rows, under names that speak of their care", is_proved=False)
    measured = [each for each in results.tests_across(columns) if not names_another_thing(each.header)]
    if sample.dates and any(each.distinct > 10 for each in measured) and not names_another_thing(sample.title):
        return Use("measurements", "it has dated numbers, which may be results", is_proved=False)
    if patient and _has_days_of_its_own(sample, patient, stays):
        return Use("ed_visits", "it has these patients on days that are in none of their encounters", is_proved=False)
    return None


def _says_how_it_ended(column: Profile) -> bool:
    is_named = says(column.header, "disposition") or mentions(column.header, "death_date")
    return column.is_label and (is_named or "died" in map(disposition_meaning([]), column.levels))


def _overnight_share(rows: pl.DataFrame) -> float:
    return rows.select((pl.col("discharge") > pl.col("admit")).fill_null(False).mean()).item() or 0.0


def _has_days_of_its_own(sample: Sample, patient: Profile, stays: Stays) -> bool:
    """Return whether its rows fall outside the known encounters, as visits do, and are not named as something else."""
    dates = [each for each in sample.dates if is_in_the_records(each, stays) and not names_another_thing(each.header)]
    if not dates or names_another_thing(sample.title):
        return False
    rows = pl.DataFrame({"patient": patient.cells, "admit": dates[0].days}).drop_nulls()
    return not _lie_within(rows, stays)


def _lie_within(rows: pl.DataFrame, stays: Stays) -> bool:
    """Return whether nearly every row begins during one of its patient's known encounters."""
    known = stays.rows.select("patient", began="admit", ended="discharge").drop_nulls("began").sort("began")
    rows = rows.filter(pl.col("admit").is_between(known["began"].min(), known["began"].max())).sort("admit")
    latest = rows.join_asof(known, left_on="admit", right_on="began", by="patient", check_sortedness=False)
    within = latest.filter(pl.col("began").is_not_null(), (pl.col("admit") <= pl.col("ended")).fill_null(True))
    return within.height >= 0.98 * rows.height > 0
