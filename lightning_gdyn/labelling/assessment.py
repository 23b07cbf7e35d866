"""What a labelling's held-out labels say of its predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from lightning_gdyn.analysis import label_distances
from lightning_gdyn.estimators.stack.fitted import LEAST_EVIDENCE
from lightning_gdyn.labelling.expectation import ExpectedScore, expected_score, score_of, wilson_interval
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.labelling.shift import Shift, find_shift, quantiles
from lightning_gdyn.sources import Problem
from lightning_gdyn.tasks import Accuracy, RocAuc
from lightning_gdyn.tasks.calibration import Predictions
from lightning_gdyn.tasks.calibration.thresholds import PrecisionRecall

# With fewer labels, held-out scores say too little to calibrate or to promise anything.
MIN_LABELS = 20
# Under cross-validation labels predict each other, so their errors go together and the variance is this much larger.
DEPENDENCE = 1.5
# The last fit has up to a third more labels than those that were scored. If the error falls as the cube root of the
# labels, as on a steep learning curve, it loses this share.
REFIT_GAIN = 0.1
# For a class with a smaller share of the labels, precision and recall are shown in the place of accuracy.
RARE = 0.25
SHOWN_RECALLS = (0.25, 0.5, 0.75, 0.9)
# A ranking's recall is given among these percentages of the nodes. The first is its expected score.
TOP_PERCENTS = (10, 1, 5, 25)


@dataclass
class Assessment:
    """The test nodes of a split column if there are any, and else the labels that the blend held out.

    Attributes:
        labelling: The model.
        problem: What it was fitted on.
        timed: Whether the held-out labels are the latest, which then stand for the future as they are.
        shows_skill: Whether the blend's lead over a constant guess is more than the choice among members explains.
        bipartite: Whether there are two kinds of node. If only one has labels, the score is expected of that one.
        has_networks: Whether a network has weight. Its fits on folds are less sure than its last, on any nodes.
    """

    labelling: Labelling
    problem: Problem
    timed: bool = False
    shows_skill: bool = True
    bipartite: bool = False
    has_networks: bool = False
    has_predictions: ClassVar[bool] = True

    def __post_init__(self) -> None:
        model, test = self.labelling, self.problem.split.test
        self.nodes, self.labels, self.scores = (
            model.held_out.nodes,
            model.held_out.labels,
            model.held_out.decoded(model.task),
        )
        if len(test):
            self.nodes, self.labels, self.scores = test, self.problem.labels[test], model.scores.at(test)
        self.rest = np.setdiff1d(np.arange(len(model.unreached)), model.given.nodes)
        other_side = _other_side(self.problem) if self.bipartite else None
        self.is_one_sided = other_side is not None
        if other_side is not None:
            self.rest = np.setdiff1d(self.rest, other_side)

    @cached_property
    def predictions(self) -> Predictions:
        return self.labelling.calibration(self.scores)

    @property
    def subject(self) -> str:
        """The nodes that the expected score is for."""
        return ("later nodes" if self.timed else "the unlabelled nodes") + " on the labelled side" * self.is_one_sided

    @property
    def has_rare_class(self) -> bool:
        positive, labels = self.labelling.positive, self.problem.labels[self.problem.split.train]
        return positive is not None and bool(in_class(labels, positive).mean() < RARE)

    @cached_property
    def shift(self) -> Shift | None:
        if self.timed or not len(self.nodes):
            return None
        outputs = self._outputs(self.labelling.scores.values)
        outputs[self.nodes] = self._outputs(self.scores.values)
        return find_shift(
            self.problem, self.nodes, self.rest, np.full_like(outputs, 0.5) if self.has_networks else outputs
        )

    @cached_property
    def expected(self) -> list[ExpectedScore]:
        """In the task's metric; and in accuracy for two common classes, or if that metric is undefined here."""
        task = self.labelling.task
        if len(self.nodes) < 2:
            return []
        is_defined = not np.isnan(score_of(task.metric, self.predictions.scored_by(task.metric), self.labels))
        is_even = task.kind == "binary" and not self.has_rare_class
        metrics = [task.metric] * is_defined + [Accuracy()] * (is_even or not is_defined)
        guess = task.decode(self.problem.targets.nanmean(0).cpu()).numpy()
        if task.metric.name == "mae":
            guess = np.median(self.problem.labels[self.problem.split.train], 0)
        weights = self.shift.weights if self.shift else None
        is_tested = len(self.problem.split.test) > 0
        spread = len(self.rest), weights, 1.0 if is_tested else DEPENDENCE
        expected = [
            expected_score(metric, self.predictions.scored_by(metric), self.labels, guess, *spread)
            for metric in {metric.name: metric for metric in metrics}.values()
        ]
        if self.shift and weights is None:
            return [each.without_interval() for each in expected]
        could_be_chance = not (self.shows_skill or self._ranks_beyond_chance())
        return expected if is_tested else [each.widened(REFIT_GAIN, could_be_chance) for each in expected]

    @cached_property
    def curve(self) -> PrecisionRecall | None:
        """Precision and recall of the class of interest, if there is one and these nodes have it."""
        positive = self.labelling.positive
        if positive is None or not (is_positive := in_class(self.labels, positive)).any():
            return None
        return PrecisionRecall.of(self.predictions.details[:, positive], is_positive)

    def cut_offs(self) -> list[dict[str, float]]:
        """Some thresholds, with their held-out precision and recall, and how many unlabelled nodes pass them."""
        if not (curve := self.curve):
            return []
        model = self.labelling
        probabilities = model.calibration(model.scores.at(self.rest)).details[:, model.positive]
        thresholds = curve.thresholds[np.searchsorted(curve.recall, SHOWN_RECALLS)].tolist()
        thresholds += filter(None, [getattr(model.calibration, "threshold", None)])
        places = {each: int(np.sum(curve.thresholds >= each)) - 1 for each in sorted(thresholds, reverse=True)}
        return [
            {
                "threshold": threshold,
                "precision": float(curve.precision[place]),
                "recall": float(curve.recall[place]),
                "flagged": int(np.sum(probabilities >= threshold)),
            }
            for threshold, place in places.items()
            if place >= 0
        ]

    def _ranks_beyond_chance(self) -> bool:
        """Mann and Whitney's test for two classes. Unlike the blend's own, it can be passed with few positives."""
        if self.labelling.task.kind != "binary":
            return False
        area, count, ones = score_of(RocAuc(), self.scores.values, self.labels), len(self.labels), self.labels.sum()
        variance = (count + 1) / max(12 * ones * (count - ones), 1) * (1.0 if self.timed else DEPENDENCE)
        return bool(area - 0.5 > LEAST_EVIDENCE * variance**0.5)

    def _outputs(self, scores: np.ndarray) -> np.ndarray:
        """One number between 0 and 1 for each node's scores."""
        if self.labelling.task.kind == "regression":
            return quantiles(scores[:, 0], np.sort(self.labels[:, 0]))
        return (scores[:, 1] if self.labelling.task.kind == "binary" else scores.max(1)).astype(np.float64)


