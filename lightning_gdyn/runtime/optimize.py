"""SciPy's optimiser, for an objective that PyTorch computes."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import optimize
from threadpoolctl import ThreadpoolController

_thread_pools = cache(ThreadpoolController)


def minimize(objective: Callable[..., Any], start: np.ndarray, **options: Any) -> optimize.OptimizeResult:
    """`scipy.optimize.minimize` with OpenBLAS on one thread.

    Its idle threads would otherwise spin on the cores that PyTorch's need next, and make each call ten times slower.
    """
    with _thread_pools().select(internal_api="openblas").limit(limits=1):
        return optimize.minimize(objective, start, **options)
