"""C++ plug-ins: building them against this package, and loading them."""

import os

from .. import _C
from .._folders import OWN_FOLDER
from .._patching import turn
from .._thin import FOLDER

# For CMAKE_PREFIX_PATH, so that find_package(symport) finds this package.
cmake_prefix_path = str(FOLDER) if (FOLDER / "cmake").is_dir() else os.path.dirname(OWN_FOLDER)


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Loads a library that has a SYMPORT_PLUGIN block. Later exports use its symbolics."""
    with turn:
        _C.load_plugin(path)
