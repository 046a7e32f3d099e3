"""Exports a Function whose symbolic is one node with two outputs, in a domain of its own.

The symbolic states neither the number of outputs nor their types. The file declares them, and those
of all that follows. symport.session runs the node by the Function's forward.
"""

import tempfile

import symport
import torch
from agreement import compare, describe


class Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, epsilon):
        variance, mean = torch.var_mean(x, dim=1)
        return [mean, (variance + epsilon).sqrt()]

    @staticmethod
    def symbolic(g, x, epsilon):
        return g.op("com.example::Moments", x, epsilon_f=epsilon)


class Standardize(torch.nn.Module):
    def forward(self, x):
        mean, deviation = Moments.apply(x, 1e-5)
        return (x - mean[:, None]) / deviation[:, None], mean


print("A symbolic with two outputs, in symport.session")
model = Standardize()
with tempfile.TemporaryDirectory() as folder:
    path = f"{folder}/standardize.onnx"
    axes = {"x": {0: "batch", 1: "time"}}
    names = ["standardized", "mean"]
    symport.export(model, (torch.randn(3, 10, 4),), path, dynamic_axes=axes, output_names=names)
    describe(path)
    session = symport.session(path)
for batch, time in ((1, 2), (8, 50)):
    compare(session, model, torch.randn(batch, time, 4))
