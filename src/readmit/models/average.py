"""The average patient's hazard on each day after a discharge, and forecasts as ratios to it.

A forecast from any day at home is a log hazard ratio for each cause and each stage of the time ahead. The ensemble
learns such ratios, and calibration corrects any model's. Arrays of them are shaped (rows, causes, stages).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from readmit.core.arrays import CENSORED, READMITTED, Array, Outcome, ratio
from readmit.core.curves import Curves
from readmit.metrics import aalen_johansen
from readmit.models.hazards import LEAST_HAZARD, Loss, hazards_between, incidence

STAGE_STARTS = np.array([0, 7 / 30, 1, 3, 12])
"""These are multiples of `Stages.early_days`. At 30 days they are a week, a month, a quarter and a year."""
EVENTS_PER_BIN = 10
MOST_BINS = 30
LARGEST_LOG_RATIO = 10
BEFORE_DAY_0 = -1
"""The first bin runs from here to 0, and holds the events on the day of the discharge itself."""


@dataclass(frozen=True, eq=False)
class Stages:
    """The time ahead, cut at `starts`. The last stage has no end.

    Attributes:
        early_days: The horizon or, where few readmissions come so soon, the multiple of it by which a third have come.
        judged_until: Few outlast the last stage, so a model's ratio for it is read only up to this day.
    """

    starts: Array
    early_days: float
    judged_until: float

    @classmethod
    def fit(cls, outcome: Outcome, horizon: float) -> "Stages":
        times = outcome.time[outcome.event == READMITTED]
        if not len(times):
            return cls(np.zeros(1), horizon, horizon)
        early_days = float(horizon * max(1, np.quantile(times, 1 / 3) // horizon))
        starts = np.union1d(STAGE_STARTS * early_days, [horizon])
        has_events_on_both_sides = (starts >= times.min()) & (starts < times.max())
        starts = np.union1d([0], starts[has_events_on_both_sides])
        return cls(starts, early_days, judged_until=3 * max(float(starts[-1]), early_days))

    def of(self, days: Array) -> Array:
        """Returns the stage of the interval that ends on each of these days."""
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

    @property
    def expected(self) -> Array:
        """The events expected at the average hazard, roughly: half of an event's last day counts as survived."""
        return self.survived + self.events * self.last / 2

    def take(self, which: object) -> "Exposure":
        return Exposure._make(each[which] for each in self)  # type: ignore[call-overload]

    def of_cause(self, cause: int) -> "Exposure":
        """Takes one position on the axis of causes. Readmission is at 0."""
        return self.take(np.s_[:, cause])

    def weighted(self, weight: Array) -> "Exposure":
        return Exposure(self.survived * weight, self.events * weight, self.last)

    def under(self, log_ratios: Array) -> "Exposure":
        """Returns the exposure in units of each row's own hazard, which is exp(`log_ratios`) times the average."""
        return Exposure(self.survived * np.exp(log_ratios), self.events, self.last * np.exp(log_ratios))

    def over_all_stages(self) -> "Exposure":
        return Exposure._make(each.sum(axis=-1) for each in self)

    def loss(self, log_ratio: Array) -> Loss:
        """Returns the negative log-likelihood, with its gradient and curvature by each log hazard ratio."""
        hazard_ratio = np.exp(log_ratio.clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO), dtype=float)
        # Coming through a hazard h costs h, which is also its own gradient and curvature by log h.
        curvature = self.survived * hazard_ratio
        value, gradient = curvature.sum(), curvature.copy()

        # An event on a day of hazard h costs -log(1 - exp(-h)).
        ended = np.nonzero(self.events)
        weight, hazard = self.events[ended], self.last[ended] * hazard_ratio[ended]
        chance = -np.expm1(-hazard)
        slope_of_log_chance = hazard * (1 - chance) / chance
        gradient[ended] -= weight * slope_of_log_chance
        curvature[ended] += weight * slope_of_log_chance * (hazard / chance - 1)
        value -= (weight * np.log(chance)).sum()  # `@` would wake BLAS's threads, which then hold up XGBoost's.
        return Loss(float(value), gradient, curvature)


