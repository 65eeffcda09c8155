"""From a night's records to the list: `draft` checks and scores them, and `record` adds them to the store's memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import polars as pl
import sqlalchemy as sql

from readmit.care import causes, tasks, trial
from readmit.care.call_list import CallList, Entry
from readmit.care.memory import Memory, MemoryCache, recall
from readmit.care.rules import Rules, has_real_dates, latest_rules, note_rules, with_eligibility
from readmit.care.store import Store, StoreError, facts, increase_revision, revision_of, scores
from readmit.care.store.last_list import (
    DAY,
    ExtractSummary,
    LastList,
    find_last_list,
    losses,
    replace_last_list,
    summary_of,
)
from readmit.care.tasks import TASK_LASTS, Days
from readmit.care.trial import Arm, Assignment, Trial
from readmit.cohort.follow_up import last_day
from readmit.core.clock import today
from readmit.core.records import Records
from readmit.core.settings import Study
from readmit.ingest.source import Source
from readmit.scoring.feed.check import is_accepted, stop_unless_accepted
from readmit.scoring.saved import SavedModel
from readmit.scoring.whereabouts import CURRENT_DAYS, last_ed_visits
from readmit.scoring.worklist import Worklist, build_worklist, days_before


@dataclass(frozen=True)
class ScoredDay:
    """A day's records with their scores. The records `end` on that day, or on an earlier one.

    A replay, or a list that was made without the store, says why it is `not_for_calling`. Any other has a `summary` of
    its records, which the store keeps to compare with the next.
    """

    records: Records
    study: Study
    worklist: Worklist
    end: date
    rules: Rules
    summary: ExtractSummary | None = None
    not_for_calling: str = ""
    memory_cache: MemoryCache = field(default_factory=MemoryCache)

    @property
    def days(self) -> Days:
        return _days(self.worklist.as_of, self.study, self.rules)

    @property
    def staleness(self) -> str:
        """A warning if the records are old or end before the list's day, and otherwise an empty text."""
        age = (self.days.today - self.end).days
        if has_real_dates(self.study) and age > CURRENT_DAYS:
            return f"These records are {age:,} days old. Returns and deaths since {self.end} are not known."
        if self.end < self.worklist.as_of:
            return f"The records end on {self.end}. Returns and deaths since then are not known."
        return ""


def draft(
    saved: SavedModel, source: Source, records: Records, store: Store | None, as_of: date | None = None
) -> ScoredDay:
    """Score the records for a day's list. The store is only read.

    Raises `InputError` if the records do not pass the feed check, or cannot follow those of the last list.
    """
    if store is None:
        return _draft_without_a_store(saved, source.study, records, as_of)
    study, end = source.study, last_day(records)
    accept = study.feed.accept
    with store.using() as connection:
        last = find_last_list(connection)
        day = as_of or _day_of_the_list(end, last, accept)
        rules = Rules.of(study.worklist, trial.running_trial(connection))
        earlier_rules = latest_rules(connection)
        days = _days(day, study, rules)
        followed_late = _patients_followed_late(connection, records, days)

    not_for_calling = _why_not_for_calling(as_of, last, max(end, days.today))
    if last and not not_for_calling:
        stop_unless_accepted(list(losses(last, records, source, days.since)), accept)
    if day != end:
        as_of = day
    worklist = build_worklist(
        saved, records, study.worklist.within_days, as_of, accept, followed_late, is_a_replay=bool(not_for_calling)
    )
    is_a_new_rule = earlier_rules is None or earlier_rules.where != rules.where
    worklist = with_eligibility(worklist, records, rules.where, followed_late, is_a_new_rule)
    summary = None if not_for_calling else summary_of(worklist, records, source)
    return ScoredDay(records, study, worklist, min(end, day), rules, summary, not_for_calling)


def record(scored: ScoredDay, store: Store) -> int:
    """Add a day's scores, facts and tasks to the store in one transaction, and return the store's revision.

    This is also where the settings start or end a trial, and where patients are enrolled in it.
    """
    worklist, days, settings = scored.worklist, scored.days, scored.study.worklist
    assert scored.summary, "A list that is not for calling is never recorded."
    with store.changing() as connection:
        last = find_last_list(connection)
        if last and last.day > days.day and not is_accepted(DAY, scored.study.feed.accept):
            raise StoreError(f"Another command has just recorded the list of {last.day}.", "Try again.")
        if Rules.of(settings, trial.running_trial(connection)) != scored.rules:
            raise StoreError("Another command has just started or ended a trial.", "Try again.")
        increase_revision(connection)
        replace_last_list(connection, days.day, scored.summary)
        trial.follow_settings(connection, settings, days.day, scored.rules.where)
        note_rules(connection, days.day, scored.rules)
        scores.record(connection, worklist)
        _remember_facts(connection, worklist, days)
        memory = _open_tasks(connection, scored, follows_a_list=bool(last and last.summary))
        arms = _enrol(connection, CallList(worklist, memory, days), settings.top)
        _record_listings(connection, CallList(worklist, replace(memory, arms=arms), days), settings.top)
        return revision_of(connection)


