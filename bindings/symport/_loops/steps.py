"""Iterators whose place is an attribute, which a loop can carry as a traced number."""

import gc
import itertools
import re
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any, Protocol

import torch

from .. import _C
from .._capture.numbers import Traced, is_live, is_skipping, traced_like, value_of
from .bytecode import is_fetching, is_passing_on, loops_at
from .lessons import Line
from .session import current, give_up_lazy, note_reader, note_short_cut


class Source(Protocol):
    def traced_length(self) -> Any: ...
    def step_item(self, index: Any) -> Any: ...
    def fix_length(self, why: str = "") -> None:
        """For code that goes through the items unseen."""


class Driver(Protocol):
    def goes_on(self, steps: "Steps") -> bool: ...


class Steps:
    def __init__(self, source: Source, is_reversed: bool = False) -> None:
        self.source, self.is_reversed = source, is_reversed
        self.index: Any = 0
        self.driver: Driver | None = None  # the rolled loop whose `for` it ends

    def __iter__(self) -> "Steps":
        return self

    def __next__(self) -> Any:
        count = self.source.traced_length()
        return self._take(count, self._goes_on(count, sys._getframe(1)))

    def next_by_hand(self) -> Any:
        """For `next`, which asks for one item and no more."""
        count = self.source.traced_length()
        return self._take(count, bool(self.index < count))

    def _take(self, count: Any, is_there: bool) -> Any:
        if not is_there:
            raise StopIteration
        index, self.index = self.index, self.index + 1
        # A step that the example does not have gets the sizes of its last.
        last = max(value_of(count) - 1, 0)
        if not is_skipping() and value_of(index) > last:
            index = traced_like(current().recorder.value_for(index), last)
        return self.source.step_item(count - 1 - index if self.is_reversed else index)

    def steps_left(self) -> int:
        return int(value_of(self.source.traced_length()) - value_of(self.index))

    def _goes_on(self, count: Any, caller: FrameType) -> bool:
        if self.driver and not is_skipping():
            return self.driver.goes_on(self)
        if is_live(count) and not is_live(self.index) and not self._is_rolled(caller):
            return self.steps_left() > 0
        return bool(self.index < count)

    def _is_rolled(self, frame: FrameType) -> bool:
        """Whether the `for` that asks is. If it could be, the trace is made again."""
        while frame.f_back and (frame.f_code is Counted.__next__.__code__ or is_passing_on(frame)):
            frame = frame.f_back
        note_reader(frame)
        loops = loops_at(frame.f_code, frame.f_lasti) if is_fetching(frame) else []
        lesson = current().lessons.of(loops[0]) if loops else None
        if lesson and not lesson.is_needed:
            lesson.is_needed = True
            current().stop(_C.LoopStop.LESSON)
        if not lesson or lesson.obstacle:
            self.source.fix_length(lesson.obstacle if lesson else "")
        return lesson is not None and not lesson.obstacle


class Counted:
    """As `enumerate`."""

    def __init__(self, items: Iterator[Any], count: int) -> None:
        self.items, self.count = items, count

    def __iter__(self) -> "Counted":
        return self

    def __next__(self) -> tuple[Any, Any]:
        item = next(self.items)
        count, self.count = self.count, self.count + 1
        return count, item


