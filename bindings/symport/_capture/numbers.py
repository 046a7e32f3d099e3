"""Sizes, and the numbers that come of them and of `item()`, while a trace runs.

Each acts as an int or a float, and records its arithmetic. It is neither, so whatever needs the
plain number must ask for it, and the trace notes that. To PyTorch it is a symbolic number.
"""

import math
import operator
import weakref
from collections.abc import Callable
from numbers import Number
from types import CellType
from typing import Any, cast

import numpy as np
import torch

from .. import _C
from .._patching import Patch, method_patch
from .._scopes import defer, scoped

_INT64 = range(-(2**63), 2**63)
_DIVISIONS = ("aten::div", "aten::floor_divide", "aten::remainder")


class _Session:
    """What the numbers of one trace share. Exports take turns, so there is one at most."""

    def __init__(self, recorder: "_C.Recorder", lookups: Any, repeat: Any) -> None:
        self.recorder, self.lookups = recorder, lookups
        self.repeat = repeat  # gives a list times a number
        self.is_skipping = False  # steps of a loop run, and are not recorded
        self.made: list[weakref.ref[Traced]] = []


_session: _Session | None = None
_left_behind: list["weakref.ref[Traced]"] = []


class Traced:
    """Once its trace has ended, it is a constant."""

    node: Any
    _value: Any
    _serial: int
    _made_in: _Session | None
    _answers: dict[Any, bool]
    _as_float: Callable[[], Any] | None = None
    _is_from_int = False  # `int()` gave it, and would have given a plain one

    def __bool__(self: Any) -> bool:
        return bool(self != 0)

    def __int__(self) -> int:
        return int(fixed(self))

    def __float__(self) -> float:
        return float(fixed(self))

    def __complex__(self) -> complex:
        return complex(fixed(self))

    def __hash__(self) -> int:
        lookups = _lookups_for(self)
        return hash(lookups.key_for(self) if lookups else self._value)

    def __format__(self, spec: str) -> str:
        lookups = _lookups_for(self)
        return format(lookups.text_for(self, spec) if lookups else self._value, spec)

    def __repr__(self) -> str:
        return format(self, "")

    __str__ = __repr__

    def __deepcopy__(self, memo: Any = None) -> "Traced":
        return self

    __copy__ = __pos__ = __deepcopy__

    def conjugate(self) -> Any:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self._value), (fixed(self),)

    def __neg__(self) -> Any:
        return compute("aten::neg", operator.neg, self)

    def __abs__(self) -> Any:
        return compute("aten::abs", abs, self)

    def __divmod__(self: Any, other: Any) -> Any:
        return (self // other, self % other) if is_number(other) else NotImplemented

    def __rdivmod__(self, other: Any) -> Any:
        return (other // self, other % self) if is_number(other) else NotImplemented

    def __sym_max__(self, other: Any) -> Any:
        return compute("prim::max", torch.sym_max, self, other)

    def __sym_min__(self, other: Any) -> Any:
        return compute("prim::min", torch.sym_min, self, other)

    def __sym_float__(self) -> Any:
        return to_float(self)

    def __sym_sqrt__(self) -> Any:
        return compute("aten::sqrt", math.sqrt, self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(fixed(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs and all(map(is_number, args)):
            plain = [x.item() if isinstance(x, np.generic) else x for x in args]
            if follow := _UFUNCS.get(ufunc.__name__):
                return follow(*plain)
        return getattr(ufunc, method)(*map(fixed, args), **kwargs)

    def clip(self, least: Any = None, most: Any = None, **_: Any) -> Any:
        """What np.clip calls."""
        raised = self if least is None else np.maximum(self, least)
        return raised if most is None else np.minimum(raised, most)

    def __getattr__(self, name: str) -> Any:
        """Any other method of ints or floats."""
        if name.startswith("_") or not hasattr(type(self._value), name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self if name == "real" else getattr(fixed(self), name)


# A number of PyTorch's can take on a class only if that has its layout, which the first base gives.
class _IntLayout(torch.SymInt):
    pass


class _FloatLayout(torch.SymFloat):
    pass


class TracedInt(_IntLayout, Traced, torch.SymInt):
    __class__ = property(lambda _: int)
    __hash__ = Traced.__hash__

    def __index__(self) -> int:
        return cast(int, fixed(self))

    def __round__(self, digits: Any = None) -> Any:
        return self if digits is None or digits >= 0 else round(fixed(self), digits)

    def __invert__(self) -> Any:
        return -self - 1

    __floor__ = __ceil__ = Traced.__deepcopy__

    def __trunc__(self) -> Any:
        if not is_live(self):
            return self
        twin = deferred(self._value, lambda: self)
        twin._serial, twin._answers, twin._as_float = self._serial, self._answers, self._as_float
        twin._is_from_int = True
        return twin

    def bit_length(self) -> Any:
        # The half keeps a power of two clear of the logarithm's rounding.
        return math.floor(compute("aten::log2", math.log2, abs(self) + 0.5)) + 1


class _TracedBool(TracedInt):
    """A flag that a loop carries. The graph has it as 0 or 1."""

    __class__ = property(lambda _: bool)
    __hash__ = Traced.__hash__

    def _logical(self, name: str, other: Any) -> Any:
        result = getattr(TracedInt, name)(self, other)
        is_flag = isinstance(other, bool) and _session and is_live(result)
        return _adopt(result, bool(result._value), _TracedBool) if is_flag else result

    __and__ = __rand__ = lambda self, other: self._logical("__and__", other)
    __or__ = __ror__ = lambda self, other: self._logical("__or__", other)


class TracedFloat(_FloatLayout, Traced, torch.SymFloat):
    __class__ = property(lambda _: float)
    __hash__ = Traced.__hash__

    def __trunc__(self) -> Any:
        return compute("aten::Int", int, self)

    def __floor__(self) -> Any:
        return math.trunc(compute("aten::floor", lambda x: float(math.floor(x)), self))

    def __ceil__(self) -> Any:
        return math.trunc(compute("aten::ceil", lambda x: float(math.ceil(x)), self))

    def __round__(self, digits: Any = None) -> Any:
        if digits is not None:
            return round(fixed(self), digits)
        return math.trunc(compute("aten::round", lambda x: float(round(x)), self))

    def is_integer(self: Any) -> Any:
        return self % 1 == 0


class _Deferred(Traced):
    """It enters the graph only once it is used."""

    _make: Callable[[], Any]

    @property
    def node(self) -> Any:
        return self._make().node


class _DeferredInt(TracedInt, _Deferred):
    pass


class _DeferredBool(_TracedBool, _Deferred):
    pass


class _DeferredFloat(TracedFloat, _Deferred):
    pass


for _kind in (TracedInt, _DeferredInt, TracedFloat, _DeferredFloat):
    _kind.__name__ = "int" if issubclass(_kind, TracedInt) else "float"


def deferred(value: float, make: Callable[[], Any]) -> Any:
    """A number that is `value` in this run, and that `make` traces."""
    is_real = type(value) is float
    number: Any = object.__new__(torch.SymFloat if is_real else torch.SymInt)
    number._make = make
    return _adopt(
        number, value, {float: _DeferredFloat, bool: _DeferredBool}.get(type(value), _DeferredInt)
    )


def is_live(x: Any) -> bool:
    is_current = isinstance(x, Traced) and x._made_in is _session
    return is_current and _session is not None and not _session.is_skipping


def is_skipping() -> bool:
    return _session is not None and _session.is_skipping


def set_skipping(is_on: bool) -> None:
    if _session and _session.is_skipping != is_on:
        _session.is_skipping = is_on
        _session.recorder.set_skipping(is_on)


def traced_like(value: "_C.TracedValue", hint: Any) -> Any:
    """A number that is `value` in the graph, and `hint` in this run."""
    assert _session
    number: Any = object.__new__(torch.SymFloat if type(hint) is float else torch.SymInt)
    number.node = _session.recorder.number_like(value, int(hint) if type(hint) is bool else hint)
    return _adopt(number, hint, _TracedBool if type(hint) is bool else None)


def _lookups_for(x: Any) -> Any:
    return _session.lookups if _session and is_live(x) else None


def end_lookups() -> None:
    """Once forward has returned, only the exporter reads the keys that it has left."""
    if _session:
        _session.lookups = None


def is_number(x: Any) -> bool:
    return isinstance(x, int | float | np.integer | np.floating)


def value_of(x: Any) -> Any:
    """What it is in this run. The trace does not learn of that."""
    return x._value if isinstance(x, Traced) else x


def fixed(x: Any, kind: "_C.Escape" = _C.Escape.NUMBER) -> Any:
    """The plain number, for code that the trace does not follow."""
    if _session and is_live(x):
        if kind == _C.Escape.NUMBER and _session.lookups and _session.lookups.is_making_text():
            return _session.lookups.text_for(x, "")
        _session.recorder.add_escape(kind, x)
        # To follow it has been in vain, and would make a branch of each comparison with its copy.
        if x._is_from_int and kind in (_C.Escape.KEY, _C.Escape.TEXT):
            x._made_in = None
    return value_of(x)


def _adopt(number: Any, value: Any, kind: type[Traced] | None = None) -> Any:
    kind = kind or (TracedFloat if type(value) is float else TracedInt)
    vars(object)["__class__"].__set__(number, kind)
    number._value, number._made_in, number._answers = value, _session, {}
    if _session:
        number._serial = len(_session.made)
        _session.made.append(weakref.ref(number))
    return number


def _operands(numbers: tuple[Any, ...]) -> list[Any] | None:
    """None if one is too large for a graph."""
    operands = [x if is_live(x) else value_of(x) for x in numbers]
    operands = [x.item() if isinstance(x, np.generic) else x for x in operands]
    operands = [int(x) if type(x) is bool else x for x in operands]
    fits = all(type(value) is not int or value in _INT64 for value in map(value_of, operands))
    return operands if fits else None


def _fixed_result(function: Callable[..., Any], numbers: tuple[Any, ...]) -> Any:
    for x in numbers:
        if is_live(x) and x._as_float and x._value not in _INT64:
            fixed(x._as_float())
        else:
            fixed(x)
    return function(*map(value_of, numbers))


def compute(op: str, function: Callable[..., Any], *numbers: Any) -> Any:
    """`function` of the numbers, which is `op` in the graph."""
    operands = _operands(numbers)
    if not _session or not operands or not any(map(is_live, operands)):
        return _fixed_result(function, numbers)
    if op in _DIVISIONS and _session.recorder.is_in_try() and operands[1] == 0:
        raise ZeroDivisionError("division by zero")
    value = function(*map(value_of, operands))
    value = int(value) if type(value) is bool else value
    if type(value) is not float and (type(value) is not int or value not in _INT64):
        return _fixed_result(function, numbers)
    number: Any = object.__new__(torch.SymFloat if type(value) is float else torch.SymInt)
    number.node = _session.recorder.add_number(op, operands, value)
    return _adopt(number, value)


def to_float(x: Any) -> Any:
    if isinstance(x, float):
        return x
    return x._as_float() if is_live(x) and x._as_float else compute("aten::Float", float, x)


def _power(base: Any, exponent: Any, op: str = "aten::pow") -> Any:
    function = operator.pow if op == "aten::pow" else operator.lshift
    if not isinstance(base, int) or not isinstance(exponent, int):
        return compute(op, function, base, exponent)
    if op == "aten::pow" and exponent < 0:
        return compute(op, function, to_float(base), exponent)
    if not is_live(exponent):
        return compute(op, function, base, exponent)
    # It may pass 64 bits and still be of use as a float, as in `1 / 2**n`.
    power = deferred(
        function(value_of(base), value_of(exponent)), lambda: compute(op, function, base, exponent)
    )
    power._as_float = lambda: (
        to_float(base) ** exponent if op == "aten::pow" else base * 2.0**exponent
    )
    return power


def _arithmetic(op: str, function: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    def apply(a: Any, b: Any) -> Any:
        if op in ("aten::pow", "aten::__lshift__"):
            return _power(a, b, op)
        if op == "aten::div" or isinstance(a, float) or isinstance(b, float):
            a, b = (to_float(x) if is_live(x) and x._as_float else x for x in (a, b))
        return compute(op, function, a, b)

    return apply


def _comparison(op: str, function: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    def compare(a: Any, b: Any) -> Any:
        operands = _operands((a, b))
        if not _session or not operands or not any(map(is_live, operands)):
            return _fixed_result(function, (a, b))
        # A forced answer stands, whatever the number is in this run.
        question = op, (b._serial,) if is_live(b) else operands[1]
        truth = a._answers.get(question, bool(function(*map(value_of, operands))))
        answer = a._answers[question] = _session.recorder.add_branch(op, operands, truth)
        return answer

    return compare


def _method(function: Callable[..., Any], on_numbers: Any, is_reflected: bool) -> Any:
    def method(self: Traced, other: Any) -> Any:
        operands = (other, self) if is_reflected else (self, other)
        if is_number(other):
            return on_numbers(*operands)
        if function is operator.__mul__ and type(other) in (list, tuple) and _session:
            return _session.repeat(other, self)
        # A Fraction or a complex number takes only a plain one.
        return _fixed_result(function, operands) if isinstance(other, Number) else NotImplemented

    return method


def _add_operators() -> None:
    names = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder"}
    bitwise = ("and", "or", "xor", "lshift", "rshift")
    for name in ("add", "sub", "mul", "pow", *names, *bitwise):
        function = getattr(operator, f"__{name}__")
        op = f"aten::__{name}__" if name in bitwise else f"aten::{names.get(name, name)}"
        setattr(Traced, f"__{name}__", _method(function, _arithmetic(op, function), False))
        setattr(Traced, f"__r{name}__", _method(function, _arithmetic(op, function), True))
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        function = getattr(operator, name)
        setattr(
            Traced, f"__{name}__", _method(function, _comparison(f"aten::{name}", function), False)
        )


_add_operators()


def real_function(name: str) -> Callable[..., Any]:
    function = getattr(math, name)
    return lambda *numbers: compute(f"aten::{name}", function, *map(to_float, numbers))


def _rounding(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: to_float(function(x)) if isinstance(x, float) else x


REAL_FUNCTIONS = ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tanh")
_UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: real_function(name) for name in REAL_FUNCTIONS},
    **{name: _rounding(getattr(math, name)) for name in ("ceil", "floor", "trunc")},
    "rint": _rounding(round),
    "minimum": torch.sym_min,
    "maximum": torch.sym_max,
    "absolute": abs,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


def _start(number: Any, node: Any) -> None:
    """PyTorch makes a SymInt or a SymFloat of each number that comes from C++."""
    number.node = node
    if (value := _C.value_of(node)) is not None:
        _adopt(number, value)


def number_patches() -> list[Patch]:
    return [
        (torch.SymInt, "__init__", _start),
        (torch.SymFloat, "__init__", _start),
        method_patch(torch.Size, "numel", lambda sizes: math.prod(sizes)),
    ]


def _make_plain(survivors: list[Traced]) -> None:
    """Wherever forward has left them, as in its caller's list: no operator takes them now."""
    plain = {id(number): number._value for number in survivors}
    for holder in _C.holders_of(survivors):
        if isinstance(holder, dict):
            holder.update({k: plain[id(x)] for k, x in holder.items() if id(x) in plain})
        elif isinstance(holder, list) and holder is not survivors:
            holder[:] = [plain.get(id(x), x) for x in holder]
        elif isinstance(holder, CellType):
            holder.cell_contents = plain[id(holder.cell_contents)]
        elif isinstance(getattr(holder, "__dict__", None), dict) and not isinstance(holder, Traced):
            vars(holder).update(
                {k: plain[id(x)] for k, x in vars(holder).items() if id(x) in plain}
            )


def _end(session: _Session) -> None:
    global _session
    _session = None
    session.lookups = None  # it holds numbers, which would count as survivors
    _left_behind.extend(made for made in session.made if made() is not None)


@scoped
def traced_numbers(recorder: "_C.Recorder", lookups: Any, repeat: Any) -> None:
    global _session
    session = _Session(recorder, lookups, repeat)
    defer(_end, session)
    _session = session


def make_numbers_plain() -> None:
    """Those of traces that have ended."""
    if survivors := [number for made in _left_behind if (number := made()) is not None]:
        _make_plain(survivors)
    _left_behind.clear()
