import polars as pl
import pytest
from helpers import cohort, outcomes, stays, write

import readmit


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        pytest.param(["A,02-10,02-12", "A,01-01,01-25"], [("01-25", 16, 1), ("02-12", 323, 0)], id="out of order"),
        pytest.param(
            ["A,01-01,01-05", "A,01-03,01-08", "A,01-20,01-22"], [("01-08", 12, 1), ("01-22", 344, 0)], id="overlap"
        ),
        pytest.param(["A,01-01,01-05", "A,01-06,01-09"], [("01-09", 357, 0)], id="next day"),
        pytest.param(["A,01-01,01-05", "A,01-07,01-09"], [("01-05", 2, 1), ("01-09", 357, 0)], id="two days"),
        pytest.param(["A,12-01,12-05"], [("12-05", 26, 0)], id="only stay"),
        pytest.param(["A,01-01,01-20", "A,01-03,01-04", "A,01-21,01-22"], [("01-22", 344, 0)], id="nested"),
        pytest.param(
            ["A,01-01,01-05", "A,01-09,", "A,12-01,12-30"], [("01-05", 4, 1), ("12-30", 1, 0)], id="blank discharge"
        ),
        pytest.param(["A,01-01,01-05", "A,01-09,01-02"], [("01-05", 4, 1)], id="discharge before admission"),
        pytest.param(["A,01-01,01-05", "A,02-01,02-05", "A,02-05,"], [("01-05", 27, 1)], id="moved and still in"),
        pytest.param(
            ["A,01-01 23:00,01-05 01:00", "A,01-06 23:59,01-09 08:00"], [("01-09", 357, 0)], id="calendar days"
        ),
    ],
)
def test_episodes_and_returns(tmp_path, rows, expected):
    assert [row[1:] for row in outcomes(cohort(tmp_path, stays(*rows)))] == expected


@pytest.mark.parametrize("disposition", ["died", "transfer", "absent"])
def test_a_stay_that_is_no_index_is_still_a_return(tmp_path, disposition):
    table = cohort(tmp_path, stays("A,01-01,01-05,home", f"A,01-09,01-12,{disposition}", columns="disposition"))
    assert outcomes(table) == [("A", "01-05", 4, 1)]


def test_deaths(tmp_path):
    admissions = stays(
        "A,01-01,01-05", "B,01-01,01-05", "B,01-15,01-15", "C,01-01,01-05", "D,01-01,01-05", "D,03-01,03-02"
    )
    patients = "patient_id,death_date\nA,2020-01-15\nB,2020-01-15\nC,2020-01-03\nD,2020-02-01"
    assert outcomes(cohort(tmp_path, admissions, patients=patients)) == [
        ("A", "01-05", 10, 2),
        ("B", "01-05", 10, 1),
        ("D", "01-05", 27, 2),
    ]


def test_a_stay_after_a_death_costs_only_itself_except_by_the_papers_rules(tmp_path):
    rows = "A,02-01,02-05,home", "A,02-12,02-14,died", "A,02-17,02-18,died", "B,12-01,12-02,home"
    admissions = stays(*rows, columns="disposition")
    assert outcomes(cohort(tmp_path, admissions)) == [("A", "02-05", 7, 1), ("B", "12-02", 29, 0)]
    assert outcomes(cohort(tmp_path, admissions, {"cohort": {"rules": "smtlr"}})) == [("B", "12-02", 29, 0)]


def test_a_death_that_two_later_discharges_contradict_is_the_error(tmp_path):
    rows = [f"{who},{days},home" for who in "AB" for days in ("11-01,11-05", "12-01,12-05")]
    admissions = stays(*rows, "B,01-01,01-05,died", columns="disposition")
    write(tmp_path, admissions=admissions, patients="patient_id,death_date\nA,2002-12-25\nB,2020-12-25")
    data = readmit.prepare(tmp_path, {"cohort": {"end": "2020-12-31"}})
    assert data.table()["time", "event"].rows() == [(26, 1), (26, 0), (26, 1), (20, 2)]
    assert [note.count for note in data.log.notes if note.text.startswith("Deaths not used")] == [2]


def test_a_kind_is_excluded_however_late_it_was_coded(tmp_path):
    admissions = stays("A,01-01,01-05,s1", "A,01-10,01-20,s2", columns="encounter_id")
    events = "encounter_id,rank,system,code,known\ns1,1,icd10,J18.9,2020-01-08\ns2,1,icd10,F31.9,2020-01-30"
    table = cohort(tmp_path, admissions, {"cohort": {"exclude": ["psychiatric"]}}, events=events)
    assert outcomes(table) == [("A", "01-05", 361, 0)]


def test_follow_up_ends_at_the_earliest_limit(tmp_path):
    admissions = stays("A,01-01,01-05", "A,03-01,03-02", "B,01-01,01-05", "C,12-01,12-21", "D,12-01,12-31")
    table = cohort(
        tmp_path, admissions, {"cohort": {"max_days": 100}}, patients="patient_id,followed_until\nA,2020-02-04"
    )
    assert outcomes(table) == [("A", "01-05", 30, 0), ("B", "01-05", 100, 0), ("C", "12-21", 10, 0)]


