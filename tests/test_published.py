"""The published numbers that RP and LP must give on real graphs."""

import pytest

from lightning_gdyn import LP, OGB, Adjacency, fit

ARXIV = "--data OGB --data.name ogbn-arxiv"


def percentages(*scores):
    return tuple(round(100 * float(score), 2) for score in scores)


@pytest.mark.parametrize(
    ("step_size", "steps", "scores", "best_step"), [(0.5, 60, (71.37, 70.06), 51), (1, 100, (71.35, 70.06), 26)]
)
def test_rp_on_arxiv(gdyn, real, step_size, steps, scores, best_step):
    real("ogbn_arxiv")
    model = "--model RP --model.kernel AdjacencyPower --model.kernel.hops 7"
    metrics = gdyn(f"fit {model} --model.step_size {step_size} --model.steps {steps} {ARXIV}").metrics
    assert (percentages(metrics["val"], metrics["test"]), metrics["best_step"]) == (scores, best_step)


@pytest.mark.parametrize(
    ("adjacency", "clip", "last", "best", "best_step"),
    [
        (Adjacency(), False, (66.35, 62.89), (69.84, 67.49), 3),
        (Adjacency("column", self_loops=False), True, (70.18, 68.35), (70.35, 68.58), 6),
        (Adjacency(self_loops=False), True, (68.23, 65.51), (70.16, 68.14), 3),
    ],
    ids=["eq. 3", "OGB", "PyG"],
)
def test_lp_on_arxiv(real, adjacency, clip, last, best, best_step):
    """Other implementations call a node that no label reaches class 0, so those nodes are scored that way here."""
    real("ogbn_arxiv")
    data = OGB("ogbn-arxiv")
    for keep, expected, step in [("last", last, 50), ("best", best, best_step)]:
        result = fit(LP(0.9, adjacency, clip, steps=50, keep=keep), data, save=False)
        hits = result.predictions.masked_fill(result.model.unreached, 0).numpy() == data.labels
        assert percentages(hits[data.nodes.val].mean(), hits[data.nodes.test].mean()) == expected
        assert result.metrics["best_step"] == step
        assert percentages(result.metrics["val"], result.metrics["test"]) == pytest.approx(expected, abs=0.011)
