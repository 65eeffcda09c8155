"""The call form, the call log, and who has taken which patient.

A call is never changed or deleted: a correction is a new row.
"""

import re
import unicodedata
from collections.abc import Collection
from datetime import date, datetime, timedelta
from typing import Any, Literal, NamedTuple

import sqlalchemy as sql

from readmit.care import referrals, tasks
from readmit.care.store import Store, audit, rows_for_patients
from readmit.care.store.tables import calls, claims
from readmit.care.tasks import Task
from readmit.core.clock import now
from readmit.core.errors import InputError
from readmit.scoring.whereabouts import Stay
from readmit.scoring.worklist import days_before

OUTCOMES = {
    "reached": "Reached",
    "no_answer": "No answer",
    "call_back": "Call back",
    "declined": "Declined",
    "caregiver": "Spoke to a caregiver",
    "wrong_number": "Wrong number",
}
REACHED = ("reached", "caregiver")
UNANSWERED = ("no_answer", "wrong_number")
WITHDRAWN = "withdrawn"
"""The outcome of a correction which says that there was no such call."""
LATEST_CALL_BACK = timedelta(days=90)
EARLIEST_VISIT, LATEST_VISIT = timedelta(days=180), timedelta(days=300)
LONGEST_NOTE = 2000
UNPRINTABLE = ("Cc", "Cs")
"""Unicode's categories of control characters and of surrogates."""
CLAIM_LASTS = timedelta(hours=2)
NEXT_MORNING = timedelta(1)
"""A nightly list is worked on the day after its own."""

Status = Literal["recorded", "corrected", "withdrawn"]


class Call(NamedTuple):
    """A row of the call log. `as_of`, `discharge`, `risk`, `site` and `model_id` are as the list had them.

    `time` is in UTC.
    """

    id: int
    patient_id: str
    time: datetime
    user: str
    outcome: str
    call_back_on: date | None
    note: str
    discharge: date
    as_of: date
    risk: float | None
    site: str | None
    status: Status
    corrects: int | None
    corrected_by: str | None
    model_id: str | None
    visit_on: date | None
    checklist: dict[str, bool] | None
    needs_clinician: bool

    def is_about(self, stay: Stay) -> bool:
        """Say whether the call followed up this stay.

        A call from before the patient had left did not, even if the records then said that they had left.
        """
        return stay.ended_on(self.discharge) and self.as_of + NEXT_MORNING >= stay.discharge

    @property
    def words(self) -> str:
        outcome = OUTCOMES[self.outcome]
        if self.call_back_on is None:
            return outcome
        if self.outcome in REACHED:
            return f"{outcome}; next call on {self.call_back_on}"
        return f"{outcome} on {self.call_back_on}"


class AsListed(NamedTuple):
    """What the list said of the patient who was called."""

    as_of: date
    discharge: date
    risk: float | None
    site: str | None
    model_id: str


CALLS = sql.select(*(calls.c[name] for name in Call._fields))
VALID_CALLS = CALLS.filter_by(status="recorded")
"""The calls that have been neither corrected nor withdrawn."""


class LogPosition(NamedTuple):
    """A place in the call log. Its `form` tells it from the same `id` in a store that was restored since."""

    id: int = 0
    form: str | None = None


