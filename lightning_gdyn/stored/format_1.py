"""Format 1, which release 0.1.0 wrote, and its migration to format 2."""

import inspect
import re
from typing import Any

from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.settings import import_class
from lightning_gdyn.sources import Dataset
from lightning_gdyn.stored.descriptions import rewritten
from lightning_gdyn.tasks import Task

# What that release wrote for RP, for LP and for every network, and the settings of theirs that came later.
SETTINGS = (
    {"steps", "keep", "kernel", "step_size", "solver", "loss", "momentum", "ridge", "start"},
    {"steps", "keep", "alpha", "adjacency", "clip"},
    {"lr", "weight_decay", "patience", "loss"},
)
NEWER_MODEL_SETTINGS = {"center", "average", "class_order"}
# What these change shows in the data's checksums, which a sweep's journal holds too.
NEWER_DATA_SETTINGS = {
    "weight_unit",
    "text",
    "keep",
    "missing",
    "edge_type",
    "bipartite",
    "time",
    "day_first",
    "legacy",
}


def migrate(checkpoint: State) -> None:
    """Rewrite a checkpoint as format 2 would hold it, in place."""
    saved = checkpoint["gdyn"]
    saved["weight_unit"] = 1.0  # Also for data that is given again, and so is not in the config.
    saved["floats_are_quantities"] = True  # Even whole numbers, in the `y` of a PyG graph.
    kind, width = saved["task"]["class_path"].rpartition(".")[2], len(saved["task"]["init_args"]["columns"])
    saved["config"] = _with_defaults(saved["config"], kind == "Regression", kind == "MultiClass" and width > 2)
    if start := saved.pop("start", None):  # RP's start became a part of its state.
        for state in (checkpoint["state_dict"], saved.get("resume", {}).get("best", {})):
            state["start"] = start


def migrated_config(config: Any) -> State | None:
    """A `config.yaml` of that release, with the defaults that it ran under; `None` for any other config.

    It has no stamp. But a config that was written, and not typed, names its model by the full path and lists every
    setting of its time.
    """
    model, names = config.get("model") if isinstance(config, dict) else None, set[str]()
    if not (isinstance(model, dict) and str(model.get("class_path")).startswith("lightning_gdyn.models.")):
        return None
    rewritten(model, lambda _, settings: names.update(settings))
    if names & NEWER_MODEL_SETTINGS or not any(set(model.get("init_args") or ()) >= listed for listed in SETTINGS):
        return None
    migrated = _with_defaults(config, quantity=None, many_classes=False)
    if migrated["model"] == model:  # A plugin's settings are the same in every release, so they do not tell.
        return None
    if isinstance(data := migrated.get("data"), dict) and "class_path" in data:
        arguments = inspect.signature(import_class(data["class_path"], Dataset)).parameters.values()
        if any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
            data["init_args"] = {"weight_unit": 1.0} | data.get("init_args", {})
    return migrated


def described(config: Any, task: Task | None) -> Any:
    """A config in the terms of format 2 as that release described it, which is how its sweeps named their runs.

    A newer setting is dropped only where it does what was done then, so a run whose result has changed matches none.
    Without a `task`, it is taken to be one class among many, for which the fewest defaults have changed.
    """
    quantity = bool(task and task.kind == "regression")
    many_classes = not task or (task.kind == "multiclass" and task.width > 2)

    def as_then(name: str, settings: State) -> str:
        same: list[tuple[str, Any]] = [("class_order", "numbered"), ("metrics", None)]
        same += [(each, False) for each in ("center", "average", "linear_input", "linear_head", "root_weight")]
        same += [("center", None)] * (many_classes or quantity)
        same += [("average", None)] * (many_classes or (name == "models.RP" and not quantity))
        for setting in list(settings):
            if (setting, settings[setting]) in same or (name.startswith("data.") and setting in NEWER_DATA_SETTINGS):
                del settings[setting]
        return name.replace("sources.Perturbation", "data.Perturbation")

    return rewritten(config, as_then)


def _with_defaults(config: Any, quantity: bool | None, many_classes: bool) -> Any:
    """`config` with the settings that were then the defaults. `quantity` is `None` if the task is not known."""

    def fill(name: str, settings: State) -> None:
        if name == "models.RP":
            settings["center"] = None if quantity or many_classes else False
            settings["average"] = None if quantity is False else False
        elif name == "models.LP":
            settings["average"] = None if many_classes else False
        elif re.fullmatch(r"(models|networks)\.(MLP|GCN|SGC|APPNP|GCNII|JKNet|Plugin)", name):
            settings["class_order"] = "numbered"
        elif name == "data.Tables":
            settings |= {"weight_unit": 1.0, "legacy": True}

    return rewritten(config, fill)
