"""Tables as R, NetworkX, NumPy, KONECT and spreadsheets write them."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from lightning_gdyn.data import Tables
from lightning_gdyn.errors import GdynError
from tests.sources.tables.files import csv, dense, path_of, tables

EDGES, NODES = "1,2\n2,3\n", "id,label\n1,a\n2,\n3,b\n"


def kinds(data):
    return [block.kind for block in data.source.feature_blocks]


def test_r_names_every_column_but_that_of_the_row_names():
    data = tables('"from" "to"\n"1" 1 3\n"2" 3 2\n', '"group" "age"\n"1" "a" 5\n"2" NA 7\n"3" "b" 9\n', label="group")
    assert data.source.labels.tolist() == [0, -1, 1]
    assert data.source.edges.undirected.toarray().tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    ("attributes", "weight"), [({}, 1), ({"weight": 2.5}, 2.5), ({"kind": "a, b", "weight": np.float64(4), "z": 1}, 4)]
)
def test_networkx_writes_an_edges_attributes_as_a_dict(attributes, weight):
    nx.write_edgelist(nx.Graph([(1, 2, attributes), (2, 3)]), "written.txt")
    matrix = tables(Path("written.txt").read_text(), NODES).source.edges.undirected
    assert matrix.toarray().tolist() == [[0, weight, 0], [weight, 0, 1], [0, 1, 0]]


def test_gml_may_repeat_an_edge():
    nodes = "".join(f'node [ id {node} value "{side}" ]\n' for node, side in enumerate("aab"))
    Path("g.gml").write_text(f"graph [\n{nodes}{'edge [ source 0 target 2 ] ' * 2}]")
    source = Tables("g.gml").source
    assert (source.labels.tolist(), source.edges.undirected.nnz) == ([0, 0, 1], 2)


def test_every_row_may_have_a_cell_of_several_lines():
    vectors = np.random.default_rng(0).normal(size=(3, 12))
    nodes = pd.DataFrame({"id": [1, 2, 3], "vector": map(str, vectors), "label": ["a", None, "b"]})
    expected = (vectors - vectors.mean(0)) / vectors.std(0)
    np.testing.assert_allclose(dense(tables(EDGES, nodes.to_csv(index=False))), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("edges", "nodes"), [("1,1e+05\n", "1,a\n100000,b\n"), ("1,1.23457E+11\n", "1,a\n1.23457E+11,b\n")]
)
def test_ids_in_scientific_notation_are_refused(edges, nodes):
    with pytest.raises(GdynError, match=r"row .: the id .* scientific notation"):
        _ = tables(edges, nodes).source


def test_contacts_follow_their_time():
    edges = csv("t,i,j", [(1, 1, 3), (2, 2, 3), (3, 1, 3)])
    assert tables(edges, NODES).source.edges.undirected.toarray().tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    "edges",
    [
        "% bip unweighted\n1 2\n2 3\n",
        "userid,movies\n1,2\n2,3\n",
        csv("", [(1 + (item + 3) % 10, item) for item in range(1, 31)]),
    ],
)
def test_two_numberings_are_noticed_without_a_pair_of_equal_numbers(edges):
    with pytest.raises(GdynError, match="--bipartite"):
        _ = tables(edges, NODES).source


def test_a_tree_and_an_unknown_name_are_one_numbering():
    tree = csv("", [(child, child // 2) for child in range(2, 60)])
    ring = csv("item,complement", [(node + 1, (node + step) % 59 + 1) for node in range(59) for step in (1, 2, 3)])
    assert [len(tables(edges, NODES).source.ids) for edges in (tree, ring)] == [59, 59]


def test_times_of_day_are_numbers():
    hours = np.array([0.5, 9.25, 13, 23.75])
    data = path_of("abab", ["00:30", "9:15:00", "1:00 PM", "23:45"])
    np.testing.assert_allclose(dense(data)[:, 0], (hours - hours.mean()) / hours.std(), atol=1e-5)


def test_sizes_and_postcodes_mix_numbers_and_words():
    assert kinds(path_of("ab" * 8, ["38", "40", "42", "44"] * 3 + ["38", "XL", "XL", "XL"])) == ["category"]
    codes = ["10001", "10001", "94110", "94110", "60614-1234"]
    assert dense(tables(EDGES, csv("id,zip,label", zip(range(1, 6), codes, "ababa", strict=True)))).shape == (5, 3)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1000, 7), (0.37, -5)])
@pytest.mark.parametrize(("name", "count", "is_kept"), [("x", 60, False), ("x", 20, True), ("rank", 60, True)])
def test_a_counter_is_judged_alike_in_any_unit(name, count, is_kept, scale, offset):
    numbers = np.random.default_rng(0).permutation(count) * scale + offset
    nodes = pd.DataFrame({"id": range(count), name: numbers, "label": [*"ab"] * (count // 2)})
    assert bool(Tables([(0, 1)], nodes).source.feature_blocks) == is_kept


@pytest.mark.parametrize(
    ("header", "kept"), [("valid,is_dev", 2), ("train,valid", 0), ("wears_mask,is_test", 1), ("h_index,mask", 1)]
)
def test_a_name_that_a_mask_may_have_needs_another_mask_beside_it(header, kept):
    nodes = csv(f"id,{header},label", [(1, 0, 1, "a"), (2, 1, 0, "b"), (3, 1, 1, "a")])
    assert len(kinds(tables(EDGES, nodes))) == kept
