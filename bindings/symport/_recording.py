"""Tells the recorder what does not pass through PyTorch's dispatcher.

The patches are process-wide while a trace runs, so each acts only in the thread that is tracing.
"""

import contextlib
import operator
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import nn

from . import _C
from ._patching import Patch

_local = threading.local()
_is_tracing = torch._C._is_tracing
_tracing_state = torch._C._get_tracing_state
_set_tracing_state = torch._C._set_tracing_state  # type: ignore[attr-defined]


def active_recorder() -> "_C.Recorder | None":
    """The recorder of this thread, unless recording is paused."""
    return getattr(_local, "recorder", None) if _is_tracing() else None


@contextlib.contextmanager
def recording(recorder: "_C.Recorder") -> Iterator[None]:
    _local.recorder = recorder
    try:
        yield
    finally:
        _local.recorder = None


@contextlib.contextmanager
def tracing_state(state: Any) -> Iterator[Any]:
    """Pauses recording with None, and resumes it with what the pause yielded."""
    before = _tracing_state()
    _set_tracing_state(state)
    try:
        yield before
    finally:
        _set_tracing_state(before)


def _while_recording(owner: Any, name: str, method: Callable[..., Any]) -> Patch:
    """`method` takes the recorder and the original before the call's own arguments."""
    original = getattr(owner, name)

    def patch(*args: Any, **kwargs: Any) -> Any:
        if recorder := active_recorder():
            return method(recorder, original, *args, **kwargs)
        return original(*args, **kwargs)

    return owner, name, patch


def _escapes_as_array(name: str, exposes_memory: bool) -> Patch:
    def method(
        recorder: Any, original: Any, tensor: torch.Tensor, *args: Any, **kwargs: Any
    ) -> Any:
        recorder.escape_array(tensor, exposes_memory)
        with tracing_state(None):
            return original(tensor, *args, **kwargs)

    return _while_recording(torch.Tensor, name, method)


def _leaves_numbers_alone(name: str) -> Patch:
    """A traced size is a tensor, so `m = n; m += 1` would change n too."""
    pure = getattr(operator, f"__{name}__")

    def method(recorder: Any, original: Any, tensor: torch.Tensor, other: Any) -> Any:
        return pure(tensor, other) if recorder.is_number(tensor) else original(tensor, other)

    return _while_recording(torch.Tensor, f"__i{name}__", method)


def _assign(recorder: Any, original: Any, tensor: torch.Tensor, index: Any, value: Any) -> None:
    recorder.set_assigning(True)
    try:
        original(tensor, index, value)
    finally:
        recorder.set_assigning(False)


def _untraced(_: Any, original: Any, *args: Any, **kwargs: Any) -> Any:
    with tracing_state(None):
        return original(*args, **kwargs)


def _call_script(recorder: Any, original: Any, method: Any, *args: Any, **kwargs: Any) -> Any:
    recorder.add_script_module(method.owner)
    return original(method, *args, **kwargs)


class _ComparedAsTensor:
    """A number from item(). Comparing it is a branch on the tensor, which a trace can follow."""

    tensor: torch.Tensor

    def _compare(self, name: str, other: Any) -> Any:
        plain = getattr(int if isinstance(self, int) else float, name)
        if not active_recorder() or not isinstance(other, int | float):
            return plain(self, other)
        exact = (
            self.tensor.double()
            if isinstance(self, float) or isinstance(other, float)
            else self.tensor.long()
        )
        return bool(getattr(exact, name)(getattr(other, "tensor", other)))


def _comparison(name: str) -> Callable[[_ComparedAsTensor, Any], Any]:
    return lambda self, other: self._compare(name, other)


def _item_type(base: type) -> type:
    names = [f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne")]
    methods: dict[str, Any] = {name: _comparison(name) for name in names}
    methods["__hash__"] = base.__hash__
    methods["__bool__"] = lambda self: self != 0
    methods["__reduce__"] = lambda self: (base, (base(self),))
    return type(base.__name__, (_ComparedAsTensor, base), methods)


_ITEM_TYPES = {int: _item_type(int), float: _item_type(float)}


def _item(_: Any, original: Any, tensor: torch.Tensor) -> Any:
    number = original(tensor)
    if type(number) not in _ITEM_TYPES:
        return number
    traced = _ITEM_TYPES[type(number)](number)
    traced.tensor = tensor.reshape(()).clone()
    return traced


def tensor_patches() -> list[Patch]:
    in_place = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or")
    return [
        _escapes_as_array("tolist", exposes_memory=False),
        _escapes_as_array("numpy", exposes_memory=True),
        _escapes_as_array("__dlpack__", exposes_memory=True),
        *(_leaves_numbers_alone(name) for name in in_place),
        _while_recording(torch.Tensor, "item", _item),
        _while_recording(torch.Tensor, "__setitem__", _assign),
        _while_recording(torch.Tensor, "__repr__", _untraced),
        _while_recording(torch._C.ScriptMethod, "__call__", _call_script),
    ]


def module_patch(modules: Mapping[str, nn.Module]) -> Patch:
    """Tells the recorder which module it is in. Only a traced call goes through _slow_forward."""
    paths = {id(module): path for path, module in modules.items()}

    def forward(recorder: Any, _: Any, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        path = paths.get(id(module))
        if path is None:
            for parameter in module.parameters(recurse=False):
                recorder.add_constant(parameter)
            return module.forward(*args, **kwargs)
        recorder.enter_module(path)
        try:
            return module.forward(*args, **kwargs)
        finally:
            recorder.leave_module()

    return _while_recording(nn.Module, "_slow_forward", forward)
