"""What `configure_optimizers` hands to Lightning."""

from collections.abc import Iterable
from typing import Any

from pytorch_lightning.cli import LRSchedulerCallable, OptimizerCallable
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from lightning_gdyn.errors import GdynError
from lightning_gdyn.estimators.fitted import State

# At each step an optimiser asks whether a CUDA graph is being captured, which starts CUDA wherever its weights are.
CAPTURE_CHECKS = ("_accelerator_graph_capture_health_check", "_cuda_graph_capture_health_check")


def optimizer_config(
    weights: Iterable[Tensor], build: OptimizerCallable, build_scheduler: LRSchedulerCallable | None
) -> Any:
    """A network's optimiser, with its scheduler if it has one. By default a plateau is one of the training loss."""
    try:
        optimizer = build(weights)
        scheduler = build_scheduler(optimizer) if build_scheduler else None
    except (TypeError, ValueError) as error:
        raise GdynError(f"Cannot build the optimiser or its scheduler: {error}. Check their options.") from error
    if all(weight.is_cpu for group in optimizer.param_groups for weight in group["params"]):
        vars(optimizer).update(dict.fromkeys(CAPTURE_CHECKS, lambda: None))
    if scheduler is None:
        return optimizer
    if not isinstance(scheduler, ReduceLROnPlateau):
        return {"optimizer": optimizer, "lr_scheduler": scheduler}
    monitor = getattr(scheduler, "monitor", "train/loss")
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "monitor": monitor}}


class NoWeights(Optimizer):
    """Lets Lightning count steps, which its checkpoints and loggers go by."""

    def __init__(self) -> None:
        super().__init__([{"params": []}], {})

    def step(self, closure: Any = None) -> Any:
        return closure()

    def add_param_group(self, param_group: State) -> None:
        """PyTorch's own version of this and the next three methods would spend a second importing its compiler."""

    def zero_grad(self, set_to_none: bool = True) -> None: ...

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state_dict: State) -> None: ...
