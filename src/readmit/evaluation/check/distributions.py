"""One column at a glance."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

BINS, COMMONEST, FEW_NUMBERS = 24, 4, 6
EPOCH = date(1970, 1, 1)


class Level(NamedTuple):
    value: str
    share: float


class Spread(NamedTuple):
    """Numbers or dates. The `bins` leave out the hundredth at each end, so that a stray value does not flatten them."""

    least: float | date
    median: float | date
    greatest: float | date
    bins: Sequence[int]
    first_edge: float | date
    last_edge: float | date


class Distribution(NamedTuple):
    """It has either a `spread` or its `commonest` values, whose shares are of the rows that are not blank."""

    blank_share: float
    distinct: int
    spread: Spread | None = None
    commonest: Sequence[Level] = ()


def distribution_of(column: pl.Series) -> Distribution:
    filled = column.drop_nulls()
    if filled.dtype.is_float():
        filled = filled.filter(filled.is_finite())
    blank_share, distinct = 1 - filled.len() / max(column.len(), 1), filled.n_unique()
    is_dated = filled.dtype in (pl.Date, pl.Datetime)
    if distinct and (is_dated or (filled.dtype.is_numeric() and distinct > FEW_NUMBERS)):
        return Distribution(blank_share, distinct, spread_of(filled))
    counts = filled.rename("value").value_counts().sort("count", "value", descending=[True, False]).head(COMMONEST)
    commonest = [Level(_spelt(value), count / filled.len()) for value, count in counts.rows()]
    return Distribution(blank_share, distinct, commonest=commonest)


def as_written(cells: pl.Series) -> Distribution:
    """For cells that have not been read. Plain numbers are shown as numbers, and all else as text."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        return Distribution(cells.null_count() / max(cells.len(), 1), 0)
    if cells.dtype != pl.String:
        return distribution_of(cells)
    text = cells.str.strip_chars().replace("", None)
    numbers = text.cast(pl.Float64, strict=False)
    return distribution_of(numbers if numbers.count() == text.count() else text)


def spread_of(filled: pl.Series) -> Spread:
    """Of a column that has values, and no blanks."""
    is_dated = filled.dtype.is_temporal()
    numbers = (filled.cast(pl.Date).to_physical() if is_dated else filled).cast(pl.Float64).to_numpy()
    least, low, median, high, greatest = np.quantile(numbers, [0, 0.01, 0.5, 0.99, 1], method="nearest").tolist()
    bins = _bins(numbers[(numbers >= low) & (numbers <= high)] - low, high - low)

    def shown(number: float) -> float | date:
        return EPOCH + timedelta(number) if is_dated else number

    return Spread(shown(least), shown(median), shown(greatest), bins, shown(low), shown(high))


def _bins(from_zero: np.ndarray, width: float) -> list[int]:
    """Each holds as many of the possible values as the next, or else whole numbers would look like a comb."""
    steps = np.diff(np.unique(from_zero))
    step = float(np.median(steps)) if len(steps) else 1.0
    places = np.round(from_zero / step)
    steps_a_bin = np.ceil((round(width / step) + 1) / BINS)
    return np.bincount((places // steps_a_bin).astype(int)).tolist()


def _spelt(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.12g}" if isinstance(value, float) else str(value)
