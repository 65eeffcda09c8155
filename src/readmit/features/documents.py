"""A patient's history as a document of tokens, after Davis and Greiner (2024)."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from readmit.arrays import Array
from readmit.features.histories import Histories, Windows, visible

SPECIAL = ["", "RAREWORD", "0-1m", "2-3m", "3-6m", "6-12m", "12+m"]
PADDING, RARE, FIRST_GAP = 0, 1, 2
GAP_OVER_DAYS = np.array([7, 30, 90, 182, 365])
AGE_DAYS = np.array([0, 2, 4, 7, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365, 730])
KEPT_CHARACTERS = {"icd9": 3, "icd10": 3, "icd9proc": 3, "icd10pcs": 3, "atc": 5, "cci": 5}


def token_of(name: str) -> str:
    """A code at the coarseness that models see. The system stays, as ICD-9's V42 is not ICD-10's."""
    system, code = name.split(":", 1)
    if system == "ccpx":
        return re.sub(r"(\.\d).*", r"\1", name)
    return f"{system}:{code[: KEPT_CHARACTERS.get(system)]}"


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """`SPECIAL`, then the training patients' tokens from the commonest down. Any other code is RAREWORD."""

    tokens: list[str]

    @classmethod
    def fit(cls, histories: Histories, min_count: int | None = None, most: int | None = None) -> "Vocabulary":
        """The paper's `min_count` is 100. By default that falls, as far as 5, under a million events."""
        counts: Counter[str] = Counter()
        for name, count in zip(histories.names, histories.counts().tolist(), strict=True):
            counts[token_of(name)] += count
        least = min_count or min(100, max(5, counts.total() // 10_000))
        common = sorted(
            (token for token in counts if counts[token] >= least), key=lambda token: (-counts[token], token)
        )
        return cls([*SPECIAL, *common[:most]])

    def numbers(self, histories: Histories) -> Array:
        """The number of the token for each of the histories' codes."""
        return np.array([self._number.get(token_of(name), RARE) for name in histories.names], dtype=np.int32)

    def documents(self, histories: Histories, length: int = 200) -> Array:
        """Each row's last `length` tokens, oldest first, padded on the left with zeros."""
        return _documents(histories.windows, self.numbers(histories), GAP_OVER_DAYS, length, None)

    def dated_documents(self, histories: Histories, length: int) -> tuple[Array, Array]:
        """The documents, and each token's age as its place among `AGE_DAYS`."""
        ages = np.zeros((len(histories.windows.start), length), np.uint8)
        return _documents(histories.windows, self.numbers(histories), GAP_OVER_DAYS, length, ages), ages

    def spell(self, document: Array) -> list[str]:
        return [self.tokens[number] for number in document[document != PADDING].tolist()]

    @cached_property
    def _number(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens)}


@numba.njit(cache=True, nogil=True)
def _documents(w: Windows, number: Array, gaps: Array, length: int, ages: Array | None) -> Array:
    """Written from the end backwards, so that a long history costs only as much as is kept."""
    documents = np.zeros((len(w.start), length), np.int32)
    for row in range(len(w.start)):
        free, later = length, 0
        for i in range(w.stop[row] - 1, w.start[row] - 1, -1):
            if not visible(w, row, i):
                continue
            was_free = free
            if free < length and later - w.day[i] > gaps[0]:
                free -= 1
                documents[row, free] = FIRST_GAP + np.searchsorted(gaps, later - w.day[i]) - 1
            if free and (free == length or documents[row, free] != number[w.code[i]]):
                free -= 1
                documents[row, free] = number[w.code[i]]
            if ages is not None:
                ages[row, free:was_free] = np.searchsorted(AGE_DAYS, w.discharge[row] - w.day[i])
            if not free:
                break
            later = w.day[i]
    return documents
