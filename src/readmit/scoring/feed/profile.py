"""What a model's training records were like, table by table. All of it describes groups of patients."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from readmit.cohort import live_discharges
from readmit.cohort.follow_up import OPEN_SHARE, last_day
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.core.records import STREAMS, Records
from readmit.core.settings import CohortSettings
from readmit.features.inputs import Inputs
from readmit.features.spec import FeatureSpec, LabTest
from readmit.scoring.feed.extract import Extract
from readmit.scoring.feed.seasons import ALL_YEAR, RETIRED, Season, is_outgrown, season_in_training
from readmit.scoring.feed.streams import (
    ADMISSIONS,
    DISCHARGES,
    EARLY_STRAYS,
    EVENTS,
    MEASUREMENTS,
    PATIENTS,
    VISITS,
    is_a_test,
    table_of,
)

RETIRED_DAYS = 90
LEAST_SHARE = 0.05
WITHOUT_A_VOLUME = (DISCHARGES, EVENTS, VISITS, MEASUREMENTS)
"""The discharges have the admissions' volume, and the others are measured by their parts."""


@dataclass(frozen=True)
class Calendar:
    """A stream over time: its first month, its lag as in `Extract.lag_days`, and its rows by month."""

    first_month: date
    lag_days: int
    monthly_rows: dict[date, int]


@dataclass(frozen=True)
class Volume:
    """A stream per recent discharge.

    Attributes:
        shares: Of discharges with an entry in each window of their history.
        mean_log: The mean of log(1 + entries in the year before the discharge).
    """

    shares: tuple[float, ...]
    mean_log: float


@dataclass(frozen=True)
class Scale:
    """A number's median, and the range that holds nearly all of its values."""

    low: float
    median: float
    high: float


@dataclass(frozen=True)
class FeedProfile:
    """What the feed check compares new records with.

    Attributes:
        last_month: The month in which the records ended. It is None, like the `calendars`, where dates are shifted.
        seasons: Those of the streams that are not expected all year. One that has gone out of use has no months.
        days_beyond_the_stays: How long events and deaths went on after the last stay.
        tokens: The common tokens. Only they count in `volumes`.
        without_rows: By table, the share of recent discharges with no row in it.
        tables_of_every_id: The long tables that had no season, and went on to the last patients in the order of ids.
        has_open_stays: Whether the patients who were still in hospital were in the records.
        overdue: The share of stays that were open though they should have ended, as in `Census`.
        deaths_a_year: The rate of deaths for each patient at home after a discharge.
        lost_results: By test, the highest share of patients whose latest number was lost, as in `Extract.lost_results`.
        has_unknown_specimens: Whether any test that the model uses also came in a specimen that has no meaning.
    """

    last_month: date | None
    calendars: dict[str, Calendar]
    seasons: dict[str, Season]
    days_beyond_the_stays: int
    tokens: tuple[str, ...]
    volumes: dict[str, Volume]
    without_rows: dict[str, float]
    tables_of_every_id: tuple[str, ...]
    has_open_stays: bool
    overdue: float
    deaths_a_year: float
    scales: dict[str, Scale]
    lost_results: dict[str, float]
    has_unknown_specimens: bool

    @classmethod
    def fit(
        cls, records: Records, rules: CohortSettings, inputs: Inputs, tests: Sequence[LabTest]
    ) -> "FeedProfile | None":
        """None if the records are too few to say what is usual. `inputs` are those of all their indexes."""
        real_dates = not rules.shifted_dates
        records = _without_late_reports(records) if real_dates else records
        extract = Extract(records, live_discharges(records, rules), inputs.spec, tests, real_dates)
        if not privacy.is_group(extract.recent.indexes["patient_id"].to_numpy()[extract.coded_by_now]):
            return None
        streams, tokens, census = extract.streams.names(), inputs.coded.common_tokens(), extract.census
        seasons = {name: _season(extract, name) if real_dates else ALL_YEAR for name in streams}
        in_use = [name for name in streams if seasons[name] != RETIRED]
        calendars = {name: each for name in in_use if real_dates and (each := _calendar(extract, name, seasons[name]))}
        entries = extract.entries([name for name in in_use if name not in WITHOUT_A_VOLUME], tokens)
        volumes = {name: volume for name in entries if (volume := _volume(entries[name][extract.coded_by_now]))}
        # Any other stream is too rare to be named.
        described = [name for name in streams if name in calendars or name in volumes or is_a_test(name)]
        seasonal = {name: seasons[name] for name in described if not seasons[name].is_all_year}
        has_none = without_rows(extract, {name: entries[name] for name in (ADMISSIONS, *volumes)}, seasonal)
        all_year = [name for name in STREAMS if seasons.get(name) == ALL_YEAR]
        deaths, years = extract.deaths_at_home()
        return cls(
            last_month=extract.today.replace(day=1) if real_dates else None,
            calendars=calendars,
            seasons=seasonal,
            days_beyond_the_stays=extract.days_beyond_the_stays(),
            tokens=tuple(tokens),
            volumes=volumes,
            without_rows={table: _share(rows) for table, rows in has_none.items()},
            tables_of_every_id=tuple(name for name in all_year if not last_patients_without(extract, name, calendars)),
            has_open_stays=census.now >= max(1, OPEN_SHARE * census.usual),
            overdue=_share(census.overdue_in_the_year),
            deaths_a_year=deaths / years if privacy.are_groups(np.array(deaths)) and years else 0.0,
            scales=_scales(inputs),
            lost_results={test.name: _highest_share(spans) for test, spans in extract.lost_results().items()},
            has_unknown_specimens=bool(extract.unknown_specimens),
        )

    def season_in(self, extract: Extract, stream: str) -> Season:
        """Training's, unless the new records show that the stream goes on all year."""
        if stream not in self.seasons or not self.last_month:
            return ALL_YEAR
        season = self.seasons[stream]
        return ALL_YEAR if is_outgrown(season, extract.streams, stream, self.last_month) else season


