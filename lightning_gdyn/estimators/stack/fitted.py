"""A fitted blend."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.estimator import Estimator
from lightning_gdyn.estimators.fitted import Contributions, Fitted, NewScores, State
from lightning_gdyn.estimators.folds import HeldOut
from lightning_gdyn.estimators.stack.predictor import Predictor, unreached_in
from lightning_gdyn.estimators.stack.report import MemberReport, MemberShare, shares_of_sources
from lightning_gdyn.graph import Graph
from lightning_gdyn.graph.growth import Growth, changed_nodes
from lightning_gdyn.runtime.cache import Cache
from lightning_gdyn.sources import Problem
from lightning_gdyn.tasks.coding import Quantities

# In standard errors. It is high because many members are tried, and since each pair of labels predicts each other.
LEAST_EVIDENCE = 3.5


class FittedBlend(Fitted):
    """The members, their weights, and what they predict.

    Attributes:
        known_scores: The scores [n, c] of the nodes of the training graph.
        held_out: Honest scores of the labelled nodes. After `KernelBlend.refit` there are none.
        members: Every member that was tried, the heaviest first.
        failed: The names of the members that were left out because they could not run, or gave no finite scores.
        left_out: The names of the members that the budget had no time for.
    """

    def __init__(
        self,
        estimator: Estimator,
        problem: Problem,
        load_predictor: Callable[[], Predictor],
        known_scores: Tensor,
        unreached: Tensor,
        held_out: HeldOut,
        members: list[MemberReport],
        failed: list[str],
    ) -> None:
        super().__init__(estimator, problem)
        self._load_predictor, self.known_scores, self.held_out = load_predictor, known_scores, held_out
        self.members, self.failed, self.left_out = members, failed, list[str]()
        self.unreached = self._known_unreached = unreached.to(known_scores.device)
        self._state: State | None = None
        self._last_shares = Cache()

    @classmethod
    def from_state(
        cls, estimator: Estimator, problem: Problem, state: State, members: list[State] | None = None
    ) -> FittedBlend:
        """`members` stand in for those of the state, where they hold objects that no state can."""
        placement, held = problem.placement, state["held_out"]
        nodes, unreached = (
            held["nodes"].numpy(force=True),
            torch.from_numpy(unreached_in(problem.train.graph, state["connected"].numpy(force=True))),
        )
        rows = problem.train.graph.positions(nodes)
        fitted = cls(
            estimator,
            problem,
            lambda: Predictor.from_state(state | {"members": members or state["members"]}, placement, problem.train),
            state["scores"].to(placement.device),
            unreached,
            HeldOut(nodes, problem.labels[nodes], held["scores"].cpu(), unreached.numpy()[rows]),
            [MemberReport(**report) for report in state["reports"]],
            state["failed"],
        )
        fitted.left_out, fitted._state = state["left_out"], state
        return fitted

    def state(self) -> State:
        self._state = self._state or self.predictor.state() | {
            "scores": self.known_scores.cpu(),
            "held_out": {"nodes": torch.from_numpy(self.held_out.nodes), "scores": self.held_out.scores},
            "reports": [asdict(report) for report in self.members],
            "failed": self.failed,
            "left_out": self.left_out,
        }
        return dict(self._state)

    @cached_property
    def predictor(self) -> Predictor:
        """What scores new nodes. `Predictor.from_state` gives it without the problem."""
        return self._load_predictor()

    @property
    def replays(self) -> bool:
        return all(each.member.replays for each in self.predictor.members)

    @property
    def groups(self) -> np.ndarray | None:
        """The group of each labelled node and −1 for the others, [n], if labels were held out in groups."""
        training = self.predictor.training
        if training.folds.groups is None:
            return None
        groups = np.full(training.nodes.size, -1)
        groups[training.view.rows] = training.folds.groups
        return groups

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
        known, new = changed_nodes(graph, trained)
        scores = self.known_scores.new_empty(graph.num_nodes, self.task.width)
        self.unreached = self._known_unreached.new_empty(graph.num_nodes)
        scores[known], self.unreached[known] = self.known_scores, self._known_unreached
        if len(new):
            scores[new], self.unreached[new] = self.score_new(Growth.within(graph, known, new, np.arange(len(known))))
        return scores

    def score_new(self, growth: Growth) -> NewScores:
        return self.predictor.score_new(growth)

    def shares(self, node: int, column: int) -> list[MemberShare]:
        """What each member adds to a node's output in one column, before the link, and the labelled nodes behind it."""
        return self._last_shares.get("shares", lambda: self._shares(node, column), (node, column))

    def _shares(self, node: int, column: int) -> list[MemberShare]:
        graph, stack, training = self.problem.train.graph, self.predictor.stack, self.predictor.training
        require(node in graph.ids, "A blend explains only the nodes of the graph that it was fitted on.")
        row, (own_column, sign) = int(graph.positions(np.array(node))), training.coding.column(column)
        order, shares = np.argsort(training.places), []
        for number, each in enumerate(self.predictor.members):
            share = sign * float(
                stack.part(number, each.outputs(training.nodes.view(slice(row, row + 1))))[0, own_column]
            )
            terms, scale = (
                each.member.influence(each, row, own_column),
                sign * stack.weights[number] / stack.spreads[number],
            )
            shares.append(
                MemberShare(each.name, each.member.family, share, None if terms is None else scale * terms[order])
            )
        return shares

    def explain(self, node: int, column: int) -> Contributions:
        """The training nodes' parts through the RP and LP members. The `start` holds the bias and the other members."""
        shares, (own_column, sign) = self.shares(node, column), self.predictor.coding.column(column)
        nothing = self.predictor.stack.bias.new_zeros(len(self.problem.train))
        terms = sum((share.terms for share in shares if share.terms is not None), nothing)
        output = sign * float(self.predictor.stack.bias[own_column]) + sum(share.share for share in shares)
        return Contributions(terms, output - float(terms.sum()))
