"""The sparse product's inner loop, compiled for one number of columns so that a row stays in vector registers.

It adds the same terms in the same order as `embedding_bag`, so which of the two ran never shows in a result.
Compiling takes about 10 ms a width. The loop runs on PyTorch's own OpenMP threads.
"""

import ctypes
import platform
from collections import Counter
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.runtime.memory import empty

# That of llvmlite 0.45. An older one, which an installed numba may need, is left in place and not used.
OLDEST_LLVM = (20,)
MAX_COLUMNS = 128
LANES = 16  # Floats in a cache line.
# Threads take whole windows of this many rows, within which rows may be reordered, so no two write to one cache line.
WINDOW_ROWS = 1024
# Each thread gets one part of a small matrix, which then stays in its cache, and several of a large one.
PART_ENTRIES = 1 << 21
THREADED_WORK = 200_000  # In entries times columns.
# Compiling is put off until `embedding_bag` has visited this many entries at one width, which takes about as long.
ENTRIES_BEFORE_COMPILING = 10_000_000
# Past these sizes, the matrix's own arrays and the rows of x outgrow the caches, and are fetched so many entries ahead.
LARGE_MATRIX_ENTRIES, MATRIX_AHEAD = 500_000, 512
LARGE_X_ENTRIES, NARROW_X_AHEAD, WIDE_X_AHEAD = 800_000, 128, 24

