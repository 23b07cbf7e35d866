"""PyG's data sets coming in, and ours going out."""

import pytest
import torch
from torch_geometric.data import InMemoryDataset

from lightning_gdyn import GCN, SBM, FromPyG, Perturbation, PyGDataset
from tests.cases import KINDS, data_for, quick_fit
from tests.reference import random_data


class Stored(InMemoryDataset):
    def __init__(self, root, graphs=1):
        self.graphs = graphs
        super().__init__(root)
        self.load(self.processed_paths[0])

    processed_file_names = "data.pt"

    def process(self):
        self.save([random_data(seed) for seed in range(self.graphs)], self.processed_paths[0])


@pytest.fixture(autouse=True)
def own_folder(scratch, tmp_path, monkeypatch):
    monkeypatch.setenv("GDYN_DATA", str(tmp_path / "data"))


def test_a_data_set_is_fitted_and_tested_by_its_class_path(gdyn):
    data = "--data PyGDataset --data.dataset torch_geometric.datasets.KarateClub --data.train_fraction 0.5"
    fitted = gdyn(f"fit --model GCN --trainer.max_epochs 20 {data}").metrics
    assert fitted["test"] > 0.5
    assert gdyn("test --ckpt_path runs/gcn-karateclub-0/checkpoints/best.ckpt").metrics == fitted


def test_several_graphs_are_joined_with_their_masks_and_kept_in_the_data_folder(tmp_path):
    joined, second = PyGDataset(Stored, {"graphs": 2}), FromPyG(random_data(1))
    assert (joined.graph.edges.undirected[60:, 60:] != second.graph.edges.undirected).nnz == 0
    assert joined.graph.edges.undirected[:60, 60:].nnz == 0
    assert (joined.nodes.test[-18:] == 60 + second.nodes.test).all()
    assert (tmp_path / "data/Stored/processed/data.pt").is_file()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("pathlib.Path", "is not a Dataset"),
        ("Nowhere", "Cannot import torch_geometric.datasets.Nowhere"),
        ("Planetoid", "missing 1 required positional argument: 'name'"),
        ("KarateClub --data.options '{root: here}'", "cannot hold a path"),
        ("KarateClub --data.options '{name: ../up}'", "cannot hold a path"),
        ("FakeHeteroDataset --data.options '{avg_num_nodes: 9}'", "one type of node"),
        ("FakeDataset --data.options '{task: graph, num_graphs: 2, avg_num_nodes: 9}'", "a label for each node"),
    ],
)
def test_refusals(refusal, flags, message):
    assert message in refusal(f"fit --model LP --data PyGDataset --data.dataset {flags}")


@pytest.mark.parametrize("kind", KINDS)
def test_data_gives_the_same_fit_after_a_round_trip(kind):
    graph = data_for(kind)
    graph.edge_weight = torch.rand(graph.num_edges)
    data = FromPyG(graph, train_fraction=0.5)
    exported = data.to_pyg()
    assert exported.validate()
    assert exported.is_undirected()
    torch.testing.assert_close(*(quick_fit(GCN(), each, 2).scores for each in (data, exported)))


def test_an_export_has_the_perturbed_graph_and_shares_no_memory():
    data = SBM(nodes=100, features="identity", perturbation=Perturbation(drop_edges=0.5))
    exported = data.to_pyg()
    assert exported.num_edges == data.everyone.graph.edges.undirected.nnz < data.graph.edges.undirected.nnz
    assert torch.equal(exported.x, torch.eye(100))
    assert torch.equal(data.to_pyg(sparse=True).x.to_dense(), exported.x)
    exported.y.fill_(-1)
    assert data.labels.min() == 0


def test_directions_are_kept_on_request():
    graph = random_data()
    pairs = {(source, target) for source, target in graph.edge_index.T.tolist() if source != target}
    assert set(map(tuple, FromPyG(graph).to_pyg(directed=True).edge_index.T.tolist())) == pairs
