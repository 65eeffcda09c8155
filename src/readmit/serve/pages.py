"""The pages that the care team works in. Nothing about a patient is shown until the audit trail has it."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter
from fastapi.responses import RedirectResponse, Response

from readmit.care import audit, calls
from readmit.care.calls import Report
from readmit.care.export import left_out
from readmit.care.store import Store, StoreError
from readmit.core.errors import InputError
from readmit.report.patient import curve_chart, timeline_chart
from readmit.serve.access import Caller
from readmit.serve.listing import PAGE_ROWS, VIEWS, Asked, Listing
from readmit.serve.live import Live, Person, Snapshot
from readmit.serve.rendering import message, page
from readmit.serve.requests import Calling, Form

LONGEST_SEARCH, STALE_DAYS = 100, 3
SAVED = {
    "call": "The call is saved.",
    "correction": "The correction is saved.",
    "back": "The patient is back on the list.",
}


def routes(live: Live) -> APIRouter:
    router, store = APIRouter(include_in_schema=False), live.store

    @router.get("/")
    def worklist(
        caller: Calling, view: str = "", q: str = "", site: str = "", start: str = "", saved: str = ""
    ) -> Response:
        asked = Asked(view if view in VIEWS else "due", q.strip()[:LONGEST_SEARCH], site, _number(start) or 0)
        return _list_page(live, caller, asked, SAVED.get(saved, ""))

    @router.get("/patient")
    def patient(caller: Calling, id: str = "", days: str = "", correct: str = "", saved: str = "") -> Response:
        return _patient_page(live, caller, id, _number(days), _number(correct), notice=SAVED.get(saved, ""))

    @router.post("/take")
    def take(caller: Calling, form: Form) -> Response:
        def change(snapshot: Snapshot, person: Person) -> str:
            calls.take(store, caller.user.name, person.id, _number(form["last_call"]) or 0)
            return "/patient?" + urlencode({"id": person.id})

        return _changed(live, caller, form, change)

    @router.post("/put-back")
    def put_back(caller: Calling, form: Form) -> Response:
        def change(snapshot: Snapshot, person: Person) -> str:
            calls.put_back(store, caller.user.name, person.id)
            return "/?saved=back"

        return _changed(live, caller, form, change)

    @router.post("/call")
    def call(caller: Calling, form: Form) -> Response:
        def change(snapshot: Snapshot, person: Person) -> str:
            key = form["form"] if form["form"].isalnum() and len(form["form"]) < 99 else secrets.token_hex()
            report = Report(form["outcome"], form["call_back_on"], form["note"], key)
            if corrects := _number(form["corrects"]):
                calls.correct_call(store, caller.user.name, person.id, corrects, report)
                return "/patient?" + urlencode({"id": person.id, "saved": "correction"})
            calls.record_call(
                store, caller.user.name, person.id, report, _as_seen(_as_listed(snapshot, person), form["discharge"])
            )
            return "/?saved=call"

        return _changed(live, caller, form, change)

    return router


def _list_page(live: Live, caller: Caller, asked: Asked, notice: str) -> Response:
    snapshot = live.snapshot
    with live.store.using() as connection:
        entries = [each for each in snapshot.call_list.entries(connection) if caller.user.may_see(each.patient.site)]
        listing = Listing(snapshot, caller.user, asked, entries)
        if listing.patient_ids:
            audit.record(connection, caller.user.name, "saw on the list", listing.patient_ids)
    is_a_trial = snapshot.call_list.in_the_trial is not None
    shown, done, total = len(listing.rows), len(listing.views["done"]), len(listing.at_the_site)
    return page(
        "worklist",
        **_frame(snapshot, live.problem, caller, notice),
        listing=listing,
        asked=asked._replace(start=listing.start),
        views=VIEWS,
        page_rows=PAGE_ROWS,
        why=snapshot.why([each.patient.rank for _, each in listing.rows if each.patient.rank]),
        left_out=left_out(snapshot.worklist, shown, done, is_a_trial, of=total),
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
    person = snapshot.person(id)
    patient = snapshot.patient(id, days) if person and caller.user.may_see(person.site) else None
    if person is None or patient is None:
        return _no_such_patient(live, snapshot, caller, person)
    with live.store.using() as connection:
        history, holder = calls.calls_to(connection, id), calls.holders(connection).get(id)
        audit.record(connection, caller.user.name, "opened the page", [id])
    wrong = next((each for each in history if each.id == correct), None)
    as_saved = (
        {"outcome": wrong.outcome, "call_back_on": str(wrong.call_back_on or ""), "note": wrong.note} if wrong else {}
    )
    return page(
        "patient",
        422 if problem else 200,
        **_frame(snapshot, live.problem, caller, notice),
        problem=problem,
        person=person,
        patient=patient,
        forecast=patient.outlook,
        curve=patient.outlook and curve_chart(patient.outlook),
        timeline=timeline_chart(patient),
        calls=history,
        holder=holder,
        wrong=wrong,
        typed=defaultdict(str, typed or as_saved),
        outcomes=calls.OUTCOMES,
        form=secrets.token_hex(),
        today=date.today(),
    )


def _changed(live: Live, caller: Caller, form: dict[str, str], change: Callable[[Snapshot, Person], str]) -> Response:
    """Makes the change, which returns where to go next. If it fails, what was typed is shown again."""
    snapshot = live.snapshot
    person = snapshot.person(form["id"])
    if person is None or not (caller.user.may_see(person.site) or _is_ending_a_call(live.store, caller, form)):
        return _no_such_patient(live, snapshot, caller, person, form["note"])
    try:
        return RedirectResponse(change(snapshot, person), 303)
    except StoreError:
        raise
    except InputError as error:
        return _patient_page(
            live, caller, person.id, correct=_number(form["corrects"]), problem=error.problem, typed=form
        )


def _is_ending_a_call(store: Store, caller: Caller, form: dict[str, str]) -> bool:
    """A patient may move to another site while the user who took them is on the phone."""
    with store.using() as connection:
        is_theirs = calls.holders(connection).get(form["id"]) == caller.user.name
    return is_theirs and bool(form["outcome"]) and not form["corrects"]


def _as_seen(as_listed: dict[str, Any], discharge: str) -> dict[str, Any]:
    """If the records have gained a stay since the form was shown, the call was about the one before."""
    with suppress(ValueError):
        if (seen := date.fromisoformat(discharge)) < as_listed["discharge"]:
            return as_listed | {"discharge": seen, "risk": None}
    return as_listed


def _as_listed(snapshot: Snapshot, person: Person) -> dict[str, object]:
    """A call to a patient who is not on the list is about their last discharge."""
    as_of = snapshot.worklist.as_of
    if ranked := snapshot.call_list.by_id.get(person.id):
        return {"as_of": as_of, "discharge": ranked.discharge, "risk": ranked.risk, "site": person.site}
    patient = snapshot.patient(person.id)
    days = [stay.discharge or stay.admit for stay in patient.stays] if patient else []
    return {"as_of": as_of, "discharge": max(days, default=as_of), "risk": None, "site": person.site}


def _no_such_patient(
    live: Live, snapshot: Snapshot, caller: Caller, person: Person | None, unsaved: str = ""
) -> Response:
    """A patient of another site gets the same answer as one who does not exist."""
    if person:
        with live.store.using() as connection:
            audit.record(connection, caller.user.name, "was refused", [person.id])
    words = f"There is no stay for that id{' at your sites' * bool(caller.user.sites)}."
    return message(404, "No such patient", words, unsaved=unsaved, **_frame(snapshot, live.problem, caller))


def _frame(snapshot: Snapshot, problem: str, caller: Caller, notice: str = "") -> dict[str, Any]:
    """A page takes `live.snapshot` once, and passes it on: newer records may replace it while the page is made."""
    return {"snapshot": snapshot, "caller": caller, "banners": _banners(snapshot, problem, caller), "notice": notice}


def _banners(snapshot: Snapshot, problem: str, caller: Caller) -> Iterator[str]:
    sites = caller.user.sites
    if problem:
        cause = "" if sites else problem  # It can quote any site's records.
        yield f"Newer records could not be used, so these are the last good ones. {cause}"
    if snapshot.days_behind > STALE_DAYS:
        yield f"These records are {snapshot.days_behind:,} days old. Returns and deaths since then are not known."
    if snapshot.set_aside:
        yield f"Rows that could not be read are left out: {'; '.join(snapshot.set_aside)}."
    if unknown := sorted(set(sites) - snapshot.sites):
        yield f"Your account is for the site {', '.join(unknown)}, which is not in the records. Is it mistyped?"


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None
