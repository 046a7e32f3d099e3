"""Settings of the process and of this thread, which an export or a forward may change."""

import logging
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _python_dispatch

from .. import _C
from .._patching import apply, patch, undoing
from .._scopes import defer

_torch: Any = torch._C


def determinism() -> tuple[bool, bool]:
    return _torch._get_deterministic_algorithms(), _torch._get_deterministic_algorithms_warn_only()


def set_determinism(mode: tuple[bool, bool]) -> None:
    _torch._set_deterministic_algorithms(mode[0], warn_only=mode[1])


_SWITCHES: list[tuple[Callable[[], Any], Callable[[Any], Any]]] = [
    (determinism, set_determinism),
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_num_threads, torch.set_num_threads),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled),
    (_torch._get_graph_executor_optimize, _torch._set_graph_executor_optimize),
    (_torch._get_cudnn_enabled, _torch._set_cudnn_enabled),
    (_torch._get_cudnn_benchmark, _torch._set_cudnn_benchmark),
    (_torch._get_cudnn_deterministic, _torch._set_cudnn_deterministic),
    (_torch._get_mkldnn_enabled, _torch._set_mkldnn_enabled),
    (_torch._get_qengine, _torch._set_qengine),
    (_torch._get_flash_sdp_enabled, _torch._set_sdp_use_flash),
    (_torch._get_mem_efficient_sdp_enabled, _torch._set_sdp_use_mem_efficient),
    (_torch._get_math_sdp_enabled, _torch._set_sdp_use_math),
    (_torch._get_cudnn_sdp_enabled, _torch._set_sdp_use_cudnn),
    (_torch._only_lift_cpu_tensors, _torch._set_only_lift_cpu_tensors),
    (lambda: logging.root.manager.disable, logging.disable),
    (sys.getrecursionlimit, sys.setrecursionlimit),
]


def _put_back(get: Callable[[], Any], put: Callable[[Any], Any], first: Any) -> None:
    if get() != first:
        put(first)


def keep_switches() -> None:
    """Until the scope ends. PyTorch's own context managers do not outlast every interrupt."""
    _C.keep_thread_state()
    for get, put in _SWITCHES:
        defer(_put_back, get, put, get())
    for name in vars(_python_dispatch):
        if name.startswith("_is_in_"):  # whether a mode is on, such as that of fake tensors
            defer(apply, *undoing(_python_dispatch, name, None))


def ignore_warnings() -> None:
    """Until the scope ends."""
    patch([(warnings, "filters", []), (warnings, "showwarning", warnings.showwarning)])
    warnings.simplefilter("ignore")
