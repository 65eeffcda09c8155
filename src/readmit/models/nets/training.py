"""The one training loop."""

from copy import deepcopy
from functools import cached_property

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from readmit.arrays import Array, Outcome
from readmit.curves import Curves
from readmit.features.inputs import Inputs
from readmit.models.base import CurveModel, Model, Penalty, Rate, Rows, Share, estimator
from readmit.models.nets.heads import Head

SCORING_BATCH = 4096


class Net(nn.Module):
    def __init__(self, encoder: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.head(self.encoder(*inputs))


@estimator
class Network(Model):
    """NAdam (Adam with Nesterov momentum) on the head's loss plus `l2` times the squared weights.

    The rate falls as 1 / (1 + `decay` × epoch). Training ends once `patience` epochs have not lowered the
    validation loss, and keeps the best epoch. Left blank, `batch_size` and `l2` follow the amount of data.
    """

    width: PositiveInt = 64
    depth: PositiveInt = 2
    dropout: Share = 0.3
    l2: Penalty | None = None
    learning_rate: Rate = 0.002
    decay: Penalty = 0.05
    batch_size: PositiveInt | None = None
    epochs: PositiveInt = 200
    patience: PositiveInt = 10

    stops_early = True

    def _prepare(self, train: Rows) -> None:
        """Learn from the training rows whatever `_arrays` and `_encoder` need."""
        raise NotImplementedError

    def _arrays(self, inputs: Inputs) -> tuple[Array, ...]:
        raise NotImplementedError

    def _encoder(self) -> nn.Module:
        """Layers from `_arrays` to `width` numbers."""
        raise NotImplementedError

    def _head(self, outcome: Outcome) -> Head:
        raise NotImplementedError

    def _fit(self, train: Rows, stop: Rows | None) -> None:
        self.__dict__.pop("_net", None)
        self._prepare(train)
        self.head_ = self._head(train.outcome)
        arrays = self._arrays(train.inputs)
        with torch.random.fork_rng():
            torch.manual_seed(self.seed)
            net = self._train(Net(self._encoder(), self.head_.layer(self.width)), arrays, train.outcome, stop)
        self.weights_ = {name: value.cpu().numpy() for name, value in net.state_dict().items()}
        self.head_ = self.head_.finished(_outputs(net, arrays).numpy(), train.outcome, self.horizon)

    def _train(self, net: Net, arrays: tuple[Array, ...], outcome: Outcome, stop: Rows | None) -> Net:
        rows, targets = len(outcome.time), self.head_.targets(outcome)
        watched = (self._arrays(stop.inputs), self.head_.targets(stop.outcome)) if stop else None
        l2 = 10 / max(int(np.count_nonzero(outcome.event)), 100) if self.l2 is None else self.l2
        optimiser = torch.optim.NAdam(net.parameters(), self.learning_rate, weight_decay=2 * l2, foreach=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda epoch: 1 / (1 + self.decay * epoch))
        # Batches of even size: a last one with a single row would have no spread to normalise by.
        size = max(2, self.batch_size or int(np.clip(rows // 16, 16, 256 if rows < 100_000 else 1024)))
        batches = max(1, rows // size)
        random = np.random.default_rng(self.seed)
        epochs = self.epochs if watched else round(self.settled_["epochs"])
        best, kept, state = np.inf, epochs, None
        for epoch in range(1, epochs + 1):
            net.train(rows > 1)
            for batch in np.array_split(random.permutation(rows), batches):
                optimiser.zero_grad()
                outputs = net(*(torch.from_numpy(array[batch]) for array in arrays))
                self.head_.loss(outputs, *(target[batch] for target in targets)).backward()
                optimiser.step()
            schedule.step()
            if watched:
                if (loss := float(self.head_.loss(_outputs(net, watched[0]), *watched[1]))) < best:
                    best, kept, state = loss, epoch, deepcopy(net.state_dict())
                if epoch - kept >= self.patience:
                    break
        if state:
            net.load_state_dict(state)
        self.settled_["epochs"] = kept
        return net

    @cached_property
    def _net(self) -> Net:
        with torch.random.fork_rng():
            net = Net(self._encoder(), self.head_.layer(self.width))
        net.load_state_dict({name: torch.tensor(value) for name, value in self.weights_.items()})
        return net

    def _outputs(self, inputs: Inputs) -> Array:
        return _outputs(self._net, self._arrays(inputs)).numpy().astype(float)


@estimator
class CurveNetwork(Network, CurveModel):
    def _curves(self, inputs: Inputs) -> Curves:
        return self.head_.curves(self._outputs(inputs))


@torch.no_grad()
def _outputs(net: Net, arrays: tuple[Array, ...]) -> Tensor:
    net.eval()
    starts = range(0, max(1, len(arrays[0])), SCORING_BATCH)
    return torch.cat([net(*(torch.from_numpy(a[i : i + SCORING_BATCH]) for a in arrays)) for i in starts])
