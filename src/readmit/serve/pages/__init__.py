"""The pages that the care team works in. Nothing about a patient is shown until the audit trail has it."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from typing import Any
from urllib.parse import urlencode

import sqlalchemy as sql
from fastapi import APIRouter
from fastapi.responses import RedirectResponse, Response

from readmit.care import calls, referrals
from readmit.care.call_list import CallList
from readmit.care.calls import OUTCOMES, REACHED, AsListed, Call, CallForm, clean_note
from readmit.care.export import left_out
from readmit.care.memory import recall_one
from readmit.care.programme import call_list
from readmit.care.store import Store, StoreError, audit, facts
from readmit.core.clock import local
from readmit.core.errors import InputError
from readmit.core.settings import MOST_CHECKLIST_ITEMS
from readmit.report.patient import curve_chart, timeline_chart
from readmit.scoring.worklist import reach_of
from readmit.serve.access import Caller
from readmit.serve.bodies import CurrentCaller, Form, message, page
from readmit.serve.live import Live, Person, Snapshot
from readmit.serve.pages.listing import PAGE_ROWS, VIEWS, Listing, ListQuery, may_see_referral

LONGEST_SEARCH, LONGEST_FORM_ID, MOST_CALLS_SHOWN = 100, 98, 30
SAVED = {
    "call": "The call is saved.",
    "correction": "The correction is saved.",
    "back": "The patient is back on the list.",
    "restored": "The patient is restored.",
    "closed": "The request for a clinician is closed.",
}


def routes(live: Live) -> APIRouter:
    router, store = APIRouter(include_in_schema=False), live.store

    @router.get("/")
    def worklist(
        caller: CurrentCaller, view: str = "", q: str = "", site: str = "", start: str = "", saved: str = ""
    ) -> Response:
        asked = ListQuery(view if view in VIEWS else "due", q.strip()[:LONGEST_SEARCH], site, _number(start) or 0)
        return _list_page(live, caller, asked, SAVED.get(saved, ""))

    @router.get("/patient")
    def patient(caller: CurrentCaller, id: str = "", days: str = "", correct: str = "", saved: str = "") -> Response:
        return _patient_page(live, caller, id, _number(days), _number(correct), notice=SAVED.get(saved, ""))

    @router.get("/inpatients")
    def inpatients(caller: CurrentCaller) -> Response:
        snapshot = live.snapshot
        rows = [row for row in snapshot.inpatients.rows(named=True) if caller.user.may_see(row["site"])]
        with store.using() as connection:
            audit.record(connection, caller.user.name, "saw in hospital", (row["patient_id"] for row in rows))
        return page("inpatients", **page_context(snapshot, live.problem, caller), rows=rows)

    @router.post("/close")
    def close(caller: CurrentCaller, form: Form) -> Response:
        """Close a request for a clinician. The patient need not be in the records any more."""
        snapshot, id = live.snapshot, form["id"]
        with store.using() as connection:
            theirs = referrals.referrals_of(connection, id)
        if not theirs or not all(may_see_referral(caller.user, each, snapshot) for each in theirs):
            return _no_such_patient(live, snapshot, caller, snapshot.people.find(id), form["note"])
        referrals.close(store, caller.user.name, id, _number(form["referral"]) or 0, clean_note(form["note"]))
        return RedirectResponse(_to_the_list(caller, "closed"), 303)

    @router.post("/take")
    def take(caller: CurrentCaller, form: Form) -> Response:
        def change(snapshot: Snapshot, person: Person) -> str:
            with store.using() as connection:
                status = _list_of_one(snapshot, connection, person).status_of(person.id)
            if status.why_not_to_call:
                raise InputError("This patient cannot be taken.")
            calls.take(store, caller.user.name, person.id, status.stay, _number(form["last_call"]) or 0)
            return "/patient?" + urlencode({"id": person.id})

        return _apply(live, caller, form, change)

    @router.post("/put-back")
    def put_back(caller: CurrentCaller, form: Form) -> Response:
        def change(snapshot: Snapshot, person: Person) -> str:
            calls.put_back(store, caller.user.name, person.id)
            return _to_the_list(caller, "back")

        return _apply(live, caller, form, change)

    @router.post("/restore")
    def restore(caller: CurrentCaller, form: Form) -> Response:
        def change(snapshot: Snapshot, person: Person) -> str:
            facts.restore(store, caller.user.name, person.id)
            return _to_the_list(caller, "restored")

        return _apply(live, caller, form, change)

    @router.post("/call")
    def call(caller: CurrentCaller, form: Form) -> Response:
        def change(snapshot: Snapshot, person: Person) -> str:
            answers = _call_form(form, snapshot.scored.days.today)
            if corrects := _number(form["corrects"]):
                calls.correct_call(store, caller.user.name, person.id, corrects, answers)
                return "/patient?" + urlencode({"id": person.id, "saved": "correction"})
            as_listed = _as_seen(_as_listed(snapshot, person), form)
            calls.record_call(store, caller.user.name, person.id, answers, as_listed)
            return _to_the_list(caller, "call")

        return _apply(live, caller, form, change, is_a_new_call=not form["corrects"] and bool(form["outcome"]))

    return router


def page_context(snapshot: Snapshot, problem: str, caller: Caller, notice: str = "") -> dict[str, Any]:
    """Return what every page shows around its content.

    A page takes `live.snapshot` once, and passes it on, since newer records may replace it while the page is made.
    """
    return {
        "snapshot": snapshot,
        "caller": caller,
        "banners": _banners(snapshot, problem, caller),
        "notice": notice,
        "today": snapshot.scored.days.today,
        "local": partial(local, zone=snapshot.zone),
    }


def _banners(snapshot: Snapshot, problem: str, caller: Caller) -> Iterator[str]:
    sites = caller.user.sites
    if problem:
        cause = "" if sites else problem  # It can quote any site's records.
        yield f"Newer records could not be used, so these are the last good ones. {cause}"
    if staleness := snapshot.scored.staleness:
        yield staleness
    if snapshot.set_aside:
        yield f"Rows that could not be read are left out: {'; '.join(snapshot.set_aside)}."
    if unknown := sorted(set(sites) - snapshot.people.sites):
        yield f"Your account is for the site {', '.join(unknown)}, which is not in the records. Is it mistyped?"


def _list_page(live: Live, caller: Caller, asked: ListQuery, notice: str) -> Response:
    snapshot = live.snapshot
    with live.store.using() as connection:
        listed, referred = call_list(snapshot.scored, connection), referrals.open_referrals(connection)
        listing = Listing(snapshot, caller.user, asked, listed, referred)
        if listing.patient_ids:
            audit.record(connection, caller.user.name, "saw on the list", listing.patient_ids)
    if caller.session:
        caller.session.last_list = asked.link()
    return page(
        "worklist",
        **page_context(snapshot, live.problem, caller, notice),
        listing=listing,
        asked=asked._replace(start=listing.start),
        views=VIEWS,
        page_rows=PAGE_ROWS,
        why=snapshot.why([each.patient.rank for _, each in listing.rows if each.patient.rank]),
        left_out=left_out(listing.call_list, listing.at_the_site, len(listing.rows)),
    )


def _patient_page(
    live: Live,
    caller: Caller,
    id: str,
    days: int | None = None,
    correct: int | None = None,
    *,
    notice: str = "",
    problem: str = "",
    typed: dict[str, str] | None = None,
) -> Response:
    snapshot = live.snapshot
    person = snapshot.people.find(id)
    patient = snapshot.patient(id, days) if person and caller.user.may_see(person.site) else None
    if person is None or patient is None:
        return _no_such_patient(live, snapshot, caller, person)
    with live.store.using() as connection:
        theirs = _list_of_one(snapshot, connection, person)
        referred = referrals.referrals_of(connection, id)
        audit.record(connection, caller.user.name, "opened the page", [id])
    history = theirs.memory.calls.get(id, [])
    wrong = next((each for each in history if each.id == correct), None)
    checklist = list(wrong.checklist) if wrong and wrong.checklist else snapshot.scored.study.worklist.checklist
    if not typed:
        typed = _as_typed(wrong) if wrong else _booking(theirs)
    return page(
        "patient",
        422 if problem else 200,
        **page_context(snapshot, live.problem, caller, notice),
        problem=problem,
        person=person,
        patient=patient,
        forecast=patient.outlook,
        curve=patient.outlook and curve_chart(patient.outlook),
        timeline=timeline_chart(patient),
        call_status=theirs.status_of(id),
        calls=history[::-1][:MOST_CALLS_SHOWN],
        last_call=max((each.id for each in history), default=0),
        holder=theirs.memory.holders.get(id),
        reach=reach_of(snapshot.worklist.scores.saved),
        as_listed=_as_listed(snapshot, person),
        wrong=wrong,
        typed=defaultdict(str, typed),
        outcomes=OUTCOMES,
        checklist=checklist,
        referrals=referred,
        form=secrets.token_hex(),
    )


def _apply(
    live: Live,
    caller: Caller,
    form: dict[str, str],
    change: Callable[[Snapshot, Person], str],
    is_a_new_call: bool = False,
) -> Response:
    """Make a change to a patient whom the user may see, and go to the address that `change` returns.

    If it fails, what was typed is shown again. A patient may move to another site while the user who took them is on
    the phone, so that user may still record the call, and do nothing else.
    """
    snapshot = live.snapshot
    person = snapshot.people.find(form["id"])
    if person is None:
        return _no_such_patient(live, snapshot, caller, None, form["note"])
    is_allowed = caller.user.may_see(person.site) or (is_a_new_call and _has_taken(live.store, caller, person))
    if not is_allowed:
        return _no_such_patient(live, snapshot, caller, person, form["note"])
    try:
        return RedirectResponse(change(snapshot, person), 303)
    except StoreError:
        raise
    except InputError as error:
        corrects = _number(form["corrects"])
        return _patient_page(live, caller, person.id, correct=corrects, problem=error.problem, typed=form)


def _has_taken(store: Store, caller: Caller, person: Person) -> bool:
    with store.using() as connection:
        return calls.holders(connection).get(person.id) == caller.user.name


def _no_such_patient(
    live: Live, snapshot: Snapshot, caller: Caller, person: Person | None, unsaved: str = ""
) -> Response:
    """A patient of another site gets the same answer as one who does not exist."""
    if person:
        with live.store.using() as connection:
            audit.record(connection, caller.user.name, "was refused", [person.id])
    words = "There is no stay for that id at your sites." if caller.user.sites else "There is no stay for that id."
    return message(404, "No such patient", words, unsaved=unsaved, **page_context(snapshot, live.problem, caller))


def _to_the_list(caller: Caller, saved: str) -> str:
    """Return the address of the list as the user last had it, with a notice of what was saved."""
    return f"{caller.last_list}&saved={saved}"


def _call_form(form: dict[str, str], today: date) -> CallForm:
    """Read a call's form. It names the items of its checklist, since the hospital's may have changed since."""
    checklist = {}
    for number in range(MOST_CHECKLIST_ITEMS):
        if item := form[f"item{number}"]:
            checklist[clean_note(item)] = bool(form[f"tick{number}"])
    was_reached = form["outcome"] in REACHED
    was_gone_through = was_reached or any(checklist.values())
    is_only_carried_over = not was_reached and form["next_call_on"] == form["booked"]
    has_an_id = form["form"].isalnum() and len(form["form"]) <= LONGEST_FORM_ID
    return CallForm(
        form["outcome"],
        form["call_back_on"],
        form["note"],
        form_id=form["form"] if has_an_id else secrets.token_hex(),
        today=today,
        next_call_on="" if is_only_carried_over else form["next_call_on"],
        visit_on=form["visit_on"],
        checklist=checklist if checklist and was_gone_through else None,
        needs_clinician=bool(form["needs_clinician"]),
    )


def _booking(theirs: CallList) -> dict[str, str]:
    """Fill in a call that is booked for a later day, so that reaching the patient now keeps it."""
    talks = [call for entry in theirs.entries for call in entry.case.answers if call.outcome != "call_back"]
    booked = talks[-1].call_back_on if talks else None
    if booked and booked > theirs.days.today:
        return {"next_call_on": str(booked), "booked": str(booked)}
    return {}


def _as_typed(call: Call) -> dict[str, str]:
    """Fill in the form with a call that is being corrected."""
    fields = {
        "outcome": call.outcome,
        "note": call.note,
        "next_call_on" if call.outcome in REACHED else "call_back_on": call.call_back_on,
        "visit_on": call.visit_on,
        "needs_clinician": call.needs_clinician,
    }
    for number, is_ticked in enumerate((call.checklist or {}).values()):
        fields[f"tick{number}"] = is_ticked
    return {name: str(value) for name, value in fields.items() if value}


def _list_of_one(snapshot: Snapshot, connection: sql.Connection, person: Person) -> CallList:
    """Return the list with only this patient's tasks and calls, which are quick to read."""
    days = snapshot.scored.days
    return CallList(snapshot.worklist, recall_one(connection, days, person.id), days)


def _as_seen(as_listed: AsListed, form: dict[str, str]) -> AsListed:
    """If newer records have come since the form was shown, the call was about the list and the stay of that time."""
    as_of, discharge = _not_after(form["as_of"], as_listed.as_of), _not_after(form["discharge"], as_listed.discharge)
    if (as_of, discharge) == (as_listed.as_of, as_listed.discharge):
        return as_listed
    return as_listed._replace(as_of=as_of, discharge=discharge, risk=None)


def _not_after(written: str, latest: date) -> date:
    try:
        return min(date.fromisoformat(written), latest)
    except ValueError:
        return latest


def _as_listed(snapshot: Snapshot, person: Person) -> AsListed:
    """Return what the list says of a patient. A call to one who is not at home is about their last discharge."""
    worklist = snapshot.worklist
    patient = worklist.whereabouts([person.id])[person.id]
    discharge = patient.stay.discharge if patient.stay else patient.facts.discharged or patient.facts.admitted
    return AsListed(worklist.as_of, discharge, patient.risk, person.site, worklist.scores.saved.id)


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None
