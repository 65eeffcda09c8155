"""The daily update: how news since the discharge moves the hazard that a model gave at the discharge."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import xgboost
from scipy import optimize, sparse
from sklearn.linear_model import PoissonRegressor

from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.core.curves import Curves
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs
from readmit.features.news import News
from readmit.features.rows import Rows
from readmit.models.base import CurveModel
from readmit.models.bins import Bins
from readmit.models.daily.landmarks import Landmarks
from readmit.models.hazards import incidence
from readmit.models.stacking import exposure_and_events, hazards

STAGE_ENDS = np.array([7 / 30, 1, 3])
"""In horizons from the day. Beyond the last, the hazard stays as it was."""
BIN_EDGES = np.array([0, 1, 2, 4, 7, 14, 21, 30, 45, 60, 90]) / 30
LEVEL_DAYS = (0, 7, 28, 90, 365)
"""The level of the hazard is free at these days at home, but for the first, and runs straight between them."""
TERMS = (*(f"level on day {day}" for day in LEVEL_DAYS[1:]), "risk at discharge", "linear effect", "trees' effect")
PRIOR_MEAN = np.array([[0, 0, 0, 0, 0, effect, effect] for effect in (1, 0.7, 0.3)])
PRIOR_SD = np.array([0.15, 0.15, 0.15, 0.15, 0.15, 0.4, 0.4])
EFFECT_SD, LANDMARKS_AN_EVENT = 0.25, 3
"""What a piece of news is expected to do to the log hazard; and how often one readmission is counted."""
TREES = {"max_depth": 4, "eta": 0.1, "subsample": 0.8, "colsample_bynode": 0.3, "min_child_weight": 30, "lambda": 50}
MOST_ROUNDS, PATIENCE, BINS = 300, 15, 32
LEAST_CASES = 50


@dataclass(frozen=True, eq=False)
class DailyUpdate:
    """On a day at home, the hazard of readmission in each stage ahead is the model's own times exp(weights · terms).

    Two models learn the effect of news from landmarks, on top of the model's own hazard: a ridge regression on fading
    counts, and then trees that also see who the patient is. An effect is their score less that without any news.
    The `weights`, shaped (stages, terms), are fitted on validation rows. They make an effect wear off from stage to
    stage, and set the level right for each day at home. `centre` has the signals' means on the `LEVEL_DAYS`.
    On the day of the discharge, nothing is changed.
    """

    horizon: float
    news: News
    encoding: Encoding
    coefficients: Array
    trees: xgboost.Booster
    centre: Array
    weights: Array

    def effects(self, inputs: Inputs, days_home: Array) -> Array:
        """The linear model's and the trees' effect of each row's news on its log hazard, shaped (rows, 2)."""
        parts = [slice(start, start + 2**14) for start in range(0, len(inputs), 2**14)]
        matrices = (_Matrices.of(self.news, self.encoding, inputs[rows], days_home[rows]) for rows in parts)
        return np.concatenate([np.zeros((0, 2)), *(each.effects(self.coefficients, self.trees) for each in matrices)])

    def applied(self, ahead: Curves, effects: Array, days_home: Array) -> Curves:
        """From the model's curves, counted from each row's day and reaching the horizon, to the updated ones."""
        bins = Bins(ahead.times, ahead.causes)
        hazard = hazards(ahead, bins)
        shifts = _terms(_signals(ahead.risk(self.horizon), effects), days_home, self.centre) @ self.weights.T
        shifts = np.pad(shifts * (days_home > 0)[:, None], ((0, 0), (0, 1)))
        hazard[0] *= np.exp(shifts[:, _stages(bins, self.horizon)])
        return replace(bins.curves(incidence(hazard)), rows=ahead.rows)


