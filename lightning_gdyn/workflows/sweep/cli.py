"""`gdyn sweep`."""

import json
import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.models import GraphModel
from lightning_gdyn.runs.command import Command
from lightning_gdyn.runs.trainer import quiet_lightning
from lightning_gdyn.runtime import slurm
from lightning_gdyn.runtime.folders import folder_name
from lightning_gdyn.stored.migration import earlier_descriptions
from lightning_gdyn.workflows.sweep.api import search
from lightning_gdyn.workflows.sweep.grid import TRAINING, Point, combinations, digest, numbers, text

log = logging.getLogger(__name__)

SHOWN_POINTS = 20
GRID_FLAG = re.compile(r"(?<=^--sweep\.grid\.)[^=]+")


class SweepCommand(Command):
    """Parses `fit`'s arguments and a grid over them.

    Attributes:
        points: Every combination of settings in the grid.
        seeds: The seeds from which each point is fitted.
        splits: The splits on which each point is fitted.
        group: The keys whose values each get a winner.
        folder: By default named after the sweep's settings, so that the same command finds it again.
    """

    def __init__(self, args: list[str]) -> None:
        # jsonargparse would nest a flag's key at its dots, and each flag would then replace the last.
        args = [GRID_FLAG.sub(lambda key: key[0].replace(".", "/"), arg) for arg in args]
        super().__init__("sweep", args)
        self._args, self._parsed = args, {text({}): self._point()} if self.model and self.datamodule else {}
        options, out, root = self.config.sweep, self.config.out, self.config.trainer.default_root_dir
        self.group, model, data = options.group, self.model, self.datamodule
        self.seeds = numbers(options.seeds, int(self.config.seed_everything), "--sweep.seeds")
        grids = options.grid if isinstance(options.grid, list) else [options.grid]
        self.points = []
        for grid in grids or [{}]:
            everywhere = combinations({key.replace("/", "."): values for key, values in grid.items()})
            self.points += [self._point_at(settings, everywhere[0]) for settings in everywhere]
        data = data or self.points[0].data
        self.splits = numbers(options.splits, data.split, "--sweep.splits")
        name = folder_name(f"sweep-{type(model).__name__ if model else 'models'}-{data.title}")
        self.folder = Path(out).expanduser() if out else self._own_folder(Path(root or ".").expanduser(), name)

    def _own_folder(self, root: Path, name: str) -> Path:
        """The folder named after the settings; or the one that an earlier release left, if its results still hold."""

        def named(descriptions: list[Any]) -> Path:
            return root / f"{name}-{digest([descriptions, self.seeds, self.splits])[:6]}"

        described = [point.describe() for point in self.points]
        for release, earlier in enumerate(map(named, earlier_descriptions(described))):
            if earlier.is_dir():
                task = self.points[0].data.with_settings().task
                if earlier == named(earlier_descriptions(described, task)[release]):
                    return earlier
        return named(described)

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        """As for `fit`, but the grid may name the model and the data."""
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{key}": value for key, value in self.trainer_defaults.items()})
        parser.add_lightning_class_args(GraphModel, "model", subclass_mode=True, required=False)
        parser.add_lightning_class_args(GraphData, "data", subclass_mode=True, required=False)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument(
            "--sweep.grid",
            type=dict[str, Any] | list[dict[str, Any]],
            default={},
            help="Values to choose among, by option: '{model.kernel.hops: [2, 4], model.step_size: [0.5, 1]}'. "
            "A list of grids gives the points of each.",
        )
        parser.add_argument(
            "--sweep.group",
            type=list[str] | str | None,
            help="One or more of the grid's keys, such as model. Each of their values gets a winner, which is tested.",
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
        require(self.model and self.datamodule, "A sweep needs --model and --data, or those keys in --sweep.grid.")
        config = {key: value for key, value in self.changed_settings().items() if key in TRAINING}
        optimizers = self.config_init["optimizer"], self.config_init["lr_scheduler"]
        return Point(self.model, self.datamodule, self.trainer_options, *optimizers, config)


def command(name: str, args: list[str]) -> None:
    tasks, _ = slurm.tasks_and_machines()
    require(tasks == 1, f"srun started {tasks} tasks, and a sweep starts its own workers. Use srun --ntasks 1.")
    parsed = SweepCommand(args)
    log.info(
        f"Points: {len(parsed.points):,}; splits: {len(parsed.splits):,}; seeds: {len(parsed.seeds):,}. "
        f"The results go to {parsed.folder}. If the sweep is interrupted, run the same command to resume it."
    )
    result = search(parsed.points, parsed.seeds, parsed.splits, parsed.folder, group=parsed.group)
    print(result.markdown(SHOWN_POINTS))
    print(json.dumps(result.metrics))


def _flag(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
