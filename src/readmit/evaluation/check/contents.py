"""What the records hold: volumes and rates over time, the commonest tests and codes, and a few patients' histories."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

import polars as pl

from readmit.codes.titles import title
from readmit.cohort import Cohort
from readmit.cohort.attrition import stays_of
from readmit.core.arrays import CENSORED, DIED, READMITTED
from readmit.core.records import Records
from readmit.evaluation.check.columns import Level, Spread, distribution_of, spread_of
from readmit.features.spec import LabTest

MOST_TESTS, MOST_UNITS, MOST_SYSTEMS, MOST_CODES = 60, 4, 12, 8
PRINCIPAL = "principal diagnoses"

MOST_STAYS, MOST_LANES = 8, 5

MOST_MONTHS, MOST_SYSTEMS_OVER_TIME, STRAYS = 180, 8, 0.001
DEATHS = "Dates of death"


class InUnit(NamedTuple):
    unit: str | None
    results: int
    spread: Spread


class TestView(NamedTuple):
    """`features` are the labels under which models see it. `words` are its commonest results that are no number."""

    code: str
    title: str | None
    features: list[str]
    patients: int
    units: list[InUnit]
    other_units: int
    word_results: int
    words: Sequence[Level]


class CodeView(NamedTuple):
    title: str
    patients: int


class SystemView(NamedTuple):
    name: str
    entries: int
    distinct: int
    commonest: list[CodeView]


class Stay(NamedTuple):
    admit: date
    discharge: date | None
    disposition: str | None
    diagnosis: str | None
    result: str


class History(NamedTuple):
    """`lanes` has the days of each kind of entry. Everything lies between `first` and `last`."""

    patient_id: str
    why: str
    person: list[str]
    stays: list[Stay]
    lanes: dict[str, list[date]]
    first: date
    last: date


class Volume(NamedTuple):
    """`counts` are by period. `outside` is the number that are dated before the first, or after the last."""

    name: str
    counts: list[int]
    outside: int


class Periods(NamedTuple):
    """The months of the stays, or their years if those are too many. A rate is None where nobody was followed."""

    starts: list[date]
    are_years: bool
    volumes: list[Volume]
    rates: Sequence[float | None] = ()

    def with_rates(self, outcomes: pl.DataFrame) -> "Periods":
        """With each period's rate, among the discharges that were `followed`."""
        period = pl.col("date").dt.truncate("1y" if self.are_years else "1mo")
        rates = dict(outcomes.group_by(period).agg(pl.col("is_case").mean()).rows())
        return self._replace(rates=[rates.get(start) for start in self.starts])


def commonest_tests(records: Records, used: Sequence[LabTest]) -> list[TestView]:
    if records.measurements is None:
        return []
    rows = records.measurements.collect().cast({pl.Categorical: pl.String})
    counts = rows.group_by("system", "code").agg(patients=pl.col("patient_id").n_unique())
    commonest = counts.sort("patients", "code", "system", descending=[True, False, False]).head(MOST_TESTS)
    by_test, views = rows.partition_by("system", "code", as_dict=True), []
    for system, code, patients in commonest.rows():
        its = by_test[system, code]
        numbers, words = its.filter(pl.col("value").is_finite()), its.filter(pl.col("value").is_null())["word"]
        by_unit = sorted(numbers.partition_by("unit"), key=lambda each: -each.height)
        units = [InUnit(each["unit"][0], each.height, spread_of(each["value"])) for each in by_unit[:MOST_UNITS]]
        views.append(
            TestView(
                code,
                records.titles.get(f"{system or ''}:{code}"),
                [test.label + (f" in {test.unit}" if test.unit else "") for test in used if code in test.codes],
                patients,
                units,
                len(by_unit) - len(units),
                words.count(),
                distribution_of(words).commonest,
            )
        )
    return views


def commonest_codes(records: Records) -> list[SystemView]:
    """The principal diagnoses, then each system of events."""
    principal = records.admissions.select("patient_id", system="diagnosis_system", code="diagnosis").drop_nulls()
    systems = {PRINCIPAL: principal} if principal.height else {}
    if records.events is not None:
        events = records.events.select("patient_id", "system", "code").collect().cast(pl.String)
        largest_first = sorted(events.partition_by("system"), key=lambda rows: -rows.height)
        systems |= {rows["system"][0]: rows for rows in largest_first[:MOST_SYSTEMS]}
    return [_system(name, rows, records.titles) for name, rows in systems.items()]


def _system(name: str, rows: pl.DataFrame, titles: dict[str, str]) -> SystemView:
    counts = rows.group_by(code=pl.format("{}:{}", "system", "code")).agg(patients=pl.col("patient_id").n_unique())
    commonest = counts.drop_nulls().sort("patients", "code", descending=[True, False]).head(MOST_CODES)
    codes = [CodeView(whole_title(code, titles), patients) for code, patients in commonest.rows()]
    return SystemView(name, rows.height, counts.height, codes)


def whole_title(name: str, titles: dict[str, str]) -> str:
    """A code's title, ending in the whole code even where the words are those of its category."""
    words, code = title(name, titles), name.partition(":")[2]
    category_title, bracket, category = words.rpartition(" (")
    return f"{category_title} ({code})" if bracket and code.startswith(category.removesuffix(")")) else words


