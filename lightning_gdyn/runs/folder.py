"""The run folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import yaml
from pytorch_lightning.callbacks import Callback, LambdaCallback

from lightning_gdyn.errors import GdynError
from lightning_gdyn.runtime.folders import DEFAULT_ROOT, check_folder, new_run_folder
from lightning_gdyn.runtime.output import write_text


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
def recording(folder: Path | None, config: dict[str, Any]) -> Iterator[list[Callback]]:
    """Callbacks that write `config.yaml` once the fit is under way, so a fit that is refused leaves no trace."""
    if folder is None:
        yield []
        return
    fresh, path = not any(folder.iterdir()), folder / "config.yaml"
    write = cache(lambda: write_text(path, yaml.safe_dump(config, sort_keys=False)))
    try:
        yield [LambdaCallback(on_train_batch_start=lambda *_: write())]
    except GdynError:
        if fresh and not path.exists():
            shutil.rmtree(folder)
        raise
