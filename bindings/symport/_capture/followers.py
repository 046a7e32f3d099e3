"""Keeps numbers in the trace where Python would make plain ones of them.

`int()`, `len()`, `math.sqrt()`, `torch.tensor()` and their kin need a plain number. In the
functions where the exporter finds that this matters, they take and give traced ones instead.
"""

import builtins
import functools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any

import numpy as np
import torch

from .. import _C
from .._loops.items import stacked
from .._loops.iteration import ITERABLE_TYPES, constructed
from .._loops.lists import Listed
from .._loops.session import lazy_line
from .._loops.steps import Range, Rows, Steps
from .._patching import Globals, Patch, hook_patch, subscript_patch
from .frames import Owner, owner_of, tests_number_types
from .numbers import (
    REAL_FUNCTIONS,
    compute,
    deferred,
    fixed,
    is_live,
    real_function,
    to_float,
    value_of,
)
from .recording import active_recorder, paused, while_recording

_LEGACY_TENSORS = (
    torch.Tensor,
    torch.FloatTensor,
    torch.DoubleTensor,
    torch.LongTensor,
    torch.IntTensor,
)
_MOST_LISTED = 1 << 16

# Takes a call's arguments, and gives NotImplemented if it cannot follow that call.
_Follower = Callable[..., Any]


def _is_computed(x: Any) -> bool:
    recorder = isinstance(x, torch.Tensor) and active_recorder()
    return bool(recorder and recorder.is_computed(x))


def _as_number(x: Any) -> Any:
    if not _is_computed(x) or x.dtype == torch.bool or x.is_complex():
        return x
    with paused():
        is_single = x.numel() == 1
    return x.item() if is_single else x


def _of_numbers(function: Callable[..., Any]) -> _Follower:
    def follow(*args: Any) -> Any:
        numbers = [_as_number(x) for x in args]
        is_traced = any(map(is_live, numbers)) and all(isinstance(x, int | float) for x in numbers)
        return function(*numbers) if is_traced else NotImplemented

    return follow


def _extreme(op: str, function: Callable[..., Any]) -> _Follower:
    def follow(*args: Any) -> Any:
        items = list(args[0]) if len(args) == 1 else args
        # Of an int and a float, Python gives either.
        kinds = {type(value_of(x)) for x in items}
        if kinds not in ({int}, {float}) or not any(map(is_live, items)):
            return function(items)
        return functools.reduce(lambda a, b: compute(op, function, a, b), items)

    return follow


def _is_close(x: Any, y: Any) -> Any:
    return abs(x - y) <= 1e-9 * torch.sym_max(abs(to_float(x)), abs(to_float(y)))


def _len(x: Any) -> Any:
    if isinstance(x, Listed) or type(x) is Range:
        return x.traced_length()
    x = x.tensor if isinstance(x, _Rows) else x
    return x.size(0) if isinstance(x, torch.Tensor) and x.dim() > 0 else NotImplemented


def _product(items: Any) -> Any:
    is_traced = isinstance(items, tuple | list) and any(map(is_live, items))
    return math.prod(items) if is_traced else NotImplemented


def _array(items: Any, *others: Any) -> Any:
    """NumPy computes on an array of objects with their own operators."""
    if others or not isinstance(items, tuple | list) or isinstance(items, _Rows):
        return NotImplemented
    if not any(map(is_live, items)) or not all(isinstance(x, int | float) for x in items):
        return NotImplemented
    return np.fromiter(items, object, len(items))


