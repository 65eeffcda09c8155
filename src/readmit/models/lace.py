"""The baselines that hospitals use."""

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from readmit.core.arrays import Array
from readmit.core.errors import InputError
from readmit.features.inputs import Inputs
from readmit.features.rows import Rows
from readmit.models.base import Model, estimator, labels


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

    def _fit(self, train: Rows, stop: Rows | None) -> None:
        case, weight = labels(train.outcome, self.horizon)
        index = train.inputs.table[self.column].cast(float).fill_nan(None)
        self.mean_ = float(np.nanmean(index.to_numpy()))
        # A trace of each outcome at the mean keeps the fit finite when the rows have only one.
        X, y, weight = np.r_[self._index(train.inputs), 0, 0], np.r_[case, True, False], np.r_[weight, 0.01, 0.01]
        line = LogisticRegression(C=100, tol=1e-8).fit(X[:, None], y, weight)
        self.intercept_, self.slope_ = float(line.intercept_[0]), float(line.coef_[0, 0])

    def _risk(self, inputs: Inputs) -> Array:
        return special.expit(self.intercept_ + self.slope_ * self._index(inputs))

    def _index(self, inputs: Inputs) -> Array:
        return np.nan_to_num(inputs.table[self.column].cast(float).to_numpy() - self.mean_)
