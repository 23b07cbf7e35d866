"""The empirical neural tangent kernel of any network."""

from lightning_gdyn.analysis.ntk.kernel import EmpiricalNTK, Reduction

__all__ = ["EmpiricalNTK", "Reduction"]
