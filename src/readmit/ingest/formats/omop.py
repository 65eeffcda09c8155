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
from readmit.ingest.events import AS_PROCEDURE
from readmit.ingest.formats import omop_results
from readmit.ingest.formats.omop_periods import with_follow_up
from readmit.ingest.formats.published import Published, batches_of, coded, events_of, standard_table
from readmit.ingest.parsing.files import FILE, ROW, SUFFIXES, Parts, read_parts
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
UNITS = ["8920", "8971", "38004284", "38004285"]
"""The facilities for rehabilitation and for psychiatry."""
MEANINGS = {str(concept): name for name, concepts in DISPOSITIONS.items() for concept in concepts}
VISIT = pl.col("visit_concept_id")

Fetch = Callable[[str, list[str], Collection[int] | None], Parts | None]
"""From a table's name and some columns to its rows, or None if there is no such table.

Given some concepts, it may leave out the rows that have another in the first column.
"""


def recognises(folder: Path) -> bool:
    return all(_files(folder, name) for name in ("person", "visit_occurrence"))


def read(folder: Path, study: Study) -> Tables:
    def fetch(name: str, columns: list[str], concepts: Collection[int] | None) -> Parts | None:
        return read_parts(files, columns, only=True) if (files := _files(folder, name)) else None

    return _read(_Model(fetch, Published(study)), study)


def read_database(database: "Database", study: Study) -> Tables:
    is_default = study.omop.schema_ == "public" and database.connection.dialect.name != "postgresql"
    tables = database.tables(None if is_default else study.omop.schema_)

    def fetch(name: str, columns: list[str], concepts: Collection[int] | None) -> Parts | None:
        return database.read_table(tables[name], columns, first_among=concepts) if name in tables else None

    return _read(_Model(fetch, Published(study)), study)


def _files(folder: Path, table: str) -> list[Path]:
    """One, or several with numbers. If none is of a kind that can be read, reading the others says so."""
    named = sorted(
        path for path in folder.iterdir() if re.match(rf"(?i){table}([-_ ]?(part)?[-_ ]?\d+)*(\.|$)", path.name)
    )
    return [path for path in named if path.is_dir() or path.name.lower().endswith(SUFFIXES)] or named


@dataclass(frozen=True)
class _Model:
    """The model's tables, wherever they are. `settled` takes the settings that their contents decide.

    `diagnosis_systems` takes the revisions of ICD that the conditions are in.
    """

    fetch: Fetch
    published: Published
    settled: dict[str, bool] = field(default_factory=dict)
    diagnosis_systems: set[str] = field(default_factory=set)

    def table(self, section: str, name: str, columns: str, dates: str = "", optional: str = "") -> Table | None:
        columns = f"person_id {columns}"
        parts = self.fetch(name, f"{columns} {dates} {optional}".split(), None)
        return None if parts is None else self.published.table(section, name, parts, columns, dates, optional)

    def with_descendants(self, concepts: list[int]) -> list[str]:
        """By `concept_ancestor`, or without it the commonest."""
        columns, family = ["ancestor_concept_id", "descendant_concept_id"], set(map(str, concepts))
        if not concepts or (parts := self.fetch("concept_ancestor", columns, concepts)) is None:
            return [*family, *(str(each) for concept in concepts for each in USUAL_DESCENDANTS.get(concept, ()))]
        theirs = pl.col(columns[0]).is_in(family)
        pairs = batches_of(self.published.table("events", "concept_ancestor", parts, " ".join(columns)))
        return [*family, *pl.concat(cells.filter(theirs)[columns[1]] for cells in pairs)]

    def settle(self, name: str, by_the_data: Callable[[], bool]) -> bool:
        if name not in self.settled:
            given = getattr(self.published.study.omop, name)
            self.settled[name] = by_the_data() if given is None else given
        return self.settled[name]