def a_few_histories(records: Records, cohort: Cohort, horizon: float) -> list[History]:
    """One patient for each way in which a discharge can end, and one whose stays were joined."""
    event, episodes = pl.col("_event"), pl.col("_episode")
    joined = cohort.stays.filter(episodes.is_not_null(), episodes.is_duplicated())
    candidates = {
        "Readmitted": cohort.indexes.filter(event == READMITTED, pl.col("_time") <= horizon),
        "Stays joined into one episode": joined,
        "Died after a discharge": cohort.indexes.filter(event == DIED),
        "Not seen again": cohort.indexes.filter(event == CENSORED),
    }
    stays_each = cohort.stays["patient_id"].value_counts()
    chosen: dict[str, str] = {}
    for why, rows in candidates.items():
        theirs = stays_each.join(rows, on="patient_id", how="semi").filter(~pl.col("patient_id").is_in(list(chosen)))
        if theirs.height:
            chosen[theirs.sort(pl.col("count") > MOST_STAYS, "patient_id")["patient_id"][0]] = why
    few = records.only(pl.Series(list(chosen), dtype=pl.String))
    return [_history(patient_id, why, few, cohort) for patient_id, why in chosen.items()]


def _history(patient_id: str, why: str, records: Records, cohort: Cohort) -> History:
    own = records.only(pl.Series([patient_id]))
    rows = cohort.stays.filter(patient_id=patient_id).sort(pl.col("admit").dt.date(), maintain_order=True)
    codes = rows.select(pl.format("{}:{}", "diagnosis_system", "diagnosis")).to_series()
    results = stays_of(cohort, patient_id).select("admit", "discharge", "disposition", "result").rows()
    stays = [
        Stay(admit, discharge, disposition, code and whole_title(code, records.titles), result)
        for (admit, discharge, disposition, result), code in zip(results, codes, strict=True)
    ]
    lanes = _lanes(own)
    days = [day for stay in stays for day in (stay.admit, stay.discharge) if day]
    days += [day for lane in lanes.values() for day in lane]
    return History(patient_id, why, _person(own), stays, lanes, min(days), max(days))


def _lanes(own: Records) -> dict[str, list[date]]:
    lanes: dict[str, list[date]] = {}
    if own.events is not None:
        by_system = own.events.group_by(pl.col("system").cast(pl.String)).agg(pl.col("date").unique().sort()).collect()
        busiest = by_system.sort(pl.col("date").list.len(), "system", descending=[True, False]).head(MOST_LANES)
        lanes |= dict(busiest.rows())
    if own.measurements is not None:
        lanes["tests"] = own.measurements.collect()["date"].unique().sort().to_list()
    lanes["death"] = own.patients["death_date"].drop_nulls().to_list()
    return {name: days for name, days in lanes.items() if days}


def _person(own: Records) -> list[str]:
    facts = {
        "sex": pl.concat([own.patients["sex"], own.admissions["sex"]]),
        "born": own.patients["birth_date"],
        "aged": own.admissions.sort("admit")["age"].floor().cast(pl.Int64, strict=False),
        "died": own.patients["death_date"],
    }
    return [f"{name} {column.drop_nulls()[0]}" for name, column in facts.items() if column.count()]


def followed(cohort: Cohort, horizon: float) -> pl.DataFrame:
    """The `date` of each discharge whose outcome is known by the horizon, and whether it `is_case`.

    Near the end of the records only the returns would be known, so those discharges do not count.
    """
    time, event = pl.col("_time"), pl.col("_event")
    last = cohort.end.day - timedelta(horizon) if cohort.end else date.max
    known = cohort.indexes.filter(pl.col("discharge") <= last, (event != CENSORED) | (time >= horizon))
    return known.select(date="discharge", is_case=(event == READMITTED) & (time <= horizon))


def by_period(records: Records) -> Periods | None:
    admitted = records.admissions["admit"].dt.date().drop_nulls().sort()
    if admitted.is_empty():
        return None
    strays = int(STRAYS * admitted.len())
    first, last = admitted[strays], admitted[-1 - strays]
    are_years = (last - first).days > MOST_MONTHS * 30
    step = "1y" if are_years else "1mo"
    starts = pl.date_range(first.replace(month=1 if are_years else first.month, day=1), last, step, eager=True)

    def volume(name: str, daily: pl.DataFrame) -> Volume:
        totals = dict(daily.group_by(pl.col("date").dt.truncate(step)).agg(pl.col("len").sum()).rows())
        counts = [totals.get(start, 0) for start in starts]
        return Volume(name, counts, sum(totals.values()) - sum(counts))

    volumes = [volume(name, daily) for name, daily in _daily_counts(records).items() if daily.height]
    return Periods(starts.to_list(), are_years, volumes)


def _daily_counts(records: Records) -> dict[str, pl.DataFrame]:
    def daily(dates: pl.Series) -> pl.DataFrame:
        return dates.dt.date().drop_nulls().to_frame("date").group_by("date").len()

    counts = {"Admissions": daily(records.admissions["admit"]), DEATHS: daily(records.patients["death_date"])}
    if records.events is not None:
        by_system = records.events.group_by("system", "date").len().collect(engine="streaming").partition_by("system")
        largest_first = sorted(by_system, key=lambda rows: -rows["len"].sum())
        counts |= {f"Events: {rows['system'][0]}": rows for rows in largest_first[:MOST_SYSTEMS_OVER_TIME]}
    if records.measurements is not None:
        counts["Measurements"] = records.measurements.group_by("date").len().collect(engine="streaming")
    return counts
