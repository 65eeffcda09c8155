"""Whether the calls help: the arms of a trial, compared as they were assigned, from the day on which each qualified."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.care.calls import OUTCOMES, REACHED, Call
from readmit.care.store.history import NO_LIST
from readmit.care.trial import Assignment, Trial
from readmit.cohort import Cohort, build_cohort
from readmit.cohort.outcomes import next_ed_visits
from readmit.core import privacy
from readmit.core.arrays import CENSORED, READMITTED, Outcome
from readmit.core.errors import InputError
from readmit.core.privacy import Count, Published
from readmit.core.records import Records
from readmit.core.settings import CohortSettings
from readmit.evaluation.margins import Margin, Verdict
from readmit.metrics.intervals import UNKNOWN, Z_95, Estimate
from readmit.metrics.population import incidence_and_variance

MOST_MISSING = 0.05


class ArmResult(NamedTuple):
    """One arm's counts and risk. `risk` is unknown if it would describe a few patients.

    `called` counts the patients with any call within the horizon.
    """

    patients: Published
    risk: Estimate
    variance: float
    called: Published
    reached: Published
    calls_each: float


@dataclass(frozen=True)
class Impact:
    """The result of a trial. Without a `trial` there is only the arm `listed`.

    Attributes:
        difference: The risk among the listed, less that among the held out.
        readmissions: How many would tell as much as the trial does so far, if everybody had been followed in full.
        needed: How many of those the trial needs. It goes by the two arms together, so the result cannot sway it.
        not_at_home: How many, as the records now show, were back in hospital or dead before they qualified.
        missing: How many have no stay in the records any more.
    """

    trial: Trial | None
    horizon: float
    simulated: bool
    end: date | None
    arms: dict[str, ArmResult]
    difference: Estimate
    readmissions: int
    needed: int
    not_at_home: Published
    missing: Published
    calls: dict[str, Published]

    @property
    def is_provisional(self) -> bool:
        return self.readmissions < self.needed

    @property
    def verdict(self) -> Verdict:
        """The verdict so far on the fall in risk. A fall of half the planned size is taken to matter."""
        if self.trial is None:
            return "unknown"
        value, low, high = self.difference
        planned_fall = self.trial.effect * self.arms["held_out"].risk.value
        return Margin(planned_fall / 2, serious=0).judge(Estimate(-value, -high, -low))

    @property
    def patients_for_each_prevented(self) -> Estimate:
        """The number needed to treat. It is unknown unless the interval shows that the calls prevent any returns."""
        value, low, high = self.difference
        return Estimate(-1 / value, -1 / low, -1 / high) if high < 0 else UNKNOWN

    @property
    def calls_for_each_prevented(self) -> Estimate:
        extra_calls = self.arms["listed"].calls_each - self.arms["held_out"].calls_each if self.trial else 0
        if extra_calls <= 0:
            return UNKNOWN
        return Estimate(*(extra_calls * each for each in self.patients_for_each_prevented))

    def table(self) -> pl.DataFrame:
        """Return the rows of `impact.csv`."""
        rows = [(name, arm.patients.number, *arm.risk) for name, arm in self.arms.items()]
        if self.trial:
            counts = [arm.patients.number for arm in self.arms.values()]
            rows.append(("difference", None if None in counts else sum(filter(None, counts)), *self.difference))
        numbers = dict.fromkeys((f"risk_{self.horizon:g}", "low", "high"), pl.Float64)
        table = pl.DataFrame(rows, {"arm": pl.String, "patients": pl.Int64, **numbers}, orient="row")
        return table.with_columns(pl.col(pl.Float64).fill_nan(None).round(5))


class FollowUp(NamedTuple):
    """`patients` has each one's `arm` and `day`, and the `time` from that day to their `_event`.

    The event is blank for a patient who has no stay by then. `days_possible` is how long they could have been followed.
    """

    patients: pl.DataFrame
    end: date | None


def follow_up(assignments: Sequence[Assignment], records: Records, rules: CohortSettings) -> FollowUp:
    """Find what became of each patient from the day on which they qualified."""
    if not assignments:
        raise InputError(NO_LIST)
    counts_ed_visits = rules.outcome == "ed_or_admission"
    cohort = build_cohort(records, rules.model_copy(update={"outcome": "all"}) if counts_ed_visits else rules)
    patients = with_outcomes(assignments, cohort)
    if counts_ed_visits:
        patients = _with_ed_visits(patients, records)
    return FollowUp(patients, cohort.end.day if cohort.end else None)


def with_outcomes(assignments: Sequence[Assignment], cohort: Cohort) -> pl.DataFrame:
    """Join each assignment to the outcome of the episode that qualified, with the `time` from its day.

    A return on that very day counts. It was not known when the arm was drawn, and a call may have brought it about.
    """
    assigned = (
        pl.DataFrame(assignments, Assignment._fields, orient="row")
        .select("patient_id", "arm", "day", left="discharge")
        .sort("left")
    )
    episodes = cohort.episodes.select("patient_id", "admit", "discharge", "_time", "_event", "_followed_until")
    episodes = episodes.sort("admit")
    rows = assigned.join_asof(episodes, left_on="left", right_on="admit", by="patient_id", check_sortedness=False)
    return rows.with_columns(
        time=pl.col("_time") - (pl.col("day") - pl.col("discharge")).dt.total_days(),
        in_hospital=(pl.col("discharge") > pl.col("day")).fill_null(True),
        days_possible=(pl.col("_followed_until") - pl.col("day")).dt.total_days(),
    )


def _with_ed_visits(patients: pl.DataFrame, records: Records) -> pl.DataFrame:
    """Count an ED visit as the outcome if it came first. One from before the patient qualified does not count."""
    day_before = patients.select("patient_id", day=pl.max_horizontal(pl.col("day") - timedelta(1), "discharge"))
    days_to_visit = (pl.lit(next_ed_visits(day_before, records)) - pl.col("day")).dt.total_days()
    is_first = (days_to_visit <= pl.col("time")).fill_null(False)
    return patients.with_columns(
        time=pl.when(is_first).then(days_to_visit).otherwise("time"),
        _event=pl.when(is_first).then(READMITTED).otherwise("_event"),
    )


def impact_of(
    trial: Trial | None, followed: FollowUp, calls: Sequence[Call], horizon: float, simulated: bool = False
) -> Impact:
    """Compare the arms. Patients who turn out not to have been at home when they qualified are left out of both."""
    everybody = followed.patients
    is_missing = everybody["_event"].is_null()
    if is_missing.sum() > MOST_MISSING * everybody.height:
        raise InputError(
            f"Of the {everybody.height:,} patients who qualified, {is_missing.sum():,} have no stay by then in these "
            "records. Give records that reach from before the first list to today."
        )
    ended_before = (everybody["time"] < 0) & (everybody["_event"] != CENSORED)
    was_not_at_home = (everybody["in_hospital"] | ended_before).fill_null(False) & ~is_missing
    valid_calls = [call for call in calls if call.status == "recorded"]
    patients = _with_calls(everybody.filter(~was_not_at_home & ~is_missing), valid_calls, horizon)
    names = ("listed", "held_out") if trial else ("listed",)
    arms = {name: _arm(patients.filter(arm=name), horizon) for name in names}
    not_at_home, missing = privacy.publish([_count(was_not_at_home), _count(is_missing)])
    risk, readmissions = _information(patients, horizon)
    return Impact(
        trial,
        horizon,
        simulated,
        followed.end,
        arms,
        difference=_difference(arms["listed"], arms["held_out"]) if trial else UNKNOWN,
        readmissions=readmissions,
        needed=trial.readmissions_needed(risk) if trial else 0,
        not_at_home=not_at_home,
        missing=missing,
        calls=_calls_by_outcome([call for call in valid_calls if not trial or call.as_of >= trial.started]),
    )


def _with_calls(patients: pl.DataFrame, calls: Sequence[Call], horizon: float) -> pl.DataFrame:
    """Add each patient's number of `calls` within the horizon, and whether they were `reached`."""
    schema = {"patient_id": pl.String, "as_of": pl.Date, "reached": pl.Boolean}
    rows = [(call.patient_id, call.as_of, call.outcome in REACHED) for call in calls]
    made = pl.DataFrame(rows, schema, orient="row").join(patients["patient_id", "day"], on="patient_id")
    in_time = made.filter(pl.col("as_of").is_between("day", pl.col("day") + timedelta(horizon)))
    counts = in_time.group_by("patient_id").agg(pl.col("reached").any(), calls=pl.len())
    patients = patients.join(counts, on="patient_id", how="left")
    return patients.with_columns(pl.col("calls", "reached").fill_null(strategy="zero"))


