"""Bringing what earlier releases stored up to date, so that it gives the scores that it gave."""

import re
from typing import Any

from lightning_gdyn.estimators.fitted import State

FORMAT = 2


def migrate(checkpoint: State) -> None:
    """Rewrite a checkpoint in today's format, in place."""
    saved = checkpoint["gdyn"]
    if saved["format"] == FORMAT:
        return
    saved["format"], config = FORMAT, saved["config"]
    saved["weight_unit"] = 1.0  # Also for data that is given again, and so is not in the config.
    kind, width = saved["task"]["class_path"].rpartition(".")[2], len(saved["task"]["init_args"]["columns"])
    fill_format_1_defaults(config, quantity=kind == "Regression", many_classes=kind == "MultiClass" and width > 2)
    if start := saved.pop("start", None):  # RP's start is now a part of its state.
        migrate(start)
        for state in (checkpoint["state_dict"], saved.get("resume", {}).get("best", {})):
            state["start"] = start


def fill_format_1_defaults(config: Any, quantity: bool, many_classes: bool) -> None:
    """Give each class in `config` the settings that were then the defaults, wherever today's would differ."""
    if isinstance(config, list | dict):
        for value in config.values() if isinstance(config, dict) else config:
            fill_format_1_defaults(value, quantity, many_classes)
    if not (isinstance(config, dict) and "class_path" in config):
        return
    settings, path = config.get("init_args", {}), config["class_path"]
    if path == "lightning_gdyn.models.RP":
        settings |= {"center": None if quantity or many_classes else False, "average": False if quantity else None}
    elif path == "lightning_gdyn.models.LP":
        settings["average"] = None if many_classes else False
    elif re.fullmatch(r"lightning_gdyn\.((models|networks)\.(MLP|GCN|SGC|APPNP|GCNII|JKNet)|networks\.Plugin)", path):
        settings["class_order"] = "numbered"
    elif path == "lightning_gdyn.data.Tables":
        settings["weight_unit"] = 1.0
