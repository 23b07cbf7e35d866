"""What a checkpoint holds, and what it refuses."""

from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer

from lightning_gdyn import GCN, LP, OGB, RP, SBM, GdynError, evaluate
from tests.cases import assert_same_state, quick_fit
from tests.reference import random_data
from tests.sources.ogb_files import write_ogb


def checkpoint(model, data=None, name="best"):
    return quick_fit(model, data or SBM(nodes=200), save=True).folder / f"checkpoints/{name}.ckpt"


def edit(path, change):
    content = torch.load(path, weights_only=True)
    change(content["gdyn"])
    torch.save(content, path)


@pytest.mark.parametrize("model", [lambda: RP(steps=5), lambda: LP(steps=5), GCN])
def test_checkpoints_are_plain_versioned_and_hold_no_copy_of_the_graph(model):
    few, many = (checkpoint(model(), SBM(nodes=500, degree=degree)) for degree in (2, 100))
    for name in ("best", "last"):
        assert torch.load(many.with_stem(name), weights_only=True)["gdyn"]["format"] == 3
        assert many.with_stem(name).stat().st_size < few.with_stem(name).stat().st_size + 30_000


def test_paths_and_numpy_numbers_among_the_settings_load_from_any_folder(monkeypatch):
    write_ogb("sets/ogbn_products", "products")
    data = OGB("ogbn-products", root=Path("sets"), split=np.int64(0))
    path = checkpoint(LP(np.float32(0.5), steps=np.int64(2), keep="last"), data).absolute()
    monkeypatch.chdir("runs")
    assert evaluate(path).metrics["best_step"] == 2


@pytest.mark.parametrize("model", [RP, LP])
def test_rp_and_lp_refuse_another_graph_or_split(refusal, model):
    command = f"test --ckpt_path {checkpoint(model())}"
    assert "another graph" in refusal(f"{command} --data.seed 1")
    for flag in ("split 1", "inductive true", "perturbation.drop_labels 0.5"):
        assert "another split, or with other training labels or edges" in refusal(f"{command} --data.{flag}")


@pytest.mark.parametrize("model", [RP, LP, GCN])
def test_flags_win_over_a_checkpoint(gdyn, model):
    command = f"test --ckpt_path {checkpoint(model())}"
    emptied = gdyn(f"{command} --data.perturbation.drop_edges 1 --data.perturbation.apply_to inference").metrics
    plain = gdyn(command).metrics
    assert emptied["val"] == plain["val"]
    assert emptied["test"] < plain["test"]


def test_another_metric_can_be_asked_for(gdyn):
    command = f"test --ckpt_path {checkpoint(LP(), SBM(nodes=200, classes=2))}"
    assert gdyn(command).metrics["metric"] == "roc_auc"
    assert gdyn(f"{command} --data.metric Accuracy").metrics["metric"] == "accuracy"


@pytest.mark.parametrize("flags", ["", "--data.perturbation.drop_edges 0.5", "--data.homophily 0.5"])
def test_a_network_refuses_test_nodes_that_it_trained_on(refusal, flags):
    error = refusal(f"test --ckpt_path {checkpoint(GCN())} --data.split 1 {flags}")
    assert "of this split's test nodes" in error


def test_a_network_refuses_other_widths(refusal):
    command = f"test --ckpt_path {checkpoint(GCN())}"
    assert "weights do not fit" in refusal(f"{command} --model.hidden 8")
    assert "same features and classes" in refusal(f"{command} --data.classes 4")


@pytest.mark.parametrize(("saved", "asked"), [(RP, "GCN"), (RP, "LP"), (LP, "RP"), (GCN, "RP")])
def test_another_family_of_model_is_refused(refusal, saved, asked):
    assert saved.__name__ in refusal(f"test --ckpt_path {checkpoint(saved())} --model {asked}")


def test_a_graph_given_in_python_is_asked_for(refusal):
    path = checkpoint(RP(), random_data())
    assert "class Data, which a config cannot hold" in refusal(f"test --ckpt_path {path}")
    with pytest.raises(GdynError, match="`data`"):
        evaluate(path)


class Canary:
    def __init__(self, *args, **kwargs):
        Path("built").touch()


CANARY = {"class_path": f"{__name__}.Canary"}


def test_a_damaged_foreign_or_newer_file_is_refused(refusal):
    path = checkpoint(LP())
    edit(path, lambda header: header.update(format=4))
    assert "format 4, and this release reads formats up to 3" in refusal(f"test --ckpt_path {path}")
    path.write_bytes(path.read_bytes()[:500])
    assert "damaged" in refusal(f"test --ckpt_path {path}")
    for content in ({"state_dict": {}}, {"gdyn": {"format": 1, "config": Canary()}}):
        torch.save(content, path)
        assert "not a gdyn checkpoint" in refusal(f"test --ckpt_path {path}")


@pytest.mark.parametrize(
    "change",
    [
        lambda config: config.update(model=CANARY),
        lambda config: config.update(data=CANARY),
        lambda config: config["model"]["init_args"].update(loss=CANARY),
        lambda config: config.update(optimizer=CANARY),
        lambda config: config.update(optimizer=CANARY["class_path"]),
        lambda config: config["trainer"].update(callbacks=[CANARY]),
    ],
)
def test_a_class_of_the_wrong_kind_is_not_built(refusal, change):
    path = checkpoint(GCN(), name="last")
    edit(path, lambda header: change(header["config"]))
    assert "so it is not built" in refusal(f"fit --ckpt_path {path} --trainer.max_epochs 9")
    assert not Path("built").exists()


def test_python_builds_no_class_of_the_wrong_kind_either():
    path = checkpoint(LP())
    edit(path, lambda header: header.update(task=CANARY))
    with pytest.raises(GdynError, match="is not a Task"):
        evaluate(path)
    assert not Path("built").exists()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [RP, GCN])
def test_a_users_own_trainer_validates_in_inference_mode_and_training_still_works(model):
    trainer = Trainer(devices=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    data, fitted = SBM(nodes=200), quick_fit(model(), SBM(nodes=200), save=True)
    path = fitted.folder / "checkpoints/best.ckpt"
    (logged,) = trainer.validate(model(), datamodule=data, ckpt_path=path, verbose=False)
    assert logged["val/accuracy"] == pytest.approx(fitted.metrics["val"])
    assert_same_state(quick_fit(model(), data).model, fitted.model)
