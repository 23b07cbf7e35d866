"""Spreading runs over devices, with one process for each."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from lightning_gdyn.runs.launch import device_numbers, device_of
from lightning_gdyn.runtime.devices import device_sentence
from lightning_gdyn.runtime.workers import worker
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
    # Each worker reads the data for itself.
    points = [
        replace(point, model=point.model.with_settings(), data=point.data.with_settings()) for point in runner.points
    ]
    threads = max(1, torch.get_num_threads() // len(placements))
    with ExitStack() as stack:

        def start(placement: dict[str, Any]) -> Any:
            own = Runner(points, runner.folder, runner.save, placement)
            return stack.enter_context(worker(threads, partial(_take, own)))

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
            (executor, placement), batch = idle.popleft(), waiting.popleft()
            busy[executor.submit(_run_batch, batch, test)] = executor, placement, batch
        for future in wait(busy, return_when=FIRST_COMPLETED).done:
            executor, placement, batch = busy.pop(future)
            try:
                yield from future.result()
            except BrokenExecutor:
                executor = start(placement)
                yield from ((run, {"error": KILLED}) for run in batch)
            idle.append((executor, placement))


def _take(runner: Runner) -> None:
    global _runner
    _runner = runner


def _run_batch(runs: list[Run], test: bool) -> list[tuple[Run, Record]]:
    return list(_runner.run(runs, test))
