"""Recording a day's list: who qualifies for the first time, and in a trial who is held out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

import sqlalchemy as sql

from readmit.care import calls, trial
from readmit.care.call_list import CallList, Ranked
from readmit.care.store import Store
from readmit.care.trial import Assignment, Trial
from readmit.core.log import log
from readmit.core.settings import WorklistSettings
from readmit.scoring.worklist import Worklist


def enrol(worklist: Worklist, store: Store, settings: WorklistSettings) -> CallList:
    """The day's list, once the store has it. This is also where the settings start or end a trial."""
    whole, day = CallList(worklist, settings.top), worklist.as_of
    with store.changing() as connection:
        candidates = whole.awaiting_a_call(calls.latest_calls(connection, whole.since))
        running = trial.running_trial(
            connection, settings, day, [each.risk or 0 for each in candidates[: settings.top]]
        )
        top = running.top if running and "top" not in settings.model_fields_set else settings.top
        on_the_list = _fill(connection, running, candidates, top, worklist)
    if running is None:
        return whole
    log.info(
        "A trial has run since %s. It holds out %g%%, and needs %d patients.",
        running.started,
        100 * running.holdout,
        running.size,
    )
    return replace(whole, top=top, in_the_trial=frozenset(on_the_list))


def _fill(
    connection: sql.Connection, running: Trial | None, candidates: Sequence[Ranked], top: int, worklist: Worklist
) -> list[str]:
    """Goes down the ranking until the list is full. A list of a past or a future day enrols nobody in a trial."""
    day, arms = worklist.as_of, trial.assigned(connection, running)
    before_the_trial = trial.assigned(connection, None) if running else {}
    is_current = running is None or max([running.started, *(each.day for each in arms.values())]) <= day <= date.today()
    on_the_list, new = list[str](), []
    for patient in candidates:
        if len(on_the_list) == top:
            break
        id = patient.patient_id
        if is_current and id not in arms and not _was_on_the_list(patient, before_the_trial):
            arms[id] = Assignment(
                id, trial.draw_arm(running), day, patient.discharge, patient.risk or 0, worklist.scores.saved.id
            )
            new.append(arms[id])
        if id not in arms or arms[id].arm == "listed":
            on_the_list.append(id)
    trial.assign(connection, running, new)
    return on_the_list


def _was_on_the_list(patient: Ranked, earlier: Mapping[str, Assignment]) -> bool:
    return patient.patient_id in earlier and patient.is_the_stay_of(earlier[patient.patient_id].discharge)
