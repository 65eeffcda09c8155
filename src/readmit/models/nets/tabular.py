"""Networks on a table of features."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import polars as pl
from pydantic import PositiveInt
from torch import nn

from readmit.core.arrays import Array, Outcome
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs, Rows
from readmit.models.base import Penalty, estimator
from readmit.models.nets.encoders import Residual, maxout_blocks, perceptron
from readmit.models.nets.heads import CoxHead, DeepHitHead, Head
from readmit.models.nets.training import CurveNetwork


@estimator
class TableNetwork(CurveNetwork):
    """A Cox head on the table's normalised columns."""

    saves = ("encoding_",)

    def _with_derived(self, inputs: Inputs) -> Inputs:
        """Returns the inputs with any further columns that this network makes of them."""
        return inputs

    def _left_out(self, inputs: Inputs) -> list[str]:
        return []

    def _prepare(self, train: Rows) -> None:
        inputs = self._with_derived(train.inputs)
        self.encoding_ = Encoding.fit(inputs.drop(self._left_out(inputs)), robust=True, splines=True)

    def _arrays(self, inputs: Inputs) -> tuple[Array, ...]:
        return (self.encoding_.dense(self._with_derived(inputs).table),)

    def _head(self, outcome: Outcome) -> Head:
        return CoxHead.of(outcome)


@estimator
class DeepSurv(TableNetwork):
    """A perceptron under the Cox loss (Katzman et al. 2018)."""

    def _encoder(self) -> nn.Module:
        return perceptron(self.encoding_.width, self.width, self.depth, self.dropout, normalised=True)


@estimator
class ResDeepS(TableNetwork):
    """DeepSurv with residual blocks."""

    activation: Literal["elu", "celu", "gelu"] = "elu"

    def _encoder(self) -> nn.Module:
        # At its usual alpha of 1, CELU would be ELU exactly.
        activations: dict[str, Callable[[], nn.Module]] = {
            "elu": nn.ELU,
            "celu": partial(nn.CELU, alpha=0.5),
            "gelu": nn.GELU,
        }
        blocks = (Residual(self.width, activations[self.activation], self.dropout) for _ in range(self.depth))
        return nn.Sequential(nn.Linear(self.encoding_.width, self.width), *blocks)


@estimator
class DeepHit(DeepSurv):
    """A chance for each cause and bin, under their likelihood plus `ranking` times a pair loss (Lee et al. 2018)."""

    bins: PositiveInt | None = None
    ranking: Penalty = 0.5

    def _head(self, outcome: Outcome) -> Head:
        return replace(DeepHitHead.of(outcome, self.horizon, self.bins), ranking=self.ranking)


@estimator
class MaxSurv(TableNetwork):
    """Blocks of maxout, batch norm and dropout under the Cox loss (Zhai et al. 2025), without the weather."""

    pieces: PositiveInt = 3
    measurements: bool = False

    def _left_out(self, inputs: Inputs) -> list[str]:
        return inputs.weather_columns

    def _encoder(self) -> nn.Module:
        return maxout_blocks(self.encoding_.width, self.width, self.depth, self.pieces, self.dropout)


@estimator
class EMaxSurv(MaxSurv):
    """MaxSurv with the season, the highest and lowest temperature, their difference, and age by decade."""

    def _left_out(self, inputs: Inputs) -> list[str]:
        """It keeps the weather. A derived column is left out only if the settings ignore it."""
        return [feature.name for feature in inputs.spec if feature.role != "input" and feature.name in inputs.table]

    def _with_derived(self, inputs: Inputs) -> Inputs:
        table = inputs.table
        if "age" in table.columns and table["age"].dtype.is_numeric():
            decade = pl.col("age").fill_nan(None) // 10 * 10
            table = table.with_columns(age_decade=decade.cast(pl.Int64).cast(pl.String))
        if {"max_temp", "min_temp"} <= set(table.columns):
            table = table.with_columns(temp_range=pl.col("max_temp") - pl.col("min_temp"))
        return replace(inputs, table=table)
