"""One answer from every command and class, for known nodes and for new ones."""

import pickle
import shutil
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score

from lightning_gdyn import GdynError, NodeClassifier, NodeRegressor, evaluate, explain, label, load
from lightning_gdyn.workflows.explain import contradicted
from tests.cases import KINDS
from tests.labelling.graphs import FILES, blocks, of_kind, save, without

RUN = "runs/label-nodes-0"
CHECKPOINT = f"{RUN}/checkpoints/best.ckpt"


def same(one, other):
    pd.testing.assert_frame_equal(one.reset_index(drop=True), other.reset_index(drop=True), check_exact=True)


@pytest.mark.parametrize("kind", KINDS)
def test_label_predict_explain_and_load_agree(gdyn, kind):
    edges, nodes = of_kind(kind)
    earlier, (new_edges, new_nodes) = without(edges, nodes, nodes["id"][[7, 50, 51, 179]])
    save(*earlier)
    table = label("edges.csv", "nodes.csv", out="label.csv", recall=0.9 if kind == "binary" else None)
    assert torch.load(CHECKPOINT, weights_only=True)["gdyn"]["config"]["model"]["class_path"].endswith("models.Blend")
    gdyn(f"predict --ckpt_path {RUN}")
    assert Path("predictions.csv").read_text() == Path("label.csv").read_text()
    assert contradicted(RUN).to_csv(index=False) == Path(RUN, "contradicted.csv").read_text()
    for row in table[table["status"] == "inferred"].nsmallest(2, "confidence").itertuples():
        found = explain(RUN, row.id).attrs
        assert (found["prediction"], found["confidence"]) == (row.prediction, row.confidence)
        assert found["members"].keys() == table.attrs["weights"].keys()
        if kind == "regression":
            assert found["score"] == pytest.approx(row.prediction, abs=1e-3)
        else:
            assert found["label"] in row.prediction.split("|")

    save(edges, nodes.drop(columns="label"), "2")
    gdyn(f"predict --ckpt_path {CHECKPOINT} --data.edges edges2.csv --data.nodes nodes2.csv --out grown.parquet")
    shutil.move(RUN, "elsewhere")
    for path in Path().glob("*.csv"):
        path.unlink()
    model, grown = load("elsewhere"), pd.read_parquet("grown.parquet")
    same(model.table(), table)
    kept = table[~table["id"].isin(new_edges[["source", "target"]].stack()) | (table["status"] == "given")]
    same(grown[grown["id"].isin(kept["id"])], kept)
    same(grown[~grown["id"].isin(table["id"])], model.predict_new(new_nodes, new_edges))
    if kind != "multilabel":
        assert model.predict(table["id"]).tolist() == table["prediction"].tolist()
    if kind != "regression":
        np.testing.assert_allclose(model.predict_proba(table[["id"]]), table.filter(like="probability_"), atol=1e-6)


def test_new_nodes_may_be_odd_but_not_wrong():
    edges, nodes = of_kind("multiclass")
    model = load(label(edges, nodes, methods="RP,LP").attrs["folder"])
    rows = pd.DataFrame({"id": ["x", "y", "z"], "size": [2.0, None, 0.0], "colour": ["red", "mauve", None]})
    friends = nodes["id"][nodes["label"] == "c"][:6]
    links = pd.DataFrame({"source": [*friends, "x"], "target": ["x"] * 6 + ["y"], "weight": 4})
    assert model.predict_new(rows, links)[["id", "prediction"]].values[0].tolist() == ["x", "c"]
    assert len(model.predict_new(rows)) == 3
    for arguments, message in [
        ((rows.assign(id=["x", "0003", "z"]), None), "'0003' is in the graph already"),
        ((rows[:1], links), "'y', which is neither"),
        ((rows.drop(columns="size"), links), "no column size"),
    ]:
        with pytest.raises(GdynError, match=message):
            model.predict_new(*arguments)
    with pytest.raises(GdynError, match="predict_new"):
        model.predict(["x"])


