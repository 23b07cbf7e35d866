"""Checkpoints, written and read without Lightning. They are the same files that a Trainer's run leaves."""

import zipfile
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.estimators.estimator import Estimator
from lightning_gdyn.estimators.fitted import Fitted, State
from lightning_gdyn.estimators.growth import fitted_problem
from lightning_gdyn.estimators.history import Snapshot
from lightning_gdyn.estimators.migration import FORMAT, migrate, with_stored_reading
from lightning_gdyn.files import replacing
from lightning_gdyn.graph import Placement
from lightning_gdyn.settings import build, describe
from lightning_gdyn.sources import Dataset
from lightning_gdyn.tasks import Task

# A config names LightningModules and DataModules, so that every command can run it.
MODULES = {
    "estimators.ResidualPropagation": "models.RP",
    "estimators.LabelPropagation": "models.LP",
    "estimators.KernelBlend": "models.Blend",
    "estimators.BoostedTrees": "models.Trees",
}


def checkpoint(config: State, task: Task, provenance: State, kept: Fitted | Snapshot, seconds: float) -> State:
    """The checkpoint of one step. `config` describes the `model`, the `data`, and how they were run."""
    header = {"config": config, "task": describe(task), "provenance": provenance, "step": kept.step, "seconds": seconds}
    return {
        "pytorch-lightning_version": version("pytorch-lightning"),
        "state_dict": kept.state(),
        "gdyn": {"format": FORMAT} | header,
    }


def checkpoint_of(fitted: Fitted, dataset: Dataset | None = None) -> State:
    """The checkpoint of a fitted estimator. With the `dataset` that gave its problem, it can be opened by itself."""
    config = _renamed(describe({"model": fitted.estimator, "data": dataset}), lightning=True)
    config["trainer"] = {"precision": "64-true"} if fitted.problem.placement.dtype == torch.float64 else {}
    return checkpoint(config, fitted.task, fitted.estimator.remember(fitted.problem), fitted, fitted.seconds)


def write_checkpoint(contents: State, path: Path) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        torch.save(contents, file)


def checkpoint_in(run: str | PathLike) -> Path:
    """The best checkpoint of a run folder, or else the path itself."""
    path = Path(run).expanduser()
    return path / "checkpoints" / "best.ckpt" if path.is_dir() else path


def read_checkpoint(path: str | PathLike) -> State:
    """The checkpoint at `path`, in today's format. No code in it runs."""
    require(Path(path).is_file(), f"There is no checkpoint at {path}. Look in the run folder, under checkpoints/.")
    try:
        with zipfile.ZipFile(path) as archive:  # `torch.load` does not look at the checksums.
            require(not archive.testzip(), "A checksum is wrong.")
        contents = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        written = contents["gdyn"]["format"]
    except Exception as error:
        raise GdynError(f"{path} is damaged, or is not a gdyn checkpoint. Use another, or fit again.") from error
    require(
        written in range(1, FORMAT + 1),
        f"{path} has format {written}, and this release reads formats up to {FORMAT}. Upgrade lightning-gdyn.",
    )
    migrate(contents)
    return contents


def open_checkpoint(contents: State, device: str | torch.device = "cpu", dataset: Dataset | None = None) -> Fitted:
    """The fitted model in a checkpoint, on `dataset` or else its own data. Only a network makes it import Lightning."""
    config = _renamed(contents["gdyn"]["config"], lightning=False)
    dataset = with_stored_reading(dataset, contents) if dataset else stored_dataset(contents)
    problem = (fitted_problem(dataset, contents) or dataset.problem).to(
        Placement(torch.device(device), stored_dtype(config))
    )
    return build(config["model"], Estimator).from_checkpoint(problem, contents)


def stored_dataset(contents: State) -> Dataset:
    """The data set that a checkpoint was fitted on, not read yet."""
    return build(_renamed(contents["gdyn"]["config"]["data"], lightning=False), Dataset)


def stored_dtype(config: State) -> torch.dtype:
    return torch.float64 if str(config.get("trainer", {}).get("precision")).startswith("64") else torch.float32


def _renamed(value: Any, lightning: bool) -> Any:
    """A description with its classes swapped for their Lightning forms, or the other way round."""
    if isinstance(value, list):
        return [_renamed(item, lightning) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: _renamed(item, lightning) for key, item in value.items()}
    pairs = [*MODULES.items(), ("sources.", "data.")]
    for old, new in pairs if lightning else [pair[::-1] for pair in pairs]:
        if str(value.get("class_path")).startswith(f"lightning_gdyn.{old}"):
            value["class_path"] = value["class_path"].replace(old, new)
            for name in ("batch_size", "neighbors", "metrics"):  # Only a DataModule takes these.
                value.get("init_args", {}).pop(name, None)
    return value
