"""95% intervals that resample patients, so that one patient's many discharges do not count as many people."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from readmit.core.arrays import Array
from readmit.metrics.population import Statistic

Key = TypeVar("Key", bound=Hashable)
RESAMPLES = 300


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


class Draws(NamedTuple):
    """A statistic on the data and on each resample. Draws from one `resample` call are paired."""

    value: float
    resampled: Array

    def minus(self, other: "Draws") -> "Draws":
        return Draws(self.value - other.value, self.resampled - other.resampled)

    def over(self, other: "Draws") -> "Draws":
        return Draws(self.value / other.value, self.resampled / other.resampled)

    def estimate(self) -> Estimate:
        estimable = self.resampled[~np.isnan(self.resampled)]
        if np.isnan(self.value) or len(estimable) < len(self.resampled) / 2:
            return Estimate(self.value, np.nan, np.nan)
        low, high = np.quantile(estimable, [0.025, 0.975], method="weibull")
        return Estimate(self.value, float(low), float(high))


def resample(statistics: Mapping[Key, Statistic], patient: Array, seed: int = 0) -> dict[Key, Draws]:
    """Every statistic on the same bootstrap samples of patients. `patient` numbers each row's patient."""
    patients, patient = np.unique(patient, return_inverse=True)
    random = np.random.default_rng(seed)
    draws = np.empty((len(statistics), RESAMPLES))
    for draw in draws.T:
        drawn = np.bincount(random.integers(len(patients), size=len(patients)), minlength=len(patients))
        counts = drawn.astype(float)[patient]
        draw[:] = [statistic(counts) for statistic in statistics.values()]
    once = np.ones(len(patient))
    return {key: Draws(statistics[key](once), row) for key, row in zip(statistics, draws, strict=True)}


def mean_over(parts: Sequence[tuple[Array, Statistic]]) -> Statistic:
    """The mean of statistics that each see their own rows, such as a fold's, over those that can be estimated."""

    def statistic(counts: Array) -> float:
        estimable = [value for rows, part in parts if not np.isnan(value := part(counts[rows]))]
        return sum(estimable) / len(estimable) if estimable else np.nan

    return statistic
