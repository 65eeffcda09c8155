import math
from itertools import product

import numpy as np
import pytest
from helpers import subjects
from hypothesis import given
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter
from lifelines.utils import concordance_index
from pytest import approx
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from readmit import Curves, metrics

# Few distinct values, so that ties of every kind are common.
ROWS = st.lists(
    st.tuples(st.integers(0, 8), st.integers(0, 2), st.sampled_from([0.1, 0.3, 0.5, 0.8])), min_size=1, max_size=25
)


def naive_weights(time, event, horizon):
    def followed(before):
        chance = 1.0
        for day in sorted({t for t in time if t < before}):
            censored = sum(t == day and e == 0 for t, e in zip(time, event, strict=True))
            chance *= 1 - censored / (censored + sum(t > day for t in time)) if censored else 1
        return chance

    if followed(horizon) == 0:
        return None
    return [0 if e == 0 and t < horizon else 1 / followed(min(t, horizon)) for t, e in zip(time, event, strict=True)]


def test_concordance_needs_no_median():
    assert metrics.concordance([2, 4, 6, 8], [1, 0, 0, 0], [0.4, 0.3, 0.2, 0.1]) == 1


def test_those_followed_through_the_horizon_are_controls():
    rows = [5, 20, 30, 30], [1, 1, 0, 0], [0.8, 0.4, 0.2, 0.1]
    assert metrics.brier(*rows, horizon=30) == approx(0.1125, abs=1e-15)
    assert metrics.auroc(*rows, horizon=30) == 1


@pytest.mark.parametrize("event", [[1, 1, 1], [0, 0, 0]])
def test_what_cannot_be_estimated_is_blank(event):
    for measure in (metrics.concordance, metrics.auroc, metrics.calibration_slope):
        assert math.isnan(measure([7, 7, 7], event, [0.1, 0.2, 0.3]))


@given(ROWS)
def test_concordance_equals_a_count_of_pairs(rows):
    pairs = [
        1 if r1 > r2 else 0.5 if r1 == r2 else 0
        for (t1, e1, r1), (t2, e2, r2) in product(rows, rows)
        if e1 == 1 and (t1 < t2 or (t1 == t2 and e2 != 1))
    ]
    assert metrics.concordance(*zip(*rows, strict=True)) == approx(np.mean(pairs) if pairs else np.nan, nan_ok=True)


@given(ROWS, st.integers(1, 8))
def test_measures_at_a_horizon_equal_their_definitions(rows, horizon):
    time, event, risk = map(np.array, zip(*rows, strict=True))
    weight, case = naive_weights(time, event, horizon), (event == 1) & (time <= horizon)
    if weight is None:
        assert math.isnan(metrics.brier(time, event, risk, horizon))
        return
    assert metrics.brier(time, event, risk, horizon) == approx(np.mean(weight * (case - risk) ** 2))
    observed = metrics.aalen_johansen(time, event).risk(min(horizon, time.max()))[0]
    assert metrics.observed_expected(time, event, risk, horizon) == approx(observed / risk.mean())
    if case.any() and np.dot(weight, ~case):
        assert metrics.auroc(time, event, risk, horizon) == approx(roc_auc_score(case, risk, sample_weight=weight))
        assert metrics.auprc(time, event, risk, horizon) == approx(
            average_precision_score(case, risk, sample_weight=weight)
        )


def test_concordance_and_the_population_curve_agree_with_lifelines():
    X, y = subjects()
    risk = X["a"].round(1)
    assert metrics.concordance(*y, risk) == approx(concordance_index(y["time"], -risk, y["event"]))
    peer = KaplanMeierFitter().fit(y["time"].to_numpy(), y["event"].to_numpy())
    assert metrics.aalen_johansen(*y).survival([10, 50, 150])[0] == approx(peer.predict([10, 50, 150]).to_numpy())


def test_the_calibration_slope_is_a_weighted_logistic_regression():
    X, y = subjects(deaths=True)
    time, event, logit = y["time"].to_numpy(), y["event"].to_numpy(), 2 * X["a"].to_numpy() - 1
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(
        logit[:, None], (event == 1) & (time <= 60), naive_weights(time, event, 60)
    )
    assert metrics.calibration_slope(time, event, 1 / (1 + np.exp(-logit)), 60) == approx(peer.coef_[0, 0], abs=1e-5)


def test_ibs_is_the_brier_score_averaged_over_time():
    X, y = subjects(40, deaths=True)
    time, event = y["time"].to_numpy(), y["event"].to_numpy()
    last = 1 / (1 + np.exp(-X["a"].to_numpy()))
    curves = Curves(np.array([0.0, 100]), np.stack([0 * last, last], axis=1)[None])
    briers = [
        np.mean(naive_weights(time, event, day) * (((event == 1) & (time <= day)) - last * day / 100) ** 2)
        for day in range(101)
    ]
    assert metrics.ibs(time, event, curves, until=100) == approx(np.trapezoid(briers) / 100)
    many = np.tile(np.arange(40), 70)
    assert metrics.ibs(time[many], event[many], curves[many], until=100) == approx(np.trapezoid(briers) / 100)


def test_bad_arrays_are_refused():
    with pytest.raises(ValueError, match="zero or more"):
        metrics.concordance([-1, 2], [1, 0], [0.1, 0.2])
    with pytest.raises(ValueError, match="one number for each row"):
        metrics.auroc([1, 2], [1, 0], [0.1, np.nan])


@pytest.mark.parametrize("risk", [[0.8, 0.6, 0.3, 0.1], [0.8, 0.3, 0.3, 0.1], [0.1, 0.3, 0.6, 0.8]])
def test_risks_that_separate_cases_from_controls_have_no_calibration_slope(risk):
    assert math.isnan(metrics.calibration_slope([5, 9, 40, 40], [1, 1, 0, 0], risk))


def test_with_competing_events_the_dead_stay_comparable_and_the_censored_do_not():
    """The return on day 4 ranks above the death on day 1 and below the stay at home. Day 2's is censored."""
    rows = [1, 2, 4, 6], [2, 0, 1, 0], [0.1, 0.2, 0.5, 0.9]
    assert (metrics.concordance(*rows, competing=True), metrics.concordance(*rows)) == (0.5, 0)


def test_ibs_takes_thousands_of_curves_that_count_from_a_day_at_home():
    """Nobody comes back, and every risk is 0.2 from the start."""
    curves = Curves(np.array([0.0, 100]), np.full((1, 2000, 2), 0.2), reach=np.full(2000, 80))
    assert metrics.ibs(np.full(2000, 60), np.zeros(2000), curves, until=50) == approx(0.2**2)


def test_percentages_are_refused_where_more_than_their_order_counts():
    assert metrics.auroc([5, 40], [1, 0], [80, 20]) == 1
    with pytest.raises(ValueError, match="not percentages"):
        metrics.brier([5, 40], [1, 0], [80, 20])
