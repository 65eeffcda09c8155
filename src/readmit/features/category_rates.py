"""Target encoding: a long list of categories as one number, each one's rate of readmission against the average."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from readmit.codes.systems import KEPT_CHARACTERS
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.features.inputs import Inputs
from readmit.features.table_codes import shortened

LONG_LIST, PRIOR_EVENTS, FOLDS = 20, 5, 5


@dataclass(frozen=True, eq=False)
class CategoryRates:
    """For each column with a long list, the log of observed over expected events in each of its common `levels`.

    Any other level counts as average. A column of `codes` goes by their categories, such as "icd9:428".
    """

    levels: dict[str, list[str]]
    log_rates: dict[str, Array]
    codes: list[str]
    kept_characters: dict[str, int] = field(default_factory=KEPT_CHARACTERS.copy)

    @classmethod
    def fit(cls, inputs: Inputs, observed: Array, expected: Array) -> "CategoryRates":
        texts = inputs.table.select(pl.selectors.string(include_categorical=True) | pl.selectors.enum())
        long = [column.name for column in texts if column.n_unique() > LONG_LIST]
        rates = cls({}, {}, [name for name in long if name in inputs.spec and inputs.spec[name].kind == "code"])
        for name in long:
            rates.levels[name] = privacy.common_levels(rates._words(inputs.table[name]), inputs.patient)
            rates.log_rates[name] = rates._log_rates(rates._places(inputs.table[name]), observed, expected, name)
        return rates

    @property
    def subjects(self) -> list[str]:
        return [f"rate of {name}" for name in self.levels]

    def matrix(self, table: pl.DataFrame) -> Array:
        matrix = np.zeros((table.height, len(self.levels)), np.float32)
        for column, name in enumerate(self.levels):
            matrix[:, column] = self.log_rates[name][self._places(table[name])]
        return matrix

    def out_of_fold(self, inputs: Inputs, observed: Array, expected: Array) -> Array:
        """`matrix` for the training rows, each from other patients' outcomes, so that it holds nothing of its own."""
        matrix, fold = np.zeros((len(inputs), len(self.levels)), np.float32), inputs.patient % FOLDS
        for column, name in enumerate(self.levels):
            places = self._places(inputs.table[name])
            for own in (fold == number for number in range(FOLDS)):
                matrix[own, column] = self._log_rates(places, observed * ~own, expected * ~own, name)[places[own]]
        return matrix

    def _log_rates(self, places: Array, observed: Array, expected: Array, name: str) -> Array:
        """The last is for the other levels."""
        observed, expected = (np.bincount(places, each, len(self.levels[name]) + 1) for each in (observed, expected))
        return np.r_[np.log((observed + PRIOR_EVENTS) / (expected + PRIOR_EVENTS))[:-1], 0]

    def _places(self, column: pl.Series) -> Array:
        levels = self.levels[column.name]
        places = self._words(column).cast(pl.Enum(levels), strict=False).to_physical()
        return places.cast(pl.Int64).fill_null(len(levels)).to_numpy()

    def _words(self, column: pl.Series) -> pl.Series:
        is_code = column.name in self.codes
        return shortened(column, self.kept_characters) if is_code else column.cast(pl.String).fill_null("")
