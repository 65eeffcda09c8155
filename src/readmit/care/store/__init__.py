"""The store: an SQLite file or a PostgreSQL database. What a transaction has committed is on disk."""

import os
import sqlite3
import threading
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sql
from filelock import BaseFileLock, FileLock

from readmit.care.store.migrations import NAME_OR_RESTORE, migrate
from readmit.care.store.tables import METADATA, about
from readmit.core.errors import InputError
from readmit.ingest.parsing import database, urls
from readmit.ingest.parsing.urls import SQLITE

WAIT_SECONDS = 5
MOST_IDS = 10_000
ADVISORY_LOCK = 0x7265_6164
"""The number of the lock that a writer takes in PostgreSQL."""
NO_SUCH_TABLE = "42P01"
"""PostgreSQL's code for that error."""
SMALLEST_PAGE = 512
"""In bytes. A shorter file holds nothing of a store."""
PASSWORD_VARIABLE = "READMIT_STORE_PASSWORD"
POSTGRESQL_SETTINGS = f"""SELECT
    set_config('lock_timeout', coalesce(nullif(current_setting('lock_timeout'), '0'), '{WAIT_SECONDS}s'), true),
    set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true),
    set_config('DateStyle', 'ISO', true)"""
"""The settings of each transaction. A hospital's own limit on waiting, or stricter kind of commit, is kept."""


class StoreError(InputError):
    """The store cannot be used just now. The message holds no patient's data."""


class Database:
    """Transactions on the file or database where a store is, or is to be. It is not checked or upgraded."""

    def __init__(self, url: str) -> None:
        self.file = file_of(url)
        self.name = name_of(url)
        self._one_at_a_time = threading.Lock()
        self._id: str | None = None
        self.why_not_to_use = ""  # While this is set, every transaction fails with it.
        self.engine = _sqlite(self.file) if self.file else _postgresql(url)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def using(self) -> Iterator[sql.Connection]:
        """Begin a transaction that reads, or only adds to the audit trail."""
        with self._transaction(exclusive=self.file is not None) as connection:
            yield connection

    @contextmanager
    def changing(self) -> Iterator[sql.Connection]:
        """Begin a transaction during which nobody else changes anything, in any process."""
        with self._transaction(exclusive=True) as connection:
            yield connection

    @contextmanager
    def frozen(self) -> Iterator[sql.Connection]:
        """Begin a transaction that reads a database on a server as of one moment, and holds nobody up."""
        with self._transaction(exclusive=False, isolation_level="REPEATABLE READ") as connection:
            yield connection

    @contextmanager
    def _transaction(self, exclusive: bool, **options: str) -> Iterator[sql.Connection]:
        if self.why_not_to_use:
            raise StoreError(self.why_not_to_use)
        # Threads queue here, since SQLite would make each sleep and try again.
        if exclusive and not self._one_at_a_time.acquire(timeout=2 * WAIT_SECONDS):
            raise StoreError("The store is busy.")
        try:
            if self.file and not self.file.is_file():
                raise StoreError("The store's file is gone.", f"Put {self.file} back, or use `readmit store restore`.")
            with self.engine.connect().execution_options(**options) as connection, connection.begin():
                connection.exec_driver_sql("BEGIN IMMEDIATE" if self.file else POSTGRESQL_SETTINGS)
                if exclusive and not self.file:
                    connection.execute(sql.select(sql.func.pg_advisory_xact_lock(ADVISORY_LOCK)))
                if self._id:
                    self._check_identity(connection)
                yield connection
        except sql.exc.SQLAlchemyError as error:
            # The first line gives the cause. Later ones, and SQLAlchemy's own text, can quote a row.
            message = str(getattr(error, "orig", type(error).__name__))
            cause = message.partition("\n")[0][:200].rstrip(".")
            raise StoreError(f"The store cannot be used: {cause}.", f"Check {self.name}.") from None
        finally:
            if exclusive:
                self._one_at_a_time.release()

    def _check_identity(self, connection: sql.Connection) -> None:
        """Raise `StoreError` unless this is still the store that was opened."""
        try:
            id = connection.scalar(sql.select(about.c.id))
        except sql.exc.DBAPIError as error:
            if "no such table" in str(error.orig) or getattr(error.orig, "sqlstate", None) == NO_SUCH_TABLE:
                raise StoreError("The store has been emptied.", "Use `readmit store restore`.") from None
            raise
        if id != self._id:
            raise StoreError(
                "Another store has taken the place of this one.",
                "Move it away and use `readmit store restore`, or restart the server to go on with it.",
            )


