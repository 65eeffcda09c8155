"""The test on a later period: the model as it could have been trained on some day, on the discharges after it."""

from datetime import date
from typing import NamedTuple

import numpy as np

from readmit.core import privacy
from readmit.core.arrays import CENSORED, READMITTED, Array, Outcome
from readmit.core.errors import InputError
from readmit.features.inputs import Rows
from readmit.models import Model
from readmit.training.dataset import Dataset
from readmit.training.folds import Fold, HeldOutPredictions, make_folds, trained_apart

EARLIER_SHARE = 0.7
TOO_FEW = "There are too few readmissions to train on one period and test on the next."


class LaterPeriod(NamedTuple):
    """The model knew what had happened by the end of the `cutoff` day."""

    cutoff: date
    test: HeldOutPredictions


class Periods(NamedTuple):
    """`rows` has the outcomes of the earlier discharges censored at the `cutoff`. `halves` are folds of those."""

    cutoff: date
    rows: Rows
    fold: Fold
    halves: list[Fold]


def later_period(model: Model, periods: Periods | str) -> LaterPeriod | str:
    """The test, or why there is none. The model's calibration, too, comes from the earlier period alone."""
    if isinstance(periods, str):
        return periods
    cutoff, rows, fold, halves = periods
    return LaterPeriod(cutoff, trained_apart(model, rows, fold, halves))


def split_by_period(data: Dataset) -> Periods | str:
    """The periods, or why the data cannot be split."""
    study, horizon = data.study, data.study.run.horizon
    if not data.from_records or study.cohort.shifted_dates:
        return "The data has no real dates, so it cannot be split by period."
    if not study.report.later_period:
        return "The test on a later period was switched off."
    discharge = data.who["discharge"]
    cutoff = cutoff_of(data)
    days_known = (cutoff - discharge).dt.total_days().to_numpy()
    rows = Rows(data.X, _censored_at(days_known, data.outcome))
    fold = Fold(1, train=np.flatnonzero(days_known > 0), validation=None, test=np.flatnonzero(days_known < 0))

    case = (rows.outcome.event == READMITTED) & (rows.outcome.time <= horizon)
    later_cases = data.X.patient[fold.test][case[fold.test]]
    if case[fold.train].sum() < 3 * privacy.SMALLEST_GROUP or not privacy.is_group(later_cases):
        return TOO_FEW
    try:
        halves = make_folds(rows.take(fold.train), study.run.model_copy(update={"folds": 2}))
    except InputError:
        return TOO_FEW
    return Periods(cutoff, rows, fold, halves)


def cutoff_of(data: Dataset) -> date:
    """The last day of the earlier period."""
    return data.study.report.cutoff or data.who["discharge"].sort()[int(EARLIER_SHARE * len(data.who))]


def _censored_at(days_known: Array, outcome: Outcome) -> Outcome:
    """The outcomes of discharges before the cutoff, as they stood on it."""
    cut_short = (days_known > 0) & (outcome.time > days_known)
    return Outcome.of(np.where(cut_short, days_known, outcome.time), np.where(cut_short, CENSORED, outcome.event))
