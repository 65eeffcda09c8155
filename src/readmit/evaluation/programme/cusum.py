"""Risk-adjusted CUSUM charts in continuous time (Steiner et al. 2000; Biswas and Kalbfleisch 2008).

Each day adds the log of how much likelier that day's returns are if the model has failed in some way than if it is
right. The sum never falls below zero, and an alarm sounds when it passes a limit. If the model is right, and the
sum tends to lose `information` a year, alarms come at a rate of at most about `information / exp(limit)` a year. So
each limit is set from the hospital's own volume, for a stated rate of false alarms.

Calls that work lower the risk of those who get them. So a fall is looked for only among patients whom nobody can
have called, a rise among them as well as among all, and patients are set against each other only if they have had
the same care.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.core.arrays import READMITTED, Array, ratio
from readmit.core.curves import Curves

RISE, FALL = 4 / 3, 3 / 4
"""The ratios of observed to expected returns that the charts are tuned to find."""
IN_A_GROUP, IN_A_GROUP_ALONE = 2, 1.6
"""The same for one group: against the other patients, and against its own predictions."""
FALSE_ALARMS_A_YEAR = {"rise": 0.04, "fall": 0.002, "ranking": 0.005, "groups": 0.003}
LEAST_LIMIT, CEILING, ALL_CLEAR = 3, 1.5, 0.5
"""The last two are shares of the limit. The ceiling lets an alarm end soon after its cause does."""
UNTOUCHED, MAYBE_CALLED, REACHED = 0, 1, 2
KINDS_OF_CARE = 3
LEAST_HAZARD = 1e-5


class DaysAtRisk(NamedTuple):
    """Each array has an element for each day that a scored patient spent at home.

    Attributes:
        row: The row of the discharge.
        day: The date, as days since 1970.
        chance: The chance of a return that day, by the patient's latest recorded score.
        usual: The average patient's chance, as many days after a discharge.
        care: Whether by then the patient had been `REACHED`, or `MAYBE_CALLED`, or was `UNTOUCHED`.
    """

    row: Array
    day: Array
    came_back: Array
    chance: Array
    usual: Array
    care: Array


class Chart(NamedTuple):
    """A chart, by day. `level` is the sum as a share of its limit. An alarm lasts until that is back at `ALL_CLEAR`."""

    level: Array
    is_alarm: Array

    @property
    def began(self) -> int:
        """The last day on which the sum was zero, which is the best guess at when its cause began."""
        return int(np.flatnonzero(np.r_[True, self.level[1:] == 0])[-1])

    def either(self, other: "Chart") -> "Chart":
        return Chart(np.maximum(self.level, other.level), self.is_alarm | other.is_alarm)

    def both(self, other: "Chart") -> "Chart":
        return Chart(np.minimum(self.level, other.level), self.is_alarm & other.is_alarm)


class Charts(NamedTuple):
    """The charts for each kind of failure, over the calendar's `days`. Each group has its own, under its name."""

    days: Array
    rise: Chart
    fall: Chart
    ranking: Chart
    groups: dict[str, Chart]


def days_at_risk(stays: pl.DataFrame, scores: pl.DataFrame, typical: Curves, horizon: int) -> DaysAtRisk:
    """List each patient's days at home, from the day after their first score to the horizon.

    A score is a risk over the next horizon. It is spread over the days in the shape of the average patient's hazard, so
    a return counts on the day that it happens, and nobody waits for a month of follow-up.

    `stays` has `row`, `discharge`, `time`, `event`, and the days from which each was `maybe_called` and `reached`.
    `scores` has `row`, `day` and `risk`, in the order in which they were recorded.
    """
    hazard, usual_risk = _average_patient(typical, horizon)

    # Each score holds for a span of days: from its own until the next score, the return or the horizon.
    days = stays.with_columns(pl.col("discharge", "maybe_called", "reached").cast(pl.Int64))
    latest = scores.select("row", pl.col("day").cast(pl.Int64), "risk").unique(["row", "day"], keep="last")
    spans = latest.sort("row", "day").join(days, "row", maintain_order="left")
    home = pl.col("day") - pl.col("discharge")
    next_score = pl.when(pl.col("row") == pl.col("row").shift(-1)).then(home.shift(-1))
    spans = spans.with_columns(home=home, until=pl.min_horizontal(next_score, "time", horizon))
    spans = spans.filter(pl.col("home") >= 0, pl.col("home") < pl.col("until"))
    risk = spans["risk"].to_numpy().clip(1e-6, 0.999)
    hazard_ratio = np.log1p(-risk) / np.log1p(-usual_risk[spans["home"]])

    each = spans.with_columns(hazard_ratio=hazard_ratio, nth=pl.int_ranges(pl.col("home") + 1, pl.col("until") + 1))
    each = each.explode("nth").with_columns(day=pl.col("discharge") + pl.col("nth"))
    is_reached, is_maybe_called = (pl.col("day") > pl.col(name) for name in ("reached", "maybe_called"))
    care = pl.when(is_reached).then(REACHED).when(is_maybe_called).then(MAYBE_CALLED).otherwise(UNTOUCHED)
    usual = hazard[each["nth"].to_numpy()]
    return DaysAtRisk(
        row=each["row"].to_numpy(),
        day=each["day"].to_numpy(),
        came_back=((each["nth"] == each["time"]) & (each["event"] == READMITTED)).to_numpy(),
        chance=-np.expm1(each["hazard_ratio"].to_numpy() * np.log1p(-usual)),
        usual=usual,
        care=each.select(care).to_series().to_numpy(),
    )


