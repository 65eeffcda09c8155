"""Changes in how much the tables hold, and over what time. Each is given as its name and a sentence."""

from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
import polars as pl
from scipy import special

from readmit.core.arrays import Array
from readmit.scoring.feed.extract import ADMISSIONS, AGE_EDGES, EVENTS, LATE_CODING_DAYS, Extract
from readmit.scoring.feed.profile import FeedProfile, log_entries_in_the_year, without_events
from readmit.scoring.saved import SavedModel

Changes = Iterator[tuple[str, str]]

LEAST_PATIENTS, LEAST_EXPECTED, CHANCE = 20, 12, 1e-6
NEARLY_NONE = 0.1
"""Under this share of what is expected, something is missing, whatever the mix of patients."""

SHORTER_HISTORY, LOWER_VOLUME, FEWER_ROWS = 0.04, 0.7, 0.95
LATEST_DAYS, SITE_SILENCE_DAYS = 30, (15, 90)
STALE_DAYS, QUIET_DAYS, NO_PROFILE_DAYS = 3, 10, 60
CODED_LATE = {
    f"{EVENTS}.{system}" for system in ("icd9", "icd10", "icd9proc", "icd10pcs", "cci", "diagnosis", "procedure")
}
WINDOWS = ("in the month before", "in the year before", "from over a year before")


def changes(saved: SavedModel, extract: Extract, same_mix: bool, day: date | None) -> Changes:
    for_a_day = day is not None
    profile, uses_events = saved.feed, EVENTS in saved.needs and extract.records.events is not None
    tests = []
    if extract.real_dates:
        tests += [_ends_early(profile, extract, uses_events), _stays_end_early(profile, extract) if for_a_day else ()]
    if day and extract.real_dates:
        tests += [_is_stale(extract, day), _a_site_has_stopped(extract)]
    if profile and extract.real_dates:
        tests += [_starts_late(profile, extract), _deaths_are_missing(profile, extract) if for_a_day else ()]
        tests += [_past_has_shrunk(profile, extract, for_a_day) if same_mix else ()]
    if profile:
        tests += [_thin_histories(profile, extract, same_mix), _patients_are_missing(profile, extract)]
    return ((name, text) for test in tests for name, text in test if uses_events or not name.startswith(EVENTS))


def _starts_late(profile: FeedProfile, extract: Extract) -> Changes:
    """Less history than training's discharges had at this date or, if it is later than theirs, at their last."""
    assert profile.last_month
    for stream, calendar in profile.calendars.items():
        depth = min(extract.today, profile.last_month) - calendar.first_month
        if stream == EVENTS or (span := extract.span(stream, extract.today)) is None:
            continue
        gap = span[0] - (extract.today - depth)
        if gap > SHORTER_HISTORY * depth + timedelta(31) and _is_cut(extract, stream, span[0], -gap):
            have = (extract.today - span[0]).days
            yield stream, f"The {_words(stream)} go back {have:,} days, where training's went back {depth.days:,}."


def _ends_early(profile: FeedProfile | None, extract: Extract, uses_events: bool) -> Changes:
    coded_late = {EVENTS, *CODED_LATE, *(f"{EVENTS}.{system}" for system in extract.spec.coding.systems)}

    def days_allowed(stream: str) -> int:
        return LATE_CODING_DAYS if stream in coded_late else QUIET_DAYS

    allowed = {EVENTS: NO_PROFILE_DAYS}
    if profile:
        allowed |= {
            name: each.lag_days + days_allowed(name) for name, each in profile.calendars.items() if name != ADMISSIONS
        }
    for stream, days in allowed.items() if uses_events else ():
        span = extract.span(stream, extract.today)
        if span and (gap := extract.today - span[1]).days > days and _is_cut(extract, stream, span[1], gap):
            yield stream, f"The {_words(stream)} stop {gap.days:,} days before the stays do."
    if uses_events and not profile and EVENTS not in extract.daily and len(extract.sample) >= LEAST_PATIENTS:
        yield EVENTS, "The table of events is empty."


