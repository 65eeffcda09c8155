"""Whom to call today."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import polars as pl

from readmit.cohort import build_cohort
from readmit.curves import Curves
from readmit.errors import InputError, listed
from readmit.features.inputs import Inputs
from readmit.records import Records
from readmit.settings import Study
from readmit.sources.dates import YEARS
from readmit.study.forecaster import Forecaster

NO_REASON = "No single factor stands out"
FEED_ROWS, FEED_DAYS = 20, 60


@dataclass(frozen=True)
class Worklist:
    """Everybody at home after a recent discharge, the highest risk first, with their curves from the discharge.

    `table` has `rank`, `patient_id`, `discharge`, `days_home`, `risk` (for the next horizon) and `site`.
    """

    forecaster: Forecaster
    as_of: date
    within_days: int
    table: pl.DataFrame
    inputs: Inputs | None = None
    curves: Curves | None = None

    def reasons(self, ranks: list[int]) -> list[list[str]]:
        if self.inputs is None or not ranks:
            return []
        return [found or [NO_REASON] for found in self.forecaster.reasons(self.inputs[np.array(ranks) - 1])]

    def top(self, count: int) -> pl.DataFrame:
        """What `readmit worklist` writes."""
        table = self.table.head(count)
        return table.select(
            pl.exclude("risk", "site"),
            pl.col("risk").alias(f"risk_next_{self.forecaster.model.horizon:g}"),
            reasons=pl.Series(["; ".join(each) for each in self.reasons(table["rank"].to_list())], dtype=pl.String),
            site="site",
            as_of=pl.lit(self.as_of),
        )


def last_day(records: Records) -> date:
    """The latest admission or discharge. A date that has not come yet is a plan or a slip, unless all are."""
    days = pl.concat([*records.admissions.select(pl.col("admit", "discharge").dt.date())]).drop_nulls().sort()
    past = days.filter(days <= date.today())
    return (past if past.len() else days)[-1]


def known_on(records: Records, day: date) -> Records:
    """The records as they stood at the end of that day."""
    ended = pl.col("discharge").dt.date().fill_null(day) <= day
    admissions = records.admissions.filter(pl.col("admit").dt.date() <= day)
    events, weather = records.events, records.weather
    return replace(
        records,
        admissions=admissions.with_columns(pl.when(ended).then(pl.col("discharge", "disposition", "diagnosis"))),
        patients=records.patients.with_columns(pl.when(pl.col("death_date") <= day).then("death_date")),
        events=None if events is None else events.filter(pl.max_horizontal("date", "known") <= day),
        weather=None if weather is None else weather.filter(pl.col("date") <= day),
    )


def build_worklist(forecaster: Forecaster, records: Records, study: Study, as_of: date | None = None) -> Worklist:
    """Without `as_of`, this is today's list: it also leaves out anybody whose death is dated after the last stay."""
    dead = records.patients.filter(as_of is None, pl.col("death_date").is_not_null())["patient_id"]
    as_of, within, horizon = as_of or last_day(records), study.worklist.within_days, forecaster.model.horizon
    if as_of.year not in YEARS:
        raise InputError(f"The as-of date, {as_of}, cannot be right. Write it as in 2021-12-31.")
    since, discharge = as_of - timedelta(within), pl.col("discharge")
    recent = records.admissions.filter(
        discharge.dt.date().is_between(since, as_of), ~pl.col("patient_id").is_in(dead.implode())
    )["patient_id"]
    records = known_on(records.only(recent), as_of)
    cohort = build_cohort(records, study.cohort, scoring=True)

    # A stay of an excluded kind is no return, but its patient is not at home either.
    away = cohort.stays.filter(
        discharge.is_null() | pl.col("disposition").is_in(["transfer", "absent"]), pl.col("_kind").is_not_null()
    )
    away = away.group_by("patient_id").agg(_away=pl.col("admit").dt.date().max())
    episodes = cohort.episodes.join(away, on="patient_id", how="left", maintain_order="left")
    at_home = (
        pl.col("patient_id").is_last_distinct()
        & pl.col("_died").is_null()
        & (pl.col("_away") < pl.col("admit")).fill_null(True)
    )
    why = pl.when(at_home & (discharge >= since)).then("_why").otherwise(pl.lit("Not at home after a recent discharge"))
    cohort = replace(cohort, episodes=episodes.with_columns(_why=why).drop("_away"), attrition=[])

    table = cohort.indexes.select(
        "patient_id", "discharge", days_home=(as_of - discharge).dt.total_days(), risk=0.0, site="site"
    )
    if table.is_empty():
        return Worklist(forecaster, as_of, within, table.with_row_index("rank"))
    inputs, days = forecaster.discharges(records, cohort, study).inputs, table["days_home"].to_numpy()
    _check_feeds(forecaster, records, inputs, as_of)
    curves = forecaster.model.predict_curves(inputs)
    if days.max() + horizon > curves.times[-1]:
        raise InputError(
            f"The model's follow-up ends at day {curves.times[-1]:g}, short of {horizon:g} days after "
            f"{days.max()} at home. Lower worklist.within_days, or train on longer follow-up."
        )
    risk = curves.given_home(days).risk_each(days + horizon)
    order = np.argsort(-risk.round(7), kind="stable")  # Ties keep the cohort's order, which is by patient id.
    table = table.with_columns(risk=risk)[order].with_row_index("rank", 1)
    return Worklist(forecaster, as_of, within, table, inputs[order], curves[order])


def _check_feeds(forecaster: Forecaster, records: Records, inputs: Inputs, as_of: date) -> None:
    """Among this many patients, a column with nothing in it or months without an event is a feed that has stopped."""
    if len(inputs) < FEED_ROWS:
        return
    excused = {"diagnosis", *forecaster.profile.often_blank(), "days_since_last_discharge"}
    if empty := [column.name for column in inputs.table if not column.count() and column.name not in excused]:
        raise InputError(f"No recent discharge has a value of {listed(empty)}, which the model uses. Check the export.")
    events = records.events if "events" in (forecaster.needs or ()) else None
    if events is not None and events.filter(pl.col("date") > as_of - timedelta(FEED_DAYS)).collect().is_empty():
        raise InputError(f"No recently discharged patient has an event in the last {FEED_DAYS} days. Check the export.")
