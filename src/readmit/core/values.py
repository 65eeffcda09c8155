"""Text, numbers and yes/no values, as people and their systems write them.

Each rule reads one cell. `per_value` applies a rule to a column, once for each distinct value.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np
import polars as pl

BLANKS = {"", "null", "na", "n/a", "#n/a", "<na>", "nan", "nat", "?", ".", "-", "--", "–", "—", "\\n"}
FLAGS = dict.fromkeys(["1", "1.0", "1,0", "y", "yes", "t", "true"], True)
FLAGS |= dict.fromkeys(["0", "0.0", "0,0", "n", "no", "f", "false"], False)
SHORT_COLUMN = 2000
"""Up to so many cells, plain Python is quicker than Polars."""
LONGEST_NUMBER = 60

_NUMBER_BY_MARK = {
    ".": re.compile(r"-?(([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?"),
    ",": re.compile(r"-?([0-9]+|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?(e[+-]?[0-9]+)?"),
}
_THOUSANDS_BY_MARK = {".": ",", ",": "."}
_ACCOUNTANTS_MINUS = re.compile(r"^(\((?P<bracketed>.*)\)|(?P<leading>[0-9]+[.,][0-9.,]+)-)$")
"""A number in brackets, or with its minus behind it. A whole number such as 4- may be a grade, and does not count."""
_AMONG_SYMBOLS = re.compile(r"'?(?:[<>≤≥]=?)? ?\+?(?P<sign>-?)[$€£]? ?(?P<digits>.*?) ?[%$€£]?")
"""A number with any sign of a limit, a currency or a percentage around it."""


@lru_cache(2**14)
def normalise_name(name: str) -> str:
    """Strips a name of case, spacing, accents and separators, so that `Adm. Date` and `ADM_DATE` are equal."""
    return re.sub(r"[\s_\-.#:/()\ufeff\u200b]+", "", _without_accents(name)).casefold()


def is_among(name: str, names: Iterable[str]) -> bool:
    """Returns whether a column's name is one of these, whatever its case and spacing."""
    return normalise_name(name) in map(normalise_name, names)


def header_words(header: str) -> list[str]:
    """Splits a header into plain words: "PatientPrénom_2" gives patient and prenom."""
    plain = unicodedata.normalize("NFC", _without_accents(header))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain)
    return re.findall(r"[^\W\d_]+|#", spaced.casefold())


def _without_accents(written: str) -> str:
    decomposed = unicodedata.normalize("NFKD", written)
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def clean(cell: Any) -> str | None:
    """Returns a cell as text with one kind of space and apostrophe, or None for the usual spellings of a blank."""
    if isinstance(cell, float):
        return None if math.isnan(cell) else str(cell).removesuffix(".0")
    written = unicodedata.normalize("NFC", str(cell)).replace("\0", " ").replace("’", "'")
    words = " ".join(written.split())
    if words.startswith('="') and words.endswith('"'):  # How exports keep Excel from dropping leading zeros.
        words = words[2:-1]
    return None if words.lower() in BLANKS else words


def lower(cell: Any) -> str | None:
    """Returns a cell cleaned and in lower case."""
    return (clean(cell) or "").lower() or None


def flag(cell: Any) -> bool | None:
    """Reads a cell as yes or no, and returns None if it is neither."""
    return FLAGS.get(lower(cell) or "")


@lru_cache(2**16, typed=True)
def readings(cell: Any) -> dict[str, float]:
    """Returns the cell's number under each decimal mark that can read it. `<0.01` is read as its limit.

    Examples:
        >>> readings("1,234"), readings("(2.5)"), readings("2.5-"), readings("4-")
        ({'.': 1234.0, ',': 1.234}, {'.': -2.5}, {'.': -2.5}, {})
    """
    written = _bare_number(cell)
    by_mark = {}
    for mark, pattern in _NUMBER_BY_MARK.items():
        if pattern.fullmatch(written):
            number = float(written.replace(_THOUSANDS_BY_MARK[mark], "").replace(",", "."))
            if math.isfinite(number):
                by_mark[mark] = number
    return by_mark


