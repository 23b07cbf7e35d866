"""Writing `best.ckpt` and `last.ckpt`."""

import time
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint

from lightning_gdyn.estimators.checkpoint import write_checkpoint
from lightning_gdyn.files import replacing
from lightning_gdyn.models import GraphModel


class Checkpointer(Checkpoint):
    """Writes both checkpoints by the clock and at the end, each atomically, in under a twentieth of the time.

    Args:
        folder: Where they go.
        every_seconds: The shortest time between two writes.
    """

    def __init__(self, folder: str | Path, every_seconds: float = 3.0) -> None:
        self.folder, self.every_seconds = Path(folder), every_seconds
        self._due = 0.0

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._due = time.monotonic() + self.every_seconds

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.received_sigterm or (time.monotonic() >= self._due and not trainer.should_stop):
            self._write(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._write(trainer, pl_module)

    def _write(self, trainer: Trainer, model: GraphModel) -> None:
        if not model.progress.best_step:
            return
        start = time.monotonic()
        write_checkpoint(model.checkpoint(), self.folder / "best.ckpt")
        with replacing(self.folder / "last.ckpt") as draft:
            trainer.save_checkpoint(draft, weights_only=False)
        self._due = time.monotonic() + max(self.every_seconds, 20 * (time.monotonic() - start))
