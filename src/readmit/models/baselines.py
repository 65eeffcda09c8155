"""The models to beat: the same curve for everybody, and the scores that hospitals use."""

from dataclasses import replace

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from readmit.core.arrays import Array
from readmit.core.curves import Curves
from readmit.core.errors import InputError
from readmit.features.inputs import Inputs, Rows
from readmit.metrics import aalen_johansen
from readmit.models.base import CurveModel, Model, estimator, labels
from readmit.models.hazards import knots


@estimator
class Population(CurveModel):
    """The training rows' Aalen-Johansen curve, which is Kaplan-Meier's when no event competes."""

    saves = ("curve_",)

    @property
    def reads_measurements(self) -> bool:
        return False

    def _fit(self, train: Rows, validation: Rows | None) -> None:
        whole = aalen_johansen(*train.outcome)
        times, steps = knots(train.outcome, self.horizon)
        incidence = np.stack([whole.risk(times, cause) for cause in whole.causes])
        self.curve_ = Curves(times, incidence, whole.causes, steps)

    def _curves(self, inputs: Inputs) -> Curves:
        causes, _, times = self.curve_.incidence.shape
        return replace(self.curve_, incidence=np.broadcast_to(self.curve_.incidence, (causes, len(inputs), times)))


@estimator
class Lace(Model):
    """Logistic regression of readmission by the horizon on a `column` of points. It gives no curve."""

    column: str = "lace"

    saves = ("mean_", "intercept_", "slope_")

    @property
    def reads_measurements(self) -> bool:
        return False

    def check(self, inputs: Inputs) -> None:
        if self.column not in inputs.table.columns:
            raise InputError("The model lace needs the LACE index: give records of admissions, or a `lace` column.")

    def _fit(self, train: Rows, validation: Rows | None) -> None:
        case, weight = labels(train.outcome, self.horizon)
        index = train.inputs.table[self.column].cast(float).fill_nan(None)
        self.mean_ = float(np.nanmean(index.to_numpy()))
        # A trace of each outcome at the mean keeps the fit finite when the rows have only one.
        x = np.r_[self._centred_points(train.inputs), 0, 0]
        y = np.r_[case, True, False]
        regression = LogisticRegression(C=100, tol=1e-8).fit(x[:, None], y, np.r_[weight, 0.01, 0.01])
        self.intercept_, self.slope_ = float(regression.intercept_[0]), float(regression.coef_[0, 0])

    def _risk(self, inputs: Inputs) -> Array:
        return special.expit(self.intercept_ + self.slope_ * self._centred_points(inputs))

    def _centred_points(self, inputs: Inputs) -> Array:
        """A blank counts as the mean."""
        return np.nan_to_num(inputs.table[self.column].cast(float).to_numpy() - self.mean_)
