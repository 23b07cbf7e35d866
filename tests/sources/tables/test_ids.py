"""Which columns hold the ids, and which ids are one node."""

import uuid

import numpy as np
import pandas as pd
import pytest
import torch

from lightning_gdyn.data import Tables
from lightning_gdyn.errors import GdynError
from tests.sources.tables.files import content, csv, tables

RNG = np.random.default_rng(0)
RING = [(node, node % 30 + 1) for node in range(1, 31)]
PAIRS = sorted({*RING, *((int(a), int(b)) for a, b in RNG.integers(1, 31, (60, 2)) if a != b)})
LABELS = [(node, "xy"[node > 15] if node % 2 else "") for node in range(1, 31)]
NODES = csv("id,label", LABELS)

LAYOUTS = {
    "edge id": ("~id,~from,~to,~label", lambda i, a, b: (500 + i, a, b, "route")),
    "index": (",a,b", lambda i, a, b: (i, a, b)),
    "index read back": ("Unnamed: 0,a,b", lambda i, a, b: (i, a, b)),
    "index of an unnamed frame": (",0,1", lambda i, a, b: (i, a, b)),
    "index without a header": ("", lambda i, a, b: (i, a, b)),
    "index from 1 under any name": ("nr,a,b", lambda i, a, b: (i + 1, a, b)),
    "key in words": ("ticket,a,b", lambda i, a, b: (f"t{i}", a, b)),
    "date first": ("when,a,b", lambda i, a, b: (f"2024-01-{i % 28 + 1:02}", a, b)),
    "seconds first": ("", lambda i, a, b: (1700000000 + 7 * i, a, b)),
    "verb between": ("", lambda i, a, b: (a, ["likes", "knows"][i % 2], b)),
    "small numbers between": ("a,stars,b", lambda i, a, b: (a, i % 5 + 1, b)),
    "small numbers after": ("", lambda i, a, b: (a, b, i % 5 + 1)),
    "ends reversed": ("dst_id,src_id", lambda i, a, b: (b, a)),
    "dates named as ends": ("from,to,a,b", lambda i, a, b: ("2024-01-01", "2024-02-01", a, b)),
    "floats": ("a,b", lambda i, a, b: (a, f"{b}.0")),
    "savetxt": ("", lambda i, a, b: (f"{a:.18e}", f"{b:.18e}")),
    "hash": ("#a,b", lambda i, a, b: (a, b)),
    "hash and space": ("# to,from", lambda i, a, b: (b, a)),
}


@pytest.mark.parametrize(("header", "row"), LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("listed", [LABELS, LABELS[::2]], ids=["all listed", "labelled listed"])
def test_the_ends_are_the_columns_that_hold_ids(header, row, listed):
    nodes = csv("id,label", listed)
    clean = content(tables(csv("source,target", PAIRS), nodes, directed=True))[:4]
    edges = csv(header, [row(index, *pair) for index, pair in enumerate(PAIRS)])
    assert content(tables(edges, nodes, directed=True))[:4] == clean


def test_a_column_that_counts_up_may_be_an_end():
    tree = [(child, child // 2, child % 3 + 1) for child in range(2, 31)]
    assert content(tables(csv("", tree), NODES))[:4] == content(tables(csv("", [row[:2] for row in tree]), NODES))[:4]


def test_three_columns_of_ids_that_the_data_cannot_rank_are_refused():
    with pytest.raises(GdynError, match="Give --source and --target"):
        _ = tables(csv("", [(index % 14 + 1, a, b) for index, (a, b) in enumerate(RING * 2)]), NODES).source


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (",user,label", lambda node, label: (node - 1, node, label)),
        ("id,user,label", lambda node, label: (f"key{node}", node, label)),
        ("colour,user", lambda node, label: (label, node)),
        ("#user,colour", lambda node, label: (f"{node}.0", label)),
    ],
)
def test_the_ids_are_the_column_that_the_edges_name(header, row):
    edges = csv("", PAIRS)
    assert content(tables(edges, csv(header, [row(*pair) for pair in LABELS]))) == content(tables(edges, NODES))


def test_a_header_of_names_may_start_with_a_hash():
    source = tables("#one\tother\na\tb\nb\tc\n", "#protein\tplace\na\tx\nc\ty\n", label="place", id="protein").source
    assert (list(source.ids), source.columns) == (list("abc"), ["x", "y"])
    source = tables("#one other\na b\nb c\n", "#protein place\na x\nc y\n").source
    assert (list(source.ids), source.columns) == (list("abc"), ["x", "y"])


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        ("10001,10002\n10002,501\n", "10001,a\n10002,b\n00501,a\n", "row 2: '501' is not in nodes.csv, but '00501' is"),
        ("1,2\n2.0,3\n", "1,a\n2,b\n3,a\n", "row 2: '2.0' is not in nodes.csv, but '2' is"),
        ("Ann,Bo\nBo,Cy\n", "Ann,a\nBo,b\ncy,a\n", "row 2: 'Cy' is not in nodes.csv, but 'cy' is"),
        ("0,1\n1,2\n2,3\n", "1,a\n2,b\n3,a\n4,b\n", "edges.csv seems to count nodes from 0, and nodes.csv from 1"),
    ],
)
def test_ids_that_the_files_write_differently_are_refused(edges, nodes, message):
    with pytest.raises(GdynError, match=message):
        _ = tables(edges, nodes).source


