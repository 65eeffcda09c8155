"""A table on its way from cells to typed columns, keeping account of every row and cell that it cannot use."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import polars as pl

from readmit.errors import InputError, listed, nearest
from readmit.records import SET_ASIDE, Log, key
from readmit.settings import FeatureSettings, FileSettings, TableSettings
from readmit.sources import values
from readmit.sources.dates import DateColumn
from readmit.sources.files import FILE, ROW

MAX_UNREADABLE = 0.01
TOTAL = r"(?i)^(grand |sub)?(totals?|sum)([\s:].*)?$"
DATE_LIKE = r"\d[-/. ]+\w+[-/., ]+\d|\d[A-Za-z]{3}\d|^[A-Za-z]{3,9}\.? \d"


class Table:
    """Cells with a `FILE` and `ROW` each. `section` is the table's name in study.toml."""

    def __init__(
        self, section: str, name: str, cells: pl.DataFrame, settings: FileSettings | TableSettings, log: Log
    ) -> None:
        self.section, self.name, self.settings, self.log = section, name, settings, log
        if ROW not in cells.columns:
            cells = cells.with_columns(pl.lit(name).alias(FILE), (pl.int_range(pl.len()) + 1).alias(ROW))
        self.cells = cells
        self.written: dict[str, str] = {}
        if nested := [column for column in self.columns if cells[column].dtype.is_nested()]:
            raise InputError(f"In {name}, the column '{nested[0]}' holds lists or records. Leave it out.")
        self.cells = cells.with_columns(pl.col(pl.Categorical, pl.Enum, pl.Null).exclude(FILE).cast(pl.String))
        filled = [
            pl.col(name).str.contains(r"\S") if dtype == pl.String else pl.col(name).is_not_null()
            for name, dtype in self.cells.drop(FILE, ROW).schema.items()
        ]
        self.cells = self.cells.filter(pl.any_horizontal(False, *filled))
        self.rows, self.unreadable = self.cells.height, 0

    @property
    def columns(self) -> list[str]:
        return [column for column in self.cells.columns if column not in (FILE, ROW)]

    def __contains__(self, column: str) -> bool:
        return column in self.cells.columns

    def find(self, name: str) -> str | None:
        return next((column for column in self.columns if key(column) == key(name)), None)

    def require(self, name: str, remedy: str) -> str:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.name} has no column '{name}'. {nearest(name, self.columns)} {remedy}")
        return found

    def rename(self, names: Mapping[str, str]) -> None:
        """Give columns their standard names, from {standard: as written}. Messages keep the written ones."""
        displaced = {name: f"{name}_recorded" for name in names if name in self and name not in names.values()}
        self.cells = self.cells.rename(displaced | {written: name for name, written in names.items()})
        self.written |= names
        if names:
            # Exports pasted one below another bring their headers along.
            first, written = next(iter(names.items()))
            again = self.cells[first].cast(pl.String).str.strip_chars() == written
            self.set_aside(again, "repeats the header")

    def where(self, column: str) -> str:
        return f"{self.name}, column '{self.written.get(column, column)}'"

    def put(self, **columns: pl.Series) -> None:
        self.cells = self.cells.with_columns(**columns)

    def set_aside(self, rows: pl.Series, reason: str) -> None:
        rows = rows.fill_null(False)
        if not rows.any():
            return
        gone = self.cells.filter(rows).select(file=FILE, row=ROW, reason=pl.lit(reason)).cast(SET_ASIDE)
        self.log.set_aside = pl.concat([self.log.set_aside, gone])
        self.log.note(f"{self.name}, rows set aside ({reason})", gone.height)
        self.cells = self.cells.filter(~rows)

    def count_unreadable(self, rows: pl.Series, column: str, problem: str, remedy: str) -> None:
        """Stop once unreadable rows pass 1% of the table."""
        self.unreadable += int(rows.sum())
        if rows.any() and self.unreadable > MAX_UNREADABLE * self.rows:
            first = self.cells.filter(rows).row(0, named=True)
            raise InputError(
                f"In {self.where(column)}, {rows.sum():,} of {self.rows:,} rows have {problem}, such as "
                f"'{str(first[column] or '')[:40]}' in row {first[ROW]}. More than 1% of the table is unreadable. "
                f"{remedy}"
            )

    def read_ids(self, column: str) -> None:
        """Type an id column as text, and set aside rows without one."""
        cells = self.cells[column]
        ids = values.per_value(cells, values.text)
        distinct = ids.drop_nulls().unique().sort()
        rounded = distinct.filter(distinct.str.contains(r"^\d([.,]\d+)?[eE]\+\d+$"))
        if rounded.len() or (cells.dtype.is_float() and (cells.abs() >= 2**53).any()):
            raise InputError(
                f"In {self.where(column)}, ids such as {(rounded if rounded.len() else distinct)[-1]} were saved as "
                "numbers and have lost digits. Export the column as text."
            )
        if distinct.len() and distinct.str.contains(r"^-?\d+\.0$").all():
            ids = ids.str.strip_suffix(".0")
        self.count_unreadable(ids.is_null(), column, "no id", "Fill in the ids, or remove those rows.")
        self.put(**{column: ids})
        self.set_aside(ids.is_null(), "no patient id")

    def read_dates(self, columns: Sequence[str], needed: Collection[str] = ()) -> None:
        """Type these columns as datetimes, and set aside rows that lack a `needed` one."""
        found = {column: DateColumn.of(self.cells[column]) for column in columns if column in self}
        read = {column: dates.read(self._order(column, found)) for column, dates in found.items()}
        for column, dates in read.items():
            bad = dates.is_null() if column in needed else dates.is_null() & found[column].cells.is_not_null()
            self.count_unreadable(bad, column, "no readable date", "Write dates as in 2021-12-31.")
            if column not in needed:
                self.log.note(f"{self.where(column)}, unreadable dates taken as blank", int(bad.sum()))
        self.put(**read)
        for column in needed:
            self.set_aside(self.cells[column].is_null(), f"no readable {column}")

    def numbers(self, column: str) -> pl.Series:
        """A column as floats, with yes and no as 1 and 0. Other words become blanks, and are counted."""
        numbers, written = self._numbers(column), values.text(self.cells[column])
        if (yes_no := values.flags(written).cast(pl.Float64)).count() > numbers.count():
            numbers = numbers.fill_null(yes_no)
        if not numbers.count() and written.drop_nulls().n_unique() > 3:
            raise InputError(
                f"{self.where(column)} should hold numbers, and holds text such as '{written.max()!s}'. Correct it."
            )
        for odd, fate in (
            (written.filter(numbers.is_null()).drop_nulls(), "words read as blank"),
            (written.filter(numbers.is_not_null() & written.str.contains("^[<>≤≥]")), "limits read as their number"),
        ):
            examples = tuple(word[:12] for word in odd.unique().sort()[:3])
            self.log.note(f"{self.where(column)}, {fate}", odd.len(), examples)
        return numbers

    def flags(self, column: str, yes: Sequence[str] = (), no: Sequence[str] = ()) -> pl.Series:
        read = values.flags(self.cells[column], yes, no)
        if (odd := values.text(self.cells[column]).filter(read.is_null()).drop_nulls()).len():
            raise InputError(
                f"In {self.where(column)}, '{odd.sort()[0]}' is neither yes nor no. Write 1 or 0; or, if the column "
                "means something else, list it under features.categories or features.ignore."
            )
        return read

    def read_own_columns(self, standard: Collection[str], features: FeatureSettings) -> None:
        """Type the user's own columns as numbers, dates or lower-case categories, and drop the ignored ones."""
        ignored, categories, numbers = (
            set(map(key, names)) for names in (features.ignore, features.categories, features.numbers)
        )
        dates = []
        for column in (column for column in self.columns if column not in standard):
            cells = self.cells[column]
            written = values.text(cells)
            if key(column) in ignored or (column.startswith("unnamed ") and written.is_null().all()):
                self.cells = self.cells.drop(column)
                self.log.ignored.add(key(column))
            elif key(column) in categories:
                self.put(**{column: written.str.to_lowercase()})
            elif cells.dtype in (pl.Date, pl.Datetime) or _holds_dates(written):
                dates.append(column)
            elif values.flags(written).null_count() == written.null_count():
                self.put(**{column: values.flags(written).cast(pl.Float64)})
            elif key(column) in numbers or self._holds_numbers(column, written):
                self.put(**{column: self.numbers(column)})
            else:
                self.put(**{column: written.str.to_lowercase()})
        self.read_dates(dates)

    def set_aside_totals(self, column: str | None) -> None:
        """A totals row is labelled in the id `column`, or else in the first: with no id, or as the last row."""
        first = self.cells[self.columns[0]].cast(pl.String)
        labelled = first.str.contains(TOTAL)
        totals = labelled & (labelled.sum() == 1) & (pl.int_range(first.len(), eager=True) == first.len() - 1)
        if column:
            ids = self.cells[column].cast(pl.String).str.strip_chars()
            totals = ids.str.contains(TOTAL).fill_null(False) | (labelled & (ids.fill_null("") == ""))
        self.set_aside(totals, "totals row")

    def set_aside_repeats(self) -> None:
        self.set_aside(~self.cells.select(pl.struct(self.columns).is_first_distinct()).to_series(), "exact repeat")

    def typed(self, schema: pl.Schema) -> pl.DataFrame:
        """The schema's columns, blank where the file has none, then the others by name."""
        standard = [
            (pl.col(name) if name in self else pl.lit(None)).cast(dtype).alias(name) for name, dtype in schema.items()
        ]
        others = sorted((column for column in self.columns if column not in schema), key=key)
        return self.cells.with_columns(standard).select(*schema, *others)

    @cached_property
    def _decimal(self) -> str | None:
        marks = set().union(*(values.decimal_marks(cells) for cells in self.cells.select(pl.col(pl.String))))
        return self.settings.decimal or (marks.pop() if len(marks) == 1 else None)

    def _numbers(self, column: str) -> pl.Series:
        return values.numbers(self.cells[column], self._decimal, self.where(column), self.section)

    def _holds_numbers(self, column: str, written: pl.Series) -> bool:
        """Numbers with a few words among them; not grades such as 0, 1-2, 3, nor codes such as 007."""
        numbers = self._numbers(column)
        words = written.filter(numbers.is_null()).drop_nulls()
        share, kinds = words.len() / written.count(), numbers.drop_nulls().n_unique()
        if written.str.contains(r"^0\d+$").any():
            return False
        return share <= 0.01 or (kinds > 5 and share <= 0.2) or (kinds >= 10 and words.n_unique() <= 3)

    def _order(self, column: str, found: Mapping[str, DateColumn]) -> str:
        dates, setting = found[column], f"{self.section}.date_order"
        if order := self.settings.date_order:
            if example := dates.against(order):
                raise InputError(
                    f'In {self.where(column)}, {example} does not fit {setting} = "{order}". '
                    "Correct the setting or the dates."
                )
            return order
        orders = dates.orders()
        if not orders:
            examples = sorted({example for order in ("dmy", "mdy") if (example := dates.against(order))})
            raise InputError(
                f"In {self.where(column)}, dates such as {' and '.join(examples)} put day and month in different "
                f"orders. Write them all one way, best as 2021-12-31, or name that way in {setting}."
            )
        # A column that is in doubt follows the other date columns of its table.
        orders = [order for order in orders if all(order in other.orders() for other in found.values())] or orders
        if example := dates.undecided(orders):
            choices = listed(f'"{order}"' for order in orders)
            raise InputError(
                f"In {self.where(column)}, dates such as {example} can be read in more than one order. "
                f"Set {setting} to one of {choices}, in study.toml or as in --set {setting}={orders[0]}."
            )
        return orders[0]


def _holds_dates(written: pl.Series) -> bool:
    filled = written.drop_nulls()
    if filled.is_empty() or filled.str.contains(DATE_LIKE).sum() < 0.8 * filled.len():
        return False
    readings = DateColumn.of(filled).readings
    return sum(map(bool, readings.values())) >= 0.8 * len(readings)
