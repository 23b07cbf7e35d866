from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from lightning_gdyn import fit
from lightning_gdyn.data import SBM
from lightning_gdyn.kernels import AdjacencyPower
from lightning_gdyn.models import MLP, RP
from lightning_gdyn.workflows.figures import Extrapolation
from lightning_gdyn.workflows.figures.ablations import STUDIES

SMALL = "--data SBM --data.nodes 200 --data.dimensions 8 --data.train_fraction 0.3"


def small(**options):
    return SBM(nodes=200, dimensions=8, train_fraction=0.3, **options)


@pytest.fixture
def figure(gdyn):
    """Draws a figure with the real command, checks that it wrote a picture and nothing else, and gives its table."""

    def run(name, options=""):
        err = gdyn(f"figure {name} {options}").err
        assert sorted(path.name for path in Path("figures").iterdir()) == [f"{name}.csv", f"{name}.png"]
        assert err.splitlines()[-1] == f"Wrote figures/{name}.png and figures/{name}.csv."
        assert np.ptp(imread(f"figures/{name}.png")[..., :3], axis=-1).mean() > 1e-3  # Something is in colour.
        return pd.read_csv(f"figures/{name}.csv")

    return run


def test_rp_starts_at_lp_and_each_curve_is_a_fit(figure):
    table = figure("learning-curves", f"{SMALL} --hops 4 --steps 30 --step_sizes [1,0.1]")
    curves = table[table.method == "RP"].pivot(index="step", columns="step_size", values="val")
    assert curves.shape == (30, 2)
    assert curves.loc[1].tolist() == pytest.approx([table[table.method != "RP"].val.item()] * 2)
    last = fit(RP(AdjacencyPower(4), 1.0, steps=30, keep="last"), small(), save=False).metrics["val"]
    assert curves.loc[30, 1.0] == pytest.approx(last)


def test_a_wider_gcn_follows_rp_more_closely(figure):
    table = figure("gcn-beside-rp", f"{SMALL} --widths [8,128,2048] --steps 20")
    last = table[table.step == 20]
    gaps = last.groupby("width").gap.first()
    assert gaps[8] > 2 * gaps[128] > 4 * gaps[2048]
    gcn, rp = last[last.width == 2048].filter(like="node ").to_numpy()
    assert 0 < np.linalg.norm(gcn - rp) < 0.06 * np.linalg.norm(gcn)


def test_extrapolation_obeys_theorems_4_and_5(figure):
    far = figure("extrapolation", "--points 5").query("t > 999").set_index(["degree", "similarity"])
    assert far.slope[[(1, 1), (2, 0), (4, 0)]].tolist() == pytest.approx([1, 1 / 4 + 1 / 6, 1 / 16 + 3 / 20], rel=1e-4)
    assert far.error[1, 1] < far.error[2, 0] < far.error[4, 0] < far.error[8, 0] < 9 / 1000
    assert far.error[8, 1] < far.error[8, 0.9] < far.error[8, 0]
    assert far.error[8, 1] == pytest.approx(far.error[1, 1], rel=0.2)


def test_the_ablations_mlp_is_a_real_one_and_no_edges_leave_only_it(figure):
    table = figure("ablations", f"{SMALL} --studies [sparsity] --seeds 1 --epochs 10")
    scores = table.pivot(index="value", columns="model", values="test")
    mlp = MLP(norm="standardize", lr=0.1, weight_decay=0.01, patience=None, class_order="numbered")
    assert scores.MLP.tolist() == pytest.approx(
        [fit(mlp, small(inductive=True), save=False, max_epochs=10).metrics["test"]] * 5
    )
    assert scores.PMLP[1] == scores.MLP[1] < scores.PMLP[0]


def test_every_study_of_the_ablations_runs(figure):
    table = figure("ablations", f"{SMALL} --seeds 1 --epochs 1")
    assert table.study.unique().tolist() == list(STUDIES)
    assert table.test.between(0, 1).all()


def test_the_full_ntk_is_a_kernel_that_lies_mostly_within_each_output(figure):
    table = figure("ntk-matrix", f"{SMALL} --nodes 6 --epochs 5 --width 64")
    matrix = table.ntk.to_numpy().reshape(30, 30)
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-4)
    assert np.linalg.eigvalsh(matrix).min() > 0
    sizes = table.ntk.abs().groupby(table.output == table.other_output).mean()
    assert sizes[True] > 3 * sizes[False]


def test_alignment_on_texas(figure, real):
    real("texas")
    table = figure("alignment", "--graphs [Texas] --levels 2 --steps 4 --measurements 2")
    assert table.groupby("level").step.agg(list).tolist() == [[0, 2, 4]] * 2
    assert table.homophily.tolist() == pytest.approx([0.07884] * 6, abs=1e-5)
    means = table.groupby("level").mean(numeric_only=True)
    assert means.kernel_graph[1] > means.kernel_graph[0]
    assert means.kernel_target[1] < means.kernel_target[0]


def test_on_the_sbm_the_kernel_follows_the_labels_only_where_the_graph_does(figure):
    last = figure("alignment", "--graphs [SBM] --levels 2 --steps 1").query("step == 1").set_index("level")
    assert last.homophily[1] > 3 * last.homophily[0]
    assert last.kernel_target[1] > 2 * last.kernel_target[0]


def test_a_picture_is_drawn_from_its_table_alone():
    figure = Extrapolation(points=3)
    picture, values = figure.save("first")
    again, _ = figure.save("second", pd.read_csv(values))
    assert picture.read_bytes() == again.read_bytes()


def test_help_lists_the_figures(gdyn):
    assert "gcn-beside-rp    The central claim" in gdyn("figure --help").out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "Name a figure"),
        ("figure9", "learning-curves"),
        ("learning-curves --step_sizes [1,-1]", "step_sizes must be positive"),
        ("learning-curves --step_sizes []", "step_sizes"),
        ("learning-curves --colour red", "--colour"),
        (f"learning-curves {SMALL} --data.val_fraction 0", "validation nodes"),
        ("gcn-beside-rp --widths [7]", "even"),
        ("gcn-beside-rp --seed -1", "seed"),
        (f"ntk-matrix {SMALL} --nodes 500", "Lower --nodes"),
        ("alignment --levels 1", "levels"),
        ("alignment --graphs [Mars]", "Mars"),
        ("extrapolation --degrees [1]", "degrees"),
        ("ablations --seeds 0", "seeds"),
        ("ablations --out taken/inside", "Cannot write"),
    ],
)
def test_bad_options_are_refused_and_leave_no_file(refusal, arguments, words):
    Path("taken").touch()
    assert words in refusal(f"figure {arguments}")
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["taken"]
