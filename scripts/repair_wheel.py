"""Makes a wheel self-contained, with a copy of protobuf that no other library can be taken for.

python scripts/repair_wheel.py WHEEL FOLDER
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Mangled names. Debian's static protobuf cannot go into a shared library, and a shared one's
# symbols give way to those of any protobuf that the process has loaded globally.
_THEIRS, _OURS = "google", "symprt"


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def _hide_protobuf(tree: Path, work: Path) -> None:
    libraries = [tree / "symport" / "libsymport_core.so", *(tree / "symport.libs").iterdir()]
    listing = subprocess.check_output(
        ["nm", "--dynamic", "--format=just-symbols", *libraries], text=True
    )
    names = sorted({name for name in listing.split() if _THEIRS in name})
    renaming = work / "names.txt"
    renaming.write_text("".join(f"{name} {name.replace(_THEIRS, _OURS)}\n" for name in names))
    for library in libraries:
        run("patchelf", "--rename-dynamic-symbols", renaming, library)


def repaired(wheel: Path, work: Path) -> Path:
    """Gives the folder that it is unpacked in."""
    theirs = "libtorch*", "libc10*"
    run(
        "auditwheel",
        "repair",
        "--wheel-dir",
        work / "audited",
        *(f"--exclude={x}" for x in theirs),
        wheel,
    )
    run(
        sys.executable,
        "-m",
        "wheel",
        "unpack",
        "--dest",
        work / "tree",
        *(work / "audited").iterdir(),
    )
    (tree,) = (work / "tree").iterdir()
    _hide_protobuf(tree, work)
    return tree


def pack(tree: Path, python_tag: str, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        run(sys.executable, "-m", "wheel", "pack", "--dest-dir", work, tree)
        tags = f"--python-tag={python_tag}", f"--abi-tag={python_tag}"
        run(sys.executable, "-m", "wheel", "tags", "--remove", *tags, *Path(work).iterdir())
        (wheel,) = Path(work).iterdir()
        return Path(shutil.move(wheel, folder / wheel.name))


if __name__ == "__main__":
    given, destination = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        print(pack(repaired(given, Path(scratch)), given.name.split("-")[2], destination))
