"""The public data sets but OGB's, against PyG's loaders."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array, issparse
from torch_geometric import datasets
from torch_geometric.utils import remove_self_loops, to_undirected

from lightning_gdyn import LP, Actor, Amazon, Coauthor, GdynError, Heterophilous, Planetoid, WebKB, fit


def load_with_pyg(loader, raw, name):
    """PyG writes beside the raw files, so it is given a link to them."""
    Path("pyg", name).mkdir(parents=True)
    Path("pyg", name, "raw").symlink_to(raw)
    return (loader(f"pyg/{name}") if loader is datasets.Actor else loader("pyg", name))[0]


def assert_same_graph(ours, theirs, normalized=False):
    pairs = to_undirected(remove_self_loops(theirs.edge_index)[0]).numpy()
    expected = csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (theirs.num_nodes,) * 2)
    assert (ours.graph.edges.undirected != expected).nnz == 0
    features = ours.graph.host_features()
    x = theirs.x / theirs.x.sum(1, keepdim=True).clamp(min=1e-9) if normalized else theirs.x
    assert abs(csr_array(features) - csr_array(x.numpy())).max() < 1e-6
    known = ours.labels >= 0
    assert np.array_equal(ours.labels[known], theirs.y[known])
    for part, nodes in ours.nodes._asdict().items():
        if (mask := theirs.get(f"{part}_mask")) is not None:
            assert np.array_equal(nodes, np.flatnonzero(mask[:, ours.split] if mask.ndim == 2 else mask))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("source", "loader", "name", "split", "metric"),
    [
        *[(Planetoid, datasets.Planetoid, name, 0, "accuracy") for name in Planetoid.names],
        *[(WebKB, datasets.WebKB, name, 7, "accuracy") for name in WebKB.names],
        (Actor, datasets.Actor, "Actor", 9, "accuracy"),
        (Amazon, datasets.Amazon, "Photo", 0, "accuracy"),
        (Amazon, datasets.Amazon, "Computers", 0, "accuracy"),
        (Heterophilous, datasets.HeterophilousGraphDataset, "minesweeper", 0, "roc_auc"),
        (Heterophilous, datasets.HeterophilousGraphDataset, "tolokers", 3, "roc_auc"),
    ],
)
def test_a_real_graph_is_pygs(real, source, loader, name, split, metric):
    theirs = load_with_pyg(loader, real(name) / "raw", name)
    ours = source(name.upper(), split=split)
    assert_same_graph(ours, theirs, normalized=source is Planetoid)
    assert ours.task.metric.name == metric
    assert issparse(ours.graph.host_features()) or source in (Heterophilous, Amazon)
    assert (ours.labels < 0).sum() == (15 if name == "CiteSeer" else 0)


@pytest.mark.parametrize(
    ("name", "counts"), [("CS", (18_333, 163_788, 6_805, 15)), ("Physics", (34_493, 495_924, 8_415, 5))]
)
def test_coauthor_graphs_have_the_known_counts_and_sparse_binary_rows_that_sum_to_one(real, name, counts):
    real(name)
    data = Coauthor(name)
    features = data.graph.host_features()
    assert (data.graph.num_nodes, data.graph.edges.undirected.nnz, features.shape[1], data.task.width) == counts
    words = np.diff(features.indptr)
    np.testing.assert_allclose(features.data, 1 / np.repeat(words, words))


def test_webkb_keeps_its_directions_and_drops_its_self_loops(real):
    pairs = np.loadtxt(real("texas") / "raw/out1_graph_edges.txt", int, skiprows=1)
    targets, sources = WebKB("texas").graph.edges.incoming.nonzero()
    assert set(zip(sources, targets, strict=True)) == {(a, b) for a, b in pairs if a != b}
    assert (pairs[:, 0] == pairs[:, 1]).any()


@pytest.mark.parametrize(
    ("name", "classes", "metric"),
    [("roman-empire", 18, "accuracy"), ("amazon-ratings", 5, "accuracy"), ("questions", 2, "roc_auc")],
)
def test_the_other_heterophilous_layouts(name, classes, metric):
    rng, stem = np.random.default_rng(0), name.replace("-", "_")
    raw = Path("sets", stem, "raw").absolute()
    raw.mkdir(parents=True)
    parts = rng.integers(3, size=(10, 90))
    np.savez(
        raw / f"{stem}.npz",
        node_features=rng.random((90, 4), np.float32),
        node_labels=np.arange(90) % classes,
        edges=rng.integers(90, size=(200, 2)),
        **{f"{part}_masks": parts == index for index, part in enumerate(["train", "val", "test"])},
    )
    ours = Heterophilous(name, root="sets", split=4)
    assert_same_graph(ours, load_with_pyg(datasets.HeterophilousGraphDataset, raw, stem))
    assert (ours.task.width, ours.task.metric.name) == (classes, metric)


@pytest.fixture
def copy(real):
    """A writable copy of a real data set, under `sets`."""
    return lambda name: Path(shutil.copytree(real(name), f"sets/{name}", copy_function=shutil.copyfile), "raw")


def test_files_are_only_read_and_features_only_when_needed(copy):
    raw = copy("Cora")
    (raw / "ind.cora.allx").write_bytes(b"")
    before = sorted(Path("sets").rglob("*"))
    assert fit(LP(steps=5), Planetoid("cora", root="sets"), save=False).metrics["test"] > 0.6
    assert sorted(Path("sets").rglob("*")) == before


@pytest.mark.parametrize(
    ("source", "name", "file"),
    [
        (Planetoid, "Cora", "ind.cora.graph"),
        (Planetoid, "Cora", "ind.cora.tx"),
        (Planetoid, "Cora", "ind.cora.test.index"),
        (WebKB, "texas", "out1_graph_edges.txt"),
        (WebKB, "texas", "out1_node_feature_label.txt"),
        (WebKB, "texas", "texas_split_0.6_0.2_0.npz"),
        (Heterophilous, "minesweeper", "minesweeper.npz"),
        (Amazon, "Photo", "amazon_electronics_photo.npz"),
    ],
)
@pytest.mark.parametrize("share", [0, 0.501])
def test_a_truncated_file_is_named(copy, source, name, file, share):
    path = copy(name) / file
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(GdynError, match=f"{file} is truncated or damaged .* delete it"):
        source(name, root="sets").graph.host_features()


def test_a_planetoid_pickle_builds_nothing_but_arrays(copy):
    (copy("Cora") / "ind.cora.graph").write_bytes(pickle.dumps(torch.Size([1])))
    with pytest.raises(GdynError, match=r"holds a torch\.Size"):
        Planetoid("Cora", root="sets").read()


def test_the_root_is_the_flag_then_the_variable_then_the_users_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("GDYN_DATA", "/variable")
    assert Planetoid("Cora", root="~/flag").folder == Path.home() / "flag/Cora"
    assert Planetoid("Cora").folder == Path("/variable/Cora")
    monkeypatch.delenv("GDYN_DATA")
    assert Planetoid("Cora").folder.parts[-2:] == ("lightning-gdyn", "Cora")
