"""What one user may see and change of another's patients, and what the audit trail says of it."""

import io
from datetime import date

import polars as pl
from nurses import PASSWORD
from wards import as_of

from readmit.care.calls import every_call, holders
from readmit.care.referrals import open_referrals
from readmit.care.store.audit import audit_trail
from readmit.care.trial import assigned, find_trial
from readmit.care.users import remove_user


def one_of_each_site(ward):
    return ward.ann.listed(site="North")[0], ward.ann.listed(site="South")[0]


def lose_from_the_records(ward, *ids):
    stays = as_of(ward.truth, date(2024, 7, 1))
    stays.filter(~pl.col("patient_id").is_in(ids)).write_csv(ward.data / "admissions.csv")
    ward.team.live.poll(), ward.team.live.poll()
    assert ward.team.live.problem == ""


def audited(ward, action):
    return set(audit_trail(ward.team.store).filter(action=action)["patient_id"])


def test_the_notes_around_the_list_name_nobody_of_another_site(ward):
    nora = ward.team.nurse("nora", "North")
    referred, lost = ward.ann.listed(site="South")[:2]
    ward.ann.call(referred, needs_clinician="on", note="Dizzy")
    lose_from_the_records(ward, lost)
    (ward.data / "admissions.csv").write_text("nonsense\n")
    ward.team.live.poll(), ward.team.live.poll()
    for words in ("Dizzy", f"{lost}: A call is due", ward.team.live.problem[:12]):
        assert [words in each.client.get("/").text for each in (ward.ann, nora)] == [True, False]


def test_a_form_about_one_patient_changes_nothing_of_another(ward):
    nora, (north, south) = ward.team.nurse("nora", "North"), one_of_each_site(ward)
    ward.ann.call(south, "no_answer", needs_clinician="on"), ward.ann.call(north, "no_answer", needs_clinician="on")
    assert nora.call(north, "withdrawn", corrects=1).status_code == 422
    assert nora.send("/close", north, referral=1).status_code == 422
    with ward.team.store.using() as connection:
        assert [call.status for call in every_call(connection)] == ["recorded", "recorded"]
        assert [each.patient_id for each in open_referrals(connection)] == [south, north]


def test_a_patient_whom_one_user_has_taken_gives_another_no_rights(ward):
    nora, (north, south) = ward.team.nurse("nora", "North"), one_of_each_site(ward)
    ward.ann.send("/take", north), ward.ann.send("/take", south)
    nora.send("/put-back", north)
    assert nora.call(south, follow=False).status_code == 404
    with ward.team.store.using() as connection:
        assert holders(connection) == {north: "ann", south: "ann"}


def test_a_user_who_was_removed_cannot_send_the_form_that_they_have_open(ward):
    id = ward.ann.listed()[0]
    remove_user(ward.team.store, "ann")
    assert ward.ann.call(id, follow=False).status_code == 401


def test_a_patient_who_is_held_out_is_not_named_when_the_records_lose_her(ward):
    ward.file(holdout=0.5)
    with ward.team.store.using() as connection:
        by_arm = {each.arm: id for id, each in assigned(connection, find_trial(connection)).items()}
    lose_from_the_records(ward, *by_arm.values())
    page = ward.ann.client.get("/").text
    assert {arm: f"{id}: A call is due" in page for arm, id in by_arm.items()} == {"listed": True, "held_out": False}


def test_the_audit_trail_has_everybody_whom_a_page_or_a_file_names(ward):
    day, maria = date(2024, 7, 1), ward.team.nurse("maria", is_manager=True)
    staying = set(ward.truth.filter(pl.col("admit") <= day, pl.col("discharge") > day)["patient_id"])
    maria.client.get("/inpatients")
    assert audited(ward, "saw in hospital") == staying

    unlisted = min(staying)
    maria.client.get("/", params={"q": unlisted})
    assert unlisted in audited(ward, "saw on the list")

    download = pl.read_csv(io.StringIO(maria.client.get("/programme.csv").text))
    assert audited(ward, "downloaded the programme") == set(download["patient_id"])

    referred = ward.ann.listed()[0]
    ward.ann.call(referred, needs_clinician="on")
    in_the_table = set(ward.file()["patient_id"])
    assert audited(ward, "wrote the list to a file") - in_the_table == {referred}


def test_a_password_that_is_typed_as_the_name_stays_out_of_the_audit_trail(ward):
    ward.team.client().post("/login", data={"name": PASSWORD, "password": ""})
    assert audit_trail(ward.team.store)["user", "action"].row(-1) == ("(unknown)", "failed to sign in")
