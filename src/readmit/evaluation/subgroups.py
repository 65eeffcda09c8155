"""Whether the forecast holds for each kind of patient."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.core.privacy import Count
from readmit.evaluation.evidence import Check, check
from readmit.metrics.accuracy import mean_of
from readmit.metrics.decision import top_share
from readmit.metrics.intervals import UNKNOWN, Estimate, resample
from readmit.metrics.population import status
from readmit.training.dataset import Dataset

FLAGGED_SHARE = 0.1
MOST_LEVELS = 12
AGE_BANDS = {"under 18": 18, "18 to 49": 50, "50 to 64": 65, "65 to 79": 80, "80 or over": np.inf}
NOT_RECORDED, OTHERS = "not recorded", "all others"


class Subgroup(NamedTuple):
    """`flagged` is its share that is in the whole cohort's top tenth by risk. `is_input` says if the model sees it."""

    column: str
    level: str
    check: Check
    flagged: Estimate
    is_input: bool


def subgroups(data: Dataset, risk: Array) -> list[Subgroup]:
    return [group for column in data.groups for group in _by_column(column, data, risk)]


def _by_column(column: pl.Series, data: Dataset, risk: Array) -> Iterator[Subgroup]:
    patient, horizon = data.X.patient, data.study.run.horizon
    members = _members(column, patient)
    if len(members) < 2:
        return
    case, flagged = status(data.outcome, horizon).case, top_share(risk, FLAGGED_SHARE)
    sizes = privacy.publish([Count.of(patient[rows]) for rows in members.values()])
    cases = privacy.publish([Count.of(patient[rows & side]) for side in (case, ~case) for rows in members.values()])
    for (level, rows), size, cases_here in zip(members.items(), sizes, cases, strict=False):
        checked = check(data.outcome.take(rows), risk[rows], horizon, patient[rows])._replace(
            rows=size, cases=cases_here
        )
        share = UNKNOWN
        if flagged[rows].sum() >= privacy.SMALLEST_GROUP and privacy.splits_safely(flagged[rows] > 0, patient[rows]):
            share = resample({"": mean_of(flagged[rows])}, patient[rows])[""].estimate()
        yield Subgroup(data.X.spec.label(column.name), level, checked, share, column.name in data.X.table.columns)


def _members(column: pl.Series, patient: Array) -> dict[str, Array]:
    """Each level's rows. A level of a few patients goes among `OTHERS`, as its very name could point at somebody."""
    levels, order = levels_of(column)
    common = privacy.common_levels(levels, patient)[:MOST_LEVELS]
    members = {level: (levels == level).to_numpy() for level in [*order, NOT_RECORDED] if level in common}
    others = ~levels.is_in(list(members)).to_numpy()
    return members | {OTHERS: others} if others.any() else members


def levels_of(column: pl.Series) -> tuple[pl.Series, list[str]]:
    """Each row's level, and the levels in order. Ages go in bands, and other numbers with many values in thirds."""
    if not column.dtype.is_numeric():
        return column.fill_null(NOT_RECORDED), column.drop_nulls().unique().sort().to_list()
    values = column.cast(float).to_numpy()
    distinct = np.unique(values[~np.isnan(values)])
    if column.name.lower() == "age":
        names, place = list(AGE_BANDS), np.searchsorted(list(AGE_BANDS.values()), values, side="right")
    elif len(distinct) > MOST_LEVELS:
        low, high = np.nanquantile(values, [1 / 3, 2 / 3])
        names = [f"up to {low:.3g}", f"over {low:.3g}, up to {high:.3g}", f"over {high:.3g}"]
        place = np.searchsorted([low, high], values)
    else:
        yes_no = {0.0: "no", 1.0: "yes"} if set(distinct) <= {0, 1} else {}
        names, place = [yes_no.get(value, f"{value:g}") for value in distinct], np.searchsorted(distinct, values)
    return pl.Series([*names, NOT_RECORDED]).gather(np.where(np.isnan(values), len(names), place)), names
