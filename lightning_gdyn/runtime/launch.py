"""Running one job in a process on each device, without Lightning."""

import _thread
import atexit
import logging
import os
import pickle
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path

import cloudpickle
import torch
import torch.distributed as dist

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.runtime.devices import choose_device
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.runtime.processes import ProcessGroup
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.runtime.workers import worker

type Job[T] = Callable[[torch.device, ProcessGroup], T]

TORCHRUN = ("TORCHELASTIC_RUN_ID", "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_RANK")
MEETING_TIME = timedelta(minutes=2)
KILLED = "Another process of this run was killed, perhaps for lack of memory. Try again with fewer devices."


def on_devices[T](job: Job[T], accelerator: str, devices: int) -> T:
    """What `job` returns in this process, while one on each other device runs it too. Only the first one logs.

    The others are started here, unless `torchrun` or an earlier fit has. It belongs inside `isolated`.
    """
    device = choose_device(accelerator)
    require(isinstance(devices, int) and devices >= 1, f"devices must be a count from 1, not {devices}.")
    if "TORCHELASTIC_RUN_ID" in os.environ or (devices > 1 and dist.is_initialized()):
        return _among_started(job, device, devices)
    if devices == 1:
        return job(device, ProcessGroup())
    _require_gpus(device, devices)
    try:
        packed = cloudpickle.dumps(job)
    except (pickle.PicklingError, TypeError) as error:
        raise GdynError(f"The arguments cannot be sent to other processes ({error}). Use one device.") from error
    threads = max(1, torch.get_num_threads() // devices)
    with isolated(), tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        if loopback := next((name for _, name in socket.if_nameindex() if name.startswith("lo")), None):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback)  # No other machine takes part.
        torch.set_num_threads(threads)
        others, place = [stack.enter_context(worker(threads)) for _ in range(1, devices)], Path(folder, "meeting")
        # Nothing interrupts the meeting, so it begins once all are known to have started.
        started = [each.submit(_check, packed) for each in others]
        unless_one_fails(started, lambda: [each.result() for each in started])
        running = [each.submit(_work, packed, device, place, rank, devices) for rank, each in enumerate(others, 1)]
        unless_one_fails(running, lambda: stack.enter_context(_meeting(place, 0, devices)))
        return unless_one_fails(running, lambda: _run(job, device, 0))


def _among_started[T](job: Job[T], device: torch.device, devices: int) -> T:
    here = int(os.environ.get("LOCAL_WORLD_SIZE") or dist.get_world_size())
    require(devices in (1, here), f"This run has {here} processes here already; drop --devices.")
    _require_gpus(device, here)
    if not dist.is_initialized():
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        atexit.register(lambda: dist.destroy_process_group() if dist.is_initialized() else None)
    number = int(os.environ.get("LOCAL_RANK", dist.get_rank()))
    for name in TORCHRUN:  # A Trainer in the job, or after it in a report, works alone.
        os.environ.pop(name, None)
    return _run(job, device, number)


def _require_gpus(device: torch.device, count: int) -> None:
    found = torch.cuda.device_count() if device.type == "cuda" else count
    require(count <= found, f"{count} GPUs are asked for, and PyTorch finds {found}. Lower --devices.")


def _run[T](job: Job[T], device: torch.device, number: int) -> T:
    group = ProcessGroup(dist.get_rank(), dist.get_world_size(), "members")
    device = torch.device("cuda", number) if device.type == "cuda" else device
    with (
        torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
        logging_from(logging.ERROR if group.rank else logging.NOTSET),
    ):
        return job(device, group)


def _check(packed: bytes) -> None:
    try:
        pickle.loads(packed)
    except (ImportError, AttributeError) as error:
        raise GdynError(f"Another process cannot load the arguments ({error}). Use one device.") from error


def _work(packed: bytes, device: torch.device, place: Path, rank: int, size: int) -> None:
    with isolated(), _meeting(place, rank, size):
        _run(pickle.loads(packed), device, rank)


@contextmanager
def _meeting(place: Path, rank: int, size: int) -> Iterator[None]:
    dist.init_process_group("gloo", store=dist.FileStore(str(place)), rank=rank, world_size=size, timeout=MEETING_TIME)
    try:
        yield
    finally:
        dist.destroy_process_group()


def unless_one_fails[T](others: list[Future], work: Callable[[], T]) -> T:
    """What `work` returns. As soon as one of the `others` fails, it is interrupted and that one's error is raised.

    This is no context manager, since the interrupt could then arrive in `__exit__`, where nothing catches it.
    """
    lock, failures = threading.Lock(), list[BaseException]()
    is_watching = threading.current_thread() is threading.main_thread()

    def note(future: Future) -> None:
        with lock:
            if not future.cancelled() and (failure := future.exception()) and not failures:
                failures.append(failure)
                if is_watching:
                    _thread.interrupt_main()

    try:
        try:
            for each in others:
                each.add_done_callback(note)
            return work()
        finally:
            with lock:
                is_watching = False
            time.sleep(0)  # An interrupt that is on its way arrives here at the latest.
    except (KeyboardInterrupt, GdynError, BrokenExecutor) as error:
        if not failures and not isinstance(error, BrokenExecutor):
            raise
        failure = failures[0] if failures else error
        raise (GdynError(KILLED) if isinstance(failure, BrokenExecutor) else failure) from None
