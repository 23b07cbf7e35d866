"""The short scripts that someone would write in place of `gdyn label`, as its peers."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer
from sknetwork.classification import DiffusionClassifier

from benchmarks.harness import Timing, clock

FOLDS, ITERATIONS = 3, (2, 5, 10, 20)


def read(edges: Path, nodes: Path) -> tuple[csr_matrix, pd.DataFrame]:
    table, pairs = pd.read_csv(nodes, engine="pyarrow"), pd.read_csv(edges, engine="pyarrow")
    ends = [pd.Index(table["id"]).get_indexer(pairs[end]) for end in ("source", "target")]
    links = csr_matrix((np.ones(len(pairs), bool), ends), (len(table), len(table)))
    return links + links.T, table


def reading(edges: Path, nodes: Path) -> Timing:
    """pandas and SciPy, with scikit-learn's tf-idf if there are titles. It checks nothing."""
    start = clock("cpu")
    table = read(edges, nodes)[1]
    if "title" in table:
        TfidfVectorizer(max_features=30_000, dtype=np.float32).fit_transform(table["title"])
    return Timing(clock("cpu") - start)


def diffusion(edges: Path, nodes: Path, out: Path) -> None:
    """scikit-network's diffusion, with its number of iterations chosen by cross-validation."""
    links, table = read(edges, nodes)
    labels, names = pd.factorize(table["label"])
    folds = np.where(labels >= 0, np.arange(len(labels)) // len(names) % FOLDS, -1)

    def accuracy(iterations: int, fold: int) -> float:
        found = DiffusionClassifier(iterations).fit_predict(links, np.where(folds == fold, -1, labels))
        return (found == labels)[folds == fold].mean()

    best = max(ITERATIONS, key=lambda iterations: sum(accuracy(iterations, fold) for fold in range(FOLDS)))
    found = DiffusionClassifier(best).fit_predict(links, labels)
    pd.DataFrame({"id": table["id"], "prediction": names[found]}).to_csv(out, index=False)
