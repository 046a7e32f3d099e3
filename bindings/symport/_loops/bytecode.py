"""Where the loops of a function are."""

import collections
import dataclasses
import dis
import functools
import inspect
from collections.abc import Iterable, Mapping, Sequence
from types import CodeType, FrameType

from .._capture.flow import flow_of, operation_at, step_at

_Edges = Mapping[int, Iterable[int]]
_SUSPENDING = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclasses.dataclass(frozen=True, eq=False)
class Loop:
    code: CodeType
    # Where a step starts. Python may write the test of a `while` twice.
    heads: frozenset[int]
    offsets: frozenset[int]
    is_for: bool
    # Whether it can end other than by its iterator's end.
    has_exit: bool
    # Those from which a step can only go on to the next, or raise.
    past_exits: frozenset[int]

    @property
    def name(self) -> str:
        return f"{self.code.co_qualname}:{self.code.co_firstlineno}:{min(self.heads)}"


def _reached(starts: Iterable[int], edges: _Edges, barrier: int | None = None) -> set[int]:
    found, pending = set(), list(starts)
    while pending:
        if (offset := pending.pop()) not in found:
            found.add(offset)
            pending.extend(() if offset == barrier else edges.get(offset, ()))
    return found


def _reversed(*parts: _Edges) -> _Edges:
    edges = collections.defaultdict(list)
    for part in parts:
        for source, targets in part.items():
            for target in targets:
                edges[target].append(source)
    return edges


def _work_of(step: dis.Instruction) -> object:
    """Only the first copy of a test may have to check that a variable is set."""
    return step.opname.removesuffix("_CHECK"), step.positions


def _repeated_test(steps: Sequence[dis.Instruction], head: int, jump: int) -> tuple[int, ...]:
    """The starts of a test that is written before the head, and again before the jump to it."""
    work = [x for x in steps if x.opname not in ("EXTENDED_ARG", "JUMP_BACKWARD", "JUMP_FORWARD")]
    before = [x for x in reversed(work) if x.offset < head]
    after = [x for x in reversed(work) if head <= x.offset <= jump]
    starts: tuple[int, ...] = ()
    for a, b in zip(before, after, strict=False):
        are_jumps = a.opcode in dis.hasjrel and b.opcode in dis.hasjrel
        if not are_jumps and _work_of(a) != _work_of(b):
            break
        starts = starts if are_jumps else (a.offset, b.offset)
    prefixes = {x.offset for x in steps if x.opname == "EXTENDED_ARG"}
    return tuple(x - 2 if x - 2 in prefixes else x for x in starts)


@functools.cache
def loops_of(code: CodeType) -> list[Loop]:
    """An inner one comes before those around it. One that yields belongs to its consumer."""
    steps, normal, raising = flow_of(code)
    back = _reversed(normal, raising)
    jumps = [(x.offset, x.argval) for x in steps if "JUMP_BACKWARD" in x.opname]
    returns = [x.offset for x in steps if x.opname.startswith("RETURN")]
    going_on = _reached([*returns, *(source for source, _ in jumps)], _reversed(normal))
    found: dict[int, tuple[set[int], set[int]]] = {}
    for source, target in jumps:
        inside = _reached([source], back, barrier=target) | {target}
        if steps[0].offset not in inside:
            # After `while True`, a `continue` and the last line lead to different empty steps.
            work = next(x.offset for x in steps if x.offset >= target and x.opname != "NOP")
            heads = _repeated_test(steps, target, source) or (work,)
            all_heads, offsets = found.setdefault(heads[0], (set(), set()))
            all_heads.update(heads)
            offsets.update(inside, (x.offset for x in steps if heads[0] <= x.offset < target))
    loops, yields = [], {x.offset for x in steps if x.opname == "YIELD_VALUE"}
    for first, (all_heads, offsets) in found.items():
        if offsets & yields:
            continue
        # To raise is not to leave.
        offsets |= _reached(offsets, {k: set(x) - going_on for k, x in normal.items()})
        start = next(x for x in steps if x.offset >= first and x.opname != "EXTENDED_ARG")
        is_for = start.opname == "FOR_ITER"
        leaving = {x for x in offsets if not offsets.issuperset(normal[x])}
        has_exit = not is_for or leaving != {start.offset}
        before_exits = _reached(leaving, {k: x for k, x in back.items() if k not in all_heads})
        past_exits = frozenset(offsets - before_exits - all_heads)
        loops.append(
            Loop(code, frozenset(all_heads), frozenset(offsets), is_for, has_exit, past_exits)
        )
    return sorted(loops, key=lambda loop: len(loop.offsets))


def loops_at(code: CodeType, offset: int) -> list[Loop]:
    """From the innermost on. The offset may be that of a call's inline cache."""
    start = step_at(code, offset).offset
    return [loop for loop in loops_of(code) if start in loop.offsets]


def is_fetching(frame: FrameType) -> bool:
    """Whether it is asking for the next item of a `for`."""
    return operation_at(frame) in ("FOR_ITER", "SEND")


def is_passing_on(frame: FrameType) -> bool:
    """Whether it is a generator that asks for an item, in a loop that yields."""
    if not frame.f_code.co_flags & _SUSPENDING or not is_fetching(frame):
        return False
    return not loops_at(frame.f_code, frame.f_lasti)
