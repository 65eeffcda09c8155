"""Layers from a row's inputs to a vector."""

from itertools import pairwise

from torch import Tensor, nn


class Maxout(nn.Module):
    """Each unit is the largest of `pieces` linear functions of the input (Goodfellow et al. 2013)."""

    def __init__(self, inputs: int, units: int, pieces: int) -> None:
        super().__init__()
        self.linear, self.pieces = nn.Linear(inputs, units * pieces), pieces

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x).unflatten(1, (self.pieces, -1)).amax(dim=1)


def maxout_blocks(inputs: int, width: int, depth: int, pieces: int, dropout: float) -> nn.Module:
    """Maxout, batch norm, dropout. The mask falls just before the next weights, never on the maximum's inputs."""
    return nn.Sequential(
        *(
            nn.Sequential(Maxout(before, after, pieces), nn.BatchNorm1d(after), nn.Dropout(dropout))
            for before, after in pairwise([inputs] + [width] * depth)
        )
    )


def perceptron(inputs: int, width: int, depth: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        *(
            nn.Sequential(nn.Linear(before, after), nn.ReLU(), nn.Dropout(dropout))
            for before, after in pairwise([inputs] + [width] * depth)
        )
    )
