"""A strict stand-in for a CUDA GPU. It computes on the CPU, refuses what CUDA refuses, and counts the waits.

`install()` cannot be undone, so it needs a process of its own. As a pytest plugin: `-p tests.simulated_gpu`.
To run a script on it: `python -m tests.simulated_gpu scripts/demo.py`.
"""

import os
import runpy
import sys
from collections import Counter
from functools import cache

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten, CPU = torch.ops.aten, torch.device("cpu")
waits = Counter()  # How often the host has waited for the device, by line.
COPIES = {aten.copy_, aten._to_copy}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
TAKE_HOST_SCALARS = {aten.where, aten.fill_, aten.masked_fill, aten.masked_fill_, aten.floor_divide, *INDEXING}
NO_INTEGERS = {aten.mm, aten.addmm, aten.bmm, aten.mv, aten.addmv, aten.dot, aten.baddbmm}
WAITS = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten.bincount, aten._unique2,
         aten.unique_consecutive, aten.unique_dim, aten._linalg_check_errors, aten._linalg_eigh}  # fmt: skip


def _waited():
    frame = sys._getframe()
    while frame.f_back and "lightning_gdyn" not in frame.f_code.co_filename:
        frame = frame.f_back
    waits[f"{frame.f_code.co_filename.rpartition('lightning_gdyn/')[2]}:{frame.f_lineno}"] += 1


class SimTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = (
            {"strides": host.stride(), "storage_offset": host.storage_offset()} if host.layout == torch.strided else {}
        )
        self = torch.Tensor._make_wrapper_subclass(cls, host.shape, dtype=host.dtype, device="sim:0", **layout)
        self.host = host
        return self

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        return self.detach().cpu().numpy()

    @property
    def layout(self):  # A CSR matrix is wrapped as if it were strided.
        return self.host.layout

    def to_dense(self):
        return self if self.host.layout == torch.strided else SimTensor(self.host.to_dense())

    def crow_indices(self):
        return SimTensor(self.host.crow_indices())

    def col_indices(self):
        return SimTensor(self.host.col_indices())

    def values(self):
        return SimTensor(self.host.values())

    def tolist(self):
        return self.cpu().tolist()

    def __format__(self, spec):
        return format(self.cpu(), spec)

    def __repr__(self):
        return f"sim {self.host!r}"

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        copy.__dict__.update({key: value for key, value in vars(self).items() if key != "host"})
        return memo.setdefault(id(self), copy)

    def __reduce_ex__(self, protocol):
        return self.cpu().__reduce_ex__(protocol)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs, packet = kwargs or {}, func.overloadpacket
        if _may_decompose(func) and (result := func.decompose(*args, **kwargs)) is not NotImplemented:
            return result
        flat = [each for arg in (*args, *kwargs.values()) for each in (arg if type(arg) in (list, tuple) else (arg,))]
        _check(func, args, flat)
        with torch._C._DisableAutocast():
            result = func(*_mapped(_on_host, args), **{name: _on_host(each) for name, each in kwargs.items()})
        leaves = kwargs.get("device") is not None and kwargs["device"].type == "cpu"
        if packet in COPIES and (leaves or args[0].is_cpu):
            _waited()

        def wrapped(each):
            if not isinstance(each, torch.Tensor) or leaves:
                return each
            if _is_mutable(func):
                for owner in flat:
                    if _on_host(owner) is each:
                        return _resized(owner)
            if func.is_view and args[0].is_inference() != torch.is_inference_mode_enabled():
                with torch.inference_mode(args[0].is_inference()):
                    return SimTensor(each)
            return SimTensor(each)

        return _mapped(wrapped, result)


@cache
def _may_decompose(func):
    is_composite = func.has_kernel_for_dispatch_key("CompositeImplicitAutograd")  # As under `inference_mode`.
    return is_composite and func.overloadpacket is not aten._linalg_check_errors


@cache
def _is_mutable(func):
    return func._schema.is_mutable


def _mapped(function, value):
    if isinstance(value, list | tuple) and type(value) is not torch.Size:
        return type(value)([_mapped(function, each) for each in value])
    return function(value)


def _on_host(value):
    return value.host if isinstance(value, SimTensor) else CPU if type(value) is torch.device else value


def _resized(tensor):
    if isinstance(tensor, SimTensor) and (tensor.shape, tensor.stride()) != (tensor.host.shape, tensor.host.stride()):
        host = tensor.host
        with torch.no_grad():
            tensor.data = SimTensor(host)
    return tensor


