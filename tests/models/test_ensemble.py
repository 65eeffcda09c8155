"""Each member of the default model is the only one that can learn what its test plants."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import torch
from helpers import QUICK, score_all, subjects
from planted import Planted, waits
from pytest import approx
from scipy import optimize

import readmit
from readmit import metrics
from readmit.features.late_coding import uncoded
from readmit.models import Ensemble, make_model
from readmit.models.average import Exposure
from readmit.models.ensemble.members import forward
from readmit.models.lasso import group_lasso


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
    data, patient = planted.prepared()
    risk = Ensemble(members=["cox"]).fit(data.X, data.y).predict_risk(data.X)
    assert risk[soon[patient]].mean() > 1.15 * risk[~soon[patient]].mean()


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


def test_the_linear_models_steady_the_others_on_few_rows():
    X, y = subjects(300)
    model = Ensemble().fit(X, y)
    before = model.predict_risk(X)
    model.linear_.intercepts[:] += 1
    assert (model.predict_risk(X) > before).all()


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
    X, group = random.normal(size=(2000, 6)), np.array([0, 0, 1, 2, 2, 3])
    X -= X.mean(axis=0)
    case = random.random(2000) < -np.expm1(-0.2 * np.exp(X @ [0.5, -0.3, 0.2, 0, 0, 0]))

    def naive(point):
        hazard, weights = 0.2 * np.exp(point[0] + X @ point[1:]), point[1:]
        sizes = np.array([np.sqrt(np.mean(weights[group == each] ** 2)) for each in group])
        return hazard[~case].sum() - np.log(-np.expm1(-hazard[case])).sum() + 20 * np.log(1 + 2 * sizes).sum()

    best = optimize.minimize(naive, np.full(7, 0.1), method="Powell", tol=1e-9).x
    fit = group_lasso(X.astype(np.float32), group, Exposure(0.2 * ~case, 1.0 * case, 0.2 * case), 40)
    assert fit.weights == approx(best[1:], abs=0.01)
    assert fit.intercept == approx(best[0], abs=0.03)


def test_the_members_that_earlier_runs_name_are_still_understood():
    assert make_model("ensemble", {"ensemble": {"members": ["sequence"]}}).fit(*subjects(100)).network_


@pytest.mark.parametrize("slips", [1, 15])
def test_wild_values_do_not_flatten_their_column(slips):
    X, y = subjects(1500)
    wild = X.with_columns(X["a"].clone().scatter(range(slips), 9999))
    assert Ensemble(members=["cox"]).fit(wild, y).score(X, y) > Ensemble(members=["cox"]).fit(X, y).score(X, y) - 0.05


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
