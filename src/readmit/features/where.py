"""`cohort.where`: which discharges are indexes, by SQL on the cohort's columns. Returns and history stay whole."""

import re
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from readmit.cohort import Cohort
from readmit.core import sql
from readmit.core.errors import InputError, nearest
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
    """For each of the cohort's indexes: whether it `passes`, or null if a blank leaves that open."""

    cohort: Cohort
    passes: pl.Series
    features: Inputs
    uses_diagnosis: bool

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
    test = re.sub(r"'[^']*'", lambda text: text[0].lower(), where)
    for written in (written for written, name in columns.items() if name == "diagnosis"):
        test = sql.with_text_changed(written, test, lambda text: text.replace(".", ""))
    if missing := [name for name in columns.values() if name not in table.columns]:
        raise InputError(f"The model's {SETTING} needs the column {missing[0]}, which these records lack. Add it.")
    typed = {
        written: _typed(table[name], sql.text_compared_with(written, where), written, where)
        for written, name in columns.items()
    }
    try:
        passes = indexes.select("_episode", **typed).with_columns(_passes=pl.sql_expr(test))["_passes"]
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{SETTING} cannot be used: {str(error).splitlines()[0][:200]}") from None
    if passes.dtype != pl.Boolean:
        raise InputError(f"{SETTING} must be true or false for each discharge, as in age >= 65.")
    used = [name for name in features.table.columns if name in columns.values()]
    return Picked(cohort, passes, replace(features, table=features.table.select(used)), "diagnosis" in columns.values())


def _typed(column: pl.Series, compared_with: list[str], written: str, where: str) -> pl.Series:
    """As text where the test treats it so. Categories that are all numbers, such as DRGs, also serve as numbers."""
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
