"""The recorder of a trace, and patches that tell it things.

The patches are process-wide while a trace runs, so each acts only in the thread that is tracing.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from torch import nn

from .. import _C
from .._patching import Patch
from .model_state import ModelState

_local = threading.local()


def active_recorder() -> "_C.Recorder | None":
    """The recorder of this thread, unless recording is paused."""
    return getattr(_local, "recorder", None) if _C.is_recording() else None


@contextlib.contextmanager
def recording(recorder: "_C.Recorder") -> Iterator[None]:
    _local.recorder = recorder
    try:
        yield
    finally:
        _local.recorder = None


@contextlib.contextmanager
def paused(is_paused: bool = True) -> Iterator[None]:
    """Nothing is recorded, and sizes are plain."""
    before = _C.set_recording(not is_paused)
    try:
        yield
    finally:
        _C.set_recording(before)


def while_recording(owner: Any, name: str, method: Callable[..., Any]) -> Patch:
    """`method` takes the recorder and the original before the call's own arguments."""
    original = getattr(owner, name)

    def patch(*args: Any, **kwargs: Any) -> Any:
        if recorder := active_recorder():
            return method(recorder, original, *args, **kwargs)
        return original(*args, **kwargs)

    return owner, name, patch


def module_patch(state: ModelState) -> Patch:
    """Tells the recorder which module it is in. Only a traced call goes through _slow_forward."""
    paths = {id(module): path for path, module in state.modules.items()}

    def forward(recorder: Any, _: Any, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        path = paths.get(id(module))
        if path is None:
            with paused():
                state.adopt(module)
            return module.forward(*args, **kwargs)
        recorder.enter_module(path)
        try:
            return module.forward(*args, **kwargs)
        finally:
            recorder.leave_module()

    return while_recording(nn.Module, "_slow_forward", forward)
