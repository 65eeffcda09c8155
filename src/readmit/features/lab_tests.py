"""Which tests are common enough to learn from, and which of them each row of measurements belongs to."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from readmit.codes.analytes import analyte_of
from readmit.codes.units import Conversion, conversion
from readmit.core import privacy
from readmit.core.records import Records
from readmit.features.spec import LabTest

SAMPLE_PATIENTS, MOST_TESTS, MOST_WORDS = 5000, 40, 10
LEAST_SHARE = 0.02
SAME_SCALE = 1.25
"""Values without a unit join those with one if their medians are within this factor."""
OTHER_WORDS = "other text"


def common_tests(records: Records) -> tuple[LabTest, ...]:
    """From an even sample of the admitted patients. Of too many, those that are repeated in more months are kept."""
    if records.measurements is None:
        return ()
    ids = records.admissions["patient_id"].unique().sort()
    sampled = ids.gather_every(ids.len() // SAMPLE_PATIENTS + 1)
    sample = records.measurements.filter(pl.col("patient_id").is_in(sampled.implode())).collect(engine="streaming")
    least = max(privacy.SMALLEST_GROUP, LEAST_SHARE * sampled.len())
    common = sample.filter(pl.col("patient_id").n_unique().over("system", "code") >= least)
    candidates = [test for _, rows in common.group_by("system", "code") for test in _by_unit(rows, records.titles)]
    candidates.sort(key=lambda test: (test.system or "", test.code))
    rows = with_tests(common, candidates)
    usage = rows.group_by("test").agg(
        patients=pl.col("patient_id").n_unique(),
        months=pl.struct("patient_id", pl.col("date").dt.month_start()).n_unique(),
    )
    chosen = usage.filter(pl.col("patients") >= least).sort("months", "test", descending=[True, False])["test"]
    tests = [_described(candidates[number], rows.filter(test=number)) for number in chosen.head(MOST_TESTS)]
    records.log.note("Tests that are too rare to learn from, or beyond the commonest", _unused(sample, tests))
    return tuple(_named_apart(sorted(tests, key=lambda test: (test.label, test.code, test.unit or ""))))


def with_tests(rows: pl.DataFrame, tests: Sequence[LabTest]) -> pl.DataFrame:
    """The rows that belong to one of these tests, with its number as `test`, and with values in its unit."""
    by_code: dict[str, list[int]] = {}
    for number, test in enumerate(tests):
        by_code.setdefault(test.code, []).append(number)

    def meaning(system: str | None, code: str, unit: str | None, is_number: bool) -> tuple[int | None, float, float]:
        for number in by_code.get(code, ()):
            test = tests[number]
            is_its_system = system == test.system or None in (system, test.system)
            if is_its_system and (way := _way_to(test, unit) if is_number else Conversion()):
                return number, *way
        return None, 1.0, 0.0

    rows = rows.with_columns(is_number=pl.col("value").is_not_null())
    kinds = rows.select("system", "code", "unit", "is_number").unique()
    schema = {"test": pl.Int32, "factor": pl.Float64, "offset": pl.Float64}
    meanings = kinds.hstack(pl.DataFrame([meaning(*kind) for kind in kinds.rows()], schema, orient="row"))
    matched = rows.join(meanings.drop_nulls("test"), on=kinds.columns, nulls_equal=True)
    value = pl.col("value") * pl.col("factor") + pl.col("offset")
    return matched.with_columns(value.cast(pl.Float32)).drop("factor", "offset", "is_number")


def _way_to(test: LabTest, unit: str | None) -> Conversion | None:
    if unit is None:
        return Conversion() if test.takes_bare_numbers else None
    if test.unit is None:  # Training named no unit. Where it had others, they are tests of their own.
        return Conversion() if test.is_alone else None
    return conversion(unit, test.unit, analyte_of(test.analyte))


def _by_unit(rows: pl.DataFrame, titles: dict[str, str]) -> list[LabTest]:
    """One code's tests: one for each group of units that convert to each other, in the commonest of them."""
    system, code = rows["system", "code"].row(0)
    title = titles.get(f"{system or ''}:{code}")
    analyte = analyte_of(code, title)
    label = analyte.name if analyte else title or _spelt_out(code)
    plain = LabTest("", label, system, code, analyte=analyte and analyte.name)
    units = rows.drop_nulls("value").group_by(pl.col("unit").cast(pl.String)).agg(pl.col("value").median(), pl.len())
    medians = dict(units.sort("len", "unit", descending=[True, False])["unit", "value"].rows())
    kept: list[str] = []
    for unit in filter(None, medians):
        if not any(conversion(unit, other, analyte) for other in kept):
            kept.append(unit)
    if None not in medians:
        tests = [replace(plain, unit=unit, takes_bare_numbers=len(kept) == 1) for unit in kept]
    else:
        alike = next((unit for unit in kept if _are_alike(medians[unit], medians[None])), None)
        tests = [replace(plain, unit=unit, takes_bare_numbers=unit == alike) for unit in kept]
        tests += [plain] * (alike is None)
    return [replace(test, is_alone=len(tests) == 1) for test in tests] or [plain]


def _are_alike(one: float, other: float) -> bool:
    return one == other or (one * other > 0 and 1 / SAME_SCALE < one / other < SAME_SCALE)


def _spelt_out(code: str) -> str:
    if not re.search(r"[^\W\d]{2}", code):
        return f"Test {code}"
    return code.replace("_", " ").capitalize() if len(code) > 4 else code


def _described(test: LabTest, rows: pl.DataFrame) -> LabTest:
    numbers = rows.drop_nulls("value")
    words = privacy.common_levels(rows["word"].cast(pl.String), rows["patient_id"])[:MOST_WORDS]
    return replace(
        test,
        has_numbers=privacy.Count.of(numbers["patient_id"]).is_group,
        is_positive=(numbers["value"] <= 0).sum() <= 0.001 * numbers.height,
        words=tuple(sorted(words)),
    )


def _unused(sample: pl.DataFrame, tests: Sequence[LabTest]) -> int:
    return sample["code"].n_unique() - len({test.code for test in tests})


def _named_apart(tests: Sequence[LabTest]) -> Iterator[LabTest]:
    taken: set[str] = set()
    for test in tests:
        if sum(other.label == test.label for other in tests) > 1:
            test = replace(test, label=f"{test.label} ({test.code if test.is_alone else test.unit or 'no unit'})")
        name = "lab_" + "_".join(re.findall(r"[^\W_]+", test.label.lower()))
        while not taken.isdisjoint(replace(test, name=name).columns):
            name += "_other"
        taken.update((test := replace(test, name=name)).columns)
        yield test
