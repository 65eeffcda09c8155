"""How far predicted risks lie from what happened, and what acting on them would be worth."""

from dataclasses import replace

import numba
import numpy as np
from numpy.typing import ArrayLike

from readmit.core.arrays import CENSORED, READMITTED, Array, Outcome, ratio
from readmit.core.curves import Curves
from readmit.metrics.population import (
    Statistic,
    Status,
    at_horizon,
    censoring_survival,
    checked,
    incidence_and_variance,
    probabilities,
)

IBS_POINTS = 101
BLOCK_ROWS = 1024  # So many rows' risks at every point stay in the processor's cache.


def brier(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30) -> float:
    """The mean squared error of the risk at the horizon, weighted for censoring (Graf et al. 1999).

    Examples:
        >>> round(brier([5, 20, 30, 30], [1, 1, 0, 0], [0.8, 0.4, 0.2, 0.1], horizon=30), 4)
        0.1125
    """
    return at_horizon(brier_of, time, event, probabilities(risk), horizon)


def ibs(time: ArrayLike, event: ArrayLike, curves: Curves, until: float) -> float:
    """The Brier score averaged from day 0 to `until`, by the trapezoid rule on 101 even points."""
    return float(integrated_errors(Outcome.of(time, event), curves, until).mean())


def brier_of(status: Status, risk: Array) -> Statistic:
    return mean_of((status.case - risk) ** 2, status.weight)


def mean_of(values: Array, weight: Array | float = 1.0) -> Statistic:
    """Returns the weighted mean of these values, as a `Statistic`."""
    terms = np.array(np.broadcast_arrays(values * weight, weight), float)

    def mean(counts: Array) -> Array:
        weighted_sum, total_weight = terms @ counts
        return ratio(weighted_sum, total_weight)

    return mean


def integrated_errors(outcome: Outcome, curves: Curves, until: float) -> Array:
    """Returns each row's weighted squared error, averaged over time. Their mean is the IBS.

    They are NaN when censoring leaves nobody to stand for `until`.
    """
    time, event = outcome
    if len(curves) != len(time):
        raise ValueError("There must be one curve for each row.")
    uncensored = censoring_survival(outcome)
    if uncensored(until) == 0:
        return np.full(len(time), np.nan)
    days = np.linspace(0, until, IBS_POINTS)
    trapezoid = np.r_[0.5, np.ones(IBS_POINTS - 2), 0.5] / (IBS_POINTS - 1)
    # A row has the day's weight while it is followed, and then its own, which is 0 if it was censored.
    day_weight = 1 / uncensored(days)
    own_weight = ratio(event != CENSORED, uncensored(time), otherwise=0)
    errors = np.empty(len(time))
    for start in range(0, len(time), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        reach = None if curves.reach is None else curves.reach[rows]
        risk = replace(curves, incidence=curves.incidence[:, rows], reach=reach).risk(days)
        readmitted = event[rows] == READMITTED
        errors[rows] = _errors(time[rows], readmitted, risk, days, trapezoid, day_weight, own_weight[rows])
    return errors


@numba.njit(cache=True, nogil=True)
def _errors(
    time: Array, readmitted: Array, risk: Array, days: Array, trapezoid: Array, day_weight: Array, own_weight: Array
) -> Array:
    errors = np.zeros(len(time))
    for i in range(len(time)):
        for j, day in enumerate(days):
            case = readmitted[i] and time[i] <= day
            weight = day_weight[j] if day <= time[i] else own_weight[i]
            errors[i] += trapezoid[j] * weight * (case - risk[i, j]) ** 2
    return errors


def net_benefit(
    time: ArrayLike, event: ArrayLike, risk: ArrayLike, thresholds: ArrayLike, horizon: float = 30
) -> Array:
    """Cases found per row, less false alarms at the threshold's odds, when all at or above it are flagged.

    To allow for censoring, the share of cases among the flagged is Aalen-Johansen's (Vickers et al. 2008).
    """
    outcome, risk = checked(time, event, probabilities(risk))
    thresholds = probabilities(thresholds)

    def benefit(threshold: float) -> float:
        flagged = risk >= threshold
        if not flagged.any():
            return 0.0
        rate, _ = incidence_and_variance(outcome.take(flagged), horizon)
        return float(flagged.mean() * (rate - (1 - rate) * threshold / (1 - threshold)))

    return np.array([benefit(threshold) for threshold in np.atleast_1d(thresholds)])


def top_share(risk: Array, share: float) -> Array:
    """Returns 1 for rows in the top `share` by risk, and 0 for the rest. Rows tied at the line share what is left."""
    line = np.quantile(risk, 1 - share, method="lower")
    above, tied = risk > line, risk == line
    places_left = share * len(risk) - above.sum()
    return above + tied * ratio(places_left, tied.sum()).clip(0, 1)
