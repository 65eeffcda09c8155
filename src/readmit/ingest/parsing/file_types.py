"""The cells of one CSV, Excel or Parquet file, under the row that holds its column names.

Each reader takes the `known` names, as `normalise_name` spells them, which help to find that row.
"""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

import charset_normalizer
import fastexcel
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from readmit.core.errors import InputError, listed, nearest
from readmit.core.values import normalise_name
from readmit.ingest.parsing.parts import BATCH_ROWS, MAX_COLUMNS, ROW, checked_names, with_plain_types

WIDE_DIGITS = "０１２３４５６７８９"
HEADER_ROWS = 50
BLOCK_BYTES = 4 * 2**20
A_DATE = re.compile(r"\s*(\d{1,4}([-/.])\d\d?\2\d{2,4}\b.*|(19|20)\d\d[01]\d[0-3]\d)\s*")
NO_NAME = re.compile(r"\W*\d[\W\d]*|.*\d{5}.*|\s*\d+\W\w+\W\d+.*")
"""A number, a long id or a date is a value, and hardly the name of a column."""

MAX_WORKBOOK_BYTES = 2 * 2**30
SMALL_GRID, LEAST_FILLED = 20_000_000, 0.05
"""A sheet with more cells than `SMALL_GRID` must have at least the share `LEAST_FILLED` of them filled."""
EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+\d+)"')
FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>]*(?<!/)><(?!/)')


class _TextLayout(NamedTuple):
    """How a text file is written. `header_end` is the number of lines up to the end of its header."""

    encoding: str
    separator: str
    names: list[str]
    header_end: int
    has_rows: bool


@dataclass
class _OddRows:
    """Arrow's handler for rows with the wrong number of cells. A footnote has only a first cell, and is no error."""

    separator: str
    footnotes: list[tuple[int, str]] = field(default_factory=list)
    ragged: list[pyarrow.csv.InvalidRow] = field(default_factory=list)

    def __call__(self, row: pyarrow.csv.InvalidRow) -> str:
        cells = next(csv.reader([row.text], delimiter=self.separator), [])
        if any(cell.strip() for cell in cells[1:]):
            self.ragged.append(row)
            return "error"
        self.footnotes.append((row.number, "".join(cells)))
        return "skip"

    def row_numbers(self, first: int, count: int) -> pl.Series:
        """Number `count` rows from `first`. Each footnote that was skipped moves the rows after it down by one."""
        numbers = pl.int_range(first, first + count, eager=True)
        if places := [number - earlier for earlier, (number, _) in enumerate(self.footnotes)]:
            numbers += pl.Series(places, dtype=pl.Int64).search_sorted(numbers, side="right")
        return numbers.alias(ROW)


class _Sheet(NamedTuple):
    cells: pl.DataFrame
    header: list[str]
    header_end: int


def read_text(path: Path, known: set[str], only: bool) -> Iterator[pl.DataFrame]:
    """Yield the rows of a CSV file. The last part has its footnotes, each in the first column."""
    layout = _text_layout(path, known)
    wanted = [name for name in layout.names if not only or normalise_name(name) in known] or layout.names[:1]
    odd_rows, next_row = _OddRows(layout.separator), layout.header_end + 1
    try:
        with _open_csv(path, layout, wanted, odd_rows) as blocks:
            for block in blocks:
                unusual = [name for name, cells in zip(wanted, block.columns, strict=True) if not _is_plain(cells)]
                part = _with_plain_digits(pl.DataFrame(block), unusual)
                part = part.with_columns(odd_rows.row_numbers(next_row, part.height))
                if unusual:
                    _check_quotes(path, part.select(ROW, *unusual), layout.separator, len(layout.names))
                next_row += part.height
                yield part
    except pa.ArrowInvalid:
        if odd_rows.ragged:
            row = odd_rows.ragged[0]
            raise InputError(
                f"{path}, row {row.number} has {row.actual_columns} cells where the header has {len(layout.names)}. "
                f"Look there for an unquoted '{layout.separator}', a missing quote, a row cut short, "
                "or a second export pasted below the first."
            ) from None
        if layout.has_rows:  # Arrow also refuses a file that ends with its header.
            raise
    schema = dict.fromkeys(wanted, pl.String) | {ROW: pl.Int64}
    yield pl.from_dicts([{wanted[0]: text, ROW: number} for number, text in odd_rows.footnotes], schema=schema)


