"""Predicting from a kernel whose training block fits in memory, and whose block for every node does not."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.graph import View
from lightning_gdyn.graph.operators import Operator
from lightning_gdyn.graph.receptive import is_all
from lightning_gdyn.runtime.memory import TooLargeError

Bind = Callable[[View, View], Operator]

# Roughly, the multiply-adds that one entry takes to build.
BUILD_COST = 1000


def stored_or_streamed(bind: Bind, rows: View, columns: View) -> Operator:
    """`bind(rows, columns)`. If that is refused for a whole graph, which is a prediction, it is done in parts.

    A fit stays refused, since each of its many products would build the kernel again.
    """
    try:
        return bind(rows, columns)
    except TooLargeError:
        if not is_all(rows.rows, rows.graph.num_nodes):
            raise
    bind(columns, columns)  # What could not have been fitted is refused.
    return _Streamed(bind, rows, columns)


class _Streamed(Operator):
    """A product halves the rows until they fit, and builds, uses and drops one part at a time."""

    def __init__(self, bind: Bind, rows: View, columns: View) -> None:
        self.bind, self.rows, self.columns, self.shape = bind, rows, columns, (len(rows), len(columns))

    def __matmul__(self, x: Tensor) -> Tensor:
        products, waiting = [], [self.rows.rows]
        while waiting:
            part = waiting.pop()
            try:
                products.append(self.bind(View(self.rows.graph, part), self.columns) @ x)
            except TooLargeError:
                if len(part) == 1:
                    raise
                waiting += reversed(np.array_split(part, 2))
        return torch.cat(products)

    def cost(self, width: int) -> float:
        return self.shape[0] * self.shape[1] * (BUILD_COST + width)
