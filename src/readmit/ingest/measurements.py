"""Laboratory results and vital signs, from cells to a typed table."""

import re
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from readmit.codes import systems
from readmit.core import values
from readmit.core.records import ABOVE_LIMIT, BELOW_LIMIT, MEASUREMENTS
from readmit.ingest.encounters import Encounters
from readmit.ingest.events import note_unused, read_who_and_when
from readmit.ingest.parsing.number_columns import WITH_UNIT, read_numbers
from readmit.ingest.parsing.table import Table

NUMBER = r"^[-+−]?([\d.,]*\d|\d{1,3}([ ']\d{3})+([.,]\d+)?|\d+[.,])([eE][-+]?\d+)?$"
PRESSURE = r"^(?<systolic>\d{2,3}) ?/ ?(?<diastolic>\d{2,3})(?: ?(?i:mm ?hg))?$"
FLAGGED = r"(\d) ?(?: [HLA]{1,2}|\([HLA]{1,2}\)|[*!%]+)$"
NO_NUMBER = (-99999.0, -9999.0, -999.9, -999.0, 9999999.0)
"""Laboratory systems write these where the result is no number."""
LONGEST_WORD, MOST_TITLES = 40, 100_000
SYNONYMS = {
    "positive": "pos|positive|detected|reactive",
    "negative": "neg|negative|(not|none) detected|non-? ?reactive",
    "haemolysed": r".*\bha?emoly[sz](ed|is)\b.*",
}


@dataclass
class MeasurementReader:
    """Reads one batch after another, and keeps any title of a test as it goes by."""

    encounters: Encounters | None
    titles: dict[str, str] = field(default_factory=dict)

    def read(self, table: Table) -> pl.DataFrame:
        read_who_and_when(table, self.encounters)
        _read_tests(table)
        if "title" in table:
            self._keep_titles(table)
        note_unused(table)
        _read_results(table)
        date = pl.col("date").dt
        table.cells = table.cells.with_columns(minute=date.hour().cast(pl.Int16) * 60 + date.minute())
        return table.typed(MEASUREMENTS).select(*MEASUREMENTS)

    def _keep_titles(self, table: Table) -> None:
        rows = table.cells.select("system", "code", title=values.text(table.cells["title"])).drop_nulls("title")
        for system, code, title in rows.unique().sort("title").head(MOST_TITLES).rows():
            name = f"{system or ''}:{code}"
            self.titles[name] = min(title, self.titles.get(name, title))


def _read_tests(table: Table) -> None:
    blank = pl.repeat(None, table.cells.height, dtype=pl.String, eager=True)
    whole_file = getattr(table.settings, "system", None)
    written = blank.fill_null(whole_file) if whole_file else table.cells.get_column("system", default=blank)
    code = values.per_value(table.cells["code"], _code, pl.Categorical)
    table.count_unreadable(code.is_null(), "code", "no test", "Name each row's test, or leave them out with `where`.")
    table.put(
        code=code,
        system=systems.read_systems(written, pl.Categorical),
        unit=values.per_value(table.cells.get_column("unit", default=blank), values.clean, pl.Categorical),
    )
    table.set_aside_blank("code", "no code")


def _code(cell: Any) -> str | None:
    """In any other column NA is a blank. Here it is sodium."""
    return "NA" if str(cell).strip().upper() == "NA" else (values.clean(cell) or "").upper() or None


def _read_results(table: Table) -> None:
    """Each result is a number, a word, or a number with the word that it is a limit."""
    if not table.cells["value"].dtype.is_numeric():
        _split_pressures(table)
        _split_results(table)
    numbers = read_numbers(table, "value")
    table.put(value=numbers.set((numbers.is_in(NO_NUMBER) | (numbers.abs() > 1e30)).fill_null(False), None))
    table.leave_out(table.cells.select(pl.all_horizontal(pl.col("^(value|word)$").is_null())).to_series(), "no result")


def _split_pressures(table: Table) -> None:
    """A blood pressure such as 120/80 is two results."""
    written = table.cells["value"].cast(pl.String).str.strip_chars()
    table.put(value=written)
    if not written.str.contains("/", literal=True).any():
        return
    parts = written.str.extract_groups(PRESSURE).struct.unnest()
    is_pressure = parts["systolic"].is_not_null()
    halves = [
        table.cells.with_columns(code=pl.format("{} " + half.name.upper(), "code").cast(pl.Categorical), value=half)
        for half in parts
    ]
    table.cells = pl.concat([table.cells.filter(~is_pressure), *(half.filter(is_pressure) for half in halves)])


def _split_results(table: Table) -> None:
    """Leaves only numbers in `value`, and moves the rest to `word` and `unit`."""
    written = pl.col("written")
    bare = written.str.replace(r"^[<>≤≥]=? ?", "").str.replace(FLAGGED, "${1}")
    distinct = table.cells.select(written=pl.col("value").unique()).with_columns(
        number=bare.str.replace(WITH_UNIT, "${number}"), unit=bare.str.extract(WITH_UNIT, 2)
    )
    is_number = pl.col("number").str.contains(NUMBER)
    words = values.per_value(distinct.select(pl.when(~is_number).then(written)).to_series(), _word)
    limit = written.str.head(1).replace_strict(
        {"<": BELOW_LIMIT, "≤": BELOW_LIMIT, ">": ABOVE_LIMIT, "≥": ABOVE_LIMIT}, default=None
    )
    meanings = distinct.select(
        written,
        value=pl.when(is_number).then("number"),
        word=pl.when(is_number).then(limit).otherwise(words).cast(pl.Categorical),
        unit=pl.col("unit").cast(pl.Categorical),
    )
    read = table.cells.select(written="value").join(meanings, on="written", how="left", maintain_order="left")
    table.put(value=read["value"], word=read["word"], unit=read["unit"].fill_null(table.cells["unit"]))


def _word(cell: Any) -> str | None:
    word = (values.lower(cell) or "").strip("_.")
    return (
        next((name for name, pattern in SYNONYMS.items() if re.fullmatch(pattern, word)), word[:LONGEST_WORD]) or None
    )
