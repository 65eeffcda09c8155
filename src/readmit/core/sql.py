"""The tests that users write in SQL."""

import re
from collections.abc import Callable

import polars as pl

from readmit.core.errors import InputError

QUOTED = r"'([^']*)'"
COMPARED_WITH_TEXT = (
    r"\s*(?P<operator>[<>=!]+|(?:NOT\s+)?(?:IN\s*\(|I?LIKE|BETWEEN))\s*(?P<values>'[^']*'(?:\s*(?:,|AND)\s*'[^']*')*)"
)
"""What follows a column that is compared with quoted values."""
IS_EQUAL = r"(?i)==?|<>|!=|(NOT\s+)?IN\s*\("
CHAINED = r'[<>]=?\s*("[^"]*"|\w+)\s*[<>]'


def columns_in(sql: str, setting: str) -> list[str]:
    if re.search(CHAINED, re.sub(QUOTED, "''", sql)):
        raise InputError(f"{setting} has a chain such as 18 < age < 65. In SQL that is age > 18 AND age < 65.")
    try:
        return list(dict.fromkeys(pl.sql_expr(sql).meta.root_names()))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{setting} is not valid SQL: {str(error).splitlines()[0][:200]}") from None


def text_compared_with(column: str, sql: str) -> list[str]:
    return re.findall(QUOTED, " ".join(match["values"] for match in re.finditer(_comparison(column), sql)))


def values_asked_of(column: str, sql: str) -> list[list[str]]:
    """The quoted values of each test of a column by =, <> or IN."""
    tests = (match for match in re.finditer(_comparison(column), sql) if re.fullmatch(IS_EQUAL, match["operator"]))
    return [re.findall(QUOTED, test["values"]) for test in tests]


def is_compared_with_a_number(column: str, sql: str) -> bool:
    name = rf'"?(?<!\w){re.escape(column)}(?!\w)"?'
    return bool(re.search(rf"(?i){name}\s*([<>=!]+|(NOT\s+)?(IN\s*\(|BETWEEN))\s*-?\d|\d\s*[<>=!]+\s*{name}", sql))


def with_text_changed(column: str, sql: str, change: Callable[[str], str]) -> str:
    """With the quoted values that a column is compared with changed."""
    return re.sub(_comparison(column), lambda test: test[0].removesuffix(test["values"]) + change(test["values"]), sql)


def _comparison(column: str) -> str:
    return rf'(?i)(?<!\w){re.escape(column)}"?{COMPARED_WITH_TEXT}'
