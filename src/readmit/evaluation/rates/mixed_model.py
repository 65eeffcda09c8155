"""Logistic regression with a normal random intercept for each group, by Laplace's approximation, as in lme4's glmer."""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
from scipy import linalg, optimize, sparse, special

from readmit.core.arrays import Array

RIDGE = 0.001
"""So slight that it only keeps finite the coefficient of a category in which nobody came back."""
DRAWS = 500


class Grouped(NamedTuple):
    """A sparse matrix and its outcomes, sorted by group. Group g has the rows from `starts[g]` up to the next's."""

    indptr: Array
    indices: Array
    values: Array
    case: Array
    starts: Array

    @classmethod
    def of(cls, X: sparse.csr_array, case: Array, group: Array) -> "Grouped":
        order = np.argsort(group, kind="stable")
        X = X[order]
        return cls(X.indptr, X.indices, X.data, case[order].astype(float), np.r_[0, np.bincount(group).cumsum()])


class Fit(NamedTuple):
    """`variance` is that between the groups. `intercept_variances` say how uncertain each group's intercept is."""

    coefficients: Array
    variance: float
    intercepts: Array
    intercept_variances: Array


def fit_logistic(X: sparse.csr_array, case: Array) -> Array:
    """The coefficients without any groups, by Newton's method from the overall rate. The first column is constant."""
    coefficients = np.r_[special.logit((case.sum() + 0.5) / (len(case) + 1)), np.zeros(X.shape[1] - 1)]
    for _ in range(50):
        risk = special.expit(X @ coefficients)
        gradient = (case - risk) @ X - RIDGE * coefficients
        step = linalg.solve(information_matrix(X, risk * (1 - risk)), gradient, assume_a="pos")
        coefficients = coefficients + step.clip(-2, 2)
        if gradient @ step < 1e-3:
            break
    return coefficients


@dataclass(frozen=True, eq=False)
class MixedModel:
    """The fitted model. Its search moves in units of each parameter's standard error, so it takes only a few steps.

    Attributes:
        whitening: The matrix that turns those units into coefficients.
        variance_unit: The same for the variance.
    """

    data: Grouped
    whitening: Array
    variance_unit: float
    fit: Fit

    @classmethod
    def of(cls, X: sparse.csr_array, case: Array, group: Array) -> "MixedModel":
        """Groups are numbered from 0, without gaps."""
        coefficients = fit_logistic(X, case)
        risk = special.expit(X @ coefficients)
        weight = risk * (1 - risk)
        excess, information = np.bincount(group, case - risk), np.bincount(group, weight)
        variance = float(np.clip((excess**2 / information - 1).sum() / information.sum(), 1e-4, 1))
        shrinkage = 1 / (1 + variance * information)
        by_group = (sparse.csr_array((weight, (group, np.arange(len(group))))) @ X).toarray()
        curvature = information_matrix(X, weight) - (by_group.T * variance * shrinkage) @ by_group
        whitening = linalg.inv(linalg.cholesky(curvature))
        variance_unit = 1 / np.sqrt(((information * shrinkage) ** 2).sum() / 2)
        start = Fit(coefficients, variance, np.zeros(len(excess)), np.zeros(len(excess)))
        rough = cls(Grouped.of(X, case, group), whitening, variance_unit, start)
        return cls(rough.data, whitening, variance_unit, rough.refit(np.ones(len(excess)), precision=1e-3))

    def refit(self, copies: Array, precision: float) -> Fit:
        """Fits it again with so many `copies` of each group, to within that `precision` in standard errors."""
        intercepts, variances = self.fit.intercepts.copy(), np.zeros(len(copies))

        def parameters(point: Array) -> tuple[Array, float]:
            return self.fit.coefficients + self.whitening @ point[1:], float(point[0] * self.variance_unit)

        def loss(point: Array) -> tuple[float, Array]:
            coefficients, variance = parameters(point)
            value, by_coefficient, by_variance = _laplace(
                self.data, copies, coefficients, variance, intercepts, variances
            )
            gradient = np.r_[by_variance * self.variance_unit, (by_coefficient - RIDGE * coefficients) @ self.whitening]
            return float(RIDGE * coefficients @ coefficients / 2 - value), -gradient

        start = np.r_[self.fit.variance / self.variance_unit, np.zeros(len(self.whitening))]
        bounds = [(0, None), *[(None, None)] * len(self.whitening)]
        best = optimize.minimize(loss, start, jac=True, bounds=bounds, options={"gtol": precision, "ftol": 0}).x
        return Fit(*parameters(best), intercepts, variances)

    def ratios(self, coefficients: Array, intercepts: Array) -> Array:
        """Each group's readmissions as predicted with its intercept, over those expected without. NaN skips one."""
        predicted, expected = self.totals(coefficients, intercepts)
        return predicted / expected

    def totals(self, coefficients: Array, intercepts: Array) -> Array:
        """Each group's predicted readmissions with its intercept, and without."""
        return _totals(self.data, coefficients, intercepts)

    def ratio_intervals(self, seed: int) -> Array:
        """The 2.5th and 97.5th percentiles of each group's ratio, by CMS's bootstrap over groups."""
        random, groups = np.random.default_rng(seed), len(self.fit.intercepts)
        draws = np.empty((DRAWS, groups))
        for draw in draws:
            copies = np.bincount(random.integers(groups, size=groups), minlength=groups).astype(float)
            fit = self.refit(copies, precision=0.1)
            intercepts = random.normal(fit.intercepts, np.sqrt(fit.intercept_variances))
            draw[:] = self.ratios(fit.coefficients, np.where(copies > 0, intercepts, np.nan))
        return np.nanquantile(draws, [0.025, 0.975], axis=0)


