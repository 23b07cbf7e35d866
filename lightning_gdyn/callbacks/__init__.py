"""Lightning callbacks."""

from lightning_gdyn.callbacks.checkpointer import Checkpointer
from lightning_gdyn.callbacks.ntk import NTKTracker
from lightning_gdyn.callbacks.progress import StepBar

__all__ = ["Checkpointer", "NTKTracker", "StepBar"]
