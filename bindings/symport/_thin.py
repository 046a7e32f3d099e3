"""Loads the thin library for the installed PyTorch, as `symport._C`."""

import importlib
import sys

import torch  # which also loads the libraries that it links
from _symport_entry.thin import NoThinLibrary, thin_folder

FOLDER = thin_folder()
sys.modules["symport"].__path__.append(str(FOLDER))
try:
    importlib.import_module("symport._C")
except ImportError as error:
    raise NoThinLibrary(
        f"symport's thin library does not load beside this build of PyTorch {torch.__version__} "
        f"({error})"
    ) from error
