"""The ensemble's network, which knows how long ago each event was."""

from typing import Literal

import numpy as np
from pydantic import PositiveInt
from torch import nn

from readmit.arrays import Array
from readmit.features.counts import CodeCounts
from readmit.features.documents import AGE_DAYS
from readmit.features.inputs import Inputs
from readmit.models.base import Rows, estimator
from readmit.models.nets.convolution import CodeConvolution
from readmit.models.nets.encoders import perceptron
from readmit.models.nets.sequence import SMTLR, Prongs


@estimator
class TimeAware(SMTLR):
    """S-MTLR whose filters see each token's age, with fading counts of codes among its features."""

    embeddings: Literal["word2vec", "random"] = "random"
    embedding_size: PositiveInt = 48
    patience: PositiveInt = 4

    def _prepare(self, train: Rows) -> None:
        super()._prepare(train)
        self.counts_ = CodeCounts.fit(train.inputs.coded, train.outcome.event, most=150)

    def _arrays(self, inputs: Inputs) -> tuple[Array, ...]:
        histories = inputs.coded
        features = [self.encoding_.dense(inputs.table), histories.stay_is_coded(), self.counts_.smooth(histories)]
        return *self.vocabulary_.dated_documents(histories, self.length), np.column_stack(features)

    def _encoder(self) -> nn.Module:
        sequence = CodeConvolution(len(self.vocabulary_.tokens), self.embedding_size, self.filters, len(AGE_DAYS) + 1)
        features = self.filters + self.encoding_.width + 1 + self.counts_.width
        return Prongs(sequence, self.dropout, perceptron(features, self.width, self.depth, self.dropout))
