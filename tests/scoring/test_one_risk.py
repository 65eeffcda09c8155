"""A discharge has one risk, whichever way it is asked for."""

import io
from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import QUICK, of_patients, tables_of, write
from pytest import approx
from requests_of import as_resources, bundle, client_of

import readmit
from readmit import InputError, api

FHIR = "/fhir/RiskAssessment/$readmission"
# Each column's spellings in training. Any one of them alone suggests another type, mark or order than all do.
AWKWARD = {
    "ward_id": ["3.0", "4.0", "5.0"],
    "unit": ["12", "07", "ICU"],
    "dose": ["1,250", "2,5", "3", "0,75", "12", "4,125"],
    "smoker": ["Y", "N", ""],
    "troponin": ["<0,01", "0,5", "1", "0", "2,25", "7"],
    "grade": ["1", "2", "2b", "3"],
}
TYPED = {"ward_id": float, "dose": lambda text: float(text.replace(",", ".")), "smoker": lambda text: text == "Y"}


@pytest.fixture(scope="module")
def awkward(hospital, tmp_path_factory):
    """Records whose columns all bear on the risk, with day-first dates and decimal commas, and a model of them."""
    folder, tables, random = tmp_path_factory.mktemp("awkward"), tables_of(hospital), np.random.default_rng(0)
    stays = tables["admissions"]
    comes_back = stays.select(~pl.col("patient_id").is_last_distinct()).to_series().to_numpy()
    for name, spellings in AWKWARD.items():
        drawn = np.where(
            comes_back & (random.random(stays.height) < 0.3), 0, random.integers(len(spellings), size=stays.height)
        )
        stays = stays.with_columns(pl.Series(name, spellings).gather(drawn))
    stays = stays.with_columns(
        pl.col("haemoglobin", "creatinine").str.replace(".", ",", literal=True),
        last_seen=(pl.col("admit").str.to_date() - pl.duration(days=pl.int_range(pl.len()) % 50)).dt.strftime(
            "%d/%m/%Y"
        ),
    )
    tables["admissions"] = stays
    run = readmit.run(write(folder / "records", **tables), folder / "run", models="ensemble", folds=2, settings=QUICK)
    return run, tables, api.predict(run.folder, folder / "records", folder / "all.csv"), folder


def typed(tables):
    """One patient's rows as a program would send them: numbers as numbers, ISO dates, and no key for a blank."""

    def value(name, text):
        if name == "last_seen":
            return "-".join(reversed(text.split("/")))
        if name in ("haemoglobin", "creatinine", "emergency", "lives_alone"):
            return float(text.replace(",", "."))
        return int(text) if name == "unit" and text.isdecimal() else TYPED.get(name, str)(text)

    return {
        name: [{key: value(key, text) for key, text in row.items() if text} for row in tables[name].to_dicts()]
        for name in ("admissions", "patients", "events", "measurements")
    }


@pytest.mark.parametrize("seed", range(12))
def test_one_patient_has_one_risk_alone_in_a_batch_on_the_list_over_json_and_over_fhir(awkward, seed):
    run, tables, batch, folder = awkward
    alive = tables["patients"].filter(pl.col("death_date").is_null())["patient_id"]
    went_home = pl.col("disposition").is_in(["home", "home_care", "facility"]).fill_null(False).all().over("patient_id")
    ids = (
        tables["admissions"]
        .filter(went_home, pl.col("patient_id").is_in(alive.implode()))["patient_id"]
        .unique()
        .sort()
    )
    patient = ids.sample(1, seed=seed).item()
    theirs, expected = of_patients(tables, [patient]), batch.filter(patient_id=patient)
    risks, last_discharge = expected["risk_30"].to_list(), expected["discharge"][-1]

    assert run.model.predict(write(folder / "alone", **theirs)).risk(30) == approx(risks, abs=1e-6)
    listed = api.worklist(run.folder, folder / "records", folder / "list.csv", last_discharge, top=1).table
    assert listed.filter(patient_id=patient)["risk"].item() == approx(risks[-1], abs=1e-6)
    with client_of(run.model.saved, folder / "alone") as client:
        answer = client.post("/api/score", json=typed(theirs)).json()
        assert [each["risk"]["30"] for each in answer["predictions"]] == approx(risks, abs=1e-6)
        assessment = client.post(FHIR, json=bundle(as_resources(typed(theirs)))).json()
        assert assessment["prediction"][0]["probabilityDecimal"] / 100 == approx(risks[-1], abs=1e-6)


def test_no_value_of_training_is_called_unseen(awkward):
    batch = awkward[2]
    assert (batch["unseen_inputs"] > 0).mean() < 0.02  # Only the dispositions and diagnoses of under 11 patients.


