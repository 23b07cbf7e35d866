"""Spreading runs over devices, with one process for each."""

import logging
import os
import signal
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

from lightning_gdyn.runs.launch import device_numbers, device_of
from lightning_gdyn.runtime.devices import device_sentence
from lightning_gdyn.workflows.sweep.grid import Run
from lightning_gdyn.workflows.sweep.runner import Record, Records, Runner

log = logging.getLogger(__name__)

KILLED = "Its worker was killed, perhaps for lack of memory. Try again with fewer devices."

_runner: Runner  # In a worker, its own.


@contextmanager
def workers(runner: Runner) -> Iterator[Callable[[list[Run], bool], Records]]:
    """A function that fits runs, testing them or not, and yields their records as they end."""
    placements = _placements(runner.points[0].trainer)
    if len(placements) == 1:
        runner.placement = placements[0]
        yield lambda runs, test: (each for batch in runner.batches(runs) for each in runner.run(batch, test))
        return
    # Unlike the standard library's, these processes take lambdas and a notebook's classes, and need no main guard.
    from joblib.externals.loky import ProcessPoolExecutor

    # Each worker reads the data for itself.
    points = [
        replace(point, model=point.model.with_settings(), data=point.data.with_settings()) for point in runner.points
    ]
    threads = max(1, torch.get_num_threads() // len(placements))
    with ExitStack() as stack:

        def start(placement: dict[str, Any]) -> Any:
            own = Runner(points, runner.folder, runner.save, placement)
            worker = ProcessPoolExecutor(1, initializer=_start, initargs=(own, threads))
            stack.callback(worker.shutdown, kill_workers=True)
            return worker

        yield partial(_spread, runner, start, deque((start(placement), placement) for placement in placements))


def _placements(options: dict[str, Any]) -> list[dict[str, Any]]:
    """For each device that the Trainer's options name, the options that name it alone."""
    device = device_of(options)
    numbers = device_numbers(device, options.get("devices", 1))
    log.info(device_sentence(device, len(numbers)))
    return [{"devices": [number] if device.type == "cuda" else 1} for number in numbers]


def _spread(
    runner: Runner, start: Callable[[dict[str, Any]], Any], idle: deque, runs: list[Run], test: bool
) -> Records:
    """A worker takes a whole batch whenever it is free, so no system is built twice. One that dies is replaced."""
    waiting = deque(runner.batches(runs))
    busy: dict[Future, Any] = {}
    while waiting or busy:
        while waiting and idle:
            (worker, placement), batch = idle.popleft(), waiting.popleft()
            busy[worker.submit(_run_batch, batch, test)] = worker, placement, batch
        for future in wait(busy, return_when=FIRST_COMPLETED).done:
            worker, placement, batch = busy.pop(future)
            try:
                yield from future.result()
            except BrokenExecutor:
                worker = start(placement)
                yield from ((run, {"error": KILLED}) for run in batch)
            idle.append((worker, placement))


def _start(runner: Runner, threads: int) -> None:
    global _runner
    _runner = runner
    torch.set_num_threads(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends its workers.
    threading.Thread(target=_end_with_parent, args=(psutil.Process(os.getppid()),), daemon=True).start()


def _end_with_parent(parent: psutil.Process) -> None:
    """A sweep that is killed must not leave workers holding their devices."""
    parent.wait()
    os._exit(1)


def _run_batch(runs: list[Run], test: bool) -> list[tuple[Run, Record]]:
    return list(_runner.run(runs, test))
