"""The worklist as a file. In none of its forms can a patient's text run as a formula or as markup."""

import io
from pathlib import Path
from typing import Any

import polars as pl
import xlsxwriter

from readmit.report.page import templates
from readmit.runtime.outputs import write_table
from readmit.scoring.worklist import Worklist

SUFFIXES = (".csv", ".xlsx", ".html")


def write_worklist(worklist: Worklist, top: pl.DataFrame, path: Path) -> None:
    if path.suffix.lower() == ".html":
        page = templates.get_template("worklist.html").render(worklist=worklist, rows=top.rows())
        path.write_text(page, encoding="utf-8")
    elif path.suffix.lower() == ".xlsx":
        _workbook(top, path)
    else:
        write_table(top, path)


def _workbook(top: pl.DataFrame, path: Path) -> None:
    day = {"num_format": "yyyy-mm-dd"}
    columns: list[tuple[int, dict[str, Any]]] = [
        (7, {}),
        (16, {"num_format": "@"}),
        (13, day),
        (13, {}),
        (15, {"num_format": "0%", "bold": True}),
        (80, {"text_wrap": True}),
        (16, {}),
        (13, day),
        (13, {"num_format": "+0%;-0%;0%"}),
        (40, {"text_wrap": True}),
        (22, {}),
        (14, {}),
        (14, {}),
    ]
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(packed := io.BytesIO(), options) as book:
        sheet = book.add_worksheet("Worklist")
        sheet.write_row(
            0, 0, top.columns, book.add_format({"bold": True, "font_color": "white", "bg_color": "#0b6e7f"})
        )
        for i, (column, (width, style)) in enumerate(zip(top, columns, strict=True)):
            sheet.set_column(i, i, width)
            look = book.add_format(style | {"valign": "top", "align": "left"})
            # Even with formulas switched off, `write` takes {=...} for one.
            write = sheet.write_string if column.dtype == pl.String else sheet.write
            for row, value in enumerate(column, 1):
                if value is not None:
                    write(row, i, value, look)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, top.height, top.width - 1)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.repeat_rows(0)
    path.write_bytes(packed.getvalue())
