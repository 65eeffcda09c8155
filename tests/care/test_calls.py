import re
import shutil
from datetime import date, timedelta

import openpyxl
import polars as pl
import pytest
from helpers import page_text, tables_of, write
from nurses import PASSWORD, TOKEN, Nurse
from wards import SETTINGS, as_of

from readmit import api
from readmit.care.store import audit
from readmit.care.users import add_user, change_user, remove_user
from readmit.serve import pages

HOSTILE = '=HYPERLINK("http://x.example")<script>alert(1)</script></textarea>'


def written(command, name, store_url, tmp_path):
    assert command(name, "--store", store_url, "--out", tmp_path / f"{name}.csv").status == 0
    return pl.read_csv(tmp_path / f"{name}.csv", infer_schema=False)


def refresh(team, records, **tables):
    write(records, **tables)
    team.live.poll(), team.live.poll()
    assert team.live.problem == ""


def test_a_page_shows_one_reading_of_the_records_though_another_comes_meanwhile(team, start, records, monkeypatch):
    ann = team.nurse("ann")
    listed, tables, record = ann.listed(), tables_of(records), audit.record
    others = {name: rows.filter(pl.col("patient_id") != listed[0]) for name, rows in tables.items()}
    newer = start(data=write(records.parent / "newer", **others)).live.snapshot

    def record_as_newer_records_come(*entry):
        team.live.snapshot = newer
        record(*entry)

    monkeypatch.setattr(audit, "record", record_as_newer_records_come)
    assert ann.listed() == listed
    assert listed[0] not in ann.listed()


def test_each_outcome_puts_the_patient_in_the_right_view(team):
    ann, bob = team.nurse("ann"), team.nurse("bob")
    reached, missed, later, today, declined, taken, *rest = ann.listed()
    ann.call(reached), ann.call(missed, "no_answer"), ann.call(declined, "declined")
    ann.call(later, "call_back", call_back_on=str(date.today() + timedelta(2)))
    ann.call(today, "call_back", call_back_on=str(date.today()))
    bob.send("/take", taken)
    assert ann.listed()[:4] == [today, missed, taken, rest[0]]
    assert ann.listed(view="done") == [later, declined, reached]
    assert (ann.listed(view="mine"), bob.listed(view="mine")) == ([today, later], [taken])
    assert "bob has just taken this patient" in ann.send("/take", taken).text
    assert "ann has just called this patient" in bob.send("/take", missed, last_call="0").text
    bob.send("/put-back", taken)
    assert ann.send("/take", taken).status_code == 200


def test_a_form_sent_twice_is_one_call_and_a_correction_keeps_the_original(team, command, store_url, tmp_path):
    ann = team.nurse("ann")
    first = ann.listed()[0]
    ann.call(first, note="fine", form="once"), ann.call(first, note="fine", form="once")
    assert first not in ann.listed()
    ann.call(first, "no_answer", corrects="1")
    assert first in ann.listed()
    assert written(command, "calls", store_url, tmp_path)["outcome", "note", "status", "corrects"].rows() == [
        ("reached", "fine", "corrected", None),
        ("no_answer", "", "recorded", "1"),
    ]


def test_a_refused_form_keeps_its_note(team):
    ann = team.nurse("ann")
    answer = ann.call(ann.listed()[0], "call_back", call_back_on="2001-01-01", note="Her son answered")
    assert (answer.status_code, "Her son answered" in answer.text) == (422, True)


def test_one_who_was_reached_returns_after_another_discharge_or_a_sharp_rise(team, records):
    ann, tables, ranked = team.nurse("ann"), tables_of(records), team.live.snapshot.worklist.table
    again, risen, steady = ranked.filter(pl.col("days_home") > 4)["patient_id"].gather([0, -1, -2])
    for id in (again, risen, steady):
        ann.call(id)
    day = team.live.snapshot.worklist.as_of
    new_stay = tables["admissions"].filter(patient_id=again).tail(1)
    new_stay = new_stay.with_columns(admit=pl.lit(str(day - timedelta(1))), discharge=pl.lit(str(day)))
    discharge = ranked.filter(patient_id=risen)["discharge"].item()
    earlier = [str(discharge - timedelta(20 * i)) for i in range(3, 15)]
    last = tables["admissions"].filter(patient_id=risen).tail(1)
    found_late = [last.with_columns(admit=pl.lit(each), discharge=pl.lit(each)) for each in earlier]
    visits = pl.DataFrame({"patient_id": risen, "date": earlier, "system": "visit", "code": "ED"})
    events = pl.concat([tables["events"], visits], how="diagonal")
    refresh(team, records, admissions=pl.concat([tables["admissions"], new_stay, *found_late]), events=events)
    assert ann.listed(view="done") == [steady]
    assert "Risk rose sharply" in ann.client.get("/", params={"q": risen}).text
    assert ann.listed(q=again) == [again]


