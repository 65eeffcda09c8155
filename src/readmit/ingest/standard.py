"""From the tables that any format hands over to `Records`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from readmit.codes import systems
from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.records import EVENTS, PATIENTS, Records
from readmit.core.schema import Schema
from readmit.core.settings import EventsSettings, FileSettings, Layer, Study, merged
from readmit.core.spill import gathered
from readmit.ingest.admissions import one_row_each, read_admissions, read_patients
from readmit.ingest.formats.weather import read_weather
from readmit.ingest.names import standardise
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.table import Table

READING_SECTIONS = {"admissions", "patients", "events", "weather", "omop", "meds", "table"}
IN_THE_COLUMNS = {"date_order", "decimal", "diagnoses", "procedures"}


@dataclass
class Tables:
    """What a format hands over. `settled` has any settings that it decided from the data, for scoring to replay."""

    admissions: Table
    patients: list[Table] = field(default_factory=list)
    events: list[Table] = field(default_factory=list)
    weather: list[Table] = field(default_factory=list)
    titles: Table | None = None
    settled: Layer = field(default_factory=dict)

    def no_events(self) -> Table:
        """A table of events that says there are none, as against having no such table."""
        return Table("events", "events", EVENTS.to_frame(), FileSettings(), self.admissions.log)


def to_records(tables: Tables, study: Study, saved: Schema | None = None, folder: Path | None = None) -> Records:
    """Read the tables as training did, given its `saved` schema; or else decide how, and record that.

    Events that are too many for memory go to files in `folder`.
    """
    log, every_table = tables.admissions.log, [tables.admissions, *tables.patients, *tables.events, *tables.weather]
    for table in every_table:
        table.replay(saved)
    admissions, wide_events = read_admissions(tables.admissions, study)
    admitted = set(values.distinct(admissions["patient_id"]))

    # Dates of birth and death may stand on the admissions' rows, in the patients' tables, or in both.
    life_dates = [name for name in ("birth_date", "death_date") if name in admissions.columns]
    people = [admissions.select("patient_id", pl.col(life_dates).cast(pl.Date))] if life_dates else []
    for table in tables.patients:
        people.append(read_patients(table, study))
        listed = set(values.distinct(table.cells["patient_id"]))
        _check_ids_match(admitted, listed, table, tables.admissions)
        log.note(f"Admitted patients with no row in {table.name}", len(admitted - listed))
    patients = one_row_each(pl.concat([PATIENTS.to_frame(), *people], how="diagonal"), admissions, log)

    def event_batches() -> Iterator[pl.DataFrame]:
        yield from map(_events, wide_events)
        for table in tables.events:
            ids = set()
            for batch in table.batches():
                yield _events(batch)
                ids.update(batch.cells["patient_id"].unique().to_list())
            _check_ids_match(admitted, ids, table, tables.admissions)

    events, spill = gathered(event_batches(), folder)
    weather = read_weather(tables.weather, study) if tables.weather else None
    return Records(
        admissions.drop(life_dates),
        patients,
        events,
        weather,
        fitted_schema(every_table, study, tables.settled),
        log,
        rows_set_aside=tables.admissions.rows - admissions.height,
        titles=_titles(tables.titles) if tables.titles else {},
        spill=spill,
    )


def fitted_schema(tables: list[Table], study: Study, settled: Layer) -> Schema:
    def without_columns(section: Any) -> Any:
        if isinstance(section, list):
            return [without_columns(each) for each in section]
        return {name: value for name, value in section.items() if name not in IN_THE_COLUMNS}

    sections = study.model_dump(mode="json", include=READING_SECTIONS, exclude_defaults=True)
    reading = merged({name: without_columns(section) for name, section in sections.items()}, settled)
    reading["features"] = {"ignore": study.features.ignore}
    return Schema(tuple(table.schema() for table in tables), reading)


def _events(table: Table) -> pl.DataFrame:
    standardise(table, getattr(table.settings, "columns", {}))
    table.read_patient_ids()
    read_dates(table, ["date", "known"], needed=["date"])
    if isinstance(table.settings, EventsSettings) and table.settings.system:
        table.put(system=pl.repeat(table.settings.system, table.cells.height, eager=True))
    table.require("system", 'Add the column, or name the system of the whole file, as in events.system = "icd10".')
    system = systems.read_systems(table.cells["system"], pl.Categorical)
    table.count_unreadable(system.is_null(), "system", "no system", "Name each code's system, such as icd10.")
    table.put(system=system, code=systems.read_codes(table.cells["code"], system, pl.Categorical))
    for column in ("system", "code"):
        table.set_aside_blank(column, f"no {column}")
    if unused := [column for column in table.columns if column not in EVENTS]:
        table.log.note(f"{table.name}, columns not used: {', '.join(unused)}")
    return table.typed(EVENTS).select(*EVENTS)


def _titles(table: Table) -> dict[str, str]:
    standardise(table, getattr(table.settings, "columns", {}))
    system = systems.read_systems(table.cells["system"])
    names = system + ":" + systems.read_codes(table.cells["code"], system)
    titles = pl.DataFrame({"name": names, "title": values.text(table.cells["title"])})
    return dict(titles.drop_nulls().sort("title").rows())


def _check_ids_match(admitted: set[str], theirs: set[str], table: Table, admissions: Table) -> None:
    """Ids spelt differently in two tables would leave patients without their history, and no sign of it."""

    def by_bare_id(ids: set[str]) -> dict[str, str]:
        return {re.sub(r"\.0$|[\s,'-]", "", id.lower()).lstrip("0"): id for id in sorted(ids)}

    only_admitted, only_theirs = by_bare_id(admitted - theirs), by_bare_id(theirs - admitted)
    fewer = min(len(admitted), len(theirs))
    if alike := only_admitted.keys() & only_theirs.keys():
        pair = only_admitted[min(alike)], only_theirs[min(alike)]
    elif fewer >= 10 and len(admitted & theirs) <= (0.2 * fewer if table.section == "events" else 0):
        pair = min(admitted - theirs), min(theirs - admitted)
    else:
        return
    raise InputError(
        f"Patient ids do not match between {admissions.name} ('{pair[0]}') and {table.name} ('{pair[1]}'). "
        "Export both as text, with the same leading zeros and letter case."
    )
