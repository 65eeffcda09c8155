"""Hazards: Cox's partial likelihood, Breslow's baseline, bins of time, and the way from hazards to curves."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numba
import numpy as np

from readmit.core.arrays import CENSORED, Array, Outcome, ratio
from readmit.core.curves import Curves
from readmit.metrics.population import causes_of

MAX_KNOTS = 200
MAX_LOG_RISK = 30
LEAST_HAZARD = 1e-12
TOLERANCE = 1e-4
BLOCK_ROWS = 2048  # So many stay in the processor's cache.


class Loss(NamedTuple):
    """A summed loss, with its first and second derivatives."""

    value: float
    gradient: Array
    curvature: Array


class RiskSets:
    """Cox's partial likelihood for one cause. Everyone whose time is not yet over is at risk, ties included.

    The loss is the sum over events i of log(sum of exp(score) over i's risk set) - score[i]. Breslow's rule
    gives tied events one whole risk set each; Efron's takes the tied rows out of it by equal parts.
    """

    def __init__(self, time: Array, case: Array, efron: bool = False) -> None:
        self.case = case
        self.times, ties = np.unique(time[case], return_counts=True)
        # For each row: it is at risk at the first `slot` event times.
        self.slot = _reached(self.times, time)
        self.slots = len(self.times) + 1
        # For each event, in order of time: its slot, and the share of the tied rows that has left its risk set.
        self.event_slot = np.repeat(np.arange(1, self.slots), ties)
        rank_among_ties = np.arange(len(self.event_slot)) - np.repeat(ties.cumsum() - ties, ties)
        self.share_gone = rank_among_ties / np.repeat(ties, ties) * efron

    def loss(self, score: Array) -> tuple[float, Array]:
        """Returns the summed loss, and each row's expected events. The gradient is expected minus observed."""
        score = score.astype(float) - score.max()
        weight, sizes = self._weights_and_sizes(score)
        whole, tied = self._sum_by_time(1 / sizes).cumsum(), self._sum_by_time(self.share_gone / sizes)
        expected = weight * (whole[self.slot] - self.case * tied[self.slot])
        return float(np.log(sizes).sum() - score[self.case].sum()), expected

    def curvature(self, X: Array, score: Array, expected: Array) -> Array:
        """Returns the loss's second derivative by the coefficients, where `score` is linear in `X`."""
        weight, sizes = self._weights_and_sizes(score - score.max())
        at_risk, tied = self._totals(X, weight)
        # Each event adds the covariance of X in its risk set: the mean square less the squared mean.
        # That mean is (at_risk - share_gone * tied) / size, and its square is multiplied out here.
        plain, cross, square = (self._sum_by_time(self.share_gone**power / sizes**2) for power in range(3))
        mixed = (at_risk.T * cross) @ tied
        squared_means = (at_risk.T * plain) @ at_risk - mixed - mixed.T + (tied.T * square) @ tied
        root = np.sqrt(np.maximum(expected, 0))[:, None]
        blocks = (X[i : i + BLOCK_ROWS] * root[i : i + BLOCK_ROWS] for i in range(0, len(X), BLOCK_ROWS))
        return sum(block.T @ block for block in blocks) - squared_means

    def residuals(self, X: Array, score: Array) -> Array:
        """Returns the score residuals: each row's share of the log-likelihood's gradient, shaped like `X`."""
        weight, sizes = self._weights_and_sizes(score - score.max())
        at_risk, tied = self._totals(X, weight)
        means = (at_risk[self.event_slot] - self.share_gone[:, None] * tied[self.event_slot]) / sizes[:, None]

        def summed_means(weight_of_event: Array) -> Array:
            return _sums_by(self.event_slot, self.slots, weight_of_event, means.T).T

        ties = np.bincount(self.event_slot, minlength=self.slots)[self.event_slot]
        mean_at_own_time = summed_means(1 / ties)[self.slot]
        while_at_risk = summed_means(1 / sizes).cumsum(axis=0)[self.slot]
        after_leaving = summed_means(self.share_gone / sizes)[self.slot]

        case = self.case[:, None]
        _, expected = self.loss(score)
        expected_mean = weight[:, None] * (while_at_risk - case * after_leaving)
        return case * (X - mean_at_own_time) - (expected[:, None] * X - expected_mean)

    def baseline(self, score: Array) -> Array:
        """Returns the cumulative hazard at a score of 0: before the first of `times`, and then at each."""
        _, sizes = self._weights_and_sizes(score)
        return self._sum_by_time(1 / sizes).cumsum()

    def _totals(self, X: Array, weight: Array) -> tuple[Array, Array]:
        """Returns, at each event time, the weighted sum of the rows at risk, and that of those whose event it is."""
        sums = _sums_by(self.slot + self.slots * self.case, 2 * self.slots, weight, X.T).T
        censored, tied = np.split(sums, 2)
        return (censored + tied)[::-1].cumsum(axis=0)[::-1], tied

    def _weights_and_sizes(self, score: Array) -> tuple[Array, Array]:
        """Returns each row's exp(score), and the sum of those over each event's risk set."""
        weight = np.exp(np.maximum(score, -300))
        at_risk = np.bincount(self.slot, weight, self.slots)[::-1].cumsum()[::-1]
        tied = np.bincount(self.slot, weight * self.case, self.slots)
        return weight, at_risk[self.event_slot] - self.share_gone * tied[self.event_slot]

    def _sum_by_time(self, per_event: Array) -> Array:
        return np.bincount(self.event_slot, per_event, self.slots)


def newton(X: Array, sets: RiskSets, ridge: float) -> tuple[Array, Array]:
    """Returns the weights that minimise the loss plus `ridge / 2` times their squared length, and the curvature.

    The curvature is the dear part, so an earlier one serves for as long as each step gains much less than the last.
    """
    weights, score = np.zeros(X.shape[1]), np.zeros(len(X))
    loss, expected = sets.loss(score)
    inverse: Array = np.zeros((len(weights), len(weights)))
    last_gain = np.inf
    for _ in range(100):
        gradient = (expected - sets.case) @ X + ridge * weights
        gain_by_old_curvature = gradient @ inverse @ gradient
        old_curvature_serves = TOLERANCE < gain_by_old_curvature < last_gain / 4
        if not old_curvature_serves:
            curvature = sets.curvature(X, score, expected) + ridge * np.eye(len(weights))
            inverse = np.linalg.pinv(curvature, rcond=1e-10, hermitian=True)
        step = inverse @ gradient
        last_gain = gradient @ step
        if last_gain <= TOLERANCE:  # This close to the minimum the loss is a parabola, and the step lands on it.
            return weights - step, curvature
        for _ in range(30):  # The step is halved until the loss falls.
            trial = weights - step
            score = X @ trial
            trial_loss, expected = sets.loss(score)
            trial_loss += ridge * (trial @ trial) / 2
            if trial_loss <= loss:
                break
            step /= 2
        weights, loss = trial, trial_loss
    return weights, curvature


@dataclass(frozen=True, eq=False)
class Breslow:
    """Each cause's cumulative baseline hazard at the knots."""

    times: Array
    hazard: Array
    causes: tuple[int, ...]
    steps: bool

    @classmethod
    def fit(cls, scores: Array, outcome: Outcome, horizon: float) -> "Breslow":
        """`scores` has a column for each cause of `outcome`, in order."""
        times, steps = knots(outcome, horizon)
        causes, hazard = causes_of(outcome.event), []
        for cause, score in zip(causes, _bounded(scores).T, strict=True):
            sets = RiskSets(outcome.time, outcome.event == cause)
            hazard.append(sets.baseline(score)[np.searchsorted(sets.times, times, side="right")])
        return cls(times, np.stack(hazard), causes, steps)

    def hazards(self, scores: Array) -> Array:
        """Returns the hazard from the previous knot up to each knot, shaped (causes, rows, knots)."""
        return np.exp(_bounded(scores)).T[:, :, None] * np.diff(self.hazard, prepend=0)[:, None, :]

    def curves(self, scores: Array) -> Curves:
        return Curves(self.times, incidence(self.hazards(scores)), self.causes, self.steps)


@dataclass(frozen=True, eq=False)
class Bins:
    """Time cut into bins, for models that give each cause a chance in each bin.

    Bin j holds the times above `edges[j]`, up to and including `edges[j + 1]`. The first also holds time 0.
    """

    edges: Array
    causes: tuple[int, ...]

    @classmethod
    def fit(cls, outcome: Outcome, horizon: float, count: int | None = None) -> "Bins":
        """Makes bins with like numbers of events, and adds edges around the horizon. More events give more bins."""
        times, last = outcome.time[outcome.event != CENSORED], outcome.time.max() or horizon
        count = count or int(np.clip(np.sqrt(len(times)), 2, 16))
        quantiles = np.quantile(times, np.arange(1, count) / count, method="lower") if len(times) else np.zeros(0)
        fixed = np.array([7 * horizon / 30, horizon, 3 * horizon])
        # An edge close beside a fixed one would leave a sliver of a bin.
        quantiles = quantiles[(np.abs(quantiles[:, None] - fixed) > 0.1 * fixed).all(axis=1)]
        edges = np.r_[0, quantiles, fixed, last]
        return cls(np.unique(edges[edges <= last]), causes_of(outcome.event))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def locate(self, time: Array) -> tuple[Array, Array]:
        """Returns each time's bin, and the share of it that had passed. A time past the end fills the last bin."""
        bin = np.clip(np.searchsorted(self.edges, time) - 1, 0, len(self) - 1)
        return bin, np.minimum((time - self.edges[bin]) / np.diff(self.edges)[bin], 1)

    def observed_causes(self, outcome: Outcome) -> Array:
        """Returns whether each row had each cause's event within these bins, shaped (rows, causes)."""
        return (outcome.event[:, None] == self.causes) & (outcome.time <= self.edges[-1])[:, None]

    def curves(self, incidence: Array) -> Curves:
        """Makes curves from the cumulative incidence at each bin's end, shaped (causes, rows, bins)."""
        return Curves(self.edges, np.pad(np.minimum(incidence, 1), ((0, 0), (0, 0), (1, 0))), self.causes)


def incidence(hazard: Array) -> Array:
    """Returns cumulative incidence from each cause's hazard in each interval, shaped (causes, rows, intervals)."""
    return _incidence(np.ascontiguousarray(hazard, float))


def hazards_between(curves: Curves, edges: Array, causes: tuple[int, ...] | None = None) -> Array:
    """Returns each cause's hazard between these edges, as the inverse of `incidence`. The first interval holds time 0.

    A cause that the curves lack gets next to no hazard. Beyond their reach, so does every cause.
    """
    level_beyond_reach = replace(curves, reach=None)
    rises = []
    for cause in causes or curves.causes:
        risk = level_beyond_reach.risk(edges[1:], cause) if cause in curves.causes else np.zeros((len(curves), 1))
        rises.append(np.diff(risk, prepend=0))
    rise = np.array(np.broadcast_arrays(*rises))
    total_rise = rise.sum(axis=0)
    event_free_before = 1 - total_rise.cumsum(axis=1) + total_rise
    total_hazard = -np.log1p(-ratio(total_rise, event_free_before, otherwise=0).clip(0, 1 - 1e-9))
    return np.maximum(rise * ratio(total_hazard, total_rise, otherwise=0), LEAST_HAZARD)


def knots(outcome: Outcome, horizon: float) -> tuple[Array, bool]:
    """Returns the times at which to keep a curve, and whether they are all of its steps.

    With too many steps to keep for every patient, the earliest are all kept, and the rest thinned out.
    """
    times, last = outcome.time[outcome.event != CENSORED], outcome.time.max()
    distinct = np.unique(times)
    if len(distinct) <= MAX_KNOTS:
        return np.union1d(distinct, [0, last]), True
    later = np.quantile(times[times > distinct[90]], np.linspace(0, 1, 60), method="nearest")
    usual = np.r_[horizon, 3 * horizon, 180, 365 * np.arange(1, 6), np.linspace(0, last, 40)]
    return np.unique(np.r_[distinct[:91], later, usual[usual <= last]]), False


def _bounded(scores: Array) -> Array:
    return scores.astype(float).clip(-MAX_LOG_RISK, MAX_LOG_RISK)


@numba.njit(cache=True, nogil=True)
def _incidence(hazard: Array) -> Array:
    """The causes share each interval's fall in the chance of being free, in proportion to their hazards."""
    causes, rows, intervals = hazard.shape
    risk = np.empty_like(hazard)
    for row in range(rows):
        free = 1.0
        for at in range(intervals):
            total = 0.0
            for cause in range(causes):
                total += hazard[cause, row, at]
            fall = -free * np.expm1(-total)
            free -= fall
            per_hazard = fall / total if total else 0.0
            for cause in range(causes):
                before = risk[cause, row, at - 1] if at else 0.0
                risk[cause, row, at] = min(before + hazard[cause, row, at] * per_hazard, 1.0)
    return risk


@numba.njit(cache=True, nogil=True)
def _sums_by(group: Array, groups: int, weight: Array, columns: Array) -> Array:
    """Returns the weighted sum of each column within each group of rows, shaped (columns, groups)."""
    sums = np.zeros((len(columns), groups))
    for j, column in enumerate(columns):
        for i in range(len(column)):
            sums[j, group[i]] += weight[i] * column[i]
    return sums


@numba.njit(cache=True, nogil=True)
def _reached(times: Array, time: Array) -> Array:
    """Does what `searchsorted(times, time, "right")` does, but faster: it halves for all rows without branching."""
    slot, left = np.zeros(len(time), np.int64), len(times)
    while left:
        step = (left + 1) // 2
        for i in range(len(time)):
            slot[i] += step * (times[slot[i] + step - 1] <= time[i])
        left -= step
    return slot
