"""The daily update of format 2: how news since the discharge moves the hazard that a model gave at the discharge."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import xgboost

from readmit.core.arrays import Array
from readmit.core.curves import Curves, days_ahead
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs
from readmit.features.news import News, nearness
from readmit.models.base import CurveModel, estimator
from readmit.models.bins import Bins
from readmit.models.hazards import hazards_between, incidence

STAGE_ENDS = np.array([7 / 30, 1, 3])
"""In horizons from the day. Beyond the last, the hazard stays as it was."""
LEVEL_DAYS = (0, 7, 28, 90, 365)


@dataclass(frozen=True, eq=False)
class DailyUpdate:
    """The hazard of readmission in each stage ahead is the model's own times exp(weights · terms).

    The terms are the day, the model's own hazard, and the effects of the news by a linear model and by trees.
    `centre` has the means of the last three on the `LEVEL_DAYS`.
    """

    horizon: float
    news: News
    encoding: Encoding
    coefficients: Array
    trees: xgboost.Booster
    centre: Array
    weights: Array

    def applied(self, ahead: Curves, discharges: Inputs, days_home: Array) -> Curves:
        """From the model's curves, counted from each row's day, to the updated ones."""
        risk = replace(ahead, reach=None).risk(self.horizon)
        own = np.log(-np.log1p(-risk.clip(1e-4, 0.999)))
        days = nearness(days_home, LEVEL_DAYS)
        signals = np.column_stack([own, *self._effects(discharges, days_home)]) - days @ self.centre
        signals[:, 0] *= 1 - days[:, 0]
        shifts = np.column_stack([days[:, 1:], signals]) @ self.weights.T
        shifts = np.pad(shifts * (days_home > 0)[:, None], ((0, 0), (0, 1)))

        hazard = hazards_between(ahead, ahead.times)
        hazard[0] *= np.exp(shifts[:, np.searchsorted(STAGE_ENDS * self.horizon + 1e-9, ahead.times[1:])])
        return replace(Bins(ahead.times, ahead.causes).curves(incidence(hazard)), reach=ahead.reach)

    def _effects(self, discharges: Inputs, days_home: Array) -> tuple[Array, Array]:
        """The trees' is their score less that without any news."""
        codes, results = self.news.of_codes(discharges, days_home), self.news.of_results(discharges, days_home)
        by_system = (np.where(each == 0, np.nan, each) for each in (codes.entries, codes.overdue))
        of_results = (results.latest, results.latest - results.at_discharge, results.days_ago, results.word_days_ago)
        news = np.hstack([codes.days_ago, codes.times, *by_system, *of_results])
        context = (days_home, codes.before_discharge, results.at_discharge, self.encoding.for_trees(discharges.table))
        now, quiet = (
            self.trees.inplace_predict(np.column_stack([each, *context]).astype(np.float32), predict_type="margin")
            for each in (news, np.full_like(news, np.nan))
        )
        smooth = np.hstack([block.values for block in self.news.blocks(codes, results)], dtype=np.float32)
        return np.einsum("np,p->n", smooth, self.coefficients), now - quiet


@estimator
class Updated(CurveModel):
    saves = ("model_", "update_")

    if TYPE_CHECKING:
        model_: CurveModel
        update_: DailyUpdate

    @property
    def reads_codes(self) -> bool:
        return self.model_.reads_codes

    @property
    def news(self) -> News | None:
        return self.update_.news

    def _curves_from_the_day(self, inputs: Inputs, any_later: bool) -> Curves:
        discharges = inputs.at_discharge()
        curves = self.model_.predict_curves(discharges)
        if not any_later:
            return curves
        ahead = curves.counted_from(inputs.days_home, days_ahead(curves.times[-1], self.horizon))
        return self.update_.applied(ahead, discharges, inputs.days_home)
