"""The published numbers that RP and LP must give on real graphs."""

import pytest

ARXIV = "--data OGB --data.name ogbn-arxiv"


def test_rp_on_arxiv(gdyn, real):
    real("ogbn_arxiv")
    metrics = gdyn(f"fit --model RP --model.kernel.hops 7 --model.step_size 0.5 --model.steps 60 {ARXIV}").metrics
    assert (metrics["val"], metrics["test"]) == pytest.approx((0.7137, 0.7006), abs=5e-5)
    assert metrics["best_step"] == 51
