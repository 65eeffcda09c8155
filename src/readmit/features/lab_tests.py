"""Which tests are common enough to learn from, and which of them each row of measurements belongs to."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from readmit.codes.analytes import analyte_of, code_and_specimen
from readmit.codes.units import Conversion, spelling
from readmit.core import privacy
from readmit.core.records import Records
from readmit.features.corrections import IS_A_RESULT, with_withdrawals
from readmit.features.lab_scales import possible_range
from readmit.features.lab_units import tests_by_unit
from readmit.features.spec import LabTest

SAMPLE_PATIENTS, MOST_TESTS, MOST_WORDS = 5000, 40, 10
LEAST_SHARE = 0.02
OTHER_WORDS = "other text"
KIND = ["system", "code", "unit", "is_number"]
IS_NUMBER = pl.col("value").is_not_null().alias("is_number")


class _Match(NamedTuple):
    """One kind of row's test and the way to its unit. It holds for the values from `low` up to `high`, as written."""

    test: int
    factor: float = 1.0
    offset: float = 0.0
    low: float | None = None
    high: float | None = None


def common_tests(records: Records) -> tuple[LabTest, ...]:
    """From an even sample of the admitted patients. Of too many, those that are repeated in more months are kept."""
    if records.measurements is None:
        return ()
    ids = records.admissions["patient_id"].unique().sort()
    sampled = ids.gather_every(ids.len() // SAMPLE_PATIENTS + 1)
    sample = records.measurements.filter(pl.col("patient_id").is_in(sampled.implode())).collect(engine="streaming")
    sample = _standing(with_withdrawals(sample))
    least = max(privacy.SMALLEST_GROUP, LEAST_SHARE * sampled.len())
    candidates = [
        test
        for rows in _by_analyte(sample, least, records.titles)
        for test in tests_by_unit(rows, _plain_test(rows, records.titles))
    ]
    rows = _usable(sample, candidates)
    usage = rows.group_by("test").agg(
        patients=pl.col("patient_id").n_unique(),
        months=pl.struct("patient_id", pl.col("date").dt.month_start()).n_unique(),
    )
    chosen = usage.filter(pl.col("patients") >= least).sort("months", "test", descending=[True, False])["test"]
    tests = _with_main_ones([_described(candidates[each], rows.filter(test=each)) for each in chosen.head(MOST_TESTS)])
    records.log.note("Tests that are too rare to learn from, or beyond the commonest", _unused(sample, tests))
    in_order = sorted(tests, key=lambda test: (test.label, not test.is_main, test.code, test.unit or ""))
    return tuple(_named_apart(in_order))


def with_tests(rows: pl.DataFrame, tests: Sequence[LabTest]) -> pl.DataFrame:
    """The results that stand and belong to one of these tests, with its number as `test`, and values in its unit."""
    return _standing(versions_with_tests(rows, tests))


def versions_with_tests(rows: pl.DataFrame, tests: Sequence[LabTest]) -> pl.DataFrame:
    """The same, along with the results that stood only until the day in `withdrawn`."""
    return _usable(with_withdrawals(rows), tests)


def note_other_units(records: Records, tests: Sequence[LabTest]) -> None:
    """Counts the results of these tests that are not used, or not as they are written."""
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
        tuple(f"{code} in {unit or 'no unit'}" for code, unit in lost["code", "unit"].head(3).rows()),
    )
    for column, text in (
        ("impossible", "Results not used, as their values are impossible"),
        ("by_size", "Results on two scales, which were told apart by their size"),
    ):
        worst = counts.filter(pl.col(column) > 0).sort(column, "test", descending=True)["test"].head(3)
        records.log.note(text, int(counts[column].sum()), tuple(tests[number].label for number in worst))


def _standing(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.col("withdrawn").is_null())


def _usable(rows: pl.DataFrame, tests: Sequence[LabTest]) -> pl.DataFrame:
    with_kinds = rows.with_columns(IS_NUMBER)
    matched = _matched(with_kinds.lazy(), _matches(with_kinds.select(KIND).unique(), tests), tests)
    return matched.filter(~pl.col("is_impossible")).select(*rows.columns, "test").collect()


def _matched(rows: pl.LazyFrame, matches: pl.DataFrame, tests: Sequence[LabTest]) -> pl.LazyFrame:
    value = pl.col("value")
    is_in_range = (value >= pl.col("low")).fill_null(True) & (value < pl.col("high")).fill_null(True)
    matched = rows.join(matches.lazy(), on=KIND, nulls_equal=True).filter(is_in_range)
    converted = matched.with_columns((value * pl.col("factor") + pl.col("offset")).cast(pl.Float32))
    return converted.with_columns(is_impossible=_is_impossible(tests))


def _is_impossible(tests: Sequence[LabTest]) -> pl.Expr:
    """A limit such as "<5" is never too low."""
    value, test = pl.col("value"), pl.col("test")
    bounds = [each.possible or (None, None) for each in tests]
    lowest, highest = (
        pl.lit(pl.Series([each[end] for each in bounds], dtype=pl.Float32)).gather(test) for end in (0, 1)
    )
    is_an_analyte = test.is_in(
        [number for number, each in enumerate(tests) if each.analyte and not _is_per_field(each)]
    )
    is_too_low = ((value < lowest) | (is_an_analyte & (value <= 0))) & pl.col("word").is_null()
    return (is_too_low | (value > highest)).fill_null(False)


