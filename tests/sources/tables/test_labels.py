"""Which cells are labels, and of what kind."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from lightning_gdyn.data import FromPyG, Tables
from lightning_gdyn.errors import GdynError
from lightning_gdyn.sources.whole_numbers import meaning_of
from tests.sources.tables.files import csv, path_of, tables

PATH = csv("", [(node, node + 1) for node in range(1, 12)])


@pytest.mark.parametrize(
    ("cells", "options", "classes", "labels"),
    [
        ("0,1,-1,2,", {}, "0,1,2", [0, 1, -1, 2, -1]),
        ("0,1,-1.0,1", {}, "0,1", [0, 1, -1, 1]),
        ("0,1,-1,1", {"task": "binary"}, "0,1", [0, 1, -1, 1]),
        ("-1,1,,1", {}, "-1,1", [0, 1, -1, 1]),
        ("-1,1,1", {"missing": "none"}, "-1,1", [0, 1, 1]),
        ("-1,0,1,", {"missing": -1}, "0,1", [-1, 0, 1, -1]),
        ("-2,-1,0,-2,-1,0", {}, "-1,-2,0", [1, 0, 2] * 2),
        ("a,Unknown,b,unlabeled,N/A,", {"task": "binary"}, "a,b", [0, -1, 1, -1, -1, -1]),
        ("cat,NA,dog", {}, "cat,dog", [0, -1, 1]),
        ("cat,-1,dog,-1", {}, "cat,dog", [0, -1, 1, -1]),
        ("a,unknown,b", {"missing": "none"}, "a,b,unknown", [0, 2, 1]),
        ("a,Pending,b,9.0", {"missing": "pending, 9"}, "a,b", [0, -1, 1, -1]),
        ("Mild,None,Severe,#NV", {}, "Mild,None,Severe", [0, 1, 2, -1]),
        ("cat,None,dog,-", {}, "cat,dog", [0, -1, 1, -1]),
        ("+,-,0", {}, "+,-,0", [0, 1, 2]),
        ("0,1,-100,-100", {"missing": -100}, "0,1", [0, 1, -1, -1]),
        ("none,mild,none", {}, "mild,none", [1, 0, 1]),
    ],
)
def test_what_means_unlabelled(cells, options, classes, labels):
    source = path_of(cells.split(","), **options).source
    assert (source.columns, source.labels.tolist()) == (classes.split(","), labels)


@pytest.mark.parametrize(
    "cells", ["-1,1,1,-1", "-1,0,1,", "-1,-1,-1,-1,120,35.5,7", "0,1,-100,-100", "2.5,-999,7,-999"]
)
def test_a_doubtful_marker_is_asked_about(cells):
    with pytest.raises(GdynError, match="--missing"):
        _ = path_of(cells.split(",")).source


def test_one_class_can_be_read_but_not_fitted():
    data = path_of(["fraud", "", "fraud"])
    assert data.source.labels.tolist() == [0, -1, 0]
    with pytest.raises(GdynError, match="Every label is 'fraud'"):
        _ = data.problem


def test_names_are_no_labels():
    nodes = [(node, f"Town {chr(64 + node)}", ["", "ab"[node > 6]][node % 2]) for node in range(1, 13)]
    assert tables(PATH, csv("Id,Label,side", nodes)).source.columns == ["a", "b"]
    assert tables(PATH, csv("id,side,name", [(node, side, name) for node, name, side in nodes])).source.columns == [
        "a",
        "b",
    ]
    with pytest.raises(GdynError, match="--label"):
        _ = tables(PATH, csv("Id,Label", [row[:2] for row in nodes])).source


def test_one_example_of_each_class_is_not_taken_for_names():
    assert len(path_of([*"abcdefgh", *[""] * 20]).source.columns) == 8


def without_edges(labels):
    return meaning_of(labels.astype(float), csr_array((len(labels), len(labels))))


DRAWS = {
    "classes": {
        "numbered": lambda rng, n: rng.integers(7, size=n),
        "many": lambda rng, n: rng.integers(40, size=4 * n),
        "skewed": lambda rng, n: rng.choice(18, n, p=rng.dirichlet(np.ones(18))),
        "few codes": lambda rng, n: rng.choice([3, 17, 22, 40, 95], 12),
        "many codes": lambda rng, n: rng.choice(rng.integers(1000, 9999, 30), 2 * n),
    },
    "quantity": {
        "counts": lambda rng, n: rng.poisson(6, n),
        "skewed counts": lambda rng, n: rng.lognormal(2, 1.2, n).round(),
        "ages": lambda rng, n: rng.integers(18, 80, n),
        "round prices": lambda rng, n: 50 * rng.lognormal(2.5, 0.8, n).round(),
        "few amounts": lambda rng, n: rng.integers(1000, size=10),
        "mostly zero": lambda rng, n: rng.integers(1000, size=n) * (rng.random(n) < 0.4),
    },
}


@pytest.mark.parametrize(("meaning", "name"), [(meaning, name) for meaning in DRAWS for name in DRAWS[meaning]])
def test_codes_and_counts_are_told_apart(meaning, name):
    rng = np.random.default_rng(0)
    found = [without_edges(DRAWS[meaning][name](rng, count)) for count in (200, 500, 3000) for _ in range(10)]
    assert found.count(meaning) >= 27
    assert found.count(meaning) + found.count("unclear") >= 29


def graph_where(closeness, rng):
    """Each node is joined to three of the 30 nodes that are next to it in `closeness`."""
    order, places = np.argsort(closeness), np.repeat(np.arange(len(closeness)), 3)
    others = np.clip(places + rng.integers(-15, 16, len(places)), 0, len(order) - 1)
    return np.c_[order[places], order[others]]


@pytest.mark.parametrize("labelled", [100, 600])
def test_the_graph_tells_counts_from_classes_with_the_same_histogram(labelled):
    rng = np.random.default_rng(0)
    values = rng.geometric(0.25, 600) - 1
    cells = pd.Series(np.where(np.arange(600) < labelled, values, np.nan))
    gradual = graph_where(values + rng.normal(0, 1.5, 600), rng)
    grouped = graph_where(rng.permutation(50)[values] + rng.random(600) / 2, rng)
    assert [Tables(edges, cells).source.kind for edges in (gradual, grouped)] == ["regression", "multiclass"]
    graphs = [SimpleNamespace(edge_index=edges.T, y=cells.to_numpy(copy=True)) for edges in (gradual, grouped)]
    assert [FromPyG(graph).kind for graph in graphs] == ["regression", "multiclass"]
    with pytest.raises(GdynError, match="--task"):
        _ = Tables(rng.integers(600, size=(900, 2)), cells).source


def test_many_classes_with_few_labels_are_no_quantity():
    rng = np.random.default_rng(0)
    assert {without_edges(rng.integers(60, size=70)) for _ in range(20)} <= {"classes", "unclear"}


def test_test_labels_have_no_say_in_the_task_or_the_features():
    rng = np.random.default_rng(0)
    split, labels = np.tile(["train", "val", "test"], 40), rng.integers(4, size=120)
    nodes = pd.DataFrame({"id": range(120), "split": split, "x": rng.random(120), "hint": labels * (split != "test")})
    edges = graph_where(labels, rng)
    for hidden in (labels, np.nan, rng.integers(1000, size=120)):
        source = Tables(edges, nodes.assign(label=np.where(split == "test", hidden, labels))).source
        assert (source.kind, [block.name for block in source.feature_blocks]) == ("multiclass", ["x"])
        np.testing.assert_allclose(source.features()[:, 0], (nodes.x - nodes.x.mean()) / nodes.x.std(ddof=0), atol=1e-5)


def test_the_columns_name_or_the_task_settles_a_doubt():
    cells = np.repeat(range(8), [60, 30, 15, 8, 4, 2, 1, 1])

    def kind(name, **options):
        return tables(PATH, csv(f"id,{name}", enumerate(cells)), **options).source.kind

    with pytest.raises(GdynError, match="--task multiclass or --task regression"):
        kind("label")
    assert [kind("n_orders"), kind("product_code")] == ["regression", "multiclass"]
    assert kind("label", task="regression") == "regression"


def test_whole_numbers_stored_as_floats_in_pyg():
    def data(y, **options):
        return FromPyG(SimpleNamespace(edge_index=np.array([[0], [1]]), y=np.array(y, np.float32)), **options)

    classes = data([0, 2, 1, np.nan, -1] * 10)
    assert (classes.kind, classes.labels[:5].tolist()) == ("multiclass", [0, 2, 1, -1, -1])
    assert data(np.random.default_rng(0).poisson(6, 300)).kind == "regression"
    assert data([0, 2, 1] * 10, task="regression").kind == "regression"
    with pytest.raises(GdynError, match="Give `task`"):
        _ = data([-1, 1] * 10).kind


@pytest.mark.parametrize("delimiter", " \t,")
@pytest.mark.parametrize("header", ["", "id,labels"])
@pytest.mark.parametrize("names", ["789", "abc"])
def test_a_line_may_hold_several_labels(delimiter, header, names):
    a, b, c = names
    source = tables(PATH, csv(header, [(1, a, b, c), (2, a, b), (3, b), (4,), (5, c), (6, a)], delimiter)).source
    assert source.columns == list(names)
    expected = [[1, 1, 1], [1, 1, 0], [0, 1, 0], [np.nan] * 3, [0, 0, 1], [1, 0, 0]]
    np.testing.assert_array_equal(source.labels[:6], expected)


@pytest.mark.parametrize(
    "nodes", ["1 a\n2 \n3 b\n", "2\n1 a\n3 b", "1\ta\r\n2\r\n3\tb\r\n", "1 0.5 a\n2 0.7 \n3 0.1 b\n"]
)
def test_a_line_may_end_before_its_label(nodes):
    assert tables(PATH, nodes).source.labels[:3].tolist() == [0, -1, 1]


def test_a_spreadsheet_pads_lines_of_several_labels():
    source = tables(PATH, "id,labels,,\n1,a,b,c\n2,b,,\n3,,,\n4,c,a,\n").source
    np.testing.assert_array_equal(source.labels[:4], [[1, 1, 1], [0, 1, 0], [np.nan] * 3, [1, 0, 1]])


@pytest.mark.parametrize("header", ["", "id,age,label"])
def test_a_table_with_cells_left_out_is_not_read_as_several_labels(header):
    with pytest.raises(GdynError, match="has 2 cells, and other rows have 3"):
        _ = tables(
            PATH, csv(header, [(node, 20 + node, node % 2)[: 3 - (node % 3 == 0)] for node in range(1, 13)])
        ).source


@pytest.mark.parametrize("nodes", ["1,a\n2,0.5,b\n3,0.7,a\n4,0.1,b\n", "1 New York\n2 Boston\n3 Boston\n4 Austin\n"])
def test_a_nodes_row_is_never_a_title(nodes):
    with pytest.raises(GdynError, match="row 1: the row of node '1'"):
        _ = tables(PATH, nodes).source


FLAGS = [[1, 0, np.nan], [0, 1, 1], [np.nan] * 3, [0, 0, 1]]


def test_a_list_of_flags_may_have_unknown_entries():
    for cells in (['"[1.0, 0.0, nan]"', '"[0.0, 1.0, 1.0]"'], ['"[1, 0, None]"', '"[0, 1, 1]"']):
        np.testing.assert_array_equal(path_of([*cells, "", '"[0, 0, 1]"']).source.labels, FLAGS)
    typed = pd.DataFrame({"label": [*FLAGS[:2], None, FLAGS[3]]})
    np.testing.assert_array_equal(Tables([(0, 1), (2, 3)], typed).source.labels, FLAGS)


@pytest.mark.parametrize("label", ["red, green,sky, blue", ["red", "green", "sky, blue"], "2,3,4"])
def test_several_columns_are_a_label_each(label):
    nodes = 'id,red,green,"sky, blue",x\n1,1,no,,3\n2,0,yes,1,4\n3,,,,5\n4,0,no,1,7\n'
    data = tables("1,2\n3,4\n", nodes, label=label)
    source = data.source
    assert (source.columns, [block.name for block in source.feature_blocks]) == (["red", "green", "sky, blue"], ["x"])
    np.testing.assert_array_equal(source.labels, FLAGS)
    np.testing.assert_array_equal(tables("1,2\n3,4\n", nodes).with_encoder(source.encoder).source.labels, FLAGS)
    with pytest.raises(GdynError, match="row 2: x holds '3'"):
        _ = data.with_settings(label="red,x").source


def test_where_only_the_ones_are_marked_a_labelled_nodes_blanks_are_zeros():
    labels = tables("1,2\n2,3\n", "id,a,b\n1,1,\n2,,\n3,1,1\n", label="a,b").source.labels
    np.testing.assert_array_equal(labels, [[1, 0], [np.nan, np.nan], [1, 1]])


def test_a_columns_name_may_hold_a_comma():
    nodes = 'id,"distance, km",x,y,label\n1,0.3,1,5,a\n2,0.5,2,7,b\n3,0.9,4,6,a\n'
    source = tables(PATH[:8], nodes, skip="x,distance, km").source
    assert [block.name for block in source.feature_blocks] == ["y"]


def test_the_task_multilabel_splits_at_commas():
    assert path_of(['"a, b"', '"c, d"', "a"], task="multilabel").source.columns == [*"abcd"]
    rows = 'id,label\n1,"Paris, Texas"\n1,Rome\n2,Rome\n'
    assert tables(PATH, rows, task="multilabel").source.columns == ["Paris, Texas", "Rome"]


def test_a_constant_last_column_is_not_the_label():
    nodes = [(node, ["red", "", "blue"][node % 3], "thing") for node in range(1, 13)]
    for listed in (nodes, nodes[:8]):
        assert tables(PATH, csv("id,colour,type", listed)).source.columns == ["blue", "red"]
    assert tables(PATH, "id,age,verdict\n1,30,fraud\n2,41,fraud\n").source.columns == ["fraud"]


@pytest.mark.parametrize("name", [":END_ID(Place)", "id_place"])
def test_a_key_is_no_quantity(name):
    assert tables(PATH, csv(f"id,{name}", [(node, 37 * node**2) for node in range(1, 13)])).source.kind == "multiclass"
