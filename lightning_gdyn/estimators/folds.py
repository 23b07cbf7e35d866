"""Which labels are hidden together, and the scores that they then get."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Placement
from lightning_gdyn.runtime.cache import Cache
from lightning_gdyn.tasks import Task
from lightning_gdyn.tasks.calibration import Scores

# These merge into 6, 4 or 2 folds as a member's cost demands, so that coarser folds hold finer ones whole.
PARTS = 12
# The number of folds wherever each takes a fit of its own.
FOLDS = 4


class HeldOut(NamedTuple):
    """Labelled nodes with scores from fits that had not seen their labels.

    Attributes:
        nodes: The nodes [h], ascending.
        labels: Their labels.
        scores: Their scores [h, c], on the scale of the targets and on the CPU.
        unreached: A mask [h] of those that nothing reached.
    """

    nodes: np.ndarray
    labels: np.ndarray
    scores: Tensor
    unreached: np.ndarray

    def at(self, rows: np.ndarray | slice) -> HeldOut:
        return HeldOut(self.nodes[rows], self.labels[rows], self.scores[rows], self.unreached[rows])

    def decoded(self, task: Task) -> Scores:
        """The scores in the labels' own units, as a calibration takes them."""
        return Scores(task.decode(self.scores).numpy(), self.unreached)


class Fold(NamedTuple):
    """A `mask` [m] of labels that are hidden together, and the places of the `hidden` and of the `shown` ones."""

    mask: np.ndarray
    hidden: Tensor
    shown: Tensor


class Folds:
    """Each of m labels belongs to one of twelve parts. Every choice of a fit is judged on these same parts.

    Args:
        parts: Each label's part, [m].
        placement: Where the labels are.
        together: A mask [m]. If it is given, only these labels are hidden, and all of them at once.

    Attributes:
        held: The places of the h labels that are ever hidden.
        separable: Whether a hidden label may be predicted from the rest of its own fold, by leave-one-out.
    """

    def __init__(self, parts: np.ndarray, placement: Placement, together: np.ndarray | None = None) -> None:
        self.parts, self.placement, self.together = parts, placement, together
        self.separable = together is None
        self.held = np.arange(len(parts)) if together is None else np.flatnonzero(together)
        self._cache = Cache()

    @classmethod
    def stratified(cls, strata: np.ndarray, placement: Placement) -> Folds:
        """For shuffled labels. They are sorted by their `strata` [m] and dealt out in turn."""
        return cls(np.argsort(np.argsort(strata, kind="stable")) % PARTS, placement)

    def holding_out(self, chosen: np.ndarray) -> Folds:
        """One fold, of the labels in the mask `chosen`, which are predicted from the others alone."""
        require(0 < chosen.sum() < len(chosen), "Hold out some of the labelled nodes, but not all of them.")
        return Folds(self.parts, self.placement, chosen)

    def split(self, count: int = FOLDS) -> list[Fold]:
        """Up to `count` folds, which share out the held-out labels. `count` must divide twelve."""

        def build() -> list[Fold]:
            masks = [self.parts % count == fold for fold in range(count)] if self.together is None else [self.together]
            orders = [self.placement.tensor(np.argsort(~mask, kind="stable")) for mask in masks]
            pairs = zip(masks, orders, strict=True)
            return [Fold(mask, order[: mask.sum()], order[mask.sum() :]) for mask, order in pairs if mask.any()]

        return self._cache.get(count, build)

    def gathered(self, folds: Sequence[Fold], scores: Sequence[Tensor]) -> Tensor:
        """The scores [h, w] of the held-out labels, from those of each fold's."""
        return torch.cat(list(scores))[torch.cat([fold.hidden for fold in folds]).argsort()]

    def groups(self) -> list[np.ndarray]:
        """The places among the held-out labels of up to four groups, even if they were all hidden at once.

        What is chosen by held-out scores is chosen for each group on the others.
        """
        numbers = self.parts[self.held] % FOLDS
        return [np.flatnonzero(numbers == number) for number in np.unique(numbers)]

    def best_step(self, history: Sequence[Tensor], gains: np.ndarray) -> tuple[int, Tensor]:
        """From the held-out scores [h, w] of each step, and their `gains` [steps, groups].

        Returns:
            The first best step, and each group's scores at the step that is best on the other groups.
        """
        total, scores = gains.sum(1), torch.empty_like(history[0])
        for group, step in zip(self.groups(), (total[:, None] - gains).argmax(0), strict=True):
            rows = torch.from_numpy(group).to(scores.device)
            scores[rows] = history[step][rows]
        return int(total.argmax()), scores
