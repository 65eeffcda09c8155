"""Laboratory tests and vital signs. This module finds the test that each row of measurements belongs to.

Training chooses the tests in `common`, with the help of `units` and `scales`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from readmit.codes.lab.analytes import code_and_specimen
from readmit.codes.lab.units import Conversion, spelling
from readmit.core.records import Records
from readmit.features.lab_tests.corrections import IS_A_RESULT, with_withdrawals
from readmit.features.spec import LabTest

KIND = ["system", "code", "unit", "is_number"]
"""Rows that agree in these columns are of one kind, and are matched with a test together."""
IS_NUMBER = pl.col("value").is_not_null().alias("is_number")


class _Match(NamedTuple):
    """The number of the test that a kind of row belongs to, and the conversion to that test's unit.

    It holds for the values from `low` up to `high`, as they are written.
    """

    test: int
    factor: float = 1.0
    offset: float = 0.0
    low: float | None = None
    high: float | None = None


def with_tests(rows: pl.DataFrame, tests: Sequence[LabTest]) -> pl.DataFrame:
    """Returns the results of these tests that still stand, with the number of the `test` and values in its unit."""
    return versions_with_tests(rows, tests).filter(pl.col("withdrawn").is_null())


def versions_with_tests(rows: pl.DataFrame, tests: Sequence[LabTest]) -> pl.DataFrame:
    """Does what `with_tests` does, but also keeps the results that stood only until the day in `withdrawn`."""
    return assigned_to_tests(with_withdrawals(rows), tests)


def assigned_to_tests(rows: pl.DataFrame, tests: Sequence[LabTest]) -> pl.DataFrame:
    """Gives each row its `test` and converts its value. A row of no test, or with an impossible value, is dropped."""
    with_kinds = rows.with_columns(IS_NUMBER)
    matches = _matches(with_kinds.select(KIND).unique(), tests)
    matched = _matched(with_kinds.lazy(), matches, tests)
    return matched.filter(~pl.col("is_impossible")).select(*rows.columns, "test").collect()


def note_other_units(records: Records, tests: Sequence[LabTest]) -> None:
    """Notes in the log how many results of these tests are not used, or are not used as they are written."""
    if records.measurements is None or not tests:
        return
    codes = [code for test in tests for code in test.codes]
    theirs = records.measurements.filter(pl.col("code").is_in(codes), IS_A_RESULT).with_columns(IS_NUMBER)
    kinds = theirs.group_by(KIND).len().collect(engine="streaming")
    matches = _matches(kinds.select(KIND), tests)
    counts = (
        _matched(theirs, matches, tests)
        .group_by("test")
        .agg(
            matched=pl.len(),
            impossible=pl.col("is_impossible").sum(),
            by_size=pl.coalesce("low", "high").count(),
        )
        .collect(engine="streaming")
    )
    lost = kinds.join(matches, on=KIND, how="anti", nulls_equal=True).sort("len", descending=True)
    records.log.note(
        "Results not used, as their unit is missing or cannot be converted",
        int(kinds["len"].sum()) - int(counts["matched"].sum()),
        tuple(f"{_in_words(code)} in {unit or 'no unit'}" for code, unit in lost["code", "unit"].head(3).rows()),
    )
    for column, text in (
        ("impossible", "Results not used, as their values are impossible"),
        ("by_size", "Results on two scales, which were told apart by their size"),
    ):
        worst = counts.filter(pl.col(column) > 0).sort(column, "test", descending=True)["test"].head(3)
        records.log.note(text, int(counts[column].sum()), tuple(tests[number].label for number in worst))


def _matched(rows: pl.LazyFrame, matches: pl.DataFrame, tests: Sequence[LabTest]) -> pl.LazyFrame:
    """Joins each row to its match, converts its value, and says whether that `is_impossible`."""
    value = pl.col("value")
    is_in_range = (value >= pl.col("low")).fill_null(True) & (value < pl.col("high")).fill_null(True)
    matched = rows.join(matches.lazy(), on=KIND, nulls_equal=True).filter(is_in_range)
    converted = matched.with_columns((value * pl.col("factor") + pl.col("offset")).cast(pl.Float32))
    return converted.with_columns(is_impossible=_is_impossible(tests))


def _is_impossible(tests: Sequence[LabTest]) -> pl.Expr:
    """Whether a value is beyond its test's bounds. A limit such as "<5" is never too low."""
    value, test = pl.col("value"), pl.col("test")
    lowest = pl.Series([each.possible[0] if each.possible else None for each in tests], dtype=pl.Float32)
    highest = pl.Series([each.possible[1] if each.possible else None for each in tests], dtype=pl.Float32)
    never_zero = [number for number, each in enumerate(tests) if each.analyte and not _is_per_field(each)]
    is_too_low = (value < pl.lit(lowest).gather(test)) | (test.is_in(never_zero) & (value <= 0))
    is_too_high = value > pl.lit(highest).gather(test)
    return ((is_too_low & pl.col("word").is_null()) | is_too_high).fill_null(False)


def _is_per_field(test: LabTest) -> bool:
    """Whether the test counts cells under a microscope, as in urine. There are usually none."""
    return (test.unit or "").lower().rstrip("]").endswith(("hpf", "lpf"))


def _matches(kinds: pl.DataFrame, tests: Sequence[LabTest]) -> pl.DataFrame:
    """Returns the kinds of row that belong to a test, each with the fields of its `_Match`."""
    tests_by_code: dict[str, dict[int, LabTest]] = {}
    for number, test in enumerate(tests):
        for code in test.codes:
            tests_by_code.setdefault(code, {})[number] = test
    found = []
    for kind, (system, code, unit, is_number) in enumerate(kinds.rows()):
        candidates = tests_by_code.get(code, {})
        if system is not None:
            candidates = {number: test for number, test in candidates.items() if test.system in (system, None)}
        found += [(kind, *match) for match in _matches_among(candidates, unit, is_number)]
    schema = {"kind": pl.UInt32, "test": pl.Int32} | dict.fromkeys(_Match._fields[1:], pl.Float64)
    matches = pl.DataFrame(found, schema, orient="row")
    return kinds[matches["kind"]].hstack(matches.drop("kind"))


def _matches_among(tests: dict[int, LabTest], unit: str | None, is_number: bool) -> list[_Match]:
    """Returns the first test that can take such a row, or else a match for each range of values without a unit."""
    if unit and any(spelling(unit) in test.false_units for test in tests.values()):
        unit = None
    if is_number and unit is None and any(test.bare_ranges for test in tests.values()):
        by_size = []
        for number, test in tests.items():
            for bare in test.bare_ranges:
                conversion = test.conversion_from(bare.unit) or Conversion()
                by_size.append(_Match(number, conversion.factor, conversion.offset, bare.low, bare.high))
        return by_size
    for number, test in tests.items():
        found = test.conversion_from(unit) if is_number else Conversion()
        if found:
            return [_Match(number, found.factor, found.offset)]
    return []


def _in_words(code: str) -> str:
    test, specimen = code_and_specimen(code)
    return f"{test} ({specimen})" if specimen else test
