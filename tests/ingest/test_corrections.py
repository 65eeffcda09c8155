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
    ("header", "older", "newer"),
    [("version", "9", "10"), ("version", "v9", "v10"), ("last_updated", "2020-04-13", "2020-05-14")],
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


@pytest.mark.parametrize(("visit", "stay"), [("2020-03-06", "2020-03-09"), ("2020-03-09", "2020-03-06")])
def test_a_visit_and_the_stay_that_shares_its_id_both_stand_whichever_was_updated_last(tmp_path, visit, stay):
    rows = [f"A,03-01,03-01,1,Emergency,{visit}", f"A,03-01,03-05,1,Inpatient,{stay}", f"{RETURN},Inpatient,2020-04-05"]
    data = readmit.prepare(write(tmp_path, admissions=stays(*rows, columns="encounter_id,class,last_updated")), END)
    assert outcomes(data.table()) == AS_CORRECTED
    assert data.log.set_aside.is_empty()


@pytest.mark.parametrize("sent", [("Final", "Void", "Final"), ("Final", "Void", "Corrected"), ("Void", "Corrected")])
def test_a_bill_that_is_voided_and_sent_anew_stands(tmp_path, sent):
    rows = ["A,03-01,03-05,1,Final", *(f"{RETURN},{status}" for status in sent)]
    assert outcomes(cohort(tmp_path, stays(*rows, columns="encounter_id,status"))) == AS_CORRECTED


def test_a_cancellation_need_not_give_the_discharge(tmp_path):
    rows = ["A,03-01,03-05,1,final", "A,03-10,03-12,3,final", f"{RETURN},final", "A,03-10,,3,cancelled"]
    assert outcomes(cohort(tmp_path, stays(*rows, columns="encounter_id,status"))) == AS_CORRECTED


def test_a_first_episode_that_ends_on_the_day_of_admission_does_not_shorten_the_stay(tmp_path):
    rows = ["A,03-01,03-05,1", "A,03-01,03-01,1", RETURN]
    assert outcomes(cohort(tmp_path, stays(*rows, columns="encounter_id"))) == AS_CORRECTED


def test_an_encounter_that_was_moved_to_another_patient_counts_for_that_one_alone(tmp_path):
    others = [f"P{i},03-01,03-05,{10 + i},1" for i in range(8)]
    rows = ["A,03-01,03-05,1,1", f"{RETURN},1", "B,03-10,03-12,3,2", "A,03-10,03-12,3,1", *others]
    table = cohort(tmp_path, stays(*rows, columns="encounter_id,version"))
    assert outcomes(table)[:3] == [*AS_CORRECTED, ("B", "03-12", 294, 0)]


@pytest.mark.parametrize("status", ["Booked", "Pending preadmission", "Scheduled"])
def test_an_admission_that_is_only_booked_is_no_return(tmp_path, status):
    rows = ["A,03-01,03-05,1,Discharged", f"A,03-10,,3,{status}", f"{RETURN},Discharged"]
    assert outcomes(cohort(tmp_path, stays(*rows, columns="encounter_id,status"))) == AS_CORRECTED


def with_a_marked_stay(header, usual, marked):
    """Each of 20 patients has the two stays that stand, and A has a marked one between them."""
    rows = [f"{who},{dates},{usual}" for who in "ABCDEFGHIJKLMNOPQRST" for dates in ("03-01,03-05", "04-01,04-03")]
    return stays(*rows, f"A,03-10,03-12,{marked}", columns=header)


@pytest.mark.parametrize(("header", "usual", "marked"), [("CANCEL_DT", "", "2020-03-09"), ("STORN", "", "X")])
def test_a_date_or_a_flag_of_cancellation_is_a_status(tmp_path, header, usual, marked):
    assert outcomes(cohort(tmp_path, with_a_marked_stay(header, usual, marked)))[:2] == AS_CORRECTED


