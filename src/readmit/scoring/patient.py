"""One patient, as of a day: all that their page shows."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.codes.titles import KINDS, title
from readmit.core.arrays import Array
from readmit.core.log import Log
from readmit.core.records import ABOVE_LIMIT, BELOW_LIMIT, PRINCIPAL_DIAGNOSIS, Records
from readmit.features.lab_tests import with_tests
from readmit.features.spec import LabTest
from readmit.scoring.reasons.findings import RECENT_DAYS, as_result
from readmit.scoring.worklist import Why, Worklist, build_worklist, reach_of

CURVE_POINTS, RESULTS_SHOWN, MEDICINE_DAYS = 61, 4, 90


@dataclass(frozen=True)
class Outlook:
    """Days and risks count from today, given the days already spent at home, for this patient and the average alike.

    Attributes:
        reach: How many days ahead the model sees. `asked_risk` is None if the `asked` day is beyond that.
        days: The points of `curve` and `usual_curve`.
    """

    days_home: int
    horizon: float
    risk: float
    change: float | None
    usual: float
    reach: float
    asked: float
    asked_risk: float | None
    why: Why
    days: Array
    curve: Array
    usual_curve: Array


class Stay(NamedTuple):
    admit: date
    discharge: date | None
    disposition: str | None
    site: str | None
    diagnosis: str | None


@dataclass(frozen=True)
class Patient:
    """Only a patient who is alive and out of hospital has an `outlook`. Everything is listed from the newest back.

    Attributes:
        age: In completed years.
        medicines: Those of the last `MEDICINE_DAYS`, each with its latest day.
        history: The titles of each day's events, from as long before the last stay as a reason can reach.
        event_days: The day and the system of every event.
        results: Each test's last few days and results.
    """

    id: str
    as_of: date
    age: int | None
    stays: list[Stay]
    medicines: list[tuple[str, date]]
    history: list[tuple[date, list[str]]]
    event_days: list[tuple[date, str]]
    results: list[tuple[LabTest, list[tuple[date, str]]]]
    outlook: Outlook | None


def find_patient(worklist: Worklist, records: Records, patient_id: str, asked: float | None = None) -> Patient | None:
    """Finds a patient in the records, whether or not they are on the list. `asked` is a number of days ahead."""
    theirs = replace(records, log=Log()).only(pl.Series([patient_id]))
    if patient_id not in worklist.ranks:
        if theirs.known_on(worklist.as_of).admissions.is_empty():
            return None
        worklist = _alone(worklist, theirs)
    cohort, titles, as_of = worklist.scores.cohort, worklist.scores.titles, worklist.as_of
    assert cohort
    known = theirs.known_on(as_of)
    columns = pl.col("admit", "discharge").dt.date(), "disposition", "site", PRINCIPAL_DIAGNOSIS
    stays = [
        Stay(admit, discharge, went, records.as_written("site", site), code and title(code, titles))
        for admit, discharge, went, site, code in cohort.stays.filter(patient_id=patient_id).select(*columns).rows()
    ]
    events = [] if known.events is None else known.events.select("date", "system", "code").collect().rows()
    rank = worklist.ranks.get(patient_id)
    stays.sort(key=lambda stay: stay.admit, reverse=True)
    return Patient(
        patient_id,
        as_of,
        _age(known, as_of),
        stays,
        _medicines(events, titles, as_of),
        _history(events, titles, stays),
        [(day, system) for day, system, _ in events],
        _results(known, worklist.scores.saved.spec.definitions.tests),
        _outlook(worklist, rank, asked) if rank and worklist.whereabouts([patient_id])[patient_id].stay else None,
    )


def _alone(worklist: Worklist, theirs: Records) -> Worklist:
    """A list of this one patient, however long ago they left."""
    saved = worklist.scores.saved
    accepted = [change.name for change in worklist.scores.feed_changes]
    return build_worklist(saved, theirs, reach_of(saved), worklist.as_of, accepted)


def _age(known: Records, day: date) -> int | None:
    """The age from the date of birth, or else as the latest stay that has one gives it."""
    for born in known.patients["birth_date"].drop_nulls():
        return day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    ages = known.admissions.sort("admit")["age"].drop_nulls()
    return int(ages[-1]) if len(ages) else None


def _medicines(events: list[tuple[date, str, str]], titles: dict[str, str], day: date) -> list[tuple[str, date]]:
    latest: dict[str, date] = {}
    for when, system, code in sorted(events, reverse=True):
        if (system == "drug" or KINDS.get(system) == "Medicine") and (day - when).days <= MEDICINE_DAYS:
            latest.setdefault(title(f"{system}:{code}", titles), when)
    return list(latest.items())


def _history(
    events: list[tuple[date, str, str]], titles: dict[str, str], stays: list[Stay]
) -> list[tuple[date, list[str]]]:
    since = stays[0].admit - timedelta(RECENT_DAYS)
    of_admission = {stay.admit - timedelta(days) for stay in stays for days in (0, 1)}
    by_day: dict[date, set[str]] = {}
    for day, system, code in events:
        if day >= since:
            was_admitted = (system, code) == ("visit", "ED") and day in of_admission
            words = title(f"{system}:{code}", titles)
            by_day.setdefault(day, set()).add(f"{words}, then admitted" if was_admitted else words)
    return [(day, sorted(by_day[day])) for day in sorted(by_day, reverse=True)]


def _results(known: Records, tests: tuple[LabTest, ...]) -> list[tuple[LabTest, list[tuple[date, str]]]]:
    if known.measurements is None or not tests:
        return []
    rows = with_tests(known.measurements.collect(), tests).sort(
        "test", "date", "minute", "value", descending=[False, True, True, True]
    )
    by_test: dict[int, list[tuple[date, str]]] = {}
    for test, day, value, word in rows["test", "date", "value", "word"].rows():
        limit = {BELOW_LIMIT: "<", ABOVE_LIMIT: ">"}.get(word, "")
        by_test.setdefault(test, []).append((day, word if value is None else limit + as_result(value)))
    return [(tests[test], results[:RESULTS_SHOWN]) for test, results in by_test.items()]


def _outlook(worklist: Worklist, rank: int, asked: float | None) -> Outlook:
    row, days_home, risk, change = worklist.table["row", "days_home", "risk", "change"].row(rank - 1)
    theirs, usual = worklist.scores.curves[row], worklist.scores.saved.typical_curve.given_home(days_home)
    horizon, reach = worklist.horizon, min(theirs.times[-1], usual.times[-1]) - days_home
    asked = 3 * horizon if asked is None else asked
    days = np.linspace(0, min(reach, max(6 * horizon, asked if asked <= reach else 0)), CURVE_POINTS)
    return Outlook(
        days_home,
        horizon,
        risk,
        change,
        usual.risk(days_home + horizon)[0],
        reach,
        asked,
        theirs.risk(asked)[0] if asked <= reach else None,
        worklist.why([rank])[0],
        days,
        theirs.risk(days)[0],
        usual.risk(days_home + days)[0],
    )
