"""What one step of a loop hands to the next, and the proof that it is all."""

import functools
import types
from collections.abc import Iterator
from typing import Any

import torch

from .. import _C
from .._capture.numbers import traced_like, value_of
from .._capture.recording import paused
from .heap import Place, described, heap_of, hole_for
from .items import Items, can_be_traced, mapped, note_type, parts_of
from .lessons import MOST_PEELED, Growing, Lesson
from .lists import Listed, become, hints_of, items_of, make_plain, traced
from .session import current

_MOST_LAST_ITEMS = 8
_Heap = dict[str, Place]


def _is_list(value: Any) -> bool:
    return isinstance(value, Listed) or (type(value) in (list, tuple) and can_be_traced(value))


def _sample(part: Any) -> Any:
    with paused():
        return part.detach().clone() if isinstance(part, torch.Tensor) else value_of(part)


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _stand_in(value: "_C.TracedValue", hint: Any) -> Any:
    if isinstance(hint, torch.Tensor):
        return current().recorder.tensor_like(value, hint)
    return traced_like(value, value_of(hint))


def _hints_of(value: Any) -> Any:
    is_list = isinstance(value, list | tuple)
    return [mapped(x, value_of) for x in hints_of(value)] if is_list else value_of(value)


class State:
    """That of one run of a loop, from the head of the step that repeats."""

    def __init__(self, frame: types.FrameType, lesson: Lesson) -> None:
        self._frame, self._lesson = frame, lesson
        self._first = self._look()
        self._is_over = False
        self._holes = {
            path: hole
            for path in sorted(lesson.carried | lesson.lists.keys())
            if path in self._first and (hole := self._hole_at(self._first[path]))
        }
        self._initial = {path: self._first[path].value for path in self._holes}
        self._initial_hints = {path: _hints_of(x) for path, x in self._initial.items()}
        tensors = {
            path: place.value
            for path, place in self._first.items()
            if isinstance(place.value, torch.Tensor) and path not in self._holes
        }
        self._versions = {path: _version(tensor) for path, tensor in tensors.items()}
        self.written = [tensors[path] for path in sorted(lesson.written) if path in tensors]
        with paused():
            self._unwritten = [tensor.clone() for tensor in self.written]

    def _look(self) -> _Heap:
        return heap_of(self._frame, self._lesson.lists)

    def _hole_at(self, place: Place) -> str | None:
        if place.path not in self._lesson.lists:
            return hole_for(place.value)
        kind = list if isinstance(place.value, list) else tuple
        return f"a {kind.__name__}" if _is_list(place.value) else None

    def _is_list_at(self, path: str) -> bool:
        return path in self._lesson.lists

    def parts(self, heap: _Heap | None = None) -> tuple[list[str], list["_C.TracedValue"]]:
        """The names and the values of what is carried."""
        found: dict[str, Any] = {}
        for path in self._holes:
            value = (heap or self._first)[path].value
            if not self._is_list_at(path):
                found[path] = value
                continue
            items = items_of(value, self._width(path))
            if heap and len(items.last) < self._last_count(path):
                growing = self._lesson.lists[path]
                self._lesson.lists[path] = growing._replace(last_count=0, loses_last=True)
                current().stop(_C.LoopStop.LESSON)
            last = [x for i in range(-self._last_count(path), 0) for x in parts_of(value[i])]
            parts = enumerate((*items.columns, items.length, *last))
            found |= {f"{path} {i}": part for i, part in parts}
        for path, x in found.items():
            if isinstance(x, torch.Tensor) and x.requires_grad and torch.is_grad_enabled():
                self._give_up(f"a gradient may be taken through `{path}`")
        recorder = current().recorder
        return list(found), [
            x
            if isinstance(x, _C.TracedValue)
            else recorder.value_for(int(x) if type(x) is bool else x)
            for x in found.values()
        ]

    def _width(self, path: str) -> int:
        return len(parts_of(self._lesson.lists[path].sample))

    def _last_count(self, path: str) -> int:
        return min(self._lesson.lists[path].last_count, len(self._initial_hints[path]))

    def enter(self, inputs: list["_C.TracedValue"]) -> None:
        """The body's inputs take the places of what is carried."""
        self._slots = {x.path: (x, x.value) for x in (self._first[k].slot() for k in self._holes)}
        self._lists = {
            path: x.traced_items() if isinstance(x, Listed) else list(x)
            for path, x in self._initial.items()
            if isinstance(x, list)
        }
        self._fill(self._first, self._initial_hints, iter(inputs), is_body=True)

    def _fill(
        self, heap: _Heap, hints: dict[str, Any], values: Iterator[Any], is_body: bool = False
    ) -> None:
        for path in self._holes:
            place, hint = heap[path], hints[path]
            if not self._is_list_at(path):
                place.put(_stand_in(next(values), hint))
                continue
            items = Items(
                tuple([next(values) for _ in range(self._width(path))]),
                traced_like(next(values), len(hint)),
                hint,
                tuple(
                    [
                        mapped(x, lambda part: _stand_in(next(values), part))
                        for x in hint[len(hint) - self._last_count(path) :]
                    ]
                ),
                sample=self._lesson.lists[path].sample,
                on_read=functools.partial(self._note_read, path) if is_body else None,
            )
            if is_body and not hint:
                note_type(items)
            is_list = isinstance(place.value, list)
            place.put(become(place.value, items) if is_list else traced(tuple, items))

    def _note_read(self, path: str, index: int | None) -> None:
        """Of an item that an earlier step has added, or of them all."""
        if self._is_over:
            return
        lesson, growing = self._lesson, self._lesson.lists[path]
        needed = self._last_count(path) - index if index else 1
        is_short = len(self._initial_hints[path]) < needed
        if is_short and not lesson.reads_empty_list and lesson.peeled < MOST_PEELED:
            # A list that only the first step fills is then no growing one.
            lesson.reads_empty_list = True
            lesson.peel("")
        elif index and not is_short and needed <= _MOST_LAST_ITEMS and not growing.loses_last:
            lesson.lists[path] = growing._replace(last_count=needed)
        else:
            return
        current().stop(_C.LoopStop.LESSON)

    def after_step(self) -> _Heap:
        """The heap now. If it is not as at the first head, the trace is made again."""
        heap = self._look()
        lesson = self._lesson
        known = set(lesson.carried), set(lesson.lists), set(lesson.written)
        settled: set[str] = set()
        for path in self._first | heap:
            old, new = self._first.get(path), heap.get(path)
            parent = (old or new).parent  # type: ignore[union-attr]
            if parent and parent.path in settled:
                settled.add(path)
            elif self._differs(path, old, new):
                settled.add(path)
                self._learn(path, old, new)
            elif new and path in self._versions and _version(new.value) != self._versions[path]:
                lesson.written.add(path)
        if known != (lesson.carried, set(lesson.lists), lesson.written):
            current().stop(_C.LoopStop.LESSON)
        self._expect_own_holders(heap)
        return heap

    def _differs(self, path: str, old: Place | None, new: Place | None) -> bool:
        if path in self._holes:
            return new is None or self._hole_at(new) != self._holes[path]
        return old is None or new is None or old.form != new.form

    def _learn(self, path: str, old: Place | None, new: Place | None) -> None:
        lesson = self._lesson
        if old and new and new.slot().setter and path not in self._holes:
            hole = hole_for(old.value)
            # A flag most often tells the first step from the others.
            if hole and hole == hole_for(new.value) and (hole != "a bool" or lesson.peeled):
                return lesson.carried.add(path)
            are_alike = isinstance(old.value, list) == isinstance(new.value, list)
            are_own = "the same as" not in (_tag(old), _tag(new))
            if are_alike and are_own and _is_list(new.value) and _was_list(old, self._first):
                lesson.lists[path] = Growing(self._sample_at(path, old.value, new.value))
                return None
        before = self._holes.get(path) or _was(old)
        after = described(new)
        lesson.peel(
            f"`{path}` is {before} before a step, and {after} after it"
            if before != after
            else f"`{path}` changes in each step, and it is {after}"
        )
        current().stop(_C.LoopStop.LESSON)

    def _sample_at(self, path: str, *lists: Any) -> Any:
        first = self._first.get(f"{path}[0]")
        known = [x.traced_items().sample for x in lists if isinstance(x, Listed)]
        samples = [*hints_of(lists[1]), *hints_of(lists[0]), first and first.value, *known, 0.0]
        return mapped(next(x for x in samples if x is not None), _sample)

    def _expect_own_holders(self, heap: _Heap) -> None:
        """To fill a place in an object that was elsewhere would change that other place too."""
        paths = None
        for path in self._holes:
            old, new = self._first[path].slot(), heap[path].slot()
            if new.holder is not old.holder and new.parent:
                paths = paths or {id(x.value): x.path for x in self._first.values()}
                if other := paths.get(id(new.parent.value)):
                    self._give_up(f"`{new.parent.path}` becomes the object that `{other}` was")

    def _give_up(self, why: str) -> None:
        self._lesson.give_up(why)
        current().stop(_C.LoopStop.LESSON)

    def leave(self, heap: _Heap, is_undone: bool) -> None:
        """Gets ready for steps that are not recorded. With `is_undone` the first was none."""
        self._is_over = True
        # Others may still hold the objects that the step has replaced.
        for path, (place, original) in self._slots.items():
            if heap[path].holder is not place.holder and _holds(place):
                place.put(original)
        for path, items in self._lists.items():
            if heap[path].value is not self._initial[path]:
                restore = become if isinstance(items, Items) else make_plain
                restore(self._initial[path], items)  # type: ignore[arg-type,operator,unused-ignore]
        for path in self._holes:
            place = heap[path]
            hint = self._initial_hints[path] if is_undone else _hints_of(place.value)
            if isinstance(place.value, list):
                make_plain(place.value, hint)
            else:
                place.put(tuple(hint) if self._is_list_at(path) else hint)
        with paused():
            for tensor, contents in zip(self.written, self._unwritten, strict=True):
                if is_undone:
                    current().recorder.restore_contents(tensor, contents)

    def carried(self) -> list[Place]:
        """Between two steps that are not recorded."""
        heap = self._look()
        return [heap[path] for path in self._holes if path in heap]

    def finish(self, heap: _Heap, results: list["_C.TracedValue"]) -> None:
        """The Loop's results take the places of what is carried."""
        self._fill(heap, {path: _hints_of(heap[path].value) for path in self._holes}, iter(results))


def _tag(place: Place) -> Any:
    return place.form[0] if isinstance(place.form, tuple) else None


def _was_list(place: Place, heap: _Heap) -> bool:
    """By the heap, since the list itself has changed."""
    if _tag(place) not in (list, tuple):
        return bool(_tag(place) == "traced list")
    paths = (f"{place.path}[{i}]" for i in range(place.form[1]))
    return can_be_traced(heap[path].value for path in paths if path in heap)


def _was(place: Place | None) -> str:
    if place and _tag(place) in (list, tuple) and type(place.form[1]) is int:
        return f"a {_tag(place).__name__} of {place.form[1]}"
    return described(place)


def _holds(place: Place) -> bool:
    """Whether the step has left there what it was given."""
    holder, key = place.holder, place.key
    now = holder[key] if isinstance(holder, dict | list) else getattr(holder, str(key), None)
    return now is place.value
