"""Short lists of meanings, such as dispositions, that each hospital words or numbers in its own way."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import polars as pl

from readmit.core import values
from readmit.core.values import normalise_name

Meaning = Callable[[str], str | None]
"""From a value as it is written to what it means, or to None if that is not known."""

Wordings = Sequence[tuple[str, str]]
"""Meanings, each with a pattern for words in lower case without accents or punctuation. The first to match counts."""

NEGATION = re.compile(r"\b(no|not|non|never|nicht|kein\w*|sans|sin|nao)\b(?! (applicable|nhs|elsewhere|defined))")


@lru_cache(2**12)
def spelling(written: str) -> str:
    """`7`, `07` and `7.0` are one code."""
    whole = written.strip().removesuffix(".0").removesuffix(",0")
    return (whole.lstrip("0") or "0") if whole.isdigit() else normalise_name(written)


def by_spelling(meanings: Mapping[str, str]) -> dict[str, str]:
    return {spelling(written): meaning for written, meaning in meanings.items()}


def by_code(codes: Mapping[str, str]) -> dict[str, str]:
    """From each meaning's codes, with spaces between them, to each code's meaning."""
    return {code: meaning for meaning, theirs in codes.items() for code in theirs.split()}


def meaning_by(codes: Mapping[str, str], patterns: Wordings, unless: re.Pattern[str] | None = NEGATION) -> Meaning:
    """A value means what its code does, or else what its words do."""
    return lambda written: codes.get(spelling(written)) or _by_wording(written, patterns, unless)


def _by_wording(written: str, patterns: Wordings, unless: re.Pattern[str] | None) -> str | None:
    """The first meaning whose pattern begins a word of the text. "Not admitted" means none of them."""
    words = " ".join(map(normalise_name, re.findall(r"[^\W_]+", written[:300])))
    if unless and unless.search(words):
        return None
    return next((meaning for meaning, pattern in patterns if re.search(rf"\b({pattern})", words)), None)


def meanings_of(cells: pl.Series, meaning: Meaning, blank: str | None = None) -> pl.Series:
    """`blank` is a meaning that says no more than a blank does."""

    def read(cell: object) -> str | None:
        meant = (written := values.clean(cell)) and meaning(written)
        return None if meant == blank else meant

    return values.per_value(cells, read)


def unknown_values(cells: pl.Series, meaning: Meaning) -> list[str]:
    written = {values.clean(cell) for cell in values.distinct(cells)}
    return sorted(each for each in written if each and not meaning(each))
