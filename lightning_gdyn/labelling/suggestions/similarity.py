"""The kernel under which a label tells about other nodes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from lightning_gdyn.features import (
    Centrality,
    Components,
    Descriptor,
    Diffused,
    Joined,
    NeighborMeans,
    NormalScores,
    Position,
    Propagated,
)
from lightning_gdyn.features.descriptor import sample
from lightning_gdyn.features.kinds import WIDE_KINDS, columns_by_kind, component_count
from lightning_gdyn.graph import KnownNodes
from lightning_gdyn.graph.nodes import ALL_EDGES
from lightning_gdyn.kernels import Matern
from lightning_gdyn.propagation.marginal_likelihood import most_likely

# What a node's own columns and its centrality count in a distance, beside 1 for its position and its neighbours'.
OWN_SHARE = 0.5
# Those shares are worth so many labels. The labels' own shares are learned from at most so many.
PRIOR_LABELS, LIKELIHOOD_ROWS = 20, 384


class Similarity:
    """K = exp(−½ · Σₖ sₖ · ‖xₖ − xₖ′‖²) over descriptors xₖ of variance 1, in Nyström's form Φ · Φᵀ.

    The shares sₖ add up to 1. They start from a prior, and move towards those that make the labels most likely.

    Args:
        nodes: The graph's nodes.
        landmarks: The r nodes at which the form is exact.
        labelled: The nodes [m] that have labels, shuffled.
        targets: Their labels, [m, c].
    """

    def __init__(self, nodes: KnownNodes, landmarks: np.ndarray, labelled: np.ndarray, targets: Tensor) -> None:
        self.nodes, prior = nodes, _descriptors(nodes)
        self.scales = {each: each.rows(sample(nodes)).var(0).sum().clamp(min=1e-2).rsqrt() for each in prior}
        shares = normalize(nodes.placement.tensor(np.array([*prior.values()])), p=1, dim=0)
        if len(labelled):
            learned = self._likely_shares(labelled[:LIKELIHOOD_ROWS], targets[:LIKELIHOOD_ROWS])
            shares = normalize(PRIOR_LABELS * shares + len(labelled) * learned, p=1, dim=0)
        self.scales = {each: self.scales[each] * share.sqrt() for each, share in zip(prior, shares, strict=True)}
        self.landmarks = torch.cat(self._parts(landmarks), 1)
        values, vectors = torch.linalg.eigh(self._to_landmarks(landmarks))
        self.whitening = vectors * values.where(values > 1e-4, torch.inf).rsqrt()

    def features(self, rows: np.ndarray) -> Tensor:
        """Φ at some nodes, [rows, r], in float64. It costs O(r · (d + r)) a node."""
        return self._to_landmarks(rows) @ self.whitening

    def values(self, rows: np.ndarray, weights: Tensor) -> Tensor:
        """Φ · `weights` at any number of nodes, [rows, c]. It costs O(r · (d + c)) a node."""
        weights, runs = self.whitening @ weights, np.array_split(rows, 1 + len(rows) // 4096)
        return torch.cat([self._to_landmarks(run) @ weights for run in runs])

    def _parts(self, rows: np.ndarray) -> list[Tensor]:
        view = self.nodes.view(rows)
        return [each.rows(view) * scale for each, scale in self.scales.items()]

    def _to_landmarks(self, rows: np.ndarray) -> Tensor:
        return torch.cdist(torch.cat(self._parts(rows), 1).double(), self.landmarks.double()).square_().div_(-2).exp_()

    def _likely_shares(self, rows: np.ndarray, targets: Tensor) -> Tensor:
        """Each descriptor's share [k] of the labels' variance under a sum of kernels; zeros if no labels differ."""
        grams = torch.stack([Matern.among(part) for part in self._parts(rows)])
        centred = (targets - targets.mean(0)).to(grams)
        if not centred.any():
            return grams.new_zeros(len(grams))
        return normalize(most_likely(grams, centred / centred.square().mean().sqrt(), {}).shares, p=1, dim=0)


def _descriptors(nodes: KnownNodes) -> dict[Descriptor, float]:
    """Those that the data allows, with their prior shares."""
    kinds, width = columns_by_kind(nodes), component_count(nodes.size) // 2
    wide = [Components(kind, width) for kind in WIDE_KINDS if kind in kinds]
    numbers = [NormalScores()] * ("number" in kinds and "many numbers" not in kinds)
    shares: dict[Descriptor, float] = dict.fromkeys([*wide, *numbers], OWN_SHARE)
    if nodes.graph.edges.incoming.nnz:
        # A small graph has few communities, and the hops let the eigenvectors of tight ones count most.
        position = Propagated(Position(min(width, 4 + nodes.size // 16)))
        shares |= dict.fromkeys([position, *map(Diffused, wide), *map(NeighborMeans, numbers)], 1.0)
        variety = float(nodes.degrees(ALL_EDGES).log1p().var())  # Degrees that hardly vary do so by chance.
        shares[Joined([Centrality(), NeighborMeans(Centrality())])] = OWN_SHARE * min(1, variety)
    return shares
