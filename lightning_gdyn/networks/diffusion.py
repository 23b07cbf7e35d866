"""APPNP's hops as one linear map, so that autograd sees one step and keeps no activation."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_gdyn.graph import Operator
from lightning_gdyn.graph.sparse import differentiable_product
from lightning_gdyn.runtime.tracing import is_traced


class Diffusion(Operator):
    """H ↦ Z after Z ← (1 − α) · Aₖ · Z + α · H for each hop k, from Z = H. A product costs O(hops · edges · c).

    Args:
        matrices: The Aₖ, at least one. Each may have fewer rows than columns, and then H is cut to its first rows.
        teleport: α.
    """

    def __init__(self, matrices: Sequence[Operator], teleport: float) -> None:
        self.matrices, self.teleport = matrices, teleport
        self.shape = (len(matrices[-1]), matrices[0].shape[1])

    __matmul__ = differentiable_product

    def multiply(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        z = x = x.detach()
        for matrix in self.matrices:
            z = matrix.multiply(z)
            if self.teleport:
                z = torch.lerp(z, x[: len(z)].to(z.dtype), self.teleport, out=None if is_traced() else z)
        return z if out is None else out.copy_(z)

    @property
    def T(self) -> Operator:
        return _Transposed(self)


class _Transposed(Operator):
    """G ↦ (1 − α)ᴷ · U_K + α · Σⱼ (1 − α)ʲ · Uⱼ over j < K, where Uⱼ is G taken back through the last j hops."""

    def __init__(self, diffusion: Diffusion) -> None:
        self.diffusion, self.shape = diffusion, diffusion.shape[::-1]

    __matmul__ = differentiable_product

    def multiply(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        teleport, back, weight = self.diffusion.teleport, x.detach(), 1.0
        total = back.new_zeros(len(self), x.shape[1]) if out is None else out.zero_()
        for matrix in reversed(self.diffusion.matrices):
            if teleport:
                total[: len(back)].add_(back, alpha=teleport * weight)
            back, weight = matrix.T.multiply(back), weight * (1 - teleport)
        return total.add_(back, alpha=weight)

    @property
    def T(self) -> Diffusion:
        return self.diffusion
