"""What SLURM says of this process in its environment variables."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager


def job_id() -> str | None:
    """It stays the same when the job is requeued, and differs among the members of an array."""
    return os.environ.get("SLURM_JOB_ID")


def was_requeued() -> bool:
    return number("SLURM_RESTART_COUNT") > 0


def tasks_and_machines() -> tuple[int, int]:
    """How many copies of this program `srun` started, and on how many machines.

    `SLURM_NTASKS` counts what the job reserved. A batch script, or a command typed in a shell, still runs once.
    """
    if "SLURM_PTY_PORT" in os.environ:
        return 1, 1
    return number("SLURM_STEP_NUM_TASKS", 1), number("SLURM_STEP_NUM_NODES", 1)


def memory_bytes() -> int | None:
    """The memory that the job reserved on this machine."""
    megabytes = number("SLURM_MEM_PER_NODE") or number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE")
    return megabytes << 20 or None


def number(variable: str, default: int = 0) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdigit() else default


@contextmanager
def requeue_on_signal() -> Iterator[None]:
    """Inside a job, SIGUSR1 puts the job back in the queue, unless the caller handles that signal.

    SLURM then sends SIGTERM, at which a fit writes its checkpoint and ends.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not (job_id() and in_main_thread and signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL):
        yield
        return
    signal.signal(signal.SIGUSR1, _requeue)
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_DFL)


def _requeue(*_: object) -> None:
    if number("SLURM_PROCID") == number("LOCAL_RANK") == 0:
        # The last member of an array has the id of the whole array, which would requeue them all.
        array = [os.environ.get(f"SLURM_ARRAY_{part}_ID", "") for part in ("JOB", "TASK")]
        subprocess.run(["scontrol", "requeue", "_".join(array) if all(array) else str(job_id())], check=False)
