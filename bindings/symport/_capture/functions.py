"""Records autograd.Functions by their bodies or whole, and functions marked as opaque."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

import torch
from torch.autograd.function import _SingleLevelFunction

from .. import _C
from .._calls import FunctionCall, flat_tensors, qualified_name
from .._custom.symbolics import OPAQUE_MARK, translation_of_function
from .._errors import ExportError
from .._patching import Patch, hook_patch
from .._scopes import defer, scoped
from .numbers import is_live, value_of
from .placeholders import watched_for_placeholders
from .recording import active_recorder, paused

P = ParamSpec("P")
R = TypeVar("R")

_opaque_handlers: list[Callable[..., Any]] = []


def opaque(function: Callable[P, R]) -> Callable[P, R]:
    """Marks a function whose inside a trace cannot see, such as a C++ extension's kernel.

    Each call of the result becomes one custom node, which `symport.session` runs by calling the
    function. Outside an export it is just the function. It also works as a decorator.
    """

    @functools.wraps(function)
    def marked(*args: P.args, **kwargs: P.kwargs) -> R:
        if recorder := active_recorder():
            result: R = _record_whole(recorder, function, function, args, kwargs)
        elif _opaque_handlers:
            result = _opaque_handlers[-1](function, args, kwargs)
        else:
            result = function(*args, **kwargs)
        return result

    setattr(marked, OPAQUE_MARK, function)
    return marked


@scoped
def opaque_calls_go_to(handler: Callable[..., Any]) -> None:
    """Outside an export, `handler` gets the function, the arguments and the keyword arguments."""
    defer(_opaque_handlers.__delitem__, slice(len(_opaque_handlers), None))
    _opaque_handlers.append(handler)


def _refuse_captured_tensors(recorder: Any, call: FunctionCall) -> None:
    """The node would have no input for such a tensor, and would go on using this run's."""
    callables = [getattr(call.function, "forward", call.function), *call.objects.values()]
    for function in filter(inspect.isfunction, callables):
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):  # the cell is empty
                # A list or a dict may be only a place where the function leaves things.
                held = (
                    cell.cell_contents
                    if isinstance(cell.cell_contents, torch.Tensor | tuple)
                    else ()
                )
                if any(map(recorder.is_computed, flat_tensors(held))):
                    code = function.__code__
                    raise ExportError(
                        f"{code.co_filename}:{code.co_firstlineno}: {call.name} becomes one node, "
                        f"but it takes the tensor '{name}' from the code around it. Pass that "
                        "tensor as an argument."
                    )


def _record_whole(
    recorder: Any,
    function: Any,
    apply: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    numbers: dict[int, Any] = {}

    def as_input(number: Any) -> Any:
        if not is_live(number):
            return value_of(number)
        numbers[id(tensor := recorder.tensor_for(number))] = value_of(number)
        return tensor

    call, tensors = FunctionCall.capture(
        function, args, kwargs, lambda x: id(x) in numbers, lifts=True, as_input=as_input
    )
    if translation := translation_of_function(function):
        call = dataclasses.replace(call, kernel=translation.kernel)
    _refuse_captured_tensors(recorder, call)
    plain = [numbers.get(id(x), x) for x in tensors]
    results = []

    def run() -> list[torch.Tensor]:
        bound_args, bound_kwargs = call.bind([*plain, *call.lifted])
        with watched_for_placeholders(tensors, may_be_empty=translation is not None) as returned:
            results.append(apply(*bound_args, **bound_kwargs))
            returned += flat_tensors(results[0])
        return flat_tensors(results[0])

    recorder.record_whole(call, tensors, run)
    return results[0]


def native_apply(function: Any) -> Any:
    return functools.partial(_C.native_apply, function)


def _by_position(function: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """PyTorch binds keywords and defaults by the signature of forward, which a stand-in lacks."""
    takes_context = function.setup_context == _SingleLevelFunction.setup_context
    if takes_context and not kwargs:
        return args, kwargs
    bound = inspect.signature(function.forward).bind(*[None] * takes_context, *args, **kwargs)
    bound.apply_defaults()
    return bound.args[takes_context:], bound.kwargs


def apply_patch(is_active: Callable[[], Any], handler: Callable[[Any, Any, Any], Any]) -> Patch:
    """While `is_active`, `handler` gets each Function with its arguments and keyword arguments."""

    def apply(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # torch.func comes back here with a class of its own for each level.
        is_transformed = torch._C._are_functorch_transforms_active() and issubclass(
            function, torch.autograd.Function
        )
        if is_transformed or not is_active():
            return native_apply(function)(*args, **kwargs)
        return handler(function, *_by_position(function, args, kwargs))

    return hook_patch(_C.redirect_apply, apply)


def apply_around(
    function: Any, args: Any, kwargs: Any, resumed: Callable[[], Any]
) -> tuple[Any, Any]:
    """For a trace that is paused while autograd does its own work, and `resumed()` for forward.

    Gives autograd's result, and what forward returned to it.
    """
    returned = []

    def forward(*args: Any, **kwargs: Any) -> Any:
        with resumed():
            returned.append(function.forward(*args, **kwargs))
        return returned[0]

    traced = type(function)(function.__name__, (function,), {"forward": staticmethod(forward)})
    return native_apply(traced)(*args, **kwargs), returned[0]


def _record_body(recorder: Any, function: Any, key: str, args: Any, kwargs: Any) -> Any:
    recorder.enter_function(key, flat_tensors([args, kwargs]))
    result = None
    try:
        with paused():
            result, _ = apply_around(function, args, kwargs, lambda: paused(False))
    finally:
        recorder.leave_function(flat_tensors(result))
    return result


def _record(function: Any, args: Any, kwargs: Any) -> Any:
    recorder: Any = active_recorder()
    key = (
        f"{qualified_name(function)} (line {function.forward.__code__.co_firstlineno})"
        if hasattr(function.forward, "__code__")
        else qualified_name(function)
    )
    if translation_of_function(function) or recorder.keeps_whole(key):
        return _record_whole(recorder, function, native_apply(function), args, kwargs)
    return _record_body(recorder, function, key, args, kwargs)


def function_patch() -> Patch:
    return apply_patch(active_recorder, _record)
