"""Refusing a workbook that would not fit in memory. The reader makes room for a sheet's whole grid, however empty."""

import re
import zipfile
from pathlib import Path
from typing import IO

from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from readmit.core.errors import InputError

MAX_WORKBOOK_BYTES = 2 * 2**30
SMALL_GRID, LEAST_FILLED = 20_000_000, 0.05
EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+\d+)"')
FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>]*(?<!/)><(?!/)')


def check_workbook(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{path} unpacks to more than the limit of {MAX_WORKBOOK_BYTES / 2**30:g} GiB. Save it as CSV."
            )
        for name in (name for name in archive.namelist() if "worksheets/" in name and name.endswith(".xml")):
            with archive.open(name) as sheet:
                stated = EXTENT.search(sheet.read(4096))
                # Excel's own extent counts empty cells that have a colour, and some programs always state A1.
                if stated and 1 < _grid(*xl_cell_to_rowcol(stated[1].decode())) <= SMALL_GRID:
                    continue
                sheet.seek(0)
                last_row, last_column, filled = _filled_extent(sheet)
            if _grid(last_row, last_column) > max(SMALL_GRID, filled / LEAST_FILLED):
                raise InputError(
                    f"In {path}, a sheet reaches to {xl_rowcol_to_cell(last_row, last_column)} but is nearly empty. "
                    "Delete the stray cell there (Ctrl+End goes to it), and save the workbook again."
                )


def _grid(last_row: int, last_column: int) -> int:
    return (last_row + 1) * (last_column + 1)


def _filled_extent(sheet: IO[bytes]) -> tuple[int, int, int]:
    """The last row and column that hold a value, counted from 0, and the number of cells that do."""
    last_row, columns, filled, tail = 1, {b"A"}, 0, b""
    while block := sheet.read(2**24):
        cells, tail = FILLED_CELL.findall(tail + block), block[-200:]
        columns.update(column for column, _ in cells)
        last_row = max(last_row, *(int(row) for _, row in cells[-1:]), 1)
        filled += len(cells)
    return last_row - 1, max(xl_cell_to_rowcol(f"{column.decode()}1")[1] for column in columns), filled
