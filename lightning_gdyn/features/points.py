"""Feature vectors in a form whose inner products neither overflow nor cancel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from lightning_gdyn.graph import Placement
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.runtime.memory import empty

SAMPLE = 2048
# In typical lengths. Squares of this, summed over any number of columns, are finite in float32.
FARTHEST = 1e12
# Sparse features with more non-zeros than this multiply faster as dense ones.
DENSE_FROM = 0.15


@dataclass(frozen=True)
class Frame:
    """An origin [d] and a unit of length, from a fixed sample of nodes. Both are medians, safe from outliers."""

    origin: np.ndarray | None
    unit: float

    @classmethod
    def of_lengths(cls, features: HostFeatures) -> Frame:
        """The unit is the typical ‖x‖."""
        return cls(None, _typical_length(_samples(features)[0]))

    @classmethod
    def of_distances(cls, features: HostFeatures) -> Frame:
        """The unit is the typical ‖x − x′‖. Dense features are centred, so that an offset costs no precision."""
        one, other = _samples(features)
        return cls(None if isinstance(one, csr_array) else np.median(one, 0), _typical_length(one - other))

    def __call__(self, features: HostFeatures, dtype: type[np.floating]) -> HostFeatures:
        if isinstance(features, csr_array):
            scaled = csr_array((self(features.data, dtype), features.indices, features.indptr), features.shape)
            return scaled.toarray() if scaled.nnz > DENSE_FROM * np.prod(scaled.shape) else scaled
        moved = np.subtract(features, 0 if self.origin is None else self.origin, dtype=np.float64)
        bound = FARTHEST * self.unit
        return (moved.clip(-bound, bound, out=moved) / self.unit).astype(dtype, copy=False)


class Points:
    """Feature vectors [u, d], of which nodes with equal features share one.

    Attributes:
        of_nodes: Each node's point, [n].
    """

    def __init__(self, vectors: HostFeatures, placement: Placement, of_nodes: np.ndarray | None = None) -> None:
        self.vectors, self.placement = vectors, placement
        self.of_nodes = np.arange(len(self)) if of_nodes is None else of_nodes

    @classmethod
    def distinct(cls, features: HostFeatures, placement: Placement) -> Points:
        """Sparse features are seldom repeated, and are not searched."""
        if isinstance(features, csr_array) or not features.size:
            return cls(features, placement)
        rows = np.ascontiguousarray(features).view(f"V{features.shape[1] * features.itemsize}")[:, 0]
        _, first, of_nodes = np.unique(rows, return_index=True, return_inverse=True)
        return cls(features[first], placement, of_nodes)

    def __len__(self) -> int:
        return self.vectors.shape[0]

    def __getitem__(self, points: np.ndarray) -> Points:
        return Points(self.vectors[points], self.placement)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many nodes each point stands for, [u]."""
        return np.bincount(self.of_nodes, minlength=len(self)).astype(np.float64)

    @cached_property
    def squares(self) -> Tensor:
        """‖x‖², [u]."""
        return self.placement.tensor((self.vectors * self.vectors).sum(1, dtype=np.float64))

    def products(self, rows: slice, other: Points, columns: slice) -> Tensor:
        """x · x′ for some of these points and some of `other`, as a new tensor [rows, columns]."""
        if isinstance(other.vectors, csr_array):
            return self.placement.sparse(other.vectors[columns]).multiply(self._dense(rows).T).T
        left, right = self._dense(rows), other._dense(columns)
        return torch.mm(left, right.T, out=empty((len(left), len(right)), left))

    def _dense(self, rows: slice) -> Tensor:
        if isinstance(self.vectors, csr_array):
            return self.placement.tensor(self.vectors[rows].toarray(order="F"))
        return self._on_device[rows]

    @cached_property
    def _on_device(self) -> Tensor:
        return self.placement.tensor(self.vectors)


def lengths(features: HostFeatures) -> np.ndarray:
    """‖x‖ for each row, in float64."""
    features = features.astype(np.float64)
    largest = float(np.abs(features.data if isinstance(features, csr_array) else features).max(initial=0)) or 1.0
    features = features / largest
    return largest * np.sqrt((features * features).sum(1))


def unit_rows(features: HostFeatures) -> HostFeatures:
    """Each row divided by its length, in float64. A zero row stays zero."""
    norms = lengths(features)
    return diags_array(1 / np.where(norms > 0, norms, 1), format="csr") @ features


def leading_directions(features: HostFeatures, count: int) -> np.ndarray:
    """Up to `count` right singular vectors, as [d, count]."""
    from sklearn.utils.extmath import randomized_svd  # Slow to import, and seldom needed.

    return randomized_svd(features, min(count, *features.shape), n_iter=2, random_state=0)[2].T


def _samples(features: HostFeatures) -> list[HostFeatures]:
    nodes = np.random.default_rng(0).integers(features.shape[0], size=(2, SAMPLE))
    return [features[part].astype(np.float64) for part in nodes]


def _typical_length(vectors: HostFeatures) -> float:
    norms = lengths(vectors)
    return float(np.median(norms[norms > 0])) if norms.any() else 1.0
