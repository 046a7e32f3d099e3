"""Loads the extension, once it is clear that this PyTorch will not crash it."""

import importlib
import re
from pathlib import Path

import torch  # which also loads the libraries that the extension links

_REBUILD = "build symport from source in this environment"

_built = Path(__file__).with_name("torch_version.txt").read_text().strip()
if re.findall(r"\d+", torch.__version__)[:3] != _built.split("."):
    raise ImportError(
        f"This symport was built against PyTorch {_built}, and PyTorch {torch.__version__} is "
        f"installed. Install torch=={_built}, or {_REBUILD}."
    )
try:
    importlib.import_module("symport._C")
except ImportError as error:
    raise ImportError(
        f"symport's extension does not load beside this build of PyTorch {torch.__version__} "
        f"({error}). Use the build that it was made for, or {_REBUILD}."
    ) from error
