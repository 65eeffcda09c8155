"""The files of a table: finding them, matching their columns, and reading them as one."""

import csv
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from readmit.core.errors import InputError, listed
from readmit.core.settings import one_or_more
from readmit.core.values import normalise_name
from readmit.ingest.parsing.file_types import read_parquet, read_text, read_workbook, unreadable
from readmit.ingest.parsing.parts import FILE, ROW

SUFFIXES = (".csv", ".tsv", ".txt", ".dly", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet")

GROUP_BYTES = 64 * 2**20
"""The least size of a group of files that is worth giving to a worker."""

Known = Collection[str] | Mapping[str, str]
"""The names that mark a row as the header. A mapping also gives the standard column that each one names."""


class File(NamedTuple):
    """A file of a table. Its `name` is its path from the folder that holds the table."""

    name: str
    path: Path


def read_parts(
    paths: Sequence[Path], known: Known, sheets: str | list[str] | None = None, only: bool = False
) -> Iterator[pl.DataFrame]:
    """Read files, or folders of them, as one table. With `only`, columns that are not `known` are not read."""
    yield from TableReader(known, sheets, only).read(files_in(paths))


def first_rows(path: Path, known: Known, sheet: str | None = None) -> pl.DataFrame:
    return next(read_parts([path], known, sheet))


@dataclass
class TableReader:
    """It reads the files of one table. Each column gets the header that it has in the first file that has it."""

    known: Known
    sheets: str | list[str] | None = None
    only: bool = False
    _all_columns: pl.DataFrame = field(default_factory=pl.DataFrame)
    _headers: dict[str, str] = field(default_factory=dict)
    _first_file: tuple[str, dict[str, str]] | None = None

    def learn_columns(self, files: Sequence[File]) -> None:
        """Read each file's header, so that every later part has all the columns that any of the files has."""
        headers = [next(self.read([file])).clear() for file in files]
        self._all_columns = pl.concat(headers, how="diagonal_relaxed")

    def read(self, files: Sequence[File]) -> Iterator[pl.DataFrame]:
        keys = {normalise_name(name) for name in self.known}
        for name, path in files:
            for sheet, part in _parts_of_file(path, keys, one_or_more(self.sheets), self.only):
                yield self._matched(label(name, sheet), part)

    def _matched(self, place: str, part: pl.DataFrame) -> pl.DataFrame:
        """Give a file's part the table's headers, its `FILE`, and blanks for the columns that it lacks."""
        columns = _headers_by_meaning([name for name in part.columns if name != ROW], self.known)
        self._first_file = self._first_file or (place, columns)
        _check_columns_agree(*self._first_file, place, columns)
        renamed = {header: self._headers.setdefault(meaning, header) for meaning, header in columns.items()}
        part = part.rename(renamed).with_columns(pl.lit(place, pl.Categorical).alias(FILE))
        missing = [column for column in self._all_columns if column.name not in part]
        return part.with_columns(pl.lit(None, column.dtype).alias(column.name) for column in missing)


def files_in(paths: Sequence[Path]) -> list[File]:
    """Return the files at these paths. Where two have one name, each is named with its folders."""
    files = [file for path in paths for file in _files_at(path)]
    if len({file.name for file in files}) == len(files):
        return files
    above_all = os.path.commonpath([path.absolute().parent for path in paths])
    return [File(path.absolute().relative_to(above_all).as_posix(), path) for _, path in files]


def in_groups(files: Sequence[File]) -> list[list[File]]:
    """Cut the files, in their order, into groups of at least `GROUP_BYTES`."""
    sizes = [file.path.stat().st_size for file in files]
    groups, group_size, remaining = [list[File]()], 0, sum(sizes)
    for file, size in zip(files, sizes, strict=True):
        if min(group_size, remaining) >= GROUP_BYTES:
            groups.append([])
            group_size = 0
        groups[-1].append(file)
        group_size += size
        remaining -= size
    return groups


def table_files(folder: Path, deep: bool = False) -> list[Path]:
    """Return the files of a folder that can hold a table, without hidden files and Excel's lock files."""
    paths = folder.rglob("*") if deep else folder.iterdir()
    return sorted(
        path
        for path in paths
        if path.name.lower().endswith(SUFFIXES) and not path.name.startswith((".", "~$")) and path.is_file()
    )


def stem(path: Path) -> str:
    """Return a file's name in lower case, without its suffix and any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).stem


def label(file: str, sheet: str | None) -> str:
    """Return the name of a file or sheet, as `FILE` holds it."""
    return f"{file}, sheet {sheet}" if sheet else file


def name_of_files(paths: Sequence[Path]) -> str:
    """Return what messages call a table that is in these files."""
    return paths[0].name if len(paths) == 1 else f"{paths[0].name} and {len(paths) - 1} more"


def lacks_last_line_break(path: Path) -> bool:
    """Return whether it is a plain text file that ends within a line. In UTF-16, a line break is two bytes."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2, 0))
        return not file.read().rstrip(b"\0").endswith((b"\n", b"\r", b"\x1a"))


def _headers_by_meaning(headers: Sequence[str], known: Known) -> dict[str, str]:
    """Key each header by its standard column, if it alone names that, and otherwise by its own name."""
    standard = {normalise_name(name): column for name, column in known.items()} if isinstance(known, Mapping) else {}
    named = [standard.get(normalise_name(header)) for header in headers]
    return {
        f"={column}" if column and named.count(column) == 1 else normalise_name(header): header
        for header, column in zip(headers, named, strict=True)
    }


def _check_columns_agree(first: str, first_columns: dict[str, str], later: str, later_columns: dict[str, str]) -> None:
    """Allow a file to have fewer columns than the first, or more. If it has both, one was likely renamed."""

    def lacking(one: dict[str, str], other: dict[str, str]) -> list[str]:
        return [header for meaning, header in one.items() if meaning not in other and header not in other.values()]

    gone, new = lacking(first_columns, later_columns), lacking(later_columns, first_columns)
    if gone and new:
        raise InputError(
            f"{later} has no column '{gone[0]}', as {first} has, but has '{new[0]}'. "
            "Give each column one name in all the files of a table."
        )


def _files_at(path: Path) -> list[File]:
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the name and the folder.")
    paths = table_files(path, deep=True) if path.is_dir() else [path]
    if not paths:
        raise InputError(f"{path} holds no table. Put files ending in {listed(SUFFIXES)} there.")
    return [File(file.relative_to(path.parent).as_posix(), file) for file in paths]


def _parts_of_file(
    path: Path, known: set[str], sheets: list[str], only: bool
) -> Iterator[tuple[str | None, pl.DataFrame]]:
    """Yield each part of a file with its sheet, which is None unless it is one of several in a workbook."""
    name = path.name.lower()
    if not name.endswith(SUFFIXES):
        raise InputError(
            f"{path} is not a kind of file that readmit reads. Save it as {listed(SUFFIXES)}. "
            f"If it is an SQLite database, give it as sqlite:///{path.name}."
        )
    try:
        if name.endswith(".xlsx"):
            yield from read_workbook(path, known, sheets)
        else:
            read = read_parquet if name.endswith(".parquet") else read_text
            yield from ((None, part) for part in read(path, known, only))
    except (pa.ArrowException, csv.Error, UnicodeError, OSError) as error:
        raise unreadable(path, error) from None
