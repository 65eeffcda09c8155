"""Which rows pass a filter. Each test is computed by Polars, on columns that are typed for that test alone."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl
from sqlglot import exp

from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.sql.parsing import (
    COMPARISONS,
    EQUALITIES,
    ORDERINGS,
    PATTERNS,
    REGULAR_EXPRESSIONS,
    Node,
    columns_of,
    compared_with,
    literals_of,
    mentions_of,
    numbers_of,
    rules_of,
    texts_of,
    to_sql,
)
from readmit.core.sql.periods import DAY

Columns = Mapping[str, pl.Series]
"""Columns, by their names in the filter."""

ON_TEXT = (*PATTERNS, *REGULAR_EXPRESSIONS, exp.StartsWith, exp.Left, exp.Right, exp.Substring, exp.Length, exp.DPipe)
GIVING_A_NUMBER = (exp.Year, exp.Month, exp.Day, exp.Quarter, exp.Extract)
NUMBER = re.compile(r"-?\d+(\.\d+)?")
NOT_KNOWN = r"(?i)^(unk(nown)?|missing|none|pending|not (known|recorded|stated|available|applicable))$"
"""Beside `values.BLANKS`, the words that stand for a missing number."""
START_OF_A_DATE = re.compile(r"\^?(\d{4}(?![\d/.])|\d{1,3}[%_\[]|(%|_{4})-).*")
"""A text or a pattern that begins with the year, as in '2021-12%', '202_' and '%-12-%'."""


@dataclass(frozen=True)
class AwaitedBlanks:
    """The blanks that will be filled in, such as an inpatient's disposition.

    Attributes:
        blanks: By column, the rows that have such a blank.
        comes_late: The columns that are blank on every row until the stay ends, or until it is coded.
    """

    blanks: Columns
    comes_late: frozenset[str] = frozenset()


def passes(
    tree: Node,
    answer: Callable[[Node], pl.Series],
    awaited: AwaitedBlanks,
    spared: Callable[[Node], pl.Series | None] = lambda test: None,
) -> pl.Series:
    """Returns for each row true, false, or null where a blank leaves that open. `answer` computes one test.

    A test that an awaited blank leaves open counts in the row's favour. So does one that asks about the blank itself,
    as in discharge IS NOT NULL, if its rule is only about columns that come late. `spared` gives any rows in whose
    favour a test counts whatever its answer.
    """

    def holds(node: Node, favourable: bool, is_about_late_columns: bool) -> pl.Series:
        """`favourable` is the answer that helps a row to pass, which each NOT turns round."""
        node = node.unnest()
        if isinstance(node, exp.Not):
            return ~holds(node.this, not favourable, is_about_late_columns)
        if isinstance(node, exp.And | exp.Or):
            left, right = (holds(side, favourable, is_about_late_columns) for side in (node.this, node.expression))
            return left & right if isinstance(node, exp.And) else left | right
        answers = answer(node)
        for name in awaited.blanks.keys() & columns_of(node):
            is_open = awaited.blanks[name] if is_about_late_columns else awaited.blanks[name] & answers.is_null()
            answers = answers.set(is_open, favourable)
        spared_rows = spared(node)
        return answers if spared_rows is None else answers.set(spared_rows, favourable)

    by_rule = []
    for rule in rules_of(tree):
        is_about_late_columns = awaited.comes_late.issuperset(columns_of(rule))
        by_rule.append(holds(rule, True, is_about_late_columns))
    return pl.select(pl.all_horizontal(*map(pl.lit, by_rule))).to_series()


def computed(test: Node, columns: Columns, rows: int, setting: str) -> pl.Series:
    """Computes one test for each of so many rows. `setting` names the filter in errors."""
    test = test.copy()
    typed = {name: _typed(column, name, test, setting) for name, column in columns.items()}
    for identifier in test.find_all(exp.Identifier):
        identifier.set("quoted", True)
    table = pl.DataFrame({"_row": pl.int_range(rows, eager=True), **typed})
    try:
        answers = table.with_columns(_answer=pl.sql_expr(to_sql(test)))["_answer"]
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{setting} cannot be used: {str(error).splitlines()[0][:200]}") from None
    if answers.dtype != pl.Boolean:
        raise InputError(f"{setting} must be true or false for each row, as in age >= 65.")
    return answers


def in_whole_years(ages: pl.Series, name: str, test: Node) -> pl.Series:
    """Rounds ages down if the test compares them only with whole numbers: a patient is 64 until her 65th birthday.

    Against a fraction, or in arithmetic, her age stays exact.
    """

    def is_whole(node: Node) -> bool:
        return isinstance(node, exp.Literal) and bool(NUMBER.fullmatch(node.name)) and float(node.name).is_integer()

    def is_against_whole_numbers(age: Node) -> bool:
        while isinstance(age.parent, exp.Coalesce | exp.Cast):
            age = age.parent
        comparison = age.find_ancestor(*COMPARISONS)
        sides = [side.unnest() for side in comparison.iter_expressions()] if comparison else []
        return bool(sides) and all(side is age or is_whole(side) for side in sides)

    mentions = mentions_of(name, test)
    return ages.cast(pl.Float64).floor() if all(map(is_against_whole_numbers, mentions)) else ages


def treats_as_text(test: Node) -> bool:
    """Whether a test casts to text, or uses a pattern or a function of text."""
    is_cast = any(cast.to.is_type(*exp.DataType.TEXT_TYPES) for cast in test.find_all(exp.Cast))
    return is_cast or bool(test.find(*ON_TEXT))


def _typed(column: pl.Series, name: str, test: Node, setting: str) -> pl.Series:
    """Returns the column in the type that the test needs. The test's quoted values are changed in place to match."""
    if column.dtype == pl.Date:
        return _dates(column, name, test, setting)
    if column.dtype.is_numeric():
        return _numbers(column, name, test, setting)
    if column.dtype == pl.String and numbers_of(test) and not treats_as_text(test):
        return _text_against_numbers(column, name, test, setting)
    return column


