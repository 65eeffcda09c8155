"""Everything that the page of rates shows. Each figure has passed the privacy rule."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from readmit.codes.titles import title
from readmit.codes.tokens import token_of
from readmit.core import privacy, values
from readmit.core.arrays import Array
from readmit.core.errors import InputError
from readmit.core.privacy import Count, Published
from readmit.core.records import Records
from readmit.evaluation.drift import period_names
from readmit.evaluation.evidence import can_be_judged
from readmit.evaluation.flow import Definition, FlowStep, flow
from readmit.evaluation.rates.discharges import Discharges
from readmit.evaluation.rates.standardise import Standardised, standardise
from readmit.evaluation.subgroups import OTHERS
from readmit.metrics.intervals import UNKNOWN, Estimate

LEAST_DISCHARGES, MOST_CAUSES = 25, 10
NO_SPREAD = 1e-4


class Group(NamedTuple):
    """A count is None, and a rate NaN, where it is withheld."""

    name: str
    discharges: int | None
    readmissions: int | None
    expected_rate: float
    standardised: Estimate
    differs: Literal["higher", "lower"] | None

    @property
    def observed_rate(self) -> float:
        return np.nan if self.readmissions is None or not self.discharges else self.readmissions / self.discharges


class Period(NamedTuple):
    name: str
    discharges: int
    observed_rate: float
    expected_rate: float


class Cause(NamedTuple):
    words: str
    returns: Published


@dataclass(frozen=True)
class RatesReview:
    """`groups` are in the order of their names. The last may be all those that are too small to name."""

    by: str
    adjusted_for: list[str]
    horizon: float
    simulated: bool
    definition: Definition
    period: tuple[date, date] | None
    discharges: int
    readmissions: int
    is_hierarchical: bool
    group_count: int
    groups: list[Group]
    trend: list[Period]
    causes: list[Cause]
    flow: list[FlowStep]
    notes: list[str]

    @property
    def overall_rate(self) -> float:
        return self.readmissions / self.discharges

    def table(self) -> pl.DataFrame:
        """What `rates.csv` holds."""
        rates = ("observed_rate", "expected_rate", "standardised_rate", "low", "high")
        schema = {"group": pl.String, "discharges": pl.Int64, "readmissions": pl.Int64} | dict.fromkeys(
            rates, pl.Float64
        )
        rows = [(*each[:3], each.observed_rate, each.expected_rate, *each.standardised) for each in self.groups]
        return pl.DataFrame(rows, schema, orient="row").with_columns(pl.col(rates).fill_nan(None).round(5))


def review_rates(counted: Discharges, records: Records) -> RatesReview:
    study, case, patient = counted.study, counted.case, counted.patient
    if not can_be_judged(case, patient) or case.all():
        raise InputError(
            f"Rates need at least {privacy.SMALLEST_GROUP} patients who were readmitted within "
            f"{study.run.horizon:g} days, and as many who were not. Add data."
        )
    names, group = counted.group.unique().sort(), counted.group.rank("dense").to_numpy().astype(int) - 1
    standardised = standardise(counted.case_mix, case, group, patient, study.run.seed)
    discharge = counted.cohort.indexes["discharge"]
    if standardised.is_hierarchical and np.ptp([standardised.low, standardised.high]) < NO_SPREAD:
        records.log.note(
            "The groups differ no more than chance would make them, so the model gives each the overall rate. An "
            "interval of no width then means that no difference can be seen, and not that there is none"
        )
    return RatesReview(
        counted.by,
        counted.adjusted_for,
        study.run.horizon,
        study.simulated,
        Definition.of(study.cohort, records),
        privacy.span(discharge, patient) if counted.cohort.end else None,
        len(case),
        int(case.sum()),
        standardised.is_hierarchical,
        names.len(),
        _groups(names, group, counted, standardised),
        _trend(discharge, counted, standardised.expected_risk) if counted.cohort.end else [],
        _causes(counted.cause.filter(case), patient[case], _common_titles(records)),
        flow(counted.attrition),
        [note.text for note in records.log.notes],
    )


def _groups(names: pl.Series, group: Array, counted: Discharges, standardised: Standardised) -> list[Group]:
    """Groups of a few patients share the last line, as even their names could point at somebody."""
    case, patient = counted.case, counted.patient
    named = np.flatnonzero(privacy.are_groups(_patients(group, patient, names.len())))
    line_of_group = np.full(names.len(), len(named))
    line_of_group[named] = np.arange(len(named))
    line, lines = line_of_group[group], line_of_group.max() + 1
    discharges, cases, expected = (np.bincount(line, each) for each in (None, case, standardised.expected_risk))
    by_outcome = [_patients(line[rows], patient[rows], lines) for rows in (case, ~case)]
    hides_size = privacy.to_withhold(_patients(line, patient, lines))
    hides_cases = privacy.to_withhold(by_outcome[0], hides_size | privacy.are_small(by_outcome[1]))
    # Without shrinkage, a standardised rate's exact interval would give a withheld count away.
    gives_away = hides_cases & (not standardised.is_hierarchical)
    groups = []
    for i in range(lines):
        has_a_rate = i < len(named) and discharges[i] >= LEAST_DISCHARGES and not gives_away[i]
        rate = Estimate(*(float(each[named[i]]) for each in standardised[:3])) if has_a_rate else UNKNOWN
        groups.append(
            Group(
                names[int(named[i])] if i < len(named) else OTHERS,
                None if hides_size[i] else int(discharges[i]),
                None if hides_cases[i] else int(cases[i]),
                np.nan if hides_cases[i] else expected[i] / discharges[i],
                rate,
                "higher" if rate.low > case.mean() + 1e-9 else "lower" if rate.high < case.mean() - 1e-9 else None,
            )
        )
    return groups


def _patients(group: Array, patient: Array, groups: int) -> Array:
    distinct = pl.DataFrame({"group": group, "patient": patient}).unique()
    return np.bincount(distinct["group"].to_numpy(), minlength=groups)


def _trend(discharge: pl.Series, counted: Discharges, expected_risk: Array) -> list[Period]:
    """A period with few readmissions joins the next."""
    names, periods = period_names(discharge), []
    for rows in privacy.merged_groups(names.rank("dense").to_numpy(), counted.case, counted.patient):
        first, last = names.gather(rows).unique().sort()[[0, -1]]
        name = first if first == last else f"{first} to {last}"
        periods.append(Period(name, len(rows), counted.case[rows].mean(), expected_risk[rows].mean()))
    return periods


def _common_titles(records: Records) -> dict[str, str]:
    """A table of titles may come from the records' own rows, where a rare code's title is a few patients' text."""
    if not records.titles:
        return {}
    stays = records.admissions.lazy().select("patient_id", system="diagnosis_system", code="diagnosis")
    rows = [stays] if records.events is None else [stays, records.events]
    coded = pl.concat(each.select("patient_id", name=pl.concat_str("system", "code", separator=":")) for each in rows)
    patients = coded.group_by("name").agg(pl.col("patient_id").n_unique()).collect()
    rare = set(patients.filter(~privacy.are_groups(patients["patient_id"].to_numpy()))["name"])
    return {name: words for name, words in records.titles.items() if name not in rare}


def _causes(diagnosis: pl.Series, patient: Array, titles: dict[str, str]) -> list[Cause]:
    """By each return's principal diagnosis: its category in ICD-10, where those have titles. An ED visit has none."""
    token = values.per_value(diagnosis, lambda code: token_of(code) if code.startswith("icd10:") else code)
    common = privacy.common_levels(token, patient)[:MOST_CAUSES]
    members = [token.eq_missing(each).to_numpy() for each in common]
    counts = privacy.publish(
        [Count.of(patient[rows]) for rows in (*members, ~token.is_in(common).fill_null(False).to_numpy())]
    )
    causes = [Cause(title(each, titles), count) for each, count in zip(common, counts, strict=False)]
    return sorted(causes, key=lambda cause: -(cause.returns.number or 0))