def _is_per_field(test: LabTest) -> bool:
    """Cells that are counted under a microscope, as in urine, are usually none."""
    return (test.unit or "").lower().rstrip("]").endswith(("hpf", "lpf"))


def _matches(kinds: pl.DataFrame, tests: Sequence[LabTest]) -> pl.DataFrame:
    """The kinds of row that belong to a test, each with the fields of its `_Match`."""
    by_code: dict[str, list[int]] = {}
    for number, test in enumerate(tests):
        for code in test.codes:
            by_code.setdefault(code, []).append(number)
    found = []
    for place, (system, code, unit, is_number) in enumerate(kinds.rows()):
        of_the_code = ((number, tests[number]) for number in by_code.get(code, ()))
        theirs = {number: test for number, test in of_the_code if system is None or test.system in (system, None)}
        found += [(place, *match) for match in _matches_among(theirs, unit, is_number)]
    schema = {"place": pl.UInt32, "test": pl.Int32} | dict.fromkeys(_Match._fields[1:], pl.Float64)
    matches = pl.DataFrame(found, schema, orient="row")
    return kinds[matches["place"]].hstack(matches.drop("place"))


def _matches_among(tests: dict[int, LabTest], unit: str | None, is_number: bool) -> list[_Match]:
    """The first test that can take such a row, or else one for each range of values without a unit."""
    if unit and any(spelling(unit) in test.false_units for test in tests.values()):
        unit = None
    if is_number and unit is None and any(test.bare_ranges for test in tests.values()):
        return [
            _Match(number, *(test.way_from(bare.unit) or Conversion()), bare.low, bare.high)
            for number, test in tests.items()
            for bare in test.bare_ranges
        ]
    for number, test in tests.items():
        if way := test.way_from(unit) if is_number else Conversion():
            return [_Match(number, *way)]
    return []


def _by_analyte(sample: pl.DataFrame, least: float, titles: dict[str, str]) -> Iterator[pl.DataFrame]:
    """The rows of each common code. The codes of one well-known analyte, such as NA and 2951-2, go together."""
    groups: dict[str, list[pl.DataFrame]] = {}
    for (system, code), rows in sample.group_by("system", "code"):
        name = f"{system or ''}:{code}"
        analyte = analyte_of(str(code)) and analyte_of(str(code), titles.get(name))
        groups.setdefault(analyte.name if analyte else name, []).append(rows)
    every = (pl.concat(groups[name]) for name in sorted(groups))
    return (rows for rows in every if rows["patient_id"].n_unique() >= least)


def _plain_test(rows: pl.DataFrame, titles: dict[str, str]) -> LabTest:
    """Under the commonest of its codes, and as yet without a name or a unit."""
    names = rows.group_by(pl.col("system", "code").cast(pl.String)).len().sort("len", "code", "system", descending=True)
    (system, code, _), codes = names.row(0), names["code"].unique(maintain_order=True)
    own_code, specimen = code_and_specimen(code)
    title = titles.get(f"{system or ''}:{code}") or titles.get(f"{system or ''}:{own_code}")
    analyte = analyte_of(own_code, title)
    label = analyte.name if analyte else title or _spelt_out(own_code)
    return LabTest(
        name="",
        label=f"{label}, {specimen}" if specimen and not label.lower().endswith(f" {specimen}") else label,
        system=system if names.height == 1 else None,
        code=code,
        analyte=analyte.name if analyte and not specimen else None,
        other_codes=tuple(codes[1:]),
        has_format_2_units=False,
    )


def _spelt_out(code: str) -> str:
    if not re.search(r"[^\W\d]{2}", code):
        return f"Test {code}"
    return code.replace("_", " ").capitalize() if len(code) > 4 else code


def _described(test: LabTest, rows: pl.DataFrame) -> LabTest:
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
    main: dict[str | None, LabTest] = {}
    for test in sorted(most_used_first, key=lambda test: not test.has_numbers):
        main.setdefault(test.analyte, test)
    return [replace(test, is_main=test.analyte is None or main[test.analyte] is test) for test in most_used_first]


def _unused(sample: pl.DataFrame, tests: Sequence[LabTest]) -> int:
    return sample["code"].n_unique() - len({code for test in tests for code in test.codes})


def _named_apart(tests: Sequence[LabTest]) -> Iterator[LabTest]:
    """An analyte's main test keeps the plain name."""
    taken: set[str] = set()
    for test in tests:
        has_namesakes = sum(other.label == test.label for other in tests) > 1
        if has_namesakes and not (test.analyte and test.is_main):
            test = replace(test, label=f"{test.label} ({_distinction(test)})")
        name = "lab_" + "_".join(re.findall(r"[^\W_]+", test.label.lower()))
        while not taken.isdisjoint(replace(test, name=name).columns):
            name += "_other"
        taken.update((test := replace(test, name=name)).columns)
        yield test


def _distinction(test: LabTest) -> str:
    if test.is_alone:
        return code_and_specimen(test.code)[0]
    if test.unit is None and test.bare_ranges:
        return "lower scale" if test.bare_ranges[0].low is None else "upper scale"
    return test.unit or "no unit"
