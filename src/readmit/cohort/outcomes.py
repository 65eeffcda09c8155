"""What became of each index, and after how many days."""

from dataclasses import replace

import numpy as np
import polars as pl

from readmit.cohort.follow_up import end_of_follow_up
from readmit.cohort.indexes import Cohort, live_discharges
from readmit.cohort.procedures import check_lists_apply
from readmit.core.arrays import CENSORED, DIED, PLANNED, READMITTED
from readmit.core.errors import InputError
from readmit.core.records import EVENTS, Records
from readmit.core.settings import CohortSettings

NO_FOLLOW_UP = "No follow-up after discharge"


def build_cohort(records: Records, settings: CohortSettings) -> Cohort:
    """Returns the cohort whose indexes can be followed, each with its `_time`, `_event` and `_return_diagnosis`."""
    cohort = live_discharges(records, settings)
    if records.schema.value_sets:
        check_lists_apply(cohort.stays, records)
    end = end_of_follow_up(cohort.stays, settings, records.today)
    next_ed_visit: pl.Expr | pl.Series = pl.lit(None, pl.Date)
    if settings.outcome == "ed_or_admission":
        next_ed_visit = next_ed_visits(cohort.episodes.select("patient_id", day="_last_day"), records)
    cover = records.patients.select("patient_id", _followed_until="followed_until")
    episodes = cohort.episodes.join(cover, on="patient_id", how="left", maintain_order="left").with_columns(
        _followed_until=pl.min_horizontal(_lost_to_follow_up_on(), pl.lit(end.day if end else None, pl.Date)),
        _next_ed_visit=next_ed_visit,
    )
    exclusions = {
        NO_FOLLOW_UP: pl.col("discharge") >= pl.col("_followed_until"),
        "Outside the index period": ~in_index_period(settings),
    }
    episodes = _with_outcomes(episodes, settings, cohort.planned_column)
    return replace(cohort, episodes=episodes, end=end).excluding(exclusions)


def next_ed_visits(days: pl.DataFrame, records: Records) -> pl.Series:
    """Returns the day of the first ED visit after each `patient_id` and `day`.

    A visit on the day of a discharge does not count, since it may have led to the stay.
    """
    events = EVENTS.to_frame().lazy() if records.events is None else records.events
    visits = events.filter(system="visit", code="ED").select("patient_id", "date").collect().sort("date")
    if visits.is_empty():
        raise InputError(
            'cohort.outcome = "ed_or_admission" needs ED visits: as rows of admissions with the class emergency, or as '
            "events with the system visit and the code ED. These records have none."
        )
    ends = days.with_row_index("row").sort("day")
    after = ends.join_asof(
        visits,
        left_on="day",
        right_on="date",
        by="patient_id",
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    return after.sort("row")["date"]


def in_index_period(settings: CohortSettings) -> pl.Expr:
    """Whether a discharge is from `cohort.index_from` to `cohort.index_to`, where those are set."""
    too_early = pl.col("discharge") < pl.lit(settings.index_from, pl.Date)
    too_late = pl.col("discharge") > pl.lit(settings.index_to, pl.Date)
    return ~(too_early | too_late).fill_null(False)


def _lost_to_follow_up_on() -> pl.Expr:
    """Gives the day on which a patient's cover ends, or a blank if it ends with their life, when nothing is missed.

    Cover ends with a life if it lasts until the eve of the death, or into the stay in which the patient died.
    """
    cover_ends, died = pl.min_horizontal("_followed_until", "followed_until"), pl.col("_died")
    last_stay_began = pl.when(died.is_between("admit", "_last_day")).then("admit").min().over("patient_id")
    ends_with_life = cover_ends >= pl.min_horizontal(died - pl.duration(days=1), last_stay_began)
    return pl.when(ends_with_life).then(None).otherwise(cover_ends)


def _with_outcomes(episodes: pl.DataFrame, settings: CohortSettings, planned_column: str) -> pl.DataFrame:
    """Adds the days to whatever came first after each episode, and what that was.

    On one day, an ED visit counts before an admission, and an admission before a death.
    """
    if settings.planned_returns_compete and not episodes[planned_column].count():
        raise InputError(
            'cohort.outcome = "unplanned" needs a `planned` column in admissions, or CMS\'s lists in cohort.value_sets '
            '(see docs/cms.md). Add one, or use "all".'
        )

    def days_to(day: pl.Expr) -> pl.Expr:
        return (day - pl.col("discharge")).dt.total_days()

    def of_next_episode(column: str) -> pl.Expr:
        return pl.when(pl.col("patient_id") == pl.col("patient_id").shift(-1)).then(pl.col(column).shift(-1))

    to_admission = days_to(of_next_episode("admit"))
    to_ed_visit = days_to(pl.col("_next_ed_visit"))
    to_death = days_to(pl.col("_died"))
    to_censoring = pl.min_horizontal(days_to(pl.col("_followed_until")), pl.lit(settings.max_days, pl.Int64))
    time = pl.min_horizontal(to_admission, to_ed_visit, to_death, to_censoring)
    admission_competes = of_next_episode(planned_column) & settings.planned_returns_compete
    event = (
        pl.when(to_ed_visit == time)
        .then(READMITTED)
        .when(to_admission == time)
        .then(pl.when(admission_competes).then(PLANNED).otherwise(READMITTED))
        .when(to_death == time)
        .then(DIED)
        .otherwise(CENSORED)
    )
    diagnosis = pl.when(to_admission == time).then(of_next_episode("_first_diagnosis"))
    return episodes.with_columns(_time=time, _event=event.cast(pl.Int64), _return_diagnosis=diagnosis)


def with_one_index_each(cohort: Cohort, seed: int) -> Cohort:
    """Keeps one index of each patient, drawn at random."""
    random_number = np.random.default_rng(seed).random(cohort.episodes.height)
    episodes = cohort.episodes.select("_episode", "patient_id", "_exclusion", draw=random_number)
    indexes = episodes.filter(pl.col("_exclusion").is_null())
    drawn = indexes.filter(pl.col("draw") == pl.col("draw").max().over("patient_id"))
    is_drawn = pl.col("_episode").is_in(drawn["_episode"].implode())
    return cohort.excluding({"Not the one episode drawn for the patient": ~is_drawn})
