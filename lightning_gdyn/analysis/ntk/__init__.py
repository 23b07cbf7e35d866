"""The empirical neural tangent kernel of any network.

The route `structured` covers MLP, SGC, APPNP and GCNs of up to two layers. It excludes their subclasses, the norm
`standardize`, and GCN's `root_weight`, `linear_input` and `linear_head`. A block costs O(u² · width), for the u nodes
that the last hops read. Under `jacobian`, a block of m nodes costs m backward passes, in chunks, and m · parameters of
memory.
"""

from lightning_gdyn.analysis.ntk.kernel import EmpiricalNTK, Reduction

__all__ = ["EmpiricalNTK", "Reduction"]