def _calls_by_outcome(calls: Sequence[Call]) -> dict[str, Published]:
    """The counts are rounded, since the programme's counts on the same page could be subtracted from them."""
    counts = []
    for outcome in OUTCOMES:
        patients = [call.patient_id for call in calls if call.outcome == outcome]
        counts.append(Count.of(pl.Series(patients)))
    return dict(zip(OUTCOMES.values(), privacy.publish(counts, rounded=True), strict=True))


def _information(patients: pl.DataFrame, horizon: float) -> tuple[float, int]:
    """Return the pooled risk, and the number of readmissions that would give its variance under full follow-up.

    That variance is too unsteady while few have reached the horizon, so they must bring half of the information.
    """
    pooled = _arm(patients, horizon)
    if not pooled.variance > 0:
        return 0, 0
    risk = pooled.risk.value
    effective_size = risk * (1 - risk) / pooled.variance
    complete = patients.filter((pl.col("days_possible") >= horizon).fill_null(True)).height
    return risk, round(risk * min(effective_size, 2 * complete))


def _arm(patients: pl.DataFrame, horizon: float) -> ArmResult:
    """Estimate the risk as Aalen and Johansen do, so that a patient counts for as long as they have been followed."""

    def how_many(is_one: pl.Series) -> Published:
        return privacy.publish([_count(is_one), _count(~is_one)])[0]

    outcome = Outcome.of(patients["time"].clip(0), patients["_event"])
    case = outcome.cases(horizon)
    risk, variance = UNKNOWN, math.nan
    if privacy.are_groups(np.array([case.sum(), (~case).sum()])).all():
        value, variance = incidence_and_variance(outcome, horizon)
        margin = Z_95 * math.sqrt(variance)
        low, high = np.clip([value - margin, value + margin], 0, 1).tolist()
        risk = Estimate(value, low, high)
    size = privacy.publish([Count(patients.height, patients.height)])[0]
    calls_each = float(patients["calls"].sum()) / max(patients.height, 1)
    return ArmResult(size, risk, variance, how_many(patients["calls"] > 0), how_many(patients["reached"]), calls_each)


def _difference(listed: ArmResult, held_out: ArmResult) -> Estimate:
    value = listed.risk.value - held_out.risk.value
    margin = Z_95 * math.sqrt(listed.variance + held_out.variance)
    return Estimate(value, value - margin, value + margin)


def _count(is_one: pl.Series) -> Count:
    """Each row is a different patient."""
    return Count(rows=int(is_one.sum()), patients=int(is_one.sum()))