@pytest.mark.parametrize(
    ("header", "usual", "marked"), [("IS_VALID", "Y", "N"), ("Claim Status", "Authorized", "Rejected")]
)
def test_a_mark_that_may_be_of_something_else_is_asked_about_and_the_answer_obeyed(tmp_path, header, usual, marked):
    admissions = with_a_marked_stay(header, usual, marked)
    with pytest.raises(InputError, match=rf'admissions\.columns\.status = "{header}"'):
        cohort(tmp_path, admissions)
    assert outcomes(cohort(tmp_path, admissions, {"admissions": {"columns": {"status": header}}}))[:2] == AS_CORRECTED
    assert cohort(tmp_path, admissions, {"admissions": {"columns": {"status": ""}}})["time"][0] == 5


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("cancelled_encounters", "encounter_id,reason\nE2,Duplicate"),
        ("encounters_deleted", stays("A,04-01,04-03,E2", columns="encounter_id")),
        ("patient_merges", "patient_id,surviving_id\nB,A"),
    ],
    ids=["ids", "rows", "merges"],
)
def test_a_table_of_cancellations_or_merges_is_a_question(tmp_path, name, rows):
    admissions = stays("A,03-01,03-05,E1", "A,04-01,04-03,E2", "B,05-01,05-03,E3", columns="encounter_id")
    with pytest.raises(InputError, match=rf"(?s){name}\.csv.*cannot apply"):
        cohort(tmp_path, admissions, **{name: rows})
    assert outcomes(cohort(tmp_path, admissions, {"skip": f"{name}.csv"}))[:2] == AS_CORRECTED


def test_a_column_named_version_stays_a_feature_if_the_settings_say_so(tmp_path):
    admissions = stays(*(f"P{i:02},03-01,03-05,E{i},{37 + i % 2}" for i in range(40)), columns="encounter_id,version")
    table = cohort(tmp_path, admissions, {"admissions": {"columns": {"version": ""}}})
    assert table["version"].n_unique() == 2


def test_a_row_without_a_time_of_update_is_the_oldest(tmp_path):
    rows = ["A,03-01,03-05,1,2020-04-13", "A,03-01,03-09,1,", f"{RETURN},"]
    assert outcomes(cohort(tmp_path, stays(*rows, columns="encounter_id,last_updated"))) == AS_CORRECTED


def test_stays_that_share_an_id_but_do_not_overlap_both_stand(tmp_path):
    admissions = stays("A,03-01,03-05,1", "A,04-01,04-03,1", columns="encounter_id")
    assert outcomes(cohort(tmp_path, admissions)) == AS_CORRECTED


def test_a_later_file_that_moves_a_stay_to_other_days_replaces_it(tmp_path):
    files = {
        "stays_20200320": stays("A,03-01,03-05,1", columns="encounter_id"),
        "stays_20200420": stays("A,04-01,04-03,1", columns="encounter_id"),
    }
    table = readmit.prepare(write(tmp_path, **files), {"cohort": {"end": "2020-12-31"}}).table()
    assert outcomes(table) == AS_CORRECTED[1:]


def test_a_time_of_update_that_would_withdraw_one_of_two_such_stays_is_asked_about(tmp_path):
    admissions = stays("A,03-01,03-05,1,2020-03-16", "A,04-01,04-03,1,2020-04-14", columns="encounter_id,updated_at")
    with pytest.raises(InputError, match=r'columns\.version = "updated_at"'):
        cohort(tmp_path, admissions)
    assert outcomes(cohort(tmp_path, admissions, {"admissions": {"columns": {"version": ""}}})) == AS_CORRECTED
    corrected = cohort(tmp_path, admissions, {"admissions": {"columns": {"version": "updated_at"}}})
    assert outcomes(corrected) == AS_CORRECTED[1:]


@pytest.mark.parametrize(("header", "older", "newer"), [("version", "1", "2"), ("status", "Final", "Corrected")])
def test_a_row_that_says_it_corrects_another_need_not_overlap_it(tmp_path, header, older, newer):
    rows = [f"A,02-01,02-05,1,{older}", f"A,03-01,03-05,1,{newer}", f"{RETURN},{older}"]
    assert outcomes(cohort(tmp_path, stays(*rows, columns=f"encounter_id,{header}"))) == AS_CORRECTED


@pytest.mark.parametrize("status", ["Discharge cancelled", "Cancel transfer"])
def test_a_stay_whose_discharge_or_transfer_was_cancelled_took_place(tmp_path, status):
    rows = ["A,03-01,03-05,1,Discharged", "A,03-10,03-12,3,Cancelled", f"{RETURN},{status}"]
    assert outcomes(cohort(tmp_path, stays(*rows, columns="encounter_id,status"))) == AS_CORRECTED
