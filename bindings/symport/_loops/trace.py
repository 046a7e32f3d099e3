"""One trace, with the loops rolled that are known to need it."""

from collections.abc import Callable
from typing import Any

from .. import _C
from .._capture.numbers import set_skipping
from .._patching import hidden_from_script, patch
from .._scopes import defer, in_own_scope
from .._structure import all_leaves
from .lessons import Lessons
from .lists import end_lists
from .patches import loop_patches
from .rolling import Tracer
from .session import Session, Stop, set_current


def has_loops(recorder: "_C.Recorder", lessons: Lessons) -> bool:
    is_any = any(lessons.lazy_lines.values()) or lessons.rolled(recorder.rolls_long_loops())
    return bool(is_any) and recorder.rolls_loops()


@in_own_scope
def call_rolled(
    recorder: "_C.Recorder", lessons: Lessons, inputs: Any, call: Callable[[], Any]
) -> Any:
    """`inputs` tells runs apart in which the loops are likely to have other counts."""
    session = Session(recorder, lessons)
    defer(set_current, None)
    set_current(session)
    defer(end_lists, session.lists)
    defer(set_skipping, False)
    patch(hidden_from_script(loop_patches()))
    tracer = Tracer(session, inputs)
    tracer.start()
    try:
        result = call()
        tracer.expect_no_open_body()
        # A file has a fixed number of outputs.
        for _ in all_leaves(result):
            pass
    except Stop:
        pass
    except Exception:
        if not tracer.has_cut or session.stopped is not None:
            raise
        lessons.needs_all_steps = True
        session.note_stop(_C.LoopStop.RETRACE)
    finally:
        if session.stopped != _C.LoopStop.RETRACE:
            lessons.fresh_steps.clear()
            lessons.stepped_back.clear()
            lessons.needs_all_steps = False
    if session.stopped is not None:
        raise RuntimeError("the trace has stopped at a loop")
    return result
