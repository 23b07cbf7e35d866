from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_gdyn.data import SBM, Tables
from lightning_gdyn.errors import GdynError
from lightning_gdyn.graph import Adjacency
from lightning_gdyn.kernels import AdjacencyPower, Cosine, Gaussian, Neighborhoods
from lightning_gdyn.models import LP, MLP, RP
from lightning_gdyn.runs import fit
from lightning_gdyn.workflows.explain import explain

MODELS = {
    "hops": lambda: RP(steps=5),
    "asymmetric": lambda: RP(AdjacencyPower(4, Adjacency("row")), steps=5),
    "cosine": lambda: RP(Cosine(), steps=5),
    "low rank": lambda: RP(Gaussian(rank=20), steps=5),
    "neighbourhoods": lambda: RP(Gaussian(hops=0, features=Neighborhoods()), steps=5),
    "start": lambda: RP(steps=5, start=LP(steps=3)),
    "lp": lambda: LP(steps=5, keep="last"),
}


def small(**options):
    return SBM(0.8, nodes=90, classes=3, degree=8, dimensions=6, train_fraction=0.5, **options)


@pytest.mark.parametrize("options", [{}, {"inductive": True}, {"task": "regression"}], ids=str)
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_the_contributions_add_up_to_the_score(model, options):
    result = fit(model(), small(**options), save=False, precision="64-true")
    node = int(result.data.test.ids[0])
    table = explain(result, node)
    assert len(table) > 1
    assert set(table["id"]) <= set(result.data.train.ids)
    assert table.attrs["start"] + table["contribution"].sum() == pytest.approx(float(result.scores[node].max()))


def test_each_contribution_is_a_term_of_equation_7():
    data = small()
    result = fit(RP(AdjacencyPower(2), step_size=0.5, steps=3, keep="last"), data, save=False, precision="64-true")
    weights = data.graph.edges.undirected.toarray() + np.eye(90)
    kernel = np.linalg.matrix_power(weights / np.sqrt(np.outer(weights.sum(0), weights.sum(0))), 2)
    train, residuals = data.train.ids, [(data.labels[data.train.ids] == 1).astype(float)]
    for _ in range(2):
        residuals.append(residuals[-1] - 0.5 * kernel[np.ix_(train, train)] @ residuals[-1])
    terms = pd.Series(kernel[40, train] * 0.5 * sum(residuals), train)
    table = explain(result, 40, label=1)
    assert table["contribution"].is_monotonic_decreasing
    np.testing.assert_allclose(table.set_index("id")["contribution"].reindex(train, fill_value=0), terms, atol=1e-12)


def test_the_command_needs_only_the_checkpoint(gdyn, refusal):
    groups = [[f"{group}{member:02}" for member in range(12)] for group in "07"]
    pairs = [(one, other) for group in groups for one in group for other in group if one < other]
    nodes = dict.fromkeys(groups[0], "low") | dict.fromkeys(groups[1], "high") | {"003": "high", "007": None, "x": None}
    pd.DataFrame(pairs).to_csv("edges.csv", index=False, header=False)
    pd.Series(nodes).to_csv("nodes.csv", header=False)
    folder = fit(RP(steps=3), Tables("edges.csv", "nodes.csv", train_fraction=1.0)).folder
    command = f"explain --ckpt_path {folder}/checkpoints/best.ckpt"

    lines = gdyn(f"{command} --node 007 --top 2 --out why.csv").out.splitlines()
    assert len(lines) == 4
    assert "for 'low', from 11 labelled nodes" in lines[0]
    assert Path("why.csv").read_text().splitlines()[-1].startswith("003,high,-")
    assert "No label reaches" in gdyn(f"{command} --node x").out
    lines = gdyn(command).out.splitlines()
    assert "1 of the 23" in lines[0]
    assert lines[2].split()[:3] == ["003", "high", "low"]
    assert "no node '7'" in refusal(f"{command} --node 7")
    assert "no label 'mid'" in refusal(f"{command} --node 007 --label mid")
    assert "is an input" in refusal(f"{command} --out nodes.csv")
    assert "--ckpt_path" in refusal("explain --node 007")


def test_a_network_has_no_such_sum():
    with pytest.raises(GdynError, match="--methods RP"):
        explain(fit(MLP(), small(), save=False, max_epochs=1), 0)


def test_a_result_whose_model_was_fitted_again_is_refused():
    model = RP(steps=2)
    first, _ = (fit(model, small(split=split), save=False) for split in range(2))
    for use in (first.table, lambda: explain(first, 0)):
        with pytest.raises(GdynError, match="fitted again"):
            use()


def test_a_node_is_found_however_its_accents_are_written():
    edges = pd.DataFrame({"source": ["e\u0301", "b", "c"], "target": ["b", "c", "d"]})
    result = fit(RP(steps=1), Tables(edges, {"b": "x", "d": "y"}, train_fraction=1.0), save=False)
    assert explain(result, "\u00e9").equals(explain(result, "e\u0301"))
