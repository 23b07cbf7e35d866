"""The data loader."""

import math
from collections.abc import Iterator

import torch

from lightning_gdyn.graph import View


class Batches:
    """A view whole, or with `size` its rows in batches, shuffled by PyTorch's generator in each epoch."""

    def __init__(self, view: View, size: int | None = None) -> None:
        self.view, self.size = view, size

    def __len__(self) -> int:
        return math.ceil(len(self.view) / self.size) if self.size else 1

    def __iter__(self) -> Iterator[View]:
        if len(self) == 1:
            yield self.view
            return
        # Batches of equal size, so that the last is never too small to normalise.
        for batch in torch.randperm(len(self.view)).tensor_split(len(self)):
            batch = batch.sort().values
            yield View(self.view.graph, self.view.rows[batch.numpy()], self.view.labels[batch])
