"""Bringing what earlier releases stored up to date, so that it gives the scores that it gave."""

import copy
import inspect
import re
from typing import Any, TypeVar

from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.settings import import_class
from lightning_gdyn.sources import Dataset, FromPyG
from lightning_gdyn.tasks import Task

FORMAT = 2
# What these change shows in the data's checksums, which a sweep's journal holds too.
NEWER_DATA_SETTINGS = (
    "weight_unit",
    "text",
    "keep",
    "missing",
    "edge_type",
    "bipartite",
    "time",
    "day_first",
    "legacy",
)
# What 0.1.0 wrote for RP, for LP, and for every network.
FORMAT_1_SETTINGS = (
    {"steps", "keep", "kernel", "step_size", "solver", "loss", "momentum", "ridge", "start"},
    {"steps", "keep", "alpha", "adjacency", "clip"},
    {"lr", "weight_decay", "patience", "loss"},
)
NEWER_MODEL_SETTING = re.compile("'(center|average|class_order)':")

AnyDataset = TypeVar("AnyDataset", bound=Dataset)


def migrate(checkpoint: State) -> None:
    """Rewrite a checkpoint in today's format, in place."""
    saved = checkpoint["gdyn"]
    saved["config"] = with_reading_version(saved["config"])
    if saved["format"] == FORMAT:
        return
    saved["format"], config = FORMAT, saved["config"]
    saved["weight_unit"] = 1.0  # Also for data that is given again, and so is not in the config.
    saved["floats_are_quantities"] = True  # Even whole numbers, in the `y` of a PyG graph.
    kind, width = saved["task"]["class_path"].rpartition(".")[2], len(saved["task"]["init_args"]["columns"])
    fill_format_1_defaults(config, quantity=kind == "Regression", many_classes=kind == "MultiClass" and width > 2)
    if start := saved.pop("start", None):  # RP's start is now a part of its state.
        migrate(start)
        for state in (checkpoint["state_dict"], saved.get("resume", {}).get("best", {})):
            state["start"] = start


def earlier_descriptions(config: Any, task: Task | None = None) -> list[Any]:
    """`config` as each earlier release described it, the latest first."""
    second = as_in_format_2(config, task)
    return [second, as_in_format_1(second, task)]


def fill_format_1_defaults(config: Any, quantity: bool | None, many_classes: bool) -> None:
    """Give each class in `config` the settings that were then the defaults, wherever today's may differ.

    `quantity` is `None` if the task is not known.
    """
    if isinstance(config, list | dict):
        for value in config.values() if isinstance(config, dict) else config:
            fill_format_1_defaults(value, quantity, many_classes)
    if not (isinstance(config, dict) and "class_path" in config):
        return
    settings, path = config.get("init_args", {}), config["class_path"]
    if path == "lightning_gdyn.models.RP":
        settings |= {
            "center": None if quantity or many_classes else False,
            "average": None if quantity is False else False,
        }
    elif path == "lightning_gdyn.models.LP":
        settings["average"] = None if many_classes else False
    elif re.fullmatch(r"lightning_gdyn\.(models|networks)\.(MLP|GCN|SGC|APPNP|GCNII|JKNet|Plugin)", path):
        settings["class_order"] = "numbered"
    elif path == "lightning_gdyn.data.Tables":
        settings |= {"weight_unit": 1.0, "reading": {"version": 1}}


def with_reading_version(config: Any) -> Any:
    """`config` with the setting `legacy`, which release 0.2.0 wrote for all tables, as the version of their reading."""
    if isinstance(config, list):
        return [with_reading_version(item) for item in config]
    if not isinstance(config, dict):
        return config
    config = {key: with_reading_version(value) for key, value in config.items()}
    if str(config.get("class_path")).endswith("Tables") and "legacy" in (settings := config.get("init_args") or {}):
        settings["reading"] = {"version": 1 if settings.pop("legacy") else 2}
    return config


