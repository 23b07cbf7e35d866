"""What users keep: checkpoints and configs, and every migration of those that earlier releases wrote."""

from lightning_gdyn.stored.neighbor_mean import NeighborMean

__all__ = ["NeighborMean"]
