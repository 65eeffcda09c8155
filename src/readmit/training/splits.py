"""Temporal and geographic validation: a model is trained without the latest period or a site, and tested on it."""

from datetime import date
from typing import NamedTuple

import numpy as np

from readmit.core import privacy
from readmit.core.arrays import CENSORED, Array, Outcome
from readmit.core.errors import InputError
from readmit.core.values import normalise_name
from readmit.features.inputs import Rows
from readmit.models import Model
from readmit.models.calibration import Calibration
from readmit.training.dataset import Dataset
from readmit.training.folds import Fold, HeldOutPredictions, Job, make_folds

EARLIER_SHARE = 0.7
LEAST_CASES_TO_TRAIN = 3 * privacy.SMALLEST_GROUP
NO_REAL_DATES = "The data has no real dates, so it cannot be split by period."


class Split(NamedTuple):
    """The `fold` says which rows train and which are tested. `halves` are two folds of those that train."""

    rows: Rows
    fold: Fold
    halves: list[Fold]


def train_and_test(model: Model, split: Split) -> HeldOutPredictions:
    """The model's predictions for the test rows. Its calibration, like its training, uses only the other rows."""
    on_the_halves = Job.of_a_run(model, split.rows.take(split.fold.train), split.halves)
    on_the_split = on_the_halves._replace(data=split.rows, folds=[split.fold])
    trained = on_the_split.fit(split.fold)
    if on_the_halves.is_calibrated:
        evidence = [on_the_halves.evidence(half, on_the_halves.fit(half)) for half in split.halves]
        trained = on_the_split.calibrated(trained, Calibration.fit(evidence), split.fold.train)
    predictions, _ = on_the_split.test(split.fold, trained)
    return predictions


def split_by_period(data: Dataset) -> Split | str:
    """The discharges before the cutoff train, with their outcomes as known on that day, and the later ones test.

    If the data cannot be split, this returns the reason.
    """
    if data.end is None:
        return NO_REAL_DATES
    if not data.study.report.later_period:
        return "The test on a later period was switched off."
    days_known = (cutoff_of(data) - data.who["discharge"]).dt.total_days().to_numpy()
    rows = Rows(data.X, _censored_at(days_known, data.outcome))
    split = _split(data, rows, train=np.flatnonzero(days_known > 0), test=np.flatnonzero(days_known < 0))
    return split or "There are too few readmissions to train on one period and test on the next."


def cutoff_of(data: Dataset) -> date:
    """The last day of the earlier period."""
    return data.study.report.cutoff or data.who["discharge"].sort()[int(EARLIER_SHARE * len(data.who))]


def _censored_at(days_known: Array, outcome: Outcome) -> Outcome:
    """The outcomes of the discharges before the cutoff, as they stood on it."""
    cut_short = (days_known > 0) & (outcome.time > days_known)
    return Outcome.of(np.where(cut_short, days_known, outcome.time), np.where(cut_short, CENSORED, outcome.event))


def split_by_site(data: Dataset) -> dict[str, Split | None]:
    """Each site's discharges test, and those of the patients who were never there train.

    A site has None if either side has too few readmissions. A site of a few patients is not named at all.
    """
    patient = data.X.patient
    column = next((each for each in data.groups if normalise_name(each.name) == "site"), None)
    sites = [] if column is None else sorted(privacy.common_levels(column, patient))
    if column is None or len(sites) < 2:
        raise InputError(
            "report.by_site needs a column of sites, with two or more in the cohort. "
            'Name yours under admissions.columns, as in { site = "FACILITY" }, or leave the setting out.'
        )
    # What the model learns of the other sites' names says nothing of a new one.
    inputs = data.X.drop([column.name]) if column.name in data.X.table else data.X
    splits = {}
    for site in sites:
        there = np.flatnonzero(column.eq_missing(site))
        never_there = np.flatnonzero(~np.isin(patient, patient[there]))
        name = site if isinstance(site, str) else f"{site:g}"
        splits[name] = _split(data, Rows(inputs, data.outcome), train=never_there, test=there)
    return splits


def _split(data: Dataset, rows: Rows, train: Array, test: Array) -> Split | None:
    case = rows.outcome.cases(data.study.run.horizon)
    if case[train].sum() < LEAST_CASES_TO_TRAIN or not privacy.is_group(data.X.patient[test][case[test]]):
        return None
    try:
        halves = make_folds(rows.take(train), data.study.run.model_copy(update={"folds": 2}))
    except InputError:
        return None
    return Split(rows, Fold(1, train, validation=None, test=test), halves)
