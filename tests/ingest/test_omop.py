from datetime import date, timedelta

import pytest
from databases import PASSWORD, execute, load
from helpers import outcomes, write
from polars.testing import assert_frame_equal

import readmit
from readmit import InputError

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


def test_a_database_gives_the_files_cohort_and_keeps_its_password(postgresql, tmp_path, command):
    load(postgresql, write(tmp_path / "files", **TABLES), "My CDM")
    data = readmit.prepare(postgresql, {"omop": {"schema": "My CDM"}})
    assert_frame_equal(data.table(), readmit.prepare(tmp_path / "files").table())
    assert PASSWORD not in data.study.toml()
    assert "owner@127.0.0.1" in data.study.data
    for wrong in (f"{PASSWORD}x", f"{PASSWORD}%zz", f"a/{PASSWORD}"):
        refused = command("cohort", postgresql.replace(PASSWORD, wrong), "--out", tmp_path / "c.csv")
        assert refused.status == 2
        assert PASSWORD not in refused.err
    with pytest.raises(InputError, match=r"Set omop\.schema"):
        readmit.prepare(postgresql, {"omop": {"schema": 'x\'; DROP SCHEMA "My CDM" CASCADE; --'}})


def test_the_database_is_read_only(postgresql, tmp_path):
    load(postgresql, write(tmp_path, PERSON=TABLES["PERSON"], visit_occurrence=TABLES["visit_occurrence"]), "writes")
    execute(
        postgresql,
        "CREATE SEQUENCE writes.counter",
        "CREATE VIEW writes.death AS SELECT nextval('writes.counter') person_id, current_date death_date",
    )
    with pytest.raises(InputError, match="read-only transaction"):
        readmit.prepare(postgresql, {"omop": {"schema": "writes"}})


def test_the_mimic_demo_from_files_and_from_a_database(public_data, postgresql, tmp_path):
    folder = public_data / "mimic-iv-demo-omop"
    load(postgresql, folder, "demo")
    notes = " ".join(map(str, readmit.prepare(folder).log.notes))
    assert all(words in notes for words in ("8870: 119", "581385: 82", "8883: 18", "Observation periods are not used"))
    settings = {"omop": {"schema": "demo", "inpatient": [9201, 262, 8870, 581385, 8883]}}
    run = readmit.run(postgresql, tmp_path / "run", models="cox", settings=settings)
    assert_frame_equal(run.cohort, readmit.prepare(folder, settings).table())
    assert not any(PASSWORD.encode() in path.read_bytes() for path in run.folder.rglob("*") if path.is_file())


VISITS = "visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_end_date,discharged_to_concept_id\n"
PLAIN = {"person": TABLES["PERSON"], "visit_occurrence": VISITS + "1,2,9201,2020-01-01,2020-01-05,8536"}
END = {"cohort": {"end": "2020-12-31"}}


def test_numbered_files_decimal_ids_and_diagnoses_in_other_tables(tmp_path):
    head = "person_id,condition_concept_id,condition_start_date,condition_source_value,"
    head += "condition_status_concept_id,visit_occurrence_id\n"
    tables = {
        "condition_occurrence_000": head + "2.0,1,2020-01-02,J44.9,32902.0,1.0\n2.0,1,2020-01-02,R05,NA,NA",
        "condition_occurrence_001": head + "2,1,2020-01-02,I50.9,32903,1",
        "measurement": "person_id,measurement_date,measurement_source_value\n2,2020-01-02,C78.7\n2,2020-01-02,B20",
    }
    table = readmit.prepare(write(tmp_path, **PLAIN | tables), END).table()
    assert table["diagnosis", "charlson"].rows() == [("icd10:I50", 8)]


def test_descendants_of_a_visit_concept_count_as_it_does(tmp_path):
    visits = PLAIN["visit_occurrence"] + "\n2,2,777,2020-01-15,2020-01-16,0"
    ancestors = "ancestor_concept_id,descendant_concept_id\n9201,777\n9202,778"
    folder = write(tmp_path / "cdm", **PLAIN | {"visit_occurrence": visits, "concept_ancestor": ancestors})
    load(url := f"sqlite:///{tmp_path / 'cdm.db'}", folder)
    for data in (folder, url):
        assert readmit.prepare(data, END).table()["time", "disposition"].rows() == [(10, "home"), (350, "home")]


def test_periods_that_end_a_fixed_time_after_the_last_record_are_not_used(tmp_path):
    days = [date(2020, 1, 1) + timedelta(7 * i) for i in range(30)]
    folder = write(
        tmp_path,
        person="person_id,gender_concept_id,year_of_birth\n" + "".join(f"{i},8532,1950\n" for i in range(30)),
        visit_occurrence=VISITS + "".join(f"{i},{i},9201,{day},{day},8536\n" for i, day in enumerate(days)),
        observation_period="person_id,observation_period_start_date,observation_period_end_date\n"
        + "".join(f"{i},{day},{day + timedelta(60)}\n" for i, day in enumerate(days)),
    )
    assert readmit.prepare(folder, END).y["time"][0] == 365


def test_a_death_table_that_cannot_be_read_stops_the_command(postgresql, tmp_path):
    load(postgresql, write(tmp_path, **PLAIN), "locked")
    (tmp_path / "death.sas7bdat").write_bytes(b"x")
    with pytest.raises(InputError, match=r"death\.sas7bdat"):
        readmit.prepare(tmp_path, END)
    execute(
        postgresql,
        "CREATE MATERIALIZED VIEW locked.death AS SELECT 2 person_id, DATE '2020-01-09' death_date",
        f"CREATE USER reader PASSWORD '{PASSWORD}'",
        "GRANT USAGE ON SCHEMA locked TO reader",
        "GRANT SELECT ON locked.person, locked.visit_occurrence TO reader",
    )
    settings = END | {"omop": {"schema": "LOCKED"}}
    assert readmit.prepare(postgresql, settings).y.rows() == [(4, 2)]
    with pytest.raises(InputError, match=r"permission denied.*death"):
        readmit.prepare(postgresql.replace("owner", "reader"), settings)


@pytest.mark.parametrize("visit", ["9203,2020-01-10,2020-01-10,4216643,", "9203,2020-01-10,2020-01-10,,Expired"])
def test_a_death_in_the_ed_counts_without_a_death_table(tmp_path, visit):
    visits = VISITS.strip() + f",discharged_to_source_value\n1,2,9201,2020-01-01,2020-01-05,8536,\n2,2,{visit}"
    assert readmit.prepare(write(tmp_path, **PLAIN | {"visit_occurrence": visits}), END).y.rows() == [(5, 2)]


def test_a_patient_who_is_discharged_to_still_patient_has_not_left(tmp_path):
    visits = TABLES["visit_occurrence"].replace("32220,0", "1,32220")
    table = readmit.prepare(
        write(tmp_path, **TABLES | {"visit_occurrence": visits}), {"cohort": {"end": "2020-12-31"}}
    ).table()
    assert outcomes(table.filter(patient_id="2")) == [("2", "01-05", 331, 1)]
