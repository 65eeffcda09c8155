"""`programme.csv`, and its counts: how many were eligible, attempted, reached and readmitted, and who is missed."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.care.call_list import IN_CARE
from readmit.care.calls import NEXT_MORNING, REACHED
from readmit.care.store.history import TeamWork
from readmit.core import privacy
from readmit.core.arrays import CENSORED, READMITTED
from readmit.core.privacy import Count, Published
from readmit.evaluation.margins import GROUP_LEVEL
from readmit.evaluation.programme.discharges import LATEST_RECORDED, Discharges, calls_by_row, match_to_stays
from readmit.evaluation.subgroups import OTHERS
from readmit.metrics.intervals import Z_95, Estimate

ELIGIBLE = pl.col("eligible")
STEPS = {
    "Discharged": pl.lit(True),
    "Eligible": ELIGIBLE,
    "Attempted": ELIGIBLE & (pl.col("attempts") > 0),
    "Reached": ELIGIBLE & pl.col("reached"),
    "In time": ELIGIBLE & pl.col("reached_in_time"),
    "Missed": pl.col("missed"),
    "Readmitted": ELIGIBLE & pl.col("readmitted"),
}
"""The test for each step of the funnel. From `Attempted` on, only eligible discharges count."""
WEEK, NURSE, NOBODY = "Week of", "First called by", "nobody"


class Line(NamedTuple):
    """One group's count at each step."""

    name: str
    counts: dict[str, Published]


@dataclass(frozen=True)
class Funnel:
    """The counts, in `total` and `by` each way of splitting them. `most_missed` names groups, as in "Site: West"."""

    period: tuple[date, date]
    began: date | None
    total: Line
    by: dict[str, list[Line]]
    most_missed: list[str]
    has_deadlines: bool
    in_a_trial: bool
    is_exact: bool


def programme_table(discharges: Discharges, work: TeamWork, today: date, within_days: int) -> pl.DataFrame:
    """Return the rows of `programme.csv`: one for each discharge, with what the team did about it.

    A patient is `missed` once the last day for contact has passed without it. That day is the deadline, or else the day
    on which the discharge leaves the list. Nobody is missed who came back or died first, who is in a facility or a
    hospice, or whose day had passed before the programme's first call.
    """
    discharge, trial_ended = pl.col("discharge"), work.trial.ended if work.trial else None
    last_day = pl.coalesce("contact_by", discharge + pl.duration(days=within_days) + NEXT_MORNING)
    reached = pl.col("reached_on").is_not_null()
    in_time = reached & (pl.col("reached_on") <= pl.col("contact_by")).fill_null(True)
    declined_in_time = (pl.col("declined_on") <= last_day).fill_null(False)
    is_in_care = pl.col("disposition").is_in(list(IN_CARE)).fill_null(False)
    left_home_first = (pl.col("event") != CENSORED) & (discharge + pl.duration(days="time") <= last_day)
    has_passed = last_day.is_between(discharges.span.first_call or date.max, today, closed="left")
    was_owed = pl.col("stayed_eligible") & has_passed & ~left_home_first & ~is_in_care
    is_in_the_trial = (pl.col("from") <= LATEST_RECORDED) & (discharge <= (trial_ended or date.max))
    table = _with_the_teams_work(discharges.table, work).select(
        "patient_id",
        "encounter_id",
        "discharge",
        week=discharge.dt.truncate("1w"),
        site="site",
        disposition="disposition",
        eligible="eligible",
        listed=pl.col("listed_on").is_not_null(),
        listed_on="listed_on",
        arm=pl.when(is_in_the_trial).then("arm"),
        contact_by="contact_by",
        attempts=pl.col("attempts").fill_null(0),
        first_attempt="first_attempt",
        nurse="nurse",
        last_outcome="last_outcome",
        reached=reached,
        reached_on="reached_on",
        reached_in_time=in_time,
        declined=pl.col("declined_on").is_not_null(),
        was_owed=was_owed,
        missed=was_owed & ~in_time & ~declined_in_time,
        visit_on="visit_on",
        needs_clinician=pl.col("needs_clinician").fill_null(False),
        readmitted=(pl.col("event") == READMITTED) & (pl.col("time") <= discharges.horizon),
        followed_in_full=(discharges.complete_to - discharge).dt.total_days() >= discharges.horizon,
    )
    clashes = {name: f"{name}_recorded" for name in discharges.groups.columns if name in table.columns}
    return table.with_columns(discharges.groups.rename(clashes).get_columns())


def _with_the_teams_work(stays: pl.DataFrame, work: TeamWork) -> pl.DataFrame:
    """Add to each stay a summary of its calls, the day on which it was first listed, and the patient's arm."""
    outcome, calls = pl.col("outcome"), calls_by_row(work, stays)
    called = calls.group_by("row").agg(
        attempts=pl.len().cast(pl.Int64),
        first_attempt=pl.col("day").first(),
        nurse=pl.col("user").first(),
        reached_on=pl.col("day").filter(outcome.is_in(REACHED)).min(),
        declined_on=pl.col("day").filter(outcome == "declined").min(),
        last_outcome=outcome.last(),
        visit_on=pl.col("visit_on").drop_nulls().last(),
        needs_clinician=pl.col("needs_clinician").any(),
    )
    listed = match_to_stays(work.listings, stays).group_by("row").agg(listed_on=pl.col("day").min())
    return (
        stays.join(called, "row", "left", maintain_order="left")
        .join(listed, "row", "left", maintain_order="left")
        .join(work.arms, "patient_id", "left", maintain_order="left")
    )


