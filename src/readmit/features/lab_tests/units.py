"""Splits the results of one code into tests: one for each group of units that can be brought to one scale.

A value is called bare if it has no unit, or one that cannot be believed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from readmit.codes.lab.analytes import Analyte, analyte_of
from readmit.codes.lab.ranges import levels_of
from readmit.codes.lab.units import conversion, spelling
from readmit.core import privacy, values
from readmit.features.lab_tests.scales import are_alike, factor_proves, two_scales
from readmit.features.spec import BareRange, LabTest

MOST_UNITS = 20
"""Only so many of the commonest units can be a test's own. The others join those, if they convert."""
SAME_QUARTILES = 1.15
"""Two units label one scale if each of their quartiles is within this factor."""


@dataclass(frozen=True)
class _Unit:
    """The results in one unit, however it is spelt.

    Attributes:
        name: A spelling that may be saved, which is never text that only a few patients have.
        is_of_a_group: Whether enough patients have the unit for the privacy rule.
    """

    name: str
    quartiles: tuple[float, ...]
    is_of_a_group: bool

    @property
    def median(self) -> float:
        return self.quartiles[1]


def tests_by_unit(rows: pl.DataFrame, plain: LabTest) -> list[LabTest]:
    """Returns a copy of the `plain` test for each group of units, in the commonest unit of that group."""
    numbers = rows.drop_nulls("value").select("patient_id", "value", pl.col("unit").cast(pl.String))
    numbers = numbers.with_columns(spelling=values.per_value(numbers["unit"], spelling))
    plain = replace(plain, false_units=_false_units(numbers, plain))
    is_bare = pl.col("spelling").is_in(plain.false_units).fill_null(True)
    units = _commonest_units(numbers.filter(~is_bare))
    tests = _with_bare_values(_grouped(units, plain), numbers.filter(is_bare), units, plain)
    return [replace(test, is_alone=len(tests) == 1) for test in tests]


def _with_bare_values(tests: list[LabTest], bare: pl.DataFrame, units: list[_Unit], plain: LabTest) -> list[LabTest]:
    """The bare values join the tests whose scale they are on. Any others get a test of their own."""
    ranges = two_scales(bare, plain)
    if ranges:
        commonest_first = sorted(ranges, key=lambda each: -bare.filter(each.holds).height)
        for bare_range in commonest_first:
            unit = bare_range.unit or _unit_of(bare.filter(bare_range.holds), units, plain)
            tests = _with_range(tests, replace(bare_range, unit=unit), plain)
        return tests
    bare_unit = _unit_of(bare, units, plain) if bare.height else _only_scale(units, analyte_of(plain.analyte))
    tests = [replace(test, bare_unit=bare_unit) for test in tests]
    if not tests or (bare.height and bare_unit is None):
        tests.append(plain)
    return tests


def _by_spelling(numbers: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yields each of the commonest units, in its standard spelling, with its rows."""
    counts = numbers.drop_nulls("spelling").group_by("spelling").len()
    commonest = counts.sort("len", "spelling", descending=[True, False])["spelling"].head(MOST_UNITS)
    return ((each, numbers.filter(spelling=each)) for each in commonest)


def _false_units(numbers: pl.DataFrame, plain: LabTest) -> tuple[str, ...]:
    """A unit is believed, unless the test's known factor proves that some of its values are in another."""
    false_units = []
    for unit, rows in _by_spelling(numbers):
        if any(found.unit for found in two_scales(rows, plain)):
            false_units.append(unit)
    return tuple(false_units)


def _commonest_units(numbers: pl.DataFrame) -> list[_Unit]:
    units = []
    for standard, rows in _by_spelling(numbers):
        common_spellings = privacy.common_levels(rows["unit"], rows["patient_id"])
        name = common_spellings[0] if common_spellings else standard or "{}"  # That is UCUM for a pure number.
        quartiles = np.quantile(rows["value"].to_numpy(), [0.25, 0.5, 0.75]).tolist()
        units.append(_Unit(name, tuple(quartiles), privacy.Count.of(rows["patient_id"]).is_group))
    return sorted(units, key=lambda unit: not unit.is_of_a_group)


def _grouped(units: list[_Unit], plain: LabTest) -> list[LabTest]:
    """Makes a test for each group of units that convert to each other.

    A unit that does not convert, but whose values are spread just as another's are, is a second label for that one.
    """
    analyte = analyte_of(plain.analyte)
    other_labels: dict[_Unit, list[str]] = {}
    for unit in units:
        names = (name for first, others in other_labels.items() for name in (first.name, *others))
        if any(conversion(unit.name, name, analyte) for name in names):
            continue
        twin = next((first for first in other_labels if _are_one_scale(unit, first)), None)
        if twin:
            other_labels[twin].append(unit.name)
        else:
            other_labels[unit] = []
    return [replace(plain, unit=first.name, other_units=tuple(others)) for first, others in other_labels.items()]


def _are_one_scale(one: _Unit, other: _Unit) -> bool:
    pairs = zip(one.quartiles, other.quartiles, strict=True)
    are_spread_alike = one.median != 0 and all(are_alike(*pair, within=SAME_QUARTILES) for pair in pairs)
    return one.is_of_a_group and other.is_of_a_group and are_spread_alike


def _unit_of(bare: pl.DataFrame, units: list[_Unit], plain: LabTest) -> str | None:
    """Finds the unit whose values are like these, or else a customary one that would make them so."""
    median = float(np.median(bare["value"].to_numpy()))
    analyte = analyte_of(plain.analyte)
    nameable = [unit for unit in units if unit.is_of_a_group or conversion(unit.name, units[0].name, analyte)]
    for unit in nameable:
        if are_alike(unit.median, median):
            return unit.name
    levels = levels_of(plain.label, plain.code)
    for customary in levels.units.split() if levels else ():
        if any(factor_proves(median, customary, unit.median, unit.name, analyte) for unit in nameable):
            return customary
    return None


def _only_scale(units: list[_Unit], analyte: Analyte | None) -> str | None:
    """Returns the unit that every value was in, or None if they were on several scales."""
    conversions = [conversion(unit.name, units[0].name, analyte) for unit in units]
    return units[0].name if units and all(each and math.isclose(each.factor, 1) for each in conversions) else None


def _with_range(tests: list[LabTest], bare: BareRange, plain: LabTest) -> list[LabTest]:
    """The range joins the test that its unit converts to, or else is a test of its own."""
    for number, test in enumerate(tests):
        if bare.unit and test.conversion_from(bare.unit):
            return [*tests[:number], replace(test, bare_ranges=(*test.bare_ranges, bare)), *tests[number + 1 :]]
    return [*tests, replace(plain, unit=bare.unit, bare_ranges=(bare,))]