def _range(*numbers: Any) -> Any:
    """Of its end, only the count of steps is fixed."""
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    if line := lazy_line():
        range(*map(value_of, numbers))  # it raises for what no range takes
        return Range(start, stop, step, line)
    start, step = fixed(start, _C.Escape.COUNT), fixed(step, _C.Escape.COUNT)
    steps = range(start, value_of(stop), step)
    count = stop if (start, step) == (0, 1) else torch.sym_max(-((start - stop) // step), 0)
    fixed(count, _C.Escape.COUNT)
    return steps


def _type(x: Any) -> Any:
    return type(value_of(x))


def _as_integer(x: torch.Tensor) -> torch.Tensor:
    return x.long() if x.dtype == torch.bool else x


class _Rows(list[Any]):
    """What `tolist()` gives. Its length is fixed only once it is taken apart."""

    def __init__(
        self, make: Callable[[], torch.Tensor], plain: list[Any], outer: "_Rows | None" = None
    ) -> None:
        self._make, self._outer = functools.cache(make), outer
        self._is_fixed = self._is_changed = False
        super().__init__(
            _Rows(functools.partial(self._row, i), x, self)
            if type(x) is list
            else deferred(x, lambda i=i: _as_integer(self._row(i)).item())  # type: ignore[misc]
            for i, x in enumerate(plain)
        )

    @property
    def tensor(self) -> torch.Tensor | None:
        """The one with the same elements, unless the list has been changed."""
        return None if self._is_changed else self._make()

    def _fix(self) -> None:
        if not self._is_fixed:
            self._is_fixed = True
            fixed(self._make().size(0), _C.Escape.COUNT)

    def _note_change(self) -> None:
        self._is_changed = True
        if self._outer is not None:
            self._outer._note_change()

    def _row(self, place: int) -> torch.Tensor:
        self._fix()
        return self._make()[place]

    def __iter__(self) -> Iterator[Any]:
        if self.tensor is not None and (line := lazy_line()):
            return Steps(Rows(self.tensor, line, as_numbers=True))
        self._fix()
        return super().__iter__()

    def __getitem__(self, index: Any) -> Any:
        tensor = self.tensor
        if tensor is not None and tensor.dim() == 1 and type(index) is int:
            super().__getitem__(index)  # it raises as a list does
            if tensor.dtype != torch.bool:
                return tensor[index].item()
        self._fix()
        return super().__getitem__(index)

    def __eq__(self, other: object) -> bool:
        is_plain = type(other) is list and all(type(x) in (bool, int) for x in other)
        if self.tensor is None or self.tensor.dim() > 1 or not is_plain:
            self._fix()
            return super().__eq__(other)
        return torch.equal(self.tensor.double(), torch.tensor(other, dtype=torch.float64))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __contains__(self, item: object) -> bool:
        if self.tensor is None or self.tensor.dim() > 1 or not isinstance(item, int | float):
            self._fix()
            return super().__contains__(item)
        return bool((self.tensor == item).any())


def _taking_apart(name: str) -> Any:
    def method(rows: _Rows, *args: Any, **kwargs: Any) -> Any:
        rows._fix()
        if name != "__len__":
            rows._note_change()
        return getattr(list, name)(rows, *args, **kwargs)

    return method


for _name in (
    vars(list).keys()
    - vars(_Rows).keys()
    - {"__new__", "__getattribute__", "__hash__", "__class_getitem__"}
):
    setattr(_Rows, _name, _taking_apart(_name))


def _tolist(x: torch.Tensor) -> Any:
    if not _is_computed(x) or (x.dtype == torch.bool and x.dim() != 1) or x.is_complex():
        return NotImplemented
    with paused():
        plain = x.tolist() if 0 < x.numel() <= _MOST_LISTED else None
    if plain is None:
        return NotImplemented
    copy = x.clone()
    return _Rows(lambda: copy, plain) if x.dim() else x.item()


def _items(data: Any) -> Iterator[Any]:
    if isinstance(data, tuple | list):
        for part in data:
            yield from _items(part)
    else:
        yield data


def _plain_data(data: Any) -> Any:
    return [_plain_data(x) for x in data] if isinstance(data, tuple | list) else value_of(data)


def _as_tensor(data: Any) -> torch.Tensor | None:
    """Of a list whose length is traced, also as the one item of others."""
    if isinstance(data, Listed):
        return stacked(data.read())
    if type(data) in (list, tuple) and len(data) == 1 and isinstance(data[0], list | tuple):
        row = _as_tensor(data[0])
        return None if row is None else row[None]
    return data.tensor if isinstance(data, _Rows) else None


def _stacked(data: Any, make: Callable[[Any], torch.Tensor]) -> Any:
    """What `make` gives for nested lists of numbers, each of which stays the one that it is."""
    whole = _as_tensor(data)
    if whole is not None:
        with paused():
            like = make(whole.tolist())
        return whole.detach().to(like, copy=True).requires_grad_(like.requires_grad)
    items = list(_items(data))
    if isinstance(data, torch.Tensor) or not any(is_live(x) or _is_computed(x) for x in items):
        return NotImplemented
    if any(isinstance(x, np.ndarray) for x in items):
        return NotImplemented
    with paused():
        like = make(_plain_data(data))
    parts = [
        x.detach().reshape(()).to(like) if isinstance(x, torch.Tensor)
        else torch.scalar_tensor(x, dtype=like.dtype, device=like.device)
        for x in items
    ]  # fmt: skip
    return torch.stack(parts).reshape(like.shape).requires_grad_(like.requires_grad)


def _maker(original: Callable[..., Any], place: int = 0) -> _Follower:
    def follow(*args: Any, **kwargs: Any) -> Any:
        if len(args) <= place:
            return NotImplemented
        before, after = args[:place], args[place + 1 :]
        return _stacked(args[place], lambda data: original(*before, data, *after, **kwargs))

    return follow


def _axes_taken(index: Any) -> int:
    if isinstance(index, torch.Tensor | np.ndarray) and index.dtype in (
        torch.bool,
        torch.uint8,
        bool,
    ):
        return index.ndim
    return 0 if index is None or index is ... or isinstance(index, bool) else 1


def _traced_index(index: Any) -> Any:
    if type(index) is slice:
        return slice(*map(_traced_index, (index.start, index.stop, index.step)))
    if isinstance(index, Listed) and isinstance(index, list):
        hints = index.read().hints
        return _stacked(index, torch.tensor) if hints and type(hints[0]) is int else index
    if type(index) is list and all(isinstance(x, int) for x in index) and any(map(is_live, index)):
        return _stacked(index, torch.tensor)
    is_whole = _is_computed(index) and index.dtype in (torch.int32, torch.int64)
    return index.item() if is_whole and index.dim() == 0 else index


def with_traced_indices(x: torch.Tensor, index: Any) -> tuple[torch.Tensor, Any]:
    """A tensor and an index that give the same. PyTorch would read each integer as a plain one."""
    parts = [_traced_index(part) for part in (index if type(index) is tuple else [index])]
    if not any(map(is_live, parts)):
        return x, tuple(parts) if type(index) is tuple else parts[0]
    for place in reversed(range(len(parts))):
        if is_live(parts[place]) and isinstance(parts[place], int):
            is_from_end = any(part is ... for part in parts[:place])
            axis = (
                -sum(map(_axes_taken, parts[place:]))
                if is_from_end
                else sum(map(_axes_taken, parts[:place]))
            )
            x = x.select(axis, parts.pop(place))
    return x, tuple(parts)


_BUILTINS: dict[str, _Follower] = {
    "len": _len,
    "min": _extreme("prim::min", min),
    "max": _extreme("prim::max", max),
}
_CONSTRUCTORS: dict[Any, _Follower] = {
    int: _of_numbers(math.trunc),
    float: _of_numbers(to_float),
}
_MATH: dict[str, _Follower] = {
    name: _of_numbers(function)
    for name, function in {
        **{name: real_function(name) for name in REAL_FUNCTIONS},
        **{name: getattr(math, name) for name in ("ceil", "floor", "trunc")},
        "isqrt": lambda x: math.trunc(real_function("sqrt")(x)),
        "pow": lambda x, y: to_float(x) ** y,
        "fabs": lambda x: abs(to_float(x)),
        "isclose": _is_close,
        "isnan": lambda x: x != x,
        "isinf": lambda x: abs(x) == math.inf,
        "isfinite": lambda x: abs(x) < math.inf,
    }.items()
}
_MAKERS = ("tensor", "as_tensor", "asarray")


class _TypeStandIn(type):
    """`type` is also used as a class."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return _type(*args) if len(args) == 1 else type(*args, **kwargs)

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, type)


class Followers:
    """Those of one trace, for these functions and their modules' globals."""

    def __init__(
        self, functions: Sequence[tuple[CodeType, dict[str, Any]]], has_loops: bool
    ) -> None:
        self._functions, self._has_loops = functions, has_loops
        self._starts = {(code.co_filename, code.co_firstlineno) for code, _ in functions}
        self.used_at: set[tuple[str, int]] = set()

    def _construct(self, kind: type, *args: Any) -> Any:
        if kind is range:
            numbers = [_as_number(x) for x in args]
            return _range(*numbers) if any(map(is_live, numbers)) else NotImplemented
        caller = sys._getframe(1)
        if kind in ITERABLE_TYPES:
            is_models = owner_of(caller.f_code) >= Owner.RUNTIME
            return constructed(kind, *args) if is_models else NotImplemented
        if (caller.f_code.co_filename, caller.f_code.co_firstlineno) not in self._starts or len(
            args
        ) > 1:
            return NotImplemented
        if kind in _CONSTRUCTORS:
            return self._note(_CONSTRUCTORS[kind](*args), caller)
        # A torch.Size or a number alone gives the new tensor's shape.
        is_data = type(args[0]) in (list, tuple, _Rows) or isinstance(args[0], Listed)
        return self._note(_stacked(args[0], kind), caller) if is_data else NotImplemented

    def _note(self, result: Any, caller: Any) -> Any:
        if is_live(result) or isinstance(result, torch.Tensor):
            self.used_at.add((caller.f_code.co_filename, caller.f_lineno))
        return result

    def _following(self, original: Any, follow: _Follower, takes_keywords: bool = False) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            may_follow = active_recorder() and (takes_keywords or not kwargs)
            result = follow(*args, **kwargs) if may_follow else NotImplemented
            if result is NotImplemented:
                return original(*args, **kwargs)
            return self._note(result, sys._getframe(1))

        return call

    def _function_patches(self) -> list[Patch]:
        names = {name for code, _ in self._functions for name in code.co_names}
        table: list[tuple[Any, str, _Follower, bool]] = [
            *((math, name, follow, False) for name, follow in _MATH.items()),
            *((torch, name, _maker(getattr(torch, name)), True) for name in _MAKERS),
            (torch.Tensor, "new_tensor", _maker(torch.Tensor.new_tensor, 1), True),
            (torch.Tensor, "tolist", _tolist, False),
            (np, "prod", _product, False),
            *((np, name, _array, False) for name in ("array", "asarray")),
        ]
        patches, followers = [], {}
        for owner, name, follow, takes_keywords in table:
            original = getattr(owner, name)
            followers[id(original)] = self._following(original, follow, takes_keywords)
            if name in names or name in _MAKERS:
                patches.append((owner, name, followers[id(original)]))
        for code, scope in self._functions:
            for name in code.co_names:
                if name in scope:
                    stand_in = followers.get(id(scope[name]))
                elif name in _BUILTINS:
                    stand_in = self._following(getattr(builtins, name), _BUILTINS[name])
                else:
                    stand_in = None
                if stand_in:
                    patches.append((Globals(scope), name, stand_in))
            if "type" not in scope and tests_number_types(code, scope):
                patches.append((Globals(scope), "type", _TypeStandIn("type", (), {})))
        return patches

    def patches(self) -> list[Patch]:
        """To be asked for while the other patches of a trace are in place."""
        kinds: tuple[Any, ...] = (
            (range, *_CONSTRUCTORS, *_LEGACY_TENSORS) if self._functions else (range,)
        )
        kinds += tuple(ITERABLE_TYPES) if self._has_loops else ()
        hook = hook_patch(functools.partial(_C.hook_constructors, kinds), self._construct)
        if not self._functions:
            return [hook]
        subscript = while_recording(
            torch.Tensor,
            "__getitem__",
            lambda _, original, x, index: original(*with_traced_indices(x, index)),
        )
        return [hook, subscript_patch(*subscript), *self._function_patches()]


def plain_size_patches() -> list[Patch]:
    """For a model that cannot do with traced sizes. Each then escapes as it is read."""

    def plain(_: Any, original: Any, *args: Any, **kwargs: Any) -> Any:
        sizes = original(*args, **kwargs)
        return type(sizes)(map(fixed, sizes)) if isinstance(sizes, tuple) else fixed(sizes)

    names = ("size", "numel", "nelement", "stride")
    return [
        *(while_recording(torch.Tensor, name, plain) for name in names),
        (torch.Tensor, "shape", property(lambda x: x.size())),
    ]
