"""Which rules of a filter a model may keep for scoring. It keeps no period, and no rule that could name a patient.

A period compares a row's own date with fixed days, or with today.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from sqlglot import exp

from readmit.core.errors import InputError
from readmit.core.sql.parsing import (
    COMPARISONS,
    EQUALITIES,
    ORDERINGS,
    Node,
    columns_of,
    joined,
    literals_of,
    parse,
    rules_of,
    tests_of,
    texts_of,
)
from readmit.core.values import header_words, is_among, normalise_name

YEAR = re.compile(r"(?<!\d)(19[1-9]\d|2[0-2]\d\d)(\d\d){0,2}(?!\d)")
"""As in 2023, '2023-06%' and 20230630. Placeholders such as 1900-01-01 and 9999-12-31 have none."""
DAY = re.compile(r"\d{4}-\d\d-\d\d")
LEAST_DAY_NUMBER = 10_000
"""A number so large, compared with a date, is taken for a spreadsheet's day number."""
TODAY = (exp.CurrentDate, exp.CurrentTimestamp)
DATE_FUNCTIONS = (exp.Year, exp.Quarter, exp.Month, exp.Extract, exp.Date)
DATE_ARITHMETIC = (exp.Interval, exp.Sub, exp.DateSub, exp.DateAdd, exp.DateTrunc, exp.TimestampTrunc)
OWN_DATES = ("admit", "discharge", "date", "known")
"""The standard columns that say when a stay or an event took place."""
YEAR_WORDS = {"year", "yr", "fy", "quarter", "qtr", "month"}
CALENDAR_WORDS = {"date", "datetime", "dt", "dttm", "timestamp", *YEAR_WORDS}
YEARS_TO_NEVER = 20
"""A day that is further ahead, such as 2099-12-31, stands for no end."""
SPAN_WORDS = {"last", "past", "per", "previous", "prior"}
"""With one of these, as in cost_last_year, a column holds an amount."""
SEASONS = {"month", "quarter", "qtr", "week", "doy"}
BIRTH_WORDS = {"birth", "birthdate", "birthday", "born", "dob", "yob"}
MIXED_RULE = "a period inside another rule, or a last day for a date other than that of the stay or event"


class Split(NamedTuple):
    """A filter's rules, by what becomes of them after training.

    Attributes:
        period: The rules that can be dropped.
        mixed: The rules that could hide new rows, but may say more than a period. They have a period inside, by OR or
            CASE, or give a last day to a date that is not the row's own.
        others: The rules that can go on applying.
    """

    period: list[Node]
    mixed: list[Node]
    others: list[Node]


