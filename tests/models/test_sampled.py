"""Networks on sampled neighbours."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback, ModelCheckpoint, StochasticWeightAveraging, WeightAveraging
from torch_geometric.nn import GCNConv

from lightning_gdyn import (
    APPNP,
    GCN,
    GCNII,
    MLP,
    PMLP,
    RP,
    SAGE,
    SBM,
    SGC,
    Adjacency,
    FromPyG,
    GdynError,
    JKNet,
    Plugin,
    evaluate,
    fit,
)
from lightning_gdyn.graph.view import SampledView
from lightning_gdyn.networks import network, sampled
from lightning_gdyn.stored.checkpoint import open_checkpoint, read_checkpoint
from tests.cases import KINDS, MODELS, assert_same_state, data_for, quick_fit
from tests.reference import random_data


class TwoConvolutions(torch.nn.Module):
    """It normalises by the degrees of the graph that it is given."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.first, self.second, self.sizes = GCNConv(in_channels, 8), GCNConv(8, out_channels), []

    def forward(self, x, edge_index, edge_weight=None):
        self.sizes.append(len(x))
        return self.second(self.first(x, edge_index, edge_weight).relu(), edge_index, edge_weight)


STEADY = {"hidden": 8, "dropout": 0, "input_dropout": 0}
EXACT = {
    "gcn": (lambda: GCN(layers=3, residual=True, **STEADY), {}),
    "forward": (lambda: GCN(adjacency=Adjacency(direction="forward", laziness=0.3), **STEADY), {}),
    "backward": (lambda: GCN(adjacency=Adjacency("column", False, direction="backward"), **STEADY), {}),
    "sage": (lambda: SAGE(**STEADY), {"inductive": True}),
    "sparse": (lambda: SAGE(**STEADY), {"features": "identity"}),
    "sgc": (lambda: SGC(**STEADY), {}),
    "appnp": (lambda: APPNP(hops=4, **STEADY), {}),
    "gcnii": (lambda: GCNII(layers=3, **STEADY), {}),
    "jknet": (lambda: JKNet(**STEADY), {}),
    "mlp": (lambda: MLP(**STEADY), {}),
    "pmlp": (lambda: PMLP(GCN(**STEADY).network), {"inductive": True}),
    "plugin": (MODELS["Plugin"], {"features": "identity"}),
    "plugin with degrees": (lambda: Plugin(TwoConvolutions), {}),
}
FEW = {"batch_size": 10, "neighbors": [3, 2]}


def weighted(nodes=150):
    graph = random_data(nodes=nodes, degree=2)
    graph.edge_weight = 0.1 + torch.rand(graph.num_edges, generator=torch.Generator().manual_seed(0))
    return graph


@pytest.mark.parametrize("name", EXACT)
def test_with_every_neighbour_a_fit_is_that_of_the_whole_graph(name):
    model, options = EXACT[name]
    found, expected = (
        quick_fit(model(), FromPyG(weighted(), batch_size=25, neighbors=neighbors, **options), 2, precision="64-true")
        for neighbors in ([-1], None)
    )
    torch.testing.assert_close(found.scores, expected.scores)


def test_batch_normalisation_predicts_from_its_running_statistics():
    result = quick_fit(GCN(norm="batch"), FromPyG(weighted(), **FEW), 2, save=True)
    every = evaluate(result.folder, FromPyG(weighted(), batch_size=7, neighbors=[1000, 1000]))
    torch.testing.assert_close(every.scores, evaluate(result.folder, weighted()).scores)


@pytest.mark.parametrize("normalization", ["row", "symmetric", "none"])
def test_the_drawn_edges_stand_for_all_of_a_nodes_edges(normalization):
    graph, adjacency = FromPyG(random_data(nodes=20, degree=10)).graph, Adjacency(normalization)
    x = torch.randn(20, 3)
    fields = [
        sampled.SampledField(SampledView(graph, np.arange(20), None, [3], seed), adjacency, 1) for seed in range(300)
    ]
    products = torch.stack([field.propagate(x, 0) for field in fields])
    errors = (products.mean(0) - graph.adjacency(adjacency) @ x).abs()
    assert (errors < 4.5 * products.std(0) / 300**0.5 + 1e-5).all()
    assert products.std(0).mean() > 0.05


def test_a_weighted_mean_stays_a_mean():
    view = SampledView(FromPyG(weighted()).graph, np.arange(50), None, [1], 0)
    field = sampled.SampledField(view, Adjacency("row"), 1)
    torch.testing.assert_close(field.propagate(torch.ones(len(field.nodes[0]), 1), 0), torch.ones(50, 1))


def test_a_plugin_is_handed_its_sample_and_no_more():
    data = SBM(nodes=2000, train_fraction=0.02, val_fraction=0.02, batch_size=20, neighbors=[2, 1])
    sizes = quick_fit(Plugin(TwoConvolutions), data, 1).model.network.module.sizes
    assert len(sizes) > 100
    assert max(sizes[-100:]) <= 20 * (1 + 2 + 2 + 2)