def fit_update(
    model: CurveModel, train: Rows, validation: Rows | None, settled: Mapping[str, float] | None = None
) -> tuple[DailyUpdate, dict[str, float]] | None:
    """The update for a trained model, and what the `validation` rows settled; or give that in their place.

    None if the records hold too little from the days at home.
    """
    horizon, drawn = model.horizon, Landmarks.drawn(train, model.horizon, model.seed)
    if not privacy.is_group(train.inputs.patient[drawn.row[drawn.cases(horizon)]]):
        return None
    news = News.fit(drawn.inputs(train), drawn.days_home)
    if news.is_empty or (validation and drawn.cases(horizon).sum() < LEAST_CASES):
        return None
    encoding = Encoding.fit(train.inputs.drop(model.left_out_))
    learnt = _Sample.of(model, train, drawn, news, encoding)
    held = validation and _Sample.of(
        model, validation, Landmarks.drawn(validation, horizon, model.seed), news, encoding
    )
    coefficients = _fit_linear(learnt)
    trees = _fit_trees(learnt, held, coefficients, round((settled or {}).get("rounds", MOST_ROUNDS)), model.seed)
    centre = learnt.centre_of(learnt.signals(coefficients, trees))
    if held:
        weights = _fit_weights(held, _terms(held.signals(coefficients, trees), held.days_home, centre))
        settled = {
            "rounds": trees.num_boosted_rounds(),
            **{_name(*at): float(weights[at]) for at in np.ndindex(weights.shape)},
        }
    assert settled
    weights = np.reshape([settled[_name(*at)] for at in np.ndindex(PRIOR_MEAN.shape)], PRIOR_MEAN.shape)
    return DailyUpdate(horizon, news, encoding, coefficients, trees, centre, weights), dict(settled)


class _Matrices(NamedTuple):
    """What the linear model is given; what the trees are given; and how many of the latter's columns are news."""

    smooth: sparse.csr_array
    for_trees: Array
    news_columns: int

    @classmethod
    def of(cls, news: News, encoding: Encoding, inputs: Inputs, days_home: Array) -> "_Matrices":
        codes, results = news.of_codes(inputs, days_home), news.of_results(inputs, days_home)
        of_news = news.for_trees(codes, results)
        context = (days_home, codes.before_discharge, results.at_discharge, encoding.for_trees(inputs.table))
        for_trees = np.column_stack([of_news, *(each.astype(np.float32, copy=False) for each in context)])
        return cls(sparse.csr_array(news.smooth(codes, results)), for_trees, of_news.shape[1])

    def effects(self, coefficients: Array, trees: xgboost.Booster) -> Array:
        without_news = self.for_trees.copy()
        without_news[:, : self.news_columns] = np.nan
        now, quiet = (trees.inplace_predict(X, predict_type="margin") for X in (self.for_trees, without_news))
        return np.column_stack([self.smooth @ coefficients, now - quiet])


class _Sample(NamedTuple):
    """Landmarks to learn from. The readmissions `expected` by the model, and `observed`, are shaped (rows, stages)."""

    matrices: _Matrices
    days_home: Array
    weight: Array
    risk: Array
    expected: Array
    observed: Array

    @classmethod
    def of(cls, model: CurveModel, rows: Rows, landmarks: Landmarks, news: News, encoding: Encoding) -> "_Sample":
        discharges, which = np.unique(landmarks.row, return_inverse=True)
        curves = model.predict_curves(rows.inputs[discharges])
        bins = Bins(BIN_EDGES * model.horizon, curves.causes)
        ahead = curves.counted_from(landmarks.days_home, bins.edges, which)
        exposure, events = exposure_and_events(landmarks.outcome, bins)
        within_reach = landmarks.days_home[:, None] + bins.edges[1:] <= curves.times[-1]
        in_stage = _stages(bins, model.horizon)[:, None] == np.arange(len(STAGE_ENDS))
        expected, observed = (
            (each * within_reach) @ in_stage for each in (exposure * hazards(ahead, bins)[0], events[0] * 1.0)
        )
        matrices = _Matrices.of(news, encoding, landmarks.inputs(rows), landmarks.days_home)
        return cls(matrices, landmarks.days_home, landmarks.weight, ahead.risk(model.horizon), expected, observed)

    def by_the_horizon(self) -> tuple[Array, Array]:
        """The readmissions expected and observed."""
        stages = STAGE_ENDS <= 1
        return np.maximum(self.expected[:, stages].sum(axis=1), 1e-4), self.observed[:, stages].sum(axis=1)

    def others(self) -> Array:
        """What is no news, so that news does not get the credit for it."""
        return np.column_stack([_nearness(self.days_home), _signals(self.risk, np.zeros((len(self.risk), 0)))])

    def signals(self, coefficients: Array, trees: xgboost.Booster) -> Array:
        return _signals(self.risk, self.matrices.effects(coefficients, trees))

    def centre_of(self, signals: Array) -> Array:
        """Their means on each of `LEVEL_DAYS`, among the readmissions that the model expects."""
        root = np.sqrt(self.weight * self.by_the_horizon()[0])[:, None]
        return np.linalg.lstsq(root * _nearness(self.days_home), root * signals)[0]