def funnel_of(table: pl.DataFrame, discharges: Discharges, is_exact: bool) -> Funnel | None:
    """Count the rows of `programme_table`. Unless it `is_exact`, it keeps the rule of 11, and may be circulated."""
    if table.is_empty():
        return None
    has_deadlines = bool(table["contact_by"].count())
    steps = {name: test for name, test in STEPS.items() if has_deadlines or name != "In time"}
    passed = table.with_columns(**steps).select("patient_id", *steps)
    groups = discharges.columns
    if not is_exact:
        groups = {label: _without_rare_names(levels, table["patient_id"]) for label, levels in groups.items()}
    columns = {WEEK: table["week"].cast(pl.String), NURSE: table["nurse"].fill_null(NOBODY), **groups}
    everybody = pl.repeat("All", table.height, eager=True)
    by = {label: _lines(passed, levels, is_exact) for label, levels in columns.items()}
    # An exact total would give away a count that is withheld in one of the lines.
    every_line = [line for lines in by.values() for line in lines]
    withheld = {step for step in steps if any(line.counts[step].number is None for line in every_line)}
    first, last = table["discharge"].sort()[[0, -1]]
    return Funnel(
        period=(first, last) if is_exact else (table["week"].sort()[0], discharges.end),
        began=discharges.span.first_call,
        total=_lines(passed, everybody, is_exact, to_round=withheld)[0],
        by=by,
        most_missed=[f"{label}: {level}" for label, levels in groups.items() for level in _most_missed(table, levels)],
        has_deadlines=has_deadlines,
        in_a_trial=bool(table["arm"].count()),
        is_exact=is_exact,
    )


def _without_rare_names(levels: pl.Series, patient: pl.Series) -> pl.Series:
    is_common = levels.is_in(privacy.common_levels(levels, patient))
    return pl.select(pl.when(is_common).then(levels).otherwise(pl.lit(OTHERS))).to_series()


def _lines(passed: pl.DataFrame, levels: pl.Series, is_exact: bool, to_round: Collection[str] = ()) -> list[Line]:
    """Count the discharges of each level that have `passed` each step.

    One count can be subtracted from another. So if only a few patients of a line share their pattern of steps, every
    count of the table is rounded. The steps `to_round` are rounded in any case.
    """
    steps, patient = passed.columns[1:], pl.col("patient_id")
    passed = passed.with_columns(level=levels)
    patients_by_pattern = passed.group_by("level", *steps).agg(patient.n_unique())["patient_id"].to_numpy()
    is_rounded = bool(privacy.are_small(patients_by_pattern).any())
    by_level = passed.group_by("level").agg(
        pl.struct(rows=pl.col(step).sum(), patients=patient.filter(step).n_unique()).alias(step) for step in steps
    )

    def published(step: str, count: Count) -> Published:
        return Published(count.rows) if is_exact else privacy.publish([count], is_rounded or step in to_round)[0]

    lines = []
    for row in by_level.sort(pl.col("level").is_in([OTHERS, NOBODY]), "level").rows(named=True):
        counts = {step: published(step, Count(**row[step])) for step in steps}
        if counts["Discharged"].number is None:  # Even a zero would tell of a few patients.
            counts = dict.fromkeys(steps, Published(None))
        lines.append(Line(row["level"], counts))
    return lines


def _most_missed(table: pl.DataFrame, levels: pl.Series) -> list[str]:
    """Return the groups in which a clearly greater share of those owed a call is missed than in the rest."""
    owed = table.with_columns(level=levels).filter("was_owed")
    by_level = owed.group_by("level").agg(
        pl.len(), pl.col("missed").sum(), patients=pl.col("patient_id").filter("missed").n_unique()
    )
    named = []
    for level, size, missed, patients in by_level.sort("level").rows():
        rest = owed.height - size
        if rest >= privacy.SMALLEST_GROUP and patients >= privacy.SMALLEST_GROUP:
            ratio = _risk_ratio(missed, size, owed["missed"].sum() - missed, rest)
            if ratio.value > 1 and GROUP_LEVEL.judge_ratio(ratio) == "bad":
                named.append(level)
    return named


def _risk_ratio(cases: float, size: float, other_cases: float, others: float) -> Estimate:
    """Return the ratio of two shares with Katz's 95% interval. Halves are added, since the others may have no case."""
    other_cases, others = other_cases + 0.5, others + 0.5
    ratio = (cases / size) / (other_cases / others)
    error = np.sqrt(1 / cases - 1 / (size + 0.5) + 1 / other_cases - 1 / others)
    return Estimate(ratio, ratio * np.exp(-Z_95 * error), ratio * np.exp(Z_95 * error))