def test_uuids_are_ids():
    a, b = uuid.UUID(int=1), uuid.UUID(int=2)
    assert list(Tables([(a, b)], {a: "x", b: "y"}).source.ids) == [str(a), str(b)]


def test_arrays_are_read_by_their_shape():
    pairs, labels = np.array(PAIRS) - 1, pd.DataFrame({"label": [label or None for _, label in LABELS]})
    matrix = np.zeros((30, 30))
    matrix[tuple(pairs.T)] = 1
    clean = content(Tables(pairs, labels, directed=True))
    np.testing.assert_array_equal(clean[3], matrix.T)
    for edges in (pairs.T, torch.tensor(pairs.T), pairs.T.astype(float), matrix, matrix > 0, pd.DataFrame(matrix)):
        assert content(Tables(edges, labels, directed=True)) == clean
    assert content(Tables(pairs.T.tolist(), labels, directed=True)) == clean
    frame, nodes = pd.DataFrame(matrix), labels.to_csv(index_label="id")
    for text in (csv("", pairs.T), csv("", matrix, " "), frame.to_csv(), frame.to_csv(index=False)):
        assert content(tables(text, nodes, directed=True)) == clean


PURCHASES = [(int(user), int(item)) for user, item in RNG.integers(1, [31, 19], (300, 2))]


@pytest.mark.parametrize("header", ["user_id,item_id", "movieId,userId", "patient,gene", ""])
def test_two_numberings_are_kept_apart_or_asked_about(header):
    with pytest.raises(GdynError, match="--bipartite true"):
        _ = tables(csv(header, PURCHASES), NODES).source
    assert len(tables(csv(header, PURCHASES), NODES, bipartite=False).source.ids) == 30


def test_users_and_items_are_asked_about_though_no_row_pairs_equal_numbers():
    with pytest.raises(GdynError, match="--bipartite true"):
        _ = tables(csv("user,item", [(a, b) for a, b in PURCHASES if a != b]), NODES).source


@pytest.mark.parametrize("header", ["user_id,friend_id", "follower,followee", "paper,cited_paper", "a,b", ""])
def test_one_numbering_needs_no_flag(header):
    for pairs in (PAIRS, RNG.integers(1, 31, (300, 2))):
        assert len(tables(csv(header, pairs), NODES).source.ids) == 30


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("key", ["user", "id"])
def test_the_table_of_nodes_describes_one_of_two_kinds(order, key):
    edges = csv(",".join(["user", "item"][::order]), [pair[::order] for pair in PURCHASES])
    source = tables(edges, csv(f"{key},label", LABELS), bipartite=True).source
    linked = {(source.ids[a], source.ids[b]) for a, b in zip(*source.edges.undirected.nonzero(), strict=True) if a < b}
    assert linked == {(str(user), f"item:{item}") for user, item in PURCHASES}
    assert {name for name, label in zip(source.ids, source.labels, strict=True) if label >= 0} == {
        str(node) for node, label in LABELS if label
    }


