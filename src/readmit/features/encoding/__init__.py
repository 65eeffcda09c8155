"""Features as the matrix of numbers that a model is given.

`Encoding` does this for a table's numbers and categories. The modules of this package do it for what needs more.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numba
import numpy as np
import polars as pl

from readmit.core import privacy
from readmit.core.arrays import Array, evenly_spaced
from readmit.core.errors import InputError, listed
from readmit.features.inputs import Inputs

BLANK = "(blank)"
MAX_LEVELS = 100
LARGEST_STANDARD_SCORE = 5
OUTLIER_RANGES = 3
"""An outlier lies further outside the middle 90% of the values than so many times their range."""
BENDS = (0.005, 0.15, 0.5, 0.85, 0.995)
BEND_NAMES = ("low", "above the median", "high")
TEXT = (pl.String, pl.Categorical, pl.Enum)


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a table becomes a matrix, as learnt from the training rows.

    The matrix has these columns, in order: the `numbers`, an indicator for each number that had `blanks`, an indicator
    for each of the categories' `levels`, and three terms of a linear spline for each of the `bends`.

    Attributes:
        fill: Each number's median, which stands in for its blanks.
        stretch: The value from which each number is taken on a log scale, as arcsinh(x / stretch). It is 0 for a number
            that keeps its own scale.
        centre, scale: What each column of the matrix is standardised by.
        limit: Standardised values are clipped to so many standard deviations, as networks need.
        flags: The numbers that are only ever 0 or 1.
        bends: The quantiles at `BENDS` of each laboratory value. Values are clipped to the outer two. The inner three
            are the spline's knots, so that a linear model's risk can rise on both sides of normal.
    """

    numbers: list[str]
    blanks: list[str]
    levels: dict[str, list[str]]
    fill: Array
    stretch: Array
    centre: Array
    scale: Array
    limit: float | None
    flags: list[str]
    bends: dict[str, list[float]]

    @classmethod
    def fit(cls, inputs: Inputs, robust: bool = False, splines: bool = False) -> "Encoding":
        """`robust` logs long tails and clips outliers. `splines` adds the spline terms of laboratory values."""
        numbers = _usable_numbers(inputs)
        bends = _bends(inputs, numbers) if splines else {}
        blanks, medians, stretches = [], [], []
        for name, values in numbers.items():
            is_blank = ~np.isfinite(values)
            if is_blank.any() and _are_enough(inputs, is_blank):
                blanks.append(name)
            known = pl.Series(values[~is_blank] if is_blank.any() else values)
            medians.append(known.median())
            stretches.append(_stretch(known) if robust and name not in bends else 0.0)
        unstandardised = cls(
            numbers=list(numbers),
            blanks=blanks,
            levels={column.name: _levels(column, inputs) for column in inputs.table if not _is_number(column)},
            fill=np.array(medians, dtype=float),
            stretch=np.array(stretches),
            centre=np.zeros(1),
            scale=np.ones(1),
            limit=LARGEST_STANDARD_SCORE if robust else None,
            flags=[],
            bends=bends,
        )

        columns = unstandardised.unscaled(inputs.table).T
        if robust:
            for column in columns[: len(numbers)]:
                _clip_outliers(column)
        centre, spread, is_flag = _summaries(columns)
        is_constant = ~(spread > 1e-9 * np.abs(centre))
        # A rare flag scaled by its own tiny spread would escape every penalty.
        scale = np.where(is_flag, np.maximum(spread, 0.3), np.where(is_constant, 1, spread))
        return replace(unstandardised, centre=centre, scale=scale, flags=list(compress(numbers, is_flag)))

    @property
    def names(self) -> list[str]:
        """The name of each column of the matrix."""
        of_blanks = [f"{name}={BLANK}" for name in self.blanks]
        of_levels = [f"{name}={level}" for name, levels in self.levels.items() for level in levels]
        of_bends = [f"{name} {side}" for name in self.bends for side in BEND_NAMES]
        return [*self.numbers, *of_blanks, *of_levels, *of_bends]

    @property
    def sources(self) -> list[str]:
        """The feature that each column of the matrix is made from."""
        of_levels = [name for name, levels in self.levels.items() for _ in levels]
        of_bends = [name for name in self.bends for _ in BEND_NAMES]
        return [*self.numbers, *self.blanks, *of_levels, *of_bends]

    @property
    def width(self) -> int:
        """The number of columns of `dense` and `for_trees`. It is at least one, as torch and XGBoost need."""
        return max(1, len(self.names))

    def dense(self, table: pl.DataFrame) -> Array:
        """Returns the standardised matrix in single precision, for a network."""
        return self._as_float32(self.scaled(table))

    def for_trees(self, table: pl.DataFrame) -> Array:
        """Returns the matrix in single precision with its blanks, which trees can split on."""
        return self._as_float32(self.with_gaps(table).clip(-1e30, 1e30))

    def scaled(self, table: pl.DataFrame) -> Array:
        """Returns the standardised matrix."""
        matrix = self.unscaled(table)
        matrix -= self.centre
        matrix /= self.scale
        return matrix.clip(-self.limit, self.limit, out=matrix) if self.limit else matrix

    def unscaled(self, table: pl.DataFrame) -> Array:
        """Returns the matrix with its blanks filled, its spline terms computed and its long tails logged."""
        matrix = self.with_gaps(table)
        numbers = matrix[:, : len(self.numbers)]
        np.copyto(numbers, self.fill, where=np.isnan(numbers))

        column = matrix.shape[1] - len(BEND_NAMES) * len(self.bends)
        for name, (least, low, median, high, most) in self.bends.items():
            values = numbers[:, self.numbers.index(name)]
            values.clip(least, most, out=values)
            for beyond_the_knot in (low - values, values - median, values - high):
                matrix[:, column] = np.maximum(beyond_the_knot, 0)
                column += 1

        is_logged = self.stretch > 0
        numbers[:, is_logged] = np.arcsinh(numbers[:, is_logged] / self.stretch[is_logged])
        return matrix

    def with_gaps(self, table: pl.DataFrame) -> Array:
        """Returns the matrix in the table's own units, with NaN for a blank number and 0 for the spline terms."""
        if missing := [name for name in (*self.numbers, *self.levels) if name not in table.columns]:
            raise InputError(f"The model was trained with columns that are missing here: {listed(missing)}. Add them.")
        matrix = np.zeros((table.height, len(self.names)), order="F")
        for i, name in enumerate(self.numbers):
            values = _floats(table[name])
            matrix[:, i] = values
            matrix[np.isinf(values), i] = np.nan

        start = len(self.numbers) + len(self.blanks)
        had_blanks = [self.numbers.index(name) for name in self.blanks]
        matrix[:, len(self.numbers) : start] = np.isnan(matrix[:, had_blanks])

        for name, levels in self.levels.items():
            words = table[name].cast(pl.String)
            if table[name].dtype not in TEXT and words.count() and not words.is_in(levels).any():
                raise InputError(f"{name} has another type than in training. Give it as it was then.")
            words = words.fill_null(BLANK) if words.has_nulls() else words
            level = words.cast(pl.Enum(levels), strict=False).to_physical().to_numpy()
            rows = np.flatnonzero(~np.isnan(level))
            matrix[rows, start + level[rows].astype(int)] = 1
            start += len(levels)
        return matrix

    def _as_float32(self, matrix: Array) -> Array:
        return np.ascontiguousarray(matrix if self.names else np.zeros((len(matrix), 1)), dtype=np.float32)

    def typical(self) -> dict[str, float | str | None]:
        """Returns each feature's median or commonest level in training, or None if it was mostly blank."""
        typical: dict[str, float | str | None] = {}
        for name, median in zip(self.numbers, self.fill, strict=True):
            typical[name] = None if self._share(name, BLANK) > 0.5 else float(median)
        for name in self.levels:
            level = self.commonest(name)
            typical[name] = None if level == BLANK else level
        return typical

    def without_blanks(self, name: str) -> tuple[float, float]:
        """Returns a column's mean and standard deviation in training, over the rows in which it had a value."""
        column = self.names.index(name)
        mean, deviation = float(self.centre[column]), float(self.scale[column])
        if name not in self.blanks:
            return mean, deviation
        share_blank, fill = self._share(name, BLANK), float(self.fill[column])
        known_mean = (mean - share_blank * fill) / (1 - share_blank)
        known_square = (deviation**2 + mean**2 - share_blank * fill**2) / (1 - share_blank)
        return known_mean, max(known_square - known_mean**2, 0) ** 0.5 or deviation

    def commonest(self, name: str, but: str | None = None) -> str | None:
        """Returns a category's commonest level in training, other than `but`."""
        levels = (level for level in self.levels[name] if level != but)
        return max(levels, key=lambda level: self._share(name, level), default=None)

    def unseen(self, column: pl.Series) -> Array:
        """Returns whether each row has a category that training saw seldom or never."""
        seen = {None, *self.levels[column.name]}
        return np.array([word not in seen for word in column.to_list()], bool)

    def share_known(self, name: str) -> float:
        """Returns the share of the training rows whose category was one of the levels."""
        return sum(float(share) for source, share in zip(self.sources, self.centre, strict=False) if source == name)

    def knows_blank(self, name: str) -> bool:
        """Whether training had enough blanks in this feature to learn what one means."""
        return name in self.blanks or BLANK in self.levels.get(name, ())

    def often_blank(self) -> set[str]:
        """Returns the features that were blank in a twentieth of the training rows or more."""
        return {name for name in (*self.numbers, *self.levels) if self._share(name, BLANK) >= 0.05}

    def _share(self, name: str, level: str) -> float:
        """The share of the training rows that had this level, which is the mean of its indicator."""
        return self._means.get(f"{name}={level}", 0.0)

    @cached_property
    def _means(self) -> dict[str, float]:
        return dict(zip(self.names, self.centre.tolist(), strict=True))


