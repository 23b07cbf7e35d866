"""Reading more rows as earlier ones were read."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from lightning_gdyn.data import Tables
from lightning_gdyn.errors import GdynError
from lightning_gdyn.sources.tables.encoder import Encoder
from tests.sources.tables.files import dense, tables

RNG = np.random.default_rng(0)
IDS = [f"n{node:02}" for node in range(40)]
EDGES = pd.DataFrame({"a": IDS[1:], "b": IDS[:-1], "weight": RNG.normal(size=39), "how": RNG.choice(["x", "y"], 39)})
NODES = pd.DataFrame(
    {
        "user": IDS,
        "size": [*RNG.normal(size=39), None],
        "city": RNG.choice(["Lyon", "Nice"], 40),
        "zip": RNG.choice([10115, 20095, 80331], 40),
        "joined": [f"{RNG.integers(1, 29):02}/0{RNG.integers(1, 10)}/2024" for _ in IDS],
        "place": RNG.normal(size=(40, 2)).tolist(),
        "member": RNG.random(40) < 0.5,
        "title": [" ".join(RNG.choice([*"abcdefgh"], 4)) for _ in IDS],
        "team": ["u", "v", None, "v"] * 10,
    }
)


@pytest.fixture(scope="module")
def original():
    return Tables(EDGES, NODES, edge_type="how")


@pytest.fixture
def encoder(original):
    torch.save(original.source.encoder.state(), "encoder.pt")
    return Encoder.from_state(torch.load("encoder.pt", weights_only=True))


def test_each_row_alone_gets_the_features_that_it_had(original, encoder):
    assert (encoder, encoder.blocks) == (original.source.encoder, original.source.feature_blocks)
    assert len(encoder.blocks) == 8
    for node in (*range(8), 39):
        row = NODES[node : node + 1].drop(columns="team")
        row[row.columns[::-1]].to_csv("new.csv", index=False)
        for table in (row, row.to_dict("records"), row.to_dict("records")[0], "new.csv"):
            new = encoder.read(table)
            assert (new.ids.tolist(), new.pairs.shape) == ([IDS[node]], (2, 0))
            np.testing.assert_allclose(new.features.toarray()[0], dense(original)[node], atol=1e-6)


def test_new_edges_keep_their_ends_weights_and_relations(encoder):
    Path("new.csv").write_text("how,b,a,weight\nx,n01,new,-2\nz,new,n02,3\n")
    new = encoder.read(NODES[:1].assign(user="new"), "new.csv")
    assert (new.pairs.tolist(), new.weights.tolist()) == ([["new", "n02"], ["n01", "new"]], [2, 3])
    assert new.relations.tolist() == ["x, negative", "z"]
    assert encoder.read(NODES[:1], EDGES[:0]).weights.shape == (0,)


def test_unseen_categories_and_words_count_for_nothing(encoder):
    features = encoder.read(NODES[:1].assign(city="Oslo", title="unheard of")).features.toarray()
    empty = {block.name for block in encoder.blocks if not features[0, block.columns].any()}
    assert empty - {"member"} == {"city", "title"}


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NODES.drop(columns="city"), None, "no column city, which the model reads"),
        (NODES.drop(columns="user"), None, "no column user"),
        (NODES, EDGES.drop(columns="weight"), "no column weight"),
        (NODES.assign(size="large"), None, "size holds numbers, and 'large'"),
        (NODES.assign(place="1 2 3"), None, "place needs 2 numbers"),
    ],
)
def test_rows_that_do_not_fit_are_refused(encoder, nodes, edges, message):
    with pytest.raises(GdynError, match=message):
        encoder.read(nodes, edges)


def test_grown_tables_keep_the_columns_and_the_classes(original, encoder):
    nodes = pd.concat([NODES, NODES[:1].assign(user="new", size=1e3, city="Oslo", team="a")])
    edges = pd.concat([EDGES, EDGES[:1].assign(a="new", how="z")])
    grown = Tables(edges, nodes).with_encoder(encoder)
    np.testing.assert_array_equal(dense(grown)[:40], dense(original))
    assert (list(grown.source.relations), grown.kind) == (encoder.relations, "multiclass")
    assert (grown.source.columns, grown.source.labels.tolist()) == (["u", "v", "a"], [0, 1, -1, 1] * 10 + [2])
    for unlabelled in (nodes.drop(columns="team"), nodes.assign(team=None)):
        problem = Tables(edges, unlabelled).with_encoder(encoder).problem
        assert (problem.task.columns, set(problem.labels)) == (["u", "v"], {-1})


def test_tables_without_a_header_or_features():
    encoder = tables("1,2\n2,3\n", "1,a\n2,b\n3,\n").source.encoder
    Path("new.csv").write_text("4\n5\n")
    new = encoder.read("new.csv", [(4, 1), (5, 4)])
    assert (new.ids.tolist(), new.features, new.pairs.tolist()) == (["4", "5"], None, [["4", "5"], ["1", "4"]])
    Path("ids.csv").write_text("id\n1\n2\n3\n")
    assert Tables("edges.csv", "ids.csv").with_encoder(encoder).source.labels.tolist() == [-1] * 3


def test_two_kinds_of_node_stay_apart():
    encoder = tables("user,item\n1,1\n2,1\n", "user,label\n1,a\n2,b\n", bipartite=True).source.encoder
    assert encoder.read({"user": 3}, [{"item": 1, "user": 3}]).pairs.tolist() == [["3"], ["item:1"]]
    grown = tables("user,item\n1,1\n2,1\n3,2\n", "user,label\n1,a\n2,b\n").with_encoder(encoder)
    assert list(grown.source.ids) == ["1", "2", "3", "item:1", "item:2"]


def test_a_table_may_have_no_labels():
    source = Tables(EDGES, NODES.drop(columns="team"), label=False, skip="how").source
    assert (set(source.labels), len(source.feature_blocks)) == ({-1}, 8)
