"""`gdyn explain`."""

import logging
import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from lightning_gdyn.errors import require
from lightning_gdyn.estimators import Fitted, FittedBlend
from lightning_gdyn.labelling.explain import contributions, doubts, explainer_of, opened
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.labelling.reasons import TOP_REASONS, Explainer, Explanation
from lightning_gdyn.labelling.reasons.reason import signed
from lightning_gdyn.runtime.isolation import require_seed
from lightning_gdyn.runtime.output import as_lines, check_output, write_table
from lightning_gdyn.runtime.parser import OneLineParser
from lightning_gdyn.settings import UNSAVED, importing_only, require_imported
from lightning_gdyn.sources.tables.cells.names import ID_NAMES
from lightning_gdyn.sources.tables.encode.nodes import read_ids
from lightning_gdyn.sources.tables.read.loading import open_new_rows
from lightning_gdyn.stored.checkpoint import checkpoint_in, read_checkpoint, stored_dataset

log = logging.getLogger(__name__)

FLAG, FLAG_OF_TEST = re.compile(r"--|-[ch]$"), re.compile(r"-c$|--(model|data|trainer|config)\b")


def command(name: str, args: list[str]) -> None:
    parser = OneLineParser(
        prog=f"gdyn {name}",
        description="Say what is behind predictions, or list the labels that the graph contradicts.",
        epilog="The options of gdyn test work too, such as --data.edges for tables that have moved.",
    )
    parser.add_argument("--ckpt_path", help="The checkpoint or run folder to explain. It gives every other setting.")
    parser.add_argument("--node", help="Its id. With no node named, list the labels that the graph contradicts most.")
    parser.add_argument("--nodes", help="Give the reasons of these: ids separated by commas, or a table that has them.")
    parser.add_argument(
        "--queue", type=int, help="Give the reasons of so many unlabelled nodes, from the highest score."
    )
    parser.add_argument("--new_nodes", help="Give the reasons of the nodes in this table, which are not in the graph.")
    parser.add_argument("--new_edges", help="Their edges: a table, or several with commas between.")
    parser.add_argument("--reasons", type=int, default=TOP_REASONS, help="The most reasons for each of those nodes.")
    parser.add_argument("--label", help="Explain the score of this class, not of the one that is predicted.")
    parser.add_argument("--top", type=int, default=10, help="How many rows or nodes to print.")
    parser.add_argument("--out", help="Write every row here: CSV, TSV or Parquet.")
    parser.add_argument("--seed_everything", type=int, default=0, help="Seeds the folds that check the labels.")
    parser.add_argument("--allow_imports", help="The modules of the run's plugins, separated by commas.")
    own, of_test = _parted(args)
    options = parser.parse_args(own)
    require(options.ckpt_path, f"gdyn {name} needs --ckpt_path, such as RUN/checkpoints/best.ckpt.")
    require(options.top >= 1, f"--top must be at least 1, not {options.top}.")
    asked = [f"--{name}" for name in ("node", "nodes", "queue", "new_nodes") if getattr(options, name) is not None]
    require(len(asked) <= 1, f"Give only one of {' and '.join(asked)}.")
    require(options.new_nodes or not options.new_edges, "--new_edges needs --new_nodes, the table of the new nodes.")
    require(options.reasons >= 1, f"--reasons must be at least 1, not {options.reasons}.")
    if options.out:
        check_output(
            options.out, filter(None, [options.nodes, options.new_nodes, *(options.new_edges or "").split(",")])
        )
    require_seed(options.seed_everything, "--seed_everything")
    with importing_only(options.allow_imports):
        fitted, labelling = _open(name, str(checkpoint_in(options.ckpt_path)), of_test, options.out)
        if not asked:
            table = doubts(fitted, labelling, options.seed_everything)
            checked = len(labelling.held_out.nodes) if labelling else len(fitted.problem.train)
            print(f"Fits without them contradict {len(table):,} of the {checked:,} training labels that were checked.")
        elif options.node is not None:
            table = contributions(fitted, labelling, options.node, options.label)
            print(_headline(options.node, table, fitted))
        else:
            explainer = explainer_of(fitted, labelling)
            table = explainer.table(_explanations(explainer, options), options.reasons)
    if "reason" in table:
        for _, rows in islice(table.groupby((table["rank"] == 1).cumsum()), options.top):
            print(*_reason_lines(rows.to_dict("records"), fitted), sep="\n")
    elif len(table):
        print(as_lines(table[: options.top]))
    if options.out:
        write_table(table, options.out)
        log.info(f"Wrote {len(table):,} rows to {options.out}.")


def _explanations(explainer: Explainer, options: Any) -> Iterator[Explanation]:
    if options.queue is not None:
        return explainer.of_queue(options.queue, options.label)
    if options.new_nodes is not None:
        return explainer.of_new(options.new_nodes, options.new_edges, options.label)
    if not Path(options.nodes).is_file():
        return explainer.of_known(options.nodes.split(","), options.label)
    reading = explainer.model.encoder.options
    sheet = open_new_rows(Path(options.nodes), "node table", reading, [reading.id, "id"])
    ids = read_ids(sheet, sheet.lookup(reading.id, *ID_NAMES) or 0, "")
    return explainer.of_known(dict.fromkeys(ids.to_pylist()), options.label)


def _reason_lines(rows: list[dict[Any, Any]], fitted: Fitted) -> list[str]:
    node, label, score = (rows[0][name] for name in ("id", "label", "score"))
    unit = "it" if fitted.task.kind == "regression" else "its log-odds"
    head = f"Node {str(node)!r} gets {score:.4g} for {str(label)!r}. The reasons, with their effects on {unit}:"
    lines = [f"  {signed(row['effect']):>8}  {row['reason']}" for row in rows]
    return [line if line.isprintable() else repr(line) for line in (head, *lines)]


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
    if "reasons" in found:
        lines[:0] = _reason_lines(found["reasons"], fitted)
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