@pytest.mark.parametrize(("options", "warns"), [({"batch_size": 20}, True), (FEW, False), ({}, False)])
def test_a_plugin_in_batches_without_neighbours_is_told_that_it_gets_the_whole_graph(options, warns, caplog):
    quick_fit(Plugin(TwoConvolutions), FromPyG(weighted(), **options), 1)
    assert ("--data.neighbors" in caplog.text) == warns


def test_memory_mapped_features_are_never_copied_whole(monkeypatch):
    class Mapped(SBM):
        def read(self):
            return dataclasses.replace(super().read(), features=lambda: np.load("x.npy", mmap_mode="c"))

    monkeypatch.setattr(network, "keep_freed_memory", lambda: None)  # It allocates 30 MB, and touches none.
    np.save("x.npy", features := np.ones((8000, 1000), np.float32))
    data = Mapped(nodes=8000, train_fraction=0.005, val_fraction=0.005, batch_size=20, neighbors=[2, 2])
    quick_fit(SAGE(), SBM(nodes=60, **FEW), 1)  # What is imported on first use does not count.
    tracemalloc.start()
    try:
        quick_fit(SAGE(hidden=8), data, 1, test=False)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < features.nbytes / 5


def test_each_epoch_draws_anew_even_in_one_batch():
    drawn = []
    watch = LambdaCallback(
        on_train_batch_start=lambda _, model, view, __: drawn.append(model.network.sampled_field(view))
    )
    quick_fit(SAGE(), FromPyG(data_for("binary"), neighbors=[1]), 2, callbacks=[watch])
    assert not np.array_equal(drawn[0].nodes[0], drawn[1].nodes[0])


@pytest.mark.parametrize("kind", KINDS)
def test_it_learns_and_its_checkpoint_predicts_the_same(kind):
    data = FromPyG(data_for(kind), **FEW)
    result, whole = quick_fit(SAGE(), data, 6, save=True, seed=3), quick_fit(SAGE(), data_for(kind), 30)
    assert result.metrics["test"] == pytest.approx(whole.metrics["test"], rel=0.3)
    assert torch.equal(evaluate(result.folder, data).scores, result.scores)


def test_the_command_resumes_and_can_predict_from_every_neighbour(gdyn):
    command = "fit --model SAGE --data SBM --data.nodes 100 --data.batch_size 8 --data.neighbors '[2, 2]'"
    gdyn(f"{command} --trainer.max_epochs 2")
    gdyn("fit --ckpt_path runs/sage-sbm-0/checkpoints/last.ckpt --trainer.max_epochs 4")
    gdyn(f"{command} --trainer.max_epochs 4")
    resumed, straight = (evaluate(f"runs/sage-sbm-{run}/checkpoints/last.ckpt") for run in (0, 1))
    assert_same_state(resumed.model, straight.model)
    assert resumed.data.neighbors == [2, 2]
    best = "runs/sage-sbm-1/checkpoints/best.ckpt"
    fitted = open_checkpoint(read_checkpoint(best))
    assert gdyn(f"test --ckpt_path {best} --data.neighbors null").metrics["test"] == fitted.score(fitted.problem.test)


def test_a_plain_trainer_and_stock_callbacks_work():
    data, best = FromPyG(data_for("multiclass"), **FEW), ModelCheckpoint(monitor="val/accuracy", mode="max")
    for averaging in (WeightAveraging(), StochasticWeightAveraging(0.01, 2)):
        model = SAGE(norm="batch")
        trainer = Trainer(max_epochs=4, accelerator="cpu", logger=False, callbacks=[best, averaging])
        trainer.fit(model, data)
        assert trainer.test(model, data, verbose=False)[0]["test/accuracy"] > 0.6


def test_models_without_weights_take_no_notice():
    found, expected = (quick_fit(RP(steps=5), FromPyG(weighted(), neighbors=each)).scores for each in ([1], None))
    assert torch.equal(found, expected)


def test_refusals():
    for neighbors in ([], [0], [3, -2], 5, [1.5], "15"):
        with pytest.raises(GdynError, match=r"such as \[15, 10\]"):
            SBM(neighbors=neighbors)
    with pytest.raises(GdynError, match="Use norm batch"):
        quick_fit(GCN(norm="standardize"), SBM(nodes=60, **FEW))
    with pytest.raises(GdynError, match="Raise batch_size"):
        quick_fit(GCN(norm="batch"), SBM(nodes=60, batch_size=1, neighbors=[2]))


@pytest.mark.gpu
@pytest.mark.parametrize("resident_share", [0, 1 / 8])
@pytest.mark.parametrize("name", ["gcn", "sparse", "pmlp", "plugin with degrees"])
def test_a_gpu_agrees_with_the_cpu_wherever_the_graph_is_kept(name, resident_share, monkeypatch):
    monkeypatch.setattr(sampled, "RESIDENT_SHARE", resident_share)
    model, options = EXACT[name]
    data, settings = FromPyG(weighted(), **FEW, **options), {"max_epochs": 2, "precision": "64-true"}
    found, expected = (fit(model(), data, accelerator=each, **settings) for each in ("cuda", "cpu"))
    torch.testing.assert_close(found.scores, expected.scores)
    torch.testing.assert_close(evaluate(found.folder, data, accelerator="cpu").scores, found.scores)
