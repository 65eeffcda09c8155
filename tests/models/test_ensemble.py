"""Each part of the default model is the only one that can learn what its test plants."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import torch
from helpers import QUICK, score_all, subjects
from planted import END, NIGHTS, Planted, waits
from pytest import approx
from scipy import optimize

import readmit
from readmit import metrics
from readmit.codes.titles import title
from readmit.core.arrays import Outcome
from readmit.features.history import History
from readmit.features.late_coding import awaits_coding, uncoded
from readmit.models import Ensemble, make_model
from readmit.models.average import AverageHazard, Exposure, Stages
from readmit.models.ensemble.perceptron import forward
from readmit.models.landmarks import Landmarks, Limits, at_home
from readmit.models.lasso import group_lasso


def risks(planted, model=None):
    """Each patient's, at the discharge."""
    data, patient = planted.prepared()
    risk = np.full(planted.patients, np.nan)
    risk[patient] = (model or Ensemble()).fit(data.X, data.y).predict_risk(data.X)
    return risk


def on_day(model, data, patient, day, planted):
    """Each patient's risks of readmission and of death in the 30 days after that day at home."""
    row, days = at_home(data.rows, np.full((len(data.X), 1), day))
    curves, found = model.predict_curves(data.X[row].after(days)), np.full((2, planted.patients), np.nan)
    found[:, patient[row]] = curves.risk(30), curves.death(30)
    return found


def test_a_recent_code_counts_and_an_old_one_does_not():
    planted = Planted(3000)
    has, is_recent = planted.share(0.4), planted.share(0.5)
    for drug, recently in (("H02AB06", is_recent), ("A10BA02", ~is_recent)):  # So that counts of any drug tell nothing.
        planted.add_code(has, "atc", drug, np.where(recently, planted.days(-60, -35), planted.days(-300, -150)))
    planted.returns(np.where(has & is_recent, 0.4, 0.1))
    risk = risks(planted)
    assert [risk[rows].mean() for rows in (has & is_recent, has & ~is_recent)] == approx([0.4, 0.1], abs=0.05)


def test_codes_too_rare_to_learn_count_through_their_parent():
    planted = Planted(3000)
    has = planted.share(0.2)
    letters = [first + second for first in "ABCDEFGHJKLX" for second in "ABCDEFGHX"]
    for who, group in ((has, "L01"), (planted.share(0.2) & ~has, "A11")):
        planted.add_code(who, "atc", planted.random.choice([group + each for each in letters], 3000), -20)
    planted.returns(np.where(has, 0.4, 0.1))
    assert risks(planted)[has].mean() == approx(0.4, abs=0.05)


def test_the_order_of_two_codes_is_learnt():
    planted = Planted(2500)
    first, treated_late = planted.days(-25, -2), planted.share(0.5)
    planted.add_code(planted.everybody, "atc", "J01DD04", first + treated_late)
    planted.add_code(planted.everybody, "icd10", "B96.2", first + ~treated_late)
    planted.returns(np.where(treated_late, 0.35, 0.1))
    risk = risks(planted)
    assert [risk[treated_late].mean(), risk[~treated_late].mean()] == approx([0.35, 0.1], abs=0.05)


def test_a_prescription_that_is_overdue_counts_whichever_drug_it_is():
    planted = Planted(2500)
    gap, has_lapsed = planted.random.choice([10, 60], 2500), planted.share(0.5)
    drug = planted.random.choice([f"{letter}01AA01" for letter in "ABCDGHJLMNPRS"], 2500)
    for refill in range(5):
        planted.add_code(planted.everybody, "atc", drug, -gap * (refill + 1 + has_lapsed) + planted.days(0, 1))
    planted.returns(np.where(has_lapsed, 0.35, 0.1))
    risk = risks(planted, Ensemble(members=["cox"]))
    assert [risk[has_lapsed].mean(), risk[~has_lapsed].mean()] == approx([0.35, 0.1], abs=0.04)


