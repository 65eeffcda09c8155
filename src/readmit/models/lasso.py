"""Log hazard ratios that are linear in the columns, under the group lasso (Yuan and Lin 2006)."""

from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np
from scipy import linalg

from readmit.core.arrays import Array
from readmit.models.average import Exposure

NEWTON_STEPS, REWEIGHTINGS, HALVINGS = 4, 3, 6
FIRST_SD, LEAST_SD, LARGEST_SD = 0.15, 0.025, 1.0
"""A group enters under a ridge with the first prior standard deviation, and is dropped below the second."""
CURVATURE_ROWS = 3000
"""The Hessian is estimated from a sample of about so many rows."""
DAMPING = 0.005
LARGE_WEIGHT = 0.5
"""Beyond this the penalty levels off, so that a strong effect among few events is not shrunk like a doubtful one."""


class LinearFit(NamedTuple):
    """A linear model of the log hazard ratio.

    `prior_sd` is the standard deviation of the ridge that each weight ended under. It is 0 for a dropped column.
    """

    weights: Array
    intercept: float
    prior_sd: Array


def numbered_groups(names: Sequence[str]) -> Array:
    """Turns the name of each column's group into a number."""
    return np.unique(names, return_inverse=True)[1]


def fit_each_cause(X: Array, group: Array, exposure: Exposure, penalty: float) -> list[LinearFit]:
    """Fits one model for each cause, over all stages. `exposure` is shaped (rows, causes, stages)."""
    totals = exposure.over_all_stages()
    return [group_lasso(X, group, totals.of_cause(cause), penalty) for cause in range(totals.events.shape[1])]


def group_lasso(X: Array, group: Array, exposure: Exposure, penalty: float) -> LinearFit:
    """Fits by Newton's method, with the penalty as a ridge whose strength for each group is reset from its weights.

    Each step works only on the groups that have weights, or whose gradient is steep enough to beat the penalty.

    Args:
        X: Shaped (rows, columns), and centred.
        group: The number of each column's group. A group's columns are kept or dropped together.
        exposure: That of one cause, shaped (rows,).
        penalty: It multiplies the length of each group's weights, times the root of their number. It stands against the
            summed loss, so few events keep few groups.
    """
    weights, prior_sd, score = np.zeros(X.shape[1]), np.zeros(X.shape[1]), np.zeros(len(X))
    for _ in range(NEWTON_STEPS):
        score += _best_intercept(score, exposure)
        value, gradient, curvature = exposure.loss(score)
        slope, centre, diagonal = _derivatives(X, gradient, curvature)
        enters = (prior_sd == 0) & (_root_mean_square(slope, group) > penalty)
        prior_sd[enters] = FIRST_SD

        kept = np.flatnonzero(prior_sd)
        hessian = _hessian(X, kept, curvature, centre[kept], diagonal[kept])
        linear_term = hessian @ weights[kept] - slope[kept]
        target, prior_sd[kept] = _minimum(hessian, linear_term, group[kept], prior_sd[kept], penalty)

        step = -weights
        step[kept] += target * (prior_sd[kept] > 0)
        change = X @ step.astype(X.dtype) - centre @ step
        value += penalty * _penalised_length(weights, group)
        for share in 0.5 ** np.arange(HALVINGS):
            new_weights, new_score = weights + share * step, score + share * change
            if exposure.loss(new_score).value + penalty * _penalised_length(new_weights, group) <= value:
                weights, score = new_weights, new_score
                break
    return LinearFit(weights, _best_intercept(X @ weights.astype(X.dtype), exposure), prior_sd)


def _minimum(hessian: Array, linear_term: Array, group: Array, prior_sd: Array, penalty: float) -> tuple[Array, Array]:
    """Minimises `w @ hessian @ w / 2 - linear_term @ w` plus the penalty. Returns `w` and its `prior_sd`."""
    for _ in range(REWEIGHTINGS):
        weights, kept = np.zeros(len(linear_term)), np.flatnonzero(prior_sd)
        ridged = hessian[np.ix_(kept, kept)] + np.diag(1 / prior_sd[kept] ** 2)
        cholesky = linalg.cho_factor(ridged, check_finite=False)
        weights[kept] = linalg.cho_solve(cholesky, linear_term[kept], check_finite=False)
        size = _root_mean_square(weights, group)
        prior_sd = np.sqrt(size * (1 + size / LARGE_WEIGHT) / penalty).clip(max=LARGEST_SD)
        prior_sd[prior_sd < LEAST_SD] = 0
    return weights, prior_sd


def _derivatives(X: Array, gradient: Array, curvature: Array) -> tuple[Array, Array, Array]:
    """Returns the gradient, each column's mean weighted by the curvature, and the Hessian's diagonal.

    The derivatives are for columns that are centred on those means, which takes the intercept out of the problem.
    """
    slope, sums, squares = _weighted_sums(X, gradient.astype(X.dtype), curvature.astype(X.dtype))
    centre = sums / (curvature.sum() + 1e-12)
    return slope - gradient.sum() * centre, centre, squares - sums * centre


def _hessian(X: Array, columns: Array, curvature: Array, centre: Array, diagonal: Array) -> Array:
    """Estimates the Hessian of these columns from a sample of rows, drawn in proportion to their curvature.

    The sample may miss a rare column, so its diagonal is made up to the true `diagonal`. A little more there keeps
    steps short where the sample cannot tell two columns apart.
    """
    unit = (curvature.sum() + 1e-12) / CURVATURE_ROWS
    counts = curvature / unit
    if len(X) > CURVATURE_ROWS:
        counts = np.diff(np.floor(counts.cumsum()), prepend=0)
    rows = np.flatnonzero(counts)
    sample = X.take(rows, axis=0).take(columns, axis=1) - centre.astype(X.dtype)
    sample *= np.sqrt(counts[rows] * unit).astype(X.dtype)[:, None]
    hessian = (sample.T @ sample).astype(float)
    np.fill_diagonal(hessian, (1 + DAMPING) * np.maximum(hessian.diagonal(), diagonal))
    return hessian


@numba.njit(cache=True, nogil=True, fastmath=True)
def _weighted_sums(X: Array, gradient: Array, curvature: Array) -> Array:
    """Returns `gradient @ X`, `curvature @ X` and `curvature @ X**2`, in one pass over the rows."""
    slope, sums, squares = np.zeros((3, X.shape[1]), X.dtype)
    for row in range(len(X)):
        for column in range(X.shape[1]):
            slope[column] += gradient[row] * X[row, column]
            sums[column] += curvature[row] * X[row, column]
            squares[column] += curvature[row] * X[row, column] ** 2
    return np.stack((slope, sums, squares)).astype(np.float64)


def _root_mean_square(values: Array, group: Array) -> Array:
    """Returns, for each column, the root mean square of its group's values."""
    return np.sqrt(np.bincount(group, values**2)[group] / np.bincount(group)[group])


def _penalised_length(weights: Array, group: Array) -> float:
    """Returns what the penalty multiplies. For small weights it is the group lasso's norm."""
    return LARGE_WEIGHT * float(np.log1p(_root_mean_square(weights, group) / LARGE_WEIGHT).sum())


def _best_intercept(score: Array, exposure: Exposure) -> float:
    expected = exposure.expected @ np.exp(score.clip(-30, 30))
    return float(np.log((exposure.events.sum() + 0.01) / (expected + 0.01)))
