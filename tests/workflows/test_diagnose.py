import dataclasses
import math
from pathlib import Path

import numpy as np
import pytest
import torch

from lightning_gdyn import GCN, SBM, FromPyG, fit
from lightning_gdyn.tasks import MultiClass
from lightning_gdyn.workflows import diagnose as module
from lightning_gdyn.workflows.diagnose import _standard_error, diagnose
from lightning_gdyn.workflows.diagnosis import Diagnosis
from lightning_gdyn.workflows.page import write_page
from tests.reference import dense_adjacency, random_data

DATA = random_data(nodes=300, degree=8)


@pytest.fixture(autouse=True)
def shorter_fits(monkeypatch):
    monkeypatch.setattr(module, "EPOCHS", 30)


def page_of(diagnosis):
    write_page("page.html", "Title", diagnosis.sections())
    return Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("homophily", "words"), [(0.8, ["Yes, a GNN helps", "have like"]), (0, ["does worse", "unlike", "--model MLP"])]
)
def test_the_command_at_both_ends_of_the_sbm(gdyn, homophily, words):
    verdict = gdyn(f"diagnose --data SBM --data.homophily {homophily} --out report/sbm.html").out.strip()
    assert all(word in verdict for word in words)
    page = Path("report/sbm.html").read_text(encoding="utf-8")
    assert verdict in page
    assert page.count("<img") == 3
    assert [path.name for path in Path().iterdir()] == ["report"]


def test_its_numbers():
    diagnosis = diagnose(DATA)
    assert diagnosis.scores["both"] == fit(GCN(), DATA, max_epochs=30, save=False).metrics["val"]
    majority = DATA.y[DATA.train_mask].bincount().argmax()
    assert diagnosis.scores["neither"] == (DATA.y[DATA.val_mask] == majority).double().mean()
    seen, adjacency = ~DATA.test_mask, dense_adjacency(DATA)
    x, y = (
        (each - each.mean(0)) for each in ((adjacency @ adjacency @ DATA.x)[seen], torch.eye(3).double()[DATA.y[seen]])
    )
    expected = torch.cosine_similarity((x @ x.T).flatten(), (y @ y.T).flatten(), 0)
    real, shuffled = diagnosis.alignments["both"]
    assert real.value == pytest.approx(float(expected), rel=1e-5)
    assert shuffled.value < 0.1 * real.value
    assert diagnosis.reach[0] == pytest.approx(0.4)
    assert diagnosis.reach[1] == pytest.approx(float((adjacency[:, DATA.train_mask].sum(1) > 0).double().mean()))


@pytest.mark.parametrize("inductive", [False, True])
def test_test_labels_change_nothing(inductive):
    changed = DATA.clone()
    changed.y[DATA.test_mask] = 0
    one, other = (diagnose(FromPyG(each, inductive=inductive)) for each in (DATA, changed))
    assert one == dataclasses.replace(other, task=one.task)


def test_without_features_it_judges_the_graph_alone():
    data = DATA.clone()
    data.x = None
    diagnosis = diagnose(data)
    assert diagnosis.helps
    assert set(diagnosis.scores) == {"neither", "graph"}
    assert "--model RP" in page_of(diagnosis)


@pytest.mark.parametrize("task", ["binary", "multilabel", "regression"])
def test_every_task(task):
    data = DATA.clone()
    data.y = (DATA.y == 0).long() if task == "binary" else torch.eye(3)[DATA.y]
    if task != "binary":
        data.y[::7, 0] = math.nan
    diagnosis = diagnose(FromPyG(data, task=task))
    assert diagnosis.helps
    assert diagnosis.homophily[0] > 0.4
    assert f"a {task} task" in page_of(diagnosis)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_one_class_and_no_edges_are_stated_not_crashed_on():
    data = DATA.clone()
    data.y, data.edge_index = DATA.y * 0, DATA.edge_index[:, :0]
    diagnosis = diagnose(FromPyG(data, task="multiclass"))
    assert not diagnosis.helps
    assert "Homophily is undefined" in diagnosis.verdict
    assert ">undefined</td>" in page_of(diagnosis)