# LLVM's assembly for: out[places[r]] = Σₖ values[k] · x[indices[k]], for k from offsets[r] to offsets[r + 1].
# Each thread claims parts, each from one of `bounds` to the next, until none is left.
# `job` is the struct that `Loop` fills.
LOOP = """
%Job = type {{ i64, i64, ptr, ptr, ptr, ptr, ptr, ptr, i64, ptr }}
define void @product(ptr %job) {{
entry:
  %fields = load %Job, ptr %job
  %rows = extractvalue %Job %fields, 1
  %places = extractvalue %Job %fields, 2
  %offsets = extractvalue %Job %fields, 3
  %indices = extractvalue %Job %fields, 4
  %values = extractvalue %Job %fields, 5
  %x = extractvalue %Job %fields, 6
  %out = extractvalue %Job %fields, 7
  %parts = extractvalue %Job %fields, 8
  %bounds = extractvalue %Job %fields, 9
  %entries.at = getelementptr i32, ptr %offsets, i64 %rows
  %entries = load i32, ptr %entries.at
  %in_order = icmp eq ptr %places, null
  br label %claim
claim:
  %part = atomicrmw add ptr %job, i64 1 monotonic
  %any = icmp slt i64 %part, %parts
  br i1 %any, label %start, label %exit
start:
  %first.at = getelementptr i64, ptr %bounds, i64 %part
  %stop.at = getelementptr i64, ptr %first.at, i64 1
  %first = load i64, ptr %first.at
  %stop = load i64, ptr %stop.at
  br label %row
row:
  %r = phi i64 [%first, %start], [%r.next, %store]
  %r.next = add i64 %r, 1
  %begin.at = getelementptr i32, ptr %offsets, i64 %r
  %end.at = getelementptr i32, ptr %offsets, i64 %r.next
  %begin.narrow = load i32, ptr %begin.at
  %end.narrow = load i32, ptr %end.at
  %begin = sext i32 %begin.narrow to i64
  %end = sext i32 %end.narrow to i64
  %empty = icmp eq i64 %begin, %end
  br i1 %empty, label %summed, label %term
term:
  %k = phi i64 [%begin, %row], [%k.next, %term]
{sums}
{prefetches}
  %j.at = getelementptr i32, ptr %indices, i64 %k
  %j = load i32, ptr %j.at
  %value.at = getelementptr float, ptr %values, i64 %k
  %value = load float, ptr %value.at
{terms}
  %k.next = add i64 %k, 1
  %more = icmp slt i64 %k.next, %end
  br i1 %more, label %term, label %summed
summed:
{totals}
  br i1 %in_order, label %store, label %look_up
look_up:
  %place.at = getelementptr i32, ptr %places, i64 %r
  %place.narrow = load i32, ptr %place.at
  %listed = sext i32 %place.narrow to i64
  br label %store
store:
  %place = phi i64 [%r, %summed], [%listed, %look_up]
{stores}
  %again = icmp slt i64 %r.next, %stop
  br i1 %again, label %row, label %claim
exit:
  ret void
}}
"""
# The parts of the loop for one register, which holds the `count` columns from `at` on.
REGISTER = {
    "sums": "  %sum{at} = phi {vector} [zeroinitializer, %row], [%next{at}, %term]",
    "terms": """  %x{at}.at = getelementptr [{width} x float], ptr %x, i32 %j, i32 {at}
  %x{at} = call {vector} @llvm.masked.load.v{lanes}f32.p0(ptr %x{at}.at, i32 4, {mask}, {vector} zeroinitializer)
  %lane{at} = insertelement {vector} poison, float %value, i32 0
  %value{at} = shufflevector {vector} %lane{at}, {vector} poison, <{lanes} x i32> zeroinitializer
  %next{at} = call {vector} @llvm.fma.v{lanes}f32({vector} %value{at}, {vector} %x{at}, {vector} %sum{at})""",
    "totals": "  %total{at} = phi {vector} [zeroinitializer, %row], [%next{at}, %term]",
    "stores": """  %out{at}.at = getelementptr [{width} x float], ptr %out, i64 %place, i32 {at}
  call void @llvm.masked.store.v{lanes}f32.p0({vector} %total{at}, ptr %out{at}.at, i32 4, {mask})""",
}
PREFETCH_MATRIX = f"""  %k.later = add i64 %k, {MATRIX_AHEAD}
  %j.later = getelementptr i32, ptr %indices, i64 %k.later
  %value.later = getelementptr float, ptr %values, i64 %k.later
  call void @llvm.prefetch.p0(ptr %j.later, i32 0, i32 3, i32 1)
  call void @llvm.prefetch.p0(ptr %value.later, i32 0, i32 3, i32 1)
"""
LOOK_AHEAD = """  %far = add i64 %k, {ahead}
  %far.narrow = trunc i64 %far to i32
  %last = sub i32 %entries, 1
  %ahead = call i32 @llvm.umin.i32(i32 %far.narrow, i32 %last)
  %ahead.at = getelementptr i32, ptr %indices, i32 %ahead
  %coming = load i32, ptr %ahead.at"""
PREFETCH_X = """
  %line{at} = getelementptr [{width} x float], ptr %x, i32 %coming, i32 {at}
  call void @llvm.prefetch.p0(ptr %line{at}, i32 0, i32 3, i32 1)"""


_Job = ctypes.c_int64 * 10
_visited: Counter[int] = Counter()


class Code(NamedTuple):
    """A loop's machine code, and the engine that owns it."""

    address: int
    engine: Any


def code_for(entries: int, columns: int, width: int) -> Code | None:
    """The loop for one product of a matrix, if it is safe and pays. The product counts towards compiling it."""
    _visited[width] += entries
    if _visited[width] < ENTRIES_BEFORE_COMPILING or not 0 < width <= MAX_COLUMNS or _parallel() is None:
        return None
    return _compiled(width, entries >= LARGE_MATRIX_ENTRIES, columns * width >= LARGE_X_ENTRIES)


