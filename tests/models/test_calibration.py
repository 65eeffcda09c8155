"""The one calibration step, and the fairness of a run's comparison."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers import subjects
from planted import Planted, waits
from pytest import approx

import readmit
from readmit import metrics
from readmit.core.curves import Curves
from readmit.features.inputs import Rows
from readmit.features.late_coding import uncoded
from readmit.models import CurveModel, Model
from readmit.models.average import AverageHazard, Stages
from readmit.models.calibration import Calibrated, Calibration, Evidence
from readmit.models.hazards import incidence
from readmit.training.crossval import cross_validate
from readmit.training.folds import Job, make_folds

DAYS = np.arange(201.0)


class Misjudging(CurveModel):
    """Its hazards are `distort` of those in the table's columns."""

    def __init__(self, distort):
        self.distort, self.until_, self.tuned_, self.left_out_ = distort, 100, {}, []

    def _curves(self, inputs):
        hazard = self.distort(inputs.table.to_numpy().T[:, :, None]) * (DAYS > 0)
        return Curves(DAYS, incidence(hazard), tuple(range(1, len(hazard) + 1)))


@pytest.mark.parametrize(
    "distort",
    [
        lambda hazard: 2 * hazard,
        lambda hazard: np.sqrt(0.004 * hazard),
        lambda hazard: hazard**1.5 / 0.004**0.5,
        lambda hazard: np.where(hazard > 0.006, np.sqrt(0.006 * hazard), hazard),
        lambda hazard: hazard * np.where(DAYS <= 30, 0.5, 1.5),
    ],
    ids=["too high", "timid", "bold", "timid about the sickest", "wrong in time"],
)
def test_a_model_that_misjudges_is_set_right_for_every_fifth_and_both_causes(distort):
    random = np.random.default_rng(0)
    true = np.exp(random.normal(np.log([0.004, 0.002]), 0.8, (25_000, 2)))
    rows, model = Rows.of(true, waits(true, random)), Misjudging(distort)
    average = AverageHazard.fit(rows.outcome, 30, Stages.fit(rows.outcome, 30))
    curves = Calibrated.of(model, average, Calibration.fit([Evidence.of(model, average, rows)])).predict_curves(true)
    for cause, hazard in enumerate(true.T, 1):
        expected = hazard / true.sum(axis=1) * -np.expm1(-30 * true.sum(axis=1))
        for fifth in np.array_split(np.argsort(hazard), 5):
            assert curves.risk(30, cause)[fifth].mean() == approx(expected[fifth].mean(), rel=0.13)


@pytest.mark.parametrize("rate", [0.1, 0.7])
def test_a_yes_no_outcome_is_calibrated_however_common(rate, tmp_path):
    random = np.random.default_rng(0)
    ill = random.random(4000) < 0.5
    truth = np.where(ill, rate * 1.3, rate * 0.5)
    table = pl.DataFrame({"ill": ill, "back": np.where(random.random(4000) < truth, "yes", "no")})
    settings = {"table": {"event": "back", "positive": "yes"}}
    risk = readmit.run(table, tmp_path / "run", models="cox", folds=2, settings=settings).model.predict(table).risk(30)
    assert np.unique(risk.round(6)) == approx(np.unique(truth), abs=0.025)


def test_whichever_model_is_saved_is_calibrated_and_so_are_its_reported_risks(tmp_path):
    """Twelve small trees have learnt who is at risk, but not yet by how much."""
    (X, y), (new_X, new_y) = subjects(3000), subjects(8000, seed=1)
    run = readmit.run(X.hstack(y), tmp_path / "run", models="gboost:rounds=12", folds=3, workers=1)
    model = run.model.saved.model
    assert metrics.calibration_slope(*new_y, model.model_.predict_risk(new_X)) > 1.4
    assert metrics.calibration_slope(*new_y, model.predict_risk(new_X)) == approx(1, abs=0.12)
    assert run.summary()["calibration_slope_30"][0] == approx(1, abs=0.12)


def test_a_folds_own_outcomes_set_neither_its_model_nor_its_calibration():
    rows = Rows.of(*subjects(900))
    folds = make_folds(rows, readmit.prepare(pl.concat(subjects(), how="horizontal")).study.run)
    event = rows.outcome.event.copy()
    event[folds[0].test] = 0
    job = Job.of_a_run(readmit.models.Cox(), rows, folds)
    changed = job._replace(data=Rows(rows.inputs, rows.outcome._replace(event=event)))
    with pytest.MonkeyPatch.context() as patch:
        # The other folds' models stay as they were, so that only the way through the calibration is open.
        patch.setattr(Job, "fit", lambda self, fold: readmit.models.Cox().fit(*rows.take(fold.train)))
        patch.setattr(Job, "_average", lambda self, some, average=Job._average: average(job, some))
        before, after = ([test.risks[30] for test in cross_validate({"": each})[""].tests] for each in (job, changed))
    assert before[0] == approx(after[0], rel=0.01)
    assert after[1].mean() < 0.9 * before[1].mean()


