"""A table on its way from cells to typed columns, keeping account of every row and cell that it cannot use."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import polars as pl

from readmit.errors import InputError, listed, nearest
from readmit.records import SET_ASIDE, Log, key
from readmit.settings import FeatureSettings, FileSettings, TableSettings
from readmit.sources import values
from readmit.sources.dates import ORDERS, DateColumn
from readmit.sources.files import FILE, ROW

MAX_UNREADABLE = 0.01
TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum)([\s:].*)?")
ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
DATE_LIKE = re.compile(r"\d[-/. ]+\w+[-/., ]+\d|\d[A-Za-z]{3}\d|^[A-Za-z]{3,9}\.? \d")


class Table:
    """Cells with a `FILE` and `ROW` each. `section` is the table's name in study.toml.

    A long table has its first batch in `cells`, and the others in `later`.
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
        self.section, self.name, self.settings, self.log, self.later = section, name, settings, log, later
        self.written: dict[str, str] = {}
        self.orders: dict[str, list[str]] = {}
        self.rows, self.unreadable, self.marks = 0, 0, set[str]()
        self._take(cells)

    def batches(self) -> Iterator[Self]:
        """This table with each batch in turn. Counts of rows, and the order of day and month, carry over."""
        yield self
        for cells in self.later:
            self._take(cells)
            yield self

    def _take(self, cells: pl.DataFrame) -> None:
        name = self.name
        if ROW not in cells.columns:
            cells = cells.with_columns(pl.lit(name).alias(FILE), (pl.int_range(pl.len()) + 1).alias(ROW))
        kinds = {column: dtype for column, dtype in cells.schema.items() if column not in (FILE, ROW)}
        if nested := [column for column, dtype in kinds.items() if dtype.is_nested()]:
            raise InputError(f"In {name}, the column '{nested[0]}' holds lists or records. Leave it out.")
        filled = (
            pl.col(c).str.contains(r"\S") if dtype == pl.String else pl.col(c).is_not_null()
            for c, dtype in kinds.items()
        )
        self.cells = cells.filter(pl.any_horizontal(False, *filled))
        self.rows += self.cells.height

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
            self.set_aside_where(first, lambda cell: values.clean(cell) == written, "repeats the header")

    def where(self, column: str) -> str:
        return f"{self.name}, column '{self.written.get(column, column)}'"

    def put(self, **columns: pl.Series) -> None:
        if columns:
            self.cells = pl.DataFrame({column.name: column for column in self.cells} | columns)

    def set_aside(self, rows: pl.Series, reason: str) -> None:
        if not rows.any():
            return
        rows = rows.fill_null(False)
        gone = self.cells.filter(rows).select(file=FILE, row=ROW, reason=pl.lit(reason)).cast(SET_ASIDE)
        self.log.set_aside = pl.concat([self.log.set_aside, gone])
        self.log.note(f"{self.name}, rows set aside ({reason})", gone.height)
        self.cells = self.cells.filter(~rows)

    def set_aside_where(self, column: str, test: Callable[[Any], object], reason: str) -> None:
        """For labels in a column of ids."""
        cells = self.cells[column]
        if found := list(filter(test, values.distinct(cells.filter(~values.plain_ids(cells))))):
            self.set_aside(cells.is_in(found), reason)

    def set_aside_blank(self, column: str, reason: str) -> None:
        if self.cells[column].has_nulls():
            self.set_aside(self.cells[column].is_null(), reason)

    def count_unreadable(self, rows: pl.Series, column: str, problem: str, remedy: str) -> None:
        """Stop once unreadable rows pass 1% of the table."""
        self.unreadable += int(rows.sum())
        if rows.any() and self.unreadable > MAX_UNREADABLE * self.rows:
            first = self.cells.filter(rows).row(0, named=True)
            raise InputError(
                f"In {self.where(column)}, {rows.sum():,} of {rows.len():,} rows have {problem}, such as "
                f"'{str(first[column] or '')[:40]}' in row {first[ROW]}. More than 1% of the table is unreadable. "
                f"{remedy}"
            )

    def read_ids(self, column: str) -> None:
        """Type an id column as text, and set aside rows without one."""
        cells = self.cells[column]
        plain = values.plain_ids(cells)
        ids = {cell: words for cell in values.distinct(cells.filter(~plain)) if (words := values.clean(cell))}
        rounded = (
            words
            for cell, words in ids.items()
            if ROUNDED.fullmatch(words) or (isinstance(cell, float) and abs(cell) >= 2**53)
        )
        if example := min(rounded, default=None):
            raise InputError(
                f"In {self.where(column)}, ids such as {example} were saved as numbers and have lost digits. "
                "Export the column as text."
            )
        if not plain.any() and all(re.fullmatch(r"-?\d+\.0", words) for words in ids.values()):
            ids = {cell: words.removesuffix(".0") for cell, words in ids.items()}
        read = cells.cast(pl.String)
        if not plain.all():
            read = read.zip_with(plain, values.per_value(cells.set(plain, None) if plain.any() else cells, ids.get))
        if read.has_nulls():
            self.count_unreadable(read.is_null(), column, "no id", "Fill in the ids, or remove those rows.")
        self.put(**{column: read})
        self.set_aside_blank(column, "no patient id")

    def read_dates(self, columns: Sequence[str], needed: Collection[str] = ()) -> None:
        """Type these columns as datetimes, and set aside rows that lack a `needed` one."""
        found = {column: DateColumn.of(self.cells[column]) for column in columns if column in self}
        read = {column: dates.read(self._order(column, found)) for column, dates in found.items()}
        for column, dates in read.items():
            if dates.has_nulls() and (column in needed or found[column].unreadable()):
                bad = dates.is_null() if column in needed else self.cells[column].is_in(found[column].unreadable())
                self.count_unreadable(bad, column, "no readable date", "Write dates as in 2021-12-31.")
                if column not in needed:
                    self.log.note(f"{self.where(column)}, unreadable dates taken as blank", int(bad.sum()))
        self.put(**read)
        for column in needed:
            self.set_aside_blank(column, f"no readable {column}")

    def numbers(self, column: str) -> pl.Series:
        """A column as floats, with yes and no as 1 and 0. Other words become blanks, and are counted."""
        cells = self.cells[column]
        if (plain := _plain_numbers(cells)) is not None:
            self.marks |= {"."} if cells.dtype == pl.String and cells.len() > values.SHORT_COLUMN else set()
            return plain
        written = {cell: words for cell in values.distinct(cells) if (words := values.clean(cell))}
        readings = {cell: values.readings(words) for cell, words in written.items()}
        mark = self._mark(column, written, readings)
        read = {cell: found.get(mark, next(iter(found.values()))) for cell, found in readings.items() if found}
        if set(read.values()) <= {0, 1}:
            read |= {cell: float(yes) for cell in written if (yes := values.flag(cell)) is not None}
        if not read and len(written) > 3:
            example = max(written.values())[:40]
            raise InputError(
                f"{self.where(column)} should hold numbers, and holds text such as '{example}'. Correct it."
            )
        limits = [cell for cell in read if written[cell][0] in "<>≤≥"]
        for odd, fate in (
            (list(written.keys() - read.keys()), "words read as blank"),
            (limits, "limits read as their number"),
        ):
            if odd:
                examples = tuple(sorted(written[cell][:12] for cell in odd)[:3])
                self.log.note(f"{self.where(column)}, {fate}", int(cells.is_in(odd).sum()), examples)
        return values.per_value(cells, read.get, pl.Float64)

    def flags(self, column: str, yes: Sequence[str] = (), no: Sequence[str] = ()) -> pl.Series:
        meaning = values.FLAGS | dict.fromkeys(yes, True) | dict.fromkeys(no, False)

        def read(cell: Any) -> bool | None:
            if (word := values.lower(cell)) and word not in meaning:
                raise InputError(
                    f"In {self.where(column)}, '{values.clean(cell)}' is neither yes nor no. Write 1 or 0; or, "
                    "if it means something else, list the column under features.categories or features.ignore."
                )
            return meaning.get(word or "")

        return values.per_value(self.cells[column], read, pl.Boolean)

    def read_own_columns(self, standard: Collection[str], features: FeatureSettings) -> None:
        """Type the user's own columns as numbers, dates or lower-case categories, and drop the ignored ones."""
        kinds = {key(name): kind for kind in ("numbers", "categories", "ignore") for name in getattr(features, kind)}
        dates = []
        for column in (column for column in self.columns if column not in standard):
            cells, kind = self.cells[column], kinds.get(key(column))
            if kind == "ignore" or (column.startswith("unnamed ") and not values.text(cells).count()):
                self.cells = self.cells.drop(column)
                self.log.ignored.add(key(column))
            elif kind != "categories" and _holds_dates(cells):
                dates.append(column)
            elif kind == "numbers" or (kind is None and _holds_numbers(cells)):
                self.put(**{column: self.numbers(column)})
            else:
                self.put(**{column: values.per_value(cells, values.lower)})
        self.read_dates(dates)

    def set_aside_totals(self, column: str | None) -> None:
        """A totals row is labelled in the id `column`, or else in the first: with no id, or as the last row."""
        first = self.cells[self.columns[0]]
        if column:
            self.set_aside_where(column, _is_total, "totals row")
        if first.name == column or not (labels := list(filter(_is_total, values.distinct(first)))):
            return
        labelled = self.cells[first.name].is_in(labels)
        if column:
            self.set_aside(labelled & values.text(self.cells[column]).is_null(), "totals row")
        elif labelled[-1] and labelled.sum() == 1:
            self.set_aside(labelled, "totals row")

    def set_aside_repeats(self) -> None:
        self.set_aside(~self.cells.select(pl.struct(self.columns).is_first_distinct()).to_series(), "exact repeat")

    def typed(self, schema: pl.Schema) -> pl.DataFrame:
        """The schema's columns, blank where the file has none, then the others by name."""
        found, rows = self.cells.to_dict(), self.cells.height
        standard = [
            found[name].cast(dtype) if name in found else pl.Series(name, [None] * rows, dtype)
            for name, dtype in schema.items()
        ]
        others = sorted((column for column in self.columns if column not in schema), key=key)
        return pl.DataFrame([*standard, *(found[name] for name in others)])

    def _mark(self, column: str, written: Mapping[Any, str], readings: Mapping[Any, dict[str, float]]) -> str:
        """The decimal mark for cells such as 1,234: the column's own, else the settings', else the table's."""
        marks = values.proven_marks(readings.values())
        self.marks |= marks
        undecided = sorted(written[cell] for cell, found in readings.items() if len(set(found.values())) > 1)
        if not undecided or len(marks) == 1:
            return min(marks, default=".")
        if self.settings.decimal:
            return self.settings.decimal
        others = (
            cell for cells in self.cells.select(pl.col(pl.String)) for cell in values.distinct(cells.head(10_000))
        )
        if len(marks := self.marks | values.proven_marks(map(values.readings, others))) == 1:
            return marks.pop()
        # Beside 950, 1.234 may be either; alone, it is taken as written.
        if any("," in words for words in undecided) or any(words.isdecimal() for words in written.values()):
            raise InputError(
                f"In {self.where(column)}, {undecided[0]} could have a decimal mark or a thousands separator. "
                f'Set {self.section}.decimal to "." or ",".'
            )
        return "."

    def _order(self, column: str, found: Mapping[str, DateColumn]) -> str:
        dates, setting = found[column], f"{self.section}.date_order"
        if order := self.settings.date_order:
            if example := dates.against(order):
                raise InputError(
                    f'In {self.where(column)}, {example} does not fit {setting} = "{order}". '
                    "Correct the setting or the dates."
                )
            return order
        earlier = self.orders.get(column, ORDERS)
        orders = dates.orders() if len(earlier) == len(ORDERS) else [o for o in earlier if not dates.against(o)]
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
        self.orders[column] = orders
        return orders[0]


