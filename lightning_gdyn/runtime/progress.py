"""Saying what a slow step is, while it lasts."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger(__name__)

# A terminal shows a step after so many seconds. A log gets a line after so many, and then ever more seldom.
SHOWN_AFTER, LOGGED_AFTER, TICK = 1.5, 10.0, 0.5


@contextmanager
def step(name: str) -> Iterator[None]:
    """Show the `name` and the time so far on a terminal. Any other output gets a line now and then."""
    if not log.isEnabledFor(logging.INFO):
        yield
        return
    done = threading.Event()
    bar = tqdm(desc=name, bar_format="{desc}: {elapsed}", leave=False, delay=SHOWN_AFTER, miniters=0, disable=None)

    def watch() -> None:
        waited = 0.0
        while not done.wait(pause := LOGGED_AFTER + waited / 2 if bar.disable else TICK):
            waited += pause
            if bar.disable:
                log.info(f"{name}: {waited:.0f} s so far.")
            bar.update(0)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        bar.close()
