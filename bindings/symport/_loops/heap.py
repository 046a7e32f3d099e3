"""All that a frame's code may still read, as places that can be compared and filled."""

import collections
import contextlib
import enum
import gc
import inspect
import io
import logging
import sys
import types
from collections.abc import Callable, Container, Iterator
from typing import Any

import numpy as np
import torch

from .. import _C
from .._capture.flow import frame_slots, live_names, variable_names
from .._capture.frames import Owner, owner_of
from .._capture.numbers import Traced, is_live, value_of
from .._structure import slots_of
from .lists import Listed
from .steps import Steps

_MOST_ITEMS = 2048  # of a container that is looked into
_HEAP_TYPE = 1 << 9
_VALUES = (
    *(type(None), str, bytes, complex, range, frozenset, np.generic, np.dtype, enum.Enum),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format, torch.finfo, torch.iinfo),
)
# What these hold is no part of a model's result.
_OUTSIDE = (types.ModuleType, types.CodeType, logging.Logger, io.IOBase, property)
_UNBOUND = type("Unbound", (), {"__repr__": lambda _: "unset"})()

_Put = Callable[[Any, Any, Any], object]
# The end of its path, what holds it, its key there, how to replace it, and the child itself.
_Child = tuple[str, Any, Any, _Put | None, Any]


class Place:
    """A variable, an item or an attribute."""

    __slots__ = ("form", "holder", "key", "parent", "path", "setter", "value")

    def __init__(self, parent: "Place | None", child: _Child) -> None:
        name, self.holder, self.key, self.setter, self.value = child
        self.parent = parent
        self.path: str = (parent.path if parent else "") + name
        self.form: Any = None  # equal in two heaps if the program cannot tell them apart here

    def is_in_value(self) -> bool:
        return type(self.holder) is slice or isinstance(self.holder, tuple)

    def slot(self) -> "Place":
        """The place that changes when this one is filled, as a tuple cannot."""
        return self.parent.slot() if self.parent and self.is_in_value() else self

    def put(self, value: Any) -> None:
        self.value = value
        if self.parent and self.is_in_value():
            self.parent.put(_with_item(self.parent.value, self.key, value))
        elif self.setter:
            self.setter(self.holder, self.key, value)


def _with_item(items: Any, index: int, value: Any) -> Any:
    parts = [items.start, items.stop, items.step] if type(items) is slice else list(items)
    parts[index] = value
    if type(items) is slice:
        return slice(*parts)
    return tuple.__new__(type(items), parts) if hasattr(items, "_fields") else type(items)(parts)


def hole_for(value: Any) -> str | None:
    """What a loop would carry it as, in words; None if it cannot."""
    kind = type(value)
    if issubclass(kind, torch.Tensor):
        is_plain = kind in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided
        if not is_plain or value.is_quantized or value.is_nested:
            return None
        axes = f"{value.dim()} {'axis' if value.dim() == 1 else 'axes'}"
        return (
            f"a tensor of {str(value.dtype).removeprefix('torch.')} with {axes} on {value.device}"
        )
    kind = value.__class__ if issubclass(kind, Traced) else kind
    return {bool: "a bool", int: "an int", float: "a float"}.get(kind)


def _in_frame(frame: types.FrameType, prefix: str) -> Iterator[_Child]:
    names, live = variable_names(frame.f_code), live_names(frame.f_code, frame.f_lasti)
    for index, value in enumerate(frame_slots(frame, _UNBOUND)):
        name = names[index] if index < len(names) else f"<pending value {index - len(names)}>"
        if index < len(names) and type(value) is types.CellType:
            yield _in_cell(prefix + name, value)
        elif index >= len(names) or name in live:
            yield prefix + name, frame, index, _C.set_frame_slot, value
    yield from _globals(frame.f_code, frame.f_globals, prefix)


def _in_cell(name: str, cell: types.CellType) -> _Child:
    contents = _UNBOUND
    with contextlib.suppress(ValueError):
        contents = cell.cell_contents
    return name, cell, "cell_contents", setattr, contents


def _globals(code: types.CodeType, scope: dict[str, Any], prefix: str) -> Iterator[_Child]:
    for name in code.co_names:
        if name in scope:
            yield f"{prefix}global {name}", scope, name, dict.__setitem__, scope[name]
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _globals(inner, scope, prefix)


def _is_users(kind: type) -> bool:
    functions = (x for x in vars(kind).values() if inspect.isfunction(x))
    return any(owner_of(x.__code__) == Owner.USER for x in functions)


def _attributes(x: Any) -> Iterator[_Child]:
    names = getattr(x, "__dict__", None) if type(x).__dictoffset__ else None
    for name in sorted(names or (), key=str):
        if name != "driver" or type(x) is not Steps:
            yield f".{name}", names, name, dict.__setitem__, names[name]  # type: ignore[index]
    for name in slots_of(type(x)) if hasattr(type(x), "__slots__") else ():
        yield f".{name}", x, name, object.__setattr__, getattr(x, name, _UNBOUND)


