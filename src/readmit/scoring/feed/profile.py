"""What a model's training records were like, table by table. All of it describes groups of patients."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from readmit.cohort import live_discharges
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.core.records import Records
from readmit.core.settings import CohortSettings
from readmit.features.inputs import Inputs
from readmit.features.spec import FeatureSpec
from readmit.scoring.feed.extract import ADMISSIONS, EARLY_STRAYS, EVENTS, Extract

RETIRED_DAYS = 90
LEAST_SHARE = 0.05


@dataclass(frozen=True)
class Calendar:
    """A stream over time: its first month, the days by which it ended before the stays did, and its rows by month."""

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
    """Attributes:
    last_month: None, like the `calendars`, where dates are shifted.
    days_beyond_the_stays: How long events and deaths went on after the last stay.
    tokens: Those that are common. Only they count in `volumes`.
    without_events, without_person: The shares of recent discharges with no event, and no row of patients.
    deaths_a_year: For each patient at home after a discharge.
    """

    last_month: date | None
    calendars: dict[str, Calendar]
    days_beyond_the_stays: int
    tokens: tuple[str, ...]
    volumes: dict[str, Volume]
    without_events: float
    without_person: float
    deaths_a_year: float
    scales: dict[str, Scale]

    @classmethod
    def fit(cls, records: Records, rules: CohortSettings, inputs: Inputs) -> "FeedProfile | None":
        """None if the records are too few to say what is usual. `inputs` are those of all their indexes."""
        extract = Extract(records, live_discharges(records, rules), inputs.spec, real_dates=not rules.shifted_dates)
        if not privacy.is_group(extract.recent.indexes["patient_id"].to_numpy()[extract.coded_by_now]):
            return None
        calendars = {
            name: calendar for name in extract.daily if extract.real_dates and (calendar := _calendar(extract, name))
        }
        # A system that had gone out of use, such as ICD-9, may well be missing from later extracts.
        retired = {name for name, calendar in calendars.items() if calendar.lag_days > RETIRED_DAYS}
        streams = [name for name in extract.daily if name not in {EVENTS, *retired}]
        tokens = inputs.coded.common_tokens()
        entries = extract.entries(streams, tokens)[extract.coded_by_now]
        deaths, years = extract.deaths_at_home()
        return cls(
            extract.today.replace(day=1) if extract.real_dates else None,
            {name: calendar for name, calendar in calendars.items() if name not in retired},
            extract.days_beyond_the_stays(),
            tuple(tokens),
            {name: volume for i, name in enumerate(streams) if (volume := _volume(entries[:, i]))},
            _share(without_events(entries, streams)),
            _share(extract.without_person()),
            deaths / years if privacy.are_groups(np.array(deaths)) and years else 0.0,
            _scales(inputs),
        )


def without_events(entries: Array, streams: list[str]) -> Array:
    """The rows with no event in any window, beyond one that may be the stay's own principal diagnosis."""
    of_events = [i for i, name in enumerate(streams) if name != ADMISSIONS]
    return entries[:, of_events].sum(axis=(1, 2)) <= entries[:, streams.index(ADMISSIONS)].sum(axis=1)


def log_entries_in_the_year(entries: Array) -> Array:
    """From one stream's entries, shaped (rows, windows)."""
    return np.log1p(entries[:, :-1].sum(axis=1))


def numbers_with_a_unit(spec: FeatureSpec) -> list[str]:
    """Those that come from the records as they are."""
    recorded = {"age", *(test.name for test in spec.definitions.tests)}
    return [
        each.name for each in spec.inputs if each.kind == "number" and (each.block == "own" or each.name in recorded)
    ]


def _calendar(extract: Extract, stream: str) -> Calendar | None:
    by_month = (
        extract.dated(stream).filter(pl.col("date") <= extract.today).group_by(month=pl.col("date").dt.month_start())
    )
    # Counting them exactly would take memory for every patient in every month. The estimate errs by about 1%.
    months = (
        by_month.agg(rows=pl.len(), patients=pl.col("patient_id").approx_n_unique())
        .collect(engine="streaming")
        .sort("month")
    )
    past_the_strays = pl.col("rows").cum_sum() >= EARLY_STRAYS * pl.col("rows").sum()
    months = months.filter(past_the_strays, privacy.are_groups(months["patients"].to_numpy() - 1))
    span = extract.span(stream, extract.today)
    if months.is_empty() or span is None:
        return None
    return Calendar(months["month"][0], (extract.today - span[1]).days, dict(months["month", "rows"].rows()))


def _volume(entries: Array) -> Volume | None:
    if _share(entries.sum(axis=1) > 0) < LEAST_SHARE:
        return None
    return Volume(
        tuple(_share(window > 0) for window in entries.T), round(float(log_entries_in_the_year(entries).mean()), 2)
    )


def _share(member: Array) -> float:
    """Of recent discharges, which are one a patient. That of a small group is given as none, or as all."""
    if not privacy.splits_safely(member, np.arange(len(member))):
        return float(member.mean() > 0.5)
    return round(float(member.mean()), 3)


def _scales(inputs: Inputs) -> dict[str, Scale]:
    scales = {}
    for name in numbers_with_a_unit(inputs.spec):
        column = inputs.table[name].cast(float)
        if privacy.can_summarise(column.to_numpy(), inputs.patient) and (span := privacy.span(column, inputs.patient)):
            low, median, high = np.nanquantile(column.to_numpy(), [0.01, 0.5, 0.99]).tolist()
            scales[name] = Scale(max(low, span[0]), median, min(high, span[1]))
    return scales
