"""Spreading runs over devices, with one process for each."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import psutil
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.accelerators import CPUAccelerator
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_gdyn.errors import GdynError
from lightning_gdyn.runs.trainer import quiet_lightning
from lightning_gdyn.workflows.sweep.grid import Run
from lightning_gdyn.workflows.sweep.runner import Record, Records, Runner

_runner: Runner  # In a worker, its own.


@contextmanager
def workers(runner: Runner) -> Iterator[Callable[[list[Run], bool], Records]]:
    """A function that fits runs, testing them or not, and yields their records as they end."""
    placements = _placements(runner.points[0].trainer)
    if len(placements) == 1:
        runner.placement = placements[0]
        yield lambda runs, test: (each for group in runner.groups(runs) for each in runner.run(group, test))
        return
    # Unlike the standard library's, these processes take lambdas and a notebook's classes, and need no main guard.
    from joblib.externals.loky import ProcessPoolExecutor

    # Each worker reads the data for itself.
    points = [
        replace(point, model=point.model.with_settings(), data=point.data.with_settings()) for point in runner.points
    ]
    threads = max(1, torch.get_num_threads() // len(placements))
    with ExitStack() as stack:
        pools = []
        for placement in placements:
            own = Runner(points, runner.folder, runner.save, placement)
            pools.append(ProcessPoolExecutor(1, initializer=_start, initargs=(own, threads)))
            stack.callback(pools[-1].shutdown, kill_workers=True)
        yield partial(_spread, runner, pools)


def _placements(options: dict[str, Any]) -> list[dict[str, Any]]:
    """For each device that the Trainer's options name, the options that name it alone."""
    chosen = {"accelerator": options.get("accelerator", "auto"), "devices": options.get("devices", 1)}
    if chosen["devices"] == 1:
        return [{}]
    try:
        with quiet_lightning():
            trainer = Trainer(**chosen, barebones=True)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise GdynError(
            f"Cannot use these devices ({' '.join(str(error).split())}). Change --trainer.devices."
        ) from error
    on_cpu = isinstance(trainer.accelerator, CPUAccelerator)
    return [{"devices": 1 if on_cpu else [index]} for index in trainer.device_ids]


def _spread(runner: Runner, pools: list[Any], runs: list[Run], test: bool) -> Records:
    """A worker takes a whole group whenever it is free, so no system is built twice."""
    waiting, idle = deque(runner.groups(runs)), deque(pools)
    busy: dict[Future, Any] = {}
    try:
        while waiting or busy:
            while waiting and idle:
                pool = idle.popleft()
                busy[pool.submit(_run_group, waiting.popleft(), test)] = pool
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                idle.append(busy.pop(future))
                yield from future.result()
    except BrokenExecutor as error:
        raise GdynError("A worker was killed, perhaps for lack of memory. Try again with fewer devices.") from error


def _start(runner: Runner, threads: int) -> None:
    global _runner
    _runner = runner
    torch.set_num_threads(threads)
    threading.Thread(target=_end_with_parent, args=(psutil.Process(os.getppid()),), daemon=True).start()


def _end_with_parent(parent: psutil.Process) -> None:
    """A sweep that is killed must not leave workers holding their devices."""
    parent.wait()
    os._exit(1)


def _run_group(runs: list[Run], test: bool) -> list[tuple[Run, Record]]:
    return list(_runner.run(runs, test))
