"""How much anonymous memory a block of code adds to the process at its peak. Linux only."""

import contextlib
import os
import select
import subprocess
import sys
from pathlib import Path


def own_mb(pid: int | str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def anonymous_mb(pid: int) -> float:
    """A forked child, such as ONNX Runtime's, counts its parent's memory as well as its own."""
    sizes = [own_mb(pid)]
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with contextlib.suppress(OSError, StopIteration):  # it has just ended
            sizes.append(own_mb(child))
    return max(sizes)


class PeakMemory:
    """Another process samples this one, since a thread would wait for the interpreter's lock."""

    extra_mb: float

    def __enter__(self) -> "PeakMemory":
        command = [sys.executable, __file__, str(os.getpid())]
        self._sampler = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._sampler.stdout
        self._sampler.stdout.readline()
        return self

    def __exit__(self, *_: object) -> None:
        self.extra_mb = float(self._sampler.communicate()[0])


def sample(pid: int) -> None:
    first = peak = anonymous_mb(pid)
    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], 0.002)[0]:
        peak = max(peak, anonymous_mb(pid))
    print(peak - first)


if __name__ == "__main__":
    sample(int(sys.argv[1]))
