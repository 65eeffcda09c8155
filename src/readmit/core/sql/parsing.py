"""Parses a filter into a tree, and takes the tree apart.

A filter is a list of *rules*, joined by AND. A rule is made of *tests*, such as age >= 65, joined by AND, OR and NOT.
"""

from collections.abc import Iterable, Iterator
from typing import ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.postgres import Postgres

from readmit.core.errors import InputError

Node = exp.Expr
ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE)
EQUALITIES = (exp.EQ, exp.NEQ, exp.In, exp.NullSafeEQ, exp.NullSafeNEQ)
COMPARISONS = (*EQUALITIES, *ORDERINGS, exp.Between)
PATTERNS = (exp.Like, exp.ILike)
REGULAR_EXPRESSIONS = (exp.RegexpLike, exp.RegexpILike)


class PolarsSql(Postgres):
    """The SQL of Polars, which computes each test. It follows PostgreSQL, and also takes names in backticks."""

    class Tokenizer(Postgres.Tokenizer):
        IDENTIFIERS: ClassVar = ['"', "`"]  # sqlglot reads this for the marks that may quote a name.


def parse(where: str, setting: str) -> Node:
    """Returns the tree of a filter, and refuses one that is no test of a single row. `setting` names it in errors."""
    try:
        tree = sqlglot.parse_one(where, read=PolarsSql, into=exp.Condition)
    except sqlglot.errors.SqlglotError:
        raise InputError(
            f"{setting} is not valid SQL, so it cannot be used. Write it as in age >= 65 AND site <> 'North', with a "
            "name in double quotes if it has a space or is a word of SQL."
        ) from None
    if tree.find(exp.Query, exp.Block, exp.AggFunc, exp.Window):
        raise InputError(f"{setting} must be one test of each row by itself, as in age >= 65.")
    for ordering in tree.find_all(*ORDERINGS):
        if isinstance(ordering.this, ORDERINGS):
            raise InputError(f"{setting} has a chain such as 18 < age < 65. In SQL that is age > 18 AND age < 65.")
    return tree


def to_sql(node: Node) -> str:
    """Returns the SQL of a tree without its comments, which could name a patient."""
    return node.sql(PolarsSql, comments=False)


def rules_of(node: Node) -> list[Node]:
    """Returns the parts that a row must each pass. NOT (a OR b) is two rules: NOT a, and NOT b."""
    node = node.unnest()
    if isinstance(node, exp.And):
        return [*rules_of(node.this), *rules_of(node.expression)]
    negated = node.this.unnest() if isinstance(node, exp.Not) else None
    if isinstance(negated, exp.Or):
        return [*rules_of(exp.not_(negated.this)), *rules_of(exp.not_(negated.expression))]
    return [node]


def joined(rules: Iterable[Node]) -> str | None:
    """Returns the SQL of the filter that has these rules, or None if there are none."""
    rules = list(rules)
    return to_sql(exp.and_(*rules)) if rules else None


def tests_of(node: Node) -> Iterator[Node]:
    """Yields the tests that AND, OR and NOT join."""
    node = node.unnest()
    if isinstance(node, exp.And | exp.Or):
        yield from tests_of(node.this)
        yield from tests_of(node.expression)
    elif isinstance(node, exp.Not):
        yield from tests_of(node.this)
    else:
        yield node


def columns_of(node: Node) -> list[str]:
    """Returns the names of the columns in a tree, each once, in the order in which they are written."""
    return list(dict.fromkeys(column.name for column in node.find_all(exp.Column, bfs=False)))


def mentions_of(name: str, node: Node) -> list[exp.Column]:
    """Returns each place in a tree where one column is named."""
    return [column for column in node.find_all(exp.Column) if column.name == name]


def literals_of(test: Node) -> list[exp.Literal]:
    """Returns the values that a test compares with, but no length, format or other argument of a function."""

    def is_compared(node: Node) -> bool:
        parent = node.parent
        if isinstance(parent, exp.Paren | exp.Neg | exp.Coalesce | exp.Nullif):
            return True
        if isinstance(parent, exp.Lower | exp.Upper | exp.Cast | exp.Date):
            return is_compared(parent)
        return isinstance(parent, (exp.Predicate, exp.StartsWith, *REGULAR_EXPRESSIONS))

    return [literal for literal in test.find_all(exp.Literal, bfs=False) if is_compared(literal)]


def texts_of(test: Node) -> list[str]:
    return [literal.name for literal in literals_of(test) if literal.is_string]


def numbers_of(test: Node) -> list[float]:
    return [float(literal.name) for literal in literals_of(test) if not literal.is_string]


def compared_with(test: Node, name: str) -> list[exp.Literal]:
    """Returns the values that one column is compared with. They may not be all of the test's, if it has a CASE."""

    def comparison_of(node: Node) -> int:
        return id(node.find_ancestor(exp.Predicate))

    its_own = {comparison_of(column) for column in mentions_of(name, test)}
    return [literal for literal in literals_of(test) if comparison_of(literal) in its_own]


def is_plain(test: Node, kinds: tuple[type[Node], ...]) -> bool:
    """Whether a test is of one of these kinds, and compares one column with values, whatever its case or padding."""
    parts = (exp.Column, exp.Identifier, exp.Literal, exp.Paren, exp.Lower, exp.Upper, exp.Trim)
    is_simple = all(isinstance(node, parts) for node in test.walk() if node is not test)
    return isinstance(test, kinds) and is_simple and len(columns_of(test)) == 1
