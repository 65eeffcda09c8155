"""Removing what is older than the hospital keeps. A discharge's rows go together, so what stays is whole."""

from datetime import date, datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sql

from readmit.care.store import Store, audit, increase_revision, kept_from, tables
from readmit.care.store.history import first_call
from readmit.care.store.last_list import find_last_list
from readmit.core.clock import now
from readmit.core.errors import InputError

FEWEST_DAYS, MOST_DAYS = 180, 36_500
"""A call can be promised 90 days ahead, and then stays due for 30."""


class Pruning(NamedTuple):
    """The number of old `rows` of each kind. Discharges are kept from the `first_day`."""

    first_day: date
    rows: dict[str, int]


def prune(store: Store, keep_days: int, dry_run: bool = False) -> Pruning:
    """Remove what is over `keep_days` old. A `dry_run` only counts it."""
    if not FEWEST_DAYS <= keep_days <= MOST_DAYS:
        raise InputError(f"--keep-days is from {FEWEST_DAYS} to {MOST_DAYS:,}, since the list needs its last months.")
    moment = now() - timedelta(keep_days)
    with store.changing() as connection:
        first_day = _first_day_to_keep(connection, keep_days)
        old = _old_rows(first_day, moment)
        rows = {kind: _count(connection, table, is_old) for kind, (table, is_old) in old.items()}
        if dry_run:
            return Pruning(first_day, rows)
        _note_what_goes(connection, first_day)
        counts = ", ".join(f"{count:,} {kind}" for kind, count in rows.items())
        audit.record_command(connection, f"removed what is over {keep_days:,} days old: {counts}")
    for table, is_old in old.values():  # One at a time, so that no page waits for them all.
        with store.changing() as connection:
            connection.execute(table.delete().where(is_old))
            increase_revision(connection)
    return Pruning(first_day, rows)


def _first_day_to_keep(connection: sql.Connection, keep_days: int) -> date:
    """Count the period back from the last list, and extend it to all on that list and all of a trial within it."""
    last = find_last_list(connection)
    start = min(now().date(), last.day if last else date.max) - timedelta(keep_days)
    if last and last.summary:
        start = min([start, *map(date.fromisoformat, last.summary.discharges.values())])
    trials, assignments = tables.trials, tables.assignments
    for number, ended in connection.execute(sql.select(trials.c.number, trials.c.ended).order_by(-trials.c.number)):
        if ended is None or ended >= start:
            earliest = connection.scalar(sql.select(sql.func.min(assignments.c.discharge)).filter_by(trial=number))
            start = min(start, earliest or start)
    return start


def _old_rows(first_day: date, moment: datetime) -> dict[str, tuple[sql.Table, sql.ColumnElement[bool]]]:
    """Return each kind of row's table, and the test that a row is old. `moment` is the limit for a row with a time."""
    calls, tasks, facts, referrals = tables.calls, tables.tasks, tables.facts, tables.referrals
    other = calls.alias()
    has_a_recent_call = sql.exists().where(
        other.c.patient_id == calls.c.patient_id,
        other.c.discharge == calls.c.discharge,
        (other.c.time >= moment) | (other.c.call_back_on >= first_day),
    )
    is_an_old_call = (calls.c.discharge < first_day) & ~has_a_recent_call
    has_its_call = sql.exists().where(
        calls.c.patient_id == referrals.c.patient_id, calls.c.time == referrals.c.time, ~is_an_old_call
    )
    dates = (sql.func.coalesce(facts.c[name], facts.c.admitted) for name in ("admitted", "discharged", "died"))
    is_an_old_fact = sql.and_(*(day < first_day for day in dates), ~facts.c.is_in_hospital, ~facts.c.is_in_doubt)
    return {
        "entries of the audit trail": (tables.audit, tables.audit.c.time < moment),
        "calls": (calls, is_an_old_call),
        "closed requests for a clinician": (referrals, (referrals.c.closed < moment) & ~has_its_call),
        "patients who were taken": (tables.claims, tables.claims.c.taken < moment),
        "tasks": (tasks, (tasks.c.discharge < first_day) & (tasks.c.day < first_day)),
        "scores": (tables.scores, tables.scores.c.discharge < first_day),
        "places on a list": (tables.listings, tables.listings.c.discharge < first_day),
        "first listings and arms": (tables.assignments, tables.assignments.c.discharge < first_day),
        "deaths and latest stays": (facts, is_an_old_fact),
    }


def _note_what_goes(connection: sql.Connection, first_day: date) -> None:
    """Note the first day that is kept, or the discharges whose calls are gone would seem to have had none."""
    kept = {"kept_from": max(kept_from(connection), first_day)}
    if first := first_call(connection):
        kept |= {"first_call_time": first.time, "first_call_as_of": first.as_of}
    connection.execute(tables.about.update().values(kept))


def _count(connection: sql.Connection, table: sql.Table, is_old: sql.ColumnElement[bool]) -> int:
    return connection.scalar(sql.select(sql.func.count()).select_from(table).where(is_old)) or 0