def _bare_number(cell: Any) -> str:
    """Strips a cell of the symbols around a number, and of spaces or apostrophes between its thousands."""
    written = (lower(cell) or "").replace("−", "-")
    if written.replace(".", "", 1).isdecimal():
        return written
    written = _ACCOUNTANTS_MINUS.sub(r"-\g<bracketed>\g<leading>", written)
    parts = _AMONG_SYMBOLS.fullmatch(written) if len(written) <= LONGEST_NUMBER else None
    return re.sub(r"(?<=\d)[ '](?=\d{3})", "", parts["sign"] + parts["digits"]) if parts else ""


def proven_marks(cells: Iterable[Mapping[str, float]]) -> set[str]:
    """Returns the decimal marks that are some cell's only one among its `readings`. `1,234` proves nothing."""
    return {mark for by_mark in cells if len(by_mark) == 1 for mark in by_mark}


def text(cells: pl.Series) -> pl.Series:
    """Cleans every cell of a column."""
    return per_value(cells, clean)


def per_value(cells: pl.Series, convert: Callable[[Any], Any], dtype: Any = pl.String) -> pl.Series:
    """Converts each distinct value once, since a column of millions has only thousands of dates or codes."""
    if cells.len() <= SHORT_COLUMN or not cells.count():
        once = cache(convert)
        return pl.Series(cells.name, [None if cell is None else once(cell) for cell in cells.to_list()], dtype)
    levels, places = encoded(cells)
    converted = pl.Series(cells.name, [convert(level) for level in levels.to_list()], dtype)
    return converted.gather(places)


def encoded(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Returns the distinct values, and each cell's place among them. A blank cell's place is blank."""
    if cells.dtype == pl.String:
        categories = pl.Categories.random()
        as_categories = cells.cast(pl.Categorical(categories))  # That hashes each cell only once.
        return categories.to_series(), as_categories.to_physical()
    levels = unique(cells)
    if cells.dtype in (pl.Categorical, pl.Enum) and levels.len():
        numbers = levels.to_physical().to_numpy()
        place_of_number = np.zeros(int(numbers.max()) + 1, np.uint32)
        place_of_number[numbers] = np.arange(len(numbers))
        return levels, pl.Series(place_of_number).gather(cells.to_physical())
    return levels, cells.replace_strict(levels, pl.int_range(levels.len(), eager=True), default=None)


def distinct(cells: pl.Series) -> list[Any]:
    """Returns a column's distinct values, without the blank, as a list in no particular order."""
    few = cells if cells.len() <= SHORT_COLUMN else unique(cells)
    return list(set(few.to_list()) - {None})


def unique(cells: pl.Series) -> pl.Series:
    """Returns a column's distinct values, without the blank, as a Series."""
    filled = cells.drop_nulls()
    if cells.dtype not in (pl.Categorical, pl.Enum) or filled.is_empty():
        return filled.unique()
    # Categories are held as small numbers, so an array finds a row of each without any hashing.
    numbers = filled.to_physical().to_numpy()
    last_row = np.full(int(numbers.max()) + 1, -1, np.int32)
    last_row[numbers] = np.arange(len(numbers), dtype=np.int32)
    return filled.gather(last_row[last_row >= 0])


def plain_ids(cells: pl.Series) -> pl.Series:
    """Marks the cells of a long column, such as P-0417, that need no cleaning. Ids are too many to clean singly."""
    if cells.len() <= SHORT_COLUMN or not (cells.dtype == pl.String or cells.dtype.is_integer()):
        return pl.Series(np.zeros(cells.len(), bool))
    if cells.dtype == pl.String:
        return cells.str.contains(r"^[A-Za-z_-]*[0-9][A-Za-z0-9_-]*$").fill_null(False)
    return cells.is_not_null()
