"""Lists and tuples whose length is a traced number: those that a loop fills, and pieces of a tensor.

The items that such a list really holds are copies that no value stands for. An operator that gets
all of them gets the list, and to use one in any other way is an error.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from .. import _C
from .._capture.numbers import deferred, fixed, is_live, is_skipping, traced_like, value_of
from .._capture.recording import paused
from .lessons import Line
from .session import current, give_up_lazy, lazy_line
from .steps import Steps

_NUMBER_TYPES = {int: torch.int64, float: torch.float64}


@dataclasses.dataclass(frozen=True)
class Items:
    value: "_C.TracedValue"
    length: Any
    hints: Sequence[Any]  # what they are in this run
    last: tuple[Any, ...] = ()  # the last few, as they were appended
    pick: Callable[[Any], Any] | None = None  # gives a piece as a view of its tensor
    line: Line | None = None  # that made it, unless a loop did
    # In the step that repeats: told before the list is read, with a negative index if that is all.
    on_read: Callable[[int | None], None] | None = None


def kind_of(item: Any) -> type | None:
    """Of what a traced list can hold."""
    kind = torch.Tensor if isinstance(item, torch.Tensor) else type(value_of(item))
    return kind if kind in (torch.Tensor, int, float) else None


def can_be_traced(items: Iterable[Any]) -> bool:
    kinds = {kind_of(item) for item in items}
    return len(kinds) <= 1 and None not in kinds


def _operator(name: str, /, **operands: Any) -> "_C.TracedValue":
    recorder = current().recorder
    op, _, overload = name.partition(".")
    values = [
        (key, x if isinstance(x, _C.TracedValue) else recorder.value_for(x))
        for key, x in operands.items()
    ]
    return recorder.add_list_operator(op, overload, values)


def _as_tensor(item: Any) -> Any:
    kind = kind_of(item)
    return torch.scalar_tensor(item, dtype=_NUMBER_TYPES[kind]) if kind in _NUMBER_TYPES else item


def items_of(items: Sequence[Any]) -> Items:
    if isinstance(items, Listed):
        return items.traced_items()
    operands = {str(i): _as_tensor(item) for i, item in enumerate(items)}
    value = _operator("prim::ListConstruct", **operands)
    return Items(value, len(items), [value_of(item) for item in items], tuple(items))


def _joined(front: Items, back: Items) -> Items:
    is_whole = not is_live(back.length) and len(back.last) == back.length
    return Items(
        _operator("aten::add.t", a=front.value, b=back.value),
        front.length + back.length,
        [*front.hints, *back.hints],
        (front.last if is_whole else ()) + back.last,
        line=front.line or back.line,
        on_read=front.on_read,
    )


def with_length(value: "_C.TracedValue", hints: Sequence[Any], **others: Any) -> Items:
    length = traced_like(_operator("aten::len", a=value), len(hints))
    return Items(value, length, hints, **others)


def repeated(items: Sequence[Any], count: Any) -> Any:
    """`items * count`, or NotImplemented."""
    if not items or not is_live(count) or not all(isinstance(x, torch.Tensor) for x in items):
        return NotImplemented
    if not (line := lazy_line()):
        return items * fixed(count, _C.Escape.COUNT)
    value = _operator("aten::mul.left_t", l=items_of(items).value, n=count)
    hints, length = list(items) * value_of(count), torch.sym_max(count, 0) * len(items)
    pick = (lambda _: items[0]) if len(items) == 1 else None
    return traced(type(items), Items(value, length, hints, pick=pick, line=line))


def pieces(name: str, hints: Sequence[Any], line: Line, pick: Any, operands: Any) -> Any:
    return traced(tuple, with_length(_operator(name, **operands), hints, pick=pick, line=line))


def _copies(items: Items, take: Callable[[int], Any]) -> list[Any]:
    with paused():
        copies = [
            x.detach() if isinstance(x, torch.Tensor) else deferred(x, functools.partial(take, i))
            for i, x in enumerate(items.hints)
        ]
    if copies and isinstance(copies[0], torch.Tensor):
        current().recorder.name_list(copies, items.value)
    return copies


def traced(kind: type, items: Items) -> Any:
    """A new list or tuple."""
    if issubclass(kind, list):
        return become([], items)
    made = TracedTuple(_copies(items, lambda i: made.fixed_item(i)))
    current().lists[id(made)] = made, items
    return made


def become(target: list[Any], items: Items) -> Any:
    """Whatever refers to the list then has the traced one."""
    current().lists[id(target)] = target, items
    _C.set_list_type(target, TracedList)
    list.__setitem__(target, slice(None), _copies(items, target.fixed_item))  # type: ignore[attr-defined]
    return target


def make_plain(target: list[Any], items: Iterable[Any]) -> Any:
    _C.set_list_type(target, list)
    target[:] = items
    return target


class Listed:
    """What lists and tuples share. The state is kept apart, as a list has no room for it."""

    __slots__ = ()
    _plain: type

    def traced_items(self) -> Items:
        items: Items = current().lists[id(self)][1]
        # A comprehension appends without a call.
        if added := self._plain.__getitem__(self, slice(len(items.hints), None)):  # type: ignore[index]
            if not can_be_traced([*items.hints[:1], *added]):
                raise TypeError(f"a {type(added[0]).__name__} cannot join the items of a loop")
            become(self, items := _joined(items, items_of(added)))  # type: ignore[arg-type]
        return items

    def _read(self, index: int | None = None) -> Items:
        items = self.traced_items()
        if items.on_read and not is_skipping():
            items.on_read(index)
        return items

    def traced_length(self) -> Any:
        return self._read().length

    def traced_item(self, index: Any) -> Any:
        items = self.traced_items()
        if is_skipping():
            return items.hints[value_of(index)]
        is_from_end = not is_live(index) and index < 0
        if is_from_end and -index <= len(items.last):
            return items.last[index]
        self._read(index + len(items.last) if is_from_end else None)
        hint = items.hints[value_of(index)]
        if items.pick:
            return items.pick(index + items.length if is_from_end else index)
        value = _operator("aten::__getitem__.t", list=items.value, idx=index)
        if isinstance(hint, torch.Tensor):
            return current().recorder.tensor_like(value, hint)
        with paused():
            like = _as_tensor(hint)
        return current().recorder.tensor_like(value, like).item()

    def fix_length(self, why: str = "") -> None:
        items = self._read()
        if items.line and not is_skipping():
            give_up_lazy(items.line, why)
        fixed(items.length, _C.Escape.COUNT)

    def fixed_item(self, index: int) -> Any:
        self.fix_length()
        return self.traced_item(index)

    def as_tensor(self) -> torch.Tensor | None:
        """Of numbers, or of tensors that have one shape."""
        items = self._read()
        with paused():
            like = torch.stack([_as_tensor(x) for x in items.hints]) if items.hints else None
        value = _operator("aten::stack", tensors=items.value, dim=0)
        return None if like is None else current().recorder.tensor_like(value, like)

    def _fixed(self) -> Any:
        self.fix_length()
        return self._plain(self.traced_item(i) for i in range(len(self.traced_items().hints)))

    def _slice(self, part: slice) -> Items:
        items = self._read()
        step = 1 if part.step is None else fixed(part.step)
        value = _operator("aten::slice.t", l=items.value, start=part.start, end=part.stop, step=step)
        hints = items.hints[value_of(part.start) : value_of(part.stop) : step]
        return with_length(value, hints, line=items.line)

    def _takes(self, other: Any) -> bool:
        if is_skipping() or not isinstance(other, self._plain):
            return False
        others = other.traced_items().hints if isinstance(other, Listed) else other
        return can_be_traced([*self.traced_items().hints[:1], *others])  # type: ignore[misc]

    def __getitem__(self, index: Any) -> Any:
        if is_skipping():
            return self._fixed()[index]
        if type(index) is slice:
            return traced(self._plain, self._slice(index))
        return self.traced_item(index.item() if isinstance(index, torch.Tensor) else index)

    def __iter__(self) -> Steps:
        return Steps(self)

    def __reversed__(self) -> Steps:
        return Steps(self, is_reversed=True)

    def __len__(self) -> int:
        return int(fixed(self.traced_length(), _C.Escape.COUNT))

    def __bool__(self) -> bool:
        return bool(self.traced_length() > 0)

    def __add__(self, other: Any) -> Any:
        if not self._takes(other):
            return self._fixed() + other
        return traced(self._plain, _joined(self.traced_items(), items_of(other)))

    def __radd__(self, other: Any) -> Any:
        if not self._takes(other):
            return other + self._fixed()
        return traced(self._plain, _joined(items_of(other), self._read()))

    def __repr__(self) -> str:
        return f"<a {self._plain.__name__} whose length varies>"


class TracedTuple(Listed, tuple[Any, ...]):  # type: ignore[misc]
    __slots__ = ()
    _plain = tuple


class TracedList(Listed, list[Any]):  # type: ignore[misc]
    __slots__ = ()
    _plain = list

    def _untraced(self) -> list[Any]:
        return make_plain(self, self._fixed())  # type: ignore[no-any-return]

    def append(self, item: Any) -> None:
        self.extend([item])

    def extend(self, items: Iterable[Any]) -> None:
        more = items if isinstance(items, TracedList) else list(items)
        if self._takes(more):
            become(self, _joined(self.traced_items(), items_of(more)))
        else:
            self._untraced().extend(more)

    def __iadd__(self, items: Iterable[Any]) -> "TracedList":  # type: ignore[misc]
        self.extend(items)
        return self

    def insert(self, index: Any, item: Any) -> None:
        if not is_live(index) and index == 0 and self._takes([item]):
            become(self, _joined(items_of([item]), self.traced_items()))
        else:
            self._untraced().insert(index, item)

    def pop(self, index: Any = -1) -> Any:
        if is_live(index) or index not in (0, -1) or is_skipping():
            return self._untraced().pop(index)
        item = self[index]
        become(self, self._slice(slice(None, -1) if index else slice(1, None)))
        return item

    def reverse(self) -> None:
        become(self, self._slice(slice(None, None, -1)))

    def copy(self) -> Any:
        return self._fixed() if is_skipping() else traced(list, self.traced_items())

    def __setitem__(self, index: Any, item: Any) -> None:
        if not isinstance(index, int) or not self._takes([item]):
            self._untraced()[index] = item
            return
        items = self._read()
        hints = list(items.hints)
        hints[value_of(index)] = value_of(item)
        value = _operator("aten::_set_item.t", l=items.value, idx=index, el=_as_tensor(item))
        become(self, Items(value, items.length, hints, line=items.line, on_read=items.on_read))


def _add_other_methods(kind: Any, take: Callable[[Any], Any]) -> None:
    """Each fixes the length, and is then the plain one's."""
    own = {*vars(kind), *vars(Listed), "__new__", "__init__", "__getattribute__", "__hash__"}
    for name in vars(kind._plain).keys() - own - {"__class_getitem__", "__sizeof__"}:
        setattr(kind, name, lambda self, *args, _name=name, **kwargs: getattr(take(self), _name)(*args, **kwargs))


_add_other_methods(TracedTuple, TracedTuple._fixed)
_add_other_methods(TracedList, TracedList._untraced)


def end_lists(lists: dict[int, Any]) -> None:
    """Wherever forward has left them."""
    for target, items in lists.values():
        if type(target) is TracedList:
            make_plain(target, items.hints)
