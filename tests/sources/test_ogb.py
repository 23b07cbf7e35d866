from pathlib import Path

import numpy as np
import pytest

from lightning_gdyn import GCN, OGB, RP, GdynError
from tests.cases import quick_fit
from tests.sources.ogb_files import NODES, SPLITS, write_ogb


def test_arxiv_has_the_known_counts(real):
    real("ogbn_arxiv")
    data = OGB("OGBN_arxiv")
    edges = data.graph.edges
    assert (edges.num_nodes, edges.incoming.nnz, edges.undirected.nnz) == (169_343, 1_166_243, 2_315_598)
    assert [len(part) for part in data.nodes] == [90_941, 29_799, 48_603]
    assert data.task.width == 40


@pytest.mark.parametrize(
    ("name", "width", "metric"), [("arxiv", 40, "accuracy"), ("products", 47, "accuracy"), ("proteins", 112, "roc_auc")]
)
def test_each_layout_reads_alike_from_the_files_and_from_the_cache(name, width, metric):
    tables = write_ogb(f"sets/ogbn_{name}", name)
    written = sorted(Path("sets").rglob("*"))
    sources, targets = tables["raw/edge"].T
    incoming = np.zeros((NODES, NODES), bool)
    incoming[targets, sources] = True
    if name == "proteins":
        touching = (tables["raw/edge"] == np.arange(NODES)[:, None, None]).any(2)
        features = touching @ tables["raw/edge-feat"] / touching.sum(1, keepdims=True).clip(min=1)
    else:
        features = tables["raw/node-feat"]
    for _ in range(2):
        data = OGB(f"ogbn-{name}", root="sets")
        assert np.array_equal(
            data.graph.edges.incoming.toarray(), incoming if name == "arxiv" else incoming | incoming.T
        )
        np.testing.assert_allclose(data.graph.host_features(), features, rtol=1e-6)
        for nodes, part in zip(data.nodes, ("train", "valid", "test"), strict=True):
            assert set(nodes) == set(tables[f"split/{SPLITS[name]}/{part}"]) - ({4} if name != "proteins" else set())
        assert np.array_equal(data.train.labels, tables["raw/node-label"][data.nodes.train])
    for model in (RP(steps=3), GCN()):
        result = quick_fit(model, data, epochs=1)
        assert (result.scores.shape, result.metrics["metric"]) == ((NODES, width), metric)
    assert sorted(Path("sets").rglob("*")) == written


@pytest.fixture
def products(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    write_ogb("sets/ogbn_products", "products")
    return lambda: OGB("ogbn-products", root="sets")


def test_a_second_load_parses_nothing(products, monkeypatch):
    labels = products().labels
    monkeypatch.delattr("pandas.read_csv")
    assert np.array_equal(products().labels, labels)


def test_a_changed_file_is_read_again(products):
    assert products().labels[0] == 0
    np.savetxt("sets/ogbn_products/raw/node-label.csv.gz", np.full(NODES, 7), "%d")
    assert products().labels[0] == 7


def test_a_damaged_or_unwritable_cache_only_costs_time(products, monkeypatch):
    labels = products().labels.copy()
    (cached,) = Path("cache").rglob("*.pt")
    cached.write_bytes(cached.read_bytes()[:200])
    assert np.array_equal(products().labels, labels)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cached.absolute()))
    assert np.array_equal(products().labels, labels)


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (Path.unlink, "missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-20]), "truncated or damaged"),
        (lambda path: np.savetxt(path, [[0, 1]], "%d", ","), "truncated or damaged .*1 rows, not"),
    ],
)
def test_a_bad_file_is_named_with_the_folder_to_delete(products, damage, problem):
    products().read()
    damage(Path("sets/ogbn_products/raw/edge.csv.gz"))
    with pytest.raises(GdynError, match=rf"edge\.csv\.gz is {problem}.* delete sets/ogbn_products to download"):
        products().read()


def test_a_copy_without_features_names_the_option_that_gives_some(products, refusal, gdyn):
    Path("sets/ogbn_products/raw/node-feat.csv.gz").unlink()
    command = "fit --model GCN --trainer.max_epochs 1 --data OGB --data.name ogbn-products --data.root sets"
    assert "--data.features identity" in refusal(command)
    assert gdyn(f"{command} --data.features identity").metrics["best_step"] == 1