def test_a_large_graph_is_sampled_and_its_data_left_as_it_was(monkeypatch):
    monkeypatch.setattr(module, "TRAINING_NODES", 80)
    monkeypatch.setattr(module, "VALIDATION_NODES", 200)
    data = SBM()
    diagnosis = diagnose(data)
    assert diagnosis.gain > 10
    assert "a random 80 of the training nodes" in page_of(diagnosis)
    assert [len(view) for view in (data.train, data.val, data.test)] == [100, 500, 1000]


@pytest.mark.parametrize("inductive", [False, True])
def test_few_validation_nodes_are_made_up_from_many_training_ones(inductive):
    data = SBM(nodes=3000, train_fraction=0.8, inductive=inductive)
    train, val = module._with_enough_validation(data.train, data.val, np.random.default_rng(0))
    assert (len(train), len(val)) == (1800, 900)
    assert sorted([*train.ids, *val.ids]) == sorted([*data.train.ids, *data.val.ids])
    assert all((view.labels.numpy() == data.labels[view.ids]).all() for view in (train, val))


def test_the_noise_is_the_standard_error_of_the_paired_difference():
    labels, pair, task = torch.randint(2, (20,)), torch.rand(2, 20, 2), MultiClass(["a", "b"])
    differences = (pair.argmax(-1) == labels).double().diff(dim=0)
    assert _standard_error(task, labels, pair, np.random.default_rng(0)) == pytest.approx(differences.std() / 20**0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "data"),
        ("--data SBM --out .", "is a folder"),
        ("--data SBM --seed -1", "seed"),
        ("--data SBM --data.train_fraction 0.5 --data.val_fraction 0", "needs validation nodes"),
    ],
)
def test_refusals(refusal, arguments, message):
    assert message in refusal(f"diagnose {arguments}")


@pytest.mark.parametrize(
    ("both", "noise", "doubt"),
    [(0.7, 0.005, None), (0.7, 0.05, "missed"), (0.7, math.nan, "missed"), (0.75, 0.05, "chance"), (0.75, 0.01, None)],
)
def test_a_verdict_says_when_there_are_too_few_nodes_to_tell(both, noise, doubt):
    scores = {"neither": 0.3, "graph": 0.5, "features": 0.7, "both": both}
    task = FromPyG(random_data()).task
    verdict = Diagnosis("", task, 60, 90, (20, 20), (20, 20), scores, noise, [0.5], {}, {}).verdict
    assert f"could be {doubt}" in verdict if doubt else "could be" not in verdict


@pytest.mark.parametrize(
    ("scores", "answer", "method"),
    [
        ((0.3, 0.86, 0.3, 0.44), "No, the graph alone does better than a GNN", "RP"),
        ((0.3, 0.86, 0.6, 0.865), "Yes, a GNN helps", "RP"),
        ((0.3, 0.7, 0.6, 0.8), "Yes, a GNN helps", "GCN"),
        ((0.3, 0.4, 0.8, 0.6), "No, a plain GNN does worse", "MLP"),
        ((0.3, 0.4, 0.8, 0.805), "No, a GNN makes little difference", "MLP"),
        ((0.6, 0.4, 0.3, 0.5), "No, a plain GNN does worse", None),
    ],
)
def test_the_verdict_weighs_every_score(scores, answer, method):
    scores = dict(zip(("neither", "graph", "features", "both"), scores, strict=True))
    found = Diagnosis("", FromPyG(DATA).task, 60, 90, (20, 20), (20, 20), scores, 0.001, [0.5], {}, {})
    assert (found.helps, found.start_with) == (answer.startswith("Yes"), method)
    assert found.verdict.startswith(answer)
    assert (f"Start with --model {method}" if method else "Nothing here beats") in found.verdict


def test_an_id_as_the_only_feature_leaves_the_graph_to_win_and_a_notebook_shows_the_page():
    data = DATA.clone()
    data.x = torch.arange(300.0)[:, None]
    diagnosis = diagnose(data)
    assert (diagnosis.helps, diagnosis.start_with) == (False, "RP")
    shown = dataclasses.replace(diagnosis, title='"><script>')._repr_html_()
    assert diagnosis.verdict in shown
    assert shown.count("<") == 2
