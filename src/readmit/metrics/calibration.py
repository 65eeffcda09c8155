"""Whether the predicted percentages come true."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from readmit.arrays import Array, ratio
from readmit.metrics.population import Statistic, Status, at_horizon


def calibration_slope(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30) -> float:
    """The slope of a censoring-weighted logistic regression on the logit of the risk. Under 1: too extreme."""
    return at_horizon(calibration_slope_of, time, event, risk, horizon)


def observed_expected(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30) -> float:
    """The observed cumulative incidence at the horizon over the mean predicted risk. Under 1: risks too high."""
    return at_horizon(observed_expected_of, time, event, risk, horizon)


def observed_expected_of(status: Status, risk: Array) -> Statistic:
    cases = status.case * status.weight

    def statistic(counts: Array) -> float:
        observed = ratio((counts * cases).sum(), (counts * status.weight).sum())
        return float(ratio(observed * counts.sum(), (counts * risk).sum()))

    return statistic


def calibration_slope_of(status: Status, risk: Array) -> Statistic:
    known = status.weight > 0
    score, case, weight = logit(risk[known]), status.case[known], status.weight[known]
    # Where the risks separate cases from controls, or do not vary, the likelihood has no maximum.
    if case.all() or not case.any():
        return lambda counts: np.nan
    if score[case].min() >= score[~case].max() or score[case].max() <= score[~case].min():
        return lambda counts: np.nan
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
    influence = (np.linalg.pinv(curvature @ design.T) @ pull)[1]
    return lambda counts: float(line[1] + (influence * counts[known]).sum())


def logit(risk: Array) -> Array:
    return special.logit(np.clip(risk, 1e-9, 1 - 1e-9))
