"""How far predicted risks lie from what happened, and what acting on them would be worth."""

from dataclasses import replace

import numba
import numpy as np
from numpy.typing import ArrayLike

from readmit.core.arrays import CENSORED, READMITTED, Array, Outcome, ratio
from readmit.core.curves import Curves
from readmit.metrics.population import Statistic, Status, at_horizon, checked, incidence_and_variance, still_followed

IBS_POINTS = 101
BLOCK_ROWS = 1024  # So many rows' risks at every point stay in the processor's cache.


def brier(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30) -> float:
    """The mean squared error of the risk at the horizon, weighted for censoring (Graf et al. 1999).

    Examples:
        >>> round(brier([5, 20, 30, 30], [1, 1, 0, 0], [0.8, 0.4, 0.2, 0.1], horizon=30), 4)
        0.1125
    """
    return at_horizon(brier_of, time, event, risk, horizon)


def ibs(time: ArrayLike, event: ArrayLike, curves: Curves, until: float) -> float:
    """The Brier score averaged from day 0 to `until`, by the trapezoid rule on 101 even points."""
    return float(integrated_errors(Outcome.of(time, event), curves, until).mean())


def brier_of(status: Status, risk: Array) -> Statistic:
    return mean_of((status.case - risk) ** 2, status.weight)


def mean_of(values: Array, weight: Array | float = 1.0) -> Statistic:
    both = np.array(np.broadcast_arrays(values * weight, weight), float)
    return lambda counts: ratio(*(both @ counts))


def integrated_errors(outcome: Outcome, curves: Curves, until: float) -> Array:
    """Each row's share of the IBS. NaN when censoring leaves nobody to stand for `until`."""
    time, event = outcome
    if len(curves) != len(time):
        raise ValueError("There must be one curve for each row.")
    days, followed = np.linspace(0, until, IBS_POINTS), still_followed(outcome)
    if followed(until) == 0:
        return np.full(len(time), np.nan)
    share = np.r_[0.5, np.ones(IBS_POINTS - 2), 0.5] / (IBS_POINTS - 1)
    before, after = 1 / followed(days), ratio(event != CENSORED, followed(time), otherwise=0)
    errors = np.empty(len(time))
    for start in range(0, len(time), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        risk = replace(curves, incidence=curves.incidence[:, rows]).risk(days)
        errors[rows] = _errors(time[rows], event[rows] == READMITTED, risk, days, share, before, after[rows])
    return errors


@numba.njit(cache=True, nogil=True)
def _errors(time: Array, back: Array, risk: Array, days: Array, share: Array, before: Array, after: Array) -> Array:
    errors = np.zeros(len(time))
    for i in range(len(time)):
        for j, day in enumerate(days):
            case = back[i] and time[i] <= day
            errors[i] += share[j] * (before[j] if day <= time[i] else after[i]) * (case - risk[i, j]) ** 2
    return errors


def net_benefit(
    time: ArrayLike, event: ArrayLike, risk: ArrayLike, thresholds: ArrayLike, horizon: float = 30
) -> Array:
    """Cases found per row, less false alarms at the threshold's odds, when all at or above it are flagged.

    Censoring is met by the Aalen-Johansen estimate among the flagged (Vickers et al. 2008).
    """
    outcome, risk = checked(time, event, risk)

    def benefit(threshold: float) -> float:
        flagged = risk >= threshold
        if not flagged.any():
            return 0.0
        rate = incidence_and_variance(outcome.take(flagged), horizon)[0]
        return float(flagged.mean() * (rate - (1 - rate) * threshold / (1 - threshold)))

    return np.array([benefit(threshold) for threshold in np.atleast_1d(thresholds)])


def top_share(risk: Array, share: float) -> Array:
    """1 for rows in the top `share` by risk, and 0 for the rest. Rows tied at the line share what is left."""
    line = np.quantile(risk, 1 - share, method="lower")
    above, tied = risk > line, risk == line
    return above + tied * ratio(share * len(risk) - above.sum(), tied.sum()).clip(0, 1)
