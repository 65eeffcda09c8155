"""What a programme's leaders see: its counts, the managers' pages and the list of returns."""

import html
import io
import re
from collections import Counter
from contextlib import closing
from datetime import date, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import time_machine
from helpers import page_text, write
from nurses import PASSWORD, Team
from wards import DAYS, MONDAY, SETTINGS, as_of, stays

from readmit import api

BY = {"": None, "Week of": "week", "First called by": "nurse", "Site": "site", "Age": "age", "language": "language"}


@pytest.fixture(scope="module")
def worked(ward_run, tmp_path_factory):
    """Two weeks of mornings, over the 4th of July. Ann and Bob never get through to a Spanish speaker."""
    folder, truth = tmp_path_factory.mktemp("programme"), stays(MONDAY - timedelta(1), DAYS + 9, 1)
    url, random, diary = f"sqlite:///{folder / 'calls.sqlite'}", np.random.default_rng(0), []
    spanish = set(truth.filter(language="Spanish")["patient_id"])
    with time_machine.travel(datetime(2024, 6, 24, 9)) as clock, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(folder))
        data = write(folder / "records", admissions=as_of(truth, MONDAY - timedelta(1)))
        with closing(Team(ward_run.model.saved, data, url, SETTINGS)) as team:
            patch.setattr("readmit.serve.access.LONGEST_SECONDS", 1e9)
            team.access.sessions.idle_seconds = 1e9
            nurses = {name: team.nurse(name) for name in ("ann", "bob")}
            for today in (MONDAY + timedelta(each) for each in range(DAYS)):
                clock.move_to(f"{today} 12:00 +0000")
                write(data, admissions=as_of(truth, today - timedelta(1)))
                team.live.poll(), team.live.poll()
                for id in nurses["ann"].listed(view="today") if today.weekday() < 5 else ():
                    outcome = random.choice(["reached", "caregiver", "no_answer", "declined"], p=[0.6, 0.15, 0.2, 0.05])
                    name, outcome = str(random.choice(list(nurses))), "wrong_number" if id in spanish else str(outcome)
                    assert nurses[name].call(id, outcome).status_code == 200
                    diary.append(SimpleNamespace(id=id, day=today, nurse=name, outcome=outcome))
            yield SimpleNamespace(team=team, truth=truth, diary=diary, today=today, data=data, url=url, folder=folder)


def tables_on(page):
    """By the title of each table's first column, its lines by name, and their cells by step."""
    tables = {}
    for table in re.findall(r"(?s)<table.*?</table>", page):
        header = re.findall(r"<th[^>]*>(.*?)</th>", table.partition("<tr>")[2])
        rows = (re.findall(r"(?s)<td[^>]*>(.*?)(?: <small>.*?)?</td>", row) for row in table.split("<tr")[2:])
        tables[header[0]] = {html.unescape(name): dict(zip(header[1:], cells, strict=True)) for name, *cells in rows}
    return tables


def naive_counts(rows, column):
    counts = {}
    for row in rows.iter_rows(named=True):
        line = counts.setdefault(str(row[column] or "nobody") if column else "All", Counter())
        line["Discharged"] += 1
        if row["eligible"]:
            line.update(Eligible=1, Attempted=row["attempts"] > 0, Reached=row["reached"], Missed=row["missed"])
            line.update({"In time": row["reached_in_time"], "Readmitted": row["readmitted"]})
    return counts


def test_programme_csv_tells_what_happened_to_each_discharge(worked, ward_run, tmp_path):
    api.impact(ward_run.folder, worked.data, tmp_path / "impact", worked.url, {"report": SETTINGS["report"]})
    rows = {
        row["patient_id"]: row
        for row in pl.read_csv(tmp_path / "impact/programme.csv", try_parse_dates=True).rows(named=True)
    }
    known = as_of(worked.truth, worked.today - timedelta(1))
    back = dict(known.filter(disposition="transfer")["patient_id", "admit"].rows())
    discharges = known.filter(pl.col("disposition") != "transfer").rows(named=True)
    assert set(rows) == {stay["patient_id"] for stay in discharges}
    for stay in discharges:
        id, later = stay["patient_id"], [stay["discharge"] + timedelta(each) for each in range(1, 9)]
        last_day = [day for day in later if day.weekday() < 5 and day != date(2024, 7, 4)][1]
        calls = [each for each in worked.diary if each.id == id]
        is_eligible, outcomes = stay["age"] >= 40, {each.outcome for each in calls}
        is_missed = (
            last_day < worked.today and back.get(id, date.max) > last_day and outcomes <= {"no_answer", "wrong_number"}
        )
        expected = {
            "eligible": is_eligible,
            "listed": is_eligible,
            "contact_by": last_day if is_eligible else None,
            "attempts": len(calls),
            "nurse": calls[0].nurse if calls else None,
            "reached_in_time": bool(outcomes & {"reached", "caregiver"}),
            "missed": is_eligible and is_missed and stay["disposition"] == "home",
            "readmitted": id in back,
        }
        assert {name: rows[id][name] for name in expected} == expected


