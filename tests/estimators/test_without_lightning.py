"""An estimator gives what its LightningModule does, and writes the same checkpoint, with no Trainer."""

import gc
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from lightning_gdyn import LP, RP, SBM, FromPyG, Gaussian, GdynError, evaluate, fit, sources
from lightning_gdyn.estimators import LabelPropagation, ResidualPropagation
from lightning_gdyn.graph import Graph, SparseMatrix
from lightning_gdyn.propagation import Lanczos, Spectral, Stepwise, System
from lightning_gdyn.stored.checkpoint import checkpoint_of, open_checkpoint, read_checkpoint, write_checkpoint
from tests.cases import ENVIRONMENT, KINDS, data_for, quick_fit

PAIRS = [(ResidualPropagation, RP), (LabelPropagation, LP)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("estimator", "module"), PAIRS)
def test_both_take_the_same_steps(estimator, module, kind):
    data = FromPyG(data_for(kind))
    fitted, result = estimator().fit(data.problem), quick_fit(module(), data.data)
    assert fitted.curve == result.model.history.curve
    assert fitted.step == result.metrics["best_step"]
    assert fitted.curve[fitted.step] == pytest.approx(fitted.score(data.val))
    assert torch.equal(data.task.decode(fitted.scores(data.everyone)), result.scores)


@pytest.mark.parametrize(("estimator", "module"), PAIRS)
def test_each_opens_the_checkpoint_of_the_other(estimator, module, gdyn):
    dataset, result = sources.SBM(nodes=200, classes=2), fit(module(), SBM(nodes=200, classes=2))
    write_checkpoint(checkpoint_of(estimator().fit(dataset.problem), dataset), Path("own.ckpt"))
    assert gdyn("test --ckpt_path own.ckpt").metrics["test"] == result.metrics["test"]
    opened = open_checkpoint(read_checkpoint(result.folder / "checkpoints/best.ckpt"))
    assert type(opened.estimator) is estimator
    assert torch.equal(opened.scores(opened.problem.everyone), evaluate("own.ckpt").scores)


def test_fitting_saving_and_explaining_import_no_lightning():
    script = """
import sys
from lightning_gdyn.estimators import LabelPropagation, ResidualPropagation
from lightning_gdyn.stored import checkpoint
from lightning_gdyn.sources import SBM
data = SBM(nodes=100)
fitted = ResidualPropagation(start=LabelPropagation()).fit(data.problem)
checkpoint.open_checkpoint(checkpoint.checkpoint_of(fitted, data)).explain(0, 0)
print("pytorch_lightning" in sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, capture_output=True, text=True)
    assert run.stdout.strip() == "False", run.stderr


def test_what_a_checkpoint_accepts_depends_on_its_own_model_alone():
    graph, other = data_for("multiclass"), data_for("multiclass")
    other.x, other.edge_index = -graph.x, graph.edge_index.flip(0)
    shared = FromPyG(graph)
    with_features = fit(RP(Gaussian(), steps=3), shared)
    quick_fit(LP(adjacency=LP().adjacency.with_settings(direction="forward")), shared)
    plain = fit(RP(steps=3), shared)
    assert torch.equal(evaluate(plain.folder / "checkpoints/best.ckpt", other).scores, plain.scores)
    with pytest.raises(GdynError, match="other features"):
        evaluate(with_features.folder / "checkpoints/best.ckpt", other)


def test_a_checkpoint_with_zeroed_bytes_is_refused():
    result = fit(RP(steps=3), SBM(nodes=200))
    path = result.folder / "checkpoints/best.ckpt"
    contents, coefficients = path.read_bytes(), result.model.fitted.coefficients.numpy().tobytes()
    path.write_bytes(contents.replace(coefficients, bytes(len(coefficients))))
    with pytest.raises(GdynError, match="damaged"):
        evaluate(path)


@pytest.mark.parametrize("inductive", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        LabelPropagation(),
        ResidualPropagation(Gaussian(), steps=5),
        *(ResidualPropagation(solver=solver(), steps=40) for solver in (Stepwise, Lanczos, Spectral)),
    ],
)
def test_a_fit_and_its_graph_are_freed_without_the_garbage_collector(estimator, inductive):
    def ours():
        return sum(type(each) in (Graph, SparseMatrix, System) for each in gc.get_objects(0))

    gc.disable()
    try:
        before = ours()
        problem = sources.FromPyG(data_for("binary"), inductive=inductive).problem
        estimator.fit(problem).score(problem.test)
        assert ours() > before
        del problem
        assert ours() == before
    finally:
        gc.enable()
