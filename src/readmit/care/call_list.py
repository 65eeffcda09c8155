"""The day's list as the team works on it: the ranking, less those who have been dealt with or are held out."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Literal, NamedTuple

import sqlalchemy as sql

from readmit.care import calls
from readmit.care.calls import Call
from readmit.scoring.worklist import Worklist

SHARP_POINTS, SHARP_TIMES = 0.05, 1.3
"""A risk has risen sharply if it is this much higher than at the call, and also so many times as high."""
State = Literal["due", "risen", "later", "done"]
DUE = ("due", "risen")


class Ranked(NamedTuple):
    """A patient at home. One who is no longer on the worklist, but is owed a call, has no `rank` or `risk`."""

    rank: int | None
    patient_id: str
    admit: date
    discharge: date
    days_home: int
    risk: float | None
    change: float | None
    site: str | None
    disposition: str | None
    not_coded_yet: bool

    def is_the_stay_of(self, discharge: date) -> bool:
        """Whether an earlier list's discharge was this one, even if its date has since been corrected."""
        return discharge > self.admit or discharge >= self.discharge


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
        return self.is_listed and self.state in DUE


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
    """`top` is how many are to be called. During a trial, only the patients `in_the_trial`'s list are due."""

    worklist: Worklist
    top: int
    in_the_trial: frozenset[str] | None = None

    @property
    def since(self) -> date:
        return self.worklist.as_of - timedelta(min(self.worklist.within_days, (self.worklist.as_of - date.min).days))

    @cached_property
    def ranking(self) -> list[Ranked]:
        return [Ranked(*row) for row in self.worklist.table.select(Ranked._fields).rows()]

    @cached_property
    def by_id(self) -> dict[str, Ranked]:
        return {patient.patient_id: patient for patient in self.ranking}

    def awaiting_a_call(self, latest: Mapping[str, Call]) -> list[Ranked]:
        """Those who were called from this day's list keep their places, so that it is the same list all day."""
        day = self.worklist.as_of
        called = ((patient, _about(patient, latest, day)) for patient in self.ranking)
        return [each for each, call in called if (call and call.as_of == day) or state_of(each, call) in DUE]

    def entries(self, connection: sql.Connection) -> list[Entry]:
        """Those who were promised a call come first, even if they are no longer ranked. The rest go by their risk."""
        latest, holders = calls.latest_calls(connection, self.since), calls.holders(connection)
        owed = [id for id, call in latest.items() if call.call_back_on and id not in self.by_id]
        promised: list[Entry] = []
        others: list[Entry] = []
        for patient in (*self.ranking, *filter(None, map(self._unranked, owed))):
            id, call = patient.patient_id, _about(patient, latest, self.worklist.as_of)
            is_promised = bool(call and call.call_back_on)
            is_listed = is_promised or self.in_the_trial is None or id in self.in_the_trial
            if patient.rank or call:
                entry = Entry(patient, call, holders.get(id), state_of(patient, call), is_listed)
                (promised if is_promised else others).append(entry)
        return promised + others

    def _unranked(self, patient_id: str) -> Ranked | None:
        if (row := self._at_home.get(patient_id)) is None:
            return None
        admit, discharge, site, disposition = row
        days_home = (self.worklist.as_of - discharge).days
        return Ranked(None, patient_id, admit, discharge, days_home, None, None, site, disposition, not_coded_yet=False)

    @cached_property
    def _at_home(self) -> dict[str, tuple[date, date, str | None, str | None]]:
        rows = self.worklist.everybody_at_home()["patient_id", "admit", "discharge", "site", "disposition"].rows()
        return {row[0]: row[1:] for row in rows}


def _about(patient: Ranked, latest: Mapping[str, Call], day: date) -> Call | None:
    """The latest call, if it was about this discharge and had been made by the list's day."""
    call = latest.get(patient.patient_id)
    return call if call and patient.is_the_stay_of(call.discharge) and call.as_of <= day else None
