"""Synthea's simulated patients, as CSV."""

from pathlib import Path

import polars as pl

from readmit.core.settings import EventsSettings, FileSettings, Study
from readmit.ingest.formats.published import Published, coded, events_of
from readmit.ingest.parsing.files import first_rows, stem, table_files
from readmit.ingest.parsing.parts import FILE, ROW
from readmit.ingest.parsing.table import Table
from readmit.ingest.standard import Tables

DEFAULTS = {"simulated": True}
SYSTEMS = {"conditions": "snomed", "procedures": "snomed", "medications": "rxnorm"}


def recognises(folder: Path) -> bool:
    files = _files(folder)
    if "admissions" in files or not {"encounters", "patients"} <= files.keys():
        return False
    return {"encounterclass", "reasoncode"} <= set(map(str.lower, first_rows(files["encounters"], ["START"]).columns))


def read(folder: Path, study: Study) -> Tables:
    files, published = _files(folder), Published(study)
    encounters = published.files(
        "admissions", [files["encounters"]], "Id PATIENT ENCOUNTERCLASS REASONCODE", "START STOP", "ORGANIZATION"
    )
    # A nursing home, a hospice and a call at home are no stay in hospital.
    written = pl.col("ENCOUNTERCLASS").str.to_lowercase()
    kind = pl.when(written.is_in(["inpatient", "emergency"])).then(written).otherwise(pl.lit("outpatient"))
    stays = encounters.cells.select(
        FILE,
        ROW,
        kind.alias("class"),
        encounter_id="Id",
        patient_id="PATIENT",
        admit="START",
        discharge="STOP",
        site="ORGANIZATION",
        diagnosis=pl.when(kind == "inpatient").then("REASONCODE"),
        diagnosis_system=pl.lit("snomed"),
    )
    # Its costs and coverage are totals over the whole life, so they would give the future away.
    people = published.files("patients", [files["patients"]], "Id GENDER", "BIRTHDATE DEATHDATE")
    patients = people.cells.select(
        FILE, ROW, patient_id="Id", sex="GENDER", birth_date="BIRTHDATE", death_date="DEATHDATE"
    )
    return Tables(
        published.admissions(encounters.name, stays, {}),
        [Table("patients", people.name, patients, FileSettings(), published.log)],
        (_events(published, files[name], name) for name in SYSTEMS if name in files),
    )


def _events(published: Published, file: Path, name: str) -> Table:
    """Open a table of events. Before Synthea 3, a procedure had a DATE in place of a START."""
    date = "START" if "start" in map(str.lower, first_rows(file, ["PATIENT"]).columns) else "DATE"
    table = published.files("events", [file], "PATIENT CODE", date)
    events = events_of(table, lambda cells: coded(cells, SYSTEMS[name], ["CODE"], patient_id="PATIENT", date=date))
    if name == "procedures":
        events.settings = EventsSettings(kind="procedures")
    return events


def _files(folder: Path) -> dict[str, Path]:
    return {stem(path): path for path in table_files(folder / "csv" if (folder / "csv").is_dir() else folder)}
