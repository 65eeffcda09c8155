"""A patient's history as a document of tokens, after Davis and Greiner (2024), and Word2Vec vectors for them.

Word2Vec is skip-gram with negative sampling (Mikolov et al. 2013).
"""

from dataclasses import dataclass, field
from functools import cached_property

import numba
import numpy as np
import polars as pl

from readmit.codes.systems import KEPT_CHARACTERS, token_of
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.features import kernels
from readmit.features.timeline import Timeline

SPECIAL = ["", "RAREWORD", "0-1m", "2-3m", "3-6m", "6-12m", "12+m"]
PADDING, RARE, FIRST_GAP = 0, 1, 2

# Word2Vec's usual settings
WINDOW = 5
NEGATIVES = 5
FREQUENT_SHARE = 1e-3
FIRST_RATE = 0.025
# Vectors for a few thousand codes stop improving long before a large study's documents run out.
MOST_PATIENTS = 20_000
LONGEST_DOCUMENT = 500
PAIRS_PER_TOKEN = 10_000
MOST_PAIRS = 5_000_000
MOST_EPOCHS = 10


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The `SPECIAL` tokens, then the training patients' from the commonest down. Any other code is RAREWORD.

    Attributes:
        gap_days: A gap of more than each of these gets the next token from "0-1m" on.
    """

    tokens: list[str]
    kept_characters: dict[str, int] = field(default_factory=KEPT_CHARACTERS.copy)
    gap_days: tuple[int, ...] = (7, 30, 90, 182, 365)

    @classmethod
    def fit(cls, timeline: Timeline, min_count: int | None = None, most: int | None = None) -> "Vocabulary":
        """Keeps the `most` common tokens that have at least `min_count` entries, and enough patients to be named.

        The paper's `min_count` is 100. Under a million events, the default falls from that as far as 5.
        """
        totals = timeline.token_totals()
        least = min_count or min(100, max(5, int(totals["entries"].sum()) // 10_000))
        common = totals.filter(pl.col("entries") >= least, privacy.are_groups(totals["patients"].to_numpy()))
        commonest_first = common.sort("entries", "token", descending=[True, False])["token"].to_list()
        return cls([*SPECIAL, *commonest_first[:most]])

    @property
    def code_tokens(self) -> list[str]:
        return self.tokens[len(SPECIAL) :]

    def numbers(self, timeline: Timeline) -> Array:
        """Returns the number of the token for each of the timeline's codes."""
        tokens = (token_of(name, self.kept_characters) for name in timeline.names)
        return np.array([self._number.get(token, RARE) for token in tokens], dtype=np.int32)

    def documents(self, timeline: Timeline, length: int = 200) -> Array:
        """Returns each row's last `length` tokens, oldest first, padded on the left with zeros."""
        numbers, gap_days = self.numbers(timeline), np.array(self.gap_days)
        return kernels.documents(timeline.windows, numbers, FIRST_GAP, gap_days, length)[0]

    @cached_property
    def _number(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens)}


def word2vec(vocabulary: Vocabulary, timeline: Timeline, size: int, seed: int) -> Array:
    """Learns a vector for each token, from one document per patient. They are centred, with a mean square of 1.

    A token that these documents lack gets a random row.
    """
    random = np.random.default_rng(seed)
    tokens = len(vocabulary.tokens)
    vectors = random.normal(size=(tokens, size)).astype(np.float32)
    latest = timeline.latest()
    documents = vocabulary.documents(latest[random.permutation(len(latest))[:MOST_PATIENTS]], LONGEST_DOCUMENT)
    centres, contexts = _pairs(documents, min(PAIRS_PER_TOKEN * tokens, MOST_PAIRS), random)
    if not len(centres):
        return vectors
    noise = np.bincount(documents[documents != PADDING]) ** 0.75
    negatives = random.choice(len(noise), 2**18, p=noise / noise.sum())
    learnt = ((random.random((tokens, size)) - 0.5) / size).astype(np.float32)
    _train(learnt, centres, contexts, negatives)
    seen = np.unique(centres)
    centred = learnt[seen] - learnt[seen].mean(axis=0)
    vectors[seen] = centred / max(float(np.sqrt((centred**2).mean())), 1e-9)
    return vectors


def _pairs(documents: Array, most: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Draws tokens at random, each with one near it in its document. Frequent tokens are thinned out first."""
    document, place = np.nonzero(documents != PADDING)
    token = documents[document, place]
    times_frequent = (np.bincount(token) / (FREQUENT_SHARE * len(token)))[token]
    kept = random.random(len(token)) < (np.sqrt(times_frequent) + 1) / times_frequent
    document, token = document[kept], token[kept]
    count = min(most, MOST_EPOCHS * (WINDOW + 1) * len(token))
    centre = random.integers(max(len(token), 1), size=count)
    distance = 1 + random.triangular(0, 0, WINDOW, count).astype(int)
    context = (centre + distance * random.choice([-1, 1], count)).clip(0, len(token) - 1)
    together = (document[centre] == document[context]) & (centre != context)
    return token[centre[together]], token[context[together]]


@numba.njit(cache=True, nogil=True, fastmath=True)
def _train(vectors: Array, centres: Array, contexts: Array, negatives: Array) -> None:
    """Takes a step for each pair, in place, which draws its two tokens together and pushes random ones away."""
    outputs, change = np.zeros_like(vectors), np.zeros_like(vectors[0])
    for pair, centre in enumerate(centres):
        rate = FIRST_RATE * (1 - pair / len(centres))
        for sample in range(1 + NEGATIVES):  # The first is the true context.
            other = negatives[(pair * NEGATIVES + sample) % len(negatives)] if sample else contexts[pair]
            score = np.float32(0)
            for i in range(len(change)):
                score += vectors[centre, i] * outputs[other, i]
            step = np.float32(rate * ((sample == 0) - 1 / (1 + np.exp(-score))))
            for i in range(len(change)):
                change[i] += step * outputs[other, i]
                outputs[other, i] += step * vectors[centre, i]
        for i in range(len(change)):
            vectors[centre, i] += change[i]
            change[i] = 0
