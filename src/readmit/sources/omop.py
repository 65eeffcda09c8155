"""The OMOP Common Data Model, 5.3 and 5.4, from files or from PostgreSQL."""

from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from readmit.errors import InputError
from readmit.records import Log
from readmit.settings import AdmissionsSettings, FileSettings, OmopSettings, Study
from readmit.sources import codes, postgres
from readmit.sources.files import FILE, ROW, read_cells, stem, table_files
from readmit.sources.published import as_published, coded
from readmit.sources.standard import Tables
from readmit.sources.table import Table

DEFAULTS: dict[str, object] = {}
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


def _read(fetch: Fetch, study: Study) -> Tables:
    log, settings, person = Log(), study.omop, pl.col("person_id")

    def table(name: str, needed: str, optional: str = "", section: str = "events") -> Table | None:
        columns = ["person_id", *needed.split()]
        cells = fetch(name, [*columns, *optional.split()])
        if cells is None:
            return None
        found = as_published(section, name, cells, columns, log, optional.split())
        found.settings = FileSettings(date_order=study.admissions.date_order)
        found.read_dates([column for column in columns if column.endswith("_date")])
        return found

    visits = table(
        "visit_occurrence",
        "visit_occurrence_id visit_concept_id visit_start_date visit_end_date",
        "visit_type_concept_id care_site_id discharge_to_concept_id discharged_to_concept_id",
        "admissions",
    )
    people = table("person", "gender_concept_id year_of_birth", "month_of_birth day_of_birth", "patients")
    if visits is None or people is None:
        raise InputError(f"The schema '{settings.schema_}' has no person and visit_occurrence tables. Set omop.schema.")
    kind = pl.col("visit_concept_id")
    inpatient, emergency = (kind.is_in([str(id) for id in ids]) for ids in (settings.inpatient, settings.emergency))
    unused = visits.cells.filter(~inpatient, ~emergency)["visit_concept_id"].value_counts()
    counts = tuple(f"{id}: {count:,}" for id, count in unused.sort("count", "visit_concept_id", descending=True).rows())
    log.note("Visits whose type is in neither omop.inpatient nor omop.emergency", int(unused["count"].sum()), counts)
    if visits.cells.filter(inpatient).is_empty():
        raise InputError(f"No visit has a type in omop.inpatient. Choose from the types here: {', '.join(counts)}.")

    events = [coded(visits, person, "visit_start_date", "visit", pl.when(emergency).then(pl.lit("ED")))]
    principal = pl.DataFrame(schema=dict.fromkeys(("visit_occurrence_id", "diagnosis", "diagnosis_system"), pl.String))
    extra = "condition_source_value condition_status_concept_id visit_occurrence_id"
    if conditions := table("condition_occurrence", "condition_concept_id condition_start_date", extra):
        # Standard concepts are SNOMED. Charlson needs the ICD codes, which are in the source values.
        source = conditions.cells["condition_source_value"]
        together = conditions.cells.select(pl.format("{} {}", person, "condition_start_date")).to_series()
        icd = codes.icd_systems(source.set(codes.local_numbers(source), None), together)
        log.note("Conditions whose source value is not an ICD code, so not in Charlson", icd.null_count())
        conditions.put(
            system=icd.fill_null("omop"), code=source.zip_with(icd.is_not_null(), _concept(conditions, "condition"))
        )
        events.append(coded(conditions, person, "condition_start_date", pl.col("system"), ["code"]))
        principal = (
            conditions.cells.filter(condition_status_concept_id=PRIMARY_DIAGNOSIS)
            .sort("code")
            .group_by("visit_occurrence_id")
            .agg(diagnosis=pl.col("code").first(), diagnosis_system=pl.col("system").first())
        )
    for name, domain, date in (
        ("drug_exposure", "drug", "drug_exposure_start_date"),
        ("procedure_occurrence", "procedure", "procedure_date"),
    ):
        if found := table(name, f"{domain}_concept_id {date}", f"{domain}_source_value"):
            found.put(code=_concept(found, domain))
            events.append(coded(found, person, date, "omop", ["code"]))

    deaths = table("death", "death_date", section="patients")
    stays = visits.cells.filter(inpatient).join(principal, on="visit_occurrence_id", how="left")
    periods = table("observation_period", "observation_period_start_date observation_period_end_date")
    if periods and _periods_are_usable(periods, [visits, *events], settings):
        stays = _with_follow_up(stays, periods)
    went = pl.coalesce(pl.col("discharged_to_concept_id", "discharge_to_concept_id").replace(["", "0"], None))
    meanings = {str(id): name for name, ids in DISPOSITIONS.items() for id in ids}
    own = study.admissions.dispositions if isinstance(study.admissions.dispositions, dict) else {}
    cells = stays.select(
        FILE,
        ROW,
        "^(diagnosis|diagnosis_system|followed_until)$",
        patient_id=person,
        admit="visit_start_date",
        discharge=pl.when(pl.col("visit_type_concept_id").ne_missing(STILL_IN)).then("visit_end_date"),
        disposition=went,
        emergency=pl.when(emergency).then(True),
        site="care_site_id",
    )
    admissions = Table(
        "admissions", visits.name, cells, AdmissionsSettings.model_validate({"dispositions": meanings | own}), log
    )

    month, day = (pl.col(f"{part}_of_birth").replace("", None) for part in ("month", "day"))
    people.cells = people.cells.select(
        FILE,
        ROW,
        patient_id=person,
        sex=pl.col("gender_concept_id").replace_strict({"8507": "M", "8532": "F"}, default=None),
        birth_date=pl.format("{}-{}-{}", "year_of_birth", month.fill_null("7"), day.fill_null("1")),
    )
    if deaths:
        people.cells = people.cells.join(
            deaths.cells.group_by(patient_id=person).agg(pl.col("death_date").min()), on="patient_id", how="left"
        )
    return Tables(admissions, [people], events)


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
