"""The Trainer's defaults, the run folder, and keeping the libraries quiet."""

import itertools
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch.utils.tensorboard  # noqa: F401  Imported here so that its second is not counted as a fit's.
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.loggers import TensorBoardLogger

from lightning_gdyn.callbacks import Checkpointer, StepBar
from lightning_gdyn.errors import GdynError, require

TRAINER_DEFAULTS: dict[str, Any] = {
    "devices": 1,
    "max_epochs": -1,
    "default_root_dir": "runs",
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
    "inference_mode": False,  # Tensors cached in that mode would break later training.
}
PRECISIONS = (None, 32, "32", "32-true", 64, "64", "64-true", "bf16-mixed", "16-mixed")


def make_trainer(folder: Path | None, options: dict[str, Any]) -> Trainer:
    """A Trainer that logs and saves under `folder`, or nowhere."""
    options = TRAINER_DEFAULTS | options
    require(options.get("precision") in PRECISIONS, "precision must be 32-true, 64-true, bf16-mixed or 16-mixed.")
    given = options.get("callbacks") or []
    callbacks = list(given) if isinstance(given, list) else [given]
    if options.get("enable_progress_bar") is not False and not any(isinstance(c, ProgressBar) for c in callbacks):
        callbacks.append(StepBar())
    if folder and options.get("enable_checkpointing") is not False:
        callbacks.append(Checkpointer(folder / "checkpoints"))
    else:
        options["enable_checkpointing"] = False
    if options.get("logger") in (None, True):
        options["logger"] = TensorBoardLogger(folder, "", "", default_hp_metric=False) if folder else False
    options["callbacks"] = callbacks
    return Trainer(**options)


def new_run_folder(root: str | Path, name: str) -> Path:
    """`root/name-N` for the first N that is free, even among runs that start at once."""
    stem = re.sub(r"[^\w.]+", "-", name.lower())
    try:
        Path(root).mkdir(parents=True, exist_ok=True)
        for number in itertools.count():
            folder = Path(root, f"{stem}-{number}")
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            break
    except OSError as error:
        raise GdynError(
            f"Cannot write under {root} ({error.strerror}). Choose another --trainer.default_root_dir."
        ) from error
    return folder


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's banners and its advice on data loaders and optimisers, none of which fits a full-batch run."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        for message in EXPECTED_WARNINGS:
            warnings.filterwarnings("ignore", f".*{message}")
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


EXPECTED_WARNINGS = (
    "configure_optimizers` returned `None`",
    "training_step` returned `None`",
    "number of training batches",
    "Total length of",
    "overridden `transfer_batch_to_device`",
    "LeafSpec",
    "available but not used",
    "args parameter is intended",
)
