"""`--text_model` and `--classes`, with a real model."""

import json
import shutil
import socket
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from lightning_gdyn import GdynError, label, load, suggest
from lightning_gdyn.features import TextModel
from lightning_gdyn.runtime import devices
from lightning_gdyn.sources import Tables
from tests.labelling.graphs import FILES, blocks, save

WORDS = {
    "Cooking": "soup bread pasta onions oven sauce cake garlic",
    "Football": "goalkeeper striker penalty referee stadium midfielder offside league",
    "Astronomy": "galaxy comet telescope nebula planet supernova orbit quasar",
}
CLASSES = [*WORDS]


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A folder, since a test itself may not reach the hub."""
    folder = str(tmp_path_factory.mktemp("model"))
    TextModel("sentence-transformers/all-MiniLM-L6-v2").network.save(folder, create_model_card=False)
    return folder


@pytest.fixture
def read(model, monkeypatch):
    """The texts that the model is run on."""
    network, texts = TextModel(model).network, []
    encode = network.encode
    monkeypatch.setattr(network, "encode", lambda batch, **more: texts.extend(batch) or encode(batch, **more))
    return texts


def papers(given=0, count=90):
    """The edges, the nodes with a title and the first few labels, and every node's class."""
    edges, nodes, truth = blocks(count, homophily=0.5)
    rng, truth = np.random.default_rng(0), np.array(CLASSES, object)[truth]
    titles = [" and ".join(rng.choice(WORDS[name].split(), 3)) for name in truth]
    return edges, nodes.assign(label=np.where(np.arange(count) < given, truth, None), title=titles), truth


def test_vectors_are_the_models_own_and_each_text_is_read_once(model, read):
    texts = ["a", "some words " * 40, "", "é ü 漢字", "a longer text than the first"]
    first = TextModel(model).encode(texts[:3])
    vectors = TextModel(model).encode(texts[::-1])[::-1]
    assert sorted(read) == sorted(texts)
    np.testing.assert_array_equal(vectors[:3], first)
    np.testing.assert_allclose(vectors, TextModel(model).network.encode(texts), atol=1e-5)


def test_the_vectors_are_features_beside_the_words(model):
    edges, nodes, _ = papers(30)
    nodes.loc[5, "title"] = None
    graph = Tables(edges, nodes, text_model=model).source.graph
    assert [(block.name, block.kind) for block in graph.blocks] == [("title", "text"), ("title", "vector")]
    vectors = graph.host_features()[:, graph.blocks[1].columns].toarray()
    np.testing.assert_allclose(vectors[:5], TextModel(model).network.encode([*nodes["title"][:5]]), atol=1e-5)
    assert not vectors[5].any()


def test_names_alone_label_a_graph_and_its_new_nodes_and_labels_can_follow(model, read, gdyn):
    edges, nodes, truth = papers()
    save(edges, nodes.drop(columns="label"))
    outcome = gdyn(f"label {FILES} --text_model {model} --classes {','.join(CLASSES)}")
    table = pd.read_csv("predictions.csv")
    assert (table["prediction"] == truth).mean() > 0.95
    assert (table["status"] == "inferred").all()
    assert outcome.metrics is None
    assert "no score can be promised yet" in outcome.err

    read.clear()
    new = load("runs/label-nodes-0").predict_new([{"id": "new", "title": "How to roast a chicken"}])
    assert new["prediction"].tolist() == ["Cooking"]
    save(*papers(3)[:2])
    gdyn(f"label {FILES} --update runs/label-nodes-0")
    assert (pd.read_csv("predictions.csv")["status"] == "given").sum() == 3
    assert read == ["How to roast a chicken"]


def test_a_class_without_an_example_is_predicted_whatever_the_order_of_the_names(model):
    edges, nodes, truth = papers(9)
    nodes.loc[truth == "Astronomy", "label"] = None
    one, other = (
        label(edges, nodes, text_model=model, classes=names, save=False) for names in (CLASSES, CLASSES[::-1])
    )
    assert (one["prediction"][truth == "Astronomy"] == "Astronomy").mean() > 0.9
    assert (one["status"] == "given").sum() == 6
    pd.testing.assert_frame_equal(one, other)


