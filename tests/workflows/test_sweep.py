import gc
import json
import os
import statistics
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch_geometric.data import Data

from lightning_gdyn.data import SBM, GraphData
from lightning_gdyn.estimators import rp
from lightning_gdyn.kernels import AdjacencyPower, Gaussian
from lightning_gdyn.models import GCN, LP, RP
from lightning_gdyn.propagation import Lanczos
from lightning_gdyn.runs import fit
from lightning_gdyn.tasks import Metric
from lightning_gdyn.workflows.sweep import runner, sweep
from lightning_gdyn.workflows.sweep.cli import SweepCommand
from lightning_gdyn.workflows.sweep.result import markdown_table

SMALL = {"nodes": 300, "classes": 3, "homophily": 0.7, "dimensions": 8, "train_fraction": 0.3}
DATA = "--data SBM " + " ".join(f"--data.{name} {value}" for name, value in SMALL.items())
GRID = {"model.step_size": [0.1, 1.0], "model.kernel.hops": [1, 2, 4]}


@pytest.fixture
def fits(monkeypatch):
    """Whether each fit of a sweep was tested."""
    calls = []

    def counted(*args, test, **kwargs):
        calls.append(test)
        return fit(*args, test=test, **kwargs)

    monkeypatch.setattr(runner, "fit", counted)
    return calls


def pyg_graph(**changes):
    data = SBM(**SMALL)
    masks = {f"{part}_mask": torch.from_numpy(np.isin(range(300), ids)) for part, ids in data.nodes._asdict().items()}
    edges = torch.from_numpy(np.stack(data.graph.edges.undirected.nonzero()))
    return Data(
        **{"x": data.graph.features(), "edge_index": edges, "y": torch.from_numpy(data.labels)} | masks | changes
    )


def test_every_run_is_the_fit_it_stands_for():
    result = sweep(RP(steps=20), SBM(**SMALL), GRID, splits=2)
    alone = {
        (step_size, hops): [
            fit(RP(AdjacencyPower(hops), step_size, steps=20), SBM(**SMALL, split=split), save=False).metrics
            for split in range(2)
        ]
        for step_size in GRID["model.step_size"]
        for hops in GRID["model.kernel.hops"]
    }
    assert list(result.runs().val) == pytest.approx([run["val"] for runs in alone.values() for run in runs])
    best = max(alone, key=lambda point: sum(run["val"] for run in alone[point]))
    tests = [run["test"] for run in alone[best]]
    assert tuple(result.metrics["settings"].values()) == best
    assert result.metrics["test"] == pytest.approx(statistics.mean(tests))
    assert result.metrics["test_deviation"] == pytest.approx(statistics.stdev(tests))
    assert list(result.table().test.notna()) == [True] + 5 * [False]
    assert not list(Path().iterdir())


def test_seeds_and_the_trainer_and_optimiser_are_reached():
    grid = {"optimizer.lr": [0.0, 0.5], "trainer.max_epochs": [1, 4]}
    result = sweep(GCN(hidden=4), SBM(**SMALL), grid, seeds=[3, 5], optimizer=partial(torch.optim.SGD, momentum=0.5))
    for run in result.runs().to_dict("records"):
        optimizer = partial(torch.optim.SGD, lr=run["optimizer.lr"], momentum=0.5)
        options = {"seed": run["seed"], "optimizer": optimizer, "max_epochs": run["trainer.max_epochs"], "save": False}
        assert run["val"] == fit(GCN(hidden=4), SBM(**SMALL), **options).metrics["val"]


def test_test_labels_are_not_read_until_a_point_has_won(monkeypatch, fits):
    view = GraphData.test.fget

    def guarded(data):
        assert fits[-1], "The test view was asked for while choosing."
        return view(data)

    monkeypatch.setattr(GraphData, "test", property(guarded))
    monkeypatch.setattr("lightning_gdyn.runs.api._announce", lambda data: None)  # It counts the test nodes.
    sweep(RP(steps=5), SBM(**SMALL), {"model.kernel.hops": [1, 2]}, out="out")
    assert fits == [False, False, True]


