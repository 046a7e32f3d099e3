"""The recorder of a trace, and patches that tell it things.

The patches are process-wide while a trace runs, so each acts only in the thread that is tracing.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from torch import nn

from .. import _C
from .._patching import Patch, patch
from .._scopes import scoped, set_for_now

_local = threading.local()


def active_recorder() -> "_C.Recorder | None":
    """The recorder of this thread, unless recording is paused."""
    return getattr(_local, "recorder", None) if _C.is_recording() else None


def record_with(recorder: "_C.Recorder") -> None:
    """Until the scope ends."""
    patch([(_local, "recorder", recorder)])


@scoped
def paused(is_paused: bool = True) -> None:
    """Nothing is recorded, and sizes are plain."""
    set_for_now(_C.is_recording, _C.set_recording, not is_paused)


def while_recording(owner: Any, name: str, method: Callable[..., Any]) -> Patch:
    """`method` takes the recorder and the original before the call's own arguments."""
    original = getattr(owner, name)

    def replacement(*args: Any, **kwargs: Any) -> Any:
        if recorder := active_recorder():
            return method(recorder, original, *args, **kwargs)
        return original(*args, **kwargs)

    return owner, name, replacement


def module_patch(modules: Mapping[str, nn.Module]) -> Patch:
    """Tells the recorder which module it is in. Only a traced call goes through _slow_forward."""
    paths = {id(module): path for path, module in modules.items()}

    def forward(recorder: Any, _: Any, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        path = paths.get(id(module))
        if path is None:
            return module.forward(*args, **kwargs)
        recorder.enter_module(path)
        try:
            return module.forward(*args, **kwargs)
        finally:
            recorder.leave_module()

    return while_recording(nn.Module, "_slow_forward", forward)
