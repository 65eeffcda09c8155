"""What the store remembers of the patients who matter on a day, and which of their tasks are still open."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import chain
from typing import NamedTuple, TypeVar

import sqlalchemy as sql

from readmit.care import calls, tasks, trial
from readmit.care.calls import UNANSWERED, Call
from readmit.care.store import facts, revision_of
from readmit.care.store.facts import KnownFacts
from readmit.care.tasks import WORDS, Days, Task
from readmit.care.trial import Assignment, Trial
from readmit.scoring.whereabouts import Stay

Row = TypeVar("Row", Task, Call)


class Case(NamedTuple):
    """The tasks and calls that are about one stay of a patient, the oldest first."""

    stay: Stay
    tasks: list[Task]
    calls: list[Call]

    @property
    def answers(self) -> list[Call]:
        """The calls in which somebody was spoken to."""
        return [call for call in self.calls if call.outcome not in UNANSWERED]

    @property
    def has_declined(self) -> bool:
        answers = self.answers
        return bool(answers) and answers[-1].outcome == "declined"

    def open_tasks(self, days: Days) -> list[Task]:
        """Return the latest open task of each cause, the most pressing first."""
        if self.has_declined:
            return []
        answers = self.answers
        unexpired = (task for task in self.tasks if not days.has_expired(task, self.stay.discharge))
        latest = {task.cause: task for task in unexpired if not _is_answered(task, answers)}
        if "discharge" in latest:  # Its date may have been corrected.
            latest["discharge"] = latest["discharge"]._replace(day=self.stay.discharge)
        return [latest[cause] for cause in WORDS if cause in latest]


def _is_answered(task: Task, answers: list[Call]) -> bool:
    """Say whether these calls, in each of which somebody was spoken to, have closed the task."""
    if task.cause == "promise":  # It stays open for as long as the last answer is the call that made it.
        return not answers or answers[-1].time != task.after or answers[-1].call_back_on != task.day
    later = [call for call in answers if task.after is None or call.time > task.after]
    if task.cause == "ed_visit":  # A call from the list of that very day may have found her in the ED.
        return any(call.as_of > task.day for call in later)
    return bool(later)


@dataclass(frozen=True)
class Memory:
    """What the store holds, by patient. Without a store, it is empty.

    `holders` are the users who have taken patients, and `arms` are those of the running `trial`.
    """

    tasks: dict[str, list[Task]] = field(default_factory=dict)
    calls: dict[str, list[Call]] = field(default_factory=dict)
    known: dict[str, KnownFacts] = field(default_factory=dict)
    holders: dict[str, str] = field(default_factory=dict)
    trial: Trial | None = None
    arms: dict[str, Assignment] = field(default_factory=dict)

    def case_of(self, patient_id: str, stay: Stay | None = None) -> Case:
        """Return the tasks and calls about a stay. Without one from the records, it is that of the latest task."""
        theirs = self.tasks.get(patient_id, [])
        if stay is None:
            discharge = max(task.discharge for task in theirs)
            stay = Stay(discharge, discharge)
        its_tasks = [task for task in theirs if stay.ended_on(task.discharge)]
        its_calls = [call for call in self.calls.get(patient_id, ()) if call.is_about(stay)]
        return Case(stay, its_tasks, its_calls)

    def patients_followed_late(self, days: Days) -> list[str]:
        """Return the patients whose discharge is no longer recent, and who have a task that has not expired.

        A closed task counts too, since correcting a call can open it again at any time.
        """
        long_home = (task for task in _flat(self.tasks) if task.discharge < days.since)
        return sorted({task.patient_id for task in long_home if not days.has_expired(task)})

    def with_tasks(self, new: Iterable[Task]) -> "Memory":
        return replace(self, tasks=_by_patient([*_flat(self.tasks), *new]))

    def until(self, day: date) -> "Memory":
        """Return what the store knew by this day, for a replay."""
        return replace(
            self,
            tasks=_by_patient(task for task in _flat(self.tasks) if task.opened <= day),
            calls=_by_patient(call for call in _flat(self.calls) if call.as_of <= day),
            known={id: known for id, known in self.known.items() if known.facts.latest_day <= day},
            holders={},
        )


def recall(connection: sql.Connection, days: Days, others: Collection[str] = ()) -> Memory:
    """Read what the store holds of the patients with a task that has not expired, and of these `others`."""
    recent = tasks.recent_tasks(connection, days)
    long_home = {task.patient_id for task in recent if task.discharge < days.since}
    made = calls.recent_calls(connection, days.since, {*long_home, *others})
    return _memory(connection, recent, made, {*others, *(task.patient_id for task in recent)})


def recall_one(connection: sql.Connection, days: Days, patient_id: str) -> Memory:
    made = calls.calls_to(connection, patient_id)
    return _memory(connection, tasks.recent_tasks(connection, days, patient_id), made, [patient_id])


def _memory(connection: sql.Connection, recent: list[Task], made: list[Call], patients: Collection[str]) -> Memory:
    running = trial.running_trial(connection)
    return Memory(
        _by_patient(recent),
        _by_patient(made),
        facts.known_of(connection, patients),
        calls.holders(connection),
        running,
        trial.assigned(connection, running, patients) if running else {},
    )


class MemoryCache:
    """Does the work of `recall` for a server, which asks at every page.

    Until another list is recorded, only the patients who have been called since are read again.
    """

    def __init__(self) -> None:
        self._last: _Reading | None = None

    def recall(self, connection: sql.Connection, days: Days) -> Memory:
        last, revision, end_of_log = self._last, revision_of(connection), calls.end_of_log(connection)
        if last and (last.revision, last.days) == (revision, days) and calls.log_reaches(connection, last.end_of_log):
            memory = last.memory
            for id in calls.called_after(connection, last.end_of_log.id):
                memory = _updated(memory, id, recall_one(connection, days, id))
        else:
            memory = recall(connection, days)
        self._last = _Reading(memory, revision, days, end_of_log)
        return replace(memory, holders=calls.holders(connection))


class _Reading(NamedTuple):
    memory: Memory
    revision: int
    days: Days
    end_of_log: calls.LogPosition


def _updated(memory: Memory, patient_id: str, theirs: Memory) -> Memory:
    return replace(
        memory,
        tasks=memory.tasks | theirs.tasks,
        calls=memory.calls | {patient_id: theirs.calls.get(patient_id, [])},
        known=memory.known | theirs.known,
        arms=memory.arms | theirs.arms,
    )


def _by_patient(rows: Iterable[Row]) -> dict[str, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.patient_id].append(row)
    return dict(grouped)


def _flat(by_patient: dict[str, list[Row]]) -> Iterable[Row]:
    return chain.from_iterable(by_patient.values())
