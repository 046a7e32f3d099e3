"""Calls a function before each instruction of some code objects, on this thread."""

import enum
import sys
import threading
from collections.abc import Callable, Collection
from types import CodeType, FrameType
from typing import Any

from .. import _C
from .._errors import ExportError
from .._scopes import defer


class Event(enum.Enum):
    STEP = enum.auto()  # an instruction comes next
    ERROR = enum.auto()  # one has raised
    END = enum.auto()  # the frame returns, yields, or is left by an error


Follower = Callable[[Event], None]
# Is told of a frame that starts or resumes. What it gives follows that frame until its END.
Starter = Callable[[FrameType], Follower | None]


def watch(codes: Collection[CodeType], start: Starter) -> None:
    """Until the scope ends, or a follower raises."""
    if codes:
        _watch(codes, start)


if sys.version_info < (3, 12):

    def _watch(codes: Collection[CodeType], start: Starter) -> None:
        events = {"opcode": Event.STEP, "exception": Event.ERROR, "return": Event.END}

        def on_call(frame: FrameType, *_: Any) -> Any:
            def on_event(frame: FrameType, event: str, argument: Any) -> Any:
                if follow and (event != "exception" or argument[0] is not StopIteration):
                    follow(events[event])
                    _C.keep_slots(frame)
                # In a cycle with its follower, a frame would keep its traced numbers alive.
                if event == "return":
                    frame.f_trace = None
                return frame.f_trace

            if frame.f_code not in codes or not (follow := start(frame)):
                return None
            frame.f_trace_lines, frame.f_trace_opcodes = False, True
            return on_event

        defer(sys.settrace, sys.gettrace())
        sys.settrace(on_call)

else:
    # From here on, Python builds trace functions on this, and differently in each version.
    _monitoring, _events = sys.monitoring, sys.monitoring.events
    _TOOLS = (4, 3, 5, 2, 1, 0)  # the first two are meant for no one

    # These are asked for in the watched code alone.
    _LOCAL = _events.INSTRUCTION | _events.PY_RETURN | _events.PY_YIELD

    class _Monitor:
        def __init__(self, tool: int, codes: Collection[CodeType], start: Starter) -> None:
            self._tool, self._codes, self._start = tool, codes, start
            self._names = {code.co_name for code in codes}  # to hash code is slow
            self._thread: int | None = threading.get_ident()
            self._followers: dict[FrameType, Follower] = {}
            # Code that is compiled again is equal to the first, and has events of its own.
            self._met: dict[int, CodeType] = {}
            self._callbacks: dict[int, Callable[..., None]] = {
                **dict.fromkeys(
                    (_events.PY_START, _events.PY_RESUME, _events.PY_THROW), self._on_start
                ),
                _events.INSTRUCTION: self._on_step,
                _events.RAISE: self._on_error,
                **dict.fromkeys(
                    (_events.PY_RETURN, _events.PY_YIELD, _events.PY_UNWIND), self._on_end
                ),
            }

        def begin(self) -> None:
            _monitoring.use_tool_id(self._tool, "symport")
            for event, callback in self._callbacks.items():
                _monitoring.register_callback(self._tool, event, callback)
            _monitoring.set_events(self._tool, sum(self._callbacks) & ~_LOCAL)

        def end(self) -> None:
            self._stop()
            if _monitoring.get_tool(self._tool) != "symport":
                return
            _monitoring.set_events(self._tool, 0)
            for code in self._met.values():
                _monitoring.set_local_events(self._tool, code, 0)
            for event in self._callbacks:
                _monitoring.register_callback(self._tool, event, None)
            _monitoring.free_tool_id(self._tool)

        def _stop(self) -> None:
            self._thread = None
            self._followers.clear()

        def _on_start(self, code: CodeType, *_: Any) -> None:
            is_near = code.co_name in self._names and threading.get_ident() == self._thread
            if is_near and code in self._codes and (follow := self._start(sys._getframe(1))):
                self._followers[sys._getframe(1)] = follow
                self._met[id(code)] = code
                _monitoring.set_local_events(self._tool, code, _LOCAL)

        def _on_step(self, *_: Any) -> None:
            self._tell(self._followers.get(sys._getframe(1)), Event.STEP)

        def _on_error(self, _: CodeType, __: int, error: BaseException) -> None:
            if type(error) is not StopIteration:
                self._tell(self._followers.get(sys._getframe(1)), Event.ERROR)

        def _on_end(self, *_: Any) -> None:
            self._tell(self._followers.pop(sys._getframe(1), None), Event.END)

        def _tell(self, follow: Follower | None, event: Event) -> None:
            try:
                if follow:
                    follow(event)
            except BaseException:
                self._stop()
                raise

    def _watch(codes: Collection[CodeType], start: Starter) -> None:
        tool = next((x for x in _TOOLS if _monitoring.get_tool(x) is None), None)
        if tool is None:
            raise ExportError("to follow a loop needs an id of sys.monitoring, and none is free")
        monitor = _Monitor(tool, codes, start)
        defer(monitor.end)
        monitor.begin()
