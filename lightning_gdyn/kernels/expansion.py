"""A kernel with its coefficients: the function that a kernel method has learned."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from lightning_gdyn.graph import NodeView
from lightning_gdyn.graph.recording import Key


class Expansion(NamedTuple):
    """The terms of f = S[·, train] · C. New nodes that replay a recording need neither, so both are given on demand.

    Attributes:
        train: Gives the training nodes.
        coefficients: Gives C [m, c].
        key: Under what the messages of f are recorded.
    """

    train: Callable[[], NodeView]
    coefficients: Callable[[], Tensor]
    key: Key

    def sent(self) -> Tensor:
        """C at the training nodes and 0 elsewhere: [n, c]."""
        return self.train().scattered(self.coefficients())

    def term(self, number: int) -> Expansion:
        """The same coefficients under one of the kernels of a sum."""
        return self._replace(key=(*self.key, number))

    def scaled(self, scales: Callable[[NodeView], Tensor]) -> Expansion:
        """The same with each training node's coefficients times its row of `scales` [m, 1]."""
        return self._replace(coefficients=lambda: self.coefficients() * scales(self.train()))
