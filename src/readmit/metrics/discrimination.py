"""Whether those who came back were ranked above those who did not."""

from collections.abc import Callable
from functools import partial

import numba
import numpy as np
from numpy.typing import ArrayLike

from readmit.core.arrays import READMITTED, Array, Outcome, ratio
from readmit.metrics.population import Statistic, Status, at_horizon, checked, value_of


def concordance(time: ArrayLike, event: ArrayLike, risk: ArrayLike, competing: bool = False) -> float:
    """Harrell's C (Harrell et al. 1982). Tied risks count half.

    An event and a censoring on one day are comparable; two events on one day are not. A competing event counts as a
    censoring or, with `competing`, as never coming back (Wolbers et al. 2009).

    Examples:
        >>> concordance([2, 4, 6, 8], [1, 0, 0, 0], [0.4, 0.3, 0.2, 0.1])
        1.0
        >>> concordance([1, 4, 6], [2, 1, 0], [0.9, 0.5, 0.1], competing=True)
        0.5
    """
    outcome, risk = checked(time, event, risk)
    if competing:
        outcome = outcome._replace(time=np.where(outcome.event > READMITTED, np.inf, outcome.time))
    return value_of(concordance_of(outcome, risk), len(risk))


def auroc(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30) -> float:
    """The chance that a case by the horizon has a higher risk than a control, weighted for censoring."""
    return at_horizon(auroc_of, time, event, risk, horizon)


def auprc(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30) -> float:
    """Average precision for readmission by the horizon, weighted for censoring."""
    return at_horizon(auprc_of, time, event, risk, horizon)


def concordance_of(outcome: Outcome, risk: Array) -> Statistic:
    """From the last day back. On each, cases are compared with those who lasted, and only then join them."""
    others, cases = np.flatnonzero(outcome.event != READMITTED), np.flatnonzero(outcome.event == READMITTED)
    row = np.concatenate([others, cases, cases])
    is_compared = np.repeat([False, True, False], [len(others), len(cases), len(cases)])
    order = np.argsort(-outcome.time[row], kind="stable")
    steps = row[order], is_compared[order], np.unique(risk, return_inverse=True)[1]
    return lambda counts: ratio(*_pairs(*steps, counts))


def auroc_of(status: Status, risk: Array) -> Statistic:
    areas = _areas_of(status, risk)
    return lambda counts: areas(counts)[0]


def auprc_of(status: Status, risk: Array) -> Statistic:
    areas = _areas_of(status, risk)
    return lambda counts: areas(counts)[1]


def _areas_of(status: Status, risk: Array) -> Callable[[Array], Array]:
    order = np.argsort(-risk)
    ends_a_tie = np.diff(risk[order], append=np.nan) != 0
    return partial(_areas, order, ends_a_tie, status.case, status.weight)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _areas(order: Array, ends_a_tie: Array, case: Array, weight: Array, counts: Array) -> Array:
    """Under the ROC and the precision-recall curves, shaped (2, resamples). Rows go from the highest risk down."""
    resamples = counts.shape[1]
    areas, so_far, before_the_tie = np.zeros((2, resamples)), np.zeros((2, resamples)), np.zeros((2, resamples))
    for place, row in enumerate(order):
        kind = 0 if case[row] else 1
        for r in range(resamples):
            so_far[kind, r] += weight[row] * counts[row, r]
        for r in range(resamples * ends_a_tie[place]):
            cases, controls = so_far[0, r], so_far[1, r]
            areas[0, r] += (controls - before_the_tie[1, r]) * (cases + before_the_tie[0, r]) / 2
            areas[1, r] += (cases - before_the_tie[0, r]) * cases / (cases + controls + 1e-300)
            before_the_tie[0, r], before_the_tie[1, r] = cases, controls
    for r in range(resamples):
        areas[0, r] /= so_far[0, r] * so_far[1, r]
        areas[1, r] /= so_far[0, r]
    return areas


@numba.njit(cache=True, nogil=True)
def _pairs(rows: Array, is_compared: Array, rank: Array, counts: Array) -> tuple[Array, Array]:
    """Concordant and comparable pairs in each resample. A Fenwick tree holds the risks of all who have lasted."""
    resamples = counts.shape[1]
    tree, tied = np.zeros((len(rank) + 1, resamples)), np.zeros((len(rank), resamples))
    concordant, comparable, lasted = np.zeros(resamples), np.zeros(resamples), np.zeros(resamples)
    for step, row in enumerate(rows):
        node = place = rank[row]
        if is_compared[step]:
            for r in range(resamples):
                concordant[r] += counts[row, r] * tied[place, r] / 2
                comparable[r] += counts[row, r] * lasted[r]
            while node > 0:
                for r in range(resamples):
                    concordant[r] += counts[row, r] * tree[node, r]
                node -= node & -node
        else:
            for r in range(resamples):
                lasted[r] += counts[row, r]
                tied[place, r] += counts[row, r]
            node += 1
            while node < len(tree):
                for r in range(resamples):
                    tree[node, r] += counts[row, r]
                node += node & -node
    return concordant, comparable
