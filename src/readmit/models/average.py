"""The average patient's hazard on each day after a discharge, and forecasts as ratios to it.

A forecast from any day at home is a log hazard ratio for each cause and each stage of the time ahead. The ensemble
learns such ratios, and calibration corrects any model's. Arrays of them are shaped (rows, causes, stages).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from readmit.core.arrays import CENSORED, READMITTED, Array, Outcome
from readmit.core.curves import Curves
from readmit.metrics import aalen_johansen
from readmit.models.hazards import LEAST_HAZARD, hazards_between, incidence

STAGE_STARTS = np.array([0, 7 / 30, 1, 3, 12])
"""In units of the early days. At a horizon of 30 they are a week, a month, a quarter and a year."""
EVENTS_A_BIN, MOST_BINS = 10, 30
LARGEST_LOG_RATIO = 10


@dataclass(frozen=True, eq=False)
class Stages:
    """The time ahead, cut at `starts`. The last stage has no end.

    Attributes:
        early_days: The horizon or, where few readmissions come so soon, the multiple of it by which a third have come.
    """

    starts: Array
    early_days: float

    @classmethod
    def fit(cls, outcome: Outcome, horizon: float) -> "Stages":
        times = outcome.time[outcome.event == READMITTED]
        if not len(times):
            return cls(np.zeros(1), horizon)
        early_days = float(horizon * max(1, np.quantile(times, 1 / 3) // horizon))
        starts = np.union1d(STAGE_STARTS * early_days, [horizon])
        has_events_on_both_sides = (starts >= times.min()) & (starts < times.max())
        return cls(np.union1d([0], starts[has_events_on_both_sides]), early_days)

    def of(self, days: Array) -> Array:
        """The stage of the interval that ends on each of these days."""
        return np.maximum(np.searchsorted(self.starts, days) - 1, 0)


class Exposure(NamedTuple):
    """What became of some rows, in units of the average patient's hazard. The three arrays have one shape.

    An event is known only to its day, or to whatever the unit of time is. So the likelihood is that of getting through
    the days before it, and then not through that one. This holds however many events are tied.

    Attributes:
        survived: The hazard of the time that the row came through without an event, times the row's weight.
        events: The row's weight where it had the event, and otherwise 0.
        last: The hazard of the day of that event.
    """

    survived: Array
    events: Array
    last: Array

    def take(self, which: object) -> "Exposure":
        return Exposure._make(each[which] for each in self)  # type: ignore[call-overload]

    def weighted(self, weight: Array) -> "Exposure":
        return Exposure(self.survived * weight, self.events * weight, self.last)

    def under(self, log_ratios: Array) -> "Exposure":
        """In units of each row's own hazard, which is so many times the average."""
        return Exposure(self.survived * np.exp(log_ratios), self.events, self.last * np.exp(log_ratios))

    def over_all_stages(self) -> "Exposure":
        return Exposure._make(each.sum(axis=-1) for each in self)

    def loss(self, log_ratio: Array) -> tuple[float, Array, Array]:
        """The negative log-likelihood, and its gradient and curvature by each log ratio."""
        ratio = np.exp(log_ratio.clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO), dtype=float)
        curvature = self.survived * ratio
        value, gradient = curvature.sum(), curvature.copy()

        ended = np.nonzero(self.events)
        weight, hazard = self.events[ended], self.last[ended] * ratio[ended]
        chance = -np.expm1(-hazard)
        pull = hazard * (1 - chance) / chance
        gradient[ended] -= weight * pull
        curvature[ended] += weight * pull * (hazard / chance - 1)
        return float(value - weight @ np.log(chance)), gradient, curvature


