"""The kernels that one would like to have: that of the labels, and the best guess at it."""

from functools import cached_property

import torch
from torch import Tensor

from lightning_gdyn.graph import View
from lightning_gdyn.kernels import AdjacencyPower, Kernel, Operator
from lightning_gdyn.runtime.memory import empty
from lightning_gdyn.tasks import Task


class IdealKernel(Kernel):
    """Θ* = Y · Yᵀ, from the labels of the views: for classes, 1 where two nodes share theirs. O(m · c) a column.

    Args:
        task: How labels become Y. An unknown entry counts as the mean of its column.
    """

    symmetric = True

    def __init__(self, task: Task) -> None:
        self.task = task

    def bind(self, rows: View, columns: View) -> Operator:
        return LowRank(targets(rows, self.task), targets(columns, self.task))


class BayesOptimal(Kernel):
    """2 · P − 1 (theorem 9, eq. 85): the kernel whose regression has the least risk on labels of ±1.

    Args:
        same_label: P, the chance that two nodes have the same label.
    """

    def __init__(self, same_label: Kernel = AdjacencyPower(1)) -> None:
        self.same_label = same_label

    @property
    def symmetric(self) -> bool:
        return self.same_label.symmetric

    def bind(self, rows: View, columns: View) -> Operator:
        return _Covariance(self.same_label.bind(rows, columns))


def targets(view: View, task: Task) -> Tensor:
    """Y [rows, c], with each gap filled by its column's mean."""
    placement = view.graph.placement
    values = task.encode(view.labels.to(placement.device), placement.dtype)
    return torch.where(values.isnan(), values.nanmean(0).nan_to_num(0), values)


class LowRank(Operator):
    """The matrix left · rightᵀ, for factors [rows, r] and [columns, r]."""

    def __init__(self, left: Tensor, right: Tensor) -> None:
        self.left, self.right, self.shape = left, right, (len(left), len(right))

    def __matmul__(self, x: Tensor) -> Tensor:
        return self.left @ (self.right.T @ x)

    def cost(self, width: int) -> float:
        return width * (self.left.numel() + self.right.numel())

    def dense(self, like: Tensor) -> Tensor:
        return torch.mm(self.left.to(like), self.right.T.to(like), out=empty(self.shape, like))

    @cached_property
    def centered(self) -> tuple[Tensor, Tensor]:
        """The factors of the matrix without its row and column means."""
        return self.left - self.left.mean(0), self.right - self.right.mean(0)


class _Covariance(Operator):
    def __init__(self, chances: Operator) -> None:
        self.chances, self.shape = chances, chances.shape

    def __matmul__(self, x: Tensor) -> Tensor:
        return (self.chances @ x).mul_(2).sub_(x.sum(0))

    def cost(self, width: int) -> float:
        return self.chances.cost(width)
