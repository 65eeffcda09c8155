"""Tables and queries from a database, in one transaction that only reads. No message holds the password."""

import os
import re
import sqlite3
import threading
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import polars as pl
import sqlalchemy as sql

from readmit.core.errors import InputError, listed, nearest
from readmit.ingest.parsing.parts import FILE, ROW, checked_names
from readmit.ingest.parsing.urls import SQLITE, split_off_secrets, without_password

PASSWORD_VARIABLE = "READMIT_DB_PASSWORD"
FETCH_ROWS = 50_000
SEPARATOR = "\x1f\x02"
"""What the database puts between the cells of a row when it joins them."""
MOST_JOINED = 200
"""A database allows only so long an expression, so a wider row is joined in several pieces."""
AS_TEXT = "coalesce(CAST({0} AS TEXT), '')"
POSTGRESQL_AS_TEXT: dict[object, str] = {
    # Integers, text, dates and times, decimals and UUIDs.
    **dict.fromkeys((20, 21, 23, 25, 1042, 1043, 1082, 1083, 1114, 1184, 1700, 2950), AS_TEXT),
    # Booleans.
    16: "CASE WHEN {0} THEN 'True' WHEN NOT {0} THEN 'False' ELSE '' END",
    # Double precision.
    701: "CASE WHEN {0} = trunc({0}) AND abs({0}) < 1e16 THEN CAST({0} AS BIGINT) || '.0' ELSE " + AS_TEXT + " END",
}
"""For the number of each type of column, the SQL that writes a cell as Python would write its value."""
SQLITE_AS_TEXT = """CASE typeof({0}) WHEN 'text' THEN {0} WHEN 'null' THEN ''
    WHEN 'real' THEN CASE WHEN instr(quote({0}), 'e+') AND abs({0}) < 1e16
        THEN printf('%!.20g', {0}) ELSE quote({0}) END
    ELSE quote({0}) END"""
"""A number keeps every digit, and gets an exponent only where Python would give it one."""
IS_ONE_SELECT = re.compile(r"(?is)(select|with)\b[^;]*")
QUOTED_STATEMENT = re.compile(r"(?m)^(LINE \d+:.*|\s*\^\s*)$")
"""The lines of an error in which PostgreSQL quotes the statement, which may be readmit's and not the user's."""


class Kind(NamedTuple):
    """A kind of database: its driver, the extra that installs that, its opening statements, and a hint for errors."""

    driver: str
    extra: str
    opening: tuple[str, ...] = ()
    hint: str = ""


POSTGRESQL = Kind(
    "postgresql+psycopg",
    "postgres",
    ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY", "SET LOCAL DateStyle = ISO"),
)
MYSQL = Kind("mysql+pymysql", "mysql", ("SET SESSION TRANSACTION READ ONLY", "START TRANSACTION READ ONLY"))
ORACLE = Kind(
    "oracle+oracledb",
    "oracle",
    ("SET TRANSACTION READ ONLY",),
    " In oracle://user@host/name, the name is a SID. For a service, write oracle://user@host?service_name=name.",
)
KINDS = {
    "sqlite": Kind("sqlite+pysqlite", "", ("BEGIN",)),  # Its driver would begin none for a SELECT.
    "postgresql": POSTGRESQL,
    "postgres": POSTGRESQL,
    "mysql": MYSQL,
    "mariadb": MYSQL,
    "mssql": Kind("mssql+pymssql", "mssql"),  # It has no read-only transaction, but this one is never committed.
    "oracle": ORACLE,
}
SQL_SERVER_SYNONYMS = sql.text("SELECT name FROM sys.synonyms WHERE schema_id = SCHEMA_ID(:schema)")


@contextmanager
def connect(url: str) -> Iterator["Database"]:
    """Open a database for reading. Any failure, then or later, becomes an `InputError` without the password."""
    kind = KINDS.get(re.split(r"[+:]", url)[0])
    if kind is None:
        raise InputError(f"A database is named as in postgresql://user@host/database, with one of {listed(KINDS)}.")
    secrets = _secrets(url)
    try:
        with _engine(url, kind).connect() as connection:
            for statement in kind.opening:
                connection.exec_driver_sql(statement)
            if connection.dialect.driver == "psycopg":
                _load_dates_as_text(connection)
            with closing(Database(connection)) as database:
                yield database
    except sql.exc.SQLAlchemyError as error:
        message = QUOTED_STATEMENT.sub("", str(getattr(error, "orig", error)))
        cause = " ".join(message.split())[:400]
        for secret in (*secrets, *map(unquote, secrets)):
            cause = cause.replace(secret, "***")
        raise InputError(
            f"{without_password(url)} cannot be read: {cause.rstrip('.')}. Check the address, the login and the query."
            + kind.hint
        ) from None


