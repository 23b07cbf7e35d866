"""A graph that is already in memory."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Edges
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.sources.dataset import Dataset
from lightning_gdyn.sources.labels import MAX_CLASSES
from lightning_gdyn.sources.source import Source
from lightning_gdyn.sources.splits import Split
from lightning_gdyn.sources.whole_numbers import meaning_of


class FromPyG(Dataset):
    """A PyG `Data`, from Python.

    Args:
        data: With `edge_index` and `y` (−1 for an unknown class, NaN for an unknown value), and optionally `x`,
            `edge_weight`, and `train_mask`, `val_mask` and `test_mask`, each [n] or [n, splits]. Without masks it is
            split at random. Without `y` a trained network can still predict on it. Whole numbers stored as
            floats are classes or a quantity according to their histogram and to how neighbours' labels compare.
    """

    def __init__(self, data: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(
            getattr(data, "edge_index", None) is not None, "The graph has no `edge_index`; pass a PyG Data with one."
        )
        self.data = data

    @property
    def title(self) -> str:
        return "graph"

    def read(self) -> Source:
        x, weights = getattr(self.data, "x", None), getattr(self.data, "edge_weight", None)
        labels = np.full(self.data.num_nodes, -1) if getattr(self.data, "y", None) is None else host_array(self.data.y)
        require(labels.ndim in (1, 2), f"`y` needs shape [nodes] or [nodes, columns], and has {list(labels.shape)}.")
        rows = len(labels) if x is None else x.shape[0]
        require(rows == len(labels), f"`x` has {rows} rows and `y` has {len(labels)}; give one of each per node.")
        labels = labels.astype(np.int64) if labels.dtype.kind in "bu" else labels
        edges = Edges.from_pairs(
            host_array(self.data.edge_index), len(labels), None if weights is None else host_array(weights)
        )
        splits = self._splits(len(labels))
        if labels.dtype.kind == "f" and labels.size == len(labels) and not self.requested_kind:
            labels = _classes_as_integers(labels, splits, edges)
        return Source(edges, labels, None if x is None else lambda: host_features(x), splits)

    def _splits(self, num_nodes: int) -> list[Split]:
        given = [getattr(self.data, f"{part}_mask", None) for part in Split._fields]
        if all(mask is None for mask in given):
            return []
        masks = [np.zeros(num_nodes, bool) if mask is None else host_array(mask) for mask in given]
        # Masks of 0s and 1s are masks whatever their type; anything else lists node numbers.
        masks = [mask.astype(bool) if len(mask) == num_nodes and mask.max() <= 1 else mask for mask in masks]
        count = max(mask.shape[1] if mask.ndim == 2 else 1 for mask in masks)
        return [
            Split.of(num_nodes, *(mask[:, index] if mask.ndim == 2 else mask for mask in masks))
            for index in range(count)
        ]


def _classes_as_integers(labels: np.ndarray, splits: list[Split], edges: Edges) -> np.ndarray:
    """Floats that are class numbers become integers, with −1 for unknown. Test labels have no say in it."""
    nodes = np.unique(np.concatenate([part for split in splits for part in split[:2]])) if splits else ()
    seen = np.where(np.isin(np.arange(len(labels)), nodes), labels.ravel(), np.nan) if len(nodes) else labels.ravel()
    values = np.unique(seen[~np.isnan(seen)])
    if not len(values) or (values != values.round()).any() or values[0] < -1 or values[-1] >= MAX_CLASSES:
        return labels
    known = np.where(seen >= 0, seen, np.nan)
    meaning = "unclear" if values.tolist() == [-1, 1] else meaning_of(known, edges.undirected)
    require(meaning != "unclear", "`y` holds whole numbers as floats, which may be classes or a quantity. Give `task`.")
    return np.nan_to_num(labels, nan=-1).astype(np.int64) if meaning == "classes" else labels


def host_array(values: Any) -> np.ndarray:
    tensor = torch.as_tensor(values)
    return (tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor).numpy(force=True)


def host_features(x: Tensor) -> HostFeatures:
    if getattr(x, "layout", torch.strided) == torch.strided:
        return host_array(x[:, None] if x.ndim == 1 else x)
    entries = x.to_sparse_coo().coalesce()
    return csr_array((host_array(entries.values()), tuple(host_array(entries.indices()))), tuple(x.shape))
