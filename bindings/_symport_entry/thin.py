"""Where the thin library is: the part of symport that is compiled for one release of PyTorch."""

import hashlib
import os
import re
import shlex
import sys
import sysconfig
from pathlib import Path

import torch

PACKAGE = Path(__file__).parents[1] / "symport"
SOURCE = PACKAGE / "thin" / "source"
EXTENSION = f"_C{sysconfig.get_config_var('EXT_SUFFIX')}"


class NoThinLibrary(ImportError):
    def __init__(self, cause: str) -> None:
        command = shlex.join([sys.executable, "-m", "_symport_entry", "build-thin"])
        super().__init__(
            f"{cause}. This command builds one in a few minutes, with g++ 12 or later, and keeps "
            f"it:\n\n    {command}\n"
        )


def release_of(version: str) -> str:
    """The CPU and CUDA builds of a release are alike. Two snapshots are not."""
    return re.sub(r"^(\d+\.\d+\.\d+)\+.*", r"\1", version)


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def builds_folder() -> Path:
    """For what the user builds, with this installation and this PyTorch."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "symport")
    names = PACKAGE.resolve(), Path(torch.__file__).resolve(), torch.version.git_version, EXTENSION
    return cache / f"torch-{torch.__version__}-{_digest(*(os.fsencode(str(x)) for x in names))}"


def build_folder() -> Path:
    """Another symport in the same place needs another build."""
    files = [PACKAGE / "libsymport_core.so", *sorted(x for x in SOURCE.rglob("*") if x.is_file())]
    return builds_folder() / _digest(*(file.read_bytes() for file in files))


def shipped() -> dict[str, Path]:
    """By release. Those with the same headers share a folder, whose name lists them."""
    folders = [file.parent for file in PACKAGE.glob(f"thin/*/{EXTENSION}")]
    return {release: folder for folder in folders for release in folder.name.split("_")}


def thin_folder() -> Path:
    if os.path.isdir(builds_folder()) and (built := build_folder()).is_dir():
        return built
    known = shipped()
    if folder := known.get(release_of(torch.__version__)):
        return folder
    raise NoThinLibrary(
        f"PyTorch {torch.__version__} is installed, and this symport has a thin library only for "
        f"{', '.join(sorted(known))}"
    )
