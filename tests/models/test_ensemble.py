import shutil

import numpy as np
import polars as pl
import pytest
import torch
from helpers import every_token, score_all, stays, subjects, write
from polars.testing import assert_frame_equal
from pytest import approx

import readmit
from readmit import metrics
from readmit.codes.titles import title
from readmit.core.arrays import Outcome
from readmit.core.settings import RunSettings
from readmit.features.counts import CodeCounts
from readmit.features.documents import SPECIAL, Vocabulary
from readmit.features.late_coding import uncoded
from readmit.models import Cox, Ensemble
from readmit.models.bins import Bins
from readmit.models.hazards import incidence
from readmit.models.nets.convolution import CodeConvolution
from readmit.models.stacking import exposure_and_events, fit_weights, hazards
from readmit.training.folds import make_folds

END = {"cohort": {"end": "2020-12-31"}}


def test_counts_by_hand(tmp_path):
    days = ["01-01", "02-01", "03-01", "04-01", "11-28", "12-03"]
    events = "patient_id,date,system,code\n" + "\n".join(
        f"A,2020-{day},x,{code}" for day, code in zip(days, "aaaabb", strict=True)
    )
    timeline = readmit.prepare(write(tmp_path, admissions=stays("A,12-01,12-05"), events=events), END).X.timeline
    row = CodeCounts(Vocabulary([*SPECIAL, "x:A", "x:B", "x:C"]), ["x"]).for_trees(timeline)[0]
    assert row[:9] == approx([248, 0, 4, 2, 2, 2, np.nan, np.nan, np.nan], nan_ok=True)  # Days since, lately, ever.
    assert row[9:].tolist() == [1, 1, 1, 5, 1, 1]  # Four windows before the stay, in it, and one code overdue.


def test_the_dated_look_up_equals_the_plain_layers():
    torch.manual_seed(0)
    layer = CodeConvolution(tokens=30, size=8, filters=11, ages=5).double()
    documents, ages = torch.randint(1, 30, (6, 20), dtype=torch.int32), torch.randint(0, 5, (6, 20), dtype=torch.uint8)
    documents[0], documents[1, :12] = 0, 0
    fast, plain = (
        [out := form(documents, ages), *torch.autograd.grad(out.square().sum(), list(layer.parameters()))]
        for form in (layer.looked_up, layer.plain)
    )
    assert all(torch.allclose(*pair) for pair in zip(fast, plain, strict=True))


def test_stacking_finds_the_member_that_knows_and_its_scale():
    X, y = subjects(6000, deaths=True)
    outcome = Outcome.of(*y)
    bins, curves = Bins.fit(outcome, 30), Cox().fit(X, y).predict_curves(X)
    hazard = hazards(curves, bins)
    assert incidence(hazard)[1] == approx(curves.death(bins.edges[1:]))
    exposure, events = exposure_and_events(outcome, bins)
    timid, noise = np.log(hazard[0]) / 2, np.random.default_rng(0).normal(size=hazard[0].shape)
    assert fit_weights(np.stack([timid, noise]), exposure, events[0], prior_sd=(9, 9)) == approx([2, 0], abs=0.1)


