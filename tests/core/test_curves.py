import numpy as np
import pytest
from matplotlib import pyplot
from pytest import approx

from readmit import Curves, InputError
from readmit.metrics import aalen_johansen


def test_a_median_past_the_follow_up_is_blank_and_a_later_day_refused():
    curve = aalen_johansen([5, 10, 30, 30, 30], [1, 1, 0, 0, 0])
    assert curve.risk(30) == approx([0.4])
    assert np.isnan(curve.median()).all()
    with pytest.raises(InputError, match="Day 60 is past the follow-up"):
        curve.risk(60)


def test_a_time_of_zero_stays_in():
    assert aalen_johansen([0, 5, 9, 9], [1, 1, 0, 0]).risk([0, 5])[0] == approx([0.25, 0.5])


def test_death_competes():
    curve = aalen_johansen([5, 5, 10, 30], [1, 2, 1, 0])
    assert curve.risk([5, 29])[0] == approx([0.25, 0.5])
    assert curve.death(29) == approx([0.25])
    assert curve.survival(29) == approx([0.25])
    assert curve.median() == [10]


@pytest.mark.parametrize("steps", [True, False])
def test_days_already_at_home_lower_the_risk(steps):
    curve = Curves(np.array([0.0, 7, 30]), np.array([[[0, 0.1, 0.28]]]), steps=steps)
    assert curve.given_home(7).risk([3, 7, 30])[0] == approx([0, 0, 0.2])


def test_each_row_can_have_its_own_days_at_home():
    curves = Curves(np.array([0.0, 10]), np.array([[[0, 0.4]] * 2, [[0, 0.2]] * 2]), causes=(1, 2))
    assert curves.given_home([0, 5]).risk(10) == approx([0.4, 0.2 / 0.7])


def test_quantiles_and_areas_follow_the_shape_between_knots():
    times, risk = np.array([0.0, 10, 20]), np.array([[[0, 0.4, 0.8]]])
    assert Curves(times, risk).median() == approx([12.5])
    assert Curves(times, risk, steps=True).median() == approx([20])
    assert Curves(times, risk).area(15) == approx([0.6 * 15 / 2])
    assert Curves(times, risk, steps=True).area(15) == approx([0.4 * 5])


def test_a_plot_draws_the_chosen_rows():
    curves = Curves(np.array([0.0, 10]), np.array([[[0, 0.1], [0, 0.2], [0, 0.3]]]))
    ax = curves[[2, 0]].plot()
    assert [line.get_ydata()[-1] for line in ax.lines] == approx([0.3, 0.1])
    pyplot.close(ax.figure)


def test_intervals_and_one_patient_against_another():
    times = np.linspace(0, 2000, 2001)
    curves = Curves(times, -np.expm1(-np.array([[0.03], [0.01]]) * times)[None])
    low, high = curves[1].interval(0.5)
    assert (low, high) == (approx([100 * np.log(4 / 3)], abs=0.01), approx([100 * np.log(4)], abs=0.01))
    assert curves[0].relative_risk(curves[1], 30) == approx([(1 - np.exp(-0.9)) / (1 - np.exp(-0.3))])
    assert curves.sooner_than(curves[1]) == approx([0.75, 0.5], abs=1e-3)


def test_a_curve_from_a_day_at_home_answers_up_to_its_reach_and_no_further():
    """Both rise by 0.025 a day, and so reach a half on day 20. The second has only 19 days of follow-up left."""
    curves = Curves(np.array([0.0, 20, 40]), np.array([[[0, 0.5, 1]] * 2]), reach=np.array([20, 19]))
    for found in (curves.risk(20), curves.risk_each([20, 20]), curves.median() / 40):
        assert found == approx([0.5, np.nan], nan_ok=True)


def test_a_negative_day_and_a_quantile_at_either_end_are_refused():
    curve = Curves(np.array([0.0, 10]), np.array([[[0, 0.4]]]))
    with pytest.raises(InputError, match="zero or more"):
        curve.risk([5, -1])
    for share in (0, 1):
        with pytest.raises(InputError, match="between 0 and 1"):
            curve.quantile(share)