def _text_against_numbers(column: pl.Series, name: str, test: Node, setting: str) -> pl.Series:
    """Types a column of text that is compared with numbers. It may hold both numbers and words, as wards do.

    A word equals no number, and has no order among numbers.
    """
    compared = compared_with(test, name)
    if any(literal.is_string for literal in compared):
        if isinstance(test, EQUALITIES):  # As in ward IN (9, 'ICU').
            for literal in compared:
                literal.set("is_string", True)
        return column
    numbers = column.cast(pl.Float64, strict=False)
    is_a_word = numbers.is_null() & column.is_not_null()
    if not compared and len(columns_of(test)) > 1:
        return column if is_a_word.any() else numbers
    mentions = mentions_of(name, test)
    if all(isinstance(each.parent, exp.Cast) for each in mentions):
        return numbers
    if not any(each.find_ancestor(*ORDERINGS, exp.Between) for each in mentions):
        return numbers.set(is_a_word, float("nan"))
    if (is_a_word & ~column.str.contains(NOT_KNOWN)).any():
        raise InputError(
            f"{setting} compares the words in '{name}' with a number, and a word is neither more nor less than one.",
            f'List the values with IN, or write CAST("{name}" AS FLOAT) to take its words as blanks.',
        )
    return numbers


def _numbers(column: pl.Series, name: str, test: Node, setting: str) -> pl.Series:
    """Types a column of numbers. A column of 0 and 1 may be a test by itself, or be compared with yes and no."""
    if isinstance(test, exp.Column) and column.drop_nulls().cast(pl.Float64).is_in([0.0, 1.0]).all():
        return column == 1
    if treats_as_text(test):
        return column.cast(pl.String).str.strip_suffix(".0")
    for literal in compared_with(test, name):
        if NUMBER.fullmatch(literal.name):
            literal.set("is_string", False)
        elif (is_yes := values.flag(literal.name)) is not None:
            literal.replace(exp.Literal.number(int(is_yes)))
        elif literal.is_string:
            raise InputError(f"{setting} compares the numbers in '{name}' with the text '{literal.name}'.")
    return column


def _dates(column: pl.Series, name: str, test: Node, setting: str) -> pl.Series:
    """Types a column of dates. As text, a date is written 2021-12-31, whichever way the file has it."""
    compared_with_text = InputError(f"{setting} compares the dates in '{name}' with text. Write it as in '2021-12-31'.")
    for day in list(test.find_all(exp.Date)):  # Polars' DATE takes only text, and these are days already.
        if isinstance(day.this, exp.Column) and day.this.name == name:
            day.replace(day.this)
    if test.find(*GIVING_A_NUMBER):
        for literal in literals_of(test):
            literal.set("is_string", not NUMBER.fullmatch(literal.name))
        return column
    if test.find(exp.Anonymous, exp.TimeToStr, exp.StrToDate):  # With a format of its own, as STRFTIME has.
        return column
    if treats_as_text(test):
        starts_later = any(to_sql(part.args["start"]) != "1" for part in test.find_all(exp.Substring))
        if starts_later or test.find(exp.Right) or not all(map(START_OF_A_DATE.fullmatch, texts_of(test))):
            raise compared_with_text
        return column.cast(pl.String)
    if numbers_of(test) or _subtracts_numbers(test):
        raise InputError(
            f"{setting} compares the dates in '{name}' with a number. Put a date in quotes, as in '2021-12-31'. "
            "For the days of a stay, use length_of_stay, or discharge - admit > INTERVAL '3 days'."
        )
    for literal in literals_of(test):
        if not isinstance(literal.parent, exp.Cast | exp.Date):
            if not DAY.fullmatch(literal.name):
                raise compared_with_text
            literal.replace(exp.cast(literal.copy(), "date"))
    return column


def _subtracts_numbers(test: Node) -> bool:
    """Whether a test subtracts one number from another, which is what 2021-12-31 without quotes does."""
    return any(each.this.is_number and each.expression.is_number for each in test.find_all(exp.Sub))
