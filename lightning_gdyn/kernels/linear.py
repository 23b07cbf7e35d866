"""Feature kernels that are their own exact factorisation, and so need no matrix between nodes."""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Graph, View
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.graph.operators import Chain, Dense, Operator
from lightning_gdyn.kernels.features import FeatureKernel
from lightning_gdyn.kernels.points import Frame, unit_rows


class DotProduct(FeatureKernel):
    """The linear kernel K = γ · x · x′, between hops. A product with c columns costs O(non-zero features · c).

    Args:
        gamma: γ. By default one over the median ‖x‖².
    """

    def __init__(self, gamma: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(gamma is None or 0 < gamma < math.inf, f"gamma must be positive, not {gamma}.")
        self.gamma = gamma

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
