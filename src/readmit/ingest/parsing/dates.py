"""Dates in their usual spellings. The order of day and month is settled for a column, never row by row."""

import calendar
import re
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any

import polars as pl

from readmit.core.values import SHORT_COLUMN, clean, distinct, encoded, per_value, unique

ORDERS = ("dmy", "mdy", "ymd")
YEARS = range(1850, 2400)

_MONTHS = {name.lower(): i for names in (calendar.month_name, calendar.month_abbr) for i, name in enumerate(names)}
_MONTHS["sept"] = 9
_CLOCK = (
    r"(?i)(?<day_ends>\d)(?:,?\s+(?:at )?|[T:])(?<hour>[01]?[0-9]|2[0-4])[:.](?<minute>[0-5][0-9])"
    r"(?:[:.](?<second>[0-5][0-9])(?:[.,:]\d+)?)?\s*(?:(?<half>[ap])\.?m\.?)?"
    r"\s*(?:Z|[A-Z]{3,4})?\s*(?:[+-]\d\d(?::?\d\d)?)?\s*$"
)
_HL7 = r"^(\d{8})(\d\d)(\d\d)(?:\d\d(?:\.\d+)?)?(?:[+-]\d{4})?$"
DAY_ZERO = {"excel": datetime(1899, 12, 30), "sas": datetime(1960, 1, 1)}
# What databases and spreadsheets write where there is no date.
_PLACEHOLDER = re.compile(
    r"""( none | -?infinity | 0 | 00000000 | 99991231 | (1900|180[01])0101 | 0000.00.00 | 00.00.0000
    | (0001|1753|180[01]).01.01 | 1899.12.3[01] | 1900.01.0[01] | (2999|4712|9999).12.31
    | (0?[01].0?[01]. | 0?1.?jan\w*?.? | jan\w*.0?1,?.) (1900|180[01]|1753|0001)
    | (12.31. | 31.12. | 31.?de[cz]\w*?.? | de[cz]\w*.31,?.) (2999|4712|9999)
    ) ([ T].*)?""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class DateColumn:
    """A column of dates, before the order of day and month is chosen.

    Attributes:
        cells: The cells without their times of day. If they had a type, they are datetimes already, with their times.
        clocks: Their times of day, if they have any.
        days: For each distinct cell that is not blank, its day as it is written.
        readings: For each of those days, the date under every order that can read it.
        serials: Whether they are numbers of days.
    """

    cells: pl.Series
    clocks: pl.Series | None = None
    days: dict[Any, str] = field(default_factory=dict)
    readings: dict[str, dict[str, datetime]] = field(default_factory=dict)
    serials: bool = False

    @classmethod
    def of(cls, cells: pl.Series, serials: bool = False, day_numbers: str = "excel") -> "DateColumn":
        """Read each distinct day in every order. `serials` says that the column is known to hold numbers of days."""
        if isinstance(cells.dtype, pl.Datetime):
            cells = cells.dt.replace_time_zone(None)  # The local date counts.
        if cells.dtype in (pl.Date, pl.Datetime):
            return cls(_without_placeholders(cells.cast(pl.Datetime("us"))))
        cells, clocks = _without_clock(cells)
        written = ((cell, clean(cell)) for cell in distinct(cells))
        days = {cell: day for cell, day in written if day and not _PLACEHOLDER.fullmatch(day)}
        in_order = sorted(set(days.values()))
        # Alone, 1950 is a year and no date; among serial numbers, it is a day in 1905.
        serials = serials or any(re.fullmatch(r"\d{5}([.,]\d+)?", day) for day in in_order)
        counted_from = day_numbers if serials or day_numbers == "sas" else None
        return cls(cells, clocks, days, {day: _readings(day, counted_from) for day in in_order}, serials)

    def orders(self) -> list[str]:
        """Return the orders that can read every date that any order can."""
        readable = [each for each in self.readings.values() if each]
        possible = [order for order in ORDERS if all(order in each for each in readable)]
        if "ymd" in possible and len(possible) > 1:
            # 19-03-05 is not taken year first if that spreads the column's dates further apart.
            spans = {order: _span([each[order] for each in readable]) for order in possible}
            if spans["ymd"] > min(spans[order] for order in possible[:-1]):
                possible.remove("ymd")
        return possible

    def shows_an_order(self) -> bool:
        """Return whether any date depends on the order of day and month, as 2021-12-31 and 31 Dec 2021 do not."""
        return any(each.get("dmy") != each.get("mdy") for each in self.readings.values())

    def undecided(self, orders: list[str]) -> str | None:
        """Return a date that these orders read differently, if there is one."""
        return next((day for day, each in self.readings.items() if len({each.get(o) for o in orders}) > 1), None)

    def against(self, order: str) -> str | None:
        """Return a date that this order cannot read and another can, if there is one."""
        return next((day for day, each in self.readings.items() if each and order not in each), None)

    def half_converted(self) -> str | None:
        """Return a date that a spreadsheet left as text, if one has opened the column in the wrong order.

        It then swapped the day and the month of every date that it could read.
        """
        if not self.shows_an_order():
            return None
        converted = [each["dmy"] for day, each in self.readings.items() if each and re.match(r"\d{4}-", day)]
        as_text = [day for day, each in self.readings.items() if each and re.match(r"\d\d?[-/.]\d", day)]
        all_could_turn = all(day.day <= 12 for day in converted) and any(day.day != day.month for day in converted)
        none_could_be_read = not any({"dmy", "mdy"} <= self.readings[day].keys() for day in as_text)
        return as_text[0] if as_text and len(converted) >= 3 and all_could_turn and none_could_be_read else None

    def unreadable(self) -> pl.Series:
        """Return whether each cell holds something that is no date."""
        odd = [cell for cell, day in self.days.items() if not self.readings[day]]
        return self.cells.is_in(odd).fill_null(False) if odd else pl.repeat(False, self.cells.len(), eager=True)

    def read(self, order: str) -> pl.Series:
        """Return datetimes, with null for what is no date. An offset is dropped, since the local date counts."""
        if self.cells.dtype == pl.Datetime:
            return self.cells
        moments = {cell: self.readings[day].get(order) for cell, day in self.days.items()}
        days = per_value(self.cells, moments.get, pl.Datetime("us"))
        return days if self.clocks is None else days + self.clocks


def _without_placeholders(moments: pl.Series) -> pl.Series:
    """Blank the dates that stand for none: the first day of 1900, and any outside the `YEARS`."""
    start, end, no_date = datetime(YEARS.start, 1, 1), datetime(YEARS.stop, 1, 1), datetime(1900, 1, 1)
    after_it = no_date + timedelta(1)
    if moments.is_between(after_it, end, closed="left").all():
        return moments
    is_real = moments.is_between(start, end, closed="left") & ~moments.is_between(no_date, after_it, closed="left")
    return moments.set(~is_real.fill_null(False), None)


def _without_clock(cells: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """Return the days and the times of day apart. Timestamps are too many to read one by one, but those are few."""
    if cells.dtype != pl.String:
        return cells, None
    if cells.len() > SHORT_COLUMN and (parts := _split_at_the_clock(cells)):
        return parts
    written, places = encoded(cells) if cells.len() > SHORT_COLUMN else (cells, None)
    if not written.str.contains(r":|[0-9]\s+[0-9]{1,2}\.[0-9]{2}|[0-9]{12}").any():
        return cells, None
    stamps = written.str.replace(_HL7, "${1} ${2}:${3}")
    days, clocks = stamps.str.replace(_CLOCK, "${day_ends}"), _times_of_day(stamps)
    return (days, clocks) if places is None else (days.gather(places).alias(cells.name), clocks.gather(places))


def _split_at_the_clock(cells: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """Return the days and the times, if a space or a T parts them in every cell that has both.

    This is the quick way.
    """
    between = re.search(r"\d([ T])\d\d?:", " ".join(cells.drop_nulls().head(SHORT_COLUMN)))
    if not between:
        return None
    days, rests = cells.str.splitn(between[1], 2).struct.unnest()
    clocks, places = encoded(rests)
    stamps = "0 " + clocks
    days = days.cast(pl.Categorical(pl.Categories.random()))
    holds_more_than_a_day = unique(days).cast(pl.String).str.contains(r":|\d{12}|\d[T\s]|\d\W$")
    if (stamps.str.replace(_CLOCK, "") != "").any() or holds_more_than_a_day.any():
        return None
    return days.alias(cells.name), _times_of_day(stamps).gather(places).fill_null(timedelta(0))


def _times_of_day(stamps: pl.Series) -> pl.Series:
    hour, minute, second = (pl.col(part).cast(pl.Int64, strict=False) for part in ("hour", "minute", "second"))
    afternoon = pl.col("half").str.to_lowercase() == "p"
    hours = pl.coalesce(hour % 12 + 12 * afternoon, hour.clip(0, 23))
    seconds = (3600 * hours + 60 * minute + second.fill_null(0)).fill_null(0)
    parts = stamps.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select(pl.duration(seconds=seconds, time_unit="us")).to_series()


@lru_cache(2**16)
def _readings(written: str, counted_from: str | None) -> dict[str, datetime]:
    """Return the date under each order that can read it. A spelling that leaves no doubt suits them all."""
    if len(written) > 40 or not written.isascii():
        return {}
    if re.fullmatch(r"-?\d{1,5}([.,]\d+)?", written):
        serial = float(written.replace(",", "."))
        if counted_from is None or serial <= {"excel": 60, "sas": -40_000}[counted_from]:
            return {}
        return dict.fromkeys(ORDERS, DAY_ZERO[counted_from] + timedelta(serial))
    if year_last := re.fullmatch(r"(\d\d?)(\d\d)(19\d\d|20\d\d)", written):  # No month is 19 or 20.
        a, b, year = year_last.groups()
        return _valid({"dmy": (year, b, a), "mdy": (year, a, b)})
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)(\d{4}|\d{6}|\.0)?", written):
        return _valid(dict.fromkeys(ORDERS, compact.groups()[:3]))
    if numeric := re.fullmatch(r"(\d{1,4})[-/. ] ?(\d{1,2})[-/. ] ?(\d{1,4})\.?", written):
        a, b, c = numeric.groups()
        if len(a) == 4:
            return _valid(dict.fromkeys(ORDERS, (a, b, c)))
        return _valid({"dmy": (c, b, a), "mdy": (c, a, b), "ymd": (a, b, c)})
    return _readings_with_a_month_name(written)


def _readings_with_a_month_name(written: str) -> dict[str, datetime]:
    """Read a date such as "Mon 3rd of March 2021" or 14-Mar-23."""
    words = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b", "", written.lower())
    parts = re.findall(r"[a-z]+|\d+", words)
    digits = [part for part in parts if part.isdigit()]
    names = [part for part in parts if part in _MONTHS]
    if len(parts) != 3 or len(digits) != 2 or not names:
        return {}
    day, year = reversed(digits) if len(digits[0]) == 4 else digits
    month = str(_MONTHS[names[0]])
    # 14-Mar-23 could have its year first, but 14-MAR-23 is Oracle's, which has the day first.
    could_turn = len(year) == 2 and parts[1] in _MONTHS and "-" in written and not written.isupper()
    year_first: dict[str, tuple[str, ...]] = {"ymd": (day, month, year)} if could_turn else {}
    return _valid({**dict.fromkeys(ORDERS, (year, month, day)), **year_first})


def _valid(candidates: dict[str, tuple[str, ...]]) -> dict[str, datetime]:
    """Keep the orders under which the year, the month and the day make a real date."""
    by_order = {}
    for order, (written_year, month, day) in candidates.items():
        year = int(written_year)
        if len(written_year) == 2:
            year += 2000 if 2000 + year <= date.today().year + 1 else 1900
        if year in YEARS and 1 <= int(month) <= 12 and 1 <= int(day) <= calendar.monthrange(year, int(month))[1]:
            by_order[order] = datetime(year, int(month), int(day))
    return by_order


def _span(days: list[datetime]) -> timedelta:
    return max(days) - min(days) if days else timedelta(0)
