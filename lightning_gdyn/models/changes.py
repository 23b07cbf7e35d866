"""Comparing what a fit resumes with against what it began with."""

from collections.abc import Collection
from typing import Any

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.settings import describe
from lightning_gdyn.sources import Problem
from lightning_gdyn.sources.fingerprint import training_checksum


def require_resumable(saved: State, config: State, problem: Problem, may_change: Collection[str]) -> None:
    """Refuse to go on from a checkpoint's `saved` header if `config` or `problem` would make another fit."""
    require("resume" in saved, "This checkpoint holds one step and nothing to go on from. Resume from last.ckpt.")
    changed = [key for key in _changed_settings(saved["config"], config) if key not in may_change]
    require(
        not changed,
        f"A resumed fit cannot change the model ({', '.join(changed)}). Drop the change, or start a new fit.",
    )
    require(
        saved["provenance"]["training"] == training_checksum(problem),
        "This checkpoint was trained on another graph or split. Resume with the same data, or start a new fit.",
    )
    metric = saved["task"]["init_args"]["metric"] or describe(problem.task.default_metric())
    require(
        metric == describe(problem.task.metric),
        "A resumed fit cannot change the metric that it compares steps by. Drop the change, or start a new fit.",
    )


def _changed_settings(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """The names of the model's arguments that differ, and of the model, optimiser or scheduler if they do."""
    if then["model"]["class_path"] != now["model"]["class_path"]:
        return ["class"]
    changed = [
        key for key, value in then["model"]["init_args"].items() if _changed(value, now["model"]["init_args"].get(key))
    ]
    return changed + [key for key in ("optimizer", "lr_scheduler") if _differ(then.get(key), now.get(key))]


def _changed(then: Any, now: Any) -> bool:
    """Whether a described setting differs. An argument that a later release added does not count."""
    if not (isinstance(then, dict) and isinstance(now, dict) and "class_path" in then):
        return then != now and (then, now) != ("symmetric", "auto")  # The saved weights settle an `auto` adjacency.
    arguments = now.get("init_args", {})
    same_class = then["class_path"] == now.get("class_path")
    return not same_class or any(_changed(value, arguments.get(key)) for key, value in then["init_args"].items())


def _differ(one: Any, other: Any) -> bool:
    """Whether two descriptions name other classes, or disagree on an argument that both give."""
    if not (one and other):
        return bool(one or other)
    one, other = ({"class_path": each} if isinstance(each, str) else each for each in (one, other))
    if one["class_path"].rpartition(".")[2] != other["class_path"].rpartition(".")[2]:
        return True
    return any(other.get("init_args", {}).get(key, value) != value for key, value in one.get("init_args", {}).items())
