"""Whether the predicted percentages come true."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from readmit.core.arrays import Array, ratio
from readmit.metrics.accuracy import mean_of
from readmit.metrics.population import (
    Statistic,
    Status,
    at_horizon,
    checked,
    incidence_and_variance,
    not_estimable,
    probabilities,
)

NEWTON_STEPS = 100
LARGEST_STEP = 5
"""The most that one of Newton's steps may change any row's log odds."""


def calibration_slope(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30) -> float:
    """The slope of a censoring-weighted logistic regression on the logit of the risk. Under 1: too extreme."""
    return at_horizon(calibration_slope_of, time, event, probabilities(risk), horizon)


def observed_expected(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30) -> float:
    """The observed cumulative incidence at the horizon over the mean predicted risk. Under 1: risks too high."""
    return at_horizon(observed_expected_of, time, event, probabilities(risk), horizon)


def one_calibration_p(
    time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30, groups: int = 10
) -> float:
    """1-calibration: the Greenwood-Nam-D'Agostino test over groups by risk. A small p means a poor fit.

    Equal risks share a group, and there are fewer groups if one of them would have no case or no control.
    """
    outcome, risk = checked(time, event, probabilities(risk))
    highest_first = np.sort(risk)[::-1]
    for count in range(min(groups, len(risk)), 0, -1):
        members = _groups_by_risk(risk, highest_first, count)
        observed, variance = np.transpose([incidence_and_variance(outcome.take(rows), horizon) for rows in members])
        if (variance > 1e-15).all():
            expected = [risk[rows].mean() for rows in members]
            chi_squared = ((observed - expected) ** 2 / variance).sum()
            return float(stats.chi2.sf(chi_squared, df=len(members)))
    return np.nan


def _groups_by_risk(risk: Array, highest_first: Array, count: int) -> list[Array]:
    """Returns the rows of so many groups of about one size. Equal risks share a group, so there may be fewer."""
    lowest_of_each = np.array([part[-1] for part in np.array_split(highest_first, count)])
    group = np.searchsorted(-lowest_of_each, -risk)
    return [np.flatnonzero(group == each) for each in np.unique(group)]


def observed_expected_of(status: Status, risk: Array) -> Statistic:
    observed, expected = mean_of(status.case, status.weight), mean_of(risk)
    return lambda counts: ratio(observed(counts), expected(counts))


def calibration_slope_of(status: Status, risk: Array) -> Statistic:
    known = status.weight > 0
    log_odds = special.logit(np.clip(risk[known], 1e-9, 1 - 1e-9))
    case = status.case[known]
    if not _overlap(log_odds[case], log_odds[~case]):  # Then the likelihood has no maximum.
        return not_estimable
    influence = np.zeros(len(risk))
    slope, influence[known] = _logistic_slope(log_odds, case, status.weight[known])
    # A resample's slope is one Newton step from the full sample's.
    return lambda counts: slope + influence @ counts


def _overlap(cases: Array, controls: Array) -> bool:
    """Whether some case is below some control, and some case is above some control."""
    return len(cases) > 0 and len(controls) > 0 and cases.min() < controls.max() and cases.max() > controls.min()


def _logistic_slope(x: Array, case: Array, weight: Array) -> tuple[float, Array]:
    """Fits a weighted logistic regression by Newton's method. Returns the slope, and each row's influence on it."""
    design = np.stack([np.ones(len(x)), x - x.mean()])
    coefficients = np.array([special.logit(np.average(case, weights=weight)), 0])
    for _ in range(NEWTON_STEPS):
        fitted = special.expit(coefficients @ design)
        gradients = design * weight * (case - fitted)
        information = (design * weight * fitted * (1 - fitted)) @ design.T
        covariance = np.linalg.pinv(information)
        step = covariance @ gradients.sum(axis=1)
        if np.abs(step).max() < 1e-9:
            break
        largest_change = np.abs(step @ design).max()
        coefficients += step / max(1, largest_change / LARGEST_STEP)
    return coefficients[1], (covariance @ gradients)[1]
