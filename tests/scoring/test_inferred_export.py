"""A model that was trained on an export without any settings reads later exports as training read that one."""

import polars as pl
import pytest
from helpers import QUICK, of_patients, tables_of, write
from polars.testing import assert_frame_equal
from pytest import approx

import readmit
from readmit import InputError


def as_exported(folder, tables):
    """Other names for the files and columns, days before months, and other words."""

    def day_first(column):
        return pl.col(column).str.to_date().dt.strftime("%d/%m/%Y")

    return write(
        folder,
        spells=tables["admissions"].select(
            HOSP_NO="patient_id",
            D_OUT=day_first("discharge"),
            D_IN=day_first("admit"),
            WENT=pl.col("disposition").replace({"died": "Expired", "home": "Home or Self Care"}),
            URG=pl.col("emergency").replace({"1": "Emergency", "0": "Elective"}),
            F17="diagnosis",
        ),
        people=tables["patients"].select(
            NO="patient_id",
            G=pl.col("sex").replace({"F": "Frau", "M": "Mann"}),
            B=day_first("birth_date"),
            DOD=day_first("death_date"),
        ),
        coding=tables["events"].select(PT="patient_id", WHEN=day_first("date"), K="code"),
        path=tables["measurements"].select(
            PT="patient_id", TAKEN=day_first("date"), T="code", RESULT="value", U="unit"
        ),
    )


def until(tables, day):
    return {
        "admissions": tables["admissions"].filter(pl.col("discharge") <= day),
        "patients": tables["patients"].with_columns(pl.when(pl.col("death_date") <= day).then("death_date")),
        "events": tables["events"].filter(pl.col("date") <= day),
        "measurements": tables["measurements"].filter(pl.col("date") <= day),
    }


def trained(records):
    return readmit.run(records, records.with_name(f"{records.name}-run"), models="cox", folds=2, settings=QUICK)


@pytest.fixture(scope="module")
def tables(hospital):
    tables = of_patients(tables_of(hospital), (f"P{number:07}" for number in range(600)))
    admissions = tables["admissions"].select(
        "patient_id", "admit", "discharge", "disposition", "emergency", "diagnosis"
    )
    return {
        "admissions": admissions.with_columns(planned=pl.col("emergency").replace({"1": "0", "0": "1"})),
        "patients": tables["patients"].drop("lives_alone"),
        "events": tables["events"].filter(system="icd10"),
        "measurements": tables["measurements"],
    }


@pytest.fixture(scope="module")
def runs(tables, tmp_path_factory):
    """Of the export, and of the plain tables."""
    folder, so_far = tmp_path_factory.mktemp("inferred"), until(tables, "2023-06-14")
    return trained(as_exported(folder / "export", so_far)), trained(write(folder / "plain", **so_far))


def test_the_export_trains_on_the_cohort_of_the_plain_tables(runs):
    assert_frame_equal(runs[0].cohort, runs[1].cohort, check_column_order=False)


@pytest.mark.parametrize("day", ["2023-06-14", "2023-06-15", "2024-06-15"])
def test_that_export_and_later_ones_get_the_risks_of_the_plain_tables(runs, tables, tmp_path, day):
    exported = readmit.load(runs[0].folder).predict(as_exported(tmp_path / "export", until(tables, day)))
    plain = runs[1].model.predict(write(tmp_path / "plain", **until(tables, day)))
    assert_frame_equal(exported.rows, plain.rows)
    assert exported.risk(30) == approx(plain.risk(30), abs=1e-6)


def test_a_saved_model_asks_nothing_of_an_export_too_small_to_prove_anything(runs, tables, tmp_path):
    could_be_a_month = [pl.col(name).str.slice(8) <= "12" for name in ("admit", "discharge")]
    stay = tables["admissions"].filter(*could_be_a_month, disposition="home").head(1)
    theirs = of_patients(tables, stay["patient_id"]) | {"admissions": stay}
    export = as_exported(tmp_path / "export", theirs)
    with pytest.raises(InputError):
        readmit.prepare(export)
    plain = runs[1].model.predict(write(tmp_path / "plain", **theirs))
    assert readmit.load(runs[0].folder).predict(export).risk(30) == approx(plain.risk(30), abs=1e-6)


def test_a_runs_settings_and_its_model_ask_nothing_about_a_table_that_came_later(tables, tmp_path):
    run = trained(export := as_exported(tmp_path / "export", tables))
    risks = run.model.predict(export).risk(30)
    write(export, clinic="PT,seen,score\n" + "P0000001,2020-01-13,5\n" * 3)
    with pytest.raises(InputError, match="what is this table"):
        readmit.prepare(export)
    assert_frame_equal(readmit.prepare(run.folder / "study.toml").table(), run.cohort)
    assert readmit.load(run.folder).predict(export).risk(30) == approx(risks)
