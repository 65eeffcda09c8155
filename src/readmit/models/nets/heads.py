"""What a network's outputs mean: their loss, and the curves they stand for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from readmit.core.arrays import Array, Outcome
from readmit.core.curves import Curves
from readmit.metrics.population import aalen_johansen, causes_of, status
from readmit.models.base import labels
from readmit.models.bins import Bins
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

    def averaged_over(self, outcome: Outcome) -> int:
        """How many terms the loss is a mean of."""
        return len(outcome.time)

    def finished(self, outputs: Callable[[], Array], outcome: Outcome, horizon: float) -> Self:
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

    def averaged_over(self, outcome: Outcome) -> int:
        return int(np.count_nonzero(outcome.event))

    def finished(self, outputs: Callable[[], Array], outcome: Outcome, horizon: float) -> Self:
        return replace(self, baseline=Breslow.fit(outputs(), outcome, horizon))

    def curves(self, outputs: Array) -> Curves:
        assert self.baseline is not None
        return self.baseline.curves(outputs)


@dataclass(frozen=True, eq=False)
class BinaryHead(Head):
    """The log-odds of readmission by the horizon, under cross-entropy weighted for censoring."""

    horizon: float
    start: float

    @classmethod
    def of(cls, outcome: Outcome, horizon: float) -> "BinaryHead":
        return cls(horizon, labels(outcome, horizon).log_odds())

    def layer(self, width: int) -> nn.Module:
        return _starting_at(np.array([self.start]), width)

    def targets(self, outcome: Outcome) -> tuple[Array, ...]:
        return tuple(np.nan_to_num(each.astype(np.float32)) for each in status(outcome, self.horizon))

    def loss(self, outputs: Tensor, *targets: Array) -> Tensor:
        case, weight = (torch.from_numpy(each).to(outputs.device) for each in targets)
        return nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], case, weight)


@dataclass(frozen=True, eq=False)
class DiscreteHead(Head):
    """A softmax over a cell for each cause and bin, and a last cell for outlasting them all.

    The loss is -log of the mass on the cells that agree with what was seen. For a row censored part of the way
    through a bin, those are all later cells and the rest of that bin.
    """

    bins: Bins
    start: Array

    @classmethod
    def of(cls, outcome: Outcome, horizon: float, count: int | None) -> Self:
        """Training starts from the population's curve."""
        bins, whole = Bins.fit(outcome, horizon, count), aalen_johansen(*outcome)
        ends = np.minimum(bins.edges[1:], whole.times[-1])
        mass = np.diff([whole.risk(ends, cause)[0] for cause in bins.causes], prepend=0)
        least = 0.1 / len(outcome.time) / mass.size
        return cls(bins, np.log(mass + least) - np.log(max(1 - mass.sum(), 0) + least))

    def logits(self, outputs: Tensor) -> Tensor:
        """From the layer's outputs to each cell's logit against the last cell: both (rows, causes, bins)."""
        return outputs

    def layer(self, width: int) -> nn.Module:
        return _starting_at(self.start.ravel(), width)

    def targets(self, outcome: Outcome) -> tuple[Array, ...]:
        (bin, passed), seen = self.bins.place(outcome.time), self.bins.seen(outcome)
        every = np.arange(len(self.bins))
        ended = seen.sum(axis=1) > 0
        later = np.clip(every - (bin + passed)[:, None] + 1, 0, 1) * ~ended[:, None]
        cells = np.maximum(later[:, None], seen[:, :, None] & (every == bin[:, None])[:, None], dtype=np.float32)
        return (np.column_stack([cells.reshape(len(bin), -1), ~ended]),)

    def mass(self, outputs: Tensor) -> Tensor:
        logits = self.logits(outputs.unflatten(1, self.start.shape)).flatten(1)
        return nn.functional.pad(logits, (0, 1)).softmax(dim=1)

    def loss(self, outputs: Tensor, *targets: Array) -> Tensor:
        agreeing = self.mass(outputs) * torch.from_numpy(targets[0]).to(outputs.device)
        return -(agreeing.sum(dim=1) + 1e-20).log().mean()

    def curves(self, outputs: Array) -> Curves:
        mass = self.mass(torch.from_numpy(outputs))[:, :-1].unflatten(1, self.start.shape)
        return self.bins.curves(mass.cumsum(dim=2).transpose(0, 1).numpy())


class MTLRHead(DiscreteHead):
    """A logistic regression for each bin on "has it happened yet?", so a cell's logit sums those from its bin on."""

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs.flip(2).cumsum(dim=2).flip(2)

    def layer(self, width: int) -> nn.Module:
        return _starting_at(-np.diff(self.start, append=0).ravel(), width)


@dataclass(frozen=True, eq=False)
class DeepHitHead(DiscreteHead):
    """Adds the mean of exp((F[j] - F[i]) / SOFTNESS) over pairs in which row i's event came first.

    F is the incidence of that event's cause by the end of its bin.
    """

    ranking: float = 0.5
    SOFTNESS: ClassVar[float] = 0.5

    def targets(self, outcome: Outcome) -> tuple[Array, ...]:
        seen = self.bins.seen(outcome)
        cell = np.where(seen.any(axis=1), seen.argmax(axis=1) * len(self.bins) + self.bins.place(outcome.time)[0], -1)
        return *super().targets(outcome), outcome.time, cell

    def loss(self, outputs: Tensor, *targets: Array) -> Tensor:
        # Sorted by time, the sum over all later rows is a running sum, so no matrix of pairs is needed.
        time, cell = targets[1:]
        order, first = np.argsort(-time, kind="stable"), np.flatnonzero(cell >= 0)
        later = np.searchsorted(-time[order], -time[first])
        incidence = self.mass(outputs)[:, :-1].unflatten(1, self.start.shape).cumsum(dim=2).flatten(1) / self.SOFTNESS
        sums = nn.functional.pad(incidence[order].exp().cumsum(dim=0), (0, 0, 1, 0))
        pairs = (sums[later, cell[first]] * (-incidence[first, cell[first]]).exp()).sum() / max(1, later.sum())
        return super().loss(outputs, targets[0]) + self.ranking * pairs


def _starting_at(bias: Array, width: int) -> nn.Module:
    layer = nn.Linear(width, len(bias))
    layer.load_state_dict({"weight": torch.zeros_like(layer.weight), "bias": torch.tensor(bias)})
    return layer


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
