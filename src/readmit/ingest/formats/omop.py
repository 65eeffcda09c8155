"""The OMOP Common Data Model, 5.3 and 5.4, from files or from a database."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from readmit.codes import procedures, systems, words
from readmit.codes.dispositions import UNIT, disposition_meaning, goes_to_a_unit
from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.records import Records
from readmit.core.settings import FileSettings, Study
from readmit.ingest.converters.events import AS_PROCEDURE
from readmit.ingest.formats.published import Published, batches_of, coded, events_of, standard_table
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.files import SUFFIXES, read_parts
from readmit.ingest.parsing.parts import FILE, ROW, Parts
from readmit.ingest.parsing.table import Table
from readmit.ingest.standard import Tables

if TYPE_CHECKING:
    from readmit.ingest.parsing.database import Database

DEFAULTS: dict[str, object] = {}
STILL_IN = "32220"
RANKS = {"32903": 1, "32902": 2}
"""The primary diagnosis at discharge comes before a primary diagnosis of any other time."""

USUAL_DESCENDANTS = {9201: (8717, 32037, 581379), 9203: (8870, 581381)}
DISPOSITIONS = {
    "home": (8536, 581476),
    "home_care": (38004195, 38004519),
    "facility": (8615, 8676, 8863, 8920, 8971, 38004277, 38004284, 38004285, 42898160),
    "hospice": (8546,),
    "against_advice": (4021968, 40482021),
    "transfer": (8717, 9201, 38004279),
    "absent": (44814693,),
    "died": (32218, 4216643),
}
REHABILITATION_OR_PSYCHIATRY = ["8920", "8971", "38004284", "38004285"]

MEANINGS = {str(concept): name for name, concepts in DISPOSITIONS.items() for concept in concepts}
VISIT = pl.col("visit_concept_id")

Fetch = Callable[[str, list[str], Collection[int] | None], Parts | None]
"""A function from a table's name and some columns to its rows, or to None if there is no such table.

Given some concepts, it may leave out the rows that have another concept in the first column.
"""

RESULT_COLUMNS = (
    "measurement_concept_id measurement_source_value measurement_datetime operator_concept_id value_as_number "
    "value_as_concept_id value_source_value unit_concept_id unit_source_value"
)
OPERATORS = {"4171756": "<", "4171754": "<", "4172704": ">", "4171755": ">"}
RESULT_WORDS = {"9191": "positive", "45884084": "positive", "9189": "negative", "45878583": "negative"}
RESULT_UNITS = {
    "8840": "mg/dL",
    "8713": "g/dL",
    "8636": "g/L",
    "8753": "mmol/L",
    "8749": "µmol/L",
    "9557": "mEq/L",
    "8554": "%",
}

PERIOD_START, PERIOD_END = (pl.col(f"observation_period_{edge}_date").dt.date() for edge in ("start", "end"))
SLACK_DAYS, LAST_MONTH_DAYS, LEAST_FOR_A_PATTERN = 7, 31, 10


def recognises(folder: Path) -> bool:
    return all(_files(folder, name) for name in ("person", "visit_occurrence"))


def read(folder: Path, study: Study) -> Tables:
    def fetch(name: str, columns: list[str], concepts: Collection[int] | None) -> Parts | None:
        return read_parts(files, columns, only=True) if (files := _files(folder, name)) else None

    return _read(_Cdm(fetch, Published(study)), study)


def read_database(database: "Database", study: Study) -> Tables:
    is_default = study.omop.schema_ == "public" and database.connection.dialect.name != "postgresql"
    tables = database.tables(None if is_default else study.omop.schema_)

    def fetch(name: str, columns: list[str], concepts: Collection[int] | None) -> Parts | None:
        return database.read_table(tables[name], columns, first_among=concepts) if name in tables else None

    return _read(_Cdm(fetch, Published(study)), study)


def _files(folder: Path, table: str) -> list[Path]:
    """Return a table's file, or its numbered files. If none can be read, return the others, whose error says why."""
    named = sorted(
        path for path in folder.iterdir() if re.match(rf"(?i){table}([-_ ]?(part)?[-_ ]?\d+)*(\.|$)", path.name)
    )
    return [path for path in named if path.is_dir() or path.name.lower().endswith(SUFFIXES)] or named


