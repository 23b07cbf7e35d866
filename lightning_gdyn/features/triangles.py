"""How many of a node's neighbours are linked to each other, as those of a ring or a clique are."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.features.descriptor import STRUCTURE, Descriptor
from lightning_gdyn.graph import KnownNodes, Nodes
from lightning_gdyn.graph.new_nodes import NewNodes

# So many rows are multiplied at a time.
BLOCK_ROWS = 1 << 14


class Triangles(Descriptor):
    """log(1 + tᵢ), standardised, where tᵢ = ½ · (W · H · W)ᵢᵢ counts the edges among node i's neighbours: [n, 1].

    W holds the edges without weights or directions, and H those between nodes with at most `most_degree` neighbours.
    Hubs close triangles by chance, and without them the cost is O(edges · most_degree).
    """

    reads = frozenset[str]()
    source = STRUCTURE

    def __init__(self, most_degree: int = 32) -> None:
        self.most_degree = most_degree

    def width(self, nodes: KnownNodes) -> int:
        return 1

    def compute(self, nodes: Nodes) -> Tensor:
        links, closing = self._around(nodes) if isinstance(nodes, NewNodes) else self._among_known(nodes)
        return self.standardized(nodes, nodes.placement.tensor(_log_counts(links, closing)[:, None]), least_scale=0.3)

    def of_few(self, known: KnownNodes, rows: np.ndarray) -> np.ndarray:
        """log(1 + tᵢ) at some `rows`, for no more than their neighbours' edges cost."""
        links = known.graph.edges.undirected.astype(bool, copy=False)
        own = links[rows]
        small = np.flatnonzero(
            np.bincount(own.indices, minlength=known.size) * (np.diff(links.indptr) <= self.most_degree)
        )
        return _log_counts(own[:, small], links[small][:, small].astype(np.int32))

    def _among_known(self, nodes: Nodes) -> tuple[csr_array, csr_array]:
        """W and H. The degrees and H are recorded."""
        links = nodes.graph.edges.undirected.astype(bool, copy=False)
        closing = self._without_hubs(links, degrees := np.diff(links.indptr))
        for name, values in {"degrees": degrees, "offsets": closing.indptr, "partners": closing.indices}.items():
            nodes.recording.messages[self, name] = torch.from_numpy(values)
        return links, closing

    def _around(self, nodes: NewNodes) -> tuple[csr_array, csr_array]:
        """The new nodes' rows of W, and H among the nodes that they link to."""
        degrees, offsets, partners = (
            nodes.recorded((self, name)).numpy() for name in ("degrees", "offsets", "partners")
        )
        known, links = nodes.growth.neighbors, nodes.growth.edges.undirected.astype(bool, copy=False)
        counts = offsets[known + 1] - offsets[known]
        rows = np.repeat(np.arange(len(known)), counts)
        partners = partners[(offsets[known] - counts.cumsum() + counts)[rows] + np.arange(len(rows))]
        kept = np.isin(partners, known)
        earlier = csr_array((kept[kept], (rows[kept], np.searchsorted(known, partners[kept]))), links.shape)
        degrees = np.r_[degrees[known], np.diff(links.indptr)[len(known) :]]
        return links[len(known) :], (earlier + self._without_hubs(links, degrees)).astype(np.int32)

    def _without_hubs(self, links: csr_array, degrees: np.ndarray) -> csr_array:
        is_small = degrees <= self.most_degree
        kept = np.repeat(is_small, np.diff(links.indptr)) & is_small[links.indices]
        closing = csr_array((kept, links.indices, links.indptr), links.shape, dtype=np.int32, copy=True)
        closing.eliminate_zeros()
        return closing


def _log_counts(links: csr_array, closing: csr_array) -> np.ndarray:
    blocks = (links[start : start + BLOCK_ROWS].astype(np.int32) for start in range(0, links.shape[0], BLOCK_ROWS))
    return np.log1p(np.concatenate([(block @ closing).multiply(block).sum(1) for block in blocks]) / 2)
