"""LightGBM, which is imported only when trees are grown or read."""

import sys
from importlib import import_module
from typing import Any

import torch

from lightning_gdyn.errors import GdynError


def lightgbm() -> Any:
    """The module, or an error that says how to get it."""
    try:
        return import_module("lightgbm")
    except (ImportError, OSError) as error:
        cure = "brew install libomp" if sys.platform == "darwin" else "pip install --force-reinstall lightgbm"
        raise GdynError(
            f"Trees need LightGBM, which cannot be imported ({' '.join(str(error).split())}). Try: {cure}"
        ) from error


def tree_threads() -> int:
    """On macOS LightGBM and PyTorch each bring their own OpenMP, and several threads are reported to crash."""
    return 1 if sys.platform == "darwin" else torch.get_num_threads()
