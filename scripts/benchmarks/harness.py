"""Running the two sides of a case."""

import contextlib
import io
import json
import multiprocessing
import resource
import shlex
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
import torch_geometric  # noqa: F401  Both sides start with the same imports, so their peaks compare.

from lightning_gdyn import cli
from lightning_gdyn.data import GraphData
from lightning_gdyn.estimators.history import History
from lightning_gdyn.graph import Adjacency, Dense, SparseMatrix
from lightning_gdyn.kernels.tiled import TiledMatrix
from lightning_gdyn.runs.command import Command

HEADER = """| Case | Unit | Ours | Peer | Speed-up | In products | Our peak | Peer's peak |
|---|---|--:|--:|--:|--:|--:|--:|"""


class Timing(NamedTuple):
    """Seconds for one unit of work, and the numbers that both sides must agree on.

    A side that works in other processes, or does more after its work, gives its own peak memory in bytes.
    `products` is the share of the time that went into the products with the kernel's matrices themselves, or in a
    case of sampled neighbours, into sampling.
    Sides that use different methods give their `accuracy` in place of a `result`.
    """

    seconds: float
    result: Any = ()
    peak: float | None = None
    products: float | None = None
    accuracy: float | None = None


@dataclass
class Case:
    """`ours` and `peer` take a device's name. A case with no peer reports our side alone."""

    name: str
    unit: str
    ours: Callable[[str], Timing]
    peer: Callable[[str], Timing] | None = None
    tolerance: float = 1e-4
    repeats: int | None = None


def compare(case: Case, device: str, repeats: int) -> str:
    """A row of the table."""
    ours, our_peak = _fastest(case.ours, device, case.repeats or repeats)
    share = "" if ours.products is None else f"{ours.products:.0%}"
    if case.peer is None:
        return f"| {case.name} | {case.unit} | {_cell(ours)} | | | {share} | {our_peak:.2f} GB | |"
    peer, peer_peak = _fastest(case.peer, device, case.repeats or repeats)
    np.testing.assert_allclose(ours.result, peer.result, rtol=0, atol=case.tolerance, err_msg=case.name)
    times = f"{_cell(ours)} | {_cell(peer)} | {peer.seconds / ours.seconds:.1f}x"
    return f"| {case.name} | {case.unit} | {times} | {share} | {our_peak:.2f} GB | {peer_peak:.2f} GB |"


def gdyn(arguments: str) -> str:
    """Run a command in a scratch folder, and return what it printed."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(io.StringIO()) as errors,
    ):
        status = cli.main(shlex.split(arguments))
    if status:
        raise RuntimeError(errors.getvalue())
    return output.getvalue()


def gdyn_fit(arguments: str, device: str) -> dict[str, Any]:
    """The metrics of `gdyn fit`. Their `seconds` include building the adjacency, which peers are handed ready."""
    return json.loads(gdyn(f"fit {arguments} --trainer.accelerator {device}").splitlines()[-1])


def propagation_fit(arguments: str, device: str, per_step: bool = False, set_up: bool = True) -> Timing:
    """`gdyn fit` of RP or LP, with its validation score. Without `set_up`, the first third of the steps is left out."""
    multiplying, marks, record = [0.0], [], History.record

    def timed(product: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        def run(*args: Any, **kwargs: Any) -> torch.Tensor:
            start = time.perf_counter()
            result = product(*args, **kwargs)
            multiplying[0] += time.perf_counter() - start
            return result

        return run

    def marked(history: History, *args: Any) -> dict[int, float]:
        values = record(history, *args)
        marks.append((history.progress.step, clock(device), multiplying[0]))
        return values

    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.object(History, "record", marked))
        for cls, name in ((SparseMatrix, "multiply"), (Dense, "__matmul__"), (TiledMatrix, "__matmul__")):
            patches.enter_context(mock.patch.object(cls, name, timed(getattr(cls, name))))
        metrics = gdyn_fit(arguments, device)
    steps, seconds, products = marks[-1][0], metrics["seconds"], marks[-1][2]
    if not set_up and len(marks) > 1:
        steps, seconds, products = np.subtract(marks[-1], marks[len(marks) // 3])
    share = products / seconds if device == "cpu" else None  # A GPU returns before its product is done.
    return Timing(seconds / (steps if per_step else 1), metrics["val"], products=share)


def load(data_arguments: str) -> GraphData:
    return Command("fit", shlex.split(f"--model LP {data_arguments}")).datamodule


def csr(data: GraphData, device: str, **adjacency: Any) -> torch.Tensor:
    """The normalised adjacency as PyTorch's CSR tensor, with the int32 indices that it is fastest with."""
    matrix = Adjacency(**adjacency).matrix(data.graph.edges, np.float32)
    parts = (torch.from_numpy(each).to(device) for each in (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*parts, matrix.shape)


def clock(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def peak_bytes() -> float:
    """This process's peak memory so far, beyond what the imports took."""
    return 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - _imported[0])


def _fastest(side: Callable[[str], Timing], device: str, repeats: int) -> tuple[Timing, float]:
    _pending[:] = [side]  # A forked child inherits it, so closures need no pickling.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_run_pending, device, repeats).result()


_pending: list[Callable[[str], Timing]] = []
_imported = [0]


def _run_pending(device: str, repeats: int) -> tuple[Timing, float]:
    warnings.simplefilter("ignore")
    _imported[:] = [resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]
    timings = [_pending[0](device)]
    peak = torch.cuda.max_memory_allocated() if device == "cuda" else timings[0].peak or peak_bytes()
    timings += [_pending[0](device) for _ in range(repeats - 1)]
    return min(timings, key=lambda timing: timing.seconds), peak / 1e9


def _cell(timing: Timing) -> str:
    return _duration(timing.seconds) + ("" if timing.accuracy is None else f" ({timing.accuracy:.1%} right)")


def _duration(seconds: float) -> str:
    return (
        f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s" if seconds < 999 else f"{seconds:,.0f} s"
    )
