"""Measures of whole curves, as the S-MTLR paper takes them from SurvivalEVAL."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from readmit.core.arrays import CENSORED, Array, Outcome, ratio
from readmit.core.curves import Curves
from readmit.metrics.discrimination import concordance


def extended_median(curves: Curves) -> Array:
    """The median day of readmission. A curve that ends short of it goes on along the line from its start."""
    median = curves.median()
    return np.where(np.isnan(median), ratio(curves.times[-1] / 2, curves.incidence[0, :, -1], np.inf), median)


def concordance_median(time: ArrayLike, event: ArrayLike, curves: Curves) -> float:
    """Harrell's C, ranking by the extended median."""
    return concordance(time, event, -extended_median(curves))


def mae_po(time: ArrayLike, event: ArrayLike, curves: Curves, train_time: ArrayLike, train_event: ArrayLike) -> float:
    """The L1 loss of the median time to any first event, with pseudo-observations (Qi et al. 2023).

    A censored row's time is what it adds to the training rows' Kaplan-Meier mean, and its weight is the share
    of them that had an event by its censoring.
    """
    time, event = Outcome.of(time, event)
    train = Outcome.of(train_time, train_event)
    rows, ended = len(train.time), train.event != CENSORED
    if not ended.any():
        return np.nan
    times = np.union1d(train.time[ended], [0, train.time.max()])
    events = np.bincount(np.searchsorted(times, train.time[ended]), minlength=len(times))
    at_risk = rows - np.searchsorted(np.sort(train.time), times)
    free, free_with_one_more = np.cumprod(1 - events / at_risk), np.cumprod(1 - events / (at_risk + 1))

    # One more row, censored at knot k, gives the second curve up to k, and from there the first one's shape.
    share = np.diff(times, prepend=0) / 2 + np.diff(times, append=times[-1]) / 2
    lift = ratio(free_with_one_more, free, otherwise=0)
    areas = np.cumsum(share * free_with_one_more) + lift * (share @ free - np.cumsum(share * free))
    ends = np.r_[lift[:-1] * free[-1], free_with_one_more[-1]]

    def tail(end: Array, start: Array) -> Array:
        """The area under a curve that ends at `start`, on along the line from (0, 1) down to zero."""
        return ratio(end**2 * start, 2 * (1 - end), otherwise=0)

    knot, censored = np.searchsorted(times, time, side="right") - 1, event == CENSORED
    beyond = np.maximum(time - times[-1], 0)
    mean_with = areas[knot] + beyond * ends[knot] + tail(ends[knot], times[-1] + beyond)
    pseudo = (rows + 1) * mean_with - rows * (share @ free + tail(free[-1], times[-1]))
    error = np.abs(np.where(censored, pseudo, time) - extended_median(curves.first_event()))
    weight = np.where(censored, np.minimum((1 - free[knot]) * (1 + ratio(beyond, times[-1], otherwise=0)), 1), 1)
    return float(ratio(error @ weight, weight.sum())) if np.isfinite(error).all() else np.nan


def d_calibration_p(time: ArrayLike, event: ArrayLike, curves: Curves, bins: int = 10) -> float:
    """D-calibration (Haider et al. 2020): each row's own curve, read at its event, should be uniform on 0 to 1.

    A censored row is spread evenly over the values that its curve had yet to take. A small p means a poor fit.
    """
    time, event = Outcome.of(time, event)
    free = 1 - curves.first_event().risk_each(np.minimum(time, curves.times[-1]))
    ended = (event != CENSORED) & (time <= curves.times[-1])
    if not ended.any():
        return np.nan
    edges = np.linspace(0, 1, bins + 1)
    counts = np.histogram(free[ended].clip(0, 1), edges)[0].astype(float)
    left = np.maximum(free[~ended], 1e-12)
    counts += np.diff([np.minimum(edge / left, 1).sum() for edge in edges])
    return float(stats.chi2.sf(((counts - counts.mean()) ** 2).sum() / counts.mean(), bins - 1))


def paired_t_test(first: ArrayLike, second: ArrayLike) -> float:
    """The two-sided p for two models' scores on the same folds."""
    difference = np.asarray(first, dtype=float) - np.asarray(second, dtype=float)
    difference = difference[~np.isnan(difference)]
    if len(difference) < 2 or np.ptp(difference) < 1e-12:
        return np.nan
    return float(stats.ttest_1samp(difference, 0).pvalue)
