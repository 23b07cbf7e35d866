"""What the members share whose outputs are a kernel times coefficients."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from lightning_gdyn.estimators.folds import Fold
from lightning_gdyn.estimators.members.member import Member
from lightning_gdyn.estimators.stack.member import FittedMember
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.features.descriptor import NEAR_LABELS, NEIGHBORS_COLUMNS
from lightning_gdyn.graph import KnownNodes, NodeView
from lightning_gdyn.kernels import FeatureKernel, Kernel
from lightning_gdyn.kernels.expansion import Expansion
from lightning_gdyn.runtime.memory import tile_entries
from lightning_gdyn.settings import PACKAGE

Divisor = Literal["none", "mass", "length"]
# A row is divided by its size plus this share of the typical size, so that faint evidence stays faint.
DAMPING = 0.05
# Folds share a product until it has this many entries, or this many columns if that is more.
BLOCK_ENTRIES, BLOCK_COLUMNS = 1 << 22, 44


class KernelMember(Member):
    """F = S · C, with each row divided by its size plus `damping`.

    Attributes:
        kernel: S.
        divisor: What a row's size is: its `mass`, which is S · 1; its own `length`; or `none`.
    """

    kernel: Kernel
    divisor: Divisor = "none"
    damping = 1.0

    @abstractmethod
    def expansion(self, fitted: FittedMember) -> Expansion:
        """C, with a last column of ones if the divisor may be the mass."""

    def outputs(self, fitted: FittedMember, rows: NodeView) -> Tensor:
        received = self.kernel.expand(rows, self.expansion(fitted))
        return self.divided(received, received, self.damping)

    def influence(self, fitted: FittedMember, node: int, column: int) -> Tensor:
        parts = self._terms(fitted, fitted.training.nodes.view(slice(node, node + 1)))
        return self.divided(parts, parts.sum(0, keepdim=True), self.damping)[:, column]

    def without_labels(self, fitted: FittedMember, row: NodeView, groups: Sequence[Tensor]) -> Tensor | None:
        parts = self._terms(fitted, row)
        whole = parts.sum(0, keepdim=True)
        rest = whole - torch.stack([parts[group].sum(0) for group in groups])
        return self.divided(rest, rest, self.damping) - self.divided(whole, whole, self.damping)

    def _terms(self, fitted: FittedMember, row: NodeView) -> Tensor:
        """S[row, i] · C[i] for each labelled node i: [m, c]. The last row of S is kept, for all that share it."""
        expansion = self.expansion(fitted)
        slot, build = ("row of S", expansion.key), partial(similarities, self.kernel, row, expansion.train())
        return row.nodes.cache.get(slot, build, int(row.rows[0])) * expansion.coefficients()

    def divided(self, values: Tensor, received: Tensor, damping: Tensor | float) -> Tensor:
        """The `values` over the size of what their nodes `received`."""
        return values if self.divisor == "none" else values / (self.sizes(received) + damping)

    def sizes(self, received: Tensor) -> Tensor:
        return received.norm(dim=1, keepdim=True)

    def damped(self, training: TrainingSet, received: Tensor, folds: list[Fold], share: float) -> tuple[float, Tensor]:
        """The damping that suits what the held-out nodes `received`, and their outputs [h, w].

        A length depends on the labels, so each fold's is damped by the lengths in that fold, which is blind to its own.
        """
        sizes = self.sizes(received)
        damping = (share * sizes.mean()).clamp(min=1e-30)
        if self.divisor == "length" and len(folds) > 1:
            own = [(share * sizes[fold.hidden].mean()).expand(len(fold.hidden), 1) for fold in folds]
            return float(damping), self.divided(
                received, received, training.folds.gathered(folds, own).clamp(min=1e-30)
            )
        return 1.0 if self.divisor == "none" else float(damping), self.divided(received, received, damping)


def similarities(kernel: Kernel, rows: NodeView, train: NodeView) -> Tensor:
    """S[rows, train]ᵀ for a few rows: [m, rows]."""
    placement = rows.nodes.placement
    return kernel.bind(rows, train).T.multiply(torch.eye(len(rows), dtype=placement.dtype, device=placement.device))


def sources_of(kernel: Kernel, nodes: KnownNodes) -> dict[str, float]:
    """In plain words what a kernel reads. A plugin goes by its own name."""
    if not type(kernel).__module__.startswith(f"{PACKAGE}."):
        return {type(kernel).__name__: 1.0}
    if isinstance(kernel, FeatureKernel) and kernel.descriptor:
        return kernel.descriptor.sources(nodes)
    return {NEIGHBORS_COLUMNS if "features" in kernel.reads else NEAR_LABELS: 1.0}


def side_by_side(training: TrainingSet, folds: list[Fold]) -> list[list[Fold]]:
    """The folds, in groups that each make the columns of one product."""
    entries = tile_entries(BLOCK_ENTRIES, training.placement.device)
    count = max(1, max(entries // training.nodes.size, BLOCK_COLUMNS) // (training.width + 1))
    return [folds[start : start + count] for start in range(0, len(folds), count)]