def test_every_figure_on_the_managers_page_is_a_count_of_its_rows_at_their_sites(worked):
    for sites, at in (((), {"North", "South"}), (("South",), {"South"})):
        manager = worked.team.nurse(f"maria{len(sites)}", *sites, is_manager=True).client
        page, rows = manager.get("/programme").text, pl.read_csv(io.StringIO(manager.get("/programme.csv").text))
        assert (set(rows["site"]), "arm" in rows.columns) == (at, False)
        tables = tables_on(page)
        assert set(BY) - set(tables) == ({"Site"} if sites else set())
        for title, lines in tables.items():
            naive = naive_counts(rows, BY[title])
            assert lines == {name: {step: f"{naive[name][step]:,}" for step in lines[name]} for name in naive}
        assert "Missed more often than the rest: language: Spanish." in page
        assert set(re.findall(r"patient\?id=([\w-]+)", page)) < set(rows.filter("missed")["patient_id"])
        assert "Wait: it is too early" in manager.get("/programme/model").text


def test_the_models_page_counts_only_the_discharges_of_a_managers_sites(worked):
    everywhere, elsewhere = (
        worked.team.nurse(name, *sites, is_manager=True).client.get("/programme/model")
        for name, sites in (("mia", []), ("eli", ["East"]))
    )
    assert (everywhere.status_code, elsewhere.status_code) == (200, 200)
    assert ("Month" in tables_on(everywhere.text), tables_on(elsewhere.text)) == (True, {})


def test_only_a_manager_sees_the_programme_and_a_new_password_changes_no_role(worked, command, monkeypatch):
    nurse = worked.team.nurse("cat").client
    assert [nurse.get(path).status_code for path in ("/programme", "/programme.csv", "/programme/model")] == [403] * 3
    assert "/programme" not in nurse.get("/").text
    assert worked.team.client().get("/programme").status_code == 401
    for options, is_manager in ((["--manager"], True), ([], True), (["--no-manager"], False)):
        monkeypatch.setattr("sys.stdin", io.StringIO(PASSWORD))
        assert ("as a manager" in command("users", "add", "dee", "--store", worked.url, *options).out) == is_manager


def test_a_manager_cannot_tell_the_arms_and_an_extract_of_finished_stays_loses_no_day(ward, ward_run, tmp_path):
    ward.file(holdout=0.5)
    download = ward.team.nurse("maria", is_manager=True).client.get("/programme.csv").text
    assert not {"arm", "listed", "listed_on"} & set(pl.read_csv(io.StringIO(download)).columns)
    finished = {"admissions": as_of(ward.truth, date(2024, 7, 1)).drop_nulls("discharge")}
    api.impact(ward_run.folder, finished, tmp_path / "impact", ward.url)
    assert pl.read_csv(tmp_path / "impact/programme.csv")["discharge"].max() == "2024-07-01"


def test_the_page_that_may_be_circulated_keeps_the_rule_of_11(worked, ward_run, tmp_path):
    api.impact(ward_run.folder, worked.data, tmp_path / "impact", worked.url, {"report": SETTINGS["report"]})
    rows, page = pl.read_csv(tmp_path / "impact/programme.csv"), tmp_path / "impact/report.html"
    tables = tables_on(page.read_text(encoding="utf-8"))
    for title, column in BY.items():
        naive = naive_counts(rows, column)
        has_a_small_count = any(0 < count < 11 for line in naive.values() for count in line.values())
        for name, line in tables["" if column is None else title].items():
            for step, shown in line.items():
                count = naive[name][step]
                if 0 < count < 11 or naive[name]["Discharged"] < 11:
                    assert shown == "under 11"
                elif shown.startswith("≈"):
                    assert abs(int(shown[1:]) - count) <= 5
                else:
                    assert shown == str(count)
                    assert not (has_a_small_count and count)
    assert "cannot say whether the calls help" in page_text(page)
    assert "P1-" not in page_text(page)


def test_returns_are_listed_with_both_stays_the_last_risk_and_the_calls(worked, command, tmp_path):
    assert (
        command(
            "returns", worked.data, "--out", tmp_path / "r.csv", "--store", worked.url, "--since", "2024-07-01"
        ).status
        == 0
    )
    rows = pl.read_csv(tmp_path / "r.csv", try_parse_dates=True)
    back = worked.truth.filter(
        pl.col("admit").is_between(date(2024, 7, 1), worked.today - timedelta(1)), disposition="transfer"
    )
    first = dict(worked.truth.filter(pl.col("disposition") != "transfer")["patient_id", "discharge"].rows())
    attempts = Counter(each.id for each in worked.diary)
    expected = {
        (id, (day - first[id]).days, f"{id}a", f"{id}b", attempts[id]) for id, day in back["patient_id", "admit"].rows()
    }
    assert set(rows["patient_id", "days", "index_encounter_id", "return_encounter_id", "attempts"].rows()) == expected
    assert (rows["return_admit"] - rows["last_risk_on"]).dt.total_days().unique().to_list() == [1]
    assert "last_risk" not in api.returns({"admissions": worked.truth}, tmp_path / "plain.csv").columns
