"""What must not matter, for every model: names, order, units and earlier calls."""

import pytest
import torch

from lightning_gdyn import (
    GCN,
    LP,
    RP,
    AdjacencyPower,
    CrossEntropy,
    Dense,
    FromPyG,
    Gaussian,
    GdynError,
    Kernel,
    Neighborhoods,
    TrainedModel,
    evaluate,
    fit,
)
from tests.cases import KINDS, MODELS, data_for, quick_fit, timeless

MORE = {
    "RP-Gaussian": lambda: RP(Gaussian(), steps=30),
    "RP-Neighborhoods": lambda: RP(Gaussian(hops=0, features=Neighborhoods()), steps=30),
    "RP-start": lambda: RP(start=LP(), steps=30),
}
ALL = MODELS | MORE


def assert_alike(one, other):
    torch.testing.assert_close(one, other, rtol=1e-4, atol=1e-5)


def fitted(name, graph):
    return quick_fit(ALL[name](), graph, epochs=3, precision="64-true")


@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("name", ALL)
def test_the_order_of_classes(name, kind):
    graph, renamed = data_for(kind), data_for(kind)
    renamed.y = graph.y.flip(1) if kind == "multilabel" else (graph.y.max() - graph.y).where(graph.y >= 0, -1)
    one, other = fitted(name, graph), fitted(name, renamed)
    assert_alike(one.scores, other.scores.flip(1))
    assert timeless(one.metrics) == pytest.approx(timeless(other.metrics))


def test_the_order_of_classes_under_cross_entropy():
    graph, renamed = data_for("binary"), data_for("binary")
    renamed.y = (1 - graph.y).where(graph.y >= 0, -1)
    one, other = (quick_fit(RP(loss=CrossEntropy(), steps=20), each) for each in (graph, renamed))
    assert_alike(one.scores, other.scores.flip(1))


@pytest.mark.parametrize("inductive", [False, True])
@pytest.mark.parametrize("name", ALL)
def test_the_unit_of_edge_weights(name, inductive):
    graph, scaled = data_for("multiclass"), data_for("multiclass")
    graph.edge_weight = torch.rand(graph.num_edges, dtype=torch.float64) ** 3
    scaled.edge_weight = graph.edge_weight / 128
    assert_alike(*(fitted(name, FromPyG(each, inductive=inductive)).scores for each in (graph, scaled)))


@pytest.mark.parametrize("name", ALL)
def test_the_unit_and_origin_of_a_quantity(name):
    graph, moved = data_for("regression"), data_for("regression")
    moved.y = 1024 * graph.y - 4096
    assert_alike(fitted(name, graph).scores, (fitted(name, moved).scores + 4096) / 1024)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["LP", "RP"])
def test_the_numbers_of_nodes_and_the_order_of_edges(name, kind):
    graph, order = data_for(kind), torch.randperm(120)
    shuffled = graph.subgraph(order)
    shuffled.edge_index = shuffled.edge_index[:, torch.randperm(graph.num_edges)]
    assert_alike(fitted(name, graph).scores[order], fitted(name, shuffled).scores)


@pytest.mark.parametrize(
    ("built", "setting"),
    [(RP().kernel, "hops"), (RP(), "steps"), (GCN(), "hidden"), (RP().kernel.adjacency, "laziness")],
)
def test_our_settings_are_frozen(built, setting):
    with pytest.raises(GdynError, match="with_settings"):
        setattr(built, setting, 1)
    assert RP().kernel.hops == 8


class Mixed(Kernel):
    def __init__(self, own=1.0):
        self.own, self.hops = own, 1

    def bind(self, rows, columns):
        block = AdjacencyPower(2 * self.hops).bind(rows, columns).dense(torch.empty(0))
        return Dense(block + self.own * torch.from_numpy(rows.ids[:, None] == columns.ids))


def test_a_plugin_that_changes_never_meets_a_stale_cache():
    data, kernel = FromPyG(data_for("multiclass")), Mixed()
    first = quick_fit(RP(kernel, steps=9), data).scores
    kernel.own = 0.25
    changed = fit(RP(kernel, steps=9), data)
    assert torch.equal(changed.scores, quick_fit(RP(Mixed(0.25), steps=9), data.data).scores)
    assert torch.equal(changed.scores, evaluate(changed.folder / "checkpoints/best.ckpt", data).scores)
    assert not torch.equal(changed.scores, first)
    kernel.hops = 2
    assert not torch.equal(quick_fit(RP(kernel, steps=9), data).scores, changed.scores)


@pytest.mark.parametrize("limit", [{"max_epochs": 30}, {}], ids=["at its last epoch", "out of patience"])
@pytest.mark.parametrize("model", [GCN(patience=40, lr=0.2), RP(steps=30), LP()], ids=type)
def test_resuming_a_finished_fit_changes_nothing(model, limit):
    graph = data_for("regression")
    first = fit(model.with_settings(), graph, **limit)
    assert first.metrics["best_step"] < first.model.progress.step or not isinstance(model, TrainedModel)
    again = fit(model.with_settings(), graph, ckpt_path=first.folder / "checkpoints/last.ckpt", **limit)
    assert timeless(again.metrics) == timeless(first.metrics)
    assert torch.equal(evaluate(again.folder / "checkpoints/best.ckpt", graph).scores, first.scores)
