"""`gdyn label`, and the Python call that it is."""

import json
import logging
import math
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import yaml

from lightning_gdyn.data import Tables
from lightning_gdyn.errors import require
from lightning_gdyn.runtime.folders import check_folder
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.runtime.output import as_lines, check_output, write_table, write_text
from lightning_gdyn.runtime.parser import OneLineParser
from lightning_gdyn.settings import UNSAVED, describe, require_saved
from lightning_gdyn.tasks import Metric
from lightning_gdyn.tasks.task import TaskKind
from lightning_gdyn.workflows.label.frames import contradictions, predictions
from lightning_gdyn.workflows.label.labelling import Labelling, label_graph

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

SHOWN_CONTRADICTIONS = 5
# The options of every DataModule that have no place here: labelling makes its own splits, on the whole graph.
NOT_OPTIONS = {
    "split",
    "train_fraction",
    "val_fraction",
    "train_per_class",
    "val_per_class",
    "inductive",
    "features",
    "perturbation",
    "batch_size",
}


@isolated()
def label(
    edges: Any,
    nodes: Any = None,
    *,
    task: TaskKind | None = None,
    metric: Metric | None = None,
    budget: float = 120.0,
    methods: list[str] | str | None = None,
    seed: int = 0,
    out: str | PathLike | None = None,
    report: str | PathLike | None = None,
    save: bool = True,
    default_root_dir: str | PathLike = "runs",
    accelerator: Literal["auto", "cpu", "cuda"] = "auto",
    **table_options: Any,
) -> "pd.DataFrame":
    """Label every node of your own graph, with the method that does best on labels that are held out.

    Args:
        edges: A CSV, TSV or Parquet file, perhaps gzipped. In Python also a frame, a SciPy matrix or a NetworkX graph.
        nodes: The table of nodes, with some labels.
        task: By default worked out from the labels.
        metric: What the methods are chosen by: by default accuracy, ROC-AUC or RMSE, as suits the task.
        budget: About how many seconds two cores may take to fit. It is spent by estimate, so that results repeat.
        methods: Try only these, separated by commas: RP, LP, GCN, APPNP, PMLP.
        seed: Seeds the folds and the networks.
        out: Write the predictions here: CSV, TSV or Parquet.
        report: Write an HTML page here: the comparison of methods, scores by class, calibration and a diagnosis.
        save: Whether to write a run folder.
        default_root_dir: Where run folders go.
        accelerator: By default the GPU, if there is one.
        table_options: For `Tables`, such as `label`, the name of the column of labels.

    Returns:
        One row per node: `id`, `prediction`, `confidence` and `status`. Its `attrs` hold the chosen method, the
        expected score and the run folder.
    """
    misplaced = NOT_OPTIONS.intersection(table_options)
    require(not misplaced, f"label makes its own splits, on the whole graph; drop {', '.join(sorted(misplaced))}.")
    require(0 < budget < math.inf, f"budget must be a positive number of seconds, not {budget}.")
    require(0 <= seed < 2**32, f"seed must lie between 0 and {2**32 - 1}, not {seed}.")
    data = Tables(edges, nodes, task=task, metric=metric, **table_options)
    for path in filter(None, (out, report)):
        check_output(path, data.input_files)
    if save:
        check_folder(default_root_dir)
    require(not (out and report) or Path(out).resolve() != Path(report).resolve(), "Give --report its own file.")

    families = methods.replace(",", " ").split() if isinstance(methods, str) else methods
    saving = {"save": save, "default_root_dir": str(default_root_dir)}
    found = label_graph(data, budget, families, seed, saving, accelerator=accelerator)
    table = predictions(found.data, found.known, found.scores, found.calibration)
    doubts = contradictions(found.data, found.known, found.crossed, found.calibration) if found.crossed else None
    table.attrs = _summary(found) | {"read": data.source.summary + data.source.notes}
    if out:
        write_table(table, out)
    if doubts is not None and len(doubts):
        log.info(f"The given labels that the graph contradicts most:\n{as_lines(doubts[:SHOWN_CONTRADICTIONS])}")
    _announce(found, table, out)
    if folder := found.result.folder:
        settings = {key: value for key, value in describe(data)["init_args"].items() if key not in NOT_OPTIONS}
        settings |= {"budget": budget, "methods": families, "seed": seed}
        _save(folder, settings, table.attrs, doubts)
    if report:
        from lightning_gdyn.workflows.label.report import write_report

        write_report(report, data.title, found, table.attrs["read"], doubts, seed=seed, accelerator=accelerator)
        log.info(f"Wrote the report to {report}.")
    return table


def command(name: str, args: list[str]) -> None:
    parser = OneLineParser(prog=f"gdyn {name}", description="Label every node of your own graph.")
    parser.add_function_arguments(label, skip={*NOT_OPTIONS}, as_group=False)
    parser.add_argument("--config", action="config", help="A YAML file of these options, such as RUN/label.yaml.")
    parser.set_defaults(out="predictions.csv")
    options = vars(parser.instantiate(parser.parse_args(args)))
    require_saved(options)
    require(options["nodes"], f"gdyn {name} needs --nodes, the table with the labels. See gdyn {name} --help.")
    options.pop("config", None)
    print(json.dumps(label(**options).attrs["expected"]))


def _summary(found: Labelling) -> dict[str, Any]:
    folder = found.result.folder
    return {
        "method": found.chosen.method.name,
        "step": found.chosen.step,
        "expected": found.estimates[0]._asdict() if found.estimates else None,
        "validation": {trial.method.name: trial.score for trial in found.trials},
        "folder": folder and str(folder),
    }


def _announce(found: Labelling, table: "pd.DataFrame", out: str | PathLike | None) -> None:
    for estimate in found.estimates:
        log.info(estimate.sentence())
    counts = ", ".join(f"{count:,} {status}" for status, count in table["status"].value_counts().sort_index().items())
    log.info(f"Wrote {len(table):,} rows to {out}: {counts}." if out else f"{len(table):,} nodes: {counts}.")


def _save(folder: Path, settings: dict[str, Any], summary: dict[str, Any], doubts: "pd.DataFrame | None") -> None:
    write_text(folder / "label.json", json.dumps(summary, indent=2) + "\n")
    if doubts is not None:
        write_table(doubts, folder / "contradicted.csv")
    write_text(folder / "label.yaml", yaml.safe_dump(settings, sort_keys=False))
    repeat = f"; repeat it with: gdyn label --config {folder / 'label.yaml'}"
    log.info(f"The run is in {folder}{'.' if UNSAVED.search(repr(settings)) else repeat}")
