"""The paths of one and two hops from node 0 of a small graph."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from lightning_gdyn.graph import Edges


class Route(NamedTuple):
    """k paths of one length along one relation.

    Attributes:
        relation: Its name, which is blank for edges of any type.
        verb: For one hop, what the node does to the others, with a place for the relation.
        between: The node that each path goes through, which is 0 for one hop, [k].
        ends: The node that it leads to, [k].
        chances: That a random walk takes it, [k].
    """

    relation: str
    verb: str | None
    between: np.ndarray
    ends: np.ndarray
    chances: np.ndarray

    def at(self, paths: np.ndarray | slice) -> Route:
        return self._replace(between=self.between[paths], ends=self.ends[paths], chances=self.chances[paths])


def routes(edges: Edges, directed: bool, is_other_kind: np.ndarray) -> Iterator[Route]:
    """Each node within two hops is on one route, by its likeliest path. The likeliest paths come first.

    A path through a node of another kind goes before all others, so that those who share a device are named together.
    """
    found = [each._replace(chances=each.chances + is_other_kind[each.between]) for each in _all_routes(edges, directed)]
    starts = np.cumsum([0, *(len(each.ends) for each in found)])
    ends, chances = np.concatenate([each.ends for each in found]), np.concatenate([each.chances for each in found])
    order = np.argsort(-chances, kind="stable")
    order = order[~pd.Index(ends[order]).duplicated() & (ends[order] != 0)]
    places = np.searchsorted(starts, order, "right") - 1
    for place in np.unique(places):
        yield found[place].at(order[places == place] - starts[place])


def _all_routes(edges: Edges, directed: bool) -> Iterator[Route]:
    for name, each in (edges.types or {"": edges}).items():
        yield _one_hop(name, "links{} to", each.outgoing if directed else each.undirected)
        if directed:
            yield _one_hop(name, "is linked{} from", each.incoming)
        yield _two_hops(name, each.undirected)
    if edges.types:  # A path that mixes relations counts only where there is no other.
        mixed = _two_hops("", edges.undirected)
        yield mixed._replace(chances=mixed.chances - 2)


def _one_hop(relation: str, verb: str, links: csr_array) -> Route:
    row = links[[0]]
    return Route(relation, verb, 0 * row.indices, row.indices, row.data / row.data.sum())


def _two_hops(relation: str, links: csr_array) -> Route:
    first = _one_hop(relation, "", links)
    second = links[first.ends].astype(float).tocoo()
    chances = (first.chances / second.sum(1))[second.row] * second.data
    return Route(relation, None, first.ends[second.row], second.col, chances)
