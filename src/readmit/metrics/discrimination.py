"""Whether those who came back were ranked above those who did not."""

from collections.abc import Callable
from functools import partial

import numba
import numpy as np
from numpy.typing import ArrayLike

from readmit.core.arrays import READMITTED, Array, Outcome, ratio
from readmit.metrics.population import Statistic, Status, at_horizon, checked, value_of

ROC, PRECISION_RECALL = 0, 1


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
    """Returns Harrell's C as a `Statistic`.

    It walks from the last day back, and keeps a pool of the rows that lasted longer. Each day's cases are compared with
    the pool, and only then join it.
    """
    is_case = outcome.event == READMITTED
    rows, is_compared = _walk(np.argsort(-outcome.time), outcome.time, is_case)
    rank = _ranks_among_cases(np.argsort(risk), risk, is_case)

    def statistic(counts: Array) -> Array:
        concordant, comparable = _pairs(rows, is_compared, rank, counts)
        return ratio(concordant, comparable)

    return statistic


@numba.njit(cache=True, nogil=True)
def _walk(latest_first: Array, time: Array, is_case: Array) -> tuple[Array, Array]:
    """Returns the row of each step of the walk, and whether that step compares it with the pool or adds it.

    On each day, the rows that are no cases are added, then the cases are compared, and then the cases are added.
    """
    rows = np.empty(len(time) + is_case.sum(), np.int64)
    is_compared = np.zeros(len(rows), np.bool_)
    step = start = 0
    while start < len(time):
        end = start + 1
        while end < len(time) and time[latest_first[end]] == time[latest_first[start]]:
            end += 1
        for takes_cases, compares in ((False, False), (True, True), (True, False)):
            for row in latest_first[start:end]:
                if is_case[row] == takes_cases:
                    rows[step], is_compared[step] = row, compares
                    step += 1
        start = end
    return rows, is_compared


@numba.njit(cache=True, nogil=True)
def _ranks_among_cases(lowest_first: Array, risk: Array, is_case: Array) -> Array:
    """Ranks the risks. Equal risks share a rank, as do neighbours with no case among them, which no pair parts."""
    rank = np.empty(len(risk), np.int64)
    start, current, last_had_a_case = 0, 0, False
    while start < len(risk):
        end, has_a_case = start, False
        while end < len(risk) and (end == start or risk[lowest_first[end]] == risk[lowest_first[start]]):
            has_a_case |= is_case[lowest_first[end]]
            end += 1
        current += has_a_case or last_had_a_case
        rank[lowest_first[start:end]] = current
        start, last_had_a_case = end, has_a_case
    return rank


@numba.njit(cache=True, nogil=True)
def _pairs(rows: Array, is_compared: Array, rank: Array, counts: Array) -> tuple[Array, Array]:
    """Counts the concordant and the comparable pairs in each resample.

    A Fenwick tree counts the rows of the pool by their rank, and so gives the number below any rank in log time.
    """
    resamples = counts.shape[1]
    ranks = rank.max() + 1 if len(rank) else 0
    tree, tied = np.zeros((ranks + 1, resamples)), np.zeros((ranks, resamples))
    concordant, comparable, in_pool = np.zeros(resamples), np.zeros(resamples), np.zeros(resamples)
    for step, row in enumerate(rows):
        node = place = rank[row]
        if is_compared[step]:
            for r in range(resamples):
                concordant[r] += counts[row, r] * tied[place, r] / 2
                comparable[r] += counts[row, r] * in_pool[r]
            while node > 0:
                for r in range(resamples):
                    concordant[r] += counts[row, r] * tree[node, r]
                node -= node & -node
        else:
            for r in range(resamples):
                in_pool[r] += counts[row, r]
                tied[place, r] += counts[row, r]
            node += 1
            while node < len(tree):
                for r in range(resamples):
                    tree[node, r] += counts[row, r]
                node += node & -node
    return concordant, comparable


def auroc_of(status: Status, risk: Array) -> Statistic:
    areas = _areas_of(status, risk)
    return lambda counts: areas(counts)[ROC]


def auprc_of(status: Status, risk: Array) -> Statistic:
    areas = _areas_of(status, risk)
    return lambda counts: areas(counts)[PRECISION_RECALL]


def _areas_of(status: Status, risk: Array) -> Callable[[Array], Array]:
    order = np.argsort(-risk)
    ends_a_tie = np.diff(risk[order], append=np.nan) != 0
    return partial(_areas, order, ends_a_tie, status.case, status.weight)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _areas(order: Array, ends_a_tie: Array, case: Array, weight: Array, counts: Array) -> Array:
    """Returns the areas under the ROC and the precision-recall curves, shaped (2, resamples).

    Rows go from the highest risk down, and each curve takes one step for each run of equal risks.
    """
    resamples = counts.shape[1]
    areas = np.zeros((2, resamples))
    cases, controls = np.zeros(resamples), np.zeros(resamples)
    cases_before, controls_before = np.zeros(resamples), np.zeros(resamples)
    for place, row in enumerate(order):
        if case[row]:
            for r in range(resamples):
                cases[r] += weight[row] * counts[row, r]
        else:
            for r in range(resamples):
                controls[r] += weight[row] * counts[row, r]
        if not ends_a_tie[place]:
            continue
        for r in range(resamples):
            new_cases, new_controls = cases[r] - cases_before[r], controls[r] - controls_before[r]
            areas[ROC, r] += new_controls * (cases[r] + cases_before[r]) / 2
            areas[PRECISION_RECALL, r] += new_cases * cases[r] / (cases[r] + controls[r] + 1e-300)
            cases_before[r], controls_before[r] = cases[r], controls[r]
    for r in range(resamples):
        areas[ROC, r] /= cases[r] * controls[r]
        areas[PRECISION_RECALL, r] /= cases[r]
    return areas
