"""The Trainer's defaults, and keeping the libraries quiet."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch.utils.tensorboard  # noqa: F401  Imported here so that its second is not counted as a fit's.
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Callback, Checkpoint, ProgressBar
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.loggers.logger import DummyLogger
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_gdyn.callbacks import Checkpointer, StepBar
from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.models.trainer import GraphTrainer
from lightning_gdyn.runs.strategy import GraphStrategy, join_checkpointing
from lightning_gdyn.runtime.folders import DEFAULT_ROOT

TRAINER_DEFAULTS: dict[str, Any] = {
    "devices": 1,
    "max_epochs": -1,
    "default_root_dir": DEFAULT_ROOT,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
    "inference_mode": False,  # Tensors cached in that mode would break later training.
}
PRECISIONS = (None, 32, "32", "32-true", 64, "64", "64-true", "bf16-mixed", "16-mixed")


def make_trainer(folder: Path | None, options: dict[str, Any], more_callbacks: Sequence[Callback] = ()) -> Trainer:
    """A Trainer that logs and saves under `folder`, or nowhere. `options` include those of `placement`."""
    options = TRAINER_DEFAULTS | options
    require(options.get("precision") in PRECISIONS, "precision must be 32-true, 64-true, bf16-mixed or 16-mixed.")
    require(options["max_epochs"] != 0, "The fit would end before its first step. Raise --trainer.max_epochs.")
    given = options.get("callbacks") or []
    callbacks = list(given) if isinstance(given, list) else [given]
    for each in [*callbacks, options.get("logger")]:
        require(
            not any(base.__module__.startswith("lightning.") for base in type(each).__mro__),
            f"This {type(each).__name__} comes from lightning.pytorch, which is a separate copy of Lightning. "
            "Import it from pytorch_lightning.",
        )
    if options.get("enable_progress_bar") is not False and not any(isinstance(c, ProgressBar) for c in callbacks):
        callbacks.append(StepBar())
    if folder and options.get("enable_checkpointing") is not False:
        callbacks.append(Checkpointer(folder / "checkpoints"))
    elif not any(isinstance(callback, Checkpoint) for callback in callbacks):
        options["enable_checkpointing"] = False
    if options.get("logger") in (None, True):
        # Only a run's first process has a folder, and a callback that needs a logger looks for one in each.
        silent = is_shared(options) and DummyLogger()
        options["logger"] = _EventsLogger(folder, "", "", default_hp_metric=False) if folder else silent
    options["callbacks"] = [*callbacks, *more_callbacks]
    try:
        trainer = GraphTrainer(**options)
    except (TypeError, ValueError) as error:
        raise GdynError(f"{str(error).rstrip('.')}. Check the Trainer's options.") from error
    if is_shared(options):
        join_checkpointing(trainer)
    return trainer


def is_shared(options: dict[str, Any]) -> bool:
    """Whether the options that `placement` gave are those of a run in a group of processes."""
    return isinstance(options.get("strategy"), DDPStrategy)


def is_first_process(options: dict[str, Any]) -> bool:
    """Whether this process will be the one that speaks and writes. Only a Trainer can tell, from the environment."""
    if not is_shared(options):
        return True
    placing = {key: options[key] for key in ("accelerator", "devices", "num_nodes", "plugins") if key in options}
    return make_trainer(None, placing | {"strategy": GraphStrategy()}).is_global_zero


class _EventsLogger(TensorBoardLogger):
    def save(self) -> None:
        """`config.yaml` stands in for Lightning's `hparams.yaml`."""


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's banners and its advice on data loaders and optimisers, none of which fits a full-batch run."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        for message in EXPECTED_WARNINGS:
            warnings.filterwarnings("ignore", f"(?s).*{message}")
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        except MisconfigurationException as error:
            raise GdynError(" ".join(str(error).split())) from error
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


EXPECTED_WARNINGS = (
    "training_step` returned `None`",
    "number of training batches",
    "LeafSpec",
    "Changing class_path",
    "available but not used",
    "`srun` command is available",
    "args parameter is intended",
)
