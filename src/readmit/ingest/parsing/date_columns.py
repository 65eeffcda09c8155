"""A table's columns of dates, in the order of day and month that is given or proved, and of times of day."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date

import polars as pl

from readmit.core import values
from readmit.core.errors import AmbiguousError, InputError, listed
from readmit.ingest.names import DATES
from readmit.ingest.parsing.dates import DAY_ZERO, ORDERS, DateColumn
from readmit.ingest.parsing.table import Table

DATE_LIKE = re.compile(r"\d[-/. ]+\w+[-/., ]+\d|\d[A-Za-z]{3}\d|^[A-Za-z]{3,9}\.? \d|^\d{7,8}(\d{4}|\.0|[ T]|$)")
ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
SAMPLE = 500

CLOCKS = (
    r"(?:^|[\st]|\d{4}:)(?<hour>\d\d?) ?[:h] ?(?<minute>\d\d)(?:\D|$)",  # 6:00 and 6h00, alone or in a timestamp
    r"(?:^|\s)(?<hour>\d\d|[1-9])\.(?<minute>\d\d)(?:\.\d\d)?(?:\s*[a-z][a-z.]*)?$",  # 06.00
    r"^(?:\d{8}t?)?(?<hour>\d\d)(?<minute>\d\d)(?:[0-5]\d(?:\.\d+)?)?(?:z|[+-]\d{4}| ?h[a-z]*)?$",  # 0600, and HL7's
    r"^(?<hour>\d)(?<minute>\d\d)(?:[0-5]\d)?$",  # 600, as a number has no leading zero
    r"^(?<hour>)(?<minute>\d\d?)$",  # 30, for the same reason
    r"^(?<hour>\d\d?)(?<minute>) ?(?:[ap]\.?m\.?|h|uhr)$",  # 6 AM
)
SHARE_OF_A_DAY = r"^(?:0|\d{5})?[.,](\d+)$"
"""A spreadsheet writes a time as a fraction of a day, with or without the day's number."""
MINUTES_A_DAY = 24 * 60
RECENT_DATES = set(DATES) - {"birth_date"}
"""The standard columns whose dates lie in the last `RECENT_YEARS`, as dates of birth need not."""
RECENT_YEARS = 30


def read_dates(table: Table, names: Sequence[str], needed: Collection[str] = ()) -> None:
    """Type those of these columns that the table has as datetimes, and set aside rows that lack a `needed` one."""
    columns, typed = date_columns(table, names), {}
    for name, dates in columns.items():
        order = date_order(table, name, columns)
        typed[name] = dates.read(order)
        if dates.shows_an_order():
            table.learn(name, date_order=order)
        _count_unreadable(table, name, dates, typed[name], name in needed)
    table.put(**typed)
    for name in needed:
        table.set_aside_blank(name, f"no readable {name}")


def date_columns(table: Table, names: Sequence[str]) -> dict[str, DateColumn]:
    """Return those of these columns that the table has."""
    counted_from = table.day_numbers or "excel"
    present = [name for name in names if name in table]
    return {name: DateColumn.of(table.cells[name], table.column(name).serial_dates, counted_from) for name in present}


def date_order(table: Table, name: str, columns: Mapping[str, DateColumn]) -> str:
    """Return the order of day and month in one of the table's `columns` of dates, as given or as its dates prove."""
    _check_unspoilt(table, name, columns[name])
    return _given_order(table, name, columns[name]) or _proved_order(table, name, columns)


def holds_dates(cells: pl.Series) -> bool:
    """Return whether most of a column's distinct values are dates. Numbers of days do not count."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return True
    if cells.dtype == pl.String and not cells.str.contains(r"\d\D+\w+\D+\d|\d[A-Za-z]{3}\d|[A-Za-z]\.? \d|\d{8}").any():
        return False
    distinct = cells.drop_nulls().unique().sort()
    filled = [words for cell in distinct.gather_every(distinct.len() // SAMPLE + 1) if (words := values.clean(cell))]
    if not filled or sum(bool(DATE_LIKE.search(words)) for words in filled) < 0.5 * len(filled):
        return False
    readings = DateColumn.of(pl.Series(filled)).readings
    return sum(map(bool, readings.values())) >= 0.8 * len(readings)


def holds_only_placeholders(cells: pl.Series) -> bool:
    """Return whether every cell is blank or stands for no date, as 0 and 9999-12-31 do."""
    return not cells.dtype.is_temporal() and not DateColumn.of(cells.unique()).days


def has_a_date(cells: pl.Series) -> pl.Series:
    """Return whether each cell has a date, in any order of day and month. A placeholder is none."""
    dates = DateColumn.of(cells)
    return pl.select(pl.any_horizontal(dates.read(order).is_not_null() for order in ORDERS)).to_series()


def _check_unspoilt(table: Table, name: str, dates: DateColumn) -> None:
    """Raise `InputError` if a spreadsheet has converted half of the dates, or if day numbers could be SAS's."""
    if example := dates.half_converted():
        raise InputError(
            f"In {table.where(name)}, dates such as {example} are text and the others are not. A spreadsheet does that "
            "when it opens dates in another order than its own, and swaps their days and months. Use the original file."
        )
    if name in RECENT_DATES and dates.serials:
        _check_day_numbers(table, name, dates)