def _is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Boolean


def _privacy_applies(inputs: Inputs) -> bool:
    """The privacy rule spares only a table of under 100 rows that is handed straight to an estimator."""
    return inputs.spec.shared or len(inputs) >= 100


def _are_enough(inputs: Inputs, rows: Array) -> bool:
    """Whether these rows may have an indicator of their own."""
    return privacy.is_group(inputs.patient[rows]) if _privacy_applies(inputs) else bool(rows.any())


def _usable_numbers(inputs: Inputs) -> dict[str, Array]:
    numbers = {column.name: _floats(column) for column in inputs.table if _is_number(column)}
    if inputs.spec.shared:
        return {name: values for name, values in numbers.items() if privacy.can_summarise(values, inputs.patient)}
    return {name: values for name, values in numbers.items() if np.isfinite(values).any()}


def _bends(inputs: Inputs, numbers: dict[str, Array]) -> dict[str, list[float]]:
    """Returns the quantiles of each laboratory value, none further out than the privacy rule allows."""
    bends = {}
    for name in inputs.measurement_columns:
        span = privacy.span(inputs.table[name], inputs.patient) if name in numbers else None
        if span:
            bends[name] = np.nanquantile(numbers[name], BENDS).clip(*sorted(span)).tolist()
    return bends


def _clip_outliers(values: Array) -> None:
    """Works in place. A few slips of the keyboard would otherwise set the column's scale, and flatten the rest."""
    low, high = np.quantile(values[evenly_spaced(len(values), 5000)], [0.05, 0.95])
    if high > low:
        values.clip(low - OUTLIER_RANGES * (high - low), high + OUTLIER_RANGES * (high - low), out=values)


