"""`gdyn diagnose`: will a GNN help on this graph?

The verdict names the first of RP, MLP and GCN to come within a point of the best. A point is 0.01 of accuracy or ROC-
AUC, and for regression 1% of the constant guess's RMSE. If the GCN wins or loses by less than two standard errors, the
gap could be chance. If the scores tie but are uncertain by more than a point, a gap could have been missed.

If there are over 2,000 training nodes but fewer validation nodes, up to a quarter of the training nodes are used for
validation instead. The networks' cost depends on the sampled nodes' neighbourhoods. The other measurements take time in
proportion to the edges times the classes.
"""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.analysis import Estimate, IdealKernel, KernelMatrix, homophily_by_hop, label_distances
from lightning_gdyn.analysis.measures import GRAPH_KERNEL
from lightning_gdyn.analysis.sketch import Sketch
from lightning_gdyn.callbacks.ntk_views import seen_nodes
from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.graph import View
from lightning_gdyn.kernels import DotProduct, Kernel
from lightning_gdyn.models import GCN, MLP, RP, GraphModel
from lightning_gdyn.runs.api import as_datamodule, fit
from lightning_gdyn.runs.launch import device_of
from lightning_gdyn.runtime.devices import device_sentence
from lightning_gdyn.runtime.isolation import isolated, require_seed
from lightning_gdyn.runtime.output import check_output
from lightning_gdyn.runtime.page import write_page
from lightning_gdyn.runtime.parser import OneLineParser
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.sources import Problem, Split
from lightning_gdyn.tasks import Task
from lightning_gdyn.workflows.diagnosis import Diagnosis, contest

log = logging.getLogger(__name__)

# The networks see at most this many labelled nodes, which bounds their receptive field whatever the graph's size.
TRAINING_NODES, VALIDATION_NODES = 10_000, 5_000
# A gap of two points takes about this many validation nodes to see.
ENOUGH_NODES = 2_000
EPOCHS, PATIENCE, RP_STEPS = 200, 50, 30
PROBES = 16
JACKKNIFE_GROUPS = 20


@isolated()
def diagnose(data: Any, seed: int = 0, **trainer_options: Any) -> Diagnosis:
    """Measure what the features and the edges say of the labels. No test label is read.

    Args:
        data: A DataModule or a PyG `Data`, with validation nodes.
        seed: Seeds the short fits, and the sample of labelled nodes on a large graph.
        trainer_options: For the Trainer of each fit, such as `accelerator`.
    """
    require_seed(seed)
    data, rng = as_datamodule(data), np.random.default_rng(seed)
    require(len(data.val), "A diagnosis needs validation nodes. Hold some out, as --data.train_fraction 0.8 does.")
    task, (known, val) = data.task, _with_enough_validation(data.train, data.val, rng)
    train, val = _sampled(known, TRAINING_NODES, rng), _sampled(val, VALIDATION_NODES, rng)
    scorer = task.scorer(val.labels)
    log.info(device_sentence(device_of(trainer_options)))

    def validation_scores(model: GraphModel, train: View, **options: Any) -> Tensor:
        with logging_from(logging.ERROR):
            fit(
                model,
                _with_views(data.problem, train, val),
                seed=seed,
                save=False,
                test=False,
                **options | trainer_options,
            )
            return model.scores(val).cpu()

    rp = RP(GRAPH_KERNEL, steps=RP_STEPS)
    prior = task.encode(known.labels, torch.float32).nanmean(0).nan_to_num(0)
    outputs = {"neither": prior.expand(len(val), -1), "graph": validation_scores(rp, known)}
    kernels: dict[str, Kernel] = {"graph": GRAPH_KERNEL}
    if data.graph.has_features:
        for name, network, hops in (("features", MLP, 0), ("both", GCN, 2)):
            outputs[name] = validation_scores(network(patience=PATIENCE), train, max_epochs=EPOCHS)
            kernels[name] = DotProduct(hops=hops)
    scores = {name: float(scorer(each[None])) for name, each in outputs.items()}
    deciding = torch.stack([outputs[name] for name in contest(scores, task.metric.sign)])
    seen = seen_nodes(data).to(rp.placement)
    return Diagnosis(
        title=data.title,
        task=task,
        nodes=data.graph.num_nodes,
        edges=data.everyone.graph.edges.undirected.nnz // 2,
        labelled=(len(data.train), len(data.val)),
        sampled=(len(train), len(val)),
        scores=scores,
        noise=_standard_error(task, val.labels, deciding, rng),
        homophily=homophily_by_hop(seen, task),
        alignments=_label_alignments(kernels, seen, task, rng),
        reach=_reach(View(data.everyone.graph, data.train.ids)),
    )


