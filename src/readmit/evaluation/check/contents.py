"""The commonest tests and codes."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from readmit.codes.titles import title
from readmit.core.records import Records
from readmit.evaluation.check.distributions import Level, Spread, distribution_of, spread_of
from readmit.features.spec import LabTest

MOST_TESTS, MOST_UNITS, MOST_SYSTEMS, MOST_CODES = 60, 4, 12, 8
PRINCIPAL = "principal diagnoses"


class InUnit(NamedTuple):
    unit: str | None
    results: int
    spread: Spread


class TestView(NamedTuple):
    """`features` are the labels under which models see it. `words` are its commonest results that are no number."""

    code: str
    title: str | None
    features: list[str]
    patients: int
    units: list[InUnit]
    other_units: int
    word_results: int
    words: Sequence[Level]


class CodeView(NamedTuple):
    title: str
    patients: int


class SystemView(NamedTuple):
    name: str
    entries: int
    distinct: int
    commonest: list[CodeView]


def commonest_tests(records: Records, used: Sequence[LabTest]) -> list[TestView]:
    if records.measurements is None:
        return []
    rows = records.measurements.collect().cast({pl.Categorical: pl.String})
    counts = rows.group_by("system", "code").agg(patients=pl.col("patient_id").n_unique())
    commonest = counts.sort("patients", "code", "system", descending=[True, False, False]).head(MOST_TESTS)
    by_test, views = rows.partition_by("system", "code", as_dict=True), []
    for system, code, patients in commonest.rows():
        its = by_test[system, code]
        numbers, words = its.filter(pl.col("value").is_finite()), its.filter(pl.col("value").is_null())["word"]
        by_unit = sorted(numbers.partition_by("unit"), key=lambda each: -each.height)
        units = [InUnit(each["unit"][0], each.height, spread_of(each["value"])) for each in by_unit[:MOST_UNITS]]
        views.append(
            TestView(
                code,
                records.titles.get(f"{system or ''}:{code}"),
                [test.label + (f" in {test.unit}" if test.unit else "") for test in used if code in test.codes],
                patients,
                units,
                len(by_unit) - len(units),
                words.count(),
                distribution_of(words).commonest,
            )
        )
    return views


def commonest_codes(records: Records) -> list[SystemView]:
    """The principal diagnoses, then each system of events."""
    principal = records.admissions.select("patient_id", system="diagnosis_system", code="diagnosis").drop_nulls()
    systems = {PRINCIPAL: principal} if principal.height else {}
    if records.events is not None:
        events = records.events.select("patient_id", "system", "code").collect().cast(pl.String)
        largest_first = sorted(events.partition_by("system"), key=lambda rows: -rows.height)
        systems |= {rows["system"][0]: rows for rows in largest_first[:MOST_SYSTEMS]}
    return [_system(name, rows, records.titles) for name, rows in systems.items()]


def _system(name: str, rows: pl.DataFrame, titles: dict[str, str]) -> SystemView:
    counts = rows.group_by(code=pl.format("{}:{}", "system", "code")).agg(patients=pl.col("patient_id").n_unique())
    commonest = counts.drop_nulls().sort("patients", "code", descending=[True, False]).head(MOST_CODES)
    codes = [CodeView(whole_title(code, titles), patients) for code, patients in commonest.rows()]
    return SystemView(name, rows.height, counts.height, codes)


def whole_title(name: str, titles: dict[str, str]) -> str:
    """With the whole code, where the title is that of its category."""
    words, code = title(name, titles), name.partition(":")[2]
    category_title, bracket, category = words.rpartition(" (")
    return f"{category_title} ({code})" if bracket and code.startswith(category.removesuffix(")")) else words
