from pathlib import Path

import polars as pl
import pytest
from helpers import page_text, stays, write
from pytest import approx
from scipy import stats
from simulated_hospitals import admissions, discharges

import readmit
from readmit import InputError

END = {"cohort": {"end": "2020-12-31"}, "features": {"charlson": False}}


def rates_of(table, folder, by="site", **settings):
    return readmit.rates(write(folder / "records", admissions=admissions(table)), by, folder / "out", END | settings)


def test_rates_agree_with_lme4_and_the_page_names_those_that_differ(tmp_path):
    table = discharges(rows=6000, hospitals=40, spread=0.35, seed=1)
    ours = rates_of(table, tmp_path)
    both = ours.join(pl.read_csv(Path(__file__).parent / "lme4" / "rates.csv"), on="group")
    assert both["standardised_rate"].count() > 35
    for name in ("standardised_rate", "expected_rate"):
        assert (both[name] - both[f"{name}_right"]).abs().max() < 0.0002
    assert ours.equals(pl.read_csv(tmp_path / "out" / "rates.csv"))
    page, overall = page_text(tmp_path / "out" / "report.html"), table["back"].mean()
    higher = ours.filter(pl.col("low") > overall)["group"]
    assert higher.len() == page.count("has a higher rate") > 0
    assert all(f"{name} has a higher rate" in page for name in higher)


def test_hospitals_of_equal_quality_and_unequal_case_mix_are_seldom_flagged(tmp_path):
    table = discharges(rows=20_000, hospitals=60, spread=0, seed=2)
    overall, flagged = table["back"].mean(), []
    for adjust in (None, []):
        rates = rates_of(table, tmp_path, rates={"adjust": adjust})
        flagged.append(rates.filter((pl.col("low") > overall + 1e-4) | (pl.col("high") < overall - 1e-4)).height)
    assert flagged[0] <= 3 < flagged[1]


def by_hand(**groups):
    rows = [(name, i < back) for name, (size, back) in groups.items() for i in range(size)]
    return pl.DataFrame(rows, ["ward", "back"], orient="row")


def test_under_ten_groups_have_observed_over_expected_with_an_exact_interval(tmp_path):
    north, south = rates_of(by_hand(North=(100, 30), South=(300, 30)), tmp_path, "ward").rows()
    exact = stats.binomtest(30, 100).proportion_ci()
    assert north == approx(("North", 100, 30, 0.3, 0.15, 0.3, exact.low, exact.high), abs=1e-4)
    assert south[5] == approx(0.1, abs=1e-4)
    assert "With under ten groups" in page_text(tmp_path / "out" / "report.html")


def test_small_groups_are_protected(tmp_path):
    large = {f"W{i}": (200, 20 + i) for i in range(9)}
    rates = rates_of(by_hand(**large, Few=(60, 3), Short=(24, 12), Lonely=(4, 2)), tmp_path, "ward")
    rows = {row["group"]: row for row in rates.rows(named=True)}
    assert "Lonely" not in rows
    assert "Lonely" not in (tmp_path / "out" / "report.html").read_text()
    assert [rows["Few"][name] for name in ("discharges", "readmissions", "observed_rate")] == [60, None, None]
    assert rows["Few"]["standardised_rate"] > 0
    assert (rows["Short"]["discharges"], rows["Short"]["standardised_rate"]) == (None, None)
    assert sum(back for _, back in large.values()) + 17 - rates["readmissions"].sum() >= 11


def test_a_rate_is_withheld_where_it_would_give_away_the_count_that_hides_a_small_one(tmp_path):
    rates = rates_of(by_hand(A=(400, 60), B=(200, 23), C=(40, 3)), tmp_path, "ward")
    assert rates["readmissions"].to_list() == [60, None, None]
    assert rates["standardised_rate"].count() == rates["low"].count() == 1


def test_a_discharge_needs_thirty_days_of_follow_up_even_if_it_is_seen_to_return(tmp_path):
    rows = [f"{i},01-01,01-05" for i in range(40)] + [f"{i},02-04," for i in range(12)] + ["12,02-05,"]
    rows += ["in time,11-28,12-01", "late,11-28,12-02", "late,12-05,"]
    rates = readmit.rates(write(tmp_path / "records", admissions=stays(*rows)), "year", tmp_path / "out", END)
    assert rates["group", "discharges", "readmissions"].rows() == [("2020", 41, 12)]


@pytest.mark.parametrize(
    ("by", "adjust", "message"),
    [
        ("sit", None, "Did you mean 'site'"),
        ("sex", ["sex"], "hide every difference"),
        ("site", ["bmi"], "rates.adjust"),
    ],
)
def test_a_wrong_column_is_refused(tmp_path, by, adjust, message):
    with pytest.raises(InputError, match=message):
        rates_of(discharges(500, 3, 0, 0), tmp_path, by, rates={"adjust": adjust})


def test_heart_failure_over_65_at_three_sites(hospital, tmp_path, command):
    where = "cohort.where=age > 65 AND diagnosis LIKE 'I%'"
    assert command("rates", hospital, "--by", "hospital", "--out", tmp_path / "out", "--set", where).status == 0
    assert pl.read_csv(tmp_path / "out" / "rates.csv")["group"].to_list() == ["General", "Northside", "Riverside"]
