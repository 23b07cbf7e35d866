"""Fits each case on the given number of processes and saves the outcomes. Lightning runs it once for each process."""

import sys
from pathlib import Path

import torch
from pytorch_lightning.callbacks import LambdaCallback

from lightning_gdyn import (
    APPNP,
    GCN,
    GCNII,
    LP,
    MLP,
    PMLP,
    RP,
    SGC,
    Adjacency,
    AdjacencyPower,
    FromPyG,
    Gaussian,
    GdynError,
    GraphStrategy,
    JKNet,
    PersonalizedPageRank,
    Plugin,
    Stepwise,
    evaluate,
    fit,
)  # fmt: skip
from tests.reference import random_data

DIRECTED = Adjacency("row", direction="forward")
CASES = {
    "rp": (lambda: RP(AdjacencyPower(3), steps=40), {}),
    "rp stepwise": (lambda: RP(AdjacencyPower(2, DIRECTED), solver=Stepwise(), steps=15), {}),
    "rp by columns": (lambda: RP(AdjacencyPower(4), solver=Stepwise(), steps=15), {}),
    "rp binary": (lambda: RP(PersonalizedPageRank(hops=3), steps=15), {}),
    "rp inductive": (lambda: RP(AdjacencyPower(3), steps=15), {"inductive": True}),
    "rp gaussian": (lambda: RP(Gaussian(hops=1), steps=40), {}),
    "rp gaussian inductive": (lambda: RP(Gaussian(hops=1), steps=40), {"inductive": True}),
    "rp low rank": (lambda: RP(Gaussian(hops=1, rank=20), steps=40), {}),
    "lp": (lambda: LP(steps=8), {}),
    "lp by columns": (lambda: LP(steps=8, clip=True), {}),
    "lp inductive": (lambda: LP(steps=8), {"inductive": True}),
    "mlp": (lambda: MLP(**STEADY), {}),
    "gcn": (lambda: GCN(layers=3, residual=True, **STEADY), {}),
    "gcn directed": (lambda: GCN(adjacency=DIRECTED, **STEADY), {"features": "identity"}),
    "gcn batch norm": (lambda: GCN(norm="batch", bias=False, **STEADY), {"inductive": True}),
    "gcn binary batches": (lambda: GCN(**STEADY), {"batch_size": 10}),
    "sgc": (lambda: SGC(**STEADY), {}),
    "appnp": (lambda: APPNP(hops=3, **STEADY), {}),
    "gcnii": (lambda: GCNII(layers=2, **STEADY), {}),
    "jknet": (lambda: JKNet(**STEADY), {}),
    "pmlp": (lambda: PMLP(GCN(norm="standardize", bias=False, **STEADY).network), {}),
    "dropout": (lambda: GCN(hidden=8, input_dropout=0.2), {}),
}
STEADY = {"hidden": 8, "dropout": 0, "input_dropout": 0}


def graph(name, **options):
    """Its hubs come first, so the parts are uneven; and the last part has no training node."""
    data = random_data(nodes=121, classes=2 if "binary" in name else 4)
    hubs = torch.stack([torch.arange(90) % 3, torch.arange(90)])
    data.edge_index = torch.cat([data.edge_index, hubs], 1)
    data.train_mask[50:] = False
    return FromPyG(data, **options)


def run(name, devices):
    (model, options), losses = CASES[name], []
    watch = LambdaCallback(on_before_backward=lambda trainer, model, loss: losses.append(loss.item()))
    strategy = GraphStrategy("columns" if "columns" in name else "rows") if devices > 1 else "auto"
    epochs = -1 if name.startswith(("rp", "lp")) else 5
    trainer = {
        "devices": devices,
        "accelerator": "cpu",
        "strategy": strategy,
        "callbacks": [watch],
        "max_epochs": epochs,
    }
    result = fit(model(), graph(name, **options), default_root_dir=f"{devices}/{name}", **trainer)
    weights = result.model.state_dict()
    return {"metrics": result.metrics, "scores": result.scores, "losses": losses, "weights": weights}


def main(devices):
    outcomes = {name: run(name, devices) for name in CASES}
    (checkpoint,) = Path().glob("1/gcn/*/checkpoints/best.ckpt")
    outcomes["checkpoint of one"] = evaluate(checkpoint, graph("gcn"), devices=devices, accelerator="cpu").scores
    try:
        fit(
            Plugin("torch_geometric.nn.GAT", {"hidden_channels": 4, "num_layers": 1}),
            graph(""),
            devices=devices,
            accelerator="cpu",
        )
    except GdynError as error:
        outcomes["plugin"] = str(error)
    torch.save(outcomes, f"{devices}/rank-{torch.distributed.get_rank()}.pt")


if __name__ == "__main__":
    main(int(sys.argv[1]))