def call_list(scored: ScoredDay, connection: sql.Connection | None) -> CallList:
    """Return the list as it stands now.

    A day that was not recorded has its tasks worked out here, and is told nothing that the store learnt later.
    """
    worklist, days = scored.worklist, scored.days
    if connection and not scored.not_for_calling:
        return CallList(worklist, scored.memory_cache.recall(connection, days), days)
    days = days._replace(today=min(days.today, days.day))
    memory = recall(connection, days, [*worklist.ranks, *worklist.in_ed]).until(days.day) if connection else Memory()
    opened = causes.tasks_for_discharges_and_visits(worklist, memory, days, follows_a_list=False)
    return CallList(worklist, memory.with_tasks(opened), days)


def _draft_without_a_store(saved: SavedModel, study: Study, records: Records, as_of: date | None) -> ScoredDay:
    rules = Rules.of(study.worklist)
    worklist = build_worklist(saved, records, study.worklist.within_days, as_of, study.feed.accept)
    worklist = with_eligibility(worklist, records, rules.where, (), is_new=True)
    words = "Not for calling: it was made without the store, so it knows of no call, promise or trial."
    return ScoredDay(records, study, worklist, min(last_day(records), worklist.as_of), rules, not_for_calling=words)


def _day_of_the_list(end: date, last: LastList | None, accept: Sequence[str]) -> date:
    """Return the records' last day, or the last list's if that is later: the day goes back only if a person says so."""
    if last is None or is_accepted(DAY, accept):
        return end
    return max(end, last.day)


def _patients_followed_late(connection: sql.Connection, records: Records, days: Days) -> set[str]:
    """Return those to score though their discharge is no longer recent: they have a task, or a visit may open one."""
    with_a_task = recall(connection, days).patients_followed_late(days)
    visits = last_ed_visits(days.day, records).filter(pl.col("ed_visit") >= days.oldest("ed_visit"))
    earliest = days_before(days.since, TASK_LASTS["ed_visit"].days)
    return {*with_a_task, *scores.listed_since(connection, earliest, visits["patient_id"].to_list())}


def _days(day: date, study: Study, rules: Rules) -> Days:
    return Days(day, days_before(day, study.worklist.within_days), today(study.worklist.timezone), rules)


def _why_not_for_calling(as_of: date | None, last: LastList | None, latest_possible: date) -> str:
    if as_of and last and as_of < last.day:
        return f"Not for calling: this is a replay of {as_of}, and the store's latest list is of {last.day}."
    if as_of and as_of > latest_possible:
        return f"Not for calling: {as_of} has yet to come."
    return ""


def _remember_facts(connection: sql.Connection, worklist: Worklist, days: Days) -> None:
    """Keep the deaths and admissions that these records show, for every patient whom the list could come to name."""
    ids = {
        *worklist.recent_or_away(),
        *facts.away_or_lately_discharged(connection, days.since),
        *(task.patient_id for task in tasks.recent_tasks(connection, days)),
    }
    facts.remember(connection, {id: patient.facts for id, patient in worklist.whereabouts(ids).items()})


def _open_tasks(connection: sql.Connection, scored: ScoredDay, follows_a_list: bool) -> Memory:
    """Record the tasks that these records open, and return the store's memory with them."""
    worklist, days = scored.worklist, scored.days
    memory = recall(connection, days, [*worklist.ranks, *worklist.in_ed])
    opened = causes.tasks_for_discharges_and_visits(worklist, memory, days, follows_a_list)
    opened += causes.tasks_for_sharp_rises(connection, worklist, scored.records, memory.with_tasks(opened), days)
    tasks.add(connection, opened)
    return memory.with_tasks(opened)


def _enrol(connection: sql.Connection, listed: CallList, top: int) -> dict[str, Assignment]:
    """Give newly qualified patients an arm, and return every arm. Without a trial, only note who is in the `top`.

    A trial enrols once a day, so that neither a restart nor another model enrols more.
    """
    running, new = listed.memory.trial, []
    if running is None:
        first = listed.due[:top]
        earlier = trial.assigned(connection, None, [entry.id for entry in first])
        newly_listed = [_assignment(listed, entry, "listed") for entry in first if entry.id not in earlier]
        trial.assign(connection, None, newly_listed)
    elif running.last_filled != listed.days.day:
        new = _randomise(listed, running)
        trial.assign(connection, running, new)
        trial.mark_filled(connection, running, listed.days.day)
    return listed.memory.arms | {each.patient_id: each for each in new}


def _randomise(listed: CallList, running: Trial) -> list[Assignment]:
    """Go down the ranking, drawing an arm for each new patient, until the trial's number of calls are offered.

    A patient in a facility or a hospice gets an arm, but takes up no call.
    """
    new, calls_offered = [], 0
    for entry in listed.entries:
        if calls_offered == running.top:
            break
        if entry.state != "due":
            continue
        is_offered = entry.is_offered
        if not is_offered and entry.id not in listed.memory.arms:
            arm = trial.draw_arm(running)
            new.append(_assignment(listed, entry, arm))
            is_offered = arm == "listed"
        if is_offered and not entry.in_care:
            calls_offered += 1
    return new


def _assignment(listed: CallList, entry: Entry, arm: Arm) -> Assignment:
    model_id = listed.worklist.scores.saved.id
    return Assignment(entry.id, arm, listed.days.day, entry.case.stay.discharge, entry.patient.risk or 0, model_id)


def _record_listings(connection: sql.Connection, listed: CallList, top: int) -> None:
    """In a trial everybody who is due counts as on top, since it offers patients only as they reach its own top."""
    due = [(entry.id, entry.case.stay.discharge) for entry in listed.due]
    scores.record_listings(connection, listed.days.day, due, on_top=due if listed.memory.trial else due[:top])
