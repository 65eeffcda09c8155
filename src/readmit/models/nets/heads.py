"""What a network's outputs mean: their loss, and the curves they stand for."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from readmit.arrays import Array, Outcome
from readmit.curves import Curves
from readmit.metrics.population import causes_of
from readmit.models.hazards import Breslow, RiskSets


class Head:
    def layer(self, width: int) -> nn.Module:
        """The last layer, which takes the encoder's vector."""
        raise NotImplementedError

    def targets(self, outcome: Outcome) -> tuple[Array, ...]:
        """Arrays with an entry for each row, which `loss` is given batch by batch."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, *targets: Array) -> Tensor:
        raise NotImplementedError

    def finished(self, outputs: Array, outcome: Outcome, horizon: float) -> Self:
        """This head, with whatever it takes from the trained network's outputs on the training rows."""
        return self

    def curves(self, outputs: Array) -> Curves:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class CoxHead(Head):
    """A linear log-risk for each cause."""

    causes: tuple[int, ...]
    baseline: Breslow | None = None

    @classmethod
    def of(cls, outcome: Outcome) -> "CoxHead":
        return cls(causes_of(outcome.event))

    def layer(self, width: int) -> nn.Module:
        layer = nn.Linear(width, len(self.causes), bias=False)
        nn.init.zeros_(layer.weight)  # Training starts from the population's curve.
        return layer

    def targets(self, outcome: Outcome) -> tuple[Array, ...]:
        return outcome

    def loss(self, outputs: Tensor, *targets: Array) -> Tensor:
        return cox_loss(outputs, Outcome(*targets), self.causes)

    def finished(self, outputs: Array, outcome: Outcome, horizon: float) -> Self:
        return replace(self, baseline=Breslow.fit(outputs, outcome, horizon))

    def curves(self, outputs: Array) -> Curves:
        assert self.baseline is not None
        return self.baseline.curves(outputs)


def cox_loss(scores: Tensor, outcome: Outcome, causes: tuple[int, ...]) -> Tensor:
    """The negative log partial likelihood, averaged over events: equation 5 of Zhai et al. (2025).

    -1/N * sum over events i of (f[i] - log(sum of exp(f[j]) over rows j with time[j] >= time[i])).
    A batch without events has a loss of zero.
    """
    return _CoxLoss.apply(scores, outcome, causes)


class _CoxLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, outcome: Outcome, causes: tuple[int, ...]) -> Tensor:
        values = scores.detach().cpu().numpy()
        total, gradient = 0.0, np.empty_like(values)
        for i, cause in enumerate(causes):
            sets = RiskSets(outcome.time, outcome.event == cause)
            loss, expected = sets.loss(values[:, i])
            total, gradient[:, i] = total + loss, expected - sets.case
        events = max(1, int(np.count_nonzero(outcome.event)))
        ctx.gradient = torch.from_numpy(gradient / events).to(scores.device)
        return scores.new_tensor(total / events)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        return upstream[0] * ctx.gradient, None, None
