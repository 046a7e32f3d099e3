"""Tells the recorder what does not pass through PyTorch's dispatcher.

The patches are process-wide while a trace runs, so each acts only in the thread that is tracing.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from .. import _C
from .._patching import Patch
from .model_state import ModelState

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


@contextlib.contextmanager
def announced(recorder: "_C.Recorder", op: str, numbers: dict[str, Any]) -> Iterator[None]:
    """The operator is called with plain numbers, and recorded with these traced ones."""
    recorder.announce_numbers(op, numbers)
    try:
        yield
    finally:
        recorder.announce_numbers(op, {})


def while_recording(owner: Any, name: str, method: Callable[..., Any]) -> Patch:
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

    return while_recording(torch.Tensor, name, method)


def _assign(recorder: Any, original: Any, tensor: torch.Tensor, index: Any, value: Any) -> None:
    recorder.set_assigning(True)
    try:
        original(tensor, index, value)
    finally:
        recorder.set_assigning(False)


def _untraced(_: Any, original: Any, *args: Any, **kwargs: Any) -> Any:
    with tracing_state(None):
        return original(*args, **kwargs)


def _call_script(recorder: Any, _: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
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


def _higher_order_patch() -> Patch:
    """Higher-order operators are dispatched in Python, which stops at a key that it lacks."""
    original = torch._ops.key_extractor
    recorders, tracers = (
        torch._C.DispatchKeySet(torch._C._dispatch_key_parse(name))
        for name in ("TESTING_ONLY_GenericMode", "Tracer")
    )
    return torch._ops, "key_extractor", lambda *args: original(*args) - recorders - tracers


def tensor_patches() -> list[Patch]:
    return [
        _higher_order_patch(),
        _escapes_as_array("tolist", exposes_memory=False),
        _escapes_as_array("numpy", exposes_memory=True),
        _escapes_as_array("__dlpack__", exposes_memory=True),
        _data_patch(),
        while_recording(torch.Tensor, "__setitem__", _assign),
        while_recording(torch.Tensor, "__deepcopy__", _deep_copy),
        while_recording(torch.Tensor, "__repr__", _untraced),
        while_recording(torch._C.ScriptMethod, "__call__", _call_script),
        while_recording(torch.jit.ScriptFunction, "__call__", _call_script),
    ]


def module_patch(state: ModelState) -> Patch:
    """Tells the recorder which module it is in. Only a traced call goes through _slow_forward."""
    paths = {id(module): path for path, module in state.modules.items()}

    def forward(recorder: Any, _: Any, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        path = paths.get(id(module))
        if path is None:
            with tracing_state(None):
                state.adopt(module)
            for parameter in module.parameters(recurse=False):
                recorder.add_constant(parameter)
            return module.forward(*args, **kwargs)
        recorder.enter_module(path)
        try:
            return module.forward(*args, **kwargs)
        finally:
            recorder.leave_module()

    return while_recording(nn.Module, "_slow_forward", forward)
