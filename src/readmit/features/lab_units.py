"""From the results of one code to its tests: one for each group of units that can be brought to one scale."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from readmit.codes.analytes import Analyte, analyte_of
from readmit.codes.levels import levels_of
from readmit.codes.units import conversion, spelling
from readmit.core import privacy, values
from readmit.features.lab_scales import are_alike, factor_proves, two_scales
from readmit.features.spec import BareRange, LabTest

MOST_UNITS = 20
"""Only the commonest can be a test's own. The others join those, if they convert."""
SAME_QUARTILES = 1.15


@dataclass(frozen=True)
class _Unit:
    """The results in one unit, however it is spelt. `name` is no text that only a few patients have."""

    name: str
    quartiles: tuple[float, ...]
    is_of_a_group: bool

    @property
    def median(self) -> float:
        return self.quartiles[1]


def tests_by_unit(rows: pl.DataFrame, plain: LabTest) -> list[LabTest]:
    """Each is `plain` in the commonest unit of its group."""
    numbers = rows.drop_nulls("value").select("patient_id", "value", pl.col("unit").cast(pl.String))
    numbers = numbers.with_columns(spelling=values.per_value(numbers["unit"], spelling))
    plain = replace(plain, false_units=_false_units(numbers, plain))
    is_bare = pl.col("spelling").is_in(plain.false_units).fill_null(True)
    bare, units = numbers.filter(is_bare), _commonest_units(numbers.filter(~is_bare))
    tests = _grouped(units, plain)
    if ranges := two_scales(bare, plain):
        for each in sorted(ranges, key=lambda each: -bare.filter(each.holds).height):
            unit = each.unit or _unit_of(bare.filter(each.holds), units, plain)
            tests = _with_range(tests, replace(each, unit=unit), plain)
    else:
        bare_unit = _unit_of(bare, units, plain) if bare.height else _only_scale(units, analyte_of(plain.analyte))
        tests = [replace(test, bare_unit=bare_unit) for test in tests]
        if not tests or (bare.height and bare_unit is None):
            tests.append(plain)
    return [replace(test, is_alone=len(tests) == 1) for test in tests]


def _by_spelling(numbers: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    counts = numbers.drop_nulls("spelling").group_by("spelling").len()
    commonest = counts.sort("len", "spelling", descending=[True, False])["spelling"].head(MOST_UNITS)
    return ((each, numbers.filter(spelling=each)) for each in commonest)


def _false_units(numbers: pl.DataFrame, plain: LabTest) -> tuple[str, ...]:
    """A unit is believed, unless the test's known factor proves that some of its values are in another."""
    return tuple(unit for unit, rows in _by_spelling(numbers) if any(each.unit for each in two_scales(rows, plain)))


def _commonest_units(numbers: pl.DataFrame) -> list[_Unit]:
    units = []
    for each, rows in _by_spelling(numbers):
        name, *_ = *privacy.common_levels(rows["unit"], rows["patient_id"]), each or "{}"
        quartiles = np.quantile(rows["value"].to_numpy(), [0.25, 0.5, 0.75]).tolist()
        units.append(_Unit(name, tuple(quartiles), privacy.Count.of(rows["patient_id"]).is_group))
    return sorted(units, key=lambda unit: not unit.is_of_a_group)


def _grouped(units: list[_Unit], plain: LabTest) -> list[LabTest]:
    """A unit that does not convert, but whose values are spread just as another's are, is a second label for that."""
    analyte = analyte_of(plain.analyte)
    other_labels: dict[_Unit, list[str]] = {}
    for unit in units:
        names = (name for first, others in other_labels.items() for name in (first.name, *others))
        if any(conversion(unit.name, name, analyte) for name in names):
            continue
        if twin := next((first for first in other_labels if _are_one_scale(unit, first)), None):
            other_labels[twin].append(unit.name)
        else:
            other_labels[unit] = []
    return [replace(plain, unit=first.name, other_units=tuple(others)) for first, others in other_labels.items()]


def _are_one_scale(one: _Unit, other: _Unit) -> bool:
    pairs = zip(one.quartiles, other.quartiles, strict=True)
    are_spread_alike = one.median != 0 and all(are_alike(*pair, within=SAME_QUARTILES) for pair in pairs)
    return one.is_of_a_group and other.is_of_a_group and are_spread_alike


def _unit_of(bare: pl.DataFrame, units: list[_Unit], plain: LabTest) -> str | None:
    """The unit whose values are like these, or else a customary one that would make them so."""
    median, analyte = float(np.median(bare["value"].to_numpy())), analyte_of(plain.analyte)
    levels = levels_of(plain.label, plain.code)
    nameable = [unit for unit in units if unit.is_of_a_group or conversion(unit.name, units[0].name, analyte)]
    alike = [unit.name for unit in nameable if are_alike(unit.median, median)]
    proven = [
        customary
        for customary in (levels.units.split() if levels else ())
        if any(factor_proves(median, customary, unit.median, unit.name, analyte) for unit in nameable)
    ]
    return next(iter(alike + proven), None)


def _only_scale(units: list[_Unit], analyte: Analyte | None) -> str | None:
    """Where no value lacked a unit: the one that all had, if there is one."""
    ways = [conversion(unit.name, units[0].name, analyte) for unit in units]
    return units[0].name if units and all(way and math.isclose(way.factor, 1) for way in ways) else None


def _with_range(tests: list[LabTest], bare: BareRange, plain: LabTest) -> list[LabTest]:
    """The range joins the test that its unit converts to, or else is a test of its own."""
    for number, test in enumerate(tests):
        if bare.unit and test.way_from(bare.unit):
            return [*tests[:number], replace(test, bare_ranges=(*test.bare_ranges, bare)), *tests[number + 1 :]]
    return [*tests, replace(plain, unit=bare.unit, bare_ranges=(bare,))]
