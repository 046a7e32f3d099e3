"""A PyTorch device, "remote", whose memory the host cannot read, as a GPU's.

Its pointers lead nowhere, so code that follows one crashes. Operators run on hidden host memory,
and reject a mix of devices as CUDA's do. As there, an index out of range is fatal. Importing this
changes the process for good.
"""

import itertools

import torch
from torch.utils import _pytree as pytree
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("remote")
DEVICE = torch.device("remote:0")

_aten = torch.ops.aten
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_MAY_MIX = ("copy_", "_copy_from", "index", "index_put_", "_index_put_impl_")
_addresses = itertools.count(1 << 60, 1 << 32)
_hidden = {}  # host storages by address


def _on_host(tensor):
    if tensor.device.type == "cpu":
        return tensor
    storage = _hidden[tensor.untyped_storage().data_ptr()]
    empty = torch.empty(0, dtype=tensor.dtype)
    return empty.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def _on_device(host, tensor=None):
    """A new allocation, for a new tensor or for one that has been resized."""
    _hidden[address := next(_addresses)] = host.untyped_storage()
    size = host.untyped_storage().nbytes()
    storage = torch._C._construct_storage_from_data_pointer(address, DEVICE, size)
    tensor = torch._C._acc.create_empty_tensor((0,), host.dtype) if tensor is None else tensor
    layout = host.storage_offset(), host.shape, host.stride()
    return _aten.set_.source_Storage_storage_offset.redispatch(_CPU, tensor, storage, *layout)


def _run(op, *args, **kwargs):
    pairs = []

    def to_host(value):
        if isinstance(value, torch.Tensor):
            is_mixed = value.device.type == "cpu" and value.dim() > 0
            if is_mixed and op._opname not in _MAY_MIX:
                raise RuntimeError(f"{op} expected all tensors to be on the same device")
            pairs.append((value, _on_host(value)))
            return pairs[-1][1]
        return torch.device("cpu") if isinstance(value, torch.device) else value

    def to_device(host):
        for tensor, twin in pairs:
            if twin is host:
                return tensor if tensor.shape == host.shape else _on_device(host, tensor)
        return _on_device(host)

    try:
        results = op(*pytree.tree_map(to_host, args), **pytree.tree_map(to_host, kwargs))
    except IndexError as error:
        raise SystemExit(f"{op} has ended all use of the device") from error
    return pytree.tree_map_only(torch.Tensor, to_device, results)


def _copy(source, target, non_blocking=False):
    _on_host(target).copy_(_on_host(source))
    return target


def _register(op, kernel):
    _kernels.impl(op, kernel, "PrivateUse1")


_fallback, _kernels = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_fallback.fallback(_run, "PrivateUse1")
_register(_aten._copy_from.default, _copy)
_register(_aten.convolution_overrideable.default, lambda *a: _run(_aten.convolution.default, *a))
for _op in (
    *(_aten.as_strided.default, _aten.view.default, _aten._reshape_alias.default),
    *(_aten.unfold.default, _aten.set_.source_Storage, _aten.set_.source_Storage_storage_offset),
):
    _register(_op, lambda *args, op=_op: op.redispatch(_CPU, *args))
