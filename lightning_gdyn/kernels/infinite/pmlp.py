"""The kernel of an infinitely wide PMLP."""

import numpy as np
import torch

from lightning_gdyn.graph import View
from lightning_gdyn.graph.operators import Dense, Operator
from lightning_gdyn.kernels.infinite.networks import CURE, InfiniteGCN, InfiniteNetwork
from lightning_gdyn.kernels.kernel import Kernel
from lightning_gdyn.kernels.streamed import stored_or_streamed
from lightning_gdyn.runtime.memory import require_memory


class InfinitePMLP(Kernel):
    """Trains under the MLP's kernel, and predicts through ⟨∇ GNN(row), ∇ MLP(column)⟩ (eq. 90 and 91).

    That cross kernel is not symmetric. As in eq. 90 it serves the rows that are not among the columns; between the
    training nodes S is the MLP's kernel, which is symmetric, so every solver applies. It costs less than the backbone.

    Args:
        backbone: The GNN.
    """

    def __init__(self, backbone: InfiniteNetwork = InfiniteGCN()) -> None:
        self.backbone = backbone

    @property
    def symmetric(self) -> bool:
        return True

    @property
    def reads(self) -> frozenset[str]:
        return self.backbone.reads

    def bind(self, rows: View, columns: View) -> Operator:
        return stored_or_streamed(self._stored, rows, columns)

    def _stored(self, rows: View, columns: View) -> Operator:
        placement, trained = rows.graph.placement, np.isin(rows.ids, columns.ids)
        what = f"InfinitePMLP between {len(rows):,} and {len(columns):,} nodes"
        require_memory(2 * len(rows) * len(columns) * placement.dtype.itemsize, placement.device, what, CURE)
        matrix = torch.empty(len(rows), len(columns), dtype=placement.dtype, device=placement.device)
        for chosen, propagates in ((~trained, True), (trained, False)):
            part = View(rows.graph, rows.rows[chosen])
            matrix[placement.tensor(chosen)] = self.backbone.block(part, columns, (propagates, False))
        return Dense(matrix)
