"""Changes in the time that a stream covers, and in its rows from month to month. Only the days in its season count."""

from collections.abc import Mapping
from datetime import date, timedelta

import numpy as np
import polars as pl

from readmit.scoring.feed.changes import LEAST_PATIENTS, NEARLY_NONE, Change, Changes
from readmit.scoring.feed.extract import LATE_CODING_DAYS, Extract
from readmit.scoring.feed.profile import Calendar, FeedProfile
from readmit.scoring.feed.seasons import ALL_YEAR, Season
from readmit.scoring.feed.streams import ADMISSIONS, DISCHARGES, EVENTS, table_of, wholes_of

SHORTER_HISTORY, FEWER_ROWS = 0.04, 0.95
ROWS_TO_MATCH, ROWS_TO_MISS = 500, 100
NO_PROFILE_DAYS = 60

UNKNOWN_LAGS = {DISCHARGES: 0, EVENTS: NO_PROFILE_DAYS - LATE_CODING_DAYS}
"""The lags that are allowed where a model was saved without a calendar of these streams."""


def changes(profile: FeedProfile | None, extract: Extract, for_a_day: bool) -> Changes:
    yield from _ends_early(profile, extract, for_a_day)
    if profile:
        yield from _starts_late(profile, extract)


def is_cut(extract: Extract, stream: str, edge: date, gap: timedelta, season: Season = ALL_YEAR) -> bool:
    """Whether a stream breaks off at that day, as against thinning out.

    It does if the `gap` beyond the edge has nearly no rows, while as long a time inside it has those of many patients.
    The gap is negative where the edge is the stream's beginning.
    """
    day = pl.col("date")
    rows = extract.streams.rows(stream).filter(season.holds(day))
    inner, outer = season.moved(edge, -gap.days), season.moved(edge, gap.days)
    inside = rows.filter(day.is_between(min(edge, inner), max(edge, inner)))
    beyond = rows.filter(day.is_between(min(edge, outer), max(edge, outer), closed="none"))
    rows_inside, patients = inside.select(pl.len(), pl.col("patient_id").n_unique()).collect().row(0)
    return patients >= LEAST_PATIENTS and beyond.select(pl.len()).collect().item() < NEARLY_NONE * rows_inside


def _ends_early(profile: FeedProfile | None, extract: Extract, for_a_day: bool) -> Changes:
    lags = UNKNOWN_LAGS | {name: each.lag_days for name, each in (profile.calendars if profile else {}).items()}
    for stream in sorted(lags):
        # Only a day's list needs every stay, and those of the inpatients alone have no discharges yet.
        if table_of(stream) == ADMISSIONS and (not for_a_day or extract.census.is_everybody):
            continue
        if (span := extract.streams.span(stream, extract.today)) is None:
            continue
        season = profile.season_in(extract, stream) if profile else ALL_YEAR
        lag = extract.lag_days(stream, season)
        is_late = lag > lags[stream] + extract.days_allowed(stream)
        if is_late and is_cut(extract, stream, span[1], timedelta(lag), season):
            reference = "discharges" if stream == ADMISSIONS else "stays"
            in_season = "" if season.is_all_year else ", counting only the months in which training had them"
            yield Change(
                stream, f"The {extract.streams.words(stream)} stop {lag:,} days before the {reference} do{in_season}."
            )


def _starts_late(profile: FeedProfile, extract: Extract) -> Changes:
    """Streams with less history than training's had at this date or, after training's last month, in that month."""
    assert profile.last_month
    for stream, calendar in _with_a_past(profile.calendars).items():
        if (span := extract.streams.span(stream, extract.today)) is None:
            continue
        depth = min(extract.today, profile.last_month) - calendar.first_month
        season = profile.season_in(extract, stream)
        gap = timedelta(season.days_between(extract.today - depth, span[0]))
        if gap > SHORTER_HISTORY * depth + timedelta(31) and is_cut(extract, stream, span[0], -gap, season):
            words, have = extract.streams.words(stream), (extract.today - span[0]).days
            yield Change(stream, f"The {words} go back {have:,} days, where training's went back {depth.days:,}.")


def losses_from_the_past(profile: FeedProfile, extract: Extract, for_a_day: bool) -> Changes:
    """Streams that have fewer rows than training had for the same months.

    That counts only if some stream matches training's month by month, which shows that these are the same records.
    """
    assert profile.last_month
    complete_before = min(extract.today, profile.last_month) - timedelta(90)
    share_kept, same_records = {}, False
    of_the_stays = extract.streams.span(ADMISSIONS, extract.today)
    for stream, calendar in _with_a_past(profile.calendars).items():
        if (span := extract.streams.span(stream, extract.today) or of_the_stays) is None:
            continue
        by_month = extract.streams.daily(stream).group_by(pl.col("date").dt.month_start()).agg(pl.col("rows").sum())
        rows = dict(by_month.rows())
        months = [month for month in calendar.monthly_rows if span[0] < month < complete_before]
        then = np.array([calendar.monthly_rows[month] for month in months])
        now = np.array([rows.get(month, 0) for month in months])
        if then.sum() >= ROWS_TO_MISS:
            share_kept[stream] = now.sum() / then.sum()
        if then.sum() >= ROWS_TO_MATCH:
            same_records |= np.abs(now - then).sum() <= 0.01 * then.sum()
    for stream, share in share_kept.items():
        # Fewer admissions may just be fewer patients, whose risks are right. Only a day's list needs them all.
        if same_records and share < FEWER_ROWS and (for_a_day or stream != ADMISSIONS):
            words = extract.streams.words(stream)
            yield Change(
                stream, f"The {words} have only {share:.0%} of the rows that training had for the same months."
            )


def _with_a_past(calendars: Mapping[str, Calendar]) -> dict[str, Calendar]:
    """The streams whose past is checked.

    A table's is left to its parts, of which some may go out of use. The discharges' is that of the admissions.
    """
    have_parts = {whole for name in calendars for whole in wholes_of(name)[:-1]}
    return {name: each for name, each in calendars.items() if name not in {DISCHARGES, EVENTS, *have_parts}}
