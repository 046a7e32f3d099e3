"""One line on a terminal that says what a long export is doing."""

import shutil
import sys
import threading
import time
from collections.abc import Callable

from .._capture.generators import PROGRESS_THREAD
from .._scopes import defer, scoped

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_UPDATES = 0.25
_ERASE_LINE = "\r\x1b[K"


@scoped
def progress() -> Callable[[str], None]:
    """Gives what to call with the name of each step."""
    stream, start, done = sys.stderr, time.monotonic(), threading.Event()
    step = "starting"

    def report(name: str) -> None:
        nonlocal step
        step = name

    def show() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        while not done.is_set():
            line = f"symport: {time.monotonic() - start:.0f} s, {step}"
            # The cursor returns to the start, so whatever else is printed covers the line.
            stream.write(f"{_ERASE_LINE}{line[: shutil.get_terminal_size().columns - 1]}\r")
            stream.flush()
            done.wait(_SECONDS_BETWEEN_UPDATES)
        stream.write(_ERASE_LINE)
        stream.flush()

    def stop() -> None:
        done.set()
        if thread.is_alive():
            thread.join()

    if stream and stream.isatty():
        thread = threading.Thread(target=show, name=PROGRESS_THREAD, daemon=True)
        defer(stop)
        thread.start()
    return report
