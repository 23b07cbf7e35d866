"""The stochastic block model of appendix D.2."""

from typing import Any

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Edges
from lightning_gdyn.sources.dataset import Dataset
from lightning_gdyn.sources.source import Source, class_names
from lightning_gdyn.sources.splits import Split, split_by_fraction

INFORMATIVE_FEATURES = 4


class SBM(Dataset):
    """A generated graph, from homophilic to heterophilic, in time linear in its edges.

    The defaults are the paper's: 5 blocks of 400 nodes, joined with probability 0.01 inside a block at homophily 1,
    and 0.0025 between blocks at homophily 0. Each `split` takes 5% of the nodes for training, 25% for validation
    and 50% for test.

    Args:
        homophily: The expected share of edges that lie inside a block.
        nodes: How many nodes.
        classes: How many blocks.
        degree: The mean degree.
        dimensions: How many features; four of them are informative.
        seed: Fixes the edges and features.
    """

    def __init__(
        self,
        homophily: float = 1.0,
        nodes: int = 2000,
        classes: int = 5,
        degree: float = 4.0,
        dimensions: int = 100,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(0 <= homophily <= 1, f"homophily must lie between 0 and 1, not {homophily}.")
        require(2 <= classes <= nodes, f"An SBM needs from 2 to {nodes} classes, not {classes}.")
        require(0 <= degree <= nodes / classes, f"degree must lie between 0 and the size of a block, not {degree}.")
        require(0 <= seed < 2**32, f"seed must lie between 0 and {2**32 - 1}, not {seed}.")
        self.homophily, self.num_nodes, self.classes, self.degree = homophily, nodes, classes, degree
        self.dimensions, self.seed = dimensions, seed

    def read(self) -> Source:
        rng = np.random.default_rng(self.seed)
        sizes = np.bincount(np.arange(self.num_nodes) % self.classes)
        starts, labels = sizes.cumsum() - sizes, np.repeat(np.arange(self.classes), sizes)
        source = rng.integers(self.num_nodes, size=rng.poisson(self.num_nodes * self.degree / 2))
        shift = rng.integers(1, self.classes, len(source)) * (rng.random(len(source)) >= self.homophily)
        block = (labels[source] + shift) % self.classes
        edges = Edges.from_pairs([source, starts[block] + rng.integers(sizes[block])], self.num_nodes)
        return Source(Edges.symmetric(edges.undirected), labels, self._features, columns=class_names(labels))

    def default_split(self, nodes: np.ndarray, rng: np.random.Generator) -> Split:
        split = split_by_fraction(nodes, 0.05, 0.25, rng)
        return split._replace(test=np.sort(rng.permutation(split.test)[: len(nodes) // 2]))

    def _features(self) -> np.ndarray:
        from sklearn.datasets import make_classification  # Slow to import, and RP does without.

        informative = max(INFORMATIVE_FEATURES, int(np.ceil(np.log2(self.classes))))
        require(self.dimensions >= informative, f"This SBM needs at least {informative} dimensions.")
        features, _ = make_classification(
            self.num_nodes,
            self.dimensions,
            n_informative=informative,
            n_redundant=0,
            n_classes=self.classes,
            n_clusters_per_class=1,
            flip_y=0,
            shuffle=False,  # Rows then come class by class, as the blocks do.
            random_state=self.seed,
        )
        return features.astype(np.float32)
