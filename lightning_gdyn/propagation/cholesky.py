"""Solving with the Cholesky factor K = Uᵀ · U, without making the host wait for a GPU.

On the CPU it goes through SciPy's LAPACK, which takes a third of the time of PyTorch's on an AMD EPYC.
"""

import torch
from scipy.linalg import get_lapack_funcs
from torch import Tensor

from lightning_gdyn.runtime.threads import blas_threads

# A smaller matrix is done on one thread.
THREADED_ROWS = 2048


def cholesky(matrix: Tensor) -> Tensor:
    """U, in the memory of the `matrix` and from its lower triangle. If there is none, it holds NaN."""
    if matrix.is_cpu:
        return _lapack("potrf", matrix.T, overwrite_a=True)
    out = matrix.T, matrix.new_empty((), dtype=torch.int32)
    upper, failed = torch.linalg.cholesky_ex(matrix.T, upper=True, out=out)
    upper.diagonal().masked_fill_(failed > 0, torch.nan)
    return upper


def inverse_factor(upper: Tensor) -> Tensor:
    """U⁻¹."""
    if upper.is_cpu:
        return _lapack("trtri", upper)
    identity = torch.eye(len(upper), dtype=upper.dtype, device=upper.device)
    return torch.linalg.solve_triangular(upper, identity, upper=True)


def inverse(upper: Tensor) -> Tensor:
    """K⁻¹."""
    if not upper.is_cpu:
        root = inverse_factor(upper)
        return root @ root.T
    half = _lapack("potri", upper)
    half.diagonal().div_(2)
    return half.clone(memory_format=torch.contiguous_format).add_(half.T)


def solve(upper: Tensor, y: Tensor) -> Tensor:
    """K⁻¹ · y."""
    return torch.linalg.solve_triangular(upper, torch.linalg.solve_triangular(upper.T, y, upper=False), upper=True)


def _lapack(routine: str, matrix: Tensor, **options: bool) -> Tensor:
    if not len(matrix):
        return matrix
    array = matrix.numpy()
    with blas_threads(torch.get_num_threads() if len(array) >= THREADED_ROWS else 1):
        found, failed = get_lapack_funcs(routine, [array])(array, **options)
    if failed:
        found[:] = torch.nan
    return torch.from_numpy(found)
