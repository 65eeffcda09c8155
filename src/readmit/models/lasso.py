"""Log hazard ratios that are linear in the columns, under the group lasso (Yuan and Lin 2006)."""

from typing import NamedTuple

import numba
import numpy as np
from scipy import linalg

from readmit.core.arrays import Array
from readmit.models.average import Exposure

NEWTON_STEPS, REWEIGHTINGS, HALVINGS = 4, 3, 6
FIRST_SD, LEAST_SD, LARGEST_SD = 0.15, 0.025, 1.0
CURVATURE_ROWS, DAMPING = 3000, 0.005
LARGE_WEIGHT = 0.5
"""Beyond this the penalty levels off, so that a strong effect among few events is not shrunk like a doubtful one."""


class Line(NamedTuple):
    """`prior_sd` is that of the ridge that each weight ended under: 0 for a column that was dropped."""

    weights: Array
    intercept: float
    prior_sd: Array


def group_lasso(X: Array, subject: Array, exposure: Exposure, penalty: float) -> Line:
    """By Newton's method, with the penalty as a ridge whose strength for each subject is set anew from its weights.

    Each step works only on the subjects that have weights, or whose gradient is steep enough to beat the penalty.

    Args:
        X: Shaped (rows, columns), and centred.
        subject: The number of each column's subject.
        exposure: For one cause, shaped (rows,).
        penalty: On the length of each subject's weights, times the root of their number. It stands against the summed
            loss, so few events keep few subjects.
    """
    weights, prior_sd, score = np.zeros(X.shape[1]), np.zeros(X.shape[1]), np.zeros(len(X))
    for _ in range(NEWTON_STEPS):
        score += _best_intercept(score, exposure)
        value, gradient, curvature = exposure.loss(score)
        slope, centre, diagonal = _derivatives(X, gradient, curvature)
        enters = (prior_sd == 0) & (_root_mean_square(slope, subject) > penalty)
        prior_sd[enters] = FIRST_SD

        kept = np.flatnonzero(prior_sd)
        hessian = _hessian(X, kept, curvature, centre[kept], diagonal[kept])
        pull = hessian @ weights[kept] - slope[kept]
        target, prior_sd[kept] = _minimum(hessian, pull, subject[kept], prior_sd[kept], penalty)

        step = -weights
        step[kept] += target * (prior_sd[kept] > 0)
        change = X @ step.astype(X.dtype) - centre @ step
        value += penalty * _length(weights, subject)
        for share in 0.5 ** np.arange(HALVINGS):
            if exposure.loss(score + share * change)[0] + penalty * _length(weights + share * step, subject) <= value:
                weights, score = weights + share * step, score + share * change
                break
    return Line(weights, _best_intercept(X @ weights.astype(X.dtype), exposure), prior_sd)


def _minimum(hessian: Array, pull: Array, subject: Array, prior_sd: Array, penalty: float) -> tuple[Array, Array]:
    """The weights that minimise `w @ hessian @ w / 2 - pull @ w` plus the penalty, and their new `prior_sd`."""
    for _ in range(REWEIGHTINGS):
        weights, kept = np.zeros(len(pull)), np.flatnonzero(prior_sd)
        ridged = hessian[np.ix_(kept, kept)] + np.diag(1 / prior_sd[kept] ** 2)
        weights[kept] = linalg.cho_solve(linalg.cho_factor(ridged, check_finite=False), pull[kept], check_finite=False)
        size = _root_mean_square(weights, subject)
        prior_sd = np.sqrt(size * (1 + size / LARGE_WEIGHT) / penalty).clip(max=LARGEST_SD)
        prior_sd[prior_sd < LEAST_SD] = 0
    return weights, prior_sd


def _derivatives(X: Array, gradient: Array, curvature: Array) -> tuple[Array, Array, Array]:
    """The gradient with the intercept solved out, the centre by which it is, and the Hessian's diagonal."""
    slope, sums, squares = _weighted_sums(X, gradient.astype(X.dtype), curvature.astype(X.dtype))
    centre = sums / (curvature.sum() + 1e-12)
    return slope - gradient.sum() * centre, centre, squares - sums * centre


def _hessian(X: Array, columns: Array, curvature: Array, centre: Array, diagonal: Array) -> Array:
    """Of many rows, a sample serves. That may miss a rare column, so it is made up to the true `diagonal`.

    A little more on the diagonal keeps steps short where the sample cannot tell two columns apart.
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
    """`gradient @ X`, `curvature @ X` and `curvature @ X**2`, in one pass over the rows."""
    slope, sums, squares = np.zeros((3, X.shape[1]), X.dtype)
    for row in range(len(X)):
        for column in range(X.shape[1]):
            slope[column] += gradient[row] * X[row, column]
            sums[column] += curvature[row] * X[row, column]
            squares[column] += curvature[row] * X[row, column] ** 2
    return np.stack((slope, sums, squares)).astype(np.float64)


def _root_mean_square(values: Array, subject: Array) -> Array:
    """For each column, that of its subject's values."""
    return np.sqrt(np.bincount(subject, values**2)[subject] / np.bincount(subject)[subject])


def _length(weights: Array, subject: Array) -> float:
    """What the penalty multiplies. For small weights it is the group lasso's."""
    return LARGE_WEIGHT * float(np.log1p(_root_mean_square(weights, subject) / LARGE_WEIGHT).sum())


def _best_intercept(score: Array, exposure: Exposure) -> float:
    expected = exposure.expected @ np.exp(score.clip(-30, 30))
    return float(np.log((exposure.events.sum() + 0.01) / (expected + 0.01)))
