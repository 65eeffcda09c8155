"""Where each patient is on a list's day, as the records have it."""

from dataclasses import replace
from datetime import date
from typing import NamedTuple

import polars as pl

from readmit.cohort import Cohort
from readmit.cohort.follow_up import last_day
from readmit.cohort.indexes import death_days
from readmit.core.log import Log
from readmit.core.records import ADMIT, DISCHARGE, EVENTS, Records
from readmit.scoring.selection import HAS_NOT_GONE_HOME, OUTLASTS_THE_EPISODE

CURRENT_DAYS = 3
"""Records and lists that are older than this are stale."""


class Facts(NamedTuple):
    """The latest admission and the latest discharge, of any kind of stay. A transferred patient `is_in_hospital`."""

    admitted: date
    discharged: date | None
    is_in_hospital: bool
    died: date | None

    @property
    def is_at_home(self) -> bool:
        return not (self.died or self.is_in_hospital)

    @property
    def latest_day(self) -> date:
        return max(filter(None, (self.admitted, self.discharged, self.died)))


class Stay(NamedTuple):
    """The stay that a patient last came home from."""

    admit: date
    discharge: date

    def ended_on(self, discharge: date) -> bool:
        """Whether an earlier list's discharge was this one, even if its date has since been corrected."""
        return discharge > self.admit or discharge >= self.discharge


class Whereabouts(NamedTuple):
    """Only a patient who is at home has a `stay`, and only one who was scored has a `rank`, `risk` and `change`.

    `ed_visit` is the latest since the discharge.
    """

    patient_id: str
    facts: Facts
    stay: Stay | None
    site: str | None
    disposition: str | None
    encounter_id: str | None
    ed_visit: date | None
    rank: int | None
    risk: float | None
    change: float | None
    not_coded_yet: bool | None

    @classmethod
    def of(cls, row: tuple) -> "Whereabouts":
        """From a row of `Worklist.everybody`, whose columns come in the order of these fields."""
        patient_id, admitted, discharged, is_in_hospital, died, admit, discharge, *rest = row
        facts = Facts(admitted, discharged, is_in_hospital, died)
        return cls(patient_id, facts, Stay(admit, discharge) if facts.is_at_home and discharge else None, *rest)


def whereabouts_on(day: date, cohort: Cohort, records: Records, is_a_replay: bool) -> pl.DataFrame:
    """A row for each patient who has had a stay by that day, with the fields of `Facts`, `Stay` and `Whereabouts`.

    The `cohort` is of that day. If nurses may be working from that day's list now, what the `records` show of later
    deaths and admissions counts too, even an admission that was taken as booked in finding their last day.
    """
    is_of_today = not is_a_replay and 0 <= (records.today - day).days <= CURRENT_DAYS
    is_current = is_of_today or (not is_a_replay and day >= last_day(records))
    patients = _last_stays(cohort)
    for more in (
        _admissions_between(day, records.today if is_of_today else day, records),
        _deaths_by(date.max if is_current else day, cohort, records),
        last_ed_visits(day, records),
    ):
        patients = patients.join(more, on="patient_id", how="left")
    return patients.select(
        "patient_id",
        admitted=pl.coalesce("admitted_later", "admitted"),
        discharged="discharged",
        is_in_hospital=pl.col("is_in_hospital") | pl.col("admitted_later").is_not_null(),
        died="died",
        admit="admit",
        discharge="discharge",
        site=pl.col("site").replace(records.spellings.get("site", {})),
        disposition="disposition",
        encounter_id="encounter_id",
        ed_visit=pl.when(pl.col("ed_visit") > pl.col("discharge")).then("ed_visit"),
    )


def _last_stays(cohort: Cohort) -> pl.DataFrame:
    """Each patient's last stay, and whether they are still in hospital.

    The last episode says so, unless a stay of an excluded kind came with it or after it.
    """
    is_counted = pl.col("_kind").is_null()
    of_the_stay = "site", "disposition", "encounter_id"
    of_any_kind = cohort.stays.group_by("patient_id").agg(
        admitted=ADMIT.max(), discharged=DISCHARGE.max(), last_admit=pl.when(is_counted).then(ADMIT).max()
    )
    episodes = cohort.episodes.select("patient_id", "admit", "discharge", *of_the_stay)
    excluded = cohort.stays.filter(~is_counted).select("patient_id", ADMIT, DISCHARGE, *of_the_stay)
    episodes, excluded = (each.filter(pl.col("patient_id").is_last_distinct()) for each in (episodes, excluded))
    last = pl.concat([episodes, excluded]).unique("patient_id", keep="first")

    other = excluded.select("patient_id", came="admit", left="discharge", is_still_there=HAS_NOT_GONE_HOME)
    is_there = OUTLASTS_THE_EPISODE & pl.col("is_still_there")
    went_home_from_there = (pl.col("left") > pl.col("discharge")) & ~pl.col("is_still_there")
    return (
        of_any_kind.join(last, "patient_id")
        .join(other, "patient_id", "left")
        .with_columns(
            is_in_hospital=is_there.fill_null(False) | (HAS_NOT_GONE_HOME & ~went_home_from_there.fill_null(False)),
            admit=pl.coalesce("last_admit", "admit"),
        )
    )


def _admissions_between(day: date, last: date, records: Records) -> pl.DataFrame:
    later = records.admissions.filter(ADMIT.is_between(day, last, closed="right"))
    return later.group_by("patient_id").agg(admitted_later=ADMIT.max())


def _deaths_by(day: date, cohort: Cohort, records: Records) -> pl.DataFrame:
    deaths = death_days(cohort.stays, replace(records, log=Log()), rules="default")
    return deaths.filter(pl.col("_died") <= day).rename({"_died": "died"})


def last_ed_visits(day: date, records: Records) -> pl.DataFrame:
    """Each patient's `ed_visit`, of those that were known by that day."""
    events = EVENTS.to_frame().lazy() if records.events is None else records.events
    visits = events.filter(pl.max_horizontal("date", "known") <= day, system="visit", code="ED")
    return visits.group_by("patient_id").agg(ed_visit=pl.col("date").max()).collect()
