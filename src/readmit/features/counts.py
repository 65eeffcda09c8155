"""How often, and how lately, each common code was recorded."""

from dataclasses import dataclass

import numpy as np

from readmit.core import privacy
from readmit.core.arrays import Array, evenly_spaced
from readmit.features import kernels
from readmit.features.documents import SPECIAL, Vocabulary
from readmit.features.inputs import Inputs
from readmit.features.timeline import Timeline

SHARES_SAMPLE, MOST_SHARES = 20_000, 300
DAYS_SINCE, EVER, IN_STAY, OVERDUE = 0, 2, -2, -1
"""Places on the last axis of a tally."""


@dataclass(frozen=True, eq=False)
class CodeCounts:
    """For each common token: days since its last time, and its counts in the `recent_days` and ever.

    For each system: its events in the `burst_days` before the admission, which show a burst of visits, and in the
    stay; and how many of its regular codes are overdue, which shows a lapsed prescription. A code is overdue after
    `overdue_gaps` times its usual gap, until `overdue_limit_days`.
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
        """Shaped (rows, tokens), with NaN for a token that a patient has never had."""
        return self.tally(timeline)[0][:, :, DAYS_SINCE]

    def token_places(self, timeline: Timeline) -> Array:
        """The place of each of the timeline's codes among the common tokens. It is negative for any other."""
        return self.vocabulary.numbers(timeline) - np.int32(len(SPECIAL))

    def tally(self, timeline: Timeline) -> tuple[Array, Array]:
        """The counts by token, shaped (rows, tokens, 3), and by system, shaped (rows, systems, bursts + 2)."""
        place = {system: i for i, system in enumerate(self.systems)}
        by_token, by_system = kernels.tally(
            timeline.windows,
            self.token_places(timeline),
            len(self.vocabulary.code_tokens),
            np.array([place.get(name.partition(":")[0], -1) for name in timeline.names], np.int32),
            len(self.systems),
            np.array(self.burst_days),
            self.recent_days,
            (float(self.overdue_gaps), float(self.overdue_limit_days)),
        )
        return by_token, by_system


def faded(days_ago: Array, days: float) -> Array:
    """1 for today, falling by a factor of e in so many `days`. It is 0 for NaN, which means never."""
    weight = days_ago * np.float32(-1 / days)
    return np.fmax(np.exp(weight, out=weight), 0, out=weight)


def code_shares(inputs: Inputs) -> dict[str, float]:
    """For each common token, the share of discharges that have it in the year before."""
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