def test_follow_up_ends_by_default_at_the_latest_admission(tmp_path):
    write(tmp_path, admissions=stays("A,01-01,01-05", "B,01-25,02-20"))
    assert outcomes(readmit.prepare(tmp_path).table()) == [("A", "01-05", 20, 0)]


def test_excluded_kinds_are_neither_indexes_nor_returns_but_show_death(tmp_path):
    rows = [
        "A,01-01,01-05,I50.9,home",
        "A,01-10,01-20,F20.0,died",
        "B,01-01,01-02,Z38.00,home",
        "C,01-01,01-02,V30.00,home",
        "D,12-01,12-02,F10.2,home",
    ]
    admissions = stays(*rows, columns="diagnosis,disposition")
    assert outcomes(cohort(tmp_path, admissions)) == [("A", "01-05", 5, 1), ("D", "12-02", 29, 0)]
    both = {"cohort": {"exclude": ["newborn", "psychiatric"]}}
    assert outcomes(cohort(tmp_path, admissions, both)) == [("A", "01-05", 15, 2), ("D", "12-02", 29, 0)]


def test_a_patient_who_stays_on_in_an_excluded_stay_was_not_discharged(tmp_path):
    admissions = stays("A,01-01,01-05,I50", "A,01-05,01-20,F20", "A,01-20,01-25,I50", columns="diagnosis")
    assert outcomes(cohort(tmp_path, admissions, {"cohort": {"exclude": "psychiatric"}})) == [("A", "01-25", 341, 0)]


def test_a_mistyped_discharge_year_swallows_no_later_stay(tmp_path):
    admissions = stays("A,03-01,03-05", "A,03-10,12-31") + "\nA,2020-01-01,2202-01-05"
    assert outcomes(cohort(tmp_path, admissions)) == [("A", "03-05", 5, 1)]


def test_a_planned_return_competes_when_asked(tmp_path):
    rows = ["A,01-01,01-05,0", "A,01-10,12-31,1", "B,01-01,01-05,0", "B,01-10,01-12,0", "B,01-12,12-31,1"]
    table = cohort(tmp_path, stays(*rows, columns="planned"), {"cohort": {"outcome": "unplanned"}})
    assert outcomes(table) == [("A", "01-05", 5, 3), ("B", "01-05", 5, 1)]


def test_an_episode_takes_its_columns_from_the_right_stays(tmp_path):
    rows = ["A,01-01,01-03,1,transfer,9.5,x", "A,01-03,01-09,0,facility,,y", "A,01-04,01-05,0,home,11.5,z"]
    table = cohort(tmp_path, stays(*rows, columns="emergency,disposition,hb,ward"))
    assert table["emergency", "disposition", "hb", "ward", "length_of_stay"].rows() == [(1, "facility", 11.5, "y", 8)]


def test_the_index_period_and_one_episode_each(tmp_path):
    admissions = stays(*(f"{who},0{month}-01,0{month}-05" for who in "ABCDEFGH" for month in (1, 3, 5, 7)))
    period = {"index_from": "2020-03-05", "index_to": "2020-05-05"}
    assert cohort(tmp_path, admissions, {"cohort": period}).height == 16
    drawn = cohort(tmp_path, admissions, {"cohort": period | {"index": "random"}})
    assert drawn["patient_id"].to_list() == list("ABCDEFGH")
    assert set(drawn["discharge"].dt.month()) == {3, 5}


def test_ids_are_text(tmp_path):
    ids = ["007", "7", "9007199254740992", "9007199254740993"]
    table = cohort(tmp_path, stays(*(f"{who},0{i}-01,0{i}-05" for i, who in enumerate(ids, 1))))
    assert table["patient_id", "event"].rows() == [(who, 0) for who in ids]


def test_the_command_shows_attrition_and_one_patient(tmp_path, command):
    rows = ["A,01-01,01-05,transfer", "A,01-05,01-08,home", "A,01-05,01-08,home", "A,02-01,02-03,died", "B,03-01,,"]
    folder = write(tmp_path / "records", admissions=stays(*rows, columns="disposition"))
    lines = command("cohort", folder, "--out", tmp_path / "c.csv").out.splitlines()
    assert [line.split()[-1] for line in lines[1:-1]] == ["5", "4", "3", "2", "1", "1"]
    assert pl.read_csv(tmp_path / "c-set-aside.csv").rows() == [("admissions.csv", 4, "exact repeat")]
    shown = command("cohort", folder, "--patient", "A").out
    assert all(words in shown for words in ("Goes on in the next stay", "readmitted after 24 days", "ended in death"))


