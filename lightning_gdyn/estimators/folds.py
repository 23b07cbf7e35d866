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
# A small group's labels may be copies of one. A large group is a region, and its labels differ.
MOST_DEPENDENCE = 4.0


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
        groups: Each label's group [m], if labels lie closer together than other nodes do. No part divides one.
        together: A mask [m]. If it is given, only these labels are hidden, and all of them at once.

    Attributes:
        held: The places of the h labels that are ever hidden.
        is_complete: Whether those are all the labels.
        separable: Whether a hidden label may be predicted from the rest of its own fold, by leave-one-out.
    """

    def __init__(
        self,
        parts: np.ndarray,
        placement: Placement,
        groups: np.ndarray | None = None,
        together: np.ndarray | None = None,
    ) -> None:
        self.parts, self.placement, self.groups, self.together = parts, placement, groups, together
        self.is_complete, self.separable = together is None, together is None and groups is None
        self.held = np.arange(len(parts)) if together is None else np.flatnonzero(together)
        self._cache = Cache()

    @classmethod
    def stratified(cls, strata: np.ndarray, placement: Placement, groups: np.ndarray | None = None) -> Folds:
        """For shuffled labels. They are sorted by their `strata` [m] and dealt out in turn.

        Of `groups`, the largest are dealt out first, each to the part that has the fewest labels.
        """
        if groups is None:
            return cls(np.argsort(np.argsort(strata, kind="stable")) % PARTS, placement)
        _, firsts, groups, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
        parts, loads = np.empty(len(sizes), int), [0] * PARTS
        for group in np.lexsort((firsts, strata[firsts], -sizes)).tolist():
            parts[group] = part = loads.index(min(loads))
            loads[part] += sizes[group]
        return cls(parts[groups], placement, groups)

    def holding_out(self, chosen: np.ndarray) -> Folds:
        """One fold, of the labels in the mask `chosen`, which are predicted from the others alone.

        A group goes where its first label does, unless that would leave either side with under half of its labels.
        """
        require(0 < chosen.sum() < len(chosen), "Hold out some of the labelled nodes, but not all of them.")
        if self.groups is not None:
            whole = chosen[np.unique(self.groups, return_index=True)[1]][self.groups]
            chosen = whole if chosen.mean() / 2 < whole.mean() < (1 + chosen.mean()) / 2 else chosen
        return Folds(self.parts, self.placement, self.groups, chosen)

    @property
    def group_size(self) -> float:
        """The size of a label's group, on average over the labels."""
        return 1.0 if self.groups is None else float(np.bincount(self.groups)[self.groups].mean())

    @property
    def dependence(self) -> float:
        """How many labels tell as much about a member as one would by itself."""
        return min(MOST_DEPENDENCE, self.group_size)

    def among(self, mask: np.ndarray | slice) -> Folds:
        """The parts and groups of some of the labels, each of which is hidden in its turn."""
        return Folds(self.parts[mask], self.placement, None if self.groups is None else self.groups[mask])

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

    def quarters(self) -> list[np.ndarray]:
        """The places among the held-out labels of up to four sets, even if they were all hidden at once.

        What is chosen by held-out scores is chosen for each set on the others.
        """
        numbers = self.parts[self.held] % FOLDS
        return [np.flatnonzero(numbers == number) for number in np.unique(numbers)]

    def best_step(self, history: Sequence[Tensor], gains: np.ndarray) -> tuple[int, Tensor]:
        """From the held-out scores [h, w] of each step, and their `gains` [steps, quarters].

        Returns:
            The first best step, and each quarter's scores at the step that is best on the others.
        """
        total, scores = gains.sum(1), torch.empty_like(history[0])
        for group, step in zip(self.quarters(), (total[:, None] - gains).argmax(0), strict=True):
            rows = torch.from_numpy(group).to(scores.device)
            scores[rows] = history[step][rows]
        return int(total.argmax()), scores
