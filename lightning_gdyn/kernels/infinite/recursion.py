"""The recursion of eq. 13 and appendix B.3, on just the nodes that a block depends on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.graph import SparseMatrix
from lightning_gdyn.graph.graph import Features, HostFeatures
from lightning_gdyn.kernels.infinite.receptive_field import ReceptiveField, Stage
from lightning_gdyn.kernels.infinite.relu import relu_expectations
from lightning_gdyn.runtime.memory import empty, tile_entries

Kind = Literal["ntk", "nngp", "first_layer"]
type Nodes = slice | np.ndarray

# The elementwise work runs on slabs of about this many entries, which stay in the cache, and at least this many rows.
SLAB_ENTRIES = 1 << 19
SLAB_ROWS = 64


@dataclass
class FieldInputs:
    """A side, its propagated inputs, and the variance of each node as it enters each stage."""

    side: ReceptiveField
    inputs: Features
    variances: list[Tensor]


@dataclass(frozen=True)
class Recursion:
    """From Θ = Σ = X · Xᵀ, a ReLU layer gives Θ ← Θ ⊙ Σ̇ + Σ̄ and Σ ← Σ̄, and a hop gives A · Θ · Aᵀ and A · Σ · Aᵀ.

    A stage's layers and its right-hand hops are applied to one slab of rows at a time, so its matrices are stored only
    once the columns have shrunk, and X · Xᵀ never is.

    Attributes:
        stages: The network after its inputs have been propagated.
        kind: Θ of all the weights, Σ, or Θ of the first layer's weights.
        bias: The standard deviation of the hidden layers' biases.
    """

    stages: Sequence[Stage]
    kind: Kind
    bias: float

    def entries(self, left: ReceptiveField, right: ReceptiveField) -> int:
        """The most matrix entries that are held at once for the block between two sides, variances included."""

        def peak(left: ReceptiveField, right: ReceptiveField, stages: int, matrices: int) -> int:
            held = [0]
            for index in range(stages):
                count = matrices if index + 1 < len(self.stages) else 1
                before = matrices * left.sizes[index] * right.sizes[index] if index else 0
                half, after = (left.sizes[index + step] * right.sizes[index + 1] for step in (0, 1))
                hops = len(left.hops[index])
                held += [before + count * half, count * half + (2 * half if hops > 1 else hops * after)]
            return max(held)

        block = peak(left, right, len(self.stages), 1 if self.kind == "nngp" else 2)
        return max([block, *(peak(side, side, len(self.stages) - 2, 1) for side in (left, right) if any(side.hops))])

    def feed(self, side: ReceptiveField, x: HostFeatures) -> FieldInputs:
        """Work out a side's variances from X. After a hop they depend on Σ between the side's own nodes."""
        inputs = side.inputs(x)
        fed = FieldInputs(side, inputs, [_squared_norms(inputs)])
        if not any(side.hops):  # Each layer just adds its bias.
            for stage in self.stages[:-1]:
                fed.variances.append(fed.variances[-1] + stage.relus * self.bias**2)
            return fed
        covariances = replace(self, kind="nngp")
        stored: list[Tensor] = []
        for index in range(len(self.stages) - 2):
            covariances._advance(index, fed, fed, stored)
            fed.variances.append(stored[0].diagonal().clamp(min=0))
        if len(self.stages) > 1:
            fed.variances.append(covariances._last_variances(len(self.stages) - 2, fed, stored))
        return fed

    def block(self, left: FieldInputs, right: FieldInputs) -> Tensor:
        """The kernel between the rows of two sides."""
        stored: list[Tensor] = []
        for index in range(len(self.stages)):
            self._advance(index, left, right, stored)
        return stored[0]

    def _advance(self, index: int, left: FieldInputs, right: FieldInputs, stored: list[Tensor]) -> None:
        """Take `stored`, which is [Σ] or [Σ, Θ], through a stage, in place. The last stage leaves only the kernel."""
        count = 1 if self.kind == "nngp" or index + 1 == len(self.stages) else 2
        shape = (left.side.sizes[index], right.side.sizes[index + 1])
        halves = [empty(shape, left.variances[0]) for _ in range(count)]
        entries = tile_entries(SLAB_ENTRIES, halves[0].device)
        for rows in _spans(left.side.sizes[index], max(SLAB_ROWS, entries // max(1, right.side.sizes[index]))):
            slabs = self._slabs(index, left, right, stored, rows)
            for place in range(-count, 0):
                halves[place][rows] = right.side.propagate(index, slabs[place]).T
        stored.clear()
        while halves:
            stored.append(left.side.propagate(index, halves.pop(0)))

    def _last_variances(self, index: int, fed: FieldInputs, stored: list[Tensor]) -> Tensor:
        """The diagonal of A · Σ̄ · Aᵀ after a stage of one hop. It needs Σ̄ only between nodes that share a neighbour."""
        (hop,), placement = fed.side.hops[index], fed.side.graph.placement
        variances = fed.variances[0].new_zeros(len(hop))
        for rows in _spans(hop.shape[1], SLAB_ROWS):
            sent = hop.T.host[rows].tocoo()
            receivers, places = np.unique(sent.col, return_inverse=True)
            received = hop.host[receivers]
            near = np.unique(received.indices)
            (slab,) = self._slabs(index, fed, fed, stored, rows, near)
            sums = placement.sparse(received[:, near]).multiply(slab)[places, sent.row]
            variances.index_add_(0, placement.tensor(sent.col), sums * placement.tensor(sent.data))
        return variances.clamp_(min=0)

    def _slabs(
        self,
        index: int,
        left: FieldInputs,
        right: FieldInputs,
        stored: list[Tensor],
        rows: slice,
        columns: Nodes = slice(None),
    ) -> list[Tensor]:
        """Part of [Σ] or [Σ, Θ] after a stage's layers, transposed: [columns, rows]."""
        slabs = [matrix[rows, columns].T.contiguous() for matrix in stored] or [_gram(left, right, rows, columns)]
        covariance, tangent = slabs[0], slabs[-1]
        variances = right.variances[index][columns, None], left.variances[index][rows]
        for layer in range(self.stages[index].relus):
            if shift := self.bias**2:
                covariance, variances = covariance + shift, (variances[0] + shift, variances[1] + shift)
                tangent = tangent + shift if self.kind == "ntk" or index == layer == 0 else tangent
            covariance, derivatives = relu_expectations(covariance, *variances)
            if self.kind == "ntk":
                tangent = torch.addcmul(covariance, tangent, derivatives, out=derivatives)
            elif self.kind == "first_layer":
                tangent = derivatives.mul_(tangent)
        return [covariance] if self.kind == "nngp" else [covariance, tangent]


def _spans(size: int, height: int) -> Iterator[slice]:
    return (slice(start, start + height) for start in range(0, size, height))


def _gram(left: FieldInputs, right: FieldInputs, rows: slice, columns: Nodes) -> Tensor:
    """The inner products [columns, rows] of the two sides' inputs."""
    x, y, placement = left.inputs, right.inputs, right.side.graph.placement
    if isinstance(columns, np.ndarray):
        y = placement.sparse(y.host[columns]) if isinstance(y, SparseMatrix) else y[columns]
    return y @ (placement.tensor(x.host[rows].T.toarray(order="C")) if isinstance(x, SparseMatrix) else x[rows].T)


def _squared_norms(x: Features) -> Tensor:
    if isinstance(x, SparseMatrix):
        return x.with_values(x.values.square()).multiply(x.values.new_ones(x.shape[1], 1))[:, 0]
    return x.square().sum(1)
