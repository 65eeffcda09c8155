"""The model to beat: everybody gets the same curve."""

from dataclasses import replace

import numpy as np

from readmit.core.curves import Curves
from readmit.features.inputs import Inputs
from readmit.features.rows import Rows
from readmit.metrics import aalen_johansen
from readmit.models.base import CurveModel, estimator
from readmit.models.hazards import knots


@estimator
class Population(CurveModel):
    """The training rows' Aalen-Johansen curve, which is Kaplan-Meier's when no event competes."""

    saves = ("curve_",)

    @property
    def reads_measurements(self) -> bool:
        return False

    def _fit(self, train: Rows, stop: Rows | None) -> None:
        whole = aalen_johansen(*train.outcome)
        times, steps = knots(train.outcome, self.horizon)
        self.curve_ = Curves(times, np.stack([whole.risk(times, cause) for cause in whole.causes]), whole.causes, steps)

    def _curves(self, inputs: Inputs) -> Curves:
        causes, _, times = self.curve_.incidence.shape
        return replace(self.curve_, incidence=np.broadcast_to(self.curve_.incidence, (causes, len(inputs), times)))
