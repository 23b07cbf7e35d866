"""What a network sees of the graph."""

from statistics import fmean

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.graph import Adjacency, Operator, SparseMatrix, View
from lightning_gdyn.graph.edge_index import edge_index
from lightning_gdyn.graph.edges import NoEdges
from lightning_gdyn.graph.graph import Features
from lightning_gdyn.graph.hops import hop_matrix
from lightning_gdyn.graph.receptive import is_all, receptive_field
from lightning_gdyn.networks.diffusion import Diffusion
from lightning_gdyn.runtime.cache import Cache

# Sparse features are propagated ahead only if the dense result has at most this many entries per non-zero.
DENSE_ENTRIES_PER_NONZERO = 4
# A field that would keep this share of a large graph's nodes between its hops is not worth its own copies of A and X.
SHARED_FIELD_SHARE, SHARED_FIELD_NODES = 0.7, 10_000


class Field:
    """The receptive field of a view's rows: only the nodes that their outputs depend on.

    Each hop leaves fewer rows, and those it keeps come first, so an earlier activation lines up with a later one `h`
    as `earlier[: len(h)]`.

    Args:
        view: The nodes whose outputs are wanted.
        adjacency: How A is normalised.
        hops: How many times the network propagates.
        whole: Keep every node of the graph, for layers that take statistics over the nodes.
        widen: Keep every node also if few would be dropped, since all whole fields share one A and one Aᵏ · X.

    Attributes:
        hops: The number of hops, which is 0 where message passing is off.
        nodes: For k from 0 to `hops`, the nodes that are left after k hops. On several devices, features and
            activations hold only this process's own among them.
        share: How the view's rows are divided among the devices.
    """

    def __init__(self, view: View, adjacency: Adjacency, hops: int, whole: bool = False, widen: bool = False) -> None:
        self.graph, self.adjacency, self.cache = view.graph, adjacency, Cache()
        self.hops = 0 if isinstance(view.graph.edges, NoEdges) else hops
        partition, count, self._rows = view.graph.partition, view.graph.num_nodes, None
        self.share, self.whole = partition.share(view.rows), whole or len(view) == count
        if not self.whole:
            self.nodes = receptive_field(view.graph, adjacency, hops, view.rows)[::-1] if self.hops else [view.rows]
            if widen and self.hops > 1 and count >= SHARED_FIELD_NODES:
                self.whole = fmean(map(len, self.nodes[1:-1])) > SHARED_FIELD_SHARE * count
        if self.whole:
            self.nodes = [np.arange(count)] * (self.hops + 1)
            if not is_all(view.rows, count):
                self._rows = view.graph.placement.tensor(partition.own(view.rows) - partition.span.start)

    @property
    def features(self) -> Features:
        """X on `nodes[0]`, sparse if it was given sparse."""
        return (self.graph.cache if self.whole else self.cache).get("field features", self._load_features)

    def matrix(self, hop: int) -> Operator:
        """A[nodes[hop + 1], nodes[hop]]. Hops past the point where the field stops growing share one."""
        rows, columns = self.nodes[hop + 1], self.nodes[hop]
        return self.cache.get((len(rows), len(columns)), lambda: hop_matrix(self.graph, self.adjacency, rows, columns))

    def propagate(self, h: Tensor, hop: int) -> Tensor:
        """A · h, as the network's hop number `hop` (from 0); just `h` where message passing is off."""
        return self.matrix(hop) @ h if self.hops else h

    def diffuse(self, h: Tensor, teleport: float) -> Tensor:
        """Z ← (1 − α) · A · Z + α · h from Z = h, through all the hops."""
        return Diffusion([self.matrix(hop) for hop in range(self.hops)], teleport) @ h if self.hops else h

    def propagated_features(self, hops: int) -> Tensor | None:
        """Aᵏ · X, worked out once; or `None` if X is sparse and that would be costlier to use."""

        def build() -> Tensor | None:
            host = self.graph.host_features()
            if isinstance(host, csr_array):
                nonzeros = np.diff(host.indptr)[self.nodes[0]].sum()
                if len(self.nodes[hops]) * host.shape[1] > DENSE_ENTRIES_PER_NONZERO * nonzeros:
                    return None
            with torch.inference_mode(False):
                x = self._load_features()  # Not kept: only the product is needed again.
                x = x.csr.to_dense() if isinstance(x, SparseMatrix) else x
                for hop in range(hops):
                    x = self.matrix(hop).multiply(x)
                return x

        cache = self.graph.cache if self.whole else self.cache
        return cache.get(("propagated features", hops), build, self.adjacency.init_args)

    def outputs(self, h: Tensor) -> Tensor:
        """The view's rows of the network's last activation."""
        return h if self._rows is None else h.index_select(0, self._rows)

    def edge_index(self) -> tuple[Tensor, Tensor | None]:
        """The edges of a whole field in PyG's form, each in both directions, and their weights if they have any."""
        graph = self.graph
        return graph.cache.get("edge index", lambda: edge_index(graph.edges.undirected, graph.placement))

    def _load_features(self) -> Features:
        nodes = self.graph.partition.own(self.nodes[0])
        with torch.inference_mode(False):
            return self.graph.features(None if is_all(nodes, self.graph.num_nodes) else nodes)
