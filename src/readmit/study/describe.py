"""Table 1: who the rows are, in groups."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from readmit.arrays import Array

SMALLEST_COUNT = 11
MOST_LEVELS = 6


class Count(NamedTuple):
    number: int
    of: int


class Spread(NamedTuple):
    mean: float
    deviation: float


class Line(NamedTuple):
    """A cell for each group. It is None where a count under 11 would show, or could be worked out."""

    label: str
    cells: list[Count | Spread | None]


def describe(table: pl.DataFrame, groups: Mapping[str, Array]) -> list[Line]:
    """Means for numbers, counts for flags and for each column's commonest categories."""
    lines = []
    for column in table:
        if column.dtype.is_numeric() and not set(column.drop_nulls().unique().head(3)) <= {0, 1}:
            lines.append(Line(column.name, [_spread(column.filter(rows).drop_nulls()) for rows in groups.values()]))
            continue
        if column.dtype.is_numeric():
            flags = {column.name: column.eq_missing(1)}
        else:
            counts = column.drop_nulls().rename("level").value_counts().sort("count", "level", descending=[True, False])
            common = counts.filter(pl.col("count") >= SMALLEST_COUNT)["level"].head(MOST_LEVELS)
            flags = {f"{column.name}: {level}": column.eq_missing(level) for level in common}
        found = {
            label: [Count(int(flag.filter(rows).sum()), int(rows.sum())) for rows in groups.values()]
            for label, flag in flags.items()
        }
        # What the lines leave over is a count too.
        rest = [
            Count(sum(cells[i].number for cells in found.values()), int(rows.sum()))
            for i, rows in enumerate(groups.values())
        ]
        hidden = [label for label, cells in found.items() if any(map(_small, cells))]
        if len(hidden) == 1 or (not hidden and any(map(_small, rest))):
            hidden += [label for label in found if label not in hidden][-1:]
        for label, cells in found.items():
            # The first group is everybody, so the groups after it are hidden together.
            overall = [None if _small(cells[0]) else cells[0]]
            lines.append(Line(label, [*overall, *([None] * (len(cells) - 1) if label in hidden else cells[1:])]))
    return lines


def _spread(values: pl.Series) -> Spread | None:
    numbers = values.cast(float).to_numpy()
    return Spread(numbers.mean(), numbers.std(ddof=1)) if len(numbers) >= SMALLEST_COUNT else None


def _small(cell: Count) -> bool:
    return 0 < cell.number < SMALLEST_COUNT or 0 < cell.of - cell.number < SMALLEST_COUNT