@dataclass(frozen=True, eq=False)
class AverageHazard:
    """Each cause's hazard for the average patient, on each day since the discharge.

    Attributes:
        edges: The days between which the hazard is constant.
        cumulative: The cumulative hazard at each edge, shaped (causes, edges).
        tied: For each cause and bin, the hazard of one event's own day, or of whatever time it shares with others.
        times: The knots of the curves that it makes, in days ahead.
    """

    causes: tuple[int, ...]
    edges: Array
    cumulative: Array
    tied: Array
    stages: Stages
    times: Array

    @classmethod
    def fit(
        cls, outcome: Outcome, horizon: float, stages: Stages, causes: tuple[int, ...] | None = None
    ) -> "AverageHazard":
        bins = int(np.clip(np.count_nonzero(outcome.event) // EVENTS_PER_BIN, 2, MOST_BINS))
        return cls.of(aalen_johansen(*outcome), horizon, stages, causes, bins)

    @classmethod
    def of(
        cls, curve: Curves, horizon: float, stages: Stages, causes: tuple[int, ...] | None = None, bins: int = MOST_BINS
    ) -> "AverageHazard":
        """Smooths a population's curve over bins that hold like shares of its events."""
        causes = causes or curve.causes
        times, end = curve.times, curve.times[-1]
        any_event = curve.first_event().incidence[0, 0]
        quantiles = times[np.searchsorted(any_event, any_event[-1] * np.arange(1, bins) / bins)]
        # This knot keeps any risk off the days on which the cohort's rules allow no readmission.
        before_the_first = times[np.argmax(curve.incidence[0, 0] > 0)] - 1
        knots = np.unique(np.r_[0, quantiles, before_the_first, stages.starts, horizon, end].clip(0, end))
        edges = np.r_[BEFORE_DAY_0, knots]

        hazard = hazards_between(curve, edges, causes)[:, 0]
        hazard = np.where(hazard > LEAST_HAZARD, hazard, 0)
        cumulative = np.pad(hazard.cumsum(axis=1), ((0, 0), (1, 0)))

        # An event is more likely to fall on a large step of the curve, so each step is weighted by its own size.
        steps = hazards_between(curve, np.r_[BEFORE_DAY_0, times], causes)[:, 0]
        bin = np.searchsorted(knots, times)
        tied = [ratio(np.bincount(bin, step**2), np.bincount(bin, step), otherwise=0) for step in steps]
        return cls(causes, edges, cumulative, np.array(tied), stages, knots)

    def curves(self, days_home: Array, log_ratios: Array) -> Curves:
        """Returns the curves that these log hazard ratios give, counted from each row's day."""
        days, day_of_row = np.unique(days_home, return_inverse=True)
        hazard = np.diff(self._ahead(days, self.times), prepend=0)[:, day_of_row]
        ratios = np.exp(log_ratios.clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO), dtype=float)
        hazard *= ratios.transpose(1, 0, 2)[:, :, self.stages.of(self.times)]
        reach = self.edges[-1] - days_home if days.any() else None
        return Curves(self.times, incidence(hazard), self.causes, reach=reach)

    def log_ratios(self, curves: Curves, days_home: Array) -> Array:
        """Returns the log hazard ratios that any model's curves imply. It is the inverse of `curves`."""
        end = min(self.edges[-1], curves.times[-1])
        edges = np.minimum(np.r_[self.stages.starts, self.stages.judged_until], end)
        theirs = hazards_between(curves, edges, self.causes)
        average = np.maximum(np.diff(self._ahead(days_home, edges[1:]), prepend=0), LEAST_HAZARD)
        return np.log(theirs / average).transpose(1, 0, 2).clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)

    def exposure(self, days_home: Array, outcome: Outcome) -> Exposure:
        """Returns each row's exposure, shaped (rows, causes, stages). `outcome` counts from each row's day."""
        time, event = outcome
        ended = (event != CENSORED) & (days_home + time <= self.edges[-1])
        is_the_cause = ended & (event == np.array(self.causes)[:, None])
        stage_ends = np.r_[self.stages.starts[1:], np.inf]
        by_stage_ends = self._ahead(days_home, np.minimum(stage_ends, time[:, None]))
        in_all = by_stage_ends[:, :, -1]

        bin = np.searchsorted(self.edges[1:-1], days_home + time)
        last = np.minimum(self.tied[:, bin], in_all) * ended
        # On the day of an event, the other causes had about half the day.
        until_the_last_day = in_all - last * np.where(is_the_cause, 1, 0.5)
        survived = np.diff(np.minimum(by_stage_ends, until_the_last_day[:, :, None]), prepend=0)

        is_the_stage = self.stages.of(time)[:, None] == np.arange(len(self.stages.starts))
        events = (is_the_cause[:, :, None] & is_the_stage).astype(float)
        by_cause = survived, events, events * np.maximum(last, LEAST_HAZARD)[:, :, None]
        return Exposure._make(each.transpose(1, 0, 2) for each in by_cause)

    def _ahead(self, days_home: Array, days: Array) -> Array:
        """Returns the hazard from each row's day at home up to these days ahead, shaped (causes, rows, days)."""
        start = np.where(days_home == 0, BEFORE_DAY_0, days_home)[:, None]
        ends = days_home[:, None] + days
        return np.array(
            [np.interp(ends, self.edges, each) - np.interp(start, self.edges, each) for each in self.cumulative]
        )
