"""Tables that are too long for memory, kept in private files. The files are deleted along with their owner."""

import io
import math
import shutil
import tempfile
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import polars as pl

from readmit.core.threads import BackgroundJobs
from readmit.core.values import encoded

MOST_ROWS_IN_MEMORY = 4_000_000
"""The most rows that stay in memory. A shard has about as many."""
ROW_GROUP = 2**15


class SortedFiles(NamedTuple):
    """Files that are each sorted by patient, so that a filter on a range of ids skips most of each."""

    paths: list[Path]
    rows: int


class Spill:
    """The files of a table of events or measurements, which can be read one range of patients at a time."""

    def __init__(self, inside: Path | None) -> None:
        self._inside = inside
        self.files: list[Path] = []
        self.rows = 0

    @cached_property
    def folder(self) -> Path:
        return _private_folder(self, self._inside)

    @property
    def shards(self) -> int:
        """The number of ranges of patients that it takes for each to fit in memory."""
        return math.ceil(self.rows / MOST_ROWS_IN_MEMORY)

    def add(self, written: SortedFiles) -> None:
        self.files += written.paths
        self.rows += written.rows

    def table_with(self, batches: Iterable[pl.DataFrame]) -> pl.LazyFrame | None:
        """Returns these batches, and any files that were added, as one table. A short one stays in memory."""
        remaining = iter(batches)
        held: deque[pl.DataFrame] = deque()
        while _rows(held) <= MOST_ROWS_IN_MEMORY and (batch := next(remaining, None)) is not None:
            held.append(batch)
        if _rows(held) <= MOST_ROWS_IN_MEMORY and not self.files:
            return pl.concat(held).lazy() if held else None
        released_in_turn = (held.popleft() for _ in range(len(held)))
        self.add(write_sorted(chain(released_in_turn, remaining), self.folder))
        return pl.scan_parquet(self.files, glob=False)


class SpilledParts:
    """The parts of a table, in the order in which they were added. The first few stay in memory."""

    def __init__(self, inside: Path | None) -> None:
        self._inside = inside
        self._parts: list[pl.LazyFrame] = []
        self._writer = BackgroundJobs()
        self.rows = 0

    def add(self, part: pl.DataFrame) -> None:
        self.rows += part.height
        if self.is_in_memory:
            self._parts.append(part.lazy())
        else:
            file = self._folder / f"{len(self._parts)}.parquet"
            self._writer.start(partial(_write, part, file))
            self._parts.append(pl.scan_parquet(file, glob=False))

    @property
    def is_in_memory(self) -> bool:
        return self.rows <= MOST_ROWS_IN_MEMORY // 8

    def parts(self) -> list[pl.LazyFrame]:
        """Returns the parts, which can be read for as long as this object is kept."""
        self._writer.finish()
        return self._parts

    @cached_property
    def _folder(self) -> Path:
        return _private_folder(self, self._inside)


def write_sorted(batches: Iterable[pl.DataFrame], folder: Path) -> SortedFiles:
    """Writes the batches to a few large files in the folder, each sorted by patient."""

    def write(batch: pl.DataFrame, file: Path) -> None:
        _write(_sorted_by_patient(batch), file, ROW_GROUP)

    paths, rows, writer = [], 0, BackgroundJobs()
    for batch in _in_large_batches(batches):
        file = folder / f"{uuid4().hex}.parquet"
        writer.start(partial(write, batch, file))
        paths.append(file)
        rows += batch.height
    writer.finish()
    return SortedFiles(paths, rows)


def _in_large_batches(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Joins small batches, since each shard has to open every file."""
    held = []
    for batch in batches:
        held.append(batch)
        if _rows(held) >= MOST_ROWS_IN_MEMORY // 4:
            yield pl.concat(held)
            held = []
    if held:
        yield pl.concat(held)


def _sorted_by_patient(rows: pl.DataFrame) -> pl.DataFrame:
    """Sorts by the rank of each id among the distinct ones, which is quicker than sorting by text."""
    if rows["patient_id"].is_sorted():
        return rows
    ids, places = encoded(rows["patient_id"])
    rank = ids.rank("ordinal").gather(places)
    return rows[rank.arg_sort()]


def _rows(batches: Iterable[pl.DataFrame]) -> int:
    return sum(batch.height for batch in batches)


def _private_folder(owner: object, inside: Path | None) -> Path:
    """Makes a temporary folder that is deleted along with its owner."""
    folder = Path(tempfile.mkdtemp(prefix="readmit-", dir=inside))
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    return folder


def _write(rows: pl.DataFrame, file: Path, row_group_size: int | None = None) -> None:
    """Writes by way of memory, since Polars would report a full disk as a damaged file."""
    buffer = io.BytesIO()
    rows.write_parquet(buffer, compression="lz4", row_group_size=row_group_size)
    file.write_bytes(buffer.getbuffer())
