"""The Python call that `gdyn label` is."""

import logging
from contextlib import nullcontext
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from lightning_gdyn.errors import require
from lightning_gdyn.labelling.fitting import Outcome, label_graph
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.labelling.narration import announce
from lightning_gdyn.labelling.options import NAMES, NOT_OPTIONS, LabelSettings, taking_options
from lightning_gdyn.labelling.report import write_report
from lightning_gdyn.labelling.update import inherited, require_same_columns
from lightning_gdyn.runtime.devices import working_on
from lightning_gdyn.runtime.folders import check_folder
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.runtime.launch import on_devices
from lightning_gdyn.runtime.output import check_output, write_table
from lightning_gdyn.runtime.processes import ProcessGroup
from lightning_gdyn.settings import UNSAVED, describe, importing_only
from lightning_gdyn.sources import Tables
from lightning_gdyn.stored.checkpoint import checkpoint_in

log = logging.getLogger(__name__)


@taking_options
@isolated()
def label(
    edges: Any = None,
    nodes: Any = None,
    *,
    update: str | PathLike | None = None,
    out: str | PathLike | None = None,
    top: int | None = None,
    report: str | PathLike | None = None,
    save: bool = True,
    default_root_dir: str | PathLike = "runs",
    allow_imports: list[str] | str | None = None,
    devices: int = 1,
    **table_options: Any,
) -> pd.DataFrame:
    """Label every node of your own graph, with a blend of methods that held-out labels weight.

    Args:
        edges: A table of edges or a graph file. In Python also a frame, a SciPy matrix or a NetworkX graph.
        nodes: The table of nodes, with some labels; or several tables, which are joined on their ids.
        update: An earlier run folder. Its way of reading the tables, its members and their weights are kept.
        out: Write the predictions here: CSV, TSV or Parquet.
        top: Give a long table, with a row for each of a node's likeliest so many labels, those that it lacks included.
        report: Write an HTML page here: the result, how far to trust it, what mattered, and the leading nodes' reasons.
        save: Whether to write a run folder.
        default_root_dir: Where run folders go.
        allow_imports: The modules of the plugins that the earlier run names, unless they are imported already.
        devices: How many GPUs, or processes on the CPU, share the members. `torchrun` sets it.
        table_options: For `Tables`, such as `label`, the name of the column of labels.

    Returns:
        One row per node: `id`, `prediction`, `confidence`, `status`, and probabilities or an interval. Its `attrs`
        hold the expected score, the members' weights and the run folder.
    """
    misplaced = NOT_OPTIONS.intersection(table_options)
    require(not misplaced, f"label makes its own splits, on the whole graph; drop {', '.join(sorted(misplaced))}.")
    require(top is None or top >= 1, f"top must be at least 1, not {top}.")
    settings = LabelSettings(**{name: table_options.pop(name) for name in NAMES if name in table_options})
    tables = Tables(edges, nodes, metric=settings.metric, **table_options)
    check_outputs(out, report, [*tables.input_files, *tables.class_files, *([checkpoint_in(update)] if update else [])])
    if save:
        check_folder(default_root_dir)
    job = partial(_labelled, tables, settings, update, allow_imports)
    outcome, options, is_first = on_devices(job, settings.accelerator, devices)
    labelling = outcome.labelling
    options = {key: value for key, value in options.items() if key not in NOT_OPTIONS} | labelling.notes["settings"]
    labelling.notes["options"] = options | ({"update": str(Path(update).expanduser().absolute())} if update else {})
    table, doubts = labelling.table() if top is None else labelling.best_labels(top), labelling.contradicted()
    if not is_first:
        table.attrs = outcome.summary | {"folder": None}
        return table
    announce(outcome, doubts)
    if out:
        write_table(table, out)
    counts = ", ".join(f"{count:,} {status}" for status, count in table["status"].value_counts().sort_index().items())
    log.info(
        f"Wrote {len(table):,} rows to {out}: {counts}."
        if out
        else f"{len(table):,} {'rows' if top else 'nodes'}: {counts}."
    )
    if folder := labelling.save(default_root_dir, tables.title) if save else None:
        repeat = f"; repeat it with: gdyn label --config {folder / 'label.yaml'}"
        log.info(f"The run is in {folder}{'.' if UNSAVED.search(repr(options)) else repeat}")
    if report:
        write_report(report, tables.title, outcome, labelling.notes["settings"]["seed"])
        log.info(f"Wrote the report to {report}.")
    table.attrs = outcome.summary | {"folder": folder and str(folder)}
    return table


def _labelled(
    tables: Tables,
    settings: LabelSettings,
    update: str | PathLike | None,
    allow_imports: list[str] | str | None,
    device: torch.device,
    processes: ProcessGroup,
) -> tuple[Outcome, dict[str, Any], bool]:
    """What each process does. It also gives the options that the tables were read with, and whether it is the first."""
    reader = tables
    with importing_only(allow_imports) if update else nullcontext(), working_on(device):
        if earlier := Labelling.open(update) if update else None:
            require_same_columns(earlier, tables)
            settings, reader = inherited(settings, earlier), tables.with_encoder(earlier.encoder)
            tables = tables.with_settings(metric=settings.metric)
        outcome = label_graph(tables, reader.source, settings, earlier, device, processes)
    return outcome, describe(tables)["init_args"] | {"reading": reader.source.reading}, not processes.rank


def check_outputs(out: str | PathLike | None, report: str | PathLike | None, inputs: list[Any]) -> None:
    for path in filter(None, (out, report)):
        check_output(path, inputs)
    require(not (out and report) or Path(out).resolve() != Path(report).resolve(), "Give --report its own file.")
