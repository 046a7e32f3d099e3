"""symport kernels."""

import argparse
import os
import shlex
import shutil
from pathlib import Path

from .. import _kernels
from .._errors import UsageError
from .._files.onnx_file import read_model
from .._files.staging import check_folder, staged_folder
from .._kernels import sources
from .._kernels.signatures import identifiers, signatures_in
from .outcome import Outcome

_PROJECT = Path(_kernels.__file__).with_name("project")
_RUNTIME_INTERFACE = Path(_kernels.__file__).parents[1] / "thin/source/runtime/ort_abi.h"


def run(arguments: argparse.Namespace) -> Outcome:
    found = signatures_in(read_model(arguments.file))
    check_folder(folder := Path(arguments.folder))
    if (folder / "CMakeLists.txt").exists() and not (folder / "kernels").is_dir():
        raise UsageError(f"{folder} holds another CMake project; name a new folder")
    names = identifiers((f"{domain}_{op}" for domain, op in found), "run")
    functions = dict(zip(names, found.values(), strict=True))
    # These are the user's once they are there.
    own = {f"kernels/{name}.cpp": sources.kernel_file(name, x) for name, x in functions.items()}
    own["CMakeLists.txt"] = (_PROJECT / "CMakeLists.txt").read_text("utf-8")
    kept = [name for name in own if os.path.lexists(folder / name)]
    with staged_folder(folder) as staged:
        (staged / "kernels").mkdir()
        (generated := staged / "generated").mkdir()
        for header in (*_PROJECT.glob("*.h"), _RUNTIME_INTERFACE):
            shutil.copyfile(header, generated / header.name)
        (generated / "kernels.h").write_text(sources.header(functions))
        library = sources.library(dict(zip(found, names, strict=True)), functions)
        (generated / "library.cpp").write_text(library)
        for name in own.keys() - kept:
            (staged / name).write_text(own[name])
    new = [name for name in own if name not in kept and name.startswith("kernels/")]
    source, build = (shlex.quote(str(x.absolute())) for x in (folder, folder / "build"))
    lines = [
        *(f"Fill in {folder / name}." for name in new),
        *(f"Kept {folder / name}." for name in kept),
        f"Build it with: cmake -S {source} -B {build} && cmake --build {build}",
        f"Then pass --library {build}/libkernels.so to `symport verify`.",
    ]
    return Outcome({"path": str(folder), "new": new, "kept": kept}, "\n".join(lines))
