"""A model's daily list, tried on patients that it has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from readmit.core.arrays import Array, Outcome, evenly_spaced
from readmit.features.inputs import Rows
from readmit.models import CurveModel
from readmit.models.landmarks import at_home
from readmit.training.folds import Fold, Job

JUDGED_DAYS = (0, 1, 7, 14, 28)
MOST_JUDGED = 20_000


class DailyPredictions(NamedTuple):
    """A row for each patient who was at home on each judged day, with their outcome from that day on.

    Attributes:
        risk: That of a readmission within the horizon, from all that was known on the day.
        frozen: The same, from only what was known at the discharge.
    """

    patient: Array
    days_home: Array
    time: Array
    event: Array
    risk: Array
    frozen: Array

    @classmethod
    def of(cls, model: CurveModel, rows: Rows, most: float = MOST_JUDGED) -> "DailyPredictions":
        """Forecasts an even sample of the discharges, of which there are at `most` so many."""
        discharges = rows.take(evenly_spaced(len(rows.inputs), most))
        at_discharge = model.predict_curves(discharges.inputs)
        days = []
        for day in JUDGED_DAYS:
            row, days_home = at_home(discharges, np.full((len(at_discharge), 1), day))
            if len(row) and day + model.horizon <= at_discharge.times[-1]:
                inputs, outcome = discharges.take(row).after(days_home)
                frozen = at_discharge[row].counted_from(days_home, np.array([0, model.horizon])).risk(model.horizon)
                risk = model.predict_risk(inputs) if day else frozen
                days.append(cls(inputs.patient, days_home, *outcome, risk, frozen))
        return cls.joined(days)

    @classmethod
    def of_fold(cls, job: Job, fold: Fold, model: CurveModel) -> "DailyPredictions":
        return cls.of(model, job.data.take(fold.test), MOST_JUDGED / len(job.folds))

    @classmethod
    def joined(cls, parts: Sequence["DailyPredictions"]) -> "DailyPredictions":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.time, self.event)

    def take(self, rows: Array) -> "DailyPredictions":
        return DailyPredictions(*(each[rows] for each in self))