def _fit_linear(sample: _Sample) -> Array:
    expected, observed = sample.by_the_horizon()
    smooth, others = sample.matrices.smooth, sample.others()
    # Scaled up, the other terms escape the penalty.
    X = sparse.hstack([smooth, 10 * (others - others.mean(axis=0))], "csr", float)
    return _poisson(X, expected, observed, sample.weight, LANDMARKS_AN_EVENT / EFFECT_SD**2).coef_[: smooth.shape[1]]


def _poisson(X: Array, expected: Array, observed: Array, weight: Array, penalty: float) -> PoissonRegressor:
    regression = PoissonRegressor(alpha=penalty / (weight @ expected), solver="newton-cholesky")
    return regression.fit(X, observed / expected, weight * expected)


def _fit_trees(train: _Sample, stop: _Sample | None, coefficients: Array, rounds: int, seed: int) -> xgboost.Booster:
    """They learn what the linear model has left.

    A model ranks its own training rows too well, so each sample has its own fit of the terms that are no news.
    """

    def labelled(sample: _Sample) -> dict[str, Any]:
        expected, observed = sample.by_the_horizon()
        expected = expected * np.exp(sample.matrices.smooth @ coefficients)
        expected *= _poisson(sample.others(), expected, observed, sample.weight, 1).predict(sample.others())
        return {"label": observed, "weight": sample.weight, "base_margin": np.log(expected)}

    settings = TREES | {
        "objective": "count:poisson",
        "max_delta_step": 0.3,
        "max_bin": BINS,
        "base_score": 1,
        "seed": seed,
    }
    learnt = xgboost.DMatrix(train.matrices.for_trees, **labelled(train))
    if stop is None:
        return xgboost.train(settings, learnt, rounds)
    watched = [(xgboost.DMatrix(stop.matrices.for_trees, **labelled(stop)), "validation")]
    trees = xgboost.train(settings, learnt, rounds, evals=watched, early_stopping_rounds=PATIENCE, verbose_eval=False)
    return trees[: trees.best_iteration + 1]


def _fit_weights(sample: _Sample, terms: Array) -> Array:
    """In each stage, a Poisson regression on the terms, with a normal prior."""
    weight = sample.weight / LANDMARKS_AN_EVENT

    def loss(weights: Array, stage: int) -> tuple[float, Array]:
        shift, from_prior = terms @ weights, (weights - PRIOR_MEAN[stage]) / PRIOR_SD
        expected, observed = weight * sample.expected[:, stage] * np.exp(shift), weight * sample.observed[:, stage]
        value = expected.sum() - observed @ shift + from_prior @ from_prior / 2
        return value, (expected - observed) @ terms + from_prior / PRIOR_SD

    bounds = [(-3, 3)] * len(TERMS)
    fits = (optimize.minimize(loss, start, (stage,), jac=True, bounds=bounds) for stage, start in enumerate(PRIOR_MEAN))
    return np.array([fit.x for fit in fits])


def _signals(risk: Array, effects: Array) -> Array:
    """The log of the model's own hazard over the next horizon, from its `risk`; then the effects."""
    return np.column_stack([np.log(-np.log1p(-risk.clip(1e-4, 0.999))), effects])


def _nearness(days_home: Array) -> Array:
    """How near each day is to each of `LEVEL_DAYS`. A row sums to 1."""
    return np.column_stack([np.interp(days_home, LEVEL_DAYS, each) for each in np.eye(len(LEVEL_DAYS))])


def _terms(signals: Array, days_home: Array, centre: Array) -> Array:
    """Shaped (rows, `TERMS`). The model's own hazard is corrected only as the first week goes by."""
    nearness = _nearness(days_home)
    centred = signals - nearness @ centre
    centred[:, 0] *= 1 - nearness[:, 0]
    return np.column_stack([nearness[:, 1:], centred])


def _stages(bins: Bins, horizon: float) -> Array:
    return np.searchsorted(STAGE_ENDS * horizon + 1e-9, bins.edges[1:])


def _name(stage: int, term: int) -> str:
    """A weight's name among what is settled."""
    return f"{TERMS[term]} {stage}"
