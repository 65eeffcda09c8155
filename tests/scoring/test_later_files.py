"""A saved model meets files and columns that training did not have."""

from datetime import timedelta
from itertools import product

import polars as pl
import pytest
from helpers import QUICK, of_patients, tables_of, write
from polars.testing import assert_frame_equal
from pytest import approx

import readmit
from readmit import InputError
from readmit.scoring.new_data import source_for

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


@pytest.fixture(scope="module")
def export(tables):
    """It has deaths in three places, times of update with the day first, and a column for each test."""
    stays = tables["admissions"].with_columns(pl.col("admit", "discharge").str.head(10).str.to_date())
    last = stays.sort("admit").unique("patient_id", keep="last", maintain_order=True).filter(disposition="home")
    soon = pl.col("discharge") + timedelta(9)
    return {
        "admissions": stays.with_columns(encounter_id=pl.format("E{}", N), version=soon.dt.strftime("%d/%m/%Y")),
        "patients": last.select(
            "patient_id", DEATH_DATE=pl.when(N % 9 == 0).then(soon), SSA_DEATH_DATE=pl.when(N % 9 == 1).then(soon)
        ),
        "ed_visits": last.gather_every(3, 2).select(
            "patient_id", arrival=soon, disposition=pl.when(N % 3 == 0).then(pl.lit("Died")).otherwise(pl.lit("Home"))
        ),
        "labs": stays.select(
            "patient_id", date="admit", **{"Sodium (mmol/L)": 135 + N % 9, "Hemoglobin (g/dL)": 9 + N % 7}
        ),
    }


@pytest.fixture(scope="module")
def exported(export, tmp_path_factory):
    return trained(write(tmp_path_factory.mktemp("export") / "records", **export))


def scoring_reads(run, folder):
    return source_for(readmit.load(run.folder).saved, folder).records()


def test_scoring_reads_the_deaths_in_the_ed_and_in_a_second_column(export, exported, tmp_path):
    dead = pl.concat(
        [
            export["patients"].filter(pl.coalesce("DEATH_DATE", "SSA_DEATH_DATE").is_not_null())["patient_id"],
            export["ed_visits"].filter(disposition="Died")["patient_id"],
        ]
    )
    patients = scoring_reads(exported, write(tmp_path, **export)).patients
    assert set(patients.drop_nulls("death_date")["patient_id"]) == set(dead)


def test_a_test_whose_header_gives_a_new_unit_is_converted(export, exported, tmp_path):
    labs = (
        export["labs"].with_columns(pl.col("Hemoglobin (g/dL)") * 10).rename({"Hemoglobin (g/dL)": "Hemoglobin (g/L)"})
    )
    before = exported.model.predict(write(tmp_path / "before", **export))
    after = exported.model.predict(write(tmp_path / "after", **export | {"labs": labs}))
    assert after.risk(30) == approx(before.risk(30))
    results = scoring_reads(exported, tmp_path / "after").measurements.lazy().collect()
    assert results.filter(unit="g/L").height == labs.height


def test_times_of_update_keep_trainings_order_of_day_and_month(export, exported, tmp_path):
    stay = export["admissions"].filter(disposition="home").head(1)
    newer = stay.with_columns(version=pl.lit("03/04/2030"))
    older = stay.with_columns(pl.col("discharge") + timedelta(1), version=pl.lit("04/03/2030"))
    records = scoring_reads(exported, write(tmp_path, **export | {"admissions": pl.concat([newer, older])}))
    assert records.admissions["discharge"].cast(pl.Date).to_list() == stay["discharge"].to_list()


def test_frames_give_the_deaths_of_a_second_column_too(export, exported):
    dead = export["patients"].filter(pl.coalesce("DEATH_DATE", "SSA_DEATH_DATE").is_not_null())["patient_id"]
    patients = scoring_reads(exported, {name: export[name] for name in ("admissions", "patients")}).patients
    assert set(patients.drop_nulls("death_date")["patient_id"]) == set(dead)


def test_scoring_stops_without_the_file_that_gave_the_deaths(export, tmp_path):
    deaths = export["patients"].select("patient_id", "DEATH_DATE").drop_nulls()
    run = trained(write(tmp_path / "then", admissions=export["admissions"], deaths=deaths))
    with pytest.raises(InputError, match=r"deaths\.csv gave the dates of death"):
        scoring_reads(run, write(tmp_path / "now", admissions=export["admissions"]))
