"""The ensemble of formats 1 and 2, its trees, and the recalibration of those formats."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xgboost

from readmit.core.arrays import Array
from readmit.core.curves import Curves
from readmit.features.history import CodeCounts
from readmit.features.inputs import Inputs
from readmit.models.base import CurveModel, estimator
from readmit.models.bins import Bins
from readmit.models.hazards import Breslow, hazards_between, incidence
from readmit.models.trees import Boosted, margins


@estimator
class Stack(CurveModel):
    """Up to the horizon, and again after it, the log hazard of readmission is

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

        hazard, from_centre = np.exp(log_hazards).mean(axis=0), log_hazards[:, 0] - self.centre_
        for stage, bins in enumerate((edges[1:] <= self.horizon, edges[1:] > self.horizon)):
            weighted = np.einsum("m,mnb->nb", self.weights_[stage], from_centre[:, :, bins])
            hazard[0][:, bins] = np.exp(self.centre_[bins] + weighted + self.offsets_[is_coded * 1, stage, None])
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
        X, (early, late) = self._matrix(inputs), self.baselines_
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
