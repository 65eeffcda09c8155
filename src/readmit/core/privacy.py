"""The one rule for what may reach a report or a saved model: it describes at least 11 patients.

Patients are counted, never rows: one patient's 36 stays are still one patient. In every function, `patient` gives
each row's patient, by id or by number.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from readmit.core.arrays import Array

SMALLEST_GROUP = 11
ROUNDED_TO = 10
IN_THE_TEENS = 15
"""What a rounded count under 20 is shown as, since "about 10" would look like a group that is too small."""
SHARE_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5)

Patients = Array | pl.Series


class Count(NamedTuple):
    """Some rows, and how many patients they belong to."""

    rows: int
    patients: int

    @classmethod
    def of(cls, patient: Patients) -> "Count":
        return cls(len(patient), pl.Series(patient).n_unique())

    @property
    def is_group(self) -> bool:
        """Whether a figure about these rows may be given."""
        return self.patients >= SMALLEST_GROUP

    @property
    def is_small(self) -> bool:
        """Whether the count itself could point at somebody. Zero cannot."""
        return 0 < self.patients < SMALLEST_GROUP


class Published(NamedTuple):
    """A count as it may be shown. `number` is None where it is withheld."""

    number: int | None
    rounded: bool = False


def publish(counts: Sequence[Count], rounded: bool = False) -> list[Published]:
    """Returns counts that add up to a known total, as they may be shown.

    If one is withheld, the others are rounded, so that it cannot be worked out by subtraction.
    """
    rounded = rounded or any(count.is_small for count in counts)
    return [Published(None) if count.is_small else _published(count.rows, rounded) for count in counts]


def publish_running(increments: Sequence[Count]) -> list[Published]:
    """Returns the running totals of these counts, as they may be shown.

    A total is withheld until some increment has been a group. All are rounded if any increment is a small count.
    """
    rounded = any(count.is_small for count in increments)
    published, total, has_a_group = [], 0, False
    for count in increments:
        total += count.rows
        has_a_group |= count.is_group
        published.append(_published(total, rounded) if has_a_group or total == 0 else Published(None))
    return published


def _published(rows: int, rounded: bool) -> Published:
    if not rounded or not rows:
        return Published(rows)
    return Published(IN_THE_TEENS if rows < 20 else round(rows / ROUNDED_TO) * ROUNDED_TO, rounded=True)


def rounding_of_a_share(rows: float) -> float:
    """Returns the step to which a share of so many rows is rounded.

    A step stands for ten rows or more, and is too round a number to give away how many rows there are.
    """
    return next((step for step in SHARE_STEPS if step * rows >= ROUNDED_TO), 1)


def is_group(patient: Array) -> bool:
    """Whether these rows belong to enough patients for a figure about them to be given."""
    first_rows = patient[: 100 * SMALLEST_GROUP]  # These nearly always settle it, however many rows there are.
    if len(set(first_rows.tolist())) >= SMALLEST_GROUP:
        return True
    return len(patient) > len(first_rows) and Count.of(patient).is_group


def are_groups(patients: Array) -> Array:
    """Whether each of these numbers of patients is a group."""
    return patients >= SMALLEST_GROUP


def are_small(patients: Array) -> Array:
    """Whether each of these numbers of patients must be withheld: it is neither a group nor zero."""
    return (patients > 0) & (patients < SMALLEST_GROUP)


def splits_safely(member: Array, patient: Array) -> bool:
    """Whether the share of `member` rows may be given: neither they nor the rest are a few patients."""
    return all(is_group(patient[rows]) or not rows.any() for rows in (member, ~member))


def common_levels(values: pl.Series, patient: Patients) -> list[Any]:
    """Returns the values that may be named, from the one with the most patients down."""
    once_a_patient = pl.DataFrame({"level": values, "patient": patient}).drop_nulls().unique()
    common = once_a_patient["level"].value_counts().filter(pl.col("count") >= SMALLEST_GROUP)
    return common.sort("count", "level", descending=[True, False])["level"].to_list()


def can_summarise(numbers: Array, patient: Array) -> bool:
    """Whether the mean, median and spread of these numbers may be given. NaN is a blank.

    They may not if few patients have a value, or if few differ from the rest: the mean of a column of zeros with a
    single 987 in it gives the 987 away.
    """
    known = np.isfinite(numbers)
    if not is_group(patient[known]):
        return False
    unusual = known & (numbers != np.median(numbers[known]))
    return is_group(patient[unusual]) or not unusual.any()


def span(values: pl.Series, patient: Patients) -> tuple[Any, Any] | None:
    """Returns the 11th patient's value from each end, to stand in for the least and the greatest.

    With under 22 patients there are no such values, and it returns None.
    """
    rows = pl.DataFrame({"value": values, "patient": patient}).drop_nulls()
    extremes = rows.group_by("patient").agg(low=pl.col("value").min(), high=pl.col("value").max())
    if extremes.height < 2 * SMALLEST_GROUP:
        return None
    return extremes["low"].sort()[SMALLEST_GROUP - 1], extremes["high"].sort()[-SMALLEST_GROUP]


def group_ends(values: Array, patient: Array) -> Array:
    """Cuts rising values into runs that each hold a group, and returns each run's last value.

    A curve that is drawn only at these points has no step that stands for a few patients. What is left over at the
    end, too little for a run, is beyond the last.
    """
    order = np.argsort(values, kind="stable")
    rising = values[order].tolist()
    ends, members = [], set()
    for i, member in enumerate(patient[order].tolist()):
        members.add(member)
        last_of_its_value = i + 1 == len(rising) or rising[i + 1] > rising[i]
        if last_of_its_value and len(members) >= SMALLEST_GROUP:
            ends.append(rising[i])
            members = set()
    return np.array(ends, float)


def merged_groups(group: Array, member: Array, patient: Array) -> list[Array]:
    """Returns each group's rows, with neighbouring groups merged until the share of `member` rows may be given.

    The list is empty if even the share among all the rows may not be given.
    """
    merged: list[Array] = []
    pending = np.zeros(0, int)
    for each in np.unique(group):
        pending = np.r_[pending, np.flatnonzero(group == each)]
        if member[pending].any() and splits_safely(member[pending], patient[pending]):
            merged.append(pending)
            pending = pending[:0]
    while merged and len(pending):  # What is left over joins the last group, and then the one before if need be.
        pending = np.r_[merged.pop(), pending]
        if splits_safely(member[pending], patient[pending]):
            return [*merged, pending]
    return merged
