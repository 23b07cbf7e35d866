"""The part of a fitted blend that scores nodes. It needs neither the problem nor the tables that it was fitted on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from lightning_utilities.core.apply_func import apply_to_collection
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.fitted import NewScores, State
from lightning_gdyn.estimators.stack.member import FittedMember, Stackable
from lightning_gdyn.estimators.stack.weights import Stack
from lightning_gdyn.estimators.training_set import GROUPS, TrainingSet
from lightning_gdyn.graph import Graph, NodeView, Placement, View
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.graph.growth import Growth
from lightning_gdyn.graph.known_nodes import ORDER
from lightning_gdyn.graph.new_nodes import NewNodes
from lightning_gdyn.graph.recording import Recording
from lightning_gdyn.graph.state import view_from_state, view_state
from lightning_gdyn.runtime.isolation import full_precision
from lightning_gdyn.settings import build, describe
from lightning_gdyn.sources import Problem
from lightning_gdyn.tasks import Task
from lightning_gdyn.tasks.coding import Coding

NUMBERS = ("columns", "weight_unit", "seed")


@dataclass(eq=False)
class Predictor:
    """A blend's members that have any weight, fitted, with what the known nodes send to their neighbours.

    Attributes:
        members: The members.
        stack: Their weights.
        coding: How outputs become scores.
        task: What the scores mean.
        recording: The statistics, and what the known nodes sent.
        connected: A mask [n] of the known nodes that have a path to a labelled node.
        columns: The number of feature columns that a node must have.
        weight_unit: The edge weight that counts as 1.
        seed: The seed of the fit.
        placement: Where the tensors are.
        load_train: Gives the training view, unless the recording is all that is left of the graph.
        is_recorded: Whether the recording holds every message that new nodes read.
    """

    members: list[FittedMember]
    stack: Stack
    coding: Coding
    task: Task
    recording: Recording
    connected: np.ndarray
    columns: int
    weight_unit: float
    seed: int
    placement: Placement
    load_train: Callable[[], View] | None
    is_recorded: bool

    def __post_init__(self) -> None:
        self._load_training = cache(
            partial(_training_set, self.load_train, self.task, self.seed, self.coding, self.recording)
        )
        self.members = [replace(member, load_training=self._load_training) for member in self.members]

    @classmethod
    def of(cls, members: list[FittedMember], stack: Stack, training: TrainingSet, problem: Problem) -> Predictor:
        """At the end of a fit. Of all that was recorded, it keeps what a new node reads."""
        nodes, train = training.nodes, problem.train
        columns = nodes.features.shape[1] if nodes.graph.has_features else 0
        parts = (
            stack,
            training.coding,
            training.task,
            nodes.recording,
            nodes.graph.edges.connected_to(train.rows),
            columns,
        )
        predictor = cls(members, *parts, problem.weight_unit, training.seed, nodes.placement, lambda: train, True)
        if not all(each.member.replays for each in members):
            return predictor
        new = predictor.new_nodes(predictor.growth(nodes.features[:1] if columns else None, [0, nodes.size], count=1))
        stacked_outputs(members, stack, new.view())
        return replace(predictor, recording=nodes.recording.only(new.used | {ORDER, GROUPS}))

    @classmethod
    def from_state(cls, state: State, placement: Placement = Placement(), train: View | None = None) -> Predictor:
        """The predictor in the `state()` of a fitted blend. With the `train` view of the fit, it shares that graph."""
        require("stack" in state, "This is not the state of a blend of this release. Open its checkpoint instead.")

        def placed(value: Any) -> Any:
            return apply_to_collection(
                value, Tensor, lambda each: each if each.dtype == torch.uint8 else placement.tensor(each)
            )

        def load_train() -> View:
            return view_from_state(state["train"]).to(placement) if train is None else train

        members = [
            FittedMember(build(each["settings"], Stackable), placed(each["learned"]), each["name"], (each["key"],))
            for each in state["members"]
        ]
        return cls(
            members=members,
            stack=Stack(**placed(state["stack"])),
            coding=Coding.from_state(placed(state["coding"])),
            task=build(state["task"], Task),
            recording=Recording.from_state(state["recording"], placement),
            connected=state["connected"].numpy(force=True),
            placement=placement,
            load_train=None if train is None and state["train"] is None else load_train,
            is_recorded=state["train"] is None,
            **{name: state[name] for name in NUMBERS},
        )

    def state(self) -> State:
        """Tensors and plain values. It holds the graph in the place of its messages, which are far larger."""
        assert self.load_train
        members = [
            {"name": each.name, "key": each.key[0], "settings": describe(each.member), "learned": each.learned}
            for each in self.members
        ]
        parts = {
            "members": members,
            "stack": vars(self.stack),
            "coding": vars(self.coding),
            "task": describe(self.task),
            "recording": self.recording.state(),
            "connected": torch.from_numpy(self.connected),
            "train": view_state(self.load_train()),
        }
        own = {name: getattr(self, name) for name in NUMBERS}
        return apply_to_collection(parts, Tensor, Tensor.cpu) | own

    @property
    def training(self) -> TrainingSet:
        """The labels and the graph of the fit."""
        return self._load_training()

    @full_precision()
    def record(self) -> None:
        """Let the known nodes send their messages, unless they have. It costs a few hops for each member."""
        if not self.is_recorded:
            stacked_outputs(self.members, self.stack, self.training.nodes.view(slice(1)))
            self.training.nodes.forget()
            self.is_recorded = True

    @full_precision()
    def cross_fitted(self) -> Tensor:
        """Each training node's scores [m, c], ascending, from the members as fitted again without its fold."""
        assert self.load_train
        recording = Recording(dict(self.recording.statistics), {}, dict(self.recording.originals))
        training, parts = TrainingSet(self.load_train(), self.task, self.seed, self.coding, recording), []
        for fold in (folds := training.folds.split()):
            others = training.without(fold)
            members = [
                FittedMember(each.member, each.member.learn(others), each.name, (object(),), lambda: others)  # noqa: B023
                for each in self.members
            ]
            parts.append(stacked_outputs(members, self.stack, training.view_of(others.nodes, fold))[0])
        return self.coding.decode(training.folds.gathered(folds, parts))[np.argsort(training.view.rows)]

    @full_precision()
    def predict_new(
        self,
        features: HostFeatures | None,
        pairs: ArrayLike,
        weights: ArrayLike | None = None,
        relations: ArrayLike | None = None,
        count: int | None = None,
    ) -> NewScores:
        """As `Fitted.predict_new`."""
        return self.score_new(self.growth(features, pairs, weights, relations, count))

    def growth(self, features: HostFeatures | None, pairs: ArrayLike, *others: Any, **more: Any) -> Growth:
        """The nodes that `predict_new` is given."""
        shape = len(self.connected), self.columns
        return Growth.from_pairs(
            lambda: self.training.nodes.graph, shape, self.weight_unit, features, pairs, *others, **more
        )

    def new_nodes(self, growth: Growth) -> NewNodes:
        self.record()
        return NewNodes(growth, self.recording, self.placement, len(self.stack.bias))

    def score_new(self, growth: Growth) -> NewScores:
        outputs, _ = stacked_outputs(self.members, self.stack, self.new_nodes(growth).view())
        connected = growth.edges.connected_to(np.flatnonzero(self.connected[growth.neighbors]))[-len(growth) :]
        unreached = ~(connected | _has_columns(growth.features if self.columns else None, len(growth)))
        return NewScores(self.coding.decode(outputs), self.placement.tensor(unreached))


