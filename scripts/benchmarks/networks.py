"""An epoch with validation, against a plain PyG loop of the same network with a prepared CSR matrix."""

import dataclasses
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch_geometric import nn as pyg

from benchmarks.harness import Case, Timing, clock, csr, gdyn_fit, load, peak_bytes
from lightning_gdyn import OGB, Source, SparseMatrix, View, networks


class ArxivWithFeatures(OGB):
    """ogbn-arxiv's graph with 128 generated features."""

    def read(self) -> Source:
        source = super().read()
        shape = (source.edges.num_nodes, 128)
        return dataclasses.replace(source, features=lambda: np.random.default_rng(0).standard_normal(shape, np.float32))


GRAPHS = {
    "cora": ("--data Planetoid --data.name Cora", 64, 2, 200),
    "pubmed": ("--data Planetoid --data.name PubMed", 64, 2, 200),
    "physics": ("--data Coauthor --data.name Physics", 64, 2, 50),
    "actor": ("--data Actor", 64, 2, 100),
    "computers": ("--data Amazon --data.name Computers", 64, 2, 40),
    "tolokers": ("--data Heterophilous --data.name tolokers", 64, 2, 60),
    "minesweeper": ("--data Heterophilous --data.name minesweeper", 64, 2, 150),
    "arxiv": ("--data benchmarks.networks.ArxivWithFeatures --data.name ogbn-arxiv", 256, 3, 10),
}
PEER_SECONDS = 2
# The network of configs/best/minesweeper_network.yaml.
DEEP = {"layers": 12, "hidden": 32, "root_weight": True, "linear_head": True, "norm": "batch", "dropout": 0.1}


class RootedConv(nn.Module):
    """A convolution beside a linear layer on the node's own state, as Luo et al. (2024) write it."""

    def __init__(self, convolution: pyg.GCNConv, root: torch.Tensor) -> None:
        super().__init__()
        self.convolution, self.root = convolution, nn.Parameter(root.data.T.contiguous())

    def forward(self, x: torch.Tensor, adjacency: torch.Tensor) -> torch.Tensor:
        return self.convolution(x, adjacency) + functional.linear(x, self.root)


def peer_layer(ours: networks.Network, index: int) -> nn.Module:
    linear, kind = ours.linears[index], type(ours).__name__
    if kind == "GCNII" and linear.bias is None:
        layer = pyg.GCN2Conv(ours.hidden, ours.teleport, ours.theta, index, normalize=False)
        layer.weight1.data = linear.weight.data.clone()
        return layer
    if kind == "SAGE":
        layer = pyg.SAGEConv(*linear.weight.shape, aggr="sum")  # The matrix holds the mean's weights.
        inner, layer.lin_r.weight.data = layer.lin_l, linear.root.data.T.contiguous()
    else:
        convolves = kind in ("GCN", "JKNet") and index < ours.layers
        layer = inner = (
            pyg.GCNConv(*linear.weight.shape, normalize=False) if convolves else nn.Linear(*linear.weight.shape)
        )
    getattr(inner, "lin", inner).weight.data = linear.weight.data.T.contiguous()
    inner.bias.data = linear.bias.data.clone()
    return RootedConv(layer, linear.root) if kind == "GCN" and linear.root is not None else layer


class PeerNetwork(nn.Module):
    """One of our networks in PyG's layers, with its weights."""

    def __init__(self, ours: networks.Network) -> None:
        super().__init__()
        self.kind, self.dropout = type(ours).__name__, ours.dropout
        self.layers = nn.ModuleList(peer_layer(ours, index) for index in range(len(ours.linears)))
        self.norms = nn.ModuleList(nn.BatchNorm1d(ours.hidden) for _ in ours.norms)
        self.last = pyg.APPNP(ours.hops, ours.teleport, normalize=False) if self.kind == "APPNP" else None

    def forward(self, x: torch.Tensor, adjacency: torch.Tensor) -> torch.Tensor:
        kept = []
        for index, layer in enumerate(self.layers):
            if isinstance(layer, pyg.GCN2Conv):
                x = layer(x, kept[0], adjacency)
            elif isinstance(layer, nn.Linear):
                x = layer(torch.cat(kept, 1) if self.kind == "JKNet" else x)
            else:
                x = layer(x, adjacency)
            if layer is not self.layers[-1]:
                x = functional.dropout((self.norms[index](x) if self.norms else x).relu(), self.dropout, self.training)
                kept += [x] if self.kind in ("GCNII", "JKNet") else []
        return self.last(x, adjacency) if self.last else x


