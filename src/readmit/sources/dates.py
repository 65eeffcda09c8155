"""Dates in their usual spellings. The order of day and month is settled for a column, never row by row."""

import calendar
import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import polars as pl

from readmit.sources.values import per_value, text

ORDERS = ("dmy", "mdy", "ymd")
YEARS = range(1850, 2400)

_MONTHS = {name.lower(): i for names in (calendar.month_name, calendar.month_abbr) for i, name in enumerate(names)}
_MONTHS["sept"] = 9
_CLOCK = (
    r"(?i)^(?<day>.*?\d)(?:,?\s+(?:at\s+)?|[T:])(?<hour>[01]?\d|2[0-4]):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-5]\d)(?:[.,]\d+)?)?\s*(?:(?<half>[ap])\.?m\.?)?\s*(?:Z|[A-Z]{3,4})?\s*(?:[+-]\d\d(?::?\d\d)?)?$"
)
# What databases and spreadsheets write where there is no date.
_PLACEHOLDER = (
    r"(?i)^(none|0|00000000|99991231|19000101|(0000.00.00|0001.01.01|1753.01.01|1899.12.3[01]|1900.01.0[01]|"
    r"(2999|4712|9999).12.31|0?[01].0?[01].1900|00.00.0000|(12.31|31.12).9999)([ T].*)?)$"
)


@dataclass(frozen=True)
class DateColumn:
    """A column of dates, with every reading of each distinct day."""

    cells: pl.Series
    readings: dict[str, dict[str, datetime]]

    @classmethod
    def of(cls, cells: pl.Series) -> "DateColumn":
        if isinstance(cells.dtype, pl.Datetime):
            cells = cells.dt.replace_time_zone(None)  # The local date counts.
        if cells.dtype in (pl.Date, pl.Datetime):
            cells = cells.cast(pl.Datetime("us"))
            real = cells.dt.year().is_between(YEARS[0], YEARS[-1]) & (cells.dt.date() != date(1900, 1, 1))
            return cls(cells.set(~real.fill_null(False), None), {})
        cells = per_value(cells, _without_placeholders)
        days = _split(cells.drop_nulls().unique())["day"].unique().sort()
        # Alone, 1950 is a year and no date; among serial numbers, it is a day in 1905.
        serials = bool(days.str.contains(r"^\d{5}([.,]\d+)?$").any())
        return cls(cells, {day: _readings(day, serials) for day in days})

    def orders(self) -> list[str]:
        """The orders that can read every date that any order can."""
        readable = [each for each in self.readings.values() if each]
        possible = [order for order in ORDERS if all(order in each for each in readable)]
        if "ymd" in possible and len(possible) > 1:
            # 19-03-05 is taken year first only if that brings the column's dates closer together.
            spans = {order: _span([each[order] for each in readable]) for order in possible}
            if spans["ymd"] >= min(spans[order] for order in possible[:-1]):
                possible.remove("ymd")
        return possible

    def undecided(self, orders: list[str]) -> str | None:
        """A date that these orders read differently."""
        return next((day for day, each in self.readings.items() if len({each.get(o) for o in orders}) > 1), None)

    def against(self, order: str) -> str | None:
        """A date that another order reads and this one cannot."""
        return next((day for day, each in self.readings.items() if each and order not in each), None)

    def read(self, order: str) -> pl.Series:
        """Datetimes, with null for what is no date. An offset is dropped: the local date counts."""
        if self.cells.dtype == pl.Datetime:
            return self.cells
        days = {day: each.get(order) for day, each in self.readings.items()}

        def convert(distinct: pl.Series) -> pl.Series:
            hour, half = pl.col("hour").cast(pl.Int64).clip(0, 23), pl.col("half").str.to_lowercase()
            hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
            minute, second = (pl.col(part).cast(pl.Int64).fill_null(0) for part in ("minute", "second"))
            clock = pl.duration(hours=hour.fill_null(0), minutes=minute, seconds=second)
            day = pl.col("day").replace_strict(days, default=None, return_dtype=pl.Datetime("us"))
            return _split(distinct).select(day + clock).to_series()

        return per_value(self.cells, convert)


def _without_placeholders(cells: pl.Series) -> pl.Series:
    cells = text(cells)
    return cells.set(cells.str.contains(_PLACEHOLDER).fill_null(False), None)


def _split(cells: pl.Series) -> pl.DataFrame:
    parts = cells.str.extract_groups(_CLOCK).struct.unnest()
    return parts.with_columns(pl.col("day").fill_null(cells))


def _readings(written: str, serials: bool) -> dict[str, datetime]:
    """The date under each order that can read it. A spelling that leaves no doubt suits them all."""
    if len(written) > 40 or not written.isascii():
        return {}
    if re.fullmatch(r"\d{1,5}([.,]\d+)?", written):
        serial = float(written.replace(",", "."))
        return dict.fromkeys(ORDERS, datetime(1899, 12, 30) + timedelta(serial)) if serials and serial > 60 else {}
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)(\d{4}|\d{6}|\.0)?", written):
        return _valid(dict.fromkeys(ORDERS, compact.groups()[:3]))
    if numeric := re.fullmatch(r"(\d{1,4})[-/. ] ?(\d{1,2})[-/. ] ?(\d{1,4})\.?", written):
        a, b, c = numeric.groups()
        if len(a) == 4:
            return _valid(dict.fromkeys(ORDERS, (a, b, c)))
        return _valid({"dmy": (c, b, a), "mdy": (c, a, b), "ymd": (a, b, c)})
    words = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b", "", written.lower())
    parts = re.findall(r"[a-z]+|\d+", words)
    digits, names = [part for part in parts if part.isdigit()], [part for part in parts if part in _MONTHS]
    if len(parts) != 3 or len(digits) != 2 or not names:
        return {}
    day, year = reversed(digits) if len(digits[0]) == 4 else digits
    return _valid(dict.fromkeys(ORDERS, (year, str(_MONTHS[names[0]]), day)))


def _valid(candidates: dict[str, tuple[str, ...]]) -> dict[str, datetime]:
    found = {}
    for order, (written_year, month, day) in candidates.items():
        year = int(written_year)
        if len(written_year) == 2:
            year += 2000 if 2000 + year <= date.today().year + 1 else 1900
        if year in YEARS and 1 <= int(month) <= 12 and 1 <= int(day) <= calendar.monthrange(year, int(month))[1]:
            found[order] = datetime(year, int(month), int(day))
    return found


def _span(days: list[datetime]) -> timedelta:
    return max(days) - min(days) if days else timedelta(0)