def _read(model: _Model, study: Study) -> Tables:
    inpatient, emergency = (model.with_descendants(each) for each in (study.omop.inpatient, study.omop.emergency))
    people = model.table("patients", "person", "gender_concept_id year_of_birth", "", "month_of_birth day_of_birth")
    visits = people and model.table(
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
    patients = _patients(people, model.table("patients", "death", "", "death_date"))
    periods = model.table(
        "patients", "observation_period", "", "observation_period_start_date observation_period_end_date"
    )

    def events() -> Iterator[Table]:
        yield Table("events", visits.name, ed_visits, FileSettings(), visits.log)
        yield from _coded_events(model)

    def amend(records: Records) -> Records:
        assert periods
        stays = with_follow_up(records, periods, last_visits, study.omop.observation_periods)
        return replace(records, admissions=stays)

    admissions = model.published.admissions(
        visits.name, _encounters(model, in_hospital, inpatient, emergency), MEANINGS
    )
    return Tables(
        admissions,
        [patients],
        events(),
        settled={"omop": model.settled},
        amend=amend if periods else None,
        measurements=_measurements(model),
    )


def _hospital_visits(visits: Table, inpatient: list[str], emergency: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The stays and ED visits, and the `day` on which each person's last visit of any kind ended."""
    kept, others, ends = [], [], []
    for batch in visits.batches():
        others.append(batch.cells.filter(~VISIT.is_in(inpatient))["visit_concept_id"].value_counts())
        ends.append(batch.cells.group_by(patient_id="person_id").agg(day=pl.col("visit_end_date").dt.date().max()))
        is_used = batch.cells["visit_concept_id"].is_in([*inpatient, *emergency]).fill_null(False)
        batch.leave_out(~is_used, "neither a stay nor an ED visit")
        kept.append(batch.cells)
    by_type = pl.concat(others).group_by(VISIT).sum().sort("count", VISIT, descending=True)
    counts = tuple(f"{concept}: {count:,}" for concept, count in by_type.head(20).rows())
    visits.log.note("Visits whose type is not in omop.inpatient", int(by_type["count"].sum()), counts)
    in_hospital = pl.concat(kept)
    if not in_hospital["visit_concept_id"].is_in(inpatient).any():
        raise InputError(f"No visit has a type in omop.inpatient. Choose from the types here: {', '.join(counts)}.")
    return in_hospital, pl.concat(ends)


def _encounters(model: _Model, visits: pl.DataFrame, inpatient: list[str], emergency: list[str]) -> pl.DataFrame:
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
        disposition=_dispositions(model, visits),
        emergency=pl.when(VISIT.is_in(emergency)).then(True),
        site="care_site_id",
    )


def _dispositions(model: _Model, visits: pl.DataFrame) -> pl.Series:
    """By the concept, or else by the source's own value. Where neither says more, concept 0 is home."""
    concept = visits["discharged_to_concept_id"].fill_null(visits["discharge_to_concept_id"]).replace(STILL_IN, None)
    source = visits["discharged_to_source_value"].fill_null(visits["discharge_to_source_value"])
    own = model.published.own_dispositions
    zero_is_home = model.settle("zero_is_home", lambda: (concept != "0").any())
    by_concept = words.meanings_of(concept.replace("0", None), disposition_meaning([MEANINGS, *own]))
    by_source = words.meanings_of(source, disposition_meaning(own))
    went = by_concept.fill_null(by_source).fill_null(concept.replace("0", "home" if zero_is_home else None))
    to_unit = (went == "facility") & (concept.is_in(UNITS) | goes_to_a_unit(source, own))
    return went.set(to_unit.fill_null(False), UNIT)


def _patients(people: Table, deaths: Table | None) -> Table:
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


def _coded_events(model: _Model) -> Iterator[Table]:
    optional = "condition_source_value condition_status_concept_id visit_occurrence_id"
    if table := model.table("events", "condition_occurrence", "condition_concept_id", "condition_start_date", optional):
        yield events_of(table, partial(_conditions, model))
    date = "drug_exposure_start_date"
    if table := model.table("events", "drug_exposure", "drug_concept_id", date, "drug_source_value"):
        yield events_of(table, partial(coded, system="omop", codes=_concept("drug"), patient_id="person_id", date=date))
    optional = "procedure_source_value visit_occurrence_id"
    if table := model.table("events", "procedure_occurrence", "procedure_concept_id", "procedure_date", optional):
        yield events_of(table, partial(_procedures, model))
    for name in ("measurement", "observation"):
        if table := model.table("events", name, "", f"{name}_date", f"{name}_source_value"):
            yield standard_table("events", table, partial(_diagnoses_among, name))


def _concept(domain: str) -> pl.Expr:
    """The standard concept or, where there is none, the source's value."""
    return pl.coalesce(pl.col(f"{domain}_concept_id").replace("0", None), f"{domain}_source_value")


def _conditions(model: _Model, cells: pl.DataFrame) -> pl.DataFrame:
    """Standard concepts are SNOMED, but Charlson needs the ICD codes, which are in the source values."""
    source = cells["condition_source_value"]
    numbers = systems.bare_numbers(source)
    if not model.settle("numbers_are_icd9", lambda: systems.are_icd9(numbers.values())):
        source = source.set(source.is_in(list(numbers)).fill_null(False), None)
    icd = systems.icd_systems(source, together=cells.select(pl.struct("person_id", "condition_start_date")).to_series())
    model.diagnosis_systems.update(values.distinct(icd))
    model.published.log.note("Conditions whose source value is not an ICD code, so not in Charlson", icd.null_count())
    return coded(
        cells,
        pl.lit(icd.fill_null("omop")),
        pl.when(icd.is_not_null()).then(source).otherwise(_concept("condition")),
        patient_id="person_id",
        date="condition_start_date",
        encounter_id="visit_occurrence_id",
        rank=pl.col("condition_status_concept_id").replace_strict(RANKS, default=None),
    )


def _procedures(model: _Model, cells: pl.DataFrame) -> pl.DataFrame:
    """Models read the standard concept, but CMS's lists need the ICD code, which is in the source value."""

    def name(source: str) -> str:
        is_own_number = source.isdecimal() and len(source) < 5 and "icd9" not in model.diagnosis_systems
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
    """The vocabulary sends some diagnoses, such as secondary cancers, to other tables than that of conditions."""
    system = systems.real_diagnoses(table.cells[f"{name}_source_value"])
    diagnoses = table.cells.filter(system.is_not_null())
    if name == "observation":  # The other rows of `measurement` are read as results.
        table.leave_out(system.is_null(), "no diagnosis")
    code = pl.col(f"{name}_source_value")
    return coded(diagnoses, pl.lit(system.drop_nulls()), code, patient_id="person_id", date=f"{name}_date")


def _measurements(model: _Model) -> Iterator[Table]:
    if table := model.table("measurements", "measurement", "", "measurement_date", omop_results.COLUMNS):
        yield standard_table("measurements", table, omop_results.results)
