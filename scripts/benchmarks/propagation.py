"""RP against a plain PyTorch loop, and LP against PyG's `LabelPropagation`."""

import dataclasses
from functools import partial

import numpy as np
import torch
from torch_geometric.nn import LabelPropagation

from benchmarks.harness import Case, Timing, clock, csr, load, propagation_fit
from lightning_gdyn import Adjacency, Planetoid, Source, estimators


class Reclassed(Planetoid):
    """A citation graph whose classes are split or merged to make so many."""

    def __init__(self, name: str = "PubMed", classes: int = 3, **kwargs) -> None:
        super().__init__(name, **kwargs)
        self.classes = classes

    def read(self) -> Source:
        source = super().read()
        labels = (source.labels + 3 * (np.arange(len(source.labels)) % 3)) % self.classes
        return dataclasses.replace(source, labels=labels, columns=None)


def block_model(nodes: int, degree: int, classes: int) -> str:
    sizes = f"--data.nodes {nodes} --data.degree {degree} --data.classes {classes}"
    return f"--data SBM {sizes} --data.homophily 0.4 --data.train_fraction 0.5 --data.metric Accuracy"


ARXIV, CORA = "--data OGB --data.name ogbn-arxiv", "--data Planetoid --data.name Cora"
PUBMED = "--data benchmarks.propagation.Reclassed --data.metric Accuracy --data.classes"
NARROW = (2, 3, 5, 7)
# Each graph with the steps of RP and of LP. On the real graphs our time includes the fit's set-up.
GRAPHS = {
    "arxiv": (ARXIV, 60, 50),
    "cora": (CORA, 2000, 4000),
    **{f"pubmed-{classes}-classes": (f"{PUBMED} {classes}", 1000, 2000) for classes in NARROW},
    **{f"100k-{classes}-classes": (block_model(100_000, 20, classes), 100, 600) for classes in NARROW},
    **{f"1m-{classes}-classes": (block_model(1_000_000, 10, classes), 9, 90) for classes in NARROW},
    "100k-112-classes": (block_model(100_000, 20, 112), 30, 30),
}


def accuracy(scores: torch.Tensor, labels: torch.Tensor, fallback: torch.Tensor) -> float:
    """As we score: a node that no label reaches gets the training majority."""
    best, predicted = scores.max(1)
    return (predicted.where(best != 0, fallback) == labels).float().mean().item()


def plain_rp(graph: str, hops: int, step_size: float, steps: int, device: str, run: int | None = None) -> Timing:
    """Algorithm 1, timed for each step over the first `run` steps."""
    data = load(graph)
    adjacency, labels = csr(data, device), torch.from_numpy(data.labels).to(device)
    train, val, _ = (torch.from_numpy(part).to(device) for part in data.nodes)
    majority, val_labels = labels[train].mode().values, labels[val]
    residual = torch.zeros(len(labels), data.task.width, device=device)
    residual[train, labels[train]] = 1
    prior = residual[train].mean(0) * (data.task.width == 2)  # Two classes start from their shares.
    residual[train] -= prior
    goal = residual[val] + prior
    best, start = 0.0, clock(device)
    for _ in range(run or steps):
        update = torch.zeros_like(residual)
        update[train] = residual[train]
        for _ in range(hops):
            update = adjacency @ update
        residual.sub_(update, alpha=step_size)
        best = max(best, accuracy(goal - residual[val], val_labels, majority))
    return Timing((clock(device) - start) / (run or steps), best)


def rp_case(name: str, graph: str, hops: int, step_size: float, steps: int, stepwise: bool) -> Case:
    unit, units = ("step", steps) if stepwise else ("fit", 1)

    def ours(device: str) -> Timing:
        model = f"--model RP --model.kernel.hops {hops} --model.step_size {step_size} --model.steps {steps}"
        solver = "--model.solver Stepwise" if stepwise else ""
        return propagation_fit(f"{model} {graph} {solver}", device, stepwise, set_up="SBM" not in graph)

    def peer(device: str) -> Timing:
        seconds, best, *_ = plain_rp(graph, hops, step_size, steps, device)
        return Timing(seconds * steps / units, best)

    return Case(name, unit, ours, peer, repeats=None if "pubmed" in name or "cora" in name else 1)


def lp_case(name: str, graph: str, steps: int, validated: bool = True) -> Case:
    """We validate every step. The peer does so if `validated`."""

    def ours(device: str) -> Timing:
        model = f"--model LP --model.steps {steps} --model.keep last --model.clip true"
        return propagation_fit(f"{model} --model.adjacency.self_loops false {graph}", device, True, "SBM" not in graph)

    def peer(device: str) -> Timing:
        data = load(graph)
        adjacency, labels = csr(data, device, self_loops=False), torch.from_numpy(data.labels).to(device)
        train, val, _ = (torch.from_numpy(part).to(device) for part in data.nodes)
        majority, val_labels, values = labels[train].mode().values, labels[val], []

        def validate(scores: torch.Tensor) -> torch.Tensor:
            values.append(accuracy(scores.clamp_(0, 1)[val], val_labels, majority))
            return scores

        start, step = clock(device), validate if validated else None
        # Any edge weight makes PyG skip its own normalisation.
        scores = LabelPropagation(steps, alpha=0.9)(labels, adjacency, train, torch.empty(0), step)
        return Timing((clock(device) - start) / steps, accuracy(scores[val], val_labels, majority))

    return Case(name, "step", ours, peer, repeats=None if "pubmed" in name or "cora" in name else 1)


def short_lp(ours: bool, device: str) -> Timing:
    """50 steps on Cora from its edges, with all the set-up on both sides. Only we validate each step."""
    data = load(CORA)
    labels, (train, val, _) = torch.from_numpy(data.labels), map(torch.from_numpy, data.nodes)
    edge_index, start = torch.from_numpy(np.stack(data.graph.edges.undirected.nonzero())).long(), clock("cpu")
    if ours:
        lp = estimators.LabelPropagation(adjacency=Adjacency(self_loops=False), clip=True, steps=50, keep="last")
        scores = lp.fit(data.problem).scores(data.everyone)
    else:
        scores = LabelPropagation(50, alpha=0.9)(labels, edge_index, train)
    return Timing(clock("cpu") - start, accuracy(scores[val], labels[val], labels[train].mode().values))


def second_load(device: str) -> Timing:
    _ = load(ARXIV).source
    data = load(ARXIV)
    start = clock("cpu")
    _ = data.train, data.val, data.test, data.task
    return Timing(clock("cpu") - start)


CASES = [
    Case("load-arxiv-again", "load", second_load),
    *(rp_case(f"rp-step-{name}", graph, 7, 0.5, steps, True) for name, (graph, steps, _) in GRAPHS.items()),
    *(lp_case(f"lp-step-{name}", graph, steps) for name, (graph, _, steps) in GRAPHS.items()),
    Case("lp-fit-cora-50-steps", "fit", partial(short_lp, True), partial(short_lp, False)),
    lp_case("lp-step-arxiv-peer-not-validating", ARXIV, 50, validated=False),
    rp_case("rp-fit-arxiv-60-steps", ARXIV, 7, 0.5, 60, False),
    rp_case("rp-fit-arxiv-400-steps", ARXIV, 7, 0.1, 400, False),
]
