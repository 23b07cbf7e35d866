"""The course of a blend's fit: try the members, weight them, and fit those that have weight to every label."""

import logging
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.estimator import Estimator
from lightning_gdyn.estimators.folds import HeldOut
from lightning_gdyn.estimators.stack.fitted import FittedBlend
from lightning_gdyn.estimators.stack.held_out_set import HeldOutSet
from lightning_gdyn.estimators.stack.member import FittedMember, Stackable, Trial
from lightning_gdyn.estimators.stack.predictor import Predictor, stacked_outputs, unreached_in
from lightning_gdyn.estimators.stack.report import MemberReport
from lightning_gdyn.estimators.stack.weights import Stack, Stacking
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.sources import Problem
from lightning_gdyn.tasks.coding import Quantities

log = logging.getLogger(__name__)


class StackedFit:
    """One fit of an `estimator` to a `problem`, whose training labels are `training`."""

    def __init__(self, estimator: Estimator, problem: Problem, training: TrainingSet) -> None:
        self.estimator, self.problem, self.training = estimator, problem, training
        self.failed: list[str] = []

    def weighed(self, trials: Iterable[Trial], held: HeldOutSet) -> FittedBlend:
        """The stack of the members' `trials`, under the weights that suit the `held` labels best."""
        training, (tried, reports) = self.training, self._tried(trials, held)
        stacking, allowed = Stacking(tried, held), np.ones(len(tried), bool)
        fitted: dict[int, FittedMember] = {}
        while True:
            stack, outputs = stacking.fit(allowed)
            kept = stack.weights.nonzero()[:, 0].tolist()
            for number in sorted({*kept} - fitted.keys()):
                fitted[number] = self._fitted(tried[number].member, reports[number].name, number, tried[number].learned)
            members, stack = [fitted[number] for number in kept], stack.only(kept, training.placement.device)
            total, sound = stacked_outputs(members, stack, training.nodes.view())
            if sound.all():
                break
            for number in np.array(kept)[~sound.numpy(force=True)]:
                allowed[number] = False
                self._leave_out(reports[number].name)
        if isinstance(held.coding, Quantities):
            held.coding.smear(outputs, held.encoded)
            training.coding = held.coding.to(training.placement.device)
        shares = dict(zip(kept, (stack.weights / stack.weights.sum()).tolist(), strict=True))
        reports = [
            replace(each, weight=shares.get(number, 0.0)) for number, each in enumerate(reports) if allowed[number]
        ]
        return self._finished(members, stack, total, reports, held, outputs)

    def renewed(self, earlier: Predictor, reports: list[MemberReport]) -> FittedBlend:
        """The members and weights of an `earlier` fit, fitted to these labels. No label is held out."""
        nobody = HeldOutSet(self.training, self.training.view.rows[:0], self.training.labels[:0], [])
        fitted = [self._fitted(each.member.with_settings(), each.name, at) for at, each in enumerate(earlier.members)]
        total, sound = stacked_outputs(fitted, earlier.stack, self.training.nodes.view())
        kept = sound.nonzero()[:, 0].tolist()
        for number in {*range(len(fitted))} - {*kept}:
            self._leave_out(fitted[number].name)
        stack = earlier.stack.only(kept, total.device)
        return self._finished([fitted[each] for each in kept], stack, total, reports, nobody, nobody.encoded)

    def _tried(self, trials: Iterable[Trial], held: HeldOutSet) -> tuple[list[Trial], list[MemberReport]]:
        """The trials whose outputs are finite, with those beside the `held` labels, and a report on each."""
        sound, reports = list[Trial](), list[MemberReport]()
        for trial in trials:
            name, trial = trial.member.name, trial._replace(outputs=trial.outputs.to(held.encoded, copy=True))
            name += f" ({len(reports) + 1})" * any(each.name == name for each in reports)
            if trial.outputs.square().sum().isfinite():
                sound.append(trial)
                reports.append(held.report(name, trial))
            else:
                self._leave_out(name)
        return sound, reports

    def _leave_out(self, name: str) -> None:
        log.warning(f"The member {name!r} gave scores that are not finite, so it is left out.")
        self.failed.append(name)

    def _fitted(self, member: Stackable, name: str, number: int, learned: dict | None = None) -> FittedMember:
        training = self.training
        return FittedMember(
            member, member.learn(training) if learned is None else learned, name, (number,), lambda: training
        )

    def _finished(
        self,
        members: list[FittedMember],
        stack: Stack,
        total: Tensor,
        reports: list[MemberReport],
        held: HeldOutSet,
        held_outputs: Tensor,
    ) -> FittedBlend:
        problem, order = self.problem, np.argsort(held.nodes)
        predictor = Predictor.of(members, stack, self.training, problem)
        # The training set refers to itself, so its descriptors would stay until the next collection.
        self.training.nodes.forget()
        if predictor.recording is not self.training.nodes.recording:
            self.training.nodes.recording.messages.clear()
        unreached, rows = unreached_in(problem.train.graph, predictor.connected), held.nodes[order]
        scores, labels = held.coding.decode(held_outputs).cpu()[order], held.labels.numpy(force=True)[order]
        held_out = HeldOut(problem.train.graph.ids[rows], labels, scores, unreached[rows])
        reports = sorted(reports, key=lambda report: -report.weight)
        known = predictor.coding.decode(total)
        return FittedBlend(
            self.estimator,
            problem,
            lambda: predictor,
            known,
            torch.from_numpy(unreached),
            held_out,
            reports,
            self.failed,
        )
