"""What the readers of published formats share."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from readmit.core import values
from readmit.core.log import Log
from readmit.core.settings import FileSettings
from readmit.ingest.parsing.files import FILE, ROW, read_cells
from readmit.ingest.parsing.table import Table


def open_published(section: str, paths: Sequence[Path], columns: Sequence[str], log: Log) -> Table:
    """Just these columns of some files."""
    name = paths[0].name + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    return as_published(section, name, read_cells(paths, columns, only=True), columns, log)


def as_published(
    section: str, name: str, cells: pl.DataFrame, needed: Sequence[str], log: Log, optional: Sequence[str] = ()
) -> Table:
    """Cells as text, under the format's own spelling of their columns. An absent `optional` column is blank."""
    table = Table(
        section,
        name,
        cells.with_columns(values.text(column) for column in cells if column.dtype.is_float()),
        FileSettings(),
        log,
    )
    table.cells = table.cells.with_columns(pl.exclude(FILE, ROW).cast(pl.String))
    names = {column: table.require(column, "Use the table as it is published.") for column in needed}
    table.rename(names | {column: header for column in optional if (header := table.find(column))})
    table.cells = table.cells.with_columns(pl.lit("").alias(column) for column in optional if column not in table)
    return table


def coded(table: Table, patient: pl.Expr, date: str, system: str | pl.Expr, codes: Sequence[str] | pl.Expr) -> Table:
    """A table of events: one for each filled cell of the `codes` columns, or for each row that an expression fills."""
    system = pl.lit(system) if isinstance(system, str) else system
    cells = pl.concat(
        table.cells.select(FILE, ROW, patient_id=patient, date=date, system=system, code=code).filter(
            pl.col("code") != ""
        )
        for code in ([codes] if isinstance(codes, pl.Expr) else map(pl.col, codes))
    )
    events = Table("events", table.name, cells, FileSettings(), table.log)
    events.decide("date", header=date)
    return events
