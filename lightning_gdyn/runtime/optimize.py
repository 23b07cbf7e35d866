"""SciPy's optimiser and LAPACK beside PyTorch, whose threads they must not crowd out."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from scipy import optimize
from threadpoolctl import ThreadpoolController


def blas_threads(count: int) -> AbstractContextManager:
    """Limit OpenBLAS for a block. Its idle threads spin on the cores that PyTorch's need next, which makes a short call
    ten times slower."""
    return _openblas().limit(limits=count)


def minimize(objective: Callable[..., Any], start: np.ndarray, **options: Any) -> optimize.OptimizeResult:
    """`scipy.optimize.minimize` with OpenBLAS on one thread."""
    with blas_threads(1):
        return optimize.minimize(objective, start, **options)


@cache
def _openblas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")
