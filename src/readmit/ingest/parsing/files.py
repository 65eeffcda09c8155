"""Cells from CSV, Excel and Parquet files, under the row that holds the table's column names."""

import csv
import io
import zipfile
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import charset_normalizer
import fastexcel
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from readmit.core.errors import InputError, listed, nearest
from readmit.core.values import normalise_name

FILE, ROW = "__file", "__row"
SUFFIXES = (".csv", ".tsv", ".txt", ".dly", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet")

MAX_COLUMNS = 2_000
MAX_TABLE_BYTES = 8 * 2**30
MAX_WORKBOOK_BYTES = 2 * 2**30
HEADER_ROWS = 50
BATCH_ROWS = 2**20
SAMPLE_BYTES = 32 * 2**20


def table_files(folder: Path, deep: bool = False) -> list[Path]:
    """The files of a folder that can hold a table, without hidden files and Excel's lock files."""
    paths = folder.rglob("*") if deep else folder.iterdir()
    return sorted(
        path
        for path in paths
        if path.name.lower().endswith(SUFFIXES) and not path.name.startswith((".", "~$")) and path.is_file()
    )


def stem(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).stem


def read_cells(
    source: Path | Sequence[Path], known: Collection[str], sheet: str | None = None, only: bool = False
) -> pl.DataFrame:
    """A file, several, or a folder of them, as text (Parquet keeps its types), with each row's `FILE` and `ROW`.

    The header is the row with most of the `known` names. With `only`, other columns are not read.
    """
    parts, size = [], 0.0
    for file, part in _named_parts(source, known, sheet, only):
        size += part.estimated_size()
        _check_size(file, size, MAX_TABLE_BYTES)
        parts.append(part)
    return pl.concat(parts, how="diagonal_relaxed")


def read_batches(source: Path, known: Collection[str], sheet: str | None = None) -> Iterator[pl.DataFrame]:
    """`read_cells` for a table of any length. No batch but a whole table has under `BATCH_ROWS` rows."""
    held = pl.DataFrame()
    for _, part in _named_parts(source, known, sheet, only=False):
        held = pl.concat([held, part], how="diagonal_relaxed")
        while held.height >= 2 * BATCH_ROWS:
            yield held[:BATCH_ROWS]
            held = held[BATCH_ROWS:]
    yield held


def _named_parts(
    source: Path | Sequence[Path], known: Collection[str], sheet: str | None, only: bool
) -> Iterator[tuple[Path, pl.DataFrame]]:
    """With each column spelt as in the first file that has it."""
    keys = {normalise_name(name) for name in known}
    spelling: dict[str, str] = {}
    for file in _files(source) if isinstance(source, Path) else source:
        for part in _parts(file, keys, sheet, only):
            part.columns = [
                name if name == ROW else spelling.setdefault(normalise_name(name), name) for name in part.columns
            ]
            yield file, part.with_columns(pl.lit(file.name, pl.Categorical).alias(FILE))


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the name and the folder.")
    paths = table_files(path, deep=True) if path.is_dir() else [path]
    if not paths:
        raise InputError(f"{path} holds no table. Put files ending in {listed(SUFFIXES)} there.")
    return paths


def _parts(path: Path, known: set[str], sheet: str | None, only: bool) -> Iterator[pl.DataFrame]:
    name = path.name.lower()
    if not name.endswith(SUFFIXES):
        raise InputError(f"{path} is not a kind of file that readmit reads. Save it as {listed(SUFFIXES)}.")
    try:
        if name.endswith(".xlsx"):
            yield _workbook(path, known, sheet)
        elif name.endswith(".parquet"):
            yield from _parquet(path, known, only)
        else:
            yield from _text(path, known, only)
    except (pa.ArrowException, fastexcel.FastExcelError, zipfile.BadZipFile, csv.Error, UnicodeError, OSError) as error:
        cause = str(error).splitlines()[0][:200]
        raise InputError(f"{path} cannot be read: {cause}. Check that it opens, and save it again.") from None


def _text(path: Path, known: set[str], only: bool) -> Iterator[pl.DataFrame]:
    with pa.input_stream(path) as stream:
        sample = stream.read(SAMPLE_BYTES)
    if len(sample) == SAMPLE_BYTES:
        sample = sample[: sample.rfind(b"\n")]
    text = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV.")
    lines = list(islice(io.StringIO(str(text), newline=""), HEADER_ROWS))
    candidates = [
        (cells, separator, reader.line_num)
        for separator in ",;\t|"
        for reader in [csv.reader(lines, delimiter=separator)]
        for cells in reader
    ]
    if not candidates:
        raise InputError(f"{path} is empty. Export it again.")
    header, separator, above = max(candidates, key=lambda each: _fit(each[0], known))
    names = checked_names(path, header)

    footnotes: list[tuple[int, str]] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def odd_row(row: pyarrow.csv.InvalidRow) -> str:
        cells = next(csv.reader([row.text], delimiter=separator), [])
        if any(cell.strip() for cell in cells[1:]):
            ragged.append(row)
            return "error"
        footnotes.append((row.number, "".join(cells)))
        return "skip"

    wanted = [name for name in names if not only or normalise_name(name) in known] or names[:1]
    try:
        with pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(
                skip_rows=above, column_names=names, encoding=text.encoding, use_threads=False, block_size=2**24
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=odd_row
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), include_columns=wanted),
        ) as batches:
            read = 0
            for batch in batches:
                part = pl.DataFrame(batch)
                # A skipped line moves the row number of everything after it.
                position = pl.int_range(above + 1 + read, above + 1 + read + part.height, eager=True)
                shifts = pl.Series([number - i for i, (number, _) in enumerate(footnotes)], dtype=pl.Int64)
                part = part.with_columns((position + shifts.search_sorted(position, side="right")).alias(ROW))
                _check_quotes(path, part, separator, len(names))
                read += part.height
                yield part
    except pa.ArrowInvalid as error:
        if ragged:
            raise InputError(
                f"{path}, row {ragged[0].number} has {ragged[0].actual_columns} cells where the header has "
                f"{len(names)}. Look there for an unquoted '{separator}', a missing quote, a row cut short, "
                "or a second export pasted below the first."
            ) from None
        if len(lines) > above:
            raise error
    schema = dict.fromkeys(wanted, pl.String) | {ROW: pl.Int64}
    yield pl.from_dicts([{wanted[0]: words, ROW: number} for number, words in footnotes], schema=schema)