def test_a_call_is_about_the_stay_that_the_nurse_saw_wherever_the_patient_has_gone_since(team, records):
    sam, stays, listed = team.nurse("sam", "northside"), tables_of(records)["admissions"], team.live.snapshot.worklist
    ranked = listed.table.filter(pl.col("days_home") > 4, site="Northside")
    (moved, seen), (redated, wrong) = ranked["patient_id", "discharge"].rows()[:2]
    sam.send("/take", moved), sam.call(redated, "declined")
    day = pl.lit(str(listed.as_of))
    elsewhere = stays.filter(patient_id=moved).tail(1).with_columns(admit=day, discharge=day, site=pl.lit("General"))
    later = pl.when(patient_id=redated, discharge=str(wrong)).then(pl.lit(str(wrong + timedelta(1))))
    refresh(
        team, records, admissions=pl.concat([stays.with_columns(discharge=later.otherwise("discharge")), elsewhere])
    )
    assert "The call is saved" in sam.call(moved, discharge=str(seen)).text
    assert "Copy it from here" in sam.call(moved, note="again").text
    ann = team.nurse("ann")
    assert (ann.listed(q=moved), ann.listed(view="done")) == ([moved], [redated])


def test_a_new_password_keeps_a_users_sites_and_a_mistyped_site_is_pointed_out(team, command, store_url):
    assert "nortside, which is not in the records" in team.nurse("sam", "Nortside").client.get("/").text
    assert add_user(team.store, "sam", PASSWORD + "2").sites == ("nortside",)
    mistyped, right = (
        command("users", "change", "sam", "--site", each, "--store", store_url) for each in ("Nortside", "Northside")
    )
    assert (mistyped.status, "Did you mean 'northside'?" in mistyped.err, right.err) == (0, True, "")


def test_names_and_phones_are_on_the_list_and_in_no_model_or_report(team, plain_run, records, store_url, tmp_path):
    ann, patients = team.nurse("ann"), tables_of(records)["patients"]
    person = patients.filter(patient_id=ann.listed()[0]).row(0, named=True)
    api.worklist(plain_run.folder, records, tmp_path / "list.csv", store=store_url)
    for text in (ann.client.get("/").text, ann.page_of(person["patient_id"]).text, (tmp_path / "list.csv").read_text()):
        assert person["name"] in text
        assert person["phone"] in text
    assert person["patient_id"] in ann.listed(q=person["name"].upper())
    for path in filter(lambda path: path.is_file(), plain_run.folder.rglob("*")):
        assert person["phone"].encode() not in path.read_bytes()
        assert person["name"].encode() not in path.read_bytes()


def test_text_stays_text_everywhere(start, plain_run, records, command, store_url, tmp_path):
    write(records, patients=tables_of(records)["patients"].with_columns(name=pl.lit(HOSTILE)))
    ann = start().nurse("ann")
    first = ann.listed()[0]
    answers = [ann.call(first, "no_answer", note=HOSTILE), ann.page_of(first), ann.call(first, "", note=HOSTILE)]
    answers += [ann.client.get("/", params={"q": HOSTILE, "site": HOSTILE}), ann.call(first, note=HOSTILE, csrf="x")]
    for ending in ("html", "xlsx"):
        api.worklist(plain_run.folder, records, tmp_path / f"list.{ending}", store=store_url)
    for text in (*(each.text for each in answers), (tmp_path / "list.html").read_text()):
        assert ("<script>" in text, "&lt;script&gt;" in text) == (False, True)
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "list.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if cell.value == HOSTILE} == {"s"}
    assert written(command, "calls", store_url, tmp_path)["note"].to_list() == ["'" + HOSTILE]


