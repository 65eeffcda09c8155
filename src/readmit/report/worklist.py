"""The worklist as a file. In none of its forms can a patient's text run as a formula or as markup."""

import io
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import xlsxwriter

from readmit.care.export import Export
from readmit.core.values import normalise_name
from readmit.report.templating import templates
from readmit.runtime.outputs import write_table
from readmit.scoring.contacts import Contact
from readmit.scoring.worklist import Worklist

SUFFIXES = (".csv", ".xlsx", ".html")
LINE_POINTS, MOST_LINES = 15, 12


class ColumnFormat(NamedTuple):
    """How a column of the workbook looks."""

    heading: str
    width: int = 16
    style: dict[str, Any] = {}  # noqa: RUF012


class Column(NamedTuple):
    format: ColumnFormat
    values: pl.Series


DAY, TEXT, WRAPPED = {"num_format": "yyyy-mm-dd"}, {"num_format": "@"}, {"text_wrap": True}
NOTE = ColumnFormat("", 110, WRAPPED)
FOR_THE_NURSE = {
    "rank": ColumnFormat("Rank", 7),
    "name": ColumnFormat("Name", 24, WRAPPED | {"bold": True}),
    "phone": ColumnFormat("Phone", 17, WRAPPED),
    "patient_id": ColumnFormat("Patient id", 14, TEXT),
    "warning": ColumnFormat("Warning", 40, WRAPPED | {"font_color": "#a8323f"}),
    "risk": ColumnFormat("Risk, next {:g} days", 10, {"num_format": "0%", "bold": True}),
    "due_because": ColumnFormat("Due because", 28, WRAPPED),
    "contact_by": ColumnFormat("Contact by", 12, DAY),
    "in_care": ColumnFormat("In care", 11, WRAPPED | {"bold": True}),
    "reasons": ColumnFormat("Why", 60, WRAPPED),
    "taken_by": ColumnFormat("Taken by", 12, WRAPPED),
    "attempts": ColumnFormat("Calls so far", 8),
    "last_call": ColumnFormat("Last call", 28, WRAPPED),
}
FOR_THE_RECORD = {
    "discharge": ColumnFormat("Discharged", 13, DAY),
    "days_home": ColumnFormat("Days since discharge", 12),
    "site": ColumnFormat("Site"),
    "disposition": ColumnFormat("Went to", 14),
    "change_since_yesterday": ColumnFormat("Change since yesterday", 12, {"num_format": "+0%;-0%;0%"}),
    "new_since_yesterday": ColumnFormat("New since yesterday", 36, WRAPPED),
    "not_coded_yet": ColumnFormat("Not coded yet", 10),
    "as_of": ColumnFormat("As of", 13, DAY),
    "risk_uses": ColumnFormat("The risk uses", 22),
    "encounter_id": ColumnFormat("Encounter id", 14, TEXT),
    "model_id": ColumnFormat("Model", 15),
}

ONLY_IF_FILLED = ("name", "phone", "warning", "in_care")


def write_worklist(worklist: Worklist, export: Export, path: Path) -> None:
    if path.suffix.lower() == ".csv":
        ours = set(map(normalise_name, export.table.columns))
        shown = [name for name in export.contacts.columns[1:] if normalise_name(name) not in ours]
        write_table(export.table.hstack(export.contacts.select(shown)), path)
        return
    contacts = [Contact.of(row) for row in export.contacts.rows(named=True)]
    table = export.table.rename({worklist.risk_column: "risk"})
    if path.suffix.lower() == ".xlsx":
        _write_workbook(_columns(table, contacts, worklist.horizon), _notes(export), path)
    else:
        rows = list(zip(table.rows(named=True), contacts, strict=True))
        page = templates.get_template("worklist.html")
        path.write_text(page.render(worklist=worklist, rows=rows, export=export), encoding="utf-8")


def _columns(table: pl.DataFrame, contacts: list[Contact], horizon: float) -> list[Column]:
    """Lay out the workbook: what a nurse needs, then the hospital's own details, then what is kept for the record."""
    table = table.with_columns(
        name=pl.Series([each.name or None for each in contacts], dtype=pl.String),
        phone=pl.Series(["\n".join(each.phones) or None for each in contacts], dtype=pl.String),
    )
    table = table.drop(name for name in ONLY_IF_FILLED if not table[name].count())
    columns = []
    for name, format in FOR_THE_NURSE.items():
        if name in table:
            columns.append(Column(format._replace(heading=format.heading.format(horizon)), table[name]))
    for header in dict.fromkeys(header for each in contacts for header in each.details):
        values = pl.Series([each.details.get(header) for each in contacts], dtype=pl.String)
        columns.append(Column(ColumnFormat(header, 22, WRAPPED), values))
    return columns + [Column(format, table[name]) for name, format in FOR_THE_RECORD.items() if name in table]


def _notes(export: Export) -> list[str]:
    notes = [f"Needs a clinician: {each}" for each in export.referred]
    notes.append(export.left_out)
    notes += [f"In the ED that day: {each}" for each in export.in_ed]
    notes += [f"Set apart: {each}" for each in export.set_apart]
    return [*notes, export.warning] if export.warning else notes


def _write_workbook(columns: list[Column], notes: list[str], path: Path) -> None:
    packed = io.BytesIO()
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(packed, options) as book:
        _add_the_list(book, columns)
        sheet = book.add_worksheet("Not on this list")
        sheet.set_column(0, 0, NOTE.width)
        for row, note in enumerate(notes):
            sheet.set_row(row, _height(note, NOTE))
            sheet.write_string(row, 0, note, book.add_format(NOTE.style))
    path.write_bytes(packed.getvalue())


def _add_the_list(book: xlsxwriter.Workbook, columns: list[Column]) -> None:
    sheet, rows = book.add_worksheet("Worklist"), len(columns[0].values)
    heading = book.add_format({"bold": True, "font_color": "white", "bg_color": "#0b6e7f", "text_wrap": True})
    for i, (format, values) in enumerate(columns):
        sheet.set_column(i, i, format.width)
        sheet.write_string(0, i, format.heading, heading)
        style = book.add_format(format.style | {"valign": "top", "align": "left"})
        # Even with formulas switched off, `write` takes {=...} for one.
        write = sheet.write_string if values.dtype == pl.String else sheet.write
        for row, value in enumerate(values, 1):
            if value is not None:
                write(row, i, value, style)
    sheet.set_row(0, 3 * LINE_POINTS)
    for row in range(rows):
        sheet.set_row(row + 1, max(_height(values[row], format) for format, values in columns))
    sheet.freeze_panes(1, 2)
    sheet.autofilter(0, 0, rows, len(columns) - 1)

    last_printed = [column.format for column in columns].index(FOR_THE_RECORD["discharge"])
    sheet.print_area(0, 0, rows, last_printed)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    sheet.repeat_rows(0)


def _height(value: object, format: ColumnFormat) -> int:
    """Return the height that a cell needs, in points. Not every spreadsheet fits a row to its text."""
    if not isinstance(value, str) or not format.style.get("text_wrap"):
        return LINE_POINTS
    lines = sum(len(textwrap.wrap(line, format.width - 2)) for line in value.splitlines())
    return LINE_POINTS * min(lines, MOST_LINES)
