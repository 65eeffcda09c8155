"""What the list remembers from night to night, on a hospital of three patients."""

import random
import shutil
from collections import Counter
from dataclasses import replace
from datetime import date, timedelta

import openpyxl
import polars as pl
import pytest
import sqlalchemy as sql
import time_machine
from helpers import page_text
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test
from nurses import Team
from programme.hospital import PATIENTS, START, Hospital, two_models
from programme.machine import Programme

from readmit import InputError, api
from readmit.care.store import tables
from readmit.care.store.opening import stores_folder

ADA, BEA, CY = PATIENTS


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return two_models(tmp_path_factory.mktemp("models"))


class Ward:
    """The hospital, its folder of records, and a server with one nurse."""

    def __init__(self, runs, folder):
        self.runs, self.folder, self.hospital = runs, folder, Hospital()
        self.data, self.url = self.hospital.extract().write(folder / "records"), f"sqlite:///{folder / 'calls.sqlite'}"
        self.team = None
        self.restart()

    def restart(self, model=0, settings=None):
        if self.team:
            self.team.close()
        self.team = Team(self.runs[model].model.saved, self.data, self.url, settings)
        self.ann = self.team.nurse("ann")

    def night(self, *happenings, days=1):
        self.hospital.day += timedelta(days)
        for patient, what in happenings:
            self.hospital.happen(patient, what)
        return self.deliver(self.hospital.extract())

    def deliver(self, extract):
        extract.write(self.data)
        self.team.live.poll(), self.team.live.poll()
        return self.team.live.problem

    def file(self, name="calls.csv", as_of=None, **options):
        api.worklist(self.runs[0].folder, self.data, self.folder / name, as_of, **{"store": self.url} | options)
        return pl.read_csv(self.folder / name) if name.endswith(".csv") else self.folder / name

    def due_because(self):
        return dict(self.file()["patient_id", "due_because"].rows())


@pytest.fixture
def ward(runs, tmp_path):
    ward = Ward(runs, tmp_path)
    yield ward
    ward.team.close()


@pytest.mark.parametrize(("kind", "programmes"), [("sqlite", 8), ("postgresql", 2)])
def test_a_simulated_programme_loses_nobody_and_rings_nobody_by_mistake(runs, kind, programmes, request):
    url, tally = request.getfixturevalue(kind) if kind == "postgresql" else None, Counter()
    quick = settings(
        max_examples=programmes,
        stateful_step_count=30,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Programme(runs, url, tally), settings=quick)
    assert tally["nights recorded"] > programmes


def test_an_ed_visit_is_due_until_a_call_after_it_and_a_visit_to_the_clinic_is_not(ward):
    for id in PATIENTS:
        ward.ann.call(id)
    ward.night((ADA, "ed"), (BEA, "clinic"), (CY, "clinic"), (CY, "symptom"))
    risks = ward.team.live.snapshot.worklist.table
    assert risks.filter(patient_id=BEA)["change"].item() > 0.1
    assert ward.due_because() == {CY: "Risk rose sharply on 2024-03-02"}
    ward.ann.call(ADA)  # In the ED.
    ward.night(days=12)
    assert ward.due_because() == {ADA: "ED visit on 2024-03-02", CY: "Risk rose sharply on 2024-03-02"}
    ward.ann.call(ADA, "declined"), ward.ann.call(CY)
    ward.night((ADA, "ed")), ward.night((ADA, "symptom"))
    assert ward.due_because() == {}
    ward.night((ADA, "admit")), ward.night((ADA, "home"))
    assert ward.due_because() == {ADA: "Discharged on 2024-03-18"}


def test_a_withdrawn_call_opens_its_task_again_at_once_however_long_ago_the_discharge(ward):
    ward.restart(settings={"worklist": {"within_days": 10}})
    ward.ann.call(CY)
    ward.night((CY, "symptom"))
    ward.ann.call(CY)
    ward.night(days=5)
    assert CY not in ward.ann.listed()
    ward.ann.call(CY, "withdrawn", corrects=2)
    assert CY in ward.ann.listed()