@dataclass(frozen=True)
class _Cdm:
    """The tables of the Common Data Model, wherever they are.

    Attributes:
        inferred: The settings that their contents have decided so far.
        diagnosis_systems: The revisions of ICD that the conditions so far are in.
    """

    fetch: Fetch
    published: Published
    inferred: dict[str, bool] = field(default_factory=dict)
    diagnosis_systems: set[str] = field(default_factory=set)

    def table(self, section: str, name: str, columns: str, dates: str = "", optional: str = "") -> Table | None:
        columns = f"person_id {columns}"
        parts = self.fetch(name, f"{columns} {dates} {optional}".split(), None)
        return None if parts is None else self.published.table(section, name, parts, columns, dates, optional)

    def with_descendants(self, concepts: list[int]) -> list[str]:
        """Add the concepts' descendants from `concept_ancestor` or, without that table, the commonest ones."""
        ancestor, descendant = columns = ["ancestor_concept_id", "descendant_concept_id"]
        ancestors = set(map(str, concepts))
        parts = self.fetch("concept_ancestor", columns, concepts) if concepts else None
        if parts is None:
            return [*ancestors, *(str(each) for concept in concepts for each in USUAL_DESCENDANTS.get(concept, ()))]
        pairs = batches_of(self.published.table("events", "concept_ancestor", parts, " ".join(columns)))
        return [*ancestors, *pl.concat(cells.filter(pl.col(ancestor).is_in(ancestors))[descendant] for cells in pairs)]

    def infer_setting(self, name: str, by_the_data: Callable[[], bool]) -> bool:
        """Return a setting of `omop`. If it is not given, the first batch that needs it decides it."""
        if name not in self.inferred:
            given = getattr(self.published.study.omop, name)
            self.inferred[name] = by_the_data() if given is None else given
        return self.inferred[name]


def _read(cdm: _Cdm, study: Study) -> Tables:
    """Open the stays and the patients now. The tables of events and results are opened as they are asked for."""
    inpatient, emergency = (cdm.with_descendants(each) for each in (study.omop.inpatient, study.omop.emergency))
    people = cdm.table("patients", "person", "gender_concept_id year_of_birth", "", "month_of_birth day_of_birth")
    visits = people and cdm.table(
        "events",
        "visit_occurrence",
        "visit_occurrence_id visit_concept_id",
        "visit_start_date visit_end_date",
        "visit_type_concept_id care_site_id discharge_to_concept_id discharged_to_concept_id "
        "discharge_to_source_value discharged_to_source_value",
    )
    if visits is None or people is None:
        raise InputError(
            f"The schema '{study.omop.schema_}' has no person and visit_occurrence tables. Set omop.schema. "
            "If it is not OMOP, name your own table in admissions.table or admissions.query."
        )
    in_hospital, last_visits = _hospital_visits(visits, inpatient, emergency)
    came_by_ed = pl.when(VISIT.is_in(emergency), VISIT.is_in(inpatient)).then(pl.lit("ED"))
    ed_visits = coded(in_hospital, "visit", came_by_ed, patient_id="person_id", date="visit_start_date")
    patients = _patients(people, cdm.table("patients", "death", "", "death_date"))
    periods = cdm.table(
        "patients", "observation_period", "", "observation_period_start_date observation_period_end_date"
    )

    def events() -> Iterator[Table]:
        yield Table("events", visits.name, ed_visits, FileSettings(), visits.log)
        yield from _coded_events(cdm)

    def finish(records: Records) -> Records:
        assert periods
        stays = _with_follow_up(records, periods, last_visits, study.omop.observation_periods)
        return replace(records, admissions=stays)

    encounters = _encounters(cdm, in_hospital, inpatient, emergency)
    return Tables(
        cdm.published.admissions(visits.name, encounters, MEANINGS),
        [patients],
        events(),
        inferred={"omop": cdm.inferred},
        finish=finish if periods else None,
        measurements=_measurements(cdm),
    )


