"""Which held-out labels speak for the unlabelled nodes, and how much each counts."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch

from lightning_gdyn.estimators import FittedBlend, HeldOut
from lightning_gdyn.labelling.expectation import effective_size, resampled
from lightning_gdyn.labelling.shift import Comparison
from lightning_gdyn.tasks.coding import Quantities

# With fewer labels, held-out scores say too little to promise anything.
MIN_LABELS = 20
# A shift is passed over if its weights would cost less than this share of the labels.
LEAST_LOSS = 0.1
# Weights cannot speak for the rest if this share of it is unlike every labelled node, or they leave this share of the
# labels.
MOST_UNMATCHED, LEAST_LEFT = 0.1, 0.1
# How common each class is among the rest is known only if the model explains this share of the classes.
LEAST_EXPLAINED = 0.3
# For a calibration, weights are evened out until they leave this share.
LEAST_CALIBRATED = 0.25
# In a random sample, classes with one label hold at most about so many times the labels of those with two.
SINGLES_PER_PAIRED = 3
# An audit of so many nodes gives a share to within 5 points, and a rare class needs about so many examples.
AUDIT_NODES, AUDIT_EXAMPLES = 400, 50


@dataclass
class Representation:
    """Labelled nodes that stand for the unlabelled ones.

    Attributes:
        held: Those nodes, with their held-out scores.
        weights: How much each counts, [h].
        rivals: Other weights that may be the right ones. An interval holds the scores under them too.
        ratios: For a calibration, how many times as common each class is among the unlabelled nodes.
        caveat: What the user should know of all this.
        holds: Whether a score of these nodes, so weighted, holds for the unlabelled ones.
    """

    held: HeldOut
    weights: np.ndarray
    rivals: list[np.ndarray] = field(default_factory=list)
    ratios: list[float] | None = None
    caveat: str | None = None
    holds: bool = True

    @classmethod
    def even(cls, held: HeldOut) -> Representation:
        return cls(held, np.ones(len(held.nodes)))

    @classmethod
    def of(
        cls, fitted: FittedBlend, held: HeldOut, rest: np.ndarray, audited: np.ndarray | None, by_confidence: bool
    ) -> Representation:
        """For the nodes in `rest`: all the `held` labels, or only those that the mask `audited` [n] marks."""
        comparison = Comparison(fitted, rest, by_confidence)
        if audited is None:
            shift = comparison.shift(held)
            ratios = None if shift is None or shift.ratios is None else shift.ratios ** _trust(held)
        else:
            held = held.at(audited[held.nodes])
            ratios = _audited_ratios(held) if comparison.has_classes else None
            shift = comparison.shift(held, ratios, finds_ratios=False)
        found = cls(held, *_counted(fitted, held), None if ratios is None else ratios.tolist())
        if not shift:
            return found
        left, is_matched = effective_size(shift.weights), shift.unmatched <= MOST_UNMATCHED
        if is_matched and shift.ratios is None and left > (1 - LEAST_LOSS) * len(held.nodes):
            return found
        found.rivals = [found.weights, *(each * shift.weights for each in found.rivals)]
        found.weights = found.weights * shift.weights
        if audited is not None:
            doubt = (
                f"{shift.difference}, even those of the audit. So it seems not to be random, and no score is promised."
            )
            return found if is_matched else replace(found, caveat=doubt, holds=False)
        if fitted.task.kind == "regression":
            found.rivals.append(found.rivals[0] * comparison.by_value(held))
        found.holds = is_matched and left >= max(MIN_LABELS, LEAST_LEFT * len(held.nodes))
        found.holds &= not shift.is_by_value and (shift.ratios is None or _explained(held) >= LEAST_EXPLAINED)
        found.caveat = shift.difference + (
            ", so each counts by how much it resembles the rest. "
            if found.holds
            else ", and no weights make up for that. So no score is promised, and the confidence may be too high. "
        )
        found.caveat += _audit_sentence(found, fitted.task.kind == "binary", len(rest))
        return found

    @property
    def sample(self) -> HeldOut:
        """The nodes, each about as often as its weight says, for a calibration. No few of them may decide it."""
        weights = self.weights
        while weights.any() and effective_size(weights) < LEAST_CALIBRATED * np.count_nonzero(weights):
            weights = weights**0.9
        return self.held.at(resampled(weights, len(weights))) if weights.any() else self.held


def _explained(held: HeldOut) -> float:
    """The share of the variance of the classes that their held-out chances explain."""
    classes = np.eye(held.scores.shape[1], dtype=np.float32)[held.labels.clip(max=held.scores.shape[1] - 1)]
    return float(1 - np.square(held.scores.numpy() - classes).mean() / classes.var(0).mean())


def _trust(held: HeldOut) -> float:
    """How much of a shift in the classes is corrected. A weak model would blame any difference on a rare class."""
    return float(np.clip(_explained(held) / LEAST_EXPLAINED, 0, 1) ** 2)


def _audited_ratios(audit: HeldOut) -> np.ndarray:
    """The ratios under which the classes' chances add up to their counts in the audit, each with two labels more."""
    chances = audit.scores.double().numpy().clip(min=1e-12)
    counts, ratios = np.bincount(audit.labels, minlength=chances.shape[1]), np.ones(chances.shape[1])
    for _ in range(50):
        ratios = (counts + 2) / ((1 / (chances @ ratios)) @ chances + 2)
    return ratios


def _audit_sentence(found: Representation, is_binary: bool, unlabelled: int) -> str:
    count = float(AUDIT_NODES)
    if is_binary:
        share = np.average(found.held.labels == 1, weights=found.weights)
        count = max(count, AUDIT_EXAMPLES / max(min(share, 1 - share), 1e-9))
    return (
        f"An audit of about {min(unlabelled, int(float(f'{count:.2g}'))):,} nodes would settle it: draw them at "
        "random, label them, and mark them with --audit."
    )


def wild_labels(fitted: FittedBlend, held: HeldOut) -> np.ndarray:
    """A mask [h] of the quantities that the blend did better to take for mistakes."""
    coding = fitted.predictor.coding
    if not isinstance(coding, Quantities):
        return np.zeros(len(held.nodes), bool)
    return coding.is_wild(fitted.task.encode(torch.from_numpy(held.labels), coding.offset.dtype)).numpy()


def _counted(fitted: FittedBlend, held: HeldOut) -> tuple[np.ndarray, list[np.ndarray]]:
    """Weights for labels that may tell nothing of the rest, and their rivals.

    A wild label may be a mistake, or may be true. The only label of a class is always missed while it is held out. In
    a random sample it stands for the classes that nobody has named (Good 1953), but not if one of each was chosen.
    """
    everyone = np.ones(len(held.nodes))
    if fitted.task.kind != "multiclass":
        wild = wild_labels(fitted, held)
        return everyone - wild, [everyone] * bool(wild.any())
    counts = np.bincount(fitted.problem.labels[fitted.problem.split.train], minlength=held.labels.max() + 1)
    is_single = counts[held.labels] == 1
    share = SINGLES_PER_PAIRED * np.sum(counts[held.labels] == 2) / max(1, is_single.sum())
    return everyone, [np.where(is_single, share, 1.0)] * bool(share < 1 and 0 < is_single.mean() < 1)
