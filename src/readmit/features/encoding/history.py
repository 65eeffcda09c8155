"""A patient's codes up to the discharge, as numbers: how often, how lately, and in what order."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from readmit.codes.systems import PARENT_CHARACTERS, token_of
from readmit.core import privacy
from readmit.core.arrays import Array, evenly_spaced, ratio
from readmit.features import kernels
from readmit.features.encoding.documents import SPECIAL, Vocabulary
from readmit.features.inputs import Inputs
from readmit.features.timeline import Timeline

SHARES_SAMPLE, MOST_SHARES = 20_000, 300
DAYS_SINCE, EVER, IN_STAY, OVERDUE = 0, 2, -2, -1
"""Positions on the last axis of a `Tally`: the first two in `by_token`, and the others in `by_system`."""

MOST_TOKENS, MOST_PARENTS, MOST_PAIRS = 300, 100, 20
LEAST_Z, LEAST_EXPECTED = 3.5, 5
"""A pair's two orders must differ by this z-score, and each must have so many expected events."""


class Tally(NamedTuple):
    """The counts of `CodeCounts`, shaped (rows, tokens, 3) and (rows, systems, bursts + 2)."""

    by_token: Array
    by_system: Array


@dataclass(frozen=True, eq=False)
class CodeCounts:
    """Counts a patient's codes, by token and by system.

    For each common token, it gives the days since it was last recorded, and its counts in the `recent_days` and ever.

    For each system, it counts the events in each of the `burst_days` before the admission, and in the stay. It also
    counts the regular codes that are overdue, which shows a lapsed prescription. A code is overdue after `overdue_gaps`
    times its usual gap, until `overdue_limit_days`.
    """

    vocabulary: Vocabulary
    systems: list[str]
    burst_days: tuple[int, ...] = (7, 30, 90, 365)
    recent_days: int = 90
    overdue_gaps: float = 1.8
    overdue_limit_days: int = 730

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "CodeCounts":
        return cls(vocabulary, sorted({token.partition(":")[0] for token in vocabulary.code_tokens}))

    def days_since(self, timeline: Timeline) -> Array:
        """Returns the days since each token, shaped (rows, tokens), with NaN for one that a patient has never had."""
        return self.tally(timeline).by_token[:, :, DAYS_SINCE]

    def token_columns(self, timeline: Timeline) -> Array:
        """Returns the column of each of the timeline's codes. It is negative for one that is no common token."""
        return self.vocabulary.numbers(timeline) - np.int32(len(SPECIAL))

    def tally(self, timeline: Timeline) -> Tally:
        system_number = {system: i for i, system in enumerate(self.systems)}
        system_of_code = [system_number.get(name.partition(":")[0], -1) for name in timeline.names]
        counts = kernels.tally(
            timeline.windows,
            self.token_columns(timeline),
            len(self.vocabulary.code_tokens),
            np.array(system_of_code, np.int32),
            len(self.systems),
            np.array(self.burst_days),
            self.recent_days,
            (float(self.overdue_gaps), float(self.overdue_limit_days)),
        )
        return Tally(*counts)