class Range:
    """A `range` of traced numbers."""

    __class__ = property(lambda _: range)  # type: ignore[assignment,unused-ignore]

    def __init__(self, start: Any, stop: Any, step: Any, line: Line | None = None) -> None:
        self.start, self.stop, self.step, self._line = start, stop, step, line
        is_plain = not is_live(start) and not is_live(step) and (start, step) == (0, 1)
        self._length = torch.sym_max(stop if is_plain else -((start - stop) // step), 0)

    def traced_length(self) -> Any:
        return self._length

    def step_item(self, index: Any) -> Any:
        return self.start + index * self.step

    def fix_length(self, why: str = "") -> None:
        if self._line and is_live(self._length):
            give_up_lazy(self._line, why)

    def __iter__(self) -> Steps:
        if is_live(self._length):
            note_short_cut(sys._getframe(1))  # it would ask for the length before any item
        return Steps(self)

    def __reversed__(self) -> Steps:
        return Steps(self, is_reversed=True)

    def __bool__(self) -> bool:
        return bool(self._length > 0)

    def __getitem__(self, index: Any) -> Any:
        if type(index) is slice and index == slice(None, None, -1):
            last = self.step_item(self._length - 1)
            return Range(last, last - self._length * self.step, -self.step, self._line)
        return self._fixed()[index]

    def __len__(self) -> int:
        return len(self._fixed())

    def __contains__(self, number: Any) -> bool:
        return number in self._fixed()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._fixed(), name)

    def _fixed(self) -> range:
        self.fix_length()
        return range(*map(value_of, (self.start, self.stop, self.step)))


class Rows:
    """Those of a tensor, as views of it."""

    def __init__(self, tensor: torch.Tensor, line: Line | None, as_numbers: bool = False) -> None:
        self._tensor, self._line, self._as_numbers = tensor, line, as_numbers
        self._length = tensor.size(0)

    def traced_length(self) -> Any:
        return self._length

    def step_item(self, index: Any) -> Any:
        row = self._tensor.select(0, index)
        return row.tolist() if self._as_numbers else row

    def fix_length(self, why: str = "") -> None:
        if self._line:
            give_up_lazy(self._line, why)


_RANGE_ITERATOR = type(iter(range(0)))


def _counting(number: int, step: int) -> Iterator[int]:
    while True:
        yield number
        number += step


def carriable(holder: Sequence[Any], index: int, references: int) -> Any:
    """The iterator at that index, with its place in attributes; None if it has no such form.

    One of Python's own is copied, which is right only if it has no more than those references.
    """
    # Whether a variable counts as a reference depends on the Python, so none has it yet.
    is_shared = sys.getrefcount(holder[index]) > references + 1
    iterator = holder[index]
    kind = type(iterator)
    if kind not in (_RANGE_ITERATOR, enumerate, zip, itertools.count):
        has_place = kind in (Steps, Counted) or hasattr(iterator, "gi_frame")
        return iterator if has_place else None
    if is_shared:
        return None
    if kind is itertools.count:
        # Only its text shows its place and leaves it as it is.
        is_plain = not any(isinstance(x, Traced) for x in gc.get_referents(iterator))
        found = is_plain and re.fullmatch(r"count\((-?\d+)(?:, (-?\d+))?\)", repr(iterator))
        return _counting(int(found[1]), int(found[2] or 1)) if found else None
    _, arguments, *state = iterator.__reduce__()
    if kind is _RANGE_ITERATOR:
        rest = arguments[0][(state[0] or 0) if state else 0 :]
        return Steps(Range(rest.start, rest.stop, rest.step))
    if kind is enumerate:
        items = carriable(arguments, 0, 2)
        return items and Counted(items, arguments[1])
    parts = [carriable(arguments, i, 1) for i in range(len(arguments))]
    return zip(*parts, strict=any(state)) if all(parts) else None


def gives_tensors(iterator: Any) -> bool:
    """Whether it goes through a tuple of them, as `unbind` and `split` give."""
    if type(iterator) in (enumerate, zip, reversed, type(iter(()))):
        return any(map(gives_tensors, iterator.__reduce__()[1]))
    return type(iterator) is tuple and any(isinstance(x, torch.Tensor) for x in iterator[:1])


def steps_in(iterator: Any) -> list[Steps]:
    """Those at whose end the iterator ends."""
    if type(iterator) is Counted:
        return steps_in(iterator.items)
    if type(iterator) is zip:
        return [x for part in iterator.__reduce__()[1] for x in steps_in(part)]
    return [iterator] if type(iterator) is Steps else []
