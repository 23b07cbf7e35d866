"""The paper's numbers for the Gaussian kernel."""

import pytest


@pytest.mark.parametrize(
    ("name", "hops", "gamma", "steps", "scores", "best_step"),
    [("Cora", 3, 1, 20000, (0.790, 0.827), 13671), ("CiteSeer", 3, 20, 1000, (0.750, 0.727), 633)],
)
def test_gaussian_rp(gdyn, real, name, hops, gamma, steps, scores, best_step):
    real(name)
    kernel = f"--model.kernel Gaussian --model.kernel.hops {hops} --model.kernel.gamma {gamma}"
    data = f"--data Planetoid --data.name {name}"
    metrics = gdyn(f"fit --model RP {kernel} --model.step_size 10 --model.steps {steps} {data}").metrics
    assert (metrics["val"], metrics["test"]) == pytest.approx(scores, abs=5e-4)
    assert metrics["best_step"] == pytest.approx(best_step, rel=1e-3)