def test_what_brings_a_patient_back_late_is_told_from_what_brings_them_back_soon():
    planted = Planted(3000)
    soon, late = planted.share(0.5), planted.share(0.5)
    planted.columns |= {"soon": soon.astype(int), "late": late.astype(int)}
    planted.returns(np.where(soon, 0.3, 0.1))
    planted.returns(np.where(late, 0.4, 0.05), planted.days(100, 350))
    data, patient = planted.prepared()
    later = Ensemble(members=["cox"]).fit(data.X, data.y).predict_curves(data.X).given_home(90).risk(360)
    assert later[late[patient]].mean() > 3 * later[~late[patient]].mean()


def test_early_returns_are_not_drowned_by_late_ones():
    planted = Planted(4000)
    soon = planted.share(0.5)
    planted.columns["soon"] = soon.astype(int)
    planted.returns(np.where(soon, 0.35, 0.15))
    planted.returns(np.where(soon, 0.1, 0.4), planted.days(100, 450))
    risk = risks(planted, Ensemble(members=["cox"]))
    assert risk[soon].mean() > 1.15 * risk[~soon].mean()


def test_the_trees_learn_sharp_edges():
    random = np.random.default_rng(0)
    X = random.uniform(size=(6000, 2))
    in_a_band = (X[:, 0] * 12).astype(int) % 2 == 0
    y = waits(np.where(in_a_band, 0.02, 0.002), random)
    with_trees, without = (Ensemble(members=each).fit(X[:4000], y[:4000]) for each in (None, ["network"]))
    assert with_trees.score(X[4000:], y[4000:]) > 0.68 > without.score(X[4000:], y[4000:])


def test_the_network_learns_hazards_that_cross():
    random = np.random.default_rng(0)
    X = random.integers(0, 2, (3000, 1))
    time = np.ceil(60 * random.weibull(np.where(X[:, 0], 3, 0.6)))
    y = {"time": np.minimum(time, 200), "event": time <= 200}
    slow_start, fast_start = Ensemble().fit(X, y).predict_curves([[1], [0]]).risk([14, 120])
    assert fast_start[0] > 2 * slow_start[0]
    assert fast_start[1] < slow_start[1]


def test_the_lines_steady_the_others_on_few_rows():
    X, y = subjects(300)
    model = Ensemble().fit(X, y)
    before = model.predict_risk(X)
    model.lines_.intercepts[:] += 1
    assert (model.predict_risk(X) > before).all()


def test_in_a_table_a_code_counts_in_whichever_column_it_stands(tmp_path):
    random, rows = np.random.default_rng(0), 4000
    usual = ["J18.9", "N39.0", "K80.2", "E11.9", "I10", "M54.5", "J44.1", "F32.9", "K21.9", "E78.5"]
    cancers = [f"C{number}.9" for number in (15, 16, 17, 18)]
    codes, has_cancer = random.choice(usual, (rows, 12)), random.random(rows) < 0.08
    codes[has_cancer, random.integers(0, 12, has_cancer.sum())] = random.choice(cancers, has_cancer.sum())
    table = pl.from_numpy(codes, [f"diag_{i}" for i in range(1, 13)], orient="row")
    table = table.with_columns(back=random.random(rows) < np.where(has_cancer, 0.5, 0.1))
    data = readmit.prepare(table, {"table": {"event": "back", "positive": "true"}})
    is_cancer = data.X.table.select(pl.any_horizontal(pl.all().str.contains(":C"))).to_series().to_numpy()
    assert Ensemble().fit(data.X, data.y).predict_risk(data.X)[is_cancer].mean() == approx(0.5, abs=0.12)


@pytest.fixture(scope="module")
def days_at_home():
    """A visit on day 5 foretells a return in the next ten days, and a palliative code a death."""
    planted = Planted(5000)
    visits, is_palliative = planted.share(0.15), planted.share(0.1)
    planted.add_code(visits, "icd10", "R06.0", 5)
    planted.add_code(is_palliative, "icd10", "Z51.5", 5)
    planted.returns(0.1)
    planted.returns(0.4 * visits, planted.days(9, 16))
    planted.returns(0.1, planted.days(31, 400))
    planted.deaths(0.5 * is_palliative, planted.days(9, 30))
    planted.deaths(0.05, planted.days(1, 400))
    return planted, visits & ~is_palliative, is_palliative & ~visits


