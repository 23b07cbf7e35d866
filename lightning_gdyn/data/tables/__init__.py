"""A user's own graph, from an edge list and a table of nodes."""

from lightning_gdyn.data.tables.module import Tables

__all__ = ["Tables"]
