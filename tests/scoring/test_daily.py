"""Risk as of any day."""

import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import QUICK, of_patients, page_text, subjects, tables_of, write
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pytest import approx
from requests_of import as_tables, client_of

import readmit
from readmit import InputError, api

DAY = date(2024, 6, 30)
HEADER = "patient_id,encounter_id,admit,discharge,disposition,diagnosis,emergency,planned,site,haemoglobin,creatinine"
AT_HOME = ["quiet", "ed yesterday", "ed today", "ed tomorrow", "creatinine", "known later"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("daily")
    readmit.simulate(folder / "records", 5000, seed=2, format="parquet")
    return readmit.run(folder / "records", folder / "run", models="cox", folds=3, settings=QUICK)


@pytest.fixture(scope="module")
def twins(run, tmp_path_factory):
    """Patients with one and the same stay, who differ only in what came after."""
    rows = [f"{id},{id}-1,2024-06-15,2024-06-20,home" for id in AT_HOME]
    rows += ["in,in-1,2024-06-27,2024-07-03,died", "long gone,gone-1,2020-01-01,,"]
    ids = [row.split(",")[0] for row in rows]
    return write(
        tmp_path_factory.mktemp("twins"),
        admissions="\n".join([HEADER, *(f"{row},I50.23,1,0,General,12,1" for row in rows)]),
        patients="\n".join(
            ["patient_id,sex,birth_date,death_date,lives_alone", *(f"{id},F,1950-01-01,,0" for id in ids)]
        ),
        weather=pl.read_parquet(run.folder.parent / "records" / "weather.parquet"),
        events="""
            patient_id,date,system,code,known
            ed yesterday,2024-06-29,visit,ED,
            ed today,2024-06-30,visit,ED,
            ed tomorrow,2024-07-01,visit,ED,
            known later,2024-06-28,visit,ED,2024-07-01""",
        measurements="patient_id,date,code,value,unit\ncreatinine,2024-06-28,CREATININE,185.6,umol/L\n"
        + "\n".join(f"{id},2024-06-20,CREATININE,1.2,mg/dL" for id in AT_HOME),
    )


def test_a_result_since_the_discharge_that_is_over_a_year_old_is_no_reason(run, twins):
    settings = {"feed": {"accept": ["weather"]}}
    table = readmit.predict(run.folder, twins, reasons=True, as_of=DAY + timedelta(400), settings=settings)
    reasons = dict(table["patient_id", "reasons"].rows())
    assert reasons["creatinine"] == reasons["quiet"]


def test_news_since_the_discharge_moves_the_list_and_is_its_reason(run, twins, tmp_path):
    listed = api.worklist(run.folder, twins, tmp_path / "list.csv", DAY)
    rows = {row["patient_id"]: row for row in listed.top(9).rows(named=True)}
    risk = {id: row["risk_next_30"] for id, row in rows.items()}
    assert (set(rows), listed.in_ed) == (set(AT_HOME) - {"ed today"}, ["ed today"])
    assert risk["quiet"] == risk["ed tomorrow"] == risk["known later"]
    assert min(risk["ed yesterday"], risk["creatinine"]) > 1.2 * risk["quiet"]

    points = round(100 * (risk["ed yesterday"] - risk["quiet"]))
    assert f"ED visit yesterday (+{points} points)" in rows["ed yesterday"]["reasons"]
    assert rows["ed yesterday"]["new_since_yesterday"].startswith("ED visit yesterday")
    assert rows["ed yesterday"]["change_since_yesterday"] == approx(points / 100, abs=0.015)
    assert "Creatinine high: 2.1 mg/dL 2 days ago, up from 1.2 (+" in rows["creatinine"]["reasons"]
    assert rows["creatinine"]["new_since_yesterday"] is None
    assert {row["risk_uses"] for row in rows.values()} == {"records up to as_of"}


def test_the_list_the_file_and_the_api_agree_on_a_day(run, twins, tmp_path, command):
    listed = api.worklist(run.folder, twins, tmp_path / "list.csv", DAY).table.sort("patient_id")
    last_day = run.model.saved.typical_curve.times[-1]
    command(
        "predict", run.folder, twins, "--out", tmp_path / "p.csv", "--as-of", DAY, "--horizons", f"7,30,{last_day:g}"
    )
    table = pl.read_csv(tmp_path / "p.csv", try_parse_dates=True, schema_overrides={"model_id": pl.String})
    assert table["risk_30"].to_list() == approx(listed["risk"].to_list(), abs=1e-9)
    assert (table["risk_7"] < table["risk_30"]).all()
    assert not table[f"risk_{last_day:g}"].count()
    assert table["encounter_id", "as_of", "model_id"].row(0) == ("creatinine-1", DAY, run.model.saved.id)
    with client_of(run.model.saved, twins) as client:
        answer = client.post("/api/score", json=as_tables(twins, "creatinine") | {"as_of": str(DAY)}).json()
    assert (answer["updated"], answer["model_id"]) == (True, readmit.load(run.folder).saved.id)
    assert answer["predictions"][0]["risk"]["30"] == approx(table["risk_30"][0], abs=1e-6)


def test_on_the_day_of_the_discharge_the_risk_is_that_at_discharge(run, twins):
    that_day = run.model.predict(twins, as_of=date(2024, 6, 20))
    assert that_day.risk([7, 30]) == approx(run.model.predict(twins).risk([7, 30]), abs=1e-9)


def test_inpatients_are_scored_as_if_they_left_that_day(run, twins, tmp_path):
    table = api.predict(run.folder, twins, tmp_path / "p.csv", as_of=DAY, since=date(2024, 6, 21), inpatients=True)
    assert table["patient_id", "discharge", "as_of"].rows() == [("in", None, DAY)]
    # How the stay ended, and what was written on its row, was not known yet.
    tables = of_patients(tables_of(twins), ["in"])
    unknown = dict.fromkeys(("disposition", "diagnosis", "haemoglobin", "creatinine"))
    tables["admissions"] = tables["admissions"].with_columns(discharge=DAY, **unknown)
    assert table["risk_30"].to_list() == approx(
        run.model.predict(write(tmp_path / "left", **tables)).risk(30), abs=1e-9
    )


def test_a_night_without_discharges_gives_an_empty_file(run, twins, tmp_path):
    assert api.predict(run.folder, twins, tmp_path / "p.csv", reasons=True, since=date(2025, 1, 1)).is_empty()


def test_a_model_that_cannot_update_allows_only_for_the_days_at_home(hospital, twins, tmp_path):
    run = readmit.run(hospital, tmp_path / "run", models="maxsurv:epochs=3", folds=2, settings=QUICK)
    top = api.worklist(run.folder, twins, tmp_path / "list.csv", DAY).top(9)
    curve = run.model.predict(twins)[0]
    assert top["risk_next_30"].to_list() == approx([((curve.risk(40) - curve.risk(10)) / curve.survival(10))[0]] * 6)
    assert set(top["risk_uses"]) == {"records up to discharge"}
    assert "This model has no daily update" in page_text(run.report)


@settings(max_examples=6)
@given(st.dates(date(2021, 1, 1), date(2024, 10, 1)), st.integers(0, 99))
def test_changing_everything_after_the_day_moves_no_score(run, hospital, tmp_path_factory, day, seed):
    def shuffled_after(column, *others):
        return pl.when(pl.col(column) > str(day)).then(pl.col(*others).shuffle(seed)).otherwise(pl.col(*others))

    def put_off(column):
        later = (pl.col(column).str.to_date() + timedelta(seed)).cast(pl.String)
        return pl.when(pl.col(column) > str(day)).then(later).otherwise(column)

    tables = tables_of(hospital)
    of_the_row = ("disposition", "diagnosis", "haemoglobin", "creatinine")
    sent_late = pl.col("code").shuffle(seed), pl.lit(str(day + timedelta(1))).alias("known")
    changed = {
        "admissions": tables["admissions"]
        .with_columns(shuffled_after("discharge", *of_the_row))
        .with_columns(shuffled_after("admit", "site", "emergency"), put_off("admit"), put_off("discharge")),
        "patients": tables["patients"].with_columns(put_off("death_date")),
        "weather": tables["weather"].with_columns(shuffled_after("date", "max_temp", "min_temp")),
        **{
            name: pl.concat(
                [tables[name].with_columns(shuffled_after("date", "patient_id")), tables[name].with_columns(sent_late)],
                how="diagonal",
            )
            for name in ("events", "measurements")
        },
    }
    folder = tmp_path_factory.mktemp("changed")
    question = {"as_of": day, "since": day - timedelta(40), "inpatients": True, "reasons": True}
    before, after = (
        api.predict(run.folder, data, folder / "p.csv", **question)
        for data in (hospital, write(folder / "new", **changed))
    )
    assert before.height > 10
    assert_frame_equal(before, after)


def test_the_report_judges_the_daily_list_and_the_hospital_score(run):
    daily = pl.read_csv(run.folder / "tables" / "daily.csv")
    assert daily["Days at home"].to_list() == [0, 1, 7, 14, 28]
    assert daily["Gain"][0] == 0 < daily["Gain"][-1]
    assert daily["Observed / expected"].to_list() == approx([1] * 5, abs=0.12)
    assert re.search(r"HOSPITAL ours is better.*Found per 100 calls", page_text(run.report))


def test_reasons_leave_out_old_codes_and_who_gave_the_care(tmp_path):
    random, count = np.random.default_rng(0), 600
    doctor, payer, frail, old_code = (random.random((4, count)) < 0.35).astype(int)
    waits = random.exponential(400 * np.exp(-1.0 * (doctor + payer + frail + old_code)))
    first = pl.DataFrame({"patient_id": range(count), "admit": "2020-01-01", "discharge": "2020-01-03", "frail": frail})
    first = first.with_columns(AttendingProv=np.array(["a", "b"])[doctor], payer=np.array(["self", "plan"])[payer])
    again = first.with_columns(admit=(np.datetime64("2020-01-05") + waits.astype(int)).astype(str), discharge=None)
    events = first.filter(old_code == 1).select("patient_id", date=date(2018, 6, 1), code=pl.lit("C78.7"))
    records = write(tmp_path / "records", admissions=pl.concat([first, again], how="vertical_relaxed"), events=events)
    run = readmit.run(
        records, tmp_path / "run", models="cox", folds=2, settings=QUICK | {"cohort": {"end": "2020-09-30"}}
    )
    reasons = api.predict(run.folder, records, tmp_path / "p.csv", (), {"feed": {"accept": "events"}}, True)["reasons"]
    assert {each.partition(" (")[0] for each in reasons} == {"Frail", ""}
    assert {"AttendingProv", "payer", "icd10:C78"} <= {driver.name for driver in run.model.saved.drivers}


def test_a_request_must_say_whether_there_are_measurements(run, twins):
    tables = as_tables(twins, "quiet")
    del tables["measurements"]
    with client_of(run.model.saved, twins) as client:
        assert "trained with measurements" in client.post("/api/score", json=tables).json()["detail"]
        assert client.post("/api/score", json=tables | {"measurements": []}).status_code == 200


def test_one_table_has_no_days(tmp_path):
    table = write(tmp_path, table=pl.concat(subjects(), how="horizontal")) / "table.csv"
    with pytest.raises(InputError, match="need records"):
        readmit.run(table, tmp_path / "run", models="cox", folds=2).model.predict(table, as_of=DAY)
