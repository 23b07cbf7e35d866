"""The processes that share a job, and all that passes between them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import torch.distributed as dist
from torch import Tensor

from lightning_gdyn.errors import GdynError
from lightning_gdyn.runtime.memory import empty

Split = Literal["rows", "columns", "batches"]


@dataclass(frozen=True)
class ProcessGroup:
    """One process's place in `torch.distributed`'s default group. Every member must make the same calls in turn.

    Attributes:
        rank: This process's number.
        size: How many there are.
        split: Whether each takes some `rows` of the graph, or the whole graph and either some `columns` of the labels
            or some `batches` of nodes.
    """

    rank: int = 0
    size: int = 1
    split: Split = "rows"

    def sum(self, part: Tensor) -> Tensor:
        """The sum of every member's `part`, as a new tensor."""
        total = part.detach().clone()
        with _together():
            dist.all_reduce(total)
        return total

    def stack(self, part: Tensor, counts: Sequence[int]) -> Tensor:
        """Every member's `part`, of `counts[rank]` rows, one above the other."""
        whole = empty((sum(counts), *part.shape[1:]), part)
        pieces = whole.split(list(counts))
        pieces[self.rank].copy_(part.detach())
        with _together():
            for sending in [dist.broadcast(piece, rank, async_op=True) for rank, piece in enumerate(pieces)]:
                sending.wait()  # type: ignore[union-attr]
        return whole

    def first(self, own: Tensor) -> Tensor:
        """The first member's `own`, as a new tensor."""
        return self.stack(own[:0] if self.rank else own, [len(own)] + [0] * (self.size - 1))

    def exchange(self, rows: Tensor, sent: Sequence[int], received: Sequence[int]) -> Tensor:
        """Deal out `rows`, `sent[r]` of them to member r, and return the `received[r]` that each r deals here."""
        arrived = empty((sum(received), *rows.shape[1:]), rows)
        with _together():
            dist.all_to_all_single(arrived, rows, list(received), list(sent))
        return arrived


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        raise GdynError(f"Lost touch with another process of this run ({reason}). Resume from last.ckpt.") from error
