"""What the store has recorded of a programme, as tables. Each row names its stay by `patient_id` and `discharge`."""

from datetime import date, timedelta
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sql

from readmit.care import trial
from readmit.care.rules import Rules, has_real_dates, rules_by_day
from readmit.care.store import Store, kept_from
from readmit.care.store.tables import about, calls, last_list, listings, scores
from readmit.core.clock import local
from readmit.core.errors import InputError
from readmit.core.settings import Study
from readmit.scoring.worklist import days_before

NO_LIST = "The store holds no list yet. Lists are recorded by `readmit serve` and `readmit worklist`."
DAYS_AT_ONCE = timedelta(30)
TYPES: dict[type, Any] = {str: pl.String, date: pl.Date, float: pl.Float64, bool: pl.Boolean}


class Span(NamedTuple):
    """The extent of a programme.

    Attributes:
        earliest: The day of the earliest discharge for which the store has kept the team's work.
        first_call: The day of the first call, if there has been one.
        rules: Each set of rules, under the day from which it held.
    """

    earliest: date
    first_call: date | None
    rules: dict[date, Rules]


class TeamWork(NamedTuple):
    """What the team has done: its valid `calls`, oldest first, the `listings`, and each patient's arm in the `trial`.

    An arm holds `from` the discharge that qualified. The work for discharges before `kept_from` has been pruned.
    """

    calls: pl.DataFrame
    listings: pl.DataFrame
    arms: pl.DataFrame
    trial: trial.Trial | None
    kept_from: date = date.min


def span_of(connection: sql.Connection, study: Study) -> Span:
    last = connection.scalar(sql.select(last_list.c.day))
    if last is None:
        raise InputError(NO_LIST)
    rules = rules_by_day(connection)
    first_score = connection.scalar(sql.select(sql.func.min(scores.c.day)))
    first_list = min(last, first_score or last, *rules)
    earliest = max(days_before(first_list, study.worklist.within_days), kept_from(connection))
    call = first_call(connection)
    return Span(earliest, _day_of(call, study) if call else None, rules)


def first_call(connection: sql.Connection) -> sql.Row | None:
    """Return the `time` and `as_of` of the programme's first call. They are kept even once the call is pruned."""
    noted = sql.select(about.c.first_call_time.label("time"), about.c.first_call_as_of.label("as_of"))
    valid = sql.select(calls.c.time, calls.c.as_of).filter_by(status="recorded")
    return (
        connection.execute(noted.where(about.c.first_call_time.is_not(None))).first()
        or connection.execute(valid.order_by(calls.c.as_of, calls.c.time).limit(1)).first()
    )


def _day_of(call: sql.Row, study: Study) -> date:
    """Return the hospital's date of a call. Records with a calendar of their own go by the day of the list."""
    return local(call.time, study.worklist.timezone).date() if has_real_dates(study) else call.as_of


def work_since(connection: sql.Connection, since: date, study: Study, of_trial: trial.Trial | None = None) -> TeamWork:
    """Return the calls and listings from the lists since that day, and the arms of a trial."""
    assigned = trial.assigned(connection, of_trial).values() if of_trial else ()
    arms = [(each.patient_id, each.arm, each.discharge) for each in assigned]
    return TeamWork(
        _calls_since(connection, since, study),
        _frame(connection, sql.select(listings).where(listings.c.day >= since)),
        pl.DataFrame(arms, {"patient_id": pl.String, "arm": pl.String, "from": pl.Date}, orient="row"),
        of_trial,
        kept_from(connection),
    )


def _calls_since(connection: sql.Connection, since: date, study: Study) -> pl.DataFrame:
    names = "patient_id", "discharge", "as_of", "user", "outcome", "visit_on", "needs_clinician"
    valid = sql.select(*(calls.c[name] for name in names), calls.c.time).filter_by(status="recorded")
    rows = connection.execute(valid.where(calls.c.as_of >= since).order_by(calls.c.time)).all()
    schema = {name: TYPES[calls.c[name].type.python_type] for name in names} | {"day": pl.Date}
    return pl.DataFrame([(*row[: len(names)], _day_of(row, study)) for row in rows], schema, orient="row")


def recorded_scores(store: Store, since: date, model_id: str | None = None) -> pl.DataFrame:
    """Return the scores of one model, or of all, in the order of their days and then of their recording.

    Years of them take seconds to read, so the store is let go after each month's, and no nurse's page waits.
    """
    query = sql.select(scores.c.patient_id, scores.c.discharge, scores.c.day, scores.c.risk, scores.c.blanks)
    query = query.order_by(scores.c.day, scores.c.id)
    if model_id:
        query = query.filter_by(model_id=model_id)
    with store.using() as connection:
        months = [_frame(connection, query.limit(0))]
        first = connection.scalar(sql.select(sql.func.min(scores.c.day)).where(scores.c.day >= since))
        last = connection.scalar(sql.select(sql.func.max(scores.c.day)))
    while first and last and first <= last:
        with store.using() as connection:
            months.append(_frame(connection, query.where(scores.c.day >= first, scores.c.day < first + DAYS_AT_ONCE)))
        first += DAYS_AT_ONCE
    return pl.concat(months)


def _frame(connection: sql.Connection, query: sql.Select) -> pl.DataFrame:
    schema = {column.name: TYPES[column.type.python_type] for column in query.selected_columns}
    return pl.DataFrame(list(map(tuple, connection.execute(query))), schema, orient="row")
