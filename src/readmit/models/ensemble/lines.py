"""The ensemble's linear member."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from readmit.core.arrays import Array
from readmit.models.average import Exposure
from readmit.models.lasso import Line

PRIOR_EVENTS = 5


class Sums(NamedTuple):
    """Each line's sum over the columns up to the discharge, and over the day and the news.

    Both are shaped (rows, near and far, causes).
    """

    at_discharge: Array
    since: Array

    @property
    def since_for_near_readmission(self) -> Array:
        return self.since[:, 0, 0]


@dataclass(frozen=True, eq=False)
class Lines:
    """For each cause, one line for the near stages and one for the far.

    What brings a patient back soon is not what brings them back in a year.

    Attributes:
        weights: Shaped (near and far, causes, columns). `intercepts` lacks the last axis.
        is_near: For each stage.
        is_since_discharge: For each column. Those come last.
        stage_levels: Shaped (causes, stages). The average hazard falls as the sickest leave; a patient's need not.
    """

    weights: Array
    intercepts: Array
    is_near: Array
    is_since_discharge: Array
    stage_levels: Array

    @classmethod
    def of(cls, near: list[Line], far: list[Line], is_near: Array, is_since_discharge: Array) -> "Lines":
        weights = np.array([[line.weights for line in lines] for lines in (near, far)])
        intercepts = np.array([[line.intercept for line in lines] for lines in (near, far)])
        return cls(weights, intercepts, is_near, is_since_discharge, np.zeros((len(near), len(is_near))))

    def levelled(self, sums: Sums, exposure: Exposure) -> "Lines":
        """With the `stage_levels` that give these rows as many events in each stage as they had."""
        expected = exposure.under(self.log_ratios(sums)).expected.sum(axis=0)
        return replace(
            self, stage_levels=np.log((exposure.events.sum(axis=0) + PRIOR_EVENTS) / (expected + PRIOR_EVENTS))
        )

    def sums(self, X: Array) -> Sums:
        split, weights = np.count_nonzero(~self.is_since_discharge), self.weights.astype(X.dtype)
        # Summed row by row: a matrix product can round equal rows differently, and so break their tie.
        return Sums._make(np.einsum("np,kcp->nkc", X[:, each], weights[:, :, each]) for each in np.s_[:split, split:])

    def log_ratios(self, sums: Sums) -> Array:
        near, far = (sums.at_discharge + sums.since + self.intercepts).transpose(1, 0, 2)
        return np.where(self.is_near, near[:, :, None], far[:, :, None]) + self.stage_levels
