"""Whether the predicted percentages come true."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from readmit.core.arrays import Array, ratio
from readmit.metrics.accuracy import mean_of
from readmit.metrics.population import Statistic, Status, at_horizon, checked, incidence_and_variance, not_estimable


def calibration_slope(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30) -> float:
    """The slope of a censoring-weighted logistic regression on the logit of the risk. Under 1: too extreme."""
    return at_horizon(calibration_slope_of, time, event, risk, horizon)


def observed_expected(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30) -> float:
    """The observed cumulative incidence at the horizon over the mean predicted risk. Under 1: risks too high."""
    return at_horizon(observed_expected_of, time, event, risk, horizon)


def one_calibration_p(
    time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30, groups: int = 10
) -> float:
    """1-calibration: the Greenwood-Nam-D'Agostino test over groups by risk. A small p means a poor fit.

    Equal risks share a group, and there are fewer groups if one of them would have no case or no control.
    """
    outcome, risk = checked(time, event, risk)
    falling = np.sort(-risk)
    for count in range(min(groups, len(risk)), 0, -1):
        group = np.searchsorted([part[-1] for part in np.array_split(falling, count)], -risk)
        members = [np.flatnonzero(group == each) for each in np.unique(group)]
        observed, variance = np.transpose([incidence_and_variance(outcome.take(rows), horizon) for rows in members])
        if (variance > 1e-15).all():
            expected = [risk[rows].mean() for rows in members]
            return float(stats.chi2.sf(((observed - expected) ** 2 / variance).sum(), len(members)))
    return np.nan


def observed_expected_of(status: Status, risk: Array) -> Statistic:
    observed, expected = mean_of(*status), mean_of(risk)
    return lambda counts: ratio(observed(counts), expected(counts))


def calibration_slope_of(status: Status, risk: Array) -> Statistic:
    known = status.weight > 0
    score, case, weight = logit(risk[known]), status.case[known], status.weight[known]
    # Where the risks separate cases from controls, or do not vary, the likelihood has no maximum.
    if case.all() or not case.any():
        return not_estimable
    if score[case].min() >= score[~case].max() or score[case].max() <= score[~case].min():
        return not_estimable
    design = np.stack([np.ones(len(score)), score - score.mean()])
    line = np.array([special.logit(np.average(case, weights=weight)), 0])
    for _ in range(100):
        fitted = special.expit(line @ design)
        pull, curvature = design * weight * (case - fitted), design * weight * fitted * (1 - fitted)
        step = np.linalg.pinv(curvature @ design.T) @ pull.sum(axis=1)
        if np.abs(step).max() < 1e-9:
            break
        line += step / max(1, np.abs(step @ design).max() / 5)
    # A resample's slope is one Newton step from the full sample's.
    influence = np.zeros(len(risk))
    influence[known] = (np.linalg.pinv(curvature @ design.T) @ pull)[1]
    return lambda counts: line[1] + influence @ counts


def logit(risk: Array) -> Array:
    return special.logit(np.clip(risk, 1e-9, 1 - 1e-9))
