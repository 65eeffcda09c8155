"""Cox regression and boosted trees on days at home: the landmark models of van Houwelingen (2007)."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import polars as pl

from readmit.core.arrays import CENSORED, Array, Outcome, ratio
from readmit.core.curves import Curves
from readmit.features.inputs import Inputs
from readmit.features.late_coding import awaits_coding
from readmit.features.news import LEVEL_DAYS, News, nearness
from readmit.features.rows import Rows
from readmit.features.spec import Feature
from readmit.models.average import STAGE_STARTS, AverageHazard, Stages
from readmit.models.base import CurveModel, estimator
from readmit.models.bins import Bins
from readmit.models.cox import Cox
from readmit.models.hazards import RiskSets, hazards_between, incidence
from readmit.models.landmarks import Landmarks, Limits
from readmit.models.trees import GBoost

LEAST_Z, MOST_NEWS = 3, 20
LATER_DAYS_A_DISCHARGE, MOST_LATER_DAYS = 1, 8000


@estimator
class Daily(CurveModel):
    """Gives a model of tables the ensemble's rows, with the day and the news that tells most as further columns.

    Such a model has one effect for all time, while news wears off. So later days are followed for one horizon, and
    beyond that a forecast takes no notice of news. It cannot weight the days that were thinned out either, so its
    level on each day is left to `Calibrated`.
    """

    saves: ClassVar[tuple[str, ...]] = ("news_", "telling_news_", "level_days_")

    @property
    def news(self) -> News | None:
        return self.news_

    def _fit(self, train: Rows, stop: Rows | None) -> None:
        days = self._landmarks(train)
        self.news_, self.level_days_ = News.fit(days.rows.inputs), LEVEL_DAYS
        self.telling_news_ = self._telling_news(train.outcome, days)
        held = stop and self._as_table(self._landmarks(stop).rows)
        super()._fit(self._as_table(days.rows), held)

    def _curves(self, inputs: Inputs) -> Curves:
        near = super()._curves(self._with_news(inputs))
        far = super()._curves(self._with_news(inputs.at_discharge())) if inputs.days_home.any() else near
        edges = np.unique(
            np.minimum(np.r_[STAGE_STARTS * self.horizon, near.times[::10], near.times[-1]], near.times[-1])
        )
        hazard = np.where(edges[1:] <= self.horizon, hazards_between(near, edges), hazards_between(far, edges))
        return Bins(edges, near.causes).curves(incidence(hazard))

    def _landmarks(self, discharges: Rows) -> Landmarks:
        most = Limits(np.inf, min(LATER_DAYS_A_DISCHARGE * len(discharges.inputs), MOST_LATER_DAYS))
        return Landmarks.drawn(discharges, self.horizon, self.seed, most).partly_uncoded(self.seed)

    def _telling_news(self, discharges: Outcome, days: Landmarks) -> Array:
        """The columns of news that go with an event in the next horizon, by a score test against the average hazard."""
        is_later = days.rows.inputs.days_home > 0
        inputs, outcome = self._cut_at_the_horizon(days.rows.take(np.flatnonzero(is_later)))
        average = AverageHazard.fit(discharges, self.horizon, Stages(np.zeros(1), self.horizon))
        exposure = average.exposure(inputs.days_home, outcome).over_all_stages().weighted(days.weight[is_later, None])
        _, gradient, curvature = exposure.loss(np.zeros_like(exposure.survived))
        news = self.news_.matrix(inputs)
        z = ratio(gradient.T.astype(news.dtype) @ news, np.sqrt(curvature.T.astype(news.dtype) @ news**2), otherwise=0)
        strength = np.abs(z).max(axis=0)
        strongest = np.argsort(-strength, kind="stable")[:MOST_NEWS]
        return np.sort(strongest[strength[strongest] >= LEAST_Z])

    def _as_table(self, rows: Rows) -> Rows:
        inputs, outcome = self._cut_at_the_horizon(rows)
        return Rows(self._with_news(inputs), outcome)

    def _cut_at_the_horizon(self, rows: Rows) -> Rows:
        time, event = rows.outcome
        is_cut = (rows.inputs.days_home > 0) & (time > self.horizon)
        return Rows(rows.inputs, Outcome(np.where(is_cut, self.horizon, time), np.where(is_cut, CENSORED, event)))

    def _with_news(self, inputs: Inputs) -> Inputs:
        later_days = nearness(inputs.days_home, self.level_days_)[:, 1:]
        values = np.column_stack([self.news_.matrix(inputs)[:, self.telling_news_], later_days, awaits_coding(inputs)])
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
