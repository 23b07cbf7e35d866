"""The citation graphs of Yang et al. (2016)."""

import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from lightning_gdyn.graph import Edges
from lightning_gdyn.sources.benchmark import Benchmark, parse
from lightning_gdyn.sources.source import Source, class_names, row_normalized
from lightning_gdyn.sources.splits import Split

VALIDATION_NODES = 500


class Planetoid(Benchmark):
    """Cora, CiteSeer and PubMed, with the public split. Features are divided by their row sum."""

    names = ("Cora", "CiteSeer", "PubMed")
    url = "https://github.com/kimiyoung/planetoid/raw/master/data"

    def read(self) -> Source:
        neighbours, known, test_labels = self._load("graph"), self._load("ally"), self._load("ty")
        test = parse(self._file("test.index"), lambda path: _numbers(path).reshape(len(test_labels)))
        num_nodes, num_train = len(neighbours), len(self._load("y"))
        # CiteSeer has 15 nodes in neither list. They keep no label and no features.
        listed = np.concatenate([np.arange(len(known)), test])
        labels = np.full(num_nodes, -1)
        labels[listed] = np.concatenate([known, test_labels]).argmax(1)
        pairs = np.array([(node, other) for node, others in neighbours.items() for other in others]).T

        def features() -> csr_array:
            rows = vstack([self._load("allx"), self._load("tx")]).tocoo()
            return row_normalized(csr_array((rows.data, (listed[rows.row], rows.col)), (num_nodes, rows.shape[1])))

        split = Split.of(num_nodes, np.arange(num_train), num_train + np.arange(VALIDATION_NODES), test)
        return Source(Edges.from_pairs(pairs, num_nodes), labels, features, [split], columns=class_names(labels))

    def _file(self, part: str) -> Path:
        return self.raw_file(f"ind.{self.name.lower()}.{part}")

    def _load(self, part: str) -> Any:
        def unpickle(path: Path) -> Any:
            # The files name modules that have long since moved.
            with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
                return _ArrayUnpickler(file, encoding="latin1").load()

        return parse(self._file(part), unpickle)


def _numbers(path: Path) -> np.ndarray:
    return np.array(path.read_text().split(), np.int64)


class _ArrayUnpickler(pickle.Unpickler):
    """The files are pickles from the web, so nothing but arrays and containers is built."""

    def find_class(self, module: str, name: str) -> Any:
        safe_modules = ("numpy", "scipy", "collections", "builtins", "__builtin__")
        safe_names = ("ndarray", "dtype", "_reconstruct", "csr_matrix", "defaultdict", "list")
        if module.partition(".")[0] not in safe_modules or name not in safe_names:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}")
        return super().find_class(module, name)