@pytest.mark.parametrize("form", ["semicolons", "parquet", "xlsx"])
def test_another_separator_iso_dates_and_typed_numbers_always_read(awkward, tmp_path, form):
    run, tables, batch, _ = awkward
    few = of_patients(tables, batch["patient_id"].unique(maintain_order=True)[:4])
    stays = few.pop("admissions")
    numbers = pl.col("dose", "haemoglobin", "creatinine").str.replace(",", ".").cast(float)
    with_types = stays.with_columns(numbers, pl.col("ward_id").cast(float), pl.col("last_seen").str.to_date("%d/%m/%Y"))
    saved = io.BytesIO()
    {
        "semicolons": lambda: stays.write_csv(saved, separator=";"),
        "parquet": lambda: with_types.write_parquet(saved),
        "xlsx": lambda: with_types.write_excel(saved),
    }[form]()
    (write(tmp_path, **few) / f"admissions.{form.replace('semicolons', 'csv')}").write_bytes(saved.getvalue())
    curves = run.model.predict(tmp_path)
    assert curves.risk(30) == approx(batch["risk_30"][: len(curves)].to_numpy(), abs=1e-6)


@pytest.mark.parametrize(
    ("column", "text", "message", "remedy"),
    [
        ("dose", "2.5", "2.5 is not written with a decimal comma", None),
        ("last_seen", "01/25/2020", "01/25/2020 is not written day first", {"date_order": "mdy"}),
    ],
)
def test_text_that_contradicts_training_stops_the_command(awkward, tmp_path, column, text, message, remedy):
    run, tables, batch, _ = awkward
    one = of_patients(tables, batch["patient_id"][:1])
    write(tmp_path, **one | {"admissions": one["admissions"].with_columns(pl.lit(text).alias(column))})
    with pytest.raises(InputError, match=f"'{column}', {message}"):
        run.model.predict(tmp_path)
    if remedy:
        assert len(run.model.predict(tmp_path, {"admissions": remedy}))


def test_a_column_that_training_lacked_changes_no_feature(hospital, tmp_path):
    tables = tables_of(hospital)
    plain = {"admissions": tables["admissions"]["patient_id", "admit", "discharge", "disposition"]}
    model = readmit.run(
        write(tmp_path / "plain", **plain), tmp_path / "run", models="cox", folds=2, settings=QUICK
    ).model
    richer = write(tmp_path / "richer", admissions=tables["admissions"], events=tables["events"])
    assert model.predict(richer).risk(30) == approx(model.predict(tmp_path / "plain").risk(30))


def test_a_stay_of_over_a_year_scores_the_same_alone(hospital, finished_run, tmp_path):
    tables = tables_of(hospital)
    long = tables["admissions"][:1].with_columns(
        patient_id=pl.lit("long"),
        admit=pl.lit("2021-01-01"),
        discharge=pl.lit("2022-06-01"),
        disposition=pl.lit("home"),
    )
    tables["admissions"] = pl.concat([tables["admissions"], long])
    together = finished_run.model.predict(write(tmp_path / "all", **tables))
    alone = finished_run.model.predict(write(tmp_path / "one", **of_patients(tables, ["long"])))
    assert alone.risk(30) == approx(together.risk(30)[(together.rows["patient_id"] == "long").to_numpy()])


def test_a_missing_site_or_disposition_is_taken_as_typical(awkward):
    run, tables, batch, folder = awkward
    patient = batch.filter(pl.len().over("patient_id") == 1)["patient_id"][0]
    request = typed(of_patients(tables, [patient]))
    typical = {name: run.cohort[name].mode().item() for name in ("site", "disposition")}
    with client_of(run.model.saved, write(folder / "alone", **of_patients(tables, [patient]))) as client:
        for name, value in typical.items():
            stay = {key: each for key, each in request["admissions"][0].items() if key != name}
            without, given = (
                client.post("/api/score", json=request | {"admissions": [row]}).json()
                for row in (stay, stay | {name: value})
            )
            assert without["assumed"] == [name]
            assert without["predictions"] == given["predictions"]


def test_predict_keeps_to_a_period_given_for_it_and_not_to_trainings(hospital, finished_run, tmp_path):
    folder = write(tmp_path, **tables_of(hospital))
    (folder / "study.toml").write_text("[cohort]\nindex_to = 2022-12-31\nend = 2023-06-30\n")
    assert finished_run.model.predict(folder).rows["discharge"].max() > date(2024, 12, 1)
    days = finished_run.model.predict(folder, {"cohort": {"index_from": "2024-06-01", "index_to": "2024-06-30"}}).rows[
        "discharge"
    ]
    assert set(days.dt.strftime("%Y-%m")) == {"2024-06"}
