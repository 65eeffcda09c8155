"""A trained model with its risks set right for another period or hospital."""

from dataclasses import replace

import numpy as np

from readmit.core.arrays import Array
from readmit.core.curves import Curves
from readmit.features.inputs import Inputs
from readmit.features.rows import Rows
from readmit.models.base import CurveModel, estimator
from readmit.models.bins import Bins
from readmit.models.hazards import incidence
from readmit.models.stacking import exposure_and_events, fit_weights, hazards

SLOPE_PRIOR_SD, PRIOR_EVENTS = 0.5, 2


@estimator
class Recalibrated(CurveModel):
    """A new level for each cause's log hazard, and a new slope for readmission's, in three stages of time.

    The stages end at the horizon and at three times it. One with few events leans on the level of the whole.
    """

    saves = ("model_", "bins_", "centre_", "slope_", "level_")

    @classmethod
    def of(cls, model: CurveModel, rows: Rows) -> "Recalibrated":
        self, curves = cls(horizon=model.horizon, seed=model.seed), model.predict_curves(rows.inputs)
        self.model_, self.until_, self.settled_, self.left_out_ = model, model.until_, {}, model.left_out_
        self.bins_ = Bins(np.union1d(curves.times, [model.horizon]), curves.causes)
        logs = np.log(hazards(curves, self.bins_))
        exposure, events = exposure_and_events(rows.outcome, self.bins_)
        self.centre_ = logs.mean(axis=1, keepdims=True)
        self.slope_, self.level_ = np.ones_like(self.centre_), np.zeros_like(self.centre_)
        stage = np.searchsorted([model.horizon, 3 * model.horizon], self.bins_.edges[1:])
        stages = [stage == each for each in np.unique(stage)]
        for bins in stages:
            self.slope_[0, 0, bins] = fit_weights(
                logs[:1, :, bins], exposure[:, bins], events[0][:, bins], (SLOPE_PRIOR_SD, 1)
            )[0]
        expected, observed = (exposure * self._hazards(logs)).sum(axis=1), events.sum(axis=1)
        overall = (observed.sum(axis=1) + PRIOR_EVENTS) / (expected.sum(axis=1) + PRIOR_EVENTS)
        for bins in stages:
            level = (observed[:, bins].sum(axis=1) + PRIOR_EVENTS) / (
                expected[:, bins].sum(axis=1) + PRIOR_EVENTS / overall
            )
            self.level_[:, 0, bins] = np.log(level)[:, None]
        return self

    @property
    def reads_codes(self) -> bool:
        return self.model_.reads_codes

    def _curves(self, inputs: Inputs) -> Curves:
        curves = self.model_.predict_curves(inputs)
        hazard = self._hazards(np.log(hazards(curves, self.bins_)))
        return replace(self.bins_.curves(incidence(hazard)), steps=curves.steps)

    def _hazards(self, logs: Array) -> Array:
        return np.exp(self.centre_ + self.slope_ * (logs - self.centre_) + self.level_)
