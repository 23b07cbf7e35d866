"""Labelling from logs of events and several kinds of node."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from lightning_gdyn import label, load
from lightning_gdyn.errors import GdynError
from lightning_gdyn.features import Centrality, NeighborLabels, NeighborMeans, NormalScores, TwoHopLabels
from lightning_gdyn.graph import Adjacency, KnownNodes
from lightning_gdyn.labelling.edge_choices import _QuickModel, gain_from_directions, with_chosen_edges
from lightning_gdyn.sources import Tables

SIZE, LABELLED = 400, 160
NAMES = np.array(["ok", "fraud"])
TRUTH = np.random.default_rng(0).integers(2, size=SIZE)
ACCOUNTS = pd.DataFrame({"id": range(SIZE), "label": np.where(np.arange(SIZE) < LABELLED, NAMES[TRUTH], None)})
TIMED = {"time": "found", "edge_time": "day"}


def payments(rng, homophily, count=4 * SIZE):
    source, target = rng.integers(SIZE, size=(2, count))
    alike = [rng.choice(np.flatnonzero(TRUTH[node] == TRUTH)) for node in source]
    edges = pd.DataFrame({"source": source, "target": np.where(rng.random(count) < homophily, alike, target)})
    return edges[~pd.DataFrame(np.sort(edges)).duplicated()]


def desk():
    """Frauds pay more, and share devices, whose numbers are those of accounts too."""
    rng = np.random.default_rng(1)
    paid = payments(rng, 0.2)
    paid["amount"] = rng.lognormal(TRUTH[paid["source"]]).round(2)
    logins = pd.DataFrame({"account": range(SIZE), "device": 2 * rng.integers(40, size=SIZE) + TRUTH})
    devices = pd.DataFrame({"id": range(80), "age": rng.random(80)})
    accounts = ACCOUNTS.assign(age=rng.random(SIZE))
    return {"payments": paid, "logins": logins}, {"accounts": accounts, "devices": devices}


def area(table):
    return roc_auc_score(TRUTH[LABELLED:], table["probability_fraud"][LABELLED:SIZE])


def chosen(edges, **options):
    return with_chosen_edges(Tables(edges, ACCOUNTS, **options).problem).source


def test_held_out_labels_choose_the_weighting():
    rng = np.random.default_rng(0)
    plain, mixed = (payments(rng, share, count) for share, count in ((0.5, 1600), (0, 3200)))
    is_telling = TRUTH[mixed["source"]] == TRUTH[mixed["target"]]
    cases = {
        "equal": plain.assign(weight=rng.lognormal(0, 4, len(plain))),
        None: mixed.assign(weight=np.where(is_telling, 20, 1)),
        "inverse": mixed.assign(weight=np.where(is_telling, 1, 20)),
        "count": pd.concat([mixed, *[mixed[is_telling]] * 5]),
        "sum:amount": mixed.assign(amount=np.where(is_telling, 20.0, 1)),
    }
    assert [chosen(edges).encoder.weighting for edges in cases.values()] == [*cases]
    assert chosen(cases["inverse"], weighting="given").encoder.weighting == "given"


def test_the_quick_model_hears_a_small_relation_beside_a_large_one():
    rng = np.random.default_rng(0)
    problem = Tables({"friends": payments(rng, 1, 2 * SIZE), "noise": payments(rng, 0, 30 * SIZE)}, ACCOUNTS).problem
    assert _QuickModel(problem).errors(problem.graph).mean() < 0.3


def test_prices_that_repeat_can_be_summed():
    edges = payments(np.random.default_rng(0), 0)
    edges["price"] = np.resize([0.99, 1.0, 4.99, 19.99, 49.99, 99.99], len(edges))
    source = Tables(edges, ACCOUNTS, weighting="sum:price").source
    assert "sum price of edges" in [block.name for block in source.feature_blocks]


def test_rings_are_found_by_their_triangles():
    """Every node has as many edges. Those of a fraud close a ring, which has no other label."""
    rng = np.random.default_rng(0)
    frauds, others = (rng.permutation(np.flatnonzero(each == TRUTH)) for each in (1, 0))
    rings = np.arange(SIZE, SIZE + 2 * len(frauds)).reshape(2, -1)
    squares = rings.max() + 1 + np.arange(3 * len(others)).reshape(3, -1)
    cycles = [[frauds, *rings], [others, *squares]]
    pairs = np.hstack([[cycle[at - 1], cycle[at]] for cycle in cycles for at in range(len(cycle))])
    assert area(label(pairs.T, ACCOUNTS, save=False).set_index("id").loc[ACCOUNTS["id"]]) > 0.99


def test_the_weighting_holds_for_new_nodes():
    edges = payments(np.random.default_rng(0), 0, 3200)
    edges["weight"] = np.where(TRUTH[edges["source"]] == TRUTH[edges["target"]], 1, 20)
    table = label(edges, ACCOUNTS, methods="LP")
    fraud, ok = (int(np.flatnonzero(each == TRUTH)[0]) for each in (1, 0))
    new = pd.DataFrame({"source": "new", "target": [fraud, ok], "weight": [1, 20]})
    assert area(table) > 0.95
    assert load(table.attrs["folder"]).predict_new({"id": "new"}, new)["prediction"].item() == "fraud"


def test_columns_of_noise_change_nothing_and_telling_ones_stay():
    rng = np.random.default_rng(0)
    edges = payments(rng, 0.4)
    noisy = edges.assign(size=rng.normal(size=len(edges)), how=rng.choice([*"abc"], len(edges)))
    pd.testing.assert_frame_equal(*(label(each, ACCOUNTS, methods="RP", save=False) for each in (edges, noisy)))
    assert chosen(noisy, keep="size").feature_blocks
    assert chosen(noisy.assign(size=noisy["size"] + 2 * TRUTH[edges["source"]])).feature_blocks


def test_directions_are_advised_only_where_they_tell(caplog):
    edges = payments(np.random.default_rng(0), 0)
    pairs = edges.to_numpy()
    from_frauds = pd.DataFrame(np.where(TRUTH[pairs[:, :1]] == 1, pairs, pairs[:, ::-1]), columns=edges.columns)
    assert gain_from_directions(Tables(from_frauds, ACCOUNTS).problem) > 0.3
    assert gain_from_directions(Tables(from_frauds, ACCOUNTS, directed=True).problem) == 0
    assert gain_from_directions(Tables(edges, ACCOUNTS).problem) == 0
    by_id = ACCOUNTS.assign(label=np.where(ACCOUNTS["id"] % 2, NAMES[1 * (ACCOUNTS["id"] < SIZE // 2)], None))
    assert gain_from_directions(Tables(pd.DataFrame(np.sort(pairs), columns=edges.columns), by_id).problem) == 0
    nearly = np.vstack([np.sort(pairs)[20:], np.sort(pairs)[:20, ::-1]])
    assert gain_from_directions(Tables(pd.DataFrame(nearly, columns=edges.columns), by_id).problem) == 0
    label(from_frauds, ACCOUNTS, methods="LP", save=False)
    assert "Give --directed true" in caplog.text


def test_labels_travel_through_another_kind_without_returning():
    edges, nodes = desk()
    train = Tables(edges, nodes, kinds="device=devices").problem.train
    known, logins = KnownNodes.of(train), Adjacency(edge_type="logins")
    links = logins.links(train.graph.edges).toarray().astype(float)
    walk = np.linalg.matrix_power(links / links.sum(1, keepdims=True).clip(min=1), 2)
    np.fill_diagonal(walk, 0)
    received = walk @ known.labels.double().numpy()
    found = TwoHopLabels(relation=logins).gather(known, known.labels)
    np.testing.assert_allclose(found, received[:, :-1] / (received[:, -1:] + 0.02), atol=1e-4)


def test_a_desk_from_its_database_to_the_next_day(gdyn):
    edges, nodes = desk()

    def by_id(file):
        return pd.read_csv(file).sort_values("id", ignore_index=True)

    def write(file, tables):
        with closing(sqlite3.connect(file)) as database:
            for name, frame in tables.items():
                frame.to_sql(name, database, index=False)
        return f"{file}:payments,{file}:logins", f"{file}:accounts,{file}:devices"

    gdyn("label --edges {} --nodes {} --kinds device=devices --methods RP".format(*write("a.db", edges | nodes)))
    first, run = by_id("predictions.csv"), "runs/label-a-0"
    assert (first["id"].tolist(), area(first) > 0.95) == ([*range(SIZE)], True)

    # A new account comes with a new device, and shares another with frauds. An earlier one pays a great deal.
    earlier = LABELLED + int(TRUTH[LABELLED:].argmin())
    new = {
        "accounts": pd.DataFrame({"id": [SIZE], "age": [0.5]}),
        "logins": pd.DataFrame({"account": SIZE, "device": [1, 99]}),
        "payments": pd.DataFrame({"source": earlier, "target": range(20), "amount": 50.0}),
    }
    row = load(run).predict_new(new["accounts"], {"logins": new["logins"]})
    assert row["id"].tolist() == [SIZE]
    grown = write("b.db", {name: pd.concat([rows, new.get(name)]) for name, rows in (edges | nodes).items()})
    gdyn(
        f"predict --ckpt_path {run}/checkpoints/best.ckpt --data.edges {{}} --data.nodes {{}} --out next.csv".format(
            *grown
        )
    )
    second = by_id("next.csv")
    assert second["probability_fraud"][SIZE] == pytest.approx(row["probability_fraud"].item(), abs=1e-4)
    assert np.flatnonzero((second[:SIZE] != first).any(axis=1)).tolist() == [earlier]
    gdyn(f"label --update {run} --edges {{}} --nodes {{}} --out updated.csv".format(*grown))
    assert by_id("updated.csv")["id"].tolist() == [*range(SIZE + 1)]


def test_a_changed_cell_scores_its_node_again(gdyn):
    edges, nodes = payments(np.random.default_rng(0), 0), ACCOUNTS.assign(risk=TRUTH + np.linspace(0, 0.1, SIZE))
    edges.to_csv("edges.csv", index=False)
    nodes.to_csv("nodes.csv", index=False)
    first = label("edges.csv", "nodes.csv", methods="RP")
    nodes.loc[SIZE - 1, "risk"] = 1 - TRUTH[-1]
    nodes.to_csv("nodes.csv", index=False)
    gdyn(f"predict --ckpt_path {first.attrs['folder']}/checkpoints/best.ckpt --out next.csv")
    assert np.flatnonzero(pd.read_csv("next.csv")["prediction"] != first["prediction"]).tolist() == [SIZE - 1]


def test_a_model_that_reads_summaries_takes_tables_that_have_grown(gdyn):
    edges = desk()[0]["payments"]
    edges.to_csv("edges.csv", index=False)
    ACCOUNTS.to_csv("nodes.csv", index=False)
    gdyn("fit --model MLP --data Tables --data.edges edges.csv --data.nodes nodes.csv --trainer.max_epochs 2")
    pd.concat([edges, edges[:9].assign(source=SIZE)]).to_csv("edges.csv", index=False)
    gdyn(f"predict --ckpt_path {next(Path('runs').glob('*/checkpoints/best.ckpt'))} --out next.csv")
    assert len(pd.read_csv("next.csv")) == SIZE + 1


def history(leaks):
    """Labels come from day 100 on. With `leaks`, a fraud and its payees are then linked to a node for closed cases."""
    rng = np.random.default_rng(2)
    edges = payments(rng, 0.2)
    edges = edges.assign(day=100 * rng.random(len(edges)), amount=rng.lognormal(TRUTH[edges["source"]] / 2))
    nodes = ACCOUNTS.assign(found=np.where(np.arange(SIZE) < LABELLED, 100 + 100 * rng.random(SIZE), np.nan))
    frauds = nodes[nodes["label"] == "fraud"]
    closed = pd.DataFrame({"source": frauds["id"], "target": SIZE, "day": frauds["found"] + 1, "amount": 1e3})
    payees = closed.assign(source=edges.groupby("source")["target"].first().reindex(frauds["id"]), day=201).dropna()
    return pd.concat([edges, closed, payees.astype({"source": int})] if leaks else [edges]), nodes


def test_a_labelled_node_is_described_as_it_was_at_its_own_time():
    edges, nodes = history(leaks=False)
    edges["day"] *= 2
    source = Tables(edges, nodes, **TIMED).source
    source.is_for_blend = True
    problem = with_chosen_edges(Tables(edges, nodes, **TIMED).with_source(source).problem)
    known, rows = KnownNodes.of(problem.train), problem.train.rows
    view, times, links = known.view(rows), nodes["found"].to_numpy(), np.full((SIZE, SIZE), np.inf)
    for one, other, day in edges[["source", "target", "day"]].itertuples(index=False):
        links[one, other] = links[other, one] = min(links[one, other], day if one != other else np.inf)
    own, starts = links[rows] < times[rows, None], np.empty(SIZE)
    for snapshot in problem.graph.past:
        starts[snapshot.rows] = times[snapshot.rows].min()
    sums = (own & (times < starts[rows, None])) @ known.labels.double().numpy()
    references = {Centrality(): np.log(own.sum(1) + 0.5), NeighborLabels(): sums[:, 0] / (sums[:, -1] + 1)}
    for descriptor, expected in references.items():  # Standardising changes the scale, and cuts off outliers.
        found = descriptor.rows(view)[:, 0].numpy()
        assert np.corrcoef(found[abs(found) < 6], expected[abs(found) < 6])[0, 1] > 0.9999

    # Whatever happens after a node's time leaves its description as it is.
    cut, means = np.median(times[rows]), NeighborMeans(NormalScores("summary"))
    tables = Tables(edges.assign(amount=edges["amount"].where(edges["day"] < cut, 1e3)), nodes, **TIMED)
    other = tables.with_encoder(source.encoder).source
    other.is_for_blend, early = True, torch.from_numpy(times[rows] <= cut)
    expected = means.rows(view)
    then = KnownNodes(with_chosen_edges(tables.with_source(other).problem).graph)
    then.recording.statistics |= known.recording.statistics
    found = means.rows(then.view(rows))
    assert (torch.equal(found[early], expected[early]), torch.equal(found[~early], expected[~early])) == (True, False)


@pytest.mark.parametrize("is_prompted", [False, True])
def test_ages_are_left_out_where_an_edge_prompts_the_label(is_prompted):
    edges, nodes = history(leaks=False)
    edges["day"] *= 2
    if is_prompted:
        nodes["found"] = (edges.groupby("source")["day"].first() + 0.1).reindex(nodes["id"]).fillna(150)
    names = [block.name for block in Tables(edges, nodes, **TIMED).source.feature_blocks]
    assert ("least day of edges" in names, "deviation day of edges" in names) == (not is_prompted, True)


def test_later_edges_teach_nothing():
    clean, guarded = (label(*history(leaks), **TIMED) for leaks in (False, True))
    naive = label(*history(leaks=True), time="found", methods="RP", save=False)
    best = [max(filter(None, each.attrs["validation"].values())) for each in (clean, guarded, naive)]
    assert (best[1] < best[0] + 0.05, best[2] > 0.98) == (True, True)
    assert (guarded.attrs["expected"]["score"] or 0) < best[0] + 0.05
    assert area(guarded) > area(clean) - 0.08
    new = pd.DataFrame(
        {
            "source": "new",
            "target": range(5),
            "day": 150,
        }
    )
    model = load(guarded.attrs["folder"])
    low, high = (model.predict_new({"id": "new"}, new.assign(amount=each))["probability_fraud"] for each in (0.3, 4))
    assert low.item() < high.item()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"methods": "LP"}, "Only gdyn label, with RP and Trees"),
        ({"found": lambda nodes: nodes["found"].where(nodes["id"] > 0)}, {}, "a time for each labelled node"),
        ({"label": lambda nodes: nodes["label"].where(nodes["label"] == "fraud")}, {}, "more than one class"),
        ({"found": lambda nodes: -nodes["found"]}, {}, "No labelled node has an edge from before"),
    ],
)
def test_what_cannot_keep_to_the_times_is_refused(change, options, message):
    edges, nodes = history(leaks=False)
    with pytest.raises(GdynError, match=message):
        label(edges, nodes.assign(**change), **TIMED, **options, save=False)
