"""What every kernel is."""

from abc import ABC, abstractmethod

from torch import Tensor

from lightning_gdyn.graph import KnownNodes, NodeView, View
from lightning_gdyn.graph.operators import READ_COST, Operator
from lightning_gdyn.kernels.expansion import Expansion
from lightning_gdyn.settings import PACKAGE, Configurable


class Kernel(Configurable, ABC):
    """A similarity S between nodes. It holds settings only; bound to views, it gives an operator."""

    def __init_subclass__(cls) -> None:
        """What a kernel says of its own `bind` does not hold for a plugin that extends it and binds in its own way."""
        if not cls.__module__.startswith(f"{PACKAGE}.") and "bind" in vars(cls):
            for name in {"reads", "replays", "expand"} - vars(cls).keys():
                setattr(cls, name, vars(Kernel)[name])

    @property
    def symmetric(self) -> bool:
        """Whether S is symmetric on the nodes of one graph, which allows faster solvers."""
        return False

    @property
    def reads(self) -> frozenset[str]:
        """Which of `features`, `labels` and `directions` S depends on. A checkpoint accepts changes to the others."""
        return frozenset({"features", "labels", "directions"})

    @property
    def replays(self) -> bool:
        """Whether `expand` scores new nodes from a recording, in a time that does not grow with the graph."""
        return False

    def averaging(self) -> Kernel:
        """The form of S whose hops take means, so that a node's score does not grow with its degree."""
        return self

    @abstractmethod
    def bind(self, rows: View, columns: View) -> Operator:
        """The block S[rows, columns].

        `columns` are the nodes that send (the training nodes) and `rows` those that receive. In an inductive run
        their graphs differ; the graph of `rows` then holds every node of the other.
        """

    def expand(self, rows: NodeView, expansion: Expansion) -> Tensor:
        """S[rows, train] · C for known nodes or new ones, [rows, c]. By default it binds to the grown graph."""
        return self.bind(rows, expansion.train()) @ expansion.coefficients()

    def product_cost(self, known: KnownNodes, size: int, width: int) -> float:
        """About how many multiply-adds a product with `width` columns takes among so many nodes, without binding."""
        return size * size * max(width, READ_COST)

    def block_cost(self, known: KnownNodes, rows: int, columns: int) -> float:
        """The same for computing so many rows and columns of S."""
        return rows * columns * READ_COST
