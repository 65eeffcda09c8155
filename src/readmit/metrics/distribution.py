"""Measures of whole curves, as the S-MTLR paper takes them from SurvivalEVAL."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from readmit.core.arrays import CENSORED, Array, Outcome, ratio
from readmit.core.curves import Curves
from readmit.metrics.discrimination import concordance


def extended_median(curves: Curves) -> Array:
    """The median day of readmission. A curve that ends short of 50% goes on along the line from its start."""
    median = curves.median()
    last_risk = curves.incidence[0, :, -1]
    along_the_line = ratio(curves.times[-1] / 2, last_risk, otherwise=np.inf)
    return np.where(np.isnan(median), along_the_line, median)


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
    if (train.event == CENSORED).all():
        return np.nan
    pseudo_time, pseudo_weight = _pseudo_observations(time, train)
    censored = event == CENSORED
    error = np.abs(np.where(censored, pseudo_time, time) - extended_median(curves.first_event()))
    weight = np.where(censored, pseudo_weight, 1)
    return float(ratio(error @ weight, weight.sum())) if np.isfinite(error).all() else np.nan


def _pseudo_observations(time: Array, train: Outcome) -> tuple[Array, Array]:
    """Returns the jackknife's time, and its weight, for one more training row that is censored at each `time`."""
    rows, ended = len(train.time), train.event != CENSORED
    knots = np.union1d(train.time[ended], [0, train.time.max()])
    events = np.bincount(np.searchsorted(knots, train.time[ended]), minlength=len(knots))
    at_risk = rows - np.searchsorted(np.sort(train.time), knots)
    survival = np.cumprod(1 - events / at_risk)
    trapezoid = np.diff(knots, prepend=0) / 2 + np.diff(knots, append=knots[-1]) / 2
    area = trapezoid @ survival
    mean = area + _tail_area(survival[-1], knots[-1])

    # One more row, censored at knot k, gives the `raised` curve up to k, and from there the shape of the original.
    raised = np.cumprod(1 - events / (at_risk + 1))
    scale = ratio(raised, survival, otherwise=0)
    area_by_knot = np.cumsum(trapezoid * raised) + scale * (area - np.cumsum(trapezoid * survival))
    end_by_knot = np.r_[scale[:-1] * survival[-1], raised[-1]]

    knot = np.searchsorted(knots, time, side="right") - 1
    end, days_beyond = end_by_knot[knot], np.maximum(time - knots[-1], 0)
    mean_with_row = area_by_knot[knot] + days_beyond * end + _tail_area(end, knots[-1] + days_beyond)
    pseudo_time = (rows + 1) * mean_with_row - rows * mean
    share_ended = (1 - survival[knot]) * (1 + ratio(days_beyond, knots[-1], otherwise=0))
    return pseudo_time, np.minimum(share_ended, 1)


def _tail_area(survival: Array, day: Array) -> Array:
    """Returns the area that a curve gains if it goes on from its last point to zero, along the line from (0, 1)."""
    return ratio(survival**2 * day, 2 * (1 - survival), otherwise=0)


def d_calibration_p(time: ArrayLike, event: ArrayLike, curves: Curves, bins: int = 10) -> float:
    """D-calibration (Haider et al. 2020): each row's own curve, read at its event, should be uniform on 0 to 1.

    A censored row is spread evenly over the values that its curve had yet to take. A small p means a poor fit.
    """
    time, event = Outcome.of(time, event)
    survival = 1 - curves.first_event().risk_each(np.minimum(time, curves.times[-1]))
    ended = (event != CENSORED) & (time <= curves.times[-1])
    if not ended.any():
        return np.nan
    edges = np.linspace(0, 1, bins + 1)
    events_in_bin, _ = np.histogram(survival[ended].clip(0, 1), edges)
    at_censoring = np.maximum(survival[~ended], 1e-12)
    censored_below_edge = [np.minimum(edge / at_censoring, 1).sum() for edge in edges]
    counts = events_in_bin + np.diff(censored_below_edge)
    return float(stats.chisquare(counts).pvalue)


def paired_t_test(first: ArrayLike, second: ArrayLike) -> float:
    """The two-sided p for two models' scores on the same folds."""
    difference = np.asarray(first, dtype=float) - np.asarray(second, dtype=float)
    difference = difference[~np.isnan(difference)]
    if len(difference) < 2 or np.ptp(difference) < 1e-12:
        return np.nan
    return float(stats.ttest_1samp(difference, 0).pvalue)