@dataclass(frozen=True)
class Database:
    """An open database. Read one table to its end before starting on the next, as some servers allow no more."""

    connection: sql.Connection
    _fetching: threading.Lock = field(default_factory=threading.Lock)

    def tables(self, schema: str | None = None) -> dict[str, sql.TableClause]:
        """Return the tables, views and synonyms of a schema, readable or not, by their names in lower case."""
        catalogue = sql.inspect(self.connection)
        schemas = catalogue.get_schema_names()
        if schema and schema not in schemas:
            schema = next((each for each in schemas if each.lower() == schema.lower()), None)
            if schema is None:
                return {}
        dialect = self.connection.dialect.name
        names = [*catalogue.get_table_names(schema, oracle_resolve_synonyms=True), *catalogue.get_view_names(schema)]
        if dialect in ("postgresql", "oracle"):
            names += catalogue.get_materialized_view_names(schema)
        if dialect == "mssql":
            names += self.connection.scalars(SQL_SERVER_SYNONYMS, {"schema": schema or catalogue.default_schema_name})
        return {name.lower(): sql.table(name, schema=schema) for name in sorted(names)}

    def find(self, name: str) -> sql.TableClause:
        """Return the table called "table" or "schema.table", in any letter case."""
        schema, _, table = name.rpartition(".")
        if table.lower() not in (tables := self.tables(schema or None)):
            raise InputError(f"The database has no table '{name}'. {nearest(table, tables)}")
        return tables[table.lower()]

    def read_table(
        self,
        table: sql.TableClause,
        only: Collection[str] | None = None,
        limit: int | None = None,
        first_among: Collection[int] | None = None,
    ) -> Iterator[pl.DataFrame]:
        """Read a table, or those of the columns in `only`, which are in lower case, that it has.

        With `first_among`, only the rows are read that have one of these numbers in the first of those columns.
        """
        select = sql.select(sql.text("*")).select_from(table)
        if only:
            with self.connection.execute(select.where(sql.false())) as empty:
                headers = {header.lower(): header for header in list(empty.keys())}
            columns: list[sql.ColumnClause[Any]] = [sql.column(headers[name]) for name in only if name in headers]
            if columns:
                select = select.with_only_columns(*columns)
                select = select.where(columns[0].in_(first_among)) if first_among else select
        select = select.limit(limit)
        if self._can_join_cells:
            as_written = select.compile(self.connection, compile_kwargs={"literal_binds": True})
            return self._under_the_lock(self._read_joined(table.name, str(as_written), has_parameters=True))
        result = self.connection.execute(select, execution_options={"stream_results": True})
        return self._under_the_lock(_read_values(table.name, result))

    def read_query(self, name: str, query: str) -> Iterator[pl.DataFrame]:
        query = query.strip().rstrip(";")
        if self._can_join_cells and IS_ONE_SELECT.fullmatch(query):
            return self._under_the_lock(self._read_joined(name, query))
        return self._under_the_lock(_read_values(name, self._streamed(query)))

    def close(self) -> None:
        with self._fetching:
            self.connection.close()

    def _under_the_lock(self, parts: Generator[pl.DataFrame, None, None]) -> Iterator[pl.DataFrame]:
        """Fetch each part under the lock. Another thread may be reading ahead when an error closes the connection."""
        with closing(parts):
            while True:
                with self._fetching:
                    part = next(parts, None)
                if part is None:
                    return
                yield part

    @property
    def _can_join_cells(self) -> bool:
        return self.connection.dialect.name in ("postgresql", "sqlite")

    def _read_joined(self, name: str, query: str, has_parameters: bool = False) -> Generator[pl.DataFrame, None, None]:
        """Have the database join each row's cells into one text for Polars to split. Python makes values slowly."""
        with self._streamed(f"SELECT * FROM ({query}\n) AS readmit_rows LIMIT 0", has_parameters) as empty:
            names = checked_names(name, _without_sqlite_suffixes(list(empty.keys())))
            types = [type_number for _, type_number, *_ in empty.cursor.description]
        is_sqlite = self.connection.dialect.name == "sqlite"
        as_text = [SQLITE_AS_TEXT if is_sqlite else POSTGRESQL_AS_TEXT.get(each) for each in types]
        if not all(as_text):
            yield from _read_values(name, self._streamed(query, has_parameters))
            return
        columns = [f"c{number}" for number in range(len(names))]
        cells = [str(how).format(column) for how, column in zip(as_text, columns, strict=True)]
        groups = (cells[start : start + MOST_JOINED] for start in range(0, len(cells), MOST_JOINED))
        texts = ", ".join(f" || '{SEPARATOR}' || ".join(group) for group in groups)
        joined = f"WITH readmit_rows ({', '.join(columns)}) AS ({query}\n) SELECT {texts} FROM readmit_rows"
        with self._streamed(joined, has_parameters) as result:
            lines = result.scalars() if len(cells) <= MOST_JOINED else map(SEPARATOR.join, result)
            yield from _numbered(name, (_split_cells(name, names, each) for each in _in_chunks(iter(lines))))

    def _streamed(self, query: str, has_parameters: bool = False) -> sql.CursorResult[Any]:
        """Run a query. In one that SQLAlchemy has compiled, a % is written as if it had parameters."""
        options = {"yield_per": FETCH_ROWS, "stream_results": True, "no_parameters": not has_parameters}
        return self.connection.exec_driver_sql(query, None, options)