def test_a_promise_falls_due_on_the_hospitals_day_and_outlasts_no_answer_and_the_month(ward):
    with time_machine.travel("2024-03-02 03:00 +0000") as clock:  # It is the evening of 1 March in Chicago.
        ward.restart(settings={"worklist": {"timezone": "America/Chicago"}})
        assert ward.ann.call(ADA, "call_back", call_back_on="2024-03-01").status_code == 200
        (
            ward.ann.call(BEA, "call_back", call_back_on="2024-03-02"),
            ward.ann.call(CY, "call_back", call_back_on="2024-04-10"),
        )
        assert ward.ann.listed() == [ADA]
        clock.move_to("2024-04-10 15:00 +0000")
        ward.night(days=39)
        ann = ward.team.nurse("ann")
        ann.call(CY, "no_answer")
        assert ann.listed() == ann.listed(view="mine") == [CY]
        row = ward.file().row(0, named=True)
    assert (row["due_because"], row["attempts"], row["days_home"]) == ("Call back promised for 2024-04-10", 2, 45)
    assert row["risk_next_30"] > 0


def test_another_model_moves_nobody_and_every_score_is_kept(ward):
    ward.ann.call(ADA), ward.night()
    due = set(ward.ann.listed())
    ward.restart(model=1), ward.night()
    assert set(ward.ann.listed()) == due == {BEA, CY}
    assert ward.file(top=1).height == 1
    with ward.team.store.using() as connection:
        scores = pl.read_database(sql.select(tables.scores), connection)
    first, second = (run.model.saved.id for run in ward.runs)
    lists = [(0, first), (1, first), (1, second), (2, second), (2, first)]
    expected = [(START + timedelta(days), model, id) for days, model in lists for id in PATIENTS]
    assert sorted(scores["day", "model_id", "patient_id"].rows()) == sorted(expected)
    assert scores.filter(model_id=second)["risk"].min() > 1.3 * scores.filter(model_id=first)["risk"].max()


def test_one_whose_admission_or_death_has_gone_is_set_apart_until_a_person_restores_her(ward, command):
    ward.ann.call(ADA, "call_back", call_back_on=str(date.today()))
    ward.night((ADA, "admit"), (BEA, "die at home"))
    page = ward.ann.page_of(ADA).text
    assert ("In hospital since 2024-03-02" in page, "Save the call" in page, "no forecast" in page) == (
        True,
        False,
        False,
    )
    assert "cannot be taken" in ward.ann.send("/take", BEA).text
    assert "Only a patient who is set apart" in command("restore", BEA, "--store", ward.url).err
    ward.night((ADA, "cancel"), (BEA, "correct a death"))
    ward.restart()
    assert ward.ann.listed() == [CY]
    for text in (ward.ann.client.get("/").text, page_text(ward.file("calls.html"))):
        assert "showed an admission on 2024-03-02" in text
        assert "showed a death on 2024-03-02" in text
    ward.ann.send("/restore", ADA)
    assert command("restore", BEA, "--store", ward.url).status == 0
    assert (ward.ann.listed()[0], len(ward.ann.listed())) == (ADA, 3)


def test_no_cut_of_any_file_makes_one_due_who_was_known_to_be_dead_or_in_hospital(ward):
    """The cut is in tonight's files, which also say how the stay of one who was in hospital ended."""
    ward.night((ADA, "admit"), (CY, "die at home")), ward.night((BEA, "admit"))
    ward.team.close()
    ward.hospital.day += timedelta(1)
    ward.hospital.happen(BEA, "died")
    whole, outcomes = ward.hospital.extract(), Counter()
    kept = shutil.copy(ward.folder / "calls.sqlite", ward.folder / "kept.sqlite")
    for table in ("admissions", "patients"):
        text = whole.text(table)
        ends_of_rows = [i + 1 for i, letter in enumerate(text) if letter == "\n"]
        for length in {*ends_of_rows, *range(len(text) - 6, len(text)), *random.Random(0).sample(range(len(text)), 4)}:
            shutil.copy(kept, ward.folder / "calls.sqlite")
            (whole.write(ward.data) / f"{table}.csv").write_text(text[:length])
            try:
                outcomes.update(ward.file()["patient_id"].to_list() or ["nobody"])
            except InputError:
                outcomes["refused"] += 1
    assert set(outcomes) == {"nobody", "refused"}


def test_records_are_refused_that_lose_the_row_in_which_a_death_would_be(ward):
    ward.hospital.happen(CY, "die at home")
    assert "rows of 1 on the last list" in ward.deliver(ward.hospital.extract().without("patients", [3]))