def _check(func, args, flat):
    packet, on_host = func.overloadpacket, [each for each in flat if isinstance(each, torch.Tensor) and each.is_cpu]
    first = next(each for each in flat if isinstance(each, torch.Tensor))
    if torch.Generator in map(type, flat):
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    if packet in NO_INTEGERS and not first.is_floating_point():
        raise RuntimeError(f'"{packet.__name__}_cuda" not implemented for {first.dtype}')
    if packet in WAITS or func is aten.repeat_interleave.Tensor:
        _waited()
    if packet in COPIES:
        if packet is aten.copy_ and args[1].is_cpu:
            _waited()
        return
    if not on_host and packet not in INDEXING:
        return
    if packet in INDEXING and not args[0].is_cpu:
        for index in filter(torch.is_tensor, args[1]):
            if index.is_cpu or index.dtype == torch.bool:
                _waited()
        on_host = [each for each in on_host if not any(each is index for index in args[1])]
    if packet in TAKE_HOST_SCALARS or torch.Tag.pointwise in func.tags or packet.__name__.startswith("_foreach"):
        on_host = [each for each in on_host if each.ndim or (each is args[0] and func._schema.is_mutable)]
    if on_host and packet is not aten._has_compatible_shallow_copy_type:
        raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu, in {func}")


def _factory(op):
    def make(*args, **kwargs):
        host = op(*args, **kwargs | {"device": CPU})
        if op.overloadpacket in (aten.empty, aten.empty_strided) and host.is_floating_point():
            host.fill_(torch.nan)  # A caching allocator hands out used memory.
        return SimTensor(host)

    return make


def _copy_from(source, target, non_blocking=False):
    _waited()
    getattr(target, "host", target).copy_(getattr(source, "host", source))
    return target


def install():
    """Register the device, and make `accelerator` auto and cuda choose it."""
    global _library
    from pytorch_lightning.accelerators import AcceleratorRegistry, CPUAccelerator

    from lightning_gdyn.runtime import devices

    os.environ["USE_HUB_KERNELS"] = "0"  # Transformers has none for this device.
    _setup_privateuseone_for_python_backend("sim")
    torch.sim.get_rng_state, torch.sim.set_rng_state = lambda _: torch.get_rng_state(), lambda *_: None
    torch.sim.get_amp_supported_dtype = lambda: [torch.bfloat16, torch.float16]
    torch.autograd.set_multithreading_enabled(False)
    _library, device = torch.library.Library("aten", "IMPL"), torch.device("sim:0")
    for op in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.default, aten.arange.start,
               aten.arange.start_step, aten.eye.default, aten.eye.m, aten.linspace.default):  # fmt: skip
        _library.impl(op, _factory(op), "PrivateUse1")
    _library.impl("_copy_from", _copy_from, "PrivateUse1")
    csr = torch.sparse_csr_tensor
    torch.sparse_csr_tensor = lambda *args, **kwargs: (
        csr(*args, **kwargs) if args[2].is_cpu else SimTensor(csr(*(a.host for a in args[:3]), *args[3:], **kwargs))
    )

    class SimAccelerator(CPUAccelerator):
        setup_device = staticmethod(lambda _: None)
        parse_devices = staticmethod(lambda devices: devices)
        get_parallel_devices = staticmethod(lambda _: [device])

    from pytorch_lightning.strategies import SingleDeviceStrategy
    from pytorch_lightning.trainer.connectors.accelerator_connector import _AcceleratorConnector as Connector

    AcceleratorRegistry.register("sim", SimAccelerator)
    strategy = Connector._choose_strategy
    Connector._choose_strategy = lambda self: (
        SingleDeviceStrategy(device) if self._accelerator_flag == "sim" else strategy(self)
    )
    real = devices.choose_device

    def choose(accelerator="auto"):  # Without an index, as the real one.
        return torch.device("sim") if accelerator in ("auto", "cuda", "gpu", "sim") else real(accelerator)

    for name, module in list(sys.modules.items()):
        if name.startswith("lightning_gdyn") and vars(module).get("choose_device") is real:
            module.choose_device = choose
    return device


def pytest_configure(config):
    install()


if __name__ == "__main__":
    install()
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
    sys.exit(None if waits else "The script did not use the simulated GPU.")
