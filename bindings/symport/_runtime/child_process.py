"""Work that may abort, hang or use up the memory, done in a process of its own.

The child is forked, so that it has the user's operators and Functions, and imports nothing.
"""

import contextlib
import faulthandler
import gc
import io
import os
import resource
import select
import signal
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import torch

from .._scopes import defer, scoped, signals_held

_HEADER = 8  # bytes that give the length of a message

# Python warns that other threads' locks stay taken in the child. A time limit covers that.
warnings.filterwarnings("ignore", ".* use of fork", DeprecationWarning, __name__)


class Died(Exception):
    def __init__(self, status: int) -> None:
        code = os.waitstatus_to_exitcode(status)
        how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        super().__init__(f"it ends its process ({how})")
        self.was_killed = code == -signal.SIGKILL


class Child:
    def __init__(self) -> None:
        self._pids: list[int] = []
        self._ends: list[int] = []  # of the pipe: ours, and then the child's

    def start(self, work: Callable[[], Iterator[Any]]) -> None:
        parent = os.getpid()
        # Other libraries take locks around a fork, in Python.
        with signals_held():
            self._ends += os.pipe()
            try:
                self._pids.append(os.fork())
            finally:
                if os.getpid() != parent:
                    _serve(work, *self._ends)
            os.close(self._ends.pop())

    def receive(self, seconds: float) -> Any:
        """The next item that the work yields. Raises Died or TimeoutError."""
        poller = select.poll()
        poller.register(self._ends[0])
        if not poller.poll(seconds * 1000):
            raise TimeoutError(f"it gave no answer in {seconds:.0f} seconds")
        message = self._read(int.from_bytes(self._read(_HEADER)))
        return torch.load(io.BytesIO(message), weights_only=False)

    def _read(self, count: int) -> bytearray:
        content = bytearray()
        while len(content) < count:
            if not (piece := os.read(self._ends[0], min(count - len(content), 1 << 20))):
                raise Died(self._wait())
            content += piece
        return content

    def _wait(self) -> int:
        status = 0
        with contextlib.suppress(ChildProcessError):  # the program may ignore SIGCHLD
            status = os.waitpid(self._pids[0], 0)[1]
        self._pids.clear()
        return status

    def stop(self) -> None:
        if self._pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pids[0], signal.SIGKILL)
            # A large process takes longer to end than a key that is held down takes to repeat.
            with signals_held():
                self._wait()
        while self._ends:
            os.close(self._ends.pop())


@scoped
def in_child(work: Callable[[], Iterator[Any]]) -> Child:
    child = Child()
    defer(child.stop)
    child.start(work)
    return child


def _serve(work: Callable[[], Iterator[Any]], reading: int, writing: int) -> NoReturn:
    try:
        os.close(reading)
        _detach()
        with open(writing, "wb") as pipe:
            for item in work():
                torch.save(item, message := io.BytesIO())
                pipe.writelines([message.tell().to_bytes(_HEADER), message.getbuffer()])
                pipe.flush()
    finally:
        os._exit(0)


def _detach() -> None:
    # The parent's threads are not here, so nothing that would wait for them may run.
    gc.disable()
    torch.set_num_threads(1)
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def free_memory() -> int:
    """In bytes, within the limit of the container if there is one."""

    def field(path: str, name: str) -> int:
        words = Path(path).read_text().split()
        return int(words[words.index(name) + 1])

    free = field("/proc/meminfo", "MemAvailable:") * 1024
    with contextlib.suppress(OSError, ValueError):
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        free = min(free, limit - field("/sys/fs/cgroup/memory.stat", "anon"))
    return free
