"""RP on generated graphs of the shape of ogbn-products and ogbn-proteins, through the real loader."""

import os
import tempfile
from unittest import mock

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.harness import Case, Timing, clock, gdyn_fit, load, propagation_fit
from benchmarks.propagation import plain_rp
from benchmarks.shapes import generated

PRODUCTS_RP = "--model RP --model.kernel.hops 8 --model.step_size 4"


def from_raw_files(scale: float) -> Case:
    def ours(device: str) -> Timing:
        graph = generated("products", scale)
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, XDG_CACHE_HOME=cache):
            start = clock(device)
            gdyn_fit(f"{PRODUCTS_RP} --model.steps 100 {graph}", device)
            return Timing(clock(device) - start)

    return Case(f"scale-products-{scale:g}-raw-files-to-100-steps", "command", ours, repeats=1)


def second_load(device: str) -> Timing:
    _ = load(generated("products")).source
    data, start = load(generated("products")), clock("cpu")
    _ = data.train, data.val, data.test, data.task
    return Timing(clock("cpu") - start)


def steady_step(graph: str, hops: int, step_size: float, steps: int, device: str) -> Timing:
    """Without building the adjacency, which the peer is handed."""
    model = f"--model RP --model.kernel.hops {hops} --model.step_size {step_size} --model.steps {steps}"
    return propagation_fit(f"{model} --model.solver Stepwise {graph}", device, per_step=True, set_up=False)


def products_step(scale: float, steps: int) -> Case:
    return Case(
        f"scale-products-{scale:g}-step",
        "step",
        lambda device: steady_step(generated("products", scale), 8, 4, steps, device),
        lambda device: plain_rp(generated("products", scale), 8, 4, steps, device),
        repeats=1,
    )


def proteins_auc(ours: bool, device: str) -> Timing:
    data = load(generated("proteins"))
    labels = data.val.labels.to(device)
    scores = labels + 3 * torch.randn(labels.shape, generator=torch.Generator().manual_seed(0)).to(device)
    scorer, start = data.task.scorer(labels), clock(device)
    if ours:
        value = float(scorer(scores[None]))
    else:  # As OGB's Evaluator does.
        value = np.mean([roc_auc_score(*column) for column in zip(labels.cpu().T, scores.cpu().T, strict=True)])
    return Timing(clock(device) - start, value)


CASES = [
    Case("scale-products-load-again", "load", second_load, repeats=1),
    products_step(0.1, 6),
    products_step(1.0, 2),
    from_raw_files(0.1),
    from_raw_files(1.0),
    Case("scale-proteins-step", "step", lambda device: steady_step(generated("proteins"), 1, 1, 8, device), repeats=1),
    Case("scale-proteins-112-aucs", "call", lambda d: proteins_auc(True, d), lambda d: proteins_auc(False, d)),
]
