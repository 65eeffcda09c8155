"""What differs between kinds of database."""

import sqlite3
from contextlib import closing

import polars as pl
import pytest
import sqlalchemy as sql
from helpers import stays, write

from readmit import InputError
from readmit.ingest.parsing import database
from readmit.ingest.parsing.database import connect
from readmit.ingest.source import find_source


def rows_of(connected, table):
    return pl.concat(connected.read_table(connected.find(table))).height


def test_sqlite_is_read_as_it_stood_at_one_moment(tmp_path):
    with closing(sqlite3.connect(tmp_path / "live.db")) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; CREATE TABLE stays (id); CREATE TABLE deaths (id);")
        with connect(f"sqlite:///{tmp_path / 'live.db'}") as connected:
            assert rows_of(connected, "stays") == 0
            writer.executescript("INSERT INTO stays VALUES (1); INSERT INTO deaths VALUES (1);")
            assert rows_of(connected, "deaths") == 0


def test_an_sqlite_path_may_begin_with_two_slashes_as_a_share_does(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "ward #3?.db")) as writer:
        writer.execute("CREATE TABLE stays (id)")
    with connect(f"sqlite:////{path}") as connected:
        assert list(connected.tables()) == ["stays"]


def test_sql_servers_synonyms_are_tables():
    """SQLite stands in for it, with a copy of the part of its catalogue that is asked."""
    with sql.create_engine("sqlite://", poolclass=sql.NullPool).connect() as connection:
        connection.dialect.name = "mssql"
        connection.connection.create_function("SCHEMA_ID", 1, lambda schema: 1)
        connection.exec_driver_sql("ATTACH ':memory:' AS sys")
        connection.exec_driver_sql("CREATE TABLE sys.synonyms AS SELECT 'Death' AS name, 1 AS schema_id")
        assert "death" in database.Database(connection).tables()


def test_a_failure_on_oracle_says_how_to_name_a_service(monkeypatch):
    def refuse(url, **options):
        raise sql.exc.OperationalError(None, None, Exception("the SID is not registered with the listener"))

    monkeypatch.setattr(sql, "create_engine", refuse)
    with pytest.raises(InputError, match=r"\?service_name="), connect("oracle://me@db.invalid/clarity"):
        pass


def test_a_model_of_files_asks_for_the_admissions_of_a_database_that_lacks_them(tmp_path):
    trained = find_source(write(tmp_path, admissions=stays("A,01-05,01-09"))).records().schema
    with closing(sqlite3.connect(tmp_path / "warehouse.db")) as writer:
        writer.execute("CREATE TABLE stays (id)")
    with pytest.raises(InputError, match="The database has no table 'admissions'"):
        find_source(f"sqlite:///{tmp_path / 'warehouse.db'}", saved=trained).records()
