"""Bad commands and configs get one line that names the cause."""

from pathlib import Path

import pytest

RP, GCN = (f"fit --data SBM --data.nodes 100 --model {model}" for model in ("RP", "GCN --trainer.max_epochs 3"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit --model RP", "required: data"),
        ("fit --model rp", "--model: No class is named rp. Give an import path, or one of: APPNP,"),
        ("fit --model.steps 3 --model RP", "--model: Name a class before its options"),
        ("fit --model RP --data Planetoid", "--data: the following arguments are required: name"),
        ("fit --model RP --data OGB --data.name arxiv", "no data set named 'arxiv'. Choose one of: ogbn-arxiv,"),
        ("fit --config absent.yaml", "does not exist"),
        ("test", "needs --ckpt_path"),
        ("predict --data.split 1", "needs --ckpt_path"),
        ("test --ckpt_path absent.ckpt", "no checkpoint at absent.ckpt"),
        (f"{RP} --model.hops 3", "--model: Option 'hops' is not accepted. See gdyn fit --model.help NAME."),
        (f"{RP} --model.kernel Gausian", "--model.kernel: No class is named Gausian"),
        (f"{RP} --model.kernel.hops x", "--model.kernel.hops: Expected type: int"),
        (f"{RP} --model.kernel.hops -1", "error: hops cannot be negative, and is -1."),
        (f"{RP} --model.kernel.adjacency.laziness 2", "error: laziness must lie between 0 and 1"),
        (f"{RP} --data.train_fraction 0", "no labelled training nodes"),
        (f"{RP} --optimizer SGD", "RP has no weights"),
        (f"{RP} --seed_everything -1", "--seed_everything must lie between"),
        (f"{RP} --trainer.precision 16-true", "precision must be"),
        (f"{RP} --trainer.accelerator foo", "not on foo"),
        (f"{RP} --trainer.strategy fsdp", "drop --trainer.strategy"),
        (f"{RP} --trainer.num_nodes 0", "num_nodes"),
        (f"{RP} --data.nodes {10**13}", "memory"),
        (f"{RP} --trainer.devices 0", "devices"),
        (f"{RP} --trainer.max_epochs -5", "max_epochs"),
        (f"{RP} --trainer.max_epochs 0", "max_epochs"),
        (f"{GCN} --optimizer SGD --optimizer.lr -1", "Invalid learning rate"),
        (f"{GCN} --lr_scheduler pytorch_lightning.cli.ReduceLROnPlateau --lr_scheduler.monitor acc", "val/accuracy"),
        (f"{GCN} --model MLP --model.norm batch --data.batch_size 1", "two nodes"),
        (f"{GCN} --model.dropout 1", "Dropout rates"),
        (f"{GCN} --data.metric RMSE", "RMSE scores quantities"),
        (f"{GCN} --lr_scheduler StepLR", "required: step_size"),
        (f"{GCN} --trainer.callbacks+=EarlyStopping", "required: monitor"),
    ],
)
def test_a_bad_command(refusal, command, message):
    error = refusal(command)
    assert message in error
    assert "Namespace" not in error
    assert error.count("help") <= 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "must be a YAML mapping"),
        (b"model:\n\tclass_path: RP\n", "line 2"),
        (b"model: {class_path: GCN, hidden: 16}\ndata: SBM\n", "under `init_args`"),
        (b"model: {class_path: , init_args: {hidden: 16}}\ndata: SBM\n", "Name a class"),
        (b"model: RP\ndata: SBM\ntrianer: {max_epochs: 3}\n", "trianer"),
        ("model: RP\ndata: SBM\n".encode("utf-16"), "bad.yaml is not utf-8 text"),
    ],
)
def test_a_bad_config(refusal, content, message):
    Path("bad.yaml").write_bytes(content)
    assert message in refusal("fit --config bad.yaml")


def test_a_refused_fit_leaves_no_run_folder(refusal):
    refusal(f"{RP} --data.train_fraction 1")
    assert not list(Path().glob("runs/*"))


def test_a_run_folder_that_cannot_be_made(refusal):
    Path("taken").touch()
    assert "Cannot write under taken/runs (Not a directory)" in refusal(f"{RP} --trainer.default_root_dir taken/runs")


def test_predictions_never_replace_the_checkpoint(gdyn, refusal):
    gdyn(RP)
    path = "runs/rp-sbm-0/checkpoints/best.ckpt"
    assert "is an input" in refusal(f"predict --ckpt_path {path} --out {path}")
