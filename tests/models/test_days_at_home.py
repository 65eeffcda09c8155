"""Models that learn from the days after a discharge: their rows, their likelihood, and what they make of news."""

import numpy as np
import polars as pl
import pytest
from planted import END, Planted
from pytest import approx

import readmit
from readmit import metrics
from readmit.core.arrays import Outcome
from readmit.features.late_coding import awaits_coding
from readmit.models import Ensemble
from readmit.models.average import AverageHazard, Stages
from readmit.models.landmarks import Landmarks, Limits, at_home


def on_day(model, data, patient, day, planted):
    """Each patient's risks of readmission and of death in the 30 days after that day at home."""
    row, days = at_home(data.rows, np.full((len(data.X), 1), day))
    curves, found = model.predict_curves(data.X[row].after(days)), np.full((2, planted.patients), np.nan)
    found[:, patient[row]] = curves.risk(30), curves.death(30)
    return found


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


def test_the_trees_take_the_news_from_the_linear_models(days_at_home):
    planted, visits, _ = days_at_home
    data, patient = planted.prepared()
    models = (Ensemble(members=each, daily=True).fit(data.X, data.y) for each in (["cox"], ["trees"]))
    linear_alone, with_trees = (np.nanmean(on_day(model, data, patient, 7, planted)[0, visits]) for model in models)
    assert with_trees == approx(linear_alone, rel=0.15)


def test_the_stays_whose_coding_is_withheld_come_back_as_often_as_the_rest(hospital):
    rows = readmit.prepare(hospital).rows
    for seed in range(3):
        inputs, outcome = Landmarks.drawn(rows, 30, seed, Limits(np.inf, 0)).partly_uncoded(seed).rows
        is_back = (outcome.event == 1) & (outcome.time <= 30)
        assert awaits_coding(inputs)[is_back].mean() == approx(0.25, abs=0.005)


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
