"""The closed forms of section 4.2, for graphs without features. None needs a dense matrix."""

from typing import Literal, get_args

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.features import NodeFeatures
from lightning_gdyn.graph import Adjacency, Graph, View
from lightning_gdyn.graph.hops import power
from lightning_gdyn.graph.operators import Operator
from lightning_gdyn.kernels.features import FeatureKernel
from lightning_gdyn.kernels.infinite.inputs import checked_inputs, one_hot, require_one_graph
from lightning_gdyn.kernels.infinite.networks import CURE
from lightning_gdyn.kernels.infinite.relu import relu_expectations
from lightning_gdyn.kernels.kernel import Kernel
from lightning_gdyn.kernels.streamed import stored_or_streamed
from lightning_gdyn.runtime.memory import require_memory

Featureless = Literal["identity", "spectral"]

# Forming a sparse kernel takes about this many bytes for each of its entries.
BYTES_PER_ENTRY = 64


class TwoLayerGNTK(FeatureKernel):
    """Theorem 5: A · (G ⊙ S) · Aᵀ, with G = A · X · Xᵀ · Aᵀ and S = (π − the angle under G) / 2π.

    It is the NTK of A · ReLU(A · X · W₁) · W₂ / √width in W₁. G ⊙ S is as sparse as G, and is held only between the
    neighbours of the rows and those of the columns.

    Args:
        inputs: `identity` gives G = A² (eq. 56). `spectral` gives G = A³ (eq. 59), which a network has only if A is
            positive semi-definite.
        adjacency: How A is normalised.
    """

    def __init__(self, inputs: Featureless = "identity", adjacency: Adjacency = Adjacency()) -> None:
        super().__init__(1, adjacency, _Unread())
        self.inputs = checked_inputs(inputs, get_args(Featureless), adjacency)

    def bind(self, rows: View, columns: View) -> Operator:
        return stored_or_streamed(super().bind, rows, columns)

    def between(self, rows: View, columns: View) -> Operator:
        if self.inputs == "spectral":
            require_one_graph(rows.graph, columns.graph)
        (receiving, received), (sending, sent) = (self._factors(view, rows.graph) for view in (rows, columns))
        gram = _product(received, sending.T.tocsr()).tocoo()
        left_variance, right_variance = (receiving * received).sum(1)[gram.row], (sending * sent).sum(1)[gram.col]
        derivatives = relu_expectations(*map(torch.from_numpy, (gram.data, left_variance, right_variance)))[1]
        gram.data *= derivatives.numpy() / 2
        return rows.graph.placement.sparse(gram.tocsr())

    def _factors(self, view: View, whole: Graph) -> tuple[csr_array, csr_array]:
        """A and A · X · Xᵀ on the rows of `view`, in float64, with their columns numbered as in `whole`."""
        adjacency = self.adjacency.matrix(view.graph.edges)
        part = adjacency[view.rows] @ one_hot(view.graph, whole)
        return part, _product(part, adjacency) if self.inputs == "spectral" else part


class DecoupledGNTK(FeatureKernel):
    """Theorem 6: Aˡ · (I + c · 1 · 1ᵀ) · Aˡᵀ, the NTK of Aˡ · MLP(I) up to a factor. A product costs O(ℓ · edges).

    Args:
        hops: ℓ.
        layers: The MLP's depth, which fixes c: 0 for one layer, 0.189 for two, 0.296 for three.
        adjacency: How A is normalised.
    """

    def __init__(self, hops: int = 3, layers: int = 2, adjacency: Adjacency = Adjacency()) -> None:
        super().__init__(hops, adjacency, _Unread())
        require(layers >= 1, f"layers must be at least 1, not {layers}.")
        self.layers = layers

    @property
    def constant(self) -> float:
        """c. Between two one-hot inputs the MLP's NTK is some θ, and on the diagonal it is the depth L."""
        one = torch.ones((), dtype=torch.float64)
        covariance = tangent = torch.zeros_like(one)
        for _ in range(self.layers - 1):
            covariance, derivatives = relu_expectations(covariance, one, one)
            tangent = tangent * derivatives + covariance
        return float(tangent / (self.layers - tangent))

    def between(self, rows: View, columns: View) -> Operator:
        return _PlusConstant(power(self.adjacency, 0, rows, columns), self.constant)


class LinearGNTK(Kernel):
    """Corollary 7: Aˡ · X · Xᵀ · Aˡᵀ, the NTK of Aˡ · X · W at any width. A product costs O(ℓ · edges).

    Args:
        hops: ℓ.
        inputs: `identity` gives basic RP with K = 2ℓ. `spectral` gives K = 2ℓ + 1, which a network has only if A is
            positive semi-definite.
        adjacency: How A is normalised.
    """

    def __init__(self, hops: int = 3, inputs: Featureless = "identity", adjacency: Adjacency = Adjacency()) -> None:
        require(hops >= 0, f"hops cannot be negative, and is {hops}.")
        self.hops, self.adjacency = hops, adjacency
        self.inputs = checked_inputs(inputs, get_args(Featureless), adjacency)

    @property
    def symmetric(self) -> bool:
        return True

    @property
    def reads(self) -> frozenset[str]:
        return self.adjacency.reads

    def bind(self, rows: View, columns: View) -> Operator:
        if self.inputs == "identity":
            return DecoupledGNTK(self.hops, 1, self.adjacency).bind(rows, columns)
        require_one_graph(rows.graph, columns.graph)
        return power(self.adjacency, 2 * self.hops + 1, rows, columns)


class _Unread(NodeFeatures):
    """Leaves the graph as it is, so that it needs no features."""

    reads: frozenset[str] = frozenset()

    def on(self, graph: Graph, train: View) -> Graph:
        return graph


class _PlusConstant(Operator):
    """M + c · 1 · 1ᵀ."""

    def __init__(self, matrix: Operator, constant: float) -> None:
        self.matrix, self.constant, self.shape = matrix, constant, matrix.shape

    def __matmul__(self, x: Tensor) -> Tensor:
        return (self.matrix @ x).add_(x.sum(0), alpha=self.constant)

    def cost(self, width: int) -> float:
        return self.matrix.cost(width) + sum(self.shape) * width

    @property
    def T(self) -> _PlusConstant:
        return _PlusConstant(self.matrix.T, self.constant)


def _product(left: csr_array, right: csr_array) -> csr_array:
    """left · right, unless it may not fit. A row has at most as many entries as paths, or as columns."""
    paths = csr_array((np.ones(left.nnz), left.indices, left.indptr), left.shape) @ np.diff(right.indptr)
    needed = BYTES_PER_ENTRY * int(paths.clip(max=right.shape[1]).sum())
    require_memory(needed, torch.device("cpu"), "TwoLayerGNTK", CURE)
    return left @ right
