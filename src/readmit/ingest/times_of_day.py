"""A column of times of day, which stands beside a column of dates."""

import polars as pl

from readmit.core import values
from readmit.ingest.parsing.table import Table

CLOCKS = (
    r"(?:^|[\st]|\d{4}:)(?<hour>\d\d?) ?[:h] ?(?<minute>\d\d)(?:\D|$)",  # 6:00 and 6h00, alone or in a timestamp
    r"(?:^|\s)(?<hour>\d\d|[1-9])\.(?<minute>\d\d)(?:\.\d\d)?(?:\s*[a-z][a-z.]*)?$",  # 06.00
    r"^(?:\d{8}t?)?(?<hour>\d\d)(?<minute>\d\d)(?:[0-5]\d(?:\.\d+)?)?(?:z|[+-]\d{4}| ?h[a-z]*)?$",  # 0600, and HL7's
    r"^(?<hour>\d)(?<minute>\d\d)(?:[0-5]\d)?$",  # 600, as a number has no leading zero
    r"^(?<hour>)(?<minute>\d\d?)$",  # 30, for the same reason
    r"^(?<hour>\d\d?)(?<minute>) ?(?:[ap]\.?m\.?|h|uhr)$",  # 6 AM
)
SHARE_OF_A_DAY = r"^(?:0|\d{5})?[.,](\d+)$"
"""A spreadsheet's time, with or without its day number."""
MINUTES_A_DAY = 24 * 60


def read_minutes(table: Table, name: str) -> pl.Series:
    """The minutes since midnight, or a blank."""
    cells = table.cells[name]
    if cells.dtype in (pl.Time, pl.Datetime):
        return minutes_of(cells)
    if cells.dtype == pl.Duration:
        return (cells.dt.total_minutes() % MINUTES_A_DAY).cast(pl.Int16)
    written = cells.cast(pl.String).str.strip_chars().str.to_lowercase().str.replace(r"^(\d+)\.0$", "${1}")
    distinct = written.unique().to_frame("written").with_columns(minutes=_minutes(pl.col("written")))
    minutes = written.to_frame("written").join(distinct, on="written", how="left", maintain_order="left")["minutes"]
    unreadable = minutes.is_null() & ~written.is_in(values.BLANKS).fill_null(True)
    table.count_unreadable(
        unreadable, name, "no readable time of day", 'Write times as in 14:30, or set columns.time = "".'
    )
    table.log.note(f"{table.where(name)}, unreadable times taken as blank", int(unreadable.sum()))
    return minutes


def are_times(cells: list[str]) -> bool:
    """Whether nearly all can be read as that, as any number up to 59 can."""
    written = pl.DataFrame({"written": cells}, schema={"written": pl.String})
    return written.select(_minutes(pl.col("written").str.to_lowercase()).count()).item() >= 0.9 * len(cells)


def minutes_of(times: pl.Series) -> pl.Series:
    return times.dt.hour().cast(pl.Int16) * 60 + times.dt.minute()


def _minutes(written: pl.Expr) -> pl.Expr:
    share = ("0." + written.str.extract(SHARE_OF_A_DAY)).cast(pl.Float64)
    seconds = (share * MINUTES_A_DAY * 60).round()
    return pl.coalesce(seconds // 60, *(_on_the_clock(written, pattern) for pattern in CLOCKS)).cast(pl.Int16)


def _on_the_clock(written: pl.Expr, pattern: str) -> pl.Expr:
    hour, minute = (("0" + written.str.extract(pattern, group)).cast(pl.Int16) for group in (1, 2))
    half = written.str.extract(r"\d\s*([ap])\.?m?\b")
    hour = pl.when(half == "a").then(hour % 12).when(half == "p").then(hour % 12 + 12).otherwise(hour)
    minutes = hour * 60 + minute
    return pl.when(minute < 60, minutes <= MINUTES_A_DAY).then(minutes)
