"""A user's own estimator, behind readmit's contract. It is compared with the other models, and is never saved."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import clone

from readmit.core.arrays import READMITTED
from readmit.core.curves import Curves
from readmit.core.errors import InputError
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs, Rows
from readmit.models.base import CurveModel, estimator
from readmit.models.hazards import knots


@estimator
class Outside(CurveModel):
    """A user's estimator, `wrapped`, which is given the features as a pandas frame of numbers without blanks.

    One with `predict_curves` gets a `y` with `time` and the codes of `event`. One with `predict_survival_function` gets
    scikit-survival's array, in which a competing event is a censoring.
    """

    wrapped: Any = None

    def _fit(self, train: Rows, validation: Rows | None) -> None:
        import pandas

        self.encoding_ = Encoding.fit(train.inputs)
        self.fitted_ = clone(self.wrapped, safe=False)
        self.times_, self.steps_ = knots(train.outcome, self.horizon)
        time, event = train.outcome
        if hasattr(self.fitted_, "predict_curves"):
            y = pandas.DataFrame({"time": time, "event": event})
        else:
            y = np.array(list(zip(event == READMITTED, time, strict=True)), [("event", bool), ("time", float)])
        self.fitted_.fit(self._frame(train.inputs), y)

    def _curves(self, inputs: Inputs) -> Curves:
        if hasattr(self.fitted_, "predict_curves"):
            return self.fitted_.predict_curves(self._frame(inputs))
        survival = self.fitted_.predict_survival_function(self._frame(inputs))
        if hasattr(survival, "index") and hasattr(survival, "columns"):
            functions = [(survival.index.to_numpy(), values) for values in survival.to_numpy().T]
        else:
            functions = [(getattr(each, "x", None), getattr(each, "y", None)) for each in survival]
        if len(functions) != len(inputs) or functions[0][0] is None:
            raise InputError(
                f"{type(self.wrapped).__name__}.predict_survival_function must give a step function for each row, as "
                "in scikit-survival, or a frame with a row for each time and a column for each row, as in lifelines."
            )
        at_knots = [np.r_[1, values][np.searchsorted(times, self.times_, "right")] for times, values in functions]
        return Curves(self.times_, 1 - np.array([at_knots]), steps=self.steps_)

    def _frame(self, inputs: Inputs) -> Any:
        import pandas

        return pandas.DataFrame(self.encoding_.unscaled(inputs.table), columns=self.encoding_.names)


def named_estimators(estimators: Iterable[Any], horizon: float, taken: Iterable[str]) -> dict[str, Outside]:
    """Wraps each estimator under the name of its class, with a number if that name is `taken`."""
    taken = set(taken)
    named: dict[str, Outside] = {}
    for each in estimators:
        is_a_class = isinstance(each, type)
        class_name = each.__name__ if is_a_class else type(each).__name__
        gives_curves = hasattr(each, "predict_curves") or hasattr(each, "predict_survival_function")
        if is_a_class or not (hasattr(each, "fit") and gives_curves):
            raise InputError(
                f"{class_name} cannot be among the models. Give a model's name, or an instance of an estimator that "
                "has `fit`, and `predict_curves` or `predict_survival_function`."
            )
        name, number = class_name, 1
        while name in taken or name in named:
            number += 1
            name = f"{class_name} {number}"
        named[name] = Outside(wrapped=each, horizon=horizon)
    return named
