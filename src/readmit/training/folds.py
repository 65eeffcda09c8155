"""Cross-validation's folds, by patient."""

from typing import NamedTuple

import numpy as np

from readmit.core.arrays import READMITTED, Array
from readmit.core.errors import InputError
from readmit.core.settings import RunSettings
from readmit.features.rows import Rows
from readmit.models.splits import patient_ranks

MIN_EVENTS_PER_FOLD = 2


class Fold(NamedTuple):
    """Row numbers to train on, to stop and choose by, and to test on."""

    number: int
    train: Array
    validation: Array
    test: Array


def make_folds(rows: Rows, settings: RunSettings) -> list[Fold]:
    """Each fold is tested once. A quarter of the other patients validate: with five folds, the next fold."""
    count, (time, event) = settings.folds, rows.outcome
    returning = len(np.unique(rows.inputs.patient[event == READMITTED]))
    if returning < max(count, 4) * MIN_EVENTS_PER_FOLD:
        raise InputError(
            f"Only {returning} patients have the event, too few for {count} folds, which need "
            f"{max(count, 4) * MIN_EVENTS_PER_FOLD}. Add data, or use fewer --folds (two need 8)."
        )
    rank = patient_ranks(rows.inputs.patient, rows.outcome, settings.horizon, settings.seed)
    folds = []
    for i in range(count):
        test = rank % count == i
        validation = ~test & (4 * ((rank - i - 1) % count) + rank // count % 4 < count - 1)
        folds.append(Fold(i + 1, *map(np.flatnonzero, (~test & ~validation, validation, test))))
    if (longest := min(time[fold.train].max() for fold in folds)) < settings.horizon:
        raise InputError(
            f"The horizon, {settings.horizon:g}, is past the follow-up in the training data, which ends at "
            f"{longest:g}. Choose a shorter --horizon, in the data's own unit of time."
        )
    return folds
