"""A failed export leaves the old files as they were, and nothing else."""

import _thread
import collections
import contextlib
import errno
import functools
import os
import resource
import signal
import subprocess
import sys
import time

import pytest
import symport
import torch
from symport._exporting import progress
from torch import nn

X = torch.linspace(-1, 1, 128).reshape(2, 64)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def path(tmp_path):
    """An old model, which must survive the test."""
    symport.export(nn.Linear(64, 64), X, tmp_path / "model.onnx", external_data=True)
    before = contents(tmp_path)
    yield tmp_path / "model.onnx"
    assert contents(tmp_path) == before


def test_refusal(path):
    with pytest.raises(symport.ExportError):
        symport.export(symport.opaque(torch.sin), X, path, custom_ops="forbid")


@pytest.mark.parametrize("options", [{"external_data": True}, {}])
def test_disk_is_full(path, options):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match=r"model\.onnx") as caught:
            symport.export(nn.Linear(64, 8192), X, path, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG


@pytest.mark.parametrize("option", ["f", "report"])
def test_missing_folder_is_refused_before_the_model_runs(path, option):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        symport.export(pytest.fail, X, **{"f": path, option: path.parent / "nowhere" / "a"})


@pytest.mark.parametrize("step", ["translating", "optimizing", "running the graph"])
def test_interrupt_stops_native_work(path, monkeypatch, request, step):
    # A shell starts a background job with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def export(report, f):
        watching = functools.partial(contextlib.nullcontext, report)
        monkeypatch.setattr(sys.modules["symport._exporting.export"], "progress", watching)
        symport.export(nn.Sequential(nn.Linear(64, 64), nn.Tanh()), X, f)

    export((steps := []).append, None)
    # No Python code runs in this callback, so only C++ can notice the signal.
    others = collections.defaultdict(_thread.interrupt_main, dict.fromkeys(set(steps) - {step}))
    with pytest.raises(KeyboardInterrupt) as caught:
        export(others.__getitem__, path)
    # Translating also asks Python for users' symbolics, which may notice it first.
    assert caught.traceback[-1].name in ("_export_program", "translation_of_operator")


def test_progress_shows_on_a_terminal_and_is_erased(monkeypatch, capfd):
    def slow(x):
        time.sleep(0.3)
        return x + 1

    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.05)
    symport.export(slow, X, verify=False)
    assert capfd.readouterr().err == ""
    reader, writer = os.openpty()
    with (
        open(reader, "rb", 0) as screen,
        open(writer, "w") as terminal,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stderr", terminal)
        symport.export(slow, X, verify=False)
        print("end", file=terminal, flush=True)
        shown = b""
        while b"end" not in shown:
            shown += screen.read(4096)
    assert b" s, tracing on the example" in shown and b"\r\x1b[Kend" in shown


def test_paths_of_any_script_and_data_that_moves_with_the_file(tmp_path):
    model, folder = nn.Linear(64, 64), tmp_path / "模型 1"
    folder.mkdir()
    symport.export(model, X, os.fsencode(folder / "réseau.onnx"), external_data=True)
    session = symport.session(folder.rename(tmp_path / "moved") / "réseau.onnx")
    (got,) = session.run(None, {"input": X.numpy()})
    torch.testing.assert_close(torch.from_numpy(got), model(X))


EXPORT = """
import sys, symport, torch
torch.manual_seed(0)
model = torch.nn.TransformerEncoderLayer(8, 2, 16)
symport.export(model, torch.randn(3, 2, 8), sys.argv[1], dynamic_axes={"src": {0: "t", 1: "n"}})
"""


def test_another_process_writes_the_same_bytes(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-c", EXPORT, tmp_path / "a"], check=True)
    monkeypatch.setattr(sys, "argv", ["", tmp_path / "b"])
    exec(EXPORT)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
