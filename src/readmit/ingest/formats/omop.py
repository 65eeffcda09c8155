"""The OMOP Common Data Model, 5.3 and 5.4, from files or from PostgreSQL."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from readmit.codes import systems
from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.settings import AdmissionsSettings, FileSettings, OmopSettings, Study
from readmit.ingest.formats.published import as_published, coded
from readmit.ingest.parsing import postgres
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.files import FILE, ROW, read_cells, stem, table_files
from readmit.ingest.parsing.table import Table
from readmit.ingest.standard import Tables

DEFAULTS: dict[str, object] = {}
PERSON = pl.col("person_id")
STILL_IN, PRIMARY_DIAGNOSIS = "32220", "32902"
DISPOSITIONS = {
    "home": (8536, 581476),
    "home_care": (38004519,),
    "facility": (8676, 8863, 8920, 8971, 38004277, 38004285),
    "hospice": (8546,),
    "against_advice": (4021968, 40482021),
    "transfer": (8717, 9201, 38004279),
    "absent": (44814693,),
    "died": (4216643,),
}

Fetch = Callable[[str, Sequence[str]], pl.DataFrame | None]
"""From a table's name and some columns to those of them that it has, or None if there is no such table."""


def recognises(folder: Path) -> bool:
    return {"person", "visit_occurrence"} <= _files(folder).keys()


def read(folder: Path, study: Study) -> Tables:
    files = _files(folder)
    return _read(lambda name, columns: read_cells(files[name], columns, only=True) if name in files else None, study)


def read_database(url: str, study: Study) -> Tables:
    with postgres.reading(url, study.omop.schema_) as fetch:
        return _read(fetch, study)


def _files(folder: Path) -> dict[str, Path]:
    return {stem(path): path for path in (*table_files(folder), *filter(Path.is_dir, folder.iterdir()))}


@dataclass(frozen=True)
class _Database:
    """The model's tables, wherever they are."""

    fetch: Fetch
    study: Study
    log: Log = field(default_factory=Log)

    def table(self, name: str, needed: str, optional: str = "", section: str = "events") -> Table | None:
        """`person_id` and these columns, with the dates read. None if there is no such table."""
        columns = ["person_id", *needed.split()]
        cells = self.fetch(name, [*columns, *optional.split()])
        if cells is None:
            return None
        table = as_published(section, name, cells, columns, self.log, optional.split())
        table.settings = FileSettings(date_order=self.study.admissions.date_order)
        read_dates(table, [column for column in columns if column.endswith("_date")])
        return table


def _read(fetch: Fetch, study: Study) -> Tables:
    cdm, settings = _Database(fetch, study), study.omop
    visits = cdm.table(
        "visit_occurrence",
        "visit_occurrence_id visit_concept_id visit_start_date visit_end_date",
        "visit_type_concept_id care_site_id discharge_to_concept_id discharged_to_concept_id",
        "admissions",
    )
    people = cdm.table("person", "gender_concept_id year_of_birth", "month_of_birth day_of_birth", "patients")
    if visits is None or people is None:
        raise InputError(f"The schema '{settings.schema_}' has no person and visit_occurrence tables. Set omop.schema.")
    stays = _inpatient_visits(visits, settings)
    ed_visit = pl.when(_is_visit_of(settings.emergency)).then(pl.lit("ED"))
    events, settled = [coded(visits, PERSON, "visit_start_date", "visit", ed_visit)], {}

    optional = "condition_source_value condition_status_concept_id visit_occurrence_id"
    if conditions := cdm.table("condition_occurrence", "condition_concept_id condition_start_date", optional):
        settled["numbers_are_icd9"] = _add_icd_codes(conditions, settings.numbers_are_icd9)
        events.append(coded(conditions, PERSON, "condition_start_date", pl.col("system"), ["code"]))
        stays = stays.join(_principal_diagnoses(conditions), on="visit_occurrence_id", how="left")
    events += _drugs_and_procedures(cdm)

    periods = cdm.table("observation_period", "observation_period_start_date observation_period_end_date")
    if periods and _periods_are_usable(periods, [visits, *events], settings):
        stays = _with_follow_up(stays, periods)
    patients = _patients(people, cdm.table("death", "death_date", section="patients"))
    return Tables(_admissions(stays, visits, study), [patients], events, settled={"omop": settled})


def _is_visit_of(concepts: Sequence[int]) -> pl.Expr:
    return pl.col("visit_concept_id").is_in([str(concept) for concept in concepts])


def _inpatient_visits(visits: Table, settings: OmopSettings) -> pl.DataFrame:
    others = visits.cells.filter(~_is_visit_of([*settings.inpatient, *settings.emergency]))
    by_type = others["visit_concept_id"].value_counts().sort("count", "visit_concept_id", descending=True)
    counts = tuple(f"{concept}: {count:,}" for concept, count in by_type.rows())
    visits.log.note("Visits whose type is in neither omop.inpatient nor omop.emergency", others.height, counts)
    stays = visits.cells.filter(_is_visit_of(settings.inpatient))
    if stays.is_empty():
        raise InputError(f"No visit has a type in omop.inpatient. Choose from the types here: {', '.join(counts)}.")
    return stays


