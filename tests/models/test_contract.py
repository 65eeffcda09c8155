"""What every model promises."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from helpers import subjects
from pytest import approx
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import readmit
from readmit import InputError, metrics
from readmit.core.arrays import Outcome
from readmit.models import PRESETS, Cox, CurveModel, MaxSurv, make_model
from readmit.models.storage import pack, unpack


def quick(name):
    model = make_model(name)
    return model.set_params(epochs=12) if "epochs" in model.get_params() else model


@pytest.fixture(scope="module")
def data(hospital):
    return readmit.prepare(hospital)


@pytest.fixture(scope="module", params=PRESETS)
def fitted(request, data):
    return quick(request.param).fit(data.X, data.y)


def test_it_learns_and_its_risks_add_up(fitted, data):
    risk = fitted.predict_risk(data.X)
    assert metrics.observed_expected(*data.y, risk) == approx(1, abs=0.25)
    assert metrics.auroc(*data.y, risk) > 0.56 or type(fitted).__name__ == "Population"


def test_curves_rise_from_zero_and_causes_never_pass_one(fitted, data):
    if not isinstance(fitted, CurveModel):
        assert not hasattr(fitted, "predict_curves")
        return
    curves = fitted.predict_curves(data.X)
    assert curves.causes == (1, 2)
    assert (curves.risk(0) == 0).all()
    assert (np.diff(curves.incidence) >= 0).all()
    assert (curves.incidence.sum(axis=0) <= 1 + 1e-9).all()
    assert curves.risk(30) == approx(fitted.predict_risk(data.X))
    with pytest.raises(InputError, match="past the follow-up"):
        curves.risk(data.outcome.time.max() + 1)


def test_a_patient_scores_the_same_alone_and_in_a_batch(fitted, data):
    together = fitted.predict_risk(data.X)
    for row in (0, 500, 1500):
        assert fitted.predict_risk(data.X[[row]]) == approx(together[[row]], abs=1e-6)


def test_the_same_seed_gives_the_same_model(fitted, data):
    again = clone(fitted)
    with pytest.raises(NotFittedError):
        again.predict(data.X)
    assert again.fit(data.X, data.y).predict(data.X) == approx(fitted.predict(data.X))


def test_it_declares_all_that_it_learns_and_survives_saving_and_pickling(fitted, data):
    assert {name for name in vars(fitted) if name.endswith("_")} == set(fitted.saved_state())
    description, files = pack({"model": fitted})
    loaded = unpack(json.loads(json.dumps(description)), files)["model"]
    assert (loaded.predict(data.X) == fitted.predict(data.X)).all()
    assert (pickle.loads(pickle.dumps(loaded)).predict(data.X) == fitted.predict(data.X)).all()


@pytest.mark.parametrize("name", PRESETS)
def test_outcomes_that_the_records_cannot_predict_score_a_half(name, data):
    y = data.y[np.random.default_rng(0).permutation(len(data.X))]
    seen = data.X.patient % 2 == 0
    model = quick(name).fit(data.X[seen], y.filter(seen))
    assert model.score(data.X[~seen], y.filter(~seen)) == approx(0.5, abs=0.05)


@pytest.mark.parametrize("name", PRESETS)
def test_it_trains_without_events_or_on_a_handful_of_rows(name, data):
    for rows, event in ((40, 0), (3, 1)):
        y = Outcome.of(np.arange(rows) + 29, np.full(rows, event))
        assert np.isfinite(quick(name).fit(data.X[:rows], y).predict_risk(data.X[:50])).all()


@pytest.mark.parametrize("model", [Cox(), MaxSurv(epochs=10)])
def test_scikit_learn_can_drive_it(model):
    X, y = subjects()
    X, y = X.drop("group").to_pandas(), y.to_pandas()
    search = GridSearchCV(
        make_pipeline(StandardScaler(), model), {f"{type(model).__name__.lower()}__seed": [0, 1]}, cv=2
    )
    assert search.fit(X, y).best_score_ > 0.65


def test_numpy_pandas_and_polars_give_one_answer():
    X, y = subjects()
    numbers = X.drop("group")
    expected = Cox().fit(numbers, y).predict(numbers)
    assert Cox().fit(numbers.to_numpy(), y.to_numpy()).predict(numbers.to_numpy()) == approx(expected)
    assert Cox().fit(X.to_pandas(), y.to_pandas()).predict(X[:, ::-1]) == approx(Cox().fit(X, y).predict(X))


def test_blanks_are_filled_from_training_rows_and_new_categories_score():
    X = pl.DataFrame({"age": [70, None, 80], "ward": ["a", "b", "a"]})
    model = Cox(horizon=2).fit(X, {"time": [3, 2, 1], "event": [0, 1, 1]})
    assert model.encoding_.fill == [75]
    alone = model.predict(pl.DataFrame({"age": [None], "ward": ["new"]}))
    assert np.isfinite(alone).all()
    assert model.predict(pl.DataFrame({"age": [None, 20], "ward": ["new", "a"]}))[0] == approx(alone[0])


@pytest.mark.parametrize(
    ("spec", "message"),
    [("coxx", "Did you mean 'cox'"), ("cox:penalti=1", "Did you mean 'penalty'"), ("maxsurv:dropout=2", "less than 1")],
)
def test_a_wrong_name_or_setting_is_explained(spec, message):
    with pytest.raises(InputError, match=message):
        make_model(spec)


def test_an_outcome_array_the_wrong_way_round_is_refused():
    X, y = subjects(deaths=True)
    with pytest.raises(ValueError, match="Put the time first"):
        Cox().fit(X, y["event", "time"].to_numpy())
