"""Where a graph's tensors live."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.graph.sparse import SparseMatrix
from lightning_gdyn.runtime.processes import ProcessGroup


@dataclass(frozen=True)
class Placement:
    """A device, a precision and a group of processes. Arrays from NumPy and SciPy reach the device through here."""

    device: torch.device = torch.device("cpu")  # noqa: RUF009
    dtype: torch.dtype = torch.float32
    group: ProcessGroup = ProcessGroup()  # noqa: RUF009

    def alone(self) -> Placement:
        """The same device, for work that this process does without the others."""
        return Placement(self.device, self.dtype)

    @property
    def host_dtype(self) -> type[np.floating]:
        return np.float64 if self.dtype == torch.float64 else np.float32

    def tensor(self, array: np.ndarray | Tensor) -> Tensor:
        """`array` on the device; real numbers take its precision."""
        tensor = torch.as_tensor(array)
        return tensor.to(self.device, self.dtype if tensor.is_floating_point() else None)

    def sparse(self, matrix: csr_array, symmetric: bool = False) -> SparseMatrix:
        return SparseMatrix(matrix, self.dtype, self.device, symmetric)
