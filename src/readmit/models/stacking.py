"""Combining members' curves, and correcting a model's, on the scale of the log hazard.

Each cause's hazard in each bin is positive whatever the weights are, so the curves always rise, and the causes
never sum past 1.
"""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from readmit.core.arrays import Array, Outcome, ratio
from readmit.core.curves import Curves
from readmit.models.bins import Bins

LEAST_HAZARD = 1e-12


def hazards(curves: Curves, bins: Bins) -> Array:
    """Each cause's hazard over each bin, shaped (causes, rows, bins). `hazards.incidence` is the way back."""
    rises = np.stack([np.diff(curves.risk(bins.edges[1:], cause), prepend=0) for cause in bins.causes])
    total = rises.sum(axis=0)
    free_before = 1 - total.cumsum(axis=1) + total
    hazard = -np.log1p(-ratio(total, free_before, otherwise=0).clip(0, 1 - 1e-9))
    return np.maximum(rises * ratio(hazard, total, otherwise=0), LEAST_HAZARD)


def exposure_and_events(outcome: Outcome, bins: Bins) -> tuple[Array, Array]:
    """The share of each bin that each row was at risk for, and its events, shaped (causes, rows, bins).

    With whole days, a row at risk on a day is at risk for all of it, less half a day if its event came then.
    """
    (bin, passed), every, seen = bins.place(outcome.time), np.arange(len(bins)), bins.seen(outcome)
    half_day = 0.5 * (outcome.time == outcome.time.round()).all() * seen.any(axis=1) / np.diff(bins.edges)[bin]
    exposure = np.clip((bin + np.maximum(passed - half_day, 1e-6))[:, None] - every, 0, 1)
    return exposure, seen.T[:, :, None] & (every == bin[:, None])


def fit_weights(log_hazards: Array, exposure: Array, events: Array, prior_sd: Sequence[float]) -> Array:
    """Weights, none negative, that maximise the piecewise-exponential likelihood of sum(weight * log hazard).

    `log_hazards` is (members, rows, bins), and each bin gets its own free level. The prior has equal weights that sum
    to 1; `prior_sd` is its spread for their sum, and for each one's share.
    """
    count = len(log_hazards)
    centred = log_hazards - log_hazards.mean(axis=1, keepdims=True)
    observed, per_bin = (centred * events).sum(axis=(1, 2)), events.sum(axis=0)

    def loss(weights: Array) -> tuple[float, Array]:
        rate = exposure * np.exp(np.tensordot(weights, centred, 1))
        total = rate.sum(axis=0) + 1e-300
        excess, uneven = (weights.sum() - 1) / prior_sd[0], (weights - weights.mean()) / prior_sd[1]
        value = per_bin @ np.log(total) - observed @ weights + (excess**2 + uneven @ uneven) / 2
        expected = np.tensordot(centred, rate * (per_bin / total), 2)
        return value, expected - observed + excess / prior_sd[0] + uneven / prior_sd[1]

    return optimize.minimize(loss, np.full(count, 1 / count), jac=True, bounds=[(0, 3)] * count).x
