"""Reading tables from PostgreSQL, in one read-only transaction. No message holds the password."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import unquote

import polars as pl

from readmit.core.errors import InputError

IN_LOGIN, IN_QUERY = r"(?s)^(\w+:/+[^:/@]*):(.*)@", r"([?&])(?:ssl)?password=([^&]*)&?"


def without_password(url: str) -> str:
    return re.sub(IN_LOGIN, r"\1@", re.sub(IN_QUERY, r"\1", url)).rstrip("?&")


@contextmanager
def reading(url: str, schema: str) -> Iterator[Callable[[str, Sequence[str]], pl.DataFrame | None]]:
    """Yields a function from a table's name and some columns, in any case, to those that exist, as text."""
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise InputError(
            'Reading PostgreSQL needs an extra. In the project\'s folder: pip install ".[postgres]"'
        ) from None
    if not url.startswith(("postgresql://", "postgres://")):
        raise InputError("A database is named as in postgresql://user@host/database. No other kind is read.")
    secrets = [
        secret for _, secret in re.findall(IN_LOGIN, re.sub(IN_QUERY, r"\1", url)) + re.findall(IN_QUERY, url) if secret
    ]
    if any(re.search(r"[@/?#\s]|%(?![0-9A-Fa-f]{2})", secret) for secret in secrets):
        raise InputError("The password has characters that a URL cannot hold. Put it in PGPASSWORD or ~/.pgpass.")
    try:
        with dbapi.connect(url) as connection, connection.cursor() as cursor:
            connection.rollback()
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            cursor.execute("SET LOCAL DateStyle = ISO")
            cursor.execute(
                "SELECT table_name::text, column_name::text FROM information_schema.columns "
                "WHERE table_schema::text = $1 ORDER BY ordinal_position",
                (schema,),
            )
            catalogue = cursor.fetchall()

            def fetch(name: str, wanted: Sequence[str]) -> pl.DataFrame | None:
                matches = [
                    (table, column) for table, column in catalogue if table.lower() == name and column.lower() in wanted
                ]
                if not matches:
                    return None
                columns = ", ".join(f"{_quoted(column)}::text" for _, column in matches)
                cursor.execute(f"SELECT {columns} FROM {_quoted(schema)}.{_quoted(matches[0][0])}")
                return pl.DataFrame(cursor.fetch_arrow_table())

            yield fetch
    except dbapi.Error as error:
        cause = " ".join(str(error).split())
        for secret in (*secrets, *map(unquote, secrets)):
            cause = cause.replace(secret, "***")
        raise InputError(f"{without_password(url)} cannot be read: {cause} Check the address and the login.") from None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
