"""The sequence encoder of Deepr (Nguyen et al. 2017): embedding, convolution, maximum over positions, ReLU.

A convolution over embeddings is linear in each token. So on a CPU the embedding table is multiplied by the
kernel's three slices once a batch, and a position's output is the sum of three rows looked up in the result.
The backward pass then touches only the positions that won the maximum.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from readmit.core.arrays import Array


class CodeConvolution(nn.Module):
    """From documents, padded on the left with token 0, to `filters` numbers. An empty document gives zeros."""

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
    rows, filters = len(documents), table.shape[2]
    best, winners = np.empty((rows, filters), table.dtype), np.empty((rows, filters), np.int32)
    top, where = np.empty(filters, table.dtype), np.empty(filters, np.int32)
    for row in range(rows):
        top[:], where[:] = -np.inf, 1
        for at in range(1, documents.shape[1] - 1):
            before, token, after = documents[row, at - 1], documents[row, at], documents[row, at + 1]
            if token:
                for f in range(filters):  # Every store is unconditional, so that this runs on vector instructions.
                    value, old = table[before, 0, f] + table[token, 1, f] + table[after, 2, f], top[f]
                    where[f] = max(where[f], np.int32(at) if value > old else np.int32(0))
                    top[f] = max(value, old)
        for f in range(filters):
            best[row, f], winners[row, f] = top[f], where[f]
    return best, winners


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _gradients(shares: Array, embedding: Array, slices: Array, documents: Array, winners: Array) -> tuple[Array, Array]:
    """At each winning position, a token's vector met a row of the kernel. Each is the other's gradient."""
    by_embedding, by_slices = np.zeros_like(embedding), np.zeros_like(slices)
    rows, filters = shares.shape
    for row in range(rows):
        for f in range(filters):
            share = shares[row, f]
            for offset in range(3 if share else 0):
                token, kernel_row = documents[row, winners[row, f] - 1 + offset], offset * filters + f
                if token:
                    for e in range(embedding.shape[1]):
                        by_embedding[token, e] += share * slices[kernel_row, e]
                        by_slices[kernel_row, e] += share * embedding[token, e]
    return by_embedding, by_slices