@pytest.mark.parametrize("name", ["ensemble", "cox", "gboost"])
def test_news_moves_the_risks_of_readmission_and_of_death(name, days_at_home, tmp_path):
    planted, visits, is_palliative = days_at_home
    model, (data, patient) = planted.run(tmp_path / "run", name).model.saved.model, planted.prepared()
    (before, _), (risk, death) = (on_day(model, data, patient, day, planted) for day in (4, 7))
    quiet, is_home = ~visits & ~is_palliative, ~np.isnan(risk)
    is_back, has_died = planted.back < np.minimum(planted.dies, 38), planted.dies < np.minimum(planted.back, 38)
    assert np.nanmean(before[visits]) == approx(np.nanmean(before[quiet]), rel=0.1)
    assert np.nanmean(risk[visits]) == approx(is_back[visits & is_home].mean(), rel=0.4)
    assert np.nanmean(risk[visits]) > 2 * np.nanmean(risk[quiet])
    assert np.nanmean(death[is_palliative]) == approx(has_died[is_palliative & is_home].mean(), rel=0.35)
    assert np.nanmean(risk) == approx(is_back[is_home].mean(), rel=0.1)


def test_a_new_result_is_judged_against_the_patients_own_level():
    planted = Planted(4000)
    own, worsens = np.exp(planted.random.normal(0, 0.5, 4000)), planted.share(0.25)
    planted.returns(0.08)
    planted.returns(0.4 * worsens, planted.days(9, 20))
    levels = {-100: own, 0: own * np.exp(planted.random.normal(0, 0.5, 4000)), 5: own * np.where(worsens, 1.6, 1)}
    results = pl.concat(
        pl.DataFrame({"patient_id": range(4000), "date": planted.discharge + day, "code": "CREATININE", "value": value})
        .with_columns(unit=pl.lit("mg/dL"))
        .filter(planted.back > day)
        for day, value in levels.items()
    )
    data = readmit.prepare(planted.tables() | {"measurements": results}, END)
    row, days = at_home(data.rows, np.full((len(data.X), 1), 7))
    risk = Ensemble().for_days_at_home().fit(data.X, data.y).predict_risk(data.X[row].after(days))
    has_worsened = worsens[data.who["patient_id"].cast(int).to_numpy()[row]]
    assert metrics.auroc(np.full(len(row), 30), has_worsened, risk) > 0.95


def test_a_stay_that_is_not_coded_yet_is_average_even_before_calibration():
    planted = Planted(3000)
    operated = planted.share(0.6)
    planted.columns |= {"diagnosis": planted.random.choice(["J18.9", "N39.0"], 3000)}
    planted.add_code(operated, "icd10pcs", "0FT44ZZ", -3)
    planted.returns(np.where(operated, 0.3, 0.05))
    data, patient = planted.prepared()
    model = Ensemble().fit(data.X, data.y)
    assert model.predict_risk(uncoded(data.X)).mean() == approx(0.2, abs=0.035)
    assert model.predict_risk(data.X)[~operated[patient]].mean() == approx(0.05, abs=0.03)


@pytest.fixture(scope="module")
def one_cause(tmp_path_factory):
    """Few stays have any diagnosis, and having one takes the risk from 5% to 50%."""
    planted = Planted(4000)
    ill = planted.share(0.15)
    planted.add_code(ill, "icd10", "I50.9", 0)
    planted.returns(np.where(ill, 0.5, 0.05))
    return planted, ill, planted.run(tmp_path_factory.mktemp("planted") / "run", "ensemble")


def test_where_few_stays_have_a_code_lacking_one_means_none(one_cause):
    _, ill, run = one_cause
    risk, has_it = run.predictions["risk_30"].to_numpy(), ill[run.predictions["patient_id"].cast(int)]
    assert risk[has_it].mean() == approx(0.5, abs=0.05)
    assert risk[~has_it].mean() == approx(0.05, abs=0.01)


