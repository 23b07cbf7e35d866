import math
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from lightning_gdyn import (
    GCN,
    MLP,
    PMLP,
    Edges,
    FromPyG,
    GdynError,
    NTKTracker,
    Perturbation,
    Plugin,
    View,
    fit,
    networks,
)
from lightning_gdyn.analysis import EmpiricalNTK, KernelMatrix, alignments, drift, matrix, top_eigenvalues
from lightning_gdyn.kernels import AdjacencyPower
from tests.reference import FLOAT64, random_data

DATA = random_data()
NAMES = ("kernel_target", "kernel_graph", "homophily")


class AlwaysRandom(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index):
        self.kept = self.linear(nn.functional.dropout(x))  # `deepcopy` refuses such a tensor.
        return self.kept


class LazyMLP(networks.MLP):
    def __init__(self):
        super().__init__()
        self.extra = nn.LazyLinear(2)


def tracked(model, data=DATA, epochs=4, **options):
    tracker = NTKTracker(**{"every_n_epochs": 2} | options)
    return tracker, fit(model, data, callbacks=[tracker], max_epochs=epochs, precision="64-true", save=False)


def last_weights(model, data, callbacks):
    folder = fit(model, data, callbacks=callbacks, max_epochs=5).folder
    return torch.load(folder / "checkpoints/last.ckpt")["state_dict"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: GCN(hidden=8, norm="batch", input_dropout=0.2),
        lambda: GCN(hidden=8, layers=3),
        PMLP,
        lambda: Plugin("torch_geometric.nn.GAT", {"hidden_channels": 4, "num_layers": 2, "dropout": 0.5}),
        lambda: Plugin(AlwaysRandom),
    ],
)
def test_training_is_the_same_bit_for_bit(make):
    tracker = NTKTracker(2, graphs={"thin": Perturbation(drop_edges=0.5)}, per_layer=True, snapshots=True)
    data = [FromPyG(DATA, batch_size=10, perturbation=Perturbation(drop_edges=0.1)) for _ in range(2)]
    torch.testing.assert_close(
        last_weights(make(), data[0], [tracker]), last_weights(make(), data[1], []), rtol=0, atol=0
    )
    assert [row["epoch"] for row in tracker.history] == [0, 0, 2, 2, 4, 4]


def test_it_reports_the_ntk_of_each_epochs_weights_under_each_graph():
    other = Edges.from_pairs(random_data(seed=1).edge_index, 60)
    graphs = {"thin": Perturbation(drop_edges=0.5), "other": other}
    tracker, result = tracked(GCN(hidden=8), labels="all", graphs=graphs, per_layer=True, snapshots="kept")
    kernels = []
    for epoch in (0, 4):
        snapshot = torch.load(f"kept/epoch-00000{epoch}.pt")
        result.model.network.load_state_dict(snapshot["weights"])
        kernels.append(EmpiricalNTK(result.model.network))
    initial, ntk = kernels
    graph, task = result.data.graph.to(FLOAT64), result.data.task
    own, thin, changed = (
        View(each, labels=DATA.y) for each in (graph, graphs["thin"].graph(graph, "training"), graph.with_edges(other))
    )
    for row, view, reference in zip(tracker.history[-3:], (own, thin, changed), (own, own, changed), strict=True):
        expected = alignments(ntk, view, task, KernelMatrix(AdjacencyPower(4), reference))
        assert [row[name] for name in NAMES] == pytest.approx([each.value for each in expected])
        assert row["drift"] == pytest.approx(drift(ntk, initial, view).value)
        assert row["eigenvalue_2"] == pytest.approx(top_eigenvalues(ntk, view)[1])
    layer = alignments(ntk.per_layer()["linears.0"], own, task)
    assert tracker.history[-3]["kernel_target/linears.0"] == pytest.approx(layer.kernel_target.value)
    assert snapshot["labels"].tolist() == sorted(DATA.y.tolist()) == DATA.y[snapshot["ids"]].tolist()
    torch.testing.assert_close(snapshot["kernels"][""], KernelMatrix(ntk, View(graph, snapshot["ids"].numpy())).dense)


