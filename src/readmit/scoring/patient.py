"""One patient, as of a day: all that their page shows."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl

from readmit.codes.titles import title
from readmit.core.arrays import Array
from readmit.core.log import Log
from readmit.core.records import Records
from readmit.scoring.worklist import Why, Worklist, build_worklist

MOST_DAYS_SHOWN = 60
CURVE_POINTS = 181


@dataclass(frozen=True)
class Outlook:
    """Days and risks count from today, given the days already spent at home, for this patient and the average alike.

    Attributes:
        reach: How many days ahead the model sees. `asked_risk` is None if the `asked` day is beyond that.
        median: The days until a return is as likely as not, or NaN.
        days: The points of `curve` and `usual_curve`.
    """

    discharge: date
    days_home: int
    horizon: float
    risk: float
    change: float | None
    usual: float
    reach: float
    asked: float
    asked_risk: float | None
    median: float
    why: Why
    days: Array
    curve: Array
    usual_curve: Array


@dataclass(frozen=True)
class Patient:
    """`history` has the latest days with coded events, and their titles. Only a patient at home has an `outlook`."""

    id: str
    as_of: date
    died: date | None
    stays: pl.DataFrame
    events: pl.DataFrame
    history: list[tuple[date, list[str]]]
    outlook: Outlook | None


def find_patient(worklist: Worklist, records: Records, patient_id: str, asked: float | None = None) -> Patient | None:
    """From the records of this worklist, whether or not the patient is on it. `asked` is a number of days ahead."""
    saved, as_of = worklist.scores.saved, worklist.as_of
    theirs = replace(records, log=Log()).only(pl.Series([patient_id]))
    known = theirs.known_on(as_of)
    if known.admissions.is_empty():
        return None
    reach = max(int(saved.typical_curve.times[-1] - saved.horizon), 0)
    accepted = [change.name for change in worklist.scores.feed_changes]
    alone = build_worklist(saved, theirs, reach, as_of, accepted)
    assert alone.scores.cohort
    deaths = [*alone.scores.cohort.episodes["_died"].drop_nulls(), *theirs.patients["death_date"].drop_nulls()]

    def in_words(system: str, code: str) -> pl.Expr:
        return pl.format("{}:{}", system, code).map_elements(lambda name: title(name, alone.scores.titles), pl.String)

    stays = alone.scores.cohort.stays.sort("admit", descending=True).select(
        pl.col("admit", "discharge").dt.date(),
        "disposition",
        "site",
        diagnosis=in_words("diagnosis_system", "diagnosis"),
    )
    events = pl.DataFrame(schema={"date": pl.Date, "system": pl.String, "code": pl.String})
    if known.events is not None:
        events = known.events.select("date", pl.col("system", "code").cast(pl.String)).collect()
    latest = events.filter(pl.col("date").rank("dense", descending=True) <= MOST_DAYS_SHOWN)
    titles = (
        latest.select("date", words=in_words("system", "code")).unique().sort("date", "words", descending=[True, False])
    )
    history = titles.group_by("date", maintain_order=True).agg("words").rows()
    outlook = _outlook(alone, asked) if alone.table.height and not deaths else None
    return Patient(patient_id, as_of, min(deaths, default=None), stays, events, history, outlook)


def _outlook(alone: Worklist, asked: float | None) -> Outlook:
    discharge, days_home, risk, change = alone.table["discharge", "days_home", "risk", "change"].row(0)
    ahead, usual = alone.scores.ahead(alone.as_of), alone.scores.saved.typical_curve.given_home(days_home)
    reach = min(ahead.reach[0], usual.times[-1] - days_home)
    asked = 3 * alone.horizon if asked is None else asked
    days = np.linspace(0, min(reach, max(6 * alone.horizon, asked if asked <= reach else 0)), CURVE_POINTS)
    theirs = ahead.curves([asked, reach])
    return Outlook(
        discharge,
        days_home,
        alone.horizon,
        risk,
        change,
        usual.risk(days_home + alone.horizon)[0],
        reach,
        asked,
        theirs.risk(asked)[0] if asked <= reach else None,
        theirs.median()[0],
        alone.why([1])[0],
        days,
        theirs.risk(days)[0],
        usual.risk(days_home + days)[0],
    )
