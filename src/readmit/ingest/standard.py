"""The conversion of the `Tables` that any format hands over into `Records`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from readmit.codes import systems
from readmit.core import clock, values
from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.privacy import SMALLEST_GROUP
from readmit.core.records import CODED, EVENTS, PATIENTS, Records
from readmit.core.schema import Column, Schema
from readmit.core.settings import FileSettings, Study
from readmit.core.settings_layers import Layer, merged
from readmit.core.value_sets import ValueSets
from readmit.ingest.converters.admissions import Admissions, read_admissions
from readmit.ingest.converters.encounters import VisitStore
from readmit.ingest.converters.events import EventReader
from readmit.ingest.converters.ids import check_ids_match
from readmit.ingest.converters.long_tables import LongTables
from readmit.ingest.converters.measurements import MeasurementReader
from readmit.ingest.converters.patients import one_row_each, read_patients, with_ages, with_deaths
from readmit.ingest.converters.weather import read_weather
from readmit.ingest.filters import with_filter_to_save
from readmit.ingest.parsing.table import Table
from readmit.ingest.schema import schema_of, with_standard_columns
from readmit.ingest.value_sets import read_value_sets
from readmit.runtime.workers import IN_THIS_PROCESS, Workers

READING_SECTIONS = {"admissions", "patients", "events", "measurements", "weather", "omop", "meds", "fhir", "table"}
SAVED_WITH_THE_COLUMNS = {"date_order", "decimal", "diagnoses", "procedures"}
"""The schema's columns hold what these settings say, so the settings themselves are not saved."""


@dataclass
class Tables:
    """The open tables that a format hands over.

    Attributes:
        patients, events, measurements, weather, titles: Each table is read to its end before the next is asked for,
            so a generator can open them in turn.
        inferred: Any settings that the format decided from the data, for scoring to replay.
        finish: A last step of the format's own, for what it can tell only once every event has been read.
    """

    admissions: Table
    patients: Iterable[Table] = ()
    events: Iterable[Table] = ()
    weather: Iterable[Table] = ()
    titles: Iterable[Table] = ()
    inferred: Layer = field(default_factory=dict)
    finish: Callable[[Records], Records] | None = None
    measurements: Iterable[Table] = ()

    def none_of(self, section: str) -> Table:
        """Return an empty table of events or measurements. It says that there are none, as a missing one does not."""
        cells = CODED.to_frame()
        if section == "measurements":
            cells = cells.with_columns(value=pl.lit(None, pl.Float64))
        return Table(section, section, cells, FileSettings(), self.admissions.log)


def to_records(
    tables: Tables, study: Study, saved: Schema | None = None, workers: Workers = IN_THIS_PROCESS
) -> Records:
    """Convert the tables as the `saved` schema says. In training there is none, and the result has the new schema.

    Visits, events and measurements that are too many for memory go to files in the folder of the `workers`.
    """
    log, opened = tables.admissions.log, list[Table]()
    value_sets = _value_sets(study, saved)
    now = clock.local(clock.now(), study.worklist.timezone).replace(tzinfo=None)

    def standardised(table: Table) -> Table:
        opened.append(table)
        return with_standard_columns(table, study, saved)

    # The stays and the patients. The files of visits are read until this function returns, and are then deleted.
    visits = VisitStore(workers.folder)
    admissions = read_admissions(standardised(tables.admissions), study, visits)
    stays = _without_expected_discharges(admissions.stays, now, log)
    admitted = stays["patient_id"].unique()
    patients = _patients(map(standardised, tables.patients), admissions, admitted, tables.admissions, study)
    if "_age" in patients.columns:
        stays = with_ages(stays, patients)
        patients = patients.drop("_age")

    # The events, which may add to both.
    long_tables = LongTables(workers, admitted, tables.admissions)
    event_reader = EventReader(admissions.encounters, as_written=bool(saved and saved.events_as_written))
    no_events = [EVENTS.to_frame()] if saved and _events_may_be_none(saved) else []
    from_admissions = chain(map(event_reader.read, admissions.events), no_events)
    events, event_files = long_tables.read(map(standardised, tables.events), event_reader, first=from_admissions)
    if event_reader.deaths:
        patients = with_deaths(patients, pl.concat(event_reader.deaths).group_by("patient_id").min(), admitted)
    if any(ranked.height for ranked in event_reader.ranked):
        stays = event_reader.with_principal_diagnoses(stays)
        diagnosis = tables.admissions.read_as.get("diagnosis") or Column("diagnosis", "diagnosis")
        tables.admissions.record_columns([diagnosis])

    # The other tables. A model that was trained without measurements has no use for any.
    result_reader = MeasurementReader(admissions.encounters, bool(saved and saved.results_as_in_format_2))
    result_tables = tables.measurements if saved is None or saved.columns("measurements") else ()
    measurements, result_files = long_tables.read(map(standardised, result_tables), result_reader)
    weather_tables = list(tables.weather)
    opened += weather_tables
    weather = read_weather(weather_tables, study, saved) if weather_tables else None
    titles = result_reader.titles
    for table in tables.titles:
        titles |= _titles(table, study)

    contacts = [table.contacts for table in opened if table.contacts is not None]
    records = Records(
        stays,
        patients,
        events,
        weather,
        replace(fitted_schema(opened, study, tables.inferred), value_sets=value_sets),
        log,
        rows_set_aside=admissions.rows_set_aside,
        titles=titles,
        spills=tuple(files for files in (event_files, result_files) if files),
        measurements=measurements,
        contacts=pl.concat(contacts, how="diagonal") if contacts else None,
        spellings={name: spellings for table in opened for name, spellings in table.spellings.items()},
        today=now.date(),
    )
    if records.spills:
        pa.default_memory_pool().release_unused()  # Otherwise Arrow keeps some hundred megabytes for more reading.
    return tables.finish(records) if tables.finish else records


