"""Training networks: the loop, optimisers, schedulers and stopping."""

import logging
from functools import partial

import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.cli import ReduceLROnPlateau
from torch.nn import functional
from torch.optim import SGD, lr_scheduler

from lightning_gdyn import GCN, MLP, SBM, FromPyG, GdynError, evaluate, fit, networks
from tests.cases import data_for, quick_fit
from tests.reference import dense_adjacency, random_data

HALVING = {"factor": 0.5, "patience": 0}


@pytest.mark.parametrize(
    ("optimizer", "scheduler"),
    [
        (None, None),
        (partial(SGD, lr=0.5, momentum=0.9), None),
        (partial(SGD, lr=0.5), partial(lr_scheduler.StepLR, step_size=3)),
        (partial(SGD, lr=0.5), partial(lr_scheduler.ReduceLROnPlateau, threshold=0.1, **HALVING)),
        (partial(SGD, lr=0.5), partial(ReduceLROnPlateau, monitor="val/accuracy", mode="max", **HALVING)),
    ],
)
def test_a_fit_is_the_plain_loop_and_keeps_the_last_best_epoch(optimizer, scheduler):
    graph = random_data(nodes=150)
    torch.manual_seed(3)
    network = networks.GCN(hidden=8)
    network.build(8, 3)
    first, second = network.double().linears
    matrix = dense_adjacency(graph)

    def forward():
        return matrix @ (matrix @ graph.x @ first.weight + first.bias).relu() @ second.weight + second.bias

    stepper = (optimizer or partial(torch.optim.Adam, lr=0.05, weight_decay=0.01))(network.parameters())
    schedule, best = scheduler and scheduler(stepper), (0,)
    for epoch in range(1, 21):
        stepper.zero_grad()
        loss = functional.cross_entropy(forward()[graph.train_mask], graph.y[graph.train_mask])
        loss.backward()
        stepper.step()
        scores = forward().detach().softmax(1)
        val = float((scores.argmax(1) == graph.y)[graph.val_mask].double().mean())
        best = max(best, (val, epoch, scores))
        if isinstance(schedule, lr_scheduler.ReduceLROnPlateau):
            schedule.step(val if schedule.mode == "max" else loss.item())
        elif schedule:
            schedule.step()

    model = GCN(hidden=8, dropout=0, lr=0.05, weight_decay=0.01, class_order="numbered")
    result = quick_fit(model, graph, 20, seed=3, precision="64-true", optimizer=optimizer, lr_scheduler=scheduler)
    assert (result.metrics["val"], result.metrics["best_step"]) == pytest.approx(best[:2])
    torch.testing.assert_close(result.scores, best[2])
    assert model.trainer.optimizers[0].param_groups[0]["lr"] == stepper.param_groups[0]["lr"]
    assert not scheduler or stepper.param_groups[0]["lr"] < 0.5


def test_patience_counts_from_the_last_gain_and_a_tie_does_not_renew_it():
    model = GCN(lr=0, patience=5)
    assert fit(model, random_data(), save=False).metrics["best_step"] == model.progress.step == 6


def test_the_seed_fixes_a_fit():
    first, again, other = (quick_fit(GCN(), random_data(), seed=seed).scores for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_only_validated_epochs_can_be_the_best():
    assert quick_fit(GCN(), random_data(), 10, check_val_every_n_epoch=4).metrics["best_step"] in (4, 8)


@pytest.mark.parametrize("model", [MLP, GCN])
def test_accumulated_batches_make_the_full_batch_step(model):
    options = {"optimizer": partial(SGD, lr=0.3), "precision": "64-true"}
    whole = quick_fit(model(dropout=0), random_data(), **options)
    batched = quick_fit(model(dropout=0), FromPyG(random_data(), batch_size=8), accumulate_grad_batches=3, **options)
    torch.testing.assert_close(batched.scores, whole.scores)


def test_mixed_precision_trains():
    assert quick_fit(GCN(), data_for("binary"), 20, precision="bf16-mixed", gradient_clip_val=1).metrics["test"] > 0.9


def poison(epoch):
    def spoil(trainer, model):
        if trainer.current_epoch + 1 == epoch:
            next(model.parameters()).data.fill_(torch.nan)

    return LambdaCallback(on_train_epoch_start=spoil)


@pytest.mark.parametrize("validation", [0.2, 0.0])
def test_a_loss_that_turns_nan_stops_the_run_with_the_best_checkpoint_intact(caplog, validation):
    data = SBM(nodes=200, train_fraction=0.5, val_fraction=validation)
    healthy = quick_fit(GCN(), data, 5)
    with caplog.at_level(logging.WARNING):
        result = quick_fit(GCN(), data, 50, save=True, callbacks=[poison(6)])
    assert "stopped being finite in epoch 6" in caplog.text
    assert result.metrics["best_step"] == healthy.metrics["best_step"]
    for name in ("best", "last"):
        assert torch.equal(evaluate(result.folder / f"checkpoints/{name}.ckpt").scores, healthy.scores)


def test_a_loss_that_is_never_finite_is_refused():
    with pytest.raises(GdynError, match=r"epoch 1\. Lower the learning rate"):
        quick_fit(GCN(), random_data(), callbacks=[poison(1)])
