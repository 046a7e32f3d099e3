"""Python's own functions of iterables, written as loops that can be followed."""

import builtins
import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from inspect import isfunction
from types import FrameType, FunctionType, GeneratorType
from typing import Any, NamedTuple

import torch

from .._capture.frames import Owner, callers, owner_of
from .._capture.numbers import compute, is_live, value_of
from .._capture.recording import active_recorder
from .._patching import Globals, Patch
from .lists import Listed, traced
from .session import current, lazy_line
from .steps import Counted, Range, Steps

_NOTHING: Any = object()
_reduce = functools.reduce


@functools.lru_cache(1024)
def _renamed(loop: Any, name: str) -> Any:
    code = loop.__code__.replace(co_name=name, co_qualname=name)
    return FunctionType(code, loop.__globals__, name, loop.__defaults__)


def _for_call(loop: Any, caller: FrameType) -> Any:
    """A copy, since what is learned of a loop holds for one call in the model only."""
    code = caller.f_code
    return _renamed(loop, f"{code.co_qualname}:{code.co_firstlineno}:{caller.f_lasti}")


def _has_traced_length(items: Any) -> bool:
    return type(items) is Range or isinstance(items, Listed)


def _varies(items: Any) -> bool:
    """Whether to go through it may be a loop to roll."""
    if type(items) in (zip, enumerate):
        return any(map(_varies, items.__reduce__()[1]))
    if isinstance(items, torch.Tensor):
        return lazy_line() is not None
    return type(items) in (GeneratorType, Steps, Counted) or _has_traced_length(items)


def _listed(items: Iterable[Any]) -> list[Any]:
    found = []
    for item in items:
        found.append(item)
    return found


def _collected(kind: type, items: Any, /) -> Any:
    caller = next(callers(sys._getframe()))
    found = items if isinstance(items, Listed) else _for_call(_listed, caller)(items)
    if isinstance(found, Listed):
        return traced(kind, found.traced_items())
    return found if kind is list else (*found,)


def _mapped(function: Callable[..., Any], *sources: Iterable[Any]) -> Iterator[Any]:
    for items in zip(*sources, strict=False):
        yield function(*items)


def _accumulated(items: Iterable[Any], function: Any = None) -> Iterator[Any]:
    total = _NOTHING
    for item in items:
        if total is _NOTHING:
            total = item
        else:
            total = total + item if function is None else function(total, item)
        yield total


def _paired(items: Iterable[Any]) -> Iterator[Any]:
    last = _NOTHING
    for item in items:
        if last is not _NOTHING:
            yield last, item
        last = item


def _sliced(items: Any, *bounds: Any) -> Any:
    return iter(items[slice(*bounds)]) if isinstance(items, Listed) else NotImplemented


class _Product:
    def __init__(self, factors: list[Any]) -> None:
        self._factors = factors
        self._length = math.prod([x.traced_length() for x in factors])

    def traced_length(self) -> Any:
        return self._length

    def step_item(self, index: Any) -> Any:
        items = []
        for factor in reversed(self._factors):
            count = torch.sym_max(factor.traced_length(), 1)
            items.append(factor.step_item(index % count))
            index = index // count
        return (*reversed(items),)

    def fix_length(self, why: str = "") -> None:
        for factor in self._factors:
            factor.fix_length(why)


def _product(*factors: Any) -> Any:
    sources = [Range(x.start, x.stop, x.step) if type(x) is range else x for x in factors]
    return Steps(_Product(sources)) if all(map(_has_traced_length, sources)) else NotImplemented


# Each takes the arguments of a call of its type, or gives NotImplemented.
ITERABLE_TYPES: dict[type, Callable[..., Any]] = {
    list: functools.partial(_collected, list),
    tuple: functools.partial(_collected, tuple),
    map: _mapped,
    itertools.accumulate: _accumulated,
    itertools.islice: _sliced,
    itertools.pairwise: _paired,
    itertools.product: _product,
}


def constructed(kind: type, *args: Any) -> Any:
    return ITERABLE_TYPES[kind](*args) if any(map(_varies, args)) else NotImplemented


def _summed(items: Iterable[Any], start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def _reduced(function: Callable[..., Any], items: Iterable[Any], total: Any = _NOTHING) -> Any:
    for item in items:
        total = item if total is _NOTHING else function(total, item)
    return _reduce(function, ()) if total is _NOTHING else total


def _chosen(choose: Callable[..., Any], items: Iterable[Any]) -> Any:
    best = _NOTHING
    for item in items:
        best = item if best is _NOTHING else _choice(choose, best, item)
    return choose(()) if best is _NOTHING else best


def _choice(choose: Callable[..., Any], a: Any, b: Any) -> Any:
    kinds = {type(value_of(a)), type(value_of(b))}
    is_computed = kinds in ({int}, {float}) and (is_live(a) or is_live(b))
    return compute(f"prim::{choose.__name__}", choose, a, b) if is_computed else choose(a, b)


def _any(items: Iterable[Any]) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def _all(items: Iterable[Any]) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def _next(items: Any) -> Any:
    return items.next_by_hand() if type(items) is Steps else next(items)


class _Consumer(NamedTuple):
    loop: Any
    counts: tuple[int, ...] = (1,)  # of the arguments that it takes
    place: int = 0  # of the iterable among them
    leading: tuple[Any, ...] = ()  # what the loop takes before them


_CONSUMERS = {
    "all": _Consumer(_all),
    "any": _Consumer(_any),
    "max": _Consumer(_chosen, leading=(max,)),
    "min": _Consumer(_chosen, leading=(min,)),
    "next": _Consumer(_next),
    "reduce": _Consumer(_reduced, (2, 3), place=1),
    "sum": _Consumer(_summed, (1, 2)),
}


def _consuming(name: str, original: Any) -> Callable[..., Any]:
    loop, counts, place, leading = _CONSUMERS[name]

    def consume(*args: Any, **kwargs: Any) -> Any:
        fits = len(args) in counts and (not kwargs or name == "sum")
        if fits and active_recorder() and _varies(args[place]):
            return _for_call(loop, sys._getframe(1))(*leading, *args, **kwargs)
        return original(*args, **kwargs)

    return consume


def consumer_patches() -> list[Patch]:
    """`sum` is replaced everywhere, and the others in the modules that have needed it."""
    patches: list[Patch] = [(builtins, "sum", _consuming("sum", sum))]
    for code, names in current().lessons.consuming.items():
        for name in (_CONSUMERS.keys() - {"sum"}) & set(code.co_names):
            known = _reduce if name == "reduce" else getattr(builtins, name)
            now = names.get(name, known)
            if name == "reduce":
                patches.append((functools, name, _consuming(name, known)))
                now = names.get(name)
            if now is known or (isfunction(now) and owner_of(now.__code__) == Owner.SYMPORT):
                patches.append((Globals(names), name, _consuming(name, now)))
    return patches
