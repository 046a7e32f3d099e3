"""What the model's own code does with exceptions."""

import ast
import dis
import linecache
import os
from types import TracebackType

from .._folders import OWN_FOLDER, TORCH_FOLDER

_PARTS = ("_ops.py", "_dynamo", "_functorch", "_higher_order_ops", "_subclasses", "fx", "jit")
_TRACING_CODE = (OWN_FOLDER, *(os.path.join(TORCH_FOLDER, part) for part in _PARTS))


def is_deliberate(error: BaseException, last: TracebackType | None) -> bool:
    """Whether a `raise` or an `assert` rejected the inputs, and not being traced."""
    while last and last.tb_next:
        last = last.tb_next
    if not last or isinstance(error, TypeError | AttributeError):
        return False
    code = last.tb_frame.f_code
    is_raise = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    minds_tracing = code.co_filename.startswith(_TRACING_CODE) or "is_tracing" in code.co_names
    return is_raise and not minds_tracing


def catches_errors_at(file: str, line: int) -> bool:
    """Whether the line is in a `try` block, of which a handler goes on."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return False
    return any(
        block.lineno <= line <= (block.body[-1].end_lineno or 0)
        and any(not isinstance(handler.body[-1], ast.Raise) for handler in block.handlers)
        for block in ast.walk(tree)
        if isinstance(block, ast.Try)
    )
