"""Fits each case on the given devices and nodes, and saves the outcomes. It runs once in each process."""

import contextlib
import io
import os
import signal
import sys
from pathlib import Path

import torch
from pytorch_lightning.callbacks import LambdaCallback, LearningRateMonitor, ModelCheckpoint
from pytorch_lightning.utilities.exceptions import SIGTERMException

from lightning_gdyn import (
    APPNP,
    GCN,
    GCNII,
    LP,
    MLP,
    PMLP,
    RP,
    SAGE,
    SGC,
    Adjacency,
    AdjacencyPower,
    Blend,
    FromPyG,
    Gaussian,
    GdynError,
    GraphStrategy,
    JKNet,
    Lanczos,
    NTKTracker,
    PersonalizedPageRank,
    Plugin,
    Stepwise,
    TrainedModel,
    cli,
    evaluate,
    fit,
    kernels,
    networks,
)  # fmt: skip
from lightning_gdyn.graph.operators import Chain
from lightning_gdyn.kernels import infinite
from tests.cases import KINDS, data_for
from tests.cases import SAGE as SAGE_PLUGIN
from tests.reference import random_data


class WithSpareWeight(networks.GCN):
    def build(self, inputs, outputs):
        super().build(inputs, outputs)
        self.spare = torch.nn.Parameter(torch.ones(1))


class RoundsByRank(Gaussian):
    def bind(self, rows, columns):
        ones = torch.ones(len(rows), dtype=rows.graph.placement.dtype)
        rounding = kernels.Dense((ones + 1e-7 * rows.graph.placement.group.rank).diag())
        return Chain([super().bind(rows, columns), rounding])


def rp(kernel):
    return lambda: RP(kernel, solver=Stepwise(), steps=4)


DIRECTED = Adjacency("row", direction="forward")
# Words in a case's name choose its graph and its Trainer's options.
CASES = {
    "rp": (lambda: RP(AdjacencyPower(3), steps=40), {}),
    "rp stepwise": (lambda: RP(AdjacencyPower(2, DIRECTED), solver=Stepwise(), steps=15), {}),
    "rp by columns": (lambda: RP(AdjacencyPower(4), solver=Stepwise(), steps=15), {}),
    "rp binary": (lambda: RP(PersonalizedPageRank(hops=3), steps=15), {}),
    "rp inductive": (lambda: RP(AdjacencyPower(3), steps=15), {"inductive": True}),
    "rp gaussian": (lambda: RP(Gaussian(hops=1), steps=40), {}),
    "rp gaussian inductive": (lambda: RP(Gaussian(hops=1), steps=40), {"inductive": True}),
    "rp low rank": (lambda: RP(Gaussian(hops=1, rank=20), steps=40), {}),
    "rp multilabel by columns": (rp(kernels.Sum([kernels.Directed(1), kernels.Cosine()])), {}),
    "rp regression": (rp(kernels.Product([AdjacencyPower(1), Gaussian(hops=0, features=kernels.Neighborhoods())])), {}),
    "rp rounding": (lambda: RP(RoundsByRank(hops=1), solver=Lanczos(), steps=40), {}),
    "rp smoothed": (rp(kernels.Sigmoid(hops=0, features=kernels.Smoothed(4, hops=2))), {}),
    "rp infinite": (rp(kernels.Sum([infinite.InfinitePMLP(), infinite.TwoLayerGNTK()])), {}),
    "rp float64 terminated": (lambda: RP(AdjacencyPower(2), 0.1, Lanczos(), steps=40, keep="last"), {}),
    "lp": (lambda: LP(steps=8), {}),
    "lp by columns": (lambda: LP(steps=8, clip=True), {}),
    "lp inductive": (lambda: LP(steps=8), {"inductive": True}),
    "lp regression star": (lambda: LP(steps=3), {}),
    "blend": (lambda: Blend(["RP", "LP", "Trees"], [GCN(hidden=8, patience=1)]), {}),
    "mlp": (lambda: MLP(**STEADY), {}),
    "gcn": (lambda: GCN(layers=3, residual=True, **STEADY), {}),
    "gcn directed": (lambda: GCN(adjacency=DIRECTED, **STEADY), {"features": "identity"}),
    "gcn batch norm": (lambda: GCN(norm="batch", bias=False, **STEADY), {"inductive": True}),
    "gcn binary batches": (lambda: GCN(**STEADY), {"batch_size": 10}),
    "gcn multilabel watched": (lambda: GCN(**STEADY), {}),
    "gcn regression float64 terminated": (lambda: TrainedModel(WithSpareWeight(**STEADY)), {}),
    "sage": (lambda: SAGE(**STEADY), {"features": "identity"}),
    "sage with linear ends": (lambda: SAGE(linear_input=True, linear_head=True, residual=True, **STEADY), {}),
    "sgc": (lambda: SGC(**STEADY), {}),
    "appnp": (lambda: APPNP(hops=3, **STEADY), {}),
    "gcnii": (lambda: GCNII(layers=2, **STEADY), {}),
    "jknet": (lambda: JKNet(**STEADY), {}),
    "pmlp": (lambda: PMLP(GCN(norm="standardize", bias=False, **STEADY).network), {}),
    "pmlp star": (lambda: PMLP(GCN(**STEADY).network), {"batch_size": 1}),
    "dropout": (lambda: GCN(hidden=8, input_dropout=0.2), {}),
    "bfloat16": (lambda: JKNet(norm="batch", bias=False, **STEADY), {}),
}
STEADY = {"hidden": 8, "dropout": 0, "input_dropout": 0}
# Three processes repeat only the cases in which their number matters.
ON_THREE = [
    "rp",
    "rp by columns",
    "rp gaussian",
    "lp regression star",
    "gcn",
    "gcn binary batches",
    "pmlp star",
    "blend",
]
PRECISIONS = {"float64": "64-true", "bfloat16": "bf16-mixed"}


