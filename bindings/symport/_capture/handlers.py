"""What the model's own code does with exceptions."""

import ast
import dis
import linecache
from types import TracebackType


def is_deliberate(error: BaseException, last: TracebackType | None) -> bool:
    """Whether a `raise` or an `assert` rejected the inputs, and not the type of a size."""
    while last and last.tb_next:
        last = last.tb_next
    if not last or isinstance(error, TypeError | AttributeError):
        return False
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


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
