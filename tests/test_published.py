"""The published numbers that RP and LP must give on real graphs."""

import pytest

from lightning_gdyn import LP, OGB, RP, Adjacency, AdjacencyPower, fit


def percentages(*scores):
    return tuple(round(100 * float(score), 2) for score in scores)


def test_rp_on_arxiv(real):
    """The second fit reuses the products of the first."""
    real("ogbn_arxiv")
    data = OGB("ogbn-arxiv")
    for step_size, steps, scores, best_step in [(1, 100, (71.35, 70.06), 26), (0.5, 60, (71.37, 70.06), 51)]:
        metrics = fit(RP(AdjacencyPower(7), step_size, steps=steps), data, save=False).metrics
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
    for expected, steps in [(last, 50), (best, best_step)]:
        result = fit(LP(0.9, adjacency, clip, steps=steps, keep="last"), data, save=False)
        hits = result.predictions.masked_fill(result.model.unreached, 0).numpy() == data.labels
        assert percentages(hits[data.nodes.val].mean(), hits[data.nodes.test].mean()) == expected
        assert result.model.progress.best_step == best_step
        assert percentages(result.metrics["val"], result.metrics["test"]) == pytest.approx(expected, abs=0.011)
