"""Runs one session's Function nodes for the runtime library. runtime/function_host.h is the ABI."""

import contextlib
import ctypes
import traceback
from collections.abc import Callable, Iterator
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int64, c_size_t, c_void_p
from typing import Any

import torch

from .._calls import FunctionCall
from .._thin import FOLDER

# By ONNX's numbers.
_DTYPES = {
    1: torch.float32,
    2: torch.uint8,
    3: torch.int8,
    4: torch.uint16,
    5: torch.int16,
    6: torch.int32,
    7: torch.int64,
    9: torch.bool,
    10: torch.float16,
    11: torch.float64,
    12: torch.uint32,
    13: torch.uint64,
    16: torch.bfloat16,
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int64),
        ("rank", c_size_t),
        ("sizes", POINTER(c_int64)),
        ("data", c_void_p),
    )


class _Reply(ctypes.Structure):
    _fields_ = (
        ("self", c_void_p),
        ("add_output", CFUNCTYPE(None, c_void_p, POINTER(_Tensor))),
        ("set_error", CFUNCTYPE(None, c_void_p, c_char_p)),
    )


_Prepare = CFUNCTYPE(c_size_t, c_char_p, c_char_p, POINTER(c_int64), c_size_t, POINTER(_Reply))
_Run = CFUNCTYPE(None, c_size_t, POINTER(_Tensor), c_size_t, POINTER(_Reply))


class _Callbacks(ctypes.Structure):
    _fields_ = (("prepare", _Prepare), ("run", _Run))


def runtime_library() -> str:
    """The path of the ONNX Runtime custom-operator library that runs symport's custom nodes."""
    return str(FOLDER / "libsymport_runtime.so")


def _receive(view: _Tensor) -> torch.Tensor:
    """A copy, since a traceback or a debugger may keep it after the runtime frees its memory."""
    tensor = torch.empty(view.sizes[: view.rank], dtype=_DTYPES[view.dtype], device="cpu")
    ctypes.memmove(tensor.data_ptr(), view.data, tensor.nbytes)
    return tensor


def _send(tensor: torch.Tensor, reply: _Reply) -> None:
    dense = tensor.contiguous()
    sizes = (c_int64 * dense.dim())(*dense.shape)
    reply.add_output(reply.self, _Tensor(_CODES[dense.dtype], dense.dim(), sizes, dense.data_ptr()))


class FunctionHost:
    """It must live as long as the sessions that are created while it is installed."""

    def __init__(self, restore: Callable[[str, str], FunctionCall]) -> None:
        """`restore` makes a call of a node's `function` and `arguments`."""
        self._restore = restore
        self._nodes: list[tuple[FunctionCall, list[int]]] = []
        self._callbacks = _Callbacks(_Prepare(self._prepare), _Run(self._run))
        self.refusal: BaseException | None = None  # why a node could not be prepared

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        install = ctypes.CDLL(runtime_library()).SymportSetFunctionHost
        install.argtypes, install.restype = [c_void_p], c_void_p
        self.refusal = None
        previous = install(ctypes.addressof(self._callbacks))
        try:
            yield
        finally:
            install(previous)

    # ctypes takes the GIL for these. It would swallow an exception, so they report each one.

    def _prepare(self, name: bytes, arguments: bytes, written: Any, count: int, reply: Any) -> int:
        try:
            self._nodes.append((self._restore(name.decode(), arguments.decode()), written[:count]))
        except BaseException as error:
            self.refusal = error
            _report(str(error), reply.contents)
            return 0
        return len(self._nodes) - 1

    def _run(self, prepared: int, inputs: Any, count: int, reply: Any) -> None:
        try:
            call, written = self._nodes[prepared]
            for result in call.run([_receive(inputs[i]) for i in range(count)], written):
                _send(result, reply.contents)
        except BaseException:
            _report(traceback.format_exc(), reply.contents)


def _report(message: str, reply: _Reply) -> None:
    reply.set_error(reply.self, message.encode(errors="backslashreplace"))