def test_an_update_keeps_the_choices_and_scores_the_earlier_model(gdyn, refusal):
    edges, nodes = of_kind("multiclass", 300)
    earlier, (new_edges, new_nodes) = without(edges, nodes, nodes["id"][::7])
    save(*earlier)
    save(edges, nodes, "2")
    first, stored = label("edges.csv", "nodes.csv", methods="RP,LP"), Path(CHECKPOINT).read_bytes()
    outcome = gdyn(f"label --update {RUN} --edges edges2.csv --nodes nodes2.csv")
    second = load("runs/label-nodes2-0").table()
    assert Path(CHECKPOINT).read_bytes() == stored
    assert second.attrs["weights"] == first.attrs["weights"]
    assert (second["status"] == "given").tolist() == nodes["label"].notna().tolist()
    as_new, given = load(RUN).predict_new(new_nodes, new_edges)["prediction"], new_nodes["label"].to_numpy()
    accuracy = (as_new == given)[pd.notna(given)].mean()
    both = first[first["status"] != "given"].merge(second, on="id")
    changed = (both["prediction_x"] != both["prediction_y"]).sum()
    assert second.attrs["update"]["earlier_score"] == pytest.approx(accuracy)
    assert f"{changed} of {len(both)} earlier predictions changed" in outcome.err
    grown = f"--ckpt_path {CHECKPOINT} --data.edges edges2.csv --data.nodes nodes2.csv"
    assert gdyn(f"test {grown}").metrics["test"] == pytest.approx(accuracy)
    same(evaluate("runs/label-nodes2-0/checkpoints/best.ckpt").table(), second)
    gdyn("label --config runs/label-nodes2-0/label.yaml")
    same(load("runs/label-nodes2-1").table(), second)

    for flag, value in {"--seed": 1, "--skip": "size", "--directed": True}.items():
        assert f"Drop {flag}" in refusal(f"label --update {RUN} --edges edges2.csv --nodes nodes2.csv {flag} {value}")
    nodes.loc[nodes["label"].isna().idxmax(), "label"] = "another"
    assert "probability_another" in label(edges, nodes, update=RUN, save=False)
    save(edges[:100], nodes, "2")
    assert "--update" in refusal(f"predict {grown}")


CORRECTIONS = {
    "swapped": ("binary", lambda labels: labels.map({"ok": "fraud", "fraud": "ok"})),
    "mostly gone": ("multilabel", lambda labels: labels.where(labels.index < 60)),
    "in another unit": ("regression", lambda labels: 100 * labels),
    "one negative": ("regression", lambda labels: labels.fillna(-9.5, limit=1)),
}


@pytest.mark.parametrize(("kind", "corrected"), CORRECTIONS.values(), ids=CORRECTIONS)
def test_an_update_with_other_labels_is_a_fresh_labelling(kind, corrected):
    edges, nodes = of_kind(kind)
    nodes["label"] = np.exp(nodes["label"]) if kind == "regression" else nodes["label"]
    run = label(edges, nodes, methods="LP").attrs["folder"]
    nodes["label"] = corrected(nodes["label"])
    same(label(edges, nodes, update=run, save=False), label(edges, nodes, methods="LP", save=False))


def test_the_classifier_works_with_scikit_learn():
    edges, _, truth = blocks(120)
    edges, ids, y = edges.astype(int), np.arange(120), np.array([10, 2, 7])[truth]
    model = NodeClassifier(edges, methods="LP")
    with pytest.raises(NotFittedError):
        clone(model).predict(ids)
    assert cross_val_score(model, ids, y, cv=2, scoring="roc_auc_ovr").min() > 0.95
    search = GridSearchCV(model, {"methods": ["LP", "RP"]}, cv=2).fit(ids[:90, None], y[:90])
    fitted = search.best_estimator_
    assert fitted.classes_.tolist() == [2, 7, 10]
    assert fitted.score(ids[90:], y[90:]) > 0.85
    assert fitted.explain(100).attrs["label"] == str(fitted.predict([100])[0])
    for again in (load(fitted.save()), pickle.loads(pickle.dumps(fitted))):
        assert again.predict(ids).tolist() == fitted.predict(ids).tolist()
    flags = np.column_stack([truth == 0, truth < 2]).astype(int)
    assert clone(model).fit(ids[:90], flags[:90]).score(ids[90:], flags[90:]) > 0.85


