"""What the exporter asks about the code that is running: whose it is, and what it may do next."""

import ast
import dis
import enum
import functools
import inspect
import itertools
import os
import sysconfig
from collections.abc import Iterator
from types import CodeType, FrameType, TracebackType
from typing import Any

from .._folders import OWN_FOLDER, TORCH_FOLDER
from .flow import handlers_of
from .flow import live_names as live_names  # for bindings/python_program.cpp
from .source import tree_of

_PARTS = ("_ops.py", "_dynamo", "_functorch", "_higher_order_ops", "_subclasses", "fx", "jit")
# Their tests are the model's own, and the report names them.
_WRAPPERS = ("_hub/decoder.py", "_hub/encoder_decoder.py")
_TRACING_CODE = (OWN_FOLDER, *(os.path.join(TORCH_FOLDER, part) for part in _PARTS))
_AUTOGRAD_CODE = tuple(
    os.path.join(TORCH_FOLDER, *part.split("/"))
    for part in ("_functorch/", "autograd/__init__", "autograd/graph", "autograd/functional")
)
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
# What an operator may raise, or a class above that.
_OPERATOR_ERRORS = frozenset(
    {"BaseException", "Exception", "RuntimeError", "LinAlgError", "ValueError", "LookupError"}
    | {"IndexError", "ArithmeticError", "ZeroDivisionError"}
)


class Owner(enum.IntEnum):
    """As in bindings/python_program.h."""

    SYMPORT = 0
    AUTOGRAD = 1
    RUNTIME = 2  # the rest of PyTorch, and Python's standard library
    LIBRARY = 3
    USER = 4


class Rejection(RuntimeError):
    """An assertion of the model fails, which symport's own code evaluates."""


def owner_of(code: CodeType) -> Owner:
    file = code.co_filename
    if file.startswith(OWN_FOLDER):
        return Owner.LIBRARY if file.endswith(_WRAPPERS) else Owner.SYMPORT
    if file.startswith(TORCH_FOLDER):
        return Owner.AUTOGRAD if file.startswith(_AUTOGRAD_CODE) else Owner.RUNTIME
    if "site-packages" in file or "dist-packages" in file:
        return Owner.LIBRARY
    return Owner.RUNTIME if file.startswith(_STANDARD_LIBRARY) else Owner.USER


def callers(frame: FrameType | None) -> Iterator[FrameType]:
    """From this frame outwards, without symport's own."""
    while frame:
        if not frame.f_code.co_filename.startswith(OWN_FOLDER):
            yield frame
        frame = frame.f_back


def is_deliberate(error: BaseException, last: TracebackType | None) -> bool:
    """Whether a `raise` or an `assert` rejected the inputs, and not being traced."""
    if isinstance(error, Rejection):
        return True
    while last and last.tb_next:
        last = last.tb_next
    if not last or isinstance(error, TypeError | AttributeError):
        return False
    code = last.tb_frame.f_code
    is_raise = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    file = code.co_filename
    return is_raise and (file.endswith(_WRAPPERS) or not file.startswith(_TRACING_CODE))


def may_have_handlers(code: CodeType) -> bool:
    """It spares reading the source of nearly all code."""
    if not code.co_exceptiontable:
        return False
    names = [dis.opname[opcode] for opcode in code.co_code[::2]]
    may_catch = "suppress" in code.co_names or "CHECK_EXC_MATCH" in names
    if may_catch and not _OPERATOR_ERRORS.isdisjoint(code.co_names):
        return True
    return ("PUSH_EXC_INFO", "POP_TOP") in itertools.pairwise(names)  # a bare `except`


def _catches_operator_errors(kinds: ast.AST | None) -> bool:
    names = (getattr(x, "id", getattr(x, "attr", "")) for x in ast.walk(kinds or ast.Pass()))
    return kinds is None or not _OPERATOR_ERRORS.isdisjoint(names)


def _goes_on(block: ast.AST) -> bool:
    if isinstance(block, ast.With):
        return any(
            "suppress(" in ast.unparse(item) and _catches_operator_errors(item)
            for item in block.items
        )
    return isinstance(block, ast.Try) and any(
        _catches_operator_errors(handler.type) and not isinstance(handler.body[-1], ast.Raise)
        for handler in block.handlers
    )


@functools.lru_cache(4096)
def catches_errors_at(code: CodeType, line: int) -> bool:
    """Whether the code would go on after an operator's error on this line."""
    spans = [(start, end) for start, end, each in code.co_lines() if each == line]
    if not any(x.start < end and start < x.end for x in handlers_of(code) for start, end in spans):
        return False
    tree = tree_of(code.co_filename)
    if tree is None:
        return True
    return any(
        code.co_firstlineno < block.lineno <= line <= (block.body[-1].end_lineno or 0)
        and _goes_on(block)
        for block in tree.blocks
    )


def hides_arithmetic(code: CodeType) -> bool:
    """`min` and `max` compare, but a graph computes them with no branch."""
    return "min" in code.co_names or "max" in code.co_names


def _tests_types(code: CodeType) -> bool:
    return "type" in code.co_names and ("int" in code.co_names or "float" in code.co_names)


def tests_number_types(code: CodeType, scope: dict[str, Any]) -> bool:
    """Whether it, or a function of its module that it names, may ask `type(n) is int`."""
    named = (scope.get(name) for name in code.co_names)
    helpers = (x.__code__ for x in named if inspect.isfunction(x) and x.__globals__ is scope)
    return any(
        _tests_types(each)
        and any(
            step.opname == "LOAD_GLOBAL" and step.argval == "type"
            for step in dis.get_instructions(each)
        )
        for each in (code, *helpers)
    )
