"""RP from end to end: its solvers, its messages, its start, and awkward features."""

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback

from lightning_gdyn import (
    LP,
    PMLP,
    RP,
    AdjacencyPower,
    Cosine,
    CrossEntropy,
    DotProduct,
    Gaussian,
    GdynError,
    Lanczos,
    Limit,
    Neighborhoods,
    PairwiseKernel,
    Product,
    Sigmoid,
    Spectral,
    Stepwise,
    evaluate,
    fit,
)
from lightning_gdyn.data import FromPyG
from lightning_gdyn.propagation import Patience, Progress
from tests.cases import KINDS, assert_same_state, data_for, quick_fit
from tests.reference import dense_adjacency, random_data

EXACT = {"precision": "64-true"}
SBM = "--data SBM --data.nodes 200"


@pytest.mark.parametrize("inductive", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_every_solver_gives_the_same_fit(kind, inductive):
    solvers = [Stepwise(), Lanczos(), None] + [Spectral()] * (kind in ("multiclass", "binary"))
    data = FromPyG(data_for(kind), inductive=inductive)
    first, *others = (quick_fit(RP(Gaussian(), solver=each, steps=60), data, **EXACT) for each in solvers)
    for other in others:
        assert other.metrics | {"seconds": 0} == pytest.approx(first.metrics | {"seconds": 0})
        torch.testing.assert_close(other.scores, first.scores)


def test_the_first_step_is_label_propagation():
    """Proposition 1."""
    data = random_data(degree=8)
    rp = quick_fit(RP(AdjacencyPower(4), step_size=0.25, steps=1), data, **EXACT)
    lp = quick_fit(LP(alpha=1, steps=4, keep="last"), data, **EXACT)
    torch.testing.assert_close(4 * rp.scores, lp.scores)


def test_the_limit_is_kernel_ridge_regression_on_every_node():
    data = random_data(degree=8)
    kernel, targets = dense_adjacency(data).matrix_power(2)[:, data.train_mask], torch.eye(3)[data.y[data.train_mask]]
    expected = kernel @ torch.linalg.solve(kernel[data.train_mask] + torch.eye(24) / 4, targets.double())
    result = quick_fit(RP(AdjacencyPower(2), solver=Limit(), ridge=0.25), data, **EXACT)
    torch.testing.assert_close(result.scores, expected)
    assert result.metrics["best_step"] == 1


@pytest.mark.parametrize("solver", [Stepwise(), Spectral(), Lanczos()])
@pytest.mark.parametrize(
    ("hops", "step_size", "advice"),
    [(2, 5, "too large; a safe one is"), (2, 1e9, "too large; a safe one is"), (1, None, "kernel is indefinite")],
)
def test_a_diverging_fit_keeps_its_best_step_and_says_why(solver, hops, step_size, advice, caplog):
    data = FromPyG(random_data(nodes=150), train_fraction=0.7)
    result = quick_fit(RP(AdjacencyPower(hops), step_size, solver, steps=2000), data)
    assert advice in caplog.text
    assert result.model.diverged
    assert result.scores.isfinite().all()
    assert result.metrics["val"] == result.model.score(data.val) > 0.5


def test_a_first_step_that_overflows_is_refused():
    with pytest.raises(GdynError, match=r"overflowed in its first step.*a safe one"):
        quick_fit(RP(step_size=1e30), random_data())


def test_a_solver_that_cannot_run_is_refused(refusal):
    assert "Lanczos cannot run here" in refusal(f"fit --model RP --model.solver Lanczos --model.momentum 0.5 {SBM}")


def test_ties_move_the_best_step_but_do_not_renew_patience():
    progress = Progress()
    progress.record(enumerate([0.1, 0.5, 0.4, 0.5, 0.3, 0.5, 0.2, 0.9], 1), Patience(steps=3, factor=2))
    assert (progress.step, progress.best_step, progress.best_score) == (7, 6, 0.5)


class Interrupt(Callback):
    def on_train_epoch_end(self, trainer, model):
        trainer.should_stop = trainer.should_stop or model.progress.step >= 30


@pytest.mark.parametrize(
    "settings",
    [{"solver": Spectral()}, {"solver": Lanczos()}, {"momentum": 0.5}, {"start": PMLP(patience=3)}],
    ids=["Spectral", "Lanczos", "momentum", "start"],
)
def test_a_resumed_fit_ends_the_same(settings, monkeypatch):
    monkeypatch.setattr("lightning_gdyn.propagation.solver.BLOCK_STEPS", 16)
    data, settings = random_data(), {"step_size": 0.05, "steps": 100, "keep": "last"} | settings
    stopped = fit(RP(**settings), data, callbacks=[Interrupt()])
    assert stopped.model.progress.step < 100
    resumed = fit(RP(**settings), data, ckpt_path=stopped.folder / "checkpoints/last.ckpt", seed=1)
    assert_same_state(resumed.model, quick_fit(RP(**settings), data).model)


@pytest.mark.parametrize("loss", [None, CrossEntropy()])
def test_a_start_is_corrected_by_its_residuals(loss):
    data = FromPyG(random_data(degree=8))
    base = quick_fit(PMLP(), data, **EXACT)
    settings = {"loss": loss} if loss else {}
    result = quick_fit(RP(AdjacencyPower(2), 0.5, start=base.model, steps=1, **settings), data, **EXACT)
    residual = (torch.eye(3)[data.data.y] - base.scores) * data.data.train_mask[:, None]
    change = 0.5 * dense_adjacency(data.data).matrix_power(2) @ residual
    torch.testing.assert_close(result.scores, (base.scores.log() + change).softmax(1) if loss else base.scores + change)
    assert result.metrics["val"] == result.model.score(data.val)


@pytest.mark.parametrize("start", ["PMLP --model.start.patience 3 --data.inductive true", "LP"])
def test_a_start_is_fitted_first_and_travels_in_the_checkpoint(gdyn, start, tmp_path):
    fitted = gdyn(f"fit --model RP --model.steps 5 --model.step_size 0.01 {SBM} --model.start {start}").metrics
    (path,) = tmp_path.glob("runs/*/checkpoints/best.ckpt")
    assert gdyn(f"test --ckpt_path {path}").metrics == fitted | {"seconds": pytest.approx(fitted["seconds"], abs=1)}
    assert evaluate(path).model.fitted.form.first_outputs(evaluate(path).data.everyone).abs().sum() > 10


def test_a_kernel_that_fits_for_training_also_predicts(monkeypatch):
    data = random_data(nodes=400)
    data.train_mask[20:], data.val_mask[40:] = False, False
    model = RP(Product([AdjacencyPower(2), Cosine()]), steps=3)
    expected = quick_fit(model, data).scores
    block_bytes = 4 * int(data.train_mask.sum()) * 100
    monkeypatch.setattr("lightning_gdyn.runtime.memory.total_bytes", lambda device: 2 * block_bytes)
    torch.testing.assert_close(quick_fit(model, data).scores, expected)


AWKWARD = {
    "constant": lambda x: torch.full_like(x, 3),
    "zero": torch.zeros_like,
    "duplicate": lambda x: x[np.arange(len(x)) % 2],
    "huge": lambda x: (x * 1e37).float(),
    "outlier": lambda x: x.index_fill(0, torch.tensor([1, 2]), 1e30).float(),
    "sparse zero": lambda x: torch.zeros(len(x), 100),
}


@pytest.mark.parametrize("features", AWKWARD)
def test_awkward_features_give_finite_scores(features):
    data = random_data()
    data.x = AWKWARD[features](data.x)
    gaussians = [Gaussian(), Gaussian(gamma=1), Gaussian(rank=9), Gaussian(features=Neighborhoods())]
    for kernel in [*gaussians, Sigmoid(), Sigmoid(gamma=1, rank=9), DotProduct(), Cosine()]:
        result = quick_fit(RP(kernel, steps=40), data)
        assert result.scores.isfinite().all(), kernel
        assert not result.model.diverged or isinstance(kernel, Sigmoid), kernel


def test_a_nan_feature_is_named():
    data = random_data()
    data.x[5, 2] = torch.nan
    with pytest.raises(GdynError, match="Node 5 has the feature nan in column 2"):
        quick_fit(RP(Gaussian()), data)


class Inner(PairwiseKernel):
    def similarity(self, products, row_squares, column_squares, gamma):
        return gamma * products


def test_a_users_kernel_is_named_by_its_class_path(gdyn):
    theirs, ours = (
        gdyn(f"fit --model RP --model.steps 20 --model.kernel {name} {SBM}").metrics
        for name in (f"{__name__}.Inner", "DotProduct")
    )
    assert theirs | {"seconds": 0} == ours | {"seconds": 0}