def _children(x: Any) -> Iterator[_Child]:
    kind = type(x)
    if kind is slice or isinstance(x, tuple):
        for i, item in enumerate((x.start, x.stop, x.step) if kind is slice else x):
            yield f"[{i}]", x, i, None, item
    elif isinstance(x, list | collections.deque):
        put = list.__setitem__ if isinstance(x, list) else collections.deque.__setitem__
        yield from ((f"[{i}]", x, i, put, item) for i, item in enumerate(x))
    elif isinstance(x, dict):
        keys = {repr(k) if isinstance(k, str) else _key_text(k): k for k in dict.keys(x)}
        for text, key in sorted(keys.items()):
            yield f"[{text}]", x, key, dict.__setitem__, dict.__getitem__(x, key)
    elif kind is types.FunctionType:
        for name, cell in zip(x.__code__.co_freevars, x.__closure__ or (), strict=True):
            yield _in_cell(f".{name}", cell)
        if owner_of(x.__code__) == Owner.USER:
            yield ".__defaults__", x, "__defaults__", setattr, x.__defaults__
            yield from _globals(x.__code__, x.__globals__, ", ")
    elif kind is types.CellType:
        yield _in_cell(".cell_contents", x)
    elif kind is types.GeneratorType:
        yield from _in_frame(x.gi_frame, ".") if x.gi_frame and not x.gi_running else ()
    elif issubclass(kind, type):
        for name, value in sorted(vars(x).items()) if _is_users(x) else ():
            is_method = inspect.isfunction(value) and not name.startswith("__annotate")
            if not name.startswith("__") or is_method:
                yield f".{name}", x, name, setattr, value
        return
    elif kind is zip:
        yield from ((f"[{i}]", x, i, None, item) for i, item in enumerate(x.__reduce__()[1]))
    elif _is_opaque(kind):
        yield from ((f"<{i}>", x, i, None, item) for i, item in enumerate(gc.get_referents(x)))
    elif kind.__flags__ & _HEAP_TYPE:
        yield ".__class__", x, None, None, kind
    yield from _attributes(x)


def _key_text(key: Any) -> str:
    if isinstance(key, tuple):
        return f"({', '.join(map(_key_text, key))})"
    key = value_of(key)
    return repr(key) if isinstance(key, (int, float, *_VALUES)) else f"<{id(key)}>"


def _is_opaque(kind: type) -> bool:
    return not kind.__dictoffset__ and not hasattr(kind, "__slots__")


def _is_outside(kind: type) -> bool:
    bars = sys.modules.get("tqdm.std")
    return issubclass(kind, _OUTSIDE) or (bars is not None and issubclass(kind, bars.tqdm))


def _leaf_form(x: Any) -> Any:
    """None for what has children."""
    kind = type(x)
    if issubclass(kind, torch.Tensor):
        return "tensor", id(x), x.dim()
    if issubclass(kind, Traced) and is_live(x):
        return "number", id(x)
    if issubclass(kind, Traced | int | float):
        return x.__class__, repr(value_of(x))
    if issubclass(kind, Listed):
        return "traced list", x.traced_items().columns
    if kind is types.FunctionType and owner_of(x.__code__) == Owner.SYMPORT:
        return kind, x.__code__
    if issubclass(kind, _VALUES):
        return kind, x
    if issubclass(kind, np.ndarray):
        return kind, x.shape, x.dtype, hash(x.tobytes())
    if issubclass(kind, set | bytearray):
        return kind, frozenset(map(_key_text, x)) if kind is not bytearray else bytes(x)
    if issubclass(kind, list | tuple | dict) and len(x) > _MOST_ITEMS:
        return kind, [id(item) for item in (x.values() if isinstance(x, dict) else x)]
    return (kind, id(x)) if x is _UNBOUND or _is_outside(kind) else None


def _own_form(x: Any) -> Any:
    kind = type(x)
    if isinstance(x, list | tuple | collections.deque):
        return kind, len(x)
    if kind is types.FunctionType:
        return kind, x.__code__
    if kind is types.GeneratorType:
        return kind, x.gi_code, x.gi_frame and x.gi_frame.f_lasti
    if issubclass(kind, type):
        return x
    if kind is types.BuiltinFunctionType:
        return kind, x.__qualname__
    has_fields = _is_opaque(kind) and kind not in (
        dict,
        slice,
        zip,
        types.CellType,
        types.MethodType,
    )
    return (kind, _C.fields_of(x)) if has_fields else kind


def heap_of(frame: types.FrameType, lists: Container[str]) -> dict[str, Place]:
    """By their paths, each after the one that holds it. Those in `lists` are not looked into."""
    places: dict[str, Place] = {}
    paths: dict[int, str] = {}
    slots: set[tuple[int, Any]] = set()  # closures share cells, and functions their globals
    pending = collections.deque(Place(None, child) for child in _in_frame(frame, ""))
    while pending:
        place = pending.popleft()
        value, kind = place.value, type(place.value)
        if place.setter:
            if (
                slot := (
                    id(place.holder),
                    place.key if type(place.key) in (str, int) else id(place.key),
                )
            ) in slots:
                continue
            slots.add(slot)
        places[place.path] = place
        is_list = issubclass(kind, list)
        place.form = None if is_list else _leaf_form(value)
        if place.form is not None:
            continue
        has_identity = kind is not slice and not issubclass(kind, tuple)
        if has_identity and (first := paths.setdefault(id(value), place.path)) != place.path:
            place.form = "the same as", first
            continue
        place.form = _leaf_form(value) if is_list else None
        if place.form is None:
            place.form = _own_form(value)
            if place.path not in lists:
                pending.extend(Place(place, child) for child in _children(value))
    return places


def described(place: Place | None) -> str:
    if place is None or place.value is _UNBOUND:
        return "unset"
    value = value_of(place.value)
    if isinstance(place.form, tuple) and place.form[0] == "the same as":
        return f"the same object as `{place.form[1]}`"
    if isinstance(value, (int, float, *_VALUES)):
        return repr(value)[:60]
    if isinstance(value, list | tuple | collections.deque) and not isinstance(value, Listed):
        return f"a {type(value).__name__} of {len(value)}"
    return hole_for(value) or f"a {type(value).__name__}"
