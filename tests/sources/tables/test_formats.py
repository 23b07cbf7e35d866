"""Other kinds of file and frame give what CSV does."""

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


@pytest.mark.parametrize("suffix", ["graphml", "gml", "gexf", "net", "mtx", "xlsx", "npy"])
def test_a_damaged_file_is_named(suffix):
    Path(f"graph.{suffix}").write_text("not a graph\n")
    with pytest.raises(GdynError, match=f"graph.{suffix}"):
        _ = Tables(f"graph.{suffix}", NODES).source
