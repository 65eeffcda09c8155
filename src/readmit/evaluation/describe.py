"""Table 1: who the rows are, in groups."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.codes.titles import title
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.core.privacy import Count, Published
from readmit.features.inputs import Inputs
from readmit.features.spec import Feature

MOST_LEVELS = 6
ALL = "All"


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
    columns = [*groups.values(), ~np.any([~everybody, *groups.values()], axis=0)]
    sizes = privacy.publish([Count.of(patient[rows]) for rows in columns])
    lines: list[Line] = []
    for feature, column in zip(inputs.features, inputs.table, strict=True):
        if column.dtype.is_numeric() and not column.cast(float).is_in([0.0, 1.0]).all():
            spreads = [
                _spread(column.cast(float).to_numpy()[rows], patient[rows]) for rows in (everybody, *groups.values())
            ]
            lines.append(Line(feature.label, spreads))
        else:
            lines += _count_lines(_levels(feature, column, patient), column.is_null().to_numpy(), columns, patient)
    return Population({ALL: privacy.publish([Count.of(patient)])[0], **dict(zip(groups, sizes, strict=False))}, lines)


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
    """By label, from the feature with most blanks down. Where a share would describe a few patients, it is in words."""
    shares: dict[str, float | str] = {}
    for column in sorted(inputs.table, key=pl.Series.null_count, reverse=True):
        feature, blank = inputs.spec[column.name], column.is_null().to_numpy()
        is_derived = feature.block == "earlier" or (
            feature.block == "measurements" and feature.sources != ("measurements",)
        )
        if blank.any() and not is_derived:
            in_words = "nearly all" if blank.mean() > 0.5 else "a few"
            shares[feature.label] = float(blank.mean()) if privacy.splits_safely(blank, inputs.patient) else in_words
    return shares