class Loop:
    """The product of one CSR matrix with `width` columns. Row r of the matrix gives row `places[r]`, by default r."""

    def __init__(
        self,
        code: Code,
        shape: tuple[int, int],
        width: int,
        offsets: Tensor,
        indices: Tensor,
        values: Tensor,
        places: Tensor | None,
    ) -> None:
        self.code, self.arrays = code, (places, offsets, indices, values)
        self.x_shape, self.out_shape, entries = (shape[1], width), (shape[0], width), indices.shape[0]
        self.threaded = entries * max(4, width) >= THREADED_WORK
        parts = torch.get_num_threads() * (1 + entries // PART_ENTRIES) if self.threaded else 1
        cuts = np.searchsorted(offsets.numpy(), np.arange(1, parts) * (entries / parts))
        self.bounds = np.unique(
            np.r_[0, (cuts / WINDOW_ROWS).round() * WINDOW_ROWS, shape[0]].clip(max=shape[0]).astype(np.int64)
        )
        self.parts = len(self.bounds) - 1, self.bounds.ctypes.data

    def __call__(self, x: Tensor, out: Tensor | None) -> Tensor:
        """Raises `RuntimeError` for tensors that the loop cannot safely take, such as those under `torch.func`."""
        if not (_suits(x, self.x_shape) and (out is None or _suits(out, self.out_shape))):
            raise RuntimeError("These tensors do not suit the compiled loop.")
        out = empty(self.out_shape, x) if out is None else out
        # Addresses are never kept, since `share_memory_` moves a tensor's data.
        addresses = [0 if array is None else array.data_ptr() for array in (*self.arrays, x, out)]
        job = _Job(0, self.out_shape[0], *addresses, *self.parts)
        _parallel()(self.code.address, job, torch.get_num_threads() if self.threaded else 1, 0)
        return out


def _suits(tensor: Tensor, shape: tuple[int, int]) -> bool:
    laid_out = tensor.shape == shape and tensor.dtype is torch.float32 and tensor.is_cpu and tensor.is_contiguous()
    # A subclass may hold its data elsewhere, and autograd's zero gradients have a shape and no memory.
    return laid_out and type(tensor) is Tensor and tensor.data_ptr() != 0


@cache
def _parallel() -> Any:
    """GCC's entry point to the OpenMP runtime that PyTorch is linked with, or `None` where it or LLVM is missing."""
    function = find_spec("llvmlite") and getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if function:
        function.argtypes, function.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
    return function


@cache
def _compiled(width: int, large_matrix: bool, large_x: bool) -> Code | None:
    """`None` where the loop could not be built, could not run, or would be the slower."""
    try:
        from llvmlite import binding

        binding.check_jit_execution()  # Where memory may not be executable, the loop is a segmentation fault.
    except ImportError, OSError:
        return None
    if binding.llvm_version_info < OLDEST_LLVM:
        return None
    features = binding.get_host_cpu_features()
    if not features.get("fma", platform.machine() == "aarch64"):  # Each multiply-add would be a library call.
        return None
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        binding.get_host_cpu_name(), features.flatten()
    )
    module = binding.parse_assembly(_assembly(width, large_matrix, large_x))
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return Code(engine.get_function_address("product"), engine)


def _assembly(width: int, large_matrix: bool, large_x: bool) -> str:
    registers = []
    for at in range(0, width, LANES):
        count = min(LANES, width - at)
        lanes = 1 << (count - 1).bit_length()
        mask = f"<{lanes} x i1> <{', '.join(f'i1 {int(lane < count)}' for lane in range(lanes))}>"
        registers.append({"at": at, "lanes": lanes, "vector": f"<{lanes} x float>", "mask": mask, "width": width})
    parts = {name: "\n".join(text.format(**each) for each in registers) for name, text in REGISTER.items()}
    lines = sorted({*range(0, width, LANES), width - 1} if width % LANES else range(0, width, LANES))
    ahead = max(WIDE_X_AHEAD, min(NARROW_X_AHEAD, NARROW_X_AHEAD * 8 // width))
    rows = LOOK_AHEAD.format(ahead=ahead) + "".join(PREFETCH_X.format(at=at, width=width) for at in lines)
    return LOOP.format(prefetches=PREFETCH_MATRIX * large_matrix + rows * large_x, **parts)
