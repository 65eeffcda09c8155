"""What the sizes of a test's values show: two scales that no unit tells apart, and the bounds of the possible."""

import math
from itertools import permutations

import numpy as np
import polars as pl

from readmit.codes.lab.analytes import Analyte, analyte_of
from readmit.codes.lab.ranges import Levels, Range, greatest_rise, levels_of
from readmit.codes.lab.units import conversion
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.features.spec import BareRange, LabTest

SAME_SCALE = 1.25
"""Values are on one scale if their medians are within this factor."""
LEAST_FACTOR = 2
"""Two units that differ by less than this factor cannot be told from another mix of patients."""
LEAST_TO_PROVE = 5
"""Each of two peaks in customary units needs so many values."""
LEAST_UNKNOWN_FACTOR, MOST_UNKNOWN_FACTOR = 3, 1500
"""Two peaks can be two unknown units if their medians differ by a factor between these."""
WIDEST_SPREAD = 1 / 6
"""On a log scale, the interquartile range of such a peak is at most this share of the distance between the two."""
SAME_SPREAD = 2
"""The interquartile ranges of the two peaks are within this factor of each other."""
FAR_BEYOND = 100
"""A value of a little-known test is possible up to at least so many times the 99th percentile."""
MARKERS = (999.0, 9999.0)
"""Some laboratories write these in place of a result."""


def are_alike(one: float, other: float, within: float = SAME_SCALE) -> bool:
    return one == other or (one * other > 0 and 1 / within < one / other < within)


def factor_proves(median: float, unit: str, other_median: float, other_unit: str, analyte: Analyte | None) -> bool:
    """Whether converting one median gives the other. The larger the factor, the more the patients may differ."""
    to_unit = conversion(unit, other_unit, analyte)
    if to_unit is None:
        return False
    factor = max(to_unit.factor, 1 / to_unit.factor)
    if factor < LEAST_FACTOR and not to_unit.offset:
        return False
    return are_alike(to_unit.of(median), other_median, within=float(np.clip(factor**0.25, SAME_SCALE, 2)))


def two_scales(numbers: pl.DataFrame, test: LabTest) -> tuple[BareRange, ...]:
    """Returns the lower and the upper range of these values, or nothing if they are on one scale."""
    positive = numbers.filter(pl.col("value") > 0)
    values, patient = positive["value"].to_numpy().astype(float), positive["patient_id"].to_numpy()
    if not privacy.is_group(patient):
        return ()
    levels = levels_of(test.label, test.code)
    proven = _in_customary_units(values, levels, analyte_of(test.analyte)) if levels else ()
    has_no_ceiling = greatest_rise(test.label) > 1
    return proven or (() if has_no_ceiling else _in_unknown_units(values, patient))


def _in_customary_units(values: Array, levels: Levels, analyte: Analyte | None) -> tuple[BareRange, ...]:
    """Looks for two peaks, each at the usual level in one of the test's units, and as far apart as those units."""
    for low_unit, high_unit in permutations(levels.units.split(), 2):
        low_range = _in_unit(levels.usual, levels, low_unit, analyte)
        high_range = _in_unit(levels.usual, levels, high_unit, analyte)
        cut = _rounded(math.sqrt(low_range[1] * high_range[0]), digits=2)
        lower, upper = values[values < cut], values[values >= cut]
        if low_range > high_range or min(len(lower), len(upper)) < LEAST_TO_PROVE:
            continue
        low, high = float(np.median(lower)), float(np.median(upper))
        are_usual = _is_within(low, low_range) and _is_within(high, high_range)
        if are_usual and factor_proves(low, low_unit, high, high_unit, analyte) and _has_valley(values, low, high):
            return BareRange(None, cut, low_unit), BareRange(cut, None, high_unit)
    return ()


