"""A table's columns of numbers and of yes and no."""

import re
from collections import Counter
from collections.abc import Mapping

import polars as pl

from readmit.core import values
from readmit.core.errors import AmbiguousError, InputError, listed
from readmit.core.privacy import SMALLEST_GROUP
from readmit.core.records import STREAMS
from readmit.ingest.parsing.parts import FILE
from readmit.ingest.parsing.table import Table

MARK_NAMES = {".": "point", ",": "comma"}
WITH_UNIT = r"^\s*(?<number>[<>≤≥]?=? ?-?\d[\d.,]*)\s*(?<unit>[A-DF-Za-df-zµμ°][\w/µμ^*.%]*|[eE][A-Za-z][\w/]*)\s*$"
BLANK_MARKERS = (-99999.0, -9999.0, -999.9, -999.0, -99.0, 999.0, 999.9, 9999.0, 99999.0)
FAR, FEW_ROWS = 5, 100
FEW_NUMBERS = 10

Readings = Mapping[str, Mapping[str, float]]
"""For each distinct spelling in a column, its value under each decimal mark that can read it."""


def read_numbers(table: Table, name: str) -> pl.Series:
    """Return a column as floats, and note the cells that were no plain number."""
    cells = table.cells[name]
    numbers = as_numbers(table, name, cells)
    _note_odd_cells(table, name, cells, numbers)
    return numbers


def read_measures(table: Table, name: str) -> pl.Series:
    """Read the numbers in a column of the user's own, which may have its unit in each cell, and -999 for a blank."""
    column = table.column(name)
    if column.unit:
        units = dict.fromkeys([column.unit, *units_in(table.cells[name])])
        if len(units) > 1:
            raise InputError(f"{table.where(name)} would mix the units {listed(units)}. Convert them to one.")
        table.put(**{name: without_units(table.cells[name])})
    numbers = read_numbers(table, name)
    if column.blank_markers and (is_marker := numbers.is_in(column.blank_markers).fill_null(False)).any():
        table.log.note(f"{table.where(name)}, markers such as -999 read as blank", int(is_marker.sum()))
        return numbers.set(is_marker, None)
    return numbers


def as_numbers(table: Table, name: str, cells: pl.Series) -> pl.Series:
    """Return the cells as floats. In a column of yes and no, those are 1 and 0. Other words become blanks."""
    column = table.column(name)
    if _is_typed(cells) or (_has_plain_points(cells) and column.decimal_marks in ((), (".",))):
        return _finite(cells)
    readings = _readings(cells)
    marks = _marks(table, name, readings)
    if table.section in STREAMS:
        table.learn(name, decimal_marks=marks)
    mark = marks[0] if marks else "."
    if len(table.files) > 1 and not table.settings.decimal and cells.len() == table.cells.height:
        _check_each_file(table, name, cells, readings, mark)
    # A cell that only the other mark can read is read by that.
    numbers = {words: each.get(mark, next(iter(each.values()))) for words, each in readings.items() if each}
    is_flag = column.type == "flag" if column.type in ("flag", "number") else set(numbers.values()) <= {0, 1}
    if is_flag:
        numbers |= {words: float(yes) for words in readings if (yes := values.flag(words)) is not None}
    if not numbers and len(readings) > 3:
        example = max(readings)[:40]
        raise InputError(f"{table.where(name)} should hold numbers, and holds text such as '{example}'. Correct it.")
    return values.per_value(cells, lambda cell: numbers.get(values.clean(cell) or ""), pl.Float64)


def decimal_marks(table: Table, name: str, cells: pl.Series) -> tuple[str, ...]:
    """Return the marks that a column's cells are written with. The first decides a number such as 1,234."""
    if _is_typed(cells):
        return ()
    return (".",) if _has_plain_points(cells) else _marks(table, name, _readings(cells))


