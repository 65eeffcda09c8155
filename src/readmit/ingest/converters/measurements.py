"""Laboratory results and vital signs, from cells to a typed table."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import polars as pl

from readmit.codes import systems
from readmit.codes.lab.analytes import BLOOD, IN_SPECIMEN, specimen_meaning
from readmit.core import values
from readmit.core.privacy import SMALLEST_GROUP
from readmit.core.records import ABOVE_LIMIT, BELOW_LIMIT, MEASUREMENTS
from readmit.ingest.converters.corrections import statuses_of
from readmit.ingest.converters.encounters import Encounters
from readmit.ingest.converters.events import note_unused, read_who_and_when
from readmit.ingest.parsing.date_columns import minutes_of, read_minutes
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
LIMIT_WORDS = {
    "<": "less|below|under|up to|lt|&lt;=?|=<|kleiner|unter|weniger|inf([eé]rieure?|eriore?)?|moins|menor|menos|minore",
    ">": "greater|more|above|over|gt|&gt;=?|=>|gr(ö|oe?)(ß|ss)er|über|mehr|groter|sup([eé]rieure?|eriore?)?|plus|"
    "ma[yi]or|más|maggiore",
}
AFTER_LIMIT_WORDS = r"\.?( (than|or|equal|to|als|dan|ou|égale?|[aà]|de|di|que))* ?(?=-?\.?\d)"
HL7_NUMBER = re.compile(r"([<>]?=?)\^(-?[\d.,]+)(\^.*)?")
SPACED_THOUSANDS = re.compile(r"^[<>≤≥]?=? ?-?[1-9]\d{0,2}([ ']\d{3})+(?!\d)")
NO_RESULT = re.compile(
    r"(test |specimen )?(cancel|pending|in (process|progress)|not (done|performed)|tnp|qns|see |hold\b).*"
)
NO_NUMBER = (-99999.0, -9999.0, -999.9, -999.0, 9999999.0)
"""Laboratory systems write these where the result is no number."""
MORE_NINES = (-999999.0, 99999.0, 999999.0, 99999999.0)
"""These are such markers too, except to models of format 2."""
LONGEST_WORD, MOST_TITLES, LOWEST_SYSTOLIC = 40, 100_000, 40
SYNONYMS = {
    "positive": "pos|positive|detected|reactive",
    "negative": "neg|negative|(not|none) detected|non-? ?reactive",
    "haemolysed": r"(?!.*\b(no|not|non)\b).*\bha?emoly[sz](ed|is)\b.*",
}


@dataclass
class _TitleCount:
    """The number of rows that have a title, and their patients, until those are enough for it to be shown."""

    rows: int = 0
    patients: set[str] = field(default_factory=set)


class _Result(NamedTuple):
    value: str | None = None
    word: str | None = None
    unit: str | None = None


@dataclass
class MeasurementReader:
    """It reads one batch after another, and counts the titles of the tests along the way.

    `as_in_format_2` is for models of that format, which knew no specimen, status or time, and no limit in words.
    """

    encounters: Encounters | None
    as_in_format_2: bool = False
    title_counts: dict[tuple[str, str], _TitleCount] = field(default_factory=dict)

    def read(self, table: Table) -> pl.DataFrame:
        """Type one batch."""
        read_who_and_when(table, self.encounters)
        if self.as_in_format_2:
            table.drop([name for name in ("specimen", "status", "time") if name in table])
        _read_tests(table)
        note_unused(table)
        _read_times(table)
        _read_statuses(table)
        _read_results(table, self.as_in_format_2)
        _read_specimens(table)
        if "title" in table:
            self._count_titles(table)
        return _without_unusable_rows(table)

    def empty_copy(self) -> Self:
        return replace(self, title_counts={})

    def add(self, other: Self) -> None:
        for key, count in other.title_counts.items():
            self._count(key, count.rows, count.patients)

    @property
    def titles(self) -> dict[str, str]:
        """The commonest title of each "system:code", among those that enough patients have for it to be shown."""
        titles: dict[str, str] = {}
        commonest_first = sorted(self.title_counts, key=lambda key: (-self.title_counts[key].rows, key))
        for name, title in commonest_first:
            if len(self.title_counts[name, title].patients) >= SMALLEST_GROUP:
                titles.setdefault(name, title)
        return titles

    def _count_titles(self, table: Table) -> None:
        by_title = table.cells.drop_nulls("title").group_by("system", "code", "title")
        counts = by_title.agg(pl.len(), pl.col("patient_id").unique().head(SMALLEST_GROUP))
        for system, code, title, rows, patients in counts.top_k(MOST_TITLES, by=["len", "title"]).rows():
            self._count((f"{system or ''}:{code}", title), rows, set(patients))

    def _count(self, key: tuple[str, str], rows: int, patients: set[str]) -> None:
        if key in self.title_counts or len(self.title_counts) < MOST_TITLES or len(patients) >= SMALLEST_GROUP:
            count = self.title_counts.setdefault(key, _TitleCount())
            count.rows += rows
            if len(count.patients) < SMALLEST_GROUP:
                count.patients.update(patients)


def _read_times(table: Table) -> None:
    minutes = minutes_of(table.cells["date"])
    table.put(minute=read_minutes(table, "time").fill_null(minutes) if "time" in table else minutes)


def _read_statuses(table: Table) -> None:
    """Type `status`. Final says no more than a blank does, and is kept as one."""
    statuses = pl.repeat(None, table.cells.height, dtype=pl.Categorical, eager=True)
    if "status" in table:
        meant = statuses_of(table)
        table.log.note(f"{table.name}, corrections that replace any earlier result", int((meant == "corrected").sum()))
        statuses = meant.replace("final", None).cast(pl.Categorical)
    table.put(status=statuses)


def _read_specimens(table: Table) -> None:
    """Add any specimen but blood to the test's code. One that is not known goes by its own words."""
    if "specimen" not in table:
        return
    meaning = specimen_meaning(getattr(table.settings, "specimens", {}))

    def other_than_blood(cell: Any) -> str | None:
        written = values.lower(cell)
        meant = written and (meaning(written) or written[:LONGEST_WORD]).lower()
        return None if meant == BLOOD else meant

    specimen = values.per_value(table.cells["specimen"], other_than_blood)
    if specimen.count():
        code = pl.concat_str("code", specimen, separator=IN_SPECIMEN, ignore_nulls=True)
        table.cells = table.cells.with_columns(code.cast(pl.Categorical))