class RankingAssessment(Assessment):
    """Nobody labelled the held-out negatives, so all that can be said is where the held-out positives rank."""

    has_predictions, shift, curve = False, None, None
    subject = "the positives that are not labelled"

    @cached_property
    def expected(self) -> list[ExpectedScore]:
        """The share of the held-out positives that would be among the top unlabelled nodes.

        Their rivals are the sampled nodes, which the same fits scored. A positive comes after all that it ties with.
        """
        positives, rivals = (self.scores.values[self.labels == label, 1] for label in (1, 0))
        if len(positives) < MIN_LABELS:
            return []
        ahead, expected = 1 - np.searchsorted(np.sort(rivals), np.nan_to_num(positives)) / len(rivals), []
        for percent in TOP_PERCENTS:
            recall, count, chance = float(np.mean(ahead < percent / 100)), len(positives), percent / 100
            low, high = wilson_interval(recall, recall * (1 - recall) / count, count)
            expected.append(ExpectedScore(f"recall_in_top_{percent}%", recall, low, high, chance, low > chance))
        return expected


def _other_side(problem: Problem) -> np.ndarray | None:
    """The nodes at an odd distance from the labels, if the graph is bipartite and all labels are on one side."""
    is_odd = np.nan_to_num(distances := label_distances(problem.train), posinf=0) % 2 == 1
    links = problem.graph.edges.undirected.tocoo()
    within = (is_odd[links.row] == is_odd[links.col]) & np.isfinite(distances)[links.row]
    return None if within.any() else np.flatnonzero(is_odd)


def in_class(labels: np.ndarray, number: int) -> np.ndarray:
    """A mask of the nodes that have a class or a label."""
    return labels == number if labels.ndim == 1 else labels[:, number] == 1
