"""Builds examples/cpp/plugin against the package, as a user would, and runs it."""

import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import symport
import torch
from support import declared_shape, op_types, stock_session

SOURCE = Path(__file__).parents[3] / "examples/cpp/plugin"

# In a process of its own, since a plug-in cannot be unloaded.
WITH_PLUGIN = """
import sys, symport, torch
symport.load_plugin(sys.argv[1])

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Linear(4, 5)

    def forward(self, x):
        low, high = torch.ops.demo.row_range(torch.ops.demo.softsign(self.mix(x), 2.0))
        return high - low

torch.jit.script(Model()).save("custom.pt")
symport.export(Model(), torch.randn(3, 4), "python.onnx", dynamic_axes={"x": {0: "batch"}})
"""


def test_example_project(tmp_path):
    def execute(*command, status=0):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    execute("cmake", "-S", SOURCE, "-B", ".", f"-DCMAKE_PREFIX_PATH={symport.cmake_prefix_path}")
    execute("cmake", "--build", ".")
    assert "python" not in [line.split()[0][3:9] for line in execute("ldd", "convert").splitlines()]

    (tmp_path / "model.py").write_text(WITH_PLUGIN)  # TorchScript reads the source
    execute(sys.executable, "model.py", "libdemo_plugin.so")
    assert "verified on" in execute("./convert", "custom.pt", "4", "cpp.onnx", "libdemo_plugin.so")
    for name in ("python.onnx", "cpp.onnx"):
        proto = onnx.load(tmp_path / name)
        assert op_types(proto) == ["Gemm", "Softsign", "Mul", "RowRange", "Sub"]
        assert declared_shape(proto.graph.output[0]) == ["batch"]

    assert "demo::" in execute("./convert", "custom.pt", "4", "none.onnx", status=1)
    assert "cannot be loaded" in execute("./convert", "cpp.onnx", "4", "none.onnx", status=1)
    assert not (tmp_path / "none.onnx").exists()

    def running_sums(x):
        rows = [x[0]]
        for i in range(1, x.size(0)):
            rows.append(rows[-1] + x[i])
        return torch.stack(rows)

    torch.jit.script(running_sums).save(str(tmp_path / "loop.pt"))
    execute("./convert", "loop.pt", "4", "loop.onnx")
    x = torch.randn(6, 4)
    (got,) = stock_session(onnx.load(tmp_path / "loop.onnx")).run(None, {"x": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(got), x.cumsum(0))


def test_library_that_is_no_plugin_is_refused(tmp_path):
    with pytest.raises(symport.ExportError, match="no SYMPORT_PLUGIN block"):
        symport.load_plugin(symport.runtime_library())
    with pytest.raises(symport.ExportError, match=r"missing\.so"):
        symport.load_plugin(tmp_path / "missing.so")
