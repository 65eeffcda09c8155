"""The tests that users write in SQL."""

import re
from collections.abc import Callable

import polars as pl

from readmit.core.errors import InputError

COMPARED_WITH_TEXT = r"\s*(?:[<>=!~]+|(?:NOT\s+)?(?:IN\s*\(|I?LIKE|BETWEEN))\s*('[^']*'(?:\s*(?:,|AND)\s*'[^']*')*)"
"""What follows a column that is compared with quoted values."""


def columns_in(sql: str, setting: str) -> list[str]:
    try:
        return list(dict.fromkeys(pl.sql_expr(sql).meta.root_names()))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{setting} is not valid SQL: {str(error).splitlines()[0][:200]}") from None


def text_compared_with(column: str, sql: str) -> list[str]:
    return re.findall(r"'([^']*)'", " ".join(re.findall(_comparison(column), sql)))


def is_compared_with_a_number(column: str, sql: str) -> bool:
    return bool(re.search(rf'(?i)(?<!\w){re.escape(column)}"?\s*([<>=!]+|(NOT\s+)?(IN\s*\(|BETWEEN))\s*-?\d', sql))


def with_text_changed(column: str, sql: str, change: Callable[[str], str]) -> str:
    """With the quoted values that a column is compared with changed."""
    return re.sub(_comparison(column), lambda match: match[0].removesuffix(match[1]) + change(match[1]), sql)


def _comparison(column: str) -> str:
    return rf'(?i)(?<!\w){re.escape(column)}"?{COMPARED_WITH_TEXT}'
