"""The heterophilous graphs of Platonov et al. (2023)."""

from lightning_gdyn.graph import Edges
from lightning_gdyn.sources.benchmark import Benchmark, arrays
from lightning_gdyn.sources.source import Source, class_names
from lightning_gdyn.sources.splits import Split


class Heterophilous(Benchmark):
    """roman-empire, amazon-ratings, minesweeper, tolokers and questions, each with ten public splits."""

    names = ("roman-empire", "amazon-ratings", "minesweeper", "tolokers", "questions")
    url = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data"

    def read(self) -> Source:
        path = self.raw_file(f"{self.name.replace('-', '_')}.npz")
        pairs, labels, *masks = arrays(path, "edges", "node_labels", "train_masks", "val_masks", "test_masks")
        edges = Edges.symmetric(Edges.from_pairs(pairs.T, len(labels)).undirected)
        splits = [Split.of(len(labels), *parts) for parts in zip(*masks, strict=True)]
        return Source(edges, labels, lambda: arrays(path, "node_features")[0], splits, columns=class_names(labels))
