import gzip
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from lightning_gdyn.data import Tables
from lightning_gdyn.errors import GdynError
from lightning_gdyn.models import GCN
from lightning_gdyn.runs import evaluate, fit
from lightning_gdyn.tasks import Accuracy
from tests.sources.tables.files import EDGES, IDS, NODES, content, path_of, rows, tables


def test_what_a_clean_pair_of_files_holds():
    ids, labels, classes, weights, features = content(tables())
    assert (ids, labels, classes) == (IDS, [1, 0, 1, 0, -1], ["ham", "spam"])
    expected = np.zeros((5, 5))
    expected[[0, 1, 3, 4], [1, 3, 4, 2]] = 1.5, 2, 0.25, 1200.5
    np.testing.assert_array_equal(weights, expected + expected.T)
    ages = np.array([31.5, 45, -3, np.nan, 1234.5])
    standard = np.nan_to_num((ages - np.nanmean(ages)) / np.nanstd(ages))
    np.testing.assert_allclose(np.transpose(features), [standard, np.isnan(ages), [0, 1, 0, 1, 0], [1, 0, 0, 0, 1]])


ORDINARY = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2).rstrip(),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "thousands points": lambda text: text.replace(",", ";").replace(".", ",").replace("12", "1.2"),
    "thousands commas": lambda text: text.replace("1234.5", '"1,234.5"').replace("1200.5", '"1,200.5"'),
    "quotes": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "spaced quotes": lambda text: "".join('"' + line.replace(",", '", "') + '"\n' for line in text.splitlines()),
    "spaces": lambda text: text.replace(",", " , ").replace("\n", " \n"),
    "header in capitals": lambda text: text.split("\n")[0].upper() + text[text.index("\n") :],
    "title": lambda text: "Members of the club\n\n" + text,
    "title as wide as the table": lambda text: "Members" + "," * text.split("\n")[0].count(",") + "\n" + text,
    "comments": lambda text: "# Exported: today, by, me\n#note\n" + text + "# The end\n",
    "comment as wide as the table": lambda text: text + "# The end" + ", really" * text.split("\n")[0].count(","),
    "empty rows": lambda text: text.replace("\n", "\n\n  \n,,\n"),
    "separators after rows": lambda text: rows(text, lambda body: [line.replace("\n", ",\n") for line in body]),
    "rows reversed": lambda text: rows(text, reversed),
    "rows repeated": lambda text: rows(text, lambda body: body * 2),
    "joined to itself": lambda text: text * 2,
    "accents decomposed": lambda text: text.replace("ë", "e\u0308", 1).replace("é", "e\u0301", 1),
    "columns reversed": lambda text: "".join(
        ",".join(line.split(",")[-1:] + line.split(",")[:-1]) + "\n" for line in text.splitlines()
    ),
}


@pytest.mark.parametrize("change", ORDINARY.values(), ids=ORDINARY)
def test_an_ordinary_file_reads_as_a_clean_one(change):
    clean = content(tables())
    assert content(tables(change(EDGES), NODES)) == clean
    assert content(tables(EDGES, change(NODES))) == clean


@pytest.mark.parametrize("first", ["", "one,other\n", "Title\none,other\n", "A long title\n"])
@pytest.mark.parametrize("names", ["1234", "abcd", ["#a", "#b", "#c", "#d"]])
def test_a_header_is_told_from_data(first, names):
    a, b, c, d = names
    data = tables(f"{first}{a},{b}\n{b},{c}\n{c},{d}\n", f"{first}{a},\n{b},x\n{c},y\n{d},x\n")
    assert (list(data.source.ids), data.source.labels.tolist()) == (list(names), [-1, 0, 1, 0])
    assert data.source.edges.undirected.nnz == 6


def test_columns_by_number_and_edges_parted_by_spaces():
    edges, nodes = "% a comment\n 2  a   b\n 3  b   c\n", "x,1,a\ny,2,b\nx,3,c\n"
    data = tables(edges, nodes, source=2, target="3", weight=1, id=-1, label=1)
    assert content(data)[:4] == (list("abc"), [0, 1, 0], ["x", "y"], [[0, 2, 0], [2, 0, 3], [0, 3, 0]])


