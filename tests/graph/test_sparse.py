import numpy as np
import pytest
import torch
from scipy.sparse import random_array

from lightning_gdyn.graph import Placement, sparse
from tests.reference import FLOAT64


def matrices(rows, columns, placement=FLOAT64):
    host = random_array((rows, columns), density=0.2, format="csr", rng=rows)
    return placement.sparse(host), torch.from_numpy(host.toarray())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("width", [0, 1, 7, 8, 40])
@pytest.mark.parametrize("rows", [0, 5, 50])
def test_every_route_gives_the_dense_product(rows, width, dtype, device, monkeypatch):
    monkeypatch.setattr(sparse, "BAG_BLOCK_ROWS", 16)
    matrix, dense = matrices(rows, 30, Placement(torch.device(device), dtype))
    x, extra = torch.randn(30, width, dtype=torch.float64), torch.randn(rows, width, dtype=torch.float64)
    tolerance = {"rtol": 0, "atol": 100 * torch.finfo(dtype).eps, "check_device": False, "check_dtype": False}
    torch.testing.assert_close(matrix @ x.to(device, dtype), dense @ x, **tolerance)
    added = matrix.multiply(x.to(device, dtype), extra.to(device, dtype, copy=True), add=True)
    torch.testing.assert_close(added, dense @ x + extra, **tolerance)
    torch.testing.assert_close(matrix.scaled(3).T @ extra.to(device, dtype), 3 * dense.T @ extra, **tolerance)


def test_derivatives_in_both_modes_and_of_second_order():
    matrix, _ = matrices(6, 5)
    x = torch.randn(5, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: matrix @ x, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda x: (matrix @ x).sin(), x)


@pytest.mark.parametrize("transform", [torch.func.jacrev, torch.func.jacfwd, torch.func.hessian])
def test_function_transforms_see_through_the_product(transform):
    matrix, dense = matrices(6, 5)
    x = torch.randn(5, 2, dtype=torch.float64)
    torch.testing.assert_close(transform(lambda x: (matrix @ x).sin())(x), transform(lambda x: (dense @ x).sin())(x))


@pytest.mark.parametrize("dimension", [0, 1, 2])
def test_vmap_over_any_dimension(dimension):
    matrix, dense = matrices(6, 5)
    x = torch.randn(4, 5, 3, dtype=torch.float64)
    torch.testing.assert_close(torch.vmap(matrix.__matmul__, dimension)(x.movedim(0, dimension)), dense @ x)


def test_a_large_product_borrows_aligned_memory():
    host = random_array((30_000, 50), density=0.05, format="csr", rng=0, dtype=np.float32)
    x = torch.randn(50, 40)
    product = Placement().sparse(host) @ x
    assert product.data_ptr() % 64 == 0
    np.testing.assert_allclose(product, host @ x.numpy(), atol=1e-5)
