"""Boosted trees."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import xgboost
from pydantic import PositiveInt
from scipy import special

from readmit import models
from readmit.core.arrays import Array, Outcome
from readmit.core.curves import Curves
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs, Rows
from readmit.metrics.population import Status, causes_of, status
from readmit.models.base import CurveModel, Model, Rate, estimator, labels
from readmit.models.hazards import Breslow, Loss, RiskSets

BINS = 64
FEW_ROWS = 3000


class _Sample(NamedTuple):
    """Some rows' features, and their loss as a function of their scores."""

    matrix: xgboost.DMatrix
    loss: Callable[[Array], Loss]


@estimator
class Boosted(Model):
    """The settings and the training loop of boosted trees.

    Left blank, `learning_rate` follows the amount of data, and `patience` follows the rate.
    """

    depth: PositiveInt = 3
    learning_rate: Rate | None = None
    rounds: PositiveInt = 1000
    patience: PositiveInt | None = None

    saves: ClassVar[tuple[str, ...]] = ("encoding_",)
    stops_early = True

    def _boost(self, name: str, train: _Sample, validation: _Sample | None) -> xgboost.Booster:
        """Add trees until the validation loss no longer falls, or for the rounds that `tuned_` has under `name`."""
        usual_rate = 0.05 if train.matrix.num_row() < FEW_ROWS else 0.1
        # The rate is kept too, since a number of rounds holds only for the rate at which it was found.
        rate = self.tuned_.setdefault("rate", self.learning_rate or usual_rate)
        settings = {
            "max_depth": self.depth,
            "eta": rate,
            "subsample": 0.8,
            "colsample_bynode": 0.3 if train.matrix.num_col() > 20 else 0.6,
            "min_child_weight": 5,
            "lambda": 10,
            "max_bin": BINS,
            "base_score": 0,
            "seed": self.seed,
        }
        booster = xgboost.Booster(settings, [train.matrix, validation.matrix] if validation else [train.matrix])
        rounds = self.rounds if validation else round(self.tuned_.get(name, 1))
        patience = self.patience or round(1.5 / rate)
        best_loss, best_round = np.inf, rounds
        for this_round in range(1, rounds + 1):
            booster.update(train.matrix, this_round, objective(train.loss))
            if validation:
                loss = validation.loss(booster.predict(validation.matrix, output_margin=True)).value
                if loss < best_loss:
                    best_loss, best_round = loss, this_round
                if this_round - best_round >= patience:
                    break
        self.tuned_[name] = best_round
        return booster[:best_round]

    def _matrix(self, inputs: Inputs) -> Array:
        return self.encoding_.for_trees(inputs.table)


@estimator
class GBoost(Boosted, CurveModel):
    """Gradient-boosted trees under the Cox loss, one set for each cause, with Breslow's baseline."""

    saves: ClassVar[tuple[str, ...]] = ("boosters_", "baseline_")

    def for_days_at_home(self) -> Model:
        return models.DailyGBoost(**self.get_params())

    def _fit(self, train: Rows, validation: Rows | None) -> None:
        self.encoding_ = Encoding.fit(train.inputs)
        X = self._matrix(train.inputs)
        matrix = xgboost.DMatrix(X)
        held_out_matrix = xgboost.DMatrix(self._matrix(validation.inputs)) if validation else None
        self.boosters_ = []
        for cause in causes_of(train.outcome.event):
            held_out = None
            if validation and held_out_matrix:
                held_out = _Sample(held_out_matrix, _cox_loss(validation.outcome, cause))
            sample = _Sample(matrix, _cox_loss(train.outcome, cause))
            self.boosters_.append(self._boost(f"rounds_{cause}", sample, held_out))
        self.baseline_ = Breslow.fit(margins(self.boosters_, X), train.outcome, self.horizon)

    def _curves(self, inputs: Inputs) -> Curves:
        return self.baseline_.curves(margins(self.boosters_, self._matrix(inputs)))


@estimator
class XGBoost(Boosted):
    """Gradient-boosted trees on the yes/no label at the horizon. It gives no curve."""

    saves = ("start_", "booster_")

    def _fit(self, train: Rows, validation: Rows | None) -> None:
        self.encoding_ = Encoding.fit(train.inputs)
        at_horizon = labels(train.outcome, self.horizon)
        self.start_ = at_horizon.log_odds()
        held_out = self._sample(validation.inputs, status(validation.outcome, self.horizon)) if validation else None
        self.booster_ = self._boost("rounds", self._sample(train.inputs, at_horizon), held_out)

    def _risk(self, inputs: Inputs) -> Array:
        score = margins([self.booster_], self._matrix(inputs))[:, 0]
        return special.expit(self.start_ + score.astype(float))

    def _sample(self, inputs: Inputs, at_horizon: Status) -> _Sample:
        case, weight = at_horizon.case, np.nan_to_num(at_horizon.weight)

        def cross_entropy(score: Array) -> Loss:
            score = score + self.start_
            risk = special.expit(score)
            value = (weight * (np.logaddexp(0, score) - case * score)).sum()
            return Loss(value, weight * (risk - case), weight * risk * (1 - risk))

        return _Sample(xgboost.DMatrix(self._matrix(inputs)), cross_entropy)


def margins(boosters: list[xgboost.Booster], X: Any) -> Array:
    """Returns each booster's raw score, shaped (rows, boosters)."""
    return np.column_stack(
        [each.inplace_predict(X, predict_type="margin", validate_features=False) for each in boosters]
    )


def objective(loss: Callable[[Array], Loss]) -> Callable[[Array, xgboost.DMatrix], tuple[Array, Array]]:
    """Turns a loss into a custom objective for XGBoost."""

    def derivatives(score: Array, _: xgboost.DMatrix) -> tuple[Array, Array]:
        found = loss(score)
        return found.gradient, found.curvature

    return derivatives


def _cox_loss(outcome: Outcome, cause: int) -> Callable[[Array], Loss]:
    sets = RiskSets(outcome.time, outcome.event == cause)

    def loss(score: Array) -> Loss:
        value, expected = sets.loss(score)
        return Loss(value, gradient=expected - sets.case, curvature=expected)

    return loss
