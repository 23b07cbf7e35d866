import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_gdyn import label, suggest
from lightning_gdyn.labelling.suggestions import selection
from lightning_gdyn.sources import Tables
from tests.cases import ENVIRONMENT
from tests.labelling.graphs import FILES, blocks, of_kind, save

NAMES = np.array([*"abcdefgh"], object)


def communities(classes=8, count=240):
    """The edges, the nodes without labels, and each id's class."""
    edges, nodes, truth = blocks(count, classes, 0, 0.95, NAMES)
    return edges, nodes, pd.Series(NAMES[truth], nodes["id"])


def shown(nodes, truth, ids):
    return nodes.assign(label=nodes["id"].map(truth[ids]))


def test_without_labels_a_batch_reaches_every_community():
    edges, nodes, truth = communities()
    assert {*truth[suggest(edges, nodes, count=10)["id"]]} == {*NAMES}


def test_an_edge_list_alone_is_enough_to_start():
    edges, nodes, truth = communities()
    todo = suggest(edges, count=10)
    assert todo["id"].tolist() == suggest(edges, nodes, count=10)["id"].tolist()
    table = label(edges, todo.assign(label=todo["id"].map(truth)), save=False)
    assert (table["prediction"] == table["id"].map(truth)).mean() > 0.9


def test_it_finds_the_classes_that_nobody_has_named():
    edges, nodes, truth = communities()
    known = truth[truth < "g"].index[:18]
    assert sorted(truth[suggest(edges, shown(nodes, truth, known), count=2)["id"]]) == ["g", "h"]


def test_a_hunt_finds_a_rare_class_outside_the_sample(monkeypatch):
    monkeypatch.setattr(selection, "POOL", 1)
    edges, nodes, truth = communities()
    nodes = shown(nodes, truth.where(truth == "c", "other"), truth.index[:16])
    assert (truth[suggest(edges, nodes, count=10, positive="C")["id"]] == "c").sum() >= 9


def test_a_hunt_for_a_class_without_an_example_explores_and_says_so(caplog):
    edges, nodes, truth = communities()
    nodes = shown(nodes, truth, truth.index[:3])
    pd.testing.assert_frame_equal(suggest(edges, nodes, positive="h"), suggest(edges, nodes))
    assert "No node is 'h' yet, only a, b, c" in caplog.text


def test_an_audit_is_uniform_where_many_nodes_are_alike():
    """Half of the nodes have no edge, and so cannot be told apart."""
    edges, nodes = pd.DataFrame({"source": range(50), "target": range(50, 100)}), pd.DataFrame({"id": range(200)})
    audits = [suggest(edges, nodes, count=0, random=40, seed=seed) for seed in range(8)]
    assert all(each["audit"].all() and 10 <= (each["id"] < 100).sum() <= 30 for each in audits)
    assert pd.concat(audits)["id"].nunique() > 150


@pytest.mark.parametrize("kind", ["multiclass", "binary", "multilabel", "regression"])
def test_names_order_and_units_change_nothing(kind):
    edges, nodes = of_kind(kind)
    todo = suggest(edges, nodes, label="label", count=6, random=2)
    assert list(todo) == ["id", "label", "audit", "suggestion", "size", "colour"]
    assert todo["audit"].tolist() == [False] * 6 + [True] * 2
    own = nodes.set_index("id").loc[todo["id"]]
    assert own["label"].isna().all()
    assert own.index.is_unique
    assert todo["size"].tolist() == own["size"].tolist()

    renamed = {each: f"n{each[::-1]}" for each in nodes["id"]}
    labels = nodes["label"] * 1000 + 5 if kind == "regression" else nodes["label"].str.replace("a", "z")
    nodes = nodes.assign(id=nodes["id"].map(renamed), label=labels, size=nodes["size"] * 1024)
    edges = edges.assign(weight=edges["weight"] * 64, **{end: edges[end].map(renamed) for end in ("source", "target")})
    other = suggest(edges[::-1], nodes[["id", "colour", "size", "label"]][::-1], label="label", count=6, random=2)
    assert other["id"].tolist() == todo["id"].map(renamed).tolist()


