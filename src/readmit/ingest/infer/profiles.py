"""What a column holds, whatever it is called."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import polars as pl

from readmit.codes import words
from readmit.core import values
from readmit.core.errors import listed
from readmit.ingest.infer.headers import MOMENT, has_any, says
from readmit.ingest.parsing.date_columns import holds_dates
from readmit.ingest.parsing.dates import DateColumn

A_UNIT = r"(?i)(^|[^a-z])[a-z]{0,4}/|/[a-z]{0,4}([^a-z]|$)|%|^(mm ?hg|°[cf]|k?g|fl|pg|s|sec|bpm|kpa)$"
MOST_LABELS, MOST_LOOKED_AT, FEW_DAYS = 40, 300, 10
ENOUGH_ROWS = 30
"""Fewer values can contradict a reading, but cannot prove one."""


@dataclass(eq=False)
class Profile:
    """One column of a sample, with facts about its values that are worked out when they are first needed."""

    header: str
    written: pl.Series
    day_numbers: str = "excel"
    _shared: dict["Profile", pl.Series] = field(default_factory=dict, repr=False)

    @cached_property
    def text(self) -> pl.Series:
        """The cells as text, with a spreadsheet's 7.0 as 7, and null for an empty cell."""
        text = self.written.cast(pl.String).str.strip_chars()
        if text.str.ends_with(".0").any():
            text = text.str.replace(r"^(\d+)\.0$", "${1}")
        return text.replace("", None)

    @cached_property
    def cells(self) -> pl.Series:
        """The text, with null for every spelling of a blank."""
        return self.text.set(self.text.str.to_lowercase().is_in(values.BLANKS).fill_null(False), None)

    @property
    def filled(self) -> int:
        return self.cells.count()

    @cached_property
    def counts(self) -> pl.DataFrame:
        """Each `level` with its `count`, from the commonest down."""
        counts = self.cells.drop_nulls().rename("level").value_counts()
        return counts.sort("count", "level", descending=[True, False])

    @property
    def distinct(self) -> int:
        return self.counts.height

    @cached_property
    def levels(self) -> list[str]:
        """The commonest values."""
        return self.counts["level"].head(MOST_LOOKED_AT).to_list()

    @cached_property
    def is_label(self) -> bool:
        """Whether it has a few different values."""
        return 1 <= self.distinct <= MOST_LABELS and not self.is_date

    @cached_property
    def is_id(self) -> bool:
        """Whether it nearly always holds one word, which has a digit and is no measure."""
        is_shaped = self.cells.str.contains(r"^[^\s:]*\d[^\s:]*$|^urn:") & ~self.cells.str.contains(r"^-?\d*[.,]\d+$")
        return is_shaped.sum() >= 0.98 * self.filled > 0 and not self.is_date and not self.numbers_the_rows

    @property
    def numbers_the_rows(self) -> bool:
        """Whether it is the nameless column of row numbers that pandas and R write first."""
        return self.header.lower().startswith("unnamed") and bool(self.levels) and self.levels[0].isdecimal()

    @cached_property
    def is_date(self) -> bool:
        """Whether it holds dates. Numbers of days are dates only under a header that says so."""
        is_named = has_any(self.header, MOMENT) or says(self.header, "admit", "discharge", "birth_date", "death_date")
        if not (self.filled and (is_named or holds_dates(self.written))):
            return False
        return self.days.count() > self.dates.unreadable().sum()

    @cached_property
    def days(self) -> pl.Series:
        return self.moments.dt.date()

    @property
    def has_times(self) -> bool:
        """Whether its times of day differ. A database writes a bare date with midnight after it."""
        return self.moments.dt.time().drop_nulls().n_unique() > 1

    @cached_property
    def moments(self) -> pl.Series:
        """Its dates with their times, in the first order that can read them all."""
        orders = self.dates.orders()
        return self.dates.read(orders[0] if orders else "dmy")

    @cached_property
    def dates(self) -> DateColumn:
        return DateColumn.of(self.written, day_numbers=self.day_numbers)

    @cached_property
    def numbers(self) -> pl.Series:
        """Its numbers, read roughly, which is enough to tell how they are spread."""
        number = self.cells.str.extract(r"^[<>≤≥=\s]*(-?\d+([.,]\d+)?)(\s|$)")
        return number.str.replace(",", ".").cast(pl.Float64, strict=False)

    @cached_property
    def is_number(self) -> bool:
        return self.numbers.count() >= 0.5 * self.filled > 0 and not self.is_date

    def mark_day_numbers(self, first: date, last: date) -> None:
        """Take the column for dates, under any header, if it holds day numbers between these days."""
        if self.is_number and self.distinct >= FEW_DAYS and self.cells.str.contains(r"^\d{5}([.,]\d+)?$").all():
            self.is_date = self.days.is_between(first, last).sum() >= 0.95 * self.filled
            self.is_number = not self.is_date

    def meanings(self, meaning: words.Meaning) -> pl.Series:
        """Return the meaning of each cell, in a column of labels."""
        meanings = {level: meaning(level) for level in self.levels}
        return self.cells.replace_strict(meanings, default=None, return_dtype=pl.String)

    def in_words(self, meaning: words.Meaning) -> set[str]:
        """Return the meanings that its words have, if most rows have a known one.

        A number or a letter could mean anything.
        """
        if not self.is_label:
            return set()
        meanings = self.meanings(lambda level: meaning(level) if is_worded(level) else None)
        return set(values.distinct(meanings)) if meanings.count() >= 0.6 * self.filled else set()

    def shared_with(self, other: "Profile") -> pl.Series:
        """Return the values that both columns have."""
        if other not in self._shared:
            fewer, more = sorted((self.counts["level"], other.counts["level"]), key=len)
            self._shared[other] = more.filter(more.is_in(fewer.implode()))
        return self._shared[other]

    def in_rows(self, rows: pl.Series) -> "Profile":
        return Profile(self.header, self.written.filter(rows), self.day_numbers)

    def example(self) -> str:
        return f"{self.header}: {listed([level[:30] for level in self.levels[:4]]) or 'blank'}"


def is_worded(level: str) -> bool:
    """Return whether a value has enough letters to be a word, and not a code."""
    return sum(character.isalpha() for character in level) >= 3


def holds_units(column: Profile) -> bool:
    if column.is_date or column.is_number or column.distinct == column.filled:
        return False
    is_two_words = column.cells.str.contains(r"\pL{3,}/\pL{4,}")  # As in Med/Surg and Home/Self Care.
    return (column.cells.str.contains(A_UNIT) & ~is_two_words).sum() >= 0.6 * column.filled


def is_fixed_for(column: pl.Series, key: pl.Series) -> bool:
    """Return whether nearly all rows of one key agree on the column, as far as they have it."""
    rows = pl.DataFrame({"key": key, "value": column}).drop_nulls()
    repeated = rows.group_by("key").agg(rows=pl.len(), values=pl.col("value").n_unique()).filter(pl.col("rows") > 1)
    return (repeated["values"] > 1).sum() <= 0.1 * repeated.height


def say_the_same(one: Profile, other: Profile) -> bool:
    """Return whether two columns are one fact in two spellings, as a code and its name are."""
    if one.is_date or other.is_date:
        return one.days.equals(other.days, check_names=False)
    pairs = pl.DataFrame({"one": one.cells, "other": other.cells}).n_unique()
    return pairs == one.cells.n_unique() == other.cells.n_unique()
