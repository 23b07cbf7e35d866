"""Residual propagation, neural tangent kernels and PMLP on graphs.

Every public name of the folders below can be imported from here. A folder loads on first use, so the plain PyTorch
parts work without importing Lightning.
"""

import ast
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lightning_gdyn.errors import GdynError as GdynError

_FOLDERS = (
    "graph",
    "tasks",
    "features",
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
# The module of each function or class that runs a whole job.
_MODULES = {
    **{name: f"workflows.{name}" for name in ("diagnose", "sweep")},
    "label": "labelling.api",
    "suggest": "labelling.suggestions.api",
    "explain": "labelling.explain",
    **dict.fromkeys(("NodeClassifier", "NodeRegressor", "load"), "labelling.node_models"),
    "reproduce": "papers",
}


def __dir__() -> list[str]:
    return sorted({*_public_names(), *_FOLDERS})


def _public_names() -> list[str]:
    """Each folder's `__all__` is read from its source, since importing them all would import Lightning."""
    names = {*_MODULES, "GdynError"}
    for folder in _FOLDERS:
        names.update(_exports(folder))
    return sorted(names)


@cache
def _exports(folder: str) -> list[str]:
    statements = ast.parse(Path(__path__[0], folder, "__init__.py").read_bytes()).body
    assignments = {ast.unparse(each.targets[0]): each.value for each in statements if isinstance(each, ast.Assign)}
    return ast.literal_eval(assignments["__all__"])


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return _public_names()
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    if not name.startswith("_") and not find_spec(f"{__name__}.{name}"):
        for folder in _FOLDERS:
            if name in _exports(folder):
                return getattr(import_module(f"{__name__}.{folder}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
