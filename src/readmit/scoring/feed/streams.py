"""Streams: the kinds of dated row that records hold. Each is checked by itself, under the name that accepts its change.

admissions, admissions.discharge
events, events.SYSTEM, events.visit:KIND
measurements, measurements.TEST
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import polars as pl

from readmit.codes.dispositions import STILL_IN
from readmit.core import privacy
from readmit.core.records import ADMIT, CODED, DISCHARGE, STREAMS, Records
from readmit.features.spec import LabTest

ADMISSIONS, DISCHARGES, EVENTS, MEASUREMENTS = "admissions", "admissions.discharge", "events", "measurements"
VISITS, ED_VISITS = "events.visit", "events.visit:ED"
PATIENTS = "patients"
MOST_KINDS_OF_VISIT = 12

EARLY_STRAYS, LATE_STRAYS = 0.002, 0.0005
"""These shares of a stream's rows may lie outside its first and last day, as old diagnoses and typing slips do."""

LEFT_ON = pl.when(pl.col("disposition").ne_missing(STILL_IN)).then(DISCHARGE)
"""The day of the discharge. It is blank for an open stay, and for a bill that closed with the patient still in."""
DATE, SYSTEM, CODE = pl.col("date"), pl.col("system"), pl.col("code")


def table_of(stream: str) -> str:
    return stream.partition(".")[0]


def wholes_of(stream: str) -> list[str]:
    """The streams that this one is a part of, itself included."""
    table = table_of(stream)
    if kind_of_visit(stream):
        return [EVENTS, VISITS, stream]
    return [table, stream] if table in STREAMS and table != stream else [stream]


def kind_of_visit(stream: str) -> str | None:
    return stream.removeprefix(f"{VISITS}:") if stream.startswith(f"{VISITS}:") else None


def is_a_test(stream: str) -> bool:
    return stream.startswith(f"{MEASUREMENTS}.")


def stream_of_test(test: LabTest) -> str:
    return f"{MEASUREMENTS}.{test.name}"


def _source_of(stream: str) -> str:
    return wholes_of(stream)[0]


@dataclass(frozen=True)
class Streams:
    """The streams of one set of records. Of the measurements, only the results of these `tests` count."""

    records: Records
    tests: Sequence[LabTest]
    _daily: dict[str, pl.DataFrame] = field(default_factory=dict)

    def names(self) -> list[str]:
        """The streams that have rows, each whole before its parts. A kind of visit is named only if it is common."""
        names = [ADMISSIONS, DISCHARGES, EVENTS, *self.systems(), *self._kinds_of_visit(), MEASUREMENTS]
        return [name for name in (*names, *self._tests) if self.daily(name).height]

    def systems(self) -> list[str]:
        return sorted(f"{EVENTS}.{system}" for system in self._counts_by_day[EVENTS]["system"].unique())

    def words(self, stream: str) -> str:
        if is_a_test(stream):
            return f"results of {self._tests[stream].label}"
        if kind := kind_of_visit(stream):
            return f"{kind} visits"
        if stream.startswith(f"{EVENTS}."):
            return f"{stream.removeprefix(f'{EVENTS}.')} events"
        return "discharges" if stream == DISCHARGES else stream

    def rows(self, stream: str) -> pl.LazyFrame:
        """The `patient_id` and `date` of each of the stream's rows."""
        return self._tables[_source_of(stream)].filter(self._is_of(stream)).select("patient_id", "date")

    def patients_in(self, stream: str) -> pl.Series:
        return self.rows(stream).select("patient_id").unique().collect(engine="streaming").to_series()

    def daily(self, stream: str) -> pl.DataFrame:
        """The `rows` on each `date`, in order."""
        if stream not in self._daily:
            counts = self._counts_by_day[_source_of(stream)].filter(self._is_of(stream))
            self._daily[stream] = counts.group_by("date").agg(pl.col("rows").sum()).sort("date")
        return self._daily[stream]

    def monthly(self, stream: str) -> pl.DataFrame:
        """The `rows` in each `month`, in order, and the least number of `patients` that they belong to."""
        counts = self._counts_by_month[_source_of(stream)].filter(self._is_of(stream))
        return counts.group_by("month").agg(pl.col("rows").sum(), pl.col("patients").max()).sort("month")

    def span(self, stream: str, until: date) -> tuple[date, date] | None:
        """The first and the last day, up to `until`."""
        days = self.daily(stream).filter(pl.col("date") <= until)
        if days.is_empty():
            return None
        share_so_far = days["rows"].cum_sum() / days["rows"].sum()
        first, last = share_so_far.search_sorted(EARLY_STRAYS), share_so_far.search_sorted(1 - LATE_STRAYS)
        return days["date"][first], days["date"][last]

    @cached_property
    def _tests(self) -> dict[str, LabTest]:
        return {stream_of_test(test): test for test in self.tests}

    @cached_property
    def _tables(self) -> dict[str, pl.LazyFrame]:
        """Each table's `patient_id` and `date`, with the `system` and `code` as far as they tell its streams apart."""

        def table(rows: pl.LazyFrame, day: pl.Expr, **labels: pl.Expr) -> pl.LazyFrame:
            blanks = dict.fromkeys(("system", "code"), pl.lit(None, pl.String))
            return rows.select("patient_id", date=day, **blanks | labels).drop_nulls("date")

        stays, none = self.records.admissions.lazy(), CODED.to_frame().lazy()
        events, results = (self.records.streams.get(name, none) for name in (EVENTS, MEASUREMENTS))
        results = results.filter(CODE.is_in([code for test in self.tests for code in test.codes]))
        return {
            ADMISSIONS: table(stays, ADMIT),
            DISCHARGES: table(stays, LEFT_ON),
            EVENTS: table(events, DATE, system=SYSTEM, code=pl.when(SYSTEM == "visit").then(CODE)),
            MEASUREMENTS: table(results, DATE, code=CODE),
        }

    @cached_property
    def _counts_by_day(self) -> dict[str, pl.DataFrame]:
        """Each table's rows by system, code and day, so that one pass serves all of its streams."""
        return {
            name: rows.group_by("system", "code", "date").agg(rows=pl.len()).collect(engine="streaming")
            for name, rows in self._tables.items()
        }

    @cached_property
    def _counts_by_month(self) -> dict[str, pl.DataFrame]:
        """To count the patients exactly would take memory for each in every month. The estimate errs by about 1%."""
        return {
            name: rows.group_by("system", "code", month=DATE.dt.month_start())
            .agg(rows=pl.len(), patients=pl.col("patient_id").approx_n_unique())
            .collect(engine="streaming")
            for name, rows in self._tables.items()
        }

    def _is_of(self, stream: str) -> pl.Expr:
        """Which rows of its table are the stream's."""
        if stream in self._tables:
            return pl.lit(True)
        if is_a_test(stream):
            return CODE.is_in(self._tests[stream].codes)
        if kind := kind_of_visit(stream):
            return CODE.eq(kind)
        return SYSTEM.eq(stream.removeprefix(f"{EVENTS}."))

    def _kinds_of_visit(self) -> list[str]:
        kinds = self._tables[EVENTS].drop_nulls("code").group_by("code").agg(patients=pl.col("patient_id").n_unique())
        counts = kinds.collect(engine="streaming").cast({"code": pl.String})
        common = counts.filter(privacy.are_groups(counts["patients"].to_numpy())).sort("patients", "code")
        return sorted(f"{VISITS}:{kind}" for kind in common["code"].tail(MOST_KINDS_OF_VISIT))