@dataclass(frozen=True)
class Calendar:
    """Tells which of a table's columns are dates, and so which rules are a period.

    A column that is not listed here may still be told for a date by its name, or by what a test compares it with.

    Attributes:
        own: The headers of `OWN_DATES`.
        dates: The other columns that are known to hold dates.
        births: The columns that hold dates of birth.
    """

    own: Collection[str] = ()
    dates: Collection[str] = ()
    births: Collection[str] = ()

    def split(self, rules: Sequence[Node]) -> Split:
        """Sorts the rules into the period, the mixed ones and the others.

        A test of the month belongs to the period if there is one, as in YEAR(admit) = 2023 AND MONTH(admit) < 7.
        """
        parts = Split([], [], [])
        some_rule_is_a_period = any(map(self._is_a_period, rules))
        for rule in rules:
            narrows_the_period = some_rule_is_a_period and all(map(self._is_a_season, tests_of(rule)))
            if narrows_the_period or self._is_a_period(rule):
                parts.period.append(rule)
            elif self.has_a_period(rule):
                parts.mixed.append(rule)
            else:
                parts.others.append(rule)
        return parts

    def has_a_period(self, node: Node, is_negated: bool = False) -> bool:
        """Whether any test in the tree could hide new rows because of their date.

        A single day of a stay, among other tests, picks out that stay and is no period.
        """
        node = node.unnest()
        if isinstance(node, exp.Not):
            return self.has_a_period(node.this, not is_negated)
        if isinstance(node, exp.And | exp.Or):
            return any(self.has_a_period(side, is_negated) for side in (node.this, node.expression))
        comparisons = [node, *node.find_all(exp.Predicate)]
        bounds = [each for each in comparisons if self._compares_a_date_with_a_day(each)]
        if any(self._is_own(name, bound) for bound in bounds for name in columns_of(bound)):
            return not names_single_days(node)
        return any(map(_could_be_past, bounds)) and not _keeps_later_days(node, is_negated)

    def is_of_time(self, name: str, rule: Node) -> bool:
        """Whether this column of the rule places a row in the calendar, as a date of birth does not."""
        words = header_words(name)
        if is_among(name, self.births) or not BIRTH_WORDS.isdisjoint(words):
            return False
        is_named_so = not CALENDAR_WORDS.isdisjoint(words) and SPAN_WORDS.isdisjoint(words)
        if is_named_so or self._is_known_date(name):
            return True
        of_it_alone = (test for test in tests_of(rule) if columns_of(test) == [name])
        return any(test.find(*DATE_FUNCTIONS, *TODAY) or any(map(DAY.match, texts_of(test))) for test in of_it_alone)

    def _is_own(self, name: str, rule: Node) -> bool:
        """Whether a column is one of the row's own dates, or holds years. The end of a row's validity is neither."""
        is_of_years = not YEAR_WORDS.isdisjoint(header_words(name)) and self.is_of_time(name, rule)
        return is_of_years or is_among(name, [*OWN_DATES, *self.own])

    def _is_a_period(self, rule: Node) -> bool:
        """Whether a rule bounds the row's own dates, and tests nothing but those dates.

        So discharge < '2024-01-01' OR discharge IS NULL is a period.
        """
        bounds = filter(self._is_a_bound, tests_of(rule))
        bounded = {normalise_name(name) for bound in bounds for name in columns_of(bound)}

        def belongs(test: Node) -> bool:
            names = columns_of(test)
            is_of_a_bounded_date = len(names) == 1 and normalise_name(names[0]) in bounded
            return is_of_a_bounded_date or self._is_a_bound(test) or self._is_a_season(test)

        return bool(bounded) and all(map(belongs, tests_of(rule)))

    def _is_a_season(self, test: Node) -> bool:
        """Whether a test is of the time of year of the row's own date, as MONTH(admit) < 7 is."""
        names = columns_of(test)
        if len(names) != 1 or not self._is_own(names[0], test):
            return False
        parts = [extract.this.name.lower() for extract in test.find_all(exp.Extract)]
        return bool(test.find(exp.Month, exp.Quarter)) or not SEASONS.isdisjoint([*parts, *header_words(names[0])])

    def _is_known_date(self, name: str) -> bool:
        return is_among(name, [*OWN_DATES, *self.own, *self.dates]) and not is_among(name, self.births)

    def _is_a_bound(self, test: Node) -> bool:
        """Whether a test compares one of the row's own dates with a fixed day, or with today."""
        return all(self._is_own(name, test) for name in columns_of(test)) and self._compares_a_date_with_a_day(test)

    def _compares_a_date_with_a_day(self, test: Node) -> bool:
        """Whether a test compares any date with a fixed day, or with today. discharge > admit does not."""
        sides_with_columns = [side for side in test.iter_expressions() if side.find(exp.Column)]
        dates = [name for name in columns_of(test) if self.is_of_time(name, test)]
        if isinstance(test, exp.Case) or len(sides_with_columns) != 1 or not dates:
            return False
        may_be_day_numbers = all(map(self._is_known_date, dates)) and not test.find(exp.Sub)
        return bool(test.find(*TODAY)) or any(_is_a_day(each, may_be_day_numbers) for each in _values_of(test))


