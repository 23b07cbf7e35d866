"""What a network sees of the graph when its neighbours are sampled."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from lightning_gdyn.graph import Adjacency, Graph, Operator, SparseMatrix
from lightning_gdyn.graph.edge_index import edge_index
from lightning_gdyn.graph.edges import NoEdges
from lightning_gdyn.graph.graph import Features
from lightning_gdyn.graph.sampling import NeighborSampler
from lightning_gdyn.graph.view import SampledView
from lightning_gdyn.networks.field import DENSE_ENTRIES_PER_NONZERO, Field
from lightning_gdyn.runtime.cache import Cache
from lightning_gdyn.runtime.memory import looked_up, total_bytes

# The edges, and dense features, are each copied to the device if they take at most this share of its memory.
RESIDENT_SHARE = 1 / 8


class SampledField(Field):
    """A drawn part of a view's receptive field. Only that part need reach the device.

    A has the whole graph's normalisation, and a node's drawn edges are scaled up to the weight of all its edges. So a
    mean stays a mean, and with every neighbour drawn A is the whole graph's.

    Args:
        view: The nodes whose outputs are wanted, and how to draw their neighbours.
        adjacency: How A is normalised, and in which direction it sends.
        hops: How many times the network propagates. The view's last number of neighbours serves any further hops.
    """

    def __init__(self, view: SampledView, adjacency: Adjacency, hops: int) -> None:
        self.graph, self.adjacency, self.cache = view.graph, adjacency, Cache()
        self.hops, self.whole, self._rows = 0 if isinstance(view.graph.edges, NoEdges) else hops, False, None
        neighbors = [view.neighbors[min(hop, len(view.neighbors) - 1)] for hop in range(self.hops)]
        if neighbors:
            self.nodes, self._links = _drawn(view, adjacency, neighbors)
        else:
            self.nodes, self._links = [view.rows], csr_array((0, len(view)), dtype=bool)

    def matrix(self, hop: int) -> Operator:
        shape = len(self.nodes[hop + 1]), len(self.nodes[hop])
        return self.cache.get(shape, lambda: self.graph.placement.sparse(self._corner(*shape)))

    def propagated_features(self, hops: int) -> Tensor | None:
        """Aᵏ · X if X is dense. It is used once, but needs no gradient and leaves the first layer fewer rows."""
        x = self.features
        return (
            None if isinstance(x, SparseMatrix) else reduce(lambda h, hop: self.matrix(hop).multiply(h), range(hops), x)
        )

    def outputs(self, h: Tensor) -> Tensor:
        return h if len(h) == len(self.nodes[-1]) else h[: len(self.nodes[-1])]

    def edge_index(self) -> tuple[Tensor, Tensor | None]:
        """The drawn edges in PyG's form, with their weights as the graph has them."""
        return edge_index(self._links, self.graph.placement)

    def _corner(self, rows: int, columns: int) -> csr_array:
        """The first rows of A, whose edges all come from the first `columns`."""
        whole = self.cache.get("normalized", self._normalized)
        end = whole.indptr[rows]
        return csr_array((whole.data[:end], whole.indices[:end], whole.indptr[: rows + 1]), (rows, columns))

    def _normalized(self) -> csr_array:
        adjacency, links, rows = self.adjacency, self._links, self.nodes[1]
        totals, row_scales, column_scales = _normalization(self.graph, adjacency)
        counts, row_scales = np.diff(links.indptr), row_scales[rows]
        drawn = counts if links.dtype == bool else links.sum(1)
        scales = (row_scales * totals[rows] / np.where(counts, drawn, 1)).astype(column_scales.dtype)
        values = looked_up(column_scales[self.nodes[0]], links.indices) * np.repeat(scales, counts)
        values *= links.data
        matrix = csr_array((values, links.indices, links.indptr), links.shape)
        if not (adjacency.self_loops or adjacency.laziness):
            return matrix
        own = adjacency.self_loops * row_scales * column_scales[rows] + adjacency.laziness
        return matrix + diags_array(own, shape=links.shape, format="csr", dtype=values.dtype)

    def _load_features(self) -> Features:
        graph = _with_dense_features(self.graph)
        host = graph.host_features()
        if isinstance(host, csr_array) or _home(graph, host.nbytes).type == "cpu":
            return graph.features(self.nodes[0])
        with torch.inference_mode(False):
            resident = graph.cache.get("field features", graph.features)
        assert not isinstance(resident, SparseMatrix)
        return resident.index_select(0, graph.placement.tensor(self.nodes[0]))


def _drawn(view: SampledView, adjacency: Adjacency, neighbors: Sequence[int]) -> tuple[list[np.ndarray], csr_array]:
    """The nodes that are left after each hop, and the weights of the drawn edges between them."""
    graph, links = view.graph, adjacency.links(view.graph.edges)

    def sampler() -> NeighborSampler:
        device = _home(graph, links.indices.nbytes)
        return NeighborSampler(*(torch.from_numpy(array).to(device) for array in (links.indptr, links.indices)))

    sample = graph.cache.get(("sampler", adjacency.direction), sampler).sample(
        torch.from_numpy(view.rows), neighbors, torch.Generator().manual_seed(view.seed)
    )
    nodes, offsets, sources = (each.numpy(force=True) for each in (sample.nodes, sample.offsets.int(), sample.sources))
    weights = links.data[sample.entries.numpy(force=True)] if graph.edges.weighted else np.ones(len(sources), bool)
    drawn = csr_array((weights, sources, offsets), (len(offsets) - 1, len(nodes)))
    return [nodes[:size] for size in reversed(sample.sizes)], drawn


def _normalization(graph: Graph, adjacency: Adjacency) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In the whole graph: each node's total weight of edges, and the scales of A's rows and of its columns."""

    def build() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        totals = adjacency.with_settings(self_loops=False).degrees(graph.edges)
        return totals, *adjacency.scales(graph.edges, graph.placement.host_dtype)

    return graph.cache.get("sampled normalization", build, adjacency.init_args)


def _with_dense_features(graph: Graph) -> Graph:
    """Sparse features that are nearly dense are faster to gather and to multiply as dense ones."""
    host = graph.host_features()
    if isinstance(host, csr_array) and math.prod(host.shape) <= DENSE_ENTRIES_PER_NONZERO * host.nnz:
        return graph.cache.get("with dense features", lambda: graph.with_features(host.toarray()))
    return graph


def _home(graph: Graph, size: int) -> torch.device:
    """Where one of the graph's arrays is kept: on its device if that has room, or else where it is on the host."""
    device = graph.placement.device
    return device if device.type == "cpu" or size <= RESIDENT_SHARE * total_bytes(device) else torch.device("cpu")
