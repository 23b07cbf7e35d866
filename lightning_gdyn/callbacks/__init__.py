"""Lightning callbacks."""

from lightning_gdyn.callbacks.checkpointer import Checkpointer
from lightning_gdyn.callbacks.progress import StepBar

__all__ = ["Checkpointer", "StepBar"]