def without_rows(extract: Extract, entries: dict[str, Array], seasonal: Collection[str]) -> dict[str, Array]:
    """By table, the recent discharges that have no row in it. Streams with a season do not count."""
    has_none = {PATIENTS: extract.without_person()}
    for table in STREAMS:
        counts = [
            each.sum(axis=1) for name, each in entries.items() if table_of(name) == table and name not in seasonal
        ]
        # Each stay's own principal diagnosis is an entry too.
        from_the_stays = entries[ADMISSIONS].sum(axis=1) if table == EVENTS else 0
        if counts:
            has_none[table] = (np.sum(counts, axis=0) <= from_the_stays)[extract.coded_by_now]
    return has_none


def last_patients_without(extract: Extract, table: str, calendars: dict[str, Calendar]) -> int:
    return extract.last_patients_without(table, calendars[table].lag_days if table in calendars else 0)


def log_entries_in_the_year(entries: Array) -> Array:
    """Each row's log(1 + entries in the year before), from one stream's entries, shaped (rows, windows)."""
    return np.log1p(entries[:, :-1].sum(axis=1))


def numbers_with_a_unit(spec: FeatureSpec) -> list[str]:
    """The inputs that are numbers taken from the records as they are, and so could change their unit."""
    recorded = {"age", *(test.name for test in spec.definitions.tests)}
    return [
        each.name for each in spec.inputs if each.kind == "number" and (each.block == "own" or each.name in recorded)
    ]


def _without_late_reports(records: Records) -> Records:
    """The records as a night's extract would have them: without the rows that are dated by then but known later."""
    day = last_day(records)
    is_late = (pl.col("date") <= day) & (pl.col("known") > day)
    return records.with_streams(lambda rows: rows.filter(~is_late.fill_null(False)))


def _season(extract: Extract, stream: str) -> Season:
    """A stream that had gone out of use, such as ICD-9, has no season. Later extracts may well lack it."""
    if table_of(stream) == ADMISSIONS:
        return ALL_YEAR
    season = season_in_training(extract.streams, stream, extract.today)
    is_retired = extract.lag_days(stream, season) > RETIRED_DAYS * len(season.months) / 12
    return RETIRED if is_retired else season


def _calendar(extract: Extract, stream: str, season: Season) -> Calendar | None:
    months = extract.streams.monthly(stream).filter(pl.col("month") <= extract.today)
    past_the_strays = pl.col("rows").cum_sum() >= EARLY_STRAYS * pl.col("rows").sum()
    months = months.filter(past_the_strays, privacy.are_groups(months["patients"].to_numpy() - 1))
    if months.is_empty():
        return None
    return Calendar(months["month"][0], extract.lag_days(stream, season), dict(months["month", "rows"].rows()))


def _volume(entries: Array) -> Volume | None:
    if _share(entries.sum(axis=1) > 0) < LEAST_SHARE:
        return None
    return Volume(
        tuple(_share(window > 0) for window in entries.T), round(float(log_entries_in_the_year(entries).mean()), 2)
    )


def _share(member: Array) -> float:
    """The share of the recent discharges, which are one a patient. A small group's is given as none, or as all."""
    if not privacy.splits_safely(member, np.arange(len(member))):
        return float(member.mean() > 0.5)
    return round(float(member.mean()), 3) if len(member) else 0.0


def _highest_share(spans: list[Array]) -> float:
    """The highest share of lost results in any of the spans. A few patients' count as none, here and in the check."""
    return max((_share(is_lost) for is_lost in spans if is_lost.sum() >= privacy.SMALLEST_GROUP), default=0.0)


def _scales(inputs: Inputs) -> dict[str, Scale]:
    scales = {}
    for name in numbers_with_a_unit(inputs.spec):
        column = inputs.table[name].cast(float)
        if privacy.can_summarise(column.to_numpy(), inputs.patient) and (span := privacy.span(column, inputs.patient)):
            low, median, high = np.nanquantile(column.to_numpy(), [0.01, 0.5, 0.99]).tolist()
            scales[name] = Scale(max(low, span[0]), median, min(high, span[1]))
    return scales
