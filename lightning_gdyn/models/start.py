"""Another model's predictions as RP's first outputs."""

import torch
from pytorch_lightning import Trainer
from torch import Tensor

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.graph import View
from lightning_gdyn.models.base import GraphModel, State
from lightning_gdyn.tasks import CrossEntropy, Loss, MultiClass

LEAST_CHANCE = 1e-6


class Start:
    """Holds the model that gives F₀. It is no submodule of RP, and travels whole in RP's checkpoints.

    Args:
        given: A fitted model is used as it is. Of one that is not, a copy is fitted for each fit of RP.
    """

    def __init__(self, given: GraphModel) -> None:
        self.given = self.model = given

    def fit(self, data: GraphData, trainer: Trainer) -> None:
        """Get a fitted model, on the device and in the precision of `trainer`, which is RP's."""
        if self.given.provenance is not None:
            self.model = self.given
            self.model.attach(data)
            return
        require(trainer.world_size == 1, "RP fits its start on one device. Drop --trainer.devices.")
        device = trainer.strategy.root_device
        inner = Trainer(
            accelerator=device.type,
            devices=1 if device.index is None else [device.index],
            precision=trainer.precision,
            max_epochs=trainer.max_epochs,
            barebones=True,
            inference_mode=False,
        )
        self.model = self.given.with_settings()
        inner.fit(self.model, datamodule=data)
        self.model.to(device)
        data.trainer = trainer

    def outputs(self, view: View, loss: Loss) -> Tensor:
        """F₀ [rows, c]: the model's scores, or their logits if that is what `loss` takes."""
        scores = view.graph.placement.tensor(self.model.scores(view))
        if not isinstance(loss, CrossEntropy):
            return scores
        chances = scores.clamp(min=LEAST_CHANCE)
        return chances.log() if isinstance(self.model.task, MultiClass) else chances.logit(LEAST_CHANCE)

    def checkpoint(self) -> State:
        return {"state_dict": self.model.state_dict(), "gdyn": self.model.header(self.model.held_step)}

    def restore(self, checkpoint: State, data: GraphData, dtype: torch.dtype) -> None:
        self.model = self.given.with_settings().to(dtype)
        self.model.attach(data)
        self.model.on_load_checkpoint(checkpoint)
        self.model.load_state_dict(checkpoint["state_dict"])
