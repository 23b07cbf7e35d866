"""Checkpoints, written and read without Lightning. They are the same files that a Trainer's run leaves.

Under its key `gdyn` a checkpoint has:

- `config`: the model, the data, the seed, the optimiser and the Trainer's options that shape the result.
- `task`: the kind of task, its columns and its metric.
- `provenance`: checksums of the edges, features and training labels; the nodes and labels that the fit read.
- `labelling`: from `gdyn label`, the calibration, the threshold, the given labels and their held-out scores.
- `step`, `seconds`: the step that it holds, and the time spent.
- `resume`: in `last.ckpt`, the best step so far, and the solver's or generator's state.
"""

import zipfile
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.estimators.estimator import Estimator
from lightning_gdyn.estimators.fitted import Fitted, State, checkpoint_of_step
from lightning_gdyn.estimators.history import Snapshot
from lightning_gdyn.estimators.node_record import recorded_ids
from lightning_gdyn.files import replacing
from lightning_gdyn.graph import Placement
from lightning_gdyn.graph.state import view_from_state
from lightning_gdyn.settings import build, describe
from lightning_gdyn.sources import Dataset, Problem, Split
from lightning_gdyn.stored.descriptions import rewritten
from lightning_gdyn.stored.growth import fitted_problem
from lightning_gdyn.stored.migration import FORMAT, migrate, require_known, with_stored_reading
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
    contents = checkpoint_of_step(kept, task, provenance, seconds)
    contents["gdyn"] |= {"format": FORMAT, "config": config}
    return contents | {"pytorch-lightning_version": version("pytorch-lightning")}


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
    require_known(written, path)
    migrate(contents)
    return contents


def open_checkpoint(contents: State, device: str | torch.device = "cpu", dataset: Dataset | None = None) -> Fitted:
    """The fitted model in a checkpoint, on `dataset` or else its own data. Only a network makes it import Lightning."""
    config = _renamed(contents["gdyn"]["config"], lightning=False)
    estimator, placement = build(config["model"], Estimator), Placement(torch.device(device), stored_dtype(config))
    if dataset is None and holds_its_graph(contents):
        return estimator.restore(_own_problem(contents).to(placement), contents["state_dict"])
    dataset = with_stored_reading(dataset, contents) if dataset else stored_dataset(contents)
    return estimator.from_checkpoint((fitted_problem(dataset, contents) or dataset.problem).to(placement), contents)


def holds_its_graph(contents: State) -> bool:
    """Whether a checkpoint opens without its data, as a labelling's does from format 3 on."""
    return "labelling" in contents["gdyn"] and contents["state_dict"]["train"] is not None


def _own_problem(contents: State) -> Problem:
    train, saved = view_from_state(contents["state_dict"]["train"]), contents["gdyn"]
    split, ids = Split(train.rows, train.rows[:0], train.rows[:0]), recorded_ids(saved["provenance"]["nodes"])
    return Problem.of_labels(train.graph, build(saved["task"], Task), split, train.labels.numpy(), ids)


def stored_dataset(contents: State) -> Dataset:
    """The data set that a checkpoint was fitted on, not read yet."""
    return build(_renamed(contents["gdyn"]["config"]["data"], lightning=False), Dataset)


def stored_dtype(config: State) -> torch.dtype:
    return torch.float64 if str(config.get("trainer", {}).get("precision")).startswith("64") else torch.float32


def _renamed(config: Any, lightning: bool) -> Any:
    """A description with its classes swapped for their Lightning forms, or the other way round."""
    pairs = [pair if lightning else pair[::-1] for pair in [*MODULES.items(), ("sources.", "data.")]]

    def swap(name: str, settings: State) -> str | None:
        for old, new in pairs:
            if name.startswith(old):
                for setting in ("batch_size", "metrics", "neighbors"):  # Only a DataModule takes these.
                    settings.pop(setting, None)
                return name.replace(old, new)
        return None

    return rewritten(config, swap)