def test_the_labels_of_test_nodes_are_neither_read_nor_asked_for():
    edges, nodes, truth = communities()
    nodes = shown(nodes, truth, truth.index[:60]).assign(split=np.where(np.arange(240) % 3, "train", "test"))
    todo = suggest(edges, nodes)
    assert todo.equals(suggest(edges, nodes.assign(label=nodes["label"].where(nodes["split"] == "train", "a"))))
    assert (todo["split"] == "train").all()


@pytest.mark.parametrize("columns", [{}, {"age": range(240)}, {"topic": None}, {"topic": "?", "age": 3}])
def test_the_column_of_labels_may_be_blank_or_missing(columns):
    edges, nodes, _ = communities()
    nodes = nodes[["id"]].assign(**columns)
    assert suggest(edges, nodes, label="topic").columns[1] == "topic"
    assert suggest(edges, nodes).columns[1] == ("topic" if [*columns] == ["topic"] else "label")


def test_it_takes_what_is_left_of_nodes_that_have_nothing_in_common(caplog):
    nodes = pd.DataFrame({"id": [*"pqrs"], "label": ["a", "b", None, None]})
    assert sorted(suggest(nodes=nodes, count=5, random=1)["id"]) == ["r", "s"]
    assert "Only 2 nodes" in caplog.text


def test_a_half_filled_file_from_a_spreadsheet_gives_what_its_labels_alone_give(gdyn):
    edges, nodes, truth = communities(3)
    ids = {each: f"@{each}" for each in nodes["id"]}
    edges, truth = edges.map(ids.get), truth.rename(ids)
    nodes = pd.DataFrame({"name": truth.index, "size": np.linspace(0, 1, 240) ** 2, "mood": ["=1+1", "ok"] * 120})
    save(edges, nodes)
    gdyn(f"suggest {FILES} --label topic --count 12 --random 4 --out todo.csv")
    todo = pd.read_csv("todo.csv")
    assert todo["id"].str.startswith("'@").all()
    assert "=1+1" not in todo["mood"].tolist()

    answers = truth[todo["id"].str[1:]][::2]
    todo = todo.assign(topic=todo["id"].str[1:].map(answers), size=todo["size"].round(2), remark="hard to say")
    todo.assign(audit=todo["audit"].map({True: "TRUE", False: "FALSE"}))[::-1].to_csv("todo.csv", sep=";", index=False)
    plain = label(edges, nodes.assign(topic=nodes["name"].map(answers)), label="topic", save=False)
    handed_back = label("edges.csv", ["nodes.csv", "todo.csv"], label="topic", save=False)
    pd.testing.assert_frame_equal(handed_back, plain, atol=1e-4)

    nodes.assign(drawn=0).to_csv("nodes.csv", index=False)
    source = Tables("edges.csv", ["nodes.csv", "todo.csv"], label="topic", audit="drawn").source
    assert {*source.ids[source.audited]} == {*todo["id"][todo["audit"]].str[1:]}
    gdyn(f"suggest {FILES} --nodes todo.csv --label topic --out next.csv")
    assert not pd.read_csv("next.csv")["id"].str[1:].isin(answers.index).any()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--out mine.csv", "mine.csv exists"),
        ("--count -1", "count must be"),
        ("--count 0", "at least one node"),
        ("--label colour", "Every node has a label"),
        ("--positive 1", "quantities"),
    ],
)
def test_a_mistake_is_refused(arguments, cause, refusal):
    save(*of_kind("regression"))
    Path("mine.csv").write_text("id,label\n0001,3\n")
    assert cause in refusal(f"suggest {FILES} {arguments}")
    assert Path("mine.csv").read_text() == "id,label\n0001,3\n"


def test_it_imports_neither_lightning_nor_a_text_model():
    save(*of_kind("binary"))
    script = f"""import sys; from lightning_gdyn import cli; cli.main("suggest {FILES}".split())
print(*{{"pytorch_lightning", "sentence_transformers", "transformers"}} & set(sys.modules))"""
    run = subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, capture_output=True, text=True, check=True)
    assert not run.stdout.strip()
    assert len(pd.read_csv("suggestions.csv")) == 20