def test_lower_is_better_for_regression():
    graph = pyg_graph()
    graph.y = graph.y + 0.5
    table = sweep(RP(steps=5), graph, {"model.step_size": [1e-6, 0.5]}).table()
    assert list(table["model.step_size"]) == [0.5, 1e-6]
    assert table.val[0] < table.val[1]


def test_runs_share_the_graph_and_systems_and_free_them(monkeypatch):
    reads, systems, read, operator = [], [], SBM.read, rp.fitting_operator

    def tracked(*args):
        assert not any(earlier() for earlier in systems)
        built = operator(*args)
        systems.append(weakref.ref(built))
        return built

    monkeypatch.setattr(SBM, "read", lambda self: reads.append(self) or read(self))
    monkeypatch.setattr(rp, "fitting_operator", tracked)
    gc.disable()
    try:
        sweep(RP(steps=5, solver=Lanczos()), SBM(**SMALL), GRID, splits=2)
    finally:
        gc.enable()
    assert len(reads) == 1
    assert len(systems) == 3 * 2 + 2


def test_a_graph_is_freed_once_its_runs_are_done(monkeypatch):
    graphs, alive, fit = [], [], runner.fit

    def tracked(model, data, **options):
        graphs.append(weakref.ref(data.graph))
        alive.append(sum(graph() is not None for graph in graphs))
        return fit(model, data, **options)

    monkeypatch.setattr(runner, "fit", tracked)
    monkeypatch.setattr(runner, "COLLECT_SECONDS", 0)
    sweep(LP(steps=2), SBM(**SMALL), {"data.homophily": [0.9, 0.5, 0.3]})
    assert max(alive) <= 2


def test_other_graphs_are_not_shared():
    table = sweep(LP(steps=5), SBM(**SMALL), {"data.homophily": [0.3, 1.0]}).table()
    assert list(table["data.homophily"]) == [1.0, 0.3]
    assert table.val[0] > table.val[1] + 0.2


