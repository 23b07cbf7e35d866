"""The low-rank form of a pairwise kernel."""

from collections.abc import Callable

import numpy as np
import torch

from lightning_gdyn.features.points import Points
from lightning_gdyn.graph.operators import Chain, Dense, Operator
from lightning_gdyn.kernels.tiled import Entries, TiledMatrix

CURE = "Lower --model.kernel.rank."
# The landmarks' eigendecomposition costs O(rank³), and 32 · rank² bytes.
MAX_RANK = 16384
EVERYTHING = slice(None)


class Nystrom:
    """K(X, X′) ≈ K(X, L) · K(L, L)⁺ · K(L, X′) = Z · sign(Λ) · Z′ᵀ, for K(L, L) = U · Λ · Uᵀ.

    Z = K(X, L) · U · |Λ|^-½ is formed once, in O(u · rank²). With every point as a landmark the result is exact.

    Args:
        points: X′. The landmarks L are those of a fixed random sample of nodes.
        rank: How many landmarks.
        entries: K between two sets of points.
    """

    def __init__(self, points: Points, rank: int, entries: Callable[[Points, Points], Entries]) -> None:
        self.points, self.entries = points, entries
        shares = points.counts / points.counts.sum()
        self.landmarks = points[np.random.default_rng(0).choice(len(points), min(rank, len(points)), False, shares)]
        among = entries(self.landmarks, self.landmarks)(EVERYTHING, EVERYTHING)
        eigenvalues, eigenvectors = torch.linalg.eigh(among.double())
        rounding = len(among) * torch.finfo(among.dtype).eps * among.abs().max()
        sound = eigenvalues.abs() > rounding
        self.whitening = (eigenvectors[:, sound] * eigenvalues[sound].abs().rsqrt()).to(among.dtype)
        self.signs = Dense(eigenvalues[sound].sign().to(among.dtype).diag())
        self.factor = self._factor(points)

    def matrix(self, rows: Points) -> Operator:
        """K(rows, X′)."""
        return Chain([self.factor.T, self.signs, self.factor if rows is self.points else self._factor(rows)])

    def _factor(self, points: Points) -> TiledMatrix:
        entries, shape = self.entries(points, self.landmarks), (len(points), self.whitening.shape[1])
        return TiledMatrix(
            lambda rows, _: entries(rows, EVERYTHING) @ self.whitening, shape, points.placement, cure=CURE
        )
