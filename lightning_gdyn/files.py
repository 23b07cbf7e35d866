"""Writing files so that a killed process never leaves half of one, and a failure names its cause."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from lightning_gdyn.errors import WriteError


@contextmanager
def writing(target: object) -> Iterator[None]:
    """Turn the system's refusal to write `target` into a `WriteError`."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        # `torch.save` meets a full disk as an OSError, and then raises another error while it closes its archive.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError):
            raise
        reason = cause.strerror or cause
        raise WriteError(f"Cannot write {target} ({reason}). Choose a writable place with enough room.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, with the same suffixes, which takes its place if the block succeeds."""
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:8]}-{path.name}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def making(path: Path) -> Iterator[None]:
    """Wait until no other process is making `path`, and keep the others waiting. It may exist by then."""
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