@dataclass(frozen=True, eq=False)
class AverageHazard:
    """Each cause's `cumulative` hazard since the discharge, shaped (causes, edges). It runs straight between `edges`.

    Attributes:
        times: The knots of the curves that it makes, in days ahead.
    """

    causes: tuple[int, ...]
    edges: Array
    cumulative: Array
    stages: Stages
    times: Array

    @classmethod
    def fit(
        cls, outcome: Outcome, horizon: float, stages: Stages, causes: tuple[int, ...] | None = None
    ) -> "AverageHazard":
        bins = int(np.clip(np.count_nonzero(outcome.event) // EVENTS_A_BIN, 2, MOST_BINS))
        return cls.of(aalen_johansen(*outcome), horizon, stages, causes, bins)

    @classmethod
    def of(
        cls, curve: Curves, horizon: float, stages: Stages, causes: tuple[int, ...] | None = None, bins: int = MOST_BINS
    ) -> "AverageHazard":
        """From a population's curve, smoothed over bins that hold like shares of its events."""
        causes = causes or curve.causes
        times, end = curve.times, curve.times[-1]
        any_event = curve.first_event().incidence[0, 0]
        even = times[np.searchsorted(any_event, any_event[-1] * np.arange(1, bins) / bins)]
        # So that days on which the cohort's rules allow no readmission get no risk.
        before_the_first = times[np.argmax(curve.incidence[0, 0] > 0)] - 1
        edges = np.unique(np.r_[0, even, before_the_first, stages.starts, horizon, end].clip(0, end))
        hazard = hazards_between(curve, edges, causes)[:, 0]
        cumulative = np.pad(hazard.cumsum(axis=1), ((0, 0), (1, 0)))
        return cls(causes, edges, cumulative, stages, edges)

    def curves(self, days_home: Array, log_ratios: Array) -> Curves:
        """Counted from each row's day."""
        days, day_of_row = np.unique(days_home, return_inverse=True)
        hazard = self._between(days[:, None] + np.r_[0, self.times])[:, day_of_row]
        ratios = np.exp(log_ratios.clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO), dtype=float)
        hazard *= ratios.transpose(1, 0, 2)[:, :, self.stages.of(self.times)]
        reach = self.edges[-1] - days_home if days.any() else None
        return Curves(self.times, incidence(hazard), self.causes, reach=reach)

    def log_ratios(self, curves: Curves, days_home: Array) -> Array:
        """The way back from `curves`, for any model's. The last stage is judged on its start, as few outlast it."""
        starts, end = self.stages.starts, min(self.edges[-1], curves.times[-1])
        edges = np.minimum(np.r_[starts, 3 * max(starts[-1], self.stages.early_days)], end)
        theirs = hazards_between(curves, edges, self.causes)
        average = np.maximum(self._between(days_home[:, None] + edges), LEAST_HAZARD)
        return np.log(theirs / average).transpose(1, 0, 2).clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)

    def exposure(self, days_home: Array, outcome: Outcome) -> Exposure:
        """`outcome` counts from each row's day."""
        unit = np.diff(np.union1d(outcome.time, [0])).min(initial=np.inf).clip(max=self.edges[-1])
        ended = outcome.event != CENSORED
        end = np.where(ended, np.maximum(outcome.time, unit), outcome.time)
        survived_until = end - unit * ended
        stage_edges = np.minimum(np.r_[self.stages.starts, np.inf], survived_until[:, None])
        survived = self._between(days_home[:, None] + stage_edges).transpose(1, 0, 2)
        last = self._between(days_home[:, None] + np.column_stack([survived_until, end])).transpose(1, 0, 2)

        is_the_cause = outcome.event[:, None] == self.causes
        is_the_stage = self.stages.of(end)[:, None] == np.arange(len(self.stages.starts))
        within_follow_up = days_home + survived_until < self.edges[-1]
        events = is_the_cause[:, :, None] & is_the_stage[:, None, :] & within_follow_up[:, None, None]
        return Exposure(survived, events.astype(float), events * np.maximum(last, LEAST_HAZARD))

    def _between(self, days: Array) -> Array:
        """The hazard from each of these days since the discharge to the next in its row: (causes, rows, days - 1)."""
        return np.diff([np.interp(days, self.edges, cumulative) for cumulative in self.cumulative])
