"""The kernels that a `KernelSum` adds up."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.blend.columns import bag
from lightning_gdyn.estimators.blend.descriptors import NEAR_LABELS, describe, source
from lightning_gdyn.estimators.blend.member import UNFITTED
from lightning_gdyn.estimators.blend.scope import BOTH, Scope
from lightning_gdyn.estimators.blend.whole_graph import WholeGraph, there_and_back

Gram = Callable[[np.ndarray, np.ndarray], Tensor]
"""The block of a kernel matrix between some rows and columns, as a new tensor."""

# Pairs of nodes are compared this many at a time, which the cache holds.
TILE_ENTRIES = 1 << 19
PROBES = 64


@dataclass
class Term(ABC):
    """A kernel K, and once fitted the function K · α.

    Attributes:
        inputs: The names of what it compares: blocks of descriptors, a kind of column, or the ways of a walk.
        weight: What K is multiplied by in the sum.
        share: The variance of the targets that it stands for.
        coefficients: α, or what stands for it.
    """

    inputs: list[str]
    weight: float = 1.0
    share: float = 1.0
    coefficients: Tensor = UNFITTED

    def sources(self) -> dict[str, float]:
        return {source(self.inputs[0]): 1.0}

    def row(self, scope: WholeGraph, node: int, nodes: np.ndarray) -> Tensor:
        """K[node, nodes]."""
        return self.gram(scope, np.append(nodes, node))(np.array([len(nodes)]), np.arange(len(nodes)))[0]

    @abstractmethod
    def gram(self, scope: WholeGraph, nodes: np.ndarray) -> Gram:
        """K among `nodes`. Rows and columns are places in `nodes`."""

    @abstractmethod
    def fit(self, scope: WholeGraph, nodes: np.ndarray, coefficients: Tensor) -> Self:
        """The function K[·, nodes] · `coefficients`."""

    @abstractmethod
    def scores(self, scope: Scope, rows: slice) -> Tensor:
        """That function at the scope's nodes: [rows, w]."""


@dataclass
class Linear(Term):
    """K = Z · Zᵀ for descriptors Z."""

    def gram(self, scope: WholeGraph, nodes: np.ndarray) -> Gram:
        points = describe(scope, self.inputs, nodes)
        return lambda rows, columns: points[rows] @ points[columns].T

    def fit(self, scope: WholeGraph, nodes: np.ndarray, coefficients: Tensor) -> Self:
        return replace(self, coefficients=describe(scope, self.inputs, nodes).T @ coefficients)

    def scores(self, scope: Scope, rows: slice) -> Tensor:
        return describe(scope, self.inputs, rows) @ self.coefficients


@dataclass
class Overlap(Term):
    """The cosine of two nodes' words or categories, with every rare one counted."""

    def gram(self, scope: WholeGraph, nodes: np.ndarray) -> Gram:
        bags = bag(scope, self.inputs[0])[nodes]

        def between(rows: np.ndarray, columns: np.ndarray) -> Tensor:
            words = np.unique(bags[rows].indices)
            dense = scope.placement.tensor(bags[rows][:, words].toarray(order="F").T)
            return scope.placement.sparse(bags[columns][:, words]).multiply(dense).T

        return between

    def fit(self, scope: WholeGraph, nodes: np.ndarray, coefficients: Tensor) -> Self:
        bags = scope.placement.sparse(bag(scope, self.inputs[0])[nodes])
        return replace(self, coefficients=bags.T.multiply(coefficients))

    def scores(self, scope: Scope, rows: slice) -> Tensor:
        return scope.placement.sparse(bag(scope, self.inputs[0])[rows]).multiply(self.coefficients)