def information_matrix(X: sparse.csr_array, weight: Array) -> Array:
    return (X.T @ (X * weight[:, None]).tocsr()).toarray() + RIDGE * np.eye(X.shape[1])


@numba.njit(cache=True, nogil=True)
def _odds(data: Grouped, group: int, coefficients: Array) -> tuple[Array, float]:
    """The group's odds without its intercept, and the sum of its cases' log odds."""
    first = data.starts[group]
    odds, of_cases = np.empty(data.starts[group + 1] - first), 0.0
    for i in range(len(odds)):
        log_odds = 0.0
        for at in range(data.indptr[first + i], data.indptr[first + i + 1]):
            log_odds += data.values[at] * coefficients[data.indices[at]]
        odds[i] = np.exp(min(log_odds, 30.0))
        of_cases += data.case[first + i] * log_odds
    return odds, of_cases


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _moments(odds: Array, intercept: float) -> tuple[float, float, float]:
    """The sum of the risks, and its first two derivatives by the intercept."""
    factor, total, first, second = np.exp(intercept), 0.0, 0.0, 0.0
    for each in odds:
        risk = 1 - 1 / (1 + each * factor)
        weight = risk * (1 - risk)
        total, first, second = total + risk, first + weight, second + weight * (1 - 2 * risk)
    return total, first, second


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _laplace(
    data: Grouped, copies: Array, coefficients: Array, variance: float, intercepts: Array, variances: Array
) -> tuple[float, Array, float]:
    """The log-likelihood, and its derivatives by the coefficients and by the variance.

    Each group's most likely intercept u is found by Newton's method, and left in `intercepts`. There, a group adds
    its log-likelihood − u² / (2 × variance) − log(1 + variance × information) / 2.
    """
    value, by_coefficient, by_variance = 0.0, np.zeros(len(coefficients)), 0.0
    for group in np.flatnonzero(copies):
        first, last = data.starts[group], data.starts[group + 1]
        odds, of_cases = _odds(data, int(group), coefficients)
        cases, intercept = data.case[first:last].sum(), intercepts[group]
        for _ in range(50):
            expected, information, skew = _moments(odds, intercept)
            step = (variance * (cases - expected) - intercept) / (1 + variance * information)
            if abs(step) < 1e-9:
                break
            intercept += max(-1.0, min(step, 1.0))
        excess, shrinkage = cases - expected, 1 / (1 + variance * information)
        intercepts[group], variances[group] = intercept, variance * shrinkage
        factor, half, log_likelihood = np.exp(intercept), variance * shrinkage / 2, of_cases + cases * intercept
        for i in range(len(odds)):
            risk = 1 - 1 / (1 + odds[i] * factor)
            log_likelihood += np.log(1 - risk)
            slope = data.case[first + i] - risk - half * risk * (1 - risk) * (1 - 2 * risk - 2 * half * skew)
            for at in range(data.indptr[first + i], data.indptr[first + i + 1]):
                by_coefficient[data.indices[at]] += copies[group] * slope * data.values[at]
        value += copies[group] * (log_likelihood - intercept * excess / 2 + np.log(shrinkage) / 2)
        by_variance += (
            copies[group] * (excess**2 - shrinkage * (information + variance * skew * excess * shrinkage)) / 2
        )
    return value, by_coefficient, by_variance


@numba.njit(cache=True, nogil=True)
def _totals(data: Grouped, coefficients: Array, intercepts: Array) -> Array:
    totals = np.full((2, len(intercepts)), np.nan)
    for group in np.flatnonzero(~np.isnan(intercepts)):
        odds = _odds(data, int(group), coefficients)[0]
        totals[0, group], totals[1, group] = _moments(odds, intercepts[group])[0], _moments(odds, 0.0)[0]
    return totals
