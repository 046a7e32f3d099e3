"""C++ plug-ins: building them against this package, and loading them."""

import os
from pathlib import Path

from .. import _C
from .._patching import turn

# For CMAKE_PREFIX_PATH, so that find_package(symport) finds this package.
cmake_prefix_path = str(Path(__file__).parents[1])


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Loads a library that has a SYMPORT_PLUGIN block. Later exports use its symbolics."""
    with turn:
        _C.load_plugin(path)
