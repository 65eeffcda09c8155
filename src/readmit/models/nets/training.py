"""The one training loop, and its optimiser. A network's weights are one flat tensor, so a step costs few calls."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.nadam import nadam

from readmit.core.arrays import Array, Outcome
from readmit.core.curves import Curves
from readmit.core.errors import InputError
from readmit.core.settings import Device
from readmit.features.inputs import Inputs, Rows
from readmit.models.base import CurveModel, Model, Penalty, Rate, Share, estimator
from readmit.models.nets.heads import Head

SCORING_BATCH = 4096
PATIENCE_STEPS = 100
"""By default, training waits for about so many steps for the validation loss to fall."""
_TORCH = threading.RLock()

ADAM_SETTINGS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0}


class Net(nn.Module):
    def __init__(self, encoder: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, *arrays: Array) -> Tensor:
        device = next(self.head.parameters()).device
        return self.head(self.encoder(*(torch.from_numpy(array).to(device) for array in arrays)))


@estimator
class Network(Model):
    """NAdam (Adam with Nesterov momentum) on the head's loss plus `l2` times the squared weights.

    The rate falls as 1 / (1 + `decay` × epoch). Training ends once `patience` epochs have not lowered the
    validation loss, and keeps the best epoch. An epoch's weights are their mean over its second half,
    which takes the last batches' jitter out of the risks. Left blank, `batch_size`, `learning_rate`,
    `patience` and `l2` follow the amount of data. The papers' own networks leave `measurements` out by default.
    It trains on a GPU if there is one, and always scores on the CPU.
    """

    width: PositiveInt = 64
    depth: PositiveInt = 2
    dropout: Share = 0.3
    l2: Penalty | None = None
    learning_rate: Rate | None = None
    decay: Penalty = 0.05
    batch_size: PositiveInt | None = None
    epochs: PositiveInt = 200
    patience: PositiveInt | None = None
    device: Device = "auto"
    measurements: bool = True

    saves: ClassVar[tuple[str, ...]] = ("weights_", "head_")
    stops_early = True
    nesterov: ClassVar[bool] = True
    default_l2: ClassVar[float] = 10  # It is divided by the number of terms in the loss.

    @property
    def reads_measurements(self) -> bool:
        return self.measurements

    def _prepare(self, train: Rows) -> None:
        """Learn from the training rows whatever `_arrays` and `_encoder` need."""
        raise NotImplementedError

    def _arrays(self, inputs: Inputs) -> tuple[Array, ...]:
        """Return the encoder's inputs, each with an entry for every row."""
        raise NotImplementedError

    def _encoder(self) -> nn.Module:
        """Make the layers that turn `_arrays` into `width` numbers."""
        raise NotImplementedError

    def _head(self, outcome: Outcome) -> Head:
        raise NotImplementedError

    def _start(self, encoder: nn.Module, train: Rows) -> None:
        """Set any starting weights that do not come by chance."""

    def _fit(self, train: Rows, validation: Rows | None) -> None:
        self.__dict__.pop("_net", None)
        self._prepare(train)
        self.head_ = self._head(train.outcome)
        arrays = self._arrays(train.inputs)
        device = device_for(self.device)
        with seeded(self.seed, device):
            net = Net(self._encoder(), self.head_.layer(self.width))
            self._start(net.encoder, train)
            self._train(net.to(device), arrays, train.outcome, validation)
        self.weights_ = {name: value.cpu().numpy().copy() for name, value in net.state_dict().items()}
        self.head_ = self.head_.finished(lambda: _outputs(net, arrays).cpu().numpy(), train.outcome, self.horizon)

    def _train(self, net: Net, arrays: tuple[Array, ...], outcome: Outcome, validation: Rows | None) -> None:
        """Leaves `net` with the weights of the best epoch or, without validation rows, those of the last."""
        rows = len(outcome.time)
        batches = self._batches_per_epoch(rows)
        rate = self.tuned_.setdefault("rate", self.learning_rate or (0.004 if batches < 12 else 0.002))
        epochs = self.epochs if validation else round(self.tuned_["epochs"])
        patience = self.patience or int(np.clip(PATIENCE_STEPS // batches, 2, 10))
        l2 = self.default_l2 / max(self.head_.averaged_over(outcome), 100) if self.l2 is None else self.l2
        targets = self.head_.targets(outcome)
        validation_loss = self._loss_on(validation) if validation else None
        random = np.random.default_rng(self.seed)

        optimiser = Adam(net, l2, self.nesterov)
        averaged_net = deepcopy(net)
        state = [optimiser.weights, *_batch_norm_statistics(net)]
        averaged_state = [_flatten_parameters(averaged_net), *_batch_norm_statistics(averaged_net)]
        best_loss, best_epoch, best_state = np.inf, epochs, averaged_state
        for epoch in range(1, epochs + 1):
            net.train(rows > 1)
            for step, batch in enumerate(np.array_split(random.permutation(rows), batches)):
                outputs = net(*(array.take(batch, axis=0) for array in arrays))
                loss = self.head_.loss(outputs, *(target[batch] for target in targets))
                optimiser.step(loss, rate / (1 + self.decay * (epoch - 1)))
                steps_into_second_half = step - batches // 2 + 1
                if steps_into_second_half > 0:
                    _move_towards(averaged_state, state, share=1 / steps_into_second_half)
            if validation_loss:
                epoch_loss = validation_loss(averaged_net)
                if epoch_loss < best_loss:
                    best_loss, best_epoch = epoch_loss, epoch
                    best_state = [tensor.clone() for tensor in averaged_state]
                if epoch - best_epoch >= patience:
                    break
        for tensor, best in zip(state, best_state, strict=True):
            tensor.copy_(best)
        self.tuned_["epochs"] = best_epoch

    def _batches_per_epoch(self, rows: int) -> int:
        """The rows are split evenly among them. A last batch of one row would have no spread to normalise by."""
        largest = 512 if rows < 100_000 else 1024
        size = max(2, self.batch_size or int(np.clip(rows // 6, 16, largest)))
        return max(1, rows // size)

    def _loss_on(self, rows: Rows) -> Callable[[Net], float]:
        arrays, targets = self._arrays(rows.inputs), self.head_.targets(rows.outcome)
        return lambda net: float(self.head_.loss(_outputs(net, arrays), *targets))

    @cached_property
    def _net(self) -> Net:
        with _alone(), torch.random.fork_rng(devices=[]):
            net = Net(self._encoder(), self.head_.layer(self.width))
        net.load_state_dict({name: torch.tensor(value) for name, value in self.weights_.items()})
        return net

    def _outputs(self, inputs: Inputs) -> Array:
        return _outputs(self._net, self._arrays(inputs)).numpy().astype(float)


@estimator
class CurveNetwork(Network, CurveModel):
    def _curves(self, inputs: Inputs) -> Curves:
        return self.head_.curves(self._outputs(inputs))


def device_for(asked: Device) -> str:
    if asked == "cuda" and not torch.cuda.is_available():
        raise InputError("There is no GPU that torch can use. Use --device auto or cpu.")
    return "cuda" if asked != "cpu" and torch.cuda.is_available() else "cpu"


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Seeds torch for the training of one network. The caller's own random numbers are left as they were."""
    with _alone(), torch.random.fork_rng(devices=[] if device == "cpu" else None):
        torch.manual_seed(seed)
        yield


@contextmanager
def _alone() -> Iterator[None]:
    """Runs one network at a time, on one thread, so that a seed gives one result on any number of cores.

    Threads share torch's random numbers, and the order of its sums depends on how many there are.
    """
    with _TORCH:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def _move_towards(means: list[Tensor], values: list[Tensor], share: float) -> None:
    for mean, value in zip(means, values, strict=True):
        mean.lerp_(value, share)


def _batch_norm_statistics(net: Net) -> list[Tensor]:
    return [each for each in net.buffers() if each.is_floating_point()]


@_alone()
@torch.no_grad()
def _outputs(net: Net, arrays: tuple[Array, ...]) -> Tensor:
    net.eval()
    starts = range(0, max(1, len(arrays[0])), SCORING_BATCH)
    return torch.cat([net(*(array[i : i + SCORING_BATCH] for array in arrays)) for i in starts])


def _flatten_parameters(net: nn.Module) -> Tensor:
    """Returns all of a network's parameters as one tensor. From then on, they are views of it."""
    weights = nn.utils.parameters_to_vector(net.parameters()).detach()
    nn.utils.vector_to_parameters(weights, net.parameters())
    return weights


class Adam:
    """Minimises the loss plus `l2` times the squared weights of the matrices. With `nesterov` it is NAdam.

    It calls torch's functions. torch's classes would import its compiler, which takes longer than a small fit.
    """

    def __init__(self, net: nn.Module, l2: float, nesterov: bool) -> None:
        parameters = list(net.parameters())
        self.weights, self.nesterov = _flatten_parameters(net), nesterov
        decays = [each.new_full([each.numel()], 2 * l2 if each.ndim > 1 else 0) for each in parameters]
        self.decay = torch.cat(decays)
        self.gradient, self.mean, self.mean_square = (torch.zeros_like(self.weights) for _ in range(3))
        sizes = [each.numel() for each in parameters]
        for each, gradient in zip(parameters, self.gradient.split(sizes), strict=True):
            each.grad = gradient.view_as(each)
        self.steps = torch.zeros((), device="cpu" if nesterov else self.weights.device)
        self.momentum_product = torch.ones(())

    def step(self, loss: Tensor, rate: float) -> None:
        torch.mul(self.weights, self.decay, out=self.gradient)  # The penalty's gradient, to which the loss's is added.
        loss.backward()
        tensors = [self.weights], [self.gradient], [self.mean], [self.mean_square]
        if self.nesterov:
            nadam(
                *tensors,
                [self.momentum_product],
                [self.steps],
                foreach=False,
                lr=rate,
                momentum_decay=4e-3,
                **ADAM_SETTINGS,
            )
        else:
            adam(*tensors, [], [self.steps], fused=True, amsgrad=False, maximize=False, lr=rate, **ADAM_SETTINGS)
