"""The data loader."""

import math
from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np
import torch

from lightning_gdyn.graph import View


class Batches:
    """A view whole, or with `size` its rows in batches, in an order fixed by PyTorch's seed and the epoch."""

    def __init__(self, view: View, size: int | None = None) -> None:
        self.view, self.size, self.epoch = view, size, 0

    @property
    def batch_sampler(self) -> SimpleNamespace:
        """Lightning calls `set_epoch` on what it finds here."""
        return SimpleNamespace(sampler=self)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return math.ceil(len(self.view) / self.size) if self.size else 1

    def __iter__(self) -> Iterator[View]:
        if len(self) == 1:
            yield self.view
            return
        order = np.random.default_rng([torch.initial_seed(), self.epoch]).permutation(len(self.view))
        # Batches of equal size, so that the last is never too small to normalise.
        for batch in map(np.sort, np.array_split(order, len(self))):
            yield View(self.view.graph, self.view.rows[batch], self.view.labels[batch])
