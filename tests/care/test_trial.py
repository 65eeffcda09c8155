import random
from contextlib import closing
from datetime import date, timedelta

import polars as pl
import pytest
from helpers import page_text, tables_of
from pytest import approx
from simulated_trials import simulated_impact, true_risk

from readmit import InputError, api
from readmit.care import trial
from readmit.care.store import Store
from readmit.care.trial import assigned, find_trial
from readmit.report.impact import verdict

DAY, TRIAL = date(2024, 6, 1), {"worklist": {"holdout": 0.5}}


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    monkeypatch.setattr("readmit.care.trial.CHANCE", random.Random(0))


@pytest.fixture
def listed(plain_run, records, tmp_path):
    def listed(day=DAY, settings=None, store=None, top=8):
        api.worklist(plain_run.folder, records, tmp_path / "list.csv", day, top, settings, store)
        return pl.read_csv(tmp_path / "list.csv")["patient_id"].to_list()

    return listed


def arms_in(url):
    with closing(Store(url)) as store, store.using() as connection:
        return assigned(connection, find_trial(connection))


def test_the_held_out_stay_off_the_list_which_is_filled_from_further_down(listed, store_url, tmp_path):
    ranking, first = listed(top=999), listed(DAY, TRIAL, store_url)
    arms = arms_in(store_url)
    assert set(arms) == set(ranking[: ranking.index(first[-1]) + 1])
    assert first == [id for id in ranking if id in arms and arms[id].arm == "listed"]
    assert len(first) == 8 < len(arms)
    next_day = listed(DAY + timedelta(1), store=store_url)
    assert {arms_in(store_url)[id].arm for id in next_day} == {"listed"}
    assert arms.items() <= arms_in(store_url).items()
    assert listed(DAY, TRIAL, f"sqlite:///{tmp_path / 'other.sqlite'}") != first
    with pytest.raises(InputError, match="cannot change"):
        listed(DAY, {"worklist": {"holdout": 0.2}}, store_url)
    assert listed(DAY, {"worklist": {"holdout": 0}}, store_url) == ranking[:8]
    assert listed(DAY, TRIAL, store_url) == ranking[:8]
    assert listed(DAY + timedelta(90), {"worklist": {"holdout": 0.5, "trial": 2}}, store_url)
    assert {each.day for each in arms_in(store_url).values()} == {DAY + timedelta(90)}


def test_a_look_at_an_earlier_day_or_a_list_without_its_length_enrols_nobody(listed, store_url):
    first, arms = listed(DAY, TRIAL, store_url), arms_in(store_url)
    assert (len(listed(DAY - timedelta(90), store=store_url)), listed(store=store_url, top=None)) == (8, first)
    assert arms_in(store_url) == arms


def test_a_trial_in_the_default_store_holds_for_a_list_that_forgets_the_setting(listed):
    assert listed() != listed(DAY, TRIAL) == listed()


def test_the_pages_do_not_show_who_is_held_out(start, store_url):
    ann = start(settings={"worklist": {"holdout": 0.5, "top": 8}}).nurse("ann")
    held_out = {id for id, each in arms_in(store_url).items() if each.arm == "held_out"}
    assert (len(ann.listed()), held_out & set(ann.listed()), bool(held_out)) == (8, set(), True)


@pytest.mark.parametrize("settings", [TRIAL, None])
def test_impact_counts_returns_from_the_day_of_qualifying(listed, plain_run, records, store_url, tmp_path, settings):
    trial.CHANCE.seed(1)
    for month in range(23):  # Enough for each arm to have the 11 returns that a risk needs to be shown.
        listed(date(2023 + month // 12, 1 + month % 12, 1), settings, store_url, top=30)
    arms, stays = arms_in(store_url), tables_of(records)["admissions"]["patient_id", "admit"].rows()
    back = {id for id, admit in stays if id in arms and 0 < (date.fromisoformat(admit) - arms[id].day).days <= 30}
    table = api.impact(plain_run.folder, records, tmp_path / "impact", store_url)
    for arm, patients, risk in table.filter(pl.col("arm") != "difference")[:, :3].rows():
        ids = {id for id in arms if arms[id].arm == arm}
        assert (patients, risk) == approx((len(ids), len(ids & back) / len(ids)), abs=1e-5)
    assert table["arm"].to_list() == (["listed", "held_out", "difference"] if settings else ["listed"])
    assert ("Provisional" if settings else "cannot say whether") in page_text(tmp_path / "impact" / "report.html")


@pytest.mark.parametrize("hazard_ratio", [1, 0.65])
def test_the_interval_covers_the_truth_and_a_planted_effect_is_found(hazard_ratio):
    truth = true_risk(hazard_ratio) - true_risk(1)
    trials = [simulated_impact(seed, hazard_ratio) for seed in range(100)]
    assert 90 <= sum(each.difference.low <= truth <= each.difference.high for each in trials) <= 99
    found = [each for each in trials if "changed the risk" in verdict(each).sentence]
    assert len(found) <= 6 if hazard_ratio == 1 else len(found) >= 90
    assert all(each.patients_for_each_prevented.value == approx(-1 / each.difference.value) for each in found)
