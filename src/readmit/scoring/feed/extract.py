"""Measuring a set of records. Training and the check measure in the same way."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from readmit.codes.lab.analytes import code_and_specimen, specimen_meaning
from readmit.codes.systems import token_of
from readmit.cohort import Cohort
from readmit.cohort.follow_up import last_day
from readmit.core.arrays import Array
from readmit.core.records import ADMIT, DISCHARGE, Records
from readmit.core.settings import one_or_more
from readmit.features import kernels
from readmit.features.build import build_inputs
from readmit.features.inputs import Inputs
from readmit.features.lab_tests import assigned_to_tests
from readmit.features.lab_tests.corrections import IS_A_RESULT
from readmit.features.lab_tests.results import tests_of
from readmit.features.spec import FeatureSpec, LabTest
from readmit.scoring.feed.changes import CHANCE, LEAST_EXPECTED
from readmit.scoring.feed.seasons import Season
from readmit.scoring.feed.streams import (
    ADMISSIONS,
    DISCHARGES,
    ED_VISITS,
    EVENTS,
    LEFT_ON,
    MEASUREMENTS,
    Streams,
    stream_of_test,
    wholes_of,
)

AGE_EDGES = (30, 365)
"""A discharge's history has three windows: up to these days before it, and earlier."""

SAMPLE, LATEST, SAMPLE_DAYS = 2000, 100, 365
CODING_DAYS, LATE_CODING_DAYS = 14, 30
"""A stay's codes have usually arrived so long after its discharge, and all but surely."""

CODED_LATE = ("icd9", "icd10", "icd9proc", "icd10pcs", "cci", "diagnosis", "procedure")
LONG_WEEKEND_DAYS, QUIET_DAYS = 4, 10
LOST_WITHIN_DAYS = (14, 60, math.inf)
NEIGHBOURS = 100
"""A run of patients without rows is compared with at least so many before them."""

LONGEST_OPEN_DAYS = 90
"""An older stay without a discharge is more likely a gap in the records than a patient in a bed."""

MONTH_DAYS, YEAR_DAYS = 30, 365
NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Census:
    """Who is in hospital, as the stays tell it.

    Attributes:
        now: The number of patients whose stay is open on the last day.
        usual: The number in hospital on a typical day of the past month, or of the past year if that is fewer.
        is_everybody: Whether these are the records of the inpatients alone, who of course have not left.
        overdue: Whether each stay is still open, among the last month of those that began so long ago that nineteen
            in twenty should have ended. Each patient has one stay here at most.
        overdue_in_the_year: The same for the whole of the past year.
    """

    now: int
    usual: float
    is_everybody: bool
    overdue: Array
    overdue_in_the_year: Array

    @classmethod
    def on(cls, day: date, admissions: pl.DataFrame) -> "Census":
        came, left = pl.col("came"), pl.col("left")
        stays = admissions.select("patient_id", came=ADMIT, left=pl.when(day >= LEFT_ON).then(LEFT_ON))
        stays = stays.filter(came <= day)
        finished = stays.filter(left >= came)
        latest = stays.filter(came > day - timedelta(YEAR_DAYS)).sort("came", "left", nulls_last=True)
        now = latest.unique("patient_id", keep="last").filter(left.is_null(), came > day - timedelta(LONGEST_OPEN_DAYS))

        nights = (finished["left"] - finished["came"]).dt.total_days().to_numpy()
        due_from = day - timedelta(math.ceil(np.quantile(nights, 0.95)) if len(nights) else 0)
        due = latest.filter(came < due_from).unique("patient_id", keep="last")

        in_hospital = _in_hospital_each_day(finished, day)
        return cls(
            now.height,
            float(min(np.median(in_hospital), np.median(in_hospital[-MONTH_DAYS:]))),
            now.height >= NEARLY_ALL * stays["patient_id"].n_unique(),
            due.filter(came >= due_from - timedelta(MONTH_DAYS))["left"].is_null().to_numpy(),
            due["left"].is_null().to_numpy(),
        )


