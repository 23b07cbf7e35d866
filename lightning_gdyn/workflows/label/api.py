"""The Python call that `gdyn label` is."""

import logging
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.checkpoint import checkpoint_in, read_checkpoint
from lightning_gdyn.estimators.labelling import Labelling
from lightning_gdyn.runtime.folders import check_folder
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.runtime.output import check_output, write_table
from lightning_gdyn.settings import UNSAVED, build, describe, importing_only
from lightning_gdyn.sources import Tables
from lightning_gdyn.tasks import Metric, Task
from lightning_gdyn.tasks.task import TaskKind
from lightning_gdyn.workflows.label.fitting import label_graph
from lightning_gdyn.workflows.label.narration import announce
from lightning_gdyn.workflows.label.run_folder import save_run
from lightning_gdyn.workflows.label.settings import LabelSettings
from lightning_gdyn.workflows.label.update import require_same_columns

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

# The options of every data set that have no place here: labelling makes its own splits, on the whole graph.
NOT_OPTIONS = {
    *("split", "train_fraction", "val_fraction", "train_per_class", "val_per_class"),
    *("inductive", "features", "perturbation", "batch_size", "metrics"),
}


@isolated()
def label(
    edges: Any = None,
    nodes: Any = None,
    *,
    task: TaskKind | None = None,
    metric: Metric | str | None = None,
    positive: str | int | None = None,
    precision: float | None = None,
    recall: float | None = None,
    budget: float = 120.0,
    methods: list[str] | str | None = None,
    seed: int = 0,
    update: str | PathLike | None = None,
    out: str | PathLike | None = None,
    report: str | PathLike | None = None,
    save: bool = True,
    default_root_dir: str | PathLike = "runs",
    accelerator: Literal["auto", "cpu", "cuda"] = "auto",
    allow_imports: list[str] | str | None = None,
    **table_options: Any,
) -> "pd.DataFrame":
    """Label every node of your own graph, with a blend of methods that held-out labels weight.

    Args:
        edges: A table of edges or a graph file. In Python also a frame, a SciPy matrix or a NetworkX graph.
        nodes: The table of nodes, with some labels; or several tables, which are joined on their ids.
        task: By default worked out from the labels.
        metric: What the predictions are scored by: Accuracy, RocAuc, AveragePrecision, MacroF1, BalancedAccuracy, RMSE
            or MAE. By default accuracy, ROC-AUC or RMSE, as suits the task.
        positive: The class of interest; of two, by default the rarer.
        precision: Predict that class from the threshold at which this share of such predictions is right.
        recall: Predict that class from the threshold at which this share of its nodes is found.
        budget: About how many seconds the fit may take. It is spent by estimate, so that results repeat.
        methods: Blend only these, separated by commas. By default RP, LP and Trees; GCN, APPNP, PMLP and SAGE may join.
        seed: Seeds the folds, the trees and the networks.
        update: An earlier run folder. Its way of reading the tables, its members and their weights are kept.
        out: Write the predictions here: CSV, TSV or Parquet.
        report: Write an HTML page here: the members, scores by class, calibration and a diagnosis.
        save: Whether to write a run folder.
        default_root_dir: Where run folders go.
        accelerator: By default the GPU, if there is one.
        allow_imports: The modules of the plugins that the earlier run names, unless they are imported already.
        table_options: For `Tables`, such as `label`, the name of the column of labels.

    Returns:
        One row per node: `id`, `prediction`, `confidence`, `status`, and probabilities or an interval. Its `attrs`
        hold the expected score, the members' weights and the run folder.
    """
    misplaced = NOT_OPTIONS.intersection(table_options)
    require(not misplaced, f"label makes its own splits, on the whole graph; drop {', '.join(sorted(misplaced))}.")
    settings = LabelSettings(methods, budget, seed, positive, precision, recall)
    tables = reader = Tables(edges, nodes, task=task, metric=metric, **table_options)
    check_outputs(out, report, [*tables.input_files, *([checkpoint_in(update)] if update else [])])
    if save:
        check_folder(default_root_dir)
    with importing_only(allow_imports):
        earlier = Labelling.from_checkpoint(read_checkpoint(checkpoint_in(update))) if update else None
        if earlier:
            build(earlier.blend["state_dict"]["task"], Task)
    if earlier:
        require_same_columns(earlier, tables)
        settings, reader = _inherited(settings, earlier), tables.with_encoder(earlier.encoder)
        tables = tables.with_settings(metric=tables.metric or (None if earlier.is_ranking else earlier.task.metric))

    outcome = label_graph(tables, reader.source, settings, accelerator, earlier)
    labelling, options = outcome.labelling, describe(tables)["init_args"]
    options = {key: value for key, value in options.items() if key not in NOT_OPTIONS} | labelling.notes["settings"]
    labelling.notes["options"] = options | ({"update": str(Path(update).expanduser().absolute())} if update else {})
    table, doubts = labelling.table(), labelling.contradicted()
    announce(outcome, doubts)
    if out:
        write_table(table, out)
    counts = ", ".join(f"{count:,} {status}" for status, count in table["status"].value_counts().sort_index().items())
    log.info(f"Wrote {len(table):,} rows to {out}: {counts}." if out else f"{len(table):,} nodes: {counts}.")
    if folder := save_run(labelling, default_root_dir, tables.title) if save else None:
        repeat = f"; repeat it with: gdyn label --config {folder / 'label.yaml'}"
        log.info(f"The run is in {folder}{'.' if UNSAVED.search(repr(options)) else repeat}")
    if report:
        from lightning_gdyn.workflows.label.report import write_report  # Its diagnosis trains networks.

        write_report(report, tables.title, outcome, seed=settings.seed, accelerator=accelerator)
        log.info(f"Wrote the report to {report}.")
    table.attrs = outcome.summary | {"folder": folder and str(folder)}
    return table


def check_outputs(out: str | PathLike | None, report: str | PathLike | None, inputs: list[Any]) -> None:
    for path in filter(None, (out, report)):
        check_output(path, inputs)
    require(not (out and report) or Path(out).resolve() != Path(report).resolve(), "Give --report its own file.")


def _inherited(settings: LabelSettings, earlier: Labelling) -> LabelSettings:
    """The earlier run's settings, but for a class of interest or a threshold that is asked for anew."""
    then = LabelSettings(**earlier.notes["settings"])
    require(
        settings.methods is None or settings.families == then.families,
        "--update keeps the earlier run's methods. Drop --methods, or label afresh without --update.",
    )
    for name in ("budget", "seed"):
        is_kept = getattr(settings, name) in (getattr(LabelSettings, name), getattr(then, name))
        require(is_kept, f"--update keeps the earlier run's {name}. Drop --{name}, or label afresh without --update.")
    wanted = settings if settings.has_threshold else then
    positive = next((each for each in (settings.positive, then.positive) if each is not None), None)
    if positive is None and earlier.task.kind == "binary":  # New labels may have made the other class the rarer.
        positive = earlier.notes["summary"]["positive"]
    return replace(then, positive=positive, precision=wanted.precision, recall=wanted.recall)
