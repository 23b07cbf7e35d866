"""A user's own graph, from an edge list and a table of nodes."""

from lightning_gdyn.sources.tables.dataset import Tables

__all__ = ["Tables"]