def _text_layout(path: Path, known: set[str]) -> _TextLayout:
    """Try each separator on the first lines, and take the row that is most like a header."""
    status = path.stat()
    encoding = _encoding(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    with io.TextIOWrapper(open_bytes(path), encoding, newline="") as text:
        lines = list(islice(iter(lambda: text.readline(BLOCK_BYTES), ""), HEADER_ROWS))
    if not lines:
        raise InputError(f"{path} is empty. Export it again.")
    lines[0] = lines[0].removeprefix("\ufeff")
    layouts = []
    for separator in ",;\t|":
        reader = csv.reader(lines, delimiter=separator)
        for cells in reader:
            layouts.append(_TextLayout(encoding, separator, cells, reader.line_num, len(lines) > reader.line_num))
    best = max(layouts, key=lambda layout: _likeness_to_a_header(layout.names, known))
    if _likeness_to_a_header(best.names, known) <= 0:  # No row is of names, so take the separator that splits most.
        best = max(layouts, key=lambda layout: len(layout.names))
    return best._replace(names=_names_in_header(path, best.names))


def _open_csv(path: Path, layout: _TextLayout, wanted: list[str], odd_rows: _OddRows) -> pyarrow.csv.CSVStreamingReader:
    block_bytes = min(max(2**17 * len(layout.names), 2**21), 2**24)  # Arrow reads many ahead, and a wide row must fit.
    reading = pyarrow.csv.ReadOptions(
        skip_rows=layout.header_end,
        column_names=layout.names,
        encoding=layout.encoding,
        use_threads=False,
        block_size=block_bytes,
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=layout.separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=odd_rows
    )
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(layout.names, pa.string()), include_columns=wanted)
    return pyarrow.csv.open_csv(open_bytes(path), reading, parsing, as_text)


@lru_cache(2**12)
def _encoding(path: Path, version: object) -> str:
    """Find the encoding from the first block that is not plain ASCII. That may be far down, so the answer is kept for
    each `version` of the file.
    """
    with open_bytes(path) as stream:
        blocks = iter(lambda: stream.read(BLOCK_BYTES), b"")
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
    if len(sample) == BLOCK_BYTES and b"\0" not in sample:  # It may end within a character.
        sample = sample.rstrip(bytes(range(128, 256)))
    text = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV.")
    return text.encoding


def _is_plain(cells: pa.StringArray) -> bool:
    """Return whether every cell is ASCII on one line. As a signed byte, any other character is at most a line break."""
    text = cells.buffers()[2]
    return text is None or np.frombuffer(text, np.int8).min(initial=127) > ord("\n")


