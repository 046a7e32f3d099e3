"""One line on a terminal that says what a long export is doing."""

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_UPDATES = 0.25
_ERASE_LINE = "\r\x1b[K"


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yields what to call with the name of each step."""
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

    if not (stream and stream.isatty()):
        yield report
        return
    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield report
    finally:
        done.set()
        thread.join()
