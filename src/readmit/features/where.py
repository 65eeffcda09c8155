"""`cohort.where`: which discharges are indexes, by SQL on the cohort's columns. Returns and history stay whole."""

import re
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from readmit.cohort import Cohort
from readmit.core import sql
from readmit.core.errors import InputError, nearest
from readmit.core.log import Log
from readmit.core.records import Records
from readmit.core.schema import Schema
from readmit.core.values import normalise_name
from readmit.features.build import build_inputs
from readmit.features.inputs import Inputs
from readmit.features.spec import FeatureSpec

SETTING = "cohort.where"
OF_THE_OUTCOME = ("time", "event", "death_date", "followed_until")
OF_THE_STAY = ("admit", "discharge", "diagnosis")


class Picked(NamedTuple):
    """For each of the cohort's indexes: whether it `passes`, or null if a blank leaves that open.

    `test` is the SQL that was run, and `columns` are what it was run on.
    """

    cohort: Cohort
    passes: pl.Series
    features: Inputs
    uses_diagnosis: bool
    test: str
    columns: dict[str, pl.Series]

    def check_values(self, log: Log) -> None:
        """A value that no discharge has is probably mistyped. Among others that some have, it is only noted."""
        for written, column in self.columns.items():
            if column.dtype != pl.String or column.name in ("admit", "discharge"):
                continue
            levels = set(column.drop_nulls().unique())
            for asked in sql.values_asked_of(written, self.test):
                absent = [value for value in asked if value not in levels]
                if absent == asked:
                    prefix = f"For the codes that begin so, write LIKE '{asked[0].upper()}%'."
                    advice = prefix if column.name == "diagnosis" else nearest(asked[0], sorted(levels))
                    raise InputError(
                        f"{SETTING} compares '{written}' with '{asked[0]}', which no discharge has. {advice}"
                    )
                log.note(f"Values of {written} in {SETTING} that no discharge has", len(absent), tuple(absent[:5]))

    def narrowed(self, where: str, keep_uncoded: bool) -> Cohort:
        """With `keep_uncoded`, a stay that could still pass once its diagnosis is coded stays an index."""
        indexes = self.cohort.indexes
        passes = self.passes.fill_null(indexes["_code"].is_null() & (keep_uncoded and self.uses_diagnosis))
        left_out = pl.col("_episode").is_in(indexes["_episode"].filter(~passes).implode())
        return self.cohort.excluding({f"Not picked by {SETTING} ({where})": left_out})


def columns_of(where: str, spec: FeatureSpec, schema: Schema) -> dict[str, str]:
    """The cohort's column for each name in the test, which may also be a header in the user's files."""
    meaning = {normalise_name(each.header): each.name for each in schema.columns("admissions", "patients")}
    meaning |= {normalise_name(name): name for name in (*OF_THE_OUTCOME, *OF_THE_STAY, *(each.name for each in spec))}
    usable = [*OF_THE_STAY, *(each.name for each in spec if each.role != "identifying")]
    columns = {name: meaning.get(normalise_name(name), name) for name in sql.columns_in(where, SETTING)}
    for written, name in columns.items():
        if name in OF_THE_OUTCOME:
            raise InputError(
                f"{SETTING} uses '{written}', which is of the outcome. It may use only what is known at discharge."
            )
        if name not in usable and name in (each.name for each in spec):
            raise InputError(f"{SETTING} uses '{written}', which identifies people. Use admissions.where instead.")
        if name not in usable:
            raise InputError(
                f"{SETTING} names '{written}', which is not among the cohort's columns. {nearest(written, usable)} "
                "To leave whole rows or patients out, use admissions.where."
            )
    return columns


def picked(where: str, records: Records, cohort: Cohort, spec: FeatureSpec) -> Picked:
    """Letter case does not matter in text, nor does the dot in a diagnosis."""
    columns, indexes = columns_of(where, spec, records.schema), cohort.indexes
    features = build_inputs(records, cohort, spec)
    table = features.table.with_columns(indexes["admit"], indexes["discharge"], diagnosis=indexes["_code"])
    if missing := [name for name in columns.values() if name not in table.columns]:
        raise InputError(f"The model's {SETTING} needs the column {missing[0]}, which these records lack. Add it.")
    test = _as_the_table_spells_it(where, {written: table[name] for written, name in columns.items()})
    typed = {written: _typed(table[name], written, test) for written, name in columns.items()}
    try:
        passes = indexes.select("_episode", **typed).with_columns(_passes=pl.sql_expr(test))["_passes"]
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{SETTING} cannot be used: {str(error).splitlines()[0][:200]}") from None
    if passes.dtype != pl.Boolean:
        raise InputError(f"{SETTING} must be true or false for each discharge, as in age >= 65.")
    used = [name for name in features.table.columns if name in columns.values()]
    features, uses_diagnosis = replace(features, table=features.table.select(used)), "diagnosis" in columns.values()
    return Picked(cohort, passes, features, uses_diagnosis, test, typed)


def _as_the_table_spells_it(where: str, columns: dict[str, pl.Series]) -> str:
    """Text is in lower case, a diagnosis has no dot, and a number has no quotes."""
    test = re.sub(sql.QUOTED, lambda text: text[0].lower(), re.sub(r"(?i)\bUPPER\s*\(", "LOWER(", where))
    for written, column in columns.items():
        if column.name == "diagnosis":
            test = sql.with_text_changed(written, test, lambda text: text.replace(".", ""))
        elif column.dtype.is_numeric() and not re.search(r"(?i)\bI?LIKE\s*'[\d.-]+'", test):
            test = sql.with_text_changed(written, test, lambda text: re.sub(r"'(-?\d+(\.\d+)?)'", r"\1", text))
    return test


def _typed(column: pl.Series, written: str, where: str) -> pl.Series:
    """As text where the test treats it so. Categories that are all numbers, such as DRGs, also serve as numbers."""
    compared_with = sql.text_compared_with(written, where)
    if column.dtype == pl.Date and sql.is_compared_with_a_number(written, where):
        raise InputError(
            f"{SETTING} compares the dates in '{written}' with a number. Put a date in quotes, as in '2021-12-31'. "
            "For the days of a stay, use length_of_stay."
        )
    if column.dtype == pl.Date and compared_with:
        if not all(re.fullmatch(r"\d{4}(-\d\d){2}|[\d-]+%", each) for each in compared_with):
            raise InputError(f"{SETTING} compares the dates in '{written}' with text. Write it as in '2021-12-31'.")
        return column.cast(pl.String)
    if column.dtype.is_numeric() and compared_with:
        return column.cast(pl.String).str.strip_suffix(".0")
    if column.dtype != pl.String:
        return column
    return (
        column.cast(pl.Float64, strict=False)
        if sql.is_compared_with_a_number(written, where)
        else column.str.to_lowercase()
    )