@dataclass
class Matern(Term):
    """K = (1 + r) · exp(−r), where r is the distance between descriptors whose columns are times `scales`.

    Attributes:
        learns_scales: Whether each column's scale is learned, so that a useful one is found among useless ones.
        scales: The scale of each column [d].
        origins: What each column knows, in plain words.
        points: The scaled descriptors of the nodes that α sits on.
    """

    learns_scales: bool = False
    scales: Tensor = UNFITTED
    origins: list[str] = field(default_factory=list)
    points: Tensor = UNFITTED

    def sources(self) -> dict[str, float]:
        shares = (self.scales.square() / self.scales.square().sum()).cpu().numpy()
        return {origin: float(shares[np.array(self.origins) == origin].sum()) for origin in dict.fromkeys(self.origins)}

    def gram(self, scope: WholeGraph, nodes: np.ndarray) -> Gram:
        points = self._scaled(scope, nodes)
        return lambda rows, columns: matern(points[rows], points[columns])[0]

    def fit(self, scope: WholeGraph, nodes: np.ndarray, coefficients: Tensor) -> Self:
        return replace(self, points=self._scaled(scope, nodes), coefficients=coefficients)

    def scores(self, scope: Scope, rows: slice) -> Tensor:
        start, stop, _ = rows.indices(scope.size)
        step = max(1, TILE_ENTRIES // len(self.points))
        # Small results that were kept one by one between the tiles would stop the heap from reusing those.
        scores = self.coefficients.new_empty(stop - start, self.coefficients.shape[1])
        for first, part in zip(range(start, stop, step), scores.split(step), strict=True):
            tile = matern(self._scaled(scope, slice(first, first + len(part))), self.points)[0]
            torch.mm(tile, self.coefficients, out=part)
        return scores

    def _scaled(self, scope: Scope, rows: np.ndarray | slice) -> Tensor:
        return describe(scope, self.inputs, rows) * self.scales


def matern(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """(1 + r) · exp(−r) and exp(−r) for the distances r between the rows of `left` and `right`."""
    squares = torch.addmm(right.square().sum(1), left, right.T, alpha=-2).add_(left.square().sum(1, keepdim=True))
    negated = squares.clamp_(0, 900).sqrt_().neg_()  # Without the upper bound, results would be slow denormals.
    decay = negated.exp()
    return torch.addcmul(decay, decay, negated, value=-1, out=negated), decay


@dataclass
class SharedWalks(Term):
    """The cosine of two nodes' rows of B, which hops along the ways of `inputs`. For one hop, shared neighbours.

    Random probes estimate the rows' lengths. Over all edges, B loses its leading eigenvector, which is only degree.

    Attributes:
        nodes: The nodes that α sits on.
    """

    nodes: Tensor = UNFITTED

    def sources(self) -> dict[str, float]:
        return {NEAR_LABELS: 1.0}

    def gram(self, scope: WholeGraph, nodes: np.ndarray) -> Gram:
        def build() -> Tensor:
            matrix = scope.walk(there_and_back(self.inputs), nodes).dense(scope.labels)
            if self._over_all_edges:
                leading = scope.leading_eigenvector[nodes]
                matrix.addmm_(leading, leading.T, alpha=-1)
            scales = self._inverse_lengths(scope)[nodes]
            return matrix.mul_(scales).mul_(scales.T)

        matrix = scope.kept(("shared walks", *self.inputs), build)
        return lambda rows, columns: matrix[rows].index_select(1, scope.placement.tensor(columns))

    def row(self, scope: WholeGraph, node: int, nodes: np.ndarray) -> Tensor:
        scales = self._inverse_lengths(scope)
        sent = self._deflated(scope, scope.scattered(np.array([node]), scales[node, None]))
        return (scope.walk(there_and_back(self.inputs)).multiply(sent) * scales)[nodes, 0]

    def fit(self, scope: WholeGraph, nodes: np.ndarray, coefficients: Tensor) -> Self:
        scaled = coefficients * self._inverse_lengths(scope)[nodes]
        return replace(self, coefficients=scaled, nodes=torch.from_numpy(nodes))

    def scores(self, scope: Scope, rows: slice) -> Tensor:
        def start(graph: WholeGraph) -> Tensor:
            return self._deflated(graph, graph.scattered(self.nodes, self.coefficients))

        received = scope.walked(f"shared walks {self.inputs}", there_and_back(self.inputs), start)
        return (received * self._inverse_lengths(scope))[rows]

    @property
    def _over_all_edges(self) -> bool:
        return self.inputs[0] == BOTH

    def _deflated(self, graph: WholeGraph, x: Tensor) -> Tensor:
        leading = graph.leading_eigenvector
        return x - leading @ (leading.T @ x) if self._over_all_edges else x

    def _inverse_lengths(self, scope: Scope) -> Tensor:
        def estimate() -> Tensor:
            name = f"probes {self.inputs}"
            probes = scope.walked(name, self.inputs, lambda graph: self._deflated(graph, graph.random(PROBES)), fill=1)
            return 1 / (probes.square().mean(1, keepdim=True).sqrt() + 2e-3)

        return scope.kept(("inverse lengths", *self.inputs), estimate)
