"""The networks of Davis and Greiner (2024), on clinical features, on the code sequence, or on both."""

from datetime import date
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from readmit.core.arrays import Array, Outcome
from readmit.core.errors import InputError
from readmit.features.encoding import Encoding
from readmit.features.encoding.documents import Vocabulary, word2vec
from readmit.features.inputs import Inputs, Rows
from readmit.models.base import Share, estimator
from readmit.models.nets.encoders import CodeConvolution, Dropout, perceptron
from readmit.models.nets.heads import BinaryHead, Head, MTLRHead
from readmit.models.nets.training import CurveNetwork, Network


class SequenceAndFeatures(nn.Module):
    """The sequence's filters and the clinical features, side by side under a perceptron."""

    def __init__(self, sequence: CodeConvolution, dropout: float, layers: nn.Module) -> None:
        super().__init__()
        self.sequence, self.dropout, self.layers = sequence, Dropout(dropout), layers

    def forward(self, documents: Tensor, *features: Tensor) -> Tensor:
        return self.layers(torch.cat([self.dropout(self.sequence(documents)), *features], dim=1))


@estimator
class SequenceNetwork(Network):
    """A network on the code sequence, the clinical features or both.

    `embeddings_before`, a date such as "2015-01-01", keeps Word2Vec to the events before it.
    """

    inputs: Literal["clinical", "sequence", "both"] = "both"
    embeddings: Literal["word2vec", "random"] = "word2vec"
    embeddings_before: str | None = None
    embedding_size: PositiveInt = 100
    filters: PositiveInt = 96
    length: PositiveInt = 200
    min_count: PositiveInt | None = None
    depth: PositiveInt = 1
    dropout: Share = 0.15
    measurements: bool = False

    saves: ClassVar[tuple[str, ...]] = ("encoding_", "vocabulary_")
    nesterov = False  # Plain Adam takes one pass over the large embedding table.
    default_l2 = 2

    @property
    def reads_codes(self) -> bool:
        return self.inputs != "clinical"

    def check(self, inputs: Inputs) -> None:
        if self.inputs != "clinical" and not inputs.has_events:
            raise InputError(
                "A sequence model needs coded events, and this data has none. Add an `events` table "
                "(patient_id, date, system, code) to the records, or use nmtlr or inputs=clinical."
            )

    def _prepare(self, train: Rows) -> None:
        self.encoding_ = Encoding.fit(train.inputs, robust=True, splines=True)
        self.vocabulary_ = Vocabulary.fit(train.inputs.coded, self.min_count) if self.reads_codes else Vocabulary([])

    def _arrays(self, inputs: Inputs) -> tuple[Array, ...]:
        arrays = []
        if self.inputs != "clinical":
            arrays.append(self.vocabulary_.documents(inputs.coded, self.length))
        if self.inputs != "sequence":
            arrays.append(self.encoding_.dense(inputs.table))
        return tuple(arrays)

    def _encoder(self) -> nn.Module:
        clinical = 0 if self.inputs == "sequence" else self.encoding_.width
        if self.inputs == "clinical":
            return perceptron(clinical, self.width, self.depth, self.dropout)
        sequence = CodeConvolution(len(self.vocabulary_.tokens), self.embedding_size, self.filters)
        layers = perceptron(self.filters + clinical, self.width, self.depth, self.dropout)
        return SequenceAndFeatures(sequence, self.dropout, layers)

    def _start(self, encoder: nn.Module, train: Rows) -> None:
        if not isinstance(encoder, SequenceAndFeatures):
            return
        table = encoder.sequence.embedding.weight.data
        if self.embeddings == "word2vec":
            timeline = train.inputs.coded
            if self.embeddings_before:
                eve = np.datetime64(date.fromisoformat(self.embeddings_before)).astype(int) - 1
                timeline = timeline.as_of(np.minimum(timeline.windows.as_of, eve))
            table[1:] = torch.from_numpy(word2vec(self.vocabulary_, timeline, self.embedding_size, self.seed)[1:])
        table *= 0.1  # Small enough that the labels can soon reshape it.


@estimator
class SMTLR(SequenceNetwork, CurveNetwork):
    """Multi-task logistic regression (Yu et al. 2011) on the encoder. With `inputs="clinical"` it is N-MTLR."""

    bins: PositiveInt | None = None

    def _head(self, outcome: Outcome) -> Head:
        return MTLRHead.of(outcome, self.horizon, self.bins)


@estimator
class DNN(SequenceNetwork):
    """The same encoder on the yes/no label at the horizon. It gives no curve."""

    def _head(self, outcome: Outcome) -> Head:
        return BinaryHead.of(outcome, self.horizon)

    def _risk(self, inputs: Inputs) -> Array:
        return torch.from_numpy(self._outputs(inputs)[:, 0]).sigmoid().numpy()
