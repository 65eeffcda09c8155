"""Chooses, in training, the tests that are common enough to learn from, and names them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from readmit.codes.lab.analytes import analyte_of, code_and_specimen
from readmit.core import privacy
from readmit.core.records import Records
from readmit.features.lab_tests import assigned_to_tests
from readmit.features.lab_tests.corrections import with_withdrawals
from readmit.features.lab_tests.scales import possible_range
from readmit.features.lab_tests.units import tests_by_unit
from readmit.features.spec import LabTest

SAMPLE_PATIENTS = 5000
LEAST_SHARE_OF_PATIENTS = 0.02
MOST_TESTS = 40
MOST_WORDS = 10


def common_tests(records: Records) -> tuple[LabTest, ...]:
    """Finds the common tests in an even sample of the admitted patients."""
    if records.measurements is None:
        return ()
    ids = records.admissions["patient_id"].unique().sort()
    sampled = ids.gather_every(ids.len() // SAMPLE_PATIENTS + 1)
    sample = records.measurements.filter(pl.col("patient_id").is_in(sampled.implode())).collect(engine="streaming")
    sample = with_withdrawals(sample).filter(pl.col("withdrawn").is_null())
    least_patients = max(privacy.SMALLEST_GROUP, LEAST_SHARE_OF_PATIENTS * sampled.len())

    candidates = []
    for rows in _by_analyte(sample, least_patients, records.titles):
        candidates += tests_by_unit(rows, _plain_test(rows, records.titles))
    results = assigned_to_tests(sample, candidates)
    chosen = _most_used(results, least_patients)
    tests = _with_main_ones([_described(candidates[number], results.filter(test=number)) for number in chosen])

    unused = sample["code"].n_unique() - len({code for test in tests for code in test.codes})
    records.log.note("Tests that are too rare to learn from, or beyond the commonest", unused)
    tests.sort(key=lambda test: (test.label, not test.is_main, test.code, test.unit or ""))
    return tuple(_with_distinct_names(tests))


def _by_analyte(sample: pl.DataFrame, least_patients: float, titles: dict[str, str]) -> Iterator[pl.DataFrame]:
    """Yields the rows of each common code. The codes of a well-known analyte, such as NA and 2951-2, go together."""
    groups: dict[str, list[pl.DataFrame]] = {}
    for (system, code), rows in sample.group_by("system", "code"):
        name = f"{system or ''}:{code}"
        # The code must be a known one, and its title must agree. A title alone joins no codes.
        analyte = analyte_of(str(code)) and analyte_of(str(code), titles.get(name))
        groups.setdefault(analyte.name if analyte else name, []).append(rows)
    for name in sorted(groups):
        rows = pl.concat(groups[name])
        if rows["patient_id"].n_unique() >= least_patients:
            yield rows


def _plain_test(rows: pl.DataFrame, titles: dict[str, str]) -> LabTest:
    """Makes a test for these rows, under the commonest of their codes. It has no name or unit yet."""
    names = rows.group_by(pl.col("system", "code").cast(pl.String)).len().sort("len", "code", "system", descending=True)
    system, code, _ = names.row(0)
    codes = names["code"].unique(maintain_order=True)
    own_code, specimen = code_and_specimen(code)
    title = titles.get(f"{system or ''}:{code}") or titles.get(f"{system or ''}:{own_code}")
    analyte = analyte_of(own_code, title)
    label = analyte.name if analyte else title or _spelt_out(own_code)
    if specimen and not label.lower().endswith(f" {specimen}"):
        label = f"{label}, {specimen}"
    return LabTest(
        name="",
        label=label,
        system=system if names.height == 1 else None,
        code=code,
        analyte=analyte.name if analyte and not specimen else None,
        other_codes=tuple(codes[1:]),
    )


def _spelt_out(code: str) -> str:
    """Makes a label for a code without a title. A short one, such as "CRP", keeps its capitals."""
    if not re.search(r"[^\W\d]{2}", code):
        return f"Test {code}"
    return code.replace("_", " ").capitalize() if len(code) > 4 else code


def _most_used(results: pl.DataFrame, least_patients: float) -> pl.Series:
    """Returns the numbers of the tests that enough patients have, from the one that is repeated in the most months."""
    usage = results.group_by("test").agg(
        patients=pl.col("patient_id").n_unique(),
        months=pl.struct("patient_id", pl.col("date").dt.month_start()).n_unique(),
    )
    common = usage.filter(pl.col("patients") >= least_patients)
    return common.sort("months", "test", descending=[True, False])["test"].head(MOST_TESTS)


def _described(test: LabTest, rows: pl.DataFrame) -> LabTest:
    """Adds to a test what its results show: its possible range, its common words and its kind of numbers."""
    numbers = rows.drop_nulls("value")
    if possible := possible_range(test, numbers):
        numbers = numbers.filter(pl.col("value").is_between(*possible) | pl.col("word").is_not_null())
    words = privacy.common_levels(rows["word"].cast(pl.String), rows["patient_id"])[:MOST_WORDS]
    return replace(
        test,
        has_numbers=privacy.Count.of(numbers["patient_id"]).is_group,
        is_positive=(numbers["value"] <= 0).sum() <= 0.001 * numbers.height,
        words=tuple(sorted(words)),
        possible=possible,
    )


def _with_main_ones(most_used_first: Sequence[LabTest]) -> list[LabTest]:
    """Marks each analyte's main test, which is the most used of those that have numbers."""
    main: dict[str | None, LabTest] = {}
    for test in sorted(most_used_first, key=lambda test: not test.has_numbers):
        main.setdefault(test.analyte, test)
    return [replace(test, is_main=test.analyte is None or main[test.analyte] is test) for test in most_used_first]


def _with_distinct_names(tests: Sequence[LabTest]) -> Iterator[LabTest]:
    """Gives each test a label and column names of its own. An analyte's main test keeps the plain label."""
    taken: set[str] = set()
    for test in tests:
        has_namesakes = sum(other.label == test.label for other in tests) > 1
        if has_namesakes and not (test.analyte and test.is_main):
            test = replace(test, label=f"{test.label} ({_distinction(test)})")
        test = replace(test, name="lab_" + "_".join(re.findall(r"[^\W_]+", test.label.lower())))
        while not taken.isdisjoint(test.columns):
            test = replace(test, name=f"{test.name}_other")
        taken.update(test.columns)
        yield test


def _distinction(test: LabTest) -> str:
    """Says what tells a test from others with its label: its code, its scale or its unit."""
    if test.is_alone:
        return code_and_specimen(test.code)[0]
    if test.unit is None and test.bare_ranges:
        return "lower scale" if test.bare_ranges[0].low is None else "upper scale"
    return test.unit or "no unit"
