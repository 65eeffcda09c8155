"""Landmarks: days after a discharge on which the patient was still at home, with what came after each."""

from typing import NamedTuple

import numpy as np

from readmit.core.arrays import READMITTED, Array, Outcome
from readmit.features.inputs import Inputs
from readmit.features.rows import Rows

BANDS = np.array([1, 3, 6, 10, 15, 21, 28, 36, 60, 150, 366])
"""Each discharge offers one day from each band, most of them in the weeks that a worklist covers."""
MOST_DRAWN, MOST_OTHERS = 50_000, 0.2


class Landmarks(NamedTuple):
    """`row` is each one's discharge, and `outcome` counts from its day. `weight` is how many it stands for."""

    row: Array
    days_home: Array
    outcome: Outcome
    weight: Array

    @classmethod
    def at(cls, rows: Rows, days_home: Array) -> "Landmarks":
        """Those of these days, shaped (discharges, days), on which the patient was at home."""
        row, column = np.nonzero(days_home < rows.outcome.time[:, None])
        days = days_home[row, column]
        timeline = rows.inputs.coded[row]
        at_home = ~timeline.in_ed_on(timeline.windows.discharge + days)
        row, days = row[at_home], days[at_home]
        return cls(row, days, Outcome(rows.outcome.time[row] - days, rows.outcome.event[row]), np.ones(len(row)))

    @classmethod
    def drawn(cls, rows: Rows, horizon: float, seed: int) -> "Landmarks":
        """At random. Those with a readmission by the horizon tell most, so the others are thinned out and weighted."""
        random = np.random.default_rng(seed)
        every = cls.at(rows, random.integers(BANDS[:-1], BANDS[1:], (len(rows.inputs), len(BANDS) - 1)))
        case = every.cases(horizon)
        share_of_cases = min(1, MOST_DRAWN / 2.5 / max(case.sum(), 1))
        share_of_others = min(MOST_OTHERS, (MOST_DRAWN - share_of_cases * case.sum()) / max((~case).sum(), 1))
        chance = np.where(case, share_of_cases, share_of_others)
        kept = random.random(len(case)) < chance
        return cls(every.row[kept], every.days_home[kept], every.outcome.take(kept), 1 / chance[kept])

    def cases(self, horizon: float) -> Array:
        return (self.outcome.event == READMITTED) & (self.outcome.time <= horizon)

    def inputs(self, rows: Rows) -> Inputs:
        return rows.inputs[self.row]
