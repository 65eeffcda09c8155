"""A backup is a store of its own in an SQLite file, whatever kind of store it was taken from."""

import os
import shutil
import sqlite3
from collections.abc import Generator
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sql

from readmit.care.store import Database, StoreError, audit, file_of, lock_on, put_in_place
from readmit.care.store.migrations import format_of, id_of_format_1, migrate
from readmit.care.store.tables import METADATA, about, users
from readmit.core.clock import now
from readmit.core.errors import InputError
from readmit.ingest.parsing.urls import SQLITE
from readmit.runtime.outputs import new_file

SUFFIXES = (".sqlite", ".db")
EARLIER_TABLES = ("readmit_claims",)
ROWS_AT_ONCE = 10_000


def back_up(store: Database, out: Path) -> None:
    """Copy the store as it stood at one moment, while others go on using it. An earlier format is not upgraded."""
    if store.file == out.expanduser().resolve():
        raise InputError(f"{out} is the store itself. Name another file.")
    with new_file(out, SUFFIXES) as path:
        with store.using() as connection:
            format = format_of(connection, store.name)
        with closing(Database(SQLITE + str(out))) as earlier:
            if out.exists() and _id_of(earlier) not in (None, _id_of(store)):
                raise InputError(f"{out} is a backup of another store, which may be lost. Restore it, or move it away.")
        # A store that cannot take this entry is the one that needs a backup most.
        with suppress(StoreError), store.using() as connection:
            audit.record_command(connection, "took a backup")
        if store.file:
            _copy_file(store.file, path)
        else:
            path.touch(mode=0o600)
            with closing(Database(SQLITE + str(path))) as backup, backup.changing() as target:
                migrate(target, backup.name, may_create=True, up_to=format)
                _copy_tables(store.frozen(), target)
        _check_integrity(path, "The store is damaged, so no backup was written")
        _flush(path)


def restore(backup: Path, url: str) -> None:
    """Fill a store that holds nothing from a backup. No call, and no entry of the audit trail, is ever overwritten."""
    if file := file_of(url):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(dir=file.parent if file else None) as folder:
        copy = Path(folder, "backup.sqlite")
        copy.touch(mode=0o600)
        shutil.copyfile(backup, copy)
        _check_integrity(copy, f"{backup} is damaged, or is no backup")
        with closing(Database(SQLITE + str(copy))) as source:
            with source.changing() as connection:
                migrate(connection, str(backup), may_create=False)
                audit.record_command(connection, "restored the store from a backup")
                connection.execute(users.update().values(added=now()))  # That ends every session.
            if file:
                _flush(copy)
                with lock_on(file):
                    put_in_place(copy, file)
            else:
                _fill_database(source, url)


def _fill_database(source: Database, url: str) -> None:
    with closing(Database(url)) as store, store.changing() as target:
        if sql.inspect(target).has_table(about.name):
            raise InputError(f"{store.name} holds a store, which is never overwritten. Name an empty database.")
        METADATA.create_all(target)
        _copy_tables(source.using(), target)
        for table in METADATA.sorted_tables:
            id = table.autoincrement_column
            if id is not None:  # Its sequence must go on from the last row that was copied.
                sequence = sql.func.pg_get_serial_sequence(table.name, id.name)
                target.execute(sql.select(sql.func.setval(sequence, sql.func.max(id))))


def _copy_file(file: Path, out: Path) -> None:
    """Copy an SQLite store. Pages wait meanwhile, for about a second for each gigabyte."""
    try:
        with closing(sqlite3.connect(file)) as source, closing(sqlite3.connect(out)) as target:
            source.backup(target)
    except sqlite3.Error as error:
        raise StoreError(f"The store could not be copied: {error}.", "Check the free space on the disk.") from None


def _contents(transaction: AbstractContextManager[sql.Connection]) -> Generator[tuple[str, list[dict]], None, None]:
    """Yield each table's name with a batch of its rows. The tables are read as they are, so any format will do."""
    with transaction as connection:
        present = set(sql.inspect(connection).get_table_names())
        for name in sorted(present & {*METADATA.tables, *EARLIER_TABLES}):
            table = sql.Table(name, sql.MetaData(), autoload_with=connection)
            rows = connection.execute(sql.select(table), execution_options={"yield_per": ROWS_AT_ONCE})
            for batch in rows.mappings().partitions():
                yield name, [dict(row) for row in batch]


def _copy_tables(source: AbstractContextManager[sql.Connection], target: sql.Connection) -> None:
    target.execute(about.delete())
    described = sql.MetaData()
    with closing(_contents(source)) as parts:
        for name, rows in parts:
            target.execute(sql.Table(name, described, autoload_with=target).insert(), rows)


def _id_of(store: Database) -> str | None:
    with store.using() as connection:
        is_of_format_1 = format_of(connection, store.name) == 1
        return id_of_format_1(connection) if is_of_format_1 else connection.scalar(sql.select(about.c.id))


def _check_integrity(file: Path, problem: str) -> None:
    try:
        with closing(sqlite3.connect(file)) as connection:
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            (pages,) = connection.execute("PRAGMA page_count").fetchone()
            (page_size,) = connection.execute("PRAGMA page_size").fetchone()
            size = pages * page_size
    except sqlite3.Error:
        verdict, size = "unreadable", 0
    if verdict != "ok" or not 0 < size <= file.stat().st_size:  # SQLite itself reads a cut last page as zeros.
        raise InputError(f"{problem}. Use an earlier backup.")


def _flush(file: Path) -> None:
    with file.open("r+b") as opened:
        os.fsync(opened.fileno())
