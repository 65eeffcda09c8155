"""What can be said of a patient, and how its numbers and days are written."""

import math
from typing import NamedTuple

from readmit.features.encoding import BLANK, Encoding

RECENT_DAYS = 180


class Finding(NamedTuple):
    """Something about a patient that may be a reason for their risk.

    Attributes:
        topic: What it is about. The findings of one topic make one reason.
        words: What to tell a nurse, or None if a nurse would see nothing amiss in it.
        days_ago: Given if it is news: it arose, or grew worse, since the discharge.
    """

    topic: str
    words: str | None
    days_ago: int | None = None


class Spread(NamedTuple):
    """A number's median and standard deviation among the training rows that had it."""

    median: float
    deviation: float


def spreads_of(profile: Encoding) -> dict[str, Spread]:
    """Each number's spread without its blanks. The profile filled those with the median, which narrows its scale."""
    share = dict(zip(profile.names, profile.centre, strict=True))
    return {
        name: Spread(float(median), float(scale) / math.sqrt(1 - share.get(f"{name}={BLANK}", 0)))
        for name, median, scale in zip(profile.numbers, profile.fill, profile.scale, strict=False)
    }


def when(days_ago: int, for_today: bool) -> str:
    if for_today:
        return {0: "today", 1: "yesterday"}.get(days_ago, f"{days_ago} days ago")
    return {0: "at discharge", 1: "the day before discharge"}.get(days_ago, f"{days_ago} days before discharge")


def points(change: float) -> str:
    """A change in risk, in percentage points."""
    number = f"{100 * change:+z.{0 if abs(change) >= 0.0095 else 1}f}".replace("-", "−")
    return f"{number} point{'' if number[1:] == '1' else 's'}"


def as_result(value: float) -> str:
    if abs(value) >= 100:  # A tenth tells a fever in Fahrenheit.
        return f"{value:.4g}" if abs(value) < 110 else f"{value:,.0f}"
    return f"{value:.3g}"
