"""Every score that was computed for a list, with its day and its model, and when each discharge was first listed."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date

import sqlalchemy as sql

from readmit.care.store import rows_for_patients
from readmit.care.store.tables import listings, scores
from readmit.scoring.worklist import Worklist

DIGITS = 7

Discharge = tuple[str, date]
"""A patient's id, and the day on which they left."""


def record(connection: sql.Connection, worklist: Worklist) -> None:
    """Add a list's scores. If its day was listed before, add those that changed: a patient's last row is the latest."""
    of_the_list = {"day": worklist.as_of, "model_id": worklist.scores.saved.id}
    query = sql.select(scores.c.patient_id, scores.c.discharge, scores.c.risk).filter_by(**of_the_list)
    kept = {id: (discharge, risk) for id, discharge, risk in connection.execute(query.order_by(scores.c.id))}
    is_blank = {name: worklist.scores.blank[name] for name in worklist.scores.missing}
    new = []
    for id, discharge, exact_risk, row in worklist.table["patient_id", "discharge", "risk", "row"].rows():
        risk = round(exact_risk, DIGITS)
        if kept.get(id) != (discharge, risk):
            blanks = "\n".join(name for name, rows in is_blank.items() if rows[row])
            new.append(of_the_list | {"patient_id": id, "discharge": discharge, "risk": risk, "blanks": blanks or None})
    if new:
        connection.execute(scores.insert(), new)


def record_listings(
    connection: sql.Connection, day: date, due: Sequence[Discharge], on_top: Sequence[Discharge]
) -> None:
    """Note the first day on which each discharge was `due`, and the first on which it was at the top of the list.

    A team that works from a file records no calls, so being on top is the only sign that one may have been made.
    """
    query = sql.select(listings.c.patient_id, listings.c.discharge, listings.c.on_top)
    rows = rows_for_patients(connection, query, [id for id, _ in due])
    first_on_top = {(row.patient_id, row.discharge): row.on_top for row in rows}
    new = [{"patient_id": id, "discharge": left, "day": day} for id, left in due if (id, left) not in first_on_top]
    if new:
        connection.execute(listings.insert(), new)
    risen = [{"id": id, "left": left} for id, left in on_top if not first_on_top.get((id, left))]
    if risen:
        is_theirs = listings.c.patient_id == sql.bindparam("id"), listings.c.discharge == sql.bindparam("left")
        connection.execute(listings.update().where(*is_theirs).values(on_top=day), risen)


def first_risks(connection: sql.Connection, model_id: str, since: Mapping[str, date]) -> dict[str, float]:
    """Return the model's first score of each of these patients, from their day on."""
    if not since:
        return {}
    query = sql.select(scores.c.patient_id, scores.c.day, scores.c.risk).filter_by(model_id=model_id)
    newest_first = query.where(scores.c.day >= min(since.values())).order_by(scores.c.id.desc())
    return {id: risk for id, day, risk in rows_for_patients(connection, newest_first, since) if day >= since[id]}


def listed_since(connection: sql.Connection, earliest: date, patient_ids: Collection[str]) -> set[str]:
    """Return those of these patients who have been scored for a discharge from that day on."""
    query = sql.select(scores.c.patient_id).where(scores.c.day >= earliest, scores.c.discharge >= earliest).distinct()
    return {id for (id,) in rows_for_patients(connection, query, patient_ids)}
