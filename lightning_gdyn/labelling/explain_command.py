"""`gdyn explain`."""

import logging
import math
import re
from typing import Any

import pandas as pd

from lightning_gdyn.errors import require
from lightning_gdyn.estimators import Fitted, FittedBlend
from lightning_gdyn.labelling.explain import contributions, doubts, opened
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.runtime.isolation import require_seed
from lightning_gdyn.runtime.output import as_lines, check_output, write_table
from lightning_gdyn.runtime.parser import OneLineParser
from lightning_gdyn.settings import UNSAVED, importing_only, require_imported
from lightning_gdyn.stored.checkpoint import checkpoint_in, read_checkpoint, stored_dataset

log = logging.getLogger(__name__)

FLAG, FLAG_OF_TEST = re.compile(r"--|-[ch]$"), re.compile(r"-c$|--(model|data|trainer|config)\b")


def command(name: str, args: list[str]) -> None:
    parser = OneLineParser(
        prog=f"gdyn {name}",
        description="List the labelled nodes behind a prediction, or the labels that the graph contradicts.",
        epilog="The options of gdyn test work too, such as --data.edges for tables that have moved.",
    )
    parser.add_argument("--ckpt_path", help="The checkpoint or run folder to explain. It gives every other setting.")
    parser.add_argument("--node", help="Its id. Without it, list the given labels that the graph contradicts most.")
    parser.add_argument("--label", help="Explain the score of this class, not of the one that is predicted.")
    parser.add_argument("--top", type=int, default=10, help="How many rows to print.")
    parser.add_argument("--out", help="Write every row here: CSV, TSV or Parquet.")
    parser.add_argument("--seed_everything", type=int, default=0, help="Seeds the folds that check the labels.")
    parser.add_argument("--allow_imports", help="The modules of the run's plugins, separated by commas.")
    own, of_test = _parted(args)
    options = parser.parse_args(own)
    require(options.ckpt_path, f"gdyn {name} needs --ckpt_path, such as RUN/checkpoints/best.ckpt.")
    require(options.top >= 1, f"--top must be at least 1, not {options.top}.")
    require_seed(options.seed_everything, "--seed_everything")
    with importing_only(options.allow_imports):
        fitted, labelling = _open(name, str(checkpoint_in(options.ckpt_path)), of_test, options.out)
        if options.node is None:
            table = doubts(fitted, labelling, options.seed_everything)
            checked = len(labelling.held_out.nodes) if labelling else len(fitted.problem.train)
            print(f"Fits without them contradict {len(table):,} of the {checked:,} training labels that were checked.")
        else:
            table = contributions(fitted, labelling, options.node, options.label)
            print(_headline(options.node, table, fitted))
    if len(table):
        print(as_lines(table[: options.top]))
    if options.out:
        write_table(table, options.out)
        log.info(f"Wrote {len(table):,} rows to {options.out}.")


def _parted(args: list[str]) -> tuple[list[str], list[str]]:
    """This command's own flags with their values, and those of `gdyn test`."""
    parts, is_of_test = (list[str](), list[str]()), False
    for arg in args:
        is_of_test = bool(FLAG_OF_TEST.match(arg)) if FLAG.match(arg) else is_of_test
        parts[is_of_test].append(arg)
    return parts


def _open(name: str, path: str, flags: list[str], out: str | None) -> tuple[Fitted, Labelling | None]:
    """Further `flags` change the model, the data or the Trainer, and only they make this import Lightning."""
    if not flags:
        if out:
            contents = read_checkpoint(path)
            in_memory = UNSAVED.search(repr(contents["gdyn"]["config"]["data"]))
            check_output(out, [path, *([] if in_memory else stored_dataset(contents).input_files)])
        return opened(path)
    from lightning_gdyn.runs import evaluate
    from lightning_gdyn.runs.command import Command, checkpoint_settings

    require_imported(read_checkpoint(path)["gdyn"]["config"])
    parsed = Command(name, checkpoint_settings(name, ["--ckpt_path", path]) + flags)
    if out:
        check_output(out, [path, *parsed.datamodule.input_files])
    return opened(evaluate(path, parsed.datamodule, model=parsed.model, stage="predict", **parsed.trainer_options))


def _headline(node: str, table: pd.DataFrame, fitted: Fitted) -> str:
    found: dict[Any, Any] = table.attrs
    if not (len(table) or found.get("members")):
        return f"No label reaches node {node!r}, so it gets the training majority or mean."
    lines = [f"Node {node!r} scores {found['score']:.4g} for {found['label']!r}, from {len(table):,} labelled nodes."]
    if "prediction" in found:
        lines.insert(0, f"The model predicts {found['prediction']!r}, with confidence {found['confidence']:.3f}.")
    if isinstance(fitted, FittedBlend) and found["members"]:
        unit = "a logit" if fitted.task.kind != "regression" else "in the labels' units"
        unit = "a standardised logarithm" if any(fitted.logarithmic) else unit
        digits = max(0, 3 - math.floor(math.log10(max(map(abs, found["members"].values())) or 1)))
        lines += [f"What each member adds to the score, which is {unit}:"]
        lines += [f"  {share:+10.{digits}f}  {member}" for member, share in found["members"].items()]
        lines += ["What each labelled node adds, through all the RP and LP members:"] * bool(len(table))
    return "\n".join(lines)
