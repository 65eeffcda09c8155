"""One table with a yes/no outcome and no time."""

import re
import tomllib

import numpy as np
import polars as pl
import pytest
from helpers import page_text, write
from sklearn.metrics import roc_auc_score

import readmit
from readmit import api
from readmit.core.errors import InputError

OPTIONS = ("--event", "back", "--positive", "<30")


def stays(rows=1200, seed=0, level=-0.5):
    random = np.random.default_rng(seed)
    a = random.normal(size=rows).round(3)
    is_back = random.random(rows) < 1 / (1 + np.exp(-level - a))
    back = np.where(is_back, "<30", random.choice(["NO", ">30"], rows))
    return pl.DataFrame({"id": np.arange(rows), "patient_nbr": 5000 + np.arange(rows) // 2, "a": a, "back": back})


def naming(positive, **more):
    return {"table": {"event": "back", "positive": positive, **more}}


def events(written, positive):
    table = pl.DataFrame({"mrn": [f"P{i:03}" for i in range(len(written))], "a": 1.5, "back": written})
    return readmit.prepare(table, naming(positive)).y["event"].to_list()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("yes-no") / "run"
    return readmit.run(stays(), out, models="cox", folds=2, workers=1, settings=naming("<30"))


@pytest.mark.parametrize(
    ("written", "positive"),
    [
        (["<30", ">30", "< 30", "NO"], "<30"),
        (["Yes", "No", "YES ", "no"], "yes"),
        (["TRUE", "FALSE", "Y", "N"], "1"),
        ([True, False, True, False], True),
        ([1.0, 0.0, 1.0, 0.0], 1),
        ([0, 1, 0, 1], 0),
        (["2.0", "1", "2", "3"], "2"),
        (["x", None, "X", ""], "x"),
    ],
)
def test_the_positive_value_is_an_event_however_it_is_spelt(written, positive):
    assert events(written, positive) == [1, 0, 1, 0]


def test_a_blank_beside_yes_and_no_is_unknown():
    assert events(["yes", "no"] * 100 + ["?"], "yes") == [1, 0] * 100
    with pytest.raises(InputError, match="1 of 3 rows have no outcome"):
        events(["yes", "no", None], "yes")


def test_an_outcome_that_does_not_vary_is_refused():
    with pytest.raises(InputError, match=r"never holds 'readmited'. Did you mean 'Readmitted'\?"):
        events(["Readmitted", "Home"], "readmited")
    with pytest.raises(InputError, match="in every row"):
        events(["yes", "Y"], "yes")


def test_a_time_beside_the_outcome_is_no_feature_unless_it_is_kept():
    table = stays().with_columns(Time=pl.col("id") % 17)
    data = readmit.prepare(table, naming("<30") | {"run": {"horizon": 90}})
    assert (data.X.table.columns, set(data.y["time"])) == (["a"], {90})
    kept = readmit.prepare(table, naming("<30") | {"features": {"keep": "time_recorded"}})
    assert kept.X.table.columns == ["a", "time_recorded"]
    with pytest.raises(InputError, match="goes with neither --time"):
        readmit.prepare(table, naming("<30", time="time"))


def test_records_have_no_positive_value(hospital):
    with pytest.raises(InputError, match="is for one table"):
        readmit.prepare(hospital, naming("yes"))


def test_a_patients_rows_share_a_fold(run):
    folds = run.predictions.group_by("patient_id").agg(pl.col("fold").n_unique())
    assert (folds.height, folds["fold"].max()) == (600, 1)
    assert run.model.features == ["a"]


def test_a_column_that_repeats_the_outcome_stops_the_run(tmp_path):
    table = stays().with_columns(days_out=pl.when(back="<30").then(pl.col("id") % 29))
    with pytest.raises(InputError, match="'days_out'"):
        readmit.run(table, tmp_path / "run", models="cox", workers=1, settings=naming("<30"))


def test_the_figures_are_those_at_the_horizon(run):
    assert all(name.endswith("_30") for name in run.metrics["metric"])
    fold = run.predictions.filter(fold=1)
    auroc = run.metrics.filter(fold=1, metric="auroc_30")["value"].item()
    assert auroc == pytest.approx(roc_auc_score(fold["event"], fold["risk_30"]))
    text = page_text(run.report)
    assert "It ranks a row with the event above one without" in text
    assert not re.search("Concordance|IBS|Censored|What happened|further ahead|by time", text)


def test_only_the_risk_at_the_horizon_is_predicted(run):
    new = stays(seed=1).drop("back")
    table = api.predict(run.folder, new)
    assert table.columns == ["patient_id", "risk_30", "blank_inputs", "unseen_inputs", "model_id"]
    assert table["patient_id"].to_list() == new["patient_nbr"].cast(str).to_list()
    with pytest.raises(InputError, match="only the risk at its horizon, 30"):
        api.predict(run.folder, new, horizons=[7, 30])

    forecast = readmit.load(run.folder).predict(new)
    assert forecast[:3].risk(30) == pytest.approx(table["risk_30"][:3])
    for ask in (lambda: forecast.risk(7), lambda: forecast.survival(90), forecast.median, lambda: forecast.area(30)):
        with pytest.raises(InputError, match="only the risk at its horizon"):
            ask()


def test_validation_remembers_the_outcome_and_takes_another_spelling(run, tmp_path, command):
    new = stays(seed=1)
    remembered = api.validate(run.folder, new, tmp_path / "first", recalibrate=True)
    assert all(name.endswith("_30") for name in remembered["metric"])
    assert "median_days" not in api.predict(tmp_path / "first", new).columns

    write(tmp_path, new=new.with_columns(again=pl.col("back") == "<30").drop("back"))
    options = ("--event", "again", "--positive", "true", "--out", tmp_path / "second")
    assert command("validate", run.folder, tmp_path / "new.csv", *options).status == 0
    assert pl.read_csv(tmp_path / "second" / "metrics.csv")["value"].to_numpy() == pytest.approx(remembered["value"])


def test_cox_is_calibrated(run, tmp_path):
    metrics = api.validate(run.folder, stays(6000, seed=1), tmp_path / "new")
    assert metrics.filter(metric="observed_expected_30")["value"].item() == pytest.approx(1, abs=0.07)


def test_recalibrating_gives_the_new_rate(run, tmp_path):
    new = stays(6000, seed=1, level=0.3)
    api.validate(run.folder, new, tmp_path / "new", recalibrate=True)
    assert api.predict(tmp_path / "new", new)["risk_30"].mean() == pytest.approx(
        (new["back"] == "<30").mean(), abs=0.02
    )


def test_each_command_leads_to_the_options_and_takes_them(tmp_path, command):
    file = write(tmp_path, stays=stays()) / "stays.csv"
    for name, *out in (["check", "--out", tmp_path / "check"], ["cohort", "--out", tmp_path / "c.csv"], ["init"]):
        assert "--event COLUMN --positive VALUE" in command(name, file, *out).err
        assert command(name, file, *out, "--event", "back", "--positive", "<3").status == 2
        assert command(name, file, *out, *OPTIONS).status == 0
    assert tomllib.loads((tmp_path / "study.toml").read_text())["table"] == {"event": "back", "positive": "<30"}


def test_a_run_repeats_from_its_study(tmp_path, command):
    file, out = write(tmp_path, stays=stays()) / "stays.csv", tmp_path / "run"
    result = command("run", file, *OPTIONS, "--models", "cox", "--folds", 2, "--workers", 1, "--out", out)
    assert result.out.split()[:4] == ["model", "auroc_30", "brier_30", "observed_expected_30"]
    assert readmit.prepare(out / "study.toml").table().equals(pl.read_parquet(out / "cohort.parquet"))


def test_ucis_diabetes_stays_are_read_as_they_are(public_data):
    settings = {"table": {"event": "readmitted", "positive": "<30"}}
    data = readmit.prepare(public_data / "uci-diabetes" / "diabetic_data.csv.gz", settings)
    assert (len(data.X), data.patients, data.y["event"].sum()) == (101_766, 71_518, 11_357)
    kinds = {feature.name: feature.kind for feature in data.X.features}
    assert "encounter_id" not in kinds
    assert {kinds[name] for name in ("age", "admission_type_id", "discharge_disposition_id")} == {"category"}
    assert [name for name in kinds if kinds[name] == "code"] == ["diag_1", "diag_2", "diag_3"]
    assert set(data.X.table["A1Cresult"]) == {"none", "norm", ">7", ">8"}


def test_an_outcome_that_is_spelt_like_its_header_is_no_repeated_header(tmp_path):
    rows = [f"{40 + i % 50},{'not ' * (i % 4 > 0)}readmitted" for i in range(200)]
    file = write(tmp_path, stays="\n".join(["age,readmitted", *rows, "age,readmitted", *rows])) / "stays.csv"
    data = readmit.prepare(file, {"table": {"event": "readmitted", "positive": "readmitted"}})
    assert (len(data.X), data.outcome.event.sum()) == (400, 100)


def test_a_column_in_one_revision_of_icd_is_not_swayed_by_one_in_the_other():
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "diag_1": random.choice(["428.0", "486", "250.00", "414.01", "599.0", "V58.61"], 600),
            "dx10": random.choice(["I509", "J189", "N390", "K802", "I10", "E871"], 600),
            "back": random.choice(["yes", "no"], 600),
        }
    )
    codes = readmit.prepare(table, {"table": {"event": "back", "positive": "yes"}}).X.table
    assert [{code.partition(":")[0] for code in codes[name]} for name in ("diag_1", "dx10")] == [{"icd9"}, {"icd10"}]


def test_one_patient_who_always_comes_back_is_no_leak(tmp_path):
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "patient_id": [*range(1500), *[9999] * 32],
            "service": [*random.choice(["medicine", "surgery"], 1500), *["sickle cell"] * 32],
            "back": [*random.choice(["yes", "no"], 1500, p=[0.1, 0.9]), *["yes"] * 32],
        }
    )
    settings = {"table": {"event": "back", "positive": "yes"}}
    run = readmit.run(table, tmp_path / "run", models="cox", folds=2, workers=1, settings=settings)
    assert "100% of rows" not in page_text(run.report)


def test_scoring_stops_if_many_cells_hold_more_codes_than_in_training(tmp_path):
    random = np.random.default_rng(0)
    codes = random.choice(["I50.9", "J18.9", "N39.0", "K80.2", "E11.9"], 400)
    table = pl.DataFrame({"diag_1": codes, "back": random.choice(["yes", "no"], 400)})
    settings = {"table": {"event": "back", "positive": "yes"}}
    run = readmit.run(table, tmp_path / "run", models="cox", folds=2, workers=1, settings=settings)
    with pytest.raises(readmit.InputError, match="more codes in a cell"):
        run.model.predict(table.with_columns(diag_1="I10; " + pl.col("diag_1")))