@pytest.mark.parametrize("inductive", [False, True])
def test_test_labels_are_read_only_when_asked_for(inductive):
    changed = DATA.clone()
    changed.y[DATA.test_mask] = 0
    for labels in ("seen", "all"):
        one, other = (
            tracked(GCN(), FromPyG(each, inductive=inductive), 2, labels=labels)[0] for each in (DATA, changed)
        )
        assert (one.history == other.history) == (labels == "seen")


def test_the_command_logs_scalars_and_heat_maps_and_resumes(gdyn):
    command = "fit --model GCN --data SBM --data.nodes 200 --trainer.callbacks+=NTKTracker"
    graphs = "{thin: {class_path: Perturbation, init_args: {drop_edges: 0.5}}}"
    command += f" --trainer.callbacks.every_n_epochs 3 --trainer.callbacks.graphs '{graphs}'"
    assert "ntk/kernel_target went from" in gdyn(f"{command} --trainer.max_epochs 9").err
    gdyn(f"{command} --trainer.max_epochs 4")
    gdyn("fit --ckpt_path runs/gcn-sbm-1/checkpoints/last.ckpt --trainer.max_epochs 9")
    whole, resumed = (EventAccumulator(f"runs/gcn-sbm-{run}").Reload() for run in (0, 1))
    for name in (*NAMES, "drift", "risk_bound", "eigenvalue_1", "thin/kernel_graph"):
        one, other = ({event.step: event.value for event in run.Scalars(f"ntk/{name}")} for run in (whole, resumed))
        assert list(one) == [0, 3, 6, 9]
        assert one == other
    assert [(image.step, image.width) for image in whole.Images("ntk/heat_map")] == [(e, 66) for e in (0, 3, 6, 9)]


def test_large_graphs_get_estimates_with_errors(monkeypatch):
    data = random_data(nodes=400)
    exact = tracked(GCN(), data)[0].history[-1]
    monkeypatch.setattr(matrix, "CHEAP_ENTRIES", 0)
    estimated = tracked(GCN(), data)[0].history[-1]
    for name in (*NAMES, "drift"):
        assert f"{name}_error" not in exact
        assert abs(estimated[name] - exact[name]) < 4 * estimated[f"{name}_error"] < 0.1 * exact[name]


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_other_tasks_with_gaps(task):
    data = DATA.clone()
    data.y = (DATA.x[:, :2] > 0).double()
    data.y[::7, 0] = math.nan
    tracker, _ = tracked(MLP(), FromPyG(data, task=task), labels="all", snapshots="kept")
    assert 0 < tracker.history[0]["kernel_target"] < 1


def test_a_constant_kernel_and_a_diverging_fit_do_not_crash_it():
    data = DATA.clone()
    data.x = torch.ones_like(DATA.x)
    tracker = NTKTracker(1)
    fit(MLP(), data, callbacks=[tracker], max_epochs=2)
    assert np.isnan([row["kernel_target"] for row in tracker.history]).all()
    result = fit(GCN(), DATA, callbacks=[NTKTracker(1)], max_epochs=30, optimizer=lambda p: torch.optim.SGD(p, 1e6))
    assert result.model.diverged


def test_refusals(refusal):
    assert "no weights" in refusal("fit --model RP --data SBM --trainer.callbacks+=NTKTracker")
    with pytest.raises(GdynError, match="has 3 nodes"):
        tracked(GCN(), graphs={"small": Edges.from_pairs([[0], [1]], 3)})
    with pytest.raises(GdynError, match="lazy layers"):
        EmpiricalNTK(LazyMLP())
    Path("file").touch()
    with pytest.raises(GdynError, match="Cannot write file/folder"):
        tracked(GCN(), snapshots="file/folder")
