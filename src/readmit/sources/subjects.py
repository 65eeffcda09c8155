"""One table with a row per subject, and its own `time` and `event`."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from readmit.errors import InputError
from readmit.records import Log, key
from readmit.settings import Study
from readmit.sources import values
from readmit.sources.files import FILE, ROW, read_cells
from readmit.sources.names import COLUMNS
from readmit.sources.table import Table

ID_NAMES = [*COLUMNS["patients"]["patient_id"], "id"]


@dataclass(frozen=True)
class Subjects:
    """`patient_id` (the row's number if the file has no ids), `time` and `event` if asked for, then features."""

    table: pl.DataFrame
    log: Log
    rows_set_aside: int


def read_subjects(path: Path, study: Study, to_score: Collection[str] | None = None) -> Subjects:
    """Read a table to train on or, given a model's columns in `to_score`, one that needs no outcome."""
    settings = study.table
    known = [settings.time, settings.event, settings.id or "patient_id", *(to_score or ())]
    table = Table("table", path.name, read_cells(path, known, settings.sheet), settings, Log())
    names = {}
    if to_score is None:
        names["time"] = table.require(settings.time, "Name the column with --time.")
        names["event"] = table.require(settings.event, "Name the column with --event.")
    if settings.id and to_score is None:
        names["patient_id"] = table.require(settings.id, "Correct --id.")
    elif found := next(filter(None, map(table.find, [settings.id or "patient_id", *ID_NAMES])), None):
        names["patient_id"] = found
        table.log.note(f"{table.name}, column '{found}' is read as the patient's id")
    if len(set(names.values())) < len(names):
        raise InputError("--time, --event and --id must name different columns.")
    table.rename(names)
    table.set_aside_totals("patient_id" if "patient_id" in names else None)
    if "patient_id" in names:
        table.read_ids("patient_id")
    else:
        table.rename({"patient_id": ROW})
        table.put(**{ROW: table.cells["patient_id"], "patient_id": table.cells["patient_id"].cast(pl.String)})
    if to_score is None:
        _read_outcome(table, inverted=settings.event_marks == "censoring")
    else:
        # In training, these made way for the outcome.
        table.rename(
            {f"{name}_recorded": name for name in ("time", "event") if name in table and f"{name}_recorded" in to_score}
        )
        table.cells = table.cells.select(FILE, ROW, "patient_id", *filter(None, map(table.find, to_score)))
    table.read_own_columns(["patient_id", *names], study.reading)
    if table.cells.is_empty():
        raise InputError(f"{table.name} has no rows under its header. Export it again.")

    front = ["patient_id", *(name for name in names if name != "patient_id")]
    features = sorted(set(table.columns) - set(front), key=key)
    days = pl.col(pl.Datetime).dt.date().cast(pl.Float64)
    typed = table.cells.select(*front, *features).with_columns(days)
    if to_score is None:
        # Ordered by content, so that folds do not depend on the order of the file.
        typed = typed.sort(*(["patient_id"] if "patient_id" in names else []), "time", "event", *features)
    return Subjects(typed, table.log, table.rows - typed.height)


def _read_outcome(table: Table, inverted: bool) -> None:
    time = table.numbers("time")
    bad_time = ~(time >= 0).fill_null(False)
    table.count_unreadable(bad_time, "time", "no time of zero or more", "Give each row's time as a number.")
    written = values.text(table.cells["event"])
    event = (
        values.per_value(written, values.flag, pl.Boolean)
        .cast(pl.Float64)
        .fill_null(written.cast(pl.Float64, strict=False))
    )
    event = 1 - event if inverted else event
    bad_event = ~event.is_in([float(code) for code in range(10)]).fill_null(False)
    remedy = "Write 0 for censored, 1 for the event, and 2 or more for a competing event."
    table.count_unreadable(bad_event & ~bad_time, "event", "no readable event", remedy)
    table.put(time=time, event=event.set(bad_event, None).cast(pl.Int64))
    table.set_aside(bad_time | bad_event, "no readable time or event")
