"""Which tests are common enough to learn from, and which of them each row of measurements belongs to."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from readmit.codes.analytes import Analyte, analyte_of
from readmit.codes.units import Conversion, conversion
from readmit.core import privacy
from readmit.core.records import Records
from readmit.features.spec import LabTest

SAMPLE_PATIENTS, MOST_TESTS, MOST_WORDS = 5000, 40, 10
LEAST_SHARE = 0.02
SAME_SCALE = 1.25
"""Values without a unit join those with one if their medians are within this factor."""
OTHER_WORDS = "other text"
KIND = ["system", "code", "unit", "is_number"]


def common_tests(records: Records) -> tuple[LabTest, ...]:
    """From an even sample of the admitted patients. Of too many, those that are repeated in more months are kept."""
    if records.measurements is None:
        return ()
    ids = records.admissions["patient_id"].unique().sort()
    sampled = ids.gather_every(ids.len() // SAMPLE_PATIENTS + 1)
    sample = records.measurements.filter(pl.col("patient_id").is_in(sampled.implode())).collect(engine="streaming")
    least = max(privacy.SMALLEST_GROUP, LEAST_SHARE * sampled.len())
    candidates = [
        test for rows in _by_analyte(sample, least, records.titles) for test in _by_unit(rows, records.titles)
    ]
    rows = with_tests(sample, candidates)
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
    rows = rows.with_columns(is_number=pl.col("value").is_not_null())
    meanings = _meanings(rows.select(KIND).unique(), tests).drop_nulls("test")
    matched = rows.join(meanings, on=KIND, nulls_equal=True)
    of_analytes = [number for number, test in enumerate(tests) if test.analyte]
    is_impossible = pl.col("test").is_in(of_analytes) & (pl.col("value") <= 0) & pl.col("word").is_null()
    value = pl.col("value") * pl.col("factor") + pl.col("offset")
    possible = matched.filter(~is_impossible.fill_null(False))
    return possible.with_columns(value.cast(pl.Float32)).drop("factor", "offset", "is_number")


def note_other_units(records: Records, tests: Sequence[LabTest]) -> None:
    if records.measurements is None or not tests:
        return
    theirs = records.measurements.filter(pl.col("code").is_in([code for test in tests for code in test.codes]))
    kinds = (
        theirs.with_columns(is_number=pl.col("value").is_not_null()).group_by(KIND).len().collect(engine="streaming")
    )
    lost = kinds.filter(_meanings(kinds.select(KIND), tests)["test"].is_null()).sort("len", descending=True)
    examples = tuple(f"{code} in {unit or 'no unit'}" for code, unit in lost["code", "unit"].head(3).rows())
    records.log.note(
        "Results not used, as their unit is missing or cannot be converted", int(lost["len"].sum()), examples
    )


def _meanings(kinds: pl.DataFrame, tests: Sequence[LabTest]) -> pl.DataFrame:
    """Each kind of row with its `test`, if any, and the `factor` and `offset` to that test's unit."""
    by_code: dict[str, list[int]] = {}
    for number, test in enumerate(tests):
        for code in test.codes:
            by_code.setdefault(code, []).append(number)

    def meaning(system: str | None, code: str, unit: str | None, is_number: bool) -> tuple[int | None, float, float]:
        for number in by_code.get(code, ()):
            test = tests[number]
            is_its_system = system == test.system or None in (system, test.system)
            if is_its_system and (way := _way_to(test, unit) if is_number else Conversion()):
                return number, *way
        return None, 1.0, 0.0

    schema = {"test": pl.Int32, "factor": pl.Float64, "offset": pl.Float64}
    return kinds.hstack(pl.DataFrame([meaning(*kind) for kind in kinds.rows()], schema, orient="row"))


def _way_to(test: LabTest, unit: str | None) -> Conversion | None:
    if test.unit is None:  # Training named no unit. Where it had others, they are tests of their own.
        return Conversion() if unit is None or test.is_alone else None
    unit = unit or test.bare_unit
    return conversion(unit, test.unit, analyte_of(test.analyte)) if unit else None


def _by_analyte(sample: pl.DataFrame, least: float, titles: dict[str, str]) -> Iterator[pl.DataFrame]:
    """The rows of each common code. The codes of one well-known analyte, such as NA and 2951-2, go together."""
    groups: dict[str, list[pl.DataFrame]] = {}
    for (system, code), rows in sample.group_by("system", "code"):
        name = f"{system or ''}:{code}"
        analyte = analyte_of(str(code)) and analyte_of(str(code), titles.get(name))
        groups.setdefault(analyte.name if analyte else name, []).append(rows)
    every = (pl.concat(groups[name]) for name in sorted(groups))
    return (rows for rows in every if rows["patient_id"].n_unique() >= least)


def _by_unit(rows: pl.DataFrame, titles: dict[str, str]) -> list[LabTest]:
    """One test for each group of units that convert to each other, in the commonest of them."""
    names = rows.group_by(pl.col("system", "code").cast(pl.String)).len().sort("len", "code", "system", descending=True)
    (system, code, _), codes = names.row(0), names["code"].unique(maintain_order=True)
    title = titles.get(f"{system or ''}:{code}")
    analyte = analyte_of(code, title)
    label = analyte.name if analyte else title or _spelt_out(code)
    plain = LabTest(
        "", label, system if names.height == 1 else None, code, None, analyte and analyte.name, tuple(codes[1:])
    )
    units = rows.drop_nulls("value").group_by(pl.col("unit").cast(pl.String)).agg(pl.col("value").median(), pl.len())
    medians = dict(units.sort("len", "unit", descending=[True, False])["unit", "value"].rows())
    named, kept = list(filter(None, medians)), list[str]()
    for unit in named:
        if not any(conversion(unit, other, analyte) for other in kept):
            kept.append(unit)
    bare_unit = _bare_unit(medians, named, analyte)
    tests = [replace(plain, unit=unit, bare_unit=bare_unit) for unit in kept]
    tests += [plain] * (not kept or (None in medians and bare_unit is None))
    return [replace(test, is_alone=len(tests) == 1) for test in tests]


def _bare_unit(medians: dict[str | None, float], named: list[str], analyte: Analyte | None) -> str | None:
    """The unit whose values are like those without one. If none lacked one, the unit that all had, if there is one."""
    if None in medians:
        return next((unit for unit in named if _are_alike(medians[unit], medians[None])), None)
    ways = [conversion(unit, named[0], analyte) for unit in named]
    return named[0] if named and all(way and math.isclose(way.factor, 1) for way in ways) else None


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
    return sample["code"].n_unique() - len({code for test in tests for code in test.codes})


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