@dataclass(frozen=True)
class Extract:
    """Records with their live discharges. The `tests` are those that the model uses."""

    records: Records
    cohort: Cohort
    spec: FeatureSpec
    tests: Sequence[LabTest]
    real_dates: bool

    @cached_property
    def today(self) -> date:
        return last_day(self.records)

    @cached_property
    def streams(self) -> Streams:
        return Streams(self.records, self.tests)

    @cached_property
    def census(self) -> Census:
        return Census.on(self.today, self.records.admissions)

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
        """The sample, and an even draw of the other discharges. In one day's extract, only those may be coded."""
        episodes = self.cohort.indexes["_episode"]
        drawn = pl.concat([episodes.gather_every(episodes.len() // SAMPLE + 1), self.recent.indexes["_episode"]])
        return build_inputs(self.records, self._only(drawn), self.spec)

    def _only(self, episodes: pl.Series) -> Cohort:
        return self.cohort.excluding({"Not in the sample": ~pl.col("_episode").is_in(episodes.implode())})

    @cached_property
    def days_ago(self) -> Array:
        """The days since each of the recent discharges."""
        return (self.today - self.recent.indexes["discharge"]).dt.total_days().to_numpy()

    @cached_property
    def coded_by_now(self) -> Array:
        """Which of the recent discharges' own codes have had time to arrive."""
        return (self.days_ago > CODING_DAYS) | (not self.real_dates)

    def in_season(self, season: Season) -> Array:
        """The recent discharges whose stay began and ended in season."""
        began_and_ended = season.holds(pl.col("admit")) & season.holds(pl.col("discharge"))
        return self.recent.indexes.select(began_and_ended).to_series().to_numpy()

    def entries(self, streams: Sequence[str], familiar: Collection[str]) -> dict[str, Array]:
        """The recent discharges' entries in these streams and the admissions, each shaped (rows, windows).

        Of the codes, only `familiar` tokens count, each in the narrowest stream that holds it.
        """
        place = {name: i for i, name in enumerate(dict.fromkeys([ADMISSIONS, *streams]))}
        timeline, results, known = self.sample.coded, self.sample.results, set(familiar)

        def place_of(code: str) -> int:
            places = [place[whole] for whole in wholes_of(_stream_of_code(code)) if whole in place]
            return places[-1] if places else -1

        def counts(windows: kernels.Windows, places: list[int]) -> Array:
            return kernels.counts_by_age(windows, np.array(places, np.int32), len(place), np.array(AGE_EDGES))

        entries = counts(
            timeline.windows, [place_of(code) if token_of(code) in known else -1 for code in timeline.names]
        )
        if results is not None:
            of_test = [place.get(stream_of_test(test), -1) for test in self.spec.definitions.tests]
            entries += counts(results.windows, [of_test[number] for number in tests_of(results)])
        return {name: entries[:, i] for name, i in place.items()}

    def lag_days(self, stream: str, season: Season) -> int:
        """The days in season from a stream's last row to the last admission, or from that to the last day."""
        span, of_admissions = self.streams.span(stream, self.today), self.streams.span(ADMISSIONS, self.today)
        if span is None or of_admissions is None:
            return 0
        return season.days_between(span[1], self.today if stream == ADMISSIONS else of_admissions[1])

    def days_allowed(self, stream: str) -> int:
        """How long a stream may be silent, beyond its lag in training. Clinics close for holidays, and wards do not."""
        if stream in (ADMISSIONS, DISCHARGES, MEASUREMENTS, ED_VISITS):
            return LONG_WEEKEND_DAYS
        coded_late = [f"{EVENTS}.{system}" for system in (*CODED_LATE, *self.spec.coding.systems)]
        return LATE_CODING_DAYS if stream in (EVENTS, *coded_late) else QUIET_DAYS

    def last_patients_without(self, table: str, lag_days: int) -> int:
        """How many patients at the end of the order of ids have no row in a table, if it breaks off there.

        It does if those just before them have rows too often for that to be chance. Ids may be in order as text or as
        numbers. Patients who first left so lately that their rows may be still to come do not count.
        """
        patient = pl.col("patient_id")
        left_long_ago = DISCHARGE.le(self.today - timedelta(lag_days + self.days_allowed(table)))
        with_rows = self.streams.patients_in(table)
        patients = self.records.admissions.filter(left_long_ago).select(patient.unique().sort())
        patients = patients.with_columns(has_rows=patient.is_in(with_rows.implode()))
        orders = (patients, patients.sort(patient.str.len_bytes(), maintain_order=True))
        return max(_run_beyond_chance(order["has_rows"].to_numpy()) for order in orders)

    def days_beyond_the_stays(self) -> int:
        """How long events and deaths go on after the last stay. A few late deaths may be mistyped."""
        deaths = self.records.patients["death_date"].drop_nulls().sort(descending=True)
        events = self.streams.span(EVENTS, self.records.today)
        fourth_latest_death = deaths.filter(deaths <= self.records.today).slice(3, 1)
        last_event = events[1] if events else self.today
        last = max([self.today, last_event, *fourth_latest_death])
        return (last - self.today).days

    def without_person(self) -> Array:
        """The recent discharges of whom the patients' tables say nothing."""
        described = self.records.patients.filter(pl.any_horizontal(pl.exclude("patient_id").is_not_null()))
        return ~self.recent.indexes["patient_id"].is_in(described["patient_id"].implode()).to_numpy()

    def lost_results(self) -> dict[LabTest, list[Array]]:
        """For each test and each span of `LOST_WITHIN_DAYS`, whether each recent patient's latest number is lost.

        It is lost to the model if its value is impossible, or if its unit or its specimen is not understood.
        """
        if self.records.measurements is None or not self.tests:
            return {}
        unknown = self.unknown_specimens
        codes = {
            test: [*test.codes, *(code for code in unknown if code_and_specimen(code)[0] in test.codes)]
            for test in self.tests
        }
        rows = self.records.measurements.filter(
            pl.col("patient_id").is_in(self.recent.indexes["patient_id"].implode()),
            pl.col("code").is_in([code for test in self.tests for code in codes[test]]),
            pl.col("value").is_not_null(),
            IS_A_RESULT,
        )
        numbers = rows.collect().sort("date", "value").with_row_index("place")
        kept = assigned_to_tests(numbers, self.spec.definitions.tests)["place"]
        days_ago = (self.today - pl.col("date")).dt.total_days()
        numbers = numbers.with_columns(days_ago=days_ago, is_lost=~pl.col("place").is_in(kept.implode()))
        lost = {}
        for test in self.tests:
            latest = numbers.filter(pl.col("code").is_in(codes[test])).unique("patient_id", keep="last")
            lost[test] = [latest["is_lost"].filter(latest["days_ago"] <= days).to_numpy() for days in LOST_WITHIN_DAYS]
        return lost

    @cached_property
    def unknown_specimens(self) -> list[str]:
        """The codes of the tests in a specimen that neither readmit, the settings nor the model's training knows."""
        results, schema = self.records.measurements, self.records.schema
        if results is None or not any(column.name == "specimen" for column in schema.columns(MEASUREMENTS)):
            return []
        settings = one_or_more(schema.reading.get(MEASUREMENTS))
        own_words = {meaning.lower() for each in settings for meaning in each.get("specimens", {}).values()}
        standard_meaning = specimen_meaning({})
        learnt = {code for test in self.spec.definitions.tests for code in test.codes}
        used = {code_and_specimen(code)[0] for test in self.tests for code in test.codes}
        codes = results.select("code").unique().collect(engine="streaming")["code"]
        unknown = []
        for code in sorted(set(codes) - learnt):
            test, specimen = code_and_specimen(code)
            if test in used and specimen and specimen not in own_words and not standard_meaning(specimen):
                unknown.append(code)
        return unknown

    def deaths_at_home(self) -> tuple[int, float]:
        """Deaths of patients who last went home in the past year, and the years that all such patients have had since.

        Deaths in hospital do not count, as a disposition still shows them when the dates of death have gone.
        """
        episodes = self.cohort.episodes.filter(pl.col("patient_id").is_last_distinct(), pl.col("_exclusion").is_null())
        days = (self.today - episodes["discharge"]).dt.total_days()
        in_the_year = days.is_between(0, SAMPLE_DAYS)
        return episodes.filter(in_the_year)["_died"].count(), float(days.filter(in_the_year).sum()) / 365


def _stream_of_code(name: str) -> str:
    """The stream of a code in the timeline. An episode counts once, by its admission."""
    system = name.partition(":")[0]
    if system == "admission":
        return ADMISSIONS
    return f"{EVENTS}.{name if system == 'visit' else system}"


def _run_beyond_chance(has_rows: Array) -> int:
    """The length of the closing run of patients without rows, or 0 if chance could have made it."""
    if not has_rows.any():
        return 0
    run = int(has_rows[::-1].argmax())
    just_before = has_rows[: len(has_rows) - run][-max(run, NEIGHBOURS) :]
    share = just_before.sum() / (len(just_before) + 1)
    return run if share * run >= LEAST_EXPECTED and (1 - share) ** run < CHANCE else 0


def _in_hospital_each_day(finished: pl.DataFrame, until: date) -> Array:
    """The number at the end of each day of the year before, as far as the stays go back."""
    came, left = (np.sort(finished[column].to_numpy()) for column in ("came", "left"))
    days = np.datetime64(until) - np.arange(YEAR_DAYS)[::-1]
    days = days[days >= came[0]] if len(came) else days
    return np.searchsorted(came, days, side="right") - np.searchsorted(left, days, side="right")