class CallForm(NamedTuple):
    """What a nurse typed about a call. The days are still text.

    `form_id` is unique to the form that she was shown, so sending it twice counts once. `call_back_on` goes with the
    outcome Call back, and `next_call_on` with a patient who was reached.
    """

    outcome: str
    call_back_on: str
    note: str
    form_id: str
    today: date
    next_call_on: str = ""
    visit_on: str = ""
    checklist: dict[str, bool] | None = None
    needs_clinician: bool = False

    def checked(self, promised: date | None = None) -> dict[str, Any]:
        """Return the answers under the log's column names, or raise `InputError` if they cannot be saved.

        A correction may keep the day that was `promised`, even if that day has passed.
        """
        if self.outcome not in (*OUTCOMES, WITHDRAWN):
            raise InputError("Choose how the call went.")
        was_made = self.outcome != WITHDRAWN
        is_answered = was_made and self.outcome not in UNANSWERED
        return {
            "outcome": self.outcome,
            "call_back_on": self._promised_day(promised) if was_made else None,
            "note": clean_note(self.note),
            "form": self.form_id,
            "visit_on": self._day_of_visit() if self.visit_on and was_made else None,
            "checklist": self.checklist if is_answered else None,
            "needs_clinician": self.needs_clinician and was_made,
        }

    def _promised_day(self, promised: date | None) -> date | None:
        if self.outcome == "call_back":
            day = _parse_day(self.call_back_on, "Choose the day on which to call back.")
        elif not self.next_call_on:
            return None
        elif self.outcome in REACHED:
            day = _parse_day(self.next_call_on, "The day of the next call is no date.")
        else:
            raise InputError("A next call can be booked only after the patient or a caregiver was reached.")
        if day != promised and not self.today <= day <= self.today + LATEST_CALL_BACK:
            raise InputError(f"The day of the call must be today, or in the next {LATEST_CALL_BACK.days} days.")
        return day

    def _day_of_visit(self) -> date:
        day = _parse_day(self.visit_on, "The day of the follow-up visit is no date.")
        if not self.today - EARLIEST_VISIT <= day <= self.today + LATEST_VISIT:
            raise InputError("The follow-up visit is many months from today. Check its year.")
        return day


def clean_note(typed: str) -> str:
    """Return a note with plain spaces and line breaks, and without characters that cannot be printed."""
    lines = "\n".join(typed.splitlines())
    spaced = re.sub(r"[^\S\n]", " ", lines)
    printable = [each for each in spaced if each == "\n" or unicodedata.category(each) not in UNPRINTABLE]
    note = "".join(printable).strip()
    if len(note) > LONGEST_NOTE:
        raise InputError(f"The note has {len(note):,} characters, and there is room for {LONGEST_NOTE:,}.")
    return note


def _parse_day(typed: str, problem: str) -> date:
    try:
        return date.fromisoformat(typed)
    except ValueError:
        raise InputError(problem) from None


def record_call(
    store: Store, user: str, patient_id: str, form: CallForm, as_listed: AsListed, time: datetime | None = None
) -> None:
    """Record a call, even if another user has taken the patient. Only a simulation gives the `time`."""
    call = form.checked() | as_listed._asdict() | {"patient_id": patient_id, "user": user, "status": "recorded"}
    if form.outcome == WITHDRAWN:
        raise InputError("Choose how the call went.")
    with store.changing() as connection:
        if _was_sent_before(connection, call):
            return
        call["time"] = _after_the_last_call(connection, patient_id, time or now())
        _insert(connection, call)
        if call["needs_clinician"]:
            referrals.refer(connection, call)
        connection.execute(claims.delete().filter_by(patient_id=patient_id, user=user))
        audit.record(connection, user, "recorded a call", [patient_id])


def correct_call(store: Store, user: str, patient_id: str, call_id: int, form: CallForm) -> None:
    """Mark a call as corrected, and add the right one, which keeps its time and its caller."""
    corrected_already = InputError("That call has been corrected already. Look at it again.")
    with store.changing() as connection:
        wrong = connection.execute(CALLS.filter_by(id=call_id, patient_id=patient_id)).first()
        if wrong is None:
            raise corrected_already
        right = wrong._asdict() | form.checked(wrong.call_back_on)
        if _was_sent_before(connection, right):
            return
        if wrong.status != "recorded":
            raise corrected_already
        del right["id"]
        status = WITHDRAWN if form.outcome == WITHDRAWN else "recorded"
        connection.execute(calls.update().filter_by(id=call_id).values(status="corrected"))
        _insert(connection, right | {"status": status, "corrects": call_id, "corrected_by": user})
        if right["needs_clinician"]:
            referrals.refer(connection, right, is_new=not wrong.needs_clinician)
        audit.record(connection, user, f"corrected call {call_id}", [patient_id])


def _was_sent_before(connection: sql.Connection, call: dict[str, Any]) -> bool:
    """Say whether this very form has been saved. If its answers have changed since, refuse it rather than lose them."""
    earlier = connection.execute(sql.select(calls).filter_by(form=call["form"])).mappings().first()
    answers = "patient_id", "outcome", "call_back_on", "note", "visit_on", "checklist", "needs_clinician"
    if earlier and any(earlier[name] != call[name] for name in answers):
        raise InputError(
            "This form was saved before, with other answers. Save again to add a call, or correct the first."
        )
    return earlier is not None


