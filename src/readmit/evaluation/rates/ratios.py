"""From each discharge's group, case mix and outcome to each group's standardised ratio and rate, with intervals."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import linalg, sparse, special, stats

from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.evaluation.rates.mixed_model import RIDGE, MixedModel, fit_logistic, information_matrix
from readmit.metrics.intervals import Estimate

GROUP_RIDGE = 0.1
"""So slight that it only tells the groups' intercepts from the constant."""

LEAST_GROUPS, MOST_LEVELS = 10, 500


class Totals(NamedTuple):
    """Sums over each group's discharges, so that those of several groups add up.

    Attributes:
        variance: The variance of `observed`.
        slopes: How `expected` moves with each independent error in the case mix's coefficients, as (groups, errors).
    """

    observed: Array
    expected: Array
    variance: Array
    slopes: Array

    def take(self, groups: Array | list[int]) -> "Totals":
        return Totals(*(each[groups] for each in self))

    def together(self) -> "Totals":
        return Totals(*(each.sum(axis=0, keepdims=True) for each in self))

    def less(self, part: "Totals") -> "Totals":
        return Totals(*(whole - each for whole, each in zip(self, part, strict=True)))


class CaseMix(NamedTuple):
    """A logistic model with an intercept for each group, so that a bad site is not put down to its kind of patient.

    `errors` is a square root of the covariance of the `coefficients`.
    """

    coefficients: Array
    intercepts: Array
    errors: Array

    @classmethod
    def fit(cls, X: sparse.csr_array, case: Array, group: Array) -> "CaseMix":
        """Fits it by Newton's method. The intercepts are eliminated from each step, as there may be thousands."""
        coefficients = np.r_[special.logit(case.mean()), np.zeros(X.shape[1] - 1)]
        intercepts = np.zeros(group.max() + 1)
        for _ in range(50):
            risk = special.expit(X @ coefficients + intercepts[group])
            weight = risk * (1 - risk)
            by_coefficient = (case - risk) @ X - RIDGE * coefficients
            by_intercept = np.bincount(group, case - risk) - GROUP_RIDGE * intercepts
            own = np.bincount(group, weight) + GROUP_RIDGE
            shared = _sums(X, weight, group, len(intercepts))
            curvature = information_matrix(X, weight) - (shared.T / own) @ shared
            step = linalg.solve(curvature, by_coefficient - (by_intercept / own) @ shared, assume_a="pos")
            intercept_step = (by_intercept - shared @ step) / own
            coefficients, intercepts = coefficients + step.clip(-2, 2), intercepts + intercept_step.clip(-2, 2)
            if by_coefficient @ step + by_intercept @ intercept_step < 1e-3:
                break
        return cls(coefficients, intercepts, linalg.inv(linalg.cholesky(curvature)))

    def expected(self, X: sparse.csr_array, group: Array, groups: int) -> tuple[Array, Array]:
        """Each group's readmissions if it were a typical one, and their `Totals.slopes`."""
        risk = special.expit(X @ self.coefficients)
        return np.bincount(group, risk, groups), _sums(X, risk * (1 - risk), group, groups) @ self.errors

    def totals(self, X: sparse.csr_array, case: Array, group: Array, patient: Array) -> Totals:
        """The totals of the rows that were fitted. The variance counts patients, as one may come back many times."""
        residual = case - special.expit(X @ self.coefficients + self.intercepts[group])
        rows = pl.DataFrame({"group": group, "patient": patient, "residual": residual})
        patients = rows.group_by("group", "patient", maintain_order=True).sum()
        variance = np.bincount(patients["group"].to_numpy(), patients["residual"].to_numpy() ** 2)
        observed = np.bincount(group, case)
        at_least = observed * variance.sum() / observed.sum()  # A small group's own variance may be low by chance.
        expected, slopes = self.expected(X, group, len(observed))
        return Totals(observed, expected, np.maximum(variance, at_least), slopes)


def ratio(group: Totals, rest: Totals) -> tuple[Array, Array]:
    """Observed over expected, divided by the same of the rest. With it comes the variance of its logarithm."""
    slopes = group.slopes / group.expected[:, None] - rest.slopes / rest.expected[:, None]
    variance = group.variance / group.observed**2 + rest.variance / rest.observed**2 + (slopes**2).sum(axis=1)
    return (group.observed / group.expected) / (rest.observed / rest.expected), variance