def test_the_day_goes_back_only_when_a_person_says_so(ward):
    earlier = ward.hospital.extract()
    ward.night((ADA, "admit"), days=2), ward.ann.call(BEA)
    assert "end on 2024-03-01" in ward.deliver(earlier)
    page = ward.ann.client.get("/").text
    assert ("last good ones" in page, "3 March" in page, ward.ann.listed()) == (True, True, [CY])
    with pytest.raises(InputError, match=r"feed\.accept=day"):
        ward.file()
    accepted = ward.file(settings={"feed": {"accept": ["day"]}})
    assert accepted["patient_id", "as_of"].rows() == [(CY, "2024-03-01")]


def test_a_replay_has_that_days_facts_and_like_a_list_without_the_store_is_not_for_calling(ward):
    ward.ann.call(CY), ward.night((ADA, "die at home")), ward.ann.call(BEA)
    replay = ward.file(as_of=START)
    assert set(replay["patient_id"]) == {ADA, BEA}
    bare, to_come = ward.file(store=None, no_store=True), ward.file(as_of=date.today() + timedelta(9))
    assert (set(bare["patient_id"]), to_come.height, ward.ann.listed(), ward.due_because()) == ({BEA, CY}, 0, [], {})
    assert pl.concat([replay, bare], how="diagonal_relaxed")["warning"].str.starts_with("Not for calling").all()
    assert "Not for calling" in page_text(ward.file("calls.html", as_of=START))
    cells = openpyxl.load_workbook(ward.file("calls.xlsx", as_of=START)).active[2]
    assert any("Not for calling" in str(cell.value) for cell in cells)


def test_a_first_list_names_those_in_the_ed_below_it(ward):
    ward.night((ADA, "ed"))
    page = page_text(ward.file("calls.html", store=f"sqlite:///{ward.folder / 'new.sqlite'}"))
    assert (page.count(ADA), f"In the ED that day: {ADA}" in page) == (1, True)


def test_a_file_says_when_its_records_are_old(ward):
    with time_machine.travel("2024-03-04 12:00") as clock:
        assert ward.file()["warning"].count() == 0
        clock.shift(timedelta(1))
        assert ward.file()["warning"].str.contains("4 days old").all()


def test_one_who_was_called_about_an_earlier_stay_can_be_taken(ward):
    ward.ann.call(ADA), ward.night((ADA, "admit")), ward.night((ADA, "home"))
    assert "Yours" in ward.team.nurse("bob").send("/take", ADA, last_call="0").text


def test_a_discharge_after_a_return_on_the_same_day_is_due(ward):
    ward.ann.call(ADA), ward.night((ADA, "admit"), days=0)
    assert ADA not in ward.ann.listed()
    ward.deliver(replace(ward.hospital.extract(), admissions=ward.hospital.extract().admissions[:-1]))
    assert ADA not in ward.ann.listed()
    ward.night((ADA, "home"), days=3)
    assert ward.due_because()[ADA] == "Discharged on 2024-03-04"


def test_a_second_store_is_never_started_by_mistake(runs, tmp_path, command):
    first, second = (Hospital().extract().write(tmp_path / name) for name in ("monday", "tuesday"))
    named = f"sqlite:///{tmp_path / 'named.sqlite'}"

    def worklist(data, *more, model=0):
        return command("worklist", runs[model].folder, data, "--out", tmp_path / "calls.csv", *more)

    assert "Started a new store" in worklist(first).err
    assert "Started a new store" not in worklist(first).err
    separate = worklist(first, "--store", named, "--set", "worklist.holdout=0.5")
    assert (separate.status, "The lists of these records have been kept in" in separate.err) == (0, True)
    for stopped in (worklist(first), worklist(second), worklist(first, model=1)):
        assert (stopped.status, named in stopped.err) == (2, True)
    assert len(list(stores_folder().glob("*.sqlite"))) == 1
    command("users", "add", "ann", "--oidc", "--data", second)
    assert (worklist(second).status, worklist(second, model=1).status) == (2, 0)
    (first / "study.toml").write_text('[worklist]\nstore = "sqlite:///../named.sqlite"\n')
    assert "A trial has run" in worklist(first).err
    with_password = worklist(first, "--set", "worklist.store=postgresql://me:hunter2@127.0.0.1/care").err
    assert ("READMIT_STORE_PASSWORD" in with_password, "hunter2" in with_password) == (True, False)


