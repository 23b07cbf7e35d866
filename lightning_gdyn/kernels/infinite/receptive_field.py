"""The nodes on one side of a kernel's block, and what they depend on."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.graph import Adjacency, View
from lightning_gdyn.graph.graph import Features, HostFeatures
from lightning_gdyn.graph.hops import hop_matrix
from lightning_gdyn.graph.operators import SPARSE_COST
from lightning_gdyn.graph.receptive import receptive_field


class Stage(NamedTuple):
    """Some hidden layers in a row, then some hops."""

    relus: int
    hops: int


class ReceptiveField:
    """The receptive field of a view's rows, stage by stage.

    Args:
        view: Whose rows are wanted.
        adjacency: How A is normalised.
        first_hops: How often the inputs are propagated before the first stage.
        stages: The rest of the network.
        propagates: With `False` every hop is skipped, which leaves an MLP.

    Attributes:
        sizes: How many nodes enter each stage, and last how many rows there are.
        first: The blocks of A that propagate the inputs.
        hops: The blocks of A that end each stage.
    """

    def __init__(
        self, view: View, adjacency: Adjacency, first_hops: int, stages: Sequence[Stage], propagates: bool
    ) -> None:
        self.graph = graph = view.graph
        counts = [first_hops, *(stage.hops for stage in stages)]
        ends = list(accumulate(count if propagates else 0 for count in counts))
        fields = receptive_field(graph, adjacency, ends[-1], view.rows)[::-1] if ends[-1] else [view.rows]
        alone = graph.to(graph.placement.alone())  # The recursion reads whole matrices, so every process has them.
        matrices: list[Any] = [hop_matrix(alone, adjacency, after, before) for before, after in pairwise(fields)]
        self.first, *self.hops = (matrices[start:end] for start, end in pairwise([0, *ends]))
        self._sources, self.sizes = fields[0], [len(fields[end]) for end in ends]

    def inputs(self, x: HostFeatures) -> Features:
        """Aᵏ · X on the nodes that enter the first stage, from X on every node. It stays sparse while that pays."""
        x = x[self._sources]
        for hop in self.first:
            x = hop.host @ _cheaper_form(x)
        x, placement = _cheaper_form(x), self.graph.placement
        return placement.sparse(x) if isinstance(x, csr_array) else placement.tensor(x)

    def propagate(self, stage: int, x: Tensor) -> Tensor:
        """`x` [sizes[stage], c] through that stage's hops: [sizes[stage + 1], c]."""
        for hop in self.hops[stage]:
            x = hop.multiply(x)
        return x


def _cheaper_form(x: HostFeatures) -> HostFeatures:
    return x.toarray() if isinstance(x, csr_array) and SPARSE_COST * x.nnz > x.shape[0] * x.shape[1] else x
