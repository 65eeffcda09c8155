import polars as pl
import pytest
from pytest import approx

import readmit
from readmit import InputError, metrics


@pytest.mark.parametrize("mechanism", ["additive", "interacting"])
def test_the_true_risks_come_true_at_about_ten_percent(tmp_path, mechanism):
    readmit.simulate(
        tmp_path / "records", 8000, mechanism=mechanism, format="parquet", truth=tmp_path / "truth.parquet"
    )
    cohort = readmit.prepare(tmp_path / "records").table()
    rows = cohort.join(pl.read_parquet(tmp_path / "truth.parquet"), on=["patient_id", "discharge"])
    assert rows.height == cohort.height
    time, event, risk = rows["time", "event", "risk_30"]
    assert risk.mean() == approx(0.1, abs=0.02)
    assert metrics.observed_expected(time, event, risk) == approx(1, abs=0.06)
    assert metrics.calibration_slope(time, event, risk) == approx(1, abs=0.08)
    assert set(event) == {0, 1, 2}
    at_home = rows.filter(pl.col("time") > 14)
    later = (at_home["time"] - 14, at_home["event"], at_home["risk_30_day_14"])
    assert (metrics.observed_expected(*later), metrics.calibration_slope(*later)) == approx((1, 1), abs=0.12)


def test_a_seed_fixes_the_records(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        readmit.simulate(tmp_path / name, 20, seed)
    a, b, c = ((tmp_path / name / "events.csv").read_text() for name in "abc")
    assert a == b != c


def test_the_truth_stays_out_of_the_records(tmp_path):
    with pytest.raises(InputError, match="outside that folder"):
        readmit.simulate(tmp_path / "records", 10, truth=tmp_path / "records" / "truth.csv")
