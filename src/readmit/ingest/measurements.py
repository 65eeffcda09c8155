"""Laboratory results and vital signs, from cells to a typed table."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from readmit.codes import systems
from readmit.codes.analytes import BLOOD, IN_SPECIMEN, specimen_meaning
from readmit.core import values
from readmit.core.privacy import SMALLEST_GROUP
from readmit.core.records import ABOVE_LIMIT, BELOW_LIMIT, MEASUREMENTS
from readmit.ingest.corrections import statuses_of
from readmit.ingest.encounters import Encounters
from readmit.ingest.events import note_unused, read_who_and_when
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
MORE_NINES = (-999999.0, 99999.0, 999999.0, 99999999.0)
"""Laboratory systems write these where the result is no number."""
LONGEST_WORD, MOST_TITLES, LOWEST_SYSTOLIC = 40, 100_000, 40
SYNONYMS = {
    "positive": "pos|positive|detected|reactive",
    "negative": "neg|negative|(not|none) detected|non-? ?reactive",
    "haemolysed": r"(?!.*\b(no|not|non)\b).*\bha?emoly[sz](ed|is)\b.*",
}


@dataclass
class _Use:
    """How many rows have a title, and whose they are, up to as many patients as make a group."""

    rows: int = 0
    patients: set[str] = field(default_factory=set)


@dataclass
class MeasurementReader:
    """Reads one batch after another, and keeps the titles of tests as they go by.

    `as_in_format_2` is for its models, which knew no specimen, status or time, and no limit in words.
    """

    encounters: Encounters | None
    as_in_format_2: bool = False
    uses: dict[tuple[str, str], _Use] = field(default_factory=dict)

    def read(self, table: Table) -> pl.DataFrame:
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

    def afresh(self) -> Self:
        return replace(self, uses={})

    def add(self, other: Self) -> None:
        for key, use in other.uses.items():
            self._count(key, use.rows, use.patients)

    @property
    def titles(self) -> dict[str, str]:
        """By "system:code", the commonest title of those that enough patients have for it to be shown."""
        rarest_first = sorted(self.uses.items(), key=lambda item: (-item[1].rows, item[0]), reverse=True)
        return {name: title for (name, title), use in rarest_first if len(use.patients) >= SMALLEST_GROUP}

    def _count_titles(self, table: Table) -> None:
        by_title = table.cells.drop_nulls("title").group_by("system", "code", "title")
        counts = by_title.agg(pl.len(), pl.col("patient_id").unique().head(SMALLEST_GROUP))
        for system, code, title, rows, patients in counts.top_k(MOST_TITLES, by=["len", "title"]).rows():
            self._count((f"{system or ''}:{code}", title), rows, set(patients))

    def _count(self, key: tuple[str, str], rows: int, patients: set[str]) -> None:
        if key in self.uses or len(self.uses) < MOST_TITLES or len(patients) >= SMALLEST_GROUP:
            use = self.uses.setdefault(key, _Use())
            use.rows += rows
            use.patients.update(patients if len(use.patients) < SMALLEST_GROUP else ())


def _read_times(table: Table) -> None:
    minutes = minutes_of(table.cells["date"])
    table.put(minute=read_minutes(table, "time").fill_null(minutes) if "time" in table else minutes)


def _read_statuses(table: Table) -> None:
    """Final says no more than a blank does, and is held as one."""
    statuses = pl.repeat(None, table.cells.height, dtype=pl.Categorical, eager=True)
    if "status" in table:
        meant = statuses_of(table)
        table.log.note(f"{table.name}, corrections that replace any earlier result", int((meant == "corrected").sum()))
        statuses = meant.replace("final", None).cast(pl.Categorical)
    table.put(status=statuses)


def _read_specimens(table: Table) -> None:
    """Any specimen but blood becomes part of the test's code. One that is not known goes by its own words."""
    if "specimen" not in table:
        return
    meaning = specimen_meaning(getattr(table.settings, "specimens", {}))

    def other_than_blood(cell: Any) -> str | None:
        written = values.lower(cell)
        meant = written and (meaning(written) or written[:LONGEST_WORD]).lower()
        return None if meant in (BLOOD, "serum", "plasma") else meant

    specimen = values.per_value(table.cells["specimen"], other_than_blood)
    if specimen.count():
        code = pl.concat_str("code", specimen, separator=IN_SPECIMEN, ignore_nulls=True)
        table.cells = table.cells.with_columns(code.cast(pl.Categorical))


def _without_unusable_rows(table: Table) -> pl.DataFrame:
    """Those that cancel or correct another are counted as left out, and yet passed on for what they withdraw."""
    rows = table.typed(MEASUREMENTS).select(*MEASUREMENTS)
    is_cancelled, is_corrected = (rows["status"].eq_missing(status) for status in ("cancelled", "corrected"))
    has_no_result = rows["value"].is_null() & rows["word"].is_null()
    table.leave_out(is_cancelled, "cancelled")
    table.leave_out(has_no_result.filter(~is_cancelled), "no result")
    return rows.filter(~has_no_result | is_cancelled | is_corrected)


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


def _read_results(table: Table, as_in_format_2: bool) -> None:
    """Each result is a number, a word, or a number with the word that it is a limit."""
    if not table.cells["value"].dtype.is_numeric():
        _split_pressures(table)
        _split_results(table, as_in_format_2)
    numbers = read_numbers(table, "value")
    markers = NO_NUMBER if as_in_format_2 else (*NO_NUMBER, *MORE_NINES)
    table.put(value=numbers.set((numbers.is_in(markers) | (numbers.abs() > 1e30)).fill_null(False), None))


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


def _split_results(table: Table, as_in_format_2: bool) -> None:
    """Leaves only numbers in `value`, and moves the rest to `word` and `unit`."""
    written = table.cells["value"]
    is_plain = written.str.contains(NUMBER).fill_null(False)
    others = values.distinct(written.filter(~is_plain))
    schema = {"written": pl.String, "value": pl.String, "word": pl.Categorical, "unit": pl.Categorical}
    parts = [(cell, *_parts(cell if as_in_format_2 else _in_signs(cell))) for cell in others]
    meanings = pl.DataFrame(parts, schema, orient="row")
    read = written.to_frame("written").join(meanings, on="written", how="left", maintain_order="left")
    unit = read["unit"].fill_null(table.cells["unit"])
    table.put(value=written.zip_with(is_plain, read["value"]), word=read["word"], unit=unit)


def _in_signs(cell: str) -> str:
    """From "greater than 5 000" and HL7's ">^5000" to ">5000"."""
    written = values.clean(cell) or ""
    if structured := HL7_NUMBER.fullmatch(written):
        written = "".join(structured.groups("")).replace("^", "").removeprefix("=")
    for sign, words in LIMIT_WORDS.items():
        written = re.sub(rf"(?i)^({words}){AFTER_LIMIT_WORDS}", sign, written)
    return SPACED_THOUSANDS.sub(lambda number: re.sub("[ ']", "", number[0]), written)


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