def test_a_papers_model_is_set_right_for_stays_that_are_not_coded_yet(tmp_path):
    planted = Planted(3000)
    operated = planted.share(0.6)
    planted.columns |= {"diagnosis": planted.random.choice(["J18.9", "N39.0"], 3000)}
    planted.add_code(operated, "icd10pcs", "0FT44ZZ", -3)
    planted.returns(np.where(operated, 0.3, 0.05))
    model = planted.run(tmp_path / "run", "smtlr:embeddings=random").model.saved.model
    inputs = planted.prepared()[0].X
    only_the_diagnosis_missing = replace(inputs, table=uncoded(inputs).table)
    assert model.model_.predict_risk(uncoded(inputs)).mean() < 0.13
    rate = np.mean(planted.back <= 30)
    assert [model.predict_risk(each).mean() for each in (inputs, uncoded(inputs))] == approx([rate, rate], abs=0.02)
    assert model.predict_risk(only_the_diagnosis_missing) == approx(model.predict_risk(uncoded(inputs)))


def test_every_model_of_a_run_ends_up_trained_on_the_same_rows(tmp_path, monkeypatch):
    last_fits, learn = {}, Model._fit_once

    def watched(model, train, **options):
        last_fits.setdefault(type(model).__name__, {})[model] = frozenset(train.inputs.patient)
        return learn(model, train, **options)

    monkeypatch.setattr(Model, "_fit_once", watched)
    table = pl.concat(subjects(300), how="horizontal")
    readmit.run(table, tmp_path / "run", models=["cox", "gboost", "maxsurv", "ensemble"], folds=3, workers=1)
    rows = [list(last_fits[name].values())[:3] for name in ("Cox", "GBoost", "MaxSurv", "Ensemble")]
    assert rows == [rows[0]] * 4
    assert list(map(len, rows[0])) == [200] * 3


@pytest.mark.parametrize(
    ("recorded", "horizon"),
    [
        (lambda time: np.floor(time), 1),
        (lambda time: np.ceil(time), 1),
        (lambda time: np.where(np.arange(len(time)) < 3, time, np.ceil(time)), 1),
        (lambda time: np.array([0.5, 1, 3, 9])[np.searchsorted([0.5, 1, 3], time)], 1),
    ],
    ids=["from 0", "from 1", "a few exact times", "uneven visits"],
)
def test_times_in_coarse_units_are_calibrated_and_the_better_model_is_saved(recorded, horizon, tmp_path):
    random = np.random.default_rng(0)
    ill = random.random(4000) < 0.5
    time = recorded(random.exponential(np.where(ill, 0.7, 3)))
    table = pl.DataFrame({"ill": ill, "time": np.minimum(time, 3), "event": time <= 3})
    settings = {"table": {"event_marks": "event"}}
    run = readmit.run(table, tmp_path / "run", models="km,cox", folds=2, horizon=horizon, settings=settings, workers=1)
    risks = np.unique(run.model.predict(table).risk(horizon).round(6))
    assert risks == approx([np.mean(time[rows] <= horizon) for rows in (~ill, ill)], abs=0.025)


def test_many_risk_factors_at_once_are_not_taken_at_their_product():
    random = np.random.default_rng(0)
    claimed = np.exp(random.normal(np.log(0.002), 1.4, (25_000, 1)))
    true = np.minimum(claimed, 0.03)
    rows, model = Rows.of(claimed, waits(true, random)), Misjudging(lambda hazard: hazard)
    average = AverageHazard.fit(rows.outcome, 30, Stages.fit(rows.outcome, 30))
    risk = Calibrated.of(model, average, Calibration.fit([Evidence.of(model, average, rows)])).predict_risk(claimed)
    for group in (claimed[:, 0] > 0.06, claimed[:, 0] < 0.001):
        assert risk[group].mean() == approx(-np.expm1(-30 * true[group]).mean(), rel=0.15)


def test_a_difference_that_wears_off_is_calibrated_on_each_day(tmp_path):
    """Cox regression gives the frail one hazard ratio for good, but after three weeks they are like the rest."""
    planted = Planted(6000)
    is_frail = planted.share(0.4)
    planted.columns["frail"] = is_frail.astype(int)
    planted.add_code(planted.share(0.5), "icd10", "Z09", planted.days(1, 30))
    planted.returns(0.4 * is_frail, planted.days(2, 21))
    planted.returns(0.6, planted.days(2, 150))
    model, (data, _) = planted.run(tmp_path / "run", "cox").model.saved.model, planted.prepared()
    ratios = []
    for day in (0, 28):
        inputs = data.X[data.outcome.time > day].after(day)
        risk, frail = model.predict_risk(inputs), inputs.table["frail"].to_numpy() == 1
        ratios.append(risk[frail].mean() / risk[~frail].mean())
    assert ratios[0] > 3
    assert ratios[1] < 2
