"""Tells the recorder what happens to tensors past PyTorch's dispatcher."""

from typing import Any

import torch
from torch._functorch import eager_transforms
from torch.utils import _pytree as pytree

from .. import _C
from .._patching import Patch
from .followers import with_traced_indices
from .lookups import is_being_shown, text_has_effect
from .numbers import is_live, to_float, value_of
from .recording import active_recorder, paused, while_recording


def _escaping(name: str, exposes_memory: bool, kind: "_C.Escape" = _C.Escape.ARRAY) -> Patch:
    def method(
        recorder: Any, original: Any, tensor: torch.Tensor, *args: Any, **kwargs: Any
    ) -> Any:
        # A pointer to a weight is how PyTorch tells where that lies.
        is_wanted = kind == _C.Escape.ARRAY or recorder.is_computed(tensor)
        if is_wanted and not is_being_shown():
            recorder.add_escape(kind, tensor)
            if exposes_memory:
                recorder.expose_memory(tensor)
        with paused():
            return original(tensor, *args, **kwargs)

    return while_recording(torch.Tensor, name, method)


def _assign(recorder: Any, original: Any, tensor: torch.Tensor, index: Any, value: Any) -> None:
    tensor, index = with_traced_indices(tensor, index)
    recorder.set_assigning(True)
    try:
        original(tensor, index, value)
    finally:
        recorder.set_assigning(False)


def _untraced(_: Any, original: Any, *args: Any, **kwargs: Any) -> Any:
    with paused():
        return original(*args, **kwargs)


def _as_text(recorder: Any, original: Any, tensor: torch.Tensor, **kwargs: Any) -> Any:
    if recorder.is_computed(tensor) and text_has_effect():
        recorder.add_escape(_C.Escape.TEXT, tensor)
    return _untraced(recorder, original, tensor, **kwargs)


def _interpolate(_: Any, original: Any, *args: Any, **kwargs: Any) -> Any:
    """PyTorch takes no symbolic integer in a list of floats."""
    if (factors := kwargs.get("scale_factor")) is not None:
        kwargs["scale_factor"] = pytree.tree_map(
            lambda x: to_float(x) if is_live(x) else x, factors
        )
    return original(*args, **kwargs)


def _with_stand_ins(recorder: Any, value: Any) -> Any:
    """TorchScript takes the numbers in a list as plain ones."""
    if type(value) in (list, tuple, torch.Size):
        return (list if type(value) is list else tuple)(_with_stand_ins(recorder, x) for x in value)
    if type(value) is dict:
        return {key: _with_stand_ins(recorder, x) for key, x in value.items()}
    return recorder.stand_in_for(value) if is_live(value) else value_of(value)


def _call_script(recorder: Any, _: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = _with_stand_ins(recorder, (args, kwargs))
    return _C.record_script(recorder, function, *args, **kwargs)


def _data_patch() -> Patch:
    """`x.data` is read and assigned without the dispatcher, so that no operator would show it."""
    original: Any = vars(torch._C.TensorBase)["data"]

    def read(tensor: torch.Tensor) -> Any:
        return tensor.detach() if active_recorder() else original.__get__(tensor)

    def assign(tensor: torch.Tensor, source: Any) -> None:
        recorder = isinstance(source, torch.Tensor) and active_recorder()
        (recorder.set_data if recorder else original.__set__)(tensor, source)

    return torch.Tensor, "data", property(read, assign)


def _deep_copy(_: Any, __: Any, tensor: torch.Tensor, memo: dict[int, Any]) -> Any:
    """PyTorch copies the storage, past the dispatcher. A clone has the same elements."""
    return memo.setdefault(id(tensor), tensor.detach().clone())


def _entry_count(_: Any, original: Any, tensor: torch.Tensor) -> Any:
    """PyTorch's own gives a plain number."""
    if tensor.layout in (torch.sparse_csr, torch.sparse_csc) and tensor.dim() == 2:
        return tensor.values().size(0)
    return tensor._values().size(0) if tensor.is_sparse else original(tensor)


def _higher_order_patch() -> Patch:
    """Higher-order operators are dispatched in Python, which stops at a key that it lacks."""
    original = torch._ops.key_extractor
    ours = torch._C.DispatchKeySet(torch._C._dispatch_key_parse("TESTING_ONLY_GenericMode"))
    return torch._ops, "key_extractor", lambda *args: original(*args) - ours


def tensor_patches() -> list[Patch]:
    return [
        _higher_order_patch(),
        _escaping("tolist", exposes_memory=False),
        _escaping("numpy", exposes_memory=True),
        _escaping("__dlpack__", exposes_memory=True),
        _escaping("data_ptr", exposes_memory=False, kind=_C.Escape.POINTER),
        _data_patch(),
        (torch.Tensor, "nbytes", property(lambda x: x.numel() * x.element_size())),
        while_recording(torch.nn.functional, "interpolate", _interpolate),
        # torch.func's wrapper would take the traced sizes for its own.
        while_recording(eager_transforms, "_wrap_for_grad", _untraced),
        while_recording(torch.Tensor, "__setitem__", _assign),
        while_recording(torch.Tensor, "__deepcopy__", _deep_copy),
        while_recording(torch.Tensor, "_nnz", _entry_count),
        while_recording(torch.Tensor, "__repr__", _as_text),
        while_recording(torch._C.ScriptMethod, "__call__", _call_script),
        while_recording(torch.jit.ScriptFunction, "__call__", _call_script),
    ]
