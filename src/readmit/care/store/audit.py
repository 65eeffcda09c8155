"""The audit trail: who saw or changed which patient, when, and from where."""

import getpass
from collections.abc import Iterable
from contextvars import ContextVar
from datetime import datetime

import polars as pl
import sqlalchemy as sql

from readmit.care.store import Store
from readmit.care.store.tables import audit
from readmit.core.clock import local, now

ADDRESS = ContextVar[str | None]("address", default=None)
"""The address of the client whose request is being answered."""


def record(connection: sql.Connection, user: str, action: str, patient_ids: Iterable[str] = ()) -> None:
    """Add an entry within the caller's transaction, so that a change and its entry are saved together."""
    entry = {
        "time": now(),
        "user": user,
        "action": action,
        "patient_ids": list(dict.fromkeys(patient_ids)),
        "address": ADDRESS.get(),
    }
    connection.execute(audit.insert(), entry)


def record_command(connection: sql.Connection, action: str, patient_ids: Iterable[str] = ()) -> None:
    """Add an entry for something that a command did, in the name of whoever ran it."""
    record(connection, terminal_user(), action, patient_ids)


def terminal_user() -> str:
    """Return the audit trail's name for whoever runs this command."""
    return f"terminal:{getpass.getuser()}"


def audit_trail(store: Store) -> pl.DataFrame:
    """Return a row for each patient of each entry, the oldest first. An entry about no patient has one row."""
    with store.using() as connection:
        entries = connection.execute(sql.select(audit).order_by(audit.c.id)).all()
    rows = [
        (local_text(each.time), each.user, each.action, each.patient_ids or [None], each.address) for each in entries
    ]
    schema = {
        "time": pl.String(),
        "user": pl.String(),
        "action": pl.String(),
        "patient_id": pl.List(pl.String),
        "address": pl.String(),
    }
    return pl.DataFrame(rows, schema, orient="row").explode("patient_id")


def local_text(time: datetime) -> str:
    """Write a stored time as the audit trail and the call log show it: in this machine's zone, to the second."""
    return local(time).isoformat(timespec="seconds")
