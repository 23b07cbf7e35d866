"""Bringing what earlier releases stored up to date, so that it gives the scores that it gave."""

import logging
from typing import Any

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.sources import Dataset, FromPyG
from lightning_gdyn.stored import format_1, format_2
from lightning_gdyn.tasks import Task

log = logging.getLogger(__name__)

FORMAT = 3
MIGRATIONS = {1: format_1.migrate, 2: format_2.migrate}


def require_known(written: Any, path: Any) -> None:
    require(
        written in range(1, FORMAT + 1),
        f"{path} has format {written}, and this release reads formats up to {FORMAT}. Upgrade lightning-gdyn.",
    )


def migrate(checkpoint: State) -> None:
    """Rewrite a checkpoint in today's format, in place. An earlier format's RP holds its start as another."""
    saved = checkpoint["gdyn"]
    if saved["format"] == FORMAT:
        return
    for written in range(saved["format"], FORMAT):
        MIGRATIONS[written](checkpoint)
    saved["format"] = FORMAT
    for state in (checkpoint["state_dict"], saved.get("resume", {}).get("best", {})):
        if "start" in state:
            migrate(state["start"])


def stamped(config: State) -> State:
    """A config as a run folder holds it."""
    return {"format": FORMAT} | config


def migrated_config(config: Any, path: Any) -> Any:
    """The config in the file at `path`, without its stamp, so that it repeats its run whichever release wrote it."""
    if isinstance(config, dict) and "format" in config:
        require_known(config["format"], path)
        return {key: value for key, value in config.items() if key != "format"}
    if first := format_1.migrated_config(config):
        log.info(f"{path} was written by release 0.1.0, so it gets that release's defaults.")
    return with_todays_names(first or config)


def with_todays_names(config: Any) -> Any:
    """A config of any format under the names that its classes and settings have now. It gains no setting."""
    return format_2.migrated_config(config)


def earlier_descriptions(config: Any, task: Task | None = None) -> list[Any]:
    """`config` as each earlier release described it, the latest first."""
    second = format_2.described(config, task)
    return [second, format_1.described(second, task)]


def with_stored_reading[AnyDataset: Dataset](data: AnyDataset, checkpoint: State) -> AnyDataset:
    """Data that is given again for an earlier release's checkpoint, read as it was then; other data as it is."""
    saved = checkpoint["gdyn"]
    reading = saved["config"]["data"].get("init_args", {}).get("reading")
    if reading in ({"version": 1}, {"version": 2}) and data.init_args.get("reading", reading) is None:
        return data.with_settings(reading=reading)
    was_quantity = saved.get("floats_are_quantities") and saved["task"]["class_path"].endswith(".Regression")
    if was_quantity and isinstance(data, FromPyG) and not data.requested_kind:
        return data.with_settings(task="regression")
    return data
