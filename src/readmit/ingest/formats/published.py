"""What the readers of published formats share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from readmit.codes.dispositions import Lists
from readmit.core import values
from readmit.core.log import Log
from readmit.core.settings import AdmissionsSettings, FileSettings, Study, one_or_more
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.files import name_of_files, read_parts
from readmit.ingest.parsing.opening import open_table
from readmit.ingest.parsing.parts import FILE, ROW, Parts
from readmit.ingest.parsing.table import Table

BLANKS = ["", "NA", "NULL", "null", "NaN", "nan", r"\N"]


@dataclass(frozen=True)
class Published:
    """It opens the tables of a published format, with only the columns that are needed.

    `columns`, `dates` and `optional` are names with spaces between them. Cells are text under the format's own spelling
    of each name, with null for a blank and with the `dates` typed, however a spreadsheet or a database client has saved
    them since. An `optional` column that is absent is blank.
    """

    study: Study
    log: Log = field(default_factory=Log)

    def files(self, section: str, paths: Sequence[Path], columns: str, dates: str = "", optional: str = "") -> Table:
        parts = read_parts(paths, f"{columns} {dates} {optional}".split(), only=True)
        return self.table(section, name_of_files(paths), parts, columns, dates, optional)

    def table(self, section: str, name: str, parts: Parts, columns: str, dates: str = "", optional: str = "") -> Table:
        """Open a table from its parts. One of events has its first batch, and `batches` gives the others."""
        settings = self.study.admissions
        written = open_table(section, name, parts, FileSettings(date_order=settings.date_order), self.log)
        written.day_numbers = settings.day_numbers

        def tidied(table: Table) -> pl.DataFrame:
            required = f"{columns} {dates}".split()
            headers = {each: table.require(each, "Use the table as it is published.") for each in required}
            headers |= {each: header for each in optional.split() if (header := table.find(each))}
            table.rename(headers)
            read_dates(table, dates.split())
            absent = pl.repeat(None, table.cells.height, dtype=pl.String, eager=True)
            names = f"{columns} {optional}".split()
            table.put(**{each: _as_text(table.cells[each]) if each in table else absent for each in names})
            return table.cells

        cells = map(tidied, written.batches())
        return Table(section, name, next(cells), written.settings, self.log, later=cells)

    @property
    def own_dispositions(self) -> Lists:
        return one_or_more(self.study.admissions.dispositions)

    def admissions(self, name: str, cells: pl.DataFrame, dispositions: Mapping[str, str]) -> Table:
        """Make the table of admissions. The user's own `admissions.dispositions` add to the format's."""
        settings = AdmissionsSettings.model_validate({"dispositions": [dispositions, *self.own_dispositions]})
        return Table("admissions", name, cells, settings, self.log)


def events_of(table: Table, events: Callable[[pl.DataFrame], pl.DataFrame]) -> Table:
    """Make a table of events by calling `events` on the cells of each batch of a format's table."""
    return standard_table("events", table, lambda batch: events(batch.cells))


def standard_table(section: str, table: Table, rows: Callable[[Table], pl.DataFrame]) -> Table:
    """Make a table of events or measurements by calling `rows` on each batch of a format's table."""
    cells = map(rows, table.batches())
    standard = Table(section, table.name, next(cells), FileSettings(), table.log, later=cells)
    standard.numbers_are_typed = True
    return standard


def coded(
    cells: pl.DataFrame, system: str | pl.Expr, codes: Sequence[str] | pl.Expr, **columns: str | pl.Expr
) -> pl.DataFrame:
    """Return an event for each filled cell of the `codes` columns, or for each row that an expression fills."""
    system = pl.lit(system) if isinstance(system, str) else system
    each_code = [codes] if isinstance(codes, pl.Expr) else map(pl.col, codes)
    return pl.concat(
        cells.select(FILE, ROW, system=system, code=code, **columns).drop_nulls("code") for code in each_code
    )


def batches_of(table: Table) -> Iterator[pl.DataFrame]:
    return (batch.cells for batch in table.batches())


def _as_text(cells: pl.Series) -> pl.Series:
    """Return a column as text, in which an id that was saved as 9201.0, or as a decimal, is 9201."""
    text = values.text(cells) if cells.dtype.is_float() else cells.cast(pl.String)
    if cells.dtype.is_integer():
        return text
    if cells.name.lower().endswith(("_id", "_num", "_version", "_flag", "_of_birth")):
        text = text.str.replace(r"\.0+$", "")
    return text.set(text.is_in(BLANKS).fill_null(False), None)
