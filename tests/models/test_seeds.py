"""A run's seed reaches every model that was not given one."""

import pytest
import torch

from lightning_gdyn import RP, SBM, Blend, EmpiricalNTK, Trees, evaluate, fit, sweep
from lightning_gdyn.settings import describe
from lightning_gdyn.workflows.sweep import runner

MODELS = {
    "Blend": lambda **seed: Blend(["LP"], **seed),
    "start": lambda **seed: RP(start=Trees(rounds=3, **seed), steps=2),
    "kernel": lambda **seed: RP(EmpiricalNTK(**seed), steps=2),
}


@pytest.fixture(scope="module")
def data():
    return SBM(nodes=200, classes=3, dimensions=4, homophily=0.6, train_fraction=0.6)


@pytest.mark.parametrize("name", MODELS)
def test_an_open_seed_is_the_runs_and_a_given_one_stays(name, data):
    model = MODELS[name]()
    first, result = fit(model, data, save=False).scores, fit(model, data, seed=1)
    assert not torch.equal(result.scores, first)
    assert torch.equal(fit(MODELS[name](seed=1), data, seed=2, save=False).scores, result.scores)
    torch.testing.assert_close(evaluate(result.folder).scores, result.scores)
    torch.testing.assert_close(evaluate(result.folder, model=MODELS[name]()).scores, result.scores)
    assert describe(model) == describe(MODELS[name]())


def test_it_reaches_a_blends_members():
    seeded = Blend(members=[Trees(), RP(start=Trees(seed=0))]).with_seed(7)
    trees, rp = seeded.init_args["members"]
    assert (seeded.seed, trees.seed, rp.start.seed) == (7, 7, 0)


def test_a_sweep_reuses_the_runs_of_a_fixed_seed_only_for_that_seed(data, monkeypatch):
    data = data.with_settings(task="regression")
    assert sweep(Blend(["LP"], seed=0), data, seeds=2, out="sweep").metrics["val_deviation"] == 0
    seeds = []
    monkeypatch.setattr(
        runner, "fit", lambda *args, seed, **kwargs: seeds.append(seed) or fit(*args, seed=seed, **kwargs)
    )
    assert sweep(Blend(["LP"]), data, seeds=2, out="sweep").metrics["val_deviation"] > 0
    assert seeds == [1]
