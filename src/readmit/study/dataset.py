"""A source as rows to learn from."""

from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np
import polars as pl

from readmit.arrays import READMITTED, Outcome
from readmit.cohort import Step, build_cohort
from readmit.errors import InputError, nearest
from readmit.features import allowed_by, build_inputs
from readmit.features.identifiers import is_identifier, named_as_id
from readmit.features.inputs import Inputs
from readmit.features.labels import LABELS
from readmit.features.weather import weather_columns
from readmit.models.base import Rows
from readmit.records import Log, Records, key
from readmit.settings import Study
from readmit.sources import Source, read_subjects, values
from readmit.study.describe import SMALLEST_COUNT
from readmit.workers import HERE, Workers


@dataclass(frozen=True)
class Dataset:
    """Index discharges, or a table's subjects. `X` and `y` suit any model's `fit`.

    `who` has `patient_id`, with `admit` and `discharge` for records. `contents` is None for one table.
    `groups` has the columns that the report splits by, which need not be features.
    """

    who: pl.DataFrame
    X: Inputs
    outcome: Outcome
    study: Study
    attrition: list[Step]
    log: Log
    contents: set[str] | None = None
    end: date | None = None
    titles: dict[str, str] = field(default_factory=dict)
    groups: pl.DataFrame = field(default_factory=pl.DataFrame)

    @property
    def y(self) -> pl.DataFrame:
        return pl.DataFrame(self.outcome._asdict())

    @property
    def rows(self) -> Rows:
        return Rows(self.X, self.outcome)

    @property
    def from_records(self) -> bool:
        return self.contents is not None

    @property
    def patients(self) -> int:
        return int(self.X.patient.max()) + 1

    @property
    def period(self) -> tuple[date, date] | None:
        """The first and last discharge, where dates are real."""
        days = self.who["discharge"].sort() if self.end else None
        return None if days is None else (days[0], days[-1])

    @property
    def better_horizon(self) -> float | None:
        """The median time of an event, rounded, if the horizon comes before nearly all events."""
        times = self.outcome.time[self.outcome.event == READMITTED]
        suits = (times <= self.study.run.horizon).sum() >= SMALLEST_COUNT
        return None if suits or len(times) < 4 * SMALLEST_COUNT else float(f"{np.median(times):.2g}")

    @property
    def own(self) -> list[str]:
        """The features that the user brought, as against those that readmit computed."""
        columns = self.X.table.columns
        computed = {*LABELS, *weather_columns(columns)} if self.from_records else set()
        return [name for name in columns if name not in computed]

    def table(self) -> pl.DataFrame:
        """The cohort: who and when, the outcome, then the features."""
        y = self.y.cast({"time": pl.Int64}) if self.from_records else self.y
        return self.who.hstack(y).hstack(self.X.table)


def prepare(source: Source, workers: Workers = HERE) -> Dataset:
    return usable(read_dataset(source, workers))


def read_dataset(source: Source, workers: Workers = HERE) -> Dataset:
    """With every column that could be a feature."""
    if source.is_one_table():
        data = _from_table(source)
    else:
        data = from_records(source.records(workers.folder), source.study, workers)
    found = {key(column.name): column for column in data.X.table if column.count()}
    for name in data.study.report.subgroups:
        if key(name) not in found:
            raise InputError(
                f"report.subgroups names '{name}', which is no column. {nearest(name, data.X.table.columns)}"
            )
    wanted = dict.fromkeys(map(key, ("age", "sex", "site", *data.study.report.subgroups)))
    return replace(data, groups=pl.DataFrame([found[name] for name in wanted if name in found]))


def with_shift_settled(study: Study, records: Records) -> Study:
    """Records whose dates mostly lie in the future have been shifted, and have no common end."""
    future = records.admissions["admit"].dt.date() > date.today()
    if study.cohort.shifted_dates or future.sum() <= future.len() / 2:
        return study
    days = study.cohort.max_days or 365
    records.log.note(f"Most dates lie in the future, so they are taken as shifted, and followed for {days} days")
    return study.but({"cohort": {"shifted_dates": True, "max_days": days}})


def from_records(records: Records, study: Study, workers: Workers) -> Dataset:
    study = allowed_by(records, with_shift_settled(study, records))
    cohort = build_cohort(records, study.cohort, study.run.seed)
    indexes = cohort.indexes
    if indexes.is_empty():
        lost = "; ".join(f"{step.text.lower()}: {step.removed:,}" for step in cohort.attrition if step.removed)
        raise InputError(
            f"The cohort is empty: none of the {cohort.attrition[0].left:,} admissions is an index ({lost}). "
            "Check the dates, the dispositions, and cohort.end, index_from and index_to."
        )
    inputs = build_inputs(records, cohort, study, workers)
    outcome = Outcome.of(indexes["_time"], indexes["_event"])
    who = indexes.select("patient_id", "admit", "discharge")
    return Dataset(
        who, inputs, outcome, study, cohort.attrition, records.log, records.contents(), cohort.end, records.titles
    )


def _from_table(source: Source) -> Dataset:
    subjects = read_subjects(source.path, source.study)
    table, aside = subjects.table, subjects.rows_set_aside
    inputs = Inputs(table.drop("patient_id", "time", "event"), table["patient_id"].rle_id().to_numpy())
    attrition = [Step("Rows", None, table.height + aside)]
    if aside:
        attrition += [Step("Set aside: unreadable", aside, table.height), Step("Rows used", None, table.height)]
    outcome = Outcome.of(table["time"], table["event"])
    return Dataset(table.select("patient_id"), inputs, outcome, source.study, attrition, subjects.log)


def usable(data: Dataset) -> Dataset:
    """Without the ignored features, those that the records do not allow, and ids."""
    table, settings = data.X.table, data.study.features
    names = {key(name): name for name in table.columns}
    for setting in ("ignore", "keep", "categories", "numbers"):
        for name in getattr(settings, setting):
            if key(name) not in names and key(name) not in data.log.ignored:
                raise InputError(
                    f"features.{setting} names '{name}', which is no feature. {nearest(name, names.values())}"
                )
    ignored, kept = set(map(key, settings.ignore)), set(map(key, settings.keep))
    dropped = [column.name for column in table if key(column.name) in ignored or not column.count()]
    own = [name for name in data.own if name not in dropped and key(name) not in kept]
    if ids := [name for name in own if is_identifier(table[name], data.X.patient)]:
        data.log.note(f"Left out as ids or row numbers (features.keep brings one back): {', '.join(ids)}")
    # With few values, a column such as ward_id holds labels, whose order means nothing.
    labels = [values.text(table[name]) for name in own if named_as_id(name)]
    if len(dropped) + len(ids) == table.width:
        raise InputError("The data has no features beside its ids, the time and the event. Add some columns.")
    return replace(data, X=replace(data.X, table=table.with_columns(labels).drop(*dropped, *ids)))
