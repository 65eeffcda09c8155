"""The network in the ensemble of formats 1 and 2: S-MTLR whose filters see each token's age."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from readmit.core.arrays import Array
from readmit.features import kernels
from readmit.features.encoding.documents import FIRST_GAP
from readmit.features.encoding.history import DAYS_SINCE, CodeCounts, faded
from readmit.features.inputs import Inputs
from readmit.models.base import estimator
from readmit.models.nets.encoders import CodeConvolution, perceptron
from readmit.models.nets.sequence import SMTLR

AGE_DAYS = np.array([0, 2, 4, 7, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365, 730])
FADING_DAYS = (30, 180, np.inf)
ROWS_AT_ONCE = 128


class DatedConvolution(CodeConvolution):
    """Each filter has a bonus for each age of a position, kept as `steps` from one age to the next."""

    def __init__(self, tokens: int, size: int, filters: int) -> None:
        super().__init__(tokens, size, filters)
        self.steps = nn.Parameter(torch.zeros((len(AGE_DAYS) + 1) * filters))

    def dated(self, documents: Tensor, ages: Tensor) -> Tensor:
        bonus = self.steps.view(len(AGE_DAYS) + 1, -1).cumsum(dim=0)
        outputs = self.convolution(self.embedding(documents).transpose(1, 2)) + bonus[ages.long()].transpose(1, 2)
        return outputs.masked_fill((documents == 0)[:, None], -torch.inf).amax(dim=2).relu()


class DatedEncoder(nn.Module):
    def __init__(self, sequence: DatedConvolution, layers: nn.Module) -> None:
        super().__init__()
        self.sequence, self.layers = sequence, layers

    def forward(self, documents: Tensor, ages: Tensor, features: Tensor) -> Tensor:
        batches = zip(documents.split(ROWS_AT_ONCE), ages.split(ROWS_AT_ONCE), strict=True)
        filters = torch.cat([self.sequence.dated(*batch) for batch in batches])
        return self.layers(torch.cat([filters, features], dim=1))


@estimator
class TimeAware(SMTLR):
    saves = ("counts_",)

    if TYPE_CHECKING:
        counts_: CodeCounts

    def _arrays(self, inputs: Inputs) -> tuple[Array, ...]:
        timeline, rows = inputs.coded, len(inputs)
        numbers, gap_days = self.vocabulary_.numbers(timeline), np.array(self.vocabulary_.gap_days)
        documents, ages = kernels.documents(timeline.windows, numbers, FIRST_GAP, gap_days, self.length)

        by_token, by_system = self.counts_.tally(timeline)
        presence = np.stack([faded(by_token[:, :, DAYS_SINCE], days) for days in FADING_DAYS], axis=2)
        counts = presence.reshape(rows, -1), np.log1p(by_system).reshape(rows, -1)
        features = np.column_stack([self.encoding_.dense(inputs.table), timeline.stay_is_coded(), *counts])
        return documents, np.searchsorted(AGE_DAYS, ages), features

    def _encoder(self) -> nn.Module:
        sequence = DatedConvolution(len(self.vocabulary_.tokens), self.embedding_size, self.filters)
        features = self.weights_["encoder.layers.0.0.weight"].shape[1]
        return DatedEncoder(sequence, perceptron(features, self.width, self.depth, self.dropout))
