"""Lightning's own Trainer, callbacks and loggers work as they do with any LightningModule."""

import csv
import json
import warnings
from pathlib import Path

import pytest
import torch
import torchmetrics
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.tuner import Tuner
from sklearn import metrics
from torchmetrics import classification

from lightning_gdyn import GCN, LP, RP, FromPyG, Gaussian, GdynError, RocAuc, TorchMetric, evaluate, fit, sources
from lightning_gdyn.estimators import LabelPropagation
from tests.cases import MODELS, assert_same_state, data_for, quick_fit

NAMES = [name for name in ("GCN", "RP", "LP", "Blend") if name in MODELS]


class Validations(Callback):
    def __init__(self):
        self.losses = []

    def on_validation_end(self, trainer, model):
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.losses.append(float(trainer.callback_metrics["val/loss"]))


@pytest.mark.parametrize("name", NAMES)
def test_stock_callbacks_work_without_a_warning(name):
    model, data, hooks = MODELS[name](), FromPyG(data_for("multiclass")), Validations()
    best = ModelCheckpoint(monitor="val/accuracy", mode="max")
    callbacks = [best, EarlyStopping("val/loss", patience=3), LearningRateMonitor(), hooks]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trainer = Trainer(max_epochs=30, callbacks=callbacks, logger=CSVLogger("logs"), accelerator="cpu")
        trainer.fit(model, data)
        (tested,) = trainer.test(model, data, verbose=False)
    assert [str(each.message) for each in caught if each.category.__name__.endswith("UserWarning")] == []
    assert tested["test/accuracy"] > 0.6
    assert len(hooks.losses) == trainer.current_epoch
    rows = list(csv.DictReader(Path(trainer.logger.log_dir, "metrics.csv").read_text().splitlines()))
    logged = {int(row["step"]): float(row["val/accuracy"]) for row in rows if row["val/accuracy"]}
    assert logged[model.held_step] == pytest.approx(max(model.history.curve.values()))
    loaded = type(model).load_from_checkpoint(best.best_model_path)
    assert loaded.hparams == model.seeded.hparams != {}
    (validated,) = trainer.validate(loaded, data, verbose=False)
    assert validated["val/accuracy"] == pytest.approx(float(best.best_model_score))


@pytest.mark.parametrize("model", [GCN(patience=None), RP(step_size=1e-3, steps=100_000)], ids=type)
def test_early_stopping_ends_a_fit(model):
    result = fit(
        model, data_for("binary"), callbacks=[EarlyStopping("val/loss", min_delta=9, patience=2)], max_epochs=9
    )
    assert result.model.trainer.current_epoch < 5


def test_the_validation_loss_is_the_cross_entropy():
    graph, hooks = data_for("multiclass"), Validations()
    result = quick_fit(GCN(), graph, callbacks=[hooks])
    rows, step = result.data.val.rows, result.metrics["best_step"]
    assert hooks.losses[step - 1] == pytest.approx(metrics.log_loss(graph.y[rows], result.scores[rows]), rel=1e-4)


def test_a_loaded_network_needs_no_data():
    result = quick_fit(GCN(hidden=5), data_for("multiclass"), save=True, precision="64-true")
    loaded = GCN.load_from_checkpoint(result.folder / "checkpoints/best.ckpt")
    assert loaded.hparams.hidden == 5
    graph = result.data.data
    torch.testing.assert_close(loaded.to_module()(graph.x, graph.edge_index).softmax(1), result.scores)


def test_a_callback_from_the_other_copy_of_lightning_is_named():
    foreign = type("EarlyStopping", (), {"__module__": "lightning.pytorch.callbacks"})()
    with pytest.raises(GdynError, match=r"lightning\.pytorch.*pytorch_lightning"):
        quick_fit(LP(), data_for("binary"), callbacks=[foreign])


def test_a_trainer_from_the_other_copy_of_lightning_is_named():
    with pytest.raises(GdynError, match=r"lightning\.pytorch.*pytorch_lightning"):
        exec("isinstance(model, int)", {"__name__": "lightning.pytorch.utilities.compile", "model": LP()})


def known(score):
    def mean(labels, scores):
        columns = zip(labels.T, scores.T, strict=True)
        return sum(score(y[y.isfinite()], f[y.isfinite()]) for y, f in columns) / labels.shape[1]

    return mean