def test_gzip_parquet_frames_and_encodings_agree():
    clean = content(tables())
    folder = Path("a [copy] *")
    folder.mkdir()
    text = dict.fromkeys(["source", "target", "id"], str)
    frames = [pd.read_csv(name, dtype=text, keep_default_na=False, na_values="") for name in ("edges.csv", "nodes.csv")]
    for name, frame in zip(("edges", "nodes"), frames, strict=True):
        (folder / f"{name}.CSV.GZ").write_bytes(gzip.compress(Path(f"{name}.csv").read_bytes()))
        frame.to_parquet(folder / f"{name}.parquet")
    assert content(Tables(*frames)) == content(Tables(frames[0], frames[1].set_index("id"))) == clean
    for suffix in ("CSV.GZ", "parquet"):
        assert content(Tables(folder / f"edges.{suffix}", folder / f"nodes.{suffix}")) == clean
    for encoding in ("cp1252", "utf-16"):
        assert content(tables(EDGES.encode(encoding), NODES.encode(encoding), encoding=encoding)) == clean
    for marked in ("utf-8-sig", "utf-16", "utf-32"):
        assert content(tables(EDGES.encode(marked), NODES)) == clean
        assert content(tables(EDGES.encode(marked), NODES.encode("cp1252"), encoding="cp1252")) == clean


def test_a_matrix_and_a_networkx_graph():
    graph = nx.karate_club_graph()
    weights, clubs = nx.to_numpy_array(graph), pd.Series(nx.get_node_attributes(graph, "club"))
    for data in (Tables(graph), Tables(csr_array(weights), clubs.to_frame("club")), Tables(graph, clubs.to_dict())):
        ids, labels, classes, matrix, _ = content(data)
        assert (ids, [classes[label] for label in labels]) == ([str(node) for node in graph], clubs.tolist())
        np.testing.assert_array_equal(matrix, weights)


def test_typed_columns():
    nodes = pd.DataFrame(
        {
            "id": [2**63 - 1, 5, 6],
            "embedding": [[1.0, 0.0], [0.0, 1.0], None],
            "joined": pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-03"]),
            "member": [True, False, True],
            "label": [3.0, np.nan, 0.0],
        }
    )
    ids, labels, classes, _, features = content(Tables([(2**63 - 1, 5), (5, 6)], nodes, task="multiclass"))
    assert (ids, labels, classes) == (["5", "6", str(2**63 - 1)], [-1, 0, 1], ["0", "3"])
    expected = [[0, 0, 1], [1, 0, 0], [0, 1, 0], [0, 1.5**0.5, -(1.5**0.5)], [0, 1, 1]]
    np.testing.assert_allclose(np.transpose(features), expected, atol=1e-6)


def test_directions_are_kept_when_asked():
    assert tables(directed=True).source.edges.incoming.nnz == 4
    assert tables(directed=True).source.edges.incoming[1, 0] == 1.5


def test_all_that_is_left_out_is_told():
    source = tables("# A note\n" + EDGES + "7,7,1\n7,007,1\n7,new,1\n", NODES + "lone,1,Lyon,\n").source
    assert list(source.ids) == [*IDS, "lone", "new"]
    assert source.notes == [
        "nodes.csv, row 7: 'lone' is not in edges.csv; kept 1 such node, without edges.",
        "edges.csv: skipped 1 row above the table, from '# A note'.",
        "edges.csv, row 9: 'new' is not in nodes.csv; kept 1 such node, unlabelled.",
        "edges.csv, row 7: left out 1 row from a node to itself, or with weight 0.",
        "edges.csv: merged 1 row into an edge listed before; the largest weight counts.",
    ]


def test_columns_that_are_no_features_are_named():
    count = 30
    names, dates = [f"name {node}" for node in range(count)], [f"{node + 1}/01/2024" for node in range(count)]
    columns = names, dates, ["same"] * count, [""] * count, range(count), [1, 2, 3] * 10, [4, 5] * 15
    data = path_of("ab" * 15, *columns, skip="x4", categorical=["X5"])
    assert data.source.summary[-1] == (
        "Features: 2 numeric (x1, x6); 1 categorical (x5); skipped x0 (names that seldom repeat); "
        "skipped x2 (constant); skipped x3 (empty); skipped x4 (as asked)."
    )
    assert data.graph.host_features().shape == (count, 5)


@pytest.mark.parametrize(
    ("labels", "kind", "columns", "expected"),
    [
        (["NA", "EU", "", "AS"], "multiclass", ["AS", "EU", "NA"], [2, 1, -1, 0]),
        (["+", "#N/A", "?", "-"], "binary", ["+", "-"], [0, -1, -1, 1]),
        (["-1", "1", "NA", "1.0"], "binary", ["-1", "1"], [0, 1, -1, 1]),
        (["10", "200", "9"] * 2, "multiclass", ["9", "10", "200"], [1, 2, 0] * 2),
        (["1.5", "", "-2"], "regression", ["label"], [1.5, np.nan, -2]),
        (["120", "340", "95"], "regression", ["label"], [120, 340, 95]),
        (["a;b", "a", "b"], "multilabel", ["a", "b"], [[1, 1], [1, 0], [0, 1]]),
        (['"Paris, Texas"', "Paris"], "binary", ["Paris", "Paris, Texas"], [1, 0]),
        (["a | b", "", "b"], "multilabel", ["a", "b"], [[1, 1], [np.nan, np.nan], [0, 1]]),
    ],
)
def test_the_task_follows_from_the_labels(labels, kind, columns, expected):
    source = path_of(labels).source
    assert (source.kind, source.columns) == (kind, columns)
    np.testing.assert_array_equal(source.labels, expected)


