"""The first rows of a table, and what each of its columns holds, whatever it is called."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import polars as pl

from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.settings import FileSettings
from readmit.ingest.identifying import mostly_personal
from readmit.ingest.names import COLUMNS, candidates, known_names
from readmit.ingest.parsing.database import Database
from readmit.ingest.parsing.date_columns import holds_dates
from readmit.ingest.parsing.dates import ORDERS, DateColumn
from readmit.ingest.parsing.files import BATCH_ROWS, Parts, batches, label, read_parts, sheets_of, table_files
from readmit.ingest.parsing.table import Table

EVERY_NAME = ["time", "event", *(name for section in COLUMNS for name in known_names(section, {}))]
DATES = ("admit", "discharge", "date", "known", "birth_date", "death_date", "followed_until")
MOST_LABELS, MOST_TABLES = 40, 100
ENOUGH_ROWS = 30
"""Under so many, values show too little, and names decide."""


class Reading(NamedTuple):
    """A column that fits a standard one, with the evidence in words."""

    column: str
    evidence: str
    is_sure: bool = True


@dataclass(eq=False)
class Sample:
    """`place` has the settings that name the table."""

    name: str
    place: dict[str, str]
    table: Table

    @property
    def rows(self) -> int:
        return self.table.cells.height

    def named(self, section: str) -> dict[str, list[str]]:
        return candidates(section, self.table.columns)

    @cached_property
    def text(self) -> dict[str, pl.Series]:
        """With null for a blank."""
        stripped = (self.table.cells[name].cast(pl.String).str.strip_chars() for name in self.table.columns)
        return {
            cells.name: cells.set(cells.str.to_lowercase().is_in(values.BLANKS).fill_null(False), None)
            for cells in stripped
        }

    @cached_property
    def date_columns(self) -> dict[str, DateColumn]:
        by_name = {column for section in COLUMNS for name in DATES for column in self.named(section).get(name, ())}
        dated = (name for name in self.table.columns if name in by_name or holds_dates(self.table.cells[name]))
        return {name: DateColumn.of(self.table.cells[name]) for name in dated}

    @cached_property
    def days(self) -> dict[str, pl.Series]:
        """Each column of dates, in an order that suits the whole table if there is one."""
        suit_all = [order for order in ORDERS if all(order in each.orders() for each in self.date_columns.values())]
        orders = {name: suit_all or column.orders() for name, column in self.date_columns.items()}
        return {name: self.date_columns[name].read(each[0]).dt.date() for name, each in orders.items() if each}

    @cached_property
    def distinct(self) -> dict[str, int]:
        """For each column but the dates, its number of different values."""
        return {
            name: cells.drop_nulls().n_unique() for name, cells in self.text.items() if name not in self.date_columns
        }

    @cached_property
    def labels(self) -> list[str]:
        """The columns with a few different values."""
        return [name for name, count in self.distinct.items() if 1 <= count <= MOST_LABELS]

    @cached_property
    def ids(self) -> list[str]:
        """The columns that nearly always hold one word, which has a digit and is no measure or phone number."""

        def is_id(cells: pl.Series) -> bool:
            shaped = cells.str.contains(r"^\S*\d\S*$") & ~cells.str.contains(r"^-?\d*[.,]\d*[1-9]\d*$")
            return shaped.sum() >= 0.98 * self.rows and not mostly_personal(cells.drop_nulls().unique())

        least = min(MOST_LABELS, self.rows / 10)
        return [name for name, count in self.distinct.items() if count > least and is_id(self.text[name])]


def in_files(path: Path) -> Iterator[Sample | InputError]:
    for file in table_files(path) if path.is_dir() else [path]:
        for sheet in sheets_of(file):
            place = {"file": file.name} | ({"sheet": sheet} if sheet else {})
            yield _sample(label(file.name, sheet), place, read_parts([file], EVERY_NAME, sheet))
    for folder in sorted(filter(Path.is_dir, path.iterdir())) if path.is_dir() else ():
        if table_files(folder) and not any(folder.glob(".readmit-*")) and not folder.name.startswith("."):
            yield _sample(folder.name, {"file": folder.name}, read_parts([folder], EVERY_NAME))


def in_database(database: Database) -> Iterator[Sample | InputError]:
    tables = database.tables().values()
    if len(tables) > MOST_TABLES:
        raise InputError(
            f"The database has {len(tables):,} tables, and `init` looks at up to {MOST_TABLES}. "
            "Write study.toml by hand, with a table or a query for admissions."
        )
    for table in tables:
        yield _sample(table.name, {"table": table.name}, database.read_table(table, limit=BATCH_ROWS))


def _sample(name: str, place: dict[str, str], parts: Parts) -> Sample | InputError:
    try:
        table = Table("", name, next(batches(parts)), FileSettings(), Log())
    except InputError as error:
        return error
    table.set_aside_totals(None)
    return Sample(name, place, table)
