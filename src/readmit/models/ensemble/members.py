"""The ensemble's linear models and its network, as they are saved and scored. The trees are XGBoost's own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from readmit.core.arrays import Array
from readmit.models.average import Exposure
from readmit.models.lasso import LinearFit

PRIOR_EVENTS = 5
"""So many are added to both the observed and the expected events, which steadies the level of a stage with few."""


class LinearPredictors(NamedTuple):
    """Each linear model's predictor in two parts: from what was known at the discharge, and from the day and the news.

    Both are shaped (rows, near and far, causes).
    """

    at_discharge: Array
    since_discharge: Array

    @property
    def offset_for_trees(self) -> Array:
        """What the day and the news add to the log hazard of readmission in the near stages."""
        return self.since_discharge[:, 0, 0]


@dataclass(frozen=True, eq=False)
class LinearModels:
    """For each cause, one linear model for the near stages and one for the far stages.

    What brings a patient back soon is not what brings them back in a year.

    Attributes:
        weights: Shaped (near and far, causes, columns). `intercepts` lacks the last axis.
        is_near: Whether each stage is a near one.
        is_since_discharge: Whether each column is about the day or the news. Those columns come last.
        stage_levels: A further intercept for each cause and stage. The average hazard falls as the sickest leave, but
            one patient's need not.
    """

    weights: Array
    intercepts: Array
    is_near: Array
    is_since_discharge: Array
    stage_levels: Array

    @classmethod
    def of(
        cls, near: list[LinearFit], far: list[LinearFit], is_near: Array, is_since_discharge: Array
    ) -> "LinearModels":
        weights = np.array([[fit.weights for fit in fits] for fits in (near, far)])
        intercepts = np.array([[fit.intercept for fit in fits] for fits in (near, far)])
        return cls(weights, intercepts, is_near, is_since_discharge, np.zeros((len(near), len(is_near))))

    def with_stage_levels(self, X: Array, exposure: Exposure) -> "LinearModels":
        """Fits the `stage_levels` that give these rows as many events in each stage as they had."""
        observed = exposure.events.sum(axis=0)
        expected = exposure.under(self.log_ratios(self.predictors(X))).expected.sum(axis=0)
        return replace(self, stage_levels=np.log((observed + PRIOR_EVENTS) / (expected + PRIOR_EVENTS)))

    def predictors(self, X: Array) -> LinearPredictors:
        weights = self.weights.astype(X.dtype)
        split = np.count_nonzero(~self.is_since_discharge)
        # `einsum` sums row by row. A matrix product can round equal rows differently, and so break their tie.
        return LinearPredictors(
            at_discharge=np.einsum("np,kcp->nkc", X[:, :split], weights[:, :, :split]),
            since_discharge=np.einsum("np,kcp->nkc", X[:, split:], weights[:, :, split:]),
        )

    def log_ratios(self, predictors: LinearPredictors) -> Array:
        near, far = (predictors.at_discharge + predictors.since_discharge + self.intercepts).transpose(1, 0, 2)
        return np.where(self.is_near, near[:, :, None], far[:, :, None]) + self.stage_levels


@dataclass(frozen=True, eq=False)
class Perceptron:
    """The network, as far as scoring needs it. `nets.ensemble` trains it, with the same `forward` pass.

    `scale` multiplies each column. The larger it is, the less the penalty holds that column's weights back.
    """

    scale: Array
    weights: dict[str, Array]
    causes: int
    stage_share: float

    def log_ratios(self, X: Array) -> Array:
        """It works in double precision and then rounds, so that equal rows tie wherever they stand in a batch."""
        outputs = forward(self.weights, (X * self.scale).astype(float))
        return by_stage(outputs, self.causes, self.stage_share).astype(X.dtype)


def forward(weights: Mapping[str, Any], x: Any) -> Any:
    """Runs the network's two layers, both of which reach the outputs. It takes NumPy arrays and torch tensors alike."""
    first = (x @ weights["first"] + weights["first_bias"]).clip(min=0)
    second = (first @ weights["second"] + weights["second_bias"]).clip(min=0)
    return first @ weights["from_first"] + second @ weights["from_second"] + weights["bias"]


def by_stage(outputs: Any, causes: int, stage_share: float) -> Any:
    """Turns the network's outputs into log hazard ratios, shaped (rows, causes, stages).

    A cause's first output counts in every stage, and each further one in a stage of its own.
    """
    outputs = outputs.reshape(len(outputs), causes, -1)
    return outputs[:, :, :1] + stage_share * outputs[:, :, 1:]
