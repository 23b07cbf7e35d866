"""Residual propagation, neural tangent kernels and PMLP on graphs.

Every public name of the folders below can be imported from here. A folder loads on first use, so the plain PyTorch
parts work without importing Lightning.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from lightning_gdyn.errors import GdynError as GdynError

_FOLDERS = (
    "graph",
    "tasks",
    "kernels",
    "propagation",
    "analysis",
    "estimators",
    "data",
    "sources",
    "models",
    "networks",
    "callbacks",
    "runs",
)
# The module of each function that runs a whole job.
_WORKFLOWS = {name: f"workflows.{name}" for name in ("diagnose", "explain", "label", "sweep")} | {"reproduce": "papers"}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        exported = [each for folder in _FOLDERS for each in import_module(f"{__name__}.{folder}").__all__]
        return sorted({*exported, *_WORKFLOWS, "GdynError"})
    if name in _WORKFLOWS:
        return getattr(import_module(f"{__name__}.{_WORKFLOWS[name]}"), name)
    if not name.startswith("_") and not find_spec(f"{__name__}.{name}"):
        for folder in _FOLDERS:
            module = import_module(f"{__name__}.{folder}")
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
