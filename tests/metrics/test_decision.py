import numpy as np
import pytest
from helpers import subjects
from pytest import approx
from scipy import special

from readmit import metrics
from readmit.core.arrays import Outcome
from readmit.evaluation.acting import calls
from readmit.evaluation.evidence import check
from readmit.metrics.accuracy import mean_of, top_share
from readmit.metrics.intervals import Draws, mean_over
from readmit.metrics.population import not_estimable, value_of


@pytest.mark.filterwarnings("ignore")
def test_net_benefit_agrees_with_dcurves():
    from dcurves import dca

    X, y = subjects(800)
    risk, thresholds = special.expit(X["a"].to_numpy()), [0.1, 0.25, 0.4, 0.6, 0.75]
    peer = dca(y.to_pandas().assign(risk=risk), "event", ["risk"], thresholds, time=60, time_to_outcome_col="time")
    for name, ours in (("risk", risk), ("all", np.ones(800))):
        assert metrics.net_benefit(*y, ours, thresholds, 60) == approx(
            peer[peer["model"] == name]["net_benefit"].to_numpy()
        )


def test_ties_at_the_line_share_the_calls():
    assert top_share(np.array([1, 2, 2, 2, 2, 3, 1, 1]), 0.25) == approx([0, 0.25, 0.25, 0.25, 0.25, 1, 0, 0])


def test_calls_by_hand():
    case = np.isin(np.arange(400), [*range(12), *range(200, 236)])
    first = calls(Outcome.of(np.where(case, 10, 60), case), -np.arange(400.0), 30, np.arange(400), 0.05)[0]
    assert (first.share, first.found.value, first.each.value) == approx((0.05, 12 / 48, 20 / 12))


def draw(patients, seed):
    """Three discharges a patient, alike in what is known and in their luck, with censoring before the horizon."""
    random = np.random.default_rng(seed)
    rate = np.repeat(np.exp(random.normal(size=patients)) / 120, 3)
    luck = np.where(
        random.random(3 * patients) < 0.6,
        np.repeat(random.exponential(size=patients), 3),
        random.exponential(size=3 * patients),
    )
    back, leaves = np.ceil(luck / rate), np.ceil(random.uniform(0, 200, 3 * patients))
    return Outcome.of(np.minimum(back, leaves), back <= leaves), -np.expm1(-30 * rate), np.arange(3 * patients) // 3


def test_intervals_cover_the_truth_about_95_times_in_100():
    outcome, risk, _ = draw(300_000, 999)
    truth = metrics.auroc(*outcome, risk), 1, 1
    covered = []
    for seed in range(300):
        outcome, risk, patient = draw(300, seed)
        covered.append(
            [
                each.low <= true <= each.high
                for each, true in zip(check(outcome, risk, 30, patient)[2:], truth, strict=True)
            ]
        )
    print("coverage of AUROC, observed / expected and slope:", np.mean(covered, axis=0))
    assert np.mean(covered, axis=0) == approx([0.95] * 3, abs=0.035)


def test_a_risk_that_equals_the_threshold_is_flagged():
    """Three of four are flagged: two cases, and one false alarm that costs 0.2 / 0.8."""
    benefit = metrics.net_benefit([5, 9, 40, 40], [1, 1, 0, 0], [0.5, 0.2, 0.2, 0.1], 0.2)
    assert benefit == approx([(2 - 0.25) / 4])


def test_net_benefit_needs_follow_up_to_the_horizon_and_no_further():
    rows = [5, 30, 30, 30], [1, 1, 0, 0], [0.5] * 4
    assert metrics.net_benefit(*rows, 0.2, horizon=30) == approx([(2 - 2 * 0.25) / 4])
    assert np.isnan(metrics.net_benefit(*rows, 0.2, horizon=31)).all()


def test_an_interval_leaves_out_a_fortieth_of_the_resamples_at_each_end():
    """The numbers 1 to 199 cut the line into 200 parts, of which 5 lie below 5 and 5 lie above 195."""
    assert Draws(100, np.arange(1.0, 200)).estimate() == approx((100, 5, 195))


@pytest.mark.parametrize(("estimable", "bound"), [(150, 0.7), (149, np.nan)])
def test_an_interval_needs_half_of_its_resamples(estimable, bound):
    resampled = np.where(np.arange(300) < estimable, 0.7, np.nan)
    assert Draws(0.7, resampled).estimate() == approx((0.7, bound, bound), nan_ok=True)


def test_a_fold_that_cannot_be_estimated_is_left_out_of_the_mean():
    folds = [([0, 1], mean_of(np.array([1, 3]))), ([2, 3], not_estimable), ([4, 5], mean_of(np.array([5, 7])))]
    assert value_of(mean_over(folds), 6) == approx((2 + 6) / 2)
