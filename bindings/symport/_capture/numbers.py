"""Keeps Python numbers in the trace.

A traced size is a tensor of no axes. `int()`, `len()`, `item()` and `math` would turn it, or any
tensor, into a plain number that the trace takes as fixed. On the lines where the exporter finds
that this matters, they give another traced number instead.
"""

import builtins
import dis
import math
import operator
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np
import torch

from .. import _C
from .._patching import Patch
from .keys import key_patches
from .recording import active_recorder, announced, tracing_state, while_recording

_UFUNC_METHODS = ("accumulate", "at", "outer", "reduce", "reduceat")

_Recorder = _C.Recorder
# Takes the recorder and a call's arguments, and gives None if it cannot follow that call.
_Follower = Callable[..., Any]


def _plain(recorder: _Recorder, x: Any) -> Any:
    return recorder.number_in(x) if isinstance(x, torch.Tensor) else x


def _item(recorder: _Recorder, x: Any) -> Any:
    if not isinstance(x, torch.Tensor):
        return x if isinstance(x, int | float) else None
    if recorder.is_number(x):
        return x
    if x.dtype == torch.bool or x.is_complex() or _plain_shape(x).numel() != 1:
        return None
    return recorder.add_number("aten::item", [x], recorder.number_in(x))


def _plain_shape(x: torch.Tensor) -> torch.Size:
    with tracing_state(None):
        return x.shape


def _operation(op: str, function: Callable[..., Any], arity: int = 1) -> _Follower:
    def follow(recorder: _Recorder, *args: Any) -> Any:
        numbers = [_item(recorder, x) for x in args]
        if len(numbers) != arity or any(number is None for number in numbers):
            return None
        return recorder.add_number(op, numbers, function(*(_plain(recorder, x) for x in numbers)))

    return follow


_int = _operation("aten::Int", int)
_float = _operation("aten::Float", float)
_sqrt = _operation("aten::sqrt", math.sqrt)


def _then_int(first: _Follower) -> _Follower:
    return lambda recorder, *args: _int(recorder, first(recorder, *args))


def _extreme(op: str, function: Callable[..., Any]) -> _Follower:
    def follow(recorder: _Recorder, *args: Any) -> Any:
        items = args[0] if len(args) == 1 and isinstance(args[0], tuple | list) else args
        # Of an int and a float, Python gives either, and of two tensors a tensor.
        kinds = {type(_plain(recorder, x) if _is_traced(x) else x) for x in items}
        if kinds not in ({int}, {float}):
            return None
        result, *others = items
        for other in others:
            result = _operation(op, function, 2)(recorder, result, other)
        return result

    return follow


def _log(recorder: _Recorder, x: Any, *base: Any) -> Any:
    return _operation("aten::log", math.log, 1 + len(base))(recorder, x, *base)


def _pow(recorder: _Recorder, x: Any, y: Any) -> Any:
    return _operation("aten::pow", math.pow, 2)(recorder, _float(recorder, x), y)


def _is_close(recorder: _Recorder, x: Any, y: Any) -> Any:
    x, y = _float(recorder, x), _float(recorder, y)
    if x is None or y is None:
        return None
    return bool(abs(x - y) <= 1e-9 * _BUILTINS["max"](recorder, abs(x), abs(y)))


def _len(recorder: _Recorder, x: Any) -> Any:
    return x.size(0) if isinstance(x, torch.Tensor) and x.dim() > 0 else None


def _tolist(recorder: _Recorder, x: torch.Tensor) -> Any:
    if x.dtype == torch.bool or x.is_complex():
        return None
    return [_tolist(recorder, row) for row in x.unbind()] if x.dim() else _item(recorder, x)


_BUILTINS: dict[str, _Follower] = {
    "int": _int,
    "float": _float,
    "len": _len,
    "round": _then_int(_operation("aten::round", round)),
    "min": _extreme("prim::min", min),
    "max": _extreme("prim::max", max),
}
_MATH: dict[str, _Follower] = {
    "ceil": _then_int(_operation("aten::ceil", math.ceil)),
    "floor": _then_int(_operation("aten::floor", math.floor)),
    "trunc": _int,
    "isqrt": _then_int(_sqrt),
    "log": _log,
    "pow": _pow,
    "isclose": _is_close,
    **{
        name: _operation(f"aten::{name}", getattr(math, name))
        for name in ("sqrt", "exp", "log2", "log10", "sin", "cos", "tanh")
    },
}


