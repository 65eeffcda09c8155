"""Changes in the stays that would put the wrong patients on a day's list."""

from datetime import date, timedelta

import polars as pl
from scipy import special

from readmit.scoring.feed.changes import LEAST_PATIENTS, NEARLY_NONE, Change, Changes, is_more_common, is_nearly_none
from readmit.scoring.feed.extract import QUIET_DAYS, Extract
from readmit.scoring.feed.history import is_cut
from readmit.scoring.feed.profile import FeedProfile
from readmit.scoring.feed.streams import ADMISSIONS, DISCHARGES

STALE_DAYS, SITE_SILENCE_DAYS = 3, (15, 90)
LONG_STAYS, MORE_OVERDUE = 0.05, 0.15
CHANCE_OF_NO_INPATIENTS = 1e-5


def changes(profile: FeedProfile | None, extract: Extract, day: date) -> Changes:
    yield from _stop_before_the_other_tables(profile, extract)
    yield from _are_stale(extract, day)
    yield from _a_site_has_stopped(extract)
    yield from _discharges_are_missing(profile, extract)
    if profile:
        yield from _open_stays_are_missing(profile, extract)
        yield from _deaths_are_missing(profile, extract)


def _stop_before_the_other_tables(profile: FeedProfile | None, extract: Extract) -> Changes:
    days, in_training = extract.days_beyond_the_stays(), profile.days_beyond_the_stays if profile else 0
    if days > in_training + QUIET_DAYS and is_cut(extract, ADMISSIONS, extract.today, timedelta(days)):
        text = f"The admissions stop {days:,} days before the other tables do, so the latest stays are missing."
        yield Change(ADMISSIONS, text)


def _are_stale(extract: Extract, day: date) -> Changes:
    """The stays end days before the list's day, so that everybody would pass for being still at home."""
    gap = day - extract.today
    if gap.days > STALE_DAYS and is_cut(extract, ADMISSIONS, extract.today, gap):
        yield Change(
            ADMISSIONS, f"The admissions stop {gap.days:,} days before {day}, so returns since then are not known."
        )


def _a_site_has_stopped(extract: Extract) -> Changes:
    """A site has had no admission for longer than a holiday. One that closed months ago is no news."""
    stays = extract.records.admissions.select("patient_id", "site", day=pl.col("admit").dt.date())
    last = pl.col("day").max().over("site")
    silence = extract.today - last
    has_stopped = silence.dt.total_days().is_between(*SITE_SILENCE_DAYS)
    just_before = (
        stays.filter(pl.col("day") <= extract.today)
        .drop_nulls("site")
        .filter(has_stopped, pl.col("day") >= last - silence)
    )
    if (just_before.unique(["site", "patient_id"])["site"].value_counts()["count"] >= LEAST_PATIENTS).any():
        text = "One site's admissions stopped weeks before the others', so its patients are missing."
        yield Change(f"{ADMISSIONS}.site", text)


def _discharges_are_missing(profile: FeedProfile | None, extract: Extract) -> Changes:
    """Too many stays are open that should have ended, as when one site's discharges no longer arrive."""
    census, usual = extract.census, max(profile.overdue if profile else 0, LONG_STAYS)
    if not census.is_everybody and is_more_common(census.overdue, usual, by=MORE_OVERDUE):
        text = (
            f"Of the latest stays that should have ended by now, {census.overdue.mean():.0%} have no discharge, so "
            "patients who have gone home would not be listed."
        )
        yield Change(DISCHARGES, text)


def _open_stays_are_missing(profile: FeedProfile, extract: Extract) -> Changes:
    now, usual = extract.census.now, extract.census.usual
    if profile.has_open_stays and now < NEARLY_NONE * usual and special.pdtr(now, usual) < CHANCE_OF_NO_INPATIENTS:
        text = (
            f"The admissions have hardly any open stay, where training's had them and about {usual:,.0f} patients are "
            "usually in hospital. Those who have been readmitted would be listed."
        )
        yield Change(f"{ADMISSIONS}.open_stays", text)


def _deaths_are_missing(profile: FeedProfile, extract: Extract) -> Changes:
    deaths, years = extract.deaths_at_home()
    if is_nearly_none(deaths, expected := profile.deaths_a_year * years):
        text = (
            f"Hardly anybody discharged in the past year has a date of death, where about {expected:,.0f} would by "
            "training's rate. Patients who have died would be listed."
        )
        yield Change("patients.death_date", text)
