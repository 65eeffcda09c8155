"""The codes in one table's columns of diagnoses, whichever of those columns each is in."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from readmit.codes.systems import KEPT_CHARACTERS, PARENT_CHARACTERS, token_of
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.features.inputs import Inputs

MOST_TOKENS, MOST_PARENTS = 300, 100


@dataclass(frozen=True, eq=False)
class TableCodes:
    """Whether a row has each of the common `tokens`, such as "icd9:428", and each of their `parents`."""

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
        codes, patient = pl.concat(inputs.table[name] for name in columns), np.tile(inputs.patient, len(columns))
        tokens, parents = (
            privacy.common_levels(shortened(codes, characters), patient)
            for characters in (KEPT_CHARACTERS, PARENT_CHARACTERS)
        )
        return cls(columns, list(filter(None, tokens))[:MOST_TOKENS], list(filter(None, parents))[:MOST_PARENTS])

    @property
    def subjects(self) -> list[str]:
        return [*self.tokens, *(f"under {parent}" for parent in self.parents)]

    def matrix(self, table: pl.DataFrame) -> Array:
        levels = ((self.tokens, self.kept_characters), (self.parents, self.parent_characters))
        return np.hstack([self._presence(table, *level) for level in levels])

    def _presence(self, table: pl.DataFrame, wanted: list[str], characters: Mapping[str, int]) -> Array:
        has = np.zeros((table.height, len(wanted)), np.float32)
        for name in self.columns if wanted else ():
            place = shortened(table[name], characters).replace_strict(wanted, range(len(wanted)), default=-1).to_numpy()
            has[place >= 0, place[place >= 0]] = 1
        return has


def shortened(codes: pl.Series, characters: Mapping[str, int]) -> pl.Series:
    """A blank becomes the empty text."""
    codes = codes.cast(pl.String).fill_null("")
    return codes.replace({code: token_of(code, characters) for code in codes.unique() if code})
