"""The list as the team works on it: a day's records, read in the light of what the store remembers."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Literal, NamedTuple

from readmit.care.calls import REACHED, Call
from readmit.care.memory import Case, Memory
from readmit.care.store.facts import KnownFacts
from readmit.care.tasks import Days, Task, has_a_promise
from readmit.scoring.whereabouts import Stay, Whereabouts
from readmit.scoring.worklist import Worklist, reach_of

State = Literal["due", "later", "done", "in_ed"]
IN_CARE = {"hospice": "In hospice", "facility": "In a facility"}
NOT_IN_THE_RECORDS = "A call is due, and these records have no stay under this id. Look it up: it may have been merged"


class Entry(NamedTuple):
    """A patient at home, with their open `tasks`.

    `holder` is the user who has taken them. During a trial, a patient `is_offered` to the team only in the listed arm.
    """

    patient: Whereabouts
    case: Case
    tasks: list[Task]
    state: State
    holder: str | None
    is_offered: bool
    days: Days

    @property
    def id(self) -> str:
        return self.patient.patient_id

    @property
    def is_due(self) -> bool:
        return self.is_offered and self.state == "due"

    @property
    def due_because(self) -> list[Task]:
        """The open tasks whose day has come."""
        return [task for task in self.tasks if self.days.has_come(task)]

    @property
    def is_a_promise_due(self) -> bool:
        return has_a_promise(self.due_because)

    @property
    def in_care(self) -> str | None:
        """The words for a facility or a hospice that looks after the patient, unless a promised call is due."""
        return None if self.is_a_promise_due else IN_CARE.get(self.patient.disposition or "")

    @property
    def contact_by(self) -> date | None:
        """The deadline of a recent discharge, until the patient or a caregiver is reached, or declines."""
        is_recent = self.case.stay.discharge >= self.days.since
        if not is_recent or any(call.outcome in (*REACHED, "declined") for call in self.case.calls):
            return None
        return self.days.rules.contact_by(self.case.stay.discharge)

    @property
    def falls_due_today(self) -> bool:
        return self.is_due and not self.in_care and self.contact_by == self.days.working_day

    @property
    def days_home(self) -> int:
        return (self.days.day - self.case.stay.discharge).days

    @property
    def last_call(self) -> Call | None:
        return self.case.calls[-1] if self.case.calls else None

    @property
    def promised_by(self) -> str | None:
        """The user who said that they would call back."""
        return self.case.answers[-1].user if has_a_promise(self.tasks) else None


class SetApart(NamedTuple):
    """A patient who must be checked before a call, since the records now say less of them than they did."""

    id: str
    site: str | None
    why: str
    can_be_restored: bool


class PatientStatus(NamedTuple):
    """What a patient's own page says about calling them. `due_because` is empty unless they are offered."""

    stay: Stay | None
    why_not_to_call: str
    can_be_restored: bool
    is_in_ed: bool
    due_because: list[Task]
    contact_by: date | None
    is_eligible: bool


