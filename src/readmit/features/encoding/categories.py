"""Columns with too many categories for an indicator of each: target encoding, and the diagnoses of one table."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from readmit.codes.systems import KEPT_CHARACTERS, PARENT_CHARACTERS, token_of
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.features.inputs import Inputs

LONG_LIST = 20
"""A column with more categories than this gets a target encoding."""
PRIOR_EVENTS = 5
"""So many are added to both the observed and the expected events, which shrinks a rare level's rate to the average."""
FOLDS = 5


MOST_TOKENS, MOST_PARENTS = 300, 100


@dataclass(frozen=True, eq=False)
class CategoryRates:
    """Target encoding: each of a column's common `levels` becomes the log of its observed over its expected events.

    Any other level counts as average. The columns that hold `codes` are first cut down to tokens, such as "icd9:428".
    """

    levels: dict[str, list[str]]
    log_rates: dict[str, Array]
    codes: list[str]
    kept_characters: dict[str, int] = field(default_factory=KEPT_CHARACTERS.copy)

    @classmethod
    def fit(cls, inputs: Inputs, observed: Array, expected: Array) -> "CategoryRates":
        categories = inputs.table.select(pl.selectors.string(include_categorical=True) | pl.selectors.enum())
        names = [column.name for column in categories if column.n_unique() > LONG_LIST]
        codes = [name for name in names if name in inputs.spec and inputs.spec[name].kind == "code"]
        rates = cls({}, {}, codes)
        for name in names:
            column = inputs.table[name]
            rates.levels[name] = privacy.common_levels(rates._as_text(column), inputs.patient)
            rates.log_rates[name] = rates._log_rates(name, rates._level_numbers(column), observed, expected)
        return rates

    @property
    def groups(self) -> list[str]:
        """The group of each column of `matrix`, for the group lasso."""
        return [f"rate of {name}" for name in self.levels]

    def matrix(self, table: pl.DataFrame) -> Array:
        matrix = np.zeros((table.height, len(self.levels)), np.float32)
        for column, name in enumerate(self.levels):
            matrix[:, column] = self.log_rates[name][self._level_numbers(table[name])]
        return matrix

    def out_of_fold(self, inputs: Inputs, observed: Array, expected: Array) -> Array:
        """Returns `matrix` for the training rows. Each row's rates come from other patients' outcomes alone."""
        matrix = np.zeros((len(inputs), len(self.levels)), np.float32)
        for column, name in enumerate(self.levels):
            level = self._level_numbers(inputs.table[name])
            for fold in range(FOLDS):
                in_fold = inputs.patient % FOLDS == fold
                log_rates = self._log_rates(name, level, observed * ~in_fold, expected * ~in_fold)
                matrix[in_fold, column] = log_rates[level[in_fold]]
        return matrix

    def _log_rates(self, name: str, level: Array, observed: Array, expected: Array) -> Array:
        """Returns a log rate for each common level, and then a 0 for all other levels."""
        count = len(self.levels[name]) + 1
        observed, expected = np.bincount(level, observed, count), np.bincount(level, expected, count)
        log_rates = np.log((observed + PRIOR_EVENTS) / (expected + PRIOR_EVENTS))
        log_rates[-1] = 0
        return log_rates

    def _level_numbers(self, column: pl.Series) -> Array:
        """Returns each row's position among the common levels. Any other level comes after them."""
        levels = self.levels[column.name]
        numbers = self._as_text(column).cast(pl.Enum(levels), strict=False).to_physical()
        return numbers.cast(pl.Int64).fill_null(len(levels)).to_numpy()

    def _as_text(self, column: pl.Series) -> pl.Series:
        is_code = column.name in self.codes
        return _shortened(column, self.kept_characters) if is_code else column.cast(pl.String).fill_null("")


@dataclass(frozen=True, eq=False)
class TableCodes:
    """The diagnoses of one table, in whichever of its `columns` of codes each one stands.

    There is an indicator for each of the common `tokens`, such as "icd9:428", and for each of their `parents`.
    """

    columns: list[str]
    tokens: list[str]
    parents: list[str]
    kept_characters: dict[str, int] = field(default_factory=KEPT_CHARACTERS.copy)
    parent_characters: dict[str, int] = field(default_factory=PARENT_CHARACTERS.copy)

    @classmethod
    def fit(cls, inputs: Inputs) -> "TableCodes":
        columns = [feature.name for feature in inputs.features if feature.kind == "code"]
        if not columns:
            return cls([], [], [])
        codes = pl.concat(inputs.table[name] for name in columns)
        patient = np.tile(inputs.patient, len(columns))

        def common(characters: Mapping[str, int]) -> list[str]:
            return [token for token in privacy.common_levels(_shortened(codes, characters), patient) if token]

        return cls(columns, common(KEPT_CHARACTERS)[:MOST_TOKENS], common(PARENT_CHARACTERS)[:MOST_PARENTS])

    @property
    def groups(self) -> list[str]:
        """The group of each column of `matrix`, for the group lasso."""
        return [*self.tokens, *(f"under {parent}" for parent in self.parents)]

    def matrix(self, table: pl.DataFrame) -> Array:
        has_token = self._indicators(table, self.tokens, self.kept_characters)
        has_parent = self._indicators(table, self.parents, self.parent_characters)
        return np.hstack([has_token, has_parent])

    def _indicators(self, table: pl.DataFrame, wanted: list[str], characters: Mapping[str, int]) -> Array:
        indicators = np.zeros((table.height, len(wanted)), np.float32)
        if not wanted:
            return indicators
        for name in self.columns:
            tokens = _shortened(table[name], characters)
            column = tokens.replace_strict(wanted, range(len(wanted)), default=-1).to_numpy()
            indicators[column >= 0, column[column >= 0]] = 1
        return indicators


def _shortened(codes: pl.Series, characters: Mapping[str, int]) -> pl.Series:
    """Cuts each code down to its token. A blank becomes the empty text."""
    codes = codes.cast(pl.String).fill_null("")
    return codes.replace({code: token_of(code, characters) for code in codes.unique() if code})
