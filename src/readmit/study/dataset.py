"""A source as rows to learn from."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from readmit.arrays import Outcome
from readmit.cohort import Step, build_cohort
from readmit.errors import InputError, nearest
from readmit.features import allowed_by, build_inputs
from readmit.features.inputs import Inputs
from readmit.models.base import Rows
from readmit.records import Log, Records, key
from readmit.settings import Study
from readmit.sources import Source, read_subjects


@dataclass(frozen=True)
class Dataset:
    """Index discharges, or a table's subjects. `X` and `y` suit any model's `fit`.

    `who` has `patient_id`, with `admit` and `discharge` for records. `contents` is None for one table.
    """

    who: pl.DataFrame
    X: Inputs
    outcome: Outcome
    study: Study
    attrition: list[Step]
    log: Log
    contents: set[str] | None = None
    end: date | None = None

    @property
    def y(self) -> pl.DataFrame:
        return pl.DataFrame(self.outcome._asdict())

    @property
    def rows(self) -> Rows:
        return Rows(self.X, self.outcome)

    @property
    def from_records(self) -> bool:
        return self.contents is not None

    def table(self) -> pl.DataFrame:
        """The cohort: who and when, the outcome, then the features."""
        y = self.y.cast({"time": pl.Int64}) if self.from_records else self.y
        return self.who.hstack(y).hstack(self.X.table)


def prepare(source: Source) -> Dataset:
    return _from_table(source) if source.is_one_table() else from_records(source.records(), source.study)


def from_records(records: Records, study: Study) -> Dataset:
    study = allowed_by(records, study)
    cohort = build_cohort(records, study.cohort, study.run.seed)
    indexes = cohort.indexes
    if indexes.is_empty():
        lost = "; ".join(f"{step.text.lower()}: {step.removed:,}" for step in cohort.attrition if step.removed)
        raise InputError(
            f"The cohort is empty: none of the {cohort.attrition[0].left:,} admissions is an index ({lost}). "
            "Check the dates, the dispositions, and cohort.end, index_from and index_to."
        )
    inputs = _usable(build_inputs(records, cohort, study), study, records.log)
    outcome = Outcome.of(indexes["_time"], indexes["_event"])
    who = indexes.select("patient_id", "admit", "discharge")
    return Dataset(who, inputs, outcome, study, cohort.attrition, records.log, records.contents(), cohort.end)


def _from_table(source: Source) -> Dataset:
    subjects = read_subjects(source.path, source.study)
    table, aside = subjects.table, subjects.rows_set_aside
    inputs = Inputs(table.drop("patient_id", "time", "event"), table["patient_id"].rle_id().to_numpy())
    attrition = [Step("Rows", None, table.height + aside)]
    if aside:
        attrition += [Step("Set aside: unreadable", aside, table.height), Step("Rows used", None, table.height)]
    outcome = Outcome.of(table["time"], table["event"])
    inputs = _usable(inputs, source.study, subjects.log)
    if not inputs.table.width:
        raise InputError(f"{source.path.name} has no features beside the time and the event. Add some columns.")
    return Dataset(table.select("patient_id"), inputs, outcome, source.study, attrition, subjects.log)


def _usable(inputs: Inputs, study: Study, log: Log) -> Inputs:
    """Without the ignored features, and those that the records do not allow."""
    names = {key(name): name for name in inputs.table.columns}
    for setting in ("ignore", "categories", "numbers"):
        for name in getattr(study.features, setting):
            if key(name) not in names and key(name) not in log.ignored:
                raise InputError(
                    f"features.{setting} names '{name}', which is no feature. {nearest(name, names.values())}"
                )
    ignored = {key(name) for name in study.features.ignore}
    return inputs.drop([column.name for column in inputs.table if key(column.name) in ignored or not column.count()])
