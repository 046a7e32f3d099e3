"""Files that one process exports and another runs."""

import subprocess
import sys
from pathlib import Path

import custom_model
import onnx
import pytest
import symport
import torch
from support import Fn

X = torch.linspace(-3, 4, 30).sin().reshape(5, 6)


def assert_runs_with_the_function(path):
    with pytest.raises(LookupError, match="Quantiles"):
        symport.session(path)
    (got,) = symport.session(path, [custom_model.Quantiles]).run(None, {"x": X.numpy()})
    torch.testing.assert_close(torch.from_numpy(got), custom_model.Model()(X))


def test_file_of_another_process_runs(native, native_folder, tmp_path):
    path = tmp_path / "model.onnx"
    subprocess.run([sys.executable, custom_model.__file__, path, native_folder], check=True)
    assert_runs_with_the_function(path)


def test_file_of_format_1_runs(native):
    """The file stands for those that users have stored, so it is never written anew."""
    assert_runs_with_the_function(Path(__file__).with_name("format_1.onnx"))


def test_exported_operators_run_in_a_program_without_python(
    native, native_folder, run_model, tmp_path
):
    def detect(x):
        threshold = x.size(0) / 50  # not a constant, so the bundled kernel becomes a custom node
        boxes = torch.ops.native.softsign(x[:, :4], 2.0).cumsum(1).abs().sort().values
        return boxes, torch.ops.symport.nms(boxes, x[:, 4], threshold)

    path = tmp_path / "model.onnx"
    with pytest.warns(symport.ExportWarning):
        symport.export(Fn(detect), (X[:3],), path, input_names=["x"], dynamic_axes={"x": [0]})
    assert [node.op_type for node in onnx.load(path).graph.node].count("Operator") == 2

    libraries = symport.runtime_library(), path, native_folder / "libnative_operators.so"
    text = " ".join(map(str, [*X.shape, *X.flatten().tolist()]))
    command = [run_model, *libraries]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line, wanted in zip(done.stdout.splitlines(), detect(X), strict=True):
        got = torch.tensor([float(word) for word in line.split()])
        torch.testing.assert_close(got, wanted.flatten().float())