def test_the_classes_give_what_label_gives():
    edges, nodes = of_kind("regression")
    known = nodes.dropna()
    same(NodeRegressor(edges, nodes).fit(known["id"], known["label"]).table(), label(edges, nodes, save=False))


@pytest.mark.parametrize("model", [NodeClassifier, NodeRegressor])
def test_a_column_that_holds_the_labels_is_no_feature(model):
    edges, nodes, _ = blocks(120)
    rng = np.random.default_rng(0)
    y = rng.choice(["u", "v"], 120) if model is NodeClassifier else rng.normal(size=120)
    nodes = nodes[["id"]].assign(answer=y, size=rng.normal(size=120))
    assert cross_val_score(model(edges, nodes, methods="RP"), nodes["id"], y, cv=2).mean() < 0.7


FORMS = {
    "numbered": (NodeClassifier, lambda nodes: pd.factorize(nodes["club"])[0], {"club"}),
    "a flag": (NodeClassifier, lambda nodes: nodes["paid"].eq("no").to_numpy(), {"paid"}),
    "sets": (NodeClassifier, lambda nodes: nodes["club"].str.get_dummies().to_numpy(), {"club"}),
    "flags": (NodeClassifier, lambda nodes: nodes[["old", "new"]].to_numpy(), {"old", "new"}),
    "a logarithm": (NodeRegressor, lambda nodes: np.log(nodes["price"].to_numpy()), {"price"}),
    "a noisy copy": (NodeRegressor, lambda nodes: (nodes["price"] + nodes["size"]).to_numpy(), set()),
}


@pytest.mark.parametrize(("model", "labels", "left_out"), FORMS.values(), ids=FORMS)
def test_the_labels_in_another_form_are_no_feature_either(model, labels, left_out):
    edges, nodes, _ = blocks(120)
    rng = np.random.default_rng(0)
    columns = {"club": ["u|v", "v", "w"], "paid": ["yes", "no"], "old": [0, 1], "new": [0, 1]}
    nodes = nodes[["id"]].assign(**{name: rng.choice(values, 120) for name, values in columns.items()})
    nodes = nodes.assign(price=rng.lognormal(size=120), size=rng.normal(size=120))
    fitted = model(edges, nodes, methods="LP").fit(nodes["id"], labels(nodes))
    assert {*nodes.columns[1:]} - {block.name for block in fitted.labelling_.encoder.blocks} == left_out


@pytest.mark.parametrize(("dtype", "positive", "name"), [(bool, 1, "True"), (float, 1.0, "1"), (int, False, "0")])
def test_the_positive_class_is_any_value_equal_to_it(dtype, positive, name):
    edges, nodes, truth = blocks(60, 2)
    model = NodeClassifier(edges, methods="LP", positive=positive).fit(nodes["id"], truth.astype(dtype))
    assert model.summary_["positive"] == name


TYPES = {
    "integers": (np.arange(90, dtype=np.int32) - 5, np.array([10, 2, 7])),
    "floats and flags": (np.arange(90) / 2, np.array([True, False, False])),
    "dates": (pd.date_range("2020-01-01", periods=90).to_numpy(), np.array([0.5, 1.0, 2.0])),
}


