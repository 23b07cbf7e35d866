import pytest
import torch

from lightning_gdyn import GCN, MLP, PMLP, SBM, Adjacency, FromPyG, GdynError, TrainedModel, evaluate, networks
from tests.cases import KINDS, assert_same_state, data_for, quick_fit
from tests.reference import FLOAT64, dense_adjacency, random_data

POSTER = {
    "GCN": networks.GCN(),
    "SGC": networks.SGC(layers=2),
    "APPNP": networks.APPNP(hops=2, teleport=0),
    "GCNII": networks.GCNII(layers=2),
    "JKNet": networks.JKNet(),
}


def by_hand(variant, network, matrix, x):
    """The poster's table of variants, on dense matrices."""
    first, second, *rest = network.linears
    if variant == "GCN":
        return second(matrix @ first(matrix @ x).relu())
    if variant == "SGC":
        return second(first(matrix @ matrix @ x).relu())
    if variant == "APPNP":
        return matrix @ matrix @ second(first(x).relu())
    if variant == "JKNet":
        hidden = first(matrix @ x).relu()
        return rest[0](torch.cat([hidden, second(matrix @ hidden).relu()], 1))
    h = start = first(x).relu()
    for depth, layer in enumerate([second, rest[0]], 1):
        mixed, beta = 0.9 * matrix @ h + 0.1 * start, torch.tensor(0.5 / depth, dtype=x.dtype).log1p()
        h = ((1 - beta) * mixed + beta * layer(mixed)).relu()
    return rest[1](h)


@pytest.mark.parametrize("variant", ["GCN", "SGC", "APPNP"])
@pytest.mark.parametrize(
    ("network", "data"),
    [
        ({}, {}),
        ({"norm": "standardize"}, {"inductive": True}),
        ({"norm": "batch", "input_dropout": 0.3, "adjacency": Adjacency("row", False)}, {"batch_size": 10}),
    ],
)
def test_the_trained_weights_are_the_mlps(variant, network, data):
    mlp = quick_fit(MLP(**network), FromPyG(random_data(), **data), 15)
    pmlp = quick_fit(PMLP(POSTER[variant].with_settings(**network)), FromPyG(random_data(), **data), 15)
    assert_same_state(mlp.model, pmlp.model)
    assert mlp.metrics["best_step"] == pmlp.metrics["best_step"]


@pytest.mark.parametrize("variant", POSTER)
def test_each_variant_trains_without_the_graph_and_is_scored_with_it(variant):
    graph, edgeless = random_data(), random_data()
    edgeless.edge_index = graph.edge_index[:, :0]
    result = quick_fit(PMLP(POSTER[variant]), graph, precision="64-true")
    plain = quick_fit(TrainedModel(POSTER[variant].with_settings()), edgeless, precision="64-true")
    torch.testing.assert_close(result.model.state_dict(), plain.model.state_dict())
    expected = by_hand(variant, result.model.network, dense_adjacency(graph), graph.x).softmax(1)
    torch.testing.assert_close(result.scores, expected)
    assert result.metrics["val"] == pytest.approx((expected.argmax(1) == graph.y)[graph.val_mask].double().mean())


def test_under_pmlp_sage_takes_each_node_for_its_own_neighbourhood():
    graph = random_data()
    result = quick_fit(PMLP(networks.SAGE(layers=1)), graph, precision="64-true")
    (layer,), mean = result.model.network.linears, dense_adjacency(graph, "row", self_loops=False)
    alone = result.model.network.outputs(result.data.train.to(FLOAT64).alone())
    torch.testing.assert_close(alone, (layer(graph.x) + graph.x @ layer.root)[graph.train_mask])
    torch.testing.assert_close(result.scores, (layer(mean @ graph.x) + graph.x @ layer.root).softmax(1))


def test_training_reads_only_the_training_rows_a_batch_at_a_time():
    sizes = []

    class Watched(networks.GCN):
        def forward(self, field):
            if self.training:
                sizes.append(len(field.features))
            return super().forward(field)

    quick_fit(PMLP(Watched()), FromPyG(random_data(), batch_size=12), 3)
    assert sizes == [12] * 6


def test_one_checkpoint_is_tested_under_other_propagation(gdyn):
    graph = SBM(nodes=300, homophily=0.9, degree=8)
    fitted = quick_fit(PMLP(), graph, 20, save=True)
    path = fitted.folder / "checkpoints/best.ckpt"
    loops = torch.from_numpy(graph.graph.edges.undirected.toarray()) + torch.eye(300)
    matrix = loops / loops.sum(1, keepdim=True)
    for variant, flags in [("GCN", ""), ("SGC", ""), ("APPNP", "--model.backbone.hops 2 --model.backbone.teleport 0")]:
        expected = by_hand(variant, fitted.model.network, matrix, graph.graph.features()).softmax(1)
        model = PMLP(POSTER[variant].with_settings(adjacency=Adjacency("row")))
        result = evaluate(path, model=model)
        torch.testing.assert_close(result.scores, expected)
        flags = f"--model.backbone {variant} {flags} --model.backbone.adjacency.normalization row"
        assert gdyn(f"test --ckpt_path {path} {flags}").metrics == result.metrics
    with pytest.raises(GdynError, match="weights do not fit"):
        evaluate(path, model=PMLP(networks.JKNet()))


@pytest.mark.parametrize("model", [PMLP, GCN])
def test_a_network_is_tested_on_an_unseen_graph(model):
    fitted, unseen = quick_fit(model(), random_data(), save=True), random_data(seed=1, nodes=90)
    result = evaluate(fitted.folder / "checkpoints/best.ckpt", unseen)
    expected = by_hand("GCN", fitted.model.network, dense_adjacency(unseen).float(), unseen.x.float()).softmax(1)
    torch.testing.assert_close(result.scores, expected)
    assert result.metrics["test"] == pytest.approx((expected.argmax(1) == unseen.y)[unseen.test_mask].double().mean())
    with pytest.raises(GdynError, match="takes 8 features"):
        evaluate(fitted.folder / "checkpoints/best.ckpt", random_data(features=9))


@pytest.mark.parametrize("kind", KINDS)
def test_an_unseen_graph_needs_no_training_nodes_and_no_labels(kind):
    path = quick_fit(PMLP(), data_for(kind), save=True).folder / "checkpoints/best.ckpt"
    unseen = data_for(kind, seed=1)
    expected = evaluate(path, unseen)
    del unseen.train_mask, unseen.val_mask
    assert evaluate(path, unseen).metrics == expected.metrics | {"val": None}
    del unseen.y, unseen.test_mask
    unlabelled = evaluate(path, unseen, stage="predict")
    assert torch.equal(unlabelled.scores, expected.scores)
    assert unlabelled.table()["prediction"].equals(expected.table()["prediction"])
