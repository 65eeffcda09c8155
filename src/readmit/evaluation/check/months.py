"""Volumes and the readmission rate over time, where a feed that starts late or stops early shows at once."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

import polars as pl

from readmit.cohort import Cohort
from readmit.core.arrays import CENSORED, READMITTED
from readmit.core.records import Records

MOST_MONTHS, MOST_SYSTEMS, STRAYS = 180, 8, 0.001
DEATHS = "Dates of death"


class Volume(NamedTuple):
    """`counts` are by period. `outside` is the number that are dated before the first, or after the last."""

    name: str
    counts: list[int]
    outside: int


class Periods(NamedTuple):
    """The months of the stays, or their years if those are too many. A rate is None where nobody was followed."""

    starts: list[date]
    are_years: bool
    volumes: list[Volume]
    rates: Sequence[float | None] = ()

    def with_rates(self, outcomes: pl.DataFrame) -> "Periods":
        """With each period's rate, among the discharges that were `followed`."""
        period = pl.col("date").dt.truncate("1y" if self.are_years else "1mo")
        rates = dict(outcomes.group_by(period).agg(pl.col("is_case").mean()).rows())
        return self._replace(rates=[rates.get(start) for start in self.starts])


def followed(cohort: Cohort, horizon: float) -> pl.DataFrame:
    """The `date` of each discharge whose outcome is known by the horizon, and whether it `is_case`.

    Near the end of the records only the returns would be known, so those discharges do not count.
    """
    time, event = pl.col("_time"), pl.col("_event")
    last = cohort.end.day - timedelta(horizon) if cohort.end else date.max
    known = cohort.indexes.filter(pl.col("discharge") <= last, (event != CENSORED) | (time >= horizon))
    return known.select(date="discharge", is_case=(event == READMITTED) & (time <= horizon))


def by_period(records: Records) -> Periods | None:
    admitted = records.admissions["admit"].dt.date().drop_nulls().sort()
    if admitted.is_empty():
        return None
    strays = int(STRAYS * admitted.len())
    first, last = admitted[strays], admitted[-1 - strays]
    are_years = (last - first).days > MOST_MONTHS * 30
    step = "1y" if are_years else "1mo"
    starts = pl.date_range(first.replace(month=1 if are_years else first.month, day=1), last, step, eager=True)

    def volume(name: str, daily: pl.DataFrame) -> Volume:
        totals = dict(daily.group_by(pl.col("date").dt.truncate(step)).agg(pl.col("len").sum()).rows())
        counts = [totals.get(start, 0) for start in starts]
        return Volume(name, counts, sum(totals.values()) - sum(counts))

    volumes = [volume(name, daily) for name, daily in _daily_counts(records).items() if daily.height]
    return Periods(starts.to_list(), are_years, volumes)


def _daily_counts(records: Records) -> dict[str, pl.DataFrame]:
    def daily(dates: pl.Series) -> pl.DataFrame:
        return dates.dt.date().drop_nulls().to_frame("date").group_by("date").len()

    counts = {"Admissions": daily(records.admissions["admit"]), DEATHS: daily(records.patients["death_date"])}
    if records.events is not None:
        by_system = records.events.group_by("system", "date").len().collect(engine="streaming").partition_by("system")
        largest_first = sorted(by_system, key=lambda rows: -rows["len"].sum())
        counts |= {f"Events: {rows['system'][0]}": rows for rows in largest_first[:MOST_SYSTEMS]}
    if records.measurements is not None:
        counts["Measurements"] = records.measurements.group_by("date").len().collect(engine="streaming")
    return counts
