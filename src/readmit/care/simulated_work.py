"""Some weeks of a care team's work on simulated records, so that the demo's pages have something to show."""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime, time, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from readmit.care import calls, programme
from readmit.care.call_list import Entry
from readmit.care.calls import REACHED, CallForm
from readmit.care.programme import ScoredDay
from readmit.care.store import Store
from readmit.care.store.opening import stores_folder
from readmit.care.users import has_had_users
from readmit.cohort.follow_up import last_day
from readmit.core.records import DISCHARGE, Records
from readmit.ingest.parsing.urls import SQLITE
from readmit.ingest.source import Source
from readmit.scoring.saved import SavedModel

SETTINGS = {"contact_days": 2, "holidays": "US", "checklist": ["Has every medicine", "Has an appointment"]}
TABLES = ("admissions", "patients", "events", "measurements", "weather")
WEEKS, CALLS_A_DAY, DAYS_LEFT_TO_DO = 4, 6, 2
SILENT_WEEKS = 15
NURSES = ("demo-nurse-1", "demo-nurse-2")
CHANCES = {"reached": 0.55, "caregiver": 0.1, "no_answer": 0.27, "wrong_number": 0.04, "declined": 0.04}


@contextmanager
def demo_store(run: Path) -> Iterator[Store]:
    """Open the store of a demo's folder. It is started anew, unless a person has used it."""
    name = hashlib.sha256(bytes(run.resolve())).hexdigest()[:12]
    file = stores_folder() / "demo" / f"{name}.sqlite"
    url = SQLITE + file.as_posix()
    if file.exists():
        with closing(Store(url)) as store, store.using() as connection:
            is_used = has_had_users(connection) or any(each.user not in NURSES for each in calls.every_call(connection))
        if not is_used:
            file.unlink()
    with closing(Store(url)) as store:
        store.require_kind_of_records(simulated=True)
        yield store


def simulate_work(saved: SavedModel, source: Source, records: Records, store: Store) -> None:
    """Record some lists without calls, and then a list and its calls for each weekday.

    The calls change nobody's outcome. Those of the last days are left for the user.
    """
    random, end = np.random.default_rng(0), last_day(records)
    start = end - timedelta(weeks=WEEKS)
    silent_days = [start - timedelta(weeks=weeks) for weeks in range(SILENT_WEEKS, 0, -3)]
    earliest = silent_days[0] - timedelta(source.study.worklist.within_days)
    recent = records.admissions.filter(DISCHARGE.is_between(earliest, end))
    theirs = records.only(recent["patient_id"])  # These are all that the lists need, and far quicker to score.
    accept_any_feed = {"feed": {"accept": [f"{table}.*" for table in TABLES]}}
    lenient = replace(source, study=source.study.with_settings(accept_any_feed))
    for day in silent_days:
        programme.record(programme.draft(saved, lenient, theirs, store, day), store)
    for day in pl.date_range(start, end - timedelta(DAYS_LEFT_TO_DO), eager=True):
        if day.weekday() < 5:
            scored = programme.draft(saved, lenient, theirs, store, day)
            programme.record(scored, store)
            _make_calls(scored, store, random)


def _make_calls(scored: ScoredDay, store: Store, random: np.random.Generator) -> None:
    """Record a day's calls, beginning with the patients whose deadline has yet to pass."""
    day = scored.days.day
    with store.using() as connection:
        due = programme.call_list(scored, connection).due
    due = sorted(due, key=lambda entry: not (entry.contact_by and entry.contact_by >= day))
    for number, entry in enumerate(due[:CALLS_A_DAY]):
        patient, model_id = entry.patient, scored.worklist.scores.saved.id
        as_listed = calls.AsListed(day, entry.case.stay.discharge, patient.risk, patient.site, model_id)
        nurse, when = NURSES[number % len(NURSES)], datetime.combine(day, time(12 + number))
        calls.record_call(store, nurse, entry.id, _random_form(scored, entry, random), as_listed, when)


def _random_form(scored: ScoredDay, entry: Entry, random: np.random.Generator) -> CallForm:
    day = scored.days.day
    outcome = str(random.choice(list(CHANCES), p=list(CHANCES.values())))
    form = CallForm(outcome, call_back_on="", note="", form_id=f"demo-{day}-{entry.id}", today=day)
    if outcome not in REACHED:
        return form
    needs_clinician = random.random() < 0.05
    return form._replace(
        note="Short of breath on the stairs, and has gained weight." if needs_clinician else "",
        visit_on=str(day + timedelta(int(random.integers(2, 12)))),
        checklist={item: random.random() < 0.8 for item in scored.study.worklist.checklist},
        needs_clinician=needs_clinician,
    )
