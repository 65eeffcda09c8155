"""Boosted trees."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xgboost
from pydantic import PositiveInt
from scipy import special

from readmit.arrays import Array
from readmit.curves import Curves
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs
from readmit.metrics.population import Status, causes_of, status
from readmit.models.base import CurveModel, Model, Rate, Rows, estimator, labels
from readmit.models.hazards import Breslow, RiskSets

Loss = Callable[[Array], tuple[float, Array, Array]]
"""From scores to the summed loss, its gradient and its curvature."""


@estimator
class Boosted(Model):
    depth: PositiveInt = 3
    learning_rate: Rate = 0.05
    rounds: PositiveInt = 1000
    patience: PositiveInt = 30

    stops_early = True

    def _boost(self, name: str, X: Any, loss: Loss, stop: tuple[Any, Loss] | None) -> xgboost.Booster:
        """Add trees until the loss on `stop` no longer falls, or for the rounds already settled under `name`."""
        train = xgboost.QuantileDMatrix(X, label=np.zeros(X.shape[0]), max_bin=64)
        watched = xgboost.DMatrix(stop[0]) if stop else None
        settings = {
            "max_depth": self.depth,
            "eta": self.learning_rate,
            "subsample": 0.8,
            "colsample_bynode": 0.3 if X.shape[1] > 20 else 0.6,
            "min_child_weight": 5,
            "lambda": 10,
            "max_bin": 64,
            "base_score": 0,
            "seed": self.seed,
        }
        booster = xgboost.Booster(settings, [train, watched] if watched else [train])
        rounds = self.rounds if stop else round(self.settled_.get(name, 1))
        best, kept = np.inf, rounds
        for done in range(1, rounds + 1):
            booster.update(train, done, lambda score, _: loss(score)[1:])
            if stop and watched:
                if (value := stop[1](booster.predict(watched, output_margin=True))[0]) < best:
                    best, kept = value, done
                if done - kept >= self.patience:
                    break
        self.settled_[name] = kept
        return booster[:kept]


@estimator
class GBoost(Boosted, CurveModel):
    """Gradient-boosted trees under the Cox loss, one set for each cause, with Breslow's baseline."""

    def _fit(self, train: Rows, stop: Rows | None) -> None:
        self.encoding_ = Encoding.fit(train.inputs)
        X = self.encoding_.for_trees(train.inputs.table)
        watched = self.encoding_.for_trees(stop.inputs.table) if stop else None
        self.boosters_ = [
            self._boost(f"rounds_{cause}", X, _cox(train, cause), (watched, _cox(stop, cause)) if stop else None)
            for cause in causes_of(train.outcome.event)
        ]
        self.baseline_ = Breslow.fit(self._scores(X), train.outcome, self.horizon)

    def _curves(self, inputs: Inputs) -> Curves:
        return self.baseline_.curves(self._scores(self.encoding_.for_trees(inputs.table)))

    def _scores(self, X: Array) -> Array:
        return np.column_stack([booster.inplace_predict(X, predict_type="margin") for booster in self.boosters_])


@estimator
class XGBoost(Boosted):
    """Gradient-boosted trees on the yes/no label at the horizon. It gives no curve."""

    def _fit(self, train: Rows, stop: Rows | None) -> None:
        self.encoding_ = Encoding.fit(train.inputs)
        at_horizon = labels(train.outcome, self.horizon)
        self.start_ = at_horizon.log_odds()
        watched = stop and (self.encoding_.for_trees(stop.inputs.table), self._loss(status(stop.outcome, self.horizon)))
        self.booster_ = self._boost(
            "rounds", self.encoding_.for_trees(train.inputs.table), self._loss(at_horizon), watched
        )

    def _risk(self, inputs: Inputs) -> Array:
        score = self.booster_.inplace_predict(self.encoding_.for_trees(inputs.table), predict_type="margin")
        return special.expit(self.start_ + score.astype(float))

    def _loss(self, at_horizon: Status) -> Loss:
        case, weight = at_horizon.case, np.nan_to_num(at_horizon.weight)

        def loss(score: Array) -> tuple[float, Array, Array]:
            score = score + self.start_
            risk = special.expit(score)
            value = (weight * (np.logaddexp(0, score) - case * score)).sum()
            return value, weight * (risk - case), weight * risk * (1 - risk)

        return loss


def _cox(rows: Rows, cause: int) -> Loss:
    sets = RiskSets(rows.outcome.time, rows.outcome.event == cause)

    def loss(score: Array) -> tuple[float, Array, Array]:
        value, expected = sets.loss(score)
        return value, expected - sets.case, expected

    return loss