def _of_sizes(follow: _Follower) -> _Follower:
    """NumPy gives an array or a tensor for anything else."""
    return lambda recorder, *args: (
        follow(recorder, *args)
        if all(_is_traced(x) or type(x) in (int, float) for x in args)
        else None
    )


def _rounding(name: str) -> _Follower:
    def follow(recorder: _Recorder, x: Any) -> Any:
        whole = _MATH[name](recorder, x)
        return _float(recorder, whole) if x.is_floating_point() else whole

    return follow


_NUMPY: dict[str, _Follower] = {
    name: _of_sizes(follow)
    for name, follow in {
        "minimum": _BUILTINS["min"],
        "maximum": _BUILTINS["max"],
        **{name: _rounding(name) for name in ("ceil", "floor", "trunc")},
        **{name: _MATH[name] for name in ("sqrt", "exp", "log", "log2", "log10")},
    }.items()
}
_METHODS: dict[str, _Follower] = {"item": _item, "tolist": _tolist}
_FOLLOWED = {*_BUILTINS, *_MATH, *_NUMPY, *_METHODS}


def _is_traced(x: Any) -> bool:
    recorder = isinstance(x, torch.Tensor) and active_recorder()
    return bool(recorder and recorder.is_number(x))


def _holds_a_tensor(args: tuple[Any, ...]) -> bool:
    first = args[0] if args and isinstance(args[0], tuple | list) else ()
    return any(isinstance(x, torch.Tensor) for x in (*args, *first))


