"""Landmarks: days on which a discharged patient was at home, each with what came after it. The discharge is day 0."""

from typing import NamedTuple

import numpy as np

from readmit.core import privacy
from readmit.core.arrays import CENSORED, Array, Outcome
from readmit.features.encoding.news import News
from readmit.features.inputs import Rows
from readmit.features.late_coding import awaits_coding, coded_late, uncoded

BANDS = np.array([1, 3, 6, 10, 15, 21, 28, 36, 60, 150, 366])
"""Each discharge offers one later day from each band, most of them in the weeks that a worklist covers."""
LATER_DAY_WEIGHT = 0.1
"""A discharge's later days share their outcome, so together they count for less than the discharge itself."""
CHANCE_OF_A_QUIET_DAY = 0.2
"""A later day that no event follows within the horizon is sampled with at most this chance."""
UNCODED_ONE_IN = 4
LONGEST_CODING_DAYS = 60
LEAST_CASES, DAYS_TO_LOOK_AT = 50, 10_000
"""To learn from the days at home, a study needs so many readmissions after a sample of so many days."""


class Limits(NamedTuple):
    """About how many rows to draw at most."""

    discharges: float
    later_days: float


class Landmarks(NamedTuple):
    """Days at home to learn from. Each one's outcome counts from that day, and `weight` is how much it counts.

    The first `stay_rows` of them show each stay in full: on its discharge day and, if its codes became known only after
    that, also on the day that they did. The rest are later days.
    """

    rows: Rows
    weight: Array
    stay_rows: int

    @classmethod
    def drawn(cls, discharges: Rows, horizon: float, seed: int, most: Limits) -> "Landmarks":
        """Draws the days for these discharges. Beyond the limits, it takes a weighted sample."""
        random = np.random.default_rng(seed)
        row, weight = _case_control_sample(_ends_soon(discharges.outcome, 0, horizon), most.discharges, 1, random)
        if not most.later_days:
            return cls(discharges.take(row), weight, len(row))
        coded_row, coded_day = _days_of_coding(discharges.take(row))
        later_row, later_day, later_weight = _later_days(discharges, horizon, most.later_days, random)
        rows = discharges.take(np.r_[row, row[coded_row], later_row])
        days_home = np.r_[np.zeros_like(row), coded_day, later_day]
        weights = np.r_[weight, weight[coded_row], later_weight]
        return cls(rows.after(days_home), weights, stay_rows=len(row) + len(coded_row))

    def partly_uncoded(self, seed: int) -> "Landmarks":
        """Withholds the coding from a quarter of the rows.

        They are a systematic sample, stratified by outcome, so that they come back just as often as the rest.
        """
        inputs, outcome = self.rows
        tie_break = np.random.default_rng([seed, 1]).random(len(inputs))
        by_outcome = np.lexsort((tie_break, outcome.time, outcome.event, inputs.days_home > 0))
        is_sampled = np.zeros(len(inputs), bool)
        is_sampled[by_outcome[seed % UNCODED_ONE_IN :: UNCODED_ONE_IN]] = True
        return self._replace(rows=Rows(uncoded(inputs, is_sampled | awaits_coding(inputs)), outcome))

    def coded_and_not(self) -> tuple[Rows, Array]:
        """Returns the rows and their weights, with each discharge once as it was before its coding, and once after."""
        inputs = self.rows.inputs
        if not coded_late(inputs):
            return self.rows, self.weight
        is_discharge, awaits = inputs.days_home == 0, awaits_coding(inputs)
        as_recorded = np.flatnonzero(~(is_discharge & awaits))
        before_coding = np.flatnonzero(is_discharge)
        both = np.r_[as_recorded, before_coding]
        withheld = np.r_[awaits[as_recorded], np.ones(len(before_coding), bool)]
        inputs, outcome = self.rows.take(both)
        return Rows(uncoded(inputs, withheld), outcome), self.weight[both]


def at_home(discharges: Rows, days_home: Array) -> tuple[Array, Array]:
    """Returns the row and the day of each of these days on which the patient was at home, and not in the ED.

    `days_home` is shaped (discharges, days).
    """
    row, column = np.nonzero(days_home < discharges.outcome.time[:, None])
    days, timeline = days_home[row, column], discharges.inputs.coded[row]
    in_ed = timeline.in_ed_on(timeline.windows.discharge + days)
    return row[~in_ed], days[~in_ed]


def has_news(discharges: Rows, horizon: float) -> bool:
    """Whether the records show anything of the days at home, and enough readmissions after them to learn from."""
    if not discharges.inputs.has_events and discharges.inputs.results is None:
        return False
    row, days_home, _ = _later_days(discharges, horizon, DAYS_TO_LOOK_AT, np.random.default_rng(0))
    inputs, outcome = discharges.take(row).after(days_home)
    case = outcome.cases(horizon)
    if case.sum() < LEAST_CASES or not privacy.is_group(inputs.patient[case]):
        return False
    if not News.fit(inputs).is_empty:
        return True
    coded_at_home, _ = _days_of_coding(discharges)
    return privacy.is_group(discharges.inputs.patient[coded_at_home])


def _days_of_coding(discharges: Rows) -> tuple[Array, Array]:
    """Returns the row of each stay whose codes became known while the patient was at home, and that day."""
    row, days_home = at_home(discharges, discharges.inputs.coded.days_until_known()[:, None])
    is_late = (days_home > 0) & (days_home <= LONGEST_CODING_DAYS)
    return row[is_late], days_home[is_late]


def _later_days(
    discharges: Rows, horizon: float, most: float, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Draws days after the discharges, and returns the row, the day and the weight of each."""
    offered = random.integers(BANDS[:-1], BANDS[1:], (len(discharges.inputs), len(BANDS) - 1))
    row, days_home = at_home(discharges, offered)
    ends_soon = _ends_soon(discharges.outcome.take(row), days_home, horizon)
    kept, weight = _case_control_sample(ends_soon, most, CHANCE_OF_A_QUIET_DAY, random)
    return row[kept], days_home[kept], LATER_DAY_WEIGHT * weight


def _ends_soon(outcome: Outcome, days_home: Array | int, horizon: float) -> Array:
    return (outcome.event != CENSORED) & (outcome.time - days_home <= horizon)


def _case_control_sample(
    is_case: Array, most: float, chance_of_controls: float, random: np.random.Generator
) -> tuple[Array, Array]:
    """Returns a sample of about `most` rows at most, and how many rows each stands for.

    Cases tell most, so the controls are thinned first. Cases may always fill 40% of the sample.
    """
    cases, controls = max(is_case.sum(), 1), max((~is_case).sum(), 1)
    room_for_cases = max(0.4 * most, most - chance_of_controls * controls)
    chance_of_cases = min(1, room_for_cases / cases)
    chance_of_controls = min(chance_of_controls, (most - chance_of_cases * cases) / controls)
    chance = np.where(is_case, chance_of_cases, chance_of_controls)
    kept = np.flatnonzero(random.random(len(chance)) < chance)
    return kept, 1 / chance[kept]
