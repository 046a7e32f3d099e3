"""Exports models on the remote device, and holds the files to the same models on the host."""

import copy
import faulthandler
import sys
import warnings

import remote_device
import symport
import torch
from symport.testing import assert_exports
from torch import nn


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4), nn.ReLU(inplace=True))
        self.head = nn.Linear(4, 300)

    def forward(self, x):
        return self.head(self.features(x[..., None]).flatten(1)).softmax(-1)


class Traced(nn.Module):
    """Writes in place, makes tensors, moves them, and branches on a size and on the data."""

    def forward(self, x):
        y = x + torch.arange(x.size(0), device=x.device)[:, None]
        y[:, 0] = torch.tensor(2.0, device=x.device)
        y = (y.cpu() * torch.tensor([1.0, 2, 3, 4])).to(x.device)
        y = y * int(x.size(0)) if x.size(0) > 1 else -y
        return y.sin() if x.sum() > 0 else y.cos()


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2


class Custom(nn.Module):
    def forward(self, x):
        return symport.opaque(torch.sin)(Doubling.apply(x)) + 1


def main(folder):
    faulthandler.enable()
    warnings.simplefilter("ignore", symport.ExportWarning)
    device, axes = remote_device.DEVICE, {"dynamic_axes": {"x": {0: "n"}}}
    for model in (Network().eval(), Traced(), Custom()):
        remote, x, path = (
            copy.deepcopy(model).to(device),
            torch.rand(3, 4).to(device),
            f"{folder}/a",
        )
        # PyTorch cannot call a Python backend's fallback from torch.tensor under a dispatch mode.
        page = not isinstance(model, Traced) and f"{path}.html"
        report = symport.export(remote, x, path, verify="onnxruntime", report=page, **axes)
        assert not report.unverified_axes
        for other in (torch.rand(1, 4), -torch.rand(6, 4)):
            (got,) = symport.session(path).run(None, {"x": other.numpy()})
            torch.testing.assert_close(torch.from_numpy(got), model(other), rtol=1e-4, atol=1e-4)
        assert_exports(remote, x, **axes)


if __name__ == "__main__":
    main(sys.argv[1])