def test_an_interrupted_sweep_goes_on(monkeypatch, fits):
    def run():
        return sweep(RP(steps=5), SBM(**SMALL), GRID, out="out").runs().drop(columns=["seconds", "folder"])

    counted = runner.fit

    def interrupted(*args, **kwargs):
        if len(fits) == 4:
            raise KeyboardInterrupt
        return counted(*args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(runner, "fit", interrupted)
        with pytest.raises(KeyboardInterrupt, match="same command again to resume"):
            run()
    resumed = run()
    assert fits == 6 * [False] + [True]
    assert run().equals(resumed)
    assert len(fits) == 7
    assert list(resumed.val) == list(sweep(RP(steps=5), SBM(**SMALL), GRID).runs().val)


def test_nothing_stale_is_reused(fits):
    graph = pyg_graph()
    relabelled = graph.y.where(~graph.test_mask, (graph.y + 1) % 3)
    cases = [(1, graph), (2, graph), (2, pyg_graph(x=graph.x.flip(0))), (2, graph), (2, pyg_graph(y=relabelled))]
    cases += [(2, pyg_graph(edge_index=graph.edge_index.sort(0, descending=back).values)) for back in (False, True)]
    for count, (steps, data) in enumerate(cases, 1):
        sweep(RP(Gaussian(), steps=steps), data, out="out")
        assert len(fits) == count
    for rate in (0.1, 0.2):
        sweep(GCN(), graph, out="out", max_epochs=1, optimizer=lambda weights, lr=rate: torch.optim.SGD(weights, lr))
    for seed in (0, 1):
        start = fit(GCN(), graph, seed=seed, save=False, max_epochs=1).model
        sweep(RP(steps=1, start=start), graph, out="out")
    assert len(fits) == len(cases) + 4


def test_a_failed_point_does_not_end_the_sweep():
    result = sweep(RP(steps=5), SBM(**SMALL), {"model.step_size": [1e30, 0.5]})
    assert result.metrics["settings"] == {"model.step_size": 0.5}
    assert "failed: RP overflowed" in result.markdown().splitlines()[-1]


@pytest.mark.parametrize("key", ["model.hidden", "data.dimensions"])
def test_an_oversized_point_does_not_end_the_sweep(key):
    result = sweep(GCN(), SBM(**SMALL), {key: [10**13, 4]}, max_epochs=2)
    assert result.metrics["settings"] == {key: 4}
    assert "failed: " in result.markdown().splitlines()[-1]


def test_each_group_has_its_winner_chosen_on_validation_and_tested(gdyn, fits):
    grids = "[{model: [RP], model.kernel.hops: [1, 4]}, {model: [GCN], model.hidden: [2, 16]}, {model: [PMLP]}]"
    options = f"{DATA} --trainer.max_epochs 3"
    printed = gdyn(f"sweep {options} --sweep.grid '{grids}' --sweep.group model --sweep.seeds 2 --out out")
    assert fits == 8 * [False] + 6 * [True]
    groups = pd.read_csv("out/groups.csv", keep_default_na=False).set_index("group")
    assert list(groups.index) == list(printed.metrics["groups"]) == ["RP", "GCN", "PMLP(GCN)"]
    alone = {
        hidden: [fit(GCN(hidden=hidden), SBM(**SMALL), seed=seed, max_epochs=3).metrics for seed in range(2)]
        for hidden in (2, 16)
    }
    best = max(alone, key=lambda hidden: sum(run["val"] for run in alone[hidden]))
    tests = [100 * run["test"] for run in alone[best]]
    (row,) = (line for line in printed.out.splitlines() if line.startswith(f"| GCN | hidden={best} |"))
    assert f"| {statistics.mean(tests):.2f} ± {statistics.stdev(tests):.2f} |" in row
    assert printed.metrics["val"] == pytest.approx(groups.val.max())
    assert pd.read_csv("out/points.csv").test.notna().sum() == 3


def test_models_of_one_class_are_one_group_and_a_group_may_fail():
    models = [RP(AdjacencyPower(1), steps=3), RP(AdjacencyPower(2), steps=3), LP(steps=3), GCN(hidden=10**13)]
    table = sweep(RP(), SBM(**SMALL), {"model": models}, group="model").comparison().set_index("group")
    assert table.test.notna().to_dict() == {"RP": True, "LP": True, "GCN": False}
    assert table.chosen["RP"] in ("hops=1", "hops=2")
    assert "Lower hidden" in table.error["GCN"]


def test_the_grid_may_name_the_model(refusal):
    points = SweepCommand(f"{DATA} --sweep.grid.model [RP,GCN]".split()).points
    assert [type(point.model) for point in points] == [RP, GCN]
    assert "needs --model" in refusal(f"sweep {DATA}")


class Fatal(LP):
    def setup(self, stage):
        os._exit(1)


def test_a_point_that_kills_its_worker_does_not_end_the_sweep(forked_workers):
    result = sweep(LP(), SBM(**SMALL), {"model": [Fatal(), LP(steps=2)]}, accelerator="cpu", devices=2)
    assert result.winner == 1
    assert "worker was killed" in result.table().error[1]


def test_two_devices_give_the_results_of_one(gdyn, forked_workers):
    grid = "--sweep.grid '{optimizer.lr: [0.01, 0.1]}' --sweep.seeds 2 --sweep.splits 2"
    command = f"sweep --model GCN --optimizer SGD {DATA} {grid} --trainer.max_epochs 3 --trainer.accelerator cpu"
    for devices in (1, 2):
        gdyn(f"{command} --trainer.devices {devices} --out on{devices}")
    one, two = (pd.read_csv(f"on{devices}/runs.csv").drop(columns=["seconds", "folder"]) for devices in (1, 2))
    assert len(one) == 8
    assert one.equals(two)


def test_the_command_writes_what_reruns_the_winner(gdyn, fits):
    grid = "--sweep.grid '{model.kernel.hops: [1, 2], model.kernel: [AdjacencyPower, Gaussian]}'"
    command = f"sweep --model RP --model.steps 9 {DATA} --data.split 4 {grid} --sweep.grid.model.step_size [0.5,1]"
    metrics = gdyn(command).metrics
    (folder,) = Path("runs").iterdir()
    assert json.loads((folder / "metrics.json").read_text()) == metrics
    points = pd.read_csv(folder / "points.csv")
    assert len(points) == 8
    assert points.val.is_monotonic_decreasing
    assert points.val.nunique() > 2
    assert f"{100 * metrics['test']:.2f}" in (folder / "points.md").read_text()
    events = [EventAccumulator(str(path)).Reload() for path in (folder / "hparams").iterdir()]
    assert sorted(each.Scalars("val")[0].value for each in events) == pytest.approx(sorted(points.val))
    assert all(each.PluginTagToContent("hparams") for each in events)
    assert gdyn(command).metrics == metrics
    assert len(fits) == 9
    (checkpoint,) = folder.glob("best/*/checkpoints/best.ckpt")
    assert gdyn(f"test --ckpt_path {checkpoint}").metrics["test"] == metrics["test"]
    assert gdyn(f"fit --config {folder}/best.yaml").metrics["test"] == metrics["test"]


def test_flags_add_to_the_grid_of_a_config_and_replace_its_keys():
    Path("grid.yaml").write_text("sweep: {grid: {model: {ridge: [0, 1]}, model.steps: [1, 2]}}")
    flags = "--sweep.grid.model.steps [3] --sweep.grid.model.kernel.hops=[4] --sweep.grid.model.step_size [1e-3]"
    points = SweepCommand(f"--model RP {DATA} --config grid.yaml {flags}".split()).points
    models = [(each.model.ridge, each.model.steps, each.model.kernel.hops, each.model.step_size) for each in points]
    assert models == [(0, 3, 4, 0.001), (1, 3, 4, 0.001)]


def test_a_nested_option_can_be_null():
    grid = "--model.backbone.norm layer --sweep.grid.model.backbone.norm [null,batch]"
    points = SweepCommand(f"--model PMLP {DATA} {grid}".split()).points
    assert [point.model.network.norm for point in points] == [None, "batch"]


def test_each_model_in_a_grid_keeps_its_own_defaults(gdyn):
    options = f"{DATA} --trainer.max_epochs 3"
    gdyn(f"sweep --model GCN {options} --sweep.grid.model [GCN,SGC] --out out")
    scores = pd.read_csv("out/points.csv").set_index("model").val
    assert scores["SGC"] == pytest.approx(gdyn(f"fit --model SGC {options}").metrics["val"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--sweep.grid '{model.kernel.hopz: [1]}'", "hopz"),
        ("--sweep.grid '{model.kernel.hops: [1, 1.5]}'", "1.5"),
        ("--sweep.grid '{model.kernel.hops: [1, -1]}'", "cannot be negative"),
        ("--sweep.grid '{model.kernel.hops: 3}'", "list of values"),
        ("--sweep.grid '{hops: [3]}'", "must start with"),
        ("--sweep.grid '{data.split: [0, 1]}'", "use seeds or splits"),
        ("--sweep.grid '{model.step_size: [1e30, 1e31]}'", "Every point of the grid failed"),
        ("--sweep.grid '{model.ridge: [0, 1]}' --data.val_fraction 0", "no validation nodes"),
        ("--sweep.grid '{model.ridge: [0, 1]}' --sweep.group model", "not among the grid's keys (model.ridge)"),
        ("--sweep.grid 3", "--sweep.grid: Give a mapping"),
        ("--sweep.seeds 0", "count from 1"),
        ("--sweep.seeds 1000 --sweep.splits 1000", "limit"),
        ("--trainer.devices 0", "devices"),
        ("--out file/out", "Cannot write"),
    ],
)
def test_refusals(refusal, arguments, cause):
    Path("file").touch()
    assert cause in refusal(f"sweep --model RP --model.steps 2 {DATA} {arguments}")


def test_a_wrong_key_is_refused_in_python():
    for key in ("model.hops", "model.kernal.hops", "optimizer.lr"):
        with pytest.raises(ValueError, match="Cannot set"):
            sweep(RP(), SBM(**SMALL), {key: [1]})


def test_text_stays_text_in_a_table():
    assert markdown_table(["a"], [["<b>|\n"]]).splitlines()[-1] == r"| \<b>\|  |"


def test_a_point_without_a_score_does_not_win():
    class Spread(Metric):
        name, higher_is_better = "spread", False

        def bind(self, labels):
            return lambda scores: (scores.double().std(1)[:, 0] - 1e-3).sqrt()

    data = SBM(nodes=200, metric=Spread())
    assert sweep(LP(steps=2), data, {"model.alpha": [0.0, 0.9]}).metrics["settings"] == {"model.alpha": 0.9}
