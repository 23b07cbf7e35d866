"""The paper's numbers for the Gaussian kernel, and those of the best configs."""

from pathlib import Path

import pytest

from lightning_gdyn import RP, Gaussian, Heterophilous, fit

BEST = Path(__file__).parents[2] / "configs/best"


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


def test_gaussian_rp_on_minesweepers_ten_splits(real):
    real("minesweeper")
    first, scores = Heterophilous("minesweeper"), []
    for split in range(10):
        data = first.with_settings(split=split)
        data = data.with_source(first.source)
        scores.append(
            fit(RP(Gaussian(hops=1, gamma=10), 1, steps=1000, center=False), data, save=False).metrics["test"]
        )
    assert sum(scores) / 10 == pytest.approx(0.8049, abs=3e-4)


@pytest.mark.parametrize(
    ("name", "val"), [("Cora", 0.842), ("CiteSeer", 0.752), ("PubMed", 0.842), ("minesweeper", 0.9435)]
)
def test_best_configs(gdyn, real, name, val):
    real(name)
    assert gdyn(f"fit --config {BEST / name.lower()}.yaml").metrics["val"] == pytest.approx(val, abs=4.1e-3)
