"""A table on its way from cells to typed columns, keeping account of every row and cell that it cannot use."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from readmit.core import values
from readmit.core.errors import InputError, listed, nearest
from readmit.core.log import SET_ASIDE, Log
from readmit.core.schema import Column, TableSchema
from readmit.core.settings import FileSettings, TableSettings
from readmit.core.values import normalise_name
from readmit.ingest.parsing.parts import FILE, ROW, checked_names

MAX_UNREADABLE = 0.01
SPELLING = ("date_order", "decimal_marks")
"""The fields of a `Column` that any batch may be the first to show, and that all later ones must keep to."""
TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum)([\s:].*)?")
CLIENT_LINE = re.compile(r"(?i)-{3,}[-+ ]*|\(?\d+ rows?( affected| selected| in set.*)?\)?\.?|completion time:.*")


class FileGroup(NamedTuple):
    """Some of a table's files, for a worker to read. `cells` opens them in any process, and yields their batches."""

    paths: list[Path]
    cells: Callable[[Log], Iterable[pl.DataFrame]]


class Table:
    """A table's cells, with the `FILE` and `ROW` of each row. A long table holds one batch at a time.

    Attributes:
        section: The table's name in study.toml.
        name: What messages call it.
        first_name: Its name in the schema. It differs from `name` only if the settings list several files.
        files: The files that its rows so far have come from.
        later: The other batches of a long table, whose first is in `cells`.
        file_groups: The rest of its files, if they are many.
        check_a_batch: A check that each later batch must pass.
        read_as: How each column is read, by its name in `cells`. It carries over from batch to batch.
        saved: In scoring, how training read this table.
        numbers_are_typed: Whether numbers had a type, in a workbook or JSON, and so became text with a point.
        is_a_file: Whether it may have a file's totals, repeated headers and other such lines, as JSON does not.
        day_numbers: Whose day numbers its dates may be, "excel" or "sas", if the settings say.
        contacts: Its names and phone numbers, set apart before its columns are typed.
        spellings: By column, how each of its categories was written.
        before_filter: If it has a filter, a sample of its rows as the file has them.
    """

    def __init__(
        self,
        section: str,
        name: str,
        cells: pl.DataFrame,
        settings: FileSettings | TableSettings,
        log: Log,
        later: Iterable[pl.DataFrame] = (),
    ) -> None:
        self.section = section
        self.name = self.first_name = name
        self.settings = settings
        self.log = log
        self.later = later
        self.file_groups: Sequence[FileGroup] = ()
        self.check_a_batch: Callable[[Table], None] | None = None
        self.read_as: dict[str, Column] = {}
        self._names: Mapping[str, str] = {}
        self.saved: TableSchema | None = None
        self.is_a_file = True
        self.day_numbers: str | None = None
        self.spellings: dict[str, dict[str, str]] = {}
        self.contacts: pl.DataFrame | None = None
        self.before_filter: Table | None = None
        self.rows = 0
        self.unreadable = 0
        self.files: set[str] = set()
        self._set_batch(cells)
        self.numbers_are_typed = bool(cells.height) and ".xlsx" in str(self.cells[FILE].first()).lower()

    def record_columns(self, columns: Iterable[Column]) -> None:
        """Record how these columns are read from now on."""
        self.read_as |= {column.name: column for column in columns}

    def learn(self, name: str, **spelling: Any) -> None:
        """Record the `SPELLING` that a batch has shown for a column, unless an earlier batch or training showed it."""
        if column := self.read_as.get(name):
            new = {field: value for field, value in spelling.items() if not getattr(column, field)}
            self.read_as[name] = replace(column, **new)

    def column(self, name: str) -> Column:
        return self.read_as.get(name) or Column(name, header=name, type=None)

    def batches(self) -> Iterator[Self]:
        """Yield this table with each batch in turn as its `cells`. Names and counts of rows carry over."""
        yield self
        yield from self.later_batches()

    def later_batches(self) -> Iterator[Self]:
        for cells in self.later:
            self._set_batch(cells)
            self.rename(self._names)
            if self.check_a_batch:
                with self.naming_files_in_errors():
                    self.check_a_batch(self)
            yield self

    @contextmanager
    def naming_files_in_errors(self) -> Iterator[None]:
        """If the table has several files, make an `InputError` say which of them this batch comes from."""
        batch_files = self.cells[FILE]
        try:
            yield
        except InputError as error:
            names = sorted(values.distinct(batch_files))
            if len(self.files) < 2 or any(f"{name}." in error.problem or f"{name}," in error.problem for name in names):
                raise
            remedy = str(error).removeprefix(error.problem).lstrip()
            raise InputError(f"{error.problem} These rows are from {listed(names)}.", remedy) from None

    def without_rows(self) -> Self:
        """Return a copy for a worker. It reads other rows in the same way, and keeps its own account of them."""
        empty = copy(self)
        empty.cells, empty.later, empty.file_groups, empty.before_filter = self.cells.clear(), (), (), None
        empty.read_as = dict(self.read_as)
        empty.log, empty.rows, empty.unreadable, empty.files = Log(), 0, 0, set()
        return empty

    def agrees_with(self, other: "Table") -> bool:
        """Return whether a worker's copy has found no `SPELLING` that contradicts this table's."""
        for name, column in self.read_as.items():
            for field in SPELLING:
                here, there = getattr(column, field), getattr(other.read_as[name], field)
                if here and there and here != there:
                    return False
        return True

    def add_findings(self, other: "Table") -> None:
        """Add what a worker's copy has learnt, noted and counted."""
        for name, column in other.read_as.items():
            self.learn(name, **{field: getattr(column, field) for field in SPELLING})
        self.log.add(other.log)
        self.rows += other.rows
        self.unreadable += other.unreadable

    def _set_batch(self, cells: pl.DataFrame) -> None:
        """Make these the table's cells, and count their rows. Cells without a `FILE` and `ROW` get them."""
        name = self.name
        if ROW not in cells.columns:
            file = pl.Series(FILE, [name]).new_from_index(0, cells.height)
            cells = cells.hstack([file, pl.Series(ROW, np.arange(cells.height) + 1)])
        kinds = {column: dtype for column, dtype in cells.schema.items() if column not in (FILE, ROW)}
        if nested := [column for column, dtype in kinds.items() if dtype.is_nested()]:
            raise InputError(f"In {name}, the column '{nested[0]}' holds lists or records. Leave it out.")
        self.cells = without_empty_rows(cells)
        self.rows += self.cells.height
        self.files.update(values.distinct(self.cells[FILE]))

    @property
    def columns(self) -> list[str]:
        return [column for column in self.cells.columns if column not in (FILE, ROW)]

    @cached_property
    def marks_in_text(self) -> set[str]:
        """The decimal marks that the first rows of its columns prove."""
        text = self.cells.head(10_000).select(pl.col(pl.String))
        return values.proven_marks(values.readings(cell) for column in text for cell in values.distinct(column))

    def __contains__(self, column: str) -> bool:
        return self.cells.get_column(column, default=None) is not None

    def find(self, name: str) -> str | None:
        """Return the column with this name, whatever its case and spacing."""
        return next((column for column in self.columns if normalise_name(column) == normalise_name(name)), None)

    def has_standard(self, name: str) -> bool:
        """Return whether it has this standard column, as against one of the user's own with the same name."""
        return name in self and name in self.read_as and self.read_as[name].role == "standard"

    def require(self, name: str, setting: str) -> str:
        """Return the column with this name, or raise an `InputError` whose remedy is `setting`."""
        if (column := self.find(name)) is None:
            raise InputError(f"{self.name} has no column '{name}'. {nearest(name, self.columns)}", setting)
        return column

    def rename(self, names: Mapping[str, str]) -> None:
        """Rename columns, from {new: as written}. A column that has a new name already gets "_recorded" after it."""
        self._names = names
        names = {name: written for name, written in names.items() if written in self}
        displaced = {name: f"{name}_recorded" for name in names if name in self and name not in names.values()}
        self.cells = self.cells.rename(displaced | {written: name for name, written in names.items()})
        if names and self.is_a_file:
            self._set_aside_repeated_headers(names)

    def _set_aside_repeated_headers(self, names: Mapping[str, str]) -> None:
        """Set aside the headers of exports that were pasted one below another.

        One cell that is like its header may be data, so a second must be like its own.
        """
        first, written = next(iter(names.items()))
        labels = [cell for cell in _possible_labels(self.cells[first]) if values.clean(cell) == written]
        if not labels:
            return
        is_a_header = self.cells[first].is_in(labels)
        if others := [name for name in self.columns if name != first]:
            like_their_headers = (values.text(self.cells[name]) == names.get(name, name) for name in others)
            is_a_header &= pl.select(pl.any_horizontal(like_their_headers)).to_series()
        self.set_aside(is_a_header, "repeats the header")

    def where(self, column: str) -> str:
        """Return the table and the column's header, as a message names them."""
        return f"{self.name}, column '{self.column(column).header}'"

    def put(self, **columns: pl.Series) -> None:
        """Add or replace these columns."""
        if columns:
            self.cells = self.cells.clone()  # It shares its columns, and replacing them is quicker than a query.
            for name, column in columns.items():
                if name in self:
                    self.cells.replace_column(self.cells.get_column_index(name), column.alias(name))
                else:
                    self.cells = self.cells.hstack([column.alias(name)])

    def set_aside(self, rows: pl.Series, reason: str) -> None:
        """Remove faulty or repeated rows, and list each in the log."""
        if not rows.any():
            return
        rows = rows.fill_null(False)
        gone = self.cells.filter(rows).select(file=FILE, row=ROW, reason=pl.lit(reason)).cast(SET_ASIDE)
        self.log.set_aside = pl.concat([self.log.set_aside, gone])
        self.log.note(f"{self.name}, rows set aside ({reason})", gone.height)
        self.cells = self.cells.filter(~rows)

    def leave_out(self, rows: pl.Series, reason: str) -> None:
        """Remove sound rows that the study has no use for. They may be millions, so they are only counted."""
        if rows.any():
            for file, count in self.cells[FILE].filter(rows).value_counts().rows():
                self.log.left_out[file, reason] += count
            self.cells = self.cells.filter(~rows.fill_null(False))

    def _set_aside_labels(self, column: str, labels: list[str], reason: str) -> None:
        if labels:
            self.set_aside(self.cells[column].is_in(labels), reason)

    def set_aside_blank(self, column: str, reason: str) -> None:
        if self.cells[column].has_nulls():
            self.set_aside(self.cells[column].is_null(), reason)

    def count_unreadable(self, rows: pl.Series, column: str, problem: str, remedy: str) -> None:
        """Count rows that cannot be read, and raise `InputError` once they pass 1% of the table."""
        self.unreadable += int(rows.sum())
        if rows.any() and self.unreadable > MAX_UNREADABLE * self.rows:
            first = self.cells.filter(rows).row(0, named=True)
            place = f"row {first[ROW]} of {first[FILE]}" if len(self.files) > 1 else f"row {first[ROW]}"
            raise InputError(
                f"In {self.where(column)}, {rows.sum():,} of {rows.len():,} rows have {problem}, such as "
                f"'{str(first[column] or '')[:40]}' in {place}. More than 1% of the table is unreadable. {remedy}"
            )

    def drop(self, columns: Sequence[str]) -> None:
        if columns:
            self.cells = self.cells.drop(columns)

    def set_aside_totals(self, column: str | None) -> None:
        """Set aside rows of totals, and a SQL client's rule under the header and its count of rows.

        A row of totals is labelled in the id `column`. If it is labelled in the first column instead, it must have no
        id or, in a table without ids, be the last row.
        """
        if not self.is_a_file:
            return
        first = self.columns[0]
        in_first = _possible_labels(self.cells[first])
        self._set_aside_labels(first, _matching(CLIENT_LINE, in_first), "a SQL client's own line")
        if column:
            in_ids = in_first if column == first else _possible_labels(self.cells[column])
            self._set_aside_labels(column, _matching(TOTAL, in_ids), "totals row")
        totals = _matching(TOTAL, in_first)
        if first == column or not totals:
            return
        is_labelled = self.cells[first].is_in(totals)
        if column:
            self.set_aside(is_labelled & values.text(self.cells[column]).is_null(), "totals row")
        elif is_labelled[-1] and is_labelled.sum() == 1:
            self.set_aside(is_labelled, "totals row")

    def set_aside_repeats(self) -> None:
        self.set_aside(~self.cells.select(pl.struct(self.columns).is_first_distinct()).to_series(), "exact repeat")

    def typed(self, schema: pl.Schema) -> pl.DataFrame:
        """Return the schema's columns, blank where the file has none, and then the others in order of name."""
        columns, rows = self.cells.to_dict(), self.cells.height
        standard = [
            columns[name].cast(dtype) if name in columns else pl.Series(name, [None], dtype).new_from_index(0, rows)
            for name, dtype in schema.items()
        ]
        others = sorted((column for column in self.columns if column not in schema), key=normalise_name)
        return pl.DataFrame([*standard, *(columns[name] for name in others)])


