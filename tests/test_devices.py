"""The GPU path: for real where there is a GPU, and everywhere on a simulated one and on the meta device.

A meta tensor has no values, so reading one on the host raises, and so does mixing it with a CPU tensor.
"""

from itertools import islice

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
    AdjacencyPower,
    Blend,
    CrossEntropy,
    FromPyG,
    Gaussian,
    JKNet,
    Lanczos,
    PersonalizedPageRank,
    Placement,
    SparseMatrix,
    Spectral,
    SquaredError,
    Stepwise,
    Trees,
    evaluate,
    fit,
    label,
    load,
    suggest,
)  # fmt: skip
from lightning_gdyn.estimators.lp import LabelWalk
from lightning_gdyn.propagation import Schedule, System
from lightning_gdyn.propagation.system import fitting_operator
from tests.labelling.graphs import of_kind, without
from tests.processes import Python, finish
from tests.reference import random_data

META = Placement(torch.device("meta"))
NETWORKS = [MLP, GCN, SGC, APPNP, GCNII, JKNet]


@pytest.fixture
def meta_products(monkeypatch):
    """PyTorch has no CSR product on the meta device, so a dense matrix of the same shape stands in."""
    monkeypatch.setattr(SparseMatrix, "csr", property(lambda self: self.values.new_empty(self.shape)))


@pytest.mark.usefixtures("meta_products")
@pytest.mark.parametrize("kernel", [AdjacencyPower(3), PersonalizedPageRank(hops=2)])
@pytest.mark.parametrize("loss", [SquaredError(), CrossEntropy()])
def test_a_block_of_rp_steps_never_reads_from_the_device(kernel, loss):
    data = FromPyG(random_data())
    train, val = data.train.to(META), data.val.to(META)
    operator = fitting_operator(kernel, train, val)
    system = System(operator, True, data.task.encode(data.train.labels, torch.float32), data.task, loss)
    system.targets = system.targets.to(META.device)
    (block,) = Stepwise().run(system, Schedule(0.5, steps=20, momentum=0.5))
    values = data.task.scorer(val.labels)(loss.scores(block.outputs, data.task))
    assert (values.device, values.shape) == (META.device, (20,))
    assert block.coefficients(7).device == META.device


@pytest.mark.usefixtures("meta_products")
def test_lp_steps_stay_on_the_device():
    problem = FromPyG(random_data()).problem.to(META)
    for spread in islice(LabelWalk(LP(clip=True), problem, averaged=True).on(problem.val.graph), 3):
        assert spread.values.device == spread.unreached.device == META.device


@pytest.mark.usefixtures("meta_products")
@pytest.mark.parametrize("model", NETWORKS)
@pytest.mark.parametrize("features", ["given", "identity"])
def test_a_training_step_stays_on_the_device(model, features):
    data, network = FromPyG(random_data(), features=features), model(input_dropout=0.2, norm="layer").network
    network.build(data.graph.host_features().shape[1], 3)
    network.to(META.device).outputs(data.train.to(META)).sum().backward()
    assert {weight.grad.device for weight in network.parameters()} == {META.device}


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
    assert "Would a GNN help?" in (tmp_path / "report.html").read_text(encoding="utf-8")
    cpu, gpu = (suggest(edges, nodes, label="label", count=3, accelerator=device) for device in ("cpu", "cuda"))
    assert cpu.equals(gpu)


def test_the_tests_for_a_gpu_pass_on_a_simulated_one():
    out, _ = finish(Python("pytest", "-p", "tests.simulated_gpu", "-m", "gpu", "--tb=short", __file__))
    assert "skipped" not in out
