"""The test on a later period: the model as it could have been trained on some day, on the discharges after it."""

from datetime import date
from typing import NamedTuple

import numpy as np

from readmit.core import privacy
from readmit.core.arrays import CENSORED, READMITTED, Outcome
from readmit.core.errors import InputError
from readmit.features.rows import Rows
from readmit.models import Model
from readmit.models.calibration import Calibration
from readmit.runtime.workers import Workers
from readmit.training.crossval import fit_folds, on_each_fold
from readmit.training.dataset import Dataset
from readmit.training.folds import Fold, make_folds
from readmit.training.trials import HeldOutPredictions, Job

EARLIER_SHARE = 0.7
LATER, HALVES = "later period", "halves of the earlier period"
TOO_FEW = "There are too few readmissions to train on one period and test on the next."


class LaterPeriod(NamedTuple):
    """The model knew what had happened by the end of the `cutoff` day."""

    cutoff: date
    test: HeldOutPredictions


def later_period(data: Dataset, model: Model, workers: Workers) -> LaterPeriod | str:
    """The test, or why there can be none. The model's calibration comes from two folds of the earlier period."""
    study, horizon = data.study, data.study.run.horizon
    if not data.from_records or study.cohort.shifted_dates:
        return "The data has no real dates, so it cannot be split by period."
    if not study.report.later_period:
        return "The test on a later period was switched off."
    discharge = data.who["discharge"]
    cutoff = study.report.cutoff or discharge.sort()[int(EARLIER_SHARE * discharge.len())]
    days_known = (cutoff - discharge).dt.total_days().to_numpy()
    rows = Rows(data.X, _censored_at(days_known, data.outcome))
    fold = Fold(1, train=np.flatnonzero(days_known > 0), validation=None, test=np.flatnonzero(days_known < 0))

    case = (rows.outcome.event == READMITTED) & (rows.outcome.time <= horizon)
    later_cases = data.X.patient[fold.test][case[fold.test]]
    if case[fold.train].sum() < 3 * privacy.SMALLEST_GROUP or not privacy.is_group(later_cases):
        return TOO_FEW
    earlier = rows.take(fold.train)
    try:
        halves = make_folds(earlier, study.run.model_copy(update={"folds": 2}))
    except InputError:
        return TOO_FEW

    inner = Job.of_a_run(model, earlier, halves)
    outer = inner._replace(data=rows, folds=[fold])
    models = fit_folds(({HALVES: inner} if inner.is_calibrated else {}) | {LATER: outer}, workers, "A later period")
    trained = models[LATER][0]
    if inner.is_calibrated:
        evidence = on_each_fold(Job.evidence, {HALVES: inner}, models, workers)[HALVES]
        trained = outer.calibrated(trained, Calibration.fit(evidence), fold.train)
    return LaterPeriod(cutoff, outer.test(fold, trained)[0])


def _censored_at(days_known: np.ndarray, outcome: Outcome) -> Outcome:
    """The outcomes of discharges before the cutoff, as they stood on it."""
    cut_short = (days_known > 0) & (outcome.time > days_known)
    return Outcome.of(np.where(cut_short, days_known, outcome.time), np.where(cut_short, CENSORED, outcome.event))
