"""The GPU path: for real where there is a GPU, and everywhere on a simulated one."""

import threading

import numpy as np
import pytest
import torch
from pytorch_lightning.accelerators import MPSAccelerator

from lightning_gdyn import (
    APPNP,
    GCN,
    GCNII,
    LP,
    MLP,
    PMLP,
    RP,
    SGC,
    Blend,
    CrossEntropy,
    Gaussian,
    JKNet,
    Lanczos,
    PersonalizedPageRank,
    Spectral,
    Stepwise,
    Trees,
    evaluate,
    fit,
    label,
    load,
    suggest,
)  # fmt: skip
from lightning_gdyn.estimators.members import Boosting, KernelRidge
from tests.cases import ROOT
from tests.labelling.graphs import of_kind, without
from tests.processes import Python, finish
from tests.reference import random_data

NETWORKS = [MLP, GCN, SGC, APPNP, GCNII, JKNet]


def test_mixed_precision_trains_as_well_as_full():
    half, full = (
        fit(GCN(dropout=0), random_data(), save=False, max_epochs=5, precision=each) for each in ("bf16-mixed", 32)
    )
    assert 0 < (half.scores - full.scores).abs().max() < 0.1


def test_mixed_precision_leaves_rp_alone():
    half, full = (
        fit(RP(Gaussian(rank=20), steps=5), random_data(), save=False, precision=each) for each in ("bf16-mixed", 32)
    )
    assert torch.equal(half.scores, full.scores)


def test_apples_gpu_is_not_taken(monkeypatch, refusal):
    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    assert fit(LP(steps=2), random_data(), save=False).model.device.type != "mps"
    assert "auto, cpu or cuda" in refusal("fit --model LP --data SBM --trainer.accelerator mps")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "model",
    [
        LP(steps=10),
        *(RP(solver=solver, steps=30) for solver in (Stepwise(), Lanczos(), Spectral())),
        RP(Gaussian(hops=1), steps=30),
        RP(PersonalizedPageRank(hops=2), loss=CrossEntropy(), momentum=0.5, steps=10),
        GCN(dropout=0, input_dropout=0, norm="layer"),
        *(network(dropout=0, input_dropout=0) for network in NETWORKS),
        PMLP(GCN(dropout=0, input_dropout=0).network),
    ],
)
def test_a_gpu_gives_what_the_cpu_gives_and_checkpoints_move_between_them(model):
    epochs = -1 if isinstance(model, LP | RP) else 5
    results = [
        fit(model.with_settings(), random_data(), accelerator=device, max_epochs=epochs, precision="64-true")
        for device in ("cpu", "cuda")
    ]
    torch.testing.assert_close(results[0].scores, results[1].scores)
    for result, other in zip(results, ("cuda", "cpu"), strict=True):
        moved = evaluate(result.folder / "checkpoints/best.ckpt", random_data(), accelerator=other)
        torch.testing.assert_close(moved.scores, result.scores)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["32-true", "64-true"])
@pytest.mark.parametrize("model", [Blend(["RP", "LP"]), Trees()])
def test_a_blend_on_a_gpu_scores_nearly_as_on_the_cpu_and_its_checkpoint_moves(model, precision):
    cpu, gpu = (
        fit(model.with_settings(), random_data(), accelerator=device, precision=precision) for device in ("cpu", "cuda")
    )
    assert (cpu.scores - gpu.scores).abs().mean() < 0.02  # Rounding can move a tree's threshold or a search's step.
    moved = evaluate(gpu.folder / "checkpoints/best.ckpt", random_data(), accelerator="cpu")
    torch.testing.assert_close(moved.scores, gpu.scores)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["multiclass", "binary", "multilabel", "regression"])
def test_a_labelling_on_a_gpu_is_nearly_that_of_the_cpu_and_scores_new_nodes_on_either(kind):
    edges, nodes = of_kind(kind, 90)
    earlier, (new_edges, new_nodes) = without(edges, nodes, nodes["id"][-3:])
    options = {"label": "label", "methods": "RP,LP" if kind == "multilabel" else None}
    tables = [label(*earlier, accelerator=device, **options) for device in ("cpu", "cuda")]
    np.testing.assert_allclose(*(each.select_dtypes(float) for each in tables), atol=0.05)
    models = [load(tables[1].attrs["folder"], accelerator=device) for device in ("cpu", "cuda")]
    found = (each.predict_new(new_nodes, new_edges).select_dtypes(float) for each in models)
    np.testing.assert_allclose(*found, atol=1e-3)


@pytest.mark.gpu
def test_a_report_and_suggestions_are_made_on_a_gpu(tmp_path):
    edges, nodes = of_kind("multiclass", 90)
    label(edges, nodes, label="label", methods="LP", report="report.html", accelerator="cuda", save=False)
    assert "The top of the queue" in (tmp_path / "report.html").read_text(encoding="utf-8")
    cpu, gpu = (suggest(edges, nodes, label="label", count=3, accelerator=device) for device in ("cpu", "cuda"))
    assert cpu.equals(gpu)


@pytest.mark.gpu
def test_lp_knows_which_nodes_each_step_has_reached():
    data = random_data(nodes=90)
    data.edge_index = torch.stack([torch.arange(89), torch.arange(1, 90)])
    data.train_mask[10:] = False
    cpu, gpu = (fit(LP(steps=40, keep="last"), data, accelerator=device, save=False) for device in ("cpu", "cuda"))
    assert 30 < gpu.model.unreached.sum() < 50
    assert torch.equal(gpu.model.unreached.cpu(), cpu.model.unreached)
    assert gpu.model.progress == cpu.model.progress


@pytest.mark.gpu
def test_trees_grow_quietly_on_the_host_while_the_gpu_tries_other_members(monkeypatch, capfd):
    boosters, kernels = Boosting._boosters, KernelRidge.cross_validate
    growing, solving = threading.Event(), threading.Event()

    def met(own, other, method):
        def call(*args):
            own.set()
            assert other.wait(20), "They took turns."
            return method(*args)

        return call

    def solve(*args):
        yield from met(solving, growing, kernels)(*args)

    monkeypatch.setattr(Boosting, "_boosters", met(growing, solving, boosters))
    monkeypatch.setattr(KernelRidge, "cross_validate", solve)
    label(*of_kind("binary", 42), label="label", methods="RP,Trees", accelerator="cuda", save=False)
    assert growing.is_set()
    assert not capfd.readouterr().out


def test_the_tests_for_a_gpu_pass_on_a_simulated_one():
    files = [str(path) for path in ROOT.glob("tests/**/test_*.py") if "mark.gpu" in path.read_text(encoding="utf-8")]
    out, _ = finish(Python("pytest", "-p", "tests.simulated_gpu", "-m", "gpu", "--tb=short", *files))
    assert "skipped" not in out


def test_the_host_seldom_waits_for_the_gpu(real):
    real("suite")
    finish(Python("scripts.check_waits"))
