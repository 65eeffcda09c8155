"""The scores that the store recorded, against what then happened. All of it keeps the rule of 11."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from readmit.care.calls import REACHED
from readmit.care.store.history import TeamWork
from readmit.core import privacy
from readmit.core.arrays import CENSORED, Array
from readmit.core.privacy import Count, Published
from readmit.evaluation.margins import EVENTS_TO_RECOMMEND
from readmit.evaluation.programme.cusum import Chart, Charts, DaysAtRisk, charts, days_at_risk
from readmit.evaluation.programme.discharges import Discharges, calls_by_row, match_to_stays
from readmit.evaluation.subgroups import members_of
from readmit.metrics import auroc
from readmit.metrics.intervals import UNKNOWN, Z_95, Estimate
from readmit.scoring.saved import SavedModel

Action = Literal["nothing", "wait", "recalibrate", "retrain"]
Reason = Literal[
    "rise", "fall", "ranking", "group", "patients missing", "too early", "no recent list", "near a limit", "sound"
]
ACTIONS: dict[Reason, Action] = {"rise": "recalibrate", "fall": "recalibrate", "ranking": "retrain", "group": "retrain"}
NEAR_THE_LIMIT, RECENT = 0.75, timedelta(14)
MOST_MISSING = 0.05
MONTH = "Month"


class Finding(NamedTuple):
    """What the charts say. `since` is the month in which an alarm's cause seems to have begun."""

    reason: Reason
    since: date | None = None
    group: str = ""

    @property
    def action(self) -> Action:
        return ACTIONS.get(self.reason, "nothing" if self.reason == "sound" else "wait")

    @property
    def is_alarm(self) -> bool:
        return self.reason in ACTIONS


class Line(NamedTuple):
    """The returns of some discharges that were scored. `unscored` counts the others that the model covers."""

    name: str
    scored: Published
    unscored: Published
    with_blanks: Published
    observed: int
    expected: float
    ratio: Estimate
    auroc: Estimate


@dataclass(frozen=True)
class Monitoring:
    """How a model has done since it went into use.

    Attributes:
        levels: Each chart as a share of its limit, on the `days`. Those are at least 11 returns apart.
        by: The lines of each month, site and group. One with few returns is joined to the next.
        blanks: The inputs that were lately blank for 11 patients or more, with the share of discharges.
        overlaps: Whether the model was trained, or recalibrated, on some of the discharges that it scored.
        is_old: Whether real records end weeks before today.
    """

    model_id: str
    end: date
    finding: Finding
    last_scored: date | None = None
    days: list[date] = field(default_factory=list)
    levels: dict[str, Array] = field(default_factory=dict)
    by: dict[str, list[Line]] = field(default_factory=dict)
    blanks: dict[str, float] = field(default_factory=dict)
    overlaps: bool = False
    is_old: bool = False

    def table(self) -> pl.DataFrame:
        """Return the rows of `monitor.csv`."""
        rows = []
        for by, lines in self.by.items():
            for line in lines:
                published = line.scored.number, line.unscored.number, line.with_blanks.number
                rows.append((by, line.name, *published, line.observed, line.expected, *line.ratio, *line.auroc))
        counts = dict.fromkeys(("scored", "unscored", "with_blanks", "observed"), pl.Int64)
        numbers = dict.fromkeys(("expected", "ratio", "low", "high", "auroc", "auroc_low", "auroc_high"), pl.Float64)
        table = pl.DataFrame(rows, {"by": pl.String, "group": pl.String, **counts, **numbers}, orient="row")
        return table.with_columns(pl.col(pl.Float64).fill_nan(None).round(3))


