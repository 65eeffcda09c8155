"""The cohort as a report describes it: who is counted, what they were like, and what happened to them over time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit import metrics
from readmit.codes.titles import title
from readmit.cohort.attrition import Step
from readmit.core import privacy
from readmit.core.arrays import READMITTED, Array, Outcome
from readmit.core.privacy import Count, Published
from readmit.core.schema import Schema
from readmit.core.settings import CohortSettings
from readmit.evaluation.evidence import quantile_groups
from readmit.features.inputs import Inputs
from readmit.features.spec import Feature
from readmit.metrics.population import causes_of

MOST_LEVELS = 6
ALL = "All"

EVENTS_FOR_A_TENTH = 300


class Spread(NamedTuple):
    mean: float
    deviation: float


class Line(NamedTuple):
    """A cell for each group. A spread is None where it would describe a few patients."""

    label: str
    cells: list[Published] | list[Spread | None]


class Population(NamedTuple):
    sizes: dict[str, Published]
    lines: list[Line]


def describe(inputs: Inputs, groups: Mapping[str, Array]) -> Population:
    """Means for numbers, and counts for flags and the commonest categories: for all rows, then for each group.

    The groups do not overlap. If one of them is small, there are only the figures for all.
    """
    patient, everybody = inputs.patient, np.ones(len(inputs), bool)
    groups = dict(groups) if all(privacy.is_group(patient[rows]) for rows in groups.values()) else {}
    # Rows in no group, and values on no line, could be had by subtraction. So they are counted too, though not shown.
    in_no_group = ~np.any([~everybody, *groups.values()], axis=0)
    columns = [*groups.values(), in_no_group]
    sizes = privacy.publish([Count.of(patient[rows]) for rows in columns])
    lines: list[Line] = []
    for feature, column in zip(inputs.features, inputs.table, strict=True):
        if column.dtype.is_numeric() and not column.cast(float).is_in([0.0, 1.0]).all():
            numbers = column.cast(float).to_numpy()
            spreads = [_spread(numbers[rows], patient[rows]) for rows in (everybody, *groups.values())]
            lines.append(Line(feature.label, spreads))
        else:
            lines += _count_lines(_levels(feature, column, patient), column.is_null().to_numpy(), columns, patient)
    return Population({ALL: privacy.publish([Count.of(patient)])[0], **dict(zip(groups, sizes, strict=False))}, lines)


def is_summary_of_a_test(feature: Feature) -> bool:
    """Whether it is a mean, a trend or the like, and not the test's latest result."""
    return feature.block == "measurements" and feature.sources != ("measurements",)


def level_label(feature: Feature, level: str) -> str:
    is_code = feature.kind == "code" and level.startswith("icd")
    return f"{feature.label}: {title(level, {}) if is_code else level.replace('_', ' ')}"


def _levels(feature: Feature, column: pl.Series, patient: Array) -> dict[str, Array]:
    if column.dtype.is_numeric():
        return {feature.label: column.eq_missing(1).to_numpy()}
    common = privacy.common_levels(column, patient)[:MOST_LEVELS]
    return {level_label(feature, level): column.eq_missing(level).to_numpy() for level in common}


def _count_lines(levels: dict[str, Array], blank: Array, columns: list[Array], patient: Array) -> Iterator[Line]:
    """Another table gives the share of blanks, so they are counted apart from the other values that have no line."""
    rows_of_lines = [*levels.values(), blank, ~np.any([blank, *levels.values()], axis=0)]
    totals = privacy.publish([Count.of(patient[rows]) for rows in rows_of_lines])
    cells = privacy.publish([Count.of(patient[rows & column]) for rows in rows_of_lines for column in columns])
    for i, label in enumerate(levels):
        of_groups = cells[i * len(columns) : (i + 1) * len(columns) - 1]
        yield Line(label, [totals[i], *of_groups])


def _spread(numbers: Array, patient: Array) -> Spread | None:
    if not privacy.can_summarise(numbers, patient):
        return None
    return Spread(float(np.nanmean(numbers)), float(np.nanstd(numbers, ddof=1)))


