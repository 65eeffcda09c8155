"""From a table's rows, wherever they are kept, to a `Table`: counted, filtered by `where`, and reshaped."""

import re
from collections.abc import Iterator

import polars as pl

from readmit.core import sql, values
from readmit.core.errors import InputError, nearest
from readmit.core.log import Log
from readmit.core.records import STREAMS
from readmit.core.settings import FileSettings, TableSettings
from readmit.ingest.parsing.date_columns import holds_dates, read_dates
from readmit.ingest.parsing.files import FILE, ROW, Parts, batches, whole
from readmit.ingest.parsing.number_columns import holds_numbers, read_numbers
from readmit.ingest.parsing.reshaping import reshaped
from readmit.ingest.parsing.table import Table, without_empty_rows


def open_table(
    section: str, name: str, parts: Parts, settings: FileSettings | TableSettings, log: Log, in_batches: bool = False
) -> Table:
    """Events and measurements are always read a batch at a time."""
    parts = _counted(parts, name, log)
    pieces = batches(parts) if in_batches or section in STREAMS else iter([whole(parts)])
    if isinstance(settings, FileSettings):
        if where := settings.where:
            pieces = (filtered(Table(section, name, piece, settings, Log()), where, log) for piece in pieces)
        pieces = (reshaped(piece, settings) for piece in pieces)
    return Table(section, name, next(pieces), settings, log, later=pieces)


def _counted(parts: Parts, name: str, log: Log) -> Iterator[pl.DataFrame]:
    """A table that is read twice counts once."""
    rows_read = dict[str, int]()
    for part in map(without_empty_rows, parts):
        if part.height:
            file = part[FILE][0]
            log.rows_read[file] = rows_read[file] = rows_read.get(file, 0) + part.height
        yield part
    if not rows_read:
        log.rows_read[name] = 0


def filtered(table: Table, where: str, log: Log) -> pl.DataFrame:
    """As in SQL, a row for which the test is unknown, since a value is blank, is left out too."""
    written, setting = table.cells, f"{table.section}.where"
    try:
        test = pl.sql_expr(where)
        passes = _typed_for(table, test, where, setting).select(FILE, test.alias(ROW))[ROW]
        if passes.dtype != pl.Boolean:
            raise InputError(f"{setting} must be true or false for each row, as in \"Status\" <> 'void'.")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{setting} cannot be used on {table.name}: {str(error).splitlines()[0][:200]}") from None
    table.cells, table.log = written, log
    table.leave_out(passes.is_null(), f"blank in {setting}")
    table.leave_out(~passes.drop_nulls(), f"by {setting}")
    return table.cells


def _typed_for(table: Table, test: pl.Expr, where: str, setting: str) -> pl.DataFrame:
    """The columns that the test names: dates as dates, and numbers as numbers unless it treats them as text."""
    columns = {}
    for name in set(test.meta.root_names()):
        if (header := table.find(name)) is None:
            raise InputError(f"{setting} names '{name}', which {table.name} lacks. {nearest(name, table.columns)}")
        cells = table.cells[header]
        quoted = sql.text_compared_with(name, where)
        if holds_dates(cells):
            if not all(re.fullmatch(r"\d{4}(-\d\d){2}|[\d-]+%", each) for each in quoted):
                raise InputError(f"{setting} compares the dates in '{header}' with text. Write it as in '2021-12-31'.")
            read_dates(table, [header])
            columns[name] = table.cells[header].dt.date().cast(pl.String if quoted else pl.Date)
        elif holds_numbers(cells) and not quoted:
            columns[name] = read_numbers(table, header)
        else:
            columns[name] = values.text(cells)
    return table.cells.select(FILE, **columns)
