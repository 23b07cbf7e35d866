"""The blend's settings."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Literal

import numpy as np

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.estimators.blend import prior
from lightning_gdyn.estimators.blend.plan import Plan
from lightning_gdyn.estimators.blend.race import Race, is_worth_a_race
from lightning_gdyn.estimators.blend.recipes import Recipes
from lightning_gdyn.estimators.blend.sharing import shared_trials
from lightning_gdyn.estimators.estimator import Estimator
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.members import CrossFitted, Member
from lightning_gdyn.estimators.stack.codings import best_coding
from lightning_gdyn.estimators.stack.fitted import FittedBlend
from lightning_gdyn.estimators.stack.fitting import StackedFit
from lightning_gdyn.estimators.stack.held_out_set import HeldOutSet
from lightning_gdyn.estimators.stack.member import FittedMember, Trial
from lightning_gdyn.estimators.stack.predictor import Predictor
from lightning_gdyn.estimators.stack.report import MemberReport
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.features import NormalScores
from lightning_gdyn.graph.recording import Recording
from lightning_gdyn.kernels import Kernel
from lightning_gdyn.runtime.isolation import full_precision
from lightning_gdyn.runtime.processes import ProcessGroup
from lightning_gdyn.runtime.progress import step
from lightning_gdyn.runtime.threads import one_thread
from lightning_gdyn.settings import PACKAGE, import_class
from lightning_gdyn.sources import Problem

log = logging.getLogger(__name__)

BUILT_IN = ("RP", "LP", "Trees")
DEFAULT_BUDGET = 120.0
# A fit is small if its nodes times its labels, or times the second number if they are fewer, are at most the first.
SMALL_WORK, LEAST_LABELS = 1 << 23, 512


class KernelBlend(Estimator):
    """RP under many kernels, label propagation and boosted trees, weighted by how they predict held-out labels.

    outputs = bias + Σₖ weightₖ · memberₖ, followed by the task's link. By default every choice is made by
    cross-validation within the training labels, so the validation score is as honest as the test score. Time and memory
    are linear in nodes, edges and labels.

    Args:
        methods: The families of members to try: `RP`, `LP`, `Trees`, and networks by name, such as `SAGE`. The members
            of each follow from the data. By default the first three, or none if there are `members`.
        members: Estimators of your own to blend, whatever the budget. One that is no `Member` is fitted five times.
        budget: About how many seconds the fit may take on one core. It is planned from the sizes, so the result does
            not depend on the machine's speed.
        seed: The seed of the folds and of the random vectors. By default the run's, or 0 outside a run.
        weigh_on: The labels that weight the members: `folds` of the training labels, or those of `validation`, as
            suits benchmarks with few training nodes. The validation score is then no longer an unbiased one.
        kernels: Kernels of your own, which join the sum of kernels and each get a learned weight. They must be
            symmetric and positive semi-definite.
    """

    def __init__(
        self,
        methods: Sequence[str] | None = None,
        members: Sequence[Estimator] | None = None,
        budget: float = DEFAULT_BUDGET,
        seed: int | None = None,
        weigh_on: Literal["folds", "validation"] = "folds",
        kernels: Sequence[Kernel] | None = None,
    ) -> None:
        super().__init__()
        require(budget > 0, f"budget must be a positive number of seconds, not {budget}.")
        seed = seed or 0
        require(0 <= seed < 1 << 32, f"seed must lie between 0 and {(1 << 32) - 1}, not {seed}.")
        require(weigh_on in ("folds", "validation"), f"weigh_on must be folds or validation, not {weigh_on}.")
        require(not isinstance(methods, str), f"methods must be a list, such as [{methods}].")
        self.methods = BUILT_IN if methods is None and members is None else tuple(methods or ())
        require(self.methods or members or kernels, "A blend needs at least one method or member.")
        self.budget, self.seed, self.weigh_on, self.kernels = budget, seed, weigh_on, kernels or ()
        self._given()

    @full_precision()
    def fit(
        self,
        problem: Problem,
        held_out: np.ndarray | None = None,
        rest: np.ndarray | None = None,
        processes: ProcessGroup = ProcessGroup(),
    ) -> FittedBlend:
        """Fit on the training labels.

        Args:
            problem: The problem.
            held_out: Training nodes to judge the members on, in the place of folds, such as the latest in time. They
                are predicted from the other labels alone. The final members still learn from every label.
            rest: The nodes to be predicted, if they are not all the others of the labelled kind. Labels that lie closer
                together than these lie to them are hidden together.
            processes: Those that make this same call. They share the members' trials, and each gets the whole blend.
        """
        start, training = time.perf_counter(), TrainingSet(problem.train, problem.task, self.seed)
        with step("Comparing the labelled nodes"):
            self._group(problem, training, rest)
        if held_out is not None:
            training.folds = training.folds.holding_out(np.isin(problem.train.ids[training.places], held_out))
        with one_thread() if self._is_small(training) else nullcontext():
            fitted = self._weighed(problem, training, processes)
        fitted.seconds = time.perf_counter() - start
        return fitted

    def restore(self, problem: Problem, state: State) -> FittedBlend:
        return FittedBlend.from_state(self, problem, state, self._members_in(state))

    @full_precision()
    def refit(self, problem: Problem, state: State) -> FittedBlend:
        """The members, steps and weights in an earlier fit's `state`, fitted to a problem with more nodes or labels."""
        start, graph = time.perf_counter(), problem.train.graph
        earlier = Predictor.from_state(state | {"members": self._members_in(state)}, problem.placement)
        columns = graph.host_features().shape[1] if graph.has_features else 0
        require(
            columns == earlier.columns and problem.task.columns == earlier.task.columns,
            "The columns or the classes are no longer those of the earlier fit. Fit afresh.",
        )
        problem = problem.with_task(earlier.task)  # Quantities keep the scale that the weights were learned on.
        recording = Recording(dict(earlier.recording.statistics))
        training = TrainingSet(problem.train, problem.task, self.seed, earlier.coding, recording)
        self._group(problem, training)
        reports = [MemberReport(**each) for each in state["reports"]]
        with step("Scoring every node"):
            fitted = StackedFit(self, problem, training).renewed(earlier, reports)
        fitted.left_out, fitted.seconds = state["left_out"], time.perf_counter() - start
        return fitted

    def plan(self, training: TrainingSet) -> Plan:
        """The members to try."""
        races = self.weigh_on == "folds" and is_worth_a_race(training) and not prior.strength(training)
        plan, listed = Plan(training, self.budget, races), len(self.init_args.get("members") or ())
        plan.add_families(self.methods, self.kernels, named=self.init_args.get("methods") is not None)
        for place, estimator in enumerate(self._given()):
            family = CrossFitted(estimator).family
            name = f"{place + 1}: {family}" if place < listed else family
            if place >= listed:
                plan.add([CrossFitted(estimator, name, place)] * training.nodes.graph.has_features)
            elif isinstance(estimator, Member):
                plan.add([estimator], always=True)
            elif not (isinstance(estimator, KernelBlend) and estimator.join(plan, name)):
                plan.members.append(CrossFitted(estimator, name, place))
        if self.weigh_on == "folds":
            plan.add_prior(self.methods)
        return plan

    def join(self, plan: Plan, name: str) -> bool:
        """Add this estimator to another blend's `plan` as a member of its own kind, if it has one."""
        return False

    def _is_small(self, training: TrainingSet) -> bool:
        """The members of a small fit gain a fifth from a second thread, and lose up to fourfold on a busy machine."""
        graph = training.nodes.graph
        work = graph.num_nodes * max(len(training), LEAST_LABELS) + graph.edges.incoming.nnz
        return work <= SMALL_WORK and not self._given()

    def _group(self, problem: Problem, training: TrainingSet, rest: np.ndarray | None = None) -> None:
        """Labels are compared by their columns only if a member may read those."""
        graph, audited = problem.train.graph, problem.source.audited
        reads_any = self.methods != ("LP",) or self.kernels or self.init_args.get("members")
        recipes = Recipes(training.nodes)
        columns = [*recipes.wide, *[NormalScores()] * ("number" in recipes.kinds)] if reads_any else []
        is_rest = (
            problem.source.of_same_kind(problem.train.ids)[graph.ids] if rest is None else np.isin(graph.ids, rest)
        )
        training.group(columns, is_rest, None if audited is None else audited[graph.ids])

    def _weighed(
        self, problem: Problem, training: TrainingSet, processes: ProcessGroup = ProcessGroup()
    ) -> FittedBlend:
        """Of several ways to code a quantity, the held-out labels choose one by the task's metric."""
        plan = self.plan(training)
        for name, reason in plan.failed.items():
            require(plan.members or plan.entrants, reason)
            log.warning(f"The member {name!r} is left out. {reason}")
        trials, held = self._trials(problem, training, plan, processes)
        if len(training.codings) > 1:
            tries = [(list(trials), held)]
            for coding in training.codings[1:]:
                trials, held = self._trials(problem, training.coded(coding), plan, processes)
                tries.append((list(trials), held))
            best = best_coding(tries)
            (trials, held), training = tries[best], training.coded(training.codings[best])
        fit = StackedFit(self, problem, training)
        fit.failed += plan.failed
        with step("Scoring every node"):
            fitted = fit.weighed(trials, held)
        fitted.left_out = plan.left_out
        return fitted

    def _trials(
        self, problem: Problem, training: TrainingSet, plan: Plan, processes: ProcessGroup
    ) -> tuple[Iterable[Trial], HeldOutSet]:
        is_folded = self.weigh_on == "folds"
        held = HeldOutSet.of_folds(training) if is_folded else HeldOutSet.of_validation(training, problem)
        held.prior_strength = prior.strength(training)

        def trials(member: Member) -> Iterator[Trial]:
            return member.cross_validate(training) if is_folded else _on_validation(member, problem, training, held)

        def tried(members: list[Member]) -> list[Trial]:
            found = shared_trials(members, trials, training, processes)
            return [trial._replace(prior=plan.prior(member)) for member, trial in found]

        done = tried([member for member in plan.members if held.judged.any() or plan.prior(member)])
        if plan.entrants:
            race = Race(training, done, plan.budget, plan.seconds)
            with step("Racing the members"):
                winners = list(race.winners(plan.entrants))
            done += tried(winners)
            plan.left_out += [name for name in race.left_out if name not in plan.left_out]
        return (done.pop(0) for _ in range(len(done))), held  # The stack copies each, which then frees it.

    def _given(self) -> list[Estimator]:
        """The estimators that are fitted as they are: the given `members`, and then the networks among `methods`."""
        networks = [_network(name) for name in dict.fromkeys(self.methods) if name not in BUILT_IN]
        return [*(self.init_args.get("members") or ()), *networks]

    def _members_in(self, state: State) -> list[State]:
        """The saved members, with this blend's own estimators in them. A state can hold only their descriptions."""
        members, given = [], self._given()
        for member in state.get("members", ()):
            settings = member["settings"]["init_args"]
            if "estimator" in settings and settings.get("place") in range(len(given)):
                settings = settings | {"estimator": given[settings["place"]]}
            members.append(member | {"settings": member["settings"] | {"init_args": settings}})
        return members


def _on_validation(member: Member, problem: Problem, training: TrainingSet, held: HeldOutSet) -> Iterator[Trial]:
    """A member's variants, fitted to every training label, with their outputs for the validation nodes."""
    if isinstance(member, CrossFitted):
        yield member.on_validation(training, problem, held.nodes)
        return
    for trial in member.cross_validate(training):
        learned = trial.member.learn(training) if trial.learned is None else trial.learned
        fitted = FittedMember(trial.member, learned, trial.member.name, (object(),), lambda: training)
        yield trial._replace(outputs=fitted.outputs(training.nodes.view(held.nodes)), learned=learned)


def _network(name: str) -> Estimator:
    try:
        return import_class(f"{PACKAGE}.models.{name}", Estimator)()
    except (GdynError, TypeError) as error:
        raise GdynError(f"There is no method {name}. Choose from RP, LP, Trees, and networks such as SAGE.") from error
