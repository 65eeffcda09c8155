"""A network's weights as one flat tensor, so that a step costs a few calls, and not a few for each layer."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.nadam import nadam

SETTINGS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0}


def flattened(net: nn.Module) -> Tensor:
    """From here on, the network's parameters are views of the result."""
    weights = nn.utils.parameters_to_vector(net.parameters()).detach()
    nn.utils.vector_to_parameters(weights, net.parameters())
    return weights


class Adam:
    """On the loss plus `l2` times the squared weights of the matrices. With `nesterov` momentum it is NAdam.

    It calls torch's functions. torch's classes would import its compiler, which takes longer than a small fit.
    """

    def __init__(self, net: nn.Module, l2: float, nesterov: bool) -> None:
        parameters = list(net.parameters())
        self.weights, self.nesterov = flattened(net), nesterov
        self.decay = torch.cat([each.new_full([each.numel()], 2 * l2 * (each.ndim > 1)) for each in parameters])
        self.gradient, self.mean, self.mean_square = (torch.zeros_like(self.weights) for _ in range(3))
        for each, gradient in zip(parameters, self.gradient.split([each.numel() for each in parameters]), strict=True):
            each.grad = gradient.view_as(each)
        self.steps = torch.zeros((), device="cpu" if nesterov else self.weights.device)
        self.momentum_product = torch.ones(())

    def step(self, loss: Tensor, rate: float) -> None:
        torch.mul(self.weights, self.decay, out=self.gradient)  # The penalty's gradient, to which the loss's is added.
        loss.backward()
        tensors = [self.weights], [self.gradient], [self.mean], [self.mean_square]
        if self.nesterov:
            nadam(
                *tensors, [self.momentum_product], [self.steps], foreach=False, lr=rate, momentum_decay=4e-3, **SETTINGS
            )
        else:
            adam(*tensors, [], [self.steps], fused=True, amsgrad=False, maximize=False, lr=rate, **SETTINGS)
