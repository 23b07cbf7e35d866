"""Feature kernels that need an entry for each pair of nodes, and their low-rank form."""

import math
import weakref
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.features import Bag, Descriptor
from lightning_gdyn.features.points import Frame, Points
from lightning_gdyn.graph import Graph, KnownNodes, NodeView, SparseMatrix, View
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.graph.operators import Chain, Operator
from lightning_gdyn.kernels.expansion import Expansion
from lightning_gdyn.kernels.features import FeatureKernel
from lightning_gdyn.kernels.nystrom import MAX_RANK, Nystrom
from lightning_gdyn.kernels.pairs import ENTRY_COST, Pairs, tile_rows
from lightning_gdyn.kernels.tiled import Entries, TiledMatrix, stored_bytes
from lightning_gdyn.runtime.memory import empty, total_bytes
from lightning_gdyn.settings import cache_key

# A block with more than this share of a graph's pairs is taken from the whole matrix, which runs then share.
WHOLE_MATRIX_SHARE = 0.25
# Inner products are kept for other values of γ if they take this share of memory at most, and this many terms at least.
KEPT_PRODUCTS_SHARE, KEPT_PRODUCTS_TERMS = 1 / 16, 16


class PairwiseKernel(FeatureKernel):
    """K is a function of x · x′, ‖x‖² and ‖x′‖², which a subclass gives as `similarity`.

    For u distinct feature vectors it holds u² / 2 numbers, and a product with c columns costs O(u² · c).

    Args:
        gamma: γ. By default it is picked from the training graph's features.
        rank: Approximate K from this many landmarks (Nyström): O(u · rank) memory, and O(u · rank · c) a product.
    """

    normalize = False
    """Whether K becomes D^-½ · K · D^-½, for its row sums D over the training graph."""

    def __init__(self, gamma: float | None = None, rank: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(gamma is None or 0 < gamma < math.inf, f"gamma must be positive, not {gamma}.")
        require(rank is None or 1 <= rank <= MAX_RANK, f"rank must lie between 1 and {MAX_RANK:,}, not {rank}.")
        self.gamma, self.rank = gamma, rank

    @abstractmethod
    def similarity(self, products: Tensor, row_squares: Tensor, column_squares: Tensor, gamma: float) -> Tensor:
        """K [r, c] from x · x′ [r, c], which it may overwrite, ‖x‖² [r, 1], ‖x′‖² [c], and γ in their units."""

    def frame(self, features: HostFeatures) -> Frame:
        """The units that `similarity` works in. The default γ is 1 in them."""
        return Frame.of_lengths(features)

    @property
    def replays(self) -> bool:
        return self._points_as_they_are is not None

    def bind(self, rows: View, columns: View) -> Operator:
        if not (features := self._points_as_they_are):
            return super().bind(rows, columns)
        right = features.at(columns, columns)
        return self._pairs(right if rows is columns else features.at(rows, columns), right)

    def expand(self, rows: NodeView, expansion: Expansion) -> Tensor:
        if not (features := self._points_as_they_are):
            return super().expand(rows, expansion)
        points = rows.nodes.recorded(expansion.key, lambda _: features.rows(expansion.train()))
        coefficients = expansion.coefficients()
        # The descriptors of many rows would take more memory than their scores, so they are joined a few at a time.
        parts = rows.split(16 * tile_rows(len(points), points))
        return torch.cat([self._pairs(features.rows(part), points) @ coefficients for part in parts])

    def block_cost(self, known: KnownNodes, rows: int, columns: int) -> float:
        width = self.descriptor.width(known) if self.descriptor else known.features.size / known.size
        return rows * columns * (width + ENTRY_COST)

    @property
    def _points_as_they_are(self) -> Descriptor | None:
        """The features, if each entry of S follows from the dense descriptors of its two nodes and nothing else."""
        needs_others = self.normalize or self.rank or not self.gamma
        return None if needs_others or isinstance(self.descriptor, Bag) else self.descriptor

    def _pairs(self, left: Any, right: Any) -> Pairs:
        return Pairs(partial(self.similarity, gamma=self.gamma or 1.0), left, right)

    def between(self, rows: View, columns: View) -> Operator:
        graph, fitted = rows.graph, columns.graph
        receivers, senders = self._points(graph, fitted), self._points(fitted, fitted)
        row_points, column_points = receivers.of_nodes[rows.rows], senders.of_nodes[columns.rows]
        wanted = [np.unique(points, return_inverse=True) for points in (row_points, column_points)]
        few = len(wanted[0][0]) * len(wanted[1][0]) <= WHOLE_MATRIX_SHARE * len(senders) ** 2
        if (few or graph is not fitted) and not (self.normalize or self.rank):
            receivers, senders = receivers[wanted[0][0]], senders[wanted[1][0]]
            row_points, column_points = wanted[0][1], wanted[1][1]
            shape = len(receivers), len(senders)
            matrix: Operator = TiledMatrix(
                self._entries(self._frame(fitted).unit, receivers, senders), shape, graph.placement
            )
            row_scales, column_scales = np.ones(shape[0]), np.ones(shape[1])
        else:
            (matrix, row_scales), (_, column_scales) = self._whole(graph, fitted), self._whole(fitted, fitted)
        sent, received = _selection(graph, column_points, column_scales).T, _selection(graph, row_points, row_scales)
        return Chain([sent, matrix, received])

    def _whole(self, graph: Graph, fitted: Graph) -> tuple[Operator, np.ndarray]:
        """K between all the points of `graph` and of `fitted`, and what normalisation multiplies each row by."""

        def build() -> tuple[Operator, np.ndarray]:
            receivers, senders = self._points(graph, fitted), self._points(fitted, fitted)
            if self.rank:
                matrix = self._nystrom(fitted).matrix(receivers)
            else:
                products = self._kept_products(fitted) if graph is fitted else None
                entries = self._entries(self._frame(fitted).unit, receivers, senders, products)
                matrix = TiledMatrix(
                    entries, (len(receivers), len(senders)), graph.placement, symmetric=graph is fitted
                )
            if not self.normalize:
                return matrix, np.ones(len(receivers))
            # A node's similarity to itself is 1, so only an approximate sum or a new node's can be smaller.
            sums = (matrix @ graph.placement.tensor(senders.counts[:, None]))[:, 0].clamp(min=1)
            return matrix, sums.rsqrt().numpy(force=True)

        return self._cached("matrix", fitted, build, self._version) if graph is fitted else build()

    def _entries(self, unit: float, rows: Points, columns: Points, products: Entries | None = None) -> Entries:
        gamma = 1.0 if self.gamma is None else min(self.gamma * unit * unit, torch.finfo(torch.float32).max / 4)

        def entries(some: slice, others: slice) -> Tensor:
            block = products(some, others) if products else rows.products(some, columns, others)
            return self.similarity(block, rows.squares[some, None], columns.squares[others], gamma)

        return entries

    def _kept_products(self, graph: Graph) -> Entries | None:
        """Copies of the inner products, and so the distances, that every γ shares; `None` if they are not worth it."""
        points = self._points(graph, graph)
        size = stored_bytes((len(points), len(points)), graph.placement, symmetric=True)
        narrow = points.vectors.size < KEPT_PRODUCTS_TERMS * len(points)
        if narrow or size > KEPT_PRODUCTS_SHARE * total_bytes(graph.placement.device):
            return None
        kept: dict[int, Tensor] = self._cached("products", graph, dict)

        def products(rows: slice, columns: slice) -> Tensor:
            if rows.start not in kept:
                kept[rows.start] = points.products(rows, points, columns)
            block = kept[rows.start]
            return empty([block.numel()], block).as_strided(block.shape, block.stride()).copy_(block)

        return products

    def _nystrom(self, fitted: Graph) -> Nystrom:
        def build() -> Nystrom:
            assert self.rank
            return Nystrom(self._points(fitted, fitted), self.rank, partial(self._entries, self._frame(fitted).unit))

        return self._cached("landmarks", fitted, build, self._version)

    def _frame(self, fitted: Graph) -> Frame:
        return self._cached("frame", fitted, lambda: self.frame(fitted.host_features()))

    def _points(self, graph: Graph, fitted: Graph) -> Points:
        def build() -> Points:
            features = self._frame(fitted)(graph.host_features(), graph.placement.host_dtype)
            return Points.distinct(features, graph.placement)

        return self._cached("points", graph, build, weakref.ref(fitted))

    @property
    def _version(self) -> Any:
        """All that K depends on."""
        return cache_key(vars(self) | dict.fromkeys(["hops", "adjacency", "init_args"]))

    def _cached[T](self, name: str, graph: Graph, build: Callable[[], T], version: Any = None) -> T:
        return graph.cache.get((type(self), name), build, version)


def _selection(graph: Graph, points: np.ndarray, scales: np.ndarray) -> SparseMatrix:
    """[nodes, all points]: takes each node's point, times that point's scale."""
    shape = len(points), len(scales)
    return graph.placement.sparse(csr_array((scales[points], points, np.arange(len(points) + 1)), shape))
