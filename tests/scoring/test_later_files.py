"""A saved model meets files and columns that training did not have."""

from itertools import product

import polars as pl
import pytest
from helpers import QUICK, of_patients, tables_of, write
from polars.testing import assert_frame_equal
from pytest import approx

import readmit
from readmit import InputError

N = pl.int_range(pl.len())
SYLLABLES = (["Ash", "Brook", "Holm", "Mar"], ["ley", "ton", "by", "wick", "ford"], ["", "e", "s", "er"])
SURNAMES = ["Quillfeather", *map("".join, product(*SYLLABLES))]


@pytest.fixture(scope="module")
def tables(hospital):
    tables = of_patients(tables_of(hospital), (f"P{number:07}" for number in range(500)))
    return {
        "admissions": tables["admissions"]["patient_id", "admit", "discharge", "disposition"],
        "coding": tables["events"].filter(system="icd10")["patient_id", "date", "code"],
    }


def trained(records, **settings):
    return readmit.run(records, records.with_name("run"), models="cox", folds=2, settings=QUICK | settings)


@pytest.fixture(scope="module")
def run(tables, tmp_path_factory):
    records = tmp_path_factory.mktemp("dated") / "records"
    return trained(write(records, admissions=tables["admissions"], coding_2023=tables["coding"]))


@pytest.fixture(scope="module")
def expected(run):
    return run.model.predict(run.folder.with_name("records"))


@pytest.mark.parametrize("names", [["coding_2023", "coding_2024"], ["coding_20240615"]], ids=["next year", "tonight"])
def test_a_file_with_another_date_in_its_name_is_read(run, expected, tables, tmp_path, names):
    files = {name: tables["coding"].gather_every(len(names), offset) for offset, name in enumerate(names)}
    scored = readmit.load(run.folder).predict(write(tmp_path, admissions=tables["admissions"], **files))
    assert_frame_equal(scored.rows, expected.rows)
    assert scored.risk(30) == approx(expected.risk(30))


def test_an_unread_file_with_the_columns_of_a_read_table_stops_scoring_until_it_is_skipped(
    run, expected, tables, tmp_path
):
    write(tmp_path, admissions=tables["admissions"], coding_2023=tables["coding"], late=tables["coding"].head(9))
    with pytest.raises(InputError, match=r"late\.csv is not read, but has the columns of coding_2023\.csv"):
        run.model.predict(tmp_path)
    (tmp_path / "study.toml").write_text('skip = ["late.csv"]')
    assert run.model.predict(tmp_path).risk(30) == approx(expected.risk(30))


@pytest.mark.parametrize(
    ("table", "header", "usual", "cancelled"),
    [
        ("admissions", "Deleted", "N", "Y"),
        ("admissions", "Record Status", "Active", "Void"),
        ("coding_2023", "Deleted", "N", "Y"),
    ],
)
def test_a_status_that_training_lacked_stops_scoring(run, tables, tmp_path, table, header, usual, cancelled):
    files = {"admissions": tables["admissions"], "coding_2023": tables["coding"]}
    status = pl.when(N % 20 == 0).then(pl.lit(cancelled)).otherwise(pl.lit(usual))
    write(tmp_path, **files | {table: files[table].with_columns(status.alias(header))})
    with pytest.raises(InputError, match=rf"{header}.*training had no such column"):
        run.model.predict(tmp_path)


def test_a_filter_on_an_ignored_column_of_names_is_not_saved(tables, tmp_path):
    name = (pl.col("patient_id").rank("dense") % len(SURNAMES)).replace_strict(dict(enumerate(SURNAMES)))
    records = write(tmp_path / "records", admissions=tables["admissions"].with_columns(surname=name))
    run = trained(records, admissions={"where": "surname <> 'Quillfeather'"}, features={"ignore": ["surname"]})
    saved = [path for path in (run.folder / "model").rglob("*") if path.is_file()]
    assert saved
    assert not [path.name for path in saved if b"Quillfeather" in path.read_bytes()]
