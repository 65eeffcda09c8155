"""The test at another hospital: the model as it could have been trained without a site, on that site's patients."""

from typing import NamedTuple

import numpy as np

from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.core.errors import InputError
from readmit.core.values import normalise_name
from readmit.features.inputs import Rows
from readmit.metrics.population import status
from readmit.models import Model
from readmit.training.dataset import Dataset
from readmit.training.folds import Fold, HeldOutPredictions, make_folds, trained_apart


class Split(NamedTuple):
    """`halves` are folds of the rows that train."""

    rows: Rows
    fold: Fold
    halves: list[Fold]


def at_another_site(model: Model, split: Split | None) -> HeldOutPredictions | None:
    return trained_apart(model, *split) if split else None


def split_by_site(data: Dataset) -> dict[str, Split | None]:
    """None where the site or the others have too few events. A site of a few patients is not named."""
    column = next((each for each in data.groups if normalise_name(each.name) == "site"), None)
    sites = [] if column is None else sorted(privacy.common_levels(column, data.X.patient))
    if column is None or len(sites) < 2:
        raise InputError(
            "report.by_site needs a column of sites, with two or more in the cohort. "
            'Name yours under admissions.columns, as in { site = "FACILITY" }, or leave the setting out.'
        )
    # What the model learns of the other sites' names says nothing of a new one.
    rows = Rows(data.X.drop([column.name] if column.name in data.X.table else []), data.outcome)
    return {
        site if isinstance(site, str) else f"{site:g}": _split(rows, np.flatnonzero(column.eq_missing(site)), data)
        for site in sites
    }


def _split(rows: Rows, there: Array, data: Dataset) -> Split | None:
    """A patient who was ever at the site is not trained on."""
    patient, case = data.X.patient, status(data.outcome, data.study.run.horizon).case
    fold = Fold(1, train=np.flatnonzero(~np.isin(patient, patient[there])), validation=None, test=there)
    if case[fold.train].sum() < 3 * privacy.SMALLEST_GROUP or not privacy.is_group(patient[there][case[there]]):
        return None
    try:
        return Split(rows, fold, make_folds(rows.take(fold.train), data.study.run.model_copy(update={"folds": 2})))
    except InputError:
        return None
