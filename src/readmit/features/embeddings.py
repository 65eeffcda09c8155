"""Word2Vec vectors for a vocabulary. They are kept as a plain matrix, so scoring never imports gensim."""

import numpy as np

from readmit.core.arrays import Array
from readmit.features.documents import Vocabulary
from readmit.features.timeline import Timeline

# Vectors for a few thousand codes stop improving long before a large study's documents run out.
MOST_PATIENTS, LONGEST, TOKENS_READ = 30_000, 1_000, 3_000_000


def word2vec(vocabulary: Vocabulary, timeline: Timeline, size: int, seed: int) -> Array:
    """A row for each token, from one document per patient: centred, with a mean square of 1.

    A token that these documents lack gets a random row.
    """
    from gensim.models import Word2Vec

    random = np.random.default_rng(seed)
    vectors = random.normal(size=(len(vocabulary.tokens), size)).astype(np.float32)
    latest = timeline.latest()
    drawn = latest[random.permutation(len(latest))[:MOST_PATIENTS]]
    sentences = [
        words for document in vocabulary.documents(drawn, LONGEST) if len(words := vocabulary.spell(document)) > 1
    ]
    if not sentences:
        return vectors
    epochs = int(np.clip(TOKENS_READ // sum(map(len, sentences)), 1, 10))
    # One worker: with more, the same seed gives different vectors.
    learnt = Word2Vec(sentences, vector_size=size, sg=1, window=5, min_count=1, epochs=epochs, seed=seed, workers=1).wv
    seen = [number for number, token in enumerate(vocabulary.tokens) if token in learnt]
    centred = learnt[[vocabulary.tokens[number] for number in seen]] - learnt.vectors.mean(axis=0)
    vectors[seen] = centred / max(float(np.sqrt((centred**2).mean())), 1e-9)
    return vectors
