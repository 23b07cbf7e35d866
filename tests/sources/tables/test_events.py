"""Reading several tables of edges, their columns, and kinds of node."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from lightning_gdyn.errors import GdynError
from lightning_gdyn.sources import Tables
from lightning_gdyn.sources.tables.encode.summaries import summarised
from lightning_gdyn.sources.tables.encoder import Encoder
from tests.sources.tables.files import content, dense

RNG = np.random.default_rng(0)
IDS = np.array([f"a{node:02}" for node in range(30)])
ACCOUNTS = pd.DataFrame({"id": IDS, "age": RNG.normal(40, 9, 30).round(1), "label": ["x", "y", None] * 10})
DEVICES = pd.DataFrame({"id": [f"d{node}" for node in range(8)], "age": RNG.random(8).round(2)})
PAYMENTS = pd.DataFrame(
    {
        "payer": RNG.choice(IDS[:25], 200),
        "payee": RNG.choice(IDS, 200),
        "amount": np.where(RNG.random(200) < 0.1, np.nan, RNG.lognormal(size=200).round(2)),
        "how": RNG.choice(["card", "cash", "wire"], 200),
        "when": pd.Timestamp(2024, 1, 1) + pd.to_timedelta(RNG.integers(10**7, size=200), "s"),
    }
)
LOGINS = pd.DataFrame({"account": IDS, "device": [f"d{node % 10}" for node in range(30)]})
EDGES, NODES = {"payments": PAYMENTS, "logins": LOGINS}, {"accounts": ACCOUNTS, "devices": DEVICES}


def files(tables, suffix=""):
    for name, frame in tables.items():
        frame.to_csv(f"{name}{suffix}.csv", index=False)
    return ",".join(f"{name}{suffix}.csv" for name in tables)


def predicted(source):
    return source.ids[source.of_same_kind(source.labels >= 0)].tolist()


def test_each_table_is_a_relation_and_each_kind_has_its_own_columns():
    data = Tables(files(EDGES), files(NODES))
    source, own = data.source, dense(data)[:, :2]
    assert {name: each.incoming.nnz // 2 for name, each in source.relations.items()} == {
        "payments": len({frozenset(pair) for pair in PAYMENTS[["payer", "payee"]].to_numpy() if len({*pair}) == 2}),
        "logins": 30,
    }
    assert (predicted(source), len(source.ids)) == ([*IDS], 40)
    assert [block.name for block in source.feature_blocks][:2] == ["age", "devices.age"]
    assert content(data) == content(Tables(EDGES, NODES))
    np.testing.assert_allclose([own[:30, 0].std(), own[:30, 0].mean()], [1, 0], atol=1e-5)


def test_summaries_are_those_of_pandas():
    source = Tables(PAYMENTS, ACCOUNTS, directed=True).source
    features = source.encoder.features[1:]
    found = dict(zip((each.name for each in features), summarised(features, source.events, 30), strict=True))
    for end, other in (("payer", "payee"), ("payee", "payer")):
        rows, repeats = PAYMENTS.groupby(end), PAYMENTS.groupby([end, other]).size().groupby(end)
        expected = {
            "count": rows.size().reindex(IDS, fill_value=0),
            "mean repeats": repeats.mean().reindex(IDS, fill_value=0),
            "most repeats": repeats.max().reindex(IDS, fill_value=0),
            "sum amount": rows["amount"].sum().reindex(IDS, fill_value=0),
            "mean amount": rows["amount"].mean(),
            "least amount": rows["amount"].min(),
            "deviation amount": rows["amount"].std(ddof=0),
            "greatest when": (rows["when"].max() - pd.Timestamp(0)).dt.total_seconds(),
            "distinct how": rows["how"].nunique().reindex(IDS, fill_value=0),
            "share how 'cash'": (PAYMENTS["how"] == "cash").groupby(PAYMENTS[end]).mean(),
        }
        for name, values in expected.items():
            np.testing.assert_allclose(found[f"{name} of edges as {end}"].by_node[:, 0], values.reindex(IDS), 0, 1e-6)


def test_order_units_and_an_undirected_row_s_direction_do_not_matter():
    other = PAYMENTS.assign(amount=100 * PAYMENTS["amount"]).sample(frac=1, random_state=0)
    other.loc[:99, ["payer", "payee"]] = other.loc[:99, ["payee", "payer"]].to_numpy()
    one, two = (Tables(each, ACCOUNTS, weighting="sum:amount") for each in (PAYMENTS, other))
    np.testing.assert_allclose(dense(one), dense(two), atol=1e-5)
    np.testing.assert_allclose(*(each.graph.edges.incoming.toarray() for each in (one, two)), rtol=1e-9)


@pytest.mark.parametrize(
    ("weighting", "expected"),
    [("given", [4, 2]), ("equal", [1, 1]), ("inverse", [2, 1]), ("count", [2, 1]), ("sum:weight", [5, 2])],
)
def test_weightings(weighting, expected):
    edges = pd.DataFrame({"source": IDS[[0, 1, 0, 1]], "target": IDS[[1, 0, 2, 2]], "weight": [1, 4, 2, 0]})
    links = Tables(edges, ACCOUNTS[:3], weighting=weighting).source.edges.incoming.toarray()
    assert [links[0, 1], links[0, 2], links[1, 2]] == [*expected, 0]


def test_a_column_of_edges_that_is_skipped_or_unreadable_is_no_feature():
    edges = PAYMENTS.assign(when="01/02/2024", row_id=range(200))
    source = Tables(edges, ACCOUNTS, skip="amount,age").source
    assert [each["column"] for each in source.encoder.edge_tables[0].columns] == ["how"]
    assert any(note.startswith("when is skipped") for note in source.notes)
    assert len(Tables(PAYMENTS, ACCOUNTS, inductive=True).source.feature_blocks) == 1


@pytest.mark.parametrize(
    "nodes",
    [
        ACCOUNTS.dropna(),
        [ACCOUNTS.dropna(), ACCOUNTS[2::3].drop(columns="label")],
        [ACCOUNTS.drop(columns="label"), DEVICES, ACCOUNTS.dropna()[["id", "label"]]],
    ],
    ids=["only the labelled", "training and test", "labels apart"],
)
def test_every_node_of_the_labelled_kind_is_predicted(nodes):
    assert predicted(Tables(EDGES, nodes).source) == [*IDS]


def test_an_end_may_hold_two_kinds():
    edges = pd.DataFrame(np.vstack([PAYMENTS[["payer", "payee"]], LOGINS[:8]]))
    assert predicted(Tables(edges, [ACCOUNTS, DEVICES.rename(columns={"age": "size"})]).source) == [*IDS]


def test_kinds_that_share_numbers_are_asked_about_and_named():
    def numbered(tables):
        return {
            name: frame.replace(r"^[ad](\d+)$", r"1\1", regex=True).replace(r"^1(\d)$", r"10\1", regex=True)
            for name, frame in tables.items()
        }

    edges, nodes = files(numbered(EDGES)), files(numbered(NODES))
    with pytest.raises(GdynError, match=r"look like two kinds of node.*--kinds"):
        _ = Tables(edges, nodes).source
    for kinds in ("device=devices", {"logins.device": "devices", "account": "accounts"}):
        data = Tables(edges, nodes, kinds=kinds)
        assert data.source.ids[[0, 30]].tolist() == ["100", "devices:100"]
        assert content(data)[1:] == content(Tables(EDGES, NODES))[1:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": "phone=devices"}, "--kinds names phone"),
        ({"kinds": "devices"}, "COLUMN=KIND"),
        ({"bipartite": True}, "one table of edges"),
        ({"source": "payer,user"}, "No table of edges has a column user"),
        ({"weighting": "sum:how"}, "--weighting must be one of"),
        ({"edge_time": "how"}, "--edge_time needs numbers or dates"),
        ({"edge_time": "amount"}, "needs a time in each row"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(GdynError, match=message):
        _ = Tables(EDGES, NODES, **options).source


def test_later_tables_are_read_alike():
    data = Tables(files(EDGES), files(NODES), weighting="sum:amount")
    torch.save(data.source.encoder.state(), "encoder.pt")
    encoder = Encoder.from_state(torch.load("encoder.pt", weights_only=True))
    for edges, nodes in ((files(EDGES, "_2"), files(NODES, "_2")), (dict(reversed(EDGES.items())), NODES)):
        assert content(Tables(edges, nodes).with_encoder(encoder)) == content(data)
    own = PAYMENTS[(PAYMENTS[["payer", "payee"]] == IDS[0]).any(axis=1)]
    new = encoder.read(ACCOUNTS[:1], {"payments": own, "logins": [{"account": IDS[0], "device": "new"}]})
    np.testing.assert_allclose(new.features[0], dense(data)[0], atol=1e-6)
    with pytest.raises(GdynError, match="The model reads payments, logins"):
        _ = Tables({"payments": PAYMENTS}, NODES).with_encoder(encoder).source


def test_arrow_streams_and_duckdb_are_read_as_frames_are():
    expected = Tables(EDGES, NODES)
    streams = [{name: pa.table(frame).to_reader() for name, frame in each.items()} for each in (EDGES, NODES)]
    assert content(Tables(*streams)) == content(expected)
    with duckdb.connect(Path("desk.duckdb")) as database:
        for name, frame in (EDGES | NODES).items():
            database.from_df(frame).create(name)
        database.execute("ALTER TABLE payments ALTER amount TYPE DECIMAL(9, 2)")
        data = Tables(*({name: database.table(name) for name in each} for each in (EDGES, NODES)))
        assert content(data)[:4] == content(expected)[:4]
        np.testing.assert_allclose(dense(data), dense(expected), atol=1e-6)
