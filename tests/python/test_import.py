import importlib

import pytest
import torch
from symport import _torch_check


def test_another_torch_is_refused_by_name(monkeypatch):
    built = torch.__version__.partition("+")[0]
    monkeypatch.setattr(torch, "__version__", f"{built}+cu130")
    importlib.reload(_torch_check)
    monkeypatch.setattr(torch, "__version__", "1.13.1+cpu")
    with pytest.raises(ImportError, match=rf"built against PyTorch {built}.*1\.13\.1\+cpu"):
        importlib.reload(_torch_check)
