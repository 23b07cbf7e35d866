"""What every kernel is."""

from abc import ABC, abstractmethod

from lightning_gdyn.graph import View
from lightning_gdyn.kernels.operators import Operator
from lightning_gdyn.settings import Configurable


class Kernel(Configurable, ABC):
    """A similarity S between nodes. It holds settings only; bound to views, it gives an operator."""

    @property
    def symmetric(self) -> bool:
        """Whether S is symmetric on the nodes of one graph, which allows faster solvers."""
        return False

    @abstractmethod
    def bind(self, rows: View, columns: View) -> Operator:
        """The block S[rows, columns].

        `columns` are the nodes that send (the training nodes) and `rows` those that receive. In an inductive run
        their graphs differ; the graph of `rows` then holds every node of the other.
        """
