"""The empirical NTK and its alignments, against chunked `jacrev` on a PyG network and against training itself."""

import torch
from torch.func import functional_call, jacrev
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import from_scipy_sparse_matrix

from benchmarks.harness import Case, Timing, clock, gdyn_fit, load
from benchmarks.networks import GRAPHS, PeerNetwork
from lightning_gdyn import EmpiricalNTK, KernelMatrix, Placement, View, alignments, networks
from lightning_gdyn.callbacks.ntk_views import seen_nodes

CORA, ARXIV = GRAPHS["cora"][0], GRAPHS["arxiv"][0]
# The peer is timed on this many of its rows, and the results are compared on them.
SAMPLE, CHUNK = 256, 32


def gcn(data, hidden: int) -> networks.Network:
    torch.manual_seed(0)
    network = networks.GCN(hidden=hidden)
    network.build(data.graph.host_features().shape[1], data.task.width)
    return network


def exact_on_cora(device: str) -> Timing:
    """From the edges and features alone: nothing is cached, not even A."""
    data = load(CORA)
    network = gcn(data, 16)
    start = clock(device)
    view = View(data.graph, labels=torch.from_numpy(data.labels)).to(Placement(torch.device(device)))
    kernel = KernelMatrix(EmpiricalNTK(network), view)
    assert all(error == 0 for _, error in alignments(kernel, view, data.task))
    return Timing(clock(device) - start, kernel.dense[:SAMPLE, :SAMPLE].cpu().numpy())


def jacrev_on_cora(device: str) -> Timing:
    """The NTK alone, without alignments. `jacrev` fails on a sparse matrix, so the layers get normalised edges."""
    data = load(CORA)
    network, nodes = PeerNetwork(gcn(data, 16)).to(device).eval(), data.graph.num_nodes
    x = data.graph.features().csr.to_dense().to(device)
    edge_index, weights = gcn_norm(from_scipy_sparse_matrix(data.graph.edges.undirected)[0].to(device))
    for layer in network.layers:
        layer.register_forward_pre_hook(lambda _, inputs: (*inputs, weights))

    def summed(parameters: dict[str, torch.Tensor]) -> torch.Tensor:
        return functional_call(network, parameters, (x, edge_index)).sum(1)[:SAMPLE]

    start = clock(device)
    parts = jacrev(summed, chunk_size=CHUNK)({name: value.detach() for name, value in network.named_parameters()})
    jacobian = torch.cat([part.flatten(1) for part in parts.values()], 1)
    middle = clock(device)
    block = jacobian @ jacobian.T
    seconds = (middle - start) * nodes / SAMPLE + (clock(device) - middle) * (nodes / SAMPLE) ** 2
    return Timing(seconds, block.cpu().numpy())


def tracking_case(labels: str) -> Case:
    def ours(device: str) -> Timing:
        fit = f"--model GCN --model.hidden 16 --model.patience null --trainer.max_epochs 200 {CORA}"
        plain = gdyn_fit(fit, device)
        tracked = gdyn_fit(f"{fit} --trainer.callbacks+=NTKTracker --trainer.callbacks.labels {labels}", device)
        assert device != "cpu" or tracked | {"seconds": 0} == plain | {"seconds": 0}
        return Timing(tracked["seconds"] - plain["seconds"], exact_on_cora(device).result)

    return Case(f"ntk-tracking-cora-{labels}", "21 measurements; one jacrev NTK", ours, jacrev_on_cora, repeats=2)


def estimated_on_arxiv(device: str) -> Timing:
    data = load(ARXIV)
    network = gcn(data, 64)
    start = clock(device)
    found = alignments(EmpiricalNTK(network), seen_nodes(data).to(Placement(torch.device(device))), data.task)
    assert all(0 < error < 0.01 * value for value, error in found)
    return Timing(clock(device) - start)


def training_on_arxiv(device: str) -> Timing:
    """Our own epochs. Two fits of different lengths leave out what is done once."""
    fit = f"--model GCN --model.hidden 64 --model.input_dropout 0 {ARXIV} --trainer.max_epochs"
    short, long = (gdyn_fit(f"{fit} {epochs}", device)["seconds"] for epochs in (2, 22))
    return Timing(5 * (long - short))


CASES = [
    Case("ntk-exact-cora", "NTK", exact_on_cora, jacrev_on_cora),
    *map(tracking_case, ("seen", "all")),
    Case("ntk-estimated-arxiv", "alignments; 100 epochs", estimated_on_arxiv, training_on_arxiv, repeats=1),
]
