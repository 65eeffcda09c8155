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
from readmit.models.hazards import Bins, Breslow, RiskSets


class Head:
    """The last layer of a network, with the loss and the curves that its outputs stand for."""

    def layer(self, width: int) -> nn.Module:
        """Makes the last layer, which takes the encoder's vector."""
        raise NotImplementedError

    def targets(self, outcome: Outcome) -> tuple[Array, ...]:
        """Returns arrays with an entry for each row, which `loss` is given batch by batch."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, *targets: Array) -> Tensor:
        raise NotImplementedError

    def averaged_over(self, outcome: Outcome) -> int:
        """Returns the number of terms that the loss is a mean of."""
        return len(outcome.time)

    def finished(self, outputs: Callable[[], Array], outcome: Outcome, horizon: float) -> Self:
        """Returns this head, with whatever it takes from the trained network's outputs on the training rows."""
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
        bins = Bins.fit(outcome, horizon, count)
        population = aalen_johansen(*outcome)
        ends = np.minimum(bins.edges[1:], population.times[-1])
        mass = np.diff([population.risk(ends, cause)[0] for cause in bins.causes], prepend=0)
        mass_of_last_cell = max(1 - mass.sum(), 0)
        least = 0.1 / len(outcome.time) / mass.size  # So that an empty cell has a finite logit
        return cls(bins, np.log(mass + least) - np.log(mass_of_last_cell + least))

    def logits(self, outputs: Tensor) -> Tensor:
        """Turns the layer's outputs into each cell's logit against the last cell. Both are (rows, causes, bins)."""
        return outputs

    def layer(self, width: int) -> nn.Module:
        return _starting_at(self.start.ravel(), width)

    def targets(self, outcome: Outcome) -> tuple[Array, ...]:
        """Returns how much of each cell agrees with what was seen of each row, shaped (rows, cells)."""
        bin, share_passed = self.bins.locate(outcome.time)
        had_cause = self.bins.observed_causes(outcome)
        is_censored = had_cause.sum(axis=1) == 0
        every_bin = np.arange(len(self.bins))
        share_ahead = np.clip(every_bin - (bin + share_passed)[:, None] + 1, 0, 1)
        if_censored = (share_ahead * is_censored[:, None])[:, None]
        if_ended = had_cause[:, :, None] & (every_bin == bin[:, None])[:, None]
        cells = np.maximum(if_censored, if_ended, dtype=np.float32)
        return (np.column_stack([cells.reshape(len(bin), -1), is_censored]),)

    def mass(self, outputs: Tensor) -> Tensor:
        """Returns each cell's probability, shaped (rows, cells)."""
        logits = self.logits(outputs.unflatten(1, self.start.shape)).flatten(1)
        return nn.functional.pad(logits, (0, 1)).softmax(dim=1)

    def incidence(self, outputs: Tensor) -> Tensor:
        """Returns each cause's cumulative incidence at the end of each bin, shaped (rows, causes, bins)."""
        return self.mass(outputs)[:, :-1].unflatten(1, self.start.shape).cumsum(dim=2)

    def loss(self, outputs: Tensor, *targets: Array) -> Tensor:
        agreeing = self.mass(outputs) * torch.from_numpy(targets[0]).to(outputs.device)
        return -(agreeing.sum(dim=1) + 1e-20).log().mean()

    def curves(self, outputs: Array) -> Curves:
        return self.bins.curves(self.incidence(torch.from_numpy(outputs)).transpose(0, 1).numpy())


class MTLRHead(DiscreteHead):
    """A logistic regression for each bin on "has it happened yet?", so a cell's logit sums those from its bin on."""

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs.flip(2).cumsum(dim=2).flip(2)

    def layer(self, width: int) -> nn.Module:
        return _starting_at(-np.diff(self.start, append=0).ravel(), width)


@dataclass(frozen=True, eq=False)
class DeepHitHead(DiscreteHead):
    """Its loss adds the mean of exp((F[j] - F[i]) / SOFTNESS) over the pairs in which row i's event came first.

    F is the incidence of that event's cause by the end of its bin.
    """

    ranking: float = 0.5
    SOFTNESS: ClassVar[float] = 0.5

    def targets(self, outcome: Outcome) -> tuple[Array, ...]:
        """Adds each row's time, and the cell of its event or -1."""
        had_cause = self.bins.observed_causes(outcome)
        bin, _ = self.bins.locate(outcome.time)
        cell = np.where(had_cause.any(axis=1), had_cause.argmax(axis=1) * len(self.bins) + bin, -1)
        return *super().targets(outcome), outcome.time, cell

    def loss(self, outputs: Tensor, *targets: Array) -> Tensor:
        agreeing, time, cell = targets
        # Sorted by time, the sum over all later rows is a running sum, so no matrix of pairs is needed.
        latest_first = np.argsort(-time, kind="stable")
        cases = np.flatnonzero(cell >= 0)
        later_rows = np.searchsorted(-time[latest_first], -time[cases])
        incidence = self.incidence(outputs).flatten(1) / self.SOFTNESS
        running_sums = nn.functional.pad(incidence[latest_first].exp().cumsum(dim=0), (0, 0, 1, 0))
        by_case = running_sums[later_rows, cell[cases]] * (-incidence[cases, cell[cases]]).exp()
        ranking_loss = by_case.sum() / max(1, later_rows.sum())
        return super().loss(outputs, agreeing) + self.ranking * ranking_loss


def _starting_at(bias: Array, width: int) -> nn.Module:
    """Makes a linear layer that first gives every row this `bias`."""
    layer = nn.Linear(width, len(bias))
    layer.load_state_dict({"weight": torch.zeros_like(layer.weight), "bias": torch.tensor(bias)})
    return layer


def cox_loss(scores: Tensor, outcome: Outcome, causes: tuple[int, ...]) -> Tensor:
    """Returns the negative log partial likelihood, averaged over events: equation 5 of Zhai et al. (2025).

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
            total += loss
            gradient[:, i] = expected - sets.case
        events = max(1, int(np.count_nonzero(outcome.event)))
        ctx.gradient = torch.from_numpy(gradient / events).to(scores.device)
        return scores.new_tensor(total / events)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        return upstream[0] * ctx.gradient, None, None
