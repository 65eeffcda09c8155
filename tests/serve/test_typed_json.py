"""JSON has types and no stray lines, so nothing in it is cleaned away as it would be in a file."""

from dataclasses import replace

import polars as pl
import pytest
from helpers import QUICK, of_patients, tables_of, write
from pytest import approx
from requests_of import as_tables, client_of

import readmit


@pytest.fixture(scope="module")
def client(finished_run, hospital):
    return client_of(finished_run.model.saved, hospital)


@pytest.fixture(scope="module")
def tables(hospital):
    return as_tables(hospital, "P0000001")


def with_cells(tables, **cells):
    return {
        name: [row | {column: cell for column, cell in cells.items() if column in row} for row in rows]
        for name, rows in tables.items()
    }


def scored(client, tables):
    answer = client.post("/api/score", json=tables)
    assert answer.status_code == 200, answer.text
    return answer.json()["predictions"]


def risks(predictions):
    return [each["risk"]["30"] for each in predictions]


@pytest.mark.parametrize("patient", ["Total", "patient_id", "3 rows", 7, 2**60 + 1])
def test_any_id_is_a_patients_and_comes_back_as_it_was_sent(client, tables, patient):
    predictions = scored(client, with_cells(tables, patient_id=patient))
    assert {each["patient_id"] for each in predictions} == {str(patient)}
    assert risks(predictions) == approx(risks(scored(client, tables)))


def test_a_number_with_three_decimals_has_no_mark_of_thousands(client, tables):
    three_decimals, four = (scored(client, with_cells(tables, creatinine=value)) for value in (1.125, 1.1251))
    assert risks(three_decimals) == approx(risks(four), abs=1e-4)


def test_true_and_false_are_1_and_0(client, tables):
    as_booleans = scored(client, with_cells(tables, emergency=False, planned=True, lives_alone=True))
    as_numbers = scored(client, with_cells(tables, emergency=0, planned=1, lives_alone=1))
    assert risks(as_booleans) == approx(risks(as_numbers))


@pytest.fixture(scope="module")
def own_codes(hospital, tmp_path_factory):
    """Records with codes of their own for sexes, statuses, a system and a specimen, and a run on them."""
    tmp_path = tmp_path_factory.mktemp("own-codes")
    plain = of_patients(tables_of(hospital), [f"P{number:07}" for number in range(500)])
    del plain["weather"]
    in_own_codes = plain | {
        "patients": plain["patients"].with_columns(pl.col("sex").replace({"M": "1", "F": "2"})),
        "events": plain["events"].with_columns(pl.col("system").replace("atc", "MED"), status=pl.row_index() % 2),
        "measurements": plain["measurements"].with_columns(specimen=pl.lit("S1")),
    }
    meanings = {
        "patients": {"sexes": {"1": "M", "2": "F"}},
        "events": {"statuses": {"0": "cancelled", "1": "final"}, "systems": {"MED": "atc"}},
        "measurements": {"specimens": {"S1": "blood"}},
    }
    records = write(tmp_path / "records", **in_own_codes)
    run = readmit.run(records, tmp_path / "run", models="cox", folds=2, settings=QUICK | meanings, workers=1)
    return records, run


def test_a_hospitals_own_codes_mean_in_a_request_what_they_did_in_training(own_codes):
    records, run = own_codes
    from_files = readmit.predict(run.folder, records).filter(patient_id="P0000001")
    from_a_request = scored(client_of(run.model.saved), as_tables(records, "P0000001"))
    assert risks(from_a_request) == approx(from_files["risk_30"].to_list())


def test_a_specimens_code_without_a_meaning_is_refused(own_codes):
    records, run = own_codes
    tables = with_cells(as_tables(records, "P0000001"), specimen="PLASV")
    answer = client_of(run.model.saved).post("/api/score", json=tables)
    assert (answer.status_code, "the specimen 'plasv'" in answer.text) == (422, True)


@pytest.mark.parametrize(("table", "column"), [("events", "status"), ("measurements", "specimen")])
def test_files_that_have_lost_a_status_or_a_specimen_are_refused(own_codes, tmp_path, table, column):
    records, run = own_codes
    tables = tables_of(records)
    for lost in (tables[table].drop(column), tables[table].with_columns(pl.lit(None).alias(column))):
        with pytest.raises(readmit.InputError, match=f"missing or blank in {table}: '{column}'"):
            readmit.predict(run.folder, write(tmp_path, **tables | {table: lost}))


def test_a_code_that_two_files_read_differently_is_refused(finished_run, tables):
    saved = finished_run.model.saved
    two_files = {"events": [{"systems": {"1": "icd10"}}, {"systems": {"1": "atc"}}]}
    client = client_of(replace(saved, schema=replace(saved.schema, reading=saved.schema.reading | two_files)))
    answer = client.post("/api/score", json=with_cells(tables, system=1))
    assert (answer.status_code, "several meanings in the model's files" in answer.text) == (422, True)


def test_a_code_that_one_file_redefines_and_another_leaves_standard_is_refused(finished_run, tables):
    saved = finished_run.model.saved
    two_files = {"measurements": [{}, {"statuses": {"C": "cancelled"}}]}
    client = client_of(replace(saved, schema=replace(saved.schema, reading=saved.schema.reading | two_files)))
    corrected = [row | {"status": "C"} for row in tables["measurements"]]
    assert "cancelled, corrected" in client.post("/api/score", json=tables | {"measurements": corrected}).text


def test_a_status_that_training_never_had_is_not_guessed_at(client, tables):
    results = [row | {"status": 0} for row in tables["measurements"]]
    assert client.post("/api/score", json=tables | {"measurements": results}).status_code == 422
