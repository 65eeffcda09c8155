"""Everything that the page of rates shows. Each figure has passed the privacy rule."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.codes.systems import token_of
from readmit.codes.titles import title
from readmit.core import privacy, values
from readmit.core.arrays import Array
from readmit.core.errors import InputError
from readmit.core.privacy import Count, Published
from readmit.core.records import Records
from readmit.evaluation.describe import Definition, FlowStep, flow
from readmit.evaluation.rates.discharges import PERIODS, Discharges, Point, Span, calendar, follow_the_calendar, trend
from readmit.evaluation.rates.lines import Lines, lines_of
from readmit.evaluation.rates.ratios import Standardised, design, standardise
from readmit.evaluation.rates.verdicts import LEAST_DISCHARGES, Comparison, GroupVerdict, compare
from readmit.metrics.intervals import UNKNOWN, Estimate

MOST_CAUSES = 10

LEAST_FITTED_APART = 5
NO_SPREAD = 1e-4
FIGURES = ("observed_rate", "expected_rate", "standardised_rate", "low", "high", "ratio", "ratio_low", "ratio_high")


class Cause(NamedTuple):
    words: str
    returns: Published


class Group(NamedTuple):
    """A count is None, and a rate NaN, where it is withheld. `ratio` is to the rest, and gives the `verdict`."""

    name: str
    discharges: int | None = None
    readmissions: int | None = None
    expected_rate: float = np.nan
    standardised: Estimate = UNKNOWN
    ratio: Estimate = UNKNOWN
    verdict: GroupVerdict = "not judged"

    @property
    def observed_rate(self) -> float:
        return np.nan if self.readmissions is None or not self.discharges else self.readmissions / self.discharges


@dataclass(frozen=True)
class RatesReview:
    """`groups` are in the order of their names. The last may be all those that are too small to name.

    Attributes:
        spans: When each group was, if they are periods. Otherwise it is empty.
        left_out: The groups that are in no total, as it would give their counts away. There is then no `flow`.
    """

    by: str
    adjusted_for: list[str]
    horizon: float
    simulated: bool
    definition: Definition
    period: tuple[date, date] | None
    discharges: int
    readmissions: int
    is_hierarchical: bool
    groups: list[Group]
    spans: dict[str, Span]
    left_out: list[str]
    trend: list[Point]
    causes: list[Cause]
    flow: list[FlowStep]
    notes: list[str]

    @property
    def overall_rate(self) -> float:
        return self.readmissions / self.discharges

    def having(self, *verdicts: GroupVerdict) -> list[Group]:
        return [group for group in self.groups if group.verdict in verdicts]

    def table(self) -> pl.DataFrame:
        """What `rates.csv` holds."""
        counts = {"group": pl.String, "discharges": pl.Int64, "readmissions": pl.Int64}
        schema = counts | dict.fromkeys(FIGURES, pl.Float64) | {"verdict": pl.String}
        rows = [
            (
                *(each.name, each.discharges, each.readmissions),
                *(each.observed_rate, each.expected_rate, *each.standardised, *each.ratio),
                each.verdict,
            )
            for each in self.groups
        ]
        return pl.DataFrame(rows, schema, orient="row").with_columns(pl.col(FIGURES).fill_nan(None).round(5))


def review_rates(counted: Discharges, records: Records) -> RatesReview:
    study = counted.study
    lines = lines_of(counted.group, counted.case, counted.patient)
    rows = np.flatnonzero(lines.counted_rows)
    if not len(rows):
        raise InputError(
            f"Rates need at least {privacy.SMALLEST_GROUP} patients who were readmitted within "
            f"{study.run.horizon:g} days, and as many who were not, in a group or to spare. Add data."
        )
    X = design(counted.case_mix, counted.patient)
    case, patient = counted.case[rows], counted.patient[rows]
    fitted = _fitted_groups(counted, lines)
    standardised = standardise(X[rows], case, fitted, study.run.seed)
    if standardised.is_hierarchical and np.ptp([standardised.low, standardised.high]) < NO_SPREAD:
        records.log.note(
            "CMS's model draws every standardised rate all the way to the overall rate, with an interval of no width. "
            "The verdicts do not rest on that model"
        )
    groups = _groups(lines, compare(X, counted.case, counted.patient, lines), standardised, fitted)

    discharge, spans, points = counted.cohort.indexes["discharge"], {}, []
    if counted.period:
        spans = calendar(discharge.filter(lines.is_named[lines.of_row]), PERIODS[counted.period])
        by_name = {name: Group(name) for name in spans} | {group.name: group for group in groups}
        groups = list(by_name.values())
        points = [Point(spans[name], by_name[name].observed_rate, by_name[name].expected_rate) for name in spans]
    elif counted.cohort.end and not (lines.pool_counts and follow_the_calendar(counted.group, discharge)):
        # Otherwise a point of the trend, less the groups that are shown, could be a withheld count.
        points = trend(discharge.gather(rows), case, patient, standardised.expected_risk)

    left_out = [] if lines.pool_counts else [lines.names[line] for line in np.flatnonzero(lines.is_withheld)]
    return RatesReview(
        by=counted.by,
        adjusted_for=counted.adjusted_for,
        horizon=study.run.horizon,
        simulated=study.simulated,
        definition=Definition.of(study.cohort, records.schema),
        period=privacy.span(discharge.gather(rows), patient) if counted.cohort.end else None,
        discharges=len(case),
        readmissions=int(case.sum()),
        is_hierarchical=standardised.is_hierarchical,
        groups=groups,
        spans=spans,
        left_out=left_out,
        trend=points,
        causes=_commonest_causes(counted.cause.gather(rows[case]), patient[case], records),
        flow=[] if left_out else flow(counted.attrition),
        notes=[note.text for note in records.log.notes],
    )


def _fitted_groups(counted: Discharges, lines: Lines) -> Array:
    """Each counted row's group in CMS's model, numbered from 0.

    The spread between groups shows in every standardised rate, and could give the withheld counts away if they are
    few, or if nothing else goes into the model. Then they are fitted as one group.
    """
    group = counted.group.rank("dense").to_numpy().astype(int)
    if lines.is_withheld.sum() < LEAST_FITTED_APART or not counted.adjusted_for:
        group[lines.is_withheld[lines.of_row]] = 0
    return np.unique(group[lines.counted_rows], return_inverse=True)[1]


def _groups(lines: Lines, comparisons: list[Comparison], standardised: Standardised, fitted: Array) -> list[Group]:
    line_of_row = lines.of_row[lines.counted_rows]
    expected = np.bincount(line_of_row, standardised.expected_risk)
    fitted_of_line = np.zeros(len(lines.names), int)
    fitted_of_line[line_of_row] = fitted
    groups = []
    for line, (name, (verdict, ratio)) in enumerate(zip(lines.names, comparisons, strict=True)):
        discharges = int(lines.discharges[line])
        if lines.is_withheld[line]:
            groups.append(Group(name, None if lines.hides_size[line] else discharges, verdict=verdict))
            continue
        rate = UNKNOWN
        if lines.is_named[line] and discharges >= LEAST_DISCHARGES:
            rate = standardised.of_group(fitted_of_line[line])
        readmissions = int(lines.readmissions[line])
        groups.append(Group(name, discharges, readmissions, expected[line] / discharges, rate, ratio, verdict))
    return groups


def _commonest_causes(diagnosis: pl.Series, patient: Array, records: Records) -> list[Cause]:
    """The commonest principal diagnoses of the returns, by category in ICD-10. A return to the ED has none."""
    token = values.per_value(diagnosis, lambda code: token_of(code) if code.startswith("icd10:") else code)
    common = privacy.common_levels(token, patient)[:MOST_CAUSES]
    members = [token.eq_missing(each).to_numpy() for each in common]
    the_rest = ~token.is_in(common).fill_null(False).to_numpy()
    counts = privacy.publish([Count.of(patient[rows]) for rows in (*members, the_rest)])
    titles = _common_titles(records)
    causes = [Cause(title(each, titles), count) for each, count in zip(common, counts, strict=False)]
    return sorted(causes, key=lambda cause: -(cause.returns.number or 0))


def _common_titles(records: Records) -> dict[str, str]:
    """The titles of all but rare codes. Titles may come from the records' rows, and so be a few patients' text."""
    if not records.titles:
        return {}
    stays = records.admissions.lazy().select("patient_id", system="diagnosis_system", code="diagnosis")
    rows = [stays] if records.events is None else [stays, records.events]
    coded = pl.concat(each.select("patient_id", name=pl.concat_str("system", "code", separator=":")) for each in rows)
    patients = coded.group_by("name").agg(pl.col("patient_id").n_unique()).collect()
    rare = set(patients.filter(~privacy.are_groups(patients["patient_id"].to_numpy()))["name"])
    return {name: words for name, words in records.titles.items() if name not in rare}
