"""The labels that members are judged and weighted by."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.estimators.folds import Folds
from lightning_gdyn.estimators.stack.member import Trial
from lightning_gdyn.estimators.stack.report import MemberReport
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.sources import Problem

# Up to this many outputs of a member are weighed on the host. A GPU would spend longer waiting for the optimiser.
HOST_ENTRIES = 1 << 16


class HeldOutSet:
    """Labelled `nodes` [h] that the members predict without having seen their `labels`.

    Attributes:
        encoded: The labels in the members' columns: [h, w].
        quarters: Places among the nodes, for weights that are fitted without them.
        judged: A mask [h] of those that can tell good members from bad.
        group_size, dependence: Those of the folds.
        prior_strength: How much of the members' prior weights is left, from 1 to 0.
        device: Where these and the `coding` are.
    """

    def __init__(self, training: TrainingSet, nodes: np.ndarray, labels: Tensor, quarters: list[np.ndarray]) -> None:
        self.device = torch.device("cpu") if len(nodes) * training.width <= HOST_ENTRIES else labels.device
        self.nodes, self.labels, self.quarters, self.task = nodes, labels.to(self.device), quarters, training.task
        self.judged, self.group_size, self.dependence = np.ones(len(nodes), bool), 1.0, 1.0
        self.prior_strength = 1.0
        self.coding, self._mean, self._scale = (
            training.coding.to(self.device),
            training.mean.to(self.device),
            training.scale,
        )
        self.encoded = self.coding.encode(self.task.encode(self.labels, training.placement.dtype))

    @classmethod
    def of_folds(cls, training: TrainingSet) -> HeldOutSet:
        folds, held = training.folds, training.folds.held
        found = cls(training, training.view.rows[held], training.labels[held], folds.quarters())
        found.judged, found.group_size, found.dependence = training.judged, folds.group_size, folds.dependence
        return found

    @classmethod
    def of_validation(cls, training: TrainingSet, problem: Problem) -> HeldOutSet:
        val = problem.val
        require(
            len(val) and val.graph is problem.train.graph,
            "Weighing on validation needs validation nodes in the training graph. Set weigh_on to folds.",
        )
        shuffle = np.argsort(np.argsort(training.nodes.order)[val.rows])
        quarters = Folds.stratified(np.zeros(len(val)), training.placement).quarters()
        return cls(training, val.rows[shuffle], val.labels[shuffle], quarters)

    def report(self, name: str, trial: Trial) -> MemberReport:
        """A member's report from its outputs for these nodes, as yet with no weight."""
        member, outputs, targets = trial.member, trial.outputs, (self.encoded - self._mean).nan_to_num()
        # The evidence is Σ aᵢ / √Σ aᵢ², where aᵢ is the inner product of a node's centred outputs and targets.
        agreements = ((outputs - outputs.mean(0)) * (targets - targets.mean(0))).sum(1).double()
        evidence = float(agreements.sum() / agreements.norm().clamp(min=1e-300)) / self.dependence**0.5
        if member.gives_logits(self.coding.link):
            scores = self.coding.decode(outputs)
        else:  # They are first scaled by their least-squares slope.
            slope = (outputs * targets).sum() / outputs.square().sum().clamp(min=1e-30)
            scores = self.coding.inverse(self._mean + slope.where(slope > 0, self._scale) * outputs)
        step = trial.step or member.step
        return MemberReport(name, member.family, self.score(scores), step, 0.0, trial.sources, evidence)

    def score(self, scores: Tensor, rows: Tensor | slice = slice(None)) -> float:
        """The task's metric for these nodes' `scores` [h, c] at `rows`; NaN if it is undefined or means nothing."""
        try:
            return self.task.score(scores[rows], self.labels[rows]) if self.judged.any() else math.nan
        except GdynError:
            return math.nan

    def prior_weights(self, trials: Sequence[Trial], allowed: np.ndarray) -> np.ndarray:
        """What the outputs of each member that is `allowed` are multiplied by, until labels say otherwise."""
        link, width = self.coding.link, self.encoded.shape[1]
        # Most members estimate the standardised targets. This is about the slope of the link's inverse.
        slope = self._scale * {"identity": 1, "sigmoid": 4, "softmax": 4 * max(1, math.log(width))}[link]
        shares = np.array([trial.prior for trial in trials]) * allowed
        slopes = [1.0 if trial.member.gives_logits(link) else slope for trial in trials]
        return self.prior_strength * shares / (shares.sum() or 1) * slopes
