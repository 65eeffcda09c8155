"""One table with a row per subject, and its own `time` and `event`, or a yes/no outcome."""

from pathlib import Path

import polars as pl

from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.records import Subjects
from readmit.core.schema import Column, Schema
from readmit.core.settings import Study, TableSettings
from readmit.core.values import normalise_name
from readmit.ingest.infer.headers import ID, Said, has_any, said
from readmit.ingest.infer.profiles import MOST_LABELS, Profile
from readmit.ingest.infer.schema import other_columns, saved_table
from readmit.ingest.names import COLUMNS
from readmit.ingest.own_columns import drop_identifying, read_own_columns
from readmit.ingest.parsing.files import ROW, read_parts
from readmit.ingest.parsing.frames import frame_parts
from readmit.ingest.parsing.number_columns import read_numbers
from readmit.ingest.parsing.opening import open_table
from readmit.ingest.parsing.table import Table
from readmit.ingest.standard import fitted_schema
from readmit.ingest.yes_no import HOW_TO_NAME, TIME_BESIDE_IT, read_yes_no

OUTCOME = ("time", "event")


def read_subjects(
    data: Path | pl.DataFrame, study: Study, saved: Schema | None = None, with_outcome: bool = True
) -> Subjects:
    """With its outcome, the table is ordered by content, so that folds do not depend on the order of the file."""
    settings = study.table
    in_training = [column.header for column in saved.columns("table")] if saved else []
    known = [settings.time or "time", settings.event, settings.id or "patient_id", *in_training]
    if isinstance(data, Path):
        table = open_table("table", data.name, read_parts([data], known, settings.sheet), settings, Log())
    else:
        table = open_table("table", "The table", frame_parts("The table", data), settings, Log())
    table.saved = saved_table(table, saved)
    headers = _standard_headers(table, settings, with_outcome)
    table.rename(headers)
    table.follow(Column(name, header, type="number" if name == "time" else "text") for name, header in headers.items())
    if "patient_id" in headers:
        table.read_patient_ids()
    else:
        table.set_aside_totals(None)
        table.put(patient_id=table.cells[ROW].cast(pl.String))
    if settings.positive and (time := table.find("time")):
        table.rename({TIME_BESIDE_IT: time})
    if with_outcome and settings.positive:
        read_yes_no(table, settings.positive, study.run.horizon)
    elif with_outcome:
        _read_outcome(table, inverted=settings.event_marks == "censoring")
    else:  # In training, any columns of these names made way for the outcome.
        table.rename({f"{name}_recorded": name for name in OUTCOME if name in table})
    standard = ["patient_id", *(OUTCOME if with_outcome else ())]
    table.follow(other_columns(table, study, standard))
    read_own_columns(table, standard, study)
    drop_identifying(table)
    if table.cells.is_empty():
        raise InputError(f"{table.name} has no rows under its header. Export it again.")

    features = sorted(set(table.columns) - set(standard), key=normalise_name)
    day_numbers = pl.col(pl.Datetime).dt.date().cast(pl.Float64)
    typed = table.cells.select(*standard, *features).with_columns(day_numbers)
    if with_outcome:
        typed = typed.sort(*(["patient_id"] if "patient_id" in headers else []), *OUTCOME, *features)
    return Subjects(typed, fitted_schema([table], study, {}), table.log, table.rows - typed.height)


def _standard_headers(table: Table, settings: TableSettings, with_outcome: bool) -> dict[str, str]:
    headers = {}
    if settings.positive and (settings.time or settings.event_marks):
        raise InputError(
            "--positive is for an outcome without a time, and goes with neither --time nor table.event_marks. "
            "Leave those out. Or, to use the times, leave --positive out and write the event as 0 and 1."
        )
    if with_outcome and not settings.positive:
        headers["time"] = table.require(settings.time or "time", f"Name the column with --time. {HOW_TO_NAME}")
    if with_outcome:
        headers["event"] = table.require(settings.event, "Name the column with --event.")
    if settings.id and with_outcome:
        headers["patient_id"] = table.require(settings.id, "Correct --id.")
    elif header := _patient_header(table, settings):
        headers["patient_id"] = header
        table.log.note(f"{table.name}, column '{header}' is read as the patient's id")
    if len(set(headers.values())) < len(headers):
        raise InputError("--time, --event and --id must name different columns.")
    return headers


def _patient_header(table: Table, settings: TableSettings) -> str | None:
    """As in training, or by a usual name. A bare `id` comes last, since it may number the rows."""
    if table.saved:
        others = [column.header for column in table.saved.with_role("standard") if column.name == "patient_id"]
    else:
        others = [name for name in table.columns if _numbers_patients(Profile(name, table.cells[name]))]
    names = [settings.id or "patient_id", *COLUMNS["patients"]["patient_id"], *others, "id"]
    return next(filter(None, map(table.find, names)), None)


def _numbers_patients(column: Profile) -> bool:
    is_named = said(column.header, "patient_id") == Said.SAYS and has_any(column.header, ID)
    return is_named and column.is_id and column.distinct > min(MOST_LABELS, column.filled / 4)


def _read_outcome(table: Table, inverted: bool) -> None:
    time = read_numbers(table, "time")
    bad_time = ~(time >= 0).fill_null(False)
    table.count_unreadable(bad_time, "time", "no time of zero or more", "Give each row's time as a number.")
    written = values.text(table.cells["event"])
    yes_or_no = values.per_value(written, values.flag, pl.Boolean).cast(pl.Float64)
    event = yes_or_no.fill_null(written.cast(pl.Float64, strict=False))
    event = 1 - event if inverted else event
    bad_event = ~event.is_in([float(code) for code in range(10)]).fill_null(False)
    remedy = "Write 0 for censored, 1 for the event, and 2 or more for a competing event."
    table.count_unreadable(bad_event & ~bad_time, "event", "no readable event", remedy)
    table.put(time=time, event=event.set(bad_event, None).cast(pl.Int64))
    table.set_aside(bad_time | bad_event, "no readable time or event")
