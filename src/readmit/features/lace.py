"""The LACE index (van Walraven et al. 2010) and its parts: acuity, the Charlson index, and emergency visits."""

from collections import defaultdict
from functools import cache, reduce
from importlib.resources import files
from operator import or_

import numba
import numpy as np
import polars as pl

from readmit.arrays import Array
from readmit.features.histories import Histories, Windows, visible
from readmit.settings import FeatureSettings

CHARLSON_DAYS, ED_DAYS = 730, 183
ED = "visit:ED"
ICD = {"icd9", "icd10"}

# The 1987 weights. Each group is named by how pycomorb's name for it begins.
WEIGHTS = {
    "Myocardial": 1,
    "Congestive": 1,
    "Peripheral": 1,
    "Cerebrovascular": 1,
    "Dementia": 1,
    "Chronic pulmonary": 1,
    "Rheumatic": 1,
    "Peptic": 1,
    "Mild liver": 1,
    "Diabetes without": 1,
    "Diabetes with ": 2,
    "Hemiplegia": 2,
    "Renal": 2,
    "Any malignancy": 2,
    "Moderate or severe liver": 3,
    "Metastatic": 6,
    "AIDS": 6,
}
REPLACES = {
    "Moderate or severe liver": "Mild liver",
    "Diabetes with ": "Diabetes without",
    "Metastatic": "Any malignancy",
}
BIT = {group: 1 << i for i, group in enumerate(WEIGHTS)}


def with_lace(table: pl.DataFrame, histories: Histories, settings: FeatureSettings) -> pl.DataFrame:
    """Add `charlson`, `ed_visits` and `lace`. A part that the records cannot show is blank, and scores no points."""
    names = histories.names
    visits, through_ed = _ed_visits(histories.windows, names.index(ED) if ED in names else -1)
    charlson = charlson_index(histories)
    blank = pl.lit(None, pl.Int64)
    table = table.with_columns(
        emergency=pl.coalesce("emergency", pl.Series(through_ed) if settings.ed_visits else blank),
        charlson=pl.Series(charlson) if settings.charlson else blank,
        ed_visits=pl.Series(visits - through_ed) if settings.ed_visits else blank,
    )
    return table.with_columns(lace=_points(table.columns))


def rescored(before: pl.DataFrame, after: pl.DataFrame, histories: Histories) -> pl.DataFrame:
    """`after`, a changed copy of `before`, with `charlson` and `lace` brought in line with it and with `histories`."""
    if "charlson" in after.columns:
        after = after.with_columns(charlson=charlson_index(histories))
    if "lace" in after.columns:
        points = _points(after.columns)
        after = after.with_columns(pl.col("lace") + points - before.with_columns(_points=points)["_points"])
    return after


def _points(columns: list[str]) -> pl.Expr:
    nights, charlson = pl.col("length_of_stay"), pl.col("charlson")
    parts = {
        "length_of_stay": pl.when(nights >= 14).then(7).when(nights >= 7).then(5).otherwise(nights.clip(0, 4)),
        "emergency": 3 * pl.col("emergency"),
        "charlson": pl.when(charlson >= 4).then(5).otherwise(charlson),
        "ed_visits": pl.col("ed_visits").clip(0, 4),
    }
    return pl.sum_horizontal(pl.lit(0, pl.Int64), *(points for name, points in parts.items() if name in columns))


def charlson_index(histories: Histories) -> Array:
    groups = _groups_seen(histories.windows, _charlson_groups(histories.names))
    for severe, mild in REPLACES.items():
        groups[groups & BIT[severe] != 0] &= ~BIT[mild]
    return np.sum([weight * (groups & BIT[group] != 0) for group, weight in WEIGHTS.items()], axis=0)


def _charlson_groups(names: list[str]) -> Array:
    """Each code's groups as bits."""
    listed = _quan_lists()
    ends = set(map(len, listed))
    return np.array([reduce(or_, (listed.get(name[:end], 0) for end in ends)) for name in names], np.int64)


@cache
def _quan_lists() -> dict[str, int]:
    """The groups that each start of a code belongs to, by Quan et al. (2005).

    This reads pycomorb's table, as one call of its function takes a third of the time to score a patient.
    """
    listed, table = defaultdict[str, int](int), (files("pycomorb") / "common" / "CHARLSON_QUAN.csv").read_bytes()
    for row in pl.read_csv(table).iter_rows(named=True):
        bit = sum(bit for group, bit in BIT.items() if row["category"].startswith(group))
        for system in ICD:
            for start in row[f"{system}_codes"].split("|"):
                listed[f"{system}:{start}"] |= bit
    return listed


@numba.njit(cache=True, nogil=True)
def _groups_seen(w: Windows, groups_of: Array) -> Array:
    groups = np.zeros(len(w.start), np.int64)
    for row in range(len(w.start)):
        i = w.stop[row] - 1
        while i >= w.start[row] and w.day[i] >= w.discharge[row] - CHARLSON_DAYS:
            groups[row] |= groups_of[w.code[i]] * visible(w, row, i)
            i -= 1
    return groups


@numba.njit(cache=True, nogil=True)
def _ed_visits(w: Windows, ed: int) -> tuple[Array, Array]:
    """Each row's visits up to its admission, and whether one of those led to it."""
    visits, through_ed = np.zeros((2, len(w.start)), np.int64)
    for row in range(len(w.start)):
        i = w.stop[row] - 1
        while i >= w.start[row] and w.day[i] >= w.admit[row] - ED_DAYS:
            if w.code[i] == ed and w.day[i] <= w.admit[row] and visible(w, row, i):
                visits[row] += 1
                through_ed[row] |= w.day[i] >= w.admit[row] - 1
            i -= 1
    return visits, through_ed
