"""Rewriting the descriptions of objects in a config."""

from collections.abc import Callable
from typing import Any

from lightning_gdyn.settings import PACKAGE

Rewrite = Callable[[str, dict[str, Any]], str | None]
"""Takes one of our classes, as `folder.Name`, and its settings, which it may change. It gives the class's new name."""


def rewritten(config: Any, rewrite: Rewrite) -> Any:
    """A copy of `config` in which each of our classes has been through `rewrite`, inner ones first."""
    if isinstance(config, list):
        return [rewritten(item, rewrite) for item in config]
    if not isinstance(config, dict):
        return config
    config = {key: rewritten(value, rewrite) for key, value in config.items()}
    package, _, name = str(config.get("class_path")).partition(".")
    settings = config.get("init_args") or {}
    if package == PACKAGE and isinstance(settings, dict):
        config["class_path"] = f"{PACKAGE}.{rewrite(name, settings) or name}"
        config |= {"init_args": settings} if settings else {}
    return config
