"""Ways to choose which of the live discharges to score."""

from collections.abc import Callable
from datetime import date

import polars as pl

from readmit.cohort import Cohort
from readmit.cohort.episodes import NOT_HOME
from readmit.core.records import ADMIT, DISCHARGE, Records
from readmit.scoring.saved import SavedModel

Selection = Callable[[Cohort], pl.Expr]
"""Given the cohort of live discharges, it says which rows of the cohort's `episodes` to score."""

HAS_NOT_GONE_HOME = pl.col("discharge").is_null() | pl.col("disposition").is_in(NOT_HOME).fill_null(False)
OUTLASTS_THE_EPISODE = (pl.col("came") >= pl.col("admit")) & (pl.col("left") >= pl.col("discharge")).fill_null(True)
"""Whether a stay of an excluded kind, from `came` to `left`, began in or after an episode and ended no sooner."""


def every_discharge(cohort: Cohort) -> pl.Expr:
    return pl.lit(True)


def where(test: pl.Expr) -> Selection:
    return lambda cohort: test


def narrowed(select: Selection, test: pl.Expr) -> Selection:
    return lambda cohort: select(cohort) & test


def latest_discharge(cohort: Cohort) -> pl.Expr:
    """Each patient's last live discharge, whatever has happened since."""
    latest = cohort.indexes.filter(pl.col("patient_id").is_last_distinct())
    return pl.col("_episode").is_in(latest["_episode"].implode())


def at_home(cohort: Cohort) -> pl.Expr:
    """The discharges of patients who are alive and have not been back in hospital."""
    # A stay of an excluded kind is no return, but its patient is not at home either.
    away = cohort.stays.filter(pl.col("_kind").is_not_null(), HAS_NOT_GONE_HOME)
    away = away.select("patient_id", came=ADMIT, left=DISCHARGE)
    away_since = cohort.episodes.join(away, on="patient_id").filter(OUTLASTS_THE_EPISODE)
    return (
        pl.col("patient_id").is_last_distinct()
        & pl.col("_died").is_null()
        & ~pl.col("_episode").is_in(away_since["_episode"].implode())
    )


def at_home_on(day: date, saved: SavedModel, records: Records) -> Selection:
    return narrowed(at_home, ~in_ed(day, saved, records))


def in_ed(day: date, saved: SavedModel, records: Records) -> pl.Expr:
    """Whether the patient is in the ED that day. That matters only to a daily model, which has learnt no such days."""
    if not saved.is_daily or records.events is None:
        return pl.lit(False)
    visits = records.events.filter(pl.max_horizontal("date", "known") == day, date=day, system="visit", code="ED")
    patients = visits.select("patient_id").collect()["patient_id"]
    return pl.col("patient_id").is_in(patients.implode()) & (pl.col("discharge") < day)
