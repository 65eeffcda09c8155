"""The call log, and who has taken which patient. A call is never changed or deleted: a correction is a new row."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

import polars as pl
import sqlalchemy as sql

from readmit.care import audit
from readmit.care.store import Store
from readmit.care.tables import calls, claims
from readmit.core.clock import local, now
from readmit.core.errors import InputError

OUTCOMES = {"reached": "Reached", "no_answer": "No answer", "call_back": "Call back", "declined": "Declined"}
WITHDRAWN = "withdrawn"
"""The outcome of a correction which says that there was no such call."""
Status = Literal["latest", "earlier", "corrected", "withdrawn"]
STANDING = ("latest", "earlier")
CLAIM_LASTS, LATEST_CALL_BACK = timedelta(hours=2), timedelta(days=90)
LONGEST_NOTE, MOST_SHOWN = 2000, 30


class Call(NamedTuple):
    """`as_of`, `discharge`, `risk` and `site` are as the list had them. `time` is in UTC."""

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

    @property
    def words(self) -> str:
        return OUTCOMES[self.outcome] + (f" on {self.call_back_on}" if self.call_back_on else "")


class Report(NamedTuple):
    """What a nurse has typed. `form` is unique to the form that she was shown, so sending it twice counts once."""

    outcome: str
    call_back_on: str
    note: str
    form: str

    def checked(self, promised: date | None = None) -> dict[str, object]:
        """A correction may keep the day that was `promised`, even if that has passed."""
        note = "".join(each for each in self.note if each.isprintable() or each == "\n").strip()
        if self.outcome not in (*OUTCOMES, WITHDRAWN):
            raise InputError("Choose how the call went.")
        if len(note) > LONGEST_NOTE:
            raise InputError(f"The note has {len(note):,} characters, and there is room for {LONGEST_NOTE:,}.")
        day = self._day(promised) if self.outcome == "call_back" else None
        return {"outcome": self.outcome, "call_back_on": day, "note": note, "form": self.form}

    def _day(self, promised: date | None) -> date:
        try:
            day = date.fromisoformat(self.call_back_on)
        except ValueError:
            raise InputError("Choose the day on which to call back.") from None
        if day != promised and not date.today() <= day <= date.today() + LATEST_CALL_BACK:
            raise InputError(f"The day to call back must be today, or in the next {LATEST_CALL_BACK.days} days.")
        return day


CALLS = sql.select(*(calls.c[name] for name in Call._fields))


def take(store: Store, user: str, patient_id: str, last_seen_call: int) -> None:
    """Fails if somebody else has the patient, or has called since the page was drawn."""
    with store.changing() as connection:
        connection.execute(claims.delete().where(claims.c.taken < now() - CLAIM_LASTS))
        holder = connection.scalar(sql.select(claims.c.user).filter_by(patient_id=patient_id))
        if holder not in (None, user):
            raise InputError(f"{holder} has just taken this patient.")
        latest = connection.execute(CALLS.filter_by(patient_id=patient_id, status="latest")).first()
        if latest and latest.id > last_seen_call and latest.user != user:
            raise InputError(f"{latest.user} has just called this patient.")
        connection.execute(claims.delete().filter_by(patient_id=patient_id))
        connection.execute(claims.insert(), {"patient_id": patient_id, "user": user, "taken": now()})
        audit.record(connection, user, "took", [patient_id])


def put_back(store: Store, user: str, patient_id: str) -> None:
    with store.changing() as connection:
        connection.execute(claims.delete().filter_by(patient_id=patient_id, user=user))
        audit.record(connection, user, "put back", [patient_id])


def record_call(store: Store, user: str, patient_id: str, report: Report, as_listed: dict[str, object]) -> None:
    """A call that was made is recorded whoever has taken the patient."""
    row = report.checked() | as_listed | {"patient_id": patient_id, "time": now(), "user": user, "status": "earlier"}
    if report.outcome == WITHDRAWN:
        raise InputError("Choose how the call went.")
    with store.changing() as connection:
        if not _is_saved(connection, row):
            connection.execute(calls.insert(), row)
            connection.execute(claims.delete().filter_by(patient_id=patient_id, user=user))
            _mark_latest(connection, patient_id)
            audit.record(connection, user, "recorded a call", [patient_id])


def correct_call(store: Store, user: str, patient_id: str, call_id: int, report: Report) -> None:
    """The call keeps its time and its caller."""
    with store.changing() as connection:
        wrong = connection.execute(CALLS.filter_by(id=call_id, patient_id=patient_id)).first()
        if wrong and _is_saved(connection, report.checked(wrong.call_back_on) | {"patient_id": patient_id}):
            return
        if wrong is None or wrong.status not in STANDING:
            raise InputError("That call has been corrected already. Look at it again.")
        right = wrong._asdict() | report.checked(wrong.call_back_on) | {"corrects": call_id, "corrected_by": user}
        del right["id"]
        connection.execute(calls.update().filter_by(id=call_id).values(status="corrected"))
        connection.execute(calls.insert(), right | {"status": WITHDRAWN if report.outcome == WITHDRAWN else "earlier"})
        _mark_latest(connection, patient_id)
        audit.record(connection, user, f"corrected call {call_id}", [patient_id])


def _is_saved(connection: sql.Connection, row: dict[str, object]) -> bool:
    """Whether this very form has been sent before. One that was changed and sent again is refused, not lost."""
    earlier = connection.execute(sql.select(calls).filter_by(form=row["form"])).mappings().first()
    if earlier and any(earlier[name] != row[name] for name in ("patient_id", "outcome", "call_back_on", "note")):
        raise InputError(
            "This form was saved before, with other answers. Save again to add a call, or correct the first."
        )
    return earlier is not None


def _mark_latest(connection: sql.Connection, patient_id: str) -> None:
    standing = sql.select(calls.c.id).filter_by(patient_id=patient_id).where(calls.c.status.in_(STANDING))
    latest = connection.scalar(standing.order_by(calls.c.time.desc(), calls.c.id.desc()).limit(1))
    connection.execute(calls.update().filter_by(patient_id=patient_id, status="latest").values(status="earlier"))
    connection.execute(calls.update().filter_by(id=latest).values(status="latest"))


def latest_calls(connection: sql.Connection, since: date) -> dict[str, Call]:
    """By patient: those about a discharge from that day on, and those to be returned that are not long overdue."""
    latest = CALLS.filter_by(status="latest")
    recent, to_return = (
        latest.where(calls.c.discharge >= since),
        latest.where(calls.c.call_back_on >= date.today() - LATEST_CALL_BACK),
    )
    return {row[1]: Call._make(row) for query in (recent, to_return) for row in connection.execute(query).all()}


def calls_to(connection: sql.Connection, patient_id: str) -> list[Call]:
    """The last few that stand, the newest first."""
    standing = CALLS.filter_by(patient_id=patient_id).where(calls.c.status.in_(STANDING))
    return [
        Call(*row)
        for row in connection.execute(standing.order_by(calls.c.time.desc(), calls.c.id.desc()).limit(MOST_SHOWN))
    ]


def holders(connection: sql.Connection) -> dict[str, str]:
    """Who has each patient that is taken."""
    current = sql.select(claims.c.patient_id, claims.c.user).where(claims.c.taken >= now() - CLAIM_LASTS)
    return {row.patient_id: row.user for row in connection.execute(current)}


def every_call(connection: sql.Connection) -> list[Call]:
    return [Call(*row) for row in connection.execute(CALLS.order_by(calls.c.id))]


def call_log(every: Sequence[Call]) -> pl.DataFrame:
    """What `readmit calls` writes. A call that stands has the status `recorded`."""
    types = {"id": pl.Int64(), "risk": pl.Float64(), "corrects": pl.Int64()} | dict.fromkeys(
        ("call_back_on", "discharge", "as_of"), pl.Date()
    )
    rows = [call._asdict() | {"time": local(call.time).isoformat(timespec="seconds")} for call in every]
    table = pl.DataFrame(rows, {name: types.get(name, pl.String()) for name in Call._fields})
    return table.with_columns(pl.col("status").replace(STANDING, ["recorded"]))
