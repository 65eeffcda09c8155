"""Whether the forecast holds for each kind of patient."""

from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.arrays import Array
from readmit.metrics.accuracy import mean_of
from readmit.metrics.decision import top_share
from readmit.metrics.intervals import Estimate, resample
from readmit.study.dataset import Dataset
from readmit.study.describe import SMALLEST_COUNT
from readmit.study.evidence import Check, check

FLAGGED_SHARE = 0.1
MOST_LEVELS = 12
AGE_BANDS = {"under 18": 18, "18 to 49": 50, "50 to 64": 65, "65 to 79": 80, "80 or over": np.inf}
NOT_RECORDED, OTHERS = "not recorded", "all others"


class Subgroup(NamedTuple):
    """`flagged` is its share that is in the whole cohort's top tenth by risk."""

    column: str
    level: str
    check: Check
    flagged: Estimate


def subgroups(data: Dataset, risk: Array) -> list[Subgroup]:
    """A level with under 11 patients goes among `OTHERS`, as its very name could point at somebody."""
    patient, flagged, found = data.X.patient, top_share(risk, FLAGGED_SHARE), []
    for column in data.groups:
        levels, order = _levels(column)
        patients = dict(pl.DataFrame({"level": levels, "patient": patient}).unique()["level"].value_counts().rows())
        common = sorted(patients, key=lambda level: (-patients[level], level))[:MOST_LEVELS]
        named = [level for level in [*order, NOT_RECORDED] if level in common and patients[level] >= SMALLEST_COUNT]
        members = {level: levels == level for level in named} | {OTHERS: ~levels.is_in(named)}
        for level, member in members.items():
            if len(patients) > 1 and len(rows := np.flatnonzero(member.to_numpy())):
                share = resample({"": mean_of(flagged[rows])}, patient[rows])[""].estimate()
                checked = check(data.outcome.take(rows), risk[rows], data.study.run.horizon, patient[rows])
                found.append(Subgroup(column.name, level, checked, share))
    return found


def _levels(column: pl.Series) -> tuple[pl.Series, list[str]]:
    """Each row's level, and the levels in order. Ages go in bands, and other numbers with many values in thirds."""
    if not column.dtype.is_numeric():
        return column.fill_null(NOT_RECORDED), column.drop_nulls().unique().sort().to_list()
    values = column.cast(float).to_numpy()
    distinct = np.unique(values[~np.isnan(values)])
    if column.name.lower() == "age":
        names, place = list(AGE_BANDS), np.searchsorted(list(AGE_BANDS.values()), values, side="right")
    elif len(distinct) > MOST_LEVELS:
        low, high = np.nanquantile(values, [1 / 3, 2 / 3])
        names, place = (
            [f"up to {low:.3g}", f"over {low:.3g}, up to {high:.3g}", f"over {high:.3g}"],
            np.searchsorted([low, high], values),
        )
    else:
        yes_no = {0.0: "no", 1.0: "yes"} if set(distinct) <= {0, 1} else {}
        names, place = [yes_no.get(value, f"{value:g}") for value in distinct], np.searchsorted(distinct, values)
    return pl.Series([*names, NOT_RECORDED]).gather(np.where(np.isnan(values), len(names), place)), names
