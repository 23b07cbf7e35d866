"""The normalised adjacency A."""

from typing import Literal

import numpy as np
from scipy.sparse import csr_array, diags_array

from lightning_gdyn.errors import require
from lightning_gdyn.graph.edges import Edges
from lightning_gdyn.settings import Configurable


class Adjacency(Configurable):
    """How edges W become the matrix A that one hop multiplies by. By default A = D^-½ · (W + I) · D^-½.

    Args:
        normalization: `symmetric` is D^-½ · W · D^-½, `row` is D⁻¹ · W (the mean over neighbours), `column` is
            W · D⁻¹, and `none` leaves the weights alone.
        self_loops: Whether each node gets a loop of weight 1 first.
        laziness: λ in (1 − λ) · A + λ · I. From ½ up, a symmetric A is positive semi-definite.
        direction: `both` forgets directions; `forward` sends from source to target, `backward` the other way.
    """

    def __init__(
        self,
        normalization: Literal["symmetric", "row", "column", "none"] = "symmetric",
        self_loops: bool = True,
        laziness: float = 0.0,
        direction: Literal["both", "forward", "backward"] = "both",
    ) -> None:
        require(normalization in _DEGREE_POWERS, f"normalization must be one of {', '.join(_DEGREE_POWERS)}.")
        require(direction in ("both", "forward", "backward"), "direction must be both, forward or backward.")
        require(0 <= laziness <= 1, f"laziness must lie between 0 and 1, not {laziness}.")
        self.normalization, self.self_loops = normalization, self_loops
        self.laziness, self.direction = laziness, direction

    @property
    def symmetric(self) -> bool:
        return self.direction == "both" and self.normalization in ("symmetric", "none")

    def matrix(self, edges: Edges, dtype: type[np.floating] = np.float64) -> csr_array:
        """A as [n, n], in O(edges). A node without neighbours has a zero row."""
        weights = edges.undirected if self.direction == "both" else edges.incoming
        if self.direction == "backward":
            weights = weights.T.tocsr()
        loops = diags_array(np.full(edges.num_nodes, self.self_loops), format="csr", dtype=weights.dtype)
        weights = weights + loops
        row_power, column_power = _DEGREE_POWERS[self.normalization]
        row_sums = np.diff(weights.indptr) if weights.dtype == bool else weights.sum(1)
        column_sums = row_sums if self.direction == "both" else weights.sum(0)
        values = np.repeat((1 - self.laziness) * _inverse_power(row_sums, row_power, dtype), np.diff(weights.indptr))
        values *= _inverse_power(column_sums, column_power, dtype)[weights.indices]
        values *= weights.data
        matrix = csr_array((values, weights.indices, weights.indptr), weights.shape)
        if self.laziness:
            matrix = matrix + diags_array(np.full(edges.num_nodes, self.laziness, dtype), format="csr")
        return matrix


_DEGREE_POWERS = {"symmetric": (0.5, 0.5), "row": (1.0, 0.0), "column": (0.0, 1.0), "none": (0.0, 0.0)}


def _inverse_power(degrees: np.ndarray, power: float, dtype: type[np.floating]) -> np.ndarray:
    return (np.where(degrees > 0, degrees, 1.0) ** -power).astype(dtype)
