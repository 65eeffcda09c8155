"""A table's columns of dates, in the order of day and month that is given, or that the dates prove."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date

import polars as pl

from readmit.core import values
from readmit.core.errors import AmbiguousError, InputError, listed
from readmit.ingest.parsing.dates import DAY_ZERO, ORDERS, DateColumn
from readmit.ingest.parsing.table import Table

DATE_LIKE = re.compile(r"\d[-/. ]+\w+[-/., ]+\d|\d[A-Za-z]{3}\d|^[A-Za-z]{3,9}\.? \d|^\d{7,8}(\d{4}|\.0|[ T]|$)")
ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
SAMPLE = 500


def read_dates(table: Table, names: Sequence[str], needed: Collection[str] = ()) -> None:
    """Type those of these columns that the table has as datetimes, and set aside rows that lack a `needed` one."""
    columns, typed = date_columns(table, names), {}
    for name, dates in columns.items():
        typed[name] = dates.read(date_order(table, name, columns))
        _count_unreadable(table, name, dates, typed[name], name in needed)
    table.put(**typed)
    for name in needed:
        table.set_aside_blank(name, f"no readable {name}")


def date_columns(table: Table, names: Sequence[str]) -> dict[str, DateColumn]:
    """Those of these columns that the table has."""
    counted_from = table.day_numbers or "excel"
    present = [name for name in names if name in table]
    return {name: DateColumn.of(table.cells[name], table.column(name).serial_dates, counted_from) for name in present}


def date_order(table: Table, name: str, columns: Mapping[str, DateColumn]) -> str:
    """That of one of a table's `columns` of dates."""
    _check_unspoilt(table, name, columns[name])
    return _given_order(table, name, columns[name]) or _proved_order(table, name, columns)


def holds_dates(cells: pl.Series) -> bool:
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


def _check_unspoilt(table: Table, name: str, dates: DateColumn) -> None:
    if example := dates.half_converted():
        raise InputError(
            f"In {table.where(name)}, dates such as {example} are text and the others are not. A spreadsheet does that "
            "when it opens dates in another order than its own, and swaps their days and months. Use the original file."
        )
    if name == "admit" and dates.serials and not (table.day_numbers or table.saved):
        last = max(each[ORDERS[0]] for each in dates.readings.values() if each)
        if (in_sas := last + (DAY_ZERO["sas"] - DAY_ZERO["excel"])).year <= date.today().year + 1:
            raise AmbiguousError(
                f"In {table.where(name)}, dates are numbers of days, which end in {last.year} if Excel counted them "
                f"and in {in_sas.year} if SAS did.",
                'Set admissions.day_numbers to "sas" or "excel". It holds for every table.',
                "day_numbers",
                ("sas", "excel"),
            )


def _given_order(table: Table, name: str, dates: DateColumn) -> str | None:
    """The order in the settings, or else in the schema. A date that contradicts it stops the command."""
    setting = f"{table.section}.date_order"
    if order := table.settings.date_order:
        if example := dates.against(order):
            raise InputError(
                f'In {table.where(name)}, {example} does not fit {setting} = "{order}". '
                "Correct the setting or the dates."
            )
    elif (order := table.column(name).date_order) and (example := dates.against(order)):
        raise InputError(
            f"In {table.where(name)}, {example} is not written {ORDER_NAMES[order]}, as the dates were "
            f"{'in training' if table.saved else 'in the rows above'}. Write dates that way, or as in 2021-12-31.",
            f"If the export has changed for good, give its order in {setting}." if table.saved else "",
        )
    return order


def _proved_order(table: Table, name: str, columns: Mapping[str, DateColumn]) -> str:
    """The one order that reads every date of the column."""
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
        orders = [order for order in orders if all(order in other.orders() for other in columns.values())] or orders
        orders = [order for order in orders if order in {each.date_order for each in table.read_as.values()}] or orders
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