@dataclass(frozen=True)
class CallList:
    """A day's ranking, joined to the store's tasks, calls and facts."""

    worklist: Worklist
    memory: Memory
    days: Days

    @cached_property
    def entries(self) -> list[Entry]:
        """Every patient at home with a task or a call. Promised calls come first, and the rest go by risk."""
        at_home = [each for each in self._patients.values() if each.stay and self._known(each).facts == each.facts]
        entries = [entry for entry in map(self._entry, at_home) if entry]
        return sorted(entries, key=lambda each: (not each.is_a_promise_due, each.patient.rank or 0, each.id))

    @cached_property
    def due(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_due]

    def due_for(self, calls: int) -> list[Entry]:
        """Return the first who are due, down to that many `calls`. Patients in care are included but not counted."""
        places = [place for place, entry in enumerate(self.due, 1) if not entry.in_care]
        return self.due[: places[calls - 1]] if calls <= len(places) else self.due

    @cached_property
    def in_ed(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.state == "in_ed" and entry.is_offered]

    @cached_property
    def set_apart(self) -> list[SetApart]:
        """The patients whose death or admission the records have lost, or who have a task and no stay at all."""
        apart = []
        for id in sorted(self.memory.tasks):
            if self._is_held_out(id):
                continue
            patient, known = self._patients.get(id), self.memory.known.get(id)
            was_at_home = known is None or known.facts.is_at_home
            if patient is None and was_at_home and self.memory.case_of(id).open_tasks(self.days):
                apart.append(SetApart(id, self.memory.tasks[id][-1].site, NOT_IN_THE_RECORDS, can_be_restored=False))
            elif patient and known and self._can_be_restored(patient):
                apart.append(SetApart(id, patient.site, known.words, can_be_restored=True))
        return apart

    def status_of(self, patient_id: str) -> PatientStatus:
        patient = self.worklist.whereabouts([patient_id])[patient_id]
        can_be_restored = self._can_be_restored(patient)
        why_not = self._why_not_to_call(patient, can_be_restored)
        due = next((entry for entry in self.due if entry.id == patient_id), None)
        return PatientStatus(
            patient.stay,
            why_not,
            can_be_restored,
            is_in_ed=patient.ed_visit == self.days.day,
            due_because=due.due_because if due else [],
            contact_by=due.contact_by if due else None,
            is_eligible=patient_id not in self.worklist.ineligible,
        )

    def _why_not_to_call(self, patient: Whereabouts, is_in_doubt: bool) -> str:
        known = self._known(patient)
        facts = known.facts
        if is_in_doubt:
            return f"{known.words}. The latest do not. Find out which is right before anybody calls."
        if facts.died:
            return f"This patient died on {facts.died}. Do not call."
        has_left = facts.discharged is not None and facts.discharged > facts.admitted
        if facts.is_in_hospital and has_left and patient.disposition == "transfer":
            return f"Transferred to another hospital on {facts.discharged}."
        if facts.is_in_hospital:
            return f"In hospital since {facts.admitted}."
        if facts != patient.facts and facts.latest_day >= self.days.since:
            return f"Newer records show an admission on {facts.admitted}."
        return ""

    def _can_be_restored(self, patient: Whereabouts) -> bool:
        """Say whether the store's latest records, and these too, lack a stay or a death that is known."""
        known = self.memory.known.get(patient.patient_id)
        return bool(known and known.is_in_doubt and self._known(patient).is_in_doubt)

    @cached_property
    def _patients(self) -> dict[str, Whereabouts]:
        return self.worklist.whereabouts(self.memory.tasks)

    def _known(self, patient: Whereabouts) -> KnownFacts:
        """Join these records' facts to the store's, which may come from earlier or from later records."""
        known = self.memory.known.get(patient.patient_id)
        if known and known.facts != patient.facts:
            return known.with_news(patient.facts)
        return KnownFacts(patient.facts)

    def _entry(self, patient: Whereabouts) -> Entry | None:
        """Return the entry of a patient at home, or None if the list has nothing to say of them."""
        id = patient.patient_id
        case = self.memory.case_of(id, patient.stay)
        tasks = case.open_tasks(self.days)
        state = self._state(patient, case, tasks)
        if state is None:
            return None
        is_offered = has_a_promise(tasks) or self._is_offered(id, case)
        return Entry(patient, case, tasks, state, self.memory.holders.get(id), is_offered, self.days)

    def _state(self, patient: Whereabouts, case: Case, tasks: list[Task]) -> State | None:
        """A call that was promised is kept, even if the patient is no longer eligible or in the model's cohort."""
        is_promised = has_a_promise(tasks)
        is_eligible = is_promised or patient.patient_id not in self.worklist.ineligible
        if patient.ed_visit == self.days.day:
            is_followed = bool(tasks) or case.stay.discharge >= self.days.since
            return "in_ed" if is_eligible and is_followed else None
        if not tasks:
            answers = case.answers
            return "done" if answers and answers[-1].outcome != "call_back" else None
        if is_promised or (is_eligible and self._is_in_the_cohort(patient, case)):
            return "due" if any(self.days.has_come(task) for task in tasks) else "later"
        return None

    def _is_in_the_cohort(self, patient: Whereabouts, case: Case) -> bool:
        """A stay may leave the model's cohort once it is coded. One beyond the model's reach only lacks a score."""
        return patient.rank is not None or (self.days.day - case.stay.discharge).days > self._reach

    @cached_property
    def _reach(self) -> int:
        return reach_of(self.worklist.scores.saved)

    def _is_offered(self, patient_id: str, case: Case) -> bool:
        """In a trial only the listed arm is offered, and those whose calls began before the trial did."""
        trial, assignment = self.memory.trial, self.memory.arms.get(patient_id)
        if trial is None or self.days.day < trial.started:
            return not self._is_held_out(patient_id)
        if assignment:
            return assignment.arm == "listed" and assignment.day <= self.days.day
        return any(call.as_of < trial.started for call in case.calls)

    def _is_held_out(self, patient_id: str) -> bool:
        return patient_id in self.memory.arms and self.memory.arms[patient_id].arm == "held_out"