def _insert(connection: sql.Connection, call: dict[str, Any]) -> None:
    """Add the call's row, and the task for any call that it promises."""
    connection.execute(calls.insert(), call)
    if call["call_back_on"]:
        promise = Task(
            call["patient_id"],
            "promise",
            day=call["call_back_on"],
            discharge=call["discharge"],
            site=call["site"],
            opened=call["as_of"],
            after=call["time"],
        )
        tasks.add(connection, [promise])


def _after_the_last_call(connection: sql.Connection, patient_id: str, time: datetime) -> datetime:
    """Return the time, or one just after the patient's last call if the clock has been put back since.

    The order of the calls decides which tasks are open.
    """
    last = connection.scalar(sql.select(sql.func.max(calls.c.time)).where(calls.c.patient_id == patient_id))
    return max(time, last + timedelta.resolution) if last else time


def take(store: Store, user: str, patient_id: str, stay: Stay | None, last_seen_call: int) -> None:
    """Reserve a patient for this user. It fails if another has them, or has called since the page was drawn."""
    with store.changing() as connection:
        connection.execute(claims.delete().where(claims.c.taken < now() - CLAIM_LASTS))
        holder = connection.scalar(sql.select(claims.c.user).filter_by(patient_id=patient_id))
        if holder not in (None, user):
            raise InputError(f"{holder} has just taken this patient.")
        for call in calls_to(connection, patient_id):
            if call.id > last_seen_call and call.user != user and stay and call.is_about(stay):
                raise InputError(f"{call.user} has just called this patient.")
        connection.execute(claims.delete().filter_by(patient_id=patient_id))
        connection.execute(claims.insert(), {"patient_id": patient_id, "user": user, "taken": now()})
        audit.record(connection, user, "took", [patient_id])


def put_back(store: Store, user: str, patient_id: str) -> None:
    with store.changing() as connection:
        connection.execute(claims.delete().filter_by(patient_id=patient_id, user=user))
        audit.record(connection, user, "put back", [patient_id])


def holders(connection: sql.Connection) -> dict[str, str]:
    """Return the user who has each patient that is taken."""
    current = sql.select(claims.c.patient_id, claims.c.user).where(claims.c.taken >= now() - CLAIM_LASTS)
    return {row.patient_id: row.user for row in connection.execute(current)}


def recent_calls(connection: sql.Connection, since: date, also_to: Collection[str]) -> list[Call]:
    """Return the valid calls from the lists since that day, and all those to the patients `also_to`, oldest first."""
    since = days_before(since, NEXT_MORNING.days)
    recent = connection.execute(VALID_CALLS.where(calls.c.as_of >= since)).all()
    earlier = rows_for_patients(connection, VALID_CALLS.where(calls.c.as_of < since), also_to)
    return sorted(map(Call._make, [*recent, *earlier]), key=lambda call: call.time)


def calls_to(connection: sql.Connection, patient_id: str) -> list[Call]:
    """Return the valid calls to one patient, the oldest first."""
    return list(
        map(Call._make, connection.execute(VALID_CALLS.filter_by(patient_id=patient_id).order_by(calls.c.time)))
    )


def every_call(connection: sql.Connection) -> list[Call]:
    """Return every row of the log, with the calls that were corrected or withdrawn."""
    return [Call(*row) for row in connection.execute(CALLS.order_by(calls.c.id))]


def end_of_log(connection: sql.Connection) -> LogPosition:
    row = connection.execute(sql.select(calls.c.id, calls.c.form).order_by(calls.c.id.desc()).limit(1)).first()
    return LogPosition(*row) if row else LogPosition()


def log_reaches(connection: sql.Connection, position: LogPosition) -> bool:
    return connection.scalar(sql.select(calls.c.form).filter_by(id=position.id)) == position.form


def called_after(connection: sql.Connection, call_id: int) -> set[str]:
    """Return the patients of all calls and corrections after this one."""
    return set(connection.scalars(sql.select(calls.c.patient_id).where(calls.c.id > call_id)))
