"""What became of each index, and after how many days."""

from dataclasses import replace

import numpy as np
import polars as pl

from readmit.cohort.follow_up import end_of_follow_up
from readmit.cohort.indexes import Cohort, live_discharges
from readmit.core.arrays import CENSORED, DIED, PLANNED, READMITTED
from readmit.core.errors import InputError
from readmit.core.records import Records
from readmit.core.settings import CohortSettings


def build_cohort(records: Records, settings: CohortSettings, seed: int = 0) -> Cohort:
    """The indexes whose outcome can be followed, each with its `_time` and `_event`."""
    cohort = live_discharges(records, settings)
    end = end_of_follow_up(cohort.stays, settings)
    followed = records.patients.select("patient_id", _followed_until="followed_until")
    episodes = cohort.episodes.join(followed, on="patient_id", how="left", maintain_order="left").with_columns(
        pl.min_horizontal("_followed_until", "followed_until", pl.lit(end and end.day, pl.Date))
    )
    cohort = replace(cohort, episodes=_with_outcomes(episodes, settings), end=end).excluding(
        {
            "No follow-up after discharge": pl.col("discharge") >= pl.col("_followed_until"),
            "Outside the index period": ~in_index_period(settings),
        }
    )
    if settings.index == "random":
        return cohort.excluding({"Not the one episode drawn for the patient": ~_drawn(cohort.episodes, seed)})
    return cohort


def in_index_period(settings: CohortSettings) -> pl.Expr:
    discharge = pl.col("discharge")
    too_early, too_late = (
        discharge < pl.lit(settings.index_from, pl.Date),
        discharge > pl.lit(settings.index_to, pl.Date),
    )
    return ~(too_early | too_late).fill_null(False)


def _with_outcomes(episodes: pl.DataFrame, settings: CohortSettings) -> pl.DataFrame:
    if settings.outcome == "unplanned" and not episodes["planned"].count():
        raise InputError('cohort.outcome = "unplanned" needs a `planned` column in admissions. Add it, or use "all".')

    def days_to(day: pl.Expr) -> pl.Expr:
        return (day - pl.col("discharge")).dt.total_days()

    def of_next_episode(column: str) -> pl.Expr:
        return pl.when(pl.col("patient_id") == pl.col("patient_id").shift(-1)).then(pl.col(column).shift(-1))

    back, died = days_to(of_next_episode("admit")), days_to(pl.col("_died"))
    time = pl.min_horizontal(back, died, days_to(pl.col("_followed_until")), pl.lit(settings.max_days, pl.Int64))
    planned = of_next_episode("planned") & (settings.outcome == "unplanned")
    event = (
        pl.when(back == time)
        .then(pl.when(planned).then(PLANNED).otherwise(READMITTED))
        .when(died == time)
        .then(DIED)
        .otherwise(CENSORED)
    )
    return episodes.with_columns(_time=time, _event=event.cast(pl.Int64))


def _drawn(episodes: pl.DataFrame, seed: int) -> pl.Expr:
    """One index of each patient, by lot."""
    lots = np.random.default_rng(seed).random(episodes.height)
    indexes = episodes.select("_episode", "patient_id", "_exclusion", lot=lots).filter(pl.col("_exclusion").is_null())
    winners = indexes.filter(pl.col("lot") == pl.col("lot").max().over("patient_id"))
    return pl.col("_episode").is_in(winners["_episode"].implode())
