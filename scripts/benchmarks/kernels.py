"""Gaussian RP against algorithm 2 as a plain PyTorch loop, and its memory on the largest graphs."""

from typing import NamedTuple

import torch
from scipy.sparse import issparse

from benchmarks.harness import Case, Timing, clock, csr, load, propagation_fit
from lightning_gdyn import RP, Adjacency, Gaussian, GraphData, fit


class Job(NamedTuple):
    """The paper's settings for a graph. The peer runs `sample` of the steps, on the first split."""

    graph: str
    hops: int
    gamma: float
    step_size: float
    steps: int
    sample: int
    laziness: float = 0.0
    splits: int = 1


JOBS = {
    "cora": Job("--data Planetoid --data.name Cora", 3, 1, 10, 20_000, sample=500),
    "pubmed": Job("--data Planetoid --data.name PubMed", 4, 1, 100, 50_000, sample=20),
    "tolokers": Job("--data Heterophilous --data.name tolokers", 3, 10, 1, 1000, sample=30, laziness=0.5, splits=10),
}
PHYSICS = "--data Coauthor --data.name Physics --model.kernel.hops 1 --model.kernel.gamma 20 --model.step_size 1"
ARXIV_SHAPE = "--data SBM --data.nodes 169343 --data.degree 14 --data.classes 40 --data.train_fraction 0.54"


def ours(job: Job, device: str) -> Timing:
    """Whole fits, with their test scores. The result is the validation score after the peer's sample of steps."""
    first = load(job.graph)
    first.graph.host_features()
    kernel = Gaussian(hops=job.hops, gamma=job.gamma, adjacency=Adjacency(laziness=job.laziness))
    options = {"save": False, "accelerator": device, "enable_progress_bar": False}
    start = clock(device)
    for split in range(job.splits):
        data = first.with_settings(split=split)
        data = data.with_source(first.source)
        fit(RP(kernel, job.step_size, steps=job.steps), data, **options)
    seconds = clock(device) - start
    return Timing(
        seconds, fit(RP(kernel, job.step_size, steps=job.sample, keep="last"), first, **options).metrics["val"]
    )


def stored_kernel(data: GraphData, gamma: float, device: str) -> torch.Tensor:
    features = data.graph.host_features()
    features = torch.from_numpy(features.toarray() if issparse(features) else features).to(device, torch.float32)
    kernel = torch.cdist(features, features).square_().mul_(-gamma).exp_()
    scales = kernel.sum(1).rsqrt()
    return kernel.mul_(scales).mul_(scales[:, None])


def peer(job: Job, device: str) -> Timing:
    """The kernel once, plus a step's time for every step of every split."""
    data = load(job.graph)
    data.graph.host_features()
    adjacency, labels = csr(data, device, laziness=job.laziness), torch.from_numpy(data.labels).to(device)
    train, val, _ = (torch.from_numpy(part).to(device) for part in data.nodes)
    score = data.task.scorer(labels[val])
    residual = torch.zeros(len(labels), data.task.width, device=device)
    residual[train, labels[train]] = 1
    start = clock(device)
    factors = [adjacency] * job.hops + [stored_kernel(data, job.gamma, device)] + [adjacency] * job.hops
    built = clock(device)
    for _ in range(job.sample):
        update = torch.zeros_like(residual)
        update[train] = residual[train]
        for factor in factors:
            update = factor @ update
        residual.sub_(update, alpha=job.step_size)
        value = score(-residual[None, val]).item()
    return Timing(built - start + (clock(device) - built) * job.splits * job.steps / job.sample, value)


def speed_case(name: str, job: Job) -> Case:
    unit = "fit" if job.splits == 1 else f"{job.splits} fits"
    sides = (lambda device: ours(job, device)), (lambda device: peer(job, device))
    return Case(f"gaussian-{name}", unit, *sides, tolerance=1e-3, repeats=None if name == "cora" else 1)


def memory_case(name: str, arguments: str) -> Case:
    def run(device: str) -> Timing:
        return propagation_fit(f"--model RP --model.kernel Gaussian {arguments}", device)

    return Case(f"gaussian-{name}", "fit", run, repeats=1)


CASES = [
    *(speed_case(name, job) for name, job in JOBS.items()),
    memory_case("default-computers", "--data Amazon --data.name Computers"),
    memory_case("physics", f"{PHYSICS} --model.steps 5000"),
    memory_case("low-rank-arxiv-shape", f"{ARXIV_SHAPE} --model.kernel.rank 1024 --model.steps 100"),
]