def _hospital_visits(visits: Table, inpatient: list[str], emergency: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the stays and ED visits, and the `day` on which each person's last visit of any kind ended."""
    kept, other_types, ends = [], [], []
    for batch in visits.batches():
        other_types.append(batch.cells.filter(~VISIT.is_in(inpatient))["visit_concept_id"].value_counts())
        ends.append(batch.cells.group_by(patient_id="person_id").agg(day=pl.col("visit_end_date").dt.date().max()))
        is_used = batch.cells["visit_concept_id"].is_in([*inpatient, *emergency]).fill_null(False)
        batch.leave_out(~is_used, "neither a stay nor an ED visit")
        kept.append(batch.cells)
    by_type = pl.concat(other_types).group_by(VISIT).sum().sort("count", VISIT, descending=True)
    counts = tuple(f"{concept}: {count:,}" for concept, count in by_type.head(20).rows())
    visits.log.note("Visits whose type is not in omop.inpatient", int(by_type["count"].sum()), counts)
    in_hospital = pl.concat(kept)
    if not in_hospital["visit_concept_id"].is_in(inpatient).any():
        raise InputError(f"No visit has a type in omop.inpatient. Choose from the types here: {', '.join(counts)}.")
    return in_hospital, pl.concat(ends)


def _encounters(cdm: _Cdm, visits: pl.DataFrame, inpatient: list[str], emergency: list[str]) -> pl.DataFrame:
    """Return the stays and ED visits as the standard table of admissions."""
    concepts = "visit_type_concept_id", "discharged_to_concept_id", "discharge_to_concept_id"
    is_still_in = pl.any_horizontal(pl.col(concepts).eq_missing(STILL_IN))
    return visits.select(
        FILE,
        ROW,
        pl.when(VISIT.is_in(inpatient)).then(pl.lit("inpatient")).otherwise(pl.lit("emergency")).alias("class"),
        patient_id="person_id",
        encounter_id="visit_occurrence_id",
        admit="visit_start_date",
        discharge=pl.when(~is_still_in).then("visit_end_date"),
        disposition=_dispositions(cdm, visits),
        emergency=pl.when(VISIT.is_in(emergency)).then(True),
        site="care_site_id",
    )


def _dispositions(cdm: _Cdm, visits: pl.DataFrame) -> pl.Series:
    """Read each disposition by its concept, or else by the source's value.

    Where neither says more, concept 0 is home.
    """
    concept = visits["discharged_to_concept_id"].fill_null(visits["discharge_to_concept_id"]).replace(STILL_IN, None)
    source = visits["discharged_to_source_value"].fill_null(visits["discharge_to_source_value"])
    own = cdm.published.own_dispositions
    zero_is_home = cdm.infer_setting("zero_is_home", lambda: (concept != "0").any())
    by_concept = words.meanings_of(concept.replace("0", None), disposition_meaning([MEANINGS, *own]))
    by_source = words.meanings_of(source, disposition_meaning(own))
    disposition = by_concept.fill_null(by_source).fill_null(concept.replace("0", "home" if zero_is_home else None))
    to_unit = (disposition == "facility") & (concept.is_in(REHABILITATION_OR_PSYCHIATRY) | goes_to_a_unit(source, own))
    return disposition.set(to_unit.fill_null(False), UNIT)


def _patients(people: Table, deaths: Table | None) -> Table:
    """Return the standard table of patients.

    A birth without a month falls in July, and one without a day on the first.
    """
    month, day = pl.col("month_of_birth").fill_null("7"), pl.col("day_of_birth").fill_null("1")
    cells = people.cells.select(
        FILE,
        ROW,
        patient_id="person_id",
        sex=pl.col("gender_concept_id").replace_strict({"8507": "M", "8532": "F"}, default=None),
        birth_date=pl.format("{}-{}-{}", "year_of_birth", month, day),
    )
    if deaths:
        earliest = deaths.cells.group_by(patient_id="person_id").agg(pl.col("death_date").min())
        cells = cells.join(earliest, on="patient_id", how="left")
    else:
        people.log.note("There is no death table, so only deaths in hospital are known")
    return Table("patients", people.name, cells, FileSettings(), people.log)


def _coded_events(cdm: _Cdm) -> Iterator[Table]:
    optional = "condition_source_value condition_status_concept_id visit_occurrence_id"
    if table := cdm.table("events", "condition_occurrence", "condition_concept_id", "condition_start_date", optional):
        yield events_of(table, partial(_conditions, cdm))
    date = "drug_exposure_start_date"
    if table := cdm.table("events", "drug_exposure", "drug_concept_id", date, "drug_source_value"):
        yield events_of(table, partial(coded, system="omop", codes=_concept("drug"), patient_id="person_id", date=date))
    optional = "procedure_source_value visit_occurrence_id"
    if table := cdm.table("events", "procedure_occurrence", "procedure_concept_id", "procedure_date", optional):
        yield events_of(table, partial(_procedures, cdm))
    for name in ("measurement", "observation"):
        if table := cdm.table("events", name, "", f"{name}_date", f"{name}_source_value"):
            yield standard_table("events", table, partial(_diagnoses_among, name))


def _concept(domain: str) -> pl.Expr:
    """Choose the standard concept or, where there is none, the source's value."""
    return pl.coalesce(pl.col(f"{domain}_concept_id").replace("0", None), f"{domain}_source_value")


def _conditions(cdm: _Cdm, cells: pl.DataFrame) -> pl.DataFrame:
    """Return the conditions as events.

    The concepts are SNOMED, but Charlson needs the ICD codes in the source values.
    """
    source = cells["condition_source_value"]
    numbers = systems.bare_numbers(source)
    if not cdm.infer_setting("numbers_are_icd9", lambda: systems.are_icd9(numbers.values())):
        source = source.set(source.is_in(list(numbers)).fill_null(False), None)
    icd = systems.icd_systems(source, together=cells.select(pl.struct("person_id", "condition_start_date")).to_series())
    cdm.diagnosis_systems.update(values.distinct(icd))
    cdm.published.log.note("Conditions whose source value is not an ICD code, so not in Charlson", icd.null_count())
    return coded(
        cells,
        pl.lit(icd.fill_null("omop")),
        pl.when(icd.is_not_null()).then(source).otherwise(_concept("condition")),
        patient_id="person_id",
        date="condition_start_date",
        encounter_id="visit_occurrence_id",
        rank=pl.col("condition_status_concept_id").replace_strict(RANKS, default=None),
    )


def _procedures(cdm: _Cdm, cells: pl.DataFrame) -> pl.DataFrame:
    """Return the procedures as events.

    Models read the concept, but CMS's lists need the ICD code in the source value.
    """

    def name(source: str) -> str:
        is_own_number = source.isdecimal() and len(source) < 5 and "icd9" not in cdm.diagnosis_systems
        return procedures.procedure_name("omop" if is_own_number else procedures.UNNAMED, source)

    by_source = values.per_value(cells["procedure_source_value"], name)
    return coded(
        cells,
        "omop",
        _concept("procedure"),
        patient_id="person_id",
        date="procedure_date",
        encounter_id="visit_occurrence_id",
        **{AS_PROCEDURE: pl.coalesce(by_source, pl.format("omop:{}", "procedure_concept_id"))},
    )


def _diagnoses_among(name: str, table: Table) -> pl.DataFrame:
    """Return the diagnoses, such as secondary cancers, that the vocabulary did not send to the conditions."""
    system = systems.certain_revisions(table.cells[f"{name}_source_value"])
    diagnoses = table.cells.filter(system.is_not_null())
    if name == "observation":  # The other rows of `measurement` are read as results.
        table.leave_out(system.is_null(), "no diagnosis")
    code = pl.col(f"{name}_source_value")
    return coded(diagnoses, pl.lit(system.drop_nulls()), code, patient_id="person_id", date=f"{name}_date")


def _measurements(cdm: _Cdm) -> Iterator[Table]:
    if table := cdm.table("measurements", "measurement", "", "measurement_date", RESULT_COLUMNS):
        yield standard_table("measurements", table, _results)


def _results(table: Table) -> pl.DataFrame:
    """Return a batch of `measurement` as the standard table."""
    read_dates(table, ["measurement_datetime"])
    day, time = pl.col("measurement_date"), pl.col("measurement_datetime")
    source = pl.col("measurement_source_value")
    concept = pl.col("measurement_concept_id").replace("0", None)
    operator = pl.col("operator_concept_id").replace_strict(OPERATORS, default="")
    is_diagnosis = systems.certain_revisions(table.cells["measurement_source_value"]).is_not_null()
    rows = table.cells.select(
        FILE,
        ROW,
        patient_id="person_id",
        date=pl.when(time.dt.date() == day.dt.date()).then(time).otherwise(day),
        system=pl.when(concept.is_not_null()).then(pl.lit("omop")),
        code=pl.coalesce(concept, source),
        title=pl.when(source.str.contains(r"\pL{3}")).then(source),
        value=pl.coalesce(
            operator + pl.col("value_as_number"), _concept_or_source("value_as", "value_source_value", RESULT_WORDS)
        ),
        unit=_concept_or_source("unit", "unit_source_value", RESULT_UNITS),
    )
    table.leave_out(rows["code"].is_null(), "no test")
    return rows.filter(~is_diagnosis, pl.col("code").is_not_null())


def _concept_or_source(field: str, source: str, known: dict[str, str]) -> pl.Expr:
    """Name a word or a unit by its concept if that is `known`, or else by the source's value, or else by its number."""
    concept = pl.col(f"{field}_concept_id").replace("0", None)
    return pl.coalesce(concept.replace_strict(known, default=None), source, pl.format("concept {}", concept))


def _with_follow_up(records: Records, periods: Table, last_visits: pl.DataFrame, use: bool | None) -> pl.DataFrame:
    """Follow each stay to the end of the observation period that holds its discharge.

    One in no period is not followed.
    """
    spans = periods.cells.select(patient_id="person_id", start=PERIOD_START, end=PERIOD_END)
    if use is None and _end_with_the_records(spans, _last_records(records, last_visits)):
        periods.log.note("Observation periods are not used: they end with each person's last record")
        use = False
    if use is False:
        return records.admissions
    stays, discharge = records.admissions.with_row_index("_stay"), pl.col("discharge").dt.date()
    holding = stays.select("_stay", "patient_id", "discharge").join(spans, on="patient_id")
    until = holding.filter(discharge.is_between("start", "end")).group_by("_stay").agg(_until=pl.col("end").max())
    stays = stays.join(until, on="_stay", how="left", maintain_order="left")
    return stays.with_columns(followed_until=pl.coalesce("_until", discharge)).drop("_stay", "_until")


def _last_records(records: Records, last_visits: pl.DataFrame) -> pl.DataFrame:
    days = [last_visits.lazy()]
    days += [rows.select("patient_id", day="date") for rows in records.streams.values()]
    return pl.concat(days).group_by("patient_id").agg(pl.col("day").max()).collect(engine="streaming")


def _end_with_the_records(spans: pl.DataFrame, last_records: pl.DataFrame) -> bool:
    """Return whether periods end at their person's last record, or a fixed time after it.

    Such periods are longer for those who come back, so follow-up would depend on the outcome.
    """
    ends = spans.group_by("patient_id").agg(pl.col("end").max()).join(last_records, on="patient_id")
    early = ends.filter(pl.col("end") < pl.col("end").max() - pl.duration(days=LAST_MONTH_DAYS))
    days_after = (early["end"] - early["day"]).dt.total_days()
    tied = int((days_after <= SLACK_DAYS).sum())
    if days_after.count() >= LEAST_FOR_A_PATTERN:
        tied = max(tied, int(((days_after - days_after.median()).abs() <= SLACK_DAYS).sum()))
    return tied > max(0.5 * early.height, 0.02 * ends.height)
