"""Temporary changes that no interrupt leaves in place.

Python can raise between any two steps, also inside a `finally` or a context manager of its own. So
each change is made inside a native scope, and only after `defer` has the step that undoes it. That
step must do no harm if the change was never made, or if it is cut short and run again.
"""

import functools
import signal
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ParamSpec, TypeVar

from . import _C

P = ParamSpec("P")
R = TypeVar("R")


def defer(step: Callable[..., object], *args: Any) -> None:
    """Until this thread's innermost scope ends. The last step to be deferred runs first."""
    _C.defer(functools.partial(step, *args))


def set_for_now(get: Callable[[], R], put: Callable[[R], object], value: R) -> None:
    defer(put, get())
    put(value)


def scoped(start: Callable[P, R]) -> Callable[P, AbstractContextManager[R, None]]:
    """Makes a context manager, at whose end all that the function has deferred is run."""

    @functools.wraps(start)
    def manager(*args: P.args, **kwargs: P.kwargs) -> AbstractContextManager[R, None]:
        return _C.Scope(functools.partial(start, *args, **kwargs))

    return manager


@scoped
def signals_held() -> None:
    """For code of others that undoes its own patches in Python. The signals arrive afterwards."""
    pending: set[int] = set()

    def deliver() -> None:
        while pending:
            signal.raise_signal(pending.pop())

    defer(deliver)
    is_main = threading.current_thread() is threading.main_thread()
    for number in signal.valid_signals() if is_main else ():
        if callable(handler := signal.getsignal(number)):
            defer(signal.signal, number, handler)
            signal.signal(number, lambda number, _: pending.add(number))


def in_own_scope(function: Callable[P, R]) -> Callable[P, R]:
    """All that the function defers is run when it returns or raises."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return _C.Scope(functools.partial(function, *args, **kwargs)).run()

    return call
