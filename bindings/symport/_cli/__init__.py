"""The commands. _symport_entry.arguments has their options."""

import argparse
import contextlib
import importlib
import json
import math
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator
from typing import Any

from .._errors import ExportWarning
from .outcome import Exit, Outcome, failure


def execute(arguments: argparse.Namespace) -> int:
    command = importlib.import_module(f".{arguments.command}_command", __name__)
    # A script's own output stays where it was, unless that would spoil the JSON.
    is_script = arguments.command == "run"
    keeps_stdout = is_script and not arguments.json
    try:
        with (
            contextlib.nullcontext() if keeps_stdout else _stdout_to_stderr(),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore", ExportWarning)  # reports repeat them
            outcome = command.run(arguments)
    except (Exception, KeyboardInterrupt, SystemExit) as error:
        outcome = failure(error)
        if arguments.traceback or outcome.exit == Exit.FAULT:
            traceback.print_exception(error)
    try:
        _show(outcome, arguments.json)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return int(outcome.exit)


def _show(outcome: Outcome, as_json: bool) -> None:
    if as_json:
        print(json.dumps(_finite(outcome.data), indent=2), flush=True)
    if error := outcome.data.get("error"):
        print(f"symport: {_printable(error['message'])}", file=sys.stderr)
    elif outcome.text and not as_json:
        print(_printable(outcome.text), flush=True)


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _printable(text: str) -> str:
    """Names in a file may hold a terminal's control codes, or what it cannot encode."""
    plain = "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return plain.encode(encoding, "backslashreplace").decode(encoding)


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Also for what extensions and child processes print."""
    stdout = sys.stdout
    stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
