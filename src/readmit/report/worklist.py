"""The worklist as a file. In none of its forms can a patient's text run as a formula or as markup."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import xlsxwriter

from readmit.report.templating import templates
from readmit.runtime.outputs import write_table
from readmit.scoring.worklist import Worklist

SUFFIXES = (".csv", ".xlsx", ".html")


class Look(NamedTuple):
    """A column of the workbook."""

    heading: str
    width: int = 16
    style: dict[str, Any] = {}  # noqa: RUF012


DAY, WRAPPED = {"num_format": "yyyy-mm-dd"}, {"text_wrap": True}
LOOKS = {
    "rank": Look("Rank", 7),
    "patient_id": Look("Patient id", 16, {"num_format": "@"}),
    "discharge": Look("Discharged", 13, DAY),
    "days_home": Look("Days since discharge", 12),
    "reasons": Look("Why", 70, WRAPPED),
    "site": Look("Site"),
    "as_of": Look("As of", 13, DAY),
    "change_since_yesterday": Look("Change since yesterday", 12, {"num_format": "+0%;-0%;0%"}),
    "new_since_yesterday": Look("New since yesterday", 36, WRAPPED),
    "risk_uses": Look("The risk uses", 22),
    "disposition": Look("Went to", 14),
    "model_id": Look("Model", 15),
    "not_coded_yet": Look("Not coded yet", 10),
    "last_call": Look("Last call", 34, WRAPPED),
}


def write_worklist(worklist: Worklist, top: pl.DataFrame, path: Path, left_out: str) -> None:
    """`left_out` says in a sentence or two who is not on it."""
    if path.suffix.lower() == ".html":
        shown = [name for name in top.columns if name not in LOOKS and name != worklist.risk_column]
        page = templates.get_template("worklist.html")
        path.write_text(
            page.render(worklist=worklist, rows=top.rows(named=True), shown=shown, left_out=left_out), encoding="utf-8"
        )
    elif path.suffix.lower() == ".xlsx":
        risk = Look(f"Risk, next {worklist.horizon:g} days", 12, {"num_format": "0%", "bold": True})
        _workbook(top, LOOKS | {worklist.risk_column: risk}, left_out, path)
    else:
        write_table(top, path)


def _workbook(top: pl.DataFrame, looks: dict[str, Look], left_out: str, path: Path) -> None:
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(packed := io.BytesIO(), options) as book:
        sheet = book.add_worksheet("Worklist")
        heading = book.add_format({"bold": True, "font_color": "white", "bg_color": "#0b6e7f", "text_wrap": True})
        for i, column in enumerate(top):
            look = looks.get(column.name) or Look(column.name, 22)
            sheet.set_column(i, i, look.width)
            sheet.write_string(0, i, look.heading, heading)
            style = book.add_format(look.style | {"valign": "top", "align": "left"})
            # Even with formulas switched off, `write` takes {=...} for one.
            write = sheet.write_string if column.dtype == pl.String else sheet.write
            for row, value in enumerate(column, 1):
                if value is not None:
                    write(row, i, value, style)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, top.height, top.width - 1)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.repeat_rows(0)
        book.add_worksheet("Not on this list").write_string(0, 0, left_out)
    path.write_bytes(packed.getvalue())
