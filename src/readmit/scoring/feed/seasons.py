"""The months in which a stream is expected. An influenza test has none of its rows in summer, and that is no fault."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl
from scipy import special

from readmit.core.arrays import Array
from readmit.scoring.feed.changes import LEAST_PATIENTS
from readmit.scoring.feed.streams import ADMISSIONS, Streams

MONTHS = tuple(range(1, 13))
CHANCE = 1e-3
LOW_IN_ALL_YEARS, LOW_IN_ONE_YEAR = 0.5, 0.1
"""A month is out of season if it has under these shares of the stream's usual rows for each admission."""

PART_OF_A_MONTH = 2 / 3
"""A season's first or last month is left out if it has under this share of the next month's rate."""

LONGEST_FIRST_SEASON = timedelta(183)
OUTGROWN_MONTHS, BUSY = 3, 0.5


@dataclass(frozen=True)
class Season:
    """Some months of the year, from 1 to 12. By default, all."""

    months: tuple[int, ...] = MONTHS

    @property
    def is_all_year(self) -> bool:
        return self.months == MONTHS

    def holds(self, day: pl.Expr) -> pl.Expr:
        return day.dt.month().is_in(self.months)

    def days_between(self, first: date, last: date) -> int:
        """The number of days in season after the first day, up to the last."""
        return int(self._holds_on_each(np.arange(np.datetime64(first), np.datetime64(last)) + 1).sum())

    def moved(self, day: date, days: int) -> date:
        """The day that comes so many days in season later, or earlier if `days` is negative."""
        if not days:
            return day
        years_enough = abs(days) // (28 * len(self.months)) + 1
        candidates = np.datetime64(day) + np.sign(days) * np.arange(1, 366 * years_enough + 1)
        return candidates[self._holds_on_each(candidates)][abs(days) - 1].item()

    def _holds_on_each(self, days: Array) -> Array:
        return np.isin(days.astype("datetime64[M]").astype(int) % 12 + 1, self.months)


ALL_YEAR, RETIRED = Season(), Season(())


def season_in_training(streams: Streams, stream: str, until: date) -> Season:
    span, of_the_stays = streams.span(stream, until), streams.span(ADMISSIONS, until)
    if span is None or of_the_stays is None:
        return ALL_YEAR
    months = _months_with_admissions(streams, stream, *span)
    began_later = span[0] - of_the_stays[0] > timedelta(31)
    if began_later and span[1] - span[0] < LONGEST_FIRST_SEASON and months["patients"].sum() >= LEAST_PATIENTS:
        out_of_season = set(MONTHS) - set(months["month"].dt.month())  # As yet it has been seen only in these.
    else:
        out_of_season = _low_months(months)
    out_of_season |= _partial_months(months, out_of_season)
    return Season(tuple(month for month in MONTHS if month not in out_of_season))


def is_outgrown(season: Season, streams: Streams, stream: str, since: date) -> bool:
    """Whether the stream has since been busy in several months outside the season, as a new system of codes is."""
    months = streams.daily(stream).group_by(month=pl.col("date").dt.month_start()).agg(pl.col("rows").sum())
    month, rows = pl.col("month"), pl.col("rows")
    busy = months.filter(rows >= (BUSY * rows.max()).clip(LEAST_PATIENTS), month > since, ~season.holds(month))
    return busy["month"].dt.month().n_unique() >= OUTGROWN_MONTHS


def _months_with_admissions(streams: Streams, stream: str, first: date, last: date) -> pl.DataFrame:
    """Each `month` of this span that had `admissions`, with the stream's `rows` and `patients`."""
    in_the_span = streams.daily(ADMISSIONS).filter(pl.col("date").is_between(first, last))
    months = in_the_span.group_by(month=pl.col("date").dt.month_start()).agg(admissions=pl.col("rows").sum())
    return months.join(streams.monthly(stream), on="month", how="left").fill_null(0).sort("month")


def _low_months(months: pl.DataFrame) -> set[int]:
    """The months of the year in which the stream has far fewer patients for each admission than is usual.

    The usual rate is that of the year around each month, so that a stream's growth is not taken for a season.
    Chance is judged by patients, as rows come in bursts.
    """
    patients, expected, month = pl.col("patients"), pl.col("expected"), pl.col("month").dt.month()
    around = pl.col("patients", "admissions").rolling_sum(13, center=True, min_samples=1).name.suffix("_around")
    usual_rate = pl.col("patients_around") / pl.col("admissions_around")
    in_each_year = months.with_columns(around).select(month, patients, expected=pl.col("admissions") * usual_rate)
    in_all_years = in_each_year.group_by("month").sum()

    def low(counts: pl.DataFrame, share: float) -> set[int]:
        beyond_chance = special.pdtr(counts["patients"].to_numpy(), counts["expected"].to_numpy()) < CHANCE
        return set(counts.filter(patients < share * expected, beyond_chance)["month"])

    always_low = low(in_all_years, LOW_IN_ALL_YEARS)
    # A season may come late in one year. In a stream that has none, such a month was an outage.
    return always_low | low(in_each_year, LOW_IN_ONE_YEAR) if always_low else set()


def _partial_months(months: pl.DataFrame, out_of_season: set[int]) -> set[int]:
    """The months in the course of which the season begins or ends."""
    by_month = months.group_by(pl.col("month").dt.month()).agg(pl.col("rows").sum() / pl.col("admissions").sum())
    rate = dict(by_month.rows())
    partial = set()
    for month in rate:
        before, after = (month - 2) % 12 + 1, month % 12 + 1
        for outer, inner in ((before, after), (after, before)):
            if outer in out_of_season and rate[month] < PART_OF_A_MONTH * rate.get(inner, 0):
                partial.add(month)
    return partial
