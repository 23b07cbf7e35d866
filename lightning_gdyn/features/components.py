"""Wide columns: words and categories as sparse rows, and any of them as their principal components."""

import math

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import normalize

from lightning_gdyn.features.columns import Standardized
from lightning_gdyn.features.descriptor import OWN_COLUMNS, TEXT, Descriptor, sample
from lightning_gdyn.features.kinds import MOST_COMPONENTS, SPARSE_KINDS, Kind, columns_by_kind, columns_of
from lightning_gdyn.graph import KnownNodes, Nodes, NodeView, SparseMatrix

OVERSAMPLING, POWER_ITERATIONS = 16, 2


class Bag(Descriptor):
    """The words or categories of one `kind` in rows of length 1, which kernels take as a sparse matrix.

    Raw counts of words are weighted by their rarity first.
    """

    has_unit_rows = True

    def __init__(self, kind: Kind = "text") -> None:
        self.kind, self.source = kind, TEXT if kind in ("text", "words") else OWN_COLUMNS

    def width(self, nodes: KnownNodes) -> int:
        """The mean number of values that a node has."""
        return 1 + nodes.features.size * len(columns_by_kind(nodes)[self.kind]) // math.prod(nodes.features.shape)

    def column_sources(self, nodes: Nodes) -> list[str]:
        return [self.source] * len(columns_by_kind(nodes)[self.kind])

    def compute(self, nodes: Nodes) -> Tensor:
        return nodes.placement.tensor(self._on_host(nodes).toarray())

    def _on_device(self, view: NodeView) -> SparseMatrix:
        return view.nodes.placement.sparse(self._on_host(view.nodes)[view.chosen])

    def _on_host(self, nodes: Nodes) -> csr_array:
        def build() -> csr_array:
            own = columns_of(nodes, self.kind)
            rows = csr_array(own > 0 if self.kind == "category" else own, dtype=np.float64)
            if self.kind == "words":
                rarity = nodes.statistic((self, "rarity"), lambda _: nodes.placement.tensor(_rarity(rows)))
                rows = csr_array(
                    (rows.data * rarity.numpy(force=True)[rows.indices], rows.indices, rows.indptr), rows.shape
                )
            lengths = np.repeat(np.sqrt(rows.multiply(rows).sum(1)).clip(min=1e-300), np.diff(rows.indptr))
            return csr_array(((rows.data / lengths).astype(np.float32), rows.indices, rows.indptr), rows.shape)

        return nodes.kept((self, "sparse"), build)


class Components(Descriptor):
    """The columns of one `kind` along their `count` leading singular directions, centred, in rows of length 1.

    The directions come from a randomised SVD of a sample of the nodes. It costs O(values · count).
    """

    has_unit_rows = True

    def __init__(self, kind: Kind = "text", count: int = MOST_COMPONENTS) -> None:
        self.kind, self.count = kind, count
        self.columns = Bag(kind) if kind in SPARSE_KINDS else Standardized(kind)
        self.source = self.columns.source

    def width(self, nodes: KnownNodes) -> int:
        return self.count

    def compute(self, nodes: Nodes) -> Tensor:
        bag = isinstance(self.columns, Bag)
        rows = self.columns._on_device(nodes.view()) if bag else self.columns.compute(nodes)

        def directions(known: KnownNodes) -> Tensor:
            chosen = sample(known)
            some = rows[chosen.index] if isinstance(rows, Tensor) else self.columns._on_device(chosen)
            generator = torch.Generator().manual_seed(known.seed)
            images = nodes.placement.tensor(torch.randn(len(chosen), self.count + OVERSAMPLING, generator=generator))
            for _ in range(POWER_ITERATIONS + 1):
                basis = orthonormal(some.T @ images)
                images = some @ basis
            return basis @ principal_axes(images.T @ images, images)[:, : self.count]

        projected = rows @ nodes.statistic((self, "directions"), directions)
        return normalize(projected - nodes.statistic((self, "centre"), lambda _: projected.mean(0)), eps=1e-4)


def orthonormal(x: Tensor) -> Tensor:
    """An orthonormal basis [n, r] of the columns of `x`, without directions that are only rounding."""
    variances, axes = torch.linalg.eigh((x.T @ x).double().cpu())  # A GPU is slower at so small a matrix.
    if not (len(variances) and variances.max() > 0):
        return x[:, :1]
    kept = variances > 1e-6 * variances.max()
    return x @ (axes[:, kept] * variances[kept].rsqrt()).to(x)


def principal_axes(matrix: Tensor, x: Tensor) -> Tensor:
    """The eigenvectors of a symmetric `matrix`, largest first, each signed so that `x` is skewed to the right on it."""
    axes = torch.linalg.eigh(matrix.double().cpu()).eigenvectors.flip(1).to(x)
    return axes * torch.where((x @ axes).pow_(3).sum(0) < 0, -1, 1)


def _rarity(counts: csr_array) -> np.ndarray:
    """Each word's inverse document frequency."""
    return 1 + np.log((1 + counts.shape[0]) / (1 + np.bincount(counts.indices, minlength=counts.shape[1])))