def rules_to_save(
    where: str, setting: str, calendar: Calendar, private: Collection[str]
) -> tuple[str | None, list[str]]:
    """Returns a table's filter without any period, and the columns of the rules that must be withheld.

    A rule is withheld if it could name a patient, by a value of a `private` column or by an exact day, or if it has
    a period inside it or a last day for a date that is not the row's own.
    """
    rules = calendar.split(rules_of(parse(where, setting)))
    identifying = [rule for rule in rules.others if could_name_a_patient(rule, private)]
    withheld = []
    for rule in (*identifying, *rules.mixed):
        beside_the_dates = [name for name in columns_of(rule) if not calendar.is_of_time(name, rule)]
        withheld += beside_the_dates or columns_of(rule)
    return joined(rule for rule in rules.others if rule not in identifying), list(dict.fromkeys(withheld))


def without_period(where: str, setting: str, calendar: Calendar) -> str | None:
    """Returns `cohort.where` as a model keeps it. One without a period or a comment is left as it was written."""
    tree = parse(where, setting)
    rules = calendar.split(rules_of(tree))
    if rules.mixed:
        raise InputError(
            f"{setting} has {MIXED_RULE}, so a saved model could not tell whom to score later. Give the period on "
            "admit or discharge, joined to the rest with AND, or give it in cohort.index_from and cohort.index_to."
        )
    has_comments = any(node.comments for node in tree.walk())
    return joined(rules.others) if has_comments or rules.period else where


def could_name_a_patient(rule: Node, private: Collection[str] = ()) -> bool:
    """Whether a rule has an exact day, or a value of one of the `private` columns."""
    return any(_could_single_out(test, private) for test in tests_of(rule))


def _could_single_out(test: Node, private: Collection[str]) -> bool:
    literals = [literal.name for literal in test.find_all(exp.Literal)]
    is_of_a_real_day = names_single_days(test) and any(map(YEAR.match, literals))
    return is_of_a_real_day or (bool(literals) and any(name in private for name in columns_of(test)))


def names_single_days(test: Node) -> bool:
    """Whether a test asks for exact days, as admit = '2023-04-05' does."""
    return isinstance(test, (*EQUALITIES, exp.Like)) and any(map(DAY.match, texts_of(test)))


def has_only_a_first_day(period: Node) -> bool:
    """Whether a period has a first day and no last one, as admit >= '2020-01-01' does."""
    if not isinstance(period, ORDERINGS):
        return False
    left_is_greater, column_is_left = isinstance(period, exp.GT | exp.GTE), bool(period.this.find(exp.Column))
    return left_is_greater == column_is_left


def _keeps_later_days(test: Node, is_negated: bool) -> bool:
    """Whether the test is sure to keep a row whose date is after every day that it names."""
    if not isinstance(test, (*COMPARISONS, exp.Like)):
        return False
    is_true_later = (
        has_only_a_first_day(test) or isinstance(test, exp.NEQ | exp.NullSafeNEQ) or bool(test.args.get("negate"))
    )
    return is_true_later != is_negated


def _could_be_past(test: Node) -> bool:
    """Whether new rows could lie after the test's day: a real one, or one that is counted from today.

    They do not lie after today itself, or after a day that stands for no end.
    """
    if test.find(*TODAY) and test.find(*DATE_ARITHMETIC):
        return True
    years = [YEAR.search(each.name) for each in _values_of(test) if _is_a_day(each, may_be_a_day_number=True)]
    return any(year is None or int(year[1]) <= date.today().year + YEARS_TO_NEVER for year in years)


def _values_of(test: Node) -> list[exp.Literal]:
    """Returns the values that a test compares with, and any in a sum such as DATE '2024-01-01' - INTERVAL '30 days'."""
    fixed_sides = (side for side in test.iter_expressions() if not side.find(exp.Column))
    within = (literal for side in fixed_sides for literal in side.find_all(exp.Literal))
    return [*literals_of(test), *(literal for literal in within if not isinstance(literal.parent, exp.Interval))]


def _is_a_day(literal: exp.Literal, may_be_a_day_number: bool) -> bool:
    is_a_day_number = may_be_a_day_number and not literal.is_string and float(literal.name) >= LEAST_DAY_NUMBER
    return is_a_day_number or bool(YEAR.search(literal.name))
