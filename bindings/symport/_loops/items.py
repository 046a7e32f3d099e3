"""The contents of a list whose length is a traced number, and the operators on them.

Its items are tensors, numbers, or tuples of those that are built alike. To the graph it is one list
of tensors for each place in such a tuple: a column.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

from .. import _C
from .._capture.numbers import is_live, traced_like, value_of
from .._capture.recording import paused
from .lessons import Line
from .session import current

_NUMBER_TYPES = {int: torch.int64, float: torch.float64}


@dataclasses.dataclass(frozen=True)
class Items:
    columns: tuple["_C.TracedValue", ...]  # there may be none if it is empty
    length: Any
    hints: Sequence[Any]  # what they are in this run
    last: tuple[Any, ...] = ()  # the last few, as they were appended
    pick: Callable[[Any], Any] | None = None  # gives a piece as a view of its tensor
    line: Line | None = None  # that made it, unless a loop did
    sample: Any = None  # stands for an item that this run does not have, where a loop may add one
    # In the step that repeats: told before the list is read, with a negative index if that is all.
    on_read: Callable[[int | None], None] | None = None


def _is_tuple(item: Any) -> bool:
    return type(item) is tuple or (isinstance(item, tuple) and hasattr(item, "_fields"))


def parts_of(item: Any) -> list[Any]:
    return [x for part in item for x in parts_of(part)] if _is_tuple(item) else [item]


def with_parts(item: Any, parts: Iterator[Any]) -> Any:
    if not _is_tuple(item):
        return next(parts)
    return tuple.__new__(type(item), [with_parts(x, parts) for x in item])


def mapped(item: Any, change: Callable[[Any], Any]) -> Any:
    return with_parts(item, map(change, parts_of(item)))


def _kind_of(part: Any) -> Any:
    return torch.Tensor if isinstance(part, torch.Tensor) else type(value_of(part))


def can_be_traced(items: Iterable[Any]) -> bool:
    kinds = {(type(x) if _is_tuple(x) else None, mapped(x, _kind_of)) for x in items}
    parts = [part for _, kind in kinds for part in parts_of(kind) or [None]]
    return len(kinds) <= 1 and all(part in (torch.Tensor, int, float) for part in parts)


def operator(name: str, /, **operands: Any) -> "_C.TracedValue":
    recorder = current().recorder
    op, _, overload = name.partition(".")
    values = [
        (key, x if isinstance(x, _C.TracedValue) else recorder.value_for(x))
        for key, x in operands.items()
    ]
    return recorder.add_list_operator(op, overload, values)


def _as_tensor(part: Any) -> Any:
    dtype = _NUMBER_TYPES.get(_kind_of(part))
    return torch.scalar_tensor(part, dtype=dtype) if dtype else part


def plain_items(items: Sequence[Any], width: int = 0) -> Items:
    """`width` is the number of columns if there is no item."""
    rows = [[_as_tensor(part) for part in parts_of(item)] for item in items]
    columns = tuple(
        operator("prim::ListConstruct", **{str(i): row[place] for i, row in enumerate(rows)})
        for place in range(len(rows[0]) if rows else width)
    )
    return Items(columns, len(items), [mapped(x, value_of) for x in items], tuple(items))


def concatenated(front: Items, back: Items) -> Items:
    if not front.columns or not back.columns:
        return front if front.columns else back
    pairs = zip(front.columns, back.columns, strict=True)
    is_whole = not is_live(back.length) and len(back.last) == back.length
    return Items(
        tuple(operator("aten::add.t", a=a, b=b) for a, b in pairs),
        front.length + back.length,
        [*front.hints, *back.hints],
        (front.last if is_whole else ()) + back.last,
        line=front.line or back.line,
        sample=back.sample if front.sample is None else front.sample,
        on_read=front.on_read,
    )


def counted(columns: Sequence["_C.TracedValue"], hints: Sequence[Any], **others: Any) -> Items:
    length = traced_like(operator("aten::len", a=columns[0]), len(hints))
    return Items(tuple(columns), length, hints, **others)


def sliced(items: Items, start: Any, stop: Any, step: int) -> Items:
    columns = [
        operator("aten::slice.t", l=x, start=start, end=stop, step=step) for x in items.columns
    ]
    return counted(columns, items.hints[value_of(start) : value_of(stop) : step], line=items.line)


def note_type(items: Items) -> None:
    """Of an empty list, from its sample."""
    for column, part in zip(items.columns, parts_of(items.sample), strict=True):
        with paused():
            like = _as_tensor(part)
        current().recorder.tensor_like(column, like)


def item_at(items: Items, index: Any) -> Any:
    is_there = -len(items.hints) <= value_of(index) < len(items.hints)
    hint = items.hints[value_of(index)] if is_there or items.sample is None else items.sample

    def part(column: "_C.TracedValue", like: Any) -> Any:
        with paused():
            tensor = _as_tensor(like)
        value = operator("aten::__getitem__.t", list=column, idx=index)
        found = current().recorder.tensor_like(value, tensor)
        return found if tensor is like else found.item()

    return with_parts(hint, map(part, items.columns, parts_of(hint)))


def with_item(items: Items, index: Any, item: Any) -> Items:
    hints = list(items.hints)
    hints[value_of(index)] = mapped(item, value_of)
    columns = tuple(
        operator("aten::_set_item.t", l=column, idx=index, el=_as_tensor(part))
        for column, part in zip(items.columns, parts_of(item), strict=True)
    )
    return Items(columns, items.length, hints, line=items.line, on_read=items.on_read)


def stacked(items: Items) -> torch.Tensor | None:
    """None unless this run shows the type: there are items, and they are no tuples."""
    if not items.hints or _is_tuple(items.hints[0]):
        return None
    # `torch.tensor` takes a list of no numbers, and `stack` would not.
    spare = [] if isinstance(items.hints[0], torch.Tensor) else [type(value_of(items.hints[0]))()]
    items = concatenated(plain_items(spare), items)
    with paused():
        like = torch.stack([_as_tensor(x) for x in items.hints])
    whole = operator("aten::stack", tensors=items.columns[0], dim=0)
    return current().recorder.tensor_like(whole, like)[len(spare) :]


def transposed(items: Items) -> list[Items]:
    """As `zip(*items)`; nothing unless this run shows that they are tuples."""
    found, columns = [], iter(items.columns)
    for place, part in enumerate(
        items.hints[0] if items.hints and _is_tuple(items.hints[0]) else ()
    ):
        own = tuple(next(columns) for _ in parts_of(part))
        found.append(Items(own, items.length, [x[place] for x in items.hints], line=items.line))
    return found
