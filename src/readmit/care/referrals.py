"""Calls that need a clinician. Each stays open until a person closes it, whatever becomes of the patient."""

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sql

from readmit.care.store import Store, audit
from readmit.care.store.tables import referrals
from readmit.core.clock import now
from readmit.core.errors import InputError


class Referral(NamedTuple):
    """A request for a clinician. `time`, `user`, `site` and `note` are the call's, and `answer` is the closing note."""

    id: int
    patient_id: str
    time: datetime
    user: str
    site: str | None
    note: str
    closed: datetime | None
    closed_by: str | None
    answer: str | None


REFERRALS = sql.select(*(referrals.c[name] for name in Referral._fields)).order_by(referrals.c.id)


def refer(connection: sql.Connection, call: dict[str, Any], is_new: bool = True) -> None:
    """Open a referral for a call if the request `is_new`. If the call has an open one, only correct its note."""
    key = {"patient_id": call["patient_id"], "time": call["time"]}
    still_open = referrals.update().filter_by(**key, closed=None)
    updated = connection.execute(still_open.values(note=call["note"] or referrals.c.note))
    if is_new and not updated.rowcount:
        connection.execute(referrals.insert(), key | {"user": call["user"], "site": call["site"], "note": call["note"]})


def close(store: Store, user: str, patient_id: str, referral_id: int, answer: str) -> None:
    with store.changing() as connection:
        still_open = referrals.update().filter_by(id=referral_id, patient_id=patient_id, closed=None)
        updated = connection.execute(still_open.values(closed=now(), closed_by=user, answer=answer))
        if not updated.rowcount:
            raise InputError("That request for a clinician has been closed already.")
        audit.record(connection, user, "closed a request for a clinician", [patient_id])


def open_referrals(connection: sql.Connection) -> list[Referral]:
    return list(map(Referral._make, connection.execute(REFERRALS.filter_by(closed=None))))


def referrals_of(connection: sql.Connection, patient_id: str) -> list[Referral]:
    return list(map(Referral._make, connection.execute(REFERRALS.filter_by(patient_id=patient_id))))


def every_referral(connection: sql.Connection) -> list[Referral]:
    return list(map(Referral._make, connection.execute(REFERRALS)))