def test_the_reasons_name_the_planted_cause(one_cause):
    planted, ill, run = one_cause
    scores = score_all(run.model.saved, planted.tables())
    for reasons, has_it in zip(scores.reasons(range(200)), ill[scores.who["patient_id"][:200].cast(int)], strict=True):
        assert any(each.startswith("Heart failure (I50), recorded at discharge (+") for each in reasons) == has_it
    driver = next(each for each in run.model.saved.drivers[:3] if each.words == "Heart failure (I50)")
    assert driver.direction == "raises"
    assert driver.low < driver.weight < driver.high


def test_the_saved_model_keeps_its_level_on_new_patients_and_scores_without_torch(hospital, tmp_path):
    run = readmit.run(hospital, tmp_path / "run", models="ensemble", folds=2, settings=QUICK)
    rate = metrics.aalen_johansen(run.cohort["time"], run.cohort["event"]).risk(30)[0]
    readmit.simulate(tmp_path / "new", 6000, seed=9, format="parquet")
    new = score_all(run.model.saved, tmp_path / "new").features.for_models()
    for inputs in (new, uncoded(new)):
        assert run.model.saved.model.predict_risk(inputs).mean() == approx(rate, rel=0.12)
    program = "import sys, readmit; readmit.predict(*sys.argv[1:], reasons=False); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program, run.folder, hospital], check=False).returncode == 0


def test_the_forward_pass_is_one_for_numpy_and_torch():
    network = Ensemble().fit(*subjects(200)).network_
    x = np.random.default_rng(0).normal(size=(5, len(network.scale))).astype(np.float32)
    in_torch = forward({name: torch.tensor(each) for name, each in network.weights.items()}, torch.tensor(x))
    assert forward(network.weights, x) == approx(in_torch.numpy(), abs=1e-5)


def test_the_group_lasso_finds_what_a_general_optimiser_finds():
    random = np.random.default_rng(0)
    X, subject = random.normal(size=(2000, 6)), np.array([0, 0, 1, 2, 2, 3])
    X -= X.mean(axis=0)
    case = random.random(2000) < -np.expm1(-0.2 * np.exp(X @ [0.5, -0.3, 0.2, 0, 0, 0]))

    def naive(point):
        hazard, weights = 0.2 * np.exp(point[0] + X @ point[1:]), point[1:]
        sizes = np.array([np.sqrt(np.mean(weights[subject == each] ** 2)) for each in subject])
        return hazard[~case].sum() - np.log(-np.expm1(-hazard[case])).sum() + 20 * np.log(1 + 2 * sizes).sum()

    best = optimize.minimize(naive, np.full(7, 0.1), method="Powell", tol=1e-9).x
    line = group_lasso(X.astype(np.float32), subject, Exposure(0.2 * ~case, 1.0 * case, 0.2 * case), 40)
    assert line.weights == approx(best[1:], abs=0.01)
    assert line.intercept == approx(best[0], abs=0.03)


def test_exposure_by_hand():
    """The hazard is 0.01 a day. Somebody who is at home on day 10 comes back 20 days later."""
    stages = Stages(np.array([0, 7, 30]), 30, 90)
    edges, cumulative, tied = np.array([-1, 0, 100]), np.array([[0, 0, 1.0]]), np.array([[0, 0.01]])
    average = AverageHazard((1,), edges, cumulative, tied, stages, np.array([0, 7, 30, 100]))
    exposure = average.exposure(np.array([10, 90, 0]), Outcome.of([20, 21, 1], [1, 0, 0]))
    assert exposure.survived[:2, 0] == approx(np.array([[0.07, 0.12, 0], [0.07, 0.03, 0]]))
    assert (exposure.events[0, 0].tolist(), exposure.last[0, 0, 1]) == ([0, 1, 0], approx(0.01))
    curves = average.curves(np.array([10, 90]), np.log([[[2, 1, 1]]] * 2))
    assert curves.risk([7, 30]) == approx(-np.expm1([[-0.14, -0.37], [-0.14, np.nan]]), nan_ok=True)


def test_the_members_that_earlier_runs_name_are_still_understood():
    assert make_model("ensemble", {"ensemble": {"members": ["sequence"]}}).fit(*subjects(100)).network_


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