def test_many_nodes_with_a_row_per_label_are_multilabel():
    nodes = "".join(f"{node},{label}\n" for node in range(12) for label in ("a", "bc"[node % 2]))
    np.testing.assert_array_equal(tables("0,1\n", nodes).source.labels, [[1, 1, 0], [1, 0, 1]] * 6)


@pytest.mark.parametrize(
    ("edges", "nodes", "options", "message"),
    [
        (EDGES, NODES + "\n7,45,Lyon,spam\n", {}, "nodes.csv, row 8: node '7' has 'spam' .* but 'ham' in row 3"),
        (EDGES, NODES + "7,46,Lyon,ham\n", {}, "nodes.csv, row 7: node '7' has '46' for age, but '45' in row 3"),
        (EDGES, NODES.replace("Lyon,ham", "Lyon,Spam", 1), {}, "nodes.csv, row 3: the label 'Spam' looks like 'spam'"),
        ("n1,n2\nn2,n3\n", "id,label\n1,a\n2,b\n", {}, "nodes.csv, row 2: neither '1' nor any other id .* like 'n1'"),
        (EDGES.encode("cp1252"), NODES, {}, "edges.csv, row 4: the byte 0xeb is not utf-8.*--encoding"),
        (EDGES, NODES, {"encoding": "klingon"}, "no encoding klingon"),
        ("# A\n\n" + EDGES + "\n7\n", NODES, {}, "edges.csv, row 9: '7' has 1 cell, and other rows have 3"),
        (EDGES, NODES + ",7,Lyon,ham\n", {}, "nodes.csv, row 7: id is blank"),
        (EDGES + "7,NA,\n", NODES, {}, "edges.csv, row 6: weight .* a blank"),
        ('a,b,weight\n7,NA,"1,200"\n7,007,3\n', NODES, {}, "edges.csv, row 2: the comma in '1,200'.*--decimal"),
        (EDGES, NODES.replace("45", "about 45"), {}, "nodes.csv, row 3: age holds numbers, and 'about 45'"),
        (EDGES, NODES.replace("45", "inf"), {}, "nodes.csv, row 3: age holds numbers, and 'inf'"),
        (EDGES, NODES.replace("Lyon,ham", 'Lyon,"ham', 1), {}, "nodes.csv, row 3: a quote opens and is never closed"),
        (EDGES, NODES.replace(",ham", ',"ham'), {}, "nodes.csv, row 3: .* line break"),
        (EDGES, NODES + "Total,1308,,\n", {}, "nodes.csv, row 7: .* totals"),
        (EDGES, NODES, {"label": "kind"}, "no column kind. Its columns are id, age, city, label"),
        (EDGES, NODES, {"id": 9}, "no column 9.* give --id a name"),
        (EDGES, NODES, {"split_column": "city"}, "nodes.csv, row 2: 'Orléans' is not a split"),
        (EDGES, NODES, {"task": "regression"}, "nodes.csv, row 2: label holds numbers, and 'spam'"),
        (EDGES, NODES.replace("spam", "ham"), {}, "Every label is 'ham'"),
        (EDGES, NODES.replace("spam", "").replace("ham", ""), {}, "no labels in label of nodes.csv"),
        ("", NODES, {}, "edges.csv is empty"),
        (EDGES, "id,label\n", {}, "nodes.csv has a header and no rows"),
    ],
)
def test_an_ambiguous_file_is_refused(edges, nodes, options, message):
    with pytest.raises(GdynError, match=message) as refusal:
        _ = tables(edges, nodes, **options).problem
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(("decimal", "weight"), [(".", 1200), (",", 1.2)])
def test_the_decimal_mark_settles_a_comma(decimal, weight):
    assert tables('a,b,weight\n7,NA,"1,200"\n', decimal=decimal).source.edges.incoming.max() == weight


@pytest.mark.parametrize("name", ["missing.csv", "cut.csv.gz", "text.parquet"])
def test_a_file_that_cannot_be_read_is_named(name):
    tables()
    Path("cut.csv.gz").write_bytes(gzip.compress(EDGES.encode())[:-9])
    Path("text.parquet").write_text("a,b\n")
    with pytest.raises(GdynError, match=f"Cannot read .*{name}"):
        _ = Tables(name, "nodes.csv").source