def test_every_route_refuses_a_user_outside_their_sites(team, command, store_url, tmp_path):
    ann, sam = team.nurse("ann"), team.nurse("sam", "NORTHSIDE")
    theirs, other = ann.listed(site="Northside"), ann.listed(site="General")[0]
    ann.call(other, "no_answer")
    assert sam.listed() == theirs
    for asked in ({"site": "General"}, {"q": other[1:]}, {"view": "done"}):
        assert other not in sam.client.get("/", params=asked).text
    forms = [route.path for route in pages.routes(team.live).routes if "POST" in route.methods]
    assert len(forms) == 5
    answers = [sam.send(path, other, outcome="reached", corrects=call) for path in forms for call in ("", "1")]
    assert {each.text for each in (*answers, sam.page_of(other))} == {sam.page_of("nobody").text}
    assert sam.client.post("/api/score", json={}).status_code == 401
    assert written(command, "calls", store_url, tmp_path).height == 1
    trail = written(command, "audit", store_url, tmp_path).filter(
        pl.col("user").is_in(["ann", "sam"]), patient_id=other
    )
    assert set(trail["user", "action"].rows()) == {
        ("ann", "saw on the list"),
        ("ann", "recorded a call"),
        ("sam", "was refused"),
    }


def test_the_token_opens_the_pages_only_until_there_has_been_a_user(team, command, store_url, tmp_path):
    client, bearer = team.client(), {"Authorization": f"Bearer {TOKEN}"}
    assert client.post("/login", data={"token": TOKEN}).status_code == 200
    ann = team.nurse("ann")
    remove_user(team.store, "ann")
    assert [each.get("/", headers=bearer).status_code for each in (client, ann.client)] == [401, 401]
    stay = tables_of(team.live.source.path)["admissions"].head(1).to_dicts()
    person = tables_of(team.live.source.path)["patients"].filter(patient_id=stay[0]["patient_id"]).to_dicts()
    answer = client.post("/api/score", headers=bearer, json={"admissions": stay, "patients": person, "events": []})
    assert answer.status_code == 200
    assert written(command, "audit", store_url, tmp_path).row(-1)[1::2] == ("(token)", stay[0]["patient_id"])


def test_attempts_are_limited_sessions_end_and_other_sites_cannot_send_forms(team):
    ann, client = team.nurse("ann"), team.client()
    first = ann.listed()[0]
    assert ann.call(first, csrf="").status_code == 403
    ann.client.headers["Origin"] = "https://elsewhere.example"
    assert ann.call(first).status_code == 403
    del ann.client.headers["Origin"]
    tries = ["wrong"] * 5 + [PASSWORD]
    assert [client.post("/login", data={"name": "Ann", "password": each}).status_code for each in tries][-2:] == [
        401,
        429,
    ]
    assert PASSWORD.encode() not in team.store.file.read_bytes()
    team.access.sessions.idle_seconds = 0
    answer = ann.call(first, note="Typed at length")
    assert (answer.status_code, "Typed at length" in answer.text) == (401, True)


def test_what_the_pages_say_of_the_dead_of_other_sites_and_of_wrong_addresses(team, records):
    ann, patients = team.nurse("ann"), tables_of(records)["patients"]
    dead = ann.page_of(patients.drop_nulls("death_date")["patient_id"][0]).text
    assert ("Do not call" in dead, "Risk of readmission" in dead) == (True, False)
    other = ann.listed(site="General")[0]
    assert "At another site" in ann.client.get("/", params={"site": "Northside", "q": other}).text
    assert "There is no such page" in ann.client.get("/nowhere").text


