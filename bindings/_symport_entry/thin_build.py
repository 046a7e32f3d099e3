"""Builds the thin library as cmake/Libraries.cmake does, with a compiler alone."""

import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from .thin import EXTENSION, PACKAGE, SOURCE, build_folder

_TORCH = Path(torch.__file__).parent
_BYTES_FOR_A_JOB = 3 << 30
_COMPILE = (
    *("-std=c++20", "-O2", "-DNDEBUG", "-DFMT_HEADER_ONLY", "-w", "-fPIC"),
    *("-fno-semantic-interposition", "-ffunction-sections", "-fdata-sections"),
)
_LINK = ("-shared", "-s", "-Wl,--gc-sections,-Bsymbolic-functions")


class BuildError(Exception):
    pass


class _Compiler:
    def __init__(self) -> None:
        self._command = shlex.split(os.environ.get("CXX") or "g++")
        python = Path(sysconfig.get_path("include"))
        missing = {}
        if not shutil.which(self._command[0]):
            missing["g++"] = f"a C++ compiler (there is no {self._command[0]})"
        if not (python / "Python.h").exists():
            missing[f"python{sysconfig.get_python_version()}-dev"] = "Python's headers"
        if missing:
            raise BuildError(
                f"the build needs {' and '.join(missing.values())}. On Debian or Ubuntu, run: "
                f"sudo apt-get install {' '.join(missing)}"
            )
        # conda keeps them outside the package.
        is_inside = (_TORCH / "include/ATen").exists()
        self.torch_root = _TORCH if is_inside else _TORCH.parents[3]
        headers = self.torch_root / "include"
        self._includes = [f"-I{SOURCE}"]
        self._includes += [
            f"-isystem{x}" for x in (headers, headers / "torch/csrc/api/include", python)
        ]

    def _run(self, *arguments: str | Path, source: str = "") -> None:
        done = subprocess.run(
            [*self._command, *arguments], input=os.fsencode(source), capture_output=True
        )
        if done.returncode:
            output = done.stderr.decode(errors="replace").splitlines()
            errors = [line for line in output if "error" in line][:10] or output[-10:]
            raise BuildError(
                "\n".join(errors)
                + f"\nthe thin library does not build for PyTorch {torch.__version__} with "
                f"{shlex.join(self._command)}. Name g++ 12 or later in CXX, or install a release "
                "of PyTorch that symport knows, or a newer symport."
            )

    def compile(self, folder: Path, work: Path) -> Path:
        """Its sources, as one translation unit."""
        target = work / f"{'-'.join(folder.parts)}.o"
        files = sorted(x.relative_to(SOURCE) for x in (SOURCE / folder).glob("*.cpp"))
        version = importlib.metadata.version("symport")
        self._run(
            *_COMPILE,
            *(("-Os", "-fvisibility=hidden") if folder.parts[0] == "bindings" else ()),
            *shlex.split(os.environ.get("CXXFLAGS", "")),
            f'-DSYMPORT_VERSION="{version}"',
            *self._includes,
            *("-c", "-xc++", "-", "-o", target),
            source="".join(f'#include "{file}"\n' for file in files),
        )
        print(f"compiled {folder}", file=sys.stderr, flush=True)
        return target

    def link(self, target: Path, *inputs: str | Path) -> None:
        folders = "$ORIGIN", PACKAGE, _TORCH / "lib"
        self._run(
            *_LINK,
            *inputs,
            *(_TORCH / "lib" / name for name in ("libtorch_cpu.so", "libc10.so")),
            *(word for folder in folders for word in ("-Xlinker", f"-rpath={folder}")),
            *(f"-Wl,-soname,{target.name}", "-o", target),
        )


def _job_count() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(len(os.sched_getaffinity(0)), memory // _BYTES_FOR_A_JOB))


def _compile_all(compiler: _Compiler, work: Path) -> dict[str, list[Path]]:
    """The objects, by their sources' top folder."""
    folders = sorted({file.parent.relative_to(SOURCE) for file in SOURCE.rglob("*.cpp")})
    objects: dict[str, list[Path]] = {}
    with ThreadPoolExecutor(_job_count()) as pool:
        compiled = pool.map(lambda folder: compiler.compile(folder, work), folders)
        for folder, each in zip(folders, compiled, strict=True):
            objects.setdefault(folder.parts[0], []).append(each)
    return objects


def _link_all(compiler: _Compiler, objects: dict[str, list[Path]], folder: Path) -> None:
    core, library = PACKAGE / "libsymport_core.so", folder / "libsymport.so"
    compiler.link(library, *objects["api"], *objects["exporter"], *objects["kernels"], core, "-ldl")
    compiler.link(
        folder / EXTENSION, *objects["bindings"], library, core, _TORCH / "lib/libtorch_python.so"
    )
    compiler.link(
        folder / "libsymport_runtime.so",
        *objects["runtime"],
        *objects["kernels"],
        SOURCE / "libsymport_ir.a",
        "-Wl,-z,nodelete,--no-undefined",
        *("-Xlinker", f"--version-script={SOURCE / 'runtime/exports.map'}"),
    )


def _write_cmake_files(folder: Path, torch_root: Path) -> None:
    """So that find_package(symport) finds this build."""
    (folder / "cmake").mkdir()
    shutil.copy(PACKAGE / "cmake/symportConfigVersion.cmake", folder / "cmake")
    (folder / "cmake/symportConfig.cmake").write_text(
        'get_filename_component(_symport_thin "${CMAKE_CURRENT_LIST_DIR}/.." ABSOLUTE)\n'
        f"set(SYMPORT_TORCH_ROOT [===[{torch_root}]===])\n"
        f"include([===[{PACKAGE}/cmake/symportConfig.cmake]===])\n",
        encoding="utf-8",
    )


def build() -> Path:
    """Gives its folder, which appears whole or not at all."""
    folder = build_folder()
    if folder.is_dir():
        return folder
    compiler = _Compiler()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as name:
        work = Path(name)
        (made := work / "made").mkdir()
        _link_all(compiler, _compile_all(compiler, work), made)
        _write_cmake_files(made, compiler.torch_root)
        if not folder.is_dir():  # unless another process was quicker
            made.rename(folder)
    for outdated in set(folder.parent.glob("[!.]*")) - {folder}:
        shutil.rmtree(outdated)
    return folder
