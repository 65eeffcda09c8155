"""Training the ensemble's network, which gives a log hazard ratio for each cause and stage."""

import numpy as np
import torch
from torch import Tensor, nn

from readmit.core.arrays import Array
from readmit.core.settings import Device
from readmit.models.average import LARGEST_LOG_RATIO, Exposure
from readmit.models.ensemble.members import Perceptron, by_stage, forward
from readmit.models.nets.training import Adam, device_for, seeded

WIDTH = 64
BATCH_ROWS = 512
PEAK_RATE = 0.012
WARM_UP_STEPS = 20
LEAST_STEPS = 250
STAGE_SHARE = 0.5
"""A stage's own effect is expected to be this share of the one that all stages have in common."""


def train_perceptron(
    X: Array, scale: Array, exposure: Exposure, penalty: float, steps: int, seed: int, device: Device
) -> Perceptron:
    """Trains for a fixed number of steps, over which the learning rate warms up and then falls to nothing.

    The `penalty` is on the squared weights, against the loss summed over rows. It takes the place of stopping early.
    """
    rows, causes, stages = exposure.events.shape
    steps = max(steps, LEAST_STEPS)
    batch_rows = min(BATCH_ROWS, rows)
    torch_device = device_for(device)
    inputs = torch.from_numpy(X * scale).to(torch_device)
    targets = torch.from_numpy(np.stack(exposure, axis=1, dtype=np.float32)).to(torch_device)
    with seeded(seed, torch_device):
        weights = _first_weights(X.shape[1], causes * (1 + stages)).to(torch_device)
        optimiser = Adam(weights, penalty / rows, nesterov=False)
        epochs = steps * batch_rows // rows + 1
        order = torch.cat([torch.randperm(rows) for _ in range(epochs)]).to(torch_device)
        for step, batch in enumerate(order.split(batch_rows)[:steps]):
            outputs = forward(weights, inputs.index_select(0, batch))  # type: ignore[arg-type]
            loss = _loss(by_stage(outputs, causes, STAGE_SHARE), *targets.index_select(0, batch).unbind(1))
            optimiser.step(loss, PEAK_RATE * min((step + 1) / WARM_UP_STEPS, 1 - step / steps))
    learnt = {name: each.detach().cpu().numpy().copy() for name, each in weights.items()}
    return Perceptron(scale, learnt, causes, STAGE_SHARE)


def _first_weights(columns: int, outputs: int) -> nn.ParameterDict:
    """The output weights are zero, so that training starts from the average patient."""
    return nn.ParameterDict(
        {
            "first": torch.randn(columns, WIDTH) / (2 * columns**0.5),
            "first_bias": torch.zeros(WIDTH),
            "second": torch.randn(WIDTH, WIDTH) / WIDTH**0.5,
            "second_bias": torch.zeros(WIDTH),
            "from_first": torch.zeros(WIDTH, outputs),
            "from_second": torch.zeros(WIDTH, outputs),
            "bias": torch.zeros(outputs),
        }
    )


def _loss(log_ratio: Tensor, survived: Tensor, events: Tensor, last: Tensor) -> Tensor:
    """Computes the value of `Exposure.loss` in torch, as a mean over the rows."""
    ratio = log_ratio.clip(max=LARGEST_LOG_RATIO).exp()
    chance_of_event = -torch.expm1(-last * ratio)
    return (survived * ratio - events * (chance_of_event + 1e-20).log()).sum() / len(ratio)
