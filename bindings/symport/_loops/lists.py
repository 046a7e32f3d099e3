"""Lists and tuples whose length is a traced number: those that loops fill, and pieces of a tensor.

The items that such a list really holds are copies that no value stands for. An operator that gets
all of them gets the list, and to use one in any other way is an error.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from .. import _C
from .._capture.numbers import deferred, fixed, is_live, is_skipping, value_of
from .._capture.recording import paused
from .items import (
    Items,
    can_be_traced,
    concatenated,
    item_at,
    operator,
    parts_of,
    plain_items,
    sliced,
    with_item,
    with_parts,
)
from .session import current, give_up_lazy, lazy_line
from .steps import Steps


def items_of(items: Sequence[Any], width: int = 0) -> Items:
    return items.traced_items() if isinstance(items, Listed) else plain_items(items, width)


def hints_of(items: Sequence[Any]) -> Sequence[Any]:
    return items.traced_items().hints if isinstance(items, Listed) else items


def joined(front: Sequence[Any], back: Sequence[Any]) -> Items | None:
    """None unless their items are of one kind."""
    first, second = (hints_of(x)[: 1 if isinstance(x, Listed) else None] for x in (front, back))
    if is_skipping() or not can_be_traced([*first, *second]):
        return None
    return concatenated(items_of(front), items_of(back))


def repeated(items: Sequence[Any], count: Any) -> Any:
    """`items * count`, or NotImplemented."""
    if not items or not is_live(count) or not all(isinstance(x, torch.Tensor) for x in items):
        return NotImplemented
    if not (line := lazy_line()):
        return items * fixed(count, _C.Escape.COUNT)
    column = operator("aten::mul.left_t", l=plain_items(items).columns[0], n=count)
    hints, length = list(items) * value_of(count), torch.sym_max(count, 0) * len(items)
    pick = (lambda _: items[0]) if len(items) == 1 else None
    return traced(type(items), Items((column,), length, hints, pick=pick, line=line))


def _copies(items: Items, take: Callable[[int], Any]) -> list[Any]:
    def copy(index: int, place: int, part: Any) -> Any:
        if isinstance(part, torch.Tensor):
            return part.detach()
        return deferred(part, lambda: parts_of(take(index))[place])

    with paused():
        rows = [
            [copy(i, *each) for each in enumerate(parts_of(x))] for i, x in enumerate(items.hints)
        ]
    for place, column in enumerate(items.columns if rows else ()):
        if isinstance(rows[0][place], torch.Tensor):
            current().recorder.name_list([row[place] for row in rows], column)
    return [with_parts(x, iter(row)) for x, row in zip(items.hints, rows, strict=True)]


def traced(kind: type, items: Items) -> Any:
    """A new list or tuple."""
    if issubclass(kind, list):
        return become([], items)
    made: TracedTuple = TracedTuple(_copies(items, lambda i: made.fixed_item(i)))
    current().lists[id(made)] = made, items
    return made


def become(target: Any, items: Items) -> Any:
    """Whatever refers to the list then has the traced one."""
    current().lists[id(target)] = target, items
    _C.set_list_type(target, TracedList)
    list.__setitem__(target, slice(None), _copies(items, target.fixed_item))
    return target


def make_plain(target: list[Any], items: Iterable[Any]) -> list[Any]:
    _C.set_list_type(target, list)
    target[:] = items
    return target


def end_lists(lists: dict[int, Any]) -> None:
    """Wherever forward has left them."""
    for target, items in lists.values():
        if type(target) is TracedList:
            make_plain(target, items.hints)
    lists.clear()


class Listed:
    """What lists and tuples share. The state is kept apart, as a list has no room for it."""

    __slots__ = ()
    plain: Any

    def traced_items(self) -> Items:
        items: Items = current().lists[id(self)][1]
        # A comprehension appends without a call.
        if added := self.plain.__getitem__(self, slice(len(items.hints), None)):
            if not can_be_traced([*items.hints[:1], *added]):
                raise TypeError(f"a {type(added[0]).__name__} cannot join the items of a loop")
            become(self, items := concatenated(items, plain_items(added)))
        return items

    def read(self, index: int | None = None) -> Items:
        """For more than to append."""
        items = self.traced_items()
        if items.on_read and not is_skipping():
            items.on_read(index)
        return items

    def traced_length(self) -> Any:
        return self.read().length

    def traced_item(self, index: Any) -> Any:
        items = self.traced_items()
        if is_skipping():
            return items.hints[value_of(index)]
        is_from_end = not is_live(index) and index < 0
        if is_from_end and -index <= len(items.last):
            return items.last[index]
        self.read(index + len(items.last) if is_from_end else None)
        if not items.pick:
            return item_at(items, index)
        items.hints[value_of(index)]  # it raises as a list does
        return items.pick(index % items.length if is_live(index) or is_from_end else index)

    def step_item(self, index: Any) -> Any:
        pick = None if is_skipping() else self.traced_items().pick
        return pick(index) if pick else self.traced_item(index)

    def fix_length(self, why: str = "") -> None:
        items = self.read()
        if items.line and not is_skipping():
            give_up_lazy(items.line, why)
        fixed(items.length, _C.Escape.COUNT)

    def fixed_item(self, index: int) -> Any:
        self.fix_length()
        return self.traced_item(index)

    def fixed_copy(self) -> Any:
        self.fix_length()
        return self.plain([self.traced_item(i) for i in range(len(self.traced_items().hints))])

    def _part(self, start: Any, stop: Any, step: Any = None) -> Items:
        return sliced(self.read(), start, stop, 1 if step is None else fixed(step))

    def __getitem__(self, index: Any) -> Any:
        if is_skipping():
            return self.fixed_copy()[index]
        if type(index) is slice:
            return traced(
                self.plain, self._part(*map(_as_index, (index.start, index.stop, index.step)))
            )
        return self.traced_item(_as_index(index))

    def __iter__(self) -> Steps:
        return Steps(self)

    def __reversed__(self) -> Steps:
        return Steps(self, is_reversed=True)

    def __len__(self) -> int:
        return int(fixed(self.traced_length(), _C.Escape.COUNT))

    def __bool__(self) -> bool:
        return bool(self.traced_length() > 0)

    def __add__(self: Any, other: Any) -> Any:
        whole = joined(self, other) if isinstance(other, self.plain) else None
        return traced(self.plain, whole) if whole else self.fixed_copy() + other

    def __radd__(self: Any, other: Any) -> Any:
        whole = joined(other, self) if isinstance(other, self.plain) else None
        return traced(self.plain, whole) if whole else other + self.fixed_copy()

    def __repr__(self) -> str:
        return f"<a {self.plain.__name__} whose length varies>"


def _as_index(index: Any) -> Any:
    return index.item() if isinstance(index, torch.Tensor) else index


class TracedTuple(Listed, tuple[Any, ...]):
    __slots__ = ()
    plain = tuple


class TracedList(Listed, list[Any]):
    __slots__ = ()
    plain = list

    def made_plain(self) -> list[Any]:
        return make_plain(self, self.fixed_copy())

    def append(self, item: Any) -> None:
        self.extend([item])

    def extend(self, items: Iterable[Any]) -> None:
        more: Any = items if isinstance(items, Listed) else [*items]
        if whole := joined(self, more):
            become(self, whole)
        else:
            self.made_plain().extend(more)

    def __iadd__(self, items: Iterable[Any]) -> "TracedList":  # type: ignore[misc]
        self.extend(items)
        return self

    def insert(self, index: Any, item: Any) -> None:
        if whole := joined([item], self) if not is_live(index) and index == 0 else None:
            become(self, whole)
        else:
            self.made_plain().insert(index, item)

    def pop(self, index: Any = -1) -> Any:
        if is_live(index) or index not in (0, -1) or is_skipping():
            return self.made_plain().pop(index)
        item = self[index]
        become(self, self._part(None, -1) if index else self._part(1, None))
        return item

    def reverse(self) -> None:
        become(self, self._part(None, None, -1))

    def copy(self) -> Any:
        return self.fixed_copy() if is_skipping() else traced(list, self.traced_items())

    def __setitem__(self, index: Any, item: Any) -> None:
        index = _as_index(index)
        fits = can_be_traced([item, *self.traced_items().hints[:1]])
        if isinstance(index, int) and fits and not is_skipping():
            become(self, with_item(self.read(), index, item))
        else:
            self.made_plain()[index] = item


def _as_plain(take: Callable[[Any], Any], name: str) -> Any:
    return lambda self, *args, **kwargs: getattr(take(self), name)(*args, **kwargs)


def _add_other_methods(kind: Any, take: Callable[[Any], Any]) -> None:
    """Each fixes the length, and is then the plain one's."""
    own = {*vars(kind), *vars(Listed), "__new__", "__init__", "__getattribute__", "__hash__"}
    for name in vars(kind.plain).keys() - own - {"__class_getitem__", "__sizeof__"}:
        setattr(kind, name, _as_plain(take, name))


_add_other_methods(TracedTuple, TracedTuple.fixed_copy)
_add_other_methods(TracedList, TracedList.made_plain)
