"""Lightning's strategy for several devices."""

from typing import Any, Literal

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import DDPStrategy

from lightning_gdyn.callbacks import Checkpointer
from lightning_gdyn.errors import require


class GraphStrategy(DDPStrategy):
    """Starts the processes as DDP does, but they divide one graph's work and do not repeat it.

    For a network with sampled neighbours it is Lightning's own DDP.

    Args:
        split: `rows` gives each device its rows of the graph. `columns`, for RP and LP, gives each the whole graph and
            some label columns, with far less traffic. By default they take that where it fits.
    """

    def __init__(self, split: Literal["rows", "columns"] | None = None) -> None:
        super().__init__()
        require(split in (None, "rows", "columns"), f"split must be rows or columns, not {split}.")
        self.split = split

    def setup(self, trainer: Trainer) -> None:
        super().setup(trainer)
        join_checkpointing(trainer)

    def configure_ddp(self) -> None:
        """Unless it trains on sampled batches, the model is not wrapped: networks sum their own gradients."""
        model: Any = self.model
        if model.group.split == "batches":
            super().configure_ddp()
            return
        for weight in model.parameters():
            torch.distributed.broadcast(weight.detach(), 0)


def join_checkpointing(trainer: Any) -> None:
    """Each of a run's processes needs a `Checkpointer`, even if it writes nothing."""
    if not any(isinstance(callback, Checkpointer) for callback in trainer.callbacks):
        trainer.callbacks.append(Checkpointer(None))
