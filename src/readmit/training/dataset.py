"""The dataset: a source's rows to learn from, with their features, outcomes and subgroups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np
import polars as pl

from readmit.cohort import Cohort, build_cohort
from readmit.cohort.attrition import Step, attrition
from readmit.cohort.outcomes import with_one_index_each
from readmit.core import privacy
from readmit.core.arrays import READMITTED, Array, Outcome
from readmit.core.errors import InputError, nearest
from readmit.core.log import Log
from readmit.core.records import Records, Subjects
from readmit.core.settings import Study
from readmit.core.values import normalise_name
from readmit.features.blocks import weather
from readmit.features.blocks.own import own_column
from readmit.features.build import build_inputs
from readmit.features.fitting import fit_spec, fit_table_spec, without_blank
from readmit.features.inputs import Inputs, Rows
from readmit.features.lab_tests import note_other_units
from readmit.features.late_coding import with_coding
from readmit.features.spec import FeatureSpec
from readmit.ingest.source import Source
from readmit.runtime.workers import IN_THIS_PROCESS, Workers

USUAL_SUBGROUPS = ("age", "sex", "gender", "site")
EVENTS_TO_ADVISE = 44


@dataclass(frozen=True)
class Dataset:
    """Index discharges, or a table's subjects. `X` and `y` suit the `fit` of readmit's models.

    Attributes:
        who: `patient_id`, with `admit` and `discharge` for records.
        origin: What the rows were made from.
        groups: The columns that the report splits by, which need not be features.
        end: The last day of follow-up, where dates are real.
        comparisons: Scores that the models are compared with, and never see.
        recorded_scores: The records' own scores that `report.compare` names, with NaN for a blank.
        encounter_ids: Each discharge's, where the records have them.
    """

    who: pl.DataFrame
    X: Inputs
    outcome: Outcome
    study: Study
    origin: Records | Subjects
    attrition: list[Step]
    groups: pl.DataFrame
    end: date | None = None
    comparisons: pl.DataFrame = field(default_factory=pl.DataFrame)
    recorded_scores: dict[str, Array] = field(default_factory=dict)
    encounter_ids: pl.Series | None = None

    @classmethod
    def of_cohort(cls, records: Records, cohort: Cohort, features: Inputs, study: Study) -> "Dataset":
        indexes = cohort.indexes
        return cls(
            who=indexes.select("patient_id", "admit", "discharge"),
            X=features.for_models(),
            outcome=outcome_of(cohort),
            study=study,
            origin=records,
            attrition=attrition(cohort, records.rows_set_aside),
            groups=groups_of(records, cohort, features, study),
            end=cohort.end.day if cohort.end else None,
            comparisons=features.comparisons(),
            recorded_scores=_recorded_scores(own_columns(records, cohort, study.report.compare), study),
            encounter_ids=indexes["encounter_id"] if indexes["encounter_id"].count() else None,
        )

    @classmethod
    def of_subjects(cls, subjects: Subjects, features: Inputs, study: Study) -> "Dataset":
        table, set_aside = subjects.table, subjects.rows_set_aside
        patients = table["patient_id"].n_unique()
        steps = [Step("Rows", None, table.height + set_aside, patients)]
        if set_aside:
            steps.append(Step("Set aside: unreadable", set_aside, table.height, set_aside))
            steps.append(Step("Rows used", None, table.height, patients))
        return cls(
            who=table.select("patient_id"),
            X=features.for_models(),
            outcome=Outcome.of(table["time"], table["event"]),
            study=study,
            origin=subjects,
            attrition=steps,
            groups=_groups(subjects.features, study),
            recorded_scores=_recorded_scores(subjects.features.get_columns(), study),
        )

    def __repr__(self) -> str:
        return f"Dataset({len(self.X):,} rows of {self.patients:,} patients, with {self.X.table.width} features)"

    @property
    def y(self) -> pl.DataFrame:
        return pl.DataFrame(self.outcome._asdict())

    @property
    def rows(self) -> Rows:
        return Rows(self.X, self.outcome)

    @property
    def rows_with_comparisons(self) -> Rows:
        return Rows(replace(self.X, table=self.X.table.with_columns(self.comparisons.get_columns())), self.outcome)

    @property
    def log(self) -> Log:
        return self.origin.log

    @property
    def from_records(self) -> bool:
        return isinstance(self.origin, Records)

    @property
    def is_yes_no(self) -> bool:
        """Whether the outcome has no time. Every row's is then the horizon."""
        return self.origin.schema.is_yes_no

    @property
    def patients(self) -> int:
        return int(self.X.patient.max()) + 1

    @property
    def period(self) -> tuple[date, date] | None:
        """About the first and last discharge, where dates are real."""
        return privacy.span(self.who["discharge"], self.X.patient) if self.end else None

    @property
    def better_horizon(self) -> float | None:
        """The median time of an event, rounded, if the horizon comes before nearly all events."""
        time, back = self.outcome.time, self.outcome.event == READMITTED
        if privacy.is_group(self.X.patient[back & (time <= self.study.run.horizon)]):
            return None
        enough = back.sum() >= EVENTS_TO_ADVISE and privacy.is_group(self.X.patient[back])
        return float(f"{np.median(time[back]):.2g}") if enough else None

    def table(self) -> pl.DataFrame:
        """The cohort: who and when, the outcome, then the features and any scores to compare with."""
        y = self.y.cast({"time": pl.Int64}) if self.from_records else self.y
        return self.who.hstack(y).hstack(self.rows_with_comparisons.inputs.table)


