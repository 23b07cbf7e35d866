"""An epoch with validation, against a plain PyG loop of the same network with a prepared CSR matrix."""

import dataclasses
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch_geometric import nn as pyg

from benchmarks.harness import Case, Timing, clock, csr, gdyn_fit, load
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
    "arxiv": ("--data benchmarks.networks.ArxivWithFeatures --data.name ogbn-arxiv", 256, 3, 10),
}
PEER_SECONDS = 2


class PeerNetwork(nn.Module):
    """GCN, SGC or APPNP in PyG's layers, with the weights of one of ours."""

    def __init__(self, ours: networks.Network) -> None:
        super().__init__()
        shapes = [tuple(linear.weight.shape) for linear in ours.linears]
        self.graph_layers, self.last = isinstance(ours, networks.GCN), None
        if self.graph_layers:
            self.layers = nn.ModuleList(pyg.GCNConv(*shape, normalize=False) for shape in shapes)
        else:
            self.layers = nn.ModuleList(nn.Linear(*shape) for shape in shapes)
        if isinstance(ours, networks.APPNP):
            self.last = pyg.APPNP(ours.hops, ours.teleport, normalize=False)
        for layer, linear in zip(self.layers, ours.linears, strict=True):
            getattr(layer, "lin", layer).weight.data = linear.weight.data.T.contiguous()
            layer.bias.data = linear.bias.data.clone()

    def forward(self, x: torch.Tensor, adjacency: torch.Tensor) -> torch.Tensor:
        for index, layer in enumerate(self.layers):
            x = functional.dropout(x.relu(), 0.5, self.training) if index else x
            x = layer(x, adjacency) if self.graph_layers else layer(x)
        return self.last(x, adjacency) if self.last else x


def network_case(model: str, name: str, peer_model: str | None = None) -> Case:
    graph, hidden, layers, epochs = GRAPHS[name]
    layers = 1 if model == "SGC" else layers
    epochs *= 5 if model == "SGC" else 1

    def build(data) -> networks.Network:
        torch.manual_seed(0)
        network = getattr(networks, peer_model or model)(hidden=hidden, layers=layers)
        network.build(data.graph.host_features().shape[1], data.task.width)
        return network.eval()

    def ours(device: str) -> Timing:
        key = "--model.backbone" if model == "PMLP" else "--model"
        options = f"{key}.hidden {hidden} {key}.layers {layers} {key}.input_dropout 0 --model.patience null"
        metrics = gdyn_fit(f"--model {model} {options} --trainer.max_epochs {epochs} {graph}", device)
        # Dropout draws differ between the sides, so they are compared on the outputs of the same weights.
        data = load(graph)
        with torch.no_grad():
            outputs = build(data).outputs(View(data.graph, data.nodes.val[:50]))
        return Timing(metrics["seconds"] / epochs, outputs.numpy())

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

    return Case(f"{model.lower()}-epoch-{name}", "epoch", ours, peer, 1e-5, 1 if name in ("arxiv", "physics") else 2)


CASES = [
    *(network_case(model, name) for model in ("GCN", "SGC", "APPNP") for name in GRAPHS),
    network_case("PMLP", "arxiv", peer_model="GCN"),
]
