"""95% intervals that resample patients, so that one patient's many discharges do not count as many people."""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple, TypeVar

import numpy as np

from readmit.core.arrays import Array, ratio
from readmit.core.threads import in_threads
from readmit.metrics.population import Statistic, value_of

Key = TypeVar("Key", bound=Hashable)
RESAMPLES = 300
AT_ONCE = 30
"""Resamples are computed in blocks of so many, which bounds the memory."""
Z_95 = NormalDist().inv_cdf(0.975)
"""The 95% interval of a normal estimate reaches so many standard errors to each side."""


class Estimate(NamedTuple):
    """A value and its 95% interval. Whatever could not be estimated is NaN."""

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
        """Returns the percentile interval, which is blank if under half of the resamples have a value."""
        estimable = self.resampled[~np.isnan(self.resampled)]
        if np.isnan(self.value) or len(estimable) < len(self.resampled) / 2:
            return Estimate(self.value, np.nan, np.nan)
        low, high = np.quantile(estimable, [0.025, 0.975], method="weibull")
        return Estimate(self.value, float(low), float(high))


def resample(statistics: Mapping[Key, Statistic], patient: Array, seed: int = 0) -> dict[Key, Draws]:
    """Computes every statistic on the same bootstrap samples of patients. `patient` gives each row's patient."""
    patients, patient = np.unique(patient, return_inverse=True)

    def on_block(times_drawn: Array) -> Array:
        """Takes draws shaped (patients, resamples), and returns values shaped (statistics, resamples)."""
        counts = times_drawn[patient].astype(float)
        return np.reshape([each(counts) for each in statistics.values()], (-1, AT_ONCE))

    resampled = np.hstack(in_threads(on_block, _times_drawn(len(patients), seed)))
    draws = {}
    for (key, statistic), values in zip(statistics.items(), resampled, strict=True):
        draws[key] = Draws(value_of(statistic, len(patient)), values)
    return draws


@lru_cache(1)
def _times_drawn(patients: int, seed: int) -> Array:
    """Returns how often each patient is in each resample, shaped (blocks, patients, resamples in a block)."""
    random = np.random.default_rng(seed)
    times = np.empty((RESAMPLES // AT_ONCE, patients, AT_ONCE), np.uint8)
    for block, resample in np.ndindex(len(times), AT_ONCE):
        times[block, :, resample] = np.bincount(random.integers(patients, size=patients), minlength=patients)
    return times


def mean_over(parts: Sequence[tuple[Array, Statistic]]) -> Statistic:
    """Returns the mean of statistics that each see their own rows, such as a fold's, leaving out any that are NaN."""

    def statistic(counts: Array) -> Array:
        values = np.array([part(counts[rows]) for rows, part in parts])
        return ratio(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))

    return statistic
