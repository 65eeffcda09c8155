import random
from contextlib import closing
from datetime import date, timedelta

import polars as pl
import pytest
from helpers import page_text, tables_of, write
from pytest import approx
from simulated_trials import simulated_impact, true_risk

from readmit import InputError, api
from readmit.care import trial
from readmit.care.store import Store
from readmit.care.trial import assigned, find_trial
from readmit.evaluation.impact import follow_up, impact_of
from readmit.ingest.source import find_source
from readmit.report.impact import verdict

DAY, TRIAL = date(2024, 6, 1), {"worklist": {"holdout": 0.5}}


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    monkeypatch.setattr("readmit.care.trial.RANDOM", random.Random(0))


@pytest.fixture
def listed(plain_run, records, tmp_path):
    def listed(day=DAY, settings=None, store=None, top=8, **options):
        api.worklist(plain_run.folder, records, tmp_path / "list.csv", day, top, settings, store, **options)
        return pl.read_csv(tmp_path / "list.csv")["patient_id"].to_list()

    return listed


def calls_in(folder):
    return pl.read_csv(folder / "list.csv")["in_care"].null_count()


def arms_in(url):
    with closing(Store(url)) as store, store.using() as connection:
        return assigned(connection, find_trial(connection))


def test_the_held_out_stay_off_the_list_which_is_filled_from_further_down(listed, store_url, tmp_path):
    ranking, first = listed(top=999, no_store=True), listed(DAY, TRIAL, store_url)
    arms = arms_in(store_url)
    assert set(arms) == set(ranking[: ranking.index(first[-1]) + 1])
    assert first == [id for id in ranking if id in arms and arms[id].arm == "listed"]
    assert calls_in(tmp_path) == 8 < len(first) < len(arms)
    next_day = listed(later := DAY + timedelta(1), store=store_url)
    assert {arms_in(store_url)[id].arm for id in next_day} == {"listed"}
    assert arms.items() <= arms_in(store_url).items()
    assert listed(DAY, TRIAL, f"sqlite:///{tmp_path / 'other.sqlite'}") != first
    with pytest.raises(InputError, match="cannot change"):
        listed(later, {"worklist": {"holdout": 0.2}}, store_url)
    unfiltered = listed(later, no_store=True)
    assert listed(later, {"worklist": {"holdout": 0}}, store_url) == listed(later, TRIAL, store_url) == unfiltered
    assert listed(DAY + timedelta(90), {"worklist": {"holdout": 0.5, "trial": 2}}, store_url)
    assert {each.day for each in arms_in(store_url).values()} == {DAY + timedelta(90)}


def test_neither_a_replay_nor_a_longer_file_enrols_anybody_or_offers_one_without_an_arm(listed, store_url, tmp_path):
    listed(DAY, TRIAL, store_url)
    later, arms = listed(DAY + timedelta(14), store=store_url), arms_in(store_url)
    listed(DAY - timedelta(90), store=store_url)
    assert calls_in(tmp_path) == 8
    between = listed(DAY + timedelta(7), store=store_url, top=100)
    assert {(arms[id].arm, arms[id].day) for id in between} == {("listed", DAY)}
    assert listed(DAY + timedelta(14), store=store_url, top=None) == later
    assert listed(DAY + timedelta(14), store=store_url, top=100)[: len(later)] == later
    assert arms_in(store_url) == arms
    listed(DAY + timedelta(15), store=store_url, top=100)
    assert sum(each.arm == "listed" for id, each in arms_in(store_url).items() if id not in arms) <= 8
    assert len(listed(DAY + timedelta(16), {"worklist": {"trial_top": 20}}, store_url, top=None)) > 8


def test_a_trial_in_the_default_store_holds_for_a_list_that_forgets_the_setting(listed):
    assert listed() != listed(DAY, TRIAL) == listed()


def test_the_pages_do_not_show_who_is_held_out(start, store_url):
    ann = start(settings={"worklist": {"holdout": 0.5, "top": 8}}).nurse("ann")
    held_out = {id for id, each in arms_in(store_url).items() if each.arm == "held_out"}
    assert (len(ann.listed()), held_out & set(ann.listed()), bool(held_out)) == (8, set(), True)


@pytest.mark.parametrize("settings", [TRIAL, None])
def test_impact_counts_returns_from_the_day_of_qualifying(listed, plain_run, records, store_url, tmp_path, settings):
    trial.RANDOM.seed(1)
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


def test_a_trial_is_provisional_until_it_has_the_readmissions_that_its_effect_needs():
    """By hand: at 25% against 20%, each arm needs 7.849 * (0.1875 + 0.16) / 0.05**2 = 1,091 patients, of whom 22.5%
    come back. Rare readmissions need 7.849 * (2 + 1.6) * 0.9 / 0.2**2."""
    half = trial.Trial(1, DAY, None, holdout=0.5, effect=0.2, top=50)
    assert (half.readmissions_needed(0.225), half.readmissions_needed()) == (491, 636)
    assert [simulated_impact(0, 0.8, patients).is_provisional for patients in (2500, 4000)] == [True, False]


def test_under_ed_or_admission_everybody_counts_from_the_day_of_qualifying(tmp_path):
    """Of 40 who qualify on 10 March, 20 were in the ED before it, and every second one is in the ED after it."""
    ids = [f"P{number}" for number in range(40)]
    stays = pl.DataFrame({"patient_id": ids, "admit": "2024-03-01", "discharge": "2024-03-04"})
    visits = [(id, "2024-03-07") for id in ids[:20]] + [(id, "2024-03-20") for id in ids[::2]]
    events = pl.DataFrame(visits, ["patient_id", "date"], orient="row").with_columns(
        system=pl.lit("visit"), code=pl.lit("ED")
    )
    source = find_source(
        write(tmp_path / "data", admissions=stays, events=events),
        {"cohort": {"outcome": "ed_or_admission", "end": "2024-06-01"}},
    )
    qualified = [trial.Assignment(id, "listed", date(2024, 3, 10), date(2024, 3, 4), 0.2, "") for id in ids]
    result = impact_of(None, follow_up(qualified, source.records(), source.study.cohort), [], horizon=30)
    assert result.table().row(0)[:3] == ("listed", 40, 0.5)
