"""`gdyn fit`, `validate`, `test` and `predict`, on LightningCLI."""

import argparse
import json
import logging
import re
from typing import Any

import yaml
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI, LRSchedulerCallable, OptimizerCallable

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.models import GraphModel
from lightning_gdyn.runs.api import evaluate, fit
from lightning_gdyn.runs.checkpoint import stored_config, stored_precision
from lightning_gdyn.runs.result import Result
from lightning_gdyn.runs.trainer import TRAINER_DEFAULTS, quiet_lightning
from lightning_gdyn.runtime.isolation import require_seed
from lightning_gdyn.runtime.output import check_output, write_table
from lightning_gdyn.runtime.parser import OneLineParser
from lightning_gdyn.runtime.processes import is_rank_zero
from lightning_gdyn.settings import require_saved
from lightning_gdyn.stored.checkpoint import checkpoint_in
from lightning_gdyn.stored.migration import migrated_config

log = logging.getLogger(__name__)

CHECKPOINT_PURPOSES = {
    "fit": "A last.ckpt to resume from",
    "validate": "The checkpoint to score",
    "test": "The checkpoint to score",
    "predict": "The checkpoint to predict with",
}
NO_CHECKPOINT = "gdyn {} needs --ckpt_path, such as RUN/checkpoints/best.ckpt."


class _Parser(OneLineParser, LightningArgumentParser):
    """Lightning's parser, with one-line errors."""

    migrated = staticmethod(migrated_config)
    instantiate_classes = OneLineParser.instantiate  # Lightning calls it by the name that it had in jsonargparse 4.


class Command(LightningCLI):
    """Parses one command's arguments, and builds its model and data. The Trainer is left to the Python call."""

    def __init__(self, name: str, args: list[str] | dict[str, Any]) -> None:
        self.name = name
        with quiet_lightning():
            super().__init__(
                GraphModel,
                GraphData,
                subclass_mode_model=True,
                subclass_mode_data=True,
                trainer_defaults=TRAINER_DEFAULTS,
                seed_everything_default=0,
                parser_class=_Parser,
                parser_kwargs={"prog": f"gdyn {name}", "dump_header": None},
                args=args,
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        if self.name in CHECKPOINT_PURPOSES:
            purpose = f"{CHECKPOINT_PURPOSES[self.name]}. It gives every setting that no flag does."
            parser.add_argument("--ckpt_path", type=str | None, help=purpose)
        if self.name == "fit":
            parser.add_argument(
                "--sweep", type=dict | None, help="Ignored, so that a sweep's config runs as it stands."
            )
        parser.add_argument("--optimizer", type=OptimizerCallable | None, help="For networks, in place of Adam.")
        parser.add_argument("--lr_scheduler", type=LRSchedulerCallable | None, help="For networks; steps each epoch.")
        if self.name == "predict":
            parser.add_argument("--out", default="predictions.csv", help="The file to write: CSV, TSV or Parquet.")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        super().parse_arguments(parser, args)
        require_saved([self.config.get("model"), self.config.get("data")])
        require_seed(self.config.seed_everything, "--seed_everything")

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        self.trainer_options = vars(self.config_init.trainer)

    def changed_settings(self) -> dict[str, Any]:
        """The config as plain data, less the Trainer's options that nobody set."""
        config = yaml.safe_load(self.parser.dump(self.config))
        defaults = self.parser.get_defaults().trainer
        config["trainer"] = {key: value for key, value in config["trainer"].items() if value != defaults.get(key)}
        config |= dict.fromkeys(["ckpt_path", "sweep", "out"])
        return {key: value for key, value in config.items() if value is not None}


def run(name: str, args: list[str]) -> None:
    command = Command(name, checkpoint_settings(name, args) + args)
    config, model, data, options = command.config, command.model, command.datamodule, command.trainer_options
    if name == "fit":
        options |= {key: command.config_init[key] for key in ("optimizer", "lr_scheduler")}
        seed, settings = int(config.seed_everything), command.changed_settings()
        result = fit(model, data, seed=seed, ckpt_path=config.ckpt_path, config=settings, **options)
    else:
        require(config.ckpt_path, NO_CHECKPOINT.format(name))
        if name == "predict":
            check_output(config.out, [checkpoint_in(config.ckpt_path), *data.input_files])
        result = evaluate(config.ckpt_path, data, model=model, stage=name, **options)  # type: ignore[arg-type]
    _report(result, config.get("out"))


def _report(result: Result, out: str | None) -> None:
    if not is_rank_zero():
        return
    if out is None:
        print(json.dumps(result.metrics))
    else:
        write_table(result.table(), out)
        log.info(f"Wrote {len(result.scores):,} predictions to {out}.")


def checkpoint_settings(name: str, args: list[str]) -> list[str]:
    """The checkpoint's config as arguments that go first, so that flags win over it."""
    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    finder.add_argument("--ckpt_path", nargs="?")
    path = finder.parse_known_args(args)[0].ckpt_path
    if not path:
        # A config may name the checkpoint, and help needs none.
        excused = name == "fit" or any(re.match(r"-[ch]$|--(\S*help|\w*config)", arg) for arg in args)
        require(excused, NO_CHECKPOINT.format(name))
        return []
    if name == "fit":
        config = stored_config(path)
    else:
        path = checkpoint_in(path)
        config = stored_config(path, "model", "data") | {"trainer": {"precision": stored_precision(path)}}
    return ["--config", yaml.safe_dump(config)]
