"""Each table's columns: what they were read as, on what evidence, and what they hold."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.core.records import Records
from readmit.core.schema import Column, Schema, TableSchema
from readmit.ingest.infer.findings import TableReading

OF_THE_FORMAT, OF_THE_USER = "The format's own column.", "By its header and values."
LEFT_OUT = {"identifying": "left out as identifying", "ignored": "ignored"}
EXAMPLES = 2

BINS, COMMONEST, FEW_NUMBERS = 24, 4, 6
EPOCH = date(1970, 1, 1)


class Level(NamedTuple):
    value: str
    share: float


class Spread(NamedTuple):
    """Numbers or dates. The `bins` leave out the hundredth at each end, so that a stray value does not flatten them."""

    least: float | date
    median: float | date
    greatest: float | date
    bins: Sequence[int]
    first_edge: float | date
    last_edge: float | date


class Distribution(NamedTuple):
    """It has either a `spread` or its `commonest` values, whose shares are of the rows that are not blank."""

    blank_share: float
    distinct: int
    spread: Spread | None = None
    commonest: Sequence[Level] = ()


class ColumnView(NamedTuple):
    """One column. Unless it `is_as_read`, its `distribution` is of the first rows as written, like the `examples`."""

    header: str
    reading: str
    evidence: str
    is_used: bool
    examples: Sequence[str]
    distribution: Distribution | None
    is_as_read: bool


class TableView(NamedTuple):
    name: str
    use: str
    evidence: str
    columns: list[ColumnView]


def inferred_tables(readings: Sequence[TableReading], read: Records | None) -> list[TableView]:
    """The tables as the inference read them, with their values from the records if those could be `read`."""
    return [_inferred(table, read) for table in readings]


def known_tables(schema: Schema, rows_of: Callable[[str], pl.DataFrame | None]) -> list[TableView]:
    """The tables of a source that needs no inference. Those that became one, such as the events, are shown as one."""
    views = []
    for section in dict.fromkeys(table.section for table in schema.tables):
        names = dict.fromkeys(table.name for table in schema.tables if table.section == section)
        columns = {column.name: column for column in schema.columns(section)}
        rows = rows_of(section)
        shown = [
            _view(column.header, column, _usual_evidence(column), None, _as_read(column, rows))
            for column in columns.values()
        ]
        views.append(TableView(", ".join(names), section, "", shown))
    return views


def _inferred(table: TableReading, read: Records | None) -> TableView:
    tables = [each for each in read.schema.tables if each.section == table.use] if read else []
    schema = max(tables, key=lambda each: _likeness(each, table), default=TableSchema(table.use, table.name))
    # Where several tables became one, its values are no longer this table's.
    rows = rows_of(read, table.use) if read and len(tables) == 1 else None
    columns = list(_inferred_columns(table, schema, rows))
    if read is None and table.use in ("admissions", "patients"):  # Any of the rest may yet be a feature.
        columns = [each if each.is_used else each._replace(reading="not settled yet") for each in columns]
    return TableView(table.name, table.use, table.evidence, columns)


def _inferred_columns(table: TableReading, schema: TableSchema, rows: pl.DataFrame | None) -> Iterator[ColumnView]:
    columns = {column.header: column for column in schema.columns}
    for cells in table.sample:
        column = columns.get(cells.name)
        readings = [reading for reading in table.readings if reading.column == cells.name]
        evidence = " ".join(each.evidence for each in readings) or (OF_THE_USER if column else "")
        view = _view(cells.name, column, evidence, cells, _as_read(column, rows) if column else None)
        meanings = ", ".join(reading.meaning for reading in readings)
        yield view._replace(reading=meanings, is_used=True) if readings else view


def _likeness(schema: TableSchema, table: TableReading) -> tuple[int, bool]:
    headers = {column.header for column in schema.columns}
    return len(headers.intersection(table.sample.columns)), table.name.lower().startswith(schema.name.lower())


def _view(
    header: str, column: Column | None, evidence: str, cells: pl.Series | None, typed: pl.Series | None
) -> ColumnView:
    """The values of an identifying column are of no help, and are not shown."""
    is_used = column is not None and column.role not in LEFT_OUT
    if column and column.role == "identifying":
        cells = None
    examples = [] if cells is None else _examples(cells)
    distribution = None
    if typed is not None:
        distribution = distribution_of(typed)
    elif cells is not None:
        distribution = as_written(cells)
    return ColumnView(header, _reading(column), evidence, is_used, examples, distribution, typed is not None)


def _reading(column: Column | None) -> str:
    if column is None:
        return "not used"
    if column.role == "feature":
        return f"feature: {column.type}" + (f" in {column.unit}" if column.unit else "")
    return column.name if column.role == "standard" else LEFT_OUT.get(column.role, column.role)


def _usual_evidence(column: Column) -> str:
    return OF_THE_USER if column.role in ("feature", *LEFT_OUT) else OF_THE_FORMAT


def _examples(cells: pl.Series) -> list[str]:
    spelt = (str(cell).strip() for cell in cells.drop_nulls().head(100).to_list())
    return list(dict.fromkeys(filter(None, spelt)))[:EXAMPLES]


def rows_of(records: Records, section: str) -> pl.DataFrame | None:
    if section in records.streams:
        return records.streams[section].collect()
    return {"admissions": records.admissions, "patients": records.patients, "weather": records.weather}.get(section)


def _as_read(column: Column, rows: pl.DataFrame | None) -> pl.Series | None:
    if rows is None or column.name not in rows.columns or column.name == "encounter_id":  # Few tables keep that.
        return None
    typed = rows[column.name]
    return typed.cast(pl.String) if typed.dtype == pl.Categorical else typed


def distribution_of(column: pl.Series) -> Distribution:
    filled = column.drop_nulls()
    if filled.dtype.is_float():
        filled = filled.filter(filled.is_finite())
    blank_share, distinct = 1 - filled.len() / max(column.len(), 1), filled.n_unique()
    is_dated = filled.dtype in (pl.Date, pl.Datetime)
    if distinct and (is_dated or (filled.dtype.is_numeric() and distinct > FEW_NUMBERS)):
        return Distribution(blank_share, distinct, spread_of(filled))
    counts = filled.rename("value").value_counts().sort("count", "value", descending=[True, False]).head(COMMONEST)
    commonest = [Level(_spelt(value), count / filled.len()) for value, count in counts.rows()]
    return Distribution(blank_share, distinct, commonest=commonest)


def as_written(cells: pl.Series) -> Distribution:
    """The distribution of cells that have not been read. Plain numbers count as numbers, and all else as text."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        return Distribution(cells.null_count() / max(cells.len(), 1), 0)
    if cells.dtype != pl.String:
        return distribution_of(cells)
    text = cells.str.strip_chars().replace("", None)
    numbers = text.cast(pl.Float64, strict=False)
    return distribution_of(numbers if numbers.count() == text.count() else text)


def spread_of(filled: pl.Series) -> Spread:
    """The column must have values, and no blanks."""
    is_dated = filled.dtype.is_temporal()
    numbers = (filled.cast(pl.Date).to_physical() if is_dated else filled).cast(pl.Float64).to_numpy()
    least, low, median, high, greatest = np.quantile(numbers, [0, 0.01, 0.5, 0.99, 1], method="nearest").tolist()
    bins = _bins(numbers[(numbers >= low) & (numbers <= high)] - low, high - low)

    def shown(number: float) -> float | date:
        return EPOCH + timedelta(number) if is_dated else number

    return Spread(shown(least), shown(median), shown(greatest), bins, shown(low), shown(high))


def _bins(from_zero: np.ndarray, width: float) -> list[int]:
    """Counts in bins that each span as many possible values, or else whole numbers would look like a comb."""
    steps = np.diff(np.unique(from_zero))
    step = float(np.median(steps)) if len(steps) else 1.0
    places = np.round(from_zero / step)
    steps_a_bin = np.ceil((round(width / step) + 1) / BINS)
    return np.bincount((places // steps_a_bin).astype(int)).tolist()


def _spelt(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.12g}" if isinstance(value, float) else str(value)