def prepare_dataset(source: Source, workers: Workers = IN_THIS_PROCESS) -> Dataset:
    if source.is_one_table:
        return from_subjects(source.subjects(), source.study)
    return from_records(source.records(workers), source.study, workers)


def from_records(records: Records, study: Study, workers: Workers = IN_THIS_PROCESS) -> Dataset:
    study = with_shift_settled(study, records)
    weather.require_real_dates(records, study.cohort)
    spec = fit_spec(records, study.features)
    cohort = followed_cohort(records, study, spec)
    features = build_inputs(records, cohort, spec, workers)
    note_other_units(records, spec.definitions.tests)
    weather.check_cover(records, cohort.indexes, features.table, features.spec)
    features = with_coding(_without_blank_features(features), records, study.features)
    return Dataset.of_cohort(records, cohort, features, study)


def from_subjects(subjects: Subjects, study: Study) -> Dataset:
    patient = subjects.table["patient_id"].rle_id().to_numpy()
    features = Inputs(subjects.features, patient, fit_table_spec(subjects, study.features))
    return Dataset.of_subjects(subjects, _without_blank_features(features), study)


def studied_cohort(records: Records, study: Study, spec: FeatureSpec, saved_where: str | None = None) -> Cohort:
    """The cohort, narrowed by `cohort.where`, and to one index a patient if the settings ask for that.

    `saved_where` has the rules that were saved with a model. Those may name values that these records lack.
    """
    cohort = build_cohort(records, study.cohort)
    if (where := study.cohort.where) and cohort.indexes.height:
        from readmit.features.where import cohort_filter
        from readmit.training.leaks import findings_in, not_ruled_on  # SciPy's statistics take a second to import.

        choice = cohort_filter(where, records, cohort, spec)
        choice.check_values(records.log, saved_where)
        findings = findings_in(choice.features, outcome_of(cohort), study.run.horizon)
        if leaks := not_ruled_on(findings, study):
            column, evidence = leaks[0]
            raise InputError(
                f"cohort.where uses '{column}', which seems to give the outcome away: {evidence}. If it really is "
                "known at discharge, list it under features.keep."
            )
        cohort = choice.narrowed(for_scoring=False)
    return with_one_index_each(cohort, study.run.seed) if study.cohort.index == "random" else cohort


def outcome_of(cohort: Cohort) -> Outcome:
    return Outcome.of(cohort.indexes["_time"], cohort.indexes["_event"])


