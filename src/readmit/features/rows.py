"""Inputs with their outcomes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from readmit.core.arrays import Array, Outcome
from readmit.core.errors import InputError
from readmit.features.inputs import Inputs


class Rows(NamedTuple):
    inputs: Inputs
    outcome: Outcome

    @classmethod
    def of(cls, X: Any, y: Any) -> "Rows":
        if isinstance(y, Outcome):
            outcome = y
        elif (fields := getattr(getattr(y, "dtype", None), "names", None)) and not {"time", "event"} <= set(fields):
            outcome = _time_then_event(y[fields[1]], y[fields[0]])  # scikit-survival's array
        elif isinstance(y, list | np.ndarray) and np.asarray(y).shape[1:] == (2,):
            outcome = _time_then_event(*np.asarray(y, dtype=float).T)
        else:
            try:
                outcome = Outcome.of(y["time"], y["event"])
            except (LookupError, TypeError):
                raise ValueError("y must be a table with the columns `time` and `event`.") from None
        inputs = Inputs.of(X)
        if len(inputs) != len(outcome.time) or not len(inputs):
            raise ValueError(f"X has {len(inputs)} rows and y has {len(outcome.time)}.")
        return cls(inputs, outcome)

    def of_patients(self, ids: Any) -> "Rows":
        patient = np.unique(np.asarray(ids).astype(str), return_inverse=True)[1]
        if patient.shape != self.inputs.patient.shape:
            raise InputError("groups must hold one id for each row.")
        return Rows(replace(self.inputs, patient=patient), self.outcome)

    def take(self, rows: Array) -> "Rows":
        return Rows(self.inputs[rows], self.outcome.take(rows))

    def after(self, days_home: Array) -> "Rows":
        """From discharges to these days at home, from which the outcomes then count."""
        return Rows(self.inputs.after(days_home), Outcome(self.outcome.time - days_home, self.outcome.event))


def _time_then_event(time: Array, event: Array) -> Outcome:
    """Two columns without names. Taken the wrong way round, they would give a plausible wrong model."""
    if len(time) and (time == time.round()).all() and time.max() < event.max():
        raise ValueError("y seems to hold the event and then the time. Put the time first, or name the columns.")
    return Outcome.of(time, event)
