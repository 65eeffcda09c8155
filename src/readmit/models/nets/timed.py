"""The ensemble's network, which knows how long ago each event was."""

from typing import Literal

import numpy as np
from pydantic import PositiveInt
from torch import nn

from readmit.core.arrays import Array
from readmit.features.counts import CodeCounts
from readmit.features.inputs import Inputs
from readmit.features.rows import Rows
from readmit.models.base import estimator
from readmit.models.nets.convolution import CodeConvolution
from readmit.models.nets.encoders import perceptron
from readmit.models.nets.sequence import SMTLR, SequenceAndFeatures


@estimator
class TimeAware(SMTLR):
    """S-MTLR whose filters see each token's age, with fading counts of codes among its features."""

    embeddings: Literal["word2vec", "random"] = "random"
    embedding_size: PositiveInt = 48
    measurements: bool = True

    saves = ("counts_",)

    def _prepare(self, train: Rows) -> None:
        super()._prepare(train)
        self.counts_ = CodeCounts.fit(train.inputs.coded, train.outcome.event, most=150)

    def _arrays(self, inputs: Inputs) -> tuple[Array, ...]:
        timeline = inputs.coded
        features = [self.encoding_.dense(inputs.table), timeline.stay_is_coded(), self.counts_.smooth(timeline)]
        return *self.vocabulary_.dated_documents(timeline, self.length), np.column_stack(features)

    def _encoder(self) -> nn.Module:
        ages = len(self.vocabulary_.age_days) + 1
        sequence = CodeConvolution(len(self.vocabulary_.tokens), self.embedding_size, self.filters, ages)
        features = self.filters + self.encoding_.width + 1 + self.counts_.width
        return SequenceAndFeatures(sequence, self.dropout, perceptron(features, self.width, self.depth, self.dropout))
