"""Array types and the outcome codes, shared by every layer."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

CENSORED, READMITTED, DIED, PLANNED = 0, 1, 2, 3
DAY_BITS = 24


class Outcome(NamedTuple):
    """How long each row was followed, and what ended it: 0 nothing, 1 readmission, above 1 a competing event."""

    time: Array
    event: Array

    @classmethod
    def of(cls, time: ArrayLike, event: ArrayLike) -> "Outcome":
        """Builds an outcome from a caller's arrays, and refuses any that cannot be times or event codes."""
        time, event = as_days(time), np.asarray(event, dtype=float)
        if time.ndim != 1 or time.shape != event.shape:
            raise ValueError("time and event must be flat and of one length.")
        if not (np.isfinite(time) & (time >= 0)).all():
            raise ValueError("Every time must be a number, zero or more.")
        if not (np.isfinite(event) & (event >= 0) & (event == np.round(event))).all():
            raise ValueError("Every event must be 0 (censored), 1 (the outcome) or a higher whole number.")
        return cls(time, event.astype(np.int64))

    def take(self, rows: Array) -> "Outcome":
        return Outcome(self.time[rows], self.event[rows])

    def cases(self, horizon: float) -> Array:
        """Returns which rows were readmitted by the horizon."""
        return (self.event == READMITTED) & (self.time <= horizon)


def as_days(times: ArrayLike) -> Array:
    """Returns a caller's times as numbers. Durations become days, whatever their unit, and dates are refused."""
    given = np.asarray(times)
    if given.dtype.kind == "M":
        raise ValueError("A time must be a number of days or a duration, and not a date.")
    return np.asarray(given / np.timedelta64(1, "D") if given.dtype.kind == "m" else given, dtype=float)


def ratio(top: ArrayLike, bottom: ArrayLike, otherwise: float = np.nan) -> Array:
    """Returns `top / bottom`, with `otherwise` where the bottom is zero."""
    top, bottom = np.broadcast_arrays(np.asarray(top, dtype=float), np.asarray(bottom, dtype=float))
    return np.divide(top, bottom, out=np.full(top.shape, float(otherwise)), where=bottom != 0)


def evenly_spaced(rows: int, most: float) -> Array:
    """Returns the numbers of at most `most` rows: every row if they are few, else every second, third and so on."""
    step = max(1, math.ceil(rows / most))
    return np.arange(0, rows, step)


def patient_day_key(patient: Array, day: Array) -> Array:
    """Returns a key that sorts by patient and then by day, so that a binary search finds a patient's window."""
    unsigned_offset = 1 << (DAY_BITS - 1)  # Days may be negative.
    return (patient.astype(np.int64) << DAY_BITS) + day + unsigned_offset
