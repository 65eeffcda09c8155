"""The current time and day. A `zone` is the hospital's time zone, or None for this machine's."""

from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np

from readmit.core.errors import InputError

Day = date | np.datetime64 | str
"""A day as a caller may give it. A datetime and a pandas Timestamp are dates too."""


def now() -> datetime:
    """Returns the time in UTC without a time zone attached, which is how the store keeps it."""
    return datetime.now(UTC).replace(tzinfo=None)


def local(time: datetime, zone: str | None = None) -> datetime:
    """Converts a time as `now` gives it to the hospital's time zone."""
    return time.replace(tzinfo=UTC).astimezone(ZoneInfo(zone) if zone else None)


def today(zone: str | None) -> date:
    return local(now(), zone).date()


def as_day(value: Day | None, name: str) -> date | None:
    """Returns the day as it is written, without any time of day or zone. `name` names the argument in errors."""
    if value is None:
        return None
    if isinstance(value, np.datetime64):
        text = str(np.datetime_as_string(value))
    else:
        text = value.isoformat() if isinstance(value, date) else value
    try:
        return datetime.fromisoformat(text.strip()).date()
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"{name} is {value!r}, which is no day. Give a date, or text such as 2021-12-31.") from None
