"""The Python calls, which the commands use too."""

import json
import logging
import pkgutil
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.cli import LRSchedulerCallable, OptimizerCallable
from pytorch_lightning.utilities import rank_zero_only

from lightning_gdyn.data import FromProblem, FromPyG, GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.models import GraphModel, TrainedModel
from lightning_gdyn.runs.checkpoint import as_it_has_grown, as_it_was_read, stored_config, stored_precision
from lightning_gdyn.runs.folder import job_marker, recording, requeued_checkpoint, run_folder
from lightning_gdyn.runs.launch import placement
from lightning_gdyn.runs.result import Result
from lightning_gdyn.runs.trainer import is_first_process, is_shared, make_trainer, quiet_lightning
from lightning_gdyn.runtime.devices import device_sentence
from lightning_gdyn.runtime.folders import DEFAULT_ROOT, check_folder
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.runtime.output import write_text
from lightning_gdyn.runtime.processes import ProcessGroup
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.runtime.slurm import requeue_on_signal
from lightning_gdyn.settings import build, describe, unsaved
from lightning_gdyn.sources import Problem
from lightning_gdyn.stored.checkpoint import checkpoint_in, read_checkpoint

log = logging.getLogger(__name__)

# A job that adds a section to a checkpoint gives the result for it.
RESULTS = {"labelling": "lightning_gdyn.labelling.result:LabellingResult"}
# The Trainer options that shape the result, and so travel in a checkpoint.
STORED_OPTIONS = (
    "precision",
    "max_epochs",
    "min_epochs",
    "max_steps",
    "check_val_every_n_epoch",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "callbacks",
)


@isolated()
def fit(
    model: GraphModel,
    data: Any,
    *,
    seed: int = 0,
    ckpt_path: str | PathLike | None = None,
    save: bool = True,
    test: bool = True,
    optimizer: OptimizerCallable | None = None,
    lr_scheduler: LRSchedulerCallable | None = None,
    config: dict[str, Any] | None = None,
    **trainer_options: Any,
) -> Result:
    """Fit `model`, keep its best step and score that on the test nodes, once: what `gdyn fit` does.

    Args:
        model: It is fitted in place.
        data: A DataModule, a `Problem` or a PyG `Data`.
        seed: Seeds the weights, dropout and batches.
        ckpt_path: A `last.ckpt` to resume from. The run goes on in its folder, unless `default_root_dir` is elsewhere.
        save: Whether to write a run folder under `default_root_dir`.
        test: With `False` the test labels are not read, as when choosing among settings.
        optimizer: For a network, builds an optimiser from its parameters, as `partial(torch.optim.SGD, lr=0.1)` does.
        lr_scheduler: For a network, builds a scheduler from the optimiser.
        config: What to write as `config.yaml`, in place of a description of these arguments.
        trainer_options: For Lightning's Trainer, such as `max_epochs`, `precision` or `callbacks`.
    """
    data = as_datamodule(data)
    if ckpt_path:
        data = as_it_was_read(data, ckpt_path)
    elif save:
        check_folder(trainer_options.get("default_root_dir") or DEFAULT_ROOT)
    if isinstance(model, TrainedModel):
        model.optimizer, model.lr_scheduler = optimizer, lr_scheduler
    else:
        require(not (optimizer or lr_scheduler), f"{type(model).__name__} has no weights; drop the optimiser.")
    config = config or {
        "seed_everything": seed,
        **{
            key: describe(each, unsaved)
            for key, each in (("optimizer", optimizer), ("lr_scheduler", lr_scheduler))
            if each
        },
        "trainer": _described(trainer_options),
    }
    config = config | {"model": describe(model), "data": describe(data)}
    stored = {key: value for key, value in config["trainer"].items() if key in STORED_OPTIONS}
    model.config = config | {"trainer": stored}
    with _running(model, data, trainer_options) as (options, first):
        with isolated(seed):  # Whether the data was loaded already must not change what the fit draws.
            _announce(data)
        name, root = f"{type(model).__name__}-{data.title}", options.get("default_root_dir")
        marker = job_marker(config, alone=not is_shared(options)) if save else None
        if own := requeued_checkpoint(root, marker):
            log.info(f"The job was requeued, and goes on from {own}.")
            ckpt_path, data = own, as_it_was_read(data, own)
        folder = run_folder(root, name, ckpt_path) if save and first else None
        with recording(folder, config, marker) as callbacks, isolated(seed):
            trainer = make_trainer(folder, options, callbacks)
            trainer.fit(model, datamodule=data, ckpt_path=Path(ckpt_path) if ckpt_path else None, weights_only=True)
            result = Result(_metrics(trainer, model, data, test, model.fitted_validation_score), model, data, folder)
    if folder:
        write_text(folder / "metrics.json", json.dumps(result.metrics) + "\n")
        log.info(f"The run is in {folder}; see its curves with: tensorboard --logdir {folder.parent}")
    return result


