"""symport ops."""

import argparse
import fnmatch

from .._operators import supported
from .outcome import Exit, Outcome


def run(arguments: argparse.Namespace) -> Outcome:
    patterns = [p if "*" in p else f"*{p}*" for p in arguments.patterns] or ["*"]
    found = {
        name: how
        for name, how in sorted(supported().items())
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
    }
    if not found:
        return Outcome({"operators": {}}, "No translated operator matches.", Exit.REFUSED)
    width = max(map(len, found))
    return Outcome({"operators": found}, "\n".join(f"{k:<{width}}  {v}" for k, v in found.items()))