def test_withholding_gives_the_features_of_records_not_yet_coded(tmp_path):
    events = "patient_id,date,system,code\nA,2020-01-02,icd10,J44.9\nA,2020-03-02,atc,C03CA01"
    late = "\nA,2020-03-05,icd10,C78.7\nA,2020-03-01,icd10,N18.4"
    whole, early = (
        readmit.prepare(
            write(
                tmp_path / name,
                admissions=stays("A,01-01,01-05,I50.9", f"A,03-01,03-05,{code}", columns="diagnosis"),
                events=events + more,
            ),
            END,
        ).X[[1]]
        for name, code, more in (("whole", "I21.4", late), ("early", "", ""))
    )
    assert_frame_equal(uncoded(whole).table, early.table)
    vocabulary = every_token(whole.timeline)
    assert (vocabulary.documents(uncoded(whole).timeline) == vocabulary.documents(early.timeline)).all()
    assert (whole.timeline.stay_is_coded(), early.timeline.stay_is_coded()) == ([True], [False])


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Records in which one diagnosis of the stay, and nothing else, takes the risk from 5% to 50%."""
    folder, random, rows = tmp_path_factory.mktemp("planted"), np.random.default_rng(0), 5000
    ill = random.random(rows) < 0.15
    back, admit = (
        random.random(rows) < np.where(ill, 0.5, 0.05),
        np.datetime64("2020-01-01") + random.integers(0, 200, rows),
    )
    first = pl.DataFrame(
        {"patient_id": np.arange(rows), "admit": admit, "discharge": admit + 3, "age": random.integers(40, 90, rows)}
    )
    again = first.with_columns(admit=admit + random.integers(6, 30, rows), discharge=None).filter(back)
    codes = [np.where(ill, "I50.9", "R07.9"), random.choice(["J06.9", "M54.5", "K21.9"], rows)]
    events = pl.concat(
        first.select("patient_id", date="discharge", system=pl.lit("icd10"), code=pl.Series(each)) for each in codes
    )
    write(folder / "records", admissions=pl.concat([first, again], how="vertical_relaxed"), events=events)
    return folder, readmit.run(folder / "records", folder / "run", models="ensemble", folds=2, settings=END)


def test_it_is_calibrated_with_and_without_the_stays_own_codes(planted, tmp_path):
    folder, run = planted
    early = shutil.copytree(folder / "records", tmp_path / "early")
    write(early, events="patient_id,date,system,code\n0,2019-01-01,icd10,J06.9")
    for records in (folder / "records", early):
        risk = run.model.predict(records, {"feed": {"accept": "events"}}).risk(30)
        assert metrics.observed_expected(run.cohort["time"], run.cohort["event"], risk) == approx(1, abs=0.1)


def test_the_reasons_name_the_simulated_cause(planted):
    folder, run = planted
    scores = score_all(run.model.saved, folder / "records")
    ill = scores.features.table["charlson"][:200] > 0
    for reasons, has_it in zip(scores.reasons(range(200)), ill, strict=True):
        assert any(each.startswith("Heart failure (I50), recorded at discharge (+") for each in reasons) == has_it
    driver = next(each for each in run.model.saved.drivers[:3] if each.words == "Heart failure (I50)")
    assert driver.direction == "raises"
    assert driver.low < driver.weight < driver.high


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("icd9:4280", "Congestive heart failure, unspecified (4280)"),
        ("icd10:Z7901", "Long term (current) drug therapy (Z79)"),
        ("icd10:Z66", "Do not resuscitate (Z66)"),
        ("atc:C03CA01", "Water tablet (C03CA)"),
        ("atc:A10BA02", "Medicine A10BA02"),
    ],
)
def test_titles(name, words):
    assert title(name, {"atc:C03CA": "Water tablet"}) == words


def test_what_the_folds_settled_trains_it_on_every_row():
    X, y = subjects(800)
    first = Ensemble().fit(X[:400], y[:400])
    again = Ensemble().fit(X[:600], y[:600], settled=first.settled_)
    assert again.settled_ == first.settled_
    assert again.score(X[600:], y[600:]) > 0.7


def test_the_saved_model_keeps_its_level_on_new_patients(hospital, tmp_path):
    quick = {"report": {"later_period": False, "without_weather": False}}
    saved = readmit.run(hospital, tmp_path / "run", models="ensemble", folds=2, settings=quick)
    rate = metrics.aalen_johansen(saved.cohort["time"], saved.cohort["event"]).risk(30)[0]
    readmit.simulate(tmp_path / "new", 6000, seed=9, format="parquet")
    new = score_all(saved.model.saved, tmp_path / "new").features
    for inputs in (new, uncoded(new)):
        assert saved.model.saved.model.predict_risk(inputs).mean() == approx(rate, rel=0.12)


def test_folds_on_either_side_of_a_size_have_the_same_members(tmp_path, monkeypatch):
    trial = write(tmp_path, trial=pl.concat(subjects(403), how="horizontal")) / "trial.csv"
    sizes = [len(fold.train) for fold in make_folds(readmit.prepare(trial).rows, RunSettings(folds=2))]
    assert sizes[0] != sizes[1]
    monkeypatch.setattr("readmit.models.ensemble.BINS_ROWS", max(sizes))
    model = readmit.run(trial, tmp_path / "run", models="ensemble", folds=2).model.saved.model
    assert list(model.members_) == ["cox", "trees", "network"]
    assert model.weights_.sum(axis=1) == approx([1, 1], abs=0.12)
