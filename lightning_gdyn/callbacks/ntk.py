"""Tracking a network's NTK while it trains."""

import logging
from pathlib import Path
from typing import Any, Literal

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import TensorBoardLogger
from torch import Tensor

from lightning_gdyn.analysis import EmpiricalNTK, Estimate, KernelMatrix, risk_bound
from lightning_gdyn.analysis.ntk import Reduction
from lightning_gdyn.callbacks.ntk_probe import NTKProbe
from lightning_gdyn.callbacks.ntk_views import OtherGraph, all_labelled_nodes, seen_nodes, with_other_edges
from lightning_gdyn.data import Perturbation
from lightning_gdyn.errors import require
from lightning_gdyn.files import replacing
from lightning_gdyn.kernels import AdjacencyPower, Kernel
from lightning_gdyn.models import TrainedModel
from lightning_gdyn.networks import Network
from lightning_gdyn.networks.copying import copied
from lightning_gdyn.settings import Configurable

log = logging.getLogger(__name__)

MAX_HEAT_MAP_NODES = 4096


class NTKTracker(Configurable, Callback):
    """Logs how a network's NTK aligns with the labels and the graph, before training and every few epochs.

    It works on a copy of the weights, in `eval` mode with message passing on, and changes nothing about training.

    Args:
        every_n_epochs: The number of epochs between measurements.
        labels: Measure on the training and validation nodes, or on `all` that have a label, as figure 3 does.
        graphs: By name, more graphs to run the same weights on. A `Perturbation` is compared with the original graph's
            kernel; a DataModule or `Edges` on the same nodes, with its own.
        reduction: How the outputs are combined; see `EmpiricalNTK`.
        graph_kernel: The kernel that stands for the graph in the alignments.
        centered: Centre kernels before comparing them.
        per_layer: Log each layer's alignments too.
        eigenvalues: How many of the largest eigenvalues to log.
        drift: Log the distance from the NTK before training.
        heat_map_nodes: How many nodes the heat map and the snapshots show; 0 for neither.
        snapshots: Save the weights and that block of the NTK each time: in this folder, or if `True` in the run's.

    Attributes:
        history: A row for each measurement and graph: `epoch`, `graph` ("" for the training one), and what was logged.
    """

    def __init__(
        self,
        every_n_epochs: int = 10,
        labels: Literal["seen", "all"] = "seen",
        graphs: dict[str, OtherGraph] | None = None,
        reduction: Reduction = "pseudo",
        graph_kernel: Kernel = AdjacencyPower(hops=4),
        centered: bool = True,
        per_layer: bool = False,
        eigenvalues: int = 3,
        drift: bool = True,
        heat_map_nodes: int = 256,
        snapshots: bool | str | Path | None = False,
    ) -> None:
        require(every_n_epochs >= 1, f"every_n_epochs must be at least 1, not {every_n_epochs}.")
        require(labels in ("seen", "all"), f"labels must be seen or all, not {labels}.")
        require(eigenvalues >= 0, f"eigenvalues cannot be negative, and is {eigenvalues}.")
        require(
            0 <= heat_map_nodes <= MAX_HEAT_MAP_NODES, f"heat_map_nodes must lie between 0 and {MAX_HEAT_MAP_NODES}."
        )
        require("" not in (graphs or {}), "Each of NTKTracker's graphs needs a name.")
        self.every_n_epochs, self.labels, self.graphs = every_n_epochs, labels, graphs or {}
        self.reduction, self.graph_kernel, self.centered = reduction, graph_kernel, centered
        self.per_layer, self.eigenvalues, self.drift = per_layer, eigenvalues, drift
        self.heat_map_nodes, self.snapshots = heat_map_nodes, snapshots
        self.history: list[dict[str, Any]] = []
        self._probes: dict[str, NTKProbe] = {}
        self._initial_weights: dict[str, Tensor] | None = None

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        if stage == "fit":
            name = type(pl_module).__name__
            require(isinstance(pl_module, TrainedModel), f"{name} has no weights, and so no NTK. Drop NTKTracker.")
            self.history, self._initial_weights = [], None

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.is_global_zero:
            return
        initial = copied(pl_module.network)
        if self._initial_weights:
            initial.load_state_dict(self._initial_weights)
        self._initial_weights = initial.state_dict()
        self._prepare(pl_module, EmpiricalNTK(initial, self.reduction) if self.drift else None)
        if not pl_module.progress.step:
            self._track(trainer, pl_module.network, 0)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        epoch = trainer.current_epoch + 1
        if trainer.is_global_zero and epoch % self.every_n_epochs == 0:
            self._track(trainer, pl_module.network, epoch)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._probes.clear()
        rows = [row for row in self.history if not row["graph"]]
        for name in ("kernel_target", "kernel_graph") if rows else ():
            first, last = (f"{Estimate(row[name])} in epoch {row['epoch']}" for row in (rows[0], rows[-1]))
            log.info(f"ntk/{name} went from {first} to {last}." if len(rows) > 1 else f"ntk/{name} was {first}.")

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "initial_weights": self._initial_weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history, self._initial_weights = state_dict["history"], state_dict["initial_weights"]

    def _prepare(self, model: TrainedModel, initial: EmpiricalNTK | None) -> None:
        data, placement = model.data, model.placement.alone()
        own = (seen_nodes(data) if self.labels == "seen" else all_labelled_nodes(data)).to(placement)
        graph = KernelMatrix(self.graph_kernel, own)
        self._probes = {"": NTKProbe(own, model.task, graph, initial, self.centered, self.heat_map_nodes)}
        for name, other in self.graphs.items():
            view = with_other_edges(other, own, data.graph.num_nodes)
            reference = graph if isinstance(other, Perturbation) else KernelMatrix(self.graph_kernel, view)
            self._probes[name] = NTKProbe(view, model.task, reference, initial, self.centered, self.heat_map_nodes)
        self._bound = Estimate(risk_bound(data.train.to(placement), model.task))

    def _track(self, trainer: Trainer, network: Network, epoch: int) -> None:
        if not all(weight.isfinite().all() for weight in network.parameters()):
            return  # The model is about to stop, and to say why.
        ntk, blocks = EmpiricalNTK(network, self.reduction), {}
        layers = ntk.per_layer() if self.per_layer else {}
        boards = [logger.experiment for logger in trainer.loggers if isinstance(logger, TensorBoardLogger)]
        device = self._probes[""].view.graph.placement.device
        # A foreign network may draw random numbers even in `eval` mode.
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            for name, probe in self._probes.items():
                prefix = f"ntk/{name}/" if name else "ntk/"
                kernel = probe.start if probe.start and not epoch else KernelMatrix(ntk, probe.view)
                found = probe.measure(kernel, layers, self.eigenvalues)
                values = _scalars(found if name else found | {"risk_bound": self._bound})
                self.history.append({"epoch": epoch, "graph": name} | values)
                for logger in trainer.loggers:
                    logger.log_metrics({prefix + key: value for key, value in values.items()}, epoch)
                if self.heat_map_nodes and (boards or self.snapshots):
                    blocks[name] = probe.block(kernel, ntk).cpu()
                    for board in boards:
                        board.add_image(f"{prefix}heat_map", probe.heat_map(blocks[name]), epoch)
        if self.snapshots:
            self._save(trainer, epoch, {"weights": ntk.network.cpu().state_dict(), "kernels": blocks})

    def _save(self, trainer: Trainer, epoch: int, snapshot: dict[str, Any]) -> None:
        # `trainer.log_dir` would wait for the other processes, which do not come here.
        run = (trainer.logger and trainer.logger.log_dir) or trainer.default_root_dir
        folder = Path(run, "ntk") if isinstance(self.snapshots, bool) else Path(str(self.snapshots))
        sample = self._probes[""].sample
        with replacing(folder / f"epoch-{epoch:06}.pt") as draft, draft.open("wb") as file:
            torch.save(snapshot | {"ids": torch.from_numpy(sample.ids), "labels": sample.labels.cpu()}, file)


def _scalars(found: dict[str, Estimate]) -> dict[str, float]:
    """Each value, and beside one that is estimated, its standard error."""
    errors = {f"{name}_error": error for name, (_, error) in found.items() if error > 0}
    return {name: estimate.value for name, estimate in found.items()} | errors
