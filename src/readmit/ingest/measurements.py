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
from readmit.ingest.parsing.number_columns import read_numbers
from readmit.ingest.parsing.table import Table

NUMBER = r"^[-+−]?([\d.,]*\d|\d{1,3}([ ']\d{3})+([.,]\d+)?|\d+[.,])([eE][-+]?\d+)?$"
PRESSURE = r"^(?<systolic>\d{2,3}) ?/ ?(?<diastolic>\d{2,3})(?: ?(?i:mm ?hg))?$"
NUMBER_AND_MORE = re.compile(r"([<>≤≥]?)=? ?(-?\d[\d.,]*)((?:[^\W\d_]|[ %°/*!(]).*)?")
FLAG = re.compile(
    r"(?i)\(.*?\)|[*!%]+$|[*!]|(?<!\S)([hlanc]|hh|ll|hi|lo|high|low|crit|critical|panic|(ab)?normal)(?![^\s*!])"
)
UNIT = re.compile(r"(?i)\S*/\S+|°?[cf]|[kmuµnp]?g|[mf]?l|[cm]?m|lbs?|in|sec|s|bpm|mmhg|kpa")
LIMITS = {"<": BELOW_LIMIT, "≤": BELOW_LIMIT, ">": ABOVE_LIMIT, "≥": ABOVE_LIMIT}
NO_RESULT = re.compile(
    r"(test |specimen )?(cancel|pending|in (process|progress)|not (done|performed)|tnp|qns|see |hold\b).*"
)
NO_NUMBER = (-99999.0, -9999.0, -999.9, -999.0, 9999999.0)
"""Laboratory systems write these where the result is no number."""
LONGEST_WORD, MOST_TITLES, LOWEST_SYSTOLIC = 40, 100_000, 40
SYNONYMS = {
    "positive": "pos|positive|detected|reactive",
    "negative": "neg|negative|(not|none) detected|non-? ?reactive",
    "haemolysed": r"(?!.*\b(no|not|non)\b).*\bha?emoly[sz](ed|is)\b.*",
}


@dataclass
class MeasurementReader:
    """Reads one batch after another, and keeps any title of a test as it goes by."""

    encounters: Encounters | None
    titles: dict[str, str] = field(default_factory=dict)

    def read(self, table: Table) -> pl.DataFrame:
        read_who_and_when(table, self.encounters)
        _read_tests(table)
        note_unused(table)
        _read_results(table)
        if "title" in table:
            self._keep_titles(table)
        date = pl.col("date").dt
        table.cells = table.cells.with_columns(minute=date.hour().cast(pl.Int16) * 60 + date.minute())
        return table.typed(MEASUREMENTS).select(*MEASUREMENTS)

    def _keep_titles(self, table: Table) -> None:
        rows = table.cells.select("system", "code", "title").drop_nulls("title")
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
    if "title" in table:
        table.put(title=values.text(table.cells["title"]))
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
    systolic, diastolic = parts.cast(pl.Int64)
    is_pressure = ((systolic >= LOWEST_SYSTOLIC) & (systolic > diastolic)).fill_null(False)
    halves = [
        table.cells.with_columns(
            code=pl.format("{} " + half.name.upper(), "code").cast(pl.Categorical), value=half
        ).with_columns(pl.col("^title$") + f" {half.name}")
        for half in parts
    ]
    table.cells = pl.concat([table.cells.filter(~is_pressure), *(half.filter(is_pressure) for half in halves)])


def _split_results(table: Table) -> None:
    """Leaves only numbers in `value`, and moves the rest to `word` and `unit`."""
    written = table.cells["value"]
    is_plain = written.str.contains(NUMBER).fill_null(False)
    others = values.distinct(written.filter(~is_plain))
    schema = {"written": pl.String, "value": pl.String, "word": pl.Categorical, "unit": pl.Categorical}
    meanings = pl.DataFrame([(cell, *_parts(cell)) for cell in others], schema, orient="row")
    read = written.to_frame("written").join(meanings, on="written", how="left", maintain_order="left")
    unit = read["unit"].fill_null(table.cells["unit"])
    table.put(value=written.zip_with(is_plain, read["value"]), word=read["word"], unit=unit)


def _parts(cell: str) -> tuple[str | None, str | None, str | None]:
    """The number, the word and the unit of a result such as "<0.01", "9.1 g/dL (L)" or "POS"."""
    written = values.clean(cell) or ""
    word = written.lower().strip("_.")
    if synonym := next((name for name, pattern in SYNONYMS.items() if re.fullmatch(pattern, word)), None):
        return None, synonym, None
    if (match := NUMBER_AND_MORE.fullmatch(written)) and not re.match(r"/\d", more := match[3] or ""):
        first, *_ = *FLAG.sub(" ", more).split(), ""
        is_unit = bool(UNIT.fullmatch(first))
        if is_unit or not first or more.startswith(" "):
            return match[2], LIMITS.get(match[1]), first if is_unit else None
    return None, None if NO_RESULT.fullmatch(word) else word[:LONGEST_WORD] or None, None
