"""The web-page and actor graphs, with the ten splits of Pei et al. (2020)."""

import io
from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from lightning_gdyn.graph import Edges
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.sources.benchmark import Benchmark, arrays, parse
from lightning_gdyn.sources.source import Source, class_names
from lightning_gdyn.sources.splits import Split

NUM_SPLITS = 10


class _GeomGCN(Benchmark):
    url = "https://raw.githubusercontent.com/graphdml-uiuc-jlu/geom-gcn/master"

    @property
    def stem(self) -> str:
        return self.name

    @abstractmethod
    def features_from(self, cells: np.ndarray) -> HostFeatures:
        """The features, from each node's comma-separated cell."""

    def read(self) -> Source:
        masks = []
        for index in range(NUM_SPLITS):
            name = f"{self.stem}_split_0.6_0.2_{index}.npz"
            masks.append(
                arrays(self.raw_file(name, f"{self.url}/splits/{name}"), "train_mask", "val_mask", "test_mask")
            )
        num_nodes = len(masks[0][0])

        def read_nodes(path: Path) -> tuple[np.ndarray, np.ndarray]:
            rows = _table(path, object).reshape(num_nodes, 3)
            rows = rows[rows[:, 0].astype(np.int64).argsort()]
            return rows[:, 1], rows[:, 2].astype(np.int64)

        cells, labels = parse(self._text_file("out1_node_feature_label.txt"), read_nodes)
        pairs = parse(self._text_file("out1_graph_edges.txt"), lambda path: _table(path, np.int64))
        splits = [Split.of(num_nodes, *(mask.astype(bool) for mask in parts)) for parts in masks]
        edges = Edges.from_pairs(pairs.T, num_nodes)
        return Source(edges, labels, lambda: self.features_from(cells), splits, columns=class_names(labels))

    def _text_file(self, name: str) -> Path:
        return self.raw_file(name, f"{self.url}/new_data/{self.stem}/{name}")


class WebKB(_GeomGCN):
    """Texas, Cornell and Wisconsin: university web pages, with directed links."""

    names = ("texas", "cornell", "wisconsin")

    def features_from(self, cells: np.ndarray) -> HostFeatures:
        return np.loadtxt(list(cells), np.float32, delimiter=",")


class Actor(_GeomGCN):
    """Actors who share a Wikipedia page (Tang et al. 2009).

    Args:
        name: There is only one.
    """

    names = ("Actor",)
    stem = "film"

    def __init__(self, name: str = "Actor", **kwargs: Any) -> None:
        super().__init__(name, **kwargs)

    def is_in(self, folder: Path) -> bool:
        """PyG gives this data set no folder of its own, so it is known by its files."""
        return any(folder.glob("raw/film_split_*")) or super().is_in(folder)

    def features_from(self, cells: np.ndarray) -> HostFeatures:
        nodes, words = np.array([(node, int(word)) for node, cell in enumerate(cells) for word in cell.split(",")]).T
        return csr_array((np.ones(len(nodes), bool), (nodes, words)))


def _table(path: Path, dtype: Any) -> np.ndarray:
    text = path.read_text()
    if not text.endswith("\n"):
        raise EOFError("it ends in the middle of a line")
    return np.loadtxt(io.StringIO(text), dtype, delimiter="\t", skiprows=1, ndmin=2)