@pytest.mark.parametrize(
    ("kind", "metric", "reference"),
    [
        (
            "multiclass",
            torchmetrics.F1Score("multiclass", num_classes=3, average="macro"),
            lambda y, f: metrics.f1_score(y, f.argmax(1), average="macro"),
        ),
        ("binary", classification.BinaryAveragePrecision(), lambda y, f: metrics.average_precision_score(y, f[:, 1])),
        ("binary", classification.BinaryRecall(0.4), lambda y, f: metrics.recall_score(y, f[:, 1] > 0.4)),
        ("multilabel", classification.MultilabelAUROC(2), known(metrics.roc_auc_score)),
        ("regression", torchmetrics.MeanAbsoluteError(), lambda y, f: (y - f)[y.isfinite().all(1)].abs().mean()),
    ],
)
def test_a_torchmetrics_metric_is_monitored_and_saved(kind, metric, reference):
    graph = data_for(kind)
    result = fit(RP(Gaussian(), steps=20), FromPyG(graph, metric=metric))
    for stage in ("val", "test"):
        view = getattr(result.data, stage)
        assert result.metrics[stage] == pytest.approx(float(reference(view.labels, result.scores[view.rows])), rel=1e-5)
    assert result.metrics["val"] == pytest.approx(
        (min if kind == "regression" else max)(result.model.history.curve.values())
    )
    assert evaluate(result.folder / "checkpoints/best.ckpt", graph).metrics == result.metrics


def test_tiny_signed_scores_and_a_label_with_one_class_are_ranked_rightly():
    labels = torch.stack([torch.arange(50) % 2, torch.zeros(50)], 1)
    scores = 1e-8 * (torch.randn(1, 50, 2) + labels)
    with warnings.catch_warnings(action="ignore"):
        theirs = TorchMetric.of(classification.MultilabelAUROC(2)).bind(labels)(scores)
    torch.testing.assert_close(theirs, RocAuc().bind(labels)(scores), rtol=1e-6, atol=0)


def test_several_metrics_are_given_in_yaml(gdyn, refusal):
    f1 = "{class_path: torchmetrics.F1Score, init_args: {task: multiclass, num_classes: 5, average: macro}}"
    given = "{class_path: torchmetrics.classification.MulticlassRecall, init_args: {num_classes: 5}}"
    command = "fit --model GCN --trainer.max_epochs 3 --data SBM --data.nodes 200"
    found = gdyn(f"{command} --data.metric '{f1}' --data.metrics '[{given}, Accuracy]'").metrics
    assert found["metric"] == "multiclass_f1_score"
    assert {"val/accuracy", "test/accuracy", "val/multiclass_recall", "test/multiclass_recall"} < set(found)
    assert json.loads(Path("runs/gcn-sbm-0/metrics.json").read_text()) == found
    assert gdyn("test --ckpt_path runs/gcn-sbm-0/checkpoints/best.ckpt").metrics == found
    assert "one number" in refusal(f"{command} --data.classes 2 --data.metric torchmetrics.classification.BinaryROC")


def trained(epochs, ckpt_path=None, **options):
    torch.manual_seed(0)
    model, data = GCN(lr=0.05, patience=3), FromPyG(data_for("multiclass"), batch_size=20)
    checkpoints = {"enable_checkpointing": "callbacks" in options}
    Trainer(max_epochs=epochs, logger=False, **checkpoints, **options).fit(model, data, ckpt_path=ckpt_path)
    return model


@pytest.mark.parametrize(
    "options",
    [{"limit_val_batches": 0}, {"val_check_interval": 2}, {"val_check_interval": 7, "check_val_every_n_epoch": None}],
)
def test_every_epoch_counts_wherever_lightning_validates(options):
    expected, model = trained(12), trained(12, **options)
    assert len(model.data.train_dataloader()) % 2
    assert model.history.curve == expected.history.curve
    assert_same_state(model, expected)


def test_patience_waits_for_an_epoch_that_is_validated():
    model = trained(30, check_val_every_n_epoch=5)
    assert model.held_step % 5 == model.progress.step % 5 == 0
    assert model.progress.step >= 10