def _check_day_numbers(table: Table, name: str, dates: DateColumn) -> None:
    """Excel's and SAS's day numbers are sixty years apart, so the middle of a column's days says which it may be."""
    days = sorted(each[ORDERS[0]] for each in dates.readings.values() if ORDERS[0] in each)
    if not days:
        return
    middle_number = days[(len(days) - 1) // 2] - DAY_ZERO[table.day_numbers or "excel"]
    in_excel = DAY_ZERO["excel"] + middle_number
    in_sas = DAY_ZERO["sas"] + middle_number
    next_year = date.today().year + 1
    if table.day_numbers == "sas" and next_year - RECENT_YEARS < in_excel.year <= next_year:
        raise InputError(
            f"In {table.where(name)}, dates lie around {in_sas.year} as SAS's day numbers, and seem to be Excel's. "
            "Write them as in 2021-12-31."
        )
    if table.day_numbers or in_sas.year > next_year:
        return
    problem = (
        f"In {table.where(name)}, dates are numbers of days, which lie around {in_excel.year} if Excel counted them "
        f"and around {in_sas.year} if SAS did."
    )
    remedy = 'Set admissions.day_numbers to "sas" or "excel". It holds for every table.'
    if name == "admit":  # The inference asks this as a question.
        raise AmbiguousError(problem, remedy, "day_numbers", ("sas", "excel"))
    raise InputError(problem, f"{remedy} If neither year is right, write the dates as in 2021-12-31.")


def _given_order(table: Table, name: str, dates: DateColumn) -> str | None:
    """Return the order in the settings, or else in the schema. A date that contradicts it stops the command."""
    setting = f"{table.section}.date_order"
    if order := table.settings.date_order:
        if example := dates.against(order):
            raise InputError(
                f'In {table.where(name)}, {example} does not fit {setting} = "{order}". '
                "Correct the setting or the dates."
            )
        return order
    order = table.column(name).date_order
    if order and (example := dates.against(order)):
        raise InputError(
            f"In {table.where(name)}, {example} is not written {ORDER_NAMES[order]}, as the dates were "
            f"{'in training' if table.saved else 'in the rows above'}. Write dates that way, or as in 2021-12-31.",
            f"If the export has changed for good, give its order in {setting}." if table.saved else "",
        )
    return order


def _proved_order(table: Table, name: str, columns: Mapping[str, DateColumn]) -> str:
    """Return the one order that reads every date of the column."""
    dates, setting = columns[name], f"{table.section}.date_order"
    orders = dates.orders()
    if not orders:
        examples = sorted({example for order in ("dmy", "mdy") if (example := dates.against(order))})
        raise InputError(
            f"In {table.where(name)}, dates such as {' and '.join(examples)} put day and month in different orders. "
            "Write them all one way, best as 2021-12-31.",
            f"Or name that way in {setting}.",
        )
    if dates.undecided(orders):  # A column that is in doubt follows the other date columns of its table.
        suit_the_others = [order for order in orders if all(order in other.orders() for other in columns.values())]
        orders = suit_the_others or orders
        already_chosen = {column.date_order for column in table.read_as.values()}
        orders = [order for order in orders if order in already_chosen] or orders
    if example := dates.undecided(orders):
        choices = listed(f'"{order}"' for order in orders)
        raise AmbiguousError(
            f"In {table.where(name)}, dates such as {example} can be read in more than one order.",
            f"Set {setting} to one of {choices}, in study.toml or as in --set {setting}={orders[0]}.",
            "date_order",
            orders,
        )
    return orders[0]


def _count_unreadable(table: Table, name: str, dates: DateColumn, typed: pl.Series, needed: bool) -> None:
    if not typed.has_nulls():
        return
    unreadable = typed.is_null() if needed else dates.unreadable()
    table.count_unreadable(unreadable, name, "no readable date", "Write dates as in 2021-12-31.")
    if not needed:
        table.log.note(f"{table.where(name)}, unreadable dates taken as blank", int(unreadable.sum()))


def read_minutes(table: Table, name: str) -> pl.Series:
    """Return a column's times of day as minutes since midnight."""
    cells = table.cells[name]
    if cells.dtype in (pl.Time, pl.Datetime):
        return minutes_of(cells)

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
    """Return whether nearly all the cells can be read as times of day, as any number up to 59 can."""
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
