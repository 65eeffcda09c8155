"""Who is eligible, and by when each is to be contacted."""

from datetime import date, timedelta

import polars as pl
import pytest
import time_machine
from helpers import QUICK, write
from wards import SETTINGS, as_of, stays

import readmit
from readmit import InputError, api
from readmit.care.rules import Rules
from readmit.core.settings import Study


@pytest.mark.parametrize(
    ("discharge", "holidays", "last_day"),
    [
        ("2024-03-01", [], "2024-03-05"),
        ("2024-03-02", [], "2024-03-05"),
        ("2024-03-04", [], "2024-03-06"),
        ("2024-07-02", "US", "2024-07-05"),
        ("2024-07-04", "us", "2024-07-08"),
        ("2024-12-30", "GB-SCT", "2025-01-03"),
        ("2024-03-04", "2024-03-05, 2024-03-06", "2024-03-08"),
    ],
)
def test_business_days_count_from_the_day_after_the_discharge(discharge, holidays, last_day):
    rules = Rules.of(Study.of({"worklist": {"contact_days": 2, "holidays": holidays}}).worklist)
    assert str(rules.contact_by(date.fromisoformat(discharge))) == last_day


def test_only_the_eligible_are_due_and_those_in_care_are_set_apart_on_the_page_and_marked_in_the_file(ward):
    came_back = ward.truth.filter(pl.col("admit") <= date(2024, 7, 1), disposition="transfer")["patient_id"]
    home = ward.truth.filter(pl.col("discharge") <= date(2024, 7, 1), ~pl.col("patient_id").is_in(came_back.implode()))
    eligible, rows = home.filter(pl.col("age") >= 40), ward.file()
    in_care = set(eligible.filter(pl.col("disposition") != "home")["patient_id"])
    assert set(rows["patient_id"]) == set(eligible["patient_id"]) < set(home["patient_id"])
    assert set(rows.drop_nulls("in_care")["patient_id"]) == set(ward.ann.listed(view="care")) == in_care != set()
    assert set(ward.ann.listed()) == set(eligible["patient_id"]) - in_care
    on_their_last_day = rows.filter(pl.col("discharge").is_between(date(2024, 6, 28), date(2024, 6, 30)))
    assert on_their_last_day["contact_by"].unique().to_list() == [date(2024, 7, 2)]
    assert (
        ward.ann.listed(view="today") == on_their_last_day.filter(pl.col("in_care").is_null())["patient_id"].to_list()
    )
    assert set(ward.file(where="")["patient_id"]) == set(home["patient_id"])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"where": "site = 'Nroth'"}, "worklist.where compares 'site' with 'nroth'"),
        ({"where": "event = 1"}, "worklist.where uses 'event'"),
        ({"holidays": "Narnia"}, "no country that is known"),
    ],
)
def test_a_mistyped_rule_is_refused(ward, settings, words):
    with pytest.raises(InputError, match=words):
        ward.file(**settings)


def test_a_trial_keeps_the_eligibility_that_it_began_with(ward, ward_run, tmp_path):
    ward.file(holdout=0.3)
    with pytest.raises(InputError, match=r"with worklist\.where = age >= 40, which cannot change"):
        ward.file(where="age >= 30")
    write(ward.data, admissions=as_of(ward.truth, date(2024, 7, 4)))
    with time_machine.travel("2024-07-05 12:00 +0000"):
        api.worklist(
            ward_run.folder,
            ward.data,
            tmp_path / "later.csv",
            top=999,
            settings={"feed": SETTINGS["feed"]},
            store=ward.url,
        )
    listed = pl.read_csv(tmp_path / "later.csv").join(ward.truth, "patient_id")
    assert listed["age"].min() >= 40
    assert listed["discharge"].max() == "2024-07-04"


def test_a_blank_makes_nobody_ineligible_and_a_transferred_inpatient_is_where_she_is_now(ward):
    day = date(2024, 7, 1)
    more = pl.DataFrame(
        {
            "patient_id": ["ageless", "moved", "moved"],
            "admit": [day - timedelta(3), day - timedelta(3), day],
            "discharge": [day, day, None],
            "site": ["North", "North", "South"],
            "disposition": ["home", "transfer", None],
        }
    )
    write(ward.data, admissions=pl.concat([as_of(ward.truth, day), more], how="diagonal"))
    ward.team.live.poll(), ward.team.live.poll()
    assert "ageless" in ward.file()["patient_id"]
    seen = {site: "moved" in ward.team.nurse(site, site).client.get("/inpatients").text for site in ("North", "South")}
    assert seen == {"North": False, "South": True}


def test_nobody_is_missed_whom_a_new_rule_left_out_and_an_old_rule_stops_nothing(ward, ward_run, tmp_path):
    ward.ann.call(ward.ann.listed()[0])
    for day, where in ((2, "language = 'English'"), (3, "age >= 70"), (9, "age >= 70")):
        with time_machine.travel(f"2024-07-{day + 1:02} 12:00 +0000"):
            write(ward.data, admissions=as_of(ward.truth, date(2024, 7, day)))
            ward.file(where=where)
    without = {"admissions": as_of(ward.truth, date(2024, 7, 9)).drop("language")}
    other = readmit.run(
        {"admissions": as_of(stays(date(2023, 1, 1), 100, 0), date(2023, 4, 9)).drop("language")},
        tmp_path / "other",
        models="cox",
        folds=2,
        settings=QUICK,
    )
    with time_machine.travel("2024-07-10 12:00 +0000"):
        api.impact(other.folder, without, tmp_path / "impact", ward.url)
    rows = pl.read_csv(tmp_path / "impact/programme.csv").filter("missed", pl.col("contact_by") >= "2024-07-03")
    assert set(rows["age"]) == {"65 to 79", "80 or over"}
