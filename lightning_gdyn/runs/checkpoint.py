"""Reading a checkpoint safely."""

from os import PathLike
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.models import GraphModel
from lightning_gdyn.models.base import CHECKPOINT_FORMAT
from lightning_gdyn.settings import Configurable, import_class, require_saved

# What a class named under each key of a stored config must be. Whatever it holds must be `Configurable`.
EXPECTED: dict[str, type] = {
    "model": GraphModel,
    "data": GraphData,
    "optimizer": Optimizer,
    "lr_scheduler": LRScheduler,
    "callbacks": Callback,
}


def read_checkpoint(path: str | PathLike) -> dict[str, Any]:
    """The checkpoint at `path`. No code in it runs."""
    require(Path(path).is_file(), f"There is no checkpoint at {path}. Look in the run folder, under checkpoints/.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        version = checkpoint["gdyn"]["format"]
    except Exception as error:
        raise GdynError(f"{path} is damaged, or is not a gdyn checkpoint. Use another, or fit again.") from error
    require(
        version == CHECKPOINT_FORMAT,
        f"{path} has format {version}, and this release reads format {CHECKPOINT_FORMAT}. Upgrade lightning-gdyn.",
    )
    return checkpoint


def stored_config(path: str | PathLike, *keys: str) -> dict[str, Any]:
    """The checkpoint's config, or some `keys` of it, once every class named there is known to be of the right kind."""
    config = read_checkpoint(path)["gdyn"]["config"]
    config = {key: value for key, value in config.items() if key in keys or not keys}
    for key, value in (config | config.get("trainer", {})).items():
        if key != "trainer":
            _check_classes(value, EXPECTED.get(key, Configurable))
    return config


def stored_precision(path: str | PathLike) -> str | None:
    return read_checkpoint(path)["gdyn"]["config"].get("trainer", {}).get("precision")


def _check_classes(value: Any, base: type) -> None:
    if isinstance(value, list):
        for item in value:
            _check_classes(item, base)
    elif isinstance(value, str) and base is not Configurable:  # A class with no arguments is written as its path.
        require_saved(value)
        import_class(value, base)
    elif isinstance(value, dict):
        if "class_path" in value:
            import_class(value["class_path"], base)
        _check_classes(list(value.values()), Configurable)
