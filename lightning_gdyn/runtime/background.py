"""Work that the host does while it feeds a GPU."""

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def in_background[T](steps: Generator[None, None, T]) -> Iterator[Callable[[], T | None]]:
    """Take the `steps` in another thread, and yield what waits for their result. Leaving the block ends them."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        try:
            yield thread.submit(result_of, steps, stop).result
        finally:
            stop.set()


def result_of[T](steps: Generator[None, None, T], stop: threading.Event | None = None) -> T | None:
    """What the `steps` return, unless they are told to `stop`."""
    try:
        while not (stop and stop.is_set()):
            next(steps)
    except StopIteration as end:
        return end.value
    return None
