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
    with pytest.raises(GdynError, match=r"row .: .* scientific notation"):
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


@pytest.mark.parametrize(
    "written",
    [
        "2021-03-04 07:00 EST",
        "Thu Mar 04 13:00:00 CET 2021",
        "2021-03-04T13:00:00+01:00[Europe/Paris]",
        "Thu Mar 04 2021 13:00:00 GMT+0100 (Central European Standard Time)",
        "2021-03-04 14:00 UTC+02:00",
        "20210304T120000Z",
        "2021. 03. 04. 12:00",
    ],
)
def test_a_moment_is_the_same_however_its_zone_is_written(written):
    nodes = pd.DataFrame({"id": [1, 2], "at": [written, "03/2021"], "label": ["a", "b"]})
    expected = [pd.Timestamp(moment, tz="UTC").timestamp() for moment in ("2021-03-04 12:00", "2021-03-01")]
    assert Tables([(1, 2)], nodes, time="at").source.times.tolist() == expected


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["['a', 'b c']", "[]", "['d']"], ["a", "b c", "d"]),
        (["[4, 7]", None, "[9]"], ["4", "7", "9"]),
        (["[1, 1, 0]", None, "[0, 0, 1]"], ["0", "1", "2"]),
        ([[1, 1, 0], None, [0, 0, 1]], ["0", "1", "2"]),
        (["a|b", "(no genres listed)", "c"], ["a", "b", "c"]),
    ],
)
def test_lists_of_labels(cells, classes):
    source = Tables([(0, 1), (1, 2)], pd.DataFrame({"id": range(3), "label": cells})).source
    assert source.columns == classes
    np.testing.assert_array_equal(source.labels, [[1, 1, 0], [np.nan] * 3, [0, 0, 1]])


@pytest.mark.parametrize("word", ["unbekannt", "Inconnu", "未知", "n.a.", "na", "(blank)"])
def test_unknown_in_other_words(word):
    assert path_of(["birch", word, "maple"]).source.labels.tolist() == [0, -1, 1]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("price_range", [1, 2, 3], "multiclass"),
        ("age", [0, 1, 2], "multiclass"),
        ("age", [20, 31, 45], "regression"),
        ("n_children", [0, 1, 2], "regression"),
        ("diagnosis_code", [250.01, 401.9, 428], "multiclass"),
    ],
)
def test_what_the_name_of_the_labels_settles(name, cells, kind):
    assert tables(EDGES, csv(f"id,{name}", enumerate(cells * 4))).source.kind == kind


@pytest.mark.parametrize("edges", ["3 4\n1 2\n2 3\n2 1\n3 2\n", "Source,Target,Weight\n1,2,\n2,3,\n"])
def test_neither_the_graphs_size_nor_an_empty_column_of_weights_counts(edges):
    assert tables(edges, NODES).source.edges.undirected.toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        ("id,friends\n1,2|3\n2,1|3\n3,1|2\n", NODES, "row 4: '1.2' looks like a list"),
        ("2 1 3\n3 1 2 4\n1 2\n4 1\n", NODES, "row 1: the row of node '2'"),
        ("999,1000\n", 'id,label\n999,a\n"1,000",b\n', "'1000' is not in nodes.csv, but '1,000' is"),
    ],
)
def test_edges_that_would_be_cut_off_are_refused(edges, nodes, message):
    with pytest.raises(GdynError, match=message):
        _ = tables(edges, nodes).source


def test_two_tables_of_nodes_must_write_ids_alike():
    ages, labels = pd.DataFrame({"id": ["01", "02"], "age": [5, 6]}), pd.DataFrame({"id": [1, 2], "label": [*"ab"]})
    with pytest.raises(GdynError, match="'01' is not in edge table, but '1' is"):
        _ = Tables([(1, 2)], [ages, labels]).source


def test_new_rows_of_the_wrong_type(caplog):
    encoder = path_of("aba", ["2020-01-01", "2021-01-01", "2023-01-01"]).source.encoder
    assert encoder.read([{"id": "new", "x0": 20210304}]).features.tolist() == [[0]]
    assert "is not a date" in caplog.text
    with pytest.raises(GdynError, match="x0 of node table holds lists"):
        encoder.read([{"id": "new", "x0": [1, 2]}])
