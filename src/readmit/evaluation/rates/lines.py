"""The lines of the table of rates, and which of their counts are withheld.

A large group's figures are never withheld to cover for a small one's. Instead, the withheld lines reach every other
figure only as one pool. If the pool's own total would give a count away, it reaches none.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.evaluation.subgroups import OTHERS

MOST_WITHHELD = privacy.SMALLEST_GROUP - 1


@dataclass(frozen=True)
class Lines:
    """A line for each group, in the order of their names. Groups of a few patients share a last, unnamed line.

    Attributes:
        of_row: Each discharge's line. Every other array has a value for each line.
        is_withheld: Whether under 11 of its patients came back, or under 11 did not.
        hides_size: Whether its number of discharges is withheld too.
        fewest: The fewest readmissions that a reader could suppose it to have.
        most: The most that they could suppose it to have.
        pool_counts: Whether the withheld lines are in the totals and the models.
    """

    names: list[str]
    of_row: Array
    is_named: Array
    discharges: Array
    readmissions: Array
    is_withheld: Array
    hides_size: Array
    fewest: Array
    most: Array
    pool_counts: bool

    @property
    def counted_rows(self) -> Array:
        return self.pool_counts | ~self.is_withheld[self.of_row]


def lines_of(group: pl.Series, case: Array, patient: Array) -> Lines:
    named = sorted(privacy.common_levels(group, patient))
    line = group.replace_strict(named, range(len(named)), default=len(named), return_dtype=pl.Int64).to_numpy()
    names = [*named, OTHERS][: line.max() + 1]
    discharges, readmissions = np.bincount(line), np.bincount(line[case], minlength=len(names))
    patients = _patients(line, patient, len(names))
    few_came_back = ~privacy.are_groups(_patients(line[case], patient[case], len(names)))
    few_did_not = ~privacy.are_groups(_patients(line[~case], patient[~case], len(names)))
    is_withheld = few_came_back | few_did_not

    fewest, most = np.zeros_like(discharges), discharges.copy()
    fewest[few_did_not] = np.clip(discharges - MOST_WITHHELD, 0, readmissions)[few_did_not]
    most[few_came_back] = np.clip(MOST_WITHHELD, readmissions, discharges)[few_came_back]

    pool = is_withheld[line]
    pool_counts = (
        privacy.is_group(patient[pool & case])
        and privacy.is_group(patient[pool & ~case])
        # Two counts of up to 10 that add up to 20 are no secret.
        and fewest[is_withheld].sum() < readmissions[is_withheld].sum() < most[is_withheld].sum()
    )
    # The size of the unnamed line, if it is small, could be had by subtracting the others' from the pool's.
    hides_size = privacy.are_small(patients)
    if pool_counts and hides_size.any():
        hides_size = is_withheld
    is_named = np.arange(len(names)) < len(named)
    return Lines(
        names, line, is_named, discharges, readmissions, is_withheld, hides_size, fewest, most, bool(pool_counts)
    )


def _patients(line: Array, patient: Array, lines: int) -> Array:
    distinct = pl.DataFrame({"line": line, "patient": patient}).unique()
    return np.bincount(distinct["line"].to_numpy(), minlength=lines)
