"""Changes in how many rows the patients have in each stream."""

import numpy as np

from readmit.core.arrays import Array
from readmit.scoring.feed.changes import LEAST_PATIENTS, ON_EVERY_WARD, Change, Changes, is_more_common, is_nearly_none
from readmit.scoring.feed.extract import AGE_EDGES, SAMPLE_DAYS, Extract
from readmit.scoring.feed.profile import FeedProfile, last_patients_without, log_entries_in_the_year, without_rows
from readmit.scoring.feed.streams import ED_VISITS, EVENTS, PATIENTS, is_a_test, kind_of_visit, table_of, wholes_of

LOWER_VOLUME, LATEST_DAYS = 0.7, 30
LEAST_RISE, RISE_ON_ANY_WARD = 0.04, 0.5
WINDOWS = ("in the month before", "in the year before", "from over a year before")
DAYS_TO_FILL = (*AGE_EDGES, 2 * AGE_EDGES[-1])
"""With less history than this, a window may well be empty."""


def changes(profile: FeedProfile | None, extract: Extract, same_mix: bool) -> Changes:
    if profile is None:
        if extract.streams.daily(EVENTS).is_empty() and len(extract.sample) >= LEAST_PATIENTS:
            yield Change(EVENTS, "The table of events is empty.")
        return
    entries = extract.entries(list(profile.volumes), profile.tokens)
    yield from _last_patients_have_no_rows(profile, extract)
    for stream in profile.volumes:
        yield from _empty_windows(profile, extract, stream, entries[stream], same_mix)
        # How often a test is ordered drifts with practice, and a season moves every count.
        if is_a_test(stream) or stream in profile.seasons:
            continue
        yield from _lately_without_a_past(extract, stream, entries[stream])
        if same_mix:
            yield from _fewer_entries(profile, extract, stream, entries[stream])
    for table, has_none in without_rows(extract, entries, profile.seasons).items():
        yield from _many_have_no_rows(profile, extract, table, has_none, same_mix)


def _last_patients_have_no_rows(profile: FeedProfile, extract: Extract) -> Changes:
    for table in profile.tables_of_every_id:
        if patients := last_patients_without(extract, table, profile.calendars):
            text = (
                f"The {table} lack the last {patients:,} patients in the order of their ids, as if they were cut off."
            )
            yield Change(table, text)


def _many_have_no_rows(profile: FeedProfile, extract: Extract, table: str, has_none: Array, same_mix: bool) -> Changes:
    if (usual := profile.without_rows.get(table)) is None:
        return
    if table == PATIENTS:
        rise = LEAST_RISE
    elif _days_of_history(profile, extract, table) < SAMPLE_DAYS:
        return
    else:  # Where many had none in training, that share moves with the mix of patients, so it must double.
        rise = min(max(LEAST_RISE, usual), RISE_ON_ANY_WARD) if same_mix else RISE_ON_ANY_WARD
    if is_more_common(has_none, usual, by=rise):
        now = f"{has_none.mean():.0%} of recent discharges have no row in {table}"
        yield Change(table, f"{now}, against {usual:.0%} in training.")


def _empty_windows(profile: FeedProfile, extract: Extract, stream: str, entries: Array, same_mix: bool) -> Changes:
    """`entries` is shaped (recent discharges, windows of their history).

    Of a stream with a season, only the month before counts, and only for the stays that began and ended in season.
    """
    shares, season = profile.volumes[stream].shares, profile.season_in(extract, stream)
    depends_on_the_ward = is_a_test(stream) or (kind_of_visit(stream) and stream != ED_VISITS)
    if depends_on_the_ward and not same_mix and max(shares) < ON_EVERY_WARD:
        return
    depth = _days_of_history(profile, extract, stream)
    has_any_by_window = [entries[extract.coded_by_now & extract.in_season(season), 0] > 0]
    if season.is_all_year:
        has_any_by_window += list(entries[:, 1:].T > 0)
    for window, has_any in enumerate(has_any_by_window):
        share = shares[window]
        if depth > DAYS_TO_FILL[window] and is_nearly_none(has_any.sum(), share * len(has_any)):
            words = extract.streams.words(stream)
            now = f"Hardly any recent discharge has {words} that the model knows {WINDOWS[window]} it"
            yield Change(stream, f"{now}, where {share:.0%} had in training.{_likely_cause(profile, extract, stream)}")


def _lately_without_a_past(extract: Extract, stream: str, entries: Array) -> Changes:
    """The latest patients have no earlier rows, as when ids are spelt in a new way from some day on."""
    has_a_past, is_latest = entries[:, 1:].sum(axis=1) > 0, extract.days_ago <= LATEST_DAYS
    if extract.real_dates and (~is_latest).sum() >= LEAST_PATIENTS:
        expected = has_a_past[~is_latest].mean() * is_latest.sum()
        if is_nearly_none(has_a_past[is_latest].sum(), expected):
            words = extract.streams.words(stream)
            yield Change(stream, f"Hardly anybody discharged lately has earlier {words}, so the ids may have changed.")


def _fewer_entries(profile: FeedProfile, extract: Extract, stream: str, entries: Array) -> Changes:
    logs = log_entries_in_the_year(entries[extract.coded_by_now])
    if _days_of_history(profile, extract, stream) >= DAYS_TO_FILL[-1] and len(logs) >= LEAST_PATIENTS:
        shortfall, standard_error = profile.volumes[stream].mean_log - logs.mean(), logs.std() / np.sqrt(len(logs))
        if shortfall > max(-np.log(LOWER_VOLUME), 5 * standard_error):
            words = extract.streams.words(stream)
            yield Change(stream, f"Recent discharges have about {np.exp(-shortfall):.0%} of training's {words} each.")


def _days_of_history(profile: FeedProfile, extract: Extract, stream: str) -> float:
    """The history that training's own discharges had at this date. From its last month on, there is no limit."""
    if profile.last_month is None or extract.today >= profile.last_month:
        return np.inf
    return (extract.today - profile.calendars[stream].first_month).days if stream in profile.calendars else 0


def _likely_cause(profile: FeedProfile, extract: Extract, stream: str) -> str:
    if is_a_test(stream):
        return " Its rows may be missing, or its code or unit changed."
    known = {whole for each in (*profile.calendars, *profile.volumes) for whole in wholes_of(each)}
    has_new = table_of(stream) == EVENTS and set(extract.streams.systems()) - known
    return " The events have a system that training's had not, so it may have been renamed." if has_new else ""