@pytest.mark.parametrize("in_a_column", [True, False])
def test_a_harmless_diagnosis_gets_no_credit_for_the_rest_of_the_coding(in_a_column, tmp_path):
    planted = Planted(2500)
    is_surgical, is_coded = planted.share(0.5), planted.share(0.92)
    harmless = planted.random.choice([f"L{number}.9" for number in range(20, 31)] + ["H52.4", "H10.9", "J06.9"], 2500)
    planted.columns["DRG"] = np.where(is_surgical, "surgical", "medical")
    if in_a_column:
        planted.columns["diagnosis"] = pl.Series(harmless).scatter(np.flatnonzero(~is_coded), None)
    else:
        planted.add_code(is_coded, "icd10", harmless, 0)
    planted.returns(np.where(is_surgical, 0.5, 0.05))
    planted.add_code(planted.everybody, "atc", "N02BE01", -1)
    scores = score_all(planted.run(tmp_path / "run", "ensemble", folds=2).model.saved, planted.tables())
    large = {reason.words for reasons in scores.explained(range(200)) for reason in reasons if reason.size > 0.15}
    assert all(words.startswith("DRG") for words in large)


def test_no_order_of_codes_is_saved_that_only_a_few_patients_have():
    planted = Planted(2000)
    is_first = planted.share(0.5)
    planted.add_code(planted.everybody, "icd10", "N18.4", -2 - is_first)
    planted.add_code(planted.everybody, "icd10", "I50.9", -3 + is_first)
    data, patient = planted.prepared()
    observed, expected = is_first[patient] * 1.0, np.full(len(patient), 0.5)
    assert len(History.fit(data.X.coded, patient, observed, expected).pairs) == 1
    assert not History.fit(data.X.coded, patient % 10, observed, expected).pairs


@pytest.fixture(scope="module")
def coded_a_week_later():
    """The DRG and a diagnosis tell, and are known six days after the discharge. So does dialysis, which is prompt."""
    planted = Planted(4000)
    is_surgical, has_cirrhosis, is_on_dialysis = (planted.share(share) for share in (0.3, 0.1, 0.2))
    planted.columns["DRG"] = np.where(is_surgical, "surgical", "medical")
    planted.add_code(planted.everybody, "icd10", np.where(has_cirrhosis, "K74.6", "J18.9"), 0)
    planted.add_code(is_on_dialysis, "icd10pcs", "5A1D70Z", -2)
    planted.returns(0.05 + 0.2 * is_surgical + 0.4 * has_cirrhosis + 0.25 * is_on_dialysis, planted.days(8, 30))
    tables = planted.tables()
    late = pl.when(system="icd10").then(pl.col("date") + pl.duration(days=6))
    tables["events"] = tables["events"].with_columns(known=late)
    return tables, is_surgical, has_cirrhosis, is_on_dialysis


def test_coding_that_is_known_only_later_counts_from_then_and_a_prompt_procedure_at_once(coded_a_week_later, tmp_path):
    tables, *kinds = coded_a_week_later
    model = readmit.run(tables, tmp_path / "run", models="ensemble", folds=2, settings=QUICK | END).model.saved.model
    data = readmit.prepare(tables, END)
    is_back = (data.outcome.event == 1) & (data.outcome.time <= 30)
    kinds = [each[data.who["patient_id"].cast(int)] for each in kinds]
    at_discharge, a_week_later = (model.predict_risk(data.X.after(day)) for day in (0, 7))
    assert [a_week_later[rows].mean() for rows in kinds] == approx([is_back[rows].mean() for rows in kinds], rel=0.15)
    expected = [is_back.mean(), is_back.mean(), is_back[kinds[2]].mean()]
    assert [at_discharge[rows].mean() for rows in kinds] == approx(expected, rel=0.15)


@pytest.mark.parametrize("slips", [1, 15])
def test_wild_values_do_not_flatten_their_column(slips):
    X, y = subjects(1500)
    wild = X.with_columns(X["a"].clone().scatter(range(slips), 9999))
    assert Ensemble(members=["cox"]).fit(wild, y).score(X, y) > Ensemble(members=["cox"]).fit(X, y).score(X, y) - 0.05