def holds_numbers(cells: pl.Series) -> bool:
    """Return whether a column holds yes and no, or numbers with a few words among them.

    Grades such as 0, 1-2, 3 are not numbers, and nor are codes such as 007.
    """
    if _is_typed(cells) or _has_plain_points(cells):
        return True
    counts = Counter[str]()
    for cell, count in cells.drop_nulls().rename("cell").value_counts().rows():
        counts[values.lower(cell) or ""] += count
    del counts[""]
    if counts.keys() <= values.FLAGS.keys():
        return True
    if not any(map(str.isdigit, "".join(counts))) or any(re.fullmatch(r"0\d+", spelling) for spelling in counts):
        return False
    words = [spelling for spelling in counts if not values.readings(spelling)]
    share_of_words = sum(counts[word] for word in words) / counts.total()
    distinct_numbers = len(counts) - len(words)
    return (
        share_of_words <= 0.01
        or (distinct_numbers > 5 and share_of_words <= 0.2)
        or (distinct_numbers >= 10 and len(words) <= 3)
    )


def holds_numbers_with_units(cells: pl.Series) -> bool:
    """Return whether cells are measurements such as "9.1 g/dL", and not a few grades such as 2b."""
    if not 1 <= len(units_in(cells)) <= 3:
        return False
    numbers = cells.str.extract(WITH_UNIT, 1).drop_nulls()
    return numbers.n_unique() >= 10 and holds_numbers(without_units(cells))


def usual_unit(cells: pl.Series) -> str | None:
    """Return the commonest unit, unless it is only a remark on a few rows."""
    if cells.dtype != pl.String:
        return None
    units = cells.str.extract(WITH_UNIT, 2).str.to_lowercase().drop_nulls()
    if units.is_empty():
        return None
    unit = str(units.mode().sort().first())
    enough = min(SMALLEST_GROUP, values.text(cells).count() / 2)
    return unit if (units == unit).sum() >= enough else None


def units_in(cells: pl.Series) -> list[str]:
    """Return the units that stand after a column's numbers, in lower case."""
    if cells.dtype != pl.String:
        return []
    return sorted(values.distinct(cells.str.extract(WITH_UNIT, 2).str.to_lowercase()))


def without_units(cells: pl.Series) -> pl.Series:
    return cells.str.replace(WITH_UNIT, "${number}") if cells.dtype == pl.String else cells


def without_plus(ages: pl.Series) -> pl.Series:
    """Strip the sign or unit from ages such as 90+ and 45 yrs.

    Ages over 89 are often written so, to hide who is meant.
    """
    return values.text(ages).str.replace(r"(?i)\s*(\+|y|yrs?|years?)$", "") if ages.dtype == pl.String else ages


def blank_markers(numbers: pl.Series) -> tuple[float, ...]:
    """Return the markers that are many times as far from zero as any real value, present or not."""
    real = numbers.filter(~numbers.is_in(BLANK_MARKERS)).to_numpy()
    if not len(real):
        return ()
    lowest, highest = FAR * min(real.min(), 0), FAR * max(real.max(), 0)
    return tuple(marker for marker in BLANK_MARKERS if not lowest <= marker <= highest)


def _marks(table: Table, name: str, readings: Readings) -> tuple[str, ...]:
    """Return the schema's marks, which no number may contradict, or else those of the numbers or the settings."""
    if table.numbers_are_typed and not any("," in words for words, each in readings.items() if each):
        return ()
    if known := table.column(name).decimal_marks:
        _check_marks(table, name, readings, known)
        return known
    proven = values.proven_marks(readings.values())
    undecided = sorted(words for words, each in readings.items() if len(set(each.values())) > 1)
    if not undecided or len(proven) == 1:
        return tuple(sorted(proven, reverse=True))
    mark = table.settings.decimal or _mark_of_table(table)
    # Beside 950, 1.234 may be either; alone, it is taken as written.
    if not mark and (any("," in words for words in undecided) or any(words.isdecimal() for words in readings)):
        raise AmbiguousError(
            f"In {table.where(name)}, {undecided[0]} could have a decimal mark or a thousands separator.",
            f'Set {table.section}.decimal to "." or ",".',
            "decimal",
            MARK_NAMES,
        )
    mark = mark or "."
    return mark, *(proven - {mark})


