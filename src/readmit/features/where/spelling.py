"""Computes one test of `cohort.where`, on the spelling of each column that the test is written in.

The cohort has standard words, such as "facility", and codes without their dots. A test may be written in those, or as
the user's file has them. Letter case never matters.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl
from sqlglot import exp

from readmit.core.errors import InputError, nearest
from readmit.core.log import Log
from readmit.core.records import STANDARD_WORDS
from readmit.core.sql.evaluation import computed, in_whole_years, treats_as_text
from readmit.core.sql.parsing import (
    COMPARISONS,
    EQUALITIES,
    PATTERNS,
    REGULAR_EXPRESSIONS,
    Node,
    columns_of,
    is_plain,
    literals_of,
    numbers_of,
    texts_of,
    to_sql,
)
from readmit.core.sql.periods import DATE_FUNCTIONS

SETTING = "cohort.where"


@dataclass(frozen=True)
class NamedColumn:
    """A column that the filter names.

    Attributes:
        name: The cohort's name for it.
        values: Its values as the cohort has them.
        is_by_header: Whether the filter names it by the file's header instead.
        in_the_file: The file's values, where they differ: its own words, codes with their dots, or dates in place of
            days from the discharge.
        shared_words: The standard words that training's file had as its own too, as it may have "Home".
        setting: The setting that holds the filter.
    """

    name: str
    values: pl.Series
    is_by_header: bool
    in_the_file: pl.Series | None = None
    shared_words: tuple[str, ...] = ()
    setting: str = SETTING


def answer(test: Node, columns: Mapping[str, NamedColumn], rows: int, setting: str) -> pl.Series:
    """Returns whether each row meets the test. `columns` has each column under the name that the filter writes."""
    used = {written: columns[written] for written in columns_of(test)}
    test = _in_the_cohorts_spelling(test, used)
    values = {written: _values_for(column, written, test) for written, column in used.items()}
    return computed(test, values, rows, setting)


def check_values(test: Node, columns: Mapping[str, NamedColumn], log: Log) -> None:
    """Refuses a test that no discharge can meet, which is probably mistyped, or that could mean two things."""
    if len(columns_of(test)) != 1:
        return
    written = columns_of(test)[0]
    column = columns[written]
    shows_a_dot = _has_a_dot(test)
    test = _in_the_cohorts_spelling(test, {written: column})
    values = _values_for(column, written, test)
    if column.name == "diagnosis" and not shows_a_dot:
        _check_dots(test, written, column)
    if not texts_of(test) or values.dtype == pl.Date:
        return
    if is_plain(test, EQUALITIES):
        _check_levels(texts_of(test), written, column, values, log)
    elif treats_as_text(test) and not _matches(test, written, values, column.setting).any():
        if column.name in STANDARD_WORDS or values.dtype != pl.String:
            examples = nearest(texts_of(test)[0].strip("%"), _as_text(values).drop_nulls().unique().sort())
            raise InputError(f"In {column.setting}, no discharge has a value that matches {to_sql(test)}. {examples}")
        log.note(f"A pattern for {written} in {column.setting} matches no discharge")


def _check_levels(asked: list[str], written: str, column: NamedColumn, values: pl.Series, log: Log) -> None:
    """Refuses values that no discharge has. Beside others that some discharges have, they are only noted."""
    if values.dtype != pl.String:
        return
    levels = set(values.drop_nulls().unique())
    absent = [value for value in asked if value not in levels]
    if absent == asked:
        prefix = f"For the codes that begin so, write LIKE '{asked[0].upper()}%'."
        advice = prefix if column.name == "diagnosis" else nearest(asked[0], sorted(levels))
        raise InputError(f"{column.setting} compares '{written}' with '{asked[0]}', which no discharge has. {advice}")
    log.note(f"Values of {written} in {column.setting} that no discharge has", len(absent), tuple(absent[:5]))


def _check_dots(test: Node, written: str, column: NamedColumn) -> None:
    """A test that counts characters, and shows no dot, could be meant for either spelling."""
    if column.in_the_file is None or is_plain(test, COMPARISONS) or not treats_as_text(test):
        return
    dotted = _matches(test, written, _as_text(column.in_the_file), column.setting)
    bare = _matches(test, written, _as_text(_without_dots(column.values)), column.setting)
    if dotted.any() and not dotted.equals(bare):
        raise InputError(
            f"In {column.setting}, {to_sql(test)} depends on whether a code has its dot. Write the dot, as in "
            "diagnosis LIKE 'I50._'."
        )


def _matches(test: Node, written: str, column: pl.Series, setting: str) -> pl.Series:
    """Returns which rows have what the test looks for, whether it keeps them or leaves them out."""
    answers = computed(test, {written: column}, column.len(), setting)
    return ~answers if test.args.get("negate") or isinstance(test, exp.NEQ | exp.NullSafeNEQ) else answers


def _in_the_cohorts_spelling(test: Node, columns: Mapping[str, NamedColumn]) -> Node:
    """Puts a test on text in lower case. Where a dot can make no difference to a diagnosis, it is taken out."""
    if not any(column.values.dtype == pl.String or column.name in STANDARD_WORDS for column in columns.values()):
        return test
    test = test.transform(_ignoring_case)
    for literal in test.find_all(exp.Literal):
        if literal.is_string and not isinstance(literal.parent, REGULAR_EXPRESSIONS):
            literal.set("this", literal.name.lower())
    if [column.name for column in columns.values()] == ["diagnosis"] and is_plain(test, (*COMPARISONS, *PATTERNS)):
        for literal in literals_of(test):
            follows_a_wildcard = "%" in literal.name.partition(".")[0]
            if literal.is_string and not follows_a_wildcard:
                literal.set("this", literal.name.replace(".", ""))
    return test


def _ignoring_case(node: Node) -> Node:
    if isinstance(node, exp.Upper):
        return exp.Lower(this=node.this.transform(_ignoring_case))
    if isinstance(node, exp.RegexpLike):
        return exp.RegexpILike(this=node.this.transform(_ignoring_case), expression=node.expression)
    return node


def _values_for(column: NamedColumn, written: str, test: Node) -> pl.Series:
    """Returns a column's values in the spelling that this test is written in."""
    if column.name == "age":
        return in_whole_years(column.values, written, test)
    if column.in_the_file is None:
        return _as_text(column.values) if column.values.dtype == pl.String else column.values
    if column.name == "diagnosis":
        return _as_text(column.in_the_file if _has_a_dot(test) else _without_dots(column.values))
    if column.in_the_file.dtype == pl.Date:
        counts_days = numbers_of(test) and not test.find(*DATE_FUNCTIONS)
        return column.values if counts_days else column.in_the_file
    return _in_its_words(column, column.in_the_file, test)