@pytest.mark.parametrize("first_known_by", ["today", "monday"])
def test_a_link_keeps_its_store_when_it_is_pointed_elsewhere(tmp_path, command, first_known_by):
    """0.2.0 knew a store by the folder that the link led to."""
    monday, tuesday = (Hospital().extract().write(tmp_path / name) for name in ("monday", "tuesday"))
    (link := tmp_path / "today").symlink_to(monday)
    command("users", "add", "ann", "--oidc", "--data", tmp_path / first_known_by)
    for folder in (monday, tuesday):
        link.unlink(), link.symlink_to(folder)
        assert "ann" in command("users", "list", "--data", link).out
    assert "ann" in command("users", "list").out


def test_an_ed_visit_that_comes_late_opens_a_task_and_a_promise_leads_only_from_its_day(ward):
    ward.ann.call(ADA), ward.ann.call(CY, "call_back", call_back_on=str(date.today() + timedelta(5)))
    ward.night((CY, "ed"), days=23), ward.night((BEA, "ed"), days=4), ward.night(days=3)
    ward.hospital.happen(ADA, "ed")  # On her thirtieth day, and in no extract for two more.
    ward.night(days=2)
    table, page = ward.file(), ward.ann.client.get("/").text
    assert dict(table["patient_id", "due_because"].rows())[ADA] == "ED visit on 2024-03-31"
    assert (table.height, table["risk_next_30"].is_sorted(descending=True)) == (3, True)
    assert 'ED visit on <span class="day">2024-03-31</span>' in page


def test_yesterdays_list_leaves_out_those_who_died_or_came_back_today_or_have_yet_to_leave(ward):
    ward.night((CY, "admit")), ward.team.close()
    ward.hospital.day += timedelta(1)
    ward.hospital.happen(ADA, "die at home"), ward.hospital.happen(BEA, "admit"), ward.hospital.happen(CY, "home")
    path = ward.hospital.extract().write(ward.data) / "admissions.csv"
    path.write_text(path.read_text().replace("2024-03-03,home", "2024-03-03 15:00,home"))
    utc = {"worklist": {"timezone": "UTC"}}
    with time_machine.travel("2024-03-03 06:00 +0000") as clock:
        assert ward.file(as_of="2024-03-02", settings=utc).height == ward.file(settings=utc).height == 0
        clock.shift(timedelta(hours=10))
        assert ward.file(settings=utc)["patient_id"].to_list() == [CY]


def test_calls_outlast_a_discharge_that_is_put_right_by_a_day_and_a_merge_of_ids_stops_nothing(ward):
    ward.night((CY, "symptom"), (CY, "clinic"), (CY, "ed")), ward.night((ADA, "admit")), ward.night((ADA, "home"))
    ward.ann.call(ADA, "declined")
    ward.hospital.day += timedelta(1)
    ward.hospital.stays[-1] = ward.hospital.stays[-1]._replace(discharge=ward.hospital.day)
    assert (ward.night(days=0), ADA in ward.ann.listed()) == ("", False)
    for path in ward.data.glob("*.csv"):
        path.write_text(path.read_text().replace(CY, "Merged"))
    assert set(ward.file()["patient_id"]) == {BEA, "Merged"}
    assert f"{CY}: A call is due, and these records have no stay" in page_text(ward.file("calls.html"))


def test_a_visit_to_the_clinic_before_the_call_hides_no_later_rise(ward):
    ward.night((CY, "clinic")), ward.ann.call(CY), ward.night((CY, "symptom"))
    assert ward.due_because()[CY] == "Risk rose sharply on 2024-03-03"


def test_an_admission_that_is_put_earlier_or_followed_by_a_stay_of_a_day_sets_nobody_apart(ward):
    ward.night((ADA, "admit"), (BEA, "admit"), days=2), ward.night((BEA, "transfer"))
    stays, day = ward.hospital.stays, ward.hospital.day
    stays[-2] = stays[-2]._replace(admit=day - timedelta(2), discharge=day - timedelta(1), went="home")
    stays.append(stays[-1]._replace(admit=day, went="home"))
    assert (ward.night(), set(ward.ann.listed())) == ("", set(PATIENTS))


def test_a_store_that_is_named_within_each_nights_folder_is_not_started_anew(runs, tmp_path, command):
    for name, status in (("monday", 0), ("tuesday", 2)):
        folder = Hospital().extract().write(tmp_path / name)
        (folder / "study.toml").write_text('[worklist]\nstore = "sqlite:///calls.sqlite"\nholdout = 0.5\n')
        done = command("worklist", runs[0].folder, folder, "--out", tmp_path / "calls.csv")
        assert (done.status, "monday/calls.sqlite" in done.err) == (status, True)