def test_the_stays_whose_coding_is_withheld_come_back_as_often_as_the_rest(hospital):
    rows = readmit.prepare(hospital).rows
    for seed in range(3):
        inputs, outcome = Landmarks.drawn(rows, 30, seed, Limits(np.inf, 0)).partly_uncoded(seed).rows
        is_back = (outcome.event == 1) & (outcome.time <= 30)
        assert awaits_coding(inputs)[is_back].mean() == approx(0.25, abs=0.005)


def test_the_level_in_each_stage_is_right_though_the_average_falls_as_the_sickest_leave():
    random = np.random.default_rng(0)
    X = (random.random((6000, 1)) < 0.3).astype(int)
    y = waits(np.where(X[:, 0], 0.05, 0.003), random)
    risk = Ensemble(members=["cox"]).fit(X, y).predict_curves(X).risk([7, 30]).mean(axis=0)
    assert risk == approx([(y["time"] <= day).mean() for day in (7, 30)], rel=0.07)


@pytest.mark.parametrize("spread", [0, 0.8])
def test_a_long_list_of_categories_tells_by_each_ones_rate_and_no_row_sees_its_own_outcome(spread):
    random = np.random.default_rng(0)
    ward, effect = random.integers(0, 300, 18_000), random.normal(0, spread, 300)
    X, y = (
        pl.DataFrame({"ward": ward.astype(str)}, {"ward": pl.Categorical}),
        waits(0.003 * np.exp(effect[ward]), random),
    )
    risk = Ensemble().fit(X[:9000], y[:9000]).predict_risk(X[9000:])
    assert np.abs(risk + np.expm1(-0.09 * np.exp(effect[ward[9000:]]))).mean() < (0.035 if spread else 0.01)


def test_a_code_of_this_stay_is_told_from_the_same_code_just_before_it(monkeypatch):
    monkeypatch.setattr("readmit.features.history.MOST_PAIRS", 0)  # Their order would tell too.
    planted = Planted(3000)
    in_the_stay = planted.share(0.5)
    planted.add_code(planted.everybody, "atc", "C03CA01", np.where(in_the_stay, -NIGHTS, -NIGHTS - 1))
    planted.add_code(planted.everybody, "atc", "A10BA02", np.where(in_the_stay, -NIGHTS - 1, -NIGHTS))
    planted.returns(np.where(in_the_stay, 0.35, 0.1))
    assert risks(planted, Ensemble(members=["cox"]))[~in_the_stay].mean() == approx(0.1, abs=0.04)


def test_a_strong_effect_among_few_events_is_not_shrunk_away():
    planted = Planted(2500)
    for number in range(10, 90):
        planted.add_code(planted.share(0.05), "icd10", f"M{number}", planted.days(-300, -30))
    planted.add_code(is_ill := planted.share(0.015), "icd10", "K74.6", 0)
    planted.returns(np.where(is_ill, 0.7, 0.05))
    assert risks(planted, Ensemble(members=["cox"]))[is_ill].mean() == approx(
        np.mean(planted.back[is_ill] < 31), abs=0.15
    )


def test_nothing_is_kept_of_a_code_that_only_one_patient_had_in_the_stay():
    planted = Planted(1000)
    planted.add_code(planted.share(0.3), "icd10", "B20", -300)
    planted.add_code(np.arange(1000) == 0, "icd10", "B20", -2)
    planted.returns(0.2)
    data = planted.prepared()[0]
    model = Ensemble().fit(data.X, data.y)
    column = model.design_.subjects.index("icd10:B20 in the stay")
    assert (model.centre_[column], model.lines_.weights[:, :, column].any(), column in model.columns_) == (
        0,
        False,
        False,
    )


def test_the_trees_take_the_news_from_the_lines(days_at_home):
    planted, visits, _ = days_at_home
    data, patient = planted.prepared()
    models = (Ensemble(members=each, daily=True).fit(data.X, data.y) for each in (["cox"], ["trees"]))
    lines_alone, with_trees = (np.nanmean(on_day(model, data, patient, 7, planted)[0, visits]) for model in models)
    assert with_trees == approx(lines_alone, rel=0.15)