def monitoring(saved: SavedModel, discharges: Discharges, scores: pl.DataFrame, work: TeamWork) -> Monitoring:
    """Compare the `scores` that the store recorded for this model with what became of the discharges."""
    is_in_the_records = scores["patient_id"].unique().is_in(discharges.records.admissions["patient_id"].implode())
    if (~is_in_the_records).sum() > MOST_MISSING * len(is_in_the_records):
        return Monitoring(saved.id, discharges.end, Finding("patients missing"))
    scores = match_to_stays(scores, discharges.table).filter(pl.col("day") <= discharges.end)
    stays = _with_care(_censored_where_incomplete(discharges), work)
    at_risk = days_at_risk(stays, scores, saved.typical_curve, discharges.horizon)
    if not len(at_risk.row):
        return Monitoring(saved.id, discharges.end, Finding("too early"))
    first_scored, last_scored = scores["day"].sort()[[0, -1]]
    stays = _with_totals(stays, scores, at_risk).with_columns(
        is_counted=pl.col("is_scored") | (pl.col("is_covered") & (pl.col("discharge") >= first_scored))
    )

    patient, came_back = stays["patient_id"].rle_id().to_numpy(), stays["observed"].to_numpy() > 0
    splits = {label: members_of(levels, patient) for label, levels in discharges.columns.items()}
    splits = {label: members for label, members in splits.items() if len(members) > 1}
    groups = {f"{label}: {level}": rows for label, members in splits.items() for level, rows in members.items()}
    drawn = charts(at_risk, groups)
    can_be_named = [name for name, rows in groups.items() if privacy.is_group(patient[rows & came_back])]
    finding = _finding(drawn, can_be_named, at_risk.chance.sum(), is_current=discharges.end - last_scored <= RECENT)

    returns = at_risk.came_back
    shown_days = privacy.group_ends(at_risk.day[returns], patient[at_risk.row[returns]]).astype(int)
    return Monitoring(
        saved.id,
        discharges.end,
        finding,
        last_scored,
        days=shown_days.astype("datetime64[D]").tolist(),
        levels=_levels_on(shown_days, drawn),
        by=_tables(stays, splits, discharges.horizon),
        blanks=_blank_inputs(stays.filter("is_scored", pl.col("discharge") > last_scored - 2 * RECENT), saved),
        overlaps=bool(saved.period and first_scored <= saved.period[1]),
        is_old=not saved.simulated and discharges.records.today - discharges.end > RECENT,
    )


def _censored_where_incomplete(discharges: Discharges) -> pl.DataFrame:
    """End the follow-up on the last day for which the records show every return."""
    days = (discharges.complete_to - pl.col("discharge")).dt.total_days().clip(0)
    event = pl.when(pl.col("time") <= days).then("event").otherwise(CENSORED)
    return discharges.table.with_columns(event=event, time=pl.min_horizontal("time", days))


def _with_care(stays: pl.DataFrame, work: TeamWork) -> pl.DataFrame:
    """Add the days on which each patient was first `reached`, and first `maybe_called`.

    A patient who was at the top of a list may have been called from a file, which records nothing.
    """
    is_reached = pl.col("outcome").is_in(REACHED)
    calls = calls_by_row(work, stays)
    called = calls.group_by("row").agg(called=pl.col("day").min(), reached=pl.col("day").filter(is_reached).min())
    on_top = match_to_stays(work.listings, stays).group_by("row").agg(pl.col("on_top").min())
    stays = stays.join(called, "row", "left", maintain_order="left").join(on_top, "row", "left", maintain_order="left")
    return stays.with_columns(maybe_called=pl.min_horizontal("called", "on_top"))


def _with_totals(stays: pl.DataFrame, scores: pl.DataFrame, at_risk: DaysAtRisk) -> pl.DataFrame:
    """Add each discharge's `observed` and `expected` returns, and the `blanks` and `rank` of its first score."""
    rows, first_day = np.unique(at_risk.row, return_index=True)
    rank = np.full(stays.height, np.nan)
    rank[rows] = (at_risk.chance / at_risk.usual)[first_day]
    first = scores.unique("row", keep="first").select("row", "blanks", is_scored=True)
    return stays.join(first, "row", "left", maintain_order="left").with_columns(
        pl.col("is_scored").fill_null(False),
        observed=np.bincount(at_risk.row, at_risk.came_back, stays.height),
        expected=np.bincount(at_risk.row, at_risk.chance, stays.height),
        rank=pl.Series(rank, nan_to_null=True),
    )


def _finding(drawn: Charts, can_be_named: list[str], expected: float, is_current: bool) -> Finding:
    """Name the first alarm. One of ranking, or in a group, comes first, since recalibrating would not mend it."""
    watched: list[tuple[Reason, str, Chart]] = [("ranking", "", drawn.ranking)]
    for name in sorted(can_be_named, key=lambda name: -drawn.groups[name].level[-1]):
        watched.append(("group", name, drawn.groups[name]))
    watched += [("rise", "", drawn.rise), ("fall", "", drawn.fall)]
    for reason, group, chart in watched:
        if chart.is_alarm[-1]:
            began = drawn.days[chart.began].astype("datetime64[D]").item()
            return Finding(reason, began.replace(day=1), group)
    if not is_current:
        return Finding("no recent list")
    if expected < EVENTS_TO_RECOMMEND:
        return Finding("too early")
    return Finding("near a limit" if any(chart.level[-1] >= NEAR_THE_LIMIT for *_, chart in watched) else "sound")


