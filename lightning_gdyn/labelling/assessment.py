"""What a labelling's held-out labels say of its predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from lightning_gdyn.estimators.stack.fitted import LEAST_EVIDENCE
from lightning_gdyn.labelling.expectation import (
    ExpectedScore,
    effective_size,
    expected_score,
    score_of,
    wilson_interval,
)
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.labelling.representation import MIN_LABELS, Representation
from lightning_gdyn.sources import Problem
from lightning_gdyn.tasks import Accuracy, AveragePrecision, Metric, RocAuc
from lightning_gdyn.tasks.calibration import Predictions
from lightning_gdyn.tasks.calibration.thresholds import PrecisionRecall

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
# It is promised only if so many unlabelled nodes for each score like the better half of the positives.
LEAST_UNKNOWN = 1.0


@dataclass
class Assessment:
    """What to expect of a labelling on the nodes in `rest`.

    Attributes:
        labelling: The model.
        problem: What it was fitted on.
        representation: The test nodes of a split column, or labels that the blend held out.
        rest: The nodes that are predicted.
        shows_skill: Whether the blend's lead over a constant guess is more than the choice among members explains.
        groups: The group of each node's label [n], if labels were held out in groups.
    """

    labelling: Labelling
    problem: Problem
    representation: Representation
    rest: np.ndarray
    shows_skill: bool = True
    groups: np.ndarray | None = None
    has_predictions: ClassVar[bool] = True
    subject: ClassVar[str] = "the unlabelled nodes"

    def __post_init__(self) -> None:
        held, self.timed = self.representation.held, self.problem.source.times is not None
        self.nodes, self.labels, self.scores = held.nodes, held.labels, held.decoded(self.labelling.task)

    @property
    def caveat(self) -> str | None:
        return self.representation.caveat

    @cached_property
    def predictions(self) -> Predictions:
        return self.labelling.calibration(self.scores)

    @property
    def has_rare_class(self) -> bool:
        positive, labels = self.labelling.positive, self.problem.labels[self.problem.split.train]
        return positive is not None and bool(in_class(labels, positive).mean() < RARE)

    @cached_property
    def expected(self) -> list[ExpectedScore]:
        """In the task's metric; and in accuracy for two common classes, or if that metric is undefined here."""
        task = self.labelling.task
        if len(self.nodes) < 2 or not self.representation.weights.any():
            return []
        is_defined = not np.isnan(score_of(task.metric, self.predictions.scored_by(task.metric), self.labels))
        is_even = task.kind == "binary" and not self.has_rare_class
        metrics = [task.metric] * is_defined + [Accuracy()] * (is_even or not is_defined)
        guess = task.decode(self.problem.targets.nanmean(0).cpu()).numpy()
        if task.metric.name == "mae":
            guess = np.median(self.problem.labels[self.problem.split.train], 0)
        return [self._expected(metric, guess) for metric in {metric.name: metric for metric in metrics}.values()]

    def _expected(self, metric: Metric, guess: np.ndarray) -> ExpectedScore:
        found, is_tested = self.representation, self.nodes[0] in self.problem.split.test
        parts = metric, self.predictions.scored_by(metric), self.labels, guess, len(self.rest)
        if not found.holds or (found.caveat and isinstance(metric, AveragePrecision)):
            return expected_score(*parts).without_interval()
        dependence = 1.0 if is_tested else self._dependence
        expected = expected_score(*parts, found.weights, dependence)
        for weights in found.rivals:
            expected = expected.covering(expected_score(*parts, weights, dependence))
        if is_tested:
            return expected
        if self.groups is not None and self.labelling.task.kind == "multiclass":
            # A few groups may all be predicted well, and yet have missed whole classes.
            sizes = np.bincount(self.groups[self.nodes])
            low = expected.score * wilson_interval(1.0, 0.0, effective_size(sizes))[0]
            expected = expected.covering(expected._replace(low=low))
        return expected.widened(self._refit_gain, not (self.shows_skill or self._ranks_beyond_chance()))

    @cached_property
    def _dependence(self) -> float:
        """How many times the variance of independent errors theirs is. Those of one group may go together."""
        if self.groups is None:
            return DEPENDENCE
        errors = 1.0 * self.labelling.calibration.correctness(self.predictions, self.labels)
        if self.labelling.task.kind == "regression":
            errors = np.nan_to_num(abs(self.scores.values - self.labels)).sum(1)
        errors = self.representation.weights * (errors - np.average(errors, weights=self.representation.weights))
        return DEPENDENCE * max(
            1.0, np.square(np.bincount(self.groups[self.nodes], errors)).sum() / max(errors @ errors, 1e-30)
        )

    @property
    def _refit_gain(self) -> float:
        """To hold out one of a class's few labels is to lose much of what is known of it."""
        if self.labels.ndim > 1:
            return REFIT_GAIN
        counts = np.bincount(self.problem.labels[self.problem.split.train], minlength=self.labels.max() + 1)
        return max(REFIT_GAIN, float(np.mean(1 / counts[self.labels].clip(min=2))))

    @cached_property
    def curve(self) -> PrecisionRecall | None:
        """Precision and recall of the class of interest, if there is one and these nodes can tell them.

        Precision rests on how common the class is, which labels that are unlike the rest cannot tell.
        """
        positive, sample = self.labelling.positive, self.representation.sample
        if positive is None or self.caveat or not (marked := in_class(sample.labels, positive)).any():
            return None
        chances = self.labelling.calibration(sample.decoded(self.labelling.task)).details
        return PrecisionRecall.of(chances[:, positive], marked)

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


class RankingAssessment(Assessment):
    """Nobody labelled the held-out negatives, so all that can be said is where the held-out positives rank."""

    has_predictions, curve = False, None
    subject = "the other positives, if the known ones were found at random"

    @cached_property
    def caveat(self) -> str | None:
        """Where most nodes that resemble the known positives are known, a search has used up the easy ones."""
        positives, rivals = self._scores
        if len(positives) < MIN_LABELS:
            return None
        if len(self.rest) * np.mean(rivals >= np.median(positives)) > len(positives) / 2 * LEAST_UNKNOWN:
            return None
        return (
            "Most nodes that resemble the known positives are known already, so the others may be unlike them, and no "
            "score is promised. To learn it, label a random sample of the nodes, and mark it with --audit."
        )

    @property
    def _scores(self) -> tuple[np.ndarray, np.ndarray]:
        return self.scores.values[self.labels == 1, 1], self.scores.values[self.labels == 0, 1]

    @cached_property
    def expected(self) -> list[ExpectedScore]:
        """The share of the held-out positives that would be among the top unlabelled nodes.

        Their rivals are the sampled nodes, which the same fits scored. A positive comes after all that it ties with.
        """
        positives, rivals = self._scores
        if len(positives) < MIN_LABELS:
            return []
        ahead, expected = 1 - np.searchsorted(np.sort(rivals), np.nan_to_num(positives)) / len(rivals), []
        for percent in TOP_PERCENTS:
            recall, count, chance = float(np.mean(ahead < percent / 100)), len(positives), percent / 100
            low, high = wilson_interval(recall, recall * (1 - recall) / count, count)
            expected.append(ExpectedScore(f"recall_in_top_{percent}%", recall, low, high, chance, low > chance))
        return [each.without_interval() for each in expected] if self.caveat else expected


def in_class(labels: np.ndarray, number: int) -> np.ndarray:
    """A mask of the nodes that have a class or a label."""
    return labels == number if labels.ndim == 1 else labels[:, number] == 1
