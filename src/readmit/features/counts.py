"""How often, and how lately, each common code was recorded."""

from dataclasses import dataclass

import numba
import numpy as np

from readmit.arrays import Array
from readmit.features.documents import SPECIAL, Vocabulary
from readmit.features.histories import Histories, Windows, visible

BURST_DAYS = np.array([7, 30, 90, 365])
RECENT_DAYS = 90
OVERDUE_GAPS, OVERDUE_LIMIT_DAYS = 1.8, 730


@dataclass(frozen=True, eq=False)
class CodeCounts:
    """For each common token: days since its last time, and its counts lately and ever.

    For each system: its events in the stay and in four windows before the admission, which show a burst of visits,
    and how many of its regular codes are overdue, which shows a lapsed prescription.
    """

    vocabulary: Vocabulary
    systems: list[str]

    @classmethod
    def fit(cls, histories: Histories, event: Array, most: int) -> "CodeCounts":
        """For at most a token to every ten events."""
        return cls.of(Vocabulary.fit(histories, most=min(most, int(np.count_nonzero(event)) // 10)))

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "CodeCounts":
        return cls(vocabulary, sorted({token.partition(":")[0] for token in vocabulary.tokens[len(SPECIAL) :]}))

    def for_trees(self, histories: Histories) -> Array:
        """NaN, not 0, for a code that a patient lacks: trees then skip it, which makes them several times faster."""
        by_token, by_system = self._tally(histories)
        return np.hstack([by_token.reshape(len(by_token), -1), by_system])

    def smooth(self, histories: Histories) -> Array:
        """For linear layers: each token's presence, fading over a month, half a year and never; and log counts."""
        by_token, by_system = self._tally(histories)
        ago = by_token[:, :, :1]
        np.exp(-ago / np.array([30, 180, np.inf], np.float32), out=by_token)
        return np.hstack([np.nan_to_num(by_token, copy=False).reshape(len(ago), -1), np.log1p(by_system)])

    @property
    def width(self) -> int:
        return 3 * (len(self.vocabulary.tokens) - len(SPECIAL)) + len(self.systems) * (len(BURST_DAYS) + 2)

    def _tally(self, histories: Histories) -> tuple[Array, Array]:
        place = {system: i for i, system in enumerate(self.systems)}
        system = np.array([place.get(name.partition(":")[0], -1) for name in histories.names], np.int32)
        token = self.vocabulary.numbers(histories) - np.int32(len(SPECIAL))
        tokens = len(self.vocabulary.tokens) - len(SPECIAL)
        by_token, by_system = _tally(histories.windows, token, tokens, system, len(place), BURST_DAYS)
        return by_token, by_system.reshape(len(by_system), -1)


@numba.njit(cache=True, nogil=True)
def _tally(
    w: Windows, token_of: Array, tokens: int, system_of: Array, systems: int, bursts: Array
) -> tuple[Array, Array]:
    by_token = np.full((len(w.start), tokens, 3), np.nan, np.float32)
    by_system = np.zeros((len(w.start), systems, len(bursts) + 2), np.float32)
    first_ago, home = np.zeros(tokens), np.zeros(tokens, np.int32)
    for row in range(len(w.start)):
        found = by_token[row]
        for i in range(w.start[row], w.stop[row]):
            token, system, ago = token_of[w.code[i]], system_of[w.code[i]], w.discharge[row] - w.day[i]
            if system < 0 or not visible(w, row, i):
                continue
            before = w.admit[row] - w.day[i]
            by_system[row, system, -2] += before <= 0
            for window, days in enumerate(bursts):
                by_system[row, system, window] += 0 < before <= days
            if token >= 0 and found[token, 0] != ago:
                if np.isnan(found[token, 0]):
                    found[token, 1], found[token, 2], first_ago[token], home[token] = 0, 0, ago, system
                found[token, 0] = ago
                found[token, 1] += ago <= RECENT_DAYS
                found[token, 2] += 1
        for token in range(tokens):
            last, times = found[token, 0], found[token, 2]
            if times >= 4 and OVERDUE_GAPS * (first_ago[token] - last) / (times - 1) < last <= OVERDUE_LIMIT_DAYS:
                by_system[row, home[token], -1] += 1
    return by_token, by_system
