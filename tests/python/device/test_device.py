import subprocess
import sys
from pathlib import Path

import pytest
import symport
import torch
from custom_support import function


def test_models_on_a_device_that_the_host_cannot_read(tmp_path):
    cases = Path(__file__).with_name("remote_cases.py")
    subprocess.run([sys.executable, cases, tmp_path], check=True)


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


def test_gpus_compute_in_full_float32_meanwhile(monkeypatch):
    backends = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn
    monkeypatch.setattr(backends[0], "fp32_precision", "tf32")
    with symport._inputs.devices.full_precision([torch.device("cuda")]):
        assert {backend.fp32_precision for backend in backends} == {"ieee"}
    assert {backend.fp32_precision for backend in backends} == {"tf32"}
