"""A star before a list whose length varies: `[first, *rest]` and `zip(*pairs)`.

Python would go through the list unseen. The work is done just before those instructions.
"""

import dis
import itertools
from types import CodeType, FrameType
from typing import Any

from .. import _C
from .._capture.flow import flow_of, frame_slots, step_at
from .._capture.recording import active_recorder
from .items import transposed
from .lists import Listed, become, joined, traced


def _makes_tuple(step: dis.Instruction) -> bool:
    return "LIST_TO_TUPLE" in step.opname or step.argrepr == "INTRINSIC_LIST_TO_TUPLE"


def collects_tuple(code: CodeType) -> bool:
    """From Python 3.14 on, `tuple(x for x in items)` is a loop that fills a list."""
    steps = flow_of(code).steps
    return any(a.opname == "POP_ITER" and _makes_tuple(b) for a, b in itertools.pairwise(steps))


class Unpacker:
    """To be called before each instruction of the frame."""

    def __init__(self, frame: FrameType) -> None:
        self._frame = frame
        self._tuple: Any = None  # takes the place of the one that the last instruction made

    def __call__(self) -> None:
        if not active_recorder():
            return
        step = step_at(self._frame.f_code, self._frame.f_lasti)
        slots = frame_slots(self._frame)
        top = len(slots) - 1
        if self._tuple is not None:
            slots[top], self._tuple = self._tuple, None
            _C.set_frame_slot(self._frame, top, slots[top])
        if slots and isinstance(slots[top], Listed):
            items = slots[top].traced_items()
            if _makes_tuple(step):
                self._tuple = traced(tuple, items)
            elif step.opname == "LIST_EXTEND" and (
                whole := joined(slots[top - step.argval], slots[top])
            ):
                become(slots[top - step.argval], whole)
                _C.set_frame_slot(self._frame, top, ())
        if step.opname == "CALL_FUNCTION_EX":
            self._transpose(slots, top + dis.stack_effect(step.opcode, step.arg))

    def _transpose(self, slots: list[Any], first: int) -> None:
        """At `first` are the function and an empty slot, in either order. The arguments follow."""
        function, rows = first + (slots[first] is None), slots[first + 2]
        is_zip = slots[function] is zip and isinstance(rows, Listed)
        if columns := transposed(rows.read()) if is_zip else []:
            _C.set_frame_slot(self._frame, first + 2, tuple([traced(tuple, x) for x in columns]))
            _C.set_frame_slot(self._frame, function, lambda *parts, **_: iter(parts))
