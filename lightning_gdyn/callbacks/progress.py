"""The progress bar."""

import math
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ProgressBar
from tqdm import tqdm


class StepBar(ProgressBar):
    """One bar for the whole fit, in the model's own steps. It redraws by the clock, and only on a terminal."""

    def __init__(self) -> None:
        super().__init__()
        self._bar = tqdm(disable=True)

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.is_global_zero:
            return
        epochs = trainer.max_epochs if trainer.max_epochs != -1 else None
        total, done = getattr(pl_module, "steps", epochs), pl_module.progress.step
        self._bar = tqdm(
            desc=type(pl_module).__name__, total=total, initial=done, unit="step", leave=False, disable=None
        )

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        progress = pl_module.progress
        if self._bar.disable:
            return
        if math.isfinite(progress.best_score):
            best = f"best {pl_module.task.metric.name} {abs(progress.best_score):.4f} at {progress.best_step}"
            self._bar.set_postfix_str(best, refresh=False)
        self._bar.update(progress.step - self._bar.n)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._bar.close()

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self._bar.close()

    def disable(self) -> None:
        self._bar.close()

    def enable(self) -> None:
        """The next fit draws a bar again."""

    def print(self, *args: Any, **kwargs: Any) -> None:
        tqdm.write(" ".join(map(str, args)))