def unreached_in(graph: Graph, connected: np.ndarray) -> np.ndarray:
    """A mask [n] of the nodes that have no columns, and are not `connected` to a label."""
    return ~(connected | _has_columns(graph.host_features() if graph.has_features else None, graph.num_nodes))


def stacked_outputs(members: Sequence[FittedMember], stack: Stack, rows: NodeView) -> tuple[Tensor, Tensor]:
    """The stack's outputs [rows, w], and a mask [k] of the members whose own were finite. The others add nothing."""
    total, sound = stack.bias.repeat(len(rows), 1), stack.weights > -1
    for number, member in enumerate(members):
        part = stack.part(number, member.outputs(rows))
        sound[number] = is_finite = part.sum().isfinite()
        total += part.masked_fill_(~is_finite, 0)
    return total, sound


def _training_set(load_train: Callable[[], View] | None, *others: Any) -> TrainingSet:
    require(load_train, "This model was saved without its graph. Give it the tables that it was fitted on.")
    assert load_train
    return TrainingSet(load_train(), *others)


def _has_columns(features: HostFeatures | None, count: int) -> np.ndarray:
    """A mask of the nodes whose own columns say anything. A dense row always does, as 0 may be a number's mean."""
    if isinstance(features, csr_array):
        return np.diff(features.indptr) > 0
    return np.full(count, features is not None and features.shape[1] > 0)
