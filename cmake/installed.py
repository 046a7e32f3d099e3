"""Prints the folder of an installed package, without importing it."""

import importlib.util
import os
import subprocess
import sys


def outside_build(name: str) -> str:
    """In the environment that pip installs to, which it hides from a build by these variables."""
    hiding = ("PYTHONPATH", "PYTHONNOUSERSITE")
    variables = {key: value for key, value in os.environ.items() if key not in hiding}
    return subprocess.check_output(
        [sys.executable, __file__, name], env=variables, text=True
    ).strip()


def folder_of(name: str) -> str:
    spec = importlib.util.find_spec(name)
    return os.path.dirname(spec.origin) if spec and spec.origin else ""


if __name__ == "__main__":
    print((outside_build if "--outside-build" in sys.argv else folder_of)(sys.argv[-1]))