@pytest.mark.parametrize(("ids", "classes"), TYPES.values(), ids=TYPES)
def test_ids_and_classes_come_back_in_their_types(gdyn, ids, classes):
    edges, nodes, truth = blocks(90, given=0.6, homophily=0.9)
    edges, y = edges.astype(int).apply(ids.take), classes[truth]
    nodes = pd.DataFrame({"id": ids, "label": pd.Series(y).convert_dtypes().where(nodes["label"].notna())})
    nodes.loc[1, "label"] = classes[0]  # A wrong label.
    earlier, (new_edges, new_nodes) = without(edges, nodes, ids[-2:])
    for name, frame in zip(("edges", "nodes"), earlier, strict=True):
        frame.to_parquet(f"{name}.parquet")
    task = "binary" if classes.dtype == bool else "multiclass"
    gdyn(f"label --edges edges.parquet --nodes nodes.parquet --methods LP --task {task} --out out.parquet")
    table, model = label(*earlier, methods="LP", task=task, save=False), load(RUN)
    same(pd.read_parquet("out.parquet"), table)
    merged = table.merge(nodes.assign(y=y), on="id")
    assert len(merged) == 88
    assert (merged["prediction"] == merged["y"]).mean() > 0.9
    assert model.predict(table["id"]).tolist() == table["prediction"].tolist()
    terms, doubts = explain(RUN, table["id"][0]), contradicted(RUN)
    assert terms.attrs["prediction"] == table["prediction"][0]
    for each in (table, model.predict_new(new_nodes, new_edges), evaluate(RUN).table(), terms, doubts):
        assert each["id"].dtype == ids.dtype
        assert (each.filter(regex="^(prediction|given|label)$").dtypes == classes.dtype).all()
    assert model.predict_new([{"id": "007"}])["id"].tolist() == ["007"]


def test_a_ranking_keeps_the_type_of_its_one_class():
    edges, nodes, _ = blocks(90, names=np.array([1, None, None]))
    table = label(edges, nodes, methods="LP", save=False)
    assert table["prediction"].dtype == "Int64"
    assert table["prediction"].notna().equals(nodes["label"].notna())


def test_minus_one_is_no_class_and_an_id_without_edges_is_isolated(caplog):
    edges, _, truth = blocks(120)
    edges, ids = edges.astype(int), np.arange(122)
    y = np.where(ids % 4, np.r_[truth, 0, 0], -1)
    model = NodeClassifier(edges, methods="LP")
    fitted = clone(model).fit(ids, y)
    assert fitted.classes_.tolist() == [0, 1, 2]
    assert (fitted.table()["prediction"][:120] == truth).mean() > 0.9
    assert fitted.table()["id"].tolist() == ids.tolist()
    np.testing.assert_allclose(*fitted.predict_proba([120, 500]), atol=1e-6)
    assert "no node '500'" in caplog.text
    assert cross_val_score(model, ids[y >= 0], y[y >= 0], cv=2, error_score="raise").min() > 0.7
    assert clone(model).set_params(table_options={"missing": "none"}).fit(ids, y).classes_[0] == -1
    for wrong, message in [(None, "requires y"), (y[1:], "122 ids"), (0 * y - 1, "no labels"), (1, "122 ids")]:
        with pytest.raises(GdynError, match=message):
            model.fit(ids, wrong)


def test_a_run_imports_no_module_unless_it_is_allowed(gdyn, refusal, monkeypatch):
    Path("my_metric.py").write_text("from lightning_gdyn import Accuracy\nclass Mine(Accuracy): ...\n")
    monkeypatch.syspath_prepend(".")
    save(*blocks(90)[:2])
    label("edges.csv", "nodes.csv", methods="LP", metric=import_module("my_metric").Mine())
    del sys.modules["my_metric"]
    for call in (load, contradicted, partial(explain, node="0001")):
        with pytest.raises(GdynError, match="--allow_imports my_metric"):
            call(RUN)
        assert "my_metric" not in sys.modules
        call(RUN, allow_imports=["my_metric"])
        call(RUN)
        del sys.modules["my_metric"]
    why = f"explain --ckpt_path {RUN}"
    for command in (why, f"{why} --data.edges edges.csv", f"label {FILES} --update {RUN}"):
        assert "--allow_imports my_metric" in refusal(command)
        assert "my_metric" not in sys.modules
        gdyn(f"{command} --allow_imports my_metric")
        del sys.modules["my_metric"]


def test_a_model_may_have_no_edges_but_not_lose_them():
    edges, nodes = of_kind("multiclass", 90)
    known = nodes.dropna()
    assert len(NodeClassifier(nodes=nodes, methods="RP").fit(known["id"], known["label"]).predict(nodes["id"])) == 90
    model = load(label(edges, nodes, methods="LP").attrs["folder"]).set_params(nodes=nodes)
    with pytest.raises(GdynError, match="objects in memory"):
        model.fit(known["id"], known["label"])
    assert len(model.set_params(edges=edges).explain("0001"))
