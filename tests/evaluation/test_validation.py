import shutil
from datetime import date

import polars as pl
import pytest
from helpers import of_patients, tables_of, write
from pytest import approx

import readmit
from readmit import InputError, metrics
from readmit.evaluation.drift import by_period
from readmit.evaluation.validation import score_with_outcomes
from readmit.runtime.workers import IN_THIS_PROCESS
from readmit.scoring.new_data import source_for
from readmit.training.train import pick_models, train


def test_the_later_period_model_knows_nothing_after_its_cutoff(hospital, tmp_path):
    settings = {"run": {"models": "cox", "folds": 2}, "report": {"cutoff": "2023-06-30", "without_weather": False}}
    data = readmit.prepare(hospital, settings)
    later = train(data, pick_models(data), IN_THIS_PROCESS, {}).later
    assert (data.who["discharge"].gather(later.rows) > date(2023, 6, 30)).all()

    # Whatever happens after the cut-off to those still followed then, their model stays the same.
    still_followed = ((date(2023, 6, 30) - data.who["discharge"]).dt.total_days().to_numpy() < data.outcome.time) & (
        data.who["discharge"] <= date(2023, 6, 30)
    ).to_numpy()
    data.outcome.event[still_followed] = 1
    assert train(data, pick_models(data), IN_THIS_PROCESS, {}).later.risks[30] == approx(later.risks[30])


def test_validate_reports_on_the_model_unchanged(hospital, finished_run, tmp_path, command):
    before = {path.name: path.read_bytes() for path in (finished_run.folder / "model").iterdir()}
    result = command("validate", finished_run.folder, hospital, "--out", tmp_path / "v", "--recalibrate")
    assert "overlap the training period" in result.err
    assert "overlaps the training period" in (tmp_path / "v" / "report.html").read_text(encoding="utf-8")
    scores = pl.read_csv(tmp_path / "v" / "metrics.csv")
    data = readmit.prepare(hospital)
    assert scores["fold"].unique().to_list() == [1]
    assert scores.filter(metric="auroc_30")["value"].item() == approx(
        metrics.auroc(*data.y, finished_run.model.saved.model.predict_risk(data.X))
    )
    assert before == {path.name: path.read_bytes() for path in (finished_run.folder / "model").iterdir()}
    with pytest.raises(InputError, match="holds the model"):
        readmit.validate(tmp_path / "v", hospital, tmp_path / "v")


def test_shifted_inputs_and_codes_are_named(hospital, finished_run, tmp_path):
    other = shutil.copytree(hospital, tmp_path / "other")
    admissions, events = (pl.read_csv(hospital / f"{name}.csv") for name in ("admissions", "events"))
    write(
        other,
        admissions=admissions.with_columns(pl.col("haemoglobin") * 10),
        events=events.filter(pl.col("code") != "I10"),
    )
    readmit.validate(finished_run.folder, other, tmp_path / "v", settings={"feed": {"accept": "haemoglobin"}})
    assert pl.read_csv(tmp_path / "v" / "tables" / "shifted-inputs.csv")["Input"].to_list() == [
        "haemoglobin (column of admissions)"
    ]
    assert (
        pl.read_csv(tmp_path / "v" / "tables" / "shifted-codes.csv")[0, 0] == "Essential (primary) hypertension (I10)"
    )


def test_a_period_still_being_followed_expects_only_its_days(hospital, finished_run):
    saved = finished_run.model.saved
    data, scores = score_with_outcomes(saved, source_for(saved, hospital, {"cohort": {"index_from": "2023-01-01"}}))
    periods = by_period(data, scores.curves)
    days = (data.end - data.who["discharge"]).dt.total_days().clip(0, 30)
    assert (periods[-1].name.endswith("2024-12"), periods[-1].short, periods[0].short) == (True, True, False)
    assert sum(period.expected for period in periods) == approx(
        sum(scores.curves[i].risk(day)[0] for i, day in enumerate(days))
    )
    assert min(period.observed for period in periods) >= 11


def test_desynpuf_drifts_and_recalibration_mends_it(public_data, tmp_path):
    def year(number):
        return {
            "cohort": {"index_from": f"{number}-01-01", "index_to": f"{number}-12-31"},
            "report": {"later_period": False},
        }

    def half(name, samples):
        (tmp_path / name).mkdir()
        for path in (public_data / "desynpuf").glob("*.gz"):
            if int(path.name.removesuffix(".csv.gz").split("_")[-1]) % 2 == samples:
                shutil.copy(path, tmp_path / name)
        return tmp_path / name

    def ratio(model, data, out, **options):
        return (
            readmit.validate(model, data, tmp_path / out, settings=year(2009), **options)
            .filter(metric="observed_expected_30")["value"]
            .item()
        )

    readmit.run(public_data / "desynpuf", tmp_path / "run", models="cox", folds=2, settings=year(2008))
    drifted = ratio(tmp_path / "run", half("odd", 1), "drift", recalibrate=True)
    mended = ratio(tmp_path / "drift", half("even", 0), "mended")
    print("observed / expected:", drifted, mended)
    assert drifted < 0.8
    assert "the risks are too high" in (tmp_path / "drift" / "report.html").read_text(encoding="utf-8")
    assert mended == approx(1, abs=0.1)


def test_validate_keeps_trainings_follow_up_and_subgroups(hospital, tmp_path):
    records = write(tmp_path / "records", **{name: tables_of(hospital)[name] for name in ("admissions", "patients")})
    settings = {
        "cohort": {"shifted_dates": True, "max_days": 200},
        "features": {"ignore": "lives_alone"},
        "report": {"subgroups": "lives_alone"},
    }
    run = readmit.run(records, tmp_path / "run", models="cox", folds=2, settings=settings)
    data, _ = score_with_outcomes(run.model.saved, source_for(run.model.saved, records))
    assert data.y.equals(run.cohort["time", "event"].cast({"time": float}))
    readmit.validate(run.folder, records, tmp_path / "check")
    assert "lives alone: yes" in pl.read_csv(tmp_path / "check" / "tables" / "subgroups.csv")["Group"]


def test_recalibration_renews_the_typical_curve(hospital, finished_run, tmp_path):
    tables = tables_of(hospital)
    returns = tables["admissions"].filter(pl.col("patient_id").is_duplicated())["patient_id"]
    sicker = write(tmp_path / "sicker", **of_patients(tables, returns))
    readmit.validate(finished_run.folder, sicker, tmp_path / "check", recalibrate=True)
    rate = metrics.aalen_johansen(*readmit.prepare(sicker).y).risk(30)
    assert rate > 1.5 * finished_run.model.saved.typical_curve.risk(30)
    assert readmit.load(tmp_path / "check").saved.typical_curve.risk(30) == approx(rate, rel=0.06)


def test_validate_describes_the_records_as_they_are_and_not_as_they_were_filled(hospital, finished_run, tmp_path):
    tables = tables_of(hospital)
    folder = write(tmp_path / "new", **tables | {"patients": tables["patients"].drop("sex")})
    saved = finished_run.model.saved
    data, scores = score_with_outcomes(saved, source_for(saved, folder))
    assert (data.X.table["sex"].count(), scores.features.table["sex"].null_count()) == (0, 0)
