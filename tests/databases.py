"""Database servers of the tests' own, on loopback, and ways to fill them."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
import sqlalchemy as sql

PASSWORD = "tr0ub4dor"
TYPES = {pl.Int64: sql.BigInteger, pl.Float64: sql.Double, pl.Date: sql.Date, pl.Datetime: sql.DateTime}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def program(name, *folders):
    paths = [*(path for folder in folders for path in Path("/usr").glob(f"{folder}/{name}")), shutil.which(name)]
    if not paths[0] and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")
    return Path(paths[0])


@contextmanager
def postgresql_server():
    bin, port = program("initdb", "lib/postgresql/*/bin").parent, free_port()
    user = "postgres" if os.geteuid() == 0 else None  # It will not run as root.
    with tempfile.TemporaryDirectory() as home:
        Path(home, "password").write_text(PASSWORD)
        if user:
            shutil.chown(home, user)

        def call(program, *arguments):
            subprocess.run(
                [bin / program, "-D", "data", *arguments], cwd=home, user=user, check=True, stdout=subprocess.DEVNULL
            )

        call("initdb", "-U", "owner", "-A", "scram-sha-256", "--pwfile", "password", "--no-sync")
        call("pg_ctl", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {home} -c DateStyle=German", "start")
        yield f"postgresql://owner:{PASSWORD}@127.0.0.1:{port}/postgres"
        call("pg_ctl", "-m", "immediate", "stop")


@contextmanager
def mariadb_server():
    server, port = program("mariadbd", "sbin"), free_port()
    with tempfile.TemporaryDirectory() as home:
        options = ["--no-defaults", f"--datadir={home}/data", *["--user=root"] * (os.geteuid() == 0)]
        subprocess.run([program("mariadb-install-db"), *options, "--skip-test-db"], check=True, capture_output=True)
        Path(home, "start.sql").write_text(
            f"CREATE DATABASE warehouse;\nGRANT ALL ON *.* TO owner@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
        )
        options += [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={home}/socket", "--skip-name-resolve"]
        url = f"mysql://owner:{PASSWORD}@127.0.0.1:{port}/warehouse"
        with subprocess.Popen(
            [server, *options, f"--init-file={home}/start.sql"], stderr=subprocess.DEVNULL
        ) as process:
            try:
                while process.poll() is None and not Path(home, "socket").exists():
                    time.sleep(0.05)
                yield url
            finally:
                process.kill()


def engine(url):
    url = url.replace("postgresql:", "postgresql+psycopg:").replace("mysql:", "mysql+pymysql:")
    return sql.create_engine(url, poolclass=sql.NullPool)


def execute(url, *statements):
    """Returns the last one's rows, if it has any."""
    with engine(url).begin() as connection:
        results = [connection.execute(sql.text(statement)) for statement in statements]
        return results[-1].all() if results[-1].returns_rows else None


def load(url, folder, schema=None):
    """Each CSV file as a table, with numbers and ISO dates typed."""
    with engine(url).begin() as connection:
        if schema:
            connection.execute(sql.schema.CreateSchema(schema))
        for path in folder.glob("*.csv"):
            rows = pl.read_csv(path, try_parse_dates=True, infer_schema_length=None)
            columns = (sql.Column(name, TYPES.get(kind.base_type(), sql.Text)) for name, kind in rows.schema.items())
            table = sql.Table(path.stem, sql.MetaData(), *columns, schema=schema)
            table.create(connection)
            connection.execute(table.insert(), rows.to_dicts())
