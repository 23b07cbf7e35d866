"""The normalised adjacency A."""

from typing import Literal

import numpy as np
from scipy.sparse import csr_array, eye_array

from lightning_gdyn.errors import require
from lightning_gdyn.graph.edges import Edges
from lightning_gdyn.runtime.memory import looked_up
from lightning_gdyn.settings import Configurable

# Rows are scaled so many at a time, to spare an array as large as the edges.
SCALED_ROWS = 1 << 14


class Adjacency(Configurable):
    """How edges W become the matrix A that one hop multiplies by. By default A = D^-½ · (W + I) · D^-½.

    Args:
        normalization: `symmetric` is D^-½ · W · D^-½, `row` is D⁻¹ · W (the mean over neighbours), `column` is
            W · D⁻¹, and `none` leaves the weights alone. `auto` is `symmetric`, but `row` in a network that predicts
            a quantity.
        self_loops: Whether each node gets a loop of weight 1 first.
        laziness: λ in (1 − λ) · A + λ · I. From ½ up, a symmetric A is positive semi-definite.
        direction: `both` forgets directions; `forward` sends from source to target, `backward` the other way.
    """

    def __init__(
        self,
        normalization: Literal["symmetric", "row", "column", "none", "auto"] = "auto",
        self_loops: bool = True,
        laziness: float = 0.0,
        direction: Literal["both", "forward", "backward"] = "both",
    ) -> None:
        self.automatic = normalization == "auto"
        normalization = "symmetric" if normalization == "auto" else normalization
        require(normalization in _DEGREE_POWERS, f"normalization must be auto or one of {', '.join(_DEGREE_POWERS)}.")
        require(direction in ("both", "forward", "backward"), "direction must be both, forward or backward.")
        require(0 <= laziness <= 1, f"laziness must lie between 0 and 1, not {laziness}.")
        self.normalization, self.self_loops = normalization, self_loops
        self.laziness, self.direction = laziness, direction

    @property
    def symmetric(self) -> bool:
        return self.direction == "both" and self.normalization in ("symmetric", "none")

    @property
    def reads(self) -> frozenset[str]:
        """`directions`, if A depends on them."""
        return frozenset() if self.direction == "both" else frozenset({"directions"})

    def degrees(self, edges: Edges) -> np.ndarray:
        """The row sums of W, with the self-loops: [n]."""
        links = self.links(edges)
        return self.self_loops + (links.sum(1) if edges.weighted else np.diff(links.indptr))

    def links(self, edges: Edges) -> csr_array:
        """W as [n, n]. Row i lists the nodes that i hears from."""
        return edges.undirected if self.direction == "both" else edges.directed(self.direction == "backward")

    def scales(self, edges: Edges, dtype: type[np.floating]) -> tuple[np.ndarray, np.ndarray]:
        """What the rows [n] and the columns [n] of W, with its self-loops, are multiplied by."""
        row_sums = self.degrees(edges)
        column_sums = row_sums if self.direction == "both" else self.self_loops + self.links(edges).sum(0)
        row_power, column_power = _DEGREE_POWERS[self.normalization]
        row_scales = (1 - self.laziness) * _inverse_power(row_sums, row_power, dtype)
        return row_scales, _inverse_power(column_sums, column_power, dtype)

    def matrix(self, edges: Edges, dtype: type[np.floating] = np.float64, rows: slice | None = None) -> csr_array:
        """A as [n, n], or a range of its rows, in O(edges). A node without neighbours has a zero row."""
        links, rows = self.links(edges), rows or slice(0, edges.num_nodes)
        row_scales, column_scales = self.scales(edges, dtype)
        identity = eye_array(rows.stop - rows.start, edges.num_nodes, k=rows.start, format="csr", dtype=bool)
        weights = links if identity.shape == links.shape else links[rows]
        weights = weights + identity if self.self_loops else weights
        values, row_scales = looked_up(column_scales, weights.indices), row_scales[rows]
        for start in range(0, len(row_scales), SCALED_ROWS):
            offsets = weights.indptr[start : start + SCALED_ROWS + 1]
            values[offsets[0] : offsets[-1]] *= np.repeat(row_scales[start : start + SCALED_ROWS], np.diff(offsets))
        if weights.dtype != bool:
            values *= weights.data
        matrix = csr_array((values, weights.indices, weights.indptr), weights.shape)
        return matrix + identity.astype(dtype) * self.laziness if self.laziness else matrix


_DEGREE_POWERS = {"symmetric": (0.5, 0.5), "row": (1.0, 0.0), "column": (0.0, 1.0), "none": (0.0, 0.0)}


def _inverse_power(degrees: np.ndarray, power: float, dtype: type[np.floating]) -> np.ndarray:
    return (np.where(degrees > 0, degrees, 1.0) ** -power).astype(dtype)