def _without_unusable_rows(table: Table) -> pl.DataFrame:
    """Return the typed rows that have a result, or that cancel or correct another.

    Those without a result of their own are counted as left out, but are passed on so that they can withdraw the other.
    """
    rows = table.typed(MEASUREMENTS).select(*MEASUREMENTS)
    is_cancelled, is_corrected = (rows["status"].eq_missing(status) for status in ("cancelled", "corrected"))
    has_no_result = rows["value"].is_null() & rows["word"].is_null()
    table.leave_out(is_cancelled, "cancelled")
    table.leave_out(has_no_result.filter(~is_cancelled), "no result")
    return rows.filter(~has_no_result | is_cancelled | is_corrected)


def _read_tests(table: Table) -> None:
    """Type the columns that say which test a result is of: `code`, `system`, `unit` and `title`."""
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
    """Return a test's code in capitals. In any other column NA is a blank, but here it is sodium."""
    return "NA" if str(cell).strip().upper() == "NA" else (values.clean(cell) or "").upper() or None


def _read_results(table: Table, as_in_format_2: bool) -> None:
    """Type each result as a number, a word, or a number with a word that says that it is a limit."""
    if not table.cells["value"].dtype.is_numeric():
        _split_pressures(table)
        _split_results(table, as_in_format_2)
    numbers = read_numbers(table, "value")
    markers = NO_NUMBER if as_in_format_2 else (*NO_NUMBER, *MORE_NINES)
    table.put(value=numbers.set((numbers.is_in(markers) | (numbers.abs() > 1e30)).fill_null(False), None))


def _split_pressures(table: Table) -> None:
    """Turn a blood pressure such as 120/80 into two results."""
    written = table.cells["value"].cast(pl.String).str.strip_chars()
    table.put(value=written)
    if not written.str.contains("/", literal=True).any():
        return
    parts = written.str.extract_groups(PRESSURE).struct.unnest()
    systolic, diastolic = parts.cast(pl.Int64)
    is_pressure = ((systolic >= LOWEST_SYSTOLIC) & (systolic > diastolic)).fill_null(False)
    rows = [table.cells.filter(~is_pressure)]
    for half in parts:
        code = (pl.col("code").cast(pl.String) + f" {half.name.upper()}").cast(pl.Categorical)
        results = table.cells.with_columns(code=code, value=half)
        if "title" in table:
            results = results.with_columns(pl.col("title") + f" {half.name}")
        rows.append(results.filter(is_pressure))
    table.cells = pl.concat(rows)


def _split_results(table: Table, as_in_format_2: bool) -> None:
    """Leave only numbers in `value`, and move the rest to `word` and `unit`."""
    written = table.cells["value"]
    is_plain = written.str.contains(NUMBER).fill_null(False)
    others = values.distinct(written.filter(~is_plain))
    schema = {"written": pl.String, "value": pl.String, "word": pl.Categorical, "unit": pl.Categorical}
    parts = [(cell, *_parse_result(cell if as_in_format_2 else _with_limit_signs(cell))) for cell in others]
    meanings = pl.DataFrame(parts, schema, orient="row")
    read = written.to_frame("written").join(meanings, on="written", how="left", maintain_order="left")
    unit = read["unit"].fill_null(table.cells["unit"])
    table.put(value=written.zip_with(is_plain, read["value"]), word=read["word"], unit=unit)


def _with_limit_signs(cell: str) -> str:
    """Rewrite "greater than 5 000", or HL7's ">^5000", as ">5000"."""
    written = values.clean(cell) or ""
    if structured := HL7_NUMBER.fullmatch(written):
        written = "".join(structured.groups("")).replace("^", "").removeprefix("=")
    for sign, words in LIMIT_WORDS.items():
        written = re.sub(rf"(?i)^({words}){AFTER_LIMIT_WORDS}", sign, written)
    return SPACED_THOUSANDS.sub(lambda number: re.sub("[ ']", "", number[0]), written)


def _parse_result(cell: str) -> _Result:
    """Take apart a result such as "<0.01", "9.1 g/dL (L)" or "POS"."""
    written = values.clean(cell) or ""
    word = written.lower().strip("_.")
    for synonym, pattern in SYNONYMS.items():
        if re.fullmatch(pattern, word):
            return _Result(word=synonym)
    if match := NUMBER_AND_MORE.fullmatch(written):
        sign, number, rest = match.groups("")
        is_a_ratio = re.match(r"/\d", rest)
        next_word = next(iter(FLAG.sub(" ", rest).split()), "")
        unit = next_word if UNIT.fullmatch(next_word) else None
        if not is_a_ratio and (unit or not next_word or rest.startswith(" ")):
            return _Result(number, LIMITS.get(sign), unit)
    if NO_RESULT.fullmatch(word):
        return _Result()
    return _Result(word=word[:LONGEST_WORD] or None)
