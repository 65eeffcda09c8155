"""Training the daily update on each fold, and trying it on patients that it has not seen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from readmit.core.arrays import Array, Outcome, evenly_spaced
from readmit.core.curves import Curves
from readmit.features.rows import Rows
from readmit.models import CurveModel
from readmit.models.daily.ahead import Ahead
from readmit.models.daily.landmarks import Landmarks
from readmit.models.daily.update import DailyUpdate, fit_update
from readmit.training.folds import Fold

JUDGED_DAYS = (0, 1, 7, 14, 28)
MOST_JUDGED = 20_000


class DailyPredictions(NamedTuple):
    """For patients at home on the judged days: the next horizon's risk, with the update and `frozen` at discharge."""

    patient: Array
    days_home: Array
    time: Array
    event: Array
    risk: Array
    frozen: Array

    @classmethod
    def of(
        cls,
        model: CurveModel,
        update: DailyUpdate | None,
        rows: Rows,
        curves: Curves | None = None,
        most: float = MOST_JUDGED,
    ) -> "DailyPredictions":
        """For an even sample of at `most` so many of the rows. `curves` are the model's for all, if they are made."""
        sample = evenly_spaced(len(rows.inputs), most)
        rows = rows.take(sample)
        landmarks = Landmarks.at(rows, np.tile(JUDGED_DAYS, (len(sample), 1)))
        at_discharge = Ahead.of(model, None, rows.inputs, np.zeros(len(sample), int), curves and curves[sample])
        frozen = at_discharge[landmarks.row].after(landmarks.days_home)
        updated = replace(frozen, update=update).after(landmarks.days_home)
        every = cls(frozen.inputs.patient, landmarks.days_home, *landmarks.outcome, updated.risk(), frozen.risk())
        return every.take(~np.isnan(every.risk))

    @classmethod
    def joined(cls, folds: Sequence["DailyPredictions"]) -> "DailyPredictions":
        return cls._make(map(np.concatenate, zip(*folds, strict=True)))

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.time, self.event)

    def take(self, rows: Array) -> "DailyPredictions":
        return DailyPredictions(*(each[rows] for each in self))


class DailyTrial(NamedTuple):
    test: DailyPredictions
    settled: dict[str, float]


def try_update(model: CurveModel, data: Rows, fold: Fold) -> DailyTrial | None:
    """`model` has been trained on the fold's training rows alone. None if they have too little to learn from."""
    if (fitted := fit_update(model, data.take(fold.train), data.take(fold.validation))) is None:
        return None
    update, settled = fitted
    test = DailyPredictions.of(
        model, update, data.take(fold.test), most=MOST_JUDGED * len(fold.test) / len(data.inputs)
    )
    return DailyTrial(test, settled)


def final_update(model: CurveModel, data: Rows, settled: dict[str, float]) -> DailyUpdate | None:
    fitted = fit_update(model, data, None, settled)
    return fitted and fitted[0]
