"""200 steps of RP under the remaining kernels, against a plain loop where one is a few lines; and a plugin's epoch."""

from collections.abc import Callable

import torch
from torch.nn import functional
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import from_scipy_sparse_matrix

from benchmarks.harness import Case, Timing, clock, csr, gdyn_fit, load, propagation_fit
from benchmarks.propagation import accuracy
from lightning_gdyn import SparseMatrix

GRAPHS = {
    "actor": "--data Actor",
    "sbm": "--data SBM --data.nodes 50000 --data.degree 12 --data.classes 12 --data.homophily 0.5",
}
STEPS, STEP_SIZE, EPOCHS = 200, 0.002, 20

Product = Callable[[torch.Tensor], torch.Tensor]


def dense_features(data, device: str) -> torch.Tensor:
    x = data.graph.features()
    return (x.csr.to_dense() if isinstance(x, SparseMatrix) else x).to(device)


def pagerank(adjacency: torch.Tensor, x: torch.Tensor) -> Product:
    def product(start: torch.Tensor) -> torch.Tensor:
        walked = start
        for _ in range(10):
            walked = 0.9 * (adjacency @ walked) + 0.1 * start
        return walked

    return product


def cosine(adjacency: torch.Tensor, x: torch.Tensor) -> Product:
    x = functional.normalize(x)
    return lambda r: adjacency @ (adjacency @ (x @ (x.T @ (adjacency @ (adjacency @ r)))))


def kernel_case(kernel: str, name: str, plain: Callable[..., Product] | None = None) -> Case:
    def ours(device: str) -> Timing:
        size = f"--model.step_size {STEP_SIZE}" if plain else ""
        model = f"--model RP --model.kernel {kernel} {size} --model.steps {STEPS} --model.keep last"
        return propagation_fit(f"{model} {GRAPHS[name]}", device)

    def peer(device: str) -> Timing:
        data = load(GRAPHS[name])
        product, labels = (
            plain(csr(data, device), dense_features(data, device)),
            torch.from_numpy(data.labels).to(device),
        )
        train, val, _ = (torch.from_numpy(part).to(device) for part in data.nodes)
        residual, majority = torch.zeros(len(labels), data.task.width, device=device), labels[train].mode().values
        residual[train, labels[train]] = 1
        start = clock(device)
        for _ in range(STEPS):
            update = torch.zeros_like(residual)
            update[train] = residual[train]
            residual.sub_(product(update), alpha=STEP_SIZE)
            value = accuracy(-residual[val], labels[val], majority)
        return Timing(clock(device) - start, value)

    return Case(f"kernel-{kernel.split()[0].lower()}-{name}", "fit", ours, plain and peer, 1e-3, repeats=1)


def plugin_case(name: str) -> Case:
    def ours(device: str) -> Timing:
        model = "--model Plugin --model.network torch_geometric.nn.GraphSAGE"
        options = "--model.options '{hidden_channels: 64, num_layers: 2}'"
        return Timing(
            gdyn_fit(f"{model} {options} --trainer.max_epochs {EPOCHS} {GRAPHS[name]}", device)["seconds"] / EPOCHS
        )

    def peer(device: str) -> Timing:
        data = load(GRAPHS[name])
        x, labels = dense_features(data, device), torch.from_numpy(data.labels).to(device)
        edge_index = from_scipy_sparse_matrix(data.graph.edges.undirected)[0].to(device)
        train, val, _ = (torch.from_numpy(part).to(device) for part in data.nodes)
        network = GraphSAGE(x.shape[1], 64, 2, data.task.width).to(device)
        optimizer, start = torch.optim.Adam(network.parameters(), 0.01, fused=True), clock(device)
        for _ in range(EPOCHS):
            optimizer.zero_grad()
            functional.cross_entropy(network.train()(x, edge_index)[train], labels[train]).backward()
            optimizer.step()
            with torch.no_grad():
                (network.eval()(x, edge_index)[val].argmax(1) == labels[val]).float().mean().item()
        return Timing((clock(device) - start) / EPOCHS)

    return Case(f"plugin-sage-{name}", "epoch", ours, peer, repeats=1)


CASES = [
    *(kernel_case("PersonalizedPageRank", name, pagerank) for name in GRAPHS),
    *(kernel_case("Cosine", name, cosine) for name in GRAPHS),
    *(
        kernel_case(kernel, name)
        for kernel in ("DotProduct", "Directed", "Sigmoid --model.kernel.rank 1024", "InfiniteGCN")
        for name in GRAPHS
    ),
    *map(plugin_case, GRAPHS),
]
