"""Lightning's strategy for several devices."""

import os
from typing import Any, Literal

import torch
from pytorch_lightning.strategies import DDPStrategy

from lightning_gdyn.errors import require


class GraphStrategy(DDPStrategy):
    """Starts the processes as DDP does, but they divide one graph's work and do not repeat it.

    Args:
        split: `rows` gives each device its rows of the graph. `columns`, for RP and LP, gives each the whole graph and
            some label columns, with far less traffic. By default they take that where it fits.
    """

    def __init__(self, split: Literal["rows", "columns"] | None = None) -> None:
        super().__init__()
        require(split in (None, "rows", "columns"), f"split must be rows or columns, not {split}.")
        self.split = split

    def configure_ddp(self) -> None:
        """The model is not wrapped: networks sum their own gradients, and RP has none."""
        assert self.model
        for weight in self.model.parameters():
            torch.distributed.broadcast(weight.detach(), 0)

    def barrier(self, name: str | None = None) -> None:
        # Every process holds the whole state, so the first saves it without the others.
        if name != "Trainer.save_checkpoint":
            super().barrier()


def with_strategy(options: dict[str, Any]) -> dict[str, Any]:
    """The Trainer's options, with our strategy if they, or `torchrun`, ask for several processes."""
    options, strategy = dict(options), options.get("strategy") or "auto"
    devices = options["devices"]
    alone = options.get("num_nodes", 1) == 1 and (
        len(devices) == 1 if isinstance(devices, list) else str(devices) == "1"
    )
    if alone and "TORCHELASTIC_RUN_ID" in os.environ:
        here, in_all = int(os.environ["LOCAL_WORLD_SIZE"]), int(os.environ["WORLD_SIZE"])
        options["devices"], options["num_nodes"], alone = here, in_all // here, in_all == 1
    if alone or isinstance(strategy, GraphStrategy):
        return options
    require(strategy == "auto", "Only GraphStrategy divides a graph among devices; drop --trainer.strategy.")
    return options | {"strategy": GraphStrategy()}