def _average_patient(typical: Curves, horizon: int) -> tuple[Array, Array]:
    """Return, by days at home, the chance of a return on that day, and that of one in the horizon after it."""
    days = np.arange(horizon + 1)
    back, at_home = typical.risk(days)[0], typical.survival(days)[0]
    back_later = typical.risk(np.minimum(days + horizon, typical.times[-1]))[0]
    hazard = np.r_[0, np.diff(back) / at_home[:-1]]
    return hazard.clip(LEAST_HAZARD, 0.999), ((back_later - back) / at_home).clip(LEAST_HAZARD, 0.999)


def charts(at_risk: DaysAtRisk, groups: Mapping[str, Array]) -> Charts:
    """Draw every chart. `groups` has, for each name, a mask of the discharges in that group."""
    days = np.arange(at_risk.day.min(), at_risk.day.max() + 1)
    cell = (at_risk.day - days[0]) * KINDS_OF_CARE + at_risk.care

    def total(values: Array) -> Array:
        """Sum values into an array of shape (days, kinds of care)."""
        return np.bincount(cell, values, len(days) * KINDS_OF_CARE).reshape(-1, KINDS_OF_CARE)

    observed, expected = total(at_risk.came_back), total(at_risk.chance)
    untouched = observed[:, UNTOUCHED], expected[:, UNTOUCHED]
    among_all = _rate_chart(observed.sum(axis=1), expected.sum(axis=1), RISE, FALSE_ALARMS_A_YEAR["rise"] / 2)
    among_untouched = _rate_chart(*untouched, RISE, FALSE_ALARMS_A_YEAR["rise"] / 2)
    rise = among_all.either(among_untouched)
    fall = _rate_chart(*untouched, FALL, FALSE_ALARMS_A_YEAR["fall"])

    # Given that somebody came back, was it one of those whom the model favoured, or just anybody?
    log_ratio = np.log(at_risk.chance / at_risk.usual)
    log_mean_ratio = np.log(ratio(expected, total(at_risk.usual), otherwise=1))
    evidence = observed * log_mean_ratio - total(log_ratio * at_risk.came_back)
    information = total(log_ratio * at_risk.chance) - expected * log_mean_ratio
    ranking = _cusum(evidence.sum(axis=1), information.sum(axis=1), FALSE_ALARMS_A_YEAR["ranking"])

    # A group fails if its share of the returns is too great, and its own rate is too high.
    # Calls that work in the other groups would raise only its share.
    by_group = {}
    for name, members in groups.items():
        is_member = members[at_risk.row]
        theirs, predicted = total(at_risk.came_back & is_member), total(at_risk.chance * is_member)
        share = ratio(predicted, expected, otherwise=0)
        cost = np.log1p((IN_A_GROUP - 1) * share)
        evidence = theirs * np.log(IN_A_GROUP) - observed * cost
        information = expected * (cost - share * np.log(IN_A_GROUP))
        of_share = _cusum(evidence.sum(axis=1), information.sum(axis=1), FALSE_ALARMS_A_YEAR["groups"] / len(groups))
        of_rate = _rate_chart(theirs.sum(axis=1), predicted.sum(axis=1), IN_A_GROUP_ALONE, FALSE_ALARMS_A_YEAR["rise"])
        by_group[name] = of_share.both(of_rate)
    return Charts(days, rise, fall, ranking, by_group)


def _rate_chart(observed: Array, expected: Array, rate_ratio: float, false_alarms: float) -> Chart:
    """Look for daily counts that are `rate_ratio` times those expected, by Poisson's likelihood ratio."""
    evidence = observed * np.log(rate_ratio) - expected * (rate_ratio - 1)
    information = expected * (rate_ratio - 1 - np.log(rate_ratio))
    return _cusum(evidence, information, false_alarms)


def _cusum(evidence: Array, information: Array, false_alarms: float) -> Chart:
    """Add the evidence up. A day's limit goes by the days up to it, so a later look never changes an earlier one."""
    a_year = 365 * np.cumsum(information) / np.arange(1, len(information) + 1)
    limits = np.log(np.maximum(a_year / false_alarms, np.exp(LEAST_LIMIT)))
    levels, alarms, total, is_alarm = [], [], 0.0, False
    for step, limit in zip(evidence.tolist(), limits.tolist(), strict=True):
        total = min(max(total + step, 0), CEILING * limit)
        is_alarm = total >= limit * (ALL_CLEAR if is_alarm else 1)
        levels.append(total / limit)
        alarms.append(is_alarm)
    return Chart(np.array(levels), np.array(alarms))