def table_of_rows(
    section: str, name: str, rows: Sequence[Mapping[str, Any]], settings: FileSettings, log: Log
) -> Table:
    """Make a table from JSON, whose numbers and booleans keep their types. A key that a row lacks is a blank."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    names = checked_names(name, keys)
    columns = [_json_column(column, [row.get(key) for row in rows]) for column, key in zip(names, keys, strict=True)]
    table = Table(section, name, pl.DataFrame(columns), settings, log)
    table.numbers_are_typed, table.is_a_file = True, False
    return table


def _json_column(name: str, cells: list[Any]) -> pl.Series:
    """Make a column. It is text if it mixes types, or has whole numbers that a float would round, such as long ids."""
    types = {type(cell) for cell in cells if cell is not None}
    if types == {bool}:
        return pl.Series(name, cells, pl.Boolean)
    if types and types <= {int, float} and all(abs(cell or 0) < 2**53 for cell in cells):
        return pl.Series(name, cells, pl.Int64 if types == {int} else pl.Float64)
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)


def without_empty_rows(cells: pl.DataFrame) -> pl.DataFrame:
    """Drop the rows in which every cell is blank."""
    is_filled: pl.Series | None = None
    for name in cells.columns:  # The first column is nearly always filled, and then no other is looked at.
        if name in (FILE, ROW):
            continue
        column = cells[name]
        if _is_plainly_filled(column):
            return cells
        has_value = column.str.contains(r"\S").fill_null(False) if column.dtype == pl.String else column.is_not_null()
        is_filled = has_value if is_filled is None else is_filled | has_value
        if is_filled.all():
            return cells
    return cells.clear() if is_filled is None else cells.filter(is_filled)


def _is_plainly_filled(cells: pl.Series) -> bool:
    """Return True if a quick test shows no blank. Text that sorts from "!" to "~" begins with no space."""
    if cells.has_nulls() or cells.is_empty():
        return False
    return cells.dtype != pl.String or "!" <= str(cells.min()) <= str(cells.max()) <= "~"


def _possible_labels(cells: pl.Series) -> list[str]:
    """Return the distinct cells of a column of ids that could be a label, such as "Total"."""
    if cells.dtype != pl.String:
        return []
    return values.distinct(cells if cells.len() <= values.SHORT_COLUMN else cells.filter(~values.plain_ids(cells)))


def _matching(pattern: re.Pattern[str], cells: list[str]) -> list[str]:
    return [cell for cell in cells if pattern.fullmatch(cell.strip())]
