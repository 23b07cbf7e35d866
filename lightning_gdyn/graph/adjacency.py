"""The normalised adjacency A."""

from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csr_array, eye_array

from lightning_gdyn.errors import require
from lightning_gdyn.graph.edges import Edges
from lightning_gdyn.runtime.memory import looked_up
from lightning_gdyn.settings import Value

# Rows are scaled so many at a time, to spare an array as large as the edges.
SCALED_ROWS = 1 << 14


class Adjacency(Value):
    """How edges W become the matrix A that one hop multiplies by. By default A = D^-½ · (W + I) · D^-½.

    Args:
        normalization: `symmetric` is D^-½ · W · D^-½, `row` is D⁻¹ · W (the mean over neighbours), `column` is
            W · D⁻¹, and `none` leaves the weights alone. `auto` is `symmetric`, but `row` in a network that predicts
            a quantity.
        self_loops: Whether each node gets a loop of weight 1 first.
        laziness: λ in (1 − λ) · A + λ · I. From ½ up, a symmetric A is positive semi-definite.
        direction: `both` forgets directions; `forward` sends from source to target, `backward` the other way.
        edge_type: Take only the edges of this type, and not all.
    """

    def __init__(
        self,
        normalization: Literal["symmetric", "row", "column", "none", "auto"] = "auto",
        self_loops: bool = True,
        laziness: float = 0.0,
        direction: Literal["both", "forward", "backward"] = "both",
        edge_type: str | None = None,
    ) -> None:
        self.automatic = normalization == "auto"
        normalization = "symmetric" if normalization == "auto" else normalization
        require(normalization in _DEGREE_POWERS, f"normalization must be auto or one of {', '.join(_DEGREE_POWERS)}.")
        require(direction in ("both", "forward", "backward"), "direction must be both, forward or backward.")
        require(0 <= laziness <= 1, f"laziness must lie between 0 and 1, not {laziness}.")
        self.normalization, self.self_loops = normalization, self_loops
        self.laziness, self.direction, self.edge_type = laziness, direction, edge_type

    @property
    def symmetric(self) -> bool:
        return self.direction == "both" and self.normalization in ("symmetric", "none")

    @property
    def reads(self) -> frozenset[str]:
        """`directions`, if A depends on them."""
        return frozenset() if self.direction == "both" else frozenset({"directions"})

    @cached_property
    def mean(self) -> Adjacency:
        """The mean over a node's neighbours along the same edges, without the node itself."""
        return Adjacency("row", self_loops=False, direction=self.direction, edge_type=self.edge_type)

    @cached_property
    def reversed(self) -> Adjacency:
        """The adjacency whose matrix is the transpose of this one's."""
        opposites = {"forward": "backward", "backward": "forward", "row": "column", "column": "row"}
        return self.with_settings(
            direction=opposites.get(self.direction, self.direction),
            normalization="auto" if self.automatic else opposites.get(self.normalization, self.normalization),
        )

    def degrees(self, edges: Edges) -> np.ndarray:
        """The row sums of W, with the self-loops: [n]."""
        links = self.links(edges)
        return self.self_loops + (links.sum(1) if edges.weighted else np.diff(links.indptr))

    def links(self, edges: Edges) -> csr_array:
        """W as [n, n]. Row i lists the nodes that i hears from."""
        edges = edges if self.edge_type is None else edges.of_type(self.edge_type)
        return edges.undirected if self.direction == "both" else edges.directed(self.direction == "backward")

    def scales(self, edges: Edges, dtype: type[np.floating]) -> tuple[np.ndarray, np.ndarray]:
        """What the rows [n] and the columns [n] of W, with its self-loops, are multiplied by."""
        row_sums = self.degrees(edges)
        column_sums = row_sums if self.direction == "both" else self.self_loops + self.links(edges).sum(0)
        return self.scales_of(row_sums, column_sums, dtype)

    def scales_of(
        self, row_sums: np.ndarray, column_sums: np.ndarray, dtype: type[np.floating]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same from the degrees of both ends, self-loops included."""
        row_power, column_power = _DEGREE_POWERS[self.normalization]
        row_scales = (1 - self.laziness) * _inverse_power(row_sums, row_power, dtype)
        return row_scales, _inverse_power(column_sums, column_power, dtype)

    def matrix(self, edges: Edges, dtype: type[np.floating] = np.float64, rows: slice | None = None) -> csr_array:
        """A as [n, n], or a range of its rows, in O(edges). A node without neighbours has a zero row."""
        links, rows = self.links(edges), rows or slice(0, edges.num_nodes)
        row_scales, column_scales = self.scales(edges, dtype)
        weights = links if rows.stop - rows.start == edges.num_nodes else links[rows]
        return self.normalized(weights, rows.start, row_scales[rows], column_scales)

    def normalized(
        self, weights: csr_array, first: int, row_scales: np.ndarray, column_scales: np.ndarray
    ) -> csr_array:
        """The rows of A from the `first` on, from those of W and the scales of these rows and of all columns."""
        identity = eye_array(*weights.shape, k=first, format="csr", dtype=bool)
        weights = weights + identity if self.self_loops else weights
        values = looked_up(column_scales, weights.indices)
        for start in range(0, len(row_scales), SCALED_ROWS):
            offsets = weights.indptr[start : start + SCALED_ROWS + 1]
            values[offsets[0] : offsets[-1]] *= np.repeat(row_scales[start : start + SCALED_ROWS], np.diff(offsets))
        if weights.dtype != bool:
            values *= weights.data
        matrix = csr_array((values, weights.indices, weights.indptr), weights.shape)
        return matrix + identity.astype(values.dtype) * self.laziness if self.laziness else matrix


_DEGREE_POWERS = {"symmetric": (0.5, 0.5), "row": (1.0, 0.0), "column": (0.0, 1.0), "none": (0.0, 0.0)}


def _inverse_power(degrees: np.ndarray, power: float, dtype: type[np.floating]) -> np.ndarray:
    return (np.where(degrees > 0, degrees, 1.0) ** -power).astype(dtype)