def _floats(column: pl.Series) -> Array:
    if column.dtype not in (pl.Float64, pl.Float32, pl.Int64):  # A needless cast costs more than scoring one patient.
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.count() < column.count():
            raise InputError(f"{column.name} held numbers in training, and holds words here. Give it as it was then.")
        column = numbers
    return column.to_numpy().astype(float, copy=False)


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _summaries(columns: Array) -> tuple[Array, Array, Array]:
    """Returns each column's mean and standard deviation, and whether it holds only 0 and 1."""
    centre, spread, is_flag = np.zeros(len(columns)), np.zeros(len(columns)), np.zeros(len(columns), np.bool_)
    for j, column in enumerate(columns):
        total, squares, zeros_and_ones = 0.0, 0.0, 0
        for value in column:
            total += value
            zeros_and_ones += (value == 0) | (value == 1)
        mean = total / len(column)
        for value in column:
            squares += (value - mean) ** 2
        centre[j] = mean
        spread[j] = np.sqrt(squares / len(column))
        is_flag[j] = zeros_and_ones == len(column)
    return centre, spread, is_flag


def _levels(column: pl.Series, inputs: Inputs) -> list[str]:
    words = column.cast(pl.String).fill_null(BLANK)
    levels = privacy.common_levels(words, inputs.patient) if _privacy_applies(inputs) else words.unique().to_list()
    return sorted(levels[:MAX_LEVELS])


def _stretch(column: pl.Series) -> float:
    """Returns half the median positive value of a column with a long right tail, and 0 for any other column."""
    values = column.to_numpy()
    if values.min() < 0 or len(np.unique(values)) < 5 or (column.skew() or 0) < 1:
        return 0.0
    return float(np.median(values[values > 0])) / 2
