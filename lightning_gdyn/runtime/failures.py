"""Saying in one line that the machine lacks memory or disk, whichever library found it out."""

import errno
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lightning_gdyn.errors import GdynError
from lightning_gdyn.files import writing
from lightning_gdyn.runtime.memory import TooLargeError

# Only CUDA's allocator has an exception class for this. The CPU's, cuBLAS, cuSPARSE and NumPy say it in these words.
OUT_OF_MEMORY = re.compile(
    r"out of memory|allocate memory|not enough memory|bad_alloc|ALLOC_FAILED|size calculation overflowed|is too big"
)
REQUESTED = re.compile(r"allocate ([\d.]+) (bytes|\wiB)")


@contextmanager
def plain_failures() -> Iterator[None]:
    """Raise a `GdynError` for a lack of memory, disk or permission, and `KeyboardInterrupt` for Ctrl-C."""
    try:
        with _quiet_writer_threads():
            yield
    except GdynError:
        raise
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):  # Lightning turns Ctrl-C into exit status 1.
            raise stop.__context__ from None
        raise
    except (MemoryError, OSError, RuntimeError, ValueError) as error:
        if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error)):
            raise TooLargeError(_lack_of_memory(str(error))) from error
        if isinstance(error, PermissionError) and error.filename:
            raise GdynError(f"No permission to use {error.filename}. Allow it, or choose another place.") from error
        if _disk_refused(error):
            with writing(getattr(error, "filename", None) or "the run's files"):
                raise
        raise


@contextmanager
def _quiet_writer_threads() -> Iterator[None]:
    """On a full disk TensorBoard's thread hands its error to the caller, and would then print it as it dies."""
    report, earlier = threading.excepthook, set(threading.enumerate())
    threading.excepthook = lambda died: None if _disk_refused(died.exc_value) else report(died)
    try:
        yield
    except OSError as error:
        for thread in set(threading.enumerate()) - earlier if _disk_refused(error) else ():
            thread.join(0.5)
        raise
    finally:
        threading.excepthook = report


def _disk_refused(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


def _lack_of_memory(message: str) -> str:
    asked = ""
    if found := REQUESTED.search(message):
        asked = f" for {float(found[1]) / 1e9:,.1f} GB" if found[2] == "bytes" else f" for {found[1]} {found[2]}"
    if re.search("CUDA|CUBLAS|CUSPARSE", message):
        return f"The GPU has no memory left{asked}. Use a smaller model, batches, more devices or the CPU."
    return f"There is no memory left{asked}. Use a smaller model or batches, or ask for more memory."