def _check_marks(table: Table, name: str, readings: Readings, known: tuple[str, ...]) -> None:
    contradicting = [words for words, each in readings.items() if each and each.keys().isdisjoint(known)]
    if contradicting:
        raise InputError(
            f"In {table.where(name)}, {min(contradicting)} is not written with a decimal {MARK_NAMES[known[0]]}, "
            f"as {'the model expects' if table.saved else 'the rows above are'}. Write numbers that way.",
            f'If the export has changed for good, set {table.section}.decimal to "." or ",".' if table.saved else "",
        )


def _mark_of_table(table: Table) -> str | None:
    """Return the decimal mark of the table's other columns, read or not, if they show just one."""
    marks = {mark for column in table.read_as.values() for mark in column.decimal_marks} | table.marks_in_text
    return marks.pop() if len(marks) == 1 else None


def _check_each_file(table: Table, name: str, cells: pl.Series, readings: Readings, mark: str) -> None:
    """Raise `InputError` where another file's decimal mark would make a thousand of this file's 1,273."""
    in_thousands = {words for words, each in readings.items() if len(set(each.values())) > 1 and mark not in words}
    if not in_thousands:
        return
    by_file = pl.DataFrame([table.cells[FILE], values.text(cells).alias("words")]).drop_nulls().unique()
    for file, written in by_file.group_by(FILE).agg("words").sort(FILE).rows():
        doubtful = sorted(in_thousands.intersection(written))
        proven = values.proven_marks(readings[words] for words in written)
        if doubtful and mark not in proven and (proven or len(doubtful) >= FEW_NUMBERS):
            raise InputError(
                f"In {file}, column '{table.column(name).header}', {doubtful[0]} could have a decimal mark, though "
                f"the table's other files have a decimal {MARK_NAMES[mark]}. Write them all one way.",
                f'If it has a thousands separator, set {table.section}.decimal to "{mark}".',
            )


def _is_typed(cells: pl.Series) -> bool:
    return cells.dtype.is_numeric() or cells.dtype == pl.Boolean


def _readings(cells: pl.Series) -> Readings:
    return {words: values.readings(words) for cell in values.distinct(cells) if (words := values.clean(cell))}


def _finite(cells: pl.Series) -> pl.Series:
    numbers = cells.cast(pl.Float64, strict=False)
    is_finite = numbers.is_finite()
    return numbers if is_finite.all() else numbers.set(~is_finite.fill_null(False), None)


def _has_plain_points(cells: pl.Series) -> bool:
    """Return whether a long column has only plain numbers with a decimal point, so that it can be cast at once."""
    if cells.dtype != pl.String or cells.len() <= FEW_ROWS:
        return False
    all_plain = cells.cast(pl.Float64, strict=False).count() == (cells != "").sum()
    return all_plain and bool(cells.str.contains(r"\.(\d\d?|\d{4,})$").any())


def _note_odd_cells(table: Table, name: str, cells: pl.Series, numbers: pl.Series) -> None:
    """Note how many cells were words or limits, with examples."""
    if _is_typed(cells):
        return
    text = cells.cast(pl.String)
    words = text.filter(numbers.is_null())
    limits = text.filter(numbers.is_not_null() & text.str.contains(r"^\s*[<>≤≥]"))
    for odd, fate in ((words, "words read as blank"), (limits, "limits read as their number")):
        if odd.count() and (written := values.text(odd).drop_nulls()).len():
            examples = tuple(written.unique().sort().head(3).str.head(12))
            table.log.note(f"{table.where(name)}, {fate}", written.len(), examples)
