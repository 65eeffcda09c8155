"""How each column is spelt, and what the user's own columns are for.

Training works that out from the cells. Scoring takes it from the saved schema, whatever the cells are like.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from readmit.codes import systems
from readmit.core import privacy, sql, values
from readmit.core.schema import QUALIFIERS, Column, ColumnType, Role, Schema, TableSchema
from readmit.core.settings import Study
from readmit.core.values import is_among
from readmit.ingest.converters.own_columns import as_categories
from readmit.ingest.identifying import holds_labels, identifies
from readmit.ingest.infer.columns.codes import system_of
from readmit.ingest.infer.columns.corrections import refuse_new_statuses
from readmit.ingest.infer.profiles import Profile
from readmit.ingest.names import DATES, OFTEN_OWN, reserved_names, standard_headers
from readmit.ingest.parsing import number_columns as numbers
from readmit.ingest.parsing.date_columns import date_columns, date_order, holds_dates
from readmit.ingest.parsing.dates import ORDERS, DateColumn
from readmit.ingest.parsing.files import stem
from readmit.ingest.parsing.table import Table

NEAR_DAYS = 3650
LeftOut = Callable[[str], bool]
"""A caller's own test of whether a column, which would otherwise be a feature, is to be ignored."""


def with_standard_columns(table: Table, study: Study, saved: Schema | None) -> Table:
    """Give the table's columns their standard names, and record how each is written.

    A long table is judged by its first batch.
    """
    chosen = getattr(table.settings, "columns", {})
    table.saved = saved_table(table, saved)
    table.day_numbers = study.admissions.day_numbers
    reserved = reserved_names(study.features, table.saved) if table.section in ("admissions", "patients") else ()
    headers = standard_headers(table, chosen, reserved)
    # A column that has a standard name, and that the settings say is not that, must make way for it.
    denied = [name for name in table.columns if chosen.get(name) == "" and (table.section, name) not in OFTEN_OWN]
    table.rename(headers | {f"{name}_recorded": name for name in denied if name not in headers.values()})
    table.record_columns(
        replace(_as_saved(table, name) or Column(name, name), header=headers[name]) for name in headers
    )
    for name in QUALIFIERS:
        if name in headers and table.cells.height:
            filled_share = round(values.text(table.cells[name]).count() / table.cells.height, 1)
            table.record_columns([replace(table.column(name), filled_share=filled_share)])
    if saved and not saved.results_as_in_format_2 and chosen.get("status") != "":
        refuse_new_statuses(table)
        table.check_a_batch = refuse_new_statuses
    if not saved:
        dates = [name for name in headers if name in DATES]
        if "version" in headers and holds_dates(table.cells["version"]):
            dates.append("version")
        table.record_columns(_dates(table, dates))
        if "value" in headers:
            table.record_columns([_number(table, "value", table.cells["value"])])
    if table.section == "events" and "system" not in table:
        table.record_columns([replace(table.column("code"), code_system=_system_of_the_table(table))])
    return table


def saved_table(table: Table, saved: Schema | None) -> TableSchema | None:
    """Return how training read the table that this one takes the place of."""
    return saved.table_like(table.section, stem(Path(table.first_name)), table.columns) if saved else None


def describe_columns(
    table: Table, study: Study, standard: Collection[str], is_left_out: LeftOut | None = None
) -> list[Column]:
    """Return how to read the user's own columns and, in training, the `standard` ones that are features.

    It is called once the table has only the rows that are used.
    """
    own = [name for name in table.columns if name not in standard and not _is_padding(table.cells[name])]
    columns = [_own_column(table, name, study, _role(table, name, study, is_left_out)) for name in own]
    new_dates = [column.name for column in columns if column.type == "date" and not _as_saved(table, column.name)]
    dates = {column.name: column for column in _dates(table, new_dates)}
    columns = [replace(dates[each.name], role=each.role) if each.name in dates else each for each in columns]
    if not table.saved:
        columns += _standard_features(table, standard)
    return columns


def schema_of(table: Table) -> TableSchema:
    """Return how a table was read. A column that showed no decimal mark or date order takes that of the others."""
    marks = {mark for column in table.read_as.values() for mark in column.decimal_marks}
    orders = {column.date_order for column in table.read_as.values() if column.date_order}
    table_mark = table.settings.decimal or (marks.pop() if len(marks) == 1 else None)
    table_order = table.settings.date_order or (orders.pop() if len(orders) == 1 else None)

    def completed(column: Column) -> Column:
        if column.type == "number" and table_mark and not column.decimal_marks:
            return replace(column, decimal_marks=(table_mark,))
        if column.type == "date" and not column.date_order:
            return replace(column, date_order=table_order)
        return column

    columns = tuple(map(completed, table.read_as.values()))
    return TableSchema(table.section, stem(Path(table.first_name)), columns, table.settings.decimal)


def _as_saved(table: Table, name: str) -> Column | None:
    """Return how training read a column, with another decimal mark if the settings have named one since."""
    column = table.saved.column(name) if table.saved else None
    if column and table.saved and table.settings.decimal not in (None, table.saved.decimal):
        return replace(column, decimal_marks=(str(table.settings.decimal),))
    return column


def _system_of_the_table(table: Table) -> str | None:
    """Return the system of all the codes, in a table that has no column of systems."""
    code = table.column("code")
    system = getattr(table.settings, "system", None) or code.code_system
    are_procedures = getattr(table.settings, "kind", None) == "procedures"
    system = system or system_of(Profile(code.header, table.cells["code"]), table.first_name, are_procedures)
    if system is None and table.cells.height:
        table.require("system", 'Add the column, or name the system of the whole file, as in events.system = "ndc".')
    return system


