"""Finding out how far a foreign module looks."""

from collections.abc import Callable

import torch
from torch import Tensor

PATHS, PATH_NODES, MOST_HOPS = 4, 64, 32


def depth(forward: Callable[[Tensor, Tensor], Tensor], inputs: int, like: Tensor) -> int | None:
    """The hops of edges on which a node's outputs depend; `None` if there is no end to them, as under global pooling.

    It cuts some paths ever further from their first nodes, until those no longer notice. Layers that normalise by
    degree, such as PyG's `GCNConv`, look one hop further than they pass messages.

    Args:
        forward: Gives outputs from `x` and `edge_index`, and draws no random numbers.
        inputs: The number of features.
        like: Has the device and the precision of `x`.
    """
    x = torch.randn(PATHS * PATH_NODES, inputs, generator=torch.Generator().manual_seed(0)).to(like)
    nodes = torch.arange(len(x)).view(PATHS, PATH_NODES)
    outward = torch.stack([nodes[:, :-1].flatten(), nodes[:, 1:].flatten()])
    edges = torch.cat([outward, outward.flip(0)], 1)

    def first_outputs(hops: int) -> Tensor:
        return forward(x, edges[:, edges[1] % PATH_NODES < hops].to(like.device))[::PATH_NODES]

    whole = first_outputs(PATH_NODES)
    rounding = 8 * torch.finfo(whole.dtype).eps * whole.abs().max()
    return next(
        (hops for hops in range(1, MOST_HOPS + 1) if (first_outputs(hops) - whole).abs().max() <= rounding), None
    )
