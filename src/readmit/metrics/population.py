"""What the outcomes alone say: the population's curve, and the weights that make up for censoring."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from readmit.core.arrays import CENSORED, READMITTED, Array, Outcome, ratio
from readmit.core.curves import Curves

Statistic = Callable[[Array], Array]
"""A measure as a function of how many times each row counts in each resample, so that resampling needs no new sort.

It takes counts shaped (rows, resamples), and returns the measure shaped (resamples,). Functions whose names end in
`_of`, such as `auroc_of`, return one.
"""


def value_of(statistic: Statistic, rows: int) -> float:
    """Returns a statistic's value on the data themselves, with each of so many rows counted once."""
    return float(statistic(np.ones((rows, 1)))[0])


def not_estimable(counts: Array) -> Array:
    """The `Statistic` of a measure that cannot be estimated."""
    return np.full(counts.shape[1], np.nan)


def causes_of(event: Array) -> tuple[int, ...]:
    """Returns the event codes that occur, in order. Readmission is always among them."""
    return tuple(int(cause) for cause in np.union1d(event[event != CENSORED], [READMITTED]))


def aalen_johansen(time: ArrayLike, event: ArrayLike) -> Curves:
    """One curve for everybody: cumulative incidence, which is 1 - Kaplan-Meier when nothing competes.

    Examples:
        >>> aalen_johansen([5, 5, 10, 30], [1, 2, 1, 0]).risk(29)
        array([0.5])
    """
    time, event = Outcome.of(time, event)
    times = np.union1d(time, [0])
    knot = np.searchsorted(times, time)
    at_risk = np.bincount(knot)[::-1].cumsum()[::-1]
    causes = causes_of(event)
    hazard = np.stack([np.bincount(knot, event == cause) for cause in causes]) / at_risk
    survival_before = np.r_[1, np.cumprod(1 - hazard.sum(axis=0))[:-1]]
    incidence = np.cumsum(hazard * survival_before, axis=1)
    return Curves(times, incidence[:, None], causes, steps=True)


def incidence_and_variance(outcome: Outcome, horizon: float) -> tuple[float, float]:
    """Returns the Aalen-Johansen risk of readmission by the horizon, and its variance by the delta method.

    The variance is Greenwood's when nothing competes. Both are NaN if follow-up ends before the horizon does.
    """
    ended = (outcome.event != CENSORED) & (outcome.time <= horizon)
    times, knot, events = np.unique(outcome.time[ended], return_inverse=True, return_counts=True)
    readmissions = np.bincount(knot, outcome.event[ended] == READMITTED, len(times))
    at_risk = (len(ended) - np.searchsorted(np.sort(outcome.time), times)).astype(float)
    survival = np.r_[1, np.cumprod(1 - events / at_risk)]
    if outcome.time.max() < horizon and survival[-1] > 0:
        return np.nan, np.nan
    survival_before = survival[:-1]
    rise = survival_before * readmissions / at_risk
    still_to_rise = rise.sum() - rise.cumsum()
    variance = (
        ratio(still_to_rise**2 * events, at_risk * (at_risk - events), otherwise=0)
        + rise * survival_before * (at_risk - readmissions) / at_risk**2
        - 2 * still_to_rise * rise / at_risk
    )
    return float(rise.sum()), max(float(variance.sum()), 0)  # At a risk of 1, rounding can take it below 0.


def censoring_survival(outcome: Outcome) -> Callable[[ArrayLike], Array]:
    """Returns the chance of not being censored before a time, as a function of that time.

    It is the reverse Kaplan-Meier curve, in which a day's events come before its censorings.
    """
    times, knot = np.unique(outcome.time, return_inverse=True)
    censored = np.bincount(knot, outcome.event == CENSORED)
    followed_longer = len(knot) - np.bincount(knot).cumsum()
    hazard = ratio(censored, censored + followed_longer, otherwise=0)
    survival = np.r_[1, np.cumprod(1 - hazard)]
    return lambda at: survival[np.searchsorted(times, at, side="left")]


class Status(NamedTuple):
    """Each row at a horizon: whether it is a case, and its weight, which is 0 if it was censored earlier."""

    case: Array
    weight: Array

    def log_odds(self) -> float:
        """The log odds of being a case. Half a row is added to each side, so they are finite even without a case."""
        cases, controls = self.weight[self.case].sum(), self.weight[~self.case].sum()
        return float(np.log((cases + 0.5) / (controls + 0.5)))


def status(outcome: Outcome, horizon: float) -> Status:
    """Returns who is a case by the horizon, with inverse-probability-of-censoring weights.

    The weights are NaN when censoring leaves nobody to stand for the horizon.
    """
    time, event = outcome
    uncensored = censoring_survival(outcome)
    is_known = (event != CENSORED) | (time >= horizon)
    weight = ratio(is_known, uncensored(np.minimum(time, horizon)), otherwise=0)
    if uncensored(horizon) == 0:
        weight[:] = np.nan
    return Status(outcome.cases(horizon), weight)


def checked(time: ArrayLike, event: ArrayLike, risk: ArrayLike) -> tuple[Outcome, Array]:
    """Returns a caller's outcome and risks as arrays, and refuses any that do not fit together."""
    outcome, risk = Outcome.of(time, event), np.asarray(risk, dtype=float)
    if risk.shape != outcome.time.shape or np.isnan(risk).any():
        raise ValueError("risk must hold one number for each row.")
    return outcome, risk


def probabilities(risk: ArrayLike) -> Array:
    """Returns a caller's risks, for a metric that needs more than their order, and refuses any outside 0 to 1."""
    risk = np.asarray(risk, dtype=float)
    if ((risk < -1e-6) | (risk > 1 + 1e-6)).any():
        raise ValueError("Risks and thresholds must be probabilities from 0 to 1, and not percentages or scores.")
    return risk


def at_horizon(
    measure: Callable[[Status, Array], Statistic], time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float
) -> float:
    """Computes a measure at a horizon from a caller's arrays."""
    outcome, risk = checked(time, event, risk)
    return value_of(measure(status(outcome, horizon), risk), len(risk))
