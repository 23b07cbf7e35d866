"""Keeping threads from waiting for each other.

PyTorch's threads and OpenBLAS's spin between two calls. If they share their cores, with each other or with another job,
a short call takes several times as long as on one thread.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy import optimize
from threadpoolctl import ThreadpoolController


def blas_threads(count: int) -> AbstractContextManager:
    """Give NumPy's and SciPy's OpenBLAS so many threads for a block."""
    return _openblas().limit(limits=count)


@contextmanager
def one_thread() -> Iterator[None]:
    """Run a block of many short calls on one thread."""
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        with blas_threads(1):
            yield
    finally:
        torch.set_num_threads(before)


def minimize(objective: Callable[..., Any], start: np.ndarray, **options: Any) -> optimize.OptimizeResult:
    """`scipy.optimize.minimize` for an objective that PyTorch computes."""
    with blas_threads(1):
        return optimize.minimize(objective, start, **options)


@cache
def _openblas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")