def _in_unknown_units(values: Array, patient: Array) -> tuple[BareRange, ...]:
    """Looks for two narrow peaks of one shape, far apart. The well and the ill make peaks of different shapes."""
    cut = math.sqrt(np.prod(np.quantile(values, [0.01, 0.99])))
    is_lower = values < cut
    if not (privacy.is_group(patient[is_lower]) and privacy.is_group(patient[~is_lower])):
        return ()
    lower, upper = values[is_lower], values[~is_lower]
    low, high = float(np.median(lower)), float(np.median(upper))
    narrower, wider = sorted([_log_spread(lower), _log_spread(upper)])
    are_far_apart = LEAST_UNKNOWN_FACTOR < high / low < MOST_UNKNOWN_FACTOR
    are_narrow = wider < WIDEST_SPREAD * math.log(high / low)
    have_one_shape = wider < SAME_SPREAD * narrower
    if not (are_far_apart and are_narrow and have_one_shape and _has_valley(values, low, high)):
        return ()
    cut = _rounded(math.sqrt(low * high), digits=2)
    return BareRange(None, cut), BareRange(cut, None)


def _log_spread(values: Array) -> float:
    """The interquartile range on a log scale."""
    return float(np.ptp(np.log(np.quantile(values, [0.25, 0.75]))))


def _has_valley(values: Array, low: float, high: float) -> bool:
    """Whether far fewer values lie midway than around either peak. That is not so in a long tail."""
    position = np.log(values / low) / math.log(high / low)
    at_low, midway, at_high = (np.sum(np.abs(position - centre) < 1 / 6) for centre in (0, 0.5, 1))
    return bool(midway < min(at_low, at_high) / 2)


def possible_range(test: LabTest, numbers: pl.DataFrame) -> Range | None:
    """Returns the known bounds of a well-known test, or else round ones far beyond what any group of patients has."""
    if not privacy.Count.of(numbers["patient_id"]).is_group:
        return None
    levels = levels_of(test.label, test.code)
    known = levels and _known_bounds(test, levels, float(np.median(numbers["value"].to_numpy())))
    return known or _bounds_from_sizes(test, numbers)


def _known_bounds(test: LabTest, levels: Levels, median: float) -> Range | None:
    """Returns the published bounds in the test's own unit, or None if its median falls outside them.

    For a test without a unit, the bounds are wide enough for every unit in which its median would be usual.
    """
    analyte, customary = analyte_of(test.analyte), levels.units.split()
    if test.unit:
        if not conversion(customary[0], test.unit, analyte):
            return None
        bounds = _in_unit(levels.possible, levels, test.unit, analyte)
        return bounds if _is_within(median, bounds) else None
    likely = [unit for unit in customary if _is_within(median, _in_unit(levels.usual, levels, unit, analyte))]
    ends = [end for unit in likely for end in _in_unit(levels.possible, levels, unit, analyte)]
    return (min(ends), max(ends)) if ends else None


def _bounds_from_sizes(test: LabTest, numbers: pl.DataFrame) -> Range | None:
    """Sets bounds from the values. The longer the tail that groups of patients show, the further one may go."""
    rows = numbers.with_columns(pl.col("value").abs()).filter(pl.col("value") > 0, ~pl.col("value").is_in(MARKERS))
    if not privacy.Count.of(rows["patient_id"]).is_group:
        return None
    median, high = np.quantile(rows["value"].to_numpy().astype(float), [0.5, 0.99])
    span = privacy.span(rows["value"], rows["patient_id"])
    high = min(high, span[1]) if span else median
    beyond_the_tail = high * max(FAR_BEYOND, high / median)
    in_grave_illness = median * greatest_rise(test.label)
    bound = _rounded(max(beyond_the_tail, in_grave_illness), digits=1)
    return -bound, bound


def _in_unit(ends: Range, levels: Levels, unit: str, analyte: Analyte | None) -> Range:
    """Converts a range from the first of the levels' units to this one."""
    to_unit = conversion(levels.units.split()[0], unit, analyte)
    assert to_unit
    return _rounded(to_unit.of(ends[0]), digits=3), _rounded(to_unit.of(ends[1]), digits=3)


def _is_within(value: float, ends: Range) -> bool:
    return ends[0] <= value <= ends[1]


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")