def _add_icd_codes(conditions: Table, numbers_are_icd9: bool | None) -> bool:
    """Standard concepts are SNOMED, but Charlson needs the ICD codes, which are in the source values.

    Returns whether bare numbers among those were taken for ICD-9.
    """
    source = conditions.cells["condition_source_value"]
    numbers = systems.bare_numbers(source)
    if numbers_are_icd9 is None:
        numbers_are_icd9 = systems.are_icd9(numbers.values())
    could_be_icd = source if numbers_are_icd9 else source.set(source.is_in(list(numbers)).fill_null(False), None)
    same_day = conditions.cells.select(pl.format("{} {}", PERSON, "condition_start_date")).to_series()
    icd = systems.icd_systems(could_be_icd, same_day)
    conditions.log.note("Conditions whose source value is not an ICD code, so not in Charlson", icd.null_count())
    code = source.zip_with(icd.is_not_null(), _concept(conditions, "condition"))
    conditions.put(system=icd.fill_null("omop"), code=code)
    return numbers_are_icd9


def _principal_diagnoses(conditions: Table) -> pl.DataFrame:
    primary = conditions.cells.filter(condition_status_concept_id=PRIMARY_DIAGNOSIS).sort("code")
    return primary.group_by("visit_occurrence_id").agg(
        diagnosis=pl.col("code").first(), diagnosis_system=pl.col("system").first()
    )


def _drugs_and_procedures(cdm: _Database) -> Iterator[Table]:
    for name, domain, date in (
        ("drug_exposure", "drug", "drug_exposure_start_date"),
        ("procedure_occurrence", "procedure", "procedure_date"),
    ):
        if table := cdm.table(name, f"{domain}_concept_id {date}", f"{domain}_source_value"):
            table.put(code=_concept(table, domain))
            yield coded(table, PERSON, date, "omop", ["code"])


def _admissions(stays: pl.DataFrame, visits: Table, study: Study) -> Table:
    cells = stays.select(
        FILE,
        ROW,
        "^(diagnosis|diagnosis_system|followed_until)$",
        patient_id=PERSON,
        admit="visit_start_date",
        discharge=pl.when(pl.col("visit_type_concept_id").ne_missing(STILL_IN)).then("visit_end_date"),
        disposition=pl.coalesce(pl.col("discharged_to_concept_id", "discharge_to_concept_id").replace(["", "0"], None)),
        emergency=pl.when(_is_visit_of(study.omop.emergency)).then(True),
        site="care_site_id",
    )
    meanings = {str(concept): name for name, concepts in DISPOSITIONS.items() for concept in concepts}
    own = study.admissions.dispositions if isinstance(study.admissions.dispositions, dict) else {}
    settings = AdmissionsSettings.model_validate({"dispositions": meanings | own})
    return Table("admissions", visits.name, cells, settings, visits.log)


def _patients(people: Table, deaths: Table | None) -> Table:
    month, day = (pl.col(f"{part}_of_birth").replace("", None) for part in ("month", "day"))
    cells = people.cells.select(
        FILE,
        ROW,
        patient_id=PERSON,
        sex=pl.col("gender_concept_id").replace_strict({"8507": "M", "8532": "F"}, default=None),
        birth_date=pl.format("{}-{}-{}", "year_of_birth", month.fill_null("7"), day.fill_null("1")),
    )
    if deaths:
        earliest = deaths.cells.group_by(patient_id=PERSON).agg(pl.col("death_date").min())
        cells = cells.join(earliest, on="patient_id", how="left")
    return Table("patients", people.name, cells, FileSettings(), people.log)


def _concept(table: Table, domain: str) -> pl.Series:
    """The standard concept or, where there is none, the source's value."""
    concept = pl.col(f"{domain}_concept_id").replace(["", "0"], None)
    return table.cells.select(pl.coalesce(concept, f"{domain}_source_value")).to_series()


def _day(column: str) -> pl.Expr:
    return pl.col(column).dt.date()


def _periods_are_usable(periods: Table, dated: list[Table], settings: OmopSettings) -> bool:
    """A period that just ends at its person's last record would make follow-up depend on coming back."""
    if settings.observation_periods is not None:
        return settings.observation_periods
    visits, *events = dated
    days = [visits.cells.select("person_id", day=_day("visit_end_date"))]
    days += [each.cells.select(person_id="patient_id", day=_day("date")) for each in events]
    last = pl.concat(days).group_by("person_id").agg(pl.col("day").max())
    ends = (
        periods.cells.group_by("person_id")
        .agg(end=_day("observation_period_end_date").max())
        .join(last, on="person_id")
    )
    early = pl.col("end") < pl.col("end").max() - pl.duration(days=31)
    at_last_record = ends.filter(early, (pl.col("end") - pl.col("day")).dt.total_days() <= 7).height
    usable = at_last_record <= max(0.5 * ends.filter(early).height, 0.02 * ends.height)
    if not usable:
        periods.log.note("Observation periods are not used: they end at each person's last record")
    return usable


def _with_follow_up(stays: pl.DataFrame, periods: Table) -> pl.DataFrame:
    """Follow-up ends with the period that holds the discharge. Outside every period, there is none."""
    start, end = _day("observation_period_start_date"), _day("observation_period_end_date")
    holding = stays["visit_occurrence_id", "person_id", "visit_end_date"].join(periods.cells, on="person_id")
    holding = holding.filter(_day("visit_end_date").is_between(start, end))
    until = holding.group_by("visit_occurrence_id").agg(followed_until=end.max())
    stays = stays.join(until, on="visit_occurrence_id", how="left")
    return stays.with_columns(pl.col("followed_until").fill_null(_day("visit_end_date")))
