"""What must hold for every model, those added later included."""

import numpy as np
import pytest
import torch
from sklearn import metrics

from lightning_gdyn import LP, RP, FromPyG, GdynError, Perturbation, TrainedModel, evaluate
from tests.cases import KINDS, MODELS, VARIANTS, assert_same_state, data_for, quick_fit


def reference_score(kind, labels, scores):
    if kind == "multiclass":
        return metrics.accuracy_score(labels, scores.argmax(1))
    if kind == "binary":
        return metrics.roc_auc_score(labels, scores[:, 1])
    score = metrics.roc_auc_score if kind == "multilabel" else metrics.root_mean_squared_error
    return np.mean([score(y[y.isfinite()], f[y.isfinite()]) for y, f in zip(labels.T, scores.T, strict=True)])


def test_the_walk_finds_the_models():
    assert {"RP", "LP", "MLP", "GCN", "SGC", "APPNP", "GCNII", "JKNet", "PMLP", "Plugin"} <= set(MODELS)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_every_task_and_reports_its_true_scores(name, kind):
    graph = data_for(kind)
    result = quick_fit(MODELS[name](), graph, epochs=40)
    known = graph.y >= 0 if graph.y.ndim == 1 else graph.y.isfinite().any(1)
    for part in ("val", "test"):
        rows = graph[f"{part}_mask"] & known
        assert result.metrics[part] == pytest.approx(
            reference_score(kind, graph.y[rows], result.scores[rows]), rel=1e-5
        )
    if kind == "regression":
        guess = result.data.train.labels.nanmean(0).expand(int(rows.sum()), -1)
        assert result.metrics["test"] < 0.98 * reference_score(kind, graph.y[rows], guess)
    else:
        assert result.metrics["test"] > (0.5 if kind == "multiclass" else 0.65)


@pytest.mark.parametrize(
    ("name", "kind"), [*((name, "multiclass") for name in VARIANTS), *((name, "regression") for name in MODELS)]
)
def test_scrambled_test_labels_change_nothing_but_the_test_score(name, kind):
    graph, scrambled = data_for(kind), data_for(kind)
    shape = graph.y[graph.test_mask].shape
    # Even a class that exists nowhere else, and quantities on another scale.
    scrambled.y[graph.test_mask] = torch.randint(-1, 5, shape) if kind == "multiclass" else 1e3 * torch.randn(shape)
    honest, other = (quick_fit(VARIANTS[name](), data) for data in (graph, scrambled))
    assert_same_state(honest.model, other.model)
    assert torch.equal(honest.scores, other.scores)
    assert {key for key, value in honest.metrics.items() if other.metrics[key] != value} - {"seconds"} == {"test"}


@pytest.mark.parametrize("name", VARIANTS)
def test_nothing_about_test_nodes_reaches_an_inductive_fit(name):
    graph, changed = data_for("multiclass"), data_for("multiclass")
    test = graph.test_mask
    changed.x[test], changed.y[test] = 100 * torch.randn_like(graph.x[test]), 0
    new_edges = torch.stack([test.nonzero()[:, 0].repeat(3), torch.randint(120, [3 * int(test.sum())])])
    changed.edge_index = torch.cat([graph.edge_index[:, ~test[graph.edge_index].any(0)], new_edges], 1)
    options = {"inductive": True, "perturbation": Perturbation(drop_edges=0.1, add_edges=0.1, drop_labels=0.1)}
    one, other = (quick_fit(VARIANTS[name](), FromPyG(data, **options)) for data in (graph, changed))
    assert_same_state(one.model, other.model)
    assert torch.equal(one.model.scores(one.data.val), other.model.scores(other.data.val))
    assert one.metrics["best_step"] == other.metrics["best_step"]
    assert not torch.equal(one.scores, other.scores)


@pytest.mark.parametrize("precision", ["32-true", "64-true"])
@pytest.mark.parametrize("name", MODELS)
def test_a_checkpoint_gives_back_the_same_scores_in_the_same_precision(name, precision):
    graph = data_for("multilabel")
    fitted = quick_fit(MODELS[name](), graph, save=True, precision=precision)
    loaded = evaluate(fitted.folder / "checkpoints/best.ckpt", graph)
    assert fitted.model.placement.dtype == (torch.float64 if precision == "64-true" else torch.float32)
    torch.testing.assert_close(loaded.scores, fitted.scores, rtol=0, atol=0)
    assert loaded.metrics == fitted.metrics


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("Blend", "Trees")])  # They need none.
def test_without_validation_nodes_the_last_step_is_kept(name):
    graph, model = data_for("multiclass"), MODELS[name]()
    del graph.val_mask
    with pytest.raises(GdynError, match=r"validation nodes.*(--model\.steps|--trainer\.max_epochs)"):
        quick_fit(model, graph, max_epochs=-1)
    result = quick_fit(model if isinstance(model, TrainedModel) else model.with_settings(steps=8), graph)
    assert (result.metrics["val"], result.metrics["best_step"]) == (None, 8)
    assert result.metrics["test"] is not None


@pytest.mark.parametrize("name", MODELS)
def test_fitting_again_starts_afresh(name):
    model, data = MODELS[name](), FromPyG(data_for("binary"))
    first = quick_fit(model, data).scores
    quick_fit(model, data_for("regression", seed=1, nodes=50))
    assert torch.equal(quick_fit(model, data).scores, first)


def test_a_result_never_gives_the_scores_of_a_later_fit():
    model = RP()
    earlier, _ = (quick_fit(model, data_for("multiclass", seed)) for seed in (0, 1))
    with pytest.raises(GdynError, match="fitted again"):
        earlier.table()


@pytest.mark.parametrize("model", [RP, LP])
def test_keep_last_ends_past_the_best_step(model):
    graph = data_for("regression")
    best, last = (quick_fit(model(steps=300, keep=keep), graph).metrics for keep in ("best", "last"))
    assert best["best_step"] < last["best_step"] == 300
    assert best["val"] < last["val"]