@pytest.mark.parametrize("epoch", [1, 2])
def test_a_checkpoint_from_before_an_epochs_validation_holds_that_epoch(epoch):
    expected = trained(4)
    saver = ModelCheckpoint("saved", every_n_train_steps=len(expected.data.train_dataloader()))
    trained(epoch, callbacks=[saver])
    assert GCN.load_from_checkpoint(saver.best_model_path).held_step == epoch
    resumed = trained(4, saver.best_model_path, callbacks=[saver])
    assert resumed.progress == expected.progress
    assert_same_state(resumed, expected)


def test_the_learning_rate_finder_leaves_a_model_that_fits_as_a_new_one_does():
    model, data = GCN(), data_for("multiclass")
    tuner = Tuner(Trainer(logger=False, max_epochs=9))
    assert tuner.lr_find(model, datamodule=FromPyG(data), num_training=15, update_attr=False).results["loss"]
    assert torch.equal(quick_fit(model, data).scores, quick_fit(GCN(), data).scores)


@pytest.mark.parametrize("stage", ["validate", "test", "predict"])
def test_a_model_that_is_not_fitted_says_so(stage):
    with pytest.raises(GdynError, match="has not been fitted"):
        getattr(Trainer(logger=False), stage)(RP(), FromPyG(data_for("binary")))


def test_weights_that_are_loaded_by_hand_are_scored():
    data = FromPyG(data_for("binary"))
    one, other = (quick_fit(GCN(), data, 2, seed=seed, limit_test_batches=0) for seed in (0, 1))
    one.model.load_state_dict(other.model.state_dict())
    assert torch.equal(one.model.scores(data.everyone), other.scores)


@pytest.mark.parametrize("collected", [False, True])
def test_metrics_of_one_class_are_told_apart(collected):
    macro, micro, weighted = (
        classification.MulticlassF1Score(3, average=how) for how in ("macro", "micro", "weighted")
    )
    others = torchmetrics.MetricCollection({"a": micro, "b": weighted}) if collected else [micro, "MacroF1", weighted]
    result = quick_fit(LP(steps=1), FromPyG(data_for("multiclass"), metric=macro, metrics=others))
    truth, found = result.data.test.labels, result.predictions[result.data.test.rows]
    names = {"macro": "test", "micro": "test/multiclass_f1_score_2", "weighted": "test/multiclass_f1_score_3"}
    for average, name in names.items():
        assert result.metrics[name] == pytest.approx(metrics.f1_score(truth, found, average=average))


def test_an_estimator_takes_a_torchmetrics_metric():
    problem = sources.FromPyG(data_for("binary"), metric=classification.BinaryAUROC()).problem
    fitted = LabelPropagation().fit(problem)
    expected = metrics.roc_auc_score(problem.test.labels, fitted.scores(problem.test)[:, 1])
    assert fitted.score(problem.test) == pytest.approx(expected)


@pytest.mark.parametrize("metric", [classification.BinaryAUROC, torchmetrics.MeanSquaredError])
def test_a_metric_of_one_column_is_refused_for_many_classes(metric):
    with pytest.raises(GdynError, match="more classes"):
        quick_fit(LP(), FromPyG(data_for("multiclass"), metric=metric()))


def test_a_loaded_network_can_be_what_rp_starts_from():
    data = FromPyG(data_for("binary"))
    trained = quick_fit(GCN(), data, save=True)
    loaded = GCN.load_from_checkpoint(trained.folder / "checkpoints/best.ckpt")
    assert torch.equal(*(quick_fit(RP(steps=3, start=start), data).scores for start in (loaded, trained.model)))


@pytest.mark.parametrize("model", [GCN, RP])
def test_a_fitted_model_is_tested_by_the_metric_that_the_data_names(model):
    result = quick_fit(model(), data_for("binary"))
    (tested,) = Trainer(logger=False).test(result.model, result.data.with_settings(metric="Accuracy"), verbose=False)
    view = result.data.test
    assert tested == {
        "test/accuracy": pytest.approx(metrics.accuracy_score(view.labels, result.predictions[view.rows]))
    }


def test_a_resumed_fit_keeps_its_metric():
    data = FromPyG(data_for("binary"))
    last = fit(LP(steps=2), data).folder / "checkpoints/last.ckpt"
    with pytest.raises(GdynError, match="cannot change the metric"):
        fit(LP(steps=4), data.with_settings(metric="Accuracy"), ckpt_path=last)
    assert fit(LP(steps=4), data.with_settings(metric="RocAuc"), ckpt_path=last).model.progress.step == 4
