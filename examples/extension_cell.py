"""Exports a recurrent cell whose autograd.Function calls a C++ extension.

A kernel made of ATen calls becomes standard ONNX. One that fills memory through pointers becomes a
custom node, which symport.session runs.
"""

import tempfile
from pathlib import Path

import onnxruntime
import symport
import torch
from agreement import compare, describe
from torch.utils import cpp_extension

print("Building the C++ extension (the first time takes about a minute)", flush=True)
extension = cpp_extension.load("symport_example_cell", [str(Path(__file__).with_suffix(".cpp"))])


class AtenStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, state, weight, bias):
        return tuple(extension.with_aten(x, state, weight, bias))


class PointerStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, state, weight, bias):
        return tuple(extension.with_pointers(x, state, weight, bias))


class Cell(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.linear = step, torch.nn.Linear(32 + 128, 2 * 128)

    def forward(self, x, state):
        return self.step.apply(x, state, self.linear.weight, self.linear.bias)


def inputs(batch):
    return torch.randn(batch, 32), torch.randn(batch, 128)


def show(title, cell, open_session):
    print(title)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/cell.onnx"
        axes = {"x": {0: "batch"}, "state": {0: "batch"}}
        symport.export(cell, inputs(16), path, dynamic_axes=axes, output_names=["next", "gate"])
        describe(path)
        session = open_session(path)
    for batch in (1, 50):
        compare(session, cell, *inputs(batch))


show("A kernel of ATen calls, in a stock runtime", Cell(AtenStep), onnxruntime.InferenceSession)
show(
    "A kernel that writes through pointers, in symport.session", Cell(PointerStep), symport.session
)
