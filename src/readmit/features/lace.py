"""The LACE index (van Walraven et al. 2010) and its parts: acuity, the Charlson index, and emergency visits."""

import numba
import numpy as np
import polars as pl
from pycomorb import CharlsonComorbidityIndex

from readmit.arrays import Array
from readmit.features.histories import Histories, Windows, visible
from readmit.settings import FeatureSettings

CHARLSON_DAYS, ED_DAYS = 730, 183
ED = "visit:ED"
ICD = {"icd9": "ICD-9", "icd10": "ICD-10"}

# The 1987 weights. Each group is named by how pycomorb's column for it begins.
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

_groups: dict[str, int] = {}  # Each code's groups as bits, kept because a server meets the same codes again.


def with_lace(table: pl.DataFrame, histories: Histories, settings: FeatureSettings) -> pl.DataFrame:
    """Add `charlson`, `ed_visits` and `lace`. A part that the records cannot show is blank, and scores no points."""
    names = histories.names
    visits, through_ed = _ed_visits(histories.windows, names.index(ED) if ED in names else -1)
    charlson = charlson_index(histories)
    table = table.with_columns(
        emergency=pl.coalesce("emergency", pl.when(bool(settings.ed_visits)).then(pl.Series(through_ed))),
        charlson=pl.when(bool(settings.charlson)).then(pl.Series(charlson)),
        ed_visits=pl.when(bool(settings.ed_visits)).then(pl.Series(visits - through_ed)),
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
    """By the code lists of Quan et al. (2005)."""
    new = [
        (name, *name.split(":", 1)) for name in names if name not in _groups and name.startswith(("icd9:", "icd10:"))
    ]
    if new:
        codes = pl.DataFrame(new, ["id", "system", "code"], orient="row").with_columns(
            pl.col("system").replace(ICD), age=0
        )
        found = CharlsonComorbidityIndex(codes, icd_version="icd9_10", icd_version_col="system", return_categories=True)
        bits = pl.sum_horizontal(pl.selectors.starts_with(group).cast(pl.Int64) * bit for group, bit in BIT.items())
        if len(_groups) > 500_000:
            _groups.clear()
            return _charlson_groups(names)
        _groups.update(found.select("id", bits).rows())
    return np.array([_groups.get(name, 0) for name in names], dtype=np.int64)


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
