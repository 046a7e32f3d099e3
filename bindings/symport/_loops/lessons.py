"""What one export has learned of the model's loops. Each trace starts from that."""

import dataclasses
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from .. import _C
from .._capture.frames import Owner, owner_of
from .bytecode import Loop, loops_at

# A loop of fixed count is rolled from this many steps on, as in exporter/torch/record_loops.cpp.
LONG_LOOP = 65
MOST_PEELED = 4
GOES_THROUGH = "it goes through"
# For a guard that may only be one of the first steps'.
_MOST_PEELED_FOR_GUARDS = 2

# The code and the offset of each frame, from the innermost on.
Calls = Sequence[tuple[CodeType, int]]
Line = tuple[CodeType, int | None]


class Growing(NamedTuple):
    """A list or a tuple whose length changes."""

    sample: Any  # an item
    last_count: int = 0  # how many of its last items the next step reads
    loses_last: bool = False  # a step does not leave those at hand, as when it pops


@dataclasses.dataclass
class Lesson:
    """Variables go by their paths from the loop's frame, such as `cache.layers[0].keys`."""

    is_needed: bool = False  # its count varies
    is_long: bool | None = None  # False once it has proved better written out
    obstacle: str = ""
    reads_empty_list: bool = False  # and has had a step taken off for that
    is_left_by_errors: bool = False  # which the model catches
    peeled: int = 0  # how many steps come before the one that repeats
    carried: set[str] = dataclasses.field(default_factory=set)
    lists: dict[str, Growing] = dataclasses.field(default_factory=dict)
    written: set[str] = dataclasses.field(default_factory=set)
    # For an example that leaves too soon: the answers at tests that keep it in the loop, and None
    # for a test at which that has been tried in vain.
    staying: dict[int, bool | None] = dataclasses.field(default_factory=dict)
    # Those that have led the last step out, if the data decides that.
    leaving: dict[int, bool] = dataclasses.field(default_factory=dict)

    def peel(self, why: str) -> None:
        """What differed only in the first steps is learned again."""
        self.peeled += 1
        self.carried, self.lists, self.written = set(), {}, set()
        if self.peeled > MOST_PEELED or (not self.is_needed and self.peeled > 1):
            self.give_up(why)

    def give_up(self, why: str) -> None:
        self.peeled, self.carried, self.lists, self.written = 0, set(), {}, set()
        self.is_long = False
        self.obstacle = why if self.is_needed else ""


def line_at(code: CodeType, offset: int) -> Line:
    return code, next(line for start, end, line in code.co_lines() if start <= offset < end)


class Lessons:
    def __init__(self) -> None:
        self.loops: dict[Loop, Lesson] = {}
        # Whether ranges, pieces and repeated lists that a line makes keep their counts traced.
        self.lazy_lines: dict[Line, bool] = {}
        self.obstacles: dict[Line, str] = {}  # of the loops over what those lines make
        # For some inputs, how many steps each Loop of a trace has after its first.
        self.further_steps: dict[Any, dict[tuple[Loop, int], int | None]] = {}
        # The same, as found since the last trace that was not made again.
        self.fresh_steps: dict[tuple[Loop, int], int | None] = {}
        self.stepped_back: set[tuple[Loop, int]] = set()  # the same: these end one step sooner
        self.needs_all_steps = False  # the same: the model raises after a loop that was cut short
        # These put a star or `tuple` before a list whose length varies.
        self.unpacking: set[CodeType] = set()
        # These hand such a list to a built-in function. Each has its module's globals.
        self.consuming: dict[CodeType, dict[str, Any]] = {}
        self.most_steps = 0

    def of(self, loop: Loop) -> Lesson:
        return self.loops.setdefault(loop, Lesson())

    def rolled(self, with_long: bool) -> set[Loop]:
        return {
            loop
            for loop, lesson in self.loops.items()
            if not lesson.obstacle and (lesson.is_needed or (with_long and lesson.is_long))
        }

    def learn(self, calls: Calls, sign: "_C.LoopSign") -> bool:
        """Whether that is news."""
        if sign == _C.LoopSign.COUNTED:
            line = _models_line(calls)
            return line is not None and self.make_lazy(line)
        if sign == _C.LoopSign.LEFT:
            lesson = self._left_at(calls)
            return lesson is not None and not lesson.obstacle and _need(lesson)
        if sign == _C.LoopSign.UNTRACED:
            loop = _own_while(calls)
            return loop is not None and not self.of(loop).obstacle and _need(self.of(loop))
        if sign == _C.LoopSign.LONG:
            return self._learn_long(calls)
        rolled = self.rolled(with_long=True)
        loop = next((loop for loop in _around(calls) if loop in rolled), None)
        if loop is None:
            return False
        lesson = self.loops[loop]
        if not lesson.is_needed and (sign == _C.LoopSign.IRREGULAR or not loop.has_exit):
            lesson.give_up("")
            return True
        if sign == _C.LoopSign.IRREGULAR and lesson.peeled < _MOST_PEELED_FOR_GUARDS:
            lesson.peel("")
            return True
        return False

    def is_rolled_at(self, calls: Calls) -> bool:
        """Whether the loop that a branch here could leave is."""
        lesson = self._left_at(calls)
        return lesson is not None and lesson.is_needed and not lesson.obstacle

    def obstacle_at(self, calls: Calls) -> str:
        line = _models_line(calls)
        lesson = self._left_at(calls)
        return (line and self.obstacles.get(line)) or (lesson.obstacle if lesson else "")

    def make_lazy(self, line: Line) -> bool:
        """Whether that is news."""
        if line in self.lazy_lines:
            return False
        self.lazy_lines[line] = True
        # What that line makes may be what they go through.
        for lesson in self.loops.values():
            lesson.obstacle = "" if lesson.obstacle.startswith(GOES_THROUGH) else lesson.obstacle
        return True

    def _left_at(self, calls: Calls) -> Lesson | None:
        found = None
        for loop in _around(calls):
            if loop.has_exit:
                found = self.of(loop)
                if not found.obstacle or not loop.is_for:
                    break
        return found

    def _learn_long(self, calls: Calls) -> bool:
        is_news = False
        for depth, loop in enumerate(_around(calls)):
            lesson = self.of(loop)
            if loop.is_for and lesson.is_long is None:
                lesson.is_long = is_news = True
            elif not loop.is_for and depth == 0:
                is_news = _need(lesson)
        return is_news


def _need(lesson: Lesson) -> bool:
    was_needed, lesson.is_needed = lesson.is_needed, True
    return not was_needed


def _around(calls: Calls) -> Iterator[Loop]:
    for code, offset in calls:
        if owner_of(code) >= Owner.LIBRARY:
            yield from loops_at(code, offset)


def _own_while(calls: Calls) -> Loop | None:
    """The innermost loop of the model's running function, if that is a `while`."""
    call = next((call for call in calls if owner_of(call[0]) >= Owner.LIBRARY), None)
    loops = loops_at(*call) if call else []
    return loops[0] if loops and not loops[0].is_for else None


def _models_line(calls: Calls) -> Line | None:
    return next((line_at(*call) for call in calls if owner_of(call[0]) >= Owner.LIBRARY), None)