def network_case(model: str, name: str, peer_model: str | None = None, **settings: Any) -> Case:
    """With `settings` it is a deep network, whose epochs are longer."""
    graph, hidden, layers, epochs = GRAPHS[name]
    title, epochs = ("deep-" + model, 100) if settings else (model, 200 if model == "SGC" else epochs)
    settings = {"hidden": hidden, "layers": {"SGC": 1, "GCNII": 8}.get(model, layers), "input_dropout": 0} | settings

    def build(data) -> networks.Network:
        torch.manual_seed(0)
        network = getattr(networks, peer_model or model)(**settings)
        return network.fresh(data.graph.host_features().shape[1], data.task.width).eval()

    def ours(device: str) -> Timing:
        key = "--model.backbone" if model == "PMLP" else "--model"
        options = " ".join(f"{key}.{setting} {value}" for setting, value in settings.items()) + " --model.patience null"
        metrics = gdyn_fit(f"--model {model} {options} --trainer.max_epochs {epochs} {graph}", device)
        peak = peak_bytes()
        # Dropout draws differ between the sides, so they are compared on the outputs of the same weights.
        data = load(graph)
        with torch.no_grad():
            outputs = build(data).outputs(View(data.graph, data.nodes.val[:50]))
        return Timing(metrics["seconds"] / epochs, outputs.numpy(), peak)

    def peer(device: str) -> Timing:
        data = load(graph)
        adjacency, x = csr(data, device, **build(data).adjacency.init_args), data.graph.features()
        x = (x.csr.to_dense() if isinstance(x, SparseMatrix) else x).to(device)
        for _ in range(2 if model == "SGC" else 0):  # As `SGConv(cached=True)` does.
            x = adjacency @ x
        labels = torch.from_numpy(data.labels).to(device)
        train, val, _ = (torch.from_numpy(part).to(device) for part in data.nodes)
        network = PeerNetwork(build(data)).to(device).eval()
        with torch.no_grad():
            outputs = network(x, adjacency)[val[:50]]
        optimizer = torch.optim.Adam(network.parameters(), 0.01, weight_decay=5e-4, fused=True)
        ticks = [clock(device)]
        while len(ticks) < 4 or ticks[-1] - ticks[0] < PEER_SECONDS:
            optimizer.zero_grad()
            functional.cross_entropy(network.train()(x, adjacency)[train], labels[train]).backward()
            optimizer.step()
            with torch.no_grad():
                (network.eval()(x, adjacency)[val].argmax(1) == labels[val]).float().mean().item()
            ticks.append(clock(device))
        return Timing(float(np.median([end - start for start, end in pairwise(ticks)])), outputs.cpu().numpy())

    return Case(f"{title.lower()}-epoch-{name}", "epoch", ours, peer, 1e-5, 2 if name in ("cora", "pubmed") else 1)


CASES = [
    *(
        network_case(model, name)
        for model in ("GCN", "SGC", "APPNP")
        for name in ("cora", "pubmed", "physics", "arxiv")
    ),
    *(network_case(model, name) for model in ("MLP", "GCN", "GCNII", "JKNet") for name in ("actor", "computers")),
    *(network_case("SAGE", name) for name in ("cora", "pubmed", "minesweeper", "tolokers")),
    network_case("GCN", "minesweeper", **DEEP),
    network_case("PMLP", "arxiv", peer_model="GCN"),
]
