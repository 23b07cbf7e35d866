"""The three links between a blend's outputs and its targets: `softmax`, `sigmoid` and `identity`."""

import torch
from torch import Tensor


def prior_outputs(link: str, encoded: Tensor, extra: float = 0.5) -> Tensor:
    """The best constant outputs [w]. Each class counts `extra` labels more, so that none is impossible."""
    if link == "identity":
        return encoded.nanmean(0).nan_to_num()
    chances = (encoded.nansum(0) + extra) / (encoded.isfinite().sum(0) + 2 * extra)
    return chances.log() if link == "softmax" else chances.logit()


def losses(link: str, outputs: Tensor, encoded: Tensor, classes: int = 1) -> tuple[Tensor, Tensor]:
    """The summed log loss, or half the squared error, over the known labels, and its gradient in `outputs`.

    `classes` is the dimension along which those lie.
    """
    if link == "softmax":
        logs = outputs.log_softmax(classes)
        return -(logs * encoded).sum(dtype=torch.float64), logs.exp_().sub_(encoded)
    if link == "sigmoid":
        each = torch.nn.functional.softplus(outputs) - outputs * encoded
        return each.nansum(dtype=torch.float64), (outputs.sigmoid() - encoded).nan_to_num_()
    errors = (outputs - encoded).nan_to_num_()
    return errors.square().sum(dtype=torch.float64) / 2, errors
