"""PyG graphs, matrices of features and tables without edges, from `label` down."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_array
from torch_geometric.data import Data

from lightning_gdyn import Tables, label
from lightning_gdyn.errors import GdynError
from tests.sources.tables.files import content, dense

RNG = np.random.default_rng(0)
TRUTH = np.arange(90) % 3
KNOWN = np.arange(90) < 60
X, Y = np.eye(3)[TRUTH] + RNG.normal(0, 0.1, (90, 3)), np.where(KNOWN, TRUTH, -1)
PAIRS = np.c_[np.arange(87), np.arange(3, 90)]
FRAME = pd.DataFrame({"id": range(90), "x": list(X), "label": Y})


def graph(y, **more):
    return Data(x=torch.tensor(X), edge_index=torch.tensor(PAIRS.T), y=torch.tensor(y), **more)


def test_arrays_and_a_pyg_graph_read_as_a_frame_does():
    clean = content(Tables(PAIRS, FRAME, directed=True))
    np.save("x.npy", X), np.save("y.npy", Y)
    for edges, nodes, labels in [
        (graph(Y), None, None),
        (graph(TRUTH), None, Y),
        (graph(TRUTH), FRAME[["id", "label"]], None),
        (PAIRS, X, Y),
        (PAIRS, csr_array(X), pd.Series(Y, index=RNG.permutation(90))),
        (PAIRS, torch.tensor(X), torch.tensor(Y)[:, None]),
        (PAIRS, [X, Y], None),
        (PAIRS, "x.npy,y.npy", None),
        (PAIRS, FRAME[["id", "x"]][::-1], Y[::-1]),
    ]:
        assert content(Tables(edges, nodes, labels, directed=True)) == clean


def test_a_matrix_needs_labels_for_its_rows():
    with pytest.raises(GdynError, match="no labels beside the features"):
        _ = Tables(PAIRS, X).source
    with pytest.raises(GdynError, match="89 labels for 90 rows"):
        _ = Tables(PAIRS, X, Y[1:]).source


def test_a_pyg_graphs_masks_say_which_labels_are_known():
    numbers = torch.arange(90)
    source = Tables(graph(TRUTH, train_mask=numbers < 30, test_mask=numbers >= 80)).source
    assert np.flatnonzero(source.labels >= 0).tolist() == [*range(30), *range(80, 90)]
    assert [len(part) for part in source.splits[0]] == [30, 0, 10]


@pytest.mark.parametrize(
    ("y", "kind"), [(np.where(KNOWN, X[:, 0], np.nan), "regression"), (np.eye(3)[TRUTH], "multilabel")]
)
def test_a_pyg_graphs_other_tasks(y, kind):
    for data in (Tables(graph(y)), Tables(PAIRS, X, y)):
        assert data.source.kind == kind
        np.testing.assert_array_equal(data.source.labels, y)


@pytest.mark.parametrize("edges", [None, pd.DataFrame(columns=["a", "b"]), np.empty((2, 0), int), [], "edges.csv"])
def test_a_table_needs_no_edges(edges):
    pd.DataFrame(columns=["source", "target"]).to_csv("edges.csv", index=False)
    data = Tables(edges, FRAME)
    assert (data.source.edges.incoming.nnz, data.source.labels.tolist()) == (0, Y.tolist())


def test_without_edges_a_first_column_is_the_ids_only_if_it_names_the_rows():
    frame = pd.DataFrame({"a": RNG.permutation(900)[:90], "b": X[:, 1], "label": Y}, index=np.arange(90) + 5)
    assert (Tables(nodes=frame).source.ids[0], dense(Tables(nodes=frame)).shape) == ("5", (90, 2))
    named = Tables(nodes=frame.assign(a=[f"u{row:02}" for row in range(90)]))
    assert (named.source.ids[0], dense(named).shape) == ("u00", (90, 1))
    with pytest.raises(GdynError, match="row of totals"):
        _ = Tables(nodes=frame.assign(id=[*map(str, range(89)), "Total"])).source


@pytest.mark.parametrize("given", [{"edges": graph(Y)}, {"nodes": X, "label": Y}], ids=["PyG", "no edges"])
def test_label_takes_them(given):
    assert label(**given, save=False)["prediction"].astype(int).tolist() == TRUTH.tolist()


def test_weights_too_small_to_hold_work_and_those_too_large_are_refused():
    weights = np.where(PAIRS[:, 0] % 10 < 7, 1, 10.0 ** RNG.uniform(-300, -40, 87))
    edges = pd.DataFrame(PAIRS, columns=["source", "target"])
    table = label(edges.assign(weight=weights), FRAME, directed=True, save=False)
    assert table["prediction"].astype(int).tolist() == TRUTH.tolist()
    with pytest.raises(GdynError, match=r"row 87: the weight 1e\+300 is over"):
        label(edges.assign(weight=np.geomspace(1e-300, 1e300, 87)), FRAME, save=False)
