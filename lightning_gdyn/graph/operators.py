"""Matrices that are known by their products: sparse ones, stored ones, and blocks of a kernel."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from lightning_gdyn.runtime.memory import empty

# Costs are counted in dense multiply-adds. These are rough ratios from the CPU: they only have to rank routes.
SPARSE_COST = 8
READ_COST = 12  # To fetch a dense entry from memory, whatever the number of columns.
CALL_COST = 1e6
DENSE_BLOCK_COLUMNS = 256
STRIP_COLUMNS = 128


def by_strips(strip: Callable[[slice], Tensor], shape: tuple[int, int], like: Tensor) -> Tensor:
    """A matrix from a function that gives some of its columns. On the CPU, narrow strips stay in the cache."""
    if not like.is_cpu:
        return strip(slice(None))
    result = empty(shape, like)
    for start in range(0, shape[1], STRIP_COLUMNS):
        columns = slice(start, start + STRIP_COLUMNS)
        result[:, columns] = strip(columns)
    return result


class Operator(ABC):
    """A matrix [rows, columns] that need not be stored. A subclass sets `shape` and gives the product."""

    shape: tuple[int, int]
    _formed: Tensor | None = None

    @abstractmethod
    def __matmul__(self, x: Tensor) -> Tensor:
        """The product with `x` [columns, c], as a new tensor [rows, c]."""

    def multiply(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        """The product where no gradient is wanted, written to `out` if that is given."""
        return self @ x if out is None else out.copy_(self @ x)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def T(self) -> Operator:
        """The transpose. Unless a subclass knows better, each of its products forms the matrix."""
        return _DenseTranspose(self)

    def cost(self, width: int) -> float:
        """About how many dense multiply-adds a product with `width` columns is worth."""
        return CALL_COST + self.shape[0] * self.shape[1] * max(width, READ_COST)

    def dense_cost(self) -> float:
        """The same for forming the matrix."""
        return math.ceil(self.shape[1] / DENSE_BLOCK_COLUMNS) * self.cost(min(self.shape[1], DENSE_BLOCK_COLUMNS))

    def dense(self, like: Tensor) -> Tensor:
        """The matrix itself, in the dtype and on the device of `like`, from products with blocks of the identity."""
        matrix = empty(self.shape, like)
        for start in range(0, self.shape[1], DENSE_BLOCK_COLUMNS):
            columns = matrix[:, start : start + DENSE_BLOCK_COLUMNS]
            basis = like.new_zeros(self.shape[1], columns.shape[1])
            basis.diagonal(-start).fill_(1)
            columns.copy_(self @ basis)
        return matrix

    def block(self, rows: Tensor, columns: Tensor, like: Tensor) -> Tensor:
        """Some rows and columns of the matrix, as a new tensor. Unless a subclass knows better, it is formed once."""
        if self._formed is None:
            self._formed = self.dense(like)
        return self._formed.index_select(0, rows).index_select(1, columns)


class _DenseTranspose(Operator):
    def __init__(self, operator: Operator) -> None:
        self.operator, self.shape = operator, operator.shape[::-1]

    def __matmul__(self, x: Tensor) -> Tensor:
        return self.operator.dense(x).T @ x

    def cost(self, width: int) -> float:
        return self.operator.dense_cost() + super().cost(width)


class Dense(Operator):
    """A stored matrix."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix, self.shape = matrix, (matrix.shape[0], matrix.shape[1])

    def __matmul__(self, x: Tensor) -> Tensor:
        if x.is_cpu and x.shape[1] < 16:  # BLAS is then several times faster at xᵀ · Mᵀ.
            return (x.T.contiguous() @ self.matrix.T).T.contiguous()
        return self.matrix @ x

    @property
    def T(self) -> Dense:
        return Dense(self.matrix.T)

    def dense_cost(self) -> float:
        return 0

    def dense(self, like: Tensor) -> Tensor:
        return self.matrix


class Identity(Operator):
    def __init__(self, size: int) -> None:
        self.shape = (size, size)

    def __matmul__(self, x: Tensor) -> Tensor:
        return x.clone()

    def cost(self, width: int) -> float:
        return self.shape[0] * width

    @property
    def T(self) -> Identity:
        return self


class Diagonal(Operator):
    """The diagonal matrix of `scales` [n, 1]."""

    def __init__(self, scales: Tensor) -> None:
        self.scales, self.shape = scales, (len(scales), len(scales))

    def __matmul__(self, x: Tensor) -> Tensor:
        return x * self.scales

    def cost(self, width: int) -> float:
        return CALL_COST + self.shape[0] * width

    @property
    def T(self) -> Diagonal:
        return self


class Chain(Operator):
    """The product of `factors`, of which the first is applied first."""

    def __init__(self, factors: Sequence[Operator]) -> None:
        self.factors, self.shape = factors, (factors[-1].shape[0], factors[0].shape[1])

    def __matmul__(self, x: Tensor) -> Tensor:
        for factor in self.factors:
            x = factor.multiply(x)
        return x

    def cost(self, width: int) -> float:
        return sum(factor.cost(width) for factor in self.factors)

    @property
    def T(self) -> Chain:
        return Chain([factor.T for factor in reversed(self.factors)])


class WeightedSum(Operator):
    """Σ wᵢ · Mᵢ for the matrices `terms` and the numbers `weights`."""

    def __init__(self, terms: Sequence[Operator], weights: Sequence[float]) -> None:
        self.terms, self.weights, self.shape = terms, weights, terms[0].shape

    def __matmul__(self, x: Tensor) -> Tensor:
        total = self.terms[0].multiply(x).mul_(self.weights[0])
        for term, weight in zip(self.terms[1:], self.weights[1:], strict=True):
            total.add_(term.multiply(x), alpha=weight)
        return total

    def dense(self, like: Tensor) -> Tensor:
        total = self.terms[0].dense(like) * self.weights[0]
        for term, weight in zip(self.terms[1:], self.weights[1:], strict=True):
            total.add_(term.dense(like), alpha=weight)
        return total

    def dense_cost(self) -> float:
        return sum(term.dense_cost() for term in self.terms)

    def block(self, rows: Tensor, columns: Tensor, like: Tensor) -> Tensor:
        total = self.terms[0].block(rows, columns, like).mul_(self.weights[0])
        for term, weight in zip(self.terms[1:], self.weights[1:], strict=True):
            total.add_(term.block(rows, columns, like), alpha=weight)
        return total

    def cost(self, width: int) -> float:
        return sum(term.cost(width) for term in self.terms)

    @property
    def T(self) -> WeightedSum:
        return WeightedSum([term.T for term in self.terms], self.weights)


class Stacked(Operator):
    """Operators with the same columns, one above the other."""

    def __init__(self, parts: Sequence[Operator]) -> None:
        self.parts, self.shape = parts, (sum(part.shape[0] for part in parts), parts[0].shape[1])

    def __matmul__(self, x: Tensor) -> Tensor:
        return torch.cat([part @ x for part in self.parts])

    def cost(self, width: int) -> float:
        return sum(part.cost(width) for part in self.parts)
