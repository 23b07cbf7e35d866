"""Lightning's strategy for several devices."""

import os
from typing import Any, Literal

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import SIGTERMException

from lightning_gdyn.errors import require
from lightning_gdyn.runtime.processes import ProcessGroup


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

    def setup(self, trainer: Trainer) -> None:
        super().setup(trainer)
        # Lightning's handler broadcasts at once, which would cross the message that the others are waiting for.
        self._signals, self._told_to_end = trainer._signal_connector, False
        self._signals._sigterm_notifier_fn = self._note_sigterm  # type: ignore[method-assign, assignment]

    def _note_sigterm(self, *_: Any) -> None:
        self._told_to_end = True

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        """If any process has had a SIGTERM, all end after this step."""
        told = torch.tensor([int(self._told_to_end)], device=self.root_device)
        self._signals.received_sigterm = bool(ProcessGroup(self.global_rank, self.world_size).sum(told))

    def on_exception(self, exception: BaseException) -> None:
        # A launcher kills the first process once another has exited, so they wait for its checkpoint.
        if isinstance(exception, SIGTERMException):
            self.barrier()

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
    count = len(options["devices"]) if isinstance(options["devices"], list) else str(options["devices"])
    if torch.distributed.is_initialized():  # An earlier run's processes live on, so Lightning must not start more.
        os.environ.setdefault("LOCAL_RANK", "0")
    if "TORCHELASTIC_RUN_ID" in os.environ:
        here = int(os.environ["LOCAL_WORLD_SIZE"])
        options["num_nodes"] = int(os.environ["WORLD_SIZE"]) // here
        if count != here:
            require(count in ("1", "-1", "auto", str(here)), f"torchrun starts {here} here; drop --trainer.devices.")
            options["devices"] = count = here
    if (count in (1, "1") and options.get("num_nodes", 1) == 1) or isinstance(strategy, GraphStrategy):
        return options
    require(strategy == "auto", "Only GraphStrategy divides a graph among devices; drop --trainer.strategy.")
    return options | {"strategy": GraphStrategy()}