def migrated_config(config: Any) -> State | None:
    """A `config.yaml` that 0.1.0 wrote, with the defaults that it ran under; `None` for any other config.

    A config that was written, and not typed, names its model by the full path and lists every setting of its time.
    """
    model = config.get("model") if isinstance(config, dict) else None
    if not (isinstance(model, dict) and str(model.get("class_path")).startswith("lightning_gdyn.models.")):
        return None
    listed = set(model.get("init_args") or ())
    if not any(listed >= settings for settings in FORMAT_1_SETTINGS) or NEWER_MODEL_SETTING.search(repr(model)):
        return None
    migrated = copy.deepcopy(config)
    fill_format_1_defaults(migrated, quantity=None, many_classes=False)
    if migrated["model"] == model:  # A plugin's settings are the same in every release, so they do not tell.
        return None
    if isinstance(data := migrated.get("data"), dict) and "class_path" in data:
        arguments = inspect.signature(import_class(data["class_path"], Dataset)).parameters.values()
        if any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
            data["init_args"] = {"weight_unit": 1.0} | data.get("init_args", {})
    return migrated


def with_stored_reading(data: AnyDataset, checkpoint: State) -> AnyDataset:
    """Data that is given again for an earlier release's checkpoint, read as it was then; other data as it is."""
    saved = checkpoint["gdyn"]
    reading = saved["config"]["data"].get("init_args", {}).get("reading")
    if reading in ({"version": 1}, {"version": 2}) and data.init_args.get("reading", reading) is None:
        return data.with_settings(reading=reading)
    was_quantity = saved.get("floats_are_quantities") and saved["task"]["class_path"].endswith(".Regression")
    if was_quantity and isinstance(data, FromPyG) and not data.requested_kind:
        return data.with_settings(task="regression")
    return data


def as_in_format_2(config: Any, task: Task | None = None) -> Any:
    """`config` as release 0.2.0 described it, which is how that release's sweeps named their folders and runs.

    An open seed was 0. Without a `task`, it is taken not to be a quantity.
    """
    if isinstance(config, list):
        return [as_in_format_2(item, task) for item in config]
    if not isinstance(config, dict):
        return config
    config = {key: as_in_format_2(value, task) for key, value in config.items()}
    if str(config.get("class_path")).startswith("lightning_gdyn.") and (settings := config.get("init_args")):
        if settings.get("seed", 0) is None:
            settings["seed"] = 0
        takes_means = "dropout" in settings and task and task.kind == "regression"  # A network, on a quantity.
        adjacency = (settings.get("adjacency") or {}).get("init_args", {})
        if adjacency.get("normalization") == "auto" and not takes_means:
            adjacency["normalization"] = "symmetric"
    if config.get("class_path") == "lightning_gdyn.data.Tables":
        settings = config["init_args"]
        if settings.get("reading") in (None, {"version": 1}, {"version": 2}):
            settings["legacy"] = settings.pop("reading", None) == {"version": 1}
    if "class_path" in config and config.get("init_args", {}).get("neighbors", ...) is None:
        del config["init_args"]["neighbors"]
    return config


def as_in_format_1(config: Any, task: Task | None = None) -> Any:
    """A description from `as_in_format_2`, as release 0.1.0 gave it.

    A newer setting is dropped only where it does what was done then, so a run whose result has changed matches none.
    Without a `task`, it is taken to be one class among many, for which the fewest defaults have changed.
    """
    if isinstance(config, list):
        return [as_in_format_1(item, task) for item in config]
    if not isinstance(config, dict):
        return config
    config = {key: as_in_format_1(value, task) for key, value in config.items()}
    path = str(config.get("class_path"))
    if not path.startswith("lightning_gdyn."):
        return config
    quantity = bool(task and task.kind == "regression")
    many_classes = not task or (task.kind == "multiclass" and task.width > 2)
    as_then = [("center", False), ("average", False), ("class_order", "numbered"), ("metrics", None)]
    as_then += [(name, False) for name in ("linear_input", "linear_head", "root_weight")]
    if many_classes or quantity:
        as_then.append(("center", None))
    if many_classes or (path.endswith(".RP") and not quantity):
        as_then.append(("average", None))
    settings = {name: value for name, value in config["init_args"].items() if (name, value) not in as_then}
    if path.startswith("lightning_gdyn.data."):
        settings = {name: value for name, value in settings.items() if name not in NEWER_DATA_SETTINGS}
    return {"class_path": path.replace("sources.Perturbation", "data.Perturbation"), "init_args": settings}
