"""A fitted blend."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.blend.coding import Quantities
from lightning_gdyn.estimators.blend.member import Member
from lightning_gdyn.estimators.blend.predictor import Predictor, has_columns, reaches
from lightning_gdyn.estimators.blend.report import MemberReport, MemberShare, shares_of_sources
from lightning_gdyn.estimators.blend.saving import packed, unpacked
from lightning_gdyn.estimators.blend.stacking import Stack
from lightning_gdyn.estimators.blend.study import Study
from lightning_gdyn.estimators.fitted import Contributions, Fitted, State
from lightning_gdyn.graph import Graph
from lightning_gdyn.settings import describe
from lightning_gdyn.sources import Problem

if TYPE_CHECKING:
    from lightning_gdyn.estimators.blend.estimator import KernelBlend

# In standard errors. It is high because many members are tried, and since each pair of labels predicts each other.
LEAST_EVIDENCE = 3.5


class HeldOut(NamedTuple):
    """Labelled `nodes` [h], ascending, and their `scores` [h, c] from members and weights blind to their label."""

    nodes: np.ndarray
    scores: Tensor


class FittedBlend(Fitted):
    """The members, their weights, and what they predict.

    Attributes:
        predictor: What scores new nodes. `Predictor.from_state` gives it without the problem.
        members: Every member that was tried, the heaviest first.
        left_out: The names of the members that the budget had no time for.
        held_out: Honest scores of the labelled nodes. After `KernelBlend.refit` there are none.
        known_scores: The scores [n, c] of the nodes of the training graph.
    """

    estimator: "KernelBlend"

    def __init__(
        self,
        estimator: "KernelBlend",
        problem: Problem,
        predictor: Predictor,
        known_scores: Tensor,
        held_out: HeldOut,
        members: list[MemberReport],
        left_out: list[str],
    ) -> None:
        super().__init__(estimator, problem)
        self.predictor, self.known_scores, self.held_out = predictor, known_scores, held_out
        self.members, self.left_out = members, left_out
        own = has_columns(problem.train.graph.host_features() if predictor.columns else None, len(known_scores))
        self.unreached = self._known_unreached = ~(predictor.connected | problem.placement.tensor(own))

    @classmethod
    def from_state(cls, estimator: "KernelBlend", problem: Problem, state: State) -> "FittedBlend":
        placement = problem.placement
        held_out = HeldOut(state["held_out_nodes"].cpu().numpy(), state["held_out_scores"].to(placement.device))
        members = unpacked(state["members"], [MemberReport], placement)
        scores = state["scores"].to(placement.device)
        return cls(
            estimator, problem, Predictor.from_state(state, placement), scores, held_out, members, state["left_out"]
        )

    def state(self) -> State:
        return packed(
            {
                "predictor": self.predictor,
                "task": describe(self.task),
                "scores": self.known_scores,
                "held_out_nodes": torch.from_numpy(self.held_out.nodes),
                "held_out_scores": self.held_out.scores,
                "members": self.members,
                "left_out": self.left_out,
            }
        )

    @property
    def sources(self) -> dict[str, float]:
        """What carries the predictions, in plain words, with shares of the weight. The largest comes first."""
        return shares_of_sources(self.members)

    @property
    def shows_skill(self) -> bool:
        """Whether some member beats chance by more than the best of so many would on labels that are pure noise."""
        return any(member.evidence > LEAST_EVIDENCE for member in self.members)

    @property
    def logarithmic(self) -> list[bool]:
        """For each column, whether it is a skewed quantity that was fitted as its logarithm, so errors grow with it."""
        coding = self.predictor.coding
        return coding.logarithmic.tolist() if isinstance(coding, Quantities) else [False] * self.task.width

    def predict(self, graph: Graph) -> Tensor:
        """Nodes that are not in the training graph, or whose degree among its nodes differs, are scored as new ones."""
        trained = self.problem.train.graph
        if graph.edges is trained.edges:
            self.unreached = self._known_unreached
            return self.known_scores
        known = graph.positions(trained.ids)
        same = np.diff(graph.edges.among(known).undirected.indptr) == np.diff(trained.edges.undirected.indptr)
        new = np.setdiff1d(np.arange(graph.num_nodes), known[same])
        scores = self.known_scores.new_empty(graph.num_nodes, self.task.width)
        self.unreached = self._known_unreached.new_empty(graph.num_nodes)
        scores[known], self.unreached[known] = self.known_scores, self._known_unreached
        if len(new):
            features = graph.host_features()[new] if self.predictor.columns else None
            # A known node sends its stored state, even if it is scored anew.
            receivers = np.full(graph.num_nodes, -1)
            receivers[new] = len(known) + np.arange(len(new))
            senders = receivers.copy()
            senders[known] = np.arange(len(known))
            links = graph.edges.incoming.tocoo()
            into, out_of = [senders[links.col], receivers[links.row]], [receivers[links.col], senders[links.row]]
            pairs = np.hstack([into, out_of])
            kept = (pairs >= 0).all(0)
            weights = np.tile(links.data, 2)[kept] * self.predictor.memory.weight_unit if graph.edges.weighted else None
            found = self.predictor.predict_new(features, pairs[:, kept], weights, count=len(new))
            scores[new], self.unreached[new] = found
        return scores

    def shares(self, node: int, column: int) -> list[MemberShare]:
        """What each member adds to a node's output in one column, before the link, and the labelled nodes behind it."""
        study, stack = self._study, self.predictor.stack
        graph = study.scope.graph()
        require(node in graph.ids, "A blend explains only the nodes of the graph that it was fitted on.")
        row, (own_column, sign) = int(graph.positions(np.array(node))), study.coding.column(column)
        order, shares = np.argsort(study.nodes)[np.argsort(np.argsort(self.problem.train.rows))], []
        for number, member in enumerate(self.estimator.with_estimators(self.predictor.members)):
            share = sign * float(stack.part(number, member.scores(study.scope, slice(row, row + 1)))[0, own_column])
            terms = member.influence(study, row, own_column)
            scale = sign * stack.weights[number] / stack.spreads[number]
            shares.append(
                MemberShare(member.name, member.family, share, None if terms is None else scale * terms[order])
            )
        return shares

    def explain(self, node: int, column: int) -> Contributions:
        """The training nodes' parts through the RP and LP members. The `start` holds the bias and the other members."""
        shares, (own_column, sign) = self.shares(node, column), self.predictor.coding.column(column)
        nothing = self._study.targets.new_zeros(len(self.problem.train))
        terms = sum((share.terms for share in shares if share.terms is not None), nothing)
        output = sign * float(self.predictor.stack.bias[own_column]) + sum(share.share for share in shares)
        return Contributions(terms, output - float(terms.sum()))

    @cached_property
    def _study(self) -> Study:
        study = Study(self.problem, self.estimator.seed, (self.predictor.memory, self.predictor.coding))
        study.scope.memory.states |= self.predictor.memory.states
        return study


def predictor_of(study: Study, members: list[Member], stack: Stack) -> tuple[Predictor, Tensor]:
    """The predictor of fitted `members`, and its scores [n, c] for the study's graph."""
    scope, features = study.scope, study.scope.features
    connected = study.placement.tensor(reaches(scope.graph().edges, scope.labels[:, -1].cpu().numpy() > 0))
    columns = 0 if features is None else features.shape[1]
    predictor = Predictor(members, stack, study.coding, scope.memory, connected, columns, study.placement)
    scores = predictor.scores(scope)
    predictor.forget_unused_states(None if features is None else features[:1])
    return predictor, scores
