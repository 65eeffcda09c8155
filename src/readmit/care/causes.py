"""The tasks that a day's records open. A promise is opened by the call that makes it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime

import numpy as np
import polars as pl
import sqlalchemy as sql

from readmit.care.calls import Call
from readmit.care.memory import Case, Memory
from readmit.care.store import scores
from readmit.care.tasks import Days, Task, has_a_promise
from readmit.codes.arranged_care import is_arranged
from readmit.cohort import Cohort
from readmit.core.log import Log
from readmit.core.records import Records
from readmit.scoring.score import score_discharges
from readmit.scoring.whereabouts import Whereabouts
from readmit.scoring.worklist import Worklist

SHARP_POINTS, SHARP_TIMES = 0.05, 1.3
"""A risk has risen sharply if it is this much higher than at the call, and also so many times as high."""


def tasks_for_discharges_and_visits(worklist: Worklist, memory: Memory, days: Days, follows_a_list: bool) -> list[Task]:
    """Return a task for each recent discharge, and each ED visit, that has none yet.

    If these records follow those of a list, an ED visit that is first seen now is news, however late it comes, and only
    a new call closes its task. Otherwise the team may have known of it, so any call on a day after the visit does.
    """
    new = []
    for patient, case in _cases(worklist, memory, days):
        discharge = case.stay.discharge
        if discharge >= days.since and not any(task.cause == "discharge" for task in case.tasks):
            new.append(Task(patient.patient_id, "discharge", discharge, discharge, patient.site, opened=days.day))
        if patient.ed_visit and _is_a_new_visit(patient.ed_visit, case, days):
            after = _time_of_last_call(case) if follows_a_list else None
            new.append(Task(patient.patient_id, "ed_visit", patient.ed_visit, discharge, patient.site, days.day, after))
    return [task for task in new if not days.has_expired(task)]


def tasks_for_sharp_rises(
    connection: sql.Connection, worklist: Worklist, records: Records, memory: Memory, days: Days
) -> list[Task]:
    """Return a task for each patient whose risk has risen sharply since they were last spoken to.

    Both risks are of one model, and the rise is not due to care that the team arranged.
    """
    possible: dict[str, Task] = {}
    last_answers: dict[str, Call] = {}
    risks_now: dict[str, float | None] = {}
    for patient, case in _cases(worklist, memory, days):
        if _is_followed(case, days.day, days) and _could_rise(patient, case, memory, days):
            id, after = patient.patient_id, _time_of_last_call(case)
            possible[id] = Task(id, "rise", days.day, case.stay.discharge, patient.site, days.day, after)
            last_answers[id], risks_now[id] = case.answers[-1], patient.risk

    risks_then = _risks_at_the_calls(connection, worklist.scores.saved.id, last_answers)
    risen = [id for id in possible if _is_sharp(risks_then.get(id), risks_now[id])]
    if risen and worklist.is_updated:
        called_on = {id: min(last_answers[id].as_of, days.day) for id in risen}
        without_care = risks_without_arranged_care(worklist, records, called_on)
        # The risk at the call may have been raised by such care too, or have lacked rows that came late.
        risen = [id for id, (then, now) in without_care.items() if _is_sharp(min(then, risks_then[id]), now)]
    return [possible[id] for id in risen]


def _risks_at_the_calls(connection: sql.Connection, model_id: str, calls: dict[str, Call]) -> dict[str, float]:
    """Return each patient's risk by this model: the one that the call recorded, or else its first score since."""
    risks = {id: call.risk for id, call in calls.items() if call.risk is not None and _is_from(model_id, call)}
    others = {id: call.as_of for id, call in calls.items() if id not in risks}
    return risks | scores.first_risks(connection, model_id, others)


def _cases(worklist: Worklist, memory: Memory, days: Days) -> Iterator[tuple[Whereabouts, Case]]:
    """Yield each patient on the list, with their case. One who is in the ED may have no rank today."""
    ids = sorted({*worklist.ranks, *worklist.in_ed, *memory.tasks})
    for id, patient in worklist.whereabouts(ids).items():
        if patient.stay and (patient.rank or patient.ed_visit == days.day):
            yield patient, memory.case_of(id, patient.stay)


def _is_followed(case: Case, day: date, days: Days) -> bool:
    """Say whether news of that day counts: the discharge was recent then, or a call is promised."""
    was_recent = day - case.stay.discharge <= days.day - days.since
    return was_recent or has_a_promise(case.open_tasks(days))


def _is_a_new_visit(visit: date, case: Case, days: Days) -> bool:
    is_known = any(task.cause == "ed_visit" and task.day >= visit for task in case.tasks)
    return not is_known and _is_followed(case, visit, days)


def _could_rise(patient: Whereabouts, case: Case, memory: Memory, days: Days) -> bool:
    """Say whether a rise in this patient's risk would open a task."""
    if not case.answers or case.has_declined:
        return False
    if any(days.has_come(task) for task in case.open_tasks(days)):  # They are due anyway.
        return False
    known = memory.known.get(patient.patient_id)
    if known and known.is_in_doubt:  # Their risk may rest on a file that was cut short.
        return False
    last_answer = case.answers[-1].time
    return not any(task.cause == "rise" and task.after and task.after >= last_answer for task in case.tasks)


def _is_from(model_id: str, call: Call) -> bool:
    return call.model_id == model_id


def _is_sharp(then: float | None, now: float | None) -> bool:
    return then is not None and now is not None and now >= max(then + SHARP_POINTS, then * SHARP_TIMES)


def _time_of_last_call(case: Case) -> datetime | None:
    return case.calls[-1].time if case.calls else None


def risks_without_arranged_care(
    worklist: Worklist, records: Records, earlier_days: Mapping[str, date]
) -> dict[str, tuple[float, float]]:
    """For each of these patients on the list: the risk on their earlier day, and on the list's."""
    patient_ids = list(earlier_days)
    assert worklist.scores.cohort
    cohort, is_theirs = worklist.scores.cohort, pl.col("patient_id").is_in(patient_ids)
    cohort = replace(cohort, stays=cohort.stays.filter(is_theirs), episodes=cohort.episodes.filter(is_theirs))
    theirs = replace(records, log=Log()).only(pl.Series(patient_ids)).known_on(worklist.as_of)
    if theirs.events is not None:
        theirs = replace(theirs, events=_without_arranged_care(theirs.events, cohort))
    scores = score_discharges(worklist.scores.saved, theirs, cohort, worklist.as_of)
    days_home = [max((earlier_days[id] - discharge).days, 0) for id, discharge in scores.who.rows()]
    then = scores.saved.model.predict_risk(scores.features.for_models().after(np.array(days_home)))
    risks = zip(then.tolist(), scores.curves.risk(worklist.horizon).tolist(), strict=True)
    return dict(zip(scores.who["patient_id"], risks, strict=True))


def _without_arranged_care(events: pl.LazyFrame, cohort: Cohort) -> pl.LazyFrame:
    """Without the care that was arranged since the discharge."""
    stays = cohort.indexes.lazy().select("patient_id", "admit", "discharge", principal="_code")
    kept = events.join(stays, "patient_id").filter((pl.col("date") <= pl.col("discharge")) | ~is_arranged("patient_id"))
    return kept.select(events.collect_schema().names())
