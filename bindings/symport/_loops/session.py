"""What the loops and the lists of one trace share. Exports take turns, so there is one at most."""

import dis
import sys
from types import CodeType, FrameType
from typing import Any, NoReturn

from .. import _C
from .._capture.flow import operation_at
from .._capture.frames import Owner, callers, owner_of
from .._capture.recording import active_recorder
from .lessons import Lessons, Line, line_at


class Stop(BaseException):
    """Ends the trace. No handler of the model's catches it."""


class Session:
    def __init__(self, recorder: "_C.Recorder", lessons: Lessons) -> None:
        self.recorder, self.lessons = recorder, lessons
        self.rolled = lessons.rolled(recorder.rolls_long_loops())
        self.lists: dict[int, Any] = {}  # the state of each traced list, by its id
        self.stopped: _C.LoopStop | None = None

    def note_stop(self, why: "_C.LoopStop") -> None:
        self.stopped = why if self.stopped is None else self.stopped
        self.recorder.stop_at_loop(why)

    def stop(self, why: "_C.LoopStop") -> NoReturn:
        self.note_stop(why)
        raise Stop

    def fail(self) -> NoReturn:
        """The recorder is not told, and so it takes the trace for one that has raised."""
        self.stopped = _C.LoopStop.LESSON if self.stopped is None else self.stopped
        raise Stop


_current: list[Session] = []


def current() -> Session:
    return _current[0]


def set_current(session: Session | None) -> None:
    _current[:] = [session] if session else []


def lazy_line() -> Line | None:
    """The model's line that is running, if what it makes is to keep its count traced."""
    if not _current or not active_recorder():
        return None
    frames = callers(sys._getframe())
    frame = next((x for x in frames if owner_of(x.f_code) >= Owner.LIBRARY), None)
    line = frame and line_at(frame.f_code, frame.f_lasti)
    return line if line and current().lessons.lazy_lines.get(line) else None


def give_up_lazy(line: Line, why: str = "") -> NoReturn:
    """Its count is then a guard again."""
    lessons = current().lessons
    lessons.lazy_lines[line], lessons.obstacles[line] = False, why
    current().stop(_C.LoopStop.LESSON)


def note_short_cut(frame: FrameType) -> None:
    """Once `tuple(x)` has run a few times, it passes the type's slot by, unless it is watched."""
    code = frame.f_code
    if "tuple" in code.co_names and "CALL" in operation_at(frame):
        steps = dis.get_instructions(code, adaptive=True)
        if any(x.offset == frame.f_lasti and x.opname.endswith("TUPLE_1") for x in steps):
            _watch_for_lists(code)


def _watch_for_lists(code: CodeType) -> None:
    if code not in current().lessons.unpacking:
        current().lessons.unpacking.add(code)
        current().stop(_C.LoopStop.LESSON)


def note_reader(frame: FrameType) -> None:
    """It goes through a list whose length varies. A star or a call needs help with that."""
    code, lessons = frame.f_code, current().lessons
    name = operation_at(frame)
    if name in ("LIST_EXTEND", "CALL_FUNCTION_EX"):
        _watch_for_lists(code)
    note_short_cut(frame)
    caller = next(callers(frame))
    is_news = owner_of(caller.f_code) >= Owner.LIBRARY and caller.f_code not in lessons.consuming
    if "CALL" in name and is_news:
        lessons.consuming[caller.f_code] = caller.f_globals
        current().stop(_C.LoopStop.LESSON)
