"""What all features of nodes are."""

import weakref

from lightning_gdyn.graph import Graph, View
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.settings import Configurable, cache_key


class NodeFeatures(Configurable):
    """What a feature kernel sees of each node: here, its features as they are given."""

    reads = frozenset({"features"})
    """Which of `features`, `labels` and `directions` the result depends on."""

    def of(self, graph: Graph, fitted: Graph) -> HostFeatures:
        """Features [n, d] for the nodes of `graph`. Any statistic must come from `fitted`, the training graph."""
        return graph.host_features()

    def on(self, graph: Graph, train: View) -> Graph:
        """`graph` with these features, and a cache for what is made of them. Features that use labels override this."""

        def derive() -> Graph:
            return graph.with_features(self.of(graph, train.graph))

        return graph.cache.get("kernel features", derive, (cache_key(self), weakref.ref(train.graph)))
