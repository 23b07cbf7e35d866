"""A graph's edges, cleaned once."""

import copy
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array, csr_array

from lightning_gdyn.errors import GdynError, require


class Edges:
    """Edges without duplicates or self-loops. Build them with `Edges.from_pairs`.

    Args:
        incoming: [n, n]. Entry (i, j) is the weight of the edge from j to i; booleans if unweighted.
        undirected: The same with directions forgotten, if already known.

    Attributes:
        types: The edges of each type by its name, if they have types.
    """

    def __init__(self, incoming: csr_array, undirected: csr_array | None = None) -> None:
        self.incoming = incoming
        self.num_nodes: int = incoming.shape[0]
        self.types: Mapping[str, Edges] = {}
        if undirected is not None:
            self.undirected = undirected

    @classmethod
    def from_pairs(
        cls, pairs: ArrayLike, num_nodes: int, weights: ArrayLike | None = None, types: ArrayLike | None = None
    ) -> Edges:
        """From (source, target) ids [2, e], and any weights and names of types [e].

        Of an edge that is repeated, the largest weight counts.
        """
        pairs = np.asarray(pairs)
        require(pairs.ndim == 2 and len(pairs) == 2, f"Edges must have shape [2, edges], not {list(pairs.shape)}.")
        require(pairs.dtype.kind in "iu" or pairs.size == 0, "Edges must hold whole node numbers; cast them.")
        if pairs.size and not (pairs.min() >= 0 and pairs.max() < num_nodes):
            edge = np.flatnonzero(((pairs < 0) | (pairs >= num_nodes)).any(0))[0]
            raise GdynError(
                f"Edge {edge} ({pairs[0, edge]} to {pairs[1, edge]}) names a node that does not exist: "
                f"nodes run from 0 to {num_nodes - 1}. Remove the edge or add the node."
            )
        source, target = pairs.astype(np.int32, copy=False)
        values = source != target
        if weights is not None:
            values = _checked_weights(weights, len(source)) * values
            heaviest_first = np.argsort(-values, kind="stable")
            keys = (target.astype(np.int64) * num_nodes + source)[heaviest_first]
            kept = heaviest_first[np.unique(keys, return_index=True)[1]]
            source, target, values = source[kept], target[kept], values[kept]
        incoming = coo_array((values, (target, source)), (num_nodes, num_nodes)).tocsr()
        incoming.eliminate_zeros()
        edges, names = cls(incoming), np.asarray([] if types is None else types)
        edges.types = {
            str(name): cls.from_pairs(
                pairs[:, names == name], num_nodes, None if weights is None else np.asarray(weights)[names == name]
            )
            for name in np.unique(names)
        }
        return edges

    @classmethod
    def symmetric(cls, matrix: csr_array) -> Edges:
        """From a clean matrix that is its own transpose."""
        return cls(matrix, matrix)

    @cached_property
    def undirected(self) -> csr_array:
        """[n, n], symmetric. An edge listed both ways takes the larger weight."""
        return self.incoming.maximum(self.incoming.T.tocsr())

    def directed(self, backward: bool = False) -> csr_array:
        """`incoming`, or with `backward` its transpose."""
        return self.outgoing if backward else self.incoming

    @cached_property
    def outgoing(self) -> csr_array:
        return self.incoming.T.tocsr()

    def of_type(self, name: str) -> Edges:
        """The edges of one type, of which there may be none."""
        return self.types.get(name) or Edges.symmetric(csr_array(self.incoming.shape, dtype=self.incoming.dtype))

    def with_types(self, types: Mapping[str, Edges]) -> Edges:
        """The same edges, which are known to be made of those `types`."""
        if types == self.types:
            return self
        typed = copy.copy(self)
        typed.types = types
        return typed

    def connected_to(self, nodes: np.ndarray) -> np.ndarray:
        """A mask [n] of the nodes that have a path, in any direction, to one of `nodes`."""
        from scipy.sparse.csgraph import connected_components  # Slow to import, and most fits do without.

        links, is_near = self.undirected.astype(bool, copy=False), np.zeros(self.num_nodes, bool)
        is_near[nodes] = True
        is_near |= links @ is_near  # This leaves few to search among, unless the `nodes` are few.
        rows = links[others := np.flatnonzero(~is_near)]
        # On a symmetric matrix the strong components are the weak ones, and need no transpose.
        count, components = connected_components(rows[:, others], connection="strong")
        is_near[others] = (np.bincount(components[rows @ is_near], minlength=count) > 0)[components]
        return is_near

    def listed(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """The pairs, weights and types that `from_pairs` would make these edges from."""
        parts = [edges.incoming.tocoo() for edges in self.types.values() or [self]]
        return (
            np.hstack([np.stack([part.col, part.row]) for part in parts]).astype(np.int64),
            np.concatenate([part.data for part in parts]) if self.weighted else None,
            np.repeat(list(self.types), [part.nnz for part in parts]) if self.types else None,
        )

    @property
    def weighted(self) -> bool:
        return self.incoming.dtype != bool

    @cached_property
    def median_weight(self) -> float | None:
        return float(np.median(self.undirected.data)) if self.weighted and self.incoming.nnz else None

    def in_unit(self, unit: float | None = None) -> Edges:
        """The same edges with their weights divided by `unit`, by default the median weight."""
        unit = unit or self.median_weight
        if unit in (1, None) or not self.weighted:
            return self

        def divided(matrix: csr_array) -> csr_array:  # SciPy's own division multiplies by a rounded reciprocal.
            return csr_array((matrix.data / unit, matrix.indices, matrix.indptr), matrix.shape)

        types = {name: edges.in_unit(unit) for name, edges in self.types.items()}
        return Edges(divided(self.incoming), divided(self.undirected)).with_types(types)

    def among(self, nodes: np.ndarray) -> Edges:
        """The edges between `nodes`, renumbered in their order."""
        types = {name: edges.among(nodes) for name, edges in self.types.items()}
        return Edges(self.incoming[nodes][:, nodes]).with_types(types)


class NoEdges(Edges):
    """Message passing switched off: networks skip their hops, however they would normalise."""

    def __init__(self, num_nodes: int) -> None:
        nothing = csr_array((num_nodes, num_nodes), dtype=bool)
        super().__init__(nothing, nothing)

    def among(self, nodes: np.ndarray) -> Edges:
        return NoEdges(len(nodes))


def _checked_weights(weights: ArrayLike, count: int) -> np.ndarray:
    values = np.asarray(weights, np.float64)
    require(values.shape == (count,), f"Give one weight per edge: there are {count} edges and {values.size} weights.")
    bad = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
    if bad.size:
        raise GdynError(f"Edge {bad[0]} has weight {values[bad[0]]}. Weights must be finite and not negative.")
    return values