def _with_plain_digits(part: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """Replace the digits of full width that East Asian keyboards type."""
    wide = [name for name in columns if part[name].str.contains(f"[{WIDE_DIGITS}]").any()]
    plain = pl.col(wide).str.replace_many(list(f"{WIDE_DIGITS}．"), list("0123456789."))
    return part.with_columns(plain) if wide else part


def _check_quotes(path: Path, part: pl.DataFrame, separator: str, width: int) -> None:
    """Raise `InputError` if a quote that never closes has turned the rows after it into one cell."""
    cell = pl.col(pl.String)
    broken = part.filter(pl.any_horizontal(cell.str.contains("\n", literal=True)))
    swallowed = cell.str.contains(rf"\n([^\n{separator}]*[{separator}]){{{min(width - 1, 100)}}}")
    if (rows := broken.filter(pl.any_horizontal(swallowed))[ROW]).len():
        raise InputError(f'{path}, row {rows[0]} opens a quote (") that runs over later rows. Close or remove it.')


def read_workbook(path: Path, known: set[str], wanted: list[str]) -> Iterator[tuple[str | None, pl.DataFrame]]:
    """Yield the `wanted` sheets with their names, or else the one whose header fits best."""
    sheets = {}
    for name, cells in workbook_cells(path, wanted):
        if top := [[cell or "" for cell in row] for row in cells.head(HEADER_ROWS).rows()]:
            header = max(top, key=lambda row: _likeness_to_a_header(row, known))
            sheets[name] = _Sheet(cells, header, top.index(header) + 1)
    if not sheets:
        raise InputError(f"{path} is empty. Export it again.")
    matches = {name: _known_among(sheet.header, known) for name, sheet in sheets.items()}
    chosen = [name for name in sheets if wanted or matches[name] == max(matches.values())]
    if len(chosen) > 1 and not wanted:
        raise InputError(
            f"In {path}, the sheets {listed(chosen)} could each be the table. "
            f'Name one in study.toml, as in sheet = "{chosen[0]}", or list all that belong to it.'
        )
    for name in chosen:
        cells, header, header_end = sheets[name]
        cells.columns = _names_in_header(path, header)
        rows = cells[header_end:].with_columns(pl.int_range(header_end + 1, cells.height + 1).alias(ROW))
        yield name if len(sheets_of(path)) > 1 else None, rows


def workbook_cells(path: Path, wanted: Sequence[str] = ()) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield each sheet's cells as text. To guess a type from the first rows would blank a later cell of another."""
    try:
        _check_workbook(path)
        book = fastexcel.read_excel(path)
        for name in set(wanted) - set(book.sheet_names):
            raise InputError(f"{path} has no sheet '{name}'. {nearest(name, book.sheet_names)}")
        for name in wanted or book.sheet_names:
            yield name, book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise unreadable(path, error) from None


def sheets_of(path: Path) -> list[str | None]:
    """Return a workbook's sheets, if it has several. Any other file is one table, whose sheet is None."""
    try:
        names = fastexcel.read_excel(path).sheet_names if path.suffix.lower() == ".xlsx" else []
    except fastexcel.FastExcelError:  # Reading its cells says what is wrong with it.
        names = []
    return [*names] if len(names) > 1 else [None]


def _check_workbook(path: Path) -> None:
    """Refuse a workbook that would not fit in memory. The reader makes room for a sheet's whole grid, however empty."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{path} unpacks to more than the limit of {MAX_WORKBOOK_BYTES / 2**30:g} GiB. Save it as CSV."
            )
        sheets = [name for name in archive.namelist() if "worksheets/" in name and name.endswith(".xml")]
        for name in sheets:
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
    """Return the last row and column that hold a value, counted from 0, and the number of cells that do."""
    last_row, columns, filled, tail = 1, {b"A"}, 0, b""
    while block := sheet.read(2**24):
        cells, tail = FILLED_CELL.findall(tail + block), block[-200:]
        columns.update(column for column, _ in cells)
        last_row = max(last_row, *(int(row) for _, row in cells[-1:]), 1)
        filled += len(cells)
    return last_row - 1, max(xl_cell_to_rowcol(f"{column.decode()}1")[1] for column in columns), filled


def read_parquet(path: Path, known: set[str], only: bool) -> Iterator[pl.DataFrame]:
    """Yield the rows of a Parquet file. The first part is empty, so that the columns are known at little cost."""
    with pyarrow.parquet.ParquetFile(path) as file:
        header = file.schema_arrow.names
        names = dict(zip(header, checked_names(path, header), strict=True))
        if only:
            names = {old: new for old, new in names.items() if normalise_name(new) in known}
        empty = pl.Schema(file.schema_arrow).to_frame().select(*names)
        next_row = 1
        for rows in chain([empty], map(pl.DataFrame, file.iter_batches(BATCH_ROWS, columns=list(names)))):
            numbers = pl.int_range(next_row, next_row + rows.height, eager=True).alias(ROW)
            yield with_plain_types(rows).rename(names).with_columns(numbers)
            next_row += rows.height


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None)


def unreadable(path: Path, error: Exception) -> InputError:
    cause = str(error).splitlines()[0][:200]
    return InputError(f"{path} cannot be read: {cause}. Check that it opens, and save it again.")


def _likeness_to_a_header(cells: Sequence[str], known: set[str]) -> int:
    """Score a row: each name counts for it, a known name twice, and each value against it."""
    filled = [cell[:200] for cell in cells[:MAX_COLUMNS] if cell.strip()]
    values = sum(bool(NO_NAME.fullmatch(cell)) for cell in filled)
    return len(filled) - 2 * values + _known_among(filled, known)


def _known_among(cells: Sequence[str], known: set[str]) -> int:
    return len({normalise_name(cell) for cell in cells[:MAX_COLUMNS]} & known)


def _names_in_header(path: Path, header: Sequence[str]) -> list[str]:
    """Return the column names.

    They reach the report and the saved model, so a patient's row must never pass for them.
    """
    if any(A_DATE.fullmatch(cell[:200]) for cell in header):
        raise InputError(f"{path} has no header: its rows of values begin without a row of names. Add one.")
    return checked_names(path, header)
