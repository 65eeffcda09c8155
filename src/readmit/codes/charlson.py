"""The Charlson comorbidity index: the code lists of Quan et al. (2005), with the weights of Charlson et al. (1987)."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

import numpy as np

from readmit.core.arrays import Array

ICD = ("icd9", "icd10")


@dataclass(frozen=True)
class Condition:
    """One of the index's conditions.

    Attributes:
        codes: The starts of its codes, such as "icd10:I50".
        replaces: A milder condition, which does not count beside this one.
    """

    name: str
    weight: int
    codes: tuple[str, ...]
    replaces: str | None = None


@dataclass(frozen=True)
class Charlson:
    """The index, by its conditions. A set of conditions is an integer, in which bit i stands for `conditions[i]`."""

    conditions: tuple[Condition, ...]

    def conditions_of(self, codes: Sequence[str]) -> Array:
        """Returns the set of conditions that each code is evidence of."""
        lengths = set(map(len, self._by_start))
        sets = np.zeros(len(codes), np.int64)
        for i, code in enumerate(codes):
            for length in lengths:
                sets[i] |= self._by_start.get(code[:length], 0)
        return sets

    def index(self, sets: Array) -> Array:
        """Returns the index, which is the sum of the weights, for each set of conditions."""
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
    """Returns the index with the code lists in `lists/charlson.toml`."""

    def condition(name: str, listed: dict[str, Any]) -> Condition:
        codes = tuple(f"{system}:{start}" for system in ICD for start in listed[system].split())
        return Condition(name, listed["weight"], codes, listed.get("replaces"))

    lists = tomllib.loads(files("readmit.codes").joinpath("lists/charlson.toml").read_text(encoding="utf-8"))
    return Charlson(tuple(condition(name, listed) for name, listed in lists.items()))
