"""A kernel between two lists of vectors, whose entries are computed as they are needed and never stored."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.graph import SparseMatrix
from lightning_gdyn.graph.graph import Features
from lightning_gdyn.graph.operators import CALL_COST, Chain, Dense, Operator
from lightning_gdyn.runtime.memory import tile_entries
from lightning_gdyn.runtime.tall import product

Similarity = Callable[[Tensor, Tensor, Tensor], Tensor]
# So many pairs are compared at a time: what a CPU's cache holds, or what keeps a GPU busy.
TILE_ENTRIES = 1 << 19
# What an entry costs beyond its inner product.
ENTRY_COST = 60


def tile_rows(columns: int, like: Tensor) -> int:
    """How many rows of a matrix with so many `columns` to compute at a time."""
    return max(1, tile_entries(TILE_ENTRIES, like.device) // max(1, columns))


class Pairs(Operator):
    """K[i, j] = `similarity`(xᵢ · x′ⱼ, ‖xᵢ‖², ‖x′ⱼ‖²) for the rows of `left` and `right`, in O(entries · d)."""

    def __init__(self, similarity: Similarity, left: Tensor, right: Tensor) -> None:
        self.similarity, self.left, self.right, self.shape = similarity, left, right, (len(left), len(right))

    def __matmul__(self, x: Tensor) -> Tensor:
        # Small results that were kept one by one between the tiles would stop the heap from reusing those.
        result, step, squares = x.new_empty(len(self), x.shape[1]), tile_rows(len(x), x), self.right.square().sum(1)
        for left, part in zip(self.left.split(step), result.split(step), strict=True):
            part.copy_(product(self._entries(left, self.right, squares), x))
        return result

    def block(self, rows: Tensor, columns: Tensor, like: Tensor) -> Tensor:
        right = self.right.index_select(0, columns)
        return self._entries(self.left.index_select(0, rows), right, right.square().sum(1))

    def dense(self, like: Tensor) -> Tensor:
        return self._entries(self.left, self.right, self.right.square().sum(1))

    def cost(self, width: int) -> float:
        return self.dense_cost() + self.shape[0] * self.shape[1] * width

    def dense_cost(self) -> float:
        return CALL_COST + self.shape[0] * self.shape[1] * (self.left.shape[1] + ENTRY_COST)

    @property
    def T(self) -> Pairs:
        return Pairs(self.similarity, self.right, self.left)

    def _entries(self, left: Tensor, right: Tensor, right_squares: Tensor) -> Tensor:
        return self.similarity(product(left, right.T), left.square().sum(1, keepdim=True), right_squares)


class InnerProducts(Chain):
    """`left` · `right`ᵀ, held as its two factors, which are both dense or both sparse."""

    def __init__(self, left: Features, right: Features) -> None:
        self.left, self.right = left, right
        super().__init__([as_operator(right).T, as_operator(left)])

    def block(self, rows: Tensor, columns: Tensor, like: Tensor) -> Tensor:
        if isinstance(self.left, Tensor) and isinstance(self.right, Tensor):
            return product(self.left.index_select(0, rows), self.right.index_select(0, columns).T)
        assert isinstance(self.left, SparseMatrix)
        assert isinstance(self.right, SparseMatrix)
        left, right = self.left.host[rows.numpy(force=True)], self.right.host[columns.numpy(force=True)]
        used = np.unique(left.indices)
        dense = torch.from_numpy(left[:, used].toarray(order="F").T).to(like)
        return SparseMatrix(right[:, used], like.dtype, like.device).multiply(dense).T


def as_operator(features: Features) -> Operator:
    return Dense(features) if isinstance(features, Tensor) else features
