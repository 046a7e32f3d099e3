"""A model with both kinds of custom node. As a script, it exports itself to the given path."""

import sys

import numpy as np
import symport
import torch


class Quantiles(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, settings):
        found = np.quantile(x.numpy(force=True), settings["at"], axis=1, method=settings["method"])
        return torch.from_numpy(found.T.astype(np.float32, order="C"))


class Model(torch.nn.Module):
    def forward(self, x):
        sums = torch.zeros_like(x)
        torch.ops.native.running_sum(torch.ops.native.softsign(x, 0.1), sums)
        return Quantiles.apply(sums, {"at": (0.25, 0.9), "method": "nearest"})


if __name__ == "__main__":
    sys.path.append(sys.argv[2])
    __import__("native_kernels")
    axes = {"x": {0: "batch"}}
    symport.export(Model(), (torch.randn(3, 6),), sys.argv[1], input_names=["x"], dynamic_axes=axes)
