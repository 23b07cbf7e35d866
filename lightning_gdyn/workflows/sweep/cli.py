"""`gdyn sweep`."""

import json
import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytorch_lightning.cli import LightningArgumentParser

from lightning_gdyn.runs.command import Command
from lightning_gdyn.runs.trainer import quiet_lightning
from lightning_gdyn.workflows.sweep.api import search
from lightning_gdyn.workflows.sweep.grid import TRAINING, Point, combinations, digest, numbers, text

log = logging.getLogger(__name__)

SHOWN_POINTS = 20
GRID_FLAG = re.compile(r"(?<=^--sweep\.grid\.)[^=]+")


class SweepCommand(Command):
    """Parses `fit`'s arguments and a grid over them.

    Attributes:
        points: The grid's.
        seeds: Of each point's runs.
        splits: Of each point's runs.
        folder: By default named after the sweep's settings, so that the same command finds it again.
    """

    def __init__(self, args: list[str]) -> None:
        # jsonargparse would nest a flag's key at its dots, and each flag would then replace the last.
        args = [GRID_FLAG.sub(lambda key: key[0].replace(".", "/"), arg) for arg in args]
        super().__init__("sweep", args)
        self._args, self._parsed = args, {text({}): self._point()}
        options, out, root = self.config.sweep, self.config.out, self.config.trainer.default_root_dir
        self.seeds = numbers(options.seeds, int(self.config.seed_everything), "--sweep.seeds")
        self.splits = numbers(options.splits, self.datamodule.split, "--sweep.splits")
        name = re.sub(r"[^\w.]+", "-", f"sweep-{type(self.model).__name__}-{self.datamodule.title}".lower())
        everywhere = combinations({key.replace("/", "."): values for key, values in options.grid.items()})
        self.points = [self._point_at(settings, everywhere[0]) for settings in everywhere]
        tag = digest([[point.describe() for point in self.points], self.seeds, self.splits])[:6]
        self.folder = Path(out or Path(root or ".", f"{name}-{tag}"))

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument(
            "--sweep.grid",
            type=dict[str, Any],
            default={},
            help="Values to choose among, by option: '{model.kernel.hops: [2, 4], model.step_size: [0.5, 1]}'.",
        )
        counted = int | list[int]
        parser.add_argument(
            "--sweep.seeds", type=counted, default=1, help="How many, from --seed_everything; or which."
        )
        parser.add_argument("--sweep.splits", type=counted, default=1, help="How many, from --data.split; or which.")
        parser.add_argument("--out", type=str | None, help="The sweep's folder. Runs in it are not fitted again.")

    def _point_at(self, settings: dict[str, Any], first: dict[str, Any]) -> Point:
        """Parsing costs more than a small fit, so points that differ only in numbers and nulls share one parse."""
        parsed, direct = dict(settings), {}
        for key, value in settings.items():
            if not key.startswith(("model.", "data.")):
                continue
            if value is None:
                direct[key] = parsed.pop(key)
            elif type(value) in (int, float) and type(value) is type(first[key]):
                direct[key], parsed[key] = value, first[key]
        if text(parsed) not in self._parsed:
            # A class is named before its options.
            flags = [f"--{key}={_flag(parsed[key])}" for key in sorted(parsed, key=lambda key: key.count("."))]
            with quiet_lightning():
                self.config = self.parser.parse_args(self._args + flags)
                self.instantiate_classes()
            self._parsed[text(parsed)] = self._point()
        return replace(self._parsed[text(parsed)].changed(direct), settings=settings)

    def _point(self) -> Point:
        config = {key: value for key, value in self.changed_settings().items() if key in TRAINING}
        optimizers = self.config_init["optimizer"], self.config_init["lr_scheduler"]
        return Point(self.model, self.datamodule, self.trainer_options, *optimizers, config)


def command(name: str, args: list[str]) -> None:
    parsed = SweepCommand(args)
    log.info(
        f"Points: {len(parsed.points):,}; splits: {len(parsed.splits):,}; seeds: {len(parsed.seeds):,}. "
        f"The results go to {parsed.folder}; after an interruption, the same command goes on."
    )
    result = search(parsed.points, parsed.seeds, parsed.splits, parsed.folder)
    print(result.markdown(SHOWN_POINTS))
    print(json.dumps(result.metrics))


def _flag(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