def test_types_and_negative_weights_are_relations():
    edges, nodes = "source,target,weight,how\na,b,2,buys\nb,c,-3,buys\na,b,1,sees\n", "a,x\nb,y\nc,\n"

    def relations(**options):
        source = tables(edges, nodes, directed=True, **options).source
        assert source.edges.incoming.toarray().tolist() == [[0, 0, 0], [2, 0, 0], [0, 3, 0]]
        return {name: part.incoming.data.tolist() for name, part in source.relations.items()}

    assert relations() == {"negative": [3], "positive": [2]}
    assert relations(edge_type="how") == {"buys": [2], "buys, negative": [3], "sees": [1]}
    assert tables().source.relations == {}


def test_two_keys_are_the_ends_and_an_amount_is_not():
    lines = [(5000 + index // 3, index % 30 + 1, index % 17 + 1) for index in range(120)]
    clean = content(tables(csv("source,target", [line[:2] for line in lines]), NODES))[:4]
    for header in ("orderID,productID,pieces", "order,product,quantity"):
        assert content(tables(csv(header, lines), NODES))[:4] == clean
    with pytest.raises(GdynError, match="Give --source and --target"):
        _ = tables(csv("", lines), NODES).source


def test_a_prefix_that_only_the_edges_have_is_named():
    with pytest.raises(GdynError, match="writes 'doc:' before its ids"):
        _ = tables(csv("", [(index, f"doc:{a}", f"doc:{b}") for index, (a, b) in enumerate(PAIRS)]), NODES).source


def test_tables_that_share_few_ids_are_refused():
    edges = csv("a,b", [(a + 28, b + 28) for a, b in PAIRS])
    with pytest.raises(GdynError, match="Only 2 of the 30 ids"):
        _ = tables(edges, NODES).source
    assert len(tables(edges, NODES, id="id", source="a", target="b").source.ids) == 58
    assert len(tables("1,2\n2,3\n", NODES).source.ids) == 30
    assert len(tables(csv("", PAIRS), csv("id,label", [(1, "x"), (2, "y")])).source.ids) == 30


@pytest.mark.parametrize("null", ["\\N", "NULL", "NA", "nan", ""])
def test_a_null_end_is_no_node_unless_the_table_has_it(null):
    edges = csv("a,b", [*PAIRS, (1, null), (null, 2)])
    assert content(tables(edges, NODES)) == content(tables(csv("a,b", PAIRS), NODES))
    if null:
        source = tables(edges, f"{NODES}{null},x\n").source
        assert source.edges.undirected[[list(source.ids).index(null)]].nnz == 2


def test_labels_by_line_need_ids():
    with pytest.raises(GdynError, match="Add a column of ids"):
        _ = tables(csv("", PAIRS), "1\n2\n0\n").source


@pytest.mark.parametrize("ids", [np.arange(30), 7 * np.arange(30) + 900, np.arange(30) - 9, np.arange(30) << 58])
def test_whole_numbers_are_numbered_as_their_texts_are(ids):
    edges = pd.DataFrame(RNG.permutation(ids)[np.array(PAIRS) - 1], columns=["source", "target"])
    nodes = pd.DataFrame({"id": ids, "label": [label or None for _, label in LABELS]})
    typed, texts = Tables(edges, nodes).source, Tables(edges.astype(str), nodes.astype({"id": str})).source
    assert (typed.ids.tolist(), typed.labels.tolist()) == (texts.ids.tolist(), texts.labels.tolist())
    assert not (typed.edges.incoming != texts.edges.incoming).nnz
