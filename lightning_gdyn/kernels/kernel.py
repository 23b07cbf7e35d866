"""What every kernel is."""

from abc import ABC, abstractmethod

from lightning_gdyn.graph import View
from lightning_gdyn.graph.operators import Operator
from lightning_gdyn.settings import PACKAGE, Configurable


class Kernel(Configurable, ABC):
    """A similarity S between nodes. It holds settings only; bound to views, it gives an operator."""

    def __init_subclass__(cls) -> None:
        """A plugin that binds in its own way may read more than the kernel that it extends, unless it says so."""
        if not cls.__module__.startswith(f"{PACKAGE}.") and "bind" in vars(cls) and "reads" not in vars(cls):
            cls.reads = Kernel.reads  # type: ignore[method-assign]

    @property
    def symmetric(self) -> bool:
        """Whether S is symmetric on the nodes of one graph, which allows faster solvers."""
        return False

    @property
    def reads(self) -> frozenset[str]:
        """Which of `features`, `labels` and `directions` S depends on. A checkpoint accepts changes to the others."""
        return frozenset({"features", "labels", "directions"})

    def averaging(self) -> "Kernel":
        """The form of S whose hops take means, so that a node's score does not grow with its degree."""
        return self

    @abstractmethod
    def bind(self, rows: View, columns: View) -> Operator:
        """The block S[rows, columns].

        `columns` are the nodes that send (the training nodes) and `rows` those that receive. In an inductive run
        their graphs differ; the graph of `rows` then holds every node of the other.
        """
