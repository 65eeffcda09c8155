import math
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import subjects
from lifelines import CoxPHFitter
from lifelines.datasets import load_gbsg2
from pytest import approx

from readmit import InputError
from readmit.metrics import aalen_johansen
from readmit.models import Cox
from readmit.models.hazards import RiskSets


def test_three_rows_by_hand():
    model = Cox(penalty=0).fit([[0], [1], [0]], {"time": [1, 2, 3], "event": [1, 1, 0]})
    assert model.coef_ == approx([math.log(2) / 2], abs=1e-5)
    assert model.predict_curves([[0]]).survival([0.5, 1.5])[0] == approx([1, 0.746], abs=5e-4)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_tied_events_share_a_true_risk_set(order):
    time, case, score = (
        np.array(values)[list(order)] for values in ([1, 1, 2], [True, True, False], np.log([2, 1, 1]))
    )
    assert RiskSets(time, case).loss(score)[0] == approx(math.log(8))
    assert RiskSets(time, case, efron=True).loss(score)[0] == approx(math.log(5))


def test_coefficients_agree_with_lifelines_for_each_cause():
    X, y = subjects(deaths=True)
    X = X.drop("group")
    model = Cox(penalty=0).fit(X, y)
    for column, cause in enumerate((1, 2)):
        peer = CoxPHFitter().fit(X.hstack([y["time"], y["event"] == cause]).to_pandas(), "time", "event")
        assert model.weights_[:, column] / model.encoding_.scale == approx(peer.params_.to_numpy(), abs=1e-5)


def test_the_summary_agrees_with_lifelines_on_gbsg2():
    table = load_gbsg2().rename(columns={"cens": "event"})
    y = np.rec.fromarrays([table["event"] == 1, table["time"]], names="cens,days")
    ours = Cox(penalty=0).fit(table.drop(columns=["time", "event"]), y).summary()
    references = {"horTh=yes": "no", "menostat=Pre": "Post", "tgrade=I": "II", "tgrade=III": "II"}
    assert dict(ours.drop_nulls()["term", "reference"].rows()) == references
    dummies = pd.get_dummies(table, prefix_sep="=", dtype=float)[[*ours["term"], "time", "event"]]
    peer = CoxPHFitter().fit(dummies, "time", "event").summary
    theirs = peer[["coef", "se(coef)", "exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]]
    assert ours[:, 2:].to_numpy() == approx(theirs.to_numpy(), rel=2e-3, abs=1e-6)


def test_errors_are_robust_where_a_patient_has_several_rows():
    X, y = subjects(200)
    untied = y["time"] + np.random.default_rng(0).random(200) / 2
    table = X.drop("group").with_columns(time=untied, event=y["event"], id=pl.int_range(200))
    thrice = pl.concat([table] * 3).with_columns(pl.col("time") + pl.int_range(600) * 1e-7)
    robust, naive = (Cox(penalty=0).fit(thrice["a", "b"], thrice, groups=ids).summary() for ids in (thrice["id"], None))
    peer = CoxPHFitter().fit(thrice.to_pandas(), "time", "event", cluster_col="id")
    assert robust["standard_error"].to_list() == approx(peer.standard_errors_.to_list(), rel=2e-3)
    assert (robust["standard_error"] > 1.4 * naive["standard_error"]).all()


def test_thinned_curves_keep_to_the_population():
    X, y = subjects(4000, deaths=True)
    y = y.with_columns(y["time"] + np.random.default_rng(0).random(4000))
    curves, days = Cox().fit(X, y).predict_curves(X), [3, 30, 77.7, 150]
    assert len(curves.times) <= 200
    for cause in (1, 2):
        assert curves.risk(days, cause).mean(axis=0) == approx(aalen_johansen(*y).risk(days, cause)[0], abs=0.01)


def test_durations_count_in_days_whatever_their_unit():
    X, y = subjects(200)
    in_hours = y.with_columns(time=pl.duration(hours=24 * pl.col("time").cast(int)))
    risk = Cox().fit(X, y).predict_curves(X).risk(30)
    assert Cox().fit(X, in_hours).predict_curves(X).risk(np.timedelta64(720, "h")) == approx(risk)


@pytest.mark.parametrize("changed", [pl.col("group") == "low", pl.col("group").rank(), pl.col("group").alias("a")])
def test_a_column_of_another_type_than_in_training_is_refused(changed):
    X, y = subjects(200)
    with pytest.raises(InputError, match="Give it as it was then"):
        Cox().fit(X, y).predict(X.with_columns(changed))
