import subprocess
import sys
from pathlib import Path

import pytest
import symport
import torch


def test_models_on_a_device_that_the_host_cannot_read(tmp_path):
    cases = Path(__file__).with_name("remote_cases.py")
    subprocess.run([sys.executable, cases, tmp_path], check=True)


def test_a_model_without_values_is_refused():
    with pytest.raises(symport.ExportError, match=r"'weight' is on the meta device"):
        symport.export(torch.nn.Linear(2, 2, device="meta"), torch.ones(1, 2))
    with pytest.raises(symport.ExportError, match=r"'input' is on the meta device"):
        symport.export(torch.nn.Tanh(), torch.ones(1, 2, device="meta"))


def test_gpus_compute_in_full_float32_meanwhile(monkeypatch):
    backends = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn
    monkeypatch.setattr(backends[0], "fp32_precision", "tf32")
    with symport._inputs.devices.full_precision([torch.device("cuda")]):
        assert {backend.fp32_precision for backend in backends} == {"ieee"}
    assert {backend.fp32_precision for backend in backends} == {"tf32"}
