"""The day's list as the team works on it: the ranking, less those who have been dealt with or are held out."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Literal, NamedTuple

import sqlalchemy as sql

from readmit.care import calls, trial
from readmit.care.calls import Call
from readmit.care.store import Store
from readmit.care.trial import Assignment
from readmit.core.settings import WorklistSettings
from readmit.scoring.worklist import Worklist

SHARP_POINTS, SHARP_TIMES = 0.05, 1.3
"""A risk has risen sharply if it is this much higher than at the call, and also so many times as high."""
State = Literal["due", "risen", "later", "done"]


class Ranked(NamedTuple):
    """A patient at home. One who is no longer on the worklist, but is owed a call, has no `rank` or `risk`."""

    rank: int | None
    patient_id: str
    discharge: date
    days_home: int
    risk: float | None
    change: float | None
    site: str | None
    disposition: str | None
    not_coded_yet: bool


class Entry(NamedTuple):
    """`call` is the latest about this discharge. `is_listed` is false for one who is beyond a trial's list."""

    patient: Ranked
    call: Call | None
    holder: str | None
    state: State
    is_listed: bool

    @property
    def id(self) -> str:
        return self.patient.patient_id

    @property
    def promised_by(self) -> str | None:
        """The user who said that they would call back."""
        return self.call.user if self.call and self.call.call_back_on else None

    @property
    def is_due(self) -> bool:
        return self.is_listed and self.state in ("due", "risen")


def state_of(patient: Ranked, call: Call | None) -> State:
    """`call` is the latest about this discharge, so a patient who has been discharged again is due."""
    if call is None or call.outcome == "no_answer" or (call.call_back_on and call.call_back_on <= date.today()):
        return "due"
    if call.outcome != "declined" and _has_risen_sharply(call.risk, patient.risk):
        return "risen"
    return "later" if call.call_back_on else "done"


def _has_risen_sharply(then: float | None, now: float | None) -> bool:
    return then is not None and now is not None and now >= max(then + SHARP_POINTS, then * SHARP_TIMES)


@dataclass(frozen=True)
class CallList:
    """`listed` has the patients that a trial puts on the day's list. It is None without a trial, when all are on it."""

    worklist: Worklist
    listed: frozenset[str] | None = None

    @classmethod
    def recorded(cls, worklist: Worklist, store: Store, settings: WorklistSettings) -> "CallList":
        """Goes down the ranking until the list is full, and records those who qualify for the first time.

        Calls that were made from this day's list keep their places, so that it is the same list all day.
        """
        whole, day = cls(worklist), worklist.as_of
        with store.changing() as connection:
            latest = calls.latest_calls(connection, whole.since)
            candidates = [each for each in whole.ranking if _awaits_a_call(each, _about(each, latest, day), day)]
            running = trial.running_trial(
                connection, settings, day, [each.risk or 0 for each in candidates[: settings.top]]
            )
            arms = trial.assigned(connection, running)
            before_the_trial = trial.assigned(connection, None) if running else {}
            listed, new = set[str](), []
            for patient in candidates:
                if len(listed) == settings.top:
                    break
                id, earlier = patient.patient_id, before_the_trial.get(patient.patient_id)
                is_under_way = id not in arms and earlier is not None and earlier.discharge == patient.discharge
                if id not in arms and not is_under_way:
                    arms[id] = Assignment(
                        id, trial.draw_arm(running), day, patient.discharge, patient.risk or 0, worklist.scores.saved.id
                    )
                    new.append(arms[id])
                if is_under_way or arms[id].arm == "listed":
                    listed.add(id)
            trial.assign(connection, running, new)
        return cls(worklist, frozenset(listed) if running else None)

    @property
    def since(self) -> date:
        return self.worklist.as_of - timedelta(min(self.worklist.within_days, (self.worklist.as_of - date.min).days))

    @cached_property
    def ranking(self) -> list[Ranked]:
        return [Ranked(*row) for row in self.worklist.table.select(Ranked._fields).rows()]

    @cached_property
    def by_id(self) -> dict[str, Ranked]:
        return {patient.patient_id: patient for patient in self.ranking}

    def entries(self, connection: sql.Connection) -> list[Entry]:
        """In the order of risk, then those who are owed a call and are no longer ranked."""
        latest, holders = calls.latest_calls(connection, self.since), calls.holders(connection)
        owed = [id for id, call in latest.items() if call.call_back_on and id not in self.by_id]
        entries = []
        for patient in (*self.ranking, *filter(None, map(self._unranked, owed))):
            id, call = patient.patient_id, _about(patient, latest, self.worklist.as_of)
            is_listed = self.listed is None or id in self.listed or bool(call and call.call_back_on)
            if patient.rank or call:
                entries.append(Entry(patient, call, holders.get(id), state_of(patient, call), is_listed))
        return entries

    def _unranked(self, patient_id: str) -> Ranked | None:
        if (row := self._at_home.get(patient_id)) is None:
            return None
        discharge, site, disposition = row
        days_home = (self.worklist.as_of - discharge).days
        return Ranked(None, patient_id, discharge, days_home, None, None, site, disposition, not_coded_yet=False)

    @cached_property
    def _at_home(self) -> dict[str, tuple[date, str | None, str | None]]:
        rows = self.worklist.everybody_at_home()["patient_id", "discharge", "site", "disposition"].rows()
        return {row[0]: row[1:] for row in rows}


def _about(patient: Ranked, latest: Mapping[str, Call], day: date) -> Call | None:
    """The latest call, if it was about this discharge and had been made by the list's day."""
    call = latest.get(patient.patient_id)
    return call if call and call.discharge >= patient.discharge and call.as_of <= day else None


def _awaits_a_call(patient: Ranked, call: Call | None, day: date) -> bool:
    return (call is not None and call.as_of == day) or state_of(patient, call) in ("due", "risen")