def test_the_limits(monkeypatch):
    with pytest.raises(GdynError, match=r"10,001 classes .* limit of 10,000"):
        _ = path_of([f"c{node}" for node in range(10_001)], task="multiclass").source
    monkeypatch.setattr("lightning_gdyn.sources.tables.encode.targets.total_bytes", lambda device: 100)
    with pytest.raises(GdynError, match="5 nodes with 2 classes need"):
        _ = tables().source


def test_an_inductive_fit_learns_nothing_of_the_test_nodes():
    def training_features(sizes, colours):
        data = path_of("ababab", sizes, colours, ["train"] * 4 + ["val", "test"], split_column="x2", inductive=True)
        assert [part.tolist() for part in data.nodes] == [[0, 1, 2, 3], [4], [5]]
        return data.train.graph.host_features()

    features = training_features([1, 2, 3, 4, 5, 6], "rgrgrg")
    np.testing.assert_allclose(features[:, 0], np.array([-3, -1, 1, 3]) / 5**0.5, rtol=1e-6)
    np.testing.assert_array_equal(training_features([1, 2, 3, 4, 5, 1e6], "rgrgra"), features)
    np.testing.assert_array_equal(training_features([1, 2, 3, 4, 5, ""], "rgrgrg"), features)


@pytest.mark.parametrize(("labels", "kind"), [("bd", "binary"), ("bde", "multiclass"), (["b|d", "d"], "multilabel")])
def test_a_class_of_test_nodes_alone_changes_only_the_test_score(labels, kind):
    def fitted(last):
        parts = ["train"] * 6 + ["val"] * 5 + ["test"]
        data = path_of([*(labels * 6)[:11], last], np.sqrt(range(12)), parts, split_column="x1", metric=Accuracy())
        return fit(GCN(), data, save=False, max_epochs=3)

    known, unknown = fitted("d"), fitted("a")
    assert (unknown.model.task.kind, unknown.model.task.columns) == (kind, known.model.task.columns)
    assert unknown.scores.equal(known.scores)
    assert unknown.metrics["test"] == ((unknown.scores[-1] <= 0.5).double().mean() if kind == "multilabel" else 0)


def test_a_network_takes_only_tables_that_are_scaled_as_its_own():
    def table(sizes, colours="rgrgrg", **options):
        return path_of([*"ababab", ""][: len(sizes)], sizes, colours, train_fraction=0.7, **options)

    def checkpoint(**options):
        return fit(GCN(), table(range(6), metric=Accuracy(), **options), max_epochs=1).folder / "checkpoints/best.ckpt"

    whole, inductive = checkpoint(), checkpoint(inductive=True)
    for sizes, colours in (([0, 1, 2, 3, 4, 500], "rgrgrg"), (range(6), "rzrzrz")):
        with pytest.raises(GdynError, match="trained with others"):
            evaluate(whole, table(sizes, colours), stage="predict")
    assert len(evaluate(whole, table(range(6)), stage="predict").scores) == 6
    assert len(evaluate(whole, table(range(7), "rgrgrgr"), stage="predict").scores) == 7
    assert len(evaluate(inductive, table(range(7), "rgrgrga", inductive=True), stage="predict").scores) == 7


@pytest.mark.parametrize("model", ["RP", "GCN --trainer.max_epochs 3 --data.inductive true"])
def test_a_checkpoint_finds_its_tables_from_any_folder(gdyn, monkeypatch, model):
    path_of("a" * 15 + "b" * 15, np.sqrt(range(30)))
    fitted = gdyn(
        "fit --data Tables --data.edges edges.csv --data.nodes nodes.csv --data.label 3 --data.metric Accuracy "
        f"--model {model}"
    )
    assert "Nodes: 30" in fitted.err
    monkeypatch.chdir(next(Path("runs").iterdir()))
    assert gdyn("test --ckpt_path checkpoints/best.ckpt").metrics["test"] == fitted.metrics["test"]
    gdyn("predict --ckpt_path checkpoints/best.ckpt")
    assert pd.read_csv("predictions.csv")["id"].tolist() == [f"n{node:05}" for node in range(30)]


@pytest.mark.parametrize(
    ("folder", "edges", "nodes", "expected"),
    [
        ("lastfm-asia", "lastfm_asia_edges.csv", "lastfm_asia_target.csv", (7624, 27806, "multiclass", 18)),
        ("cora-linqs", "cora.cites", "cora.content", (2708, 5278, "multiclass", 7)),
        ("blogcatalog", "edges.csv", "group-edges.csv", (10312, 333983, "multilabel", 39)),
    ],
)
def test_real_tables_need_no_option(real, folder, edges, nodes, expected):
    data = Tables(real(f"tables/{folder}") / edges, real(f"tables/{folder}") / nodes)
    assert (data.graph.num_nodes, data.graph.edges.undirected.nnz // 2, data.kind, data.task.width) == expected