@dataclass(frozen=True, eq=False)
class History:
    """A patient's codes as four kinds of column, for the ensemble.

    - For each common token, and for each of its `parents` such as "icd10:I5", a count that fades over each of
      `fading_days`. It levels off at 1, as the tenth prescription says little more than the second. A code that is too
      rare for a column of its own still counts for its parent.
    - For each common token, whether it was recorded in this stay.
    - For each system, what `counts` has: its bursts before the admission, its codes in the stay, and those overdue.
    - For each of the `pairs` of tokens, which came first, if both were recorded in the last `pair_days`.
    """

    counts: CodeCounts
    parents: list[str]
    pairs: list[list[int]] = field(default_factory=list)
    parent_characters: dict[str, int] = field(default_factory=PARENT_CHARACTERS.copy)
    fading_days: tuple[int, ...] = (10, 45, 200, 2000)
    pair_days: int = 30

    @classmethod
    def fit(cls, timeline: Timeline, patient: Array, observed: Array, expected: Array) -> "History":
        """Takes the discharges, with each one's early readmissions and those expected of an average patient."""
        counts = CodeCounts.of(Vocabulary.fit(timeline, most=MOST_TOKENS))
        history = cls(counts, _common_parents(timeline))
        return replace(history, pairs=history._pairs_whose_order_matters(timeline, patient, observed, expected))

    @property
    def groups(self) -> list[str]:
        """The group of each column of `matrix`, for the group lasso."""
        codes = [*self.counts.vocabulary.code_tokens, *(f"under {parent}" for parent in self.parents)]
        by_system = range(len(self.counts.systems) * (len(self.counts.burst_days) + 2))
        return [
            *(code for code in codes for _ in self.fading_days),
            *(f"count {number}" for number in by_system),
            *self.groups_of_the_stay,
            *(f"order of {pair}" for pair in self.pairs for _ in pair),
        ]

    @property
    def groups_of_the_stay(self) -> list[str]:
        return [f"{token} in the stay" for token in self.counts.vocabulary.code_tokens]

    def matrix(self, timeline: Timeline) -> Array:
        tally = self.counts.tally(timeline)
        days_since = tally.by_token[:, :, DAYS_SINCE]
        nights = timeline.windows.discharge - timeline.windows.admit
        fading_counts = self._fading_counts(timeline)
        parts = [
            np.tanh(fading_counts, out=fading_counts),
            np.log1p(tally.by_system),
            days_since <= nights[:, None],
            self._came_first(days_since, self.pairs),
        ]
        return np.hstack([part.reshape(len(timeline), -1) for part in parts])

    def _fading_counts(self, timeline: Timeline) -> Array:
        """Returns the counts shaped (rows, tokens and parents, `fading_days`)."""
        tokens = len(self.counts.vocabulary.code_tokens)
        column_of_parent = {parent: i for i, parent in enumerate(self.parents, start=tokens)}
        parent_columns = [column_of_parent.get(token_of(name, self.parent_characters), -1) for name in timeline.names]
        columns = np.column_stack([self.counts.token_columns(timeline), parent_columns]).astype(np.int32)
        return kernels.fading_counts(timeline.windows, columns, tokens + len(self.parents), self._weight_by_age)

    @cached_property
    def _weight_by_age(self) -> Array:
        ages = np.arange(5 * max(self.fading_days), dtype=np.float32)
        return np.exp(-ages[:, None] / np.array(self.fading_days, np.float32))

    def _pairs_whose_order_matters(
        self, timeline: Timeline, patient: Array, observed: Array, expected: Array
    ) -> list[list[int]]:
        """Finds the pairs of tokens whose rate of readmission differs most between their two orders."""
        days_since = self.counts.days_since(timeline)
        # From here on, element [a, b] is about the discharges in which token a came before token b.
        excess, expected = kernels.sums_by_order(days_since, self.pair_days, np.array([observed - expected, expected]))
        rate = ratio(excess, expected, otherwise=0)
        variance = ratio(1, expected, otherwise=np.inf)
        z = np.abs(rate - rate.T) / np.sqrt(variance + variance.T)
        is_significant = (z >= LEAST_Z) & (np.minimum(expected, expected.T) >= LEAST_EXPECTED)
        pairs = np.argwhere(np.triu(is_significant)).tolist()
        strongest = sorted(pairs, key=lambda pair: -z[*pair])[:MOST_PAIRS]

        def may_be_saved(pair: list[int]) -> bool:
            one_way, other_way = self._came_first(days_since, [pair])[:, 0].T
            return privacy.is_group(patient[one_way]) and privacy.is_group(patient[other_way])

        return [pair for pair in strongest if may_be_saved(pair)]

    def _came_first(self, days_since: Array, pairs: list[list[int]]) -> Array:
        """Returns whether each of a pair's tokens came before the other, shaped (rows, pairs, 2)."""
        ago = days_since[:, np.array(pairs, int).reshape(-1, 2)]
        return (ago > ago[:, :, ::-1]) & (ago <= self.pair_days)


def _common_parents(timeline: Timeline) -> list[str]:
    totals = timeline.token_totals(PARENT_CHARACTERS).sort("patients", "token", descending=[True, False])
    common = totals.filter(privacy.are_groups(totals["patients"].to_numpy()))["token"]
    with_several = _parents_of_several(timeline.names)
    return [parent for parent in common if parent in with_several][:MOST_PARENTS]


def _parents_of_several(names: Iterable[str]) -> set[str]:
    """Returns the parents that have several tokens. A parent of one token alone would only repeat it."""
    children: dict[str, set[str]] = {}
    for name in names:
        children.setdefault(token_of(name, PARENT_CHARACTERS), set()).add(token_of(name))
    return {parent for parent, tokens in children.items() if len(tokens) > 1}


def code_shares(inputs: Inputs) -> dict[str, float]:
    """Returns, for each common token, the share of discharges that have it in the year before."""
    if inputs.timeline is None:
        return {}
    sample = inputs[evenly_spaced(len(inputs), SHARES_SAMPLE)]
    counts = CodeCounts.of(Vocabulary.fit(sample.coded, most=MOST_SHARES))
    has_token = counts.days_since(sample.coded) <= 365
    return {
        token: float(rows.mean())
        for token, rows in zip(counts.vocabulary.code_tokens, has_token.T, strict=True)
        if privacy.is_group(sample.patient[rows])
    }


def faded(days_ago: Array, days: float) -> Array:
    """Returns a weight of 1 for today, which falls by a factor of e in so many `days`. NaN means never, and gives 0."""
    weight = days_ago * np.float32(-1 / days)
    return np.fmax(np.exp(weight, out=weight), 0, out=weight)
