"""Tables and queries from a database, in one transaction that only reads. No message holds the password."""

import os
import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import polars as pl
import sqlalchemy as sql

from readmit.core.errors import InputError, listed, nearest
from readmit.ingest.parsing.files import FILE, ROW, checked_names
from readmit.ingest.parsing.urls import SQLITE, split_off_secrets, without_password

PASSWORD_VARIABLE = "READMIT_DB_PASSWORD"
FETCH_ROWS = 50_000


class Kind(NamedTuple):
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


@dataclass(frozen=True)
class Database:
    """Read one table to its end before starting on the next: some servers allow no more."""

    connection: sql.Connection

    def tables(self, schema: str | None = None) -> dict[str, sql.TableClause]:
        """The tables, views and synonyms of a schema, by their names in lower case, readable or not."""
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
        """From "table" or "schema.table", in either case."""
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
        """`only` names the columns to read, in lower case, as far as the table has them.

        With `first_among`, just the rows are read that have one of these numbers in the first of those columns.
        """
        select = sql.select(sql.text("*")).select_from(table)
        if only:
            with self.connection.execute(select.where(sql.false())) as empty:
                headers = {header.lower(): header for header in list(empty.keys())}
            columns: list[sql.ColumnClause[Any]] = [sql.column(headers[name]) for name in only if name in headers]
            if columns:
                select = select.with_only_columns(*columns)
                select = select.where(columns[0].in_(first_among)) if first_among else select
        streamed = {"stream_results": True}
        yield from _parts(table.name, self.connection.execute(select.limit(limit), execution_options=streamed))

    def read_query(self, name: str, query: str) -> Iterator[pl.DataFrame]:
        as_written = {"stream_results": True, "no_parameters": True}
        yield from _parts(name, self.connection.exec_driver_sql(query.strip().rstrip(";"), None, as_written))


def _parts(name: str, result: sql.CursorResult[Any]) -> Iterator[pl.DataFrame]:
    """As text, like a CSV file: one column of SQLite can hold values of every type."""
    with result:
        names, read = checked_names(name, list(result.keys())), 0
        while True:
            rows = result.fetchmany(FETCH_ROWS)
            columns = zip(*rows, strict=True) if rows else [()] * len(names)
            texts = ([None if value is None else str(value) for value in column] for column in columns)
            part = pl.DataFrame(dict(zip(names, texts, strict=True)), dict.fromkeys(names, pl.String))
            numbers = pl.int_range(read + 1, read + 1 + len(rows), eager=True).alias(ROW)
            yield part.with_columns(numbers, pl.lit(name, pl.Categorical).alias(FILE))
            read += len(rows)
            if not rows:
                return


@contextmanager
def connect(url: str) -> Iterator[Database]:
    kind = KINDS.get(re.split(r"[+:]", url)[0])
    if kind is None:
        raise InputError(f"A database is named as in postgresql://user@host/database, with one of {listed(KINDS)}.")
    secrets = _secrets(url)
    try:
        with _engine(url, kind).connect() as connection:
            for statement in kind.opening:
                connection.exec_driver_sql(statement)
            yield Database(connection)
    except sql.exc.SQLAlchemyError as error:
        cause = " ".join(str(getattr(error, "orig", error)).split())[:400]
        for secret in (*secrets, *map(unquote, secrets)):
            cause = cause.replace(secret, "***")
        raise InputError(
            f"{without_password(url)} cannot be read: {cause.rstrip('.')}. Check the address, the login and the query."
            + kind.hint
        ) from None


def _secrets(url: str) -> list[str]:
    secrets = split_off_secrets(url)[1]
    if any(re.search(r"[@/?#\s]|%(?![0-9A-Fa-f]{2})", secret) for secret in secrets):
        raise InputError(f"The password has characters that a URL cannot hold. Put it in {PASSWORD_VARIABLE}.")
    return [*secrets, *filter(None, [os.environ.get(PASSWORD_VARIABLE)])]


def _engine(url: str, kind: Kind) -> sql.Engine:
    if url.startswith(SQLITE):
        # With its slashes as they are, SQLite would take the start of a Windows share's path for a host, and refuse it.
        address = f"file:{quote(url.removeprefix(SQLITE), safe='')}?mode=ro"
        return sql.create_engine(
            "sqlite://", creator=lambda: sqlite3.connect(address, uri=True), poolclass=sql.NullPool
        )
    return server_engine(url, kind, os.environ.get(PASSWORD_VARIABLE), poolclass=sql.NullPool)


def server_engine(url: str, kind: Kind, password: str | None, **options: Any) -> sql.Engine:
    """`password` is for a URL that has none."""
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
