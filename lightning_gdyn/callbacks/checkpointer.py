"""Writing `best.ckpt` and `last.ckpt`."""

import signal
import threading
import time
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.utilities.exceptions import SIGTERMException

from lightning_gdyn.files import replacing
from lightning_gdyn.models import GraphModel
from lightning_gdyn.runtime.processes import ProcessGroup
from lightning_gdyn.stored.checkpoint import write_checkpoint


class Checkpointer(Checkpoint):
    """Writes both checkpoints by the clock, at a SIGTERM and at the end: atomically, in under a twentieth of the time.

    On several devices every process has one. After each epoch they agree whether to write, and whether to end.

    Args:
        folder: Where the checkpoints go. Only the first process writes, so the others need none.
        every_seconds: The shortest time between two writes.
    """

    def __init__(self, folder: str | Path | None, every_seconds: float = 3.0) -> None:
        self.folder, self.every_seconds = Path(folder) if folder else None, every_seconds
        self._due, self._terminated = 0.0, False

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._due, self._terminated = time.monotonic() + self.every_seconds, False
        if trainer.world_size > 1 and threading.current_thread() is threading.main_thread():
            # Lightning's handler broadcasts at once, which would cross the message that the others are waiting for.
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_terminated", True))

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        due = time.monotonic() >= self._due and not trainer.should_stop
        saving, due, terminated = self._any_process(trainer, self.folder, self.folder and due, self._terminated)
        if saving and (due or terminated or trainer.received_sigterm):
            self._write(trainer, pl_module)
        if terminated:
            trainer.strategy.barrier()  # A launcher kills the first process once another has exited.
            raise SIGTERMException

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self._any_process(trainer, self.folder)[0]:
            self._write(trainer, pl_module)

    def _any_process(self, trainer: Trainer, *conditions: object) -> list[bool]:
        """For each condition, whether it holds in any process of the run."""
        held = [bool(condition) for condition in conditions]
        if trainer.world_size == 1:
            return held
        votes = torch.tensor(held, dtype=torch.int32, device=trainer.strategy.root_device)
        return ProcessGroup(trainer.global_rank, trainer.world_size).sum(votes).bool().tolist()

    def _write(self, trainer: Trainer, model: GraphModel) -> None:
        if not model.progress.best_step:
            return
        if not (self.folder and trainer.is_global_zero):
            trainer.save_checkpoint("last.ckpt", weights_only=False)  # It writes nothing here, but all must call it.
            return
        start = time.monotonic()
        write_checkpoint(model.checkpoint(), self.folder / "best.ckpt")
        with replacing(self.folder / "last.ckpt") as draft:
            trainer.save_checkpoint(draft, weights_only=False)
        self._due = time.monotonic() + max(self.every_seconds, 20 * (time.monotonic() - start))
