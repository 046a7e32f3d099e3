"""Builds the release wheels into dist/: one for each Python, with all thin libraries in it.

    python scripts/build_wheels.py [PYTHON ...]

Without arguments, it takes each supported Python that is on the PATH. `make wheel` calls this.
"""

import filecmp
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

from repair_wheel import pack, repaired, run

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build" / "wheels"
PYTHONS = range(11, 16)  # minor versions


class Torch(NamedTuple):
    releases: tuple[str, ...]  # with the same headers
    newest_python: int


# The first gives the core its fmt.
TORCHES = (
    Torch(("2.16.0",), 15),
    Torch(("2.15.0",), 15),
    Torch(("2.14.0", "2.14.1"), 14),
    Torch(("2.13.0",), 14),
)
_LINKED = ("lib/libtorch_cpu.so", "lib/libc10.so", "lib/libtorch_python.so", "version.py")
_STATE_THE_VERSION = {"caffe2/core/macros.h", "torch/headeronly/version.h"}


def minor_version(python: str) -> int | None:
    """None if it does not run, as a version manager's stub may not."""
    command = [python, "-c", "import sys; print(sys.version_info.minor)"]
    done = shutil.which(python) and subprocess.run(command, capture_output=True)
    return int(done.stdout) if done and done.returncode == 0 else None


def find_pythons(named: list[str]) -> dict[int, str]:
    found = {}
    for python in named or [f"python3.{minor}" for minor in PYTHONS]:
        if (minor := minor_version(python)) in PYTHONS and minor:
            found[minor] = str(shutil.which(python))
        elif named:
            sys.exit(f"{python} is no Python from 3.{PYTHONS[0]} to 3.{PYTHONS[-1]}")
        else:
            print(f"There is no {python} on the PATH, so it gets no wheel.", file=sys.stderr)
    return found


def fetch_torch(release: str) -> Path:
    """Only what a build reads, which is the same for each Python."""
    folder = WORK / f"torch-{release}"
    if folder.exists():
        return folder
    with tempfile.TemporaryDirectory(dir=WORK) as work:
        pip = sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"
        run(*pip, f"--python-version=3.{PYTHONS[0]}", "--dest", work, f"torch=={release}")
        with zipfile.ZipFile(next(Path(work).glob("*.whl"))) as wheel:
            wanted = tuple(f"torch/{part}" for part in ("include/", *_LINKED))
            wheel.extractall(work, [name for name in wheel.namelist() if name.startswith(wanted)])
        Path(work, "torch").rename(folder)
    return folder


def expect_same_headers(first: Path, second: Path) -> None:
    first, second = first / "include", second / "include"
    names = {str(x.relative_to(root)) for root in (first, second) for x in root.rglob("*.h")}
    _, differing, missing = filecmp.cmpfiles(
        first, second, names - _STATE_THE_VERSION, shallow=False
    )
    if differing or missing:
        sys.exit(f"{first} and {second} need two thin libraries: see {[*differing, *missing][0]}")


def build_for_all(pythons: dict[int, str], folder: Path) -> Path:
    """One wheel with every extension module, so that all else is compiled once."""
    packages, settings = [], {}
    for releases, newest in TORCHES:
        first, *others = map(fetch_torch, releases)
        for other in others:
            expect_same_headers(first, other)
        packages.append(str(first))
        settings[f"SYMPORT_PYTHONS_{releases[0]}"] = [x for v, x in pythons.items() if v <= newest]
    settings["SYMPORT_TORCH_PACKAGES"] = packages
    run(
        *(sys.executable, "-m", "pip", "wheel", "--verbose", "--no-deps", "--no-build-isolation"),
        *("--wheel-dir", folder, f"-Cbuild-dir={WORK / 'cmake'}", "-Clogging.level=WARNING"),
        *(f"-Ccmake.define.{name}={';'.join(items)}" for name, items in settings.items()),
        ROOT,
    )
    return next(folder.glob("*.whl"))


def keep_one_python(tree: Path, minor: int) -> None:
    for releases, _ in TORCHES:
        folder = tree / "symport" / "thin" / releases[0]
        for module in folder.glob("_C.*"):
            if f"-3{minor}-" not in module.name:
                module.unlink()
        if any(folder.glob("_C.*")):
            folder.rename(folder.with_name("_".join(releases)))
        else:
            shutil.rmtree(folder)


def main() -> None:
    pythons = find_pythons(sys.argv[1:])
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        work = Path(name)
        whole = repaired(build_for_all(pythons, work), work)
        for minor in pythons:
            tree = shutil.copytree(whole, work / str(minor))
            keep_one_python(tree, minor)
            print(pack(tree, f"cp3{minor}", ROOT / "dist"))


if __name__ == "__main__":
    main()