def test_a_list_written_with_a_store_heeds_its_calls_whatever_the_model(team, plain_run, records, store_url, tmp_path):
    ann = team.nurse("ann")
    reached, missed = ann.listed()[:2]
    ann.call(reached), ann.call(missed, "no_answer")
    moved = shutil.copytree(plain_run.folder, tmp_path / "retrained")
    for ending in ("csv", "html"):
        api.worklist(moved, records, tmp_path / f"list.{ending}", top=3, store=store_url)
    assert pl.read_csv(tmp_path / "list.csv")["patient_id", "last_call"].row(0) == (
        missed,
        f"{date.today()}: No answer (ann)",
    )
    assert "to be called later: 1." in page_text(tmp_path / "list.html")
    long_home = team.live.snapshot.worklist.everybody.filter(pl.col("died").is_null(), disposition="home")
    long_home = long_home.sort("discharge")["patient_id"][-200]
    ann.call(long_home, "call_back", call_back_on=str(date.today()))
    for ending in ("xlsx", "html", "csv"):
        api.worklist(moved, records, tmp_path / f"list.{ending}", top=2, store=store_url)
    assert pl.read_csv(tmp_path / "list.csv")["patient_id"].to_list() == [long_home, missed]


@pytest.mark.parametrize(("arguments", "message"), [(["list"], "no store"), (["add", "a b", "--oidc"], "one word")])
def test_the_users_command_refuses(command, store_url, arguments, message):
    assert message in command("users", *arguments, "--store", store_url).err


def test_the_list_comes_back_as_it_was_after_a_call_and_a_pasted_note_keeps_its_spaces(team):
    ann = team.nurse("ann")
    first, *others = ann.listed(site="General")
    assert 'href="/?view=due&amp;site=General">Back to the list' in ann.send("/take", first).text
    assert "tel:" not in team.nurse("bob").page_of(first).text
    answer = ann.call(first, note="takes\t5\u00a0mg\r\nat night\x00")
    assert re.findall(r'<td class="patient"><a href="/patient\?id=(\w+)"', answer.text) == others
    assert "takes 5 mg\nat night<" in ann.page_of(first).text


def test_a_name_is_found_without_its_accents_and_apostrophes_and_leads_the_workbook(
    team, plain_run, records, store_url
):
    ann = team.nurse("ann")
    first = ann.listed()[0]
    name = pl.when(patient_id=first).then(pl.lit("O'BRIEN-MÜLLER,JOSÉ")).otherwise("name")
    refresh(team, records, patients=tables_of(records)["patients"].with_columns(name=name).rename({"name": "PAT_NAME"}))
    for typed in ("jose obrien", "o’brien muller", "Müller, José", "O'Brien-Muller"):
        assert ann.listed(q=typed) == [first]
    ann.send("/take", first)
    api.worklist(plain_run.folder, records, records.parent / "calls.xlsx", store=store_url)
    headings, row = list(openpyxl.load_workbook(records.parent / "calls.xlsx").active.values)[:2]
    cells = dict(zip(headings, row, strict=True))
    assert headings[:4] == ("Rank", "Name", "Phone", "Patient id")
    assert (cells["Name"], cells["Taken by"], cells["Due because"][:13]) == (
        "O'BRIEN-MÜLLER,JOSÉ",
        "ann",
        "Discharged on",
    )


def test_a_refusal_does_not_show_a_note_that_another_site_sent(team):
    ann = team.nurse("ann")
    first = ann.listed()[0]
    assert "Ring this number" in ann.call(first, csrf="old", note="Ring this number").text
    ann.client.headers["Origin"] = "https://elsewhere.example"
    answer = ann.call(first, note="Ring this number")
    assert (answer.status_code, "Ring this number" in answer.text) == (403, False)


def test_one_who_holds_a_patient_of_another_site_may_only_end_the_call(team):
    ann, sam = team.nurse("ann"), team.nurse("sam", "Northside", "General")
    id = ann.listed(site="General")[0]
    ann.call(id, "no_answer"), sam.send("/take", id, last_call=1)
    change_user(team.store, "sam", ["Northside"], None)
    sam.client.post("/login", data={"name": "sam", "password": PASSWORD})
    sam = Nurse(sam.client)
    assert [sam.call(id, corrects=1, follow=False).status_code, sam.send("/put-back", id).status_code] == [404, 404]
    for path in ("/take", "/put-back", "/restore"):
        assert sam.send(path, id, follow=False, outcome="reached", last_call=1).status_code == 404
    assert "The call is saved" in sam.call(id).text


