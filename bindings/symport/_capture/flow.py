"""What a code object's instructions do: where they lead, and what they keep in the frame."""

import bisect
import dis
import functools
import itertools
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from .. import _C

_Edges = dict[int, list[int]]
_ENDS = ("RETURN", "RAISE", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")
# For each value on the stack, the name of the variable that a comprehension has set aside there.
_Stack = tuple[str | None, ...]
# A name, and how many comprehensions have taken it over. Each has a variable of its own.
_Variable = tuple[str, int]


class Flow(NamedTuple):
    steps: list[dis.Instruction]
    # Where each may lead: as it runs, and if it raises.
    normal: _Edges
    raising: _Edges


def handlers_of(code: CodeType) -> list[Any]:
    return dis.Bytecode(code).exception_entries  # type: ignore[attr-defined,no-any-return]


@functools.lru_cache(256)
def flow_of(code: CodeType) -> Flow:
    steps, handlers = list(dis.get_instructions(code)), handlers_of(code)
    normal, raising = {}, {}
    for step, following in itertools.zip_longest(steps, steps[1:]):
        is_end = step.opname.startswith(_ENDS) and step.opname != "RETURN_GENERATOR"
        normal[step.offset] = [] if is_end or not following else [following.offset]
        normal[step.offset] += [step.argval] if step.opcode in dis.hasjrel else []
        raising[step.offset] = [x.target for x in handlers if x.start <= step.offset < x.end]
    return Flow(steps, normal, raising)


def step_at(code: CodeType, offset: int) -> dis.Instruction:
    """The offset may be that of a call's inline cache."""
    steps = flow_of(code).steps
    return steps[max(bisect.bisect(steps, offset, key=lambda step: step.offset) - 1, 0)]


def operation_at(frame: FrameType) -> str:
    """The name of its instruction. It spares taking all of the code apart."""
    code, offset = frame.f_code.co_code, frame.f_lasti
    while dis.opname[code[offset]] == "CACHE":
        offset -= 2
    return dis.opname[code[offset]]


def _accesses(step: dis.Instruction) -> Iterator[tuple[str, str]]:
    """What it does to which variables, in order. Newer Pythons fuse two into one step."""
    if step.opname == "LOAD_FAST_AND_CLEAR":
        yield "HIDE", step.argval
    elif step.opname.startswith(("LOAD_FAST", "STORE_FAST")):
        actions = [word for word in step.opname.split("_") if word in ("LOAD", "STORE")]
        yield from zip(actions, step.argval if len(actions) > 1 else [step.argval], strict=True)


def _accessed(stack: _Stack, action: str, name: str) -> _Stack:
    return stack[:-1] if action == "STORE" else (*stack, name if action == "HIDE" else None)


def _stack_after(step: dis.Instruction, stack: _Stack, is_jump: bool) -> _Stack:
    if accesses := list(_accesses(step)):
        return functools.reduce(lambda x, access: _accessed(x, *access), accesses, stack)
    if step.opname == "SWAP":
        return (
            *stack[: -step.argval],
            stack[-1],
            *stack[1 - step.argval : -1],
            stack[-step.argval],
        )
    # A generator starts with the value that it is sent.
    is_start = step.opname == "RETURN_GENERATOR"
    effect = 1 if is_start else dis.stack_effect(step.opcode, step.arg, jump=is_jump)
    return stack[:effect] if effect < 0 else stack + (None,) * effect


@functools.lru_cache(256)
def _stacks(code: CodeType) -> dict[int, _Stack]:
    """Before each instruction that can be reached."""
    steps, normal, _ = flow_of(code)
    by_offset, handlers = {step.offset: step for step in steps}, handlers_of(code)
    stacks: dict[int, _Stack] = {}
    pending: list[tuple[int, _Stack]] = [(0, ())]
    while pending:
        offset, stack = pending.pop()
        if offset in stacks:
            continue
        stacks[offset], step = stack, by_offset[offset]
        for x in handlers:
            if x.start <= offset < x.end and x.depth <= len(stack):
                pending.append((x.target, stack[: x.depth] + (None,) * (1 + x.lasti)))
        for target in normal[offset]:
            is_jump = step.opcode in dis.hasjrel and target == step.argval
            pending.append((target, _stack_after(step, stack, is_jump)))
    return stacks


def _variables(step: dis.Instruction, stack: _Stack) -> tuple[set[_Variable], set[_Variable]]:
    """Those that it reads, and those that it sets. To put one aside, or back, is neither."""
    reads: set[_Variable] = set()
    sets: set[_Variable] = set()
    for action, name in _accesses(step):
        variable = name, stack.count(name)
        if action == "LOAD" and variable not in sets:
            reads.add(variable)
        elif action == "STORE" and stack[-1] != name:
            sets.add(variable)
        stack = _accessed(stack, action, name)
    return reads, sets


@functools.lru_cache(256)
def _live_variables(code: CodeType) -> dict[int, frozenset[_Variable]]:
    (steps, normal, raising), stacks = flow_of(code), _stacks(code)
    uses = {x.offset: _variables(x, stacks[x.offset]) for x in steps if x.offset in stacks}
    live: dict[int, frozenset[_Variable]] = dict.fromkeys(normal, frozenset())
    is_changing = True
    while is_changing:
        is_changing = False
        for offset, (reads, sets) in reversed(uses.items()):
            after = frozenset().union(*(live[x] for x in normal[offset]))
            before = after.difference(sets).union(reads, *(live[x] for x in raising[offset]))
            is_changing |= before != live[offset]
            live[offset] = before
    return live


def variable_names(code: CodeType) -> list[str]:
    """Of the slots before the stack. A comprehension may use the name of a free variable."""
    own = dict.fromkeys((*code.co_varnames, *code.co_cellvars))
    return [*own, *(f"{name} (outer)" if name in own else name for name in code.co_freevars)]


def live_names(code: CodeType, offset: int) -> dict[str, int]:
    """The variables that the code may read after this offset before it sets them, with their slots.

    Every cell is among them, since other code may read it.
    """
    now, names = step_at(code, offset).offset, variable_names(code)
    live, stack = _live_variables(code)[now], _stacks(code)[now]
    found = {}
    for slot, name in enumerate(names):
        is_cell = slot >= len(code.co_varnames) or name in code.co_cellvars
        hidden = [len(names) + place for place, each in enumerate(stack) if each == name]
        for level, place in enumerate((*hidden, slot)):
            if is_cell or (name, level) in live:
                found[name if place == slot else f"{name} (outer {level})"] = place
    return found


def frame_slots(frame: FrameType, unbound: object = None) -> list[Any]:
    """Its variables, and then its stack. It has yielded, or is just before an instruction."""
    code = frame.f_code
    return _C.frame_slots(frame, unbound, len(_stacks(code)[step_at(code, frame.f_lasti).offset]))
