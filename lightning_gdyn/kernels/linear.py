"""Feature kernels that are their own exact factorisation, and so need no matrix between nodes."""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.features.points import Frame, unit_rows
from lightning_gdyn.graph import Graph, KnownNodes, NodeView, View
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.graph.operators import Chain, Dense, Operator, WeightedSum
from lightning_gdyn.graph.sparse import sparse_cost
from lightning_gdyn.kernels.expansion import Expansion
from lightning_gdyn.kernels.features import FeatureKernel
from lightning_gdyn.kernels.pairs import InnerProducts, as_operator


class DotProduct(FeatureKernel):
    """The linear kernel K = γ · x · x′, between hops. A product with c columns costs O(non-zero features · c).

    Args:
        gamma: γ. By default one over the median ‖x‖².
    """

    def __init__(self, gamma: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(gamma is None or 0 < gamma < math.inf, f"gamma must be positive, not {gamma}.")
        self.gamma = gamma

    @property
    def replays(self) -> bool:
        return bool(self.descriptor and self.gamma)

    def bind(self, rows: View, columns: View) -> Operator:
        if not (self.descriptor and self.gamma):
            return super().bind(rows, columns)
        right = self.descriptor.at(columns, columns)
        products = InnerProducts(right if rows is columns else self.descriptor.at(rows, columns), right)
        return products if self.gamma == 1 else WeightedSum([products], [self.gamma])

    def expand(self, rows: NodeView, expansion: Expansion) -> Tensor:
        if not ((features := self.descriptor) and (gamma := self.gamma)):
            return super().expand(rows, expansion)

        def weights(_: KnownNodes) -> Tensor:
            train = expansion.train()
            return gamma * as_operator(features.at(train, train)).T.multiply(expansion.coefficients())

        return as_operator(features.at(rows, rows)).multiply(rows.nodes.recorded(expansion.key, weights))

    def product_cost(self, known: KnownNodes, size: int, width: int) -> float:
        return 2 * sparse_cost(size * known.features.size // known.size, width) if known.graph.has_features else 0

    def block_cost(self, known: KnownNodes, rows: int, columns: int) -> float:
        """Only the block among the columns is ever formed. The other rows go through the features' weights."""
        return (
            columns**2 * self.descriptor.width(known) if self.descriptor else super().block_cost(known, rows, columns)
        )

    def between(self, rows: View, columns: View) -> Operator:
        fitted = columns.graph
        frame = Frame(None, self.gamma**-0.5) if self.gamma else Frame.of_lengths(fitted.host_features())
        dtype = fitted.placement.host_dtype
        left, right = (frame(view.graph.host_features()[view.rows], dtype) for view in (rows, columns))
        return _inner_products(fitted, left, right)


class Cosine(FeatureKernel):
    """K = x · x′ / (‖x‖ · ‖x′‖), or 0 for a zero vector, between hops. It costs what `DotProduct` does."""

    def between(self, rows: View, columns: View) -> Operator:
        left, right = (unit_rows(view.graph.host_features()[view.rows]) for view in (rows, columns))
        return _inner_products(columns.graph, left, right)


def _inner_products(graph: Graph, left: HostFeatures, right: HostFeatures) -> Operator:
    """left · rightᵀ, as its two factors."""

    def factor(matrix: HostFeatures) -> Operator:
        if isinstance(matrix, np.ndarray):
            return Dense(graph.placement.tensor(matrix))
        return graph.placement.sparse(csr_array(matrix))

    return Chain([factor(right.T), factor(left)])
