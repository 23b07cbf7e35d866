"""Any estimator as a member."""

import logging
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from lightning_gdyn.errors import GdynError
from lightning_gdyn.estimators.estimator import Estimator
from lightning_gdyn.estimators.fitted import Fitted, State
from lightning_gdyn.estimators.members.member import FITS, Member, hop_cost
from lightning_gdyn.estimators.stack.member import FittedMember, Trial
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.features.descriptor import NEAR_LABELS, NEIGHBORS_COLUMNS
from lightning_gdyn.graph import NodeView, View
from lightning_gdyn.graph.new_nodes import NewNodes
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.sources import Problem, Split
from lightning_gdyn.tasks import Accuracy
from lightning_gdyn.tasks.coding import Quantities

# A chance below this share of an even one counts as none.
LEAST_CHANCE = 0.1
FAMILIES = {"ResidualPropagation": "RP", "LabelPropagation": "LP"}
# What an estimator is taken to cost: a network of this width, trained for so many epochs.
NETWORK_EPOCHS, NETWORK_WIDTH = 200, 64


class CrossFitted(Member):
    """An estimator that is fitted once for each fold, and then to every label. A sixth of the labels stop each fit.

    It scores new nodes as the estimator does by itself.

    Args:
        estimator: The estimator. Only its settings are used, since one that was fitted has seen the held-out labels.
        name: What reports call it.
        place: Its place among the estimators that the blend was given.
    """

    def __init__(self, estimator: Estimator, name: str | None = None, place: int | None = None) -> None:
        self.estimator, self.place = estimator, place

    @property
    def family(self) -> str:
        kind = type(self.estimator).__name__
        return FAMILIES.get(kind, kind)

    def gives_logits(self, link: str) -> bool:
        return link == "softmax"

    def cost(self, training: TrainingSet) -> float:
        nodes = training.nodes
        dense = (
            3
            * NETWORK_WIDTH
            * ((nodes.features.size if nodes.graph.has_features else 0) + 4 * nodes.size * NETWORK_WIDTH)
        )
        return FITS * NETWORK_EPOCHS * (dense + 6 * hop_cost(training, NETWORK_WIDTH))

    def cross_validate(self, training: TrainingSet) -> Iterator[Trial]:
        folds, outputs = training.folds.split(), []
        for fold in folds:
            model = self._fitted(training, *_stopped_within(training.without(fold)))
            outputs.append(_encoded(training, _known_scores(model)[training.view_of(training.nodes, fold).index]))
        yield Trial(self, training.folds.gathered(folds, outputs), self._sources, step=model.step)

    def on_validation(self, training: TrainingSet, problem: Problem, nodes: np.ndarray) -> Trial:
        """One fit, which the problem's validation labels stop, with its outputs for some `nodes`."""
        model = self._fitted(training, problem.train, problem.val)
        return Trial(self, _encoded(training, _known_scores(model)[nodes]), self._sources, _learned(model), model.step)

    def learn(self, training: TrainingSet) -> State:
        return _learned(self._fitted(training, *_stopped_within(training)))

    def outputs(self, fitted: FittedMember, rows: NodeView) -> Tensor:
        model, nodes = self.model(fitted), rows.nodes
        scores = model.score_new(nodes.growth).scores if isinstance(nodes, NewNodes) else _known_scores(model)
        return _encoded(fitted.training, scores[rows.index])

    def influence(self, fitted: FittedMember, node: int, column: int) -> Tensor | None:
        training = fitted.training
        coding = training.coding
        if self.family not in FAMILIES.values() or (isinstance(coding, Quantities) and coding.logarithmic[column]):
            return None
        model = self.model(fitted)
        try:
            terms = model.explain(node, int(coding.order[column])).terms
        except GdynError:
            return None
        parts = training.nodes.view(model.problem.train.rows).scattered(
            terms.to(training.targets)[:, None] / training.scale
        )
        if coding.link == "softmax" and parts.sum():  # The logarithm is shared out in proportion.
            parts *= fitted.outputs(training.nodes.view(slice(node, node + 1)))[0, column] / parts.sum()
        return parts[training.view.index, 0]

    def model(self, fitted: FittedMember) -> Fitted:
        """The estimator's own fitted model."""

        def restore() -> Fitted:
            learned, graph = fitted.learned, fitted.training.nodes.graph
            views = [
                View(graph, each["nodes"].numpy(force=True), each["labels"])
                for each in (learned["train"], learned["val"])
            ]
            model = self.estimator.restore(_problem(fitted.training, *views), learned["state"])
            model.step = learned["step"]
            return model

        return fitted.cache.get("model", restore)

    @property
    def _sources(self) -> dict[str, float]:
        return {NEIGHBORS_COLUMNS if "features" in self.estimator.reads else NEAR_LABELS: 1.0}

    def _fitted(self, training: TrainingSet, train: View, val: View) -> Fitted:
        return self.estimator.with_settings().as_part(_problem(training, train, val))


def _stopped_within(training: TrainingSet) -> list[View]:
    """The labels to train on, and those to stop by."""
    stops = training.folds.parts % 6 == 5
    return [training.subset(~stops), training.subset(stops)]


def _problem(training: TrainingSet, train: View, val: View) -> Problem:
    """The training graph with these labels and no others. A rare class may be missing among those that stop a fit."""
    labels, task = torch.cat([train.labels, val.labels]).numpy(force=True), training.task
    try:
        if len(val):
            task.metric.bind(val.labels)
    except GdynError:
        task = task.with_settings(metric=Accuracy())
    return Problem.of_labels(training.nodes.graph, task, Split(train.rows, val.rows, val.rows[:0]), labels)


def _learned(model: Fitted) -> State:
    views = {"train": model.problem.train, "val": model.problem.val}
    labels = {name: {"nodes": torch.from_numpy(view.rows), "labels": view.labels} for name, view in views.items()}
    return labels | {"state": model.state(), "step": model.step}


@logging_from(logging.ERROR)  # That this one member's labels do not reach a node says nothing about the blend.
def _known_scores(model: Fitted) -> Tensor:
    return model.scores(model.problem.everyone)


def _encoded(training: TrainingSet, scores: Tensor) -> Tensor:
    """Scores in the form of the members' targets, or as log-chances among several classes: [rows, w]."""
    encoded = training.coding.encode(training.placement.tensor(scores))
    if training.coding.link == "softmax":
        return (normalize(encoded, p=1, eps=1e-30).clamp(min=0) * training.width / LEAST_CHANCE).log1p()
    return (encoded - training.mean) / training.scale
