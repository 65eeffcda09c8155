"""A patient's history as a document of tokens, after Davis and Greiner (2024)."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from readmit.codes.tokens import KEPT_CHARACTERS, token_of
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.features import kernels
from readmit.features.timeline import Timeline

SPECIAL = ["", "RAREWORD", "0-1m", "2-3m", "3-6m", "6-12m", "12+m"]
PADDING, RARE, FIRST_GAP = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """`SPECIAL`, then the training patients' tokens from the commonest down. Any other code is RAREWORD.

    Attributes:
        gap_days: A gap of more than each of these gets the next token from "0-1m" on.
    """

    tokens: list[str]
    kept_characters: dict[str, int] = field(default_factory=KEPT_CHARACTERS.copy)
    gap_days: tuple[int, ...] = (7, 30, 90, 182, 365)

    @classmethod
    def fit(cls, timeline: Timeline, min_count: int | None = None, most: int | None = None) -> "Vocabulary":
        """The paper's `min_count` is 100. By default that falls, as far as 5, under a million events."""
        totals = timeline.token_totals()
        least = min_count or min(100, max(5, int(totals["entries"].sum()) // 10_000))
        common = totals.filter(pl.col("entries") >= least, privacy.are_groups(totals["patients"].to_numpy()))
        return cls([*SPECIAL, *common.sort("entries", "token", descending=[True, False])["token"].to_list()[:most]])

    @property
    def code_tokens(self) -> list[str]:
        return self.tokens[len(SPECIAL) :]

    def numbers(self, timeline: Timeline) -> Array:
        """The number of the token for each of the timeline's codes."""
        tokens = (token_of(name, self.kept_characters) for name in timeline.names)
        return np.array([self._number.get(token, RARE) for token in tokens], dtype=np.int32)

    def documents(self, timeline: Timeline, length: int = 200) -> Array:
        """Each row's last `length` tokens, oldest first, padded on the left with zeros."""
        numbers, gap_days = self.numbers(timeline), np.array(self.gap_days)
        return kernels.documents(timeline.windows, numbers, FIRST_GAP, gap_days, length)[0]

    @cached_property
    def _number(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens)}
