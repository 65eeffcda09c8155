"""Encounters that were sent again or cancelled."""

import pytest
from helpers import cohort, outcomes, stays, write

import readmit
from readmit import InputError

END = {"cohort": {"end": "2020-12-31"}}
RETURN = "A,04-01,04-03,2"
AS_CORRECTED = [("A", "03-05", 27, 1), ("A", "04-03", 272, 0)]


@pytest.mark.parametrize("first_sent", ["03-01,03-09,1,home", "03-01,,1,", "03-01,03-05,1,died", "02-27,03-05,1,home"])
def test_the_later_row_of_an_encounter_stands(tmp_path, first_sent):
    rows = [f"A,{first_sent}", f"{RETURN},home", "A,03-01,03-05,1,home"]
    data = readmit.prepare(write(tmp_path, admissions=stays(*rows, columns="encounter_id,disposition")), END)
    assert outcomes(data.table()) == AS_CORRECTED
    assert data.table()["admit"].dt.day().to_list() == [1, 1]


def test_a_row_that_was_sent_again_is_listed_with_the_reason(tmp_path):
    admissions = stays("A,03-01,03-09,1", RETURN, "A,03-01,03-05,1", columns="encounter_id")
    data = readmit.prepare(write(tmp_path, admissions=admissions), END)
    assert data.log.set_aside.rows() == [("admissions.csv", 2, "the encounter was sent again")]


@pytest.mark.parametrize(
    ("header", "older", "newer"), [("version", "9", "10"), ("last_updated", "2020-04-13", "2020-05-14")]
)
def test_the_highest_version_stands_wherever_its_row_is(tmp_path, header, older, newer):
    rows = [f"A,03-01,03-05,1,{newer}", f"A,03-01,03-09,1,{older}", f"{RETURN},{older}"]
    table = cohort(tmp_path, stays(*rows, columns=f"encounter_id,{header}"))
    assert outcomes(table) == AS_CORRECTED
    assert header not in table


def test_many_encounters_that_disagree_need_to_be_told_which_row_is_the_latest(tmp_path):
    rows = [f"P{i},03-01,{end},{i},{sent}" for i in range(30) for end, sent in (("03-05", 2), ("03-09", 1))]
    rows = [*rows[1::4], *rows[::2], *rows[3::4]]
    admissions = stays(*rows, columns="encounter_id,k")
    with pytest.raises(InputError, match=r'admissions\.columns\.version = "k"'):
        cohort(tmp_path, admissions)
    table = cohort(tmp_path, admissions, {"admissions": {"columns": {"version": "k"}}})
    assert table["discharge"].dt.day().to_list() == [5] * 30


def test_parts_of_one_encounter_that_follow_on_make_one_stay(tmp_path):
    table = cohort(tmp_path, stays("A,03-01,03-03,1", "A,03-03,03-05,1", RETURN, columns="encounter_id"))
    assert outcomes(table) == AS_CORRECTED
    assert table["admit"].dt.day().to_list() == [1, 1]


@pytest.mark.parametrize(
    ("header", "stands", "cancelled"),
    [("status", "finished", "cancelled"), ("Record Status", "Active", "Entered in error"), ("is_deleted", "N", "Y")],
)
def test_a_cancelled_encounter_is_no_return_and_is_counted(tmp_path, header, stands, cancelled):
    rows = [f"A,03-01,03-05,1,{stands}", f"A,03-10,03-12,3,{cancelled}", f"{RETURN},{stands}"]
    data = readmit.prepare(write(tmp_path, admissions=stays(*rows, columns=f"encounter_id,{header}")), END)
    assert outcomes(data.table()) == AS_CORRECTED
    assert ("admissions.csv", "left out (cancelled)", 1) in data.log.accounts().rows()


def test_a_cancellation_withdraws_the_row_that_it_repeats(tmp_path):
    rows = ["A,03-01,03-05,1,final", "A,03-10,03-12,3,final", f"{RETURN},final", "A,03-10,03-12,3,cancelled"]
    assert outcomes(cohort(tmp_path, stays(*rows, columns="encounter_id,status"))) == AS_CORRECTED
