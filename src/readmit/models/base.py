"""The contract that every model keeps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from pydantic import Field
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from readmit import metrics
from readmit.core.arrays import READMITTED, Array, Outcome
from readmit.core.curves import Curves, days_ahead
from readmit.core.errors import InputError
from readmit.core.threads import in_threads
from readmit.features.inputs import Inputs, Rows
from readmit.features.news import News
from readmit.metrics.population import Status, status
from readmit.models.screening import uninformative

Share = Annotated[float, Field(ge=0, lt=1)]
Rate = Annotated[float, Field(gt=0, le=1)]
Penalty = Annotated[float, Field(ge=0, allow_inf_nan=False)]
T = TypeVar("T")
ROWS_AT_ONCE = 2**12  # Making curves takes many times the memory of holding them.
MOST_HELD_OUT = 4000
FEW_ROWS = 20_000


@dataclass_transform(kw_only_default=True, eq_default=False)
def estimator(cls: type[T]) -> type[T]:
    """Makes a class's fields its scikit-learn parameters, and so its settings in `study.toml`."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


def labels(outcome: Outcome, horizon: float) -> Status:
    """The yes/no label at the horizon. A row censored earlier has no weight: it is never counted as a no."""
    at_horizon = status(outcome, horizon)
    if np.isnan(at_horizon.weight).any():
        raise InputError(f"The horizon, {horizon:g}, is past the follow-up in the training data. Choose a shorter one.")
    return at_horizon


@estimator
class Model(BaseEstimator):
    """A model ranks rows with `predict` and gives their risk at the horizon with `predict_risk`.

    `saves` names the attributes in which a class keeps what it learns, beside those of its parents. They are plain
    data, and they are the model's file format. `left_out_` has the columns of measurements that it does not use.
    """

    horizon: float = 30
    seed: int = 0

    saves: ClassVar[tuple[str, ...]] = ("until_", "settled_", "left_out_")
    stops_early: ClassVar[bool] = False

    @classmethod
    def saved_state(cls) -> list[str]:
        return [name for parent in reversed(cls.__mro__) for name in vars(parent).get("saves", ())]

    def fit(
        self,
        X: Any,
        y: Any,
        validation: tuple[Any, Any] | None = None,
        settled: Mapping[str, float] | None = None,
        groups: Any = None,
    ) -> Self:
        """Learn from the rows.

        Args:
            X: Shaped (rows, features): NumPy, pandas or Polars, or the `X` of `readmit.prepare`.
            y: A table with `time` and `event`, or scikit-survival's array.
            validation: Another `X` and `y`, by which to stop early. By default, a fifth of the patients is held out,
                up to 4,000 rows. Under 20,000 rows, the model then trains again on them all.
            settled: The `settled_` of an earlier fit, which is what its validation rows decided. With it, the model
                trains on every row.
            groups: Each row's patient, shaped (rows,), if some have several rows.
        """
        train = Rows.of(X, y) if groups is None else Rows.of(X, y).of_patients(groups)
        self.check(train.inputs)
        if validation or settled or not self.stops_early:
            return self._fit_once(train, Rows.of(*validation) if validation and not settled else None, settled or {})
        one_in = max(5, len(train.inputs) // MOST_HELD_OUT)
        turn = patient_ranks(train.inputs.patient, train.outcome, self.horizon, self.seed) % one_in
        held = turn == one_in - 1
        if not held.any():
            return self._fit_once(train, train, {})
        self._fit_once(train.take(~held), train.take(held), {})
        return self._fit_once(train, None, self.settled_) if len(train.inputs) < FEW_ROWS else self

    def _fit_once(self, train: Rows, stop: Rows | None, settled: Mapping[str, float]) -> Self:
        self.until_ = float(np.quantile(train.outcome.time, 0.9))
        self.settled_ = dict(settled)
        self.left_out_ = train.inputs.measurement_columns
        if self.reads_measurements:
            self.left_out_ = uninformative(*train, until=3 * self.horizon)
        self._fit(Rows(train.inputs.drop(self.left_out_), train.outcome), stop)
        return self

    def predict(self, X: Any) -> Array:
        """A score that is higher for those expected back sooner."""
        return self.predict_risk(X)

    def predict_risk(self, X: Any) -> Array:
        """The risk of readmission by the horizon, shaped (rows,)."""
        check_is_fitted(self)
        return self._risk(Inputs.of(X))

    def score(self, X: Any, y: Any) -> float:
        """Harrell's concordance."""
        return metrics.concordance(*Rows.of(X, y).outcome, self.predict(X))

    @property
    def reads_codes(self) -> bool:
        return False

    @property
    def reads_measurements(self) -> bool:
        return True

    def for_days_at_home(self) -> "Model":
        """The same model, set to learn from the days after the discharge too. The papers' models do not."""
        return self

    def check(self, inputs: Inputs) -> None:
        """Raise `InputError` if this model cannot be trained on such inputs."""

    def _fit(self, train: Rows, stop: Rows | None) -> None:
        raise NotImplementedError

    def _risk(self, inputs: Inputs) -> Array:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.target_tags.required = True
        return tags


@estimator
class CurveModel(Model):
    """A model that gives each row a whole curve."""

    @property
    def news(self) -> News | None:
        """What it reads of the days at home. Without any, a forecast allows only for their having passed."""
        return None

    def predict_curves(self, X: Any) -> Curves:
        """A curve for each row, counted from its day."""
        check_is_fitted(self)
        inputs = Inputs.of(X)
        starts, any_later = range(0, len(inputs), ROWS_AT_ONCE), bool(inputs.days_home.any())
        if len(inputs) <= ROWS_AT_ONCE:
            return self._curves_from_the_day(inputs, any_later)
        parts = in_threads(lambda i: self._curves_from_the_day(inputs[i : i + ROWS_AT_ONCE], any_later), starts)
        reach = parts[0].times[-1] - inputs.days_home if any_later else None
        return replace(parts[0], incidence=np.concatenate([part.incidence for part in parts], axis=1), reach=reach)

    def predict(self, X: Any) -> Array:
        """The area under the readmission curve, up to the 90th percentile of the training times."""
        curves = self.predict_curves(X)
        return curves.area(self.until_ or curves.times[-1])

    def _risk(self, inputs: Inputs) -> Array:
        return self.predict_curves(inputs).risk(self.horizon)

    def _curves_from_the_day(self, inputs: Inputs, any_later: bool) -> Curves:
        if self.news is not None or not any_later:
            return self._curves(inputs)
        curves = self._curves(inputs.at_discharge())
        return curves.counted_from(inputs.days_home, days_ahead(curves.times[-1], self.horizon))

    def _curves(self, inputs: Inputs) -> Curves:
        raise NotImplementedError


def patient_ranks(patient: Array, outcome: Outcome, horizon: float, seed: int) -> Array:
    """Each row's patient's place in a queue. Dealing the queue round (`rank % k`) gives k like groups.

    Patients queue by their readmissions within the horizon, then by all their readmissions, then by lot.
    """
    patients, patient = np.unique(patient, return_inverse=True)
    back = outcome.event == READMITTED
    soon = back & (outcome.time <= horizon)
    lot = np.random.default_rng(seed).permutation(len(patients))
    queue = np.lexsort((lot, -np.bincount(patient, back), -np.bincount(patient, soon)))
    return np.argsort(queue)[patient]
