"""Which held-out labels speak for the unlabelled nodes, and how much each counts."""

from dataclasses import dataclass, field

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
        comparison = Comparison(fitted, rest)
        shift = comparison.shift(held, by_confidence)
        ratios = shift.ratios if shift else None
        if audited is not None:
            held = held.at(audited[held.nodes])
            shift = comparison.shift(held, by_confidence)
        found = cls(held, *_counted(fitted, held), ratios)
        if not shift or (not ratios and effective_size(shift.weights) > (1 - LEAST_LOSS) * len(held.nodes)):
            return found
        found.rivals = [found.weights, *(each * shift.weights for each in found.rivals)]
        found.weights = found.weights * shift.weights
        if audited is not None:
            return found
        left = effective_size(shift.weights)
        found.holds = shift.unmatched <= MOST_UNMATCHED and left >= max(MIN_LABELS, LEAST_LEFT * len(held.nodes))
        found.caveat = shift.difference + (
            ", so each counts by how much it resembles the rest. "
            if found.holds
            else ", and too few of them resemble it. So no score is promised, and the confidence may be too high. "
        )
        found.caveat += audit_sentence(found, fitted.task.kind == "binary", len(rest))
        return found

    @property
    def sample(self) -> HeldOut:
        """The nodes, each about as often as its weight says, for what takes no weights."""
        return self.held.at(resampled(self.weights, len(self.weights))) if len(self.weights) else self.held


def audit_sentence(found: Representation, is_binary: bool, unlabelled: int) -> str:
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
    weights, everyone = 1.0 - wild_labels(fitted, held), np.ones(len(held.nodes))
    if fitted.task.kind == "multiclass":
        counts = np.bincount(fitted.problem.labels[fitted.problem.split.train], minlength=held.labels.max() + 1)
        is_single = counts[held.labels] == 1
        weights[is_single] = min(1, SINGLES_PER_PAIRED * np.sum(counts[held.labels] == 2) / max(1, is_single.sum()))
    return weights, [everyone] * bool(weights.min() < 1)