class _Scope:
    """A module's globals, as attributes."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.__dict__ = names


class FollowedLines:
    def __init__(self) -> None:
        self._lines: set[tuple[str, int]] = set()
        self._used: set[tuple[str, int]] = set()  # where a number was in fact followed
        self._names: dict[int, tuple[_Scope, set[str]]] = {}

    def __bool__(self) -> bool:
        return bool(self._lines)

    def describe(self) -> list[str]:
        return [
            f"a Python number is computed in the graph ({file}:{line})"
            for file, line in sorted(self._used)
        ]

    def add(self, code: CodeType, scope: dict[str, Any], line: int) -> bool:
        """Whether the line is new, and calls something that can be followed."""
        if (code.co_filename, line) in self._lines or _FOLLOWED.isdisjoint(code.co_names):
            return False
        names = {
            step.argval
            for step in dis.get_instructions(code)
            if step.opcode in dis.hasname and step.positions and step.positions.lineno == line
        }
        if names := names & _FOLLOWED:
            self._lines.add((code.co_filename, line))
            self._names.setdefault(id(scope), (_Scope(scope), set()))[1].update(names)
        return bool(names)

    def patches(self) -> list[Patch]:
        """The builtins are shadowed only in the modules that hold the lines."""
        wanted = {name for _, names in self._names.values() for name in names}
        patches: list[Patch] = [
            (owner, name, self._following(getattr(owner, name), table[name]))
            for owner, table in ((math, _MATH), (np, _NUMPY), (torch.Tensor, _METHODS))
            for name in wanted & table.keys()
        ]
        for scope, names in self._names.values():
            for name in names:
                if name in _BUILTINS and name not in vars(scope):
                    patches.append((scope, name, self._builtin(name)))
                elif name in _MATH and vars(scope).get(name) is getattr(math, name):
                    patches.append((scope, name, self._following(getattr(math, name), _MATH[name])))
        return patches

    def _following(self, original: Callable[..., Any], follow: _Follower) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe(1)
            line = caller.f_code.co_filename, caller.f_lineno
            may_follow = line in self._lines and not kwargs and _holds_a_tensor(args)
            recorder = may_follow and active_recorder()
            result = follow(recorder, *args) if recorder else None
            if result is None:
                return original(*args, **kwargs)
            self._used.add(line)
            return result

        if isinstance(original, np.ufunc):
            vars(call).update({name: getattr(original, name) for name in _UFUNC_METHODS})
        return call

    def _builtin(self, name: str) -> Any:
        original = getattr(builtins, name)
        call = self._following(original, _BUILTINS[name])
        if not isinstance(original, type):
            return call

        class StandIn(type):
            """`int` and `float` are also used as types."""

            __call__ = staticmethod(call)

            def __instancecheck__(cls, x: Any) -> bool:
                if _is_traced(x):
                    return bool(x.is_floating_point()) == (original is float)
                return isinstance(x, original)

        return StandIn(name, (original,), {"dtype": np.dtype(original)})


def _in_place(name: str) -> Patch:
    """`m = n; m += 1` must not change n."""
    pure = getattr(operator, f"__{name}__")

    def method(recorder: _Recorder, original: Any, x: torch.Tensor, other: Any) -> Any:
        return pure(x, other) if recorder.is_number(x) else original(x, other)

    return while_recording(torch.Tensor, f"__i{name}__", method)


def _power(recorder: _Recorder, original: Any, x: torch.Tensor, exponent: Any) -> Any:
    """An int to a negative power is a float, where a tensor raises."""
    is_fraction = type(exponent) is int and exponent < 0 and recorder.is_number(x)
    return original(x, float(exponent) if is_fraction else exponent)


def _as_in_python(name: str) -> Patch:
    """A method that ints or floats have and tensors lack."""

    def method(x: torch.Tensor, *args: Any) -> Any:
        if not _is_traced(x):
            raise TypeError(f"type Tensor doesn't define {name} method")
        if name == "bit_length" and (recorder := active_recorder()) and not x.is_floating_point():
            # The half keeps a power of two clear of the logarithm's rounding.
            return _MATH["floor"](recorder, _MATH["log2"](recorder, abs(x) + 0.5)) + 1
        return getattr(x.item(), name)(*args)

    return torch.Tensor, name, method


def _resizer(name: str) -> Patch:
    """PyTorch takes no tensor among the factors of an interpolation."""

    def resize(recorder: _Recorder, original: Any, *args: Any, **kwargs: Any) -> Any:
        factors = args[-1] if len(args) > 2 and args[1] is None else ()
        if not _holds_a_tensor((factors,)):
            return original(*args, **kwargs)
        numbers = [_float(recorder, factor) for factor in factors]
        with announced(recorder, f"aten::{name}", {"scale_factors": numbers}):
            return original(*args[:-1], [_plain(recorder, x) for x in numbers], **kwargs)

    return while_recording(torch._C._nn, name, resize)


def _scaled_size(recorder: _Recorder, original: Any, size: Any) -> Any:
    return _int(recorder, size) if _is_traced(size) else original(size)


def number_patches() -> list[Patch]:
    """Makes traced numbers act more like Python's."""
    in_place = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or")
    resizers = [name for name in dir(torch._C._nn) if name.lstrip("_").startswith("upsample_")]
    return [
        *map(_in_place, in_place),
        *map(_as_in_python, ("__round__", "bit_length", "is_integer")),
        *map(_resizer, resizers),
        while_recording(torch.nn.functional, "_sym_int", _scaled_size),
        while_recording(torch.Tensor, "__pow__", _power),
        *key_patches(),
        (torch.Tensor, "nbytes", property(lambda x: x.numel() * x.element_size())),
        (torch.Tensor, "__divmod__", lambda x, y: (x // y, x % y)),
        (torch.Tensor, "__rdivmod__", lambda y, x: (x // y, x % y)),
    ]


def plain_size_patches() -> list[Patch]:
    """For a model that cannot do with tensors as sizes. Each size then escapes as it is read."""

    def plain(_: _Recorder, original: Any, x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        # The tracer does not know the wrappers of torch.func.
        if torch._C._functorch.is_functorch_wrapped_tensor(x):
            with tracing_state(None):
                return original(x, *args, **kwargs)
        sizes = original(x, *args, **kwargs)
        if isinstance(sizes, tuple):
            numbers = [int(size) for size in sizes]
            with tracing_state(None):
                return torch.Size(numbers)
        return int(sizes)

    return [
        *(while_recording(torch.Tensor, name, plain) for name in ("size", "numel", "nelement")),
        (torch.Tensor, "shape", property(lambda x: x.size())),
    ]
