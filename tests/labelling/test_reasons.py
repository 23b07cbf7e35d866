import html
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import logit

from lightning_gdyn import AdjacencyPower, GdynError, explain, label, load
from lightning_gdyn.estimators import KernelRidge
from lightning_gdyn.estimators.folds import Fold
from lightning_gdyn.estimators.members import StoppedRP
from lightning_gdyn.estimators.stack.predictor import stacked_outputs
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.graph.recording import Recording
from lightning_gdyn.runtime.cache import Cache
from tests.cases import ROOT
from tests.labelling.graphs import blocks, of_kind

FRAUD, COUNT = "<b>fraud", 360


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Every sixth account is a fraud. Those tend to share devices, pay much, and have certain columns and words."""
    rng, ids, folder = (
        np.random.default_rng(0),
        np.array([f"=A{n}" for n in range(COUNT)]),
        tmp_path_factory.mktemp("desk"),
    )
    is_fraud = np.arange(COUNT) % 6 == 0

    def hint():
        return rng.random(COUNT) < np.where(is_fraud, 0.7, 0.1)

    columns = {
        "id": ids,
        "label": np.where(rng.random(COUNT) < 0.7, np.where(is_fraud, FRAUD, "ok"), None),
        "domain": np.where(hint(), "throwaway", "work"),
        "age": (rng.normal(40, 8, COUNT) - 10 * is_fraud).round(),
        "note": [f"{'urgent' if each else 'plain'} w{rng.integers(9)} v{rng.integers(9)}" for each in hint()],
    }
    payer, payee = rng.integers(COUNT, size=(2, 900))
    payments = pd.DataFrame({"source": ids[payer], "target": ids[payee], "amount": rng.lognormal(is_fraud[payer])})
    devices = np.where(hint(), np.arange(COUNT) // 30 + 100 * is_fraud, 200 + np.arange(COUNT) // 2)
    edges = {"payments": payments, "logins": pd.DataFrame({"account": ids, "device": [f"D{n}" for n in devices]})}
    nodes = pd.DataFrame(columns)
    table = label(edges, nodes, text="note", keep="age", default_root_dir=folder, report=folder / "report.html")
    return load(table.attrs["folder"]), table, nodes, edges


def arrival(amount=30.0, payees=("=A1", "=A6"), **columns):
    node = {"id": "new", "domain": "throwaway", "age": 23, "note": "urgent w1 v2"} | columns
    payments = [{"source": "new", "target": each, "amount": amount} for each in payees]
    return [node], {"payments": payments, "logins": [{"account": "new", "device": "D100"}]}


def findings(model, *rows):
    (explanation,) = model._explainer.of_new(*rows, FRAUD)
    return explanation, {(each.reason.about, *each.reason.names[:1]): each for each in explanation.findings}


def test_a_new_node_without_a_reason_scores_as_the_reason_says(desk):
    model, _, nodes, _ = desk
    explanation, found = findings(model, *arrival())
    changes = {
        ("domain",): {"domain": "work"},
        ("age",): {"age": nodes["age"].quantile(0.5, "lower")},
        ("note", "urgent"): {"note": "w1 v2"},
    }
    assert explanation.score == pytest.approx(model.predict_new(*arrival())[f"probability_{FRAUD}"][0], abs=1e-5)
    for key, change in changes.items():
        without = model.predict_new(*arrival(**change))[f"probability_{FRAUD}"][0]
        slope = model.labelling_.calibration.slope
        assert found[key].effect * slope == pytest.approx(logit(explanation.score) - logit(without), abs=0.02)
        assert found[key].effect > 0.05
    assert found["age",].reason.sentence == f"its age is 23 (typically {changes['age',]['age']:.0f})"
    assert found["domain",].reason.sentence == "its domain is 'throwaway' (most often 'work')"
    assert "amount of payments is " in found["payments: amount",].reason.sentence


def test_hidden_labels_have_the_effect_that_they_have_on_the_whole_graph(desk):
    model, table, *_ = desk
    labelling, predictor = model.labelling_, model._explainer.predictor
    assert {"RP", "LP", "Trees"} == {each.member.family for each in predictor.members}
    (explanation,) = model._explainer.of_queue(1)
    node, recording = labelling.numbers(explanation.ids[:1]), predictor.recording

    def log_odds(ids):
        fresh = Recording(recording.statistics, {}, recording.originals)
        training = TrainingSet(predictor.load_train(), predictor.task, predictor.seed, predictor.coding, fresh)
        mask = np.isin(training.view.rows, labelling.numbers(ids))
        rest = training.without(Fold(mask, *(torch.from_numpy(np.flatnonzero(each)) for each in (mask, ~mask))))
        members = [replace(each, load_training=lambda: rest, cache=Cache()) for each in predictor.members]
        for each in members:
            if isinstance(each.member, KernelRidge) and each.member.labels:  # It keeps what it has learned.
                each.load_training = lambda: training
            elif isinstance(each.member, KernelRidge):
                each.learned = each.member.learn(rest)
        rest.nodes.described_by.clear()
        stacked_outputs([each for each in members if each.training is training], predictor.stack, training.view)
        return float(stacked_outputs(members, predictor.stack, rest.nodes.view(node))[0])

    hiding = [each for each in explanation.findings if each.reason.kind == "labels"]
    whole = log_odds([])
    assert [each.effect for each in hiding] == pytest.approx(
        [whole - log_odds(each.reason.names) for each in hiding], abs=0.01
    )
    assert explanation.score == pytest.approx(
        table.set_index("id")[f"probability_{FRAUD}"][explanation.ids[0]], abs=1e-5
    )


def test_the_frauds_on_a_shared_device_are_named(desk):
    model, _, nodes, edges = desk
    users = nodes["id"][(edges["logins"]["device"] == "D100") & (nodes["label"] == FRAUD)]
    reasons = model.reasons_new(*arrival(), top=9).set_index("about")
    shared = reasons.loc["labels two hops away by logins"]
    assert shared["reason"].startswith("shares device D100 with =A")
    assert shared["reason"].endswith(f"labelled {FRAUD!r}")
    assert set(shared["names"].split("|")) == set(users)
    assert reasons["effect"].abs().is_monotonic_decreasing


def test_the_command_leads_with_reasons_and_writes_those_of_many_nodes(desk, gdyn, refusal):
    model, table, *_ = desk
    command, rest = f"explain --ckpt_path {table.attrs['folder']}", table[table["status"] != "given"]
    queue = rest.nlargest(3, f"probability_{FRAUD}")["id"].tolist()
    gdyn(f"{command} --queue 3 --out why.parquet")
    why = pd.read_parquet("why.parquet")
    assert why["reason"].tolist() == model.reasons(queue, FRAUD)["reason"].tolist()
    gdyn(f"{command} --nodes why.parquet --reasons 1 --out why.csv")
    assert pd.read_csv("why.csv")["id"].tolist() == [f"'{each}" for each in queue]
    text = gdyn(f"{command} --node {queue[0]}").out
    assert text.index(why["reason"][0]) < text.index("each member adds") < text.index("each labelled node adds")
    assert "only one of --node and --queue" in refusal(f"{command} --node 1 --queue 3")
    assert "no node 'B'" in refusal(f"{command} --nodes =A1,B")
    with pytest.raises(GdynError, match="not of the kind"):
        model.reasons("D100")


def test_the_report_opens_with_the_result_and_ends_with_the_members_that_count(desk):
    model, table, *_ = desk
    page = Path(table.attrs["folder"]).with_name("report.html").read_text(encoding="utf-8")
    first = table[table["status"] != "given"].nlargest(1, f"probability_{FRAUD}")["id"]
    reason = html.escape(model.reasons(first, FRAUD)["reason"][0]).replace("&#x27;", "&#39;")
    parts = ["Result", "Can it be trusted?", "What mattered", reason, "Around =A", "Calibration", "Members"]
    assert sorted(parts, key=page.index) == parts
    assert FRAUD not in page
    assert "GNN" not in page
    assert (
        page.partition("Members")[2].count("<tr>") == 1 + len(table.attrs["weights"]) < len(table.attrs["validation"])
    )


def test_a_cut_link_counts_in_the_units_of_a_quantity():
    edges, nodes = of_kind("regression", 90)
    model = load(label(edges, nodes, methods="LP").attrs["folder"])
    node, others = nodes[:1].assign(id="new"), nodes["id"][nodes["label"].isna()]
    links = pd.DataFrame({"source": "new", "target": [*others[:2], *nodes.dropna()["id"][:2]], "weight": [8, 3, 1, 2]})
    reasons = model.reasons_new(node, links).query("kind == 'links'")
    assert len(reasons)
    for row in reasons.itertuples():
        without = model.predict_new(node, links[~links["target"].isin(row.names.split("|"))])["prediction"][0]
        assert (row.without, row.effect) == pytest.approx((without, row.score - without), abs=1e-4)


def test_a_model_of_an_earlier_release_gives_reasons():
    shutil.copytree(ROOT / "tests/stored/format_2/label_multiclass", ".", dirs_exist_ok=True)
    found = explain("run", "n26").attrs
    assert found["reasons"][0]["score"] == pytest.approx(found["confidence"], abs=1e-5)
    assert found["reasons"][0]["effect"] > 0


def test_labelled_nodes_that_time_did_not_hold_out_get_a_fair_chance_of_a_missing_label():
    edges, nodes, truth = blocks(180, given=0.7, names=np.array(["a|b", "c|d", "e"], object))
    lacking = nodes["id"][(truth == 0) & nodes["label"].notna()][:4]
    nodes.loc[lacking.index, "label"] = "a"
    options = {"members": [StoppedRP(AdjacencyPower(2))], "time": "when", "top": 1, "save": False}
    table = label(edges, nodes.assign(when=np.arange(180)), **options)
    rows = table[table["id"].isin(lacking) & (table["rank"] == 1)]
    assert ({*rows["label"]}, {*rows["status"]}) == ({"b"}, {"held out"})
    assert rows["probability"].mean() > 0.75  # The fit to all labels gives 0.69.


def test_the_long_table_ranks_the_labels_that_a_node_lacks():
    edges, nodes, truth = blocks(180, given=0.7, names=np.array(["a|b", "c|d", "e"], object))
    lacking = nodes["id"][(truth == 0) & nodes["label"].notna()][:4]
    nodes.loc[lacking.index, "label"] = "a"
    table = label(edges, nodes, methods="LP", top=2)
    rows = table[table["id"].isin(lacking)].groupby("rank")[["label", "status"]].agg(set)
    assert rows.loc[0].tolist() == [{"a"}, {"given"}]
    assert rows.loc[1].tolist() == [{"b"}, {"held out"}]
    model = load(table.attrs["folder"])
    held_out, wide = model.labelling_.held_out, model.table().set_index("id")
    chances = model.labelling_.calibration(held_out.decoded(model.labelling_.task)).details[:, 1]
    found = table[table["id"].isin(lacking) & (table["rank"] == 1)]["probability"]
    np.testing.assert_allclose(found, chances[np.isin(held_out.nodes, lacking.index)], atol=1e-6)
    best = table[(table["status"] == "inferred") & (table["rank"] == 1)].set_index("id")["probability"]
    assert best.to_dict() == wide[wide["status"] == "inferred"].filter(like="probability").max(axis=1).to_dict()
