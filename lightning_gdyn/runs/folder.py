"""The run folder."""

import hashlib
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import yaml
from pytorch_lightning.callbacks import Callback, LambdaCallback
from pytorch_lightning.utilities.exceptions import SIGTERMException

from lightning_gdyn.errors import GdynError
from lightning_gdyn.runtime import slurm
from lightning_gdyn.runtime.folders import DEFAULT_ROOT, check_folder, new_run_folder
from lightning_gdyn.runtime.output import write_text
from lightning_gdyn.stored.migration import stamped

LAST_CHECKPOINT = "checkpoints/last.ckpt"

_fits_in_this_job: Counter[str] = Counter()


def job_marker(config: dict[str, Any], alone: bool) -> str | None:
    """Under SLURM, the name of an empty file that tells this fit's folder from those of every other fit.

    When the job is requeued its program runs again, and so gives the same fits the same names.
    """
    if not slurm.job_id():
        return None
    fit = repr([slurm.job_id(), slurm.number("SLURM_PROCID") if alone else None, sys.argv[1:], config])
    _fits_in_this_job[fit] += 1
    return f".job-{slurm.job_id()}-{hashlib.sha256(fit.encode()).hexdigest()[:12]}-{_fits_in_this_job[fit]}"


def requeued_checkpoint(root: str | Path | None, marker: str | None) -> Path | None:
    """The `last.ckpt` that this same fit wrote before its job was requeued."""
    markers = Path(root or DEFAULT_ROOT).expanduser().glob(f"*/{marker}") if marker and slurm.was_requeued() else []
    written = filter(Path.exists, (each.parent / LAST_CHECKPOINT for each in markers))
    return max(written, key=lambda path: path.stat().st_mtime, default=None)


def run_folder(root: str | Path | None, name: str, ckpt_path: str | PathLike | None) -> Path:
    """The folder of the run that `ckpt_path` resumes, unless `root` is elsewhere; else a new one."""
    root = Path(root or DEFAULT_ROOT).expanduser()
    if ckpt_path and Path(ckpt_path).absolute().parent.name == "checkpoints":
        folder = Path(ckpt_path).resolve().parents[1]
        if root == Path(DEFAULT_ROOT) or folder.is_relative_to(root.resolve()):
            check_folder(folder)
            return folder
    return new_run_folder(root, name)


@contextmanager
def recording(folder: Path | None, config: dict[str, Any], marker: str | None) -> Iterator[list[Callback]]:
    """Callbacks that write `config.yaml` once the fit is under way, so a fit that is refused leaves no trace."""
    if folder is None:
        yield []
        return
    fresh, path = not any(folder.iterdir()), folder / "config.yaml"
    if marker:
        (folder / marker).touch()
    write = cache(lambda: write_text(path, yaml.safe_dump(stamped(config), sort_keys=False)))
    try:
        yield [LambdaCallback(on_train_batch_start=lambda *_: write())]
    except GdynError:
        if fresh and not path.exists():
            shutil.rmtree(folder)
        raise
    except (KeyboardInterrupt, SIGTERMException) as stop:
        if (folder / LAST_CHECKPOINT).exists():
            stop.add_note(f"Resume with: gdyn fit --ckpt_path {shlex.quote(str(folder / LAST_CHECKPOINT))}")
        raise
