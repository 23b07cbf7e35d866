"""The processes that share a job, and all that passes between them."""

import io
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

import cloudpickle
import torch
import torch.distributed as dist
from torch import Tensor

from lightning_gdyn.errors import GdynError
from lightning_gdyn.runtime.failures import plain_failures
from lightning_gdyn.runtime.memory import empty

Split = Literal["rows", "columns", "batches", "members"]
# One process's own work may outlast another's by far more than the half hour that PyTorch waits.
LONGEST_WAIT = timedelta(days=7)
POLL_SECONDS = 0.01


@dataclass(frozen=True)
class ProcessGroup:
    """One process's place in `torch.distributed`'s default group. Every member must make the same calls in turn.

    Attributes:
        rank: This process's number.
        size: How many there are.
        split: Whether each takes some `rows` of the graph, or the whole graph and some `columns` of the labels, some
            `batches` of nodes or some `members` of a blend.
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

    def results[T](self, work: Callable[[], T], device: torch.device) -> list[T]:
        """What each member's own `work` returns, by rank, with tensors that were on a GPU on this `device`.

        A `GdynError` in one is raised in all. They talk from host to host, so a dead process is noticed at once.
        """
        with _together(resumable=False):
            hosts = dist.new_group(backend="gloo", timeout=LONGEST_WAIT)
        try:
            try:
                with plain_failures():
                    own: T | GdynError = work()
            except GdynError as error:
                own = error
            with _together(resumable=False):
                messages = _gathered(_packed(own), hosts)
        finally:
            dist.destroy_process_group(hosts)
        found = [own if rank == self.rank else _unpacked(each, device) for rank, each in enumerate(messages)]
        for each in found:
            if isinstance(each, GdynError):
                raise each
        return found  # type: ignore[return-value]


def is_rank_zero() -> bool:
    """Whether this process speaks and writes: it is alone, or the first of those that have joined."""
    return not (dist.is_initialized() and dist.get_rank())


def _gathered(message: Tensor, hosts: Any) -> list[Tensor]:
    """Every member's `message` of bytes. The wait for the slowest is in Python, where Ctrl-C can end it."""
    sizes = [torch.zeros(1, dtype=torch.int64) for _ in range(hosts.size())]
    arriving: Any = dist.all_gather(sizes, torch.tensor([len(message)]), hosts, async_op=True)
    while not arriving.is_completed():
        time.sleep(POLL_SECONDS)
    arriving.wait()
    messages = [message if rank == hosts.rank() else message.new_empty(int(size)) for rank, size in enumerate(sizes)]
    for rank, each in enumerate(messages):
        dist.broadcast(each, rank, hosts)
    return messages


def _packed(value: object) -> Tensor:
    """Classes go by name where they can, so that they arrive as the receiver's own."""
    try:
        torch.save(value, file := io.BytesIO())
    except pickle.PicklingError, AttributeError:
        torch.save(value, file := io.BytesIO(), cloudpickle)
    return torch.frombuffer(file.getbuffer(), dtype=torch.uint8)


def _unpacked(message: Tensor, device: torch.device) -> Any:
    def placed(storage: Any, origin: str) -> Any:
        return storage if origin == "cpu" else storage.to(device=device)

    return torch.load(io.BytesIO(message.numpy()), placed, weights_only=False)


@contextmanager
def _together(resumable: bool = True) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        reason, cure = str(error).partition("\n")[0], "Resume from last.ckpt" if resumable else "Start it again"
        raise GdynError(f"Lost touch with another process of this run ({reason}). {cure}.") from error
