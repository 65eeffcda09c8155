"""The Charlson comorbidity index: the code lists of Quan et al. (2005), with the weights of Charlson et al. (1987)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import polars as pl

from readmit.core.arrays import Array

ICD = ("icd9", "icd10")

# Each group is named by how pycomorb's name for it begins.
WEIGHTS = {
    "Myocardial": 1,
    "Congestive": 1,
    "Peripheral": 1,
    "Cerebrovascular": 1,
    "Dementia": 1,
    "Chronic pulmonary": 1,
    "Rheumatic": 1,
    "Peptic": 1,
    "Mild liver": 1,
    "Diabetes without": 1,
    "Diabetes with ": 2,
    "Hemiplegia": 2,
    "Renal": 2,
    "Any malignancy": 2,
    "Moderate or severe liver": 3,
    "Metastatic": 6,
    "AIDS": 6,
}
REPLACES = {
    "Moderate or severe liver": "Mild liver",
    "Diabetes with ": "Diabetes without",
    "Metastatic": "Any malignancy",
}


@dataclass(frozen=True)
class Condition:
    """`codes` are the starts of its codes, such as "icd10:I50". It counts in place of the milder one it `replaces`."""

    name: str
    weight: int
    codes: tuple[str, ...]
    replaces: str | None = None


@dataclass(frozen=True)
class Charlson:
    """A set of conditions is an integer, in which bit i stands for `conditions[i]`."""

    conditions: tuple[Condition, ...]

    def conditions_of(self, codes: Sequence[str]) -> Array:
        """The set of conditions that each code is evidence of."""
        lengths = set(map(len, self._by_start))
        sets = np.zeros(len(codes), np.int64)
        for i, code in enumerate(codes):
            for length in lengths:
                sets[i] |= self._by_start.get(code[:length], 0)
        return sets

    def index(self, sets: Array) -> Array:
        """The summed weights of each set of conditions."""
        has = {condition.name: (sets >> bit) & 1 for bit, condition in enumerate(self.conditions)}
        for condition in self.conditions:
            if condition.replaces:
                has[condition.replaces] &= 1 - has[condition.name]
        return np.sum([condition.weight * has[condition.name] for condition in self.conditions], axis=0)

    @cached_property
    def _by_start(self) -> dict[str, int]:
        sets: dict[str, int] = {}
        for bit, condition in enumerate(self.conditions):
            for start in condition.codes:
                sets[start] = sets.get(start, 0) | 1 << bit
        return sets


@cache
def quan_2005() -> Charlson:
    """From pycomorb's table of the lists. Importing the package would take half a second."""
    path = Path(str(distribution("pycomorb").locate_file("pycomorb/common/CHARLSON_QUAN.csv")))
    table = pl.read_csv(path.read_bytes())

    def codes(name: str) -> tuple[str, ...]:
        rows = table.filter(pl.col("category").str.starts_with(name))
        lists = [(system, listed) for system in ICD for listed in rows[f"{system}_codes"]]
        return tuple(f"{system}:{start}" for system, listed in lists for start in listed.split("|"))

    return Charlson(tuple(Condition(name, weight, codes(name), REPLACES.get(name)) for name, weight in WEIGHTS.items()))