def _levels_on(days: Array, drawn: Charts) -> dict[str, Array]:
    """Return each chart's level on these days. The groups are drawn as one line, which is the highest of theirs."""
    levels = {"rise": drawn.rise.level, "fall": drawn.fall.level, "ranking": drawn.ranking.level}
    if drawn.groups:
        levels["group"] = np.max([chart.level for chart in drawn.groups.values()], axis=0)
    return {name: level[days - drawn.days[0]] for name, level in levels.items()}


def _tables(stays: pl.DataFrame, splits: dict[str, dict[str, Array]], horizon: int) -> dict[str, list[Line]]:
    """Return the lines by month, and by each of the other splits. A table with too few returns is left out."""
    months = stays["discharge"].dt.strftime("%Y-%m")
    by_month = {month: (months == month).to_numpy() for month in sorted(set(months))}
    tables = {MONTH: _lines(stays, by_month, horizon, in_order=True)}
    tables |= {label: _lines(stays, members, horizon, in_order=False) for label, members in splits.items()}
    return {label: lines for label, lines in tables.items() if lines}


def _lines(stays: pl.DataFrame, members: dict[str, Array], horizon: int, in_order: bool) -> list[Line]:
    """Return a line for each level, after joining those with too few returns to be shown.

    Levels that are `in_order` join their neighbours, and others are joined from the smallest up.
    """
    came_back, is_scored = stays["observed"].to_numpy() > 0, stays["is_scored"].to_numpy()
    patient = stays["patient_id"].rle_id().to_numpy()
    names = list(members) if in_order else sorted(members, key=lambda name: came_back[members[name]].sum())
    level = np.argmax([members[name] for name in names], axis=0)
    merged = privacy.merged_groups(level[is_scored], came_back[is_scored], patient[is_scored])
    if not merged:
        return []
    # Each line takes the levels from one bound up to the next, so a level without any score joins the next line.
    bounds = [0, *(level[is_scored][rows].max() + 1 for rows in merged[:-1]), len(names)]
    lines = []
    for start, stop in pairwise(bounds):
        joined = names[start:stop]
        name = f"{joined[0]} to {joined[-1]}" if in_order and len(joined) > 1 else ", ".join(sorted(joined))
        is_in_the_line = pl.Series((start <= level) & (level < stop))
        lines.append(_line(name, stays.filter("is_counted", is_in_the_line), horizon))
    return lines if in_order else sorted(lines)


def _line(name: str, stays: pl.DataFrame, horizon: int) -> Line:
    scored, unscored = stays.filter("is_scored"), stays.filter(~pl.col("is_scored"))
    observed, expected = int(scored["observed"].sum()), float(scored["expected"].sum())
    low, high = stats.gamma.ppf([0.025, 0.975], [observed, observed + 1]) / expected  # An exact Poisson interval.
    has_blanks = scored["blanks"].is_not_null()
    with_and_without = [Count.of(scored["patient_id"].filter(rows)) for rows in (has_blanks, ~has_blanks)]
    return Line(
        name,
        scored=privacy.publish([Count.of(scored["patient_id"])], rounded=True)[0],
        unscored=privacy.publish([Count.of(unscored["patient_id"])], rounded=True)[0],
        with_blanks=privacy.publish(with_and_without, rounded=True)[0],
        observed=observed,
        expected=expected,
        ratio=Estimate(observed / expected, float(low), float(high)),
        auroc=_auroc(scored.drop_nulls("rank"), observed, horizon),
    )


def _auroc(stays: pl.DataFrame, cases: int, horizon: int) -> Estimate:
    """Return the AUROC of each discharge's first score, with Hanley and McNeil's interval."""
    area = auroc(stays["time"], stays["event"], stays["rank"], float(horizon))
    controls = stays.height - cases
    if np.isnan(area) or not controls:
        return UNKNOWN
    among_cases, among_controls = area / (2 - area) - area**2, 2 * area**2 / (1 + area) - area**2
    variance = (area * (1 - area) + (cases - 1) * among_cases + (controls - 1) * among_controls) / (cases * controls)
    margin = Z_95 * float(np.sqrt(variance))
    return Estimate(area, max(area - margin, 0.0), min(area + margin, 1.0))


def _blank_inputs(stays: pl.DataFrame, saved: SavedModel) -> dict[str, float]:
    """Return the share of discharges in which each input was blank, to the nearest ten discharges or so."""
    blanks = stays.select("patient_id", pl.col("blanks").str.split("\n")).explode("blanks").drop_nulls()
    step = privacy.rounding_of_a_share(stays.height)
    return {
        saved.spec.label(name): step * round((blanks["blanks"] == name).sum() / stays.height / step)
        for name in privacy.common_levels(blanks["blanks"], blanks["patient_id"])
    }
