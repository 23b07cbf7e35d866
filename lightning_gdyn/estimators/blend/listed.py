"""Any estimator as a member: it is fitted once for each fold."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from lightning_gdyn.errors import GdynError
from lightning_gdyn.estimators import iterative
from lightning_gdyn.estimators.blend.coding import Quantities
from lightning_gdyn.estimators.blend.descriptors import NEAR_LABELS, NEIGHBORS_COLUMNS
from lightning_gdyn.estimators.blend.member import Member
from lightning_gdyn.estimators.blend.scope import BOTH, Scope
from lightning_gdyn.estimators.blend.study import Study
from lightning_gdyn.estimators.estimator import Estimator
from lightning_gdyn.estimators.fitted import Fitted
from lightning_gdyn.graph import View
from lightning_gdyn.sources.splits import Split

FOLDS = 4
# One label in so many is kept from the estimator's training, to stop it by.
STOPPING_EVERY = 7
# A chance below this share of an even one counts as none.
LEAST_CHANCE = 0.1
FAMILIES = {"ResidualPropagation": "RP", "LabelPropagation": "LP"}


@dataclass
class Listed(Member):
    """An estimator that the user listed, or a network. A new node takes the mean of its neighbours' scores.

    Attributes:
        place: Its place among the blend's estimators.
        kind: The name of its class.
        reads_features: Whether it reads the columns.
        stops_on_validation: Whether it is fitted to the problem as it is, and not stopped on some training labels.
        estimator: The estimator itself. The blend's settings hold it, so it is not saved here.
        steps: The step at which its last fit stopped.
    """

    place: int = 0
    kind: str = ""
    reads_features: bool = False
    stops_on_validation: bool = False
    estimator: Estimator | None = field(default=None, metadata={"saved": False})
    steps: int | None = None

    @property
    def family(self) -> str:
        return FAMILIES.get(self.kind, self.kind)

    @property
    def sources(self) -> dict[str, float]:
        return {NEIGHBORS_COLUMNS if self.reads_features else NEAR_LABELS: 1.0}

    @property
    def step(self) -> int | None:
        return self.steps

    def gives_logits(self, link: str) -> bool:
        return link == "softmax"

    def validate(self, study: Study) -> Iterator[tuple[Member, Tensor]]:
        masks, parts = study.folds(FOLDS), []
        for mask in masks:
            fitted = self._fitted(study, ~mask)
            parts.append(_encoded(study, fitted)[study.nodes[mask]])
        yield replace(self, steps=fitted.step), study.gathered(masks, parts)

    def fit(self, study: Study) -> Self:
        fitted = self._fitted(study, np.ones(len(study), bool))
        study.scope.memory.states[self.name] = _encoded(study, fitted) * (study.scope.degrees(BOTH) + 1).sqrt()
        return replace(self, steps=fitted.step)

    def scores(self, scope: Scope, rows: slice = slice(None)) -> Tensor:
        stored = scope.state(self.name, lambda graph: graph.memory.states[self.name])
        return stored[rows] / (scope.degrees(BOTH)[rows] + 1).sqrt()

    def influence(self, study: Study, node: int, column: int) -> Tensor | None:
        coding, graph = study.coding, study.scope.graph()
        if self.family not in FAMILIES.values() or (isinstance(coding, Quantities) and coding.logarithmic[column]):
            return None
        fitted = self._fitted(study, np.ones(len(study), bool))
        try:
            terms = fitted.explain(int(graph.ids[node]), int(coding.order[column])).terms
        except GdynError:
            return None
        parts = study.targets.new_zeros(graph.num_nodes)
        parts[graph.positions(fitted.problem.train.ids)] = terms.to(parts) / study.scale
        if coding.link == "softmax" and parts.sum():  # The logarithm is shared out in proportion.
            parts *= self.scores(study.scope, slice(node, node + 1))[0, column] / parts.sum()
        return parts[study.nodes]

    def _fitted(self, study: Study, shown: np.ndarray) -> Fitted:
        assert self.estimator
        if self.stops_on_validation:
            return self.estimator.with_settings().as_part(study.problem)
        ids, stopping = study.scope.graph().ids[study.nodes], study.ranks % STOPPING_EVERY == STOPPING_EVERY - 1
        split = Split(np.sort(ids[shown & ~stopping]), np.sort(ids[shown & stopping]), ids[:0])
        # An estimator that was fitted before has seen the held-out labels, so only its settings are used.
        return self.estimator.with_settings().as_part(study.problem.with_split(split).with_task(study.problem.task))


def _encoded(study: Study, fitted: Fitted) -> Tensor:
    """The scores [n, w] of every node, in the form of the study's targets, or as log-chances among several classes."""
    # A warning that this one member's labels do not reach a node says nothing about the blend.
    disabled, iterative.log.disabled = iterative.log.disabled, True
    try:
        encoded = study.coding.encode(study.placement.tensor(fitted.scores(View(study.scope.graph()))))
    finally:
        iterative.log.disabled = disabled
    if study.coding.link == "softmax":
        return (normalize(encoded, p=1, eps=1e-30).clamp(min=0) * study.width / LEAST_CHANCE).log1p()
    return (encoded - study.mean) / study.scale