class Store(Database):
    """An open store, upgraded to the current format. It stops working if another store takes its place."""

    def __init__(self, url: str, may_create: bool = True) -> None:
        super().__init__(url)
        try:
            self.is_new = bool(self.file and may_create and _create(self.file))
            if self.file and not self.file.exists():
                raise InputError(f"There is no store {self.name}. {NAME_OR_RESTORE}")
            with self.changing() as connection:
                if self.file and not sql.inspect(connection).get_table_names():
                    raise StoreError(
                        "The store's file has been emptied.",
                        f"Use `readmit store restore`. To start without its calls and users, delete {self.file}.",
                    )
                self.is_new |= migrate(connection, self.name, may_create and not self.file)
                self._id = connection.scalar(sql.select(about.c.id))
        except BaseException:
            self.close()
            raise

    def require_kind_of_records(self, simulated: bool) -> None:
        """Refuse to mix simulated and real records. The first records that use a store decide which it is for."""
        with self.changing() as connection:
            connection.execute(about.update().where(about.c.simulated.is_(None)).values(simulated=simulated))
            if connection.scalar(sql.select(about.c.simulated)) != simulated:
                theirs, ours = ("real", "simulated") if simulated else ("simulated", "real")
                raise InputError(f"{self.name} is for {theirs} records, and these are {ours}. Name another store.")

    def check(self) -> None:
        """Raise `StoreError` unless each table can be read and added to. Nothing is changed."""
        with self.using() as connection:
            increase_revision(connection)
            for table in METADATA.sorted_tables:
                connection.execute(sql.select(table).limit(1))
                connection.execute(table.insert().from_select(table.c.keys(), sql.select(table).where(sql.false())))
            connection.rollback()


def rows_for_patients(connection: sql.Connection, query: sql.Select, patient_ids: Collection[str]) -> Iterator[sql.Row]:
    """Yield the query's rows for these patients, in batches, since a statement can name only so many."""
    ids, column = list(patient_ids), query.selected_columns.patient_id
    for start in range(0, len(ids), MOST_IDS):
        yield from connection.execute(query.where(column.in_(ids[start : start + MOST_IDS]))).all()


def increase_revision(connection: sql.Connection) -> None:
    """Tell every running server that what it has read of the store is out of date."""
    connection.execute(about.update().values(revision=about.c.revision + 1))


def revision_of(connection: sql.Connection) -> int:
    return connection.scalar(sql.select(about.c.revision)) or 0


def kept_from(connection: sql.Connection) -> date:
    """Return the day of the earliest discharge that pruning has kept."""
    return connection.scalar(sql.select(about.c.kept_from)) or date.min


def file_of(url: str) -> Path | None:
    """Return the path of an SQLite store, or None for a database on a server."""
    if not url.startswith((SQLITE, "postgres")) or "://" not in url:
        raise InputError("A store is named as in sqlite:///calls.sqlite or postgresql://user@host/database.")
    if not url.startswith(SQLITE):
        return None
    file = Path(url.removeprefix(SQLITE)).expanduser().resolve()
    if "?" in file.name and not file.exists():
        raise InputError(
            f"A store in SQLite takes no options, since readmit sets its own. Name {url.partition('?')[0]}."
        )
    return file


def name_of(url: str) -> str:
    """Return a store's URL without any password, and the same for each spelling of a file's path."""
    file = file_of(url)
    return SQLITE + file.as_posix() if file else urls.without_password(url)


def _create(file: Path) -> bool:
    """Make the store's file if there is none, and say whether this call made it.

    The file appears whole, so an empty one has always been emptied.
    """
    if file.exists():
        return False
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with lock_on(file), TemporaryDirectory(dir=file.parent, prefix=".") as folder:
        if file.exists():
            return False
        new = Path(folder, "new.sqlite")
        new.touch(mode=0o600)
        with closing(Database(SQLITE + str(new))) as empty, empty.changing() as connection:
            migrate(connection, empty.name, may_create=True)
        put_in_place(new, file)
    return True


def lock_on(file: Path) -> BaseFileLock:
    """Return the lock that is held by whoever puts a store at this path."""
    return FileLock(file.with_name(f".{file.name}.lock"))


def put_in_place(new: Path, file: Path) -> None:
    """Move a new store to its path, unless a store or its journal is there.

    SQLite would play a journal that a lost store left behind into the new one.
    """
    for each in (file, file.with_name(f"{file.name}-journal")):
        if each.exists() and each.stat().st_size >= SMALLEST_PAGE:
            raise InputError(f"{each} is not empty, and is never overwritten. Move it away, and try again.")
    new.replace(file)


def _sqlite(file: Path) -> sql.Engine:
    """Return an engine that opens the file anew for each transaction, as the file may have been replaced."""

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(f"{file.as_uri()}?mode=rw", WAIT_SECONDS, isolation_level=None, uri=True)
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA synchronous = EXTRA")  # Else a power cut can bring back the journal of a commit.
        return connection

    return sql.create_engine("sqlite://", creator=connect, poolclass=sql.NullPool)


def _postgresql(url: str) -> sql.Engine:
    """Return an engine that keeps nothing in its session, since a pooler may give each transaction another one.

    At a stricter level of isolation, a writer who has waited for the lock would not see what was written meanwhile.
    """
    options: dict[str, float | None] = {"prepare_threshold": None}
    if "connect_timeout=" not in url:
        options["connect_timeout"] = WAIT_SECONDS
    password = os.environ.get(PASSWORD_VARIABLE)
    return database.server_engine(
        url, database.POSTGRESQL, password, pool_pre_ping=True, connect_args=options, isolation_level="READ COMMITTED"
    )