def _is_total(cell: Any) -> object:
    return isinstance(cell, str) and TOTAL.fullmatch(cell.strip())


def _plain_numbers(cells: pl.Series) -> pl.Series | None:
    """Floats, if the column is typed as numbers, or is long and clearly written with a decimal point."""
    if cells.dtype == pl.String and cells.len() > values.SHORT_COLUMN:
        read = cells.cast(pl.Float64, strict=False)
        clear = read.count() == (cells != "").sum() and cells.str.contains(r"\.(\d\d?|\d{4,})$").any()
        cells = read if clear else cells
    if not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        return None
    read = cells.cast(pl.Float64)
    return read.set(~read.is_finite().fill_null(False), None)


def _holds_numbers(cells: pl.Series) -> bool:
    """Yes and no, or numbers with a few words among them; not grades such as 0, 1-2, 3, nor codes such as 007."""
    if _plain_numbers(cells) is not None:
        return True
    counts = Counter[str]()
    for cell, count in cells.drop_nulls().rename("cell").value_counts().rows():
        counts[values.lower(cell) or ""] += count
    del counts[""]
    if counts.keys() <= values.FLAGS.keys():
        return True
    if any(re.fullmatch(r"0\d+", words) for words in counts):
        return False
    words = [each for each in counts if not values.readings(each)]
    share, kinds = sum(counts[each] for each in words) / counts.total(), len(counts) - len(words)
    return share <= 0.01 or (kinds > 5 and share <= 0.2) or (kinds >= 10 and len(words) <= 3)


def _holds_dates(cells: pl.Series) -> bool:
    if cells.dtype in (pl.Date, pl.Datetime):
        return True
    sample = (
        values.distinct(cells)
        if cells.len() <= values.SHORT_COLUMN
        else cells.unique().sort().gather_every(cells.n_unique() // 500 + 1)
    )
    filled = [words for cell in sample if cell is not None and (words := values.clean(cell))]
    if not filled or sum(bool(DATE_LIKE.search(words)) for words in filled) < 0.5 * len(filled):
        return False
    readings = DateColumn.of(pl.Series(filled)).readings
    return sum(map(bool, readings.values())) >= 0.8 * len(readings)
