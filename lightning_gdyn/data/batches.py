"""The data loader."""

import math
from collections.abc import Iterator, Sequence
from types import SimpleNamespace

import numpy as np
import torch

from lightning_gdyn.errors import require
from lightning_gdyn.graph import View
from lightning_gdyn.graph.view import SampledView
from lightning_gdyn.runtime.processes import ProcessGroup


class Batches:
    """A view whole, or with `size` its rows in batches, in an order fixed by PyTorch's seed and the epoch.

    Args:
        view: The rows, with their labels.
        size: The most rows in a batch.
        neighbors: Have this many neighbours drawn for each batch, hop by hop.
        group: The processes that take turns at the batches. Each gets as many.
    """

    def __init__(
        self,
        view: View,
        size: int | None = None,
        neighbors: Sequence[int] | None = None,
        group: ProcessGroup = ProcessGroup(),
    ) -> None:
        shareable = group.size == 1 or len(view) >= group.size
        require(shareable, f"{group.size} devices cannot share {len(view)} training nodes. Use fewer.")
        self.view, self.size, self.neighbors, self.group, self.epoch = view, size, neighbors, group, 0

    @property
    def batch_sampler(self) -> SimpleNamespace:
        """Lightning calls `set_epoch` on what it finds here."""
        return SimpleNamespace(sampler=self)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        rows, processes = len(self.view), self.group.size
        return min(math.ceil(rows / (self.size * processes)), rows // processes) if self.size else 1

    def __iter__(self) -> Iterator[View]:
        view, count = self.view, len(self) * self.group.size
        if count == 1 and not self.neighbors:
            yield view
            return
        rng = np.random.default_rng([torch.initial_seed(), self.epoch])
        # Batches of equal size, so that the last is never too small to normalise.
        batches, seeds = np.array_split(rng.permutation(len(view)), count), rng.integers(1 << 32, size=count).tolist()
        for number in range(self.group.rank, count, self.group.size):
            batch = np.sort(batches[number])
            part = view.graph, view.rows[batch], view.labels[batch]
            yield SampledView(*part, self.neighbors, seeds[number]) if self.neighbors else View(*part)
