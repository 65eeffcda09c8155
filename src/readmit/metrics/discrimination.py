"""Whether those who came back were ranked above those who did not."""

import numba
import numpy as np
from numpy.typing import ArrayLike

from readmit.core.arrays import READMITTED, Array, Outcome, ratio
from readmit.metrics.population import Statistic, Status, at_horizon, checked


def concordance(time: ArrayLike, event: ArrayLike, risk: ArrayLike) -> float:
    """Harrell's C (Harrell et al. 1982). Competing events count as censoring, and tied risks count half.

    An event and a censoring on one day are comparable; two events on one day are not.

    >>> concordance([2, 4, 6, 8], [1, 0, 0, 0], [0.4, 0.3, 0.2, 0.1])
    1.0
    """
    outcome, risk = checked(time, event, risk)
    return concordance_of(outcome, risk)(np.ones(len(risk)))


def auroc(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30) -> float:
    """The chance that a case by the horizon has a higher risk than a control, weighted for censoring."""
    return at_horizon(auroc_of, time, event, risk, horizon)


def auprc(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = 30) -> float:
    """Average precision for readmission by the horizon, weighted for censoring."""
    return at_horizon(auprc_of, time, event, risk, horizon)


def concordance_of(outcome: Outcome, risk: Array) -> Statistic:
    order = np.argsort(outcome.time)
    time, case = outcome.time[order], outcome.event[order] == READMITTED
    rank = np.unique(risk[order], return_inverse=True)[1]
    return lambda counts: float(ratio(*_pairs(time, case, rank, counts[order])))


def auroc_of(status: Status, risk: Array) -> Statistic:
    rank = np.unique(risk, return_inverse=True)[1]

    def statistic(counts: Array) -> float:
        cases, controls = _by_rank(status, rank, counts)
        return float(ratio((cases * (controls.cumsum() - controls / 2)).sum(), cases.sum() * controls.sum()))

    return statistic


def auprc_of(status: Status, risk: Array) -> Statistic:
    rank = np.unique(-risk, return_inverse=True)[1]

    def statistic(counts: Array) -> float:
        cases, controls = _by_rank(status, rank, counts)
        precision = ratio(cases.cumsum(), (cases + controls).cumsum(), otherwise=0)
        return float(ratio((cases * precision).sum(), cases.sum()))

    return statistic


def _by_rank(status: Status, rank: Array, counts: Array) -> tuple[Array, Array]:
    weight = status.weight * counts
    return np.bincount(rank, weight * status.case), np.bincount(rank, weight * ~status.case)


@numba.njit(cache=True, nogil=True)
def _pairs(time: Array, case: Array, rank: Array, weight: Array) -> tuple[float, float]:
    """Concordant and comparable pairs. From the last day back, a Fenwick tree holds the risks of all who lasted."""
    tree, tied = np.zeros(len(time) + 1), np.zeros(len(time))
    concordant = comparable = lasted = 0.0
    stop = len(time)
    while stop > 0:
        start = stop - 1
        while start > 0 and time[start - 1] == time[start]:
            start -= 1
        for adding_cases in (False, True):
            for i in range(start, stop):
                if case[i] == adding_cases:
                    lasted += weight[i]
                    tied[rank[i]] += weight[i]
                    node = rank[i] + 1
                    while node < len(tree):
                        tree[node] += weight[i]
                        node += node & -node
            for i in range(start, stop):
                if case[i] and not adding_cases:
                    below, node = tied[rank[i]] / 2, rank[i]
                    while node > 0:
                        below += tree[node]
                        node -= node & -node
                    concordant += weight[i] * below
                    comparable += weight[i] * lasted
        stop = start
    return concordant, comparable
