"""Label propagation."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, Graph
from lightning_gdyn.models.base import State
from lightning_gdyn.models.propagation import PropagationModel
from lightning_gdyn.propagation import Patience
from lightning_gdyn.propagation.label_propagation import Spread, propagate_labels

# A block of steps covers about this many (edge, column) pairs, so that cheap steps share Lightning's overhead.
BLOCK_WORK = 1e8
BLOCK_STEPS = 64


class LP(PropagationModel):
    """Label propagation (eq. 3): F ← α · A · F + (1 − α) · [Y, 0], from F = [Y, 0], in O(edges · c) a step.

    Its whole state is a number of steps, which it runs on each stage's own graph.

    Args:
        alpha: α.
        adjacency: How A is normalised. PyG's form has no self-loops; OGB's also normalises by column. Both clip.
        clip: Hold the scores to [0, 1] after each step.
    """

    patience = Patience(steps=30, factor=2)

    def __init__(
        self, alpha: float = 0.9, adjacency: Adjacency = Adjacency(), clip: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require(0 <= alpha <= 1, f"alpha must lie between 0 and 1, not {alpha}.")
        self.alpha, self.adjacency, self.clip = alpha, adjacency, clip

    def prepare(self) -> None:
        super().prepare()
        require(not self.clip or self.task.kind != "regression", "Quantities cannot be clipped; drop --model.clip.")
        self._computed: dict[tuple[Graph, int], Spread] = {}

    def forward(self, graph: Graph) -> Tensor:
        steps = int(self.state_dict()["steps"])
        spread = self._computed.get((graph, steps)) or next(islice(self._walk(graph), steps - 1, None))
        self.report_unreached(graph, spread.unreached)
        return Spread.reader(graph, np.arange(graph.num_nodes), self.prior(self.training_view()[1]))(spread)

    def begin(self, resumed: State | None) -> None:
        super().begin(resumed)
        self._val = self.data.val.to(self.placement)
        self._read = Spread.reader(self._val.graph, self._val.rows, self.prior(self.training_view()[1]))
        self._steps = islice(self._walk(self._val.graph), self.progress.step, self.last_step)
        work = (self._val.graph.edges.undirected.nnz + 4 * self._val.graph.num_nodes) * self.task.width
        self._block_steps = max(1, min(BLOCK_STEPS, int(BLOCK_WORK / work)))

    def advance(self) -> None:
        block = list(islice(self._steps, self._block_steps))
        scores = torch.stack([self._read(spread) for spread in block])
        keys = [(self._val.graph, self.progress.step + 1 + index) for index in range(len(block))]
        self.record(self._scorer(scores).tolist(), lambda step: lambda: {"steps": torch.tensor(step)})
        wanted = (self.progress.step, self.progress.best_step)
        computed = self._computed | dict(zip(keys, block, strict=True))
        self._computed = {key: value for key, value in computed.items() if key[1] in wanted}

    def on_train_end(self) -> None:
        super().on_train_end()
        del self._steps

    def _walk(self, graph: Graph) -> Iterator[Spread]:
        train, targets = self.training_view()
        return propagate_labels(graph, self.adjacency, graph.positions(train.ids), targets, self.alpha, self.clip)
