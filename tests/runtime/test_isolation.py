"""A call leaves its caller as it was."""

import logging
import os
import random
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import seed_everything

from lightning_gdyn import GCN, RP, SBM, Gaussian, GdynError, NodeClassifier, diagnose, evaluate, fit, label, sweep
from lightning_gdyn.estimators import ResidualPropagation
from lightning_gdyn.runtime.isolation import isolated
from tests.cases import ENVIRONMENT


def surroundings():
    levels = [logging.getLogger(name).level for name in ("", "lightning_gdyn", "pytorch_lightning")]
    generators = random.getstate(), repr(np.random.get_state()), torch.get_rng_state().tolist()
    return generators, dict(os.environ), list(warnings.filters), levels, torch.are_deterministic_algorithms_enabled()


def draws():
    return random.random(), np.random.random(), float(torch.rand(()))


def labelling(**options):
    edges = pd.DataFrame({"source": range(40), "target": [(node + 2) % 40 for node in range(40)]})
    nodes = pd.DataFrame({"id": range(40), "label": ["a", "b"] * 15 + [None] * 10})
    return label(edges, nodes, methods="RP", **options)


def refused():
    with pytest.raises(GdynError):
        fit(GCN(), SBM(nodes=60), max_epochs=0)


CALLS = {
    "fit": lambda: fit(GCN(), SBM(nodes=60), seed=3, max_epochs=2, deterministic=True),
    "evaluate": lambda: evaluate(fit(GCN(), SBM(nodes=60), max_epochs=2).folder / "checkpoints/best.ckpt").scores,
    "sweep": lambda: sweep(RP(steps=2), SBM(nodes=60), {"model.kernel.hops": [1, 2]}),
    "diagnose": lambda: diagnose(SBM(nodes=60), max_epochs=2),
    "label": labelling,
    "refused": refused,
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_leaves_its_caller_as_it_was(name):
    before = surroundings()
    CALLS[name]()
    assert surroundings() == before


def test_a_seed_gives_the_draws_that_lightnings_gives():
    with isolated():
        seed_everything(7, verbose=False)
        expected = draws()
    with isolated(7):
        with isolated(8):
            assert draws() != expected
        assert draws() == expected


def test_two_threads_get_the_results_of_two_separate_calls():
    def scores(seed):
        return fit(GCN(), SBM(nodes=60), seed=seed, max_epochs=8, save=False).scores

    with ThreadPoolExecutor(2) as pool:
        torch.testing.assert_close(list(pool.map(scores, [1, 2])), [scores(1), scores(2)], rtol=0, atol=0)


IMPORTING = """
import logging, os, warnings
from lightning_gdyn.runtime.isolation import isolated
logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
look = lambda: (dict(os.environ), list(warnings.filters), logging.getLogger("pytorch_lightning").level)
before = look()
with isolated():
    import pytorch_lightning
    assert look() != before
assert look() == before
"""


def test_importing_lightning_inside_a_call_changes_nothing_outside():
    environment = {name: value for name, value in ENVIRONMENT.items() if "NVML" not in name}
    subprocess.run([sys.executable, "-c", IMPORTING], env=environment, check=True)


@pytest.mark.parametrize("mode", [lambda: torch.autocast("cpu"), torch.inference_mode], ids=["autocast", "inference"])
def test_the_callers_modes_change_no_result(mode):
    def results():
        data = SBM(nodes=60)
        return [fit(model, data, max_epochs=2, save=False).scores for model in (GCN(), RP(Gaussian(), steps=3))]

    edges = pd.DataFrame({"source": range(80), "target": [(node + 2) % 80 for node in range(80)]})
    nodes = pd.DataFrame({"id": range(80), "x": np.sin(range(80)), "label": ["a", "b"] * 30 + [None] * 20})
    with mode():
        found, table = results(), label(edges, nodes, methods="RP")
    torch.testing.assert_close(found, results(), rtol=0, atol=0)
    pd.testing.assert_frame_equal(table, label(edges, nodes, methods="RP"))


def test_autocast_reaches_neither_an_estimator_nor_new_nodes():
    edges = pd.DataFrame({"source": range(80), "target": [(node + 2) % 80 for node in range(80)]})
    nodes = pd.DataFrame({"id": range(80), "x": np.sin(range(80)) + np.arange(80) % 2})
    model = NodeClassifier(edges, nodes, methods="RP").fit(nodes.id, nodes.id % 2)

    def results():
        problem = SBM(nodes=60).problem
        new = model.predict_new([{"id": 99, "x": 0.3}], pd.DataFrame({"source": [99], "target": [1]}))
        return ResidualPropagation(Gaussian(), steps=3).fit(problem).scores(problem.everyone), new.confidence[0]

    with torch.autocast("cpu"):
        found = results()
    torch.testing.assert_close(found, results(), rtol=0, atol=0)


def test_on_the_cpu_nothing_starts_cuda(monkeypatch):
    def start(*_):
        raise AssertionError("CUDA was started.")

    for name, value in {"is_available": lambda: True, "device_count": lambda: 1, "_lazy_init": start}.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", start)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available=False: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", start)
    data, options = SBM(nodes=60), {"accelerator": "cpu", "max_epochs": 2}
    assert evaluate(fit(RP(start=GCN()), data, **options).folder, accelerator="cpu").scores.is_cpu
    sweep(GCN(), data, **options)
    diagnose(data, **options)
    labelling(accelerator="cpu")
