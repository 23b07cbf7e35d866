"""A node's own columns, in forms that do not depend on their units or their order."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import normalize

from lightning_gdyn.estimators.blend.scope import Scope
from lightning_gdyn.estimators.blend.whole_graph import WholeGraph
from lightning_gdyn.graph import Graph, SparseMatrix
from lightning_gdyn.sources import FeatureBlock

# Constants are learned from at most this many nodes.
SAMPLE = 20_000
QUANTILES = 1024
# Up to this many columns of unknown meaning are taken as separate numbers, and more as one vector or text.
MAX_SEPARATE = 64
MAX_LEVELS = 32
# Columns of unknown meaning are words if none is negative and fewer than this share of their values is set.
WORDS_DENSITY = 0.5
OVERSAMPLING, POWER_ITERATIONS = 16, 2
FARTHEST = 6.0  # Standardised values are cut off here.


def column_groups(graph: Graph, blocks: Sequence[FeatureBlock], most_numbers: int) -> dict[str, Tensor]:
    """The columns of each kind: `number`, `category`, `text`, `vector`, and `words` for counts that lack a weighting.

    More than `most_numbers` numbers also count as a vector, whose leading directions take hops in their stead.
    More than four times as many count only as that.
    """
    if not graph.has_features or not graph.host_features().shape[1]:
        return {}
    features = graph.host_features()
    everything, groups = np.arange(features.shape[1]), dict[str, np.ndarray]()
    if not blocks:
        values = features.data if isinstance(features, csr_array) else features
        words = values.min(initial=0) >= 0 and np.count_nonzero(values) < WORDS_DENSITY * np.prod(features.shape)
        groups["number" if len(everything) <= MAX_SEPARATE else "words" if words else "vector"] = everything
    for block in blocks:
        groups[block.kind] = np.concatenate([groups.get(block.kind, everything[:0]), everything[block.columns]])
    if len(groups.get("number", ())) > most_numbers:
        groups["many numbers"] = groups["number"] if len(groups["number"]) <= 4 * most_numbers else groups.pop("number")
    return {kind: torch.from_numpy(columns) for kind, columns in groups.items() if len(columns)}


def standardized(scope: Scope, name: str, x: Tensor, least_scale: float = 0.01) -> Tensor:
    """Columns [size, d] with the mean 0 and variance 1 on the fitted graph, unless they hardly vary there."""

    def learn() -> Tensor:
        scale, mean = torch.std_mean(x[_sample(scope)].double(), 0, correction=0)
        return torch.stack([mean, scale.clamp(min=least_scale)]).to(x.dtype)

    mean, scale = scope.constant(f"moments of {name}", learn)
    return (x - mean).div_(scale).clamp_(-FARTHEST, FARTHEST)


def normal_scores(scope: Scope) -> Tensor:
    """The numbers [size, d], each replaced by the Gaussian quantile of its rank and then standardised."""
    numbers = _dense(scope, "number").T.contiguous()

    def learn() -> Tensor:
        ordered = numbers[:, _sample(scope)].sort().values
        return ordered[:, torch.linspace(0, ordered.shape[1] - 1, QUANTILES).round().long()].contiguous()

    quantiles = scope.constant("quantiles", learn)
    ranks = torch.searchsorted(quantiles, numbers, out_int32=True)
    ranks += torch.searchsorted(quantiles, numbers, out_int32=True, right=True)
    scores = torch.special.ndtri((ranks.T.to(numbers.dtype) + 0.5) / (2 * QUANTILES + 1))
    scores = standardized(scope, "numbers", scores, least_scale=0.3)
    return scores[:, scope.constant("order of numbers", lambda: _signatures(scope, scores).argsort())]


def values(scope: Scope, kind: str = "number") -> Tensor:
    """The columns of one kind, standardised: [size, d]."""
    return standardized(scope, f"{kind} values", _dense(scope, kind), least_scale=1e-30)


def levels(scope: Scope) -> Tensor:
    """Indicators of the most common categories: [size, at most `MAX_LEVELS`]."""
    indicators = csr_array(_host(scope, "category") > 0, dtype=np.float32)

    def commonest() -> Tensor:
        signatures = cast(WholeGraph, scope).random(1)[:, 0].cpu().numpy() @ indicators
        return torch.from_numpy(np.lexsort((signatures, -indicators.sum(0)))[:MAX_LEVELS])

    return scope.placement.tensor(indicators[:, scope.constant("levels", commonest).cpu().numpy()].toarray())


def bag(scope: Scope, kind: str) -> csr_array:
    """Words or categories as sparse rows of length 1. Raw counts of words are weighted by their rarity first."""

    def build() -> csr_array:
        rows = csr_array(_host(scope, kind) > 0 if kind == "category" else _host(scope, kind), dtype=np.float64)
        if kind == "words":

            def learn() -> Tensor:
                counts = np.bincount(rows.indices, minlength=rows.shape[1])
                return scope.placement.tensor(1 + np.log((1 + scope.size) / (1 + counts)))

            rarity = scope.constant("rarity", learn)
            rows = csr_array((rows.data * rarity.cpu().numpy()[rows.indices], rows.indices, rows.indptr), rows.shape)
        lengths = np.repeat(np.sqrt(rows.multiply(rows).sum(1)).clip(min=1e-300), np.diff(rows.indptr))
        return csr_array(((rows.data / lengths).astype(np.float32), rows.indices, rows.indptr), rows.shape)

    return scope.kept(("bag", kind), build)


def directions(scope: Scope, kind: str) -> Tensor:
    """A wide group of columns along its leading singular directions, centred, in rows of length 1: [size, r]."""
    rows: Tensor | SparseMatrix
    dense = kind in ("vector", "many numbers")
    rows = values(scope, kind) if dense else scope.placement.sparse(bag(scope, kind))

    def learn() -> Tensor:
        nodes = _sample(scope)
        sample = rows[nodes] if isinstance(rows, Tensor) else scope.placement.sparse(rows.host[nodes])
        generator = torch.Generator().manual_seed(cast(WholeGraph, scope).seed)
        width = scope.memory.directions
        images = scope.placement.tensor(torch.randn(len(nodes), width + OVERSAMPLING, generator=generator))
        for _ in range(POWER_ITERATIONS + 1):
            basis = orthonormal(sample.T @ images)
            images = sample @ basis
        return basis @ principal_axes(images.T @ images, images)[:, :width]

    projected = rows @ scope.constant(f"directions of {kind}", learn)
    return normalize(projected - scope.constant(f"centre of {kind}", lambda: projected.mean(0)), eps=1e-4)


def orthonormal(x: Tensor) -> Tensor:
    """An orthonormal basis [n, r] of the columns of `x`, without directions that are only rounding."""
    variances, axes = torch.linalg.eigh((x.T @ x).double())
    kept = variances > 1e-6 * variances.max() if len(variances) else slice(None)
    return x @ (axes[:, kept] * variances[kept].rsqrt()).to(x.dtype) if x.any() else x[:, :1]


def principal_axes(matrix: Tensor, x: Tensor) -> Tensor:
    """The eigenvectors of a symmetric `matrix`, largest first, each signed so that `x` is skewed to the right on it."""
    axes = torch.linalg.eigh(matrix.double()).eigenvectors.flip(1).to(x.dtype)
    return axes * torch.where((x @ axes).pow_(3).sum(0) < 0, -1, 1)


def _sample(scope: Scope) -> np.ndarray:
    return cast(WholeGraph, scope).order[:SAMPLE]


def _signatures(scope: Scope, x: Tensor) -> Tensor:
    return cast(WholeGraph, scope).random(1)[:, 0] @ x


def _host(scope: Scope, kind: str) -> np.ndarray | csr_array:
    assert scope.features is not None
    columns = scope.memory.groups[kind].cpu().numpy()
    if len(columns) == scope.features.shape[1]:
        return scope.features
    adjacent = columns[-1] - columns[0] + 1 == len(columns)
    return scope.features[:, slice(columns[0], columns[-1] + 1) if adjacent else columns]


def _dense(scope: Scope, kind: str) -> Tensor:
    host = _host(scope, kind)
    host = host.toarray() if isinstance(host, csr_array) else host
    # A large offset, as timestamps have, is removed before float32 can round the differences away.
    origin = scope.constant(f"origin of {kind}", lambda: scope.placement.tensor(np.median(host[_sample(scope)], 0)))
    return scope.placement.tensor(host - origin.cpu().numpy())
