"""The public import path of `explain` and `contradicted`."""

from lightning_gdyn.labelling.explain import contradicted, explain

__all__ = ["contradicted", "explain"]
