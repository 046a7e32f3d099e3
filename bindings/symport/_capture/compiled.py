"""Runs what is under torch.compile as it is written."""

import contextlib
import sys
import threading
from collections.abc import Iterator

import torch
from torch.fx import _symbolic_trace

from .._patching import copy_of, patched, redirection


@contextlib.contextmanager
def without_compiling() -> Iterator[None]:
    """A compiled function refuses to be traced, unless it believes that FX is tracing it."""
    original = copy_of(_symbolic_trace.is_fx_symbolic_tracing)
    thread = threading.get_ident()
    is_configured = False

    def is_fx_tracing() -> bool:
        nonlocal is_configured
        if threading.get_ident() != thread or sys._getframe(2).f_code.co_name != "compile_wrapper":
            return bool(original())
        if not is_configured:  # not before, as Dynamo takes seconds to import
            stack.enter_context(torch._dynamo.config.patch(error_on_nested_fx_trace=False))
            is_configured = True
        return True

    with contextlib.ExitStack() as stack:
        patches = redirection(_symbolic_trace, "is_fx_symbolic_tracing", is_fx_tracing)
        stack.enter_context(patched(patches))
        yield