def _stays_end_early(profile: FeedProfile | None, extract: Extract) -> Changes:
    days, in_training = extract.days_beyond_the_stays(), profile.days_beyond_the_stays if profile else 0
    if days > in_training + QUIET_DAYS and _is_cut(extract, ADMISSIONS, extract.today, timedelta(days)):
        yield (
            ADMISSIONS,
            f"The admissions stop {days:,} days before the other tables do, so the latest stays are missing.",
        )


def _is_stale(extract: Extract, day: date) -> Changes:
    """Everybody would pass for being still at home."""
    gap = day - extract.today
    if gap.days > STALE_DAYS and _is_cut(extract, ADMISSIONS, extract.today, gap):
        yield ADMISSIONS, f"The admissions stop {gap.days:,} days before {day}, so returns since then are not known."


def _a_site_has_stopped(extract: Extract) -> Changes:
    """For longer than a holiday. One that closed months ago is no news."""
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
        yield (
            f"{ADMISSIONS}.site",
            "One site's admissions stopped weeks before the others', so its patients are missing.",
        )


def _is_cut(extract: Extract, stream: str, edge: date, gap: timedelta) -> bool:
    """Whether a stream breaks off at that day, as against thinning out.

    It does if the `gap` beyond the edge has nearly no rows, while as long a time inside it has those of many patients.
    The gap is negative where the edge is the stream's beginning.
    """
    day, rows = pl.col("date"), extract.dated(stream)
    inside = rows.filter(day.is_between(min(edge, edge - gap), max(edge, edge - gap)))
    beyond = rows.filter(day.is_between(min(edge, edge + gap), max(edge, edge + gap), closed="none"))
    rows_inside, patients = inside.select(pl.len(), pl.col("patient_id").n_unique()).collect().row(0)
    return patients >= LEAST_PATIENTS and beyond.select(pl.len()).collect().item() < NEARLY_NONE * rows_inside


def _past_has_shrunk(profile: FeedProfile, extract: Extract, for_a_day: bool) -> Changes:
    """If one stream matches training's month by month, these are the same records, and so no other may have less."""
    assert profile.last_month
    settled_before, kept, same_records = min(extract.today, profile.last_month) - timedelta(90), {}, False
    for stream, calendar in profile.calendars.items():
        if stream == EVENTS or (span := extract.span(stream, extract.today)) is None:
            continue
        rows = dict(extract.daily[stream].group_by(pl.col("date").dt.month_start()).agg(pl.col("rows").sum()).rows())
        months = [month for month in calendar.monthly_rows if span[0] < month < settled_before]
        then, now = np.array([[calendar.monthly_rows[month], rows.get(month, 0)] for month in months]).reshape(-1, 2).T
        if then.sum() >= 500:
            kept[stream] = now.sum() / then.sum()
            same_records |= np.abs(now - then).sum() <= 0.01 * then.sum()
    for stream, share in kept.items():
        # Fewer admissions may just be fewer patients, whose risks are right. Only a day's list needs them all.
        if same_records and share < FEWER_ROWS and (for_a_day or stream != ADMISSIONS):
            yield (
                stream,
                f"The {_words(stream)} have only {share:.0%} of the rows that training had for the same months.",
            )


def _thin_histories(profile: FeedProfile, extract: Extract, same_mix: bool) -> Changes:
    streams = list(dict.fromkeys([ADMISSIONS, *profile.volumes]))
    entries = extract.entries(streams, profile.tokens)
    for stream in profile.volumes:
        theirs = entries[:, streams.index(stream)]
        yield from _empty_windows(profile, extract, stream, theirs)
        yield from _lately_without_a_past(extract, stream, theirs)
        if same_mix:
            yield from _fewer_entries(profile, extract, stream, theirs)
    empty = without_events(entries[extract.coded_by_now], streams)
    # Where many had none in training, that share moves with the mix of patients, so it must double.
    rise = min(max(0.04, profile.without_events), 0.5) if same_mix else 0.5
    if len(streams) > 1 and _is_more_common(empty, profile.without_events, by=rise):
        then = f"In training, {profile.without_events:.0%} had none."
        yield EVENTS, f"{empty.mean():.0%} of recent discharges have no events. {then}"