def graph(name, **options):
    """Its hubs come first, so the parts are uneven; and the last part has no training node."""
    if kind := next((kind for kind in KINDS[2:] if kind in name), None):
        data = data_for(kind, nodes=121)
    else:
        data = random_data(nodes=121, classes=2 if "binary" in name else 4)
    hubs = torch.stack([torch.arange(90) % 3, torch.arange(90)])
    data.edge_index = torch.cat([data.edge_index, hubs], 1)
    data.train_mask[50:] = False
    if "star" in name:  # One node has half of the edges' ends, and a batch has fewer nodes than there are processes.
        data.edge_index = torch.stack([torch.full([121], 60), torch.arange(121)])
        data.train_mask &= data.train_mask.cumsum(0) <= 3
    return FromPyG(data, **options)


def terminate(trainer, *_):
    if trainer.current_epoch == 1 and trainer.global_rank == trainer.world_size - 1:
        os.kill(os.getpid(), signal.SIGTERM)


def run(name, devices, nodes=1):
    (model, options), losses, size = CASES[name], [], devices * nodes
    root, tracker = Path(f"{size}/{name}"), NTKTracker(2, heat_map_nodes=8, snapshots=True)
    callbacks = [LambdaCallback(on_before_backward=lambda trainer, model, loss: losses.append(loss.item()))]
    if "watched" in name:
        callbacks += [tracker, LearningRateMonitor(), ModelCheckpoint(f"{size}/own checkpoints")]

    def go(*more, **resuming):
        return fit(
            model(),
            graph(name, **options),
            default_root_dir=root,
            accelerator="cpu",
            devices=devices,
            num_nodes=nodes,
            strategy=GraphStrategy("columns" if "columns" in name else "rows")
            if size > 1 and name != "blend"
            else "auto",
            precision=next((PRECISIONS[word] for word in name.split() if word in PRECISIONS), None),
            callbacks=[*callbacks, *more],
            max_epochs=-1 if name.startswith(("rp", "lp")) else 5,
            **resuming,
        )

    if "terminated" in name and size > 1:
        with contextlib.suppress(SIGTERMException):
            go(LambdaCallback(on_train_batch_start=terminate))
            raise AssertionError("The signal was ignored.")
        result = go(ckpt_path=next(root.glob("*/checkpoints/last.ckpt")))
    else:
        result = go()
    outcome = {"metrics": result.metrics, "scores": result.scores, "losses": losses, "ntk": tracker.history}
    weights = result.model.state_dict()
    return outcome | {"weights": weights["stack"] if name == "blend" else weights}


SAMPLED = {
    "plugin": lambda: Plugin(**SAGE_PLUGIN),
    "gcn": lambda: GCN(hidden=8),
    "batch norm": lambda: GCN(hidden=8, norm="batch"),
}


def run_sampled(name, devices, nodes=1, **options):
    """The 12 training nodes make six batches, which two or three processes share evenly."""
    data = graph("", batch_size=2, neighbors=[3, 2])
    data.data.train_mask &= data.data.train_mask.cumsum(0) <= 12
    assert len(data.train) == 12
    where = {"accelerator": "cpu", "devices": devices, "num_nodes": nodes, "precision": "64-true"}
    result = fit(SAMPLED[name](), data, default_root_dir=f"{devices * nodes}/sampled", max_epochs=3, **where | options)
    return {"scores": result.scores, "weights": result.model.state_dict(), "folder": str(result.folder)}


def commands(devices, nodes=1):
    """What `gdyn test` prints for the run in runs/; `gdyn predict` writes a file beside the cases' folders."""
    flags = ["--ckpt_path", "runs/rp-sbm-0/checkpoints/best.ckpt", "--trainer.accelerator=cpu"]
    flags += [f"--trainer.devices={devices}", f"--trainer.num_nodes={nodes}"]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert cli.main(["test", *flags]) == 0
        assert cli.main(["predict", *flags, "--out", f"{devices * nodes}/predictions.csv"]) == 0
    return printed.getvalue()


def main(devices, nodes):
    names = ON_THREE if devices * nodes == 3 else CASES
    outcomes = {name: run(name, devices, nodes) for name in names} | {"printed": commands(devices, nodes)}
    for name in SAMPLED:
        strategy = GraphStrategy() if name == "gcn" else "auto"
        outcomes[f"sampled {name}"] = run_sampled(name, devices, nodes, strategy=strategy)
    where = {"devices": devices, "num_nodes": nodes, "accelerator": "cpu"}
    (checkpoint,) = Path().glob("1/gcn/*/checkpoints/best.ckpt")
    outcomes["checkpoint of one"] = evaluate(checkpoint, graph("gcn"), **where).scores
    try:
        fit(Plugin("torch_geometric.nn.GAT", {"hidden_channels": 4, "num_layers": 1}), graph(""), **where)
    except GdynError as error:
        outcomes["plugin"] = str(error)
    torch.save(outcomes, f"{devices * nodes}/rank-{torch.distributed.get_rank()}.pt")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
