"""Where the records end: the last day that they cover, and the last on which a return would be in them."""

import math
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.cohort.episodes import IS_INTERIM_BILL
from readmit.core.errors import InputError
from readmit.core.records import ADMIT, DISCHARGE, Records
from readmit.core.settings import CohortSettings

LEAST_DATES = 20
"""With fewer dates than this, none can be called a stray."""

RATE_FROM = 100
"""The usual rate, in dates a day, is that of the latest so many dates."""

MISSING_DATES = 10
"""A run of empty days is no chance gap if the usual rate would have put so many dates in it."""

TRICKLE = 0.1
"""Dates after such a gap are strays if they are under this share of what the usual rate would have brought."""

PACE, PACE_DAYS = 0.5, 28
"""Admissions keep their pace while they come at this share of their rate in so many days before. Bookings are fewer."""

OPEN_SHARE = 0.25
"""An extract includes the patients still in hospital if it has this share of their usual number."""

LONGEST_SILENCE_DAYS = 90
"""If `cohort.end` is further than this after the last admission, the attrition table says so."""


class End(NamedTuple):
    """The last day of follow-up, and the reason for it in words."""

    day: date
    reason: str


def end_of_follow_up(stays: pl.DataFrame, settings: CohortSettings, today: date) -> End | None:
    """Returns the last day on which a return would be in the records. Shifted dates have no such day."""
    if settings.shifted_dates:
        if settings.max_days is None:
            raise InputError("Shifted dates have no common end. Set cohort.max_days to the days of follow-up.")
        return None
    last_admission, last_discharge = _last_days(stays, today)
    if settings.end:
        is_long_after = (settings.end - last_admission).days > LONGEST_SILENCE_DAYS
        return End(settings.end, "cohort.end, though admissions stop months earlier" if is_long_after else "cohort.end")
    if settings.rules != "smtlr" and last_discharge:
        earlier_end = _end_if_only_finished_stays(stays, last_admission, last_discharge, today)
        if earlier_end:
            return earlier_end
    return End(last_admission, "the last admission")


def _end_if_only_finished_stays(
    stays: pl.DataFrame, last_admission: date, last_discharge: date, today: date
) -> End | None:
    """Returns an earlier end for an extract that lacks the patients who were in hospital when it was made.

    Its last days lack their longer stays, so it is complete only up to a long stay before its last discharge.
    """
    discharges = stays.select(DISCHARGE).to_series()
    after_admissions_stop = discharges.filter(discharges.is_between(last_admission + timedelta(2), today))
    if after_admissions_stop.len() >= LEAST_DATES:
        # Stays were chosen by their admission, so the last few discharges are no strays.
        last_discharge = after_admissions_stop.sort()[-1]
    nights = stays.select((DISCHARGE - ADMIT).dt.total_days()).to_series().drop_nulls()
    long_stay = math.ceil(np.quantile(nights.to_numpy(), 0.95))
    complete_to = last_discharge - timedelta(long_stay)
    if complete_to >= last_admission or _has_open_stays(stays, complete_to, last_admission):
        return None
    return End(complete_to, f"{long_stay} days before the last discharge, as only finished stays are listed")


def _has_open_stays(stays: pl.DataFrame, since: date, until: date) -> bool:
    """Whether those admitted in these last days who have not left are about as many as are usually in hospital."""
    is_open = DISCHARGE.is_null() | IS_INTERIM_BILL
    still_in = stays.filter(is_open, pl.coalesce(DISCHARGE, ADMIT).is_between(since, until)).height
    usually_in = stays.filter(since >= ADMIT, since < DISCHARGE).height
    return still_in >= max(1, OPEN_SHARE * usually_in)


def last_day(records: Records) -> date:
    """Returns the last day that the records cover."""
    last_admission, last_discharge = _last_days(records.admissions, records.today)
    return max(last_admission, last_discharge) if last_discharge else last_admission


def _last_days(stays: pl.DataFrame, today: date) -> tuple[date, date | None]:
    """Returns the last admission and the last discharge, without booked admissions and stray dates."""
    admissions = stays.select(ADMIT).to_series()
    discharges = stays.select(DISCHARGE).to_series().drop_nulls()
    if discharges.is_empty():
        return _last_regular_day(admissions, today), None
    last_discharge = _last_regular_day(discharges, today)
    if discharges.len() > LEAST_DATES:
        admissions = _without_bookings(admissions, discharges.filter(discharges <= last_discharge).sort(), today)
    return _last_regular_day(admissions, today), last_discharge


def _without_bookings(admissions: pl.Series, rising_discharges: pl.Series, today: date) -> pl.Series:
    """Drops the admissions that are well after the last discharge, since patients leave as long as records are kept.

    If those admissions keep their pace, they stay: then it is the discharges that have stopped arriving.
    """
    last_discharge = rising_discharges[-1]
    chance_gap = math.ceil(MISSING_DATES / 2 / _daily_rate(rising_discharges))
    at_pace_until = _last_day_at_pace(admissions.filter(admissions <= today).sort(), last_discharge)
    took_place = admissions <= max(last_discharge + timedelta(chance_gap), at_pace_until)
    return admissions.filter(took_place) if took_place.any() else admissions


def _last_day_at_pace(rising_days: pl.Series, since: date) -> date:
    """Returns the last day up to which these days keep the pace that they had before `since`, overall and lately."""
    before, after = rising_days.filter(rising_days <= since), rising_days.filter(rising_days > since)
    if before.len() < LEAST_DATES or after.is_empty():
        return since
    in_last_weeks = before.filter(before > since - timedelta(PACE_DAYS))
    usual_rate = max(_daily_rate(before), in_last_weeks.len() / PACE_DAYS)
    window = math.ceil(MISSING_DATES / usual_rate)
    elapsed = (after - since).dt.total_days().to_numpy()
    so_far = np.searchsorted(elapsed, elapsed, side="right")
    in_window = so_far - np.searchsorted(elapsed, elapsed - window, side="right")
    at_pace = np.minimum(so_far / elapsed, in_window / window) >= PACE * usual_rate
    return since + timedelta(int(elapsed[at_pace].max(initial=0)))


def _last_regular_day(days: pl.Series, today: date) -> date:
    """Returns the last of these days, leaving out a few strays that trail after a gap, and any that are yet to come.

    If most are yet to come, the dates were shifted, and all count.
    """
    past = days.filter(days <= today)
    are_real_dates = past.len() > days.len() / 2 or 0 < past.len() < LEAST_DATES
    days = (past if are_real_dates else days).sort()
    most_strays = min(_most_strays(days.len()), days.len() - LEAST_DATES)
    numbers = days.to_physical().to_numpy()
    for first_stray in range(days.len() - most_strays, days.len()):
        last_regular = first_stray - 1
        empty_days = numbers[first_stray] - numbers[last_regular] - 1
        if empty_days < 1:
            continue
        rate, strays = _daily_rate(days[:first_stray]), days.len() - first_stray
        expected_since = rate * (numbers[-1] - numbers[last_regular])
        if rate * empty_days >= MISSING_DATES and strays <= TRICKLE * expected_since:
            return days[last_regular]
    return days[-1]


def _most_strays(dates: int) -> int:
    """Returns how many of so many dates may be strays: one in fifty of a few, and one in two hundred of many."""
    return max(1, min(dates // 50, 10), dates // 200)


def _daily_rate(rising_days: pl.Series) -> float:
    latest = rising_days.tail(RATE_FROM)
    return latest.len() / ((latest[-1] - latest[0]).days + 1)
