"""Cox regression and boosted trees on days at home: the landmark models of van Houwelingen (2007)."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import polars as pl

from readmit.core.arrays import CENSORED, Array, Outcome
from readmit.core.curves import Curves
from readmit.features.inputs import Inputs
from readmit.features.late_coding import awaits_coding
from readmit.features.news import LEVEL_DAYS, News, nearness
from readmit.features.rows import Rows
from readmit.features.spec import Feature
from readmit.models.average import AverageHazard, Stages
from readmit.models.base import CurveModel, estimator
from readmit.models.cox import Cox
from readmit.models.ensemble.linear import group_lasso
from readmit.models.hazards import RiskSets
from readmit.models.landmarks import Landmarks, Limits
from readmit.models.trees import GBoost

MOST_LATER_DAYS, NEWS_PENALTY = 8000, 2.5


@estimator
class Daily(CurveModel):
    """Gives a model of tables the ensemble's rows, with the day and the news as further columns.

    Hundreds of kinds of news would drown the table's own columns, so a line sums them up for each cause. The model has
    one effect for all time, while news wears off. So later days are followed for one horizon, and beyond that a
    forecast takes no notice of news. The model says how a patient compares with the average, whose hazard depends on
    the day. The day's own columns serve only in training, where they take up how the days were drawn.
    """

    saves: ClassVar[tuple[str, ...]] = ("average_", "news_", "news_weights_")

    @property
    def news(self) -> News | None:
        return self.news_

    def _fit(self, train: Rows, stop: Rows | None) -> None:
        days = self._landmarks(train)
        self.average_ = AverageHazard.fit(train.outcome, self.horizon, Stages.fit(train.outcome, self.horizon))
        self.news_ = News.fit(days.rows.inputs)
        self.news_weights_ = self._weigh_news(days)
        held = stop and self._as_table(self._landmarks(stop).rows)
        super()._fit(self._as_table(days.rows), held)

    def _curves(self, inputs: Inputs) -> Curves:
        near = self._log_ratios(inputs)
        far = self._log_ratios(inputs.at_discharge()) if inputs.days_home.any() else near
        return self.average_.curves(inputs.days_home, np.where(self.average_.stages.starts < self.horizon, near, far))

    def _log_ratios(self, inputs: Inputs) -> Array:
        day_0 = np.zeros(len(inputs), int)
        return self.average_.log_ratios(super()._curves(self._with_news(inputs, day_0)), day_0)

    def _landmarks(self, discharges: Rows) -> Landmarks:
        most = Limits(np.inf, MOST_LATER_DAYS)
        return Landmarks.drawn(discharges, self.horizon, self.seed, most).partly_uncoded(self.seed)

    def _weigh_news(self, days: Landmarks) -> Array:
        """Shaped (causes, columns of news)."""
        is_later = days.rows.inputs.days_home > 0
        inputs, outcome = self._cut_at_the_horizon(days.rows.take(np.flatnonzero(is_later)))
        exposure = self.average_.exposure(inputs.days_home, outcome).over_all_stages()
        exposure = exposure.weighted(days.weight[is_later, None])
        news, subject = self.news_.matrix(inputs), np.unique(self.news_.subjects, return_inverse=True)[1]
        news -= news.sum(axis=0) / max(len(news), 1)
        of_causes = (exposure.take(np.s_[:, cause]) for cause in range(len(self.average_.causes)))
        return np.array([group_lasso(news, subject, each, NEWS_PENALTY).weights for each in of_causes])

    def _as_table(self, rows: Rows) -> Rows:
        inputs, outcome = self._cut_at_the_horizon(rows)
        return Rows(self._with_news(inputs, inputs.days_home), outcome)

    def _cut_at_the_horizon(self, rows: Rows) -> Rows:
        time, event = rows.outcome
        is_cut = (rows.inputs.days_home > 0) & (time > self.horizon)
        return Rows(rows.inputs, Outcome(np.where(is_cut, self.horizon, time), np.where(is_cut, CENSORED, event)))

    def _with_news(self, inputs: Inputs, days_home: Array) -> Inputs:
        later_days = nearness(days_home, LEVEL_DAYS)[:, 1:]
        news = np.einsum("np,cp->nc", self.news_.matrix(inputs), self.news_weights_.astype(np.float32))
        values = np.column_stack([news, awaits_coding(inputs), later_days])
        columns = pl.from_numpy(values, [f"day at home: {i}" for i in range(values.shape[1])], orient="row")
        features = (*inputs.spec, *(Feature(name, "number", name, "news", ()) for name in columns.columns))
        return replace(inputs, table=inputs.table.hstack(columns), spec=replace(inputs.spec, features=features))


@estimator
class DailyCox(Daily, Cox):
    def _covariance(self, X: Array, sets: RiskSets, weights: Array, curvature: Array, patient: Array) -> Array:
        """Days that were drawn by their outcome give no sound errors."""
        return np.full_like(curvature, np.nan)


@estimator
class DailyGBoost(Daily, GBoost):
    pass
