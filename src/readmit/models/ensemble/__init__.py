"""The default model: one forecast for every day at home, of which the discharge is day 0."""

from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np
import xgboost

from readmit.core.arrays import Array
from readmit.core.curves import Curves
from readmit.core.errors import InputError
from readmit.core.settings import Device
from readmit.features.encoding.news import News
from readmit.features.inputs import Inputs, Rows
from readmit.features.late_coding import without_partial_coding
from readmit.models.average import STAGE_STARTS, AverageHazard, Exposure, Stages
from readmit.models.base import CurveModel, estimator
from readmit.models.ensemble.design import Design
from readmit.models.ensemble.members import LinearModels, LinearPredictors, Perceptron
from readmit.models.landmarks import Landmarks, Limits
from readmit.models.lasso import LinearFit, fit_each_cause, numbered_groups
from readmit.models.screening import clear_rare_columns
from readmit.models.trees import objective

Member = Literal["cox", "trees", "network", "sequence", "bins"]
NETWORKS = {"network", "sequence", "bins"}  # A study.toml of an earlier run may name the last two.
VOTES = {"cox": 1, "trees": 2, "network": 2}

MOST_DISCHARGES, MOST_LATER_DAYS = 120_000, 25_000
EMPHASIS_OF_STAYS = np.array([1, 1, 0.7, 0.3, 0.1])
"""How much each of the `STAGE_STARTS` counts in the loss. Late events tell less about early ones."""
EMPHASIS_OF_LATER_DAYS = np.array([2, 1, 0.1, 0.1, 0.05])
"""On the days after the discharge they tell even less, since news soon fades."""
NEAR_STAGES_END = 3
"""The near stages end at so many times `Stages.early_days`."""
NEAR_EMPHASIS_IN_FAR_MODELS = 0.2

LASSO_PENALTY = 2.9
NETWORK_PENALTY = 2.0
MOST_COLUMNS = 200
"""The trees and the network get so many of the columns that the lasso kept, as well as the basic ones."""
USUAL_SD = 0.15
"""A column whose prior in the lasso had this standard deviation enters the network unscaled."""
LEAST_BASIC_SD = 0.05
"""A basic column enters the network as if its prior had at least this standard deviation."""
TREE_BINS = 64
LARGE_TABLE_ROWS = 20_000


class _Effort(NamedTuple):
    """How the trees grow, and how long the network trains. The rounds follow the root of the number of events."""

    depth: int
    learning_rate: float
    share_of_columns: float
    rounds_per_root_event: float
    most_rounds: int
    epochs: int
    most_steps: int


USUAL_EFFORT = _Effort(
    depth=5,
    learning_rate=0.12,
    share_of_columns=0.3,
    rounds_per_root_event=3.5,
    most_rounds=170,
    epochs=7,
    most_steps=700,
)
EFFORT_ON_A_LARGE_TABLE = _Effort(
    depth=8,
    learning_rate=0.04,
    share_of_columns=0.15,
    rounds_per_root_event=4.5,
    most_rounds=400,
    epochs=14,
    most_steps=2000,
)


class _Plan(NamedTuple):
    """Everything in which training on one table differs from training on records.

    Attributes:
        is_near: Whether each stage is a near one.
        emphasis_of_stays, emphasis_of_later_days: How much each stage counts in the loss, for these two kinds of row.
    """

    is_near: Array
    emphasis_of_stays: Array
    emphasis_of_later_days: Array
    effort: _Effort

    @classmethod
    def of(cls, inputs: Inputs, stages: Stages) -> "_Plan":
        if inputs.timeline is None:
            # In one table, all of follow-up counts alike. With no histories to go through, there is time for more.
            alike = np.ones(len(stages.starts))
            effort = EFFORT_ON_A_LARGE_TABLE if len(inputs) >= LARGE_TABLE_ROWS else USUAL_EFFORT
            return cls(alike.astype(bool), alike, alike, effort)
        is_near = stages.starts < NEAR_STAGES_END * stages.early_days
        usual_stage = np.searchsorted(STAGE_STARTS * stages.early_days, stages.starts, side="right") - 1
        return cls(is_near, EMPHASIS_OF_STAYS[usual_stage], EMPHASIS_OF_LATER_DAYS[usual_stage], USUAL_EFFORT)


