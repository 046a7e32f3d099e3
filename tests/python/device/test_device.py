import os
import subprocess
import sys
from pathlib import Path

import pytest
import symport
import torch
from custom_support import function


@pytest.mark.skipif(torch.backends.cuda.is_built(), reason="this PyTorch has CUDA's own kernels")
def test_models_on_a_simulated_gpu(native_folder):
    cases = Path(__file__).with_name("test_cuda.py")
    settings = {
        "SYMPORT_SIMULATED_CUDA": str(native_folder / "libsimulated_cuda.so"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = [sys.executable, "-m", "pytest", "-q", "-p", "device.simulated_cuda", cases]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout


def test_a_model_without_values_is_refused():
    with pytest.raises(symport.ExportError, match=r"'weight' is on the meta device"):
        symport.export(torch.nn.Linear(2, 2, device="meta"), torch.ones(1, 2))
    with pytest.raises(symport.ExportError, match=r"'input' is on the meta device"):
        symport.export(torch.nn.Tanh(), torch.ones(1, 2, device="meta"))


def test_another_default_device_does_not_reach_the_exports_own_tensors(tmp_path):
    scale = function(torch.mul, lambda g, x, gain: g.op("Mul", x, gain))

    def model(x):
        return torch.norm_except_dim(scale.apply(x, 2.0), 2, 1)

    x = torch.rand(3, 4)
    with torch.device("meta"):
        exported = symport.export(model, x, verify="onnxruntime", report=tmp_path / "page.html")
    torch.testing.assert_close(exported(x), (model(x),))


@pytest.mark.parametrize(
    "switch", ["torch.set_float32_matmul_precision('high')", "matmul.fp32_precision = 'tf32'"]
)
def test_gpus_compute_in_full_float32_meanwhile(switch):
    script = f"""
import symport, torch
cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
{switch}
def precisions():
    return {{backend.fp32_precision for backend in (matmul, cudnn.conv, cudnn.rnn)}}
def model(x):
    assert precisions() == {{"ieee"}} and not cudnn.allow_tf32 and not matmul.allow_tf32
    return x + 1
symport.export(model, torch.ones(2))
assert precisions() == {{"tf32"}} and cudnn.allow_tf32
"""
    subprocess.run([sys.executable, "-c", script], check=True)
