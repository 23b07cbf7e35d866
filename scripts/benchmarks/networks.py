"""An epoch with validation, against a plain PyG loop of the same network with a prepared CSR matrix."""

import dataclasses
from itertools import pairwise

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
    "arxiv": ("--data benchmarks.networks.ArxivWithFeatures --data.name ogbn-arxiv", 256, 3, 10),
}
PEER_SECONDS = 2


class PeerNetwork(nn.Module):
    """One of our networks in PyG's layers, with its weights."""

    def __init__(self, ours: networks.Network) -> None:
        super().__init__()
        self.kind, self.layers = type(ours).__name__, nn.ModuleList()
        for index, linear in enumerate(ours.linears):
            shape, last = linear.weight.shape, index == len(ours.linears) - 1
            if self.kind == "GCNII" and linear.bias is None:
                layer = pyg.GCN2Conv(shape[0], ours.teleport, ours.theta, index, normalize=False)
                layer.weight1.data = linear.weight.data.clone()
            else:
                convolves = self.kind == "GCN" or (self.kind == "JKNet" and not last)
                layer = pyg.GCNConv(*shape, normalize=False) if convolves else nn.Linear(*shape)
                getattr(layer, "lin", layer).weight.data = linear.weight.data.T.contiguous()
                layer.bias.data = linear.bias.data.clone()
            self.layers.append(layer)
        self.last = pyg.APPNP(ours.hops, ours.teleport, normalize=False) if self.kind == "APPNP" else None

    def forward(self, x: torch.Tensor, adjacency: torch.Tensor) -> torch.Tensor:
        kept = []
        for layer in self.layers:
            if isinstance(layer, pyg.GCN2Conv):
                x = layer(x, kept[0], adjacency)
            elif isinstance(layer, pyg.GCNConv):
                x = layer(x, adjacency)
            else:
                x = layer(torch.cat(kept, 1) if self.kind == "JKNet" else x)
            if layer is not self.layers[-1]:
                x = functional.dropout(x.relu(), 0.5, self.training)
                kept += [x] if self.kind in ("GCNII", "JKNet") else []
        return self.last(x, adjacency) if self.last else x


def network_case(model: str, name: str, peer_model: str | None = None) -> Case:
    graph, hidden, layers, epochs = GRAPHS[name]
    layers = {"SGC": 1, "GCNII": 8}.get(model, layers)
    epochs = 200 if model == "SGC" else epochs

    def build(data) -> networks.Network:
        torch.manual_seed(0)
        network = getattr(networks, peer_model or model)(hidden=hidden, layers=layers)
        network.build(data.graph.host_features().shape[1], data.task.width)
        return network.eval()

    def ours(device: str) -> Timing:
        key = "--model.backbone" if model == "PMLP" else "--model"
        options = f"{key}.hidden {hidden} {key}.layers {layers} {key}.input_dropout 0 --model.patience null"
        metrics = gdyn_fit(f"--model {model} {options} --trainer.max_epochs {epochs} {graph}", device)
        peak = peak_bytes()
        # Dropout draws differ between the sides, so they are compared on the outputs of the same weights.
        data = load(graph)
        with torch.no_grad():
            outputs = build(data).outputs(View(data.graph, data.nodes.val[:50]))
        return Timing(metrics["seconds"] / epochs, outputs.numpy(), peak)

    def peer(device: str) -> Timing:
        data = load(graph)
        adjacency, x = csr(data, device), data.graph.features()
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

    return Case(f"{model.lower()}-epoch-{name}", "epoch", ours, peer, 1e-5, 2 if name in ("cora", "pubmed") else 1)


CASES = [
    *(
        network_case(model, name)
        for model in ("GCN", "SGC", "APPNP")
        for name in ("cora", "pubmed", "physics", "arxiv")
    ),
    *(network_case(model, name) for model in ("MLP", "GCN", "GCNII", "JKNet") for name in ("actor", "computers")),
    network_case("PMLP", "arxiv", peer_model="GCN"),
]
