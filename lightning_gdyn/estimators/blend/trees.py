"""Gradient boosting on a node's columns and their aggregates over its neighbours."""

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.blend.estimator import DEFAULT_BUDGET, KernelBlend
from lightning_gdyn.estimators.blend.plan import Plan
from lightning_gdyn.estimators.stack.fitted import FittedBlend
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.runtime.processes import ProcessGroup
from lightning_gdyn.sources import Problem


class BoostedTrees(KernelBlend):
    """LightGBM on a node's columns, degree and PageRank, their means and extremes over neighbours, and near labels.

    It is a blend of one member, so it stops and calibrates itself by cross-validation within the training labels. A
    training node's score is its held-out one, which leaves true residuals for an RP that starts from it.

    Args:
        rounds: The most rounds of boosting.
        learning_rate: What each tree is multiplied by.
        leaves: The most leaves of a tree.
        budget: About how many seconds the fit may take on one core. Past it, fewer and larger steps are taken.
        seed: The seed of the folds and of the trees' thresholds. By default the run's, or 0 outside a run.
    """

    def __init__(
        self,
        rounds: int = 300,
        learning_rate: float = 0.15,
        leaves: int = 12,
        budget: float = DEFAULT_BUDGET,
        seed: int | None = None,
    ) -> None:
        super().__init__(["Trees"], None, budget, seed)
        require(rounds >= 1 and leaves >= 2, "Trees need at least 1 round and 2 leaves.")
        require(learning_rate > 0, f"learning_rate must be positive, not {learning_rate}.")
        self.rounds, self.learning_rate, self.leaves = rounds, learning_rate, leaves

    def fit(
        self,
        problem: Problem,
        held_out: np.ndarray | None = None,
        rest: np.ndarray | None = None,
        processes: ProcessGroup = ProcessGroup(),
    ) -> FittedBlend:
        fitted = super().fit(problem, held_out, rest, processes)
        rows = problem.train.graph.positions(fitted.held_out.nodes)
        fitted.known_scores[rows] = fitted.held_out.scores.to(fitted.known_scores)
        return fitted

    def plan(self, training: TrainingSet) -> Plan:
        plan = Plan(training, self.budget)
        self.join(plan, "trees")
        return plan

    def join(self, plan: Plan, name: str) -> bool:
        plan.add_trees(1, name=name, rounds=self.rounds, learning_rate=self.learning_rate, leaves=self.leaves)
        return True
