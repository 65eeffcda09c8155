import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import polars as pl
import pytest
from adbc_driver_postgresql import dbapi
from helpers import outcomes, write
from polars.testing import assert_frame_equal

import readmit
from readmit import InputError

PASSWORD = "tr0ub4dor"
TABLES = {
    "PERSON": "PERSON_ID,GENDER_CONCEPT_ID,YEAR_OF_BIRTH\n-9007199254740993,8532,1950\n2,8507,1960\n3,8507,1970",
    "visit_occurrence": """
        visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_end_date,visit_type_concept_id,discharged_to_concept_id
        1,-9007199254740993,262,2020-01-01,2020-01-05,1,8536
        2,-9007199254740993,9201,2020-03-01,2020-03-05,1,8863
        3,2,9201,2020-01-01,2020-01-05,1,0
        4,2,9201,2020-12-01,2020-12-20,32220,0
        5,3,9201,2020-06-01,2020-06-05,1,
        6,3,9202,2020-06-10,2020-06-10,1,""",
    "condition_occurrence": "person_id,condition_concept_id,condition_start_date,condition_source_value\n"
    "2,316139,2020-01-02,I50.9",
    "death": "person_id,death_date\n3,2020-06-25",
    "observation_period": """
        person_id,observation_period_start_date,observation_period_end_date
        -9007199254740993,2019-01-01,2020-01-31
        -9007199254740993,2020-02-15,2020-06-30
        2,2019-01-01,2020-12-31
        3,2019-01-01,2020-12-31""",
}


@pytest.fixture(scope="module")
def database():
    """A PostgreSQL server of this test's own, on loopback."""
    programs = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not programs and not os.environ.get("CI"):
        pytest.skip("PostgreSQL's server programs are not installed")
    bin, user = Path(programs[0]).parent, "postgres" if os.geteuid() == 0 else None  # It will not run as root.
    with tempfile.TemporaryDirectory() as home, socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
        free.close()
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


def load(url, schema, folder):
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(f'CREATE SCHEMA "{schema}"')
        for path in folder.glob("*.csv"):
            table = pl.read_csv(path, try_parse_dates=True, infer_schema_length=None)
            cursor.adbc_ingest(path.stem, table.to_arrow(), db_schema_name=schema)


def test_files(tmp_path):
    data = readmit.prepare(write(tmp_path, **TABLES))
    who = "-9007199254740993"
    assert outcomes(data.table()) == [
        (who, "01-05", 26, 0),
        (who, "03-05", 117, 0),
        ("2", "01-05", 331, 1),
        ("3", "06-05", 20, 2),
    ]
    assert data.table()["emergency", "charlson"].rows() == [(1, 0), (0, 0), (0, 1), (0, 0)]
    assert any("9202: 1" in str(note) for note in data.log.notes)


@pytest.mark.parametrize(
    ("others", "charlson"),
    [(["4019", "486", "2724", "V4581"], 1), (["47111", "90210", "63377"], 0)],
    ids=["ICD-9", "a site's own numbers"],
)
@pytest.mark.parametrize("spelling", ["{}", "{} - Its title"])
def test_a_number_is_heart_failure_only_among_real_codes(tmp_path, others, charlson, spelling):
    conditions = "person_id,condition_concept_id,condition_start_date,condition_source_value\n"
    conditions += "3,1,2020-06-02,I50.9\n"
    conditions += "".join(f"2,1,2020-01-02,{spelling.format(code)}\n" for code in ["4280", *others])
    data = readmit.prepare(write(tmp_path, **TABLES | {"condition_occurrence": conditions}))
    assert data.table()["charlson"].to_list() == [0, 0, charlson, 1]
    assert any("not in Charlson" in str(note) for note in data.log.notes) == (not charlson)


def test_periods_that_end_at_the_last_record_are_not_used(tmp_path):
    periods = "person_id,observation_period_start_date,observation_period_end_date\n"
    periods += "-9007199254740993,2020-01-01,2020-03-05\n2,2020-01-01,2020-12-20"
    table = readmit.prepare(write(tmp_path, **TABLES | {"observation_period": periods})).table()
    assert table["time"].to_list()[:2] == [56, 271]


def test_a_database_gives_the_files_cohort_and_keeps_its_password(database, tmp_path, command):
    load(database, "My CDM", write(tmp_path / "files", **TABLES))
    data = readmit.prepare(database, {"omop": {"schema": "My CDM"}})
    assert_frame_equal(data.table(), readmit.prepare(tmp_path / "files").table())
    assert PASSWORD not in data.study.toml()
    assert "owner@127.0.0.1" in data.study.data
    for wrong in (f"{PASSWORD}x", f"{PASSWORD}%zz", f"a/{PASSWORD}"):
        refused = command("cohort", database.replace(PASSWORD, wrong), "--out", tmp_path / "c.csv")
        assert refused.status == 2
        assert PASSWORD not in refused.err
    with pytest.raises(InputError, match=r"Set omop\.schema"):
        readmit.prepare(database, {"omop": {"schema": 'x\'; DROP SCHEMA "My CDM" CASCADE; --'}})


def test_the_database_is_read_only(database, tmp_path):
    load(database, "writes", write(tmp_path, PERSON=TABLES["PERSON"], visit_occurrence=TABLES["visit_occurrence"]))
    with dbapi.connect(database, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE SEQUENCE writes.counter")
        cursor.execute(
            "CREATE VIEW writes.death AS SELECT nextval('writes.counter') person_id, current_date death_date"
        )
    with pytest.raises(InputError, match="read-only transaction"):
        readmit.prepare(database, {"omop": {"schema": "writes"}})


def test_the_mimic_demo_from_files_and_from_a_database(public_data, database, tmp_path):
    folder = public_data / "mimic-iv-demo-omop"
    load(database, "demo", folder)
    notes = " ".join(map(str, readmit.prepare(folder).log.notes))
    assert all(words in notes for words in ("8870: 119", "581385: 82", "8883: 18", "Observation periods are not used"))
    settings = {"omop": {"schema": "demo", "inpatient": [9201, 262, 8870, 581385, 8883]}}
    run = readmit.run(database, tmp_path / "run", models="cox", settings=settings)
    assert_frame_equal(run.cohort, readmit.prepare(folder, settings).table())
    assert not any(PASSWORD.encode() in path.read_bytes() for path in run.folder.rglob("*") if path.is_file())
