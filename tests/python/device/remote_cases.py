"""Exports models on the remote device, and holds the files to the same models on the host."""

import copy
import faulthandler
import sys
import warnings
from pathlib import Path

import remote_device
import symport
import torch
from _symport_entry import command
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


def only_on_the_device(x: torch.Tensor) -> torch.Tensor:
    assert x.device == remote_device.DEVICE
    return torch.from_numpy(x.cpu().numpy() * 2).to(x.device)


def export_kernels_that_the_host_cannot_run():
    x = torch.rand(3, 4)
    for name, devices in (("for_one", remote_device.DEVICE.type), ("for_all", None)):
        op = torch.library.custom_op(
            f"remote_cases::{name}", only_on_the_device, mutates_args=(), device_types=devices
        )
        exported = symport.export(op, x.to(remote_device.DEVICE), dynamic_axes={"input_0": [0]})
        torch.testing.assert_close(exported(x[:2]), (x[:2] * 2,))


def export_a_kernel_with_an_argument_on_the_host():
    @torch.library.custom_op("remote_cases::mixed", mutates_args=())
    def mixed(x: torch.Tensor, gains: torch.Tensor) -> torch.Tensor:
        places.add((x.device.type, gains.device.type))
        return torch.from_numpy(x.cpu().numpy() * gains.numpy()).to(x.device)

    places, x, gains = set(), torch.rand(3, 4), torch.rand(4)
    exported = symport.export(mixed, (x.to(remote_device.DEVICE), gains))
    torch.testing.assert_close(exported(x, gains), (x * gains,))
    assert places == {("remote", "cpu")}


def export_with_a_probe_past_the_end_of_a_table():
    table = nn.Embedding(3, 4).to(remote_device.DEVICE)
    model = nn.Sequential(table)
    model.forward = lambda x: x + table(torch.arange(x.size(0), device=x.device))
    x = torch.rand(3, 4).to(remote_device.DEVICE)
    exported = symport.export(model, x, input_names=["x"], dynamic_axes={"x": {0: "n"}})
    torch.testing.assert_close(exported(x[:2].cpu()), (model(x[:2]).cpu(),))


def export_a_symbolic_with_constants_on_the_device():
    x, gain, shift = torch.rand(3, 4), torch.rand(4), torch.rand(4)
    remote_x, remote_gain, remote_shift = (t.to(remote_device.DEVICE) for t in (x, gain, shift))

    class Affine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, gain):
            return x * gain + remote_shift

        @staticmethod
        def symbolic(g, x, gain):
            return g.op("Add", g.op("Mul", x, gain), g.op("Constant", value_t=remote_shift))

    exported = symport.export(lambda x: Affine.apply(x, remote_gain), remote_x)
    torch.testing.assert_close(exported(x), (x * gain + shift,))


def export_from_the_command_line(folder):
    Path(source := f"{folder}/placed.py").write_text(
        "import torch\nmodel = torch.nn.Linear(4, 2).to('remote')"
    )
    line = ["export", f"{source}:model", "-i", "float32[n=2,4]", "-o", f"{folder}/placed.onnx"]
    assert command.main(line) == 0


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
    export_kernels_that_the_host_cannot_run()
    export_a_kernel_with_an_argument_on_the_host()
    export_with_a_probe_past_the_end_of_a_table()
    export_a_symbolic_with_constants_on_the_device()
    export_from_the_command_line(folder)


if __name__ == "__main__":
    main(sys.argv[1])
