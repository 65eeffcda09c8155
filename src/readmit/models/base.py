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
from readmit.features.encoding.news import News
from readmit.features.inputs import Inputs, Rows
from readmit.metrics.population import Status, status
from readmit.models.screening import uninformative

Share = Annotated[float, Field(ge=0, lt=1)]
Rate = Annotated[float, Field(gt=0, le=1)]
Penalty = Annotated[float, Field(ge=0, allow_inf_nan=False)]
T = TypeVar("T")
ROWS_AT_ONCE = 2**12  # Making curves takes many times the memory of holding them.
MOST_HELD_OUT = 4000
FEW_ROWS = 20_000
"""With fewer rows than this, a model that stopped early trains again on them all."""


@dataclass_transform(kw_only_default=True, eq_default=False)
def estimator(cls: type[T]) -> type[T]:
    """Makes a class's fields its scikit-learn parameters, and so its settings in `study.toml`."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


def labels(outcome: Outcome, horizon: float) -> Status:
    """Returns the yes/no label at the horizon. A row censored earlier has no weight: it never counts as a no."""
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

    saves: ClassVar[tuple[str, ...]] = ("until_", "tuned_", "left_out_")
    stops_early: ClassVar[bool] = False

    @classmethod
    def saved_state(cls) -> list[str]:
        return [name for parent in reversed(cls.__mro__) for name in vars(parent).get("saves", ())]

    def fit(
        self,
        X: Any,
        y: Any,
        validation: tuple[Any, Any] | None = None,
        tuned: Mapping[str, float] | None = None,
        groups: Any = None,
    ) -> Self:
        """Learn from the rows.

        Args:
            X: Shaped (rows, features): NumPy, pandas or Polars, or the `X` of `readmit.prepare`.
            y: A table with `time` and `event`, or scikit-survival's array.
            validation: Another `X` and `y`, by which to stop early. By default, a fifth of the patients is held out,
                up to 4,000 rows. Under 20,000 rows, the model then trains again on them all.
            tuned: The `tuned_` of an earlier fit: the tuned settings, such as the number of epochs, that its
                validation rows decided. With it, the model trains on every row.
            groups: Each row's patient, shaped (rows,), if some have several rows.
        """
        train = Rows.of(X, y) if groups is None else Rows.of(X, y).of_patients(groups)
        self.check(train.inputs)
        if tuned:
            return self._fit_once(train, tuned=tuned)
        if validation:
            return self._fit_once(train, Rows.of(*validation))
        return self._fit_with_holdout(train) if self.stops_early else self._fit_once(train)

    def _fit_with_holdout(self, train: Rows) -> Self:
        folds = max(5, len(train.inputs) // MOST_HELD_OUT)
        fold = patient_ranks(train.inputs.patient, train.outcome, self.horizon, self.seed) % folds
        is_held_out = fold == folds - 1
        if not is_held_out.any():  # There are too few patients to spare any.
            return self._fit_once(train, validation=train)
        self._fit_once(train.take(~is_held_out), validation=train.take(is_held_out))
        return self._fit_once(train, tuned=self.tuned_) if len(train.inputs) < FEW_ROWS else self

    def _fit_once(self, train: Rows, validation: Rows | None = None, tuned: Mapping[str, float] | None = None) -> Self:
        self.until_ = float(np.quantile(train.outcome.time, 0.9))
        self.tuned_ = dict(tuned or {})
        self.left_out_ = train.inputs.measurement_columns
        if self.reads_measurements:
            self.left_out_ = uninformative(*train, until=3 * self.horizon)
        self._fit(Rows(train.inputs.drop(self.left_out_), train.outcome), validation)
        return self

    def predict(self, X: Any) -> Array:
        """Return a score that is higher for those who are expected back sooner."""
        return self.predict_risk(X)

    def predict_risk(self, X: Any) -> Array:
        """Return the risk of readmission by the horizon, shaped (rows,)."""
        check_is_fitted(self)
        return self._risk(Inputs.of(X))

    def score(self, X: Any, y: Any) -> float:
        """Return Harrell's concordance."""
        return metrics.concordance(*Rows.of(X, y).outcome, self.predict(X))

    @property
    def reads_codes(self) -> bool:
        return False

    @property
    def reads_measurements(self) -> bool:
        return True

    def for_days_at_home(self) -> "Model":
        """Return this model, set to learn from the days after the discharge too. The papers' models cannot."""
        return self

    def check(self, inputs: Inputs) -> None:
        """Raise `InputError` if this model cannot be trained on such inputs."""

    def _fit(self, train: Rows, validation: Rows | None) -> None:
        """Learn from `train`. A model that stops early is given either `validation` rows or its `tuned_`."""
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
        """What the model reads of the days at home. Without it, a forecast allows only for their having passed."""
        return None

    def predict_curves(self, X: Any) -> Curves:
        """Return a curve for each row, counted from that row's day."""
        check_is_fitted(self)
        inputs = Inputs.of(X)
        any_later = bool(inputs.days_home.any())
        if len(inputs) <= ROWS_AT_ONCE:
            return self._curves_from_the_day(inputs, any_later)

        def curves_of_batch(start: int) -> Curves:
            return self._curves_from_the_day(inputs[start : start + ROWS_AT_ONCE], any_later)

        batches = in_threads(curves_of_batch, range(0, len(inputs), ROWS_AT_ONCE))
        incidence = np.concatenate([batch.incidence for batch in batches], axis=1)
        reach = batches[0].times[-1] - inputs.days_home if any_later else None
        return replace(batches[0], incidence=incidence, reach=reach)

    def predict(self, X: Any) -> Array:
        """Return the area under the readmission curve, up to the 90th percentile of the training times."""
        curves = self.predict_curves(X)
        return curves.area(self.until_ or curves.times[-1])

    def _risk(self, inputs: Inputs) -> Array:
        return self.predict_curves(inputs).risk(self.horizon)

    def _curves_from_the_day(self, inputs: Inputs, any_later: bool) -> Curves:
        """`any_later` says whether any row of any batch is past its discharge, so that all get the same knots."""
        if self.news is not None or not any_later:
            return self._curves(inputs)
        curves = self._curves(inputs.at_discharge())
        return curves.counted_from(inputs.days_home, days_ahead(curves.times[-1], self.horizon))

    def _curves(self, inputs: Inputs) -> Curves:
        raise NotImplementedError


def patient_ranks(patient: Array, outcome: Outcome, horizon: float, seed: int) -> Array:
    """Returns the rank of each row's patient, such that `rank % k` gives k folds that are stratified by outcome.

    Patients are ranked by their readmissions within the horizon, then by all their readmissions, then at random.
    """
    patients, patient = np.unique(patient, return_inverse=True)
    readmissions = np.bincount(patient, outcome.event == READMITTED)
    early_readmissions = np.bincount(patient, outcome.cases(horizon))
    tie_break = np.random.default_rng(seed).permutation(len(patients))
    order = np.lexsort((tie_break, -readmissions, -early_readmissions))
    return np.argsort(order)[patient]