def followed_cohort(
    records: Records,
    study: Study,
    spec: FeatureSpec,
    also: Mapping[str, pl.Expr] | None = None,
    saved_where: str | None = None,
) -> Cohort:
    """The studied cohort, which must not be empty. `also` gives further reasons for a discharge to be no index."""
    cohort = studied_cohort(records, study, spec, saved_where).excluding(also or {})
    if cohort.indexes.is_empty():
        steps = attrition(cohort, records.rows_set_aside)
        lost = "; ".join(f"{step.text.lower()}: {step.removed:,}" for step in steps if step.removed)
        raise InputError(
            f"The cohort is empty: none of the {steps[0].left:,} admissions is an index ({lost}). "
            "Check the dates, the dispositions, and cohort.where, end, index_from and index_to."
        )
    return cohort


def require_enough_patients(data: Dataset) -> None:
    least = 2 * privacy.SMALLEST_GROUP
    if data.patients < least:
        raise InputError(f"A report on under {least} patients would describe individuals. Add data.")


def with_shift_settled(study: Study, records: Records) -> Study:
    """The study with `shifted_dates` on, if most dates lie in the future. Such records have no common end."""
    future = records.admissions["admit"].dt.date() > records.today
    if study.cohort.shifted_dates or future.sum() <= future.len() / 2:
        return study
    days = study.cohort.max_days or 365
    records.log.note(f"Most dates lie in the future, so they are taken as shifted, and followed for {days} days")
    return study.with_settings({"cohort": {"shifted_dates": True, "max_days": days}})


def _without_blank_features(features: Inputs) -> Inputs:
    spec = without_blank(features.spec, features.table)
    if not spec.inputs:
        raise InputError("The data has no features beside its ids, the time and the event. Add some columns.")
    kept = [name for name in features.table.columns if name in spec]
    return replace(features, table=features.table.select(kept), spec=spec)


def own_columns(records: Records, cohort: Cohort, names: Sequence[str]) -> list[pl.Series]:
    """Those of the named columns that the admissions or the patients have, with a value for each index."""
    if not names:
        return []
    indexes, wanted = cohort.indexes, set(map(normalise_name, names))
    people = records.patients_of(indexes)
    present = (name for name in dict.fromkeys([*indexes.columns, *people.columns]) if normalise_name(name) in wanted)
    return [column for name in present if (column := own_column(indexes, people, [name])) is not None]


def _recorded_scores(columns: list[pl.Series], study: Study) -> dict[str, Array]:
    numbers = {normalise_name(column.name): column for column in columns if column.dtype.is_numeric()}
    for name in study.report.compare:
        if normalise_name(name) not in numbers:
            raise InputError(f"report.compare names '{name}', which is not among the records' own columns of numbers.")
    return {name: numbers[normalise_name(name)].cast(float).to_numpy() for name in study.report.compare}


def groups_of(
    records: Records, cohort: Cohort, features: Inputs, study: Study, may_be_blank: bool = False
) -> pl.DataFrame:
    """The columns to split by, with their categories as the records write them.

    A subgroup may be a column that is not among the features, as when training never had it.
    """
    known = set(map(normalise_name, features.table.columns))
    not_features = [name for name in study.report.subgroups if normalise_name(name) not in known]
    further = own_columns(records, cohort, not_features)
    if "site" not in known:
        further.append(cohort.indexes["site"])
    groups = _groups(features.table.hstack(further), study, may_be_blank)
    respelt = (column.name for column in groups if column.dtype == pl.String and column.name in records.spellings)
    return groups.with_columns(pl.col(name).replace(records.spellings[name]) for name in respelt)


def _groups(features: pl.DataFrame, study: Study, may_be_blank: bool = False) -> pl.DataFrame:
    columns = {normalise_name(column.name): column for column in features if may_be_blank or column.count()}
    for name in study.report.subgroups:
        if normalise_name(name) not in columns:
            raise InputError(
                f"report.subgroups names '{name}', which is no column, or is one that was left out as identifying "
                f"(features.keep brings it back). {nearest(name, features.columns)}"
            )
    wanted = dict.fromkeys(map(normalise_name, (*USUAL_SUBGROUPS, *study.report.subgroups)))
    return pl.DataFrame([columns[name] for name in wanted if name in columns])