def fitted_schema(tables: list[Table], study: Study, inferred: Layer) -> Schema:
    """Return how these tables were read, with the settings that scoring needs to read new ones in the same way."""
    schema = Schema(tuple(map(schema_of, tables)))

    def to_save(name: str, section: Any) -> Any:
        if isinstance(section, list):
            return [to_save(name, each) for each in section]
        kept = {setting: value for setting, value in section.items() if setting not in SAVED_WITH_THE_COLUMNS}
        return with_filter_to_save(name, kept, schema, tables)

    sections = study.model_dump(mode="json", include=READING_SECTIONS, exclude_defaults=True)
    reading = merged({name: to_save(name, section) for name, section in sections.items()}, inferred)
    reading["skip"] = study.skip
    reading["features"] = {"ignore": study.features.ignore}
    return replace(schema, reading=reading)


def _without_expected_discharges(stays: pl.DataFrame, now: datetime, log: Log) -> pl.DataFrame:
    """Blank the discharges that are timed later today, since they have not happened yet.

    A discharge on a later day needs nothing, as it falls past the records' last day. An admission that is timed later
    today stands: if the records' clock is ahead of this one, its patient is in hospital already.
    """
    is_expected = ((pl.col("discharge").dt.date() == now.date()) & (pl.col("discharge") > now)).fill_null(False)
    log.note("Discharges that are timed later today, taken as blank", stays.filter(is_expected).height)
    return stays.with_columns(pl.when(~is_expected).then(pl.col("discharge", "disposition")))


def _value_sets(study: Study, saved: Schema | None) -> ValueSets | None:
    """Return CMS's lists, from the saved model or from the folder in the settings, if the cohort's rules use them."""
    if saved:
        return saved.value_sets
    if study.cohort.value_sets and study.cohort.planned_returns_compete:
        return read_value_sets(Path(study.cohort.value_sets))
    if study.cohort.rules == "cms":
        raise InputError(
            'cohort.rules = "cms" needs the lists of CMS\'s Planned Readmission Algorithm, which change each year and '
            "are not part of readmit. Name their folder in cohort.value_sets; docs/cms.md says where to get them. "
            'Without them, cohort.outcome = "unplanned" goes by your own `planned` column.'
        )
    return None


def _events_may_be_none(saved: Schema) -> bool:
    """Return whether training's events came only from visits or from lists in `diagnosis`.

    The records of a few patients may well have neither.
    """
    in_columns = any(column.role in ("diagnoses", "procedures") for column in saved.columns("admissions"))
    return not (saved.events_as_written or saved.columns("events") or in_columns)


def _patients(
    tables: Iterable[Table], admissions: Admissions, admitted: pl.Series, admissions_table: Table, study: Study
) -> pl.DataFrame:
    """Return a row for each patient, from the patients' tables and from any dates on the rows of the admissions."""
    people, log = [PATIENTS.to_frame(), admissions.people], admissions_table.log
    for table in tables:
        people.append(read_patients(table, study))
        in_table = table.cells["patient_id"].unique()
        check_ids_match(admitted, in_table, table, admissions_table)
        log.note(f"Admitted patients with no row in {table.name}", int((~admitted.is_in(in_table.implode())).sum()))
    patients = one_row_each(pl.concat(people, how="diagonal"), admissions.stays, log)
    if admissions.deaths_at_visits is None:
        return patients
    return with_deaths(patients, admissions.deaths_at_visits, admitted)


def _titles(table: Table, study: Study) -> dict[str, str]:
    """Return the commonest title of each "system:code"."""
    with_standard_columns(table, study, None)
    system = systems.read_systems(table.cells["system"])
    names = system.fill_null("") + ":" + systems.read_codes(table.cells["code"], system)
    titles = pl.DataFrame({"name": names, "title": values.text(table.cells["title"])})
    # Where a code has several titles, one that few rows have may be a note on a patient.
    counts = titles.drop_nulls().group_by("name", "title").len()
    usable = counts.filter((pl.len().over("name") == 1) | (pl.col("len") >= SMALLEST_GROUP))
    return dict(usable.sort("len", "title")["name", "title"].rows())
