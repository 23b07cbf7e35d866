"""What an infinitely wide ReLU layer does to a covariance: the arc-cosine kernels of eq. 49 and 50, with c_σ = 2."""

import math

import torch
from torch import Tensor

# arccos turns an error of ε next to 1 into √ε. Cosines within this many roundings of 1 count as 1.
PARALLEL_ROUNDINGS = 16


def relu_expectations(covariance: Tensor, left_variance: Tensor, right_variance: Tensor) -> tuple[Tensor, Tensor]:
    """2 · E[σ(u) · σ(v)] and 2 · E[σ′(u) · σ′(v)] for centred Gaussians u and v. The variances broadcast.

    With θ the angle between u and v, the second is 1 − θ / π, and the first is that times the covariance, plus
    ‖u‖ · ‖v‖ · sin θ / π. So a layer keeps each variance as it is.
    """
    left, right = left_variance.sqrt(), right_variance.sqrt()
    stretch = 1 + PARALLEL_ROUNDINGS * torch.finfo(covariance.dtype).eps
    cosine = (covariance * (stretch / left.where(left > 0, 1))).div_(right.where(right > 0, 1)).clamp_(-1, 1)
    angle = cosine.acos_()
    derivatives = torch.rsub(angle, 1, alpha=1 / math.pi)
    return angle.sin_().mul_(left / math.pi).mul_(right).addcmul_(derivatives, covariance), derivatives