def command(name: str, args: list[str]) -> None:
    parser = OneLineParser(prog=f"gdyn {name}", description="Say whether a GNN would help on a graph.")
    parser.add_argument("--config", action="config", help="A YAML file of these options.")
    parser.add_subclass_arguments(GraphData, "data", required=True)
    parser.add_argument("--out", default="diagnosis.html", help="The page to write.")
    parser.add_argument("--seed", type=int, default=0, help="Seeds the short fits.")
    parser.add_argument("--accelerator", default="auto", choices=["auto", "cpu", "cuda"], help="Where they run.")
    options = parser.instantiate(parser.parse_args(args))
    check_output(options.out, [*options.data.input_files, *map(str, options.config or ())])
    diagnosis = diagnose(options.data, options.seed, accelerator=options.accelerator)
    print(diagnosis.verdict)
    write_page(options.out, diagnosis.question, diagnosis.sections())
    log.info(f"The plots are in {options.out}.")


def _with_enough_validation(train: View, val: View, rng: np.random.Generator) -> tuple[View, View]:
    """Where training labels are plentiful and validation ones are not, up to a quarter of the first change sides."""
    count = min(ENOUGH_NODES - len(val), len(train) // 4)
    if count <= 0 or len(train) < ENOUGH_NODES:
        return train, val
    moved = rng.permutation(len(train)) < count
    rows = np.concatenate([val.rows, val.graph.positions(train.ids[moved])])
    return _part(train, ~moved), _part(
        View(val.graph, rows, torch.cat([val.labels, train.labels[torch.from_numpy(moved)]])), rows.argsort()
    )


def _sampled(view: View, limit: int, rng: np.random.Generator) -> View:
    return view if len(view) <= limit else _part(view, rng.permutation(len(view)) < limit)


def _part(view: View, chosen: np.ndarray) -> View:
    return View(view.graph, view.rows[chosen], view.labels[chosen])


def _with_views(problem: Problem, train: View, val: View) -> Problem:
    """`problem` with these training and validation nodes, and no test nodes."""
    whole = replace(problem, perturbation=problem.perturbation.with_settings(drop_labels=0.0))
    return replace(whole, split=Split(train.ids, val.ids, val.ids[:0]))


def _standard_error(task: Task, labels: Tensor, pair: Tensor, rng: np.random.Generator) -> float:
    """Of the difference between the metrics of two sets of scores [2, nodes, c], by the jackknife over nodes."""
    count = min(JACKKNIFE_GROUPS, len(labels))
    groups = torch.from_numpy(rng.permutation(len(labels)) % count)
    try:
        gaps = [float(task.scorer(labels[groups != out])(pair[:, groups != out]).diff()) for out in range(count)]
    except GdynError:  # The metric is undefined without some group: there are too few nodes to tell.
        return math.nan
    return math.sqrt((count - 1) * np.var(gaps))


def _label_alignments(
    kernels: dict[str, Kernel], view: View, task: Task, rng: np.random.Generator
) -> dict[str, tuple[Estimate, Estimate]]:
    """Each kernel's alignment with the labels, and with the same labels shuffled."""
    shuffled = View(view.graph, view.rows, view.labels[rng.permutation(len(view))])
    real, chance = (KernelMatrix(IdealKernel(task), each) for each in (view, shuffled))

    def both(matrix: KernelMatrix) -> tuple[Estimate, Estimate]:
        sketch = Sketch([matrix, real, chance], centered=True, exact=None, probes=PROBES)
        return sketch.alignment(matrix, real), sketch.alignment(matrix, chance)

    return {name: both(KernelMatrix(kernel, view)) for name, kernel in kernels.items()}


def _reach(train: View) -> dict[float, float]:
    distances = label_distances(train)
    return {hops: float((np.isfinite(distances) & (distances <= hops)).mean()) for hops in (*range(7), math.inf)}