def blank_shares(inputs: Inputs) -> dict[str, float | str]:
    """Each feature's share of blanks, the largest first. A share that would describe a few patients is in words."""
    shares: dict[str, float | str] = {}
    for column in sorted(inputs.table, key=pl.Series.null_count, reverse=True):
        feature, blank = inputs.spec[column.name], column.is_null().to_numpy()
        is_derived = feature.block == "earlier" or is_summary_of_a_test(feature)
        if blank.any() and not is_derived:
            in_words = "nearly all" if blank.mean() > 0.5 else "a few"
            shares[feature.label] = float(blank.mean()) if privacy.splits_safely(blank, inputs.patient) else in_words
    return shares


class FlowStep(NamedTuple):
    text: str
    rows: Published
    is_removal: bool


class Definition(NamedTuple):
    """The cohort's rules, whether CMS's lists were given, and whether its exclusions were among them."""

    settings: CohortSettings
    has_lists: bool
    has_exclusions: bool

    @classmethod
    def of(cls, settings: CohortSettings, schema: Schema) -> "Definition":
        lists = schema.value_sets
        return cls(settings, lists is not None, lists is not None and lists.has_exclusions)


def flow(attrition: Sequence[Step]) -> list[FlowStep]:
    """The attrition as it may be shown. The last count is exact. The others add up, so they are published together."""
    *steps, last = attrition
    counts = privacy.publish([Count(step.removed or step.left, step.patients) for step in steps])
    before = [FlowStep(step.text, count, bool(step.removed)) for step, count in zip(steps, counts, strict=True)]
    return [*before, FlowStep(last.text, Published(last.left), is_removal=False)]


class Incidence(NamedTuple):
    """A cumulative incidence, at days far enough apart that no rise stands for a few patients."""

    days: Array
    risk: Array


class RiskGroup(NamedTuple):
    name: str
    observed: Incidence
    predicted: dict[float, float]


def incidences(outcome: Outcome, patient: Array, until: float) -> dict[int, Incidence]:
    """The cumulative incidence of each cause that enough patients have."""
    curves = {cause: _incidence(outcome, patient, cause, until) for cause in causes_of(outcome.event)}
    return {cause: curve for cause, curve in curves.items() if len(curve.days) > 1}


def risk_groups(outcome: Outcome, risks: Mapping[float, Array], horizon: float, patient: Array) -> list[RiskGroup]:
    """The lowest half by risk, the middle, and the highest tenth (or thirds, in small data)."""
    cuts, names = [0.5, 0.9], ["Lowest half", "Next 40%", "Highest 10%"]
    if (outcome.event == READMITTED).sum() < EVENTS_FOR_A_TENTH:
        cuts, names = [1 / 3, 2 / 3], ["Lowest third", "Middle third", "Highest third"]
    group, groups = quantile_groups(risks[horizon], cuts), []
    for number, name in enumerate(names):
        rows = group == number
        observed = _incidence(outcome.take(rows), patient[rows], READMITTED, until=max(365, 2 * horizon))
        if len(observed.days) == 1:
            return []
        predicted = {day: float(risk[rows].mean()) for day, risk in risks.items() if day <= observed.days[-1]}
        groups.append(RiskGroup(name, observed, predicted))
    return groups


def _incidence(outcome: Outcome, patient: Array, cause: int, until: float) -> Incidence:
    """One cause's curve, which ends while enough patients are still followed."""
    followed = privacy.span(pl.Series(outcome.time), patient)
    if followed is None:
        return Incidence(np.zeros(1), np.zeros(1))
    shown = (outcome.event == cause) & (outcome.time <= min(until, followed[1]))
    days = privacy.group_ends(outcome.time[shown], patient[shown])
    risk = metrics.aalen_johansen(*outcome).risk(days, cause)[0]
    return Incidence(np.r_[0, days], np.r_[0, risk])
