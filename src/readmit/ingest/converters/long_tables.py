"""Events and measurements, read a batch at a time. If a table has many files, workers read groups of them."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import polars as pl

from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.spill import SortedFiles, Spill, write_sorted
from readmit.ingest.converters.ids import check_ids_match
from readmit.ingest.parsing.table import FileGroup, Table
from readmit.runtime.workers import Workers


class Reader(Protocol):
    """It types each batch, and gathers what it finds along the way.

    Each worker gets an empty copy, which is then added.
    """

    def read(self, table: Table) -> pl.DataFrame: ...

    def empty_copy(self) -> Self: ...

    def add(self, other: Self) -> None: ...


class _WorkerResult(NamedTuple):
    """The files that a worker wrote, with its copies of the reader and the table, which hold what it found."""

    written: SortedFiles
    patient_ids: pl.Series
    reader: Reader
    table: Table


@dataclass(frozen=True)
class LongTables:
    """It reads tables of events or measurements, and checks that their patients are those of the `admissions`."""

    workers: Workers
    admitted: pl.Series
    admissions: Table

    def read(
        self, tables: Iterable[Table], reader: Reader, first: Iterable[pl.DataFrame] = ()
    ) -> tuple[pl.LazyFrame | None, Spill | None]:
        """Return the `first` rows and those of the tables as one, and their files if they are too many for memory."""
        spill = Spill(self.workers.folder)

        def batches() -> Iterator[pl.DataFrame]:
            yield from first
            for table in tables:
                yield from self._batches_of(table, reader, spill)

        rows = spill.table_with(batches())
        return rows, spill if spill.files else None

    def _batches_of(self, table: Table, reader: Reader, spill: Spill) -> Iterator[pl.DataFrame]:
        """Yield the typed batches that are read here. What the workers read goes straight to the `spill`."""
        # The first batch shows how the table is written, which the workers must know.
        yield _read_batch(table, reader)
        ids, template = [table.cells["patient_id"].unique()], table.without_rows()
        tasks = [
            self.workers.start(_read_in_worker, group, _stamps(group), template, reader.empty_copy(), spill.folder)
            for group in table.file_groups
        ]
        yield from _later_batches(table, reader, ids)
        for number, (group, task) in enumerate(zip(table.file_groups, tasks, strict=True), 1):
            result = task()
            if result and table.agrees_with(result.table):
                log.info("Reading %s %d/%d", table.name, number, len(tasks))
                spill.add(result.written)
                ids.append(result.patient_ids)
                reader.add(result.reader)
                table.add_findings(result.table)
            else:
                log.info("Reading %s %d/%d, without a worker", table.name, number, len(tasks))
                table.later = group.cells(table.log)
                yield from _later_batches(table, reader, ids)
        table.cells = table.cells.clear()
        check_ids_match(self.admitted, pl.concat(ids).unique(), table, self.admissions)


def _read_batch(table: Table, reader: Reader) -> pl.DataFrame:
    with table.naming_files_in_errors():
        return reader.read(table)


def _later_batches(table: Table, reader: Reader, ids: list[pl.Series]) -> Iterator[pl.DataFrame]:
    """Yield each later batch once it is typed, and add its patients to the `ids`."""
    for batch in table.later_batches():
        yield _read_batch(batch, reader)
        ids.append(batch.cells["patient_id"].unique())


def _stamps(group: FileGroup) -> list[tuple[int, float] | None]:
    """Return each file's size and time of change, or None for one that cannot be read."""
    return [(path.stat().st_size, path.stat().st_mtime) if os.access(path, os.R_OK) else None for path in group.paths]


def _read_in_worker(
    group: FileGroup, stamps: object, template: Table, reader: Reader, folder: Path
) -> _WorkerResult | None:
    """Read a group of files, and write their typed rows to the `folder`.

    It returns None if this machine lacks those very files, or if they have a fault. The command's own process then
    reads them, and judges the fault against the whole table.
    """
    if _stamps(group) != stamps:
        return None
    table, ids = template.without_rows(), list[pl.Series]()
    try:
        table.later = group.cells(table.log)
        written = write_sorted(_later_batches(table, reader, ids), folder)
    except InputError:
        return None
    table.cells, table.later = table.cells.clear(), ()
    return _WorkerResult(written, pl.concat(ids).unique(), reader, table)
