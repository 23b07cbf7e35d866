"""The reasons around a node: the labels within two hops, and its links to other nodes."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from lightning_gdyn.labelling.assessment import in_class
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.labelling.reasons.reason import Reason, ReasonKind, Removal, figure
from lightning_gdyn.labelling.reasons.routes import Route, routes
from lightning_gdyn.labelling.reasons.surroundings import Surroundings
from lightning_gdyn.sources.labels import renumbered
from lightning_gdyn.tasks import Regression

NAMED_NODES = 5


class Neighbors:
    """Like nodes on one route are removed together, since any of them may do for all.

    Labels are hidden. Links to unlabelled nodes are cut. A node of another kind, such as a device, is swapped for a
    typical one, since the model may never have seen a node that has none.

    Args:
        model: The labelling.
        degrees: The number of each known node's neighbours, [n].
    """

    def __init__(self, model: Labelling, degrees: np.ndarray) -> None:
        self.model, self.task, self.degrees = model, model.task, degrees
        self._is_labelled = np.zeros(len(degrees), bool)
        self._is_labelled[np.intersect1d(model.given.nodes, model.train, assume_unique=True)] = True

    def reasons(self, around: Surroundings, column: int) -> Iterator[Reason]:
        """Those for the score of one class, label or quantity."""
        is_labelled, own = self._is_labelled[around.known_numbers] & around.is_known, np.zeros(1, int)
        if is_labelled[0]:
            sentence = f"is itself {self._label(self._labels(around, own), column)}"
            yield Reason("labels", "its own label", sentence, Removal(hidden=own))
        is_other_kind = around.kinds != around.kinds[0]
        for route in routes(around.edges, self.model.encoder.options.directed, is_other_kind):
            yield from self._of_labels(around, route.at(is_labelled[route.ends]), column)
            if route.verb:
                rest = route.at(~is_labelled[route.ends])
                yield from self._of_links(around, rest.at(~is_other_kind[rest.ends]), column)
                yield from self._of_other_kinds(around, rest.at(is_other_kind[rest.ends]))

    def _of_labels(self, around: Surroundings, route: Route, column: int) -> Iterator[Reason]:
        labels, about = self._labels(around, route.ends), f"labels {'one hop' if route.verb else 'two hops'} away"
        for chosen in _groups(self._agree(labels, column)):
            some = route.at(chosen)
            trait = self._label(labels[chosen], column)
            yield self._reason("labels", about, around, some, trait, Removal(hidden=some.ends))

    def _of_links(self, around: Surroundings, route: Route, column: int) -> Iterator[Reason]:
        found = self.model.calibration(self.model.scores.at(around.known_numbers[route.ends]))
        agree = self._agree(found.labels, column) & around.is_known[route.ends]
        guess = "high" if isinstance(self.task, Regression) else repr(self.task.columns[column])
        for chosen in _groups(agree):
            trait = f"unlabelled and predicted {guess}" if agree[chosen].all() else "unlabelled"
            some = route.at(chosen)
            yield self._reason("links", "links to unlabelled nodes", around, some, trait, Removal(cut=some.ends))

    def _of_other_kinds(self, around: Surroundings, route: Route) -> Iterator[Reason]:
        for chosen in _groups(around.kinds[route.ends]):
            some = route.at(chosen)
            kind, count = around.kinds[some.ends[0]], len(some.ends)
            if len(others := self._by_size.get(kind, route.ends[:0])):
                typical = others.take(np.arange(count) + (len(others) - count) // 2, mode="wrap")
                size = np.diff(around.edges.undirected.indptr)[some.ends].mean()
                trait = f"with {figure(size)} link{'' if size == 1 else 's'}{' on average' * (count > 1)}"
                trait += f" (typically {self.degrees[others[len(others) // 2]]:,})"
                removal = Removal(cut=some.ends, stand_ins=typical)
                yield self._reason("links", f"its {self._kind_names[kind]}", around, some, trait, removal)

    def _reason(
        self, kind: ReasonKind, about: str, around: Surroundings, route: Route, trait: str, removal: Removal
    ) -> Reason:
        names, by = around.ids[route.ends].tolist(), f" by {route.relation}" if route.relation else ""
        first = route.ends[0] if route.verb else route.between[0]
        noun = "" if around.kinds[first] == around.kinds[0] else self._kind_names[around.kinds[first]]
        if route.verb:
            way = f"{route.verb.format(by)} {noun}{' ' * bool(noun)}{_some(names)}"
        elif (route.between == first).all():
            way = f"shares {noun or 'neighbour'} {around.ids[first]}{by * (not noun)} with {_some(names)}"
        else:
            paths = [f"{name} (through {each})" for name, each in zip(names, around.ids[route.between], strict=True)]
            way = f"shares {f'its {noun}' if noun else f'neighbours{by}'} with {_some(paths)}"
        return Reason(kind, about + by, f"{way}, {trait}", removal, names, route, trait)

    def _labels(self, around: Surroundings, nodes: np.ndarray) -> np.ndarray:
        given = self.model.given
        return renumbered(given.labels[np.searchsorted(given.nodes, around.numbers[nodes])], given.names, self.task)

    def _agree(self, labels: np.ndarray, column: int) -> np.ndarray:
        """A mask of the `labels` that are the one explained, or of the quantities above the mean."""
        task = self.task
        return labels[:, column] > task.mean[column] if isinstance(task, Regression) else in_class(labels, column)

    def _label(self, labels: np.ndarray, column: int) -> str:
        task = self.task
        if isinstance(task, Regression):
            mean = f"{figure(labels[:, column].mean())}{' on average' * (len(labels) > 1)}"
            return f"labelled {mean} (typically {figure(task.mean[column])})"
        if labels.ndim > 1:
            return f"{'' if labels[0, column] == 1 else 'not '}labelled {task.columns[column]!r}"
        counts = np.bincount(labels)
        commonest = task.columns[counts.argmax()]
        return f"labelled {commonest!r}" if counts.max() == len(labels) else f"with other labels, such as {commonest!r}"

    @cached_property
    def _by_size(self) -> dict[int, np.ndarray]:
        """The nodes of each kind by their degree, and then by their score. Those in the middle are typical."""
        assert self.model.kinds is not None
        order = np.lexsort((self.model.scores.values[:, -1], self.degrees))
        return {kind: order[self.model.kinds[order] == kind] for kind in np.unique(self.model.kinds)}

    @cached_property
    def _kind_names(self) -> dict[int, str]:
        """A kind is called after its first end of a table of edges."""
        tables = self.model.encoder.edge_tables[::-1]
        return {kind: end for each in tables for kind, end in zip(each.kinds, (each.source, each.target), strict=True)}


def _groups(keys: np.ndarray) -> list[np.ndarray]:
    return [keys == key for key in np.unique(keys)]


def _some(names: list[str]) -> str:
    shown = names if len(names) <= NAMED_NODES + 1 else [*names[:NAMED_NODES], f"{len(names) - NAMED_NODES:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