def test_a_request_for_a_clinician_cannot_be_closed_from_another_site(team):
    ann, sam = team.nurse("ann"), team.nurse("sam", "Northside")
    other = ann.listed(site="General")[0]
    ann.call(other, "no_answer", needs_clinician="on")
    assert [each.send("/close", other, referral=1).status_code for each in (sam, ann)] == [404, 200]


def test_a_call_keeps_its_checklist_and_dates_and_a_request_for_a_clinician_stays_until_it_is_closed(
    ward, command, tmp_path
):
    first, second, third = ward.ann.listed(view="today")[:3]
    ticks = {"item0": "Has <pills>", "tick0": "on", "item1": "Has a ride"}
    ward.ann.call(first, "caregiver", visit_on="2024-07-09", next_call_on="2024-07-02", **ticks)
    ward.ann.call(second, "wrong_number", needs_clinician="on", note="=Chest pain")
    assert ward.ann.call(third, "no_answer", next_call_on="2024-07-03").status_code == 422
    assert (ward.ann.listed()[0], first in ward.ann.listed(view="today")) == (first, False)
    assert second in ward.ann.listed(view="today")
    assert "1 attempt so far" in ward.ann.client.get("/").text

    ward.ann.call(second, "withdrawn", corrects=2)
    write(
        ward.data,
        admissions=as_of(ward.truth, date(2024, 7, 1)).with_columns(pl.col("patient_id").replace(second, "merged")),
    )
    ward.team.live.poll(), ward.team.live.poll()
    assert "=Chest pain" in ward.ann.client.get("/?view=done").text
    assert "=Chest pain" in openpyxl.load_workbook(ward.file("calls.xlsx"))["Not on this list"]["A1"].value
    assert ward.ann.send("/close", second, referral=1, note="Seen by Dr Roe").status_code == 200
    assert ward.ann.send("/close", second, referral=1).status_code == 422
    ward.ann.call(third, "no_answer", needs_clinician="on"), ward.ann.send("/close", third, referral=2)
    ward.ann.call(third, "no_answer", needs_clinician="on", note="Mended", corrects=4)
    assert "Needs a clinician" not in ward.ann.client.get("/").text

    command("calls", "--out", tmp_path / "log.csv", "--store", ward.url)
    one, two, *_ = pl.read_csv(tmp_path / "log.csv").rows(named=True)
    assert (one["checklist: Has <pills>"], one["checklist: Has a ride"], one["visit_on"]) == (True, False, "2024-07-09")
    assert (two["needs_clinician"], two["closed_by"], two["closing_note"]) == (True, "ann", "Seen by Dr Roe")


def test_reaching_a_patient_early_keeps_the_call_that_was_booked(ward):
    id = ward.ann.listed()[0]
    ward.ann.call(id, "reached", next_call_on="2024-07-16")
    for outcome in ("no_answer", "call_back", "caregiver"):
        carried = dict(re.findall(r'name="(next_call_on|booked)" value="(.*?)"', ward.ann.page_of(id).text))
        assert ward.ann.call(id, outcome, call_back_on="2024-07-02", **carried).status_code == 200
    assert "next call on 2024-07-16" in page_words(ward.ann.client.get("/?view=mine"))


def page_words(answer):
    return " ".join(re.sub(r"<[^>]+>", " ", answer.text).split())


def test_those_in_hospital_have_the_risk_that_predict_gives_them(ward, ward_run, tmp_path):
    day = date(2024, 7, 1)
    risks = api.predict(ward_run.folder, ward.data, tmp_path / "p.csv", settings=SETTINGS, as_of=day, inpatients=True)
    risks = risks.filter(pl.col("discharge").is_null()).sort("risk_30", "patient_id", descending=[True, False])
    staying = ward.truth.filter(pl.col("admit") <= day, pl.col("discharge") > day)
    shown = re.findall(r'(?s)id=([\w-]+)".*?<b>(\d+%)', ward.ann.client.get("/inpatients").text)
    assert dict(shown) == {id: f"{risk:.0%}" for id, risk in risks["patient_id", "risk_30"].rows()}
    assert set(dict(shown)) == set(staying["patient_id"])
    south = ward.team.nurse("sue", "South").client.get("/inpatients").text
    assert set(re.findall(r'id=([\w-]+)"', south)) == set(staying.filter(site="South")["patient_id"])
