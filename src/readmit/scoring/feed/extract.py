"""Measuring a set of records. Training and the check measure in the same way."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from readmit.codes.tokens import token_of
from readmit.cohort import Cohort
from readmit.cohort.follow_up import last_day
from readmit.core.arrays import Array
from readmit.core.records import Records
from readmit.features import kernels
from readmit.features.build import build_inputs
from readmit.features.inputs import Inputs
from readmit.features.spec import FeatureSpec

ADMISSIONS, EVENTS = "admissions", "events"
AGE_EDGES = (30, 365)
"""A discharge's history has three windows: up to these days before it, and earlier."""

SAMPLE, LATEST, SAMPLE_DAYS = 2000, 100, 365
CODING_DAYS, LATE_CODING_DAYS = 14, 30
"""A stay's codes have usually arrived so long after its discharge, and all but surely."""

EARLY_STRAYS, LATE_STRAYS = 0.002, 0.0005
"""These shares of a stream's rows may lie outside its first and last day, as old diagnoses and typing slips do."""


@dataclass(frozen=True)
class Extract:
    """Records with their live discharges. A stream is the admissions, all events, or "events.SYSTEM"."""

    records: Records
    cohort: Cohort
    spec: FeatureSpec
    real_dates: bool

    @cached_property
    def today(self) -> date:
        return last_day(self.records.admissions)

    @cached_property
    def recent(self) -> Cohort:
        """Patients' latest discharges: the very last of them, and the others evenly over the past year."""
        latest = self.cohort.indexes.filter(pl.col("patient_id").is_last_distinct()).sort("discharge", "patient_id")
        if self.real_dates:
            latest = latest.filter(pl.col("discharge") > self.today - timedelta(SAMPLE_DAYS))
        episodes = latest["_episode"]
        drawn = pl.concat([episodes.gather_every(episodes.len() // SAMPLE + 1), episodes.tail(LATEST)])
        return self._only(drawn)

    @cached_property
    def sample(self) -> Inputs:
        """The features of the recent discharges."""
        return build_inputs(self.records, self.recent, self.spec)

    @cached_property
    def wider_sample(self) -> Inputs:
        """With other discharges too, evenly drawn. In one day's extract, only those may have been coded."""
        episodes = self.cohort.indexes["_episode"]
        drawn = pl.concat([episodes.gather_every(episodes.len() // SAMPLE + 1), self.recent.indexes["_episode"]])
        return build_inputs(self.records, self._only(drawn), self.spec)

    def _only(self, episodes: pl.Series) -> Cohort:
        return self.cohort.excluding({"Not in the sample": ~pl.col("_episode").is_in(episodes.implode())})

    @cached_property
    def days_ago(self) -> Array:
        """Since each of the recent discharges."""
        return (self.today - self.recent.indexes["discharge"]).dt.total_days().to_numpy()

    @cached_property
    def coded_by_now(self) -> Array:
        """The recent discharges whose own codes have had time to arrive."""
        return (self.days_ago > CODING_DAYS) | (not self.real_dates)

    def entries(self, streams: Sequence[str], familiar: Collection[str]) -> Array:
        """The recent discharges' entries, shaped (rows, streams, windows). Only `familiar` tokens count."""
        timeline, known = self.sample.coded, set(familiar)
        place = {name: i for i, name in enumerate(streams)}
        groups = [place.get(stream_of(name), -1) if token_of(name) in known else -1 for name in timeline.names]
        return kernels.counts_by_age(timeline.windows, np.array(groups, np.int32), len(streams), np.array(AGE_EDGES))

    def dated(self, stream: str) -> pl.LazyFrame:
        """A stream's `patient_id` and `date`."""
        if stream == ADMISSIONS:
            return self.records.admissions.lazy().select("patient_id", date=pl.col("admit").dt.date())
        assert self.records.events is not None
        system = stream.partition(".")[2]
        return self.records.events.filter(pl.col("system") == system if system else True).select("patient_id", "date")

    @cached_property
    def daily(self) -> dict[str, pl.DataFrame]:
        """Each stream's `rows` on each `date`, in order."""
        streams = {ADMISSIONS: self.dated(ADMISSIONS).group_by("date").agg(rows=pl.len()).collect()}
        if self.records.events is not None:
            counts = self.records.events.group_by("system", "date").agg(rows=pl.len()).collect(engine="streaming")
            streams[EVENTS] = counts.group_by("date").agg(pl.col("rows").sum())
            streams |= {f"{EVENTS}.{system}": rows.drop("system") for (system,), rows in counts.group_by("system")}
        return {name: streams[name].sort("date") for name in sorted(streams) if streams[name].height}

    def span(self, stream: str, until: date) -> tuple[date, date] | None:
        """A stream's first and last day, up to `until`."""
        if stream not in self.daily or (days := self.daily[stream].filter(pl.col("date") <= until)).is_empty():
            return None
        share_so_far = days["rows"].cum_sum() / days["rows"].sum()
        return days["date"][share_so_far.search_sorted(EARLY_STRAYS)], days["date"][
            share_so_far.search_sorted(1 - LATE_STRAYS)
        ]

    def days_beyond_the_stays(self) -> int:
        """How long events and deaths go on after the last stay. A few late deaths may be mistyped."""
        deaths = self.records.patients["death_date"].drop_nulls().sort(descending=True)
        events = self.span(EVENTS, date.today())
        last = max([self.today, *deaths.filter(deaths <= date.today())[3:4], *(events[1:] if events else ())])
        return (last - self.today).days

    def without_person(self) -> Array:
        """The recent discharges of whom the patients' tables say nothing."""
        described = self.records.patients.filter(pl.any_horizontal(pl.exclude("patient_id").is_not_null()))
        return ~self.recent.indexes["patient_id"].is_in(described["patient_id"].implode()).to_numpy()

    def deaths_at_home(self) -> tuple[int, float]:
        """Deaths of patients who last went home in the past year, and the years that all such patients have had since.

        Deaths in hospital do not count, as a disposition still shows them when the dates of death have gone.
        """
        episodes = self.cohort.episodes.filter(pl.col("patient_id").is_last_distinct(), pl.col("_exclusion").is_null())
        days = (self.today - episodes["discharge"]).dt.total_days()
        in_the_year = days.is_between(0, SAMPLE_DAYS)
        return episodes.filter(in_the_year)["_died"].count(), float(days.filter(in_the_year).sum()) / 365


def stream_of(name: str) -> str:
    """The stream of a timeline's code. An episode counts once, by its admission."""
    system = name.partition(":")[0]
    return ADMISSIONS if system == "admission" else f"{EVENTS}.{system}"
