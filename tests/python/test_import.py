"""Choosing the thin library, and building one. scripts/check_packages.sh runs a real build."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import symport
import torch
from _symport_entry import command, thin

RELEASE = thin.release_of(torch.__version__)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    monkeypatch.setattr("importlib.metadata.version", lambda _: symport.__version__)
    return tmp_path / "my cache"


def use_compiler(monkeypatch, folder, script):
    (folder / "cxx").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "cxx").chmod(0o755)
    monkeypatch.setenv("CXX", shlex.quote(str(folder / "cxx")))


@pytest.fixture
def unknown_torch(monkeypatch, tmp_path):
    monkeypatch.setattr(torch, "__version__", "9.0.0+cpu")
    use_compiler(monkeypatch, tmp_path, 'for last; do :; done; cat >"$last"')


@pytest.mark.parametrize("build", ["", "+cpu", "+cu130"])
def test_each_build_of_a_release_has_the_same_thin_library(monkeypatch, build):
    monkeypatch.setattr(torch, "__version__", RELEASE + build)
    assert thin.thin_folder() == Path(symport.runtime_library()).parent


@pytest.mark.parametrize("version", ["1.13.1+cpu", f"{RELEASE}a0+git1234", f"{RELEASE}.dev1+cpu"])
def test_another_torch_is_refused_by_name(monkeypatch, version):
    monkeypatch.setattr(torch, "__version__", version)
    with pytest.raises(ImportError) as raised:
        thin.thin_folder()
    assert all(text in str(raised.value) for text in (version, RELEASE, "build-thin"))


def test_the_command_line_gives_the_way_out_without_a_traceback():
    script = "import torch, runpy; torch.__version__ = '9.0.0'; runpy.run_module('_symport_entry')"
    done = subprocess.run([sys.executable, "-c", script, "ops"], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("symport: PyTorch 9.0.0 is installed")


def test_a_built_library_is_kept_and_chosen(unknown_torch, cache, monkeypatch, tmp_path):
    assert command.main(["build-thin"]) == 0
    folder = thin.thin_folder()
    assert folder.is_relative_to(cache)
    assert set(os.listdir(folder)) == {
        thin.EXTENSION,
        "libsymport.so",
        "libsymport_runtime.so",
        "cmake",
    }
    use_compiler(monkeypatch, tmp_path, "exit 1")
    assert command.main(["build-thin"]) == 0


def test_a_library_that_was_built_for_other_sources_is_not_used(unknown_torch, monkeypatch):
    assert command.main(["build-thin"]) == 0
    monkeypatch.setattr(thin, "SOURCE", thin.SOURCE / "kernels")
    with pytest.raises(thin.NoThinLibrary):
        thin.thin_folder()


def test_a_failed_build_leaves_nothing(unknown_torch, monkeypatch, tmp_path, capsys):
    use_compiler(
        monkeypatch, tmp_path, "cat >/dev/null; echo 'x.h:1: error: no such member' >&2; exit 1"
    )
    assert command.main(["build-thin"]) == 2
    assert "error: no such member" in capsys.readouterr().err
    assert os.listdir(thin.builds_folder()) == []


def test_a_missing_compiler_is_named_with_its_package(unknown_torch, monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert command.main(["build-thin"]) == 2
    assert "apt-get install g++" in capsys.readouterr().err


def symbols(library, *options):
    command = ["nm", "--dynamic", "--demangle", "--format=just-symbols", *options, library]
    return subprocess.check_output(command, text=True).splitlines()


def test_the_core_has_no_pytorch_and_shows_no_onnx():
    core = thin.PACKAGE / "libsymport_core.so"
    needed, given = symbols(core, "--undefined-only"), symbols(core, "--defined-only")
    assert needed and given
    assert [
        x for x in needed if x.startswith(("at::", "c10::", "torch::", "Py", "symport_onnx"))
    ] == []
    assert [x for x in given if "symport" not in x or "onnx::" in x] == []
