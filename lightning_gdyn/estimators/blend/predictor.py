"""The part of a fitted blend that scores nodes. It needs neither the graph nor the tables that it was fitted on."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.blend.boosting import Boosting
from lightning_gdyn.estimators.blend.coding import Coding, Quantities
from lightning_gdyn.estimators.blend.kernel_sum import KernelSum
from lightning_gdyn.estimators.blend.listed import Listed
from lightning_gdyn.estimators.blend.member import Member
from lightning_gdyn.estimators.blend.new_nodes import NewNodes
from lightning_gdyn.estimators.blend.residuals import ResidualWalk, ResidualWords
from lightning_gdyn.estimators.blend.saving import unpacked
from lightning_gdyn.estimators.blend.scope import Memory, Scope
from lightning_gdyn.estimators.blend.stacking import Stack
from lightning_gdyn.estimators.blend.terms import Linear, Matern, Overlap, SharedWalks
from lightning_gdyn.estimators.blend.walks import LabelWalk
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.graph import Edges, Placement
from lightning_gdyn.graph.graph import HostFeatures


class NewScores(NamedTuple):
    """New nodes' scores [k, c] on the scale of the targets, and a mask [k] of those that nothing reaches."""

    scores: Tensor
    unreached: Tensor


@dataclass
class Predictor:
    """A blend's members that have any weight, fitted, with what the known nodes send to their neighbours.

    Attributes:
        members: The members.
        stack: Their weights.
        coding: How outputs become scores.
        memory: The constants and the stored states.
        connected: A mask [n] of the known nodes that have a path to a labelled node.
        columns: The number of feature columns that a node must have.
    """

    members: list[Member]
    stack: Stack
    coding: Coding
    memory: Memory
    connected: Tensor
    columns: int
    placement: Placement = field(default=Placement(), metadata={"saved": False})

    @classmethod
    def from_state(cls, state: State, placement: Placement = Placement()) -> "Predictor":
        """The predictor in the `state()` of a fitted blend."""
        predictor = unpacked(state["predictor"], SAVED_CLASSES, placement)
        predictor.placement = placement
        return predictor

    def scores(self, scope: Scope) -> Tensor:
        """The scores [size, c] of a scope's nodes, on the scale of the targets."""
        outputs = self.stack.bias.repeat(scope.size, 1)
        for number, member in enumerate(self.members):
            outputs += self.stack.part(number, member.scores(scope))
        return self.coding.decode(outputs)

    def predict_new(
        self,
        features: HostFeatures | None,
        pairs: ArrayLike,
        weights: ArrayLike | None = None,
        relations: ArrayLike | None = None,
        count: int | None = None,
    ) -> NewScores:
        """Score k unseen nodes from their own columns and their neighbours' stored states. Nothing is refitted.

        The cost follows the new nodes' edges, and not the size of the graph.

        Args:
            features: Their columns [k, d], as those of the fitted graph; `None` if that had none.
            pairs: Their edges as (source, target) [2, e]. Known nodes have their numbers 0 to n − 1 in the fitted
                graph, and the new ones n to n + k − 1. Edges between two known nodes change nothing.
            weights: Each edge's weight, in the unit of the data.
            relations: The name of each edge's type.
            count: k, if there are no features.
        """
        scope = self.new_nodes(features, pairs, weights, relations, count)
        connected = np.r_[self.connected[scope.neighbors].cpu().numpy(), np.zeros(scope.size, bool)]
        unreached = ~(reaches(scope.edges, connected)[-scope.size :] | has_columns(scope.features, scope.size))
        return NewScores(self.scores(scope), self.placement.tensor(unreached))

    def new_nodes(
        self,
        features: HostFeatures | None,
        pairs: ArrayLike,
        weights: ArrayLike | None = None,
        relations: ArrayLike | None = None,
        count: int | None = None,
    ) -> NewNodes:
        """The scope of the nodes that `predict_new` is given."""
        known, pairs = len(self.connected), np.asarray(pairs, np.int64).reshape(2, -1)
        count = count if features is None else features.shape[0]
        require(count, "Give at least one new node: its features, or else their count.")
        assert count
        found = 0 if features is None else features.shape[1]
        require(found == self.columns or not self.columns, f"New nodes need {self.columns} columns, and have {found}.")
        require(
            not pairs.size or 0 <= pairs.min() <= pairs.max() < known + count,
            f"An edge names a node that does not exist: known and new nodes run from 0 to {known + count - 1}.",
        )
        neighbors = np.unique(pairs[pairs < known])
        local = np.where(pairs < known, np.searchsorted(neighbors, pairs), pairs - known + len(neighbors))

        def edges(chosen: np.ndarray | slice) -> Edges:
            given = None if weights is None else np.asarray(weights)[chosen]
            return Edges.from_pairs(local[:, chosen], len(neighbors) + count, given)

        types = np.asarray([] if relations is None else relations)
        typed = {str(name): edges(types == name) for name in np.unique(types)}
        features, width = features if self.columns else None, len(self.stack.bias)
        return NewNodes(self.memory, self.placement, features, neighbors, edges(slice(None)), typed, width)

    def forget_unused_states(self, example: HostFeatures | None) -> None:
        """Keep only the states that a new node reads, as found by scoring one with the features `example` [1, d]."""
        scope = self.new_nodes(example, [[0], [len(self.connected)]], count=1)
        self.scores(scope)
        self.memory.states = {name: state for name, state in self.memory.states.items() if name in scope.used}


def reaches(edges: Edges, start: np.ndarray) -> np.ndarray:
    """A mask [n] of the nodes that have a path, in any direction, to one in the mask `start`."""
    from scipy.sparse.csgraph import connected_components

    # On a symmetric matrix the strong components are the weak ones, and need no transpose.
    count, components = connected_components(edges.undirected, connection="strong")
    return (np.bincount(components[start], minlength=count) > 0)[components]


def has_columns(features: HostFeatures | None, count: int) -> np.ndarray:
    """A mask of the nodes whose own columns say anything. A dense row always does, as 0 may be a number's mean."""
    if isinstance(features, csr_array):
        return np.diff(features.indptr) > 0
    return np.full(count, features is not None)


SAVED_CLASSES = [
    Predictor,
    Stack,
    Coding,
    Quantities,
    Memory,
    Boosting,
    KernelSum,
    LabelWalk,
    ResidualWalk,
    ResidualWords,
    Listed,
    Linear,
    Matern,
    Overlap,
    SharedWalks,
]
