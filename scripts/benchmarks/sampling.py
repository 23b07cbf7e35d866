"""Sampled neighbours: accuracy against full-batch training, and an epoch on a graph of ogbn-products' shape."""

import dataclasses
import multiprocessing
import shlex
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import mock

import numpy as np
from pytorch_lightning import Trainer

from benchmarks.harness import Case, Timing, clock, gdyn_fit, load
from benchmarks.shapes import generated
from lightning_gdyn import OGB, SAGE, Source
from lightning_gdyn.networks.sampled import SampledField
from lightning_gdyn.runs.trainer import quiet_lightning

# Each with its epochs when sampled and in full batches.
GRAPHS = {
    "physics": ("--data Coauthor --data.name Physics", 3, 70),
    "computers": ("--data Amazon --data.name Computers", 70, 300),
}
# Without a norm, the small values of features that add up to 1 take hundreds of epochs to learn from.
PLUGIN_OPTIONS = shlex.quote("{hidden_channels: 32, num_layers: 2, dropout: 0.5, norm: batch_norm}")
MODELS = {
    "sage": "--model SAGE --model.lr 0.003",  # At 0.01 it is slow and erratic on Computers, sampled or not.
    "plugin": f"--model Plugin --model.network torch_geometric.nn.GCN --model.options {PLUGIN_OPTIONS}",
}
SAMPLED = "--data.batch_size 1024 --data.neighbors '[15, 10]'"
SPLITS = {"sage": 3, "plugin": 1}
PRODUCTS_FEATURES = 100


def accuracy(model: str, graph: str, sampled: bool) -> Callable[[str], Timing]:
    """The mean seconds and test accuracy of a fit, over a few splits and seeds."""

    def side(device: str) -> Timing:
        data, *epochs = GRAPHS[graph]
        command = f"{MODELS[model]} {data} --trainer.max_epochs {epochs[not sampled]} {SAMPLED * sampled}"
        runs = [
            gdyn_fit(f"{command} --data.split {run} --seed_everything {run}", device) for run in range(SPLITS[model])
        ]
        seconds, right = (statistics.fmean(run[name] for run in runs) for name in ("seconds", "test"))
        return Timing(seconds, accuracy=right)

    return side


class WithMappedFeatures(OGB):
    """A generated graph with features of noise, memory-mapped as those of ogbn-products are."""

    def read(self) -> Source:
        source, path = super().read(), self.folder / "noise.npy"
        if not path.exists():
            shape = (source.edges.num_nodes, PRODUCTS_FEATURES)
            np.save(path, np.random.default_rng(0).standard_normal(shape, np.float32))
        return dataclasses.replace(source, features=lambda: np.load(path, mmap_mode="c"))


def products_epoch(scale: float) -> Case:
    """OGB's SAGE, with its validation. The share is that of drawing, normalising and gathering features.

    On the CPU it is a share of the processor's time.
    """

    def data() -> Any:
        graph = generated("products", scale).replace("OGB", f"{__name__}.WithMappedFeatures", 1)
        return load(f"{graph} --data.batch_size 1024 --data.neighbors '[15, 10, 5]'")

    def ours(device: str) -> Timing:
        # The files are written and parsed once, by a process whose memory does not count.
        preparing = multiprocessing.get_context("fork").Process(target=lambda: data().source)
        preparing.start()
        preparing.join()
        sampling, model = [0.0], SAGE(hidden=256, layers=3, lr=0.003)

        def now() -> float:
            return time.process_time() if device == "cpu" else clock(device)

        def timed(method: Callable[..., Any]) -> Callable[..., Any]:
            def run(*args: Any) -> Any:
                start, result = now(), method(*args)
                sampling[0] += now() - start
                return result

            return run

        with ExitStack() as stack:
            stack.enter_context(quiet_lightning())
            for name in ("__init__", "matrix", "_load_features"):
                stack.enter_context(mock.patch.object(SampledField, name, timed(getattr(SampledField, name))))
            trainer = Trainer(accelerator=device, devices=1, max_epochs=1, barebones=True)
            loaded = data()
            _ = loaded.task  # Loading is not part of the epoch.
            start = now()
            trainer.fit(model, loaded)
            spent = now() - start
        return Timing(model.seconds, products=sampling[0] / spent)

    return Case(f"sampled-products-{scale:g}-epoch", "epoch", ours, repeats=1)


CASES = [
    *(
        Case(f"sampled-{model}-{graph}", "fit", accuracy(model, graph, True), accuracy(model, graph, False), repeats=1)
        for model in MODELS
        for graph in GRAPHS
    ),
    products_epoch(0.1),
    products_epoch(1.0),
]