@pytest.mark.parametrize(
    ("first", "second", "readmitted"),
    [
        ("home,East", "East", True),
        ("facility,East", "West", True),
        ("against_advice,", "", True),
        ("transfer,East", "East", False),
        ("absent,East", "East", False),
        (",East", "East", True),
        (",East", "West", False),
        (",East", "", False),
    ],
)
def test_a_stay_that_begins_the_next_day(tmp_path, first, second, readmitted):
    admissions = stays(f"A,01-01,01-05,{first}", f"A,01-06,01-09,home,{second}", columns="disposition,site")
    last = ("A", "01-09", 357, 0)
    assert outcomes(cohort(tmp_path, admissions)) == [("A", "01-05", 1, 1)] * readmitted + [last]
    assert outcomes(cohort(tmp_path, admissions, {"cohort": {"rules": "smtlr"}})) == [last]


def test_the_stay_that_ended_last_says_whether_the_patient_went_home(tmp_path):
    admissions = stays("A,01-01,01-10,home", "A,01-03,01-04,transfer", "A,01-11,01-12,home", columns="disposition")
    assert outcomes(cohort(tmp_path, admissions))[0] == ("A", "01-10", 1, 1)


@pytest.mark.parametrize(
    ("bills", "nights"),
    [
        (["01-01,01-31,30", "02-01,02-29,30", "03-01,03-10,01"], [69]),
        (["01-01,01-31,30", "01-01,02-10,01"], [40]),
        (["01-01,01-31,30", "01-01,01-31,01"], [30]),
        (["01-01,01-31,30", "02-01,02-29,30"], []),
    ],
)
def test_interim_bills_are_one_stay_and_a_last_one_is_no_index(tmp_path, bills, nights):
    admissions = stays(*(f"A,{bill}" for bill in bills), "B,01-01,01-02,01", columns="disposition")
    table = cohort(tmp_path, admissions, {"admissions": {"dispositions": "ub04"}})
    assert table.filter(patient_id="A")["length_of_stay"].to_list() == nights


def test_a_birth_that_is_not_coded_yet_is_no_index(tmp_path):
    table = cohort(tmp_path, stays("A,03-01,03-03", "A,04-01,04-02"), patients="patient_id,birth_date\nA,2020-03-01")
    assert outcomes(table) == [("A", "04-02", 273, 0)]


def test_later_stays_that_ended_in_death_do_not_disprove_a_death(tmp_path):
    rows = "A,01-01,01-05,home", "A,03-01,03-05,died", "A,04-01,04-05,died"
    table = cohort(tmp_path, stays(*rows, columns="disposition"), patients="patient_id,death_date\nA,2020-01-15")
    assert outcomes(table) == [("A", "01-05", 10, 2)]


@pytest.mark.parametrize(("cover_ends", "time", "event"), [("01-14", 10, 2), ("01-13", 8, 0)])
def test_cover_that_lasts_until_the_eve_of_a_death_does_not_hide_it(tmp_path, cover_ends, time, event):
    patients = f"patient_id,death_date,followed_until\nA,2020-01-15,2020-{cover_ends}"
    assert outcomes(cohort(tmp_path, stays("A,01-01,01-05"), patients=patients)) == [("A", "01-05", time, event)]


def test_a_stay_of_over_a_year_is_believed_unless_it_would_swallow_another(tmp_path):
    admissions = stays("A,03-01,03-05") + "\nA,2019-06-01,2020-06-05\nB,2019-06-01,2020-06-05"
    assert outcomes(cohort(tmp_path, admissions)) == [("A", "03-05", 301, 0), ("B", "06-05", 209, 0)]


@pytest.mark.parametrize(("went", "expected"), [("home", [("A", "01-05", 361, 0)]), ("", [])])
def test_an_excluded_stay_on_the_next_day_leaves_the_index_of_one_who_went_home(tmp_path, went, expected):
    rows = f"A,01-01,01-05,I50,{went}", "A,01-06,01-20,F20,home", "B,12-01,12-02,I50,home"
    table = cohort(tmp_path, stays(*rows, columns="diagnosis,disposition"), {"cohort": {"exclude": "psychiatric"}})
    assert outcomes(table.filter(patient_id="A")) == expected


def test_one_index_is_drawn_from_a_patients_many(tmp_path):
    admissions = stays(*(f"A,0{month}-01,0{month}-05" for month in (1, 3, 5, 7)))
    assert cohort(tmp_path, admissions, {"cohort": {"index": "random"}}).height == 1


def test_a_final_bill_gives_the_disposition_though_an_interim_one_ends_on_its_day(tmp_path):
    admissions = stays("A,01-01,01-31,03", "A,01-15,01-31,30", columns="disposition")
    table = cohort(tmp_path, admissions, {"admissions": {"dispositions": "ub04"}})
    assert table["disposition"].to_list() == ["facility"]


def test_an_open_stay_or_bill_keeps_its_episode_open_though_a_stay_within_it_has_ended(tmp_path):
    bill, move = ("A,01-01,01-31,30", "A,01-10,01-20,01"), ("B,01-01,01-10,01", "B,01-10,,")
    admissions = stays(*bill, *move, "C,12-01,12-02,01", columns="disposition")
    table = cohort(tmp_path, admissions, {"admissions": {"dispositions": "ub04"}})
    assert outcomes(table) == [("C", "12-02", 29, 0)]
