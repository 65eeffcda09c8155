"""Encoders: the layers that turn a row's inputs into a vector."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from readmit.core.arrays import Array


class Dropout(nn.Module):
    """Dropout that masks four units with each random number of 64 bits. torch's draws one for each, and is slower."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.dropped = int(share * 2**16)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.dropped:
            return x
        random_bits = torch.empty(x.numel() // 4 + 1, dtype=torch.int64, device=x.device).random_(-(2**63), None)
        uniform = random_bits.view(torch.int16)[: x.numel()].view(x.shape).to(x.dtype)  # From -2**15 up to 2**15
        is_kept = uniform.ge_(self.dropped - 2**15)
        return x * is_kept.mul_(2**16 / (2**16 - self.dropped))


class Maxout(nn.Module):
    """Each unit is the largest of `pieces` linear functions of the input (Goodfellow et al. 2013)."""

    def __init__(self, inputs: int, units: int, pieces: int) -> None:
        super().__init__()
        self.linear, self.pieces = nn.Linear(inputs, units * pieces), pieces

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x).unflatten(1, (self.pieces, -1)).amax(dim=1)


def maxout_blocks(inputs: int, width: int, depth: int, pieces: int, dropout: float) -> nn.Module:
    """Stacks blocks of maxout, batch norm and dropout. So dropout never falls on the inputs of a maximum."""
    blocks = []
    for before, after in pairwise([inputs] + [width] * depth):
        blocks.append(nn.Sequential(Maxout(before, after, pieces), nn.BatchNorm1d(after), Dropout(dropout)))
    return nn.Sequential(*blocks)


def perceptron(inputs: int, width: int, depth: int, dropout: float, normalised: bool = False) -> nn.Module:
    """Stacks blocks of a linear layer, ReLU, batch norm if `normalised`, and dropout."""
    blocks = []
    for before, after in pairwise([inputs] + [width] * depth):
        batch_norm = [nn.BatchNorm1d(after)] if normalised else []
        blocks.append(nn.Sequential(nn.Linear(before, after), nn.ReLU(inplace=True), *batch_norm, Dropout(dropout)))
    return nn.Sequential(*blocks)


class Residual(nn.Module):
    """Two layers whose output is added to their input."""

    def __init__(self, width: int, activation: Callable[[], nn.Module], dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, width), activation(), Dropout(dropout), nn.Linear(width, width))
        self.after = nn.Sequential(activation(), nn.BatchNorm1d(width), Dropout(dropout))

    def forward(self, x: Tensor) -> Tensor:
        return self.after(x + self.layers(x))


class CodeConvolution(nn.Module):
    """The sequence encoder of Deepr (Nguyen et al. 2017): embedding, convolution, maximum over positions, ReLU.

    It turns documents, padded on the left with token 0, into `filters` numbers. An empty document gives zeros.

    A convolution over embeddings is linear in each token. So on a CPU the embedding table is multiplied by the kernel's
    three slices once a batch, and a position's output is the sum of three rows looked up in the result. The backward
    pass then touches only the positions that won the maximum.
    """

    def __init__(self, tokens: int, size: int, filters: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, size, padding_idx=0)
        self.convolution = nn.Conv1d(size, filters, kernel_size=3, padding=1)

    def forward(self, documents: Tensor) -> Tensor:
        return self.looked_up(documents) if documents.device.type == "cpu" else self.plain(documents)

    def plain(self, documents: Tensor) -> Tensor:
        outputs = self.convolution(self.embedding(documents).transpose(1, 2))
        return outputs.masked_fill((documents == 0)[:, None], -torch.inf).amax(dim=2).relu()

    def looked_up(self, documents: Tensor) -> Tensor:
        maximum = _LookUpMaximum.apply(self.embedding.weight, self.convolution.weight, documents)
        return (maximum + self.convolution.bias).relu()


class _LookUpMaximum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, embedding: Tensor, kernel: Tensor, documents: Tensor) -> Tensor:
        slices = kernel.permute(2, 0, 1).flatten(0, 1).contiguous()
        # NumPy's memory is reused from batch to batch; torch's would be fetched from the system each time.
        table = np.empty((len(embedding), 3, len(kernel)), slices.numpy().dtype)
        torch.mm(embedding, slices.T, out=torch.from_numpy(table).flatten(1))
        # A margin of padding on each side spares the kernels every test for the ends.
        padded = nn.functional.pad(documents, (1, 1)).numpy()
        best, winners = _maximum(table, padded)
        ctx.arrays = embedding.detach().numpy(), slices.numpy(), padded, winners
        return torch.from_numpy(best)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        by_embedding, by_slices = map(torch.from_numpy, _gradients(upstream[0].contiguous().numpy(), *ctx.arrays))
        return by_embedding, by_slices.unflatten(0, (3, -1)).permute(1, 2, 0), None


@numba.njit(cache=True, nogil=True)
def _maximum(table: Array, documents: Array) -> tuple[Array, Array]:
    """Returns each filter's largest output in each document, and the position that gave it."""
    rows, filters = len(documents), table.shape[2]
    best, winners = np.empty((rows, filters), table.dtype), np.empty((rows, filters), np.int32)
    top, where = np.empty(filters, table.dtype), np.empty(filters, np.int32)
    for row in range(rows):
        top[:], where[:] = -np.inf, 1
        for at in range(1, documents.shape[1] - 1):
            before, token, after = documents[row, at - 1], documents[row, at], documents[row, at + 1]
            if token:
                for f in range(filters):  # Every store is unconditional, so that this runs on vector instructions.
                    value = table[before, 0, f] + table[token, 1, f] + table[after, 2, f]
                    old = top[f]
                    where[f] = max(where[f], np.int32(at) if value > old else np.int32(0))
                    top[f] = max(value, old)
        for f in range(filters):
            best[row, f], winners[row, f] = top[f], where[f]
    return best, winners


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _gradients(
    by_output: Array, embedding: Array, slices: Array, documents: Array, winners: Array
) -> tuple[Array, Array]:
    """At each winning position, a token's vector met a row of the kernel. Each is the other's gradient."""
    by_embedding, by_slices = np.zeros_like(embedding), np.zeros_like(slices)
    rows, filters = by_output.shape
    for row in range(rows):
        for f in range(filters):
            gradient = by_output[row, f]
            for offset in range(3 if gradient else 0):
                token, kernel_row = documents[row, winners[row, f] - 1 + offset], offset * filters + f
                if token:
                    for e in range(embedding.shape[1]):
                        by_embedding[token, e] += gradient * slices[kernel_row, e]
                        by_slices[kernel_row, e] += gradient * embedding[token, e]
    return by_embedding, by_slices