@isolated(seed=0)
def evaluate(
    ckpt_path: str | PathLike,
    data: Any = None,
    *,
    model: GraphModel | None = None,
    stage: Literal["validate", "test", "predict"] = "test",
    **trainer_options: Any,
) -> Result:
    """Score the step in a checkpoint: what `gdyn validate`, `test` and `predict` do.

    Args:
        ckpt_path: The checkpoint, or a run folder for its best one.
        data: A DataModule or a PyG `Data`; by default the one that the checkpoint was fitted on. It may have grown.
        model: By default the checkpoint's. Another must have the same weights, as a PMLP under other propagation has.
        stage: `validate` does not read the test labels, and `predict` scores nothing.
        trainer_options: For Lightning's Trainer. The precision is by default the checkpoint's.
    """
    ckpt_path = checkpoint_in(ckpt_path)
    model = model or build(stored_config(ckpt_path, "model")["model"], GraphModel)
    data = build(stored_config(ckpt_path, "data")["data"], GraphData) if data is None else as_datamodule(data)
    checkpoint = read_checkpoint(ckpt_path)
    data = as_it_has_grown(as_it_was_read(data, ckpt_path), checkpoint)
    for section in RESULTS.keys() & checkpoint["gdyn"]:
        return pkgutil.resolve_name(RESULTS[section]).of(checkpoint, model, data, stage)
    with _running(model, data, trainer_options) as (options, _):
        trainer = make_trainer(None, {"precision": stored_precision(ckpt_path)} | options)
        trainer.predict(model, datamodule=data, ckpt_path=Path(ckpt_path), weights_only=True)
        if stage == "predict":
            return Result({}, model, data)
        return Result(_metrics(trainer, model, data, stage == "test", lambda: model.score(data.val)), model, data)


def as_datamodule(data: Any) -> GraphData:
    if isinstance(data, GraphData):
        return data
    return FromProblem(data) if isinstance(data, Problem) else FromPyG(data)


@contextmanager
def _running(
    model: GraphModel, data: GraphData, trainer_options: dict[str, Any]
) -> Iterator[tuple[dict[str, Any], bool]]:
    """Yields the Trainer's options with their devices, and whether this is the run's first process.

    The other processes say nothing. Afterwards the model works alone.
    """
    model.monitored = bool(trainer_options.get("callbacks"))
    try:
        with quiet_lightning(), requeue_on_signal():
            options = trainer_options | placement(trainer_options, model.samples(data))
            first = is_first_process(options)
            with _as_rank_zero() if first else logging_from(logging.ERROR):
                devices = options["devices"]
                count = options["num_nodes"] * (len(devices) if isinstance(devices, list) else devices)
                log.info(device_sentence(torch.device(options["accelerator"]), count))
                yield options, first
    finally:
        model.group, model.monitored = ProcessGroup(), True


@contextmanager
def _as_rank_zero() -> Iterator[None]:
    """Lightning's loggers write only at rank 0, and a later task of `srun` has a later rank even if it runs alone."""
    gate: Any = rank_zero_only
    before, gate.rank = gate.rank, 0
    try:
        yield
    finally:
        gate.rank = before


def _metrics(
    trainer: Trainer, model: GraphModel, data: GraphData, test: bool, validate: Callable[[], float | None]
) -> dict[str, Any]:
    if test:
        trainer.test(model, datamodule=data, verbose=False)
    model.to(trainer.strategy.root_device)
    val = model.score(data.val) if test else validate()
    views = {"val": data.val} | ({"test": data.test} if test else {})
    others = [
        data.other_metrics(model.task, stage, model.scores(view), view.labels)
        for stage, view in views.items()
        if len(view) and data.metrics
    ]
    return {
        "metric": model.task.metric.name,
        "val": val,
        "test": model.score(data.test) if test else None,
        "best_step": model.held_step,
        "seconds": round(model.seconds, 3),
    } | dict(ChainMap(*others[::-1]))


def _announce(data: GraphData) -> None:
    task, edges = data.task, data.graph.edges
    outputs = {"multiclass": "classes", "multilabel": "labels", "regression": "quantities"}.get(task.kind)
    kind = f"{task.kind} with {task.width} {outputs}" if outputs and task.width > 1 else task.kind
    log.info(
        f"{data.title}: {edges.num_nodes:,} nodes, {edges.undirected.nnz // 2:,} edges; {kind}; "
        f"{len(data.train):,} training, {len(data.val):,} validation and {len(data.test):,} test nodes."
    )


def _described(options: dict[str, Any]) -> dict[str, Any]:
    """The options that can be written down: objects other than our own cannot."""
    described = describe(options)
    return {
        key: [item for item in value if item is not None] if isinstance(value, list) else value
        for key, value in described.items()
        if value is not None
    }
