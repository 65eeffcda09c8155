"""Tasks: the calls that have fallen due, each with its cause.

A task is recorded once, and never changed. What closes it is recorded too: a call, a later stay, or a death. So a call
that is corrected, or an admission that is cancelled, opens it again.
"""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

import sqlalchemy as sql

from readmit.care.rules import Rules
from readmit.care.store.tables import tasks
from readmit.scoring.whereabouts import CURRENT_DAYS

Cause = Literal["discharge", "ed_visit", "rise", "promise"]
WORDS: dict[Cause, str] = {
    "promise": "Call back promised for {}",
    "ed_visit": "ED visit on {}",
    "rise": "Risk rose sharply on {}",
    "discharge": "Discharged on {}",
}
"""The words for each cause, the most pressing first."""
TASK_LASTS: dict[Cause, timedelta] = {
    "discharge": timedelta(0),
    "ed_visit": timedelta(14),
    "rise": timedelta(14),
    "promise": timedelta(30),
}
"""A task expires once its discharge is no longer recent, and this long has passed since its own day."""


class Task(NamedTuple):
    """One reason to call a patient.

    Attributes:
        day: The day of its cause, or the day that was promised.
        discharge: The discharge that it is about.
        opened: The day of the list on which it was opened.
        after: The time of the patient's last call before it. No call up to that one can close it.
    """

    patient_id: str
    cause: Cause
    day: date
    discharge: date
    site: str | None
    opened: date
    after: datetime | None = None

    @property
    def words(self) -> str:
        return WORDS[self.cause].format(self.day)


class Days(NamedTuple):
    """The dates by which tasks fall due and expire.

    Attributes:
        day: The day of the list.
        since: The earliest day of a discharge that still counts as recent.
        today: The hospital's date, which promises go by.
        rules: The programme's rules, which set the deadlines.
    """

    day: date
    since: date
    today: date
    rules: Rules = Rules()

    @property
    def working_day(self) -> date:
        return working_day(self.day, self.today)

    def has_come(self, task: Task) -> bool:
        """Say whether a task is due yet. Only a promise can lie in the future."""
        return task.cause != "promise" or task.day <= self.today

    def has_expired(self, task: Task, discharge: date | None = None) -> bool:
        """Say whether a task is too old. Give the day of its `discharge` if the records may have corrected that."""
        if (discharge or task.discharge) >= self.since:
            return False
        return task.cause == "discharge" or task.day < self.oldest(task.cause)

    def oldest(self, cause: Cause) -> date:
        """Return the earliest day of a task with this cause that outlasts its discharge."""
        return (self.today if cause == "promise" else self.day) - TASK_LASTS[cause]


def has_a_promise(tasks: Sequence[Task]) -> bool:
    return any(task.cause == "promise" for task in tasks)


def working_day(last_day: date, today: date) -> date:
    """Return the day that deadlines go by. Old records, such as simulated ones, are worked on their own last day."""
    return today if 0 <= (today - last_day).days <= CURRENT_DAYS else last_day


def add(connection: sql.Connection, new: Sequence[Task]) -> None:
    if new:
        connection.execute(tasks.insert(), [task._asdict() for task in new])


def recent_tasks(connection: sql.Connection, days: Days, patient_id: str | None = None) -> list[Task]:
    """Return everybody's or one patient's tasks that have not expired, open or closed, the oldest first."""
    is_recent = tasks.c.day >= min(days.since, days.oldest("ed_visit"), days.oldest("rise"))
    is_promised = (tasks.c.day >= days.oldest("promise")) & (tasks.c.cause == "promise")
    query = sql.select(*(tasks.c[name] for name in Task._fields), tasks.c.id).where(is_recent | is_promised)
    if patient_id is not None:
        query = query.filter_by(patient_id=patient_id)
    rows = sorted(connection.execute(query), key=lambda row: row.id)  # With ORDER BY, SQLite reads the whole table.
    return [Task(*fields) for *fields, _ in rows]


def sites_with_tasks(connection: sql.Connection) -> set[str]:
    """Return, in lower case, every site whose discharges have been on a list."""
    return {site.lower() for site in connection.scalars(sql.select(tasks.c.site).distinct()) if site}
