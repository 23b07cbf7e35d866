"""The blend's settings, and the course of its fit."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from torch import Tensor

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.estimators.blend import few_labels
from lightning_gdyn.estimators.blend.coding import Quantities
from lightning_gdyn.estimators.blend.fitted import FittedBlend, HeldOut, predictor_of
from lightning_gdyn.estimators.blend.judging import Judge
from lightning_gdyn.estimators.blend.listed import FAMILIES, Listed
from lightning_gdyn.estimators.blend.member import Member
from lightning_gdyn.estimators.blend.plan import Plan
from lightning_gdyn.estimators.blend.predictor import Predictor
from lightning_gdyn.estimators.blend.report import MemberReport
from lightning_gdyn.estimators.blend.saving import unpacked
from lightning_gdyn.estimators.blend.stacking import Stack, stacked
from lightning_gdyn.estimators.blend.study import Study
from lightning_gdyn.estimators.estimator import Estimator
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.settings import PACKAGE, build, import_class
from lightning_gdyn.sources import Problem
from lightning_gdyn.tasks import Task

BUILT_IN = ("RP", "LP", "Trees")
DEFAULT_BUDGET = 120.0


class KernelBlend(Estimator):
    """RP under many kernels, label propagation and boosted trees, weighted by how they predict held-out labels.

    outputs = bias + Σₖ weightₖ · memberₖ, followed by the task's link. By default every choice is made by
    cross-validation within the training labels, so the validation score is as honest as the test score. Time and memory
    are linear in nodes, edges and labels.

    Args:
        methods: The families of members to try: `RP`, `LP`, `Trees`, and networks by name, such as `SAGE`. The members
            of each follow from the data. By default the first three, or none if there are `members`.
        members: Estimators of your own to blend. Each is fitted five times, whatever the budget.
        budget: About how many seconds the fit may take on one core. It is planned from the sizes, so the result does
            not depend on the machine's speed.
        seed: The seed of the folds and of the random vectors. By default the run's, or 0 outside a run.
        weigh_on: The labels that weight the members: `folds` of the training labels, or those of `validation`, as
            suits benchmarks with few training nodes. The validation score is then no longer an unbiased one.
    """

    def __init__(
        self,
        methods: Sequence[str] | None = None,
        members: Sequence[Estimator] | None = None,
        budget: float = DEFAULT_BUDGET,
        seed: int | None = None,
        weigh_on: Literal["folds", "validation"] = "folds",
    ) -> None:
        super().__init__()
        require(budget > 0, f"budget must be a positive number of seconds, not {budget}.")
        seed = seed or 0
        require(0 <= seed < 1 << 32, f"seed must lie between 0 and {(1 << 32) - 1}, not {seed}.")
        require(weigh_on in ("folds", "validation"), f"weigh_on must be folds or validation, not {weigh_on}.")
        require(not isinstance(methods, str), f"methods must be a list, such as [{methods}].")
        self.methods = BUILT_IN if methods is None and members is None else tuple(methods or ())
        require(self.methods or members, "A blend needs at least one method or member.")
        self.budget, self.seed, self.weigh_on = budget, seed, weigh_on
        self._listed()

    def fit(self, problem: Problem, held_out: np.ndarray | None = None) -> FittedBlend:
        """Fit on the training labels.

        Args:
            problem: The problem.
            held_out: Training nodes to judge the members on, in the place of folds, such as the latest in time. They
                are predicted from the other labels alone. The final members still learn from every label.
        """
        start, study = time.perf_counter(), Study(problem, self.seed)
        if held_out is not None:
            study.hold_out(held_out)
        judge = Judge.of_folds(study) if self.weigh_on == "folds" else Judge.of_validation(study)
        plan = self.plan(study)
        if self.weigh_on == "folds" and few_labels.too_few(study):
            members, stack = few_labels.assumed(study, self.methods)
            outputs = stack.bias.repeat(len(judge.nodes), 1)  # Nothing is claimed for them.
            reports = [
                MemberReport(each.name, each.family, math.nan, each.step, 0, each.sources, 0) for each in members
            ]
        else:
            members, stack, outputs, reports = self._weighed(plan, judge)
        shares = dict(zip((each.name for each in members), (stack.weights / stack.weights.sum()).tolist(), strict=True))
        reports = sorted(
            (replace(each, weight=shares.get(each.name, 0.0)) for each in reports), key=lambda each: -each.weight
        )
        order = np.argsort(judge.nodes)
        honest = HeldOut(problem.train.graph.ids[judge.nodes[order]], study.coding.decode(outputs[order]))
        fitted = FittedBlend(self, problem, *predictor_of(study, members, stack), honest, reports, plan.left_out)
        fitted.seconds = time.perf_counter() - start
        return fitted

    def restore(self, problem: Problem, state: State) -> FittedBlend:
        return FittedBlend.from_state(self, problem, state)

    def refit(self, problem: Problem, state: State) -> FittedBlend:
        """The members, steps and weights in an earlier fit's `state`, fitted to a problem with more nodes or labels."""
        start, earlier = time.perf_counter(), Predictor.from_state(state, problem.placement)
        graph, task = problem.train.graph, build(state["task"], Task)
        columns = graph.host_features().shape[1] if graph.has_features else 0
        require(
            columns == earlier.columns and problem.task.columns == task.columns,
            "The columns or the classes are no longer those of the earlier fit. Fit afresh.",
        )
        # Quantities keep the scale that the weights were learned on.
        study = Study(problem.with_task(task), self.seed, (earlier.memory, earlier.coding))
        members = [member.fit(study) for member in self.with_estimators(earlier.members)]
        predictor, scores = predictor_of(study, members, earlier.stack)
        reports = unpacked(state["members"], [MemberReport], problem.placement)
        nothing = HeldOut(study.nodes[:0], scores[:0].clone())
        fitted = FittedBlend(self, study.problem, predictor, scores, nothing, reports, state["left_out"])
        fitted.seconds = time.perf_counter() - start
        return fitted

    def with_estimators(self, members: list[Member]) -> list[Member]:
        """Saved `members`, of which the listed ones have their estimators back."""
        listed = self._listed()
        return [replace(each, estimator=listed[each.place]) if isinstance(each, Listed) else each for each in members]

    def plan(self, study: Study) -> Plan:
        """The members to try."""
        plan, given = Plan(study, self.budget), len(self.init_args.get("members") or ())
        plan.add_defaults(self.methods)
        for place, estimator in enumerate(self._listed()):
            kind = type(estimator).__name__
            name = f"{place + 1}: {FAMILIES.get(kind, kind)}" if place < given else kind
            member = Listed(name, place, kind, "features" in estimator.reads, self.weigh_on == "validation", estimator)
            if place >= given:
                plan.add([member] * (study.scope.features is not None))
            elif not (isinstance(estimator, KernelBlend) and estimator.join(plan, name)):
                plan.members.append(member)
        return plan

    def join(self, plan: Plan, name: str) -> bool:
        """Add this estimator to another blend's `plan` as a member of its own kind, if it has one."""
        return False

    def _listed(self) -> list[Estimator]:
        """The estimators that are fitted as they are: the given `members`, and then the networks among `methods`."""
        networks = [_network(name) for name in dict.fromkeys(self.methods) if name not in BUILT_IN]
        return [*(self.init_args.get("members") or ()), *networks]

    def _weighed(self, plan: Plan, judge: Judge) -> tuple[list[Member], Stack, Tensor, list[MemberReport]]:
        """The fitted members that have weight, their stack, the judge's honest outputs, and reports on all members."""
        study, members, scores, reports = judge.study, [], [], []
        for candidate in plan.members:
            for member, held in self._judged(candidate, judge):
                reports.append(judge.report(member, held))
                members.append(member)
                scores.append(held)
        means = [member.takes_means for member in members]
        stack, outputs = stacked(study.coding.link, scores, judge.encoded, judge.ranks, means)
        del scores
        if isinstance(study.coding, Quantities):
            study.coding.smear(outputs, judge.encoded)
        kept = stack.weights.nonzero()[:, 0].tolist()
        chosen = [members[number].fit(study) if self.weigh_on == "folds" else members[number] for number in kept]
        return chosen, stack.only(kept), outputs, reports

    def _judged(self, candidate: Member, judge: Judge) -> Iterator[tuple[Member, Tensor]]:
        """A candidate's variants with their scores for the judge's nodes. For validation nodes they come fitted."""
        study = judge.study
        if self.weigh_on == "folds":
            yield from candidate.validate(study)
            return
        for member in [candidate] if isinstance(candidate, Listed) else (each for each, _ in candidate.validate(study)):
            fitted = member.fit(study)
            yield fitted, fitted.scores(study.scope)[judge.nodes]


def _network(name: str) -> Estimator:
    try:
        return import_class(f"{PACKAGE}.models.{name}", Estimator)()
    except (GdynError, TypeError) as error:
        raise GdynError(f"There is no method {name}. Choose from RP, LP, Trees, and networks such as SAGE.") from error