def _in_its_words(column: NamedColumn, in_the_file: pl.Series, test: Node) -> pl.Series:
    """Chooses between the standard words and the file's own, for a disposition, a type of admission or a sex.

    A word that could be either is the file's under the file's header, and standard under the standard name.
    """
    standard_words = STANDARD_WORDS[column.name]
    standard = _as_text(column.values)
    own = in_the_file.fill_null(standard)
    read_as_own = column.shared_words if column.is_by_header else ()

    if not texts_of(test):  # The test is on numbers, or on blanks.
        is_a_flag = column.values.dtype != pl.String and set(numbers_of(test)) <= {0, 1} and not read_as_own
        return own if numbers_of(test) and not is_a_flag else column.values

    if is_plain(test, EQUALITIES):  # A list may mix the two kinds of word, so the choice is made row by row.
        asked = [word for word in texts_of(test) if word in standard_words and word not in read_as_own]
        is_standard = standard.is_in(asked) | (own.is_in(standard_words) & ~own.is_in(read_as_own))
        return standard.zip_with(is_standard.fill_null(False), own)

    if column.is_by_header:
        return own
    if len(columns_of(test)) > 1:
        return standard
    matches_a_standard_word = _matches(test, columns_of(test)[0], pl.Series(standard_words), column.setting).any()
    return standard if matches_a_standard_word else own


def _has_a_dot(test: Node) -> bool:
    """Whether a test writes its codes with their dots.

    ICD-9's codes as numbers have one too: 428 is heart failure, and 4280 is 428.0 without it.
    """
    if test.find(*REGULAR_EXPRESSIONS):
        return any(r"\." in text or "[.]" in text for text in texts_of(test))
    if numbers_of(test) and not treats_as_text(test):
        return max(numbers_of(test)) < 1000
    return any("." in literal.name for literal in test.find_all(exp.Literal))


def _without_dots(codes: pl.Series) -> pl.Series:
    return codes.str.replace_all(".", "", literal=True)


def _as_text(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.to_lowercase()