def _empty_windows(profile: FeedProfile, extract: Extract, stream: str, entries: Array) -> Changes:
    """`entries` is shaped (recent discharges, windows of their history)."""
    depth = _days_of_history(profile, extract, stream)
    for window, (begins, share) in enumerate(zip((0, *AGE_EDGES), profile.volumes[stream].shares, strict=True)):
        has_any = entries[extract.coded_by_now if window == 0 else slice(None), window] > 0
        expected = share * len(has_any)
        if depth > 2 * begins + 30 and expected >= LEAST_EXPECTED and has_any.sum() < NEARLY_NONE * expected:
            now = f"Hardly any recent discharge has {_words(stream)} that the model knows {WINDOWS[window]} it"
            yield stream, f"{now}, where {share:.0%} had in training.{_new_systems(profile, extract, stream)}"


def _lately_without_a_past(extract: Extract, stream: str, entries: Array) -> Changes:
    """As when ids are spelt anew from some day on, and so no longer find their patients' earlier rows."""
    has_a_past, is_latest = entries[:, 1:].sum(axis=1) > 0, extract.days_ago <= LATEST_DAYS
    if extract.real_dates and (~is_latest).sum() >= LEAST_PATIENTS:
        expected = has_a_past[~is_latest].mean() * is_latest.sum()
        if expected >= LEAST_EXPECTED and has_a_past[is_latest].sum() < NEARLY_NONE * expected:
            yield stream, f"Hardly anybody discharged lately has earlier {_words(stream)}, so the ids may have changed."


def _fewer_entries(profile: FeedProfile, extract: Extract, stream: str, entries: Array) -> Changes:
    logs = log_entries_in_the_year(entries[extract.coded_by_now])
    if _days_of_history(profile, extract, stream) >= 2 * AGE_EDGES[-1] and len(logs) >= LEAST_PATIENTS:
        shortfall, standard_error = profile.volumes[stream].mean_log - logs.mean(), logs.std() / np.sqrt(len(logs))
        if shortfall > max(-np.log(LOWER_VOLUME), 5 * standard_error):
            yield stream, f"Recent discharges have about {np.exp(-shortfall):.0%} of training's {_words(stream)} each."


def _days_of_history(profile: FeedProfile, extract: Extract, stream: str) -> float:
    """What training's own discharges had at this date. From its last month on, every window counts."""
    if profile.last_month is None or extract.today >= profile.last_month:
        return np.inf
    return (extract.today - profile.calendars[stream].first_month).days if stream in profile.calendars else 0


def _new_systems(profile: FeedProfile, extract: Extract, stream: str) -> str:
    has_new = stream != ADMISSIONS and extract.daily.keys() - {ADMISSIONS, EVENTS, *profile.calendars, *profile.volumes}
    return " The events have a system that training's had not, so it may have been renamed." if has_new else ""


def _patients_are_missing(profile: FeedProfile, extract: Extract) -> Changes:
    unlisted = extract.without_person()
    if _is_more_common(unlisted, profile.without_person, by=0.04):
        yield (
            "patients",
            (
                f"Of recent discharges, {unlisted.mean():.0%} have no row in patients, against "
                f"{profile.without_person:.0%} in training."
            ),
        )


def _deaths_are_missing(profile: FeedProfile, extract: Extract) -> Changes:
    deaths, years = extract.deaths_at_home()
    expected = profile.deaths_a_year * years
    if expected >= LEAST_EXPECTED and deaths < NEARLY_NONE * expected:
        yield (
            "patients.death_date",
            (
                f"Hardly anybody discharged in the past year has a date of death, where about {expected:,.0f} would by "
                "training's rate. Patients who have died would be listed."
            ),
        )


def _is_more_common(member: Array, usual_share: float, by: float) -> bool:
    """Whether these rows are more than their usual share, by so much and beyond chance."""
    count, share = int(member.sum()), max(usual_share, 0.005)
    if len(member) < LEAST_PATIENTS or count < (usual_share + by) * len(member):
        return False
    return bool(special.bdtrc(count - 1, len(member), share) < CHANCE)


def _words(stream: str) -> str:
    table, _, system = stream.partition(".")
    return f"{system} events" if system else table
