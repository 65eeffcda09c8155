"""Short lists of meanings, such as dispositions, that each hospital words or numbers in its own way."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import polars as pl

from readmit.core import values
from readmit.core.values import normalise_name

Meaning = Callable[[str], str | None]
"""A function from a value, as it is written, to what it means. It returns None if that is not known."""

Wordings = Sequence[tuple[str, str]]
"""Meanings, each with a pattern for words in lower case without accents or punctuation. The first to match counts."""

NEGATION = re.compile(r"\b(no|not|non|never|nicht|kein\w*|sans|sin|nao)\b(?! (applicable|nhs|elsewhere|defined))")
LONGEST_WORDING = 300


@lru_cache(2**12)
def spelling(written: str) -> str:
    """Returns one spelling for all the ways of writing a code: `7`, `07` and `7.0` are one."""
    whole = written.strip().removesuffix(".0").removesuffix(",0")
    return (whole.lstrip("0") or "0") if whole.isdigit() else normalise_name(written)


def by_spelling(meanings: Mapping[str, str]) -> dict[str, str]:
    """Keys a user's own table of meanings by the `spelling` of each value."""
    return {spelling(written): meaning for written, meaning in meanings.items()}


def by_code(codes: Mapping[str, str]) -> dict[str, str]:
    """Turns each meaning's codes, with spaces between them, into a table of each code's meaning."""
    return {code: meaning for meaning, theirs in codes.items() for code in theirs.split()}


def meaning_by(codes: Mapping[str, str], patterns: Wordings, unless: re.Pattern[str] | None = NEGATION) -> Meaning:
    """Returns the `Meaning` that looks a value up among the codes, and else tries the patterns on its words.

    A pattern must begin a word. Words that match `unless`, such as "not admitted", mean none of the patterns.
    """

    def meaning(written: str) -> str | None:
        if meant := codes.get(spelling(written)):
            return meant
        words = plain_words(written[:LONGEST_WORDING])
        if unless and unless.search(words):
            return None
        return next((meant for meant, pattern in patterns if re.search(rf"\b({pattern})", words)), None)

    return meaning


def plain_words(written: str) -> str:
    """Returns the words of a text in lower case, without accents or punctuation."""
    return " ".join(map(normalise_name, re.findall(r"[^\W_]+", written)))


def meanings_of(cells: pl.Series, meaning: Meaning, blank: str | None = None) -> pl.Series:
    """Returns each cell's meaning. `blank` is a meaning, such as "unknown", that is turned into a blank."""

    def read(cell: object) -> str | None:
        written = values.clean(cell)
        meant = meaning(written) if written else None
        return None if meant == blank else meant

    return values.per_value(cells, read)


def unknown_values(cells: pl.Series, meaning: Meaning) -> list[str]:
    """Returns the column's values whose meaning is not known, in order."""
    written = {values.clean(cell) for cell in values.distinct(cells)}
    return sorted(each for each in written if each and not meaning(each))
