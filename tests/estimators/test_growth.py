"""A checkpoint on a graph that has grown since its fit."""

import numpy as np
import pytest

from lightning_gdyn import LP, MLP, RP, AdjacencyPower, Blend, Cosine, GdynError, Tables, evaluate, fit
from tests.labelling.graphs import of_kind, without


def normalized(source, fitted_on):
    weights = source.edges.undirected.toarray() / fitted_on.source.edges.median_weight + np.eye(len(source.ids))
    return weights / np.sqrt(np.outer(weights.sum(0), weights.sum(0)))


def fitted_and_grown(model):
    edges, nodes = of_kind("multiclass", 90)
    earlier, _ = without(edges, nodes, nodes["id"][::9])
    result = fit(model, Tables(*earlier), precision="64-true", **{"max_epochs": 3} if isinstance(model, MLP) else {})
    return result, result.folder / "checkpoints/best.ckpt", edges, nodes


@pytest.mark.parametrize("model", [RP(AdjacencyPower(2), steps=4), LP(steps=3, keep="last")], ids=["RP", "LP"])
def test_new_nodes_are_scored_from_the_earlier_training_labels(model):
    result, checkpoint, edges, nodes = fitted_and_grown(model)
    grown, then = evaluate(checkpoint, Tables(edges, nodes)), result.data.problem
    hop, train = normalized(grown.data.source, then), then.ids[then.split.train].astype(int)
    if isinstance(model, RP):  # Appendix C.1: the first hop is on the earlier graph.
        sent = normalized(then.source, then)[:, then.split.train] @ model.fitted.coefficients.numpy()
        expected = hop[:, then.ids.astype(int)] @ sent
    else:
        start = expected = np.eye(90)[:, train] @ then.targets.numpy()
        for _ in range(3):
            expected = 0.9 * hop @ expected + 0.1 * start
    np.testing.assert_allclose(grown.scores, expected, atol=1e-10)
    unseen = np.setdiff1d(nodes.dropna().index, then.ids[np.r_[then.split.train, then.split.val]].astype(int))
    assert grown.metrics["test"] == pytest.approx((grown.table()["prediction"] == nodes["label"])[unseen].mean())
    with pytest.raises(GdynError, match="another graph"):
        evaluate(checkpoint, Tables(edges[50:], nodes))


@pytest.mark.parametrize("model", [RP(Cosine(hops=0), steps=4), Blend(["RP"]), MLP()], ids=["RP", "Blend", "MLP"])
def test_features_keep_their_scales_and_must_not_change(model):
    result, checkpoint, edges, nodes = fitted_and_grown(model)
    nodes.loc[0, ["size", "colour"]] = 1000, "mauve"
    grown = evaluate(checkpoint, Tables(edges, nodes.drop(columns="label")), stage="predict")
    np.testing.assert_allclose(grown.scores[np.arange(90) % 9 > 0], result.scores, atol=1e-6)
    with pytest.raises(GdynError, match="other features"):
        evaluate(checkpoint, Tables(edges, nodes.assign(size=-nodes["size"])))
