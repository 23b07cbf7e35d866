"""Measuring a node's reasons, and tabling those that lead."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.estimators import Predictor
from lightning_gdyn.estimators.fitted import NewScores
from lightning_gdyn.estimators.node_record import neighbor_counts
from lightning_gdyn.graph import NodeView
from lightning_gdyn.labelling.model import Arrivals, Labelling
from lightning_gdyn.labelling.names import position
from lightning_gdyn.labelling.reasons.columns import Columns
from lightning_gdyn.labelling.reasons.neighbors import Neighbors
from lightning_gdyn.labelling.reasons.reason import Reason, Removal
from lightning_gdyn.labelling.reasons.surroundings import Surroundings
from lightning_gdyn.runtime.isolation import full_precision
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.sources.labels import LABEL_SEPARATOR
from lightning_gdyn.tasks import Regression
from lightning_gdyn.tasks.calibration import Scores

log = logging.getLogger(__name__)

TOP_REASONS = 5
# An effect is named if it passes both of these: in log-odds or a quantity's deviations, and as a share of the largest.
LEAST_EFFECT, LEAST_SHARE = 0.02, 0.05
# A small one may be noise, and must have a larger share.
SMALL_EFFECT, LEAST_SHARE_IF_SMALL = 0.2, 1 / 3
TYPICAL_NODES, NAMED_PARTS = 2000, 2
COLUMNS = ["id", "label", "score", "rank", "reason", "effect", "without", "kind", "about", "names"]


class Finding(NamedTuple):
    """A `reason`, its `effect` on the log-odds or the quantity, and the probability or quantity `without` it."""

    reason: Reason
    effect: float
    without: float


class Explanation(NamedTuple):
    """Why a node has its `score`, which is a probability or a quantity, for one `label`.

    Attributes:
        ids: Those of its surroundings, with its own first.
        findings: Every reason that was measured, the largest effect first.
        unit: That of the effects: 1 for log-odds, or the deviation of a quantity.
    """

    ids: np.ndarray
    label: str
    score: float
    findings: list[Finding]
    unit: float

    def leading(self, top: int = TOP_REASONS) -> list[Finding]:
        """The first `top` findings, less those whose effects are not worth naming."""
        sizes = np.abs([each.effect / self.unit for each in self.findings[:top]])
        shares = np.where(sizes < SMALL_EFFECT, LEAST_SHARE_IF_SMALL, LEAST_SHARE)
        return self.findings[: np.sum((sizes >= LEAST_EFFECT) & (sizes >= shares * sizes.max(initial=0)))]


class Explainer:
    """effect = f(node) − f(node without the reason), for the blend's log-odds or quantity f.

    A node costs one new node for each of its reasons, and a few hops within its surroundings. Each member that walks
    the graph takes one product with a single column.

    Attributes:
        caveat: A sentence on the members that are held fixed, if there are any.
    """

    def __init__(self, model: Labelling, predictor: Predictor) -> None:
        self.model, self.predictor, self.training = model, predictor, predictor.training
        predictor.record()
        self._places = np.full(self.training.nodes.size, -1)
        self._places[self.training.view.rows] = np.arange(len(self.training))
        self._neighbors = Neighbors(model, neighbor_counts(self.training.nodes.graph.edges))
        fixed = ", ".join(each.name for each in predictor.members if not each.member.replays)
        self.caveat = fixed and f"The reasons leave out what comes through {fixed}, which needs the whole graph."
        if self.caveat:
            log.warning(self.caveat)

    @classmethod
    def of(cls, model: Labelling, predictor: Predictor) -> Self:
        """The one that the model keeps."""
        return model.cache.get("explainer", lambda: cls(model, predictor), predictor)

    def of_known(self, ids: Iterable[Any], label: str | int | None = None) -> Iterator[Explanation]:
        """For the class that `label` names, or else the one that is predicted for each node."""
        model, nodes = self.model, self.training.nodes
        numbers = [position(model.ids, model.encoder.id_type, each, "node") for each in ids]
        for number in numbers:
            require(model.predicted[number], f"{model.ids[number]!r} is not of the kind of node that is predicted.")
        return (self._explained(nodes.view(np.array([number])), label) for number in numbers)

    def of_queue(self, count: int, label: str | int | None = None) -> Iterator[Explanation]:
        """The unlabelled nodes that score highest: for `label`, the class of interest, or else their own prediction."""
        require(count >= 1, f"The queue must have at least 1 node, not {count}.")
        model, nodes = self.model, self.model.unlabelled
        column = model.positive if label is None else model.column_of(label)
        scores = model.scores.values[nodes]
        order = np.argsort(-(scores.max(1) if column is None else scores[:, column]), kind="stable")
        return self.of_known(model.ids[nodes[order[:count]]], None if column is None else model.task.columns[column])

    def of_new(self, rows: Any, edges: Any = None, label: str | int | None = None) -> Iterator[Explanation]:
        """For new nodes, given as to `predict_new`. The graph is first joined with them, in O(edges)."""
        new = self.model.arrivals(rows, edges, self.predictor)
        nodes = self.predictor.new_nodes(new.growth)
        with logging_from(logging.WARNING):  # Joining says that the model is run on the whole graph, and it is not.
            _ = nodes.graph
        return (self._explained(nodes.view(np.array([place])), label, new) for place in new.asked)

    def table(self, explanations: Iterable[Explanation], top: int = TOP_REASONS) -> pd.DataFrame:
        """One row for each leading reason. A node that has none gets one row that says so."""
        require(top >= 1, f"top must be at least 1, not {top}.")
        rows: list[tuple[Any, ...]] = []
        for each in explanations:
            nothing = Finding(Reason("column", "", "no reason was found", Removal()), 0.0, each.score)
            for rank, (reason, *sizes) in enumerate(each.leading(top) or [nothing], 1):
                more = reason.about and reason.kind, reason.about, LABEL_SEPARATOR.join(reason.names)
                rows.append((each.ids[0], each.label, each.score, rank, reason.sentence, *sizes, *more))
        return self.model.typed(pd.DataFrame(rows, columns=COLUMNS))

    @cached_property
    def _columns(self) -> Columns:
        nodes = np.flatnonzero(self.model.predicted)
        return Columns(self.model.encoder, self.training.nodes.features[nodes[:: 1 + len(nodes) // TYPICAL_NODES]])

    @torch.no_grad()
    @full_precision()
    def _explained(self, row: NodeView, label: str | int | None, new: Arrivals | None = None) -> Explanation:
        model, around = self.model, Surroundings(self.model, self.predictor, row, new)
        column = self._column(around, label)
        reasons = list(self._columns.reasons(around.features)) if self.predictor.columns else []
        reasons += self._neighbors.reasons(around, column)
        measured = [*reasons, *(part for each in reasons for part in each.parts)]
        outputs = around.outputs([Removal(), *(each.removal for each in measured)], self._places)
        scores = self._scores(around, outputs)
        levels, shown = self._levels(outputs, scores, column), model.calibration.shown(scores)
        score, *without = (shown.labels if model.task.kind == "regression" else shown.details)[:, column].tolist()
        effects = dict(zip(measured, (levels[0] - levels[1:]).tolist(), strict=True))
        findings = [Finding(_worded(each, effects), effects[each], without[at]) for at, each in enumerate(reasons)]
        findings.sort(key=lambda each: -abs(each.effect))
        unit = model.task.scale[column] if isinstance(model.task, Regression) else 1.0
        return Explanation(around.ids, model.task.columns[column], score, findings, unit)

    def _column(self, around: Surroundings, label: str | int | None) -> int:
        model = self.model
        if label is not None:
            return model.column_of(label)
        if around.is_known[0]:
            return model.calibration.leading_column(model.scores.at(around.numbers[:1]))
        return model.calibration.leading_column(self._scores(around, around.as_new))

    def _scores(self, around: Surroundings, outputs: Tensor) -> Scores:
        is_unreached = bool(around.is_known[0] and self.model.unreached[around.numbers[0]])
        scores = self.predictor.coding.decode(outputs).cpu()
        return self.model.decoded(NewScores(scores, torch.full([len(scores)], is_unreached)))

    def _levels(self, outputs: Tensor, scores: Scores, column: int) -> np.ndarray:
        """What effects are measured in: the quantity, or the log-odds of one class or label before calibration."""
        if self.model.task.kind == "regression":
            return scores.values[:, column]
        coding, logits = self.predictor.coding, outputs.double().cpu()
        own, sign = coding.column(column)
        rivals = logits.index_fill(1, torch.tensor(own), -torch.inf).logsumexp(1) if coding.link == "softmax" else 0
        return (sign * logits[:, own] - rivals).numpy()


def _worded(reason: Reason, effects: dict[Reason, float]) -> Reason:
    """With the sentences of the parts that do most of what the whole does."""
    if not reason.parts:
        return reason
    first, *others = sorted(reason.parts, key=lambda part: -effects[part] * effects[reason])[:NAMED_PARTS]
    named = [first, *(part for part in others if effects[part] * effects[reason] > effects[reason] ** 2 / 4)]
    return replace(reason, sentence=", and ".join(part.sentence for part in named))
