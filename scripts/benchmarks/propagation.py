"""RP against a plain PyTorch loop, and LP against PyG's `LabelPropagation`."""

import torch
from torch_geometric.nn import LabelPropagation

from benchmarks.harness import Case, Timing, clock, csr, gdyn_fit, load

ARXIV = "--data OGB --data.name ogbn-arxiv"
GRAPHS = {
    "arxiv": ARXIV,
    "pubmed": "--data Planetoid --data.name PubMed",
    "cora": "--data Planetoid --data.name Cora",
    **{
        f"sbm-{columns}-columns": f"--data SBM --data.nodes 100000 --data.degree 20 --data.homophily 0.4 "
        f"--data.classes {columns} --data.train_fraction 0.5 --data.metric Accuracy"
        for columns in (2, 112)
    },
}
# Cheap steps are run for longer, since our time includes the fit's set-up.
STEPS = {"cora": 2000, "pubmed": 1000, "sbm-2-columns": 300, "sbm-112-columns": 30}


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
    best, start = 0.0, clock(device)
    for _ in range(run or steps):
        update = torch.zeros_like(residual)
        update[train] = residual[train]
        for _ in range(hops):
            update = adjacency @ update
        residual.sub_(update, alpha=step_size)
        best = max(best, accuracy(-residual[val], val_labels, majority))
    return Timing((clock(device) - start) / (run or steps), best)


def rp_case(name: str, graph: str, hops: int, step_size: float, steps: int, stepwise: bool) -> Case:
    unit, units = ("step", steps) if stepwise else ("fit", 1)

    def ours(device: str) -> Timing:
        model = f"--model RP --model.kernel.hops {hops} --model.step_size {step_size} --model.steps {steps}"
        metrics = gdyn_fit(f"{model} {graph} {'--model.solver Stepwise' if stepwise else ''}", device)
        return Timing(metrics["seconds"] / units, metrics["val"])

    def peer(device: str) -> Timing:
        seconds, best, _ = plain_rp(graph, hops, step_size, steps, device)
        return Timing(seconds * steps / units, best)

    return Case(name, unit, ours, peer, repeats=1 if graph == ARXIV or "112" in graph else None)


def lp_case(name: str, graph: str, steps: int, validated: bool = True) -> Case:
    """We validate every step. The peer does so if `validated`."""

    def ours(device: str) -> Timing:
        model = f"--model LP --model.steps {steps} --model.keep last --model.clip true"
        metrics = gdyn_fit(f"{model} --model.adjacency.self_loops false {graph}", device)
        return Timing(metrics["seconds"] / steps, metrics["val"])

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

    return Case(name, "step", ours, peer)


def second_load(device: str) -> Timing:
    _ = load(ARXIV).source
    data = load(ARXIV)
    start = clock("cpu")
    _ = data.train, data.val, data.test, data.task
    return Timing(clock("cpu") - start)


CASES = [
    Case("load-arxiv-again", "load", second_load),
    *(rp_case(f"rp-step-{name}", graph, 7, 0.5, STEPS.get(name, 60), True) for name, graph in GRAPHS.items()),
    *(lp_case(f"lp-step-{name}", graph, STEPS.get(name, 50)) for name, graph in GRAPHS.items()),
    lp_case("lp-step-arxiv-peer-not-validating", ARXIV, 50, validated=False),
    rp_case("rp-fit-arxiv-60-steps", ARXIV, 7, 0.5, 60, False),
    rp_case("rp-fit-arxiv-400-steps", ARXIV, 7, 0.1, 400, False),
]
