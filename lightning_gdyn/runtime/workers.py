"""Worker processes, which end with the process that started them."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch


@contextmanager
def worker(threads: int, setup: Callable[[], object] = object) -> Iterator[Any]:
    """An executor of one process with so many `threads`, which calls `setup` first. It is killed after the block."""
    # Unlike the standard library's, these processes take lambdas and a notebook's classes, and need no main guard.
    from joblib.externals.loky import ProcessPoolExecutor

    executor = ProcessPoolExecutor(1, initializer=_start, initargs=(os.getpid(), threads, setup))
    try:
        yield executor
    finally:
        executor.shutdown(kill_workers=True)


def _start(parent: int, threads: int, setup: Callable[[], object]) -> None:
    torch.set_num_threads(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends its workers.
    threading.Thread(target=_end_with, args=(psutil.Process(parent),), daemon=True).start()
    setup()


def _end_with(parent: psutil.Process) -> None:
    """A parent that is killed must not leave workers holding their devices."""
    parent.wait()
    os._exit(1)
