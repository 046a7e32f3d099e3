"""A star before a list whose length varies: `[first, *rest]` and `zip(*pairs)`.

Python would go through the list unseen. A trace function does the work before those instructions.
"""

import dis
from types import FrameType
from typing import Any

from .. import _C
from .._capture.recording import active_recorder
from .items import transposed
from .lists import Listed, become, joined, traced


class Unpacker:
    """To be called before each instruction of the frame."""

    def __init__(self, frame: FrameType) -> None:
        self._frame = frame
        self._tuple: Any = None  # takes the place of the one that the last instruction made

    def __call__(self) -> None:
        if not active_recorder():
            return
        code, offset = self._frame.f_code.co_code, self._frame.f_lasti
        name, argument = dis.opname[code[offset]], code[offset + 1]
        slots = _C.frame_slots(self._frame, None)
        top = len(slots) - 1
        if self._tuple is not None:
            slots[top], self._tuple = self._tuple, None
            _C.set_frame_slot(self._frame, top, slots[top])
        if slots and isinstance(slots[top], Listed):
            items = slots[top].traced_items()
            if name == "LIST_TO_TUPLE":
                self._tuple = traced(tuple, items)
            elif name == "LIST_EXTEND" and (whole := joined(slots[top - argument], slots[top])):
                become(slots[top - argument], whole)
                _C.set_frame_slot(self._frame, top, ())
        if name == "CALL_FUNCTION_EX":
            self._transpose(slots, top - argument % 2)

    def _transpose(self, slots: list[Any], place: int) -> None:
        rows = slots[place]
        is_zip = slots[place - 1] is zip and isinstance(rows, Listed)
        if columns := transposed(rows.read()) if is_zip else []:
            _C.set_frame_slot(self._frame, place, tuple([traced(tuple, x) for x in columns]))
            _C.set_frame_slot(self._frame, place - 1, lambda *parts, **_: iter(parts))
