"""Columns that a model goes without: summaries of tests that say nothing, and whatever too few patients have."""

import numba
import numpy as np
import polars as pl
from scipy import special

from readmit.core import privacy
from readmit.core.arrays import Array, Outcome
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs
from readmit.models.hazards import RiskSets, newton

FALSE_DISCOVERIES = 0.05
CUTS = (0.05, 0.25, 0.5, 0.75, 0.95)
LEAST_EXPECTED = 5
FADED_AWAY = 0.05
"""A fading count that is smaller than this does not count as a value."""


def uninformative(inputs: Inputs, outcome: Outcome, until: float) -> list[str]:
    """Returns the columns of measurements that add nothing to the other features, for readmissions up to that day.

    Forty tests give hundreds. Each is cut into groups, with the blanks as one, so that a risk on both sides of normal
    counts too. A log-rank test compares the groups' readmissions with those that a Cox model of the other features
    expects. Benjamini and Hochberg's rule then picks among the tests.
    """
    names = inputs.measurement_columns
    if not names:
        return []
    case = outcome.cases(until)
    expected = _expected(inputs.drop(names), outcome.time, case)
    p = np.array([_log_rank_p(_groups(inputs.table[name]), case, expected) for name in names])
    rising = np.sort(p)
    threshold = rising[rising <= FALSE_DISCOVERIES * np.arange(1, len(p) + 1) / len(p)].max(initial=-1)
    return [name for name, value in zip(names, p, strict=True) if value > threshold]


def _expected(inputs: Inputs, time: Array, case: Array) -> Array:
    """Returns the events that a Cox model of these features expects of each row."""
    X = Encoding.fit(inputs, robust=True).scaled(inputs.table)
    sets = RiskSets(time, case)
    weights, _ = newton(X, sets, ridge=X.shape[1])
    _, expected = sets.loss(X @ weights)
    return expected


def _groups(column: pl.Series) -> Array:
    if not column.dtype.is_numeric():
        return column.rank("dense").fill_null(0).to_numpy()
    values = column.to_numpy()
    known = np.isfinite(values)
    cuts = np.quantile(values[known], CUTS) if known.any() else np.zeros(0)
    # Values on a cut are a group of their own: many may share one, such as a limit of detection.
    return np.where(known, 1 + np.searchsorted(cuts, values, "left") + np.searchsorted(cuts, values, "right"), 0)


def _log_rank_p(group: Array, case: Array, expected: Array) -> float:
    observed, expected = np.bincount(group, case), np.bincount(group, expected)
    is_large = expected >= LEAST_EXPECTED
    if is_large.sum() < 2:
        return 1.0
    chi_square = ((observed - expected)[is_large] ** 2 / expected[is_large]).sum()
    return float(special.chdtrc(is_large.sum() - 1, chi_square))


def clear_rare_columns(X: Array, patient: Array) -> None:
    """Sets to zero, in place, each column that only a few patients have. Its mean or weight would describe them."""
    patients = _patients_with_a_value(X, np.argsort(patient, kind="stable"), patient, FADED_AWAY)
    X *= privacy.are_groups(patients)


@numba.njit(cache=True, nogil=True)
def _patients_with_a_value(X: Array, by_patient: Array, patient: Array, least: float) -> Array:
    counts, last = np.zeros(X.shape[1], np.int32), np.full(X.shape[1], -1, np.int32)
    for row in by_patient:
        whose = np.int32(patient[row])
        for column in range(X.shape[1]):
            has_a_value = abs(X[row, column]) > least
            counts[column] += has_a_value & (last[column] != whose)
            last[column] = whose if has_a_value else last[column]
    return counts