def _without_sqlite_suffixes(names: list[str]) -> list[str]:
    """Undo the name `a:1` that SQLite gives to a subquery's second `a`, so that the repeat is refused."""
    stems = [re.sub(r":\d$", "", name) for name in names]
    return [stem if stem in names else name for stem, name in zip(stems, names, strict=True)]


def _read_values(name: str, result: sql.CursorResult[Any]) -> Generator[pl.DataFrame, None, None]:
    """Yield a result's rows as text, since one column of SQLite can hold values of every type."""

    def as_text(rows: list[Any]) -> pl.DataFrame:
        columns = zip(*rows, strict=True) if rows else [()] * len(names)
        texts = ([None if value is None else str(value) for value in column] for column in columns)
        return pl.DataFrame(dict(zip(names, texts, strict=True)), dict.fromkeys(names, pl.String))

    with result:
        names = checked_names(name, list(result.keys()))
        yield from _numbered(name, map(as_text, _in_chunks(iter(result))))


def _in_chunks(rows: Iterator[Any]) -> Iterator[list[Any]]:
    """Yield the rows in lists, which takes half the time of `fetchmany`.

    The last is empty, so that a table without rows still shows its columns.
    """
    while chunk := list(islice(rows, FETCH_ROWS)):
        yield chunk
    yield []


def _split_cells(name: str, names: list[str], lines: list[str]) -> pl.DataFrame:
    cells = pl.Series(lines, dtype=pl.String).str.splitn(SEPARATOR, len(names) + 1).struct.unnest()
    if cells.drop_in_place(cells.columns[-1]).count():
        raise InputError(f"In {name}, a cell holds control characters. Leave its column out, with a view or a query.")
    cells.columns = names
    return cells


def _numbered(name: str, parts: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    read = 0
    for part in parts:
        numbers = pl.int_range(read + 1, read + 1 + part.height, eager=True).alias(ROW)
        yield part.with_columns(numbers, pl.lit(name, pl.Categorical).alias(FILE))
        read += part.height


def _load_dates_as_text(connection: sql.Connection) -> None:
    """Keep psycopg from making Python's dates, which cannot hold PostgreSQL's `infinity`."""
    from psycopg.types.string import TextLoader

    driver: Any = connection.connection.driver_connection
    for name in ("date", "timestamp", "timestamptz"):
        driver.adapters.register_loader(name, TextLoader)


def _secrets(url: str) -> list[str]:
    """Return the passwords to hide. Raises `InputError` if the URL has one that would be misread."""
    secrets = split_off_secrets(url)[1]
    if any(re.search(r"[@/?#\s]|%(?![0-9A-Fa-f]{2})", secret) for secret in secrets):
        raise InputError(f"The password has characters that a URL cannot hold. Put it in {PASSWORD_VARIABLE}.")
    return [*secrets, *filter(None, [os.environ.get(PASSWORD_VARIABLE)])]


def _engine(url: str, kind: Kind) -> sql.Engine:
    if url.startswith(SQLITE):
        # With its slashes as they are, SQLite would take the start of a Windows share's path for a host, and refuse it.
        address = f"file:{quote(url.removeprefix(SQLITE), safe='')}?mode=ro"
        return sql.create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(address, uri=True, check_same_thread=False),
            poolclass=sql.NullPool,
        )
    return server_engine(url, kind, os.environ.get(PASSWORD_VARIABLE), poolclass=sql.NullPool)


def server_engine(url: str, kind: Kind, password: str | None, **options: Any) -> sql.Engine:
    """Return an engine for a database server. `password` is used if the URL has none."""
    _secrets(url)
    try:
        parsed = sql.make_url(url)
        parsed = parsed.set(
            drivername=parsed.drivername if "+" in parsed.drivername else kind.driver,
            password=parsed.password or password,
        )
        return sql.create_engine(parsed, **options)
    except ValueError:
        raise InputError(f"{without_password(url)} is no address. Write it as in postgresql://user@host/db.") from None
    except ImportError:
        raise InputError(
            f'This database needs a driver. In the project\'s folder: pip install ".[{kind.extra}]"'
        ) from None
