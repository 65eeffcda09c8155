"""The models of formats 1 and 2 that need no torch: their ensemble, its trees, recalibration and daily update."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import xgboost

from readmit.core.arrays import Array
from readmit.core.curves import Curves, days_ahead
from readmit.features.encoding import Encoding
from readmit.features.encoding.history import CodeCounts
from readmit.features.encoding.news import News, spline_basis
from readmit.features.inputs import Inputs
from readmit.models.base import CurveModel, estimator
from readmit.models.hazards import Bins, Breslow, hazards_between, incidence
from readmit.models.trees import Boosted, margins

STAGE_ENDS = np.array([7 / 30, 1, 3])
"""The daily update's stages end at these multiples of the horizon. Beyond the last, the hazard stays as it was."""
LEVEL_DAYS = (0, 7, 28, 90, 365)


@estimator
class Stack(CurveModel):
    """The ensemble of formats 1 and 2. Up to the horizon, and again after it, the log hazard of readmission is

        centre + sum over members of weight × (member's log hazard − centre) + offset

    The offset has one value for stays that are coded and one for the others. Other causes' hazards are averaged.
    """

    members: list[str] | None = None
    device: str = "auto"

    saves = ("members_", "bins_", "centre_", "weights_", "offsets_")

    if TYPE_CHECKING:
        members_: dict[str, CurveModel]
        bins_: Bins
        centre_: Array
        weights_: Array
        offsets_: Array

    @property
    def reads_codes(self) -> bool:
        return True

    def _curves(self, inputs: Inputs) -> Curves:
        edges = self.bins_.edges
        curves = (member.predict_curves(inputs) for member in self.members_.values())
        log_hazards = np.log([hazards_between(each, edges, self.bins_.causes) for each in curves])
        is_coded = np.zeros(len(inputs), bool) if inputs.timeline is None else inputs.timeline.stay_is_coded()

        hazard = np.exp(log_hazards).mean(axis=0)
        from_centre = log_hazards[:, 0] - self.centre_
        for stage, bins in enumerate((edges[1:] <= self.horizon, edges[1:] > self.horizon)):
            weighted = np.einsum("m,mnb->nb", self.weights_[stage], from_centre[:, :, bins])
            offset = self.offsets_[is_coded.astype(int), stage, None]
            hazard[0][:, bins] = np.exp(self.centre_[bins] + weighted + offset)
        return self.bins_.curves(incidence(hazard))


@estimator
class BoostedHazards(Boosted, CurveModel):
    """Trees for each cause, and a second set that adds to the hazard of readmission up to `early_until_`."""

    saves = ("counts_", "boosters_", "early_", "early_until_", "baselines_")

    if TYPE_CHECKING:
        counts_: CodeCounts | None
        boosters_: list[xgboost.Booster]
        early_: xgboost.Booster
        early_until_: float
        baselines_: list[Breslow]

    def _curves(self, inputs: Inputs) -> Curves:
        early, late = self.baselines_
        X = self._matrix(inputs)
        scores = margins(self.boosters_, X)
        early_scores = np.column_stack([scores[:, :1] + margins([self.early_], X), scores[:, 1:]])
        hazard = np.where(late.times <= self.early_until_, early.hazards(early_scores), late.hazards(scores))
        return Curves(late.times, incidence(hazard), late.causes, late.steps)

    def _matrix(self, inputs: Inputs) -> Array:
        X = self.encoding_.for_trees(inputs.table)
        if self.counts_ is None:
            return X
        counts = (each.reshape(len(X), -1) for each in self.counts_.tally(inputs.coded))
        return np.column_stack([X, inputs.coded.stay_is_coded(), *counts])


@estimator
class Recalibrated(CurveModel):
    """A level and a slope for the log hazard of each cause in each bin."""

    saves = ("model_", "bins_", "centre_", "slope_", "level_")

    if TYPE_CHECKING:
        model_: CurveModel
        bins_: Bins
        centre_: Array
        slope_: Array
        level_: Array

    @property
    def reads_codes(self) -> bool:
        return self.model_.reads_codes

    def _curves(self, inputs: Inputs) -> Curves:
        curves = self.model_.predict_curves(inputs)
        log_hazard = np.log(hazards_between(curves, self.bins_.edges))
        hazard = np.exp(self.centre_ + self.slope_ * (log_hazard - self.centre_) + self.level_)
        return replace(self.bins_.curves(incidence(hazard)), steps=curves.steps)


@dataclass(frozen=True, eq=False)
class DailyUpdate:
    """How news since the discharge moves the hazard that a model of format 2 gave at the discharge.

    The hazard of readmission in each stage ahead is the model's own times exp(weights · terms). The terms are the day,
    the model's own log hazard, and the effects of the news by a linear model and by trees. `centre` has the means of
    the last three on the `LEVEL_DAYS`.
    """

    horizon: float
    news: News
    encoding: Encoding
    coefficients: Array
    trees: xgboost.Booster
    centre: Array
    weights: Array

    def applied(self, ahead: Curves, discharges: Inputs, days_home: Array) -> Curves:
        """Updates the model's curves, which are counted from each row's day."""
        risk = replace(ahead, reach=None).risk(self.horizon)
        log_hazard = np.log(-np.log1p(-risk.clip(1e-4, 0.999)))
        days = spline_basis(days_home, LEVEL_DAYS)
        signals = np.column_stack([log_hazard, *self._effects(discharges, days_home)]) - days @ self.centre
        signals[:, 0] *= 1 - days[:, 0]
        shifts = np.column_stack([days[:, 1:], signals]) @ self.weights.T
        shifts = np.pad(shifts * (days_home > 0)[:, None], ((0, 0), (0, 1)))

        hazard = hazards_between(ahead, ahead.times)
        hazard[0] *= np.exp(shifts[:, np.searchsorted(STAGE_ENDS * self.horizon + 1e-9, ahead.times[1:])])
        return replace(Bins(ahead.times, ahead.causes).curves(incidence(hazard)), reach=ahead.reach)

    def _effects(self, discharges: Inputs, days_home: Array) -> tuple[Array, Array]:
        """Returns the news's effect by the linear model, and by the trees: their score less that without any news."""
        codes, results = self.news.of_codes(discharges, days_home), self.news.of_results(discharges, days_home)
        by_system = (np.where(each == 0, np.nan, each) for each in (codes.entries, codes.overdue))
        of_results = (results.latest, results.latest - results.at_discharge, results.days_ago, results.word_days_ago)
        news = np.hstack([codes.days_ago, codes.times, *by_system, *of_results])
        context = (days_home, codes.before_discharge, results.at_discharge, self.encoding.for_trees(discharges.table))

        def score(news: Array) -> Array:
            X = np.column_stack([news, *context]).astype(np.float32)
            return self.trees.inplace_predict(X, predict_type="margin")

        linear_terms = np.hstack([block.values for block in self.news.blocks(codes, results)], dtype=np.float32)
        return np.einsum("np,p->n", linear_terms, self.coefficients), score(news) - score(np.full_like(news, np.nan))


@estimator
class Updated(CurveModel):
    """A model of format 2 together with its daily update."""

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
