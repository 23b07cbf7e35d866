"""Format 2, which release 0.2.0 wrote, and its migration to format 3."""

from typing import Any

from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.settings import build
from lightning_gdyn.stored.descriptions import rewritten
from lightning_gdyn.stored.format_2_blend import blend_state
from lightning_gdyn.tasks import Regression, Task

MOVED = {f"kernels.{name}": f"features.{name}" for name in ("NodeFeatures", "Neighborhoods", "Smoothed")}
# Settings that came later, and change nothing while they are `None`.
NEWER_SETTINGS = {
    "graph.Adjacency": ["edge_type"],
    "models.Blend": ["kernels"],
    "data.Tables": ["audit", "edge_time", "kinds", "weighting", "text_model", "classes"],
}


def migrate(checkpoint: State) -> None:
    """Rewrite a checkpoint as format 3 holds it, in place."""
    saved, state = checkpoint["gdyn"], checkpoint["state_dict"]
    saved["config"] = migrated_config(saved["config"])
    for each in (state, saved.get("resume", {}).get("best", {})):
        if "predictor" in each:
            migrated = blend_state(each, saved)
            each.clear()
            each.update(migrated)
    if "labelling" in saved:
        saved["labelling"] = _labelling(saved["labelling"], build(saved["task"], Task))


def migrated_config(config: Any) -> Any:
    """`config` in today's names. Its setting `legacy` becomes the version of the rules that read the tables."""

    def rename(name: str, settings: State) -> str | None:
        if name.endswith(".Tables") and "legacy" in settings:
            settings["reading"] = {"version": 1 if settings.pop("legacy") else 2}
        return MOVED.get(name)

    return rewritten(config, rename)


def described(config: Any, task: Task | None) -> Any:
    """`config` as that release described it, which is how its sweeps named their folders and runs.

    An open seed was 0. Without a `task`, it is taken not to be a quantity.
    """

    def as_then(name: str, settings: State) -> str | None:
        if settings.get("seed", 0) is None:
            settings["seed"] = 0
        takes_means = "dropout" in settings and task and task.kind == "regression"  # A network, on a quantity.
        adjacency = (settings.get("adjacency") or {}).get("init_args", {})
        if adjacency.get("normalization") == "auto" and not takes_means:
            adjacency["normalization"] = "symmetric"
        if name == "data.Tables" and settings.get("reading") in (None, {"version": 1}, {"version": 2}):
            settings["legacy"] = settings.pop("reading", None) == {"version": 1}
        for newer in ("neighbors", *NEWER_SETTINGS.get(name, ())):
            if settings.get(newer, ...) is None:
                del settings[newer]
        return {new: old for old, new in MOVED.items()}.get(name)

    return rewritten(config, as_then)


def _labelling(saved: State, task: Task) -> State:
    """Its parts were lists, and held-out quantities were in their own units."""
    given = dict(zip(("nodes", "labels", "names"), saved["given"], strict=True))
    held_out = dict(zip(("nodes", "labels", "scores", "unreached"), saved["held_out"], strict=True))
    if isinstance(task, Regression):
        held_out["scores"] = task.encode(held_out["scores"], held_out["scores"].dtype)
    parts: State = {"given": given, "held_out": held_out, "kind": task.kind}
    if task.kind != "regression" and len(given["names"]) == 1:
        parts |= {"kind": "ranking", "calibration": saved["calibration"] | {"ties_last": False}}
    return saved | parts