def test_labels_outweigh_misleading_descriptions_and_a_stand_in_is_never_scored(model):
    edges, nodes, _ = papers(45)
    nodes["label"] = nodes["label"].map({"Cooking": "x", "Football": "y", "Astronomy": "z"})
    swapped = {"x": "Football", "y": "Astronomy", "z": "Cooking", "w": "Banking"}
    table = label(edges, nodes, text_model=model, classes=swapped, methods="RP")
    assert (table["prediction"] == [*"xyz"] * 30)[45:].mean() > 0.9
    assert load(table.attrs["folder"]).labelling_.held_out.nodes.tolist() == [*range(45)]


def test_a_saved_model_takes_its_text_model_from_another_folder_and_refuses_a_changed_one(model):
    edges, nodes, _ = papers(6)
    run = label(edges, nodes, text_model=shutil.copytree(model, "first")).attrs["folder"]
    moved = Path("first").rename("second").absolute()
    run = label(edges, nodes, update=run, text_model="second").attrs["folder"]
    pooling = moved / "1_Pooling" / "config.json"
    pooling.write_text(json.dumps(json.loads(pooling.read_text()) | {"pooling_mode": "cls"}))
    with pytest.raises(GdynError, match="second gives other vectors"):
        load(run).predict_new([{"id": "new", "title": "bread"}])


@pytest.mark.parametrize("call", [label, suggest])
def test_text_is_read_on_the_cpu_if_that_is_asked_for(call, model, monkeypatch):
    asked = []
    monkeypatch.setattr(devices, "choose_device", lambda name: asked.append(name) or torch.device("cpu"))
    call(*papers(30)[:2], text_model=model, accelerator="cpu")
    assert {*asked} == {"cpu"}


def test_code_that_comes_with_a_model_is_not_run(refusal):
    Path("model").mkdir()
    Path("model/custom.py").write_text("open('ran', 'w').close()\nclass Module: ...\n")
    Path("model/modules.json").write_text(json.dumps([{"idx": 0, "name": "0", "path": "", "type": "custom.Module"}]))
    assert "Cannot load the text model" in refusal(f"label {FILES} --text_model model")
    assert not Path("ran").exists()


def test_without_a_network_nothing_is_retried(refusal, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url := f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/{filename}")
        monkeypatch.setattr("time.sleep", (waits := []).append)
        assert "Check its name and the network" in refusal(f"label {FILES} --text_model some/model")
    assert not waits


def test_a_missing_extra_is_named_before_the_tables_are_opened(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert "pip install '.[text]'" in refusal(f"label {FILES} --text_model some/model")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--classes Cooking,Football", "'Astronomy' is not among --classes"),
        ("--classes Cooking,cooking", "twice"),
        ("--classes Cooking", "two names"),
        ("--classes headless.csv", "needs a header"),
        ("--classes classes.csv --out classes.csv", "is an input"),
        ("--skip title", "none was found"),
    ],
)
def test_a_mistake_is_refused(arguments, cause, model, refusal):
    save(*papers(6)[:2])
    Path("headless.csv").write_text("Cooking,food\nFootball,a game\nAstronomy,stars\n")
    Path("classes.csv").write_text("name\nCooking\nFootball\nAstronomy\n")
    assert cause in refusal(f"label {FILES} --text_model {model} {arguments}")


def test_a_table_of_classes_reads_alike_in_every_form():
    expected = {"St. Louis": "a city, on a river", "7": ""}
    Path("a, b.csv").write_bytes(
        b"\xef\xbb\xbfOur classes;\r\nDescription;Name\r\na city,  on a river; St. Louis\r\n;7\r\n"
    )
    frame = pd.DataFrame({"class": ["St. Louis", "7"], "about": ["a city, on a river", None]})
    for classes in ("a, b.csv", frame, {"St. Louis": "a city, on a river", 7: None}):
        assert Tables(text_model="some/model", classes=classes).options.classes == expected
    Path("names.csv").write_text("name\nBiology\nSocial Science\nPhysics\n")
    assert "Social Science" in Tables(text_model="some/model", classes="names.csv").options.classes
    with pytest.raises(GdynError, match="needs a model"):
        Tables(classes=frame)


def test_a_text_model_is_mentioned_only_for_prose(gdyn):
    edges, nodes, _ = papers(6)
    save(edges, nodes)
    assert "try --text_model" in gdyn(f"label {FILES}").err
    save(edges, nodes.assign(title=nodes["title"].str.replace(r"(\w+)", r"\g<1>7", regex=True)))
    assert "--text_model" not in gdyn(f"label {FILES} --text title").err
