"""Each of Lightning's own callbacks does its job, or is refused in one line."""

import pytest
import torch
from pytorch_lightning import Callback, Trainer, callbacks
from pytorch_lightning.callbacks import spike
from torch.nn.utils import prune

from lightning_gdyn import GCN, RP, FromPyG, GdynError, evaluate, fit
from tests.cases import MODELS, assert_same_state, data_for, quick_fit

NETWORKS = {
    "plain": GCN,
    "batch": lambda: GCN(norm="batch", root_weight=True),
    "standardize": lambda: GCN(norm="standardize"),
    "plugin": MODELS["Plugin"],
}


class Weights(Callback):
    """The parameters at the start of each epoch, and after each batch."""

    def __init__(self):
        self.started, self.stepped = [], []

    def on_train_epoch_start(self, trainer, model):
        self.started.append(flat(model))

    def on_train_batch_end(self, trainer, model, *_):
        self.stepped.append(flat(model))


def flat(model):
    return torch.cat([weight.detach().flatten() for weight in model.parameters()])


@pytest.fixture(scope="module")
def data():
    return FromPyG(data_for("multiclass"))


def fitted(model, data, *given, epochs=8):
    """A fit whose checkpoint holds what the model does."""
    result = quick_fit(model, data, epochs, callbacks=list(given), save=True)
    loaded = evaluate(result.folder, data)
    assert torch.equal(loaded.scores, result.scores)
    assert loaded.metrics == result.metrics
    return result


@pytest.mark.parametrize("name", ["batch", "plugin"])
def test_weight_averaging_ends_with_the_mean_of_the_steps(name, data):
    seen = Weights()
    model = fitted(NETWORKS[name](), data, seen, callbacks.WeightAveraging()).model
    torch.testing.assert_close(flat(model), torch.stack(seen.stepped).mean(0))


def test_a_moving_average_leaves_the_order_of_a_plugins_outputs_alone():
    data = FromPyG(data_for("multiclass"))
    data.data.y = torch.arange(120) % 12
    plain = quick_fit(NETWORKS["plugin"](), data, 1).model.network.output_columns
    averaged = quick_fit(NETWORKS["plugin"](), data, callbacks=[callbacks.EMAWeightAveraging(decay=0.9)])
    assert torch.equal(averaged.model.network.output_columns, plain)


def test_weight_averaging_resumes(data):
    def run(epochs, **options):
        averaging = callbacks.WeightAveraging()
        return fit(
            GCN(), data, max_epochs=epochs, save=False, callbacks=[averaging, *options.pop("more", [])], **options
        )

    whole = run(6, more=[callbacks.ModelCheckpoint(".", "{epoch}", save_top_k=-1, save_on_train_epoch_end=True)])
    assert_same_state(run(6, ckpt_path="epoch=2.ckpt").model, whole.model)


@pytest.mark.parametrize("name", NETWORKS)
def test_stochastic_weight_averaging_outlasts_patience_and_ends_with_its_mean(name, data):
    seen, averaging = Weights(), callbacks.StochasticWeightAveraging(0.05, swa_epoch_start=7)
    model = fitted(NETWORKS[name]().with_settings(patience=1), data, seen, averaging, epochs=10).model
    torch.testing.assert_close(flat(model), torch.stack(seen.started[6:10]).mean(0))


@pytest.mark.parametrize("permanent", [True, False])
@pytest.mark.parametrize("name", ["plain", "batch", "plugin"])
def test_pruning_leaves_its_share_of_zeros(name, permanent, data):
    def amount(epoch):
        return 0.5 * (epoch in (2, 6))

    pruning = callbacks.ModelPruning(
        "l1_unstructured", None, ["weight"], amount=amount, make_pruning_permanent=permanent
    )
    model = fitted(NETWORKS[name](), data, pruning).model
    weights = torch.cat([value.flatten() for key, value in model.state_dict().items() if key.endswith(".weight")])
    assert (weights == 0).float().mean() == pytest.approx(0.75, abs=0.01)
    assert prune.is_pruned(model) != permanent
    torch.testing.assert_close(
        model.to_module()(data.data.x, data.data.edge_index).softmax(1), model.scores(data.everyone)
    )


def test_a_callback_that_changes_nothing_keeps_the_best_step(data):
    watched, alone = (quick_fit(GCN(lr=0.3), data, 30, callbacks=given) for given in ([Weights()], []))
    assert watched.metrics["best_step"] == alone.metrics["best_step"] < 30


class FreezeFirst(callbacks.BaseFinetuning):
    def freeze_before_training(self, model):
        self.freeze(model.network.linears[0])

    def finetune_function(self, *_): ...


def test_a_frozen_layer_stays_as_it_was_drawn(data):
    seen = Weights()
    first = quick_fit(GCN(), data, callbacks=[FreezeFirst(), seen]).model.network.linears[0].weight.flatten()
    assert torch.equal(first, seen.started[0][: len(first)])


OTHERS = {
    "DeviceStatsMonitor": {"cpu_stats": True},
    "GradientAccumulationScheduler": {"scheduling": {1: 2}},
    "LearningRateFinder": {"num_training_steps": 20},
    "BatchSizeFinder": {"max_trials": 2, "steps_per_trial": 1},
    "ModelSummary": {},
    "OnExceptionCheckpoint": {"dirpath": "."},
    "RichModelSummary": {},
    "RichProgressBar": {},
    "SpikeDetection": {},
    "ThroughputMonitor": {"batch_size_fn": len},
    "Timer": {"duration": "00:01:00:00"},
    "TQDMProgressBar": {},
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "model"), [(name, model) for name in OTHERS for model in (GCN, RP) if model is GCN or "Finder" not in name]
)
def test_the_others_run(name, model, data):
    if name.startswith("Rich"):
        pytest.importorskip("rich")
    given = getattr(spike if name == "SpikeDetection" else callbacks, name)(**OTHERS[name])
    assert fit(model(), data.with_settings(batch_size=50), max_epochs=3, callbacks=[given]).metrics["test"] > 0.4


def test_a_prediction_writer_gets_every_nodes_scores(data):
    class Writer(callbacks.BasePredictionWriter):
        def write_on_epoch_end(self, trainer, model, predictions, indices):
            (self.scores,) = predictions

    result, writer = quick_fit(GCN(), data, 2), Writer("epoch")
    Trainer(callbacks=[writer], logger=False, accelerator="cpu").predict(result.model, data)
    assert torch.equal(writer.scores, result.scores)


def test_a_model_without_weights_says_so(data):
    with pytest.raises(GdynError, match="RP has no weights; drop the WeightAveraging"):
        quick_fit(RP(), data, callbacks=[callbacks.WeightAveraging()])
