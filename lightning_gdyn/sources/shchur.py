"""The co-purchase and co-author graphs of Shchur et al. (2018)."""

from pathlib import Path
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from lightning_gdyn.graph import Edges
from lightning_gdyn.sources.benchmark import Benchmark, arrays
from lightning_gdyn.sources.source import Source, class_names, row_normalized


class _Shchur(Benchmark):
    url = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz"
    files: ClassVar[dict[str, str]]
    normalize_rows: ClassVar[bool]

    def read(self) -> Source:
        path = self.raw_file(self.files[self.name])
        (labels,) = arrays(path, "labels")

        def features() -> csr_array:
            present = (_matrix(path, "attr") > 0).astype(np.float32)
            return row_normalized(present) if self.normalize_rows else present

        edges = Edges.from_pairs(_matrix(path, "adj").nonzero(), len(labels))
        return Source(edges, labels, features, columns=class_names(labels))


class Amazon(_Shchur):
    """Computers and Photo, with binary features. They have no public split."""

    files: ClassVar = {"Computers": "amazon_electronics_computers.npz", "Photo": "amazon_electronics_photo.npz"}
    names = tuple(files)
    normalize_rows = False


class Coauthor(_Shchur):
    """CS and Physics, with binary features divided by their row sum. They have no public split."""

    files: ClassVar = {"CS": "ms_academic_cs.npz", "Physics": "ms_academic_phy.npz"}
    names = tuple(files)
    normalize_rows = True


def _matrix(path: Path, prefix: str) -> csr_array:
    *parts, shape = arrays(path, *(f"{prefix}_{part}" for part in ("data", "indices", "indptr", "shape")))
    return csr_array(tuple(parts), tuple(shape))
