"""Word2Vec vectors for a vocabulary: skip-gram with negative sampling (Mikolov et al. 2013)."""

import numba
import numpy as np

from readmit.core.arrays import Array
from readmit.features.documents import PADDING, Vocabulary
from readmit.features.timeline import Timeline

WINDOW, NEGATIVES, FREQUENT, FIRST_RATE = 5, 5, 1e-3, 0.025
# Vectors for a few thousand codes stop improving long before a large study's documents run out.
MOST_PATIENTS, LONGEST, PAIRS_A_TOKEN, MOST_PAIRS, MOST_EPOCHS = 20_000, 500, 10_000, 5_000_000, 10


def word2vec(vocabulary: Vocabulary, timeline: Timeline, size: int, seed: int) -> Array:
    """A row for each token, from one document per patient: centred, with a mean square of 1.

    A token that these documents lack gets a random row.
    """
    random, tokens = np.random.default_rng(seed), len(vocabulary.tokens)
    vectors = random.normal(size=(tokens, size)).astype(np.float32)
    latest = timeline.latest()
    documents = vocabulary.documents(latest[random.permutation(len(latest))[:MOST_PATIENTS]], LONGEST)
    centres, contexts = _pairs(documents, min(PAIRS_A_TOKEN * tokens, MOST_PAIRS), random)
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
    """Random tokens, each with one near it in its document. Frequent tokens are thinned out first."""
    document, place = np.nonzero(documents != PADDING)
    token = documents[document, place]
    times_frequent = (np.bincount(token) / (FREQUENT * len(token)))[token]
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
    """A step for each pair, which draws its two tokens together and pushes some random ones away."""
    outputs, change = np.zeros_like(vectors), np.zeros_like(vectors[0])
    for pair, centre in enumerate(centres):
        rate = FIRST_RATE * (1 - pair / len(centres))
        for sample in range(1 + NEGATIVES):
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
