"""symport run."""

import argparse
import atexit
import contextlib
import importlib.util
import os
import runpy
import sys

from .._errors import UsageError
from .._exporting.hook import hook, watching
from .._exporting.report import Report
from .export_command import given_options, report_data
from .outcome import Outcome


def run(arguments: argparse.Namespace) -> Outcome:
    exports = []

    def note(report: Report) -> None:
        exports.append(report_data(report))
        print(report, file=sys.stderr)

    code = 0
    with hook(**given_options(arguments)), watching(note):
        try:
            _run_script(arguments)
        except SystemExit as request:
            if not isinstance(request.code, int | None):
                print(request.code, file=sys.stderr)
            code = request.code if isinstance(request.code, int) else int(request.code is not None)
    if arguments.json:
        atexit.register(_close_the_result)
    if not exports and code == 0:
        print("symport: the script did not call torch.onnx.export", file=sys.stderr)
    return Outcome({"exports": exports, "exit_code": code}, exit=code)


def _close_the_result() -> None:
    """What the script prints at its exit must not follow the JSON."""
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
        os.dup2(2, 1)


def _run_script(arguments: argparse.Namespace) -> None:
    script = arguments.script
    sys.argv = [script, *arguments.script_arguments]
    if not arguments.is_module:
        os.stat(script)
        sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
        runpy.run_path(script, run_name="__main__")
        return
    sys.path.insert(0, os.getcwd())
    package = script.partition(".")[0]
    if not package or not (importlib.util.find_spec(package) and importlib.util.find_spec(script)):
        raise UsageError(f"there is no module {script!r}")
    runpy.run_module(script, run_name="__main__", alter_sys=True)
