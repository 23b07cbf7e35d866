"""What stock callbacks that change the weights need from a model which keeps its best step."""

from typing import Any

import torch
from pytorch_lightning import Callback, Trainer, callbacks

from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.networks.pruning import pruned_count

NEED_WEIGHTS = (
    callbacks.WeightAveraging,
    callbacks.StochasticWeightAveraging,
    callbacks.ModelPruning,
    callbacks.BaseFinetuning,
    callbacks.LearningRateFinder,
    callbacks.BatchSizeFinder,
)


def callbacks_of(trainer: Any, kind: type | tuple[type, ...]) -> list[Any]:
    return [callback for callback in trainer.callbacks if isinstance(callback, kind)]


def averages_at_the_end(trainer: Trainer) -> bool:
    """Whether the fit has stochastic weight averaging, which does nothing unless every epoch is run."""
    return bool(callbacks_of(trainer, callbacks.StochasticWeightAveraging))


class FinalWeights(Callback):
    """Lets a network keep the weights that another callback leaves it with, which its best step would replace.

    Lightning runs it after the user's callbacks, and before those that write checkpoints.
    """

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._trained: State = {}
        self._pruned = self._pruned_after = 0

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._trained = pl_module.copied_state()
        if (pruned := pruned_count(pl_module)) != self._pruned:
            self._pruned, self._pruned_after = pruned, pl_module.held_step

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not self._trained or pl_module.diverged:
            return
        replaced = not all(torch.equal(value, self._trained[key]) for key, value in pl_module.state_dict().items())
        if replaced or averages_at_the_end(trainer) or self._pruned_after >= pl_module.progress.best_step:
            pl_module.keep_current_weights()
