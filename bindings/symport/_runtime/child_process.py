"""Work that may abort, hang or use up the memory, done in a process of its own.

The child is forked, so that it has the user's operators and Functions, and imports nothing.
"""

import contextlib
import faulthandler
import gc
import io
import multiprocessing
import os
import resource
import signal
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import torch


class Died(Exception):
    def __init__(self, status: int) -> None:
        code = os.waitstatus_to_exitcode(status)
        how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        super().__init__(f"it ends its process ({how})")
        self.was_killed = code == -signal.SIGKILL


class Child:
    """Hands over what `work` yields, one item at a time."""

    def __init__(self, work: Callable[[], Iterator[Any]]) -> None:
        self._work = work
        self._pid = 0

    def __enter__(self) -> "Child":
        self._pipe, theirs = multiprocessing.Pipe(duplex=False)
        with theirs, warnings.catch_warnings():
            # Python warns that other threads' locks stay taken. A time limit covers that.
            warnings.simplefilter("ignore", DeprecationWarning)
            parent = os.getpid()
            try:
                self._pid = os.fork()
            finally:
                if os.getpid() != parent:
                    self._serve(theirs)
        return self

    def receive(self, seconds: float) -> Any:
        """Raises Died or TimeoutError."""
        if not self._pipe.poll(seconds):
            raise TimeoutError(f"it gave no answer in {seconds:.0f} seconds")
        try:
            return torch.load(io.BytesIO(self._pipe.recv_bytes()), weights_only=False)
        except (EOFError, OSError):
            raise Died(self._wait()) from None

    def __exit__(self, *_: object) -> None:
        self._pipe.close()
        if self._pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self._wait()

    def _wait(self) -> int:
        pid, self._pid = self._pid, 0
        try:
            return os.waitpid(pid, 0)[1]
        except ChildProcessError:  # the program ignores SIGCHLD
            return 0

    def _serve(self, pipe: Connection) -> NoReturn:
        try:
            self._pipe.close()
            _detach()
            for item in self._work():
                torch.save(item, message := io.BytesIO())
                pipe.send_bytes(message.getbuffer())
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
