"""Writing a labelling's run folder."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from lightning_gdyn.estimators.checkpoint import write_checkpoint
from lightning_gdyn.estimators.labelling import Labelling
from lightning_gdyn.runtime.folders import new_run_folder
from lightning_gdyn.runtime.output import write_table, write_text


def save_run(labelling: Labelling, root: str | PathLike, title: str) -> Path:
    """Write `root/label-TITLE-N`: the model, its scores, the labels in doubt, and the options that repeat the run."""
    folder, checkpoint = new_run_folder(root, f"label-{title}"), labelling.checkpoint()
    write_checkpoint(checkpoint, folder / "checkpoints" / "best.ckpt")
    write_text(folder / "label.json", json.dumps(labelling.notes["summary"] | {"folder": str(folder)}, indent=2) + "\n")
    write_table(labelling.contradicted(), folder / "contradicted.csv")
    configs: dict[str, Any] = {
        "config.yaml": checkpoint["gdyn"]["config"],
        "label.yaml": labelling.notes.get("options"),
    }
    for name, config in configs.items():
        if config:
            write_text(folder / name, yaml.safe_dump(config, sort_keys=False))
    return folder
