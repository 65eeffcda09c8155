"""The discharges that a rate counts, each with its group, its case mix and its outcome, and the rate over time."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.cohort import Cohort
from readmit.cohort.attrition import Step, attrition
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.core.errors import InputError, nearest
from readmit.core.records import Records
from readmit.core.settings import Study
from readmit.core.values import normalise_name
from readmit.evaluation.subgroups import NOT_RECORDED, levels_of
from readmit.features.build import build_inputs
from readmit.features.fitting import fit_spec
from readmit.features.inputs import Inputs
from readmit.ingest.names import COLUMNS
from readmit.training.audit import stop_at_leaks
from readmit.training.dataset import followed_cohort, outcome_of, with_shift_settled

CASE_MIX = ("age", "sex", "charlson", "diagnosis")
MOST_GROUPS = 20_000

MOST_POINTS = 36


@dataclass(frozen=True)
class Discharges:
    """The counted discharges.

    Attributes:
        case: Whether each was readmitted within the horizon.
        by: The label of the column that gives each its `group`.
        period: Month, quarter or year, if that is what the groups are.
        adjusted_for: The labels of the columns of `case_mix`.
        cause: The principal diagnosis of each return.
    """

    study: Study
    cohort: Cohort
    attrition: list[Step]
    patient: Array
    case: Array
    by: str
    period: str | None
    group: pl.Series
    case_mix: pl.DataFrame
    adjusted_for: list[str]
    cause: pl.Series


def counted_discharges(records: Records, study: Study) -> Discharges:
    study = with_shift_settled(study, records)
    horizon, spec = study.run.horizon, fit_spec(records, study.features)
    if horizon > (study.cohort.max_days or horizon):
        raise InputError(f"A rate at {horizon:g} days needs that much follow-up. Raise cohort.max_days.")
    days_followed = (pl.col("_followed_until") - pl.col("discharge")).dt.total_days()
    too_late = {f"Discharged under {horizon:g} days before follow-up ends": days_followed < horizon}
    cohort = followed_cohort(records, study, spec, too_late)
    features, indexes = build_inputs(records, cohort, spec), cohort.indexes
    category = pl.format("{}:{}", "_system", pl.col("_code").str.head(spec.definitions.diagnosis_characters))
    diagnosis = indexes.select(pl.when(pl.col("_system").str.starts_with("icd")).then(category).otherwise("_code"))
    table = features.table.with_columns(diagnosis.to_series().alias("diagnosis"))
    names = _names(table, records)
    by = _column(study.rates.by or "", "--by", names | {name: name for name in PERIODS if name not in names})
    adjust = _case_mix(study, by, names)
    outcome = outcome_of(cohort)
    stop_at_leaks(Inputs(table.select(name for name in adjust if name in spec), features.patient, spec), outcome, study)
    return Discharges(
        study,
        cohort,
        attrition(cohort, records.rows_set_aside),
        features.patient,
        outcome.cases(horizon),
        spec.label(by),
        None if by in table.columns else by,
        _groups(by, table, cohort, records),
        table.select(adjust),
        [spec.label(name) for name in adjust],
        indexes["_return_diagnosis"],
    )


def _case_mix(study: Study, by: str, names: dict[str, str]) -> list[str]:
    """The columns to adjust for."""
    if study.rates.adjust is None:
        return [name for name in CASE_MIX if name in names and name != by and name not in study.features.ignore]
    columns = list(dict.fromkeys(_column(name, "rates.adjust", names) for name in study.rates.adjust))
    if by in columns:
        raise InputError(
            f"rates.adjust names {by}, which the groups are by. That would hide every difference. Take it out."
        )
    return columns


def _names(table: pl.DataFrame, records: Records) -> dict[str, str]:
    """Each column that has values, by its name, its header in the user's files, and any usual name for it."""
    present = [column.name for column in table if column.count()]
    names = [(name, "site") for name in COLUMNS["admissions"]["site"]]
    names += [(column.header, column.name) for column in records.schema.columns("admissions", "patients")]
    names += [(column, column) for column in present]
    return {normalise_name(name): column for name, column in names if column in present}


def _column(name: str, setting: str, names: dict[str, str]) -> str:
    if normalise_name(name) not in names:
        choices = dict.fromkeys(each for each in names.values() if not each.startswith("lab_"))
        raise InputError(f"{setting} names '{name}', which is no column of the cohort. {nearest(name, choices)}")
    return names[normalise_name(name)]


def _groups(by: str, table: pl.DataFrame, cohort: Cohort, records: Records) -> pl.Series:
    """Each discharge's group. Ages go in bands, and other measures in thirds."""
    if by not in table.columns:
        if cohort.end is None:
            raise InputError(f"These records have shifted dates, so they have no {by}s. Choose a column for --by.")
        return cohort.indexes["discharge"].dt.strftime(PERIODS[by].name_format)
    column = table[by]
    if column.dtype.is_numeric():
        return levels_of(column)[0]
    if column.n_unique() > MOST_GROUPS:
        raise InputError(f"{by} has over {MOST_GROUPS:,} values. Choose a column with fewer.")
    return column.replace(records.spellings.get(by, {})).fill_null(NOT_RECORDED)


class Unit(NamedTuple):
    months: int
    name_format: str

    @property
    def length(self) -> str:
        return f"{self.months}mo"


PERIODS = {"month": Unit(1, "%Y-%m"), "quarter": Unit(3, "%Y Q%q"), "year": Unit(12, "%Y")}


class Span(NamedTuple):
    """From `start` up to the day before `end`."""

    start: date
    end: date

    @property
    def middle(self) -> date:
        return self.start + (self.end - self.start) / 2


class Point(NamedTuple):
    span: Span
    observed_rate: float
    expected_rate: float


def calendar(days: pl.Series, unit: Unit) -> dict[str, Span]:
    """Every period from that of the first of these days to that of the last, by name."""
    if days.is_empty():
        return {}
    first, last = days.dt.truncate(unit.length).sort()[[0, -1]]
    starts = pl.date_range(first, last, unit.length, eager=True)
    spans = map(Span, starts, starts.dt.offset_by(unit.length))
    return dict(zip(starts.dt.strftime(unit.name_format), spans, strict=True))


def follow_the_calendar(group: pl.Series, days: pl.Series) -> bool:
    """Whether these groups are periods by another name, such as financial years: most months have only one."""
    months = pl.DataFrame({"group": group, "month": days.dt.truncate("1mo")}).unique()["month"]
    return 2 * months.is_unique().sum() > months.n_unique()


def trend(discharge: pl.Series, case: Array, patient: Array, expected_risk: Array) -> list[Point]:
    """The rate by the shortest period that gives a legible chart. A period with few readmissions joins the next."""
    legible = (unit for unit in PERIODS.values() if len(calendar(discharge, unit)) <= MOST_POINTS)
    length = next(legible, PERIODS["year"]).length
    start = discharge.dt.truncate(length)
    end = start.dt.offset_by(length)
    points = []
    for rows in privacy.merged_groups(start.to_physical().to_numpy(), case, patient):
        span = Span(start.gather(rows).sort()[0], end.gather(rows).sort()[-1])
        points.append(Point(span, float(np.mean(case[rows])), float(np.mean(expected_risk[rows]))))
    return points