def _standard_features(table: Table, standard: Collection[str]) -> Iterator[Column]:
    for name in (name for name in standard if table.has_standard(name)):
        if name in ("site", "sex"):
            yield _category(table, name)
        elif name == "age":
            yield _number(table, name, table.cells[name])
        elif name == "diagnosis":
            yield replace(table.column(name), type="text", code_system=_only_system(table))


def _only_system(table: Table) -> str | None:
    in_use = values.distinct(systems.diagnosis_systems(table.cells))
    return in_use[0] if len(in_use) == 1 else None


def _is_padding(cells: pl.Series) -> bool:
    """Return whether it is the empty column that a separator at the end of each line makes."""
    return cells.name.startswith("unnamed ") and not values.text(cells).count()


def _own_column(table: Table, name: str, study: Study, role: Role) -> Column:
    """Return how to read one of the user's columns. If training spelt its name another way, it gets that `name`."""
    saved = _as_saved(table, name)
    if role == "identifying" or (role == "ignored" and not is_among(name, study.columns_read_anyway)):
        return Column(saved.name if saved else name, name, role)
    if saved and saved.type != "text":
        type = saved.type or ("date" if holds_dates(table.cells[name]) else "number")
        return replace(saved, header=name, role=role, type=type)
    if is_among(name, study.report.compare) and not numbers.holds_numbers(table.cells[name]):
        return Column(name, name, role, "number")  # A score in bands.
    match _type(table, name, study):
        case "date":
            return Column(name, name, role, "date")
        case "category":
            return replace(_category(table, name), role=role)
        case _:
            return replace(_measure(table, name), role=role)


def _role(table: Table, name: str, study: Study, is_left_out: LeftOut | None) -> Role:
    """Decide whether one of the user's columns is a feature, identifies people, or is ignored."""
    saved = _as_saved(table, name)
    if saved and saved.role in ("feature", "identifying"):
        return saved.role
    if is_among(name, [*study.report.compare, *filter(None, [study.rates.by])]):
        return "ignored"
    if is_among(name, study.worklist.show or ()):
        return "identifying"

    # A column that a filter names is checked even if it is no feature, since a rule that names people is not saved.
    is_no_feature = table.saved is not None or is_among(name, study.features.ignore)
    in_filter = sql.columns_in(getattr(table.settings, "where", None), f"{table.section}.where")
    if is_no_feature and not is_among(name, [*study.columns_in_use, *in_filter]):
        return "ignored"
    if "patient_id" in table and not is_among(name, study.features.keep):
        if not _holds_day_numbers(table, name) and identifies(table.cells[name], table.cells["patient_id"]):
            return "identifying"
        if is_left_out and is_left_out(name):
            return "ignored"
    return "ignored" if is_no_feature else "feature"


def _type(table: Table, name: str, study: Study) -> ColumnType:
    """Decide whether one of the user's columns holds dates, numbers or categories."""
    cells = table.cells[name]
    if is_among(name, study.report.compare):
        return "number"
    if is_among(name, study.features.categories) or (is_among(name, [study.rates.by or ""]) and _are_whole(cells)):
        return "category"
    if holds_dates(cells) or _holds_day_numbers(table, name):
        return "date"
    if is_among(name, study.features.numbers) or numbers.holds_numbers_with_units(cells):
        return "number"
    return "number" if numbers.holds_numbers(cells) and not holds_labels(cells) else "category"


def _dates(table: Table, names: list[str]) -> list[Column]:
    """Describe these columns of dates. They are judged together, as one may show the order for another."""
    columns = date_columns(table, names)
    orders = {name: date_order(table, name, columns) for name in columns}
    return [
        replace(
            table.column(name),
            type="date",
            serial_dates=dates.serials,
            date_order=orders[name] if dates.shows_an_order() else None,  # type: ignore[arg-type]
        )
        for name, dates in columns.items()
    ]


def _category(table: Table, name: str) -> Column:
    categories: list[str] = []
    if table.saved is None and "patient_id" in table:
        categories = privacy.common_levels(as_categories(table.cells[name]), table.cells["patient_id"])
    return replace(table.column(name), type="category", categories=tuple(categories))


def _number(table: Table, name: str, cells: pl.Series) -> Column:
    return replace(table.column(name), type="number", decimal_marks=numbers.decimal_marks(table, name, cells))


def _measure(table: Table, name: str) -> Column:
    """Describe a column of numbers, which may hold yes and no, a unit in each cell, or markers such as -999."""
    unit = numbers.usual_unit(table.cells[name])
    cells = numbers.without_units(table.cells[name]) if unit else table.cells[name]
    read = numbers.as_numbers(table, name, cells)
    markers = numbers.blank_markers(read)
    is_flag = read.is_in([0.0, 1.0, *markers]).all()
    return replace(_number(table, name, cells), type="flag" if is_flag else "number", unit=unit, blank_markers=markers)


def _holds_day_numbers(table: Table, name: str) -> bool:
    """Return whether the admissions are dated in day numbers, and this column has numbers near them."""
    if not table.column("admit").serial_dates:
        return False
    days = DateColumn.of(table.cells[name], day_numbers=table.day_numbers or "excel").read(ORDERS[0])
    near = (days - table.cells["admit"]).dt.total_days().abs() < NEAR_DAYS
    return near.sum() >= 0.9 * values.text(table.cells[name]).count() > 0


def _are_whole(cells: pl.Series) -> bool:
    """Return whether no value is a date or a fraction, as is so of numbers that stand for groups."""
    return not holds_dates(cells) and not values.text(cells).str.contains(r"^-?\d*[.,]\d*[1-9]\d*$").any()
