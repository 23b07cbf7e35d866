"""Other kinds of file and frame give what CSV does."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.io

from lightning_gdyn.data import Tables
from lightning_gdyn.errors import GdynError
from tests.sources.tables.files import content

EDGES = pd.DataFrame({"source": [*"abcde"], "target": [*"bcdef"], "weight": [1.5, 2, 1, 4, 0.25]})
NODES = pd.DataFrame(
    {
        "id": [*"abcdef"],
        "size": [1.234, 2, 0.5, 7, 3, 1],
        "city": ["Lyon", "Nice"] * 3,
        "team": ["u", "u", None, "v", None, "v"],
    }
)


@pytest.fixture
def clean():
    return content(Tables(EDGES, NODES))


def test_polars_and_arrow_frames(clean):
    assert content(Tables(pa.table(EDGES), pa.table(NODES))) == clean
    nodes = pl.from_pandas(NODES).with_columns(pl.col("city").cast(pl.Categorical))
    assert content(Tables(pl.from_pandas(EDGES), nodes)) == clean


def test_a_workbook_with_a_sheet_for_each_table(clean):
    with pd.ExcelWriter("graph.xlsx") as book:
        NODES.to_excel(book, sheet_name="Nodes", index=False, startrow=2, startcol=1)
        EDGES.to_excel(book, sheet_name="Edges")
    assert content(Tables("graph.xlsx", "graph.xlsx")) == clean


def test_a_folder_of_parquet_parts(clean):
    Path("nodes").mkdir()
    Path("nodes/_SUCCESS").touch()
    NODES[:2].to_parquet("nodes/part-0.parquet")
    NODES[2:].to_parquet("nodes/part-1.parquet")
    assert content(Tables(EDGES, "nodes")) == clean


def test_several_tables_are_joined_on_their_ids(clean):
    NODES[["id", "size", "city"]].to_csv("facts.csv", index=False)
    teams = NODES[["id", "team"]].dropna()[::-1].rename(columns={"id": "member"})
    teams.to_csv("teams.csv", index=False)
    for nodes in ("facts.csv,teams.csv", ["teams.csv", "facts.csv"], ["facts.csv", teams], [NODES[:3], NODES[3:]]):
        assert content(Tables(EDGES, nodes)) == clean
    with pytest.raises(GdynError, match=r"row 1: node 'a' has '9' for size, but '1.234' in facts.csv, row 2"):
        _ = Tables(EDGES, ["facts.csv", NODES.assign(size=9)], label="team").source


@pytest.mark.parametrize("suffix", ["graphml", "gml", "gexf", "net", "graphml.gz"])
def test_a_graph_file_with_its_nodes_attributes(suffix, clean):
    graph = nx.from_pandas_edgelist(EDGES, edge_attr="weight")
    write = getattr(nx, "write_" + {"net": "pajek", "graphml.gz": "graphml"}.get(suffix, suffix))
    write(graph, f"bare.{suffix}")
    assert content(Tables(f"bare.{suffix}", NODES)) == clean
    for name, row in NODES.set_index("id").iterrows():
        graph.nodes[name].update(row.dropna().astype(str))
    write(graph, f"full.{suffix}")
    assert content(Tables(f"full.{suffix}", label="team")) == clean
    assert content(Tables(f"full.{suffix}", NODES[["id", "team"]])) == clean


@pytest.mark.parametrize("first", [0, 1])
def test_matrix_market_counts_as_the_nodes_do(first, clean):
    scipy.io.mmwrite("graph.mtx", nx.to_scipy_sparse_array(nx.from_pandas_edgelist(EDGES, edge_attr="weight")))
    assert content(Tables("graph.mtx", NODES.assign(id=np.arange(6) + first)))[1:] == clean[1:]


@pytest.mark.parametrize(
    "suffix", ["graphml", "gml", "gexf", "net", "mtx", "xlsx", "npy", "db", "json", "feather", "zip", "xz"]
)
def test_a_damaged_file_is_named(suffix):
    Path(f"graph.{suffix}").write_text("not a graph\n")
    with pytest.raises(GdynError, match=f"graph.{suffix}"):
        _ = Tables(f"graph.{suffix}", NODES).source


def database(path, **frames):
    with closing(sqlite3.connect(path)) as connection:
        for name, frame in frames.items():
            frame.to_sql(name, connection, index=False)


@pytest.mark.parametrize("suffix", ["csv.bz2", "csv.xz", "csv.zip", "feather", "json", "jsonl.gz", "sqlite"])
def test_a_format_is_known_by_its_name(suffix, clean):
    for name, frame in {f"edges.{suffix}": EDGES, f"nodes.{suffix}": NODES}.items():
        if suffix == "sqlite":
            database(name, rows=frame)
        elif "json" in suffix:
            frame.to_json(name, orient="records", lines="jsonl" in suffix)
        else:
            frame.to_feather(name) if suffix == "feather" else frame.to_csv(name, index=False)
    assert content(Tables(f"edges.{suffix}", f"nodes.{suffix}", label="team")) == clean


def test_the_last_of_a_records_keys_is_not_taken_for_the_label():
    NODES.to_json("nodes.json", orient="records")
    with pytest.raises(GdynError, match="--label: one of size, city, team"):
        _ = Tables(EDGES, "nodes.json").source


def test_a_database_gives_its_edges_and_nodes_or_the_tables_that_are_named(clean):
    odd = 'a, "b"; DROP TABLE edges'
    database("shop?#1.db", other=EDGES[:2], Nodes=NODES, edges=EDGES, **{odd: NODES[["id", "team"]]})
    before = Path("shop?#1.db").read_bytes()
    assert content(Tables("shop?#1.db")) == content(Tables("shop?#1.db", "shop?#1.db")) == clean
    named = Tables("shop?#1.db:other", f"shop?#1.db:{odd}")
    assert (named.source.edges.undirected.nnz, named.source.features) == (4, None)
    assert {path.name for path in named.input_files} == {"shop?#1.db"}
    with pytest.raises(GdynError, match=r"no table called orders\. It has other, Nodes, edges"):
        _ = Tables("shop?#1.db:orders", NODES).source
    with pytest.raises(GdynError, match="No such file"):
        _ = Tables("absent.db", NODES).source
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_a_database_keeps_long_ids_beside_nulls():
    database("g.db", edges=pd.DataFrame({"a": [1, 2], "b": pd.array([2**60 + 1, None], "Int64")}))
    assert list(Tables("g.db", {1: "x", 2: "y"}).source.ids) == ["1", "2", str(2**60 + 1)]


def test_a_workbook_is_read_as_it_is_seen(clean):
    with pd.ExcelWriter("book.xlsx") as book:
        NODES.assign(team=[*"xyxyxy"]).to_excel(book, sheet_name="Old", index=False)
        NODES.assign(team=["u", None, None, "v", None, "v"]).to_excel(book, sheet_name="Now", index=False)
        book.sheets["Now"].merge_range("D2:D3", "u")
        book.sheets["Now"].activate()
        book.sheets["Old"].hide()
    assert content(Tables(EDGES, "book.xlsx")) == clean
    assert Tables(EDGES, "book.xlsx:old").source.columns == ["x", "y"]
    assert Tables(EDGES, "book.xlsx", reading={"version": 2}).source.columns == ["x", "y"]


def test_a_banner_above_a_sheets_header_is_skipped(clean):
    with pd.ExcelWriter("book.xlsx") as book:
        EDGES.set_axis(["Vertex 1", "Vertex 2", "weight"], axis=1).to_excel(
            book, sheet_name="Edges", index=False, startrow=1
        )
        NODES.rename(columns={"id": "Vertex"}).to_excel(book, sheet_name="Vertices", index=False, startrow=1)
        book.sheets["Edges"].write("C1", "Visual Properties")
        book.sheets["Vertices"].write_row("B1", ["Metrics", "Other Columns"])
    assert content(Tables("book.xlsx")) == clean


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1000"])
def test_a_stray_cell_is_refused_before_the_sheet_is_loaded(cell, clean):
    with pd.ExcelWriter("book.xlsx") as book:
        for name in ("stray", "formatted"):
            NODES.to_excel(book, sheet_name=name, index=False)
        book.sheets["stray"].write(cell, "oops")
        book.sheets["formatted"].write_blank(cell, None, book.book.add_format({"bold": True}))
    with pytest.raises(GdynError, match=f"as far as {cell}"):
        _ = Tables(EDGES, "book.xlsx").source
    assert content(Tables(EDGES, "book.xlsx:formatted")) == clean


def test_a_file_is_refused_while_it_unpacks(monkeypatch):
    Path("same.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 5_000_000))
    with pytest.raises(GdynError, match="over 500 times its size"):
        _ = Tables("same.csv.gz", NODES).source
    Path("short.csv").write_bytes(b"a,b\n" * 1000)
    monkeypatch.setattr("lightning_gdyn.sources.tables.read.limits.total_bytes", lambda device: 40_000)
    with pytest.raises(GdynError, match=r"short\.csv needs more than this machine's"):
        _ = Tables("short.csv", NODES).source


def arcs(data):
    source = data.source
    entries = source.edges.incoming.tocoo()
    return {source.ids[a] + source.ids[b]: w for a, b, w in zip(entries.col, entries.row, entries.data, strict=True)}


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ("*Arcslist\n1 2 3\n4 1\n", {"ab": 1, "ac": 1, "da": 1}),
        ("*Edgeslist\n1 2 3\n", {"ab": 1, "ac": 1, "ba": 1, "ca": 1}),
        ('*Arcs :1 "likes"\n1 2 5\n% next\n\n*Arcs :2\n3 4\n*Edges\n2 3 2\n', {"ab": 5, "cd": 1, "bc": 2, "cb": 2}),
        (
            "*Matrix\n0 0.5 0 0\n0 0 0 0\n0 0 0 0\n1 0 0 0\n*Partition p\n*Vertices 4\n1\n1\n2\n2\n",
            {"ab": 0.5, "da": 1},
        ),
    ],
)
def test_every_section_of_a_pajek_file(sections, expected):
    Path("g.net").write_text('*Vertices 4\n1 "a"\n2 "b"\n3 "c"\n4 "d"\n' + sections, newline="\r")
    data = Tables("g.net", NODES[:4], directed=True)
    assert (list(data.source.ids), arcs(data)) == (list("abcd"), expected)


def test_the_defaults_of_a_graph_file_fill_its_gaps():
    graph = nx.Graph(
        [("a", "b", {"weight": 5.0}), ("b", "c")], node_default={"kind": "ok"}, edge_default={"weight": 9.0}
    )
    graph.nodes["a"]["kind"] = "fraud"
    nx.write_graphml(graph, "g.graphml")
    data = Tables("g.graphml")
    assert (data.source.labels.tolist(), arcs(data)) == ([0, 1, 1], {"ab": 5, "ba": 5, "bc": 9, "cb": 9})


@pytest.mark.parametrize("key", ["links", "edges"])
def test_node_link_json(key, clean):
    nodes = [row.dropna().to_dict() for _, row in NODES.iterrows()]
    Path("g.json").write_text(json.dumps({"nodes": nodes, key: EDGES.to_dict("records")}))
    assert content(Tables("g.json", label="team")) == clean


def test_an_edges_nested_attributes_are_passed_over():
    graph = nx.from_pandas_edgelist(EDGES)
    nx.set_edge_attributes(graph, {edge: {"fill": "#0000e1"} for edge in graph.edges}, "graphics")
    nx.write_gml(graph, "g.gml")
    NODES.to_csv("nodes.csv", index=False)
    for edges in ("g.gml", graph):
        assert content(Tables(edges, "nodes.csv")) == content(Tables(EDGES[["source", "target"]], NODES))


def test_an_undirected_graph_keeps_both_directions():
    graph = nx.from_pandas_edgelist(EDGES, edge_attr="weight")
    nx.write_graphml(graph, "g.graphml")
    for edges in (graph, "g.graphml"):
        assert arcs(Tables(edges, NODES, directed=True)) == arcs(Tables(EDGES, NODES))
    assert len(arcs(Tables(nx.DiGraph(EDGES[["source", "target"]].to_numpy().tolist()), NODES, directed=True))) == 5