def _check_quotes(path: Path, part: pl.DataFrame, separator: str, width: int) -> None:
    """A quote that never closes turns the rows after it into one cell."""
    cell = pl.col(pl.String)
    broken = part.filter(pl.any_horizontal(cell.str.contains("\n", literal=True)))
    swallowed = cell.str.contains(rf"\n([^\n{separator}]*[{separator}]){{{min(width - 1, 100)}}}")
    if (rows := broken.filter(pl.any_horizontal(swallowed))[ROW]).len():
        raise InputError(f'{path}, row {rows[0]} opens a quote (") that runs over later rows. Close or remove it.')


def _workbook(path: Path, known: set[str], sheet: str | None) -> pl.DataFrame:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()), MAX_WORKBOOK_BYTES)
    book = fastexcel.read_excel(path)
    if sheet is not None and sheet not in book.sheet_names:
        raise InputError(f"{path} has no sheet '{sheet}'. {nearest(sheet, book.sheet_names)}")
    sheets = {}
    for name in book.sheet_names if sheet is None else [sheet]:
        # All text: guessing a type from the first rows would blank a later cell of another type.
        cells = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        top = [[cell or "" for cell in row] for row in cells.head(HEADER_ROWS).rows()]
        if top:
            header = max(top, key=lambda row: _fit(row, known))
            sheets[name] = (_fit(header, known)[0], header, top.index(header) + 1, cells)
    if not sheets:
        raise InputError(f"{path} is empty. Export it again.")
    most = max(matches for matches, *_ in sheets.values())
    best = [name for name in sheets if sheets[name][0] == most]
    if len(best) > 1:
        raise InputError(
            f"In {path}, the sheets {listed(best)} could each be the table. Name one with `sheet` in study.toml, "
            "or save each as a file of its own in one folder."
        )
    _, header, above, cells = sheets[best[0]]
    cells.columns = checked_names(path, header)
    return cells[above:].with_columns(pl.int_range(above + 1, cells.height + 1).alias(ROW))


def _parquet(path: Path, known: set[str], only: bool) -> Iterator[pl.DataFrame]:
    with pyarrow.parquet.ParquetFile(path) as file:
        header = file.schema_arrow.names
        names = {
            old: new
            for old, new in zip(header, checked_names(path, header), strict=True)
            if not only or normalise_name(new) in known
        }
        yield (
            pl.DataFrame(file.schema_arrow.empty_table())
            .select(*names)
            .rename(names)
            .with_columns(pl.Series(ROW, [], pl.Int64))
        )
        read = 0
        for batch in file.iter_batches(BATCH_ROWS, columns=list(names)):
            rows = pl.int_range(read + 1, read + 1 + len(batch), eager=True)
            yield pl.DataFrame(batch).rename(names).with_columns(rows.alias(ROW))
            read += len(batch)


def _fit(cells: Sequence[str], known: set[str]) -> tuple[int, int]:
    return len({normalise_name(cell) for cell in cells[:MAX_COLUMNS]} & known), sum(
        bool(cell.strip()) for cell in cells
    )


def checked_names(path: Path | str, header: Sequence[str]) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}. Leave some out.")
    # Leading underscores go, as they mark the columns that readmit adds.
    names = [" ".join(cell.strip("\ufeff").split()).lstrip("_") or f"unnamed {i}" for i, cell in enumerate(header, 1)]
    seen: dict[str, str] = {}
    for i, name in enumerate(names):
        if normalise_name(name) in seen:
            raise InputError(f"{path} has two columns named '{seen[normalise_name(name)]}' and '{name}'. Rename one.")
        seen[normalise_name(name)] = name
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            names[i] = f"'{name}'"  # Polars would take it for a pattern.
    return names


def _check_size(path: Path, size: float, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{path} unpacks to more than the limit of {limit / 2**30:g} GiB. "
            "Leave out columns or years that the study does not need."
        )
