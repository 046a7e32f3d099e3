"""Runs what is under torch.compile as it is written."""

import sys
import threading

import torch
from torch.fx import _symbolic_trace

from .._patching import copy_of, hidden_from_script, patch, redirection
from .._scopes import defer


def stop_compiling() -> None:
    """Until the scope ends. A compiled function refuses a trace, unless it takes it for FX's."""
    original = copy_of(_symbolic_trace.is_fx_symbolic_tracing)
    thread = threading.get_ident()
    before: list[bool] = []

    def is_fx_tracing() -> bool:
        if threading.get_ident() != thread or sys._getframe(2).f_code.co_name != "compile_wrapper":
            return bool(original())
        if not before:  # not earlier, as Dynamo takes seconds to import
            before.append(torch._dynamo.config.error_on_nested_fx_trace)
            torch._dynamo.config.error_on_nested_fx_trace = False
        return True

    def put_back() -> None:
        for setting in before:
            torch._dynamo.config.error_on_nested_fx_trace = setting

    defer(put_back)
    patch(hidden_from_script(redirection(_symbolic_trace, "is_fx_symbolic_tracing", is_fx_tracing)))
