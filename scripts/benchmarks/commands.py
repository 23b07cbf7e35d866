"""Whole commands from a cold start, imports included; and the Python call beside the command."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Case, Timing, clock, gdyn_fit, load
from benchmarks.propagation import ARXIV
from lightning_gdyn import GCN, RP, fit
from lightning_gdyn.runs.command import Command

CORA, TOLOKERS = "--data Planetoid --data.name Cora", "--data Heterophilous --data.name tolokers"
PYG_SCRIPT = """
import os, shutil, torch
from torch_geometric import datasets, nn, transforms as T
shutil.copytree(os.environ["GDYN_DATA"] + "/Cora", "Cora", copy_function=shutil.copyfile)
os.chmod("Cora", 0o755)
prepare = T.Compose([T.NormalizeFeatures(), T.GCNNorm(), T.ToSparseTensor(layout=torch.sparse_csr)])
data = datasets.Planetoid(".", "Cora", transform=prepare)[0]
model = nn.GCN(data.num_features, 64, 2, 7, dropout=0.5, normalize=False)
optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4, fused=True)
for _ in range(200):
    optimizer.zero_grad()
    outputs = model.train()(data.x, data.adj_t)
    torch.nn.functional.cross_entropy(outputs[data.train_mask], data.y[data.train_mask]).backward()
    optimizer.step()
    with torch.no_grad():
        (model.eval()(data.x, data.adj_t).argmax(1) == data.y)[data.val_mask].float().mean().item()
"""


def cold(*arguments: str, status: int = 0, prepare: str | None = None) -> Timing:
    """Python with these arguments, in a scratch folder where the command `prepare` has run."""
    with tempfile.TemporaryDirectory() as scratch:
        if prepare:
            command = Command("fit", prepare.split())
            fit(command.model, command.datamodule, default_root_dir=scratch).folder.rename(Path(scratch, "run"))
        start = clock("cpu")
        done = subprocess.run([sys.executable, *arguments], cwd=scratch, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return Timing(clock("cpu") - start)


def command_case(name: str, line: str, peer: str | None = None, **options: object) -> Case:
    def ours(device: str) -> Timing:
        return cold("-m", "lightning_gdyn", *line.split(), **options)

    return Case(f"cold-{name}", "command", ours, peer and (lambda device: cold("-c", peer)), repeats=1)


def interface_case(name: str, model: str, build: type, graph: str) -> Case:
    """Our Python call, with our command as its peer: they should be level."""

    def timing(metrics: dict) -> Timing:
        return Timing(metrics["seconds"], metrics["val"])

    def python(device: str) -> Timing:
        with tempfile.TemporaryDirectory() as scratch:
            return timing(fit(build(), load(graph), default_root_dir=scratch, accelerator=device).metrics)

    return Case(
        f"python-{name}",
        "fit; the same by command",
        python,
        lambda d: timing(gdyn_fit(f"{model} {graph}", d)),
        repeats=1,
    )


CHECKPOINT = "--ckpt_path run/checkpoints/best.ckpt"
CASES = [
    Case("cold-import-lightning", "import", lambda device: cold("-c", "import pytorch_lightning.cli"), repeats=2),
    command_case("help", "--help"),
    command_case("mistyped", "fitt", status=2),
    command_case("fit-gcn-cora", f"fit --model GCN --model.patience null --trainer.max_epochs 200 {CORA}", PYG_SCRIPT),
    command_case(
        "fit-rp-arxiv", f"fit --model RP --model.kernel.hops 7 --model.step_size 0.5 --model.steps 60 {ARXIV}"
    ),
    command_case("predict-rp-arxiv", f"predict {CHECKPOINT}", prepare=f"--model RP --model.steps 5 {ARXIV}"),
    command_case("explain-rp-arxiv", f"explain {CHECKPOINT} --node 42", prepare=f"--model RP --model.steps 5 {ARXIV}"),
    command_case("diagnose-cora", f"diagnose {CORA}"),
    command_case("diagnose-arxiv", f"diagnose {ARXIV}"),
    interface_case("rp-tolokers", "--model RP", RP, TOLOKERS),
    interface_case("gcn-cora", "--model GCN", GCN, CORA),
]