class _TrainingRows(NamedTuple):
    """The design matrix and the outcomes. The first `stay_rows` show the stays, and the rest are later days.

    `emphasised` is the `exposure`, weighted so that the early stages count most.
    """

    X: Array
    exposure: Exposure
    emphasised: Exposure
    stay_rows: int

    @property
    def stays(self) -> "_TrainingRows":
        rows = np.s_[: self.stay_rows]
        return _TrainingRows(self.X[rows], self.exposure.take(rows), self.emphasised.take(rows), self.stay_rows)


@estimator
class Ensemble(CurveModel):
    """The average patient's hazard on that day, times a ratio for each cause and stage ahead.

    The log ratio is a weighted mean of those of three members:

    1. Linear models under the group lasso. They also pick the columns that the other two members get.
    2. Boosted trees, for readmission in the near stages. They learn how the facts at the discharge act together, and
       leave the day and the news to the linear models.
    3. A small network, for every cause and stage. It is also given the linear predictors, so it can learn how much
       news matters for whom, and for how long.

    It is `daily` where a run finds that the records show the days at home. Otherwise it learns from discharges alone.
    """

    members: list[Member] | None = None
    daily: bool = False
    device: Device = "auto"

    saves = ("average_", "design_", "centre_", "linear_", "columns_", "trees_", "network_", "votes_")

    @property
    def reads_codes(self) -> bool:
        return True

    @property
    def news(self) -> News | None:
        return self.design_.news

    def check(self, inputs: Inputs) -> None:
        if self.daily and inputs.timeline is None:
            raise InputError("One table has no days at home. Leave `daily` off, or give the `X` of `readmit.prepare`.")

    def for_days_at_home(self) -> Self:
        return replace(self, daily=True)

    def _fit(self, train: Rows, validation: Rows | None) -> None:
        stages = Stages.fit(train.outcome, self.horizon)
        self.average_ = AverageHazard.fit(train.outcome, self.horizon, stages)
        plan = _Plan.of(train.inputs, stages)
        rows = self._fit_design(train, plan)
        early_readmission = self._fit_linear(rows, plan.is_near)
        self.columns_ = self._most_important_columns(rows.X, early_readmission)

        members = set(self.members or VOTES)
        self.votes_ = dict(VOTES)
        self.trees_ = self._fit_trees(rows.stays, plan.effort) if "trees" in members else None
        self.network_ = self._fit_network(rows, early_readmission, plan.effort) if members & NETWORKS else None

    def _fit_design(self, train: Rows, plan: _Plan) -> _TrainingRows:
        """Draws the days to learn from, fits `design_` and `centre_` to them, and returns them as a matrix."""
        most = Limits(MOST_DISCHARGES, MOST_LATER_DAYS if self.daily else 0)
        days = Landmarks.drawn(train, self.horizon, self.seed, most).partly_uncoded(self.seed)
        inputs, outcome = days.rows
        exposure = self.average_.exposure(inputs.days_home, outcome).weighted(days.weight[:, None, None])
        shows_a_stay = np.arange(len(inputs)) < days.stay_rows
        emphasis = np.where(shows_a_stay[:, None], plan.emphasis_of_stays, plan.emphasis_of_later_days)
        emphasised = exposure.weighted(emphasis[:, None, :])

        readmissions = _readmissions(emphasised)
        self.design_ = Design.fit(inputs, days.stay_rows, readmissions, self.daily)
        X = self.design_.training_matrix(inputs, days.stay_rows, readmissions)
        clear_rare_columns(X, inputs.patient)
        self.centre_ = X.mean(axis=0).round(2)  # That is near enough, and too coarse to show any one patient.
        X -= self.centre_
        return _TrainingRows(X, exposure, emphasised, days.stay_rows)

    @property
    def _penalty_scale(self) -> float:
        """Every member's penalty grows with this. The more groups of columns there are, the less any one will do."""
        return float(np.sqrt(self.design_.group_count))

    def _fit_linear(self, rows: _TrainingRows, is_near: Array) -> LinearFit:
        """Fits `linear_`, and returns its model of readmission in the near stages."""
        group = numbered_groups(self.design_.groups)
        penalty = LASSO_PENALTY * self._penalty_scale**0.5
        near = far = fit_each_cause(rows.X, group, rows.emphasised, penalty)
        if not is_near.all():
            far_ahead = rows.stays.exposure.weighted(np.where(is_near, NEAR_EMPHASIS_IN_FAR_MODELS, 1))
            far = fit_each_cause(rows.stays.X, group, far_ahead, penalty)
        linear = LinearModels.of(near, far, is_near, self.design_.is_since_discharge)
        self.linear_ = linear.with_stage_levels(rows.X, rows.emphasised)
        return near[0]

    def _most_important_columns(self, X: Array, fit: LinearFit) -> Array:
        """Returns the basic columns, and those with the largest effects in `fit`, both alone and with their group."""
        group = numbered_groups(self.design_.groups)
        effect = np.abs(fit.weights) * np.sqrt(np.einsum("np,np->p", X, X))
        effect_of_group = np.sqrt(np.bincount(group, effect**2))[group]
        importance = effect * effect_of_group
        best = np.argsort(-importance, kind="stable")[:MOST_COLUMNS]
        return np.union1d(best[importance[best] > 0], np.flatnonzero(self.design_.is_basic))

    def _fit_trees(self, stays: _TrainingRows, effort: _Effort) -> xgboost.Booster:
        readmissions = _readmissions(stays.emphasised)
        rounds = round(effort.rounds_per_root_event * np.sqrt(readmissions.events.sum()))
        matrix = xgboost.QuantileDMatrix(self._for_trees(stays.X), max_bin=TREE_BINS)
        settings = {
            "max_depth": effort.depth,
            "eta": effort.learning_rate,
            "subsample": 0.8,
            "colsample_bynode": effort.share_of_columns if matrix.num_col() > 20 else 0.6,
            "min_child_weight": self._penalty_scale,
            "lambda": 10 + 2.5 * self._penalty_scale,
            "max_bin": TREE_BINS,
            "base_score": 0,
            "seed": self.seed,
        }
        offset = self.linear_.predictors(stays.X).offset_for_trees
        loss = objective(lambda score: readmissions.loss(score + offset))
        return xgboost.train(settings, matrix, np.clip(rounds, 1, effort.most_rounds), obj=loss)

    def _fit_network(self, rows: _TrainingRows, fit: LinearFit, effort: _Effort) -> Perceptron:
        """The larger a column's effect in the linear `fit`, the less the network's penalty holds that column back."""
        from readmit.models.nets.ensemble import BATCH_ROWS, train_perceptron  # Scoring does not wait for torch.

        inputs = self._for_network(rows.X, self.linear_.predictors(rows.X))
        prior_sd = np.maximum(fit.prior_sd, LEAST_BASIC_SD * self.design_.is_basic)
        scale = np.ones(inputs.shape[1], inputs.dtype)
        scale[: len(self.columns_)] = prior_sd[self.columns_] / USUAL_SD
        penalty = NETWORK_PENALTY * self._penalty_scale
        steps = min(effort.epochs * len(inputs) // BATCH_ROWS, effort.most_steps)
        return train_perceptron(inputs, scale, rows.emphasised, penalty, steps, self.seed, self.device)

    def _for_trees(self, X: Array) -> Array:
        is_known_at_discharge = ~self.linear_.is_since_discharge[self.columns_]
        return X.take(self.columns_[is_known_at_discharge], axis=1)

    def _for_network(self, X: Array, predictors: LinearPredictors) -> Array:
        return np.hstack([X.take(self.columns_, axis=1), *(part.reshape(len(X), -1) for part in predictors)])

    def _curves(self, inputs: Inputs) -> Curves:
        X = self.design_.matrix(without_partial_coding(inputs))
        X -= self.centre_
        predictors = self.linear_.predictors(X)
        total = self.votes_["cox"] * self.linear_.log_ratios(predictors)
        votes = np.full(total.shape[1:], self.votes_["cox"])
        if self.trees_:  # They vote only on readmission, which is the first cause, and only in the near stages.
            is_near = self.linear_.is_near
            score = self.trees_.inplace_predict(self._for_trees(X)) + predictors.offset_for_trees
            by_stage = score[:, None] + self.linear_.stage_levels[0, is_near]
            total[:, 0, is_near] += self.votes_["trees"] * by_stage
            votes[0, is_near] += self.votes_["trees"]
        if self.network_:
            total += self.votes_["network"] * self.network_.log_ratios(self._for_network(X, predictors))
            votes += self.votes_["network"]
        return self.average_.curves(inputs.days_home, total / votes)


def _readmissions(exposure: Exposure) -> Exposure:
    return exposure.of_cause(0).over_all_stages()
