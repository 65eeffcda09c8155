"""How new data differs from a model's training data."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from readmit.codes.titles import title, token_titles
from readmit.core import privacy
from readmit.core.arrays import CENSORED, ratio
from readmit.core.curves import Curves
from readmit.evaluation.describe import level_label
from readmit.features.encoding import Encoding
from readmit.features.encoding.history import SHARES_SAMPLE, code_shares
from readmit.features.inputs import Inputs
from readmit.metrics.intervals import Estimate
from readmit.scoring.saved import SavedModel
from readmit.scoring.score import Scores
from readmit.training.dataset import Dataset
from readmit.training.saving import common_titles

SHIFTED_SD = 0.1
MOST_PERIODS, MOST_SHOWN = 48, 12


class Period(NamedTuple):
    """`short` says that follow-up to the horizon is not yet complete."""

    name: str
    rows: int
    observed: int
    expected: float
    ratio: Estimate
    short: bool


class Shift(NamedTuple):
    """A mean or share then and now, and the shift in standard deviations. Either is NaN if it is of a few patients."""

    name: str
    then: float
    now: float
    is_share: bool
    size: float


@dataclass(frozen=True)
class Drift:
    """What has changed since training.

    Attributes:
        overlaps: Whether these discharges overlap the model's training period.
        other_overlaps: The same for the model in use.
        other_outcome: What the model in use predicts, if that is another outcome.
    """

    trained_on: tuple[date, date] | None
    overlaps: bool
    periods: list[Period]
    inputs: list[Shift]
    codes: list[Shift]
    feed: list[str]
    recalibrated: bool
    other_overlaps: bool = False
    other_outcome: str | None = None


def drift(data: Dataset, scores: Scores, recalibrated: bool, other: SavedModel | None = None) -> Drift:
    def overlaps(saved: SavedModel) -> bool:
        then, now = saved.period, data.period
        return bool(then and now and now[0] <= then[1] and then[0] <= now[1])

    ours, theirs = (each.schema.cohort.get("outcome") for each in (scores.saved, other or scores.saved))
    return Drift(
        scores.saved.period,
        overlaps=overlaps(scores.saved),
        periods=by_period(data, scores.curves),
        inputs=shifted_inputs(scores.saved.profile, data.X),
        codes=shifted_codes(scores, data.X),
        feed=[change.text for change in scores.feed_changes],
        recalibrated=recalibrated,
        other_overlaps=other is not None and overlaps(other),
        other_outcome=None if theirs == ours else theirs,
    )


def by_period(data: Dataset, curves: Curves) -> list[Period]:
    """Readmissions by the horizon, observed and expected, by month (by quarter or year, past four years).

    A period with few joins the next. A row followed for less than the horizon is expected back only within the days
    that it could be followed.
    """
    if data.end is None:
        return []
    discharge, horizon = data.who["discharge"], data.study.run.horizon
    time, event = data.outcome
    days_possible = np.where(event == CENSORED, time, (data.end - discharge).dt.total_days().to_numpy())
    case = data.outcome.cases(horizon)
    risk = curves.risk_each(np.minimum(days_possible, horizon))
    names, periods = period_names(discharge), []
    for rows in privacy.merged_groups(names.rank("dense").to_numpy(), case, data.X.patient):
        first, last = names.gather(rows).sort()[[0, -1]]
        observed, expected = int(case[rows].sum()), float(risk[rows].sum())
        low, high = stats.gamma.ppf([0.025, 0.975], [observed, observed + 1])  # An exact Poisson interval.
        observed_expected = Estimate(*ratio([observed, low, high], expected))
        name = first if first == last else f"{first} to {last}"
        is_short = (days_possible[rows] < horizon).mean() > 0.1
        periods.append(Period(name, len(rows), observed, expected, observed_expected, is_short))
    return periods


def period_names(days: pl.Series) -> pl.Series:
    months, quarters = days.dt.strftime("%Y-%m"), days.dt.strftime("%Y Q") + days.dt.quarter().cast(pl.String)
    return next((names for names in (months, quarters) if names.n_unique() <= MOST_PERIODS), days.dt.strftime("%Y"))


def shifted_inputs(profile: Encoding, inputs: Inputs) -> list[Shift]:
    """The inputs that have shifted most. A mean leaves out blanks. The weather shifts every season, and is skipped."""
    shifts = []
    for source, name, column in zip(profile.sources, profile.names, profile.with_gaps(inputs.table).T, strict=True):
        feature, is_known = inputs.spec[source], ~np.isnan(column)
        if feature.block == "weather" or not privacy.is_group(inputs.patient[is_known]):
            continue
        then, spread = profile.without_blanks(name)
        now = float(column[is_known].mean())
        if name == source and name not in profile.flags:
            if privacy.can_summarise(column, inputs.patient):
                shifts.append(Shift(feature.label, then, now, False, (now - then) / spread))
            continue
        label = feature.label if name == source else level_label(feature, name.removeprefix(f"{source}="))
        is_safe = privacy.splits_safely(column[is_known] > 0, inputs.patient[is_known])
        size = _share_shift(then, now if is_safe else _nearest_safe_share(then, now, is_known.sum()))
        shifts.append(Shift(label, then, now if is_safe else np.nan, True, size))
    return _largest(shifts)


def shifted_codes(scores: Scores, inputs: Inputs) -> list[Shift]:
    """The codes whose share has shifted most.

    Each side lists only its commonest codes, so one that it lacks may be nearly as common there as the last of those.
    """
    if inputs.timeline is None:
        return []
    then, now = scores.saved.code_shares, code_shares(inputs)
    own = common_titles(scores.titles, inputs)
    titles, rows = token_titles(inputs.timeline.common_codes(), own), min(len(inputs), SHARES_SAMPLE)
    unlisted_then, unlisted_now = (float(np.quantile([0, *side.values()], 0.1)) for side in (then, now))
    shifts = []
    for token in sorted({*then, *now}):
        before = then[token] if token in then else min(now[token], unlisted_then)
        after = now[token] if token in now else min(before, max(unlisted_now, privacy.SMALLEST_GROUP / rows))
        size = _share_shift(before, after)
        words = titles.get(token) or title(token, own)
        shifts.append(Shift(words, then.get(token, np.nan), now.get(token, np.nan), True, size))
    return _largest(shifts)


def _nearest_safe_share(then: float, now: float, rows: int) -> float:
    """What stands in for a share that is withheld, since the size of its true shift would give it away."""
    smallest = privacy.SMALLEST_GROUP / rows
    return min(smallest, then) if now < 0.5 else max(1 - smallest, then)


def _share_shift(then: float, now: float) -> float:
    return float(ratio(now - then, np.sqrt((then * (1 - then) + now * (1 - now)) / 2), otherwise=10 * (now - then)))


def _largest(shifts: list[Shift]) -> list[Shift]:
    moved = (shift for shift in shifts if abs(shift.size) >= SHIFTED_SD)
    return sorted(moved, key=lambda shift: -abs(shift.size))[:MOST_SHOWN]
