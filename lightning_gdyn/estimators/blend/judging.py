"""The labels that members are judged and weighted by."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.estimators.blend.member import Member
from lightning_gdyn.estimators.blend.report import MemberReport
from lightning_gdyn.estimators.blend.study import Study


@dataclass
class Judge:
    """Labelled nodes that the members predict without having seen their labels.

    Attributes:
        study: The training labels.
        nodes: The nodes, shuffled: [h].
        labels: Their labels.
        encoded: The same in the members' columns: [h, w].
        ranks: An order of them in which every kth makes a stratified fold.
    """

    study: Study
    nodes: np.ndarray
    labels: Tensor
    encoded: Tensor
    ranks: np.ndarray

    @classmethod
    def of_folds(cls, study: Study) -> "Judge":
        rows = study.held
        return cls(study, study.nodes[rows], study.labels[rows], study.encoded[rows], study.ranks[rows])

    @classmethod
    def of_validation(cls, study: Study) -> "Judge":
        problem, val = study.problem, study.problem.val
        require(
            len(val) and val.graph is problem.train.graph,
            "Weighing on validation needs validation nodes in the training graph. Set weigh_on to folds.",
        )
        shuffle = np.argsort(np.argsort(study.scope.order)[val.rows])
        encoded = study.coding.encode(problem.task.encode(val.labels[shuffle], study.placement.dtype))
        return cls(study, val.rows[shuffle], val.labels[shuffle], encoded, np.arange(len(val)))

    def report(self, member: Member, scores: Tensor) -> MemberReport:
        """A member's report from its `scores` [h, w] for these nodes, as yet with no weight."""
        targets = (self.encoded - self.study.mean).nan_to_num()
        # The evidence is Σ aᵢ / √Σ aᵢ², where aᵢ is the inner product of a node's centred scores and targets.
        agreements = ((scores - scores.mean(0)) * (targets - targets.mean(0))).sum(1).double()
        evidence = float(agreements.sum() / agreements.norm().clamp(min=1e-300))
        score = self._metric(member, scores, targets)
        return MemberReport(member.name, member.family, score, member.step, 0.0, member.sources, evidence)

    def _metric(self, member: Member, scores: Tensor, targets: Tensor) -> float:
        """Scores that are not logits are first scaled by their least-squares slope."""
        study = self.study
        if member.gives_logits(study.coding.link):
            decoded = study.coding.decode(scores)
        else:
            slope = (scores * targets).sum() / scores.square().sum().clamp(min=1e-30)
            decoded = study.coding.inverse(study.mean + (slope if slope > 0 else study.scale) * scores)
        try:
            return study.problem.task.score(decoded, self.labels)
        except GdynError:
            return math.nan
