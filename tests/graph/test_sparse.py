import copy
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array, random_array
from torch.fx.experimental.proxy_tensor import make_fx

from lightning_gdyn.graph import Placement, compiled, sparse
from lightning_gdyn.runtime import devices
from tests.cases import ENVIRONMENT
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
    device = devices.choose_device(device)
    matrix, dense = matrices(rows, 30, Placement(device, dtype))
    x, extra = torch.randn(30, width, dtype=torch.float64), torch.randn(rows, width, dtype=torch.float64)
    tolerance = {"rtol": 0, "atol": 100 * torch.finfo(dtype).eps, "check_device": False, "check_dtype": False}
    torch.testing.assert_close(matrix @ x.to(device, dtype), dense @ x, **tolerance)
    added = matrix.multiply(x.to(device, dtype), extra.to(device, dtype, copy=True), add=True)
    torch.testing.assert_close(added, dense @ x + extra, **tolerance)
    torch.testing.assert_close(matrix.scaled(3).T @ extra.to(device, dtype), 3 * dense.T @ extra, **tolerance)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("width", [1, 2, 3, 5, 7, 8, 13, 16, 40, 128])
def test_the_compiled_loop_gives_the_same_bits_before_and_after_its_rows_are_sorted(width, large, monkeypatch):
    rng = np.random.default_rng(width)
    host = csr_array(rng.random((1500, 90), np.float32) * (rng.random((1500, 90)) < rng.random((1500, 1)) ** 4))
    x = torch.randn(90, width)
    monkeypatch.setattr(compiled, "ENTRIES_BEFORE_COMPILING", math.inf)
    expected = Placement().sparse(host) @ x
    torch.testing.assert_close(
        expected.double(), torch.from_numpy(host.toarray()).double() @ x.double(), rtol=0, atol=1e-4
    )
    for name in ("ENTRIES_BEFORE_COMPILING", *("LARGE_MATRIX_ENTRIES", "LARGE_X_ENTRIES", "THREADED_WORK") * large):
        monkeypatch.setattr(compiled, name, 0)
    matrix, fenced = Placement().sparse(host), torch.full((1502, width), torch.nan)
    for _ in range(sparse.SORT_AFTER_PRODUCTS + 2):
        assert torch.equal(matrix.multiply(x, fenced[1:-1].fill_(torch.nan)), expected)
    assert fenced[[0, -1]].isnan().all()
    assert torch.equal(copy.deepcopy(matrix).scaled(2) @ x, 2 * expected)
    assert matrix._loops or sys.platform != "linux"


def test_the_compiled_loop_leaves_alone_what_it_cannot_take(monkeypatch):
    monkeypatch.setattr(compiled, "ENTRIES_BEFORE_COMPILING", 0)
    (matrix, dense), x = matrices(6, 5, Placement()), torch.randn(4, 5, 3)
    with pytest.raises((RuntimeError, IndexError)):
        matrix @ x[0, :2]
    torch.testing.assert_close(
        torch.func.grad(lambda y: (y * matrix.multiply(x[0])).sum())(torch.ones(6, 3)), dense.float() @ x[0]
    )
    torch.testing.assert_close(matrix.multiply(x[0], torch.empty(3, 6).T), dense.float() @ x[0])


def test_without_mkl_float64_takes_the_other_route(monkeypatch):
    monkeypatch.setattr(torch.backends.mkl, "is_available", lambda: False)
    monkeypatch.delattr(torch, "addmm")
    (matrix, dense), x = matrices(6, 5), torch.randn(5, 3, dtype=torch.float64)
    torch.testing.assert_close(matrix.multiply(x, torch.full((6, 3), torch.nan, dtype=x.dtype)), dense @ x)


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


def test_a_gradient_that_has_no_memory_is_not_read(monkeypatch):
    monkeypatch.setattr(compiled, "ENTRIES_BEFORE_COMPILING", 0)
    x = torch.randn(5, 3, requires_grad=True)
    (matrices(6, 5, Placement())[0] @ x).sgn().sum().backward()
    assert torch.equal(x.grad, torch.zeros(5, 3))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("rows", "width"), [(6, 3), (30_000, 40)])
def test_a_tracer_records_the_product(rows, width, monkeypatch):
    monkeypatch.setattr(compiled, "ENTRIES_BEFORE_COMPILING", 0)
    (matrix, dense), (x, y) = matrices(rows, 5, Placement()), torch.randn(2, 5, width)
    traced = make_fx(lambda x: matrix @ x)(x), torch.func.linearize(matrix.__matmul__, x)[1]
    for product in (*traced, torch.jit.trace(lambda x: matrix.multiply(x), x, check_trace=False)):
        first, _ = product(y), product(x)
        torch.testing.assert_close(first, dense.float() @ y)


def test_the_compiled_loop_follows_arrays_that_move(monkeypatch):
    monkeypatch.setattr(compiled, "ENTRIES_BEFORE_COMPILING", 0)
    matrix, x = Placement().sparse(matrices(6, 5)[0].host.astype(np.float32)), torch.randn(5, 3)
    expected = matrix @ x
    matrix.values.share_memory_()
    matrix.host.data[:] = 0  # Where the values were.
    assert torch.equal(matrix @ x, expected)


@pytest.mark.parametrize("lacking", ["fma", "llvm"])
def test_the_loop_is_not_compiled_without_fma_or_by_an_older_llvm(lacking, monkeypatch):
    binding = pytest.importorskip("llvmlite.binding")
    if lacking == "fma":
        monkeypatch.setattr(binding, "get_host_cpu_features", lambda: binding.FeatureMap(fma=False))
    else:
        monkeypatch.setattr(binding, "llvm_version_info", (15, 0, 7))
    assert compiled._compiled.__wrapped__(3, False, False) is None


NO_EXECUTABLE_MEMORY = """
import ctypes, sys, torch
from scipy.sparse import eye_array
from lightning_gdyn.graph import Placement, compiled
compiled.ENTRIES_BEFORE_COMPILING = 0
matrix, x = Placement().sparse(eye_array(5, format="csr")), torch.randn(5, 3)
matrix @ x[:, :2]
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE, as under systemd's MemoryDenyWriteExecute.
    sys.exit(77)
assert torch.equal(matrix @ x, x)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")
def test_the_product_works_where_memory_may_not_be_executable():
    status = subprocess.run([sys.executable, "-c", NO_EXECUTABLE_MEMORY], env=ENVIRONMENT, check=False).returncode
    if status == 77:
        pytest.skip("needs Linux 6.3")
    assert status == 0
