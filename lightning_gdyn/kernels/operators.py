"""Blocks of a kernel matrix, known by their products."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_gdyn.graph import SparseMatrix
from lightning_gdyn.graph.partition import Share
from lightning_gdyn.runtime.memory import empty
from lightning_gdyn.runtime.processes import ProcessGroup

# Costs are counted in dense multiply-adds. These are rough ratios from the CPU: they only have to rank routes.
SPARSE_COST = 8
READ_COST = 12  # To fetch a dense entry from memory, whatever the number of columns.
CALL_COST = 1e6
DENSE_BLOCK_COLUMNS = 256


class Operator(ABC):
    """A matrix [rows, columns] that need not be stored."""

    shape: tuple[int, int]

    @abstractmethod
    def __matmul__(self, x: Tensor) -> Tensor:
        """The product with `x` [columns, c], as a new tensor [rows, c]."""

    @abstractmethod
    def cost(self, width: int) -> float:
        """About how many dense multiply-adds a product with `width` columns is worth."""

    def dense_cost(self) -> float:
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


class Dense(Operator):
    """A stored matrix."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix, self.shape = matrix, (matrix.shape[0], matrix.shape[1])

    def __matmul__(self, x: Tensor) -> Tensor:
        if x.is_cpu and x.shape[1] < 16:  # BLAS is then several times faster at xᵀ · Mᵀ.
            return (x.T.contiguous() @ self.matrix.T).T.contiguous()
        return self.matrix @ x

    def cost(self, width: int) -> float:
        return CALL_COST + self.matrix.numel() * max(width, READ_COST)

    def dense_cost(self) -> float:
        return 0

    def dense(self, like: Tensor) -> Tensor:
        return self.matrix


class Sparse(Operator):
    """A sparse matrix."""

    def __init__(self, matrix: SparseMatrix) -> None:
        self.matrix, self.shape = matrix, matrix.shape

    def __matmul__(self, x: Tensor) -> Tensor:
        return self.matrix.multiply(x)

    def cost(self, width: int) -> float:
        return sparse_cost(self.matrix.host.nnz + self.shape[0], width)


def sparse_cost(entries: int, width: int) -> float:
    return CALL_COST + SPARSE_COST * entries * max(width, 4)


class Identity(Operator):
    def __init__(self, size: int) -> None:
        self.shape = (size, size)

    def __matmul__(self, x: Tensor) -> Tensor:
        return x.clone()

    def cost(self, width: int) -> float:
        return self.shape[0] * width


class Chain(Operator):
    """The product of `factors`, of which the first is applied first."""

    def __init__(self, factors: Sequence[Operator]) -> None:
        self.factors, self.shape = factors, (factors[-1].shape[0], factors[0].shape[1])

    def __matmul__(self, x: Tensor) -> Tensor:
        for factor in self.factors:
            x = factor @ x
        return x

    def cost(self, width: int) -> float:
        return sum(factor.cost(width) for factor in self.factors)


class Stack(Operator):
    """Operators with the same columns, one above the other."""

    def __init__(self, parts: Sequence[Operator]) -> None:
        self.parts, self.shape = parts, (sum(part.shape[0] for part in parts), parts[0].shape[1])

    def __matmul__(self, x: Tensor) -> Tensor:
        return torch.cat([part @ x for part in self.parts])

    def cost(self, width: int) -> float:
        return sum(part.cost(width) for part in self.parts)


class Divided(Operator):
    """An operator of which each process applies its `part`. All of them give it the whole x, and get the whole product.

    So solvers, metrics and checkpoints are the same on any number of devices.
    """

    def __init__(self, part: Operator, shape: tuple[int, int], rows: Share, columns: Share) -> None:
        self.part, self.shape, self.rows, self.columns = part, shape, rows, columns

    def __matmul__(self, x: Tensor) -> Tensor:
        return self.rows.join(self.part @ self.columns.take(x), x.shape[1])

    def cost(self, width: int) -> float:
        return self.part.cost(width)


class Broadcast(Operator):
    """An operator whose products every process takes from the first.

    Work that each repeats can round differently, as cuSPARSE's does, and Lanczos would blow that difference up.
    """

    def __init__(self, own: Operator, group: ProcessGroup) -> None:
        self.own, self.group, self.shape = own, group, own.shape

    def __matmul__(self, x: Tensor) -> Tensor:
        return self.group.first(self.own @ x)

    def cost(self, width: int) -> float:
        return self.own.cost(width)

    def dense_cost(self) -> float:
        return self.own.dense_cost()

    def dense(self, like: Tensor) -> Tensor:
        return self.group.first(self.own.dense(like))
