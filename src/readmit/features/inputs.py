"""What a model is given: its inputs and, to learn from, their outcomes."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from readmit.core.arrays import Array, Outcome
from readmit.core.errors import InputError
from readmit.features.spec import Feature, FeatureSpec
from readmit.features.timeline import Timeline


@dataclass(frozen=True, eq=False)
class Inputs:
    """The features of some discharges, and their histories.

    A row stands at its discharge, or `after` some days at home. The table always describes the discharge.

    Attributes:
        patient: The number of each row's patient.
        spec: What each column of the table is.
        timeline, results: The coded events and the measurements, or None for a plain table. Both also hold what came
            after each row's day, but keep it out of sight.
    """

    table: pl.DataFrame
    patient: Array
    spec: FeatureSpec
    timeline: Timeline | None = None
    results: Timeline | None = None

    @classmethod
    def of(cls, X: Any) -> "Inputs":
        """Takes a NumPy array, or a pandas or Polars table. Each row is then a patient of its own."""
        if isinstance(X, Inputs):
            return X
        if not hasattr(X, "columns"):
            matrix = np.asarray(X, dtype=float)
            if matrix.ndim != 2:
                raise ValueError("X must have a row for each subject and a column for each feature.")
            X = pl.from_numpy(matrix, [f"x{i}" for i in range(matrix.shape[1])], orient="row")
        elif not isinstance(X, pl.DataFrame):
            # The labels of a category may be numbers.
            columns = (column.astype("string") if column.dtype == "category" else column for _, column in X.items())
            X = pl.DataFrame([pl.Series(str(column.name), column) for column in columns])
        # Times count in days, whatever their own unit.
        X = X.with_columns(
            pl.col(pl.Duration).dt.total_days(fractional=True), pl.col(pl.Datetime).dt.epoch("s") / 86_400
        )
        return cls(X, np.arange(X.height), FeatureSpec.of_table(X))

    @property
    def coded(self) -> Timeline:
        """The `timeline`, for callers that cannot do without one."""
        if self.timeline is None:
            raise InputError(
                "This model was trained on records. Give it the `X` of `readmit.prepare`, not a plain table."
            )
        return self.timeline

    @property
    def days_home(self) -> Array:
        if self.timeline is None:
            return np.zeros(len(self), np.int32)
        return self.timeline.windows.as_of - self.timeline.windows.discharge

    def after(self, days_home: Array | int) -> "Inputs":
        """Returns the same discharges, so many days later."""
        if self.timeline is None:
            return self
        return replace(self, timeline=self.timeline.known_by(self.timeline.windows.discharge + days_home))

    def at_discharge(self) -> "Inputs":
        return self.after(0)

    @property
    def has_events(self) -> bool:
        return self.timeline is not None and self.timeline.from_events

    @property
    def features(self) -> list[Feature]:
        """The feature in each column of the table."""
        return [self.spec[name] for name in self.table.columns]

    @property
    def weather_columns(self) -> list[str]:
        return [feature.name for feature in self.features if feature.block == "weather"]

    @property
    def measurement_columns(self) -> list[str]:
        return [feature.name for feature in self.spec.in_block("measurements") if feature.name in self.table]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.table.width

    def __repr__(self) -> str:
        return f"Inputs({len(self):,} rows of {self.table.width} features, which are in `table`)"

    def __len__(self) -> int:
        return len(self.patient)

    def __getitem__(self, rows: Any) -> "Inputs":
        rows = np.arange(len(self))[rows]
        timeline = None if self.timeline is None else self.timeline[rows]
        results = None if self.results is None else self.results[rows]
        return Inputs(self.table[rows], self.patient[rows], self.spec, timeline, results)

    def drop(self, columns: list[str]) -> "Inputs":
        return replace(self, table=self.table.drop(columns)) if columns else self

    def for_models(self) -> "Inputs":
        """Drops the features that are there only to describe the patients, or to compare with."""
        return self.drop([feature.name for feature in self.features if feature.role != "input"])

    def comparisons(self) -> pl.DataFrame:
        return self.table.select(feature.name for feature in self.features if feature.role == "comparison")


class Rows(NamedTuple):
    """Inputs with their outcomes."""

    inputs: Inputs
    outcome: Outcome

    @classmethod
    def of(cls, X: Any, y: Any) -> "Rows":
        outcome = _outcome_of(y)
        inputs = Inputs.of(X)
        if len(inputs) != len(outcome.time) or not len(inputs):
            raise ValueError(f"X has {len(inputs)} rows and y has {len(outcome.time)}.")
        return cls(inputs, outcome)

    def of_patients(self, ids: Any) -> "Rows":
        """Returns the rows with the patients that these ids say they belong to."""
        patient = np.unique(np.asarray(ids).astype(str), return_inverse=True)[1]
        if patient.shape != self.inputs.patient.shape:
            raise InputError("groups must hold one id for each row.")
        return Rows(replace(self.inputs, patient=patient), self.outcome)

    def take(self, rows: Array) -> "Rows":
        return Rows(self.inputs[rows], self.outcome.take(rows))

    def after(self, days_home: Array) -> "Rows":
        """Moves discharges on to these days at home, from which their outcomes then count."""
        return Rows(self.inputs.after(days_home), Outcome(self.outcome.time - days_home, self.outcome.event))


def _outcome_of(y: Any) -> Outcome:
    if isinstance(y, Outcome):
        return y
    fields = getattr(getattr(y, "dtype", None), "names", None)
    if fields and not {"time", "event"} <= set(fields):  # scikit-survival's array has the event, and then the time.
        return _time_then_event(y[fields[1]], y[fields[0]])
    if isinstance(y, list | np.ndarray) and np.asarray(y).shape[1:] == (2,):
        return _time_then_event(*np.asarray(y, dtype=float).T)
    try:
        return Outcome.of(y["time"], y["event"])
    except (LookupError, TypeError):
        raise ValueError("y must be a table with the columns `time` and `event`.") from None


def _time_then_event(time: Array, event: Array) -> Outcome:
    """Takes two columns without names. The wrong way round, they would give a plausible but wrong model."""
    if len(time) and (time == time.round()).all() and time.max() < event.max():
        raise ValueError("y seems to hold the event and then the time. Put the time first, or name the columns.")
    return Outcome.of(time, event)