def ratio_interval(group: Totals, rest: Totals, error_rate: float) -> Estimate:
    """For one group: Jeffreys's interval of a ratio of two Poisson counts, scaled to have the ratio's variance."""
    value, variance = ratio(group, rest)
    scale = (1 / group.observed + 1 / rest.observed) / variance
    ours, theirs = scale * group.observed, scale * rest.observed
    least_share = special.betaincinv(ours + 0.5, theirs + 0.5, error_rate / 2)
    least_share_of_rest = special.betaincinv(theirs + 0.5, ours + 0.5, error_rate / 2)
    with np.errstate(divide="ignore", over="ignore"):
        low = value * least_share / (1 - least_share) * theirs / ours
        high = value * (1 - least_share_of_rest) / least_share_of_rest * theirs / ours
    return Estimate(value.item(), low.item(), high.item())


def _sums(X: sparse.csr_array, weight: Array, group: Array, groups: int) -> Array:
    """Each group's weighted sum of the rows of `X`."""
    return (sparse.csr_array((weight, (group, np.arange(len(group)))), (groups, len(group))) @ X).toarray()


class Standardised(NamedTuple):
    """Each group's standardised rate, with its interval. `expected_risk` is each discharge's, in an average group."""

    rate: Array
    low: Array
    high: Array
    expected_risk: Array
    is_hierarchical: bool

    def of_group(self, group: int) -> Estimate:
        return Estimate(float(self.rate[group]), float(self.low[group]), float(self.high[group]))


def standardise(X: sparse.csr_array, case: Array, group: Array, seed: int = 0) -> Standardised:
    """With too few groups to estimate their spread, a rate is observed over expected, with an exact interval."""
    overall, discharges = case.mean(), np.bincount(group)
    if len(discharges) < LEAST_GROUPS:
        risk = special.expit(X @ fit_logistic(X, case))
        cases, scale = np.bincount(group, case), overall * discharges / np.bincount(group, risk)
        low = np.nan_to_num(stats.beta.ppf(0.025, cases, discharges - cases + 1), nan=0)
        high = np.nan_to_num(stats.beta.ppf(0.975, cases + 1, discharges - cases), nan=1)
        rate, low, high = (np.minimum(scale * each, 1) for each in (cases / discharges, low, high))
        return Standardised(rate, low, high, risk, is_hierarchical=False)
    model = MixedModel.of(X, case, group)
    low, high = overall * model.ratio_intervals(seed)
    rate = overall * model.ratios(model.fit.coefficients, model.fit.intercepts)
    return Standardised(rate, low, high, special.expit(X @ model.fit.coefficients), is_hierarchical=True)


def design(case_mix: pl.DataFrame, patient: Array) -> sparse.csr_array:
    """The design matrix: a constant, each number with a flag for its blanks, and indicators of the categories."""
    columns = [sparse.csr_array(np.ones((len(patient), 1)))]
    for column in case_mix:
        if not column.dtype.is_numeric():
            columns.append(_indicators(column.fill_null(""), patient))
            continue
        values = column.cast(float).to_numpy()
        is_blank = np.isnan(values)
        if not is_blank.all() and (spread := np.nanstd(values)) > 0:
            columns.append(sparse.csr_array(np.nan_to_num((values - np.nanmean(values)) / spread)[:, None]))
        if is_blank.any():
            columns.append(sparse.csr_array(is_blank[:, None].astype(float)))
    return sparse.hstack(columns, "csr")


def _indicators(column: pl.Series, patient: Array) -> sparse.csr_array:
    """The commonest level is the reference. Those of a few patients share one indicator."""
    common = privacy.common_levels(column, patient)[:MOST_LEVELS]
    level = column.replace_strict(common, range(len(common)), default=len(common), return_dtype=pl.Int64).to_numpy()
    rows = np.flatnonzero(level)
    return sparse.csr_array((np.ones(len(rows)), (rows, level[rows] - 1)), (len(level), level.max()))
