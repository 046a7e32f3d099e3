"""Exports a function and holds the file to eager PyTorch, in ONNX Runtime, at unseen sizes."""

import dataclasses
import io
from collections.abc import Callable

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import symport
import torch
from torch.utils import _pytree as pytree

# The sizes that named axes take. The exporter sees only the first set.
SIZES = (
    {"n": 3, "t": 5, "h": 8, "w": 6},
    {"n": 2, "t": 8, "h": 11, "w": 13},
    {"n": 1, "t": 4, "h": 7, "w": 10},
)


@dataclasses.dataclass
class Input:
    """A tensor to draw for each run. An axis is a number, or a name from SIZES to be dynamic."""

    axes: tuple[int | str, ...]
    draw: Callable[[list[int], dict[str, int]], torch.Tensor]

    def tensor(self, sizes):
        return self.draw([sizes.get(axis, axis) for axis in self.axes], sizes)

    def map(self, change):
        return Input(self.axes, lambda shape, sizes: change(self.draw(shape, sizes)))


def floats(*axes, dtype=torch.float32):
    return Input(axes, lambda shape, _: torch.randn(shape).to(dtype))


def uniform(*axes, low=0.1, high=0.9, dtype=torch.float32):
    return Input(axes, lambda shape, _: torch.empty(shape).uniform_(low, high).to(dtype))


def ints(*axes, low=0, high=10, dtype=torch.int64):
    """`high` is excluded, and may name an axis."""
    return Input(
        axes, lambda shape, sizes: torch.randint(low, sizes.get(high, high), shape, dtype=dtype)
    )


def bools(*axes):
    return Input(axes, lambda shape, _: torch.rand(shape) < 0.5)


class Fn(torch.nn.Module):
    """A module made of a function and the submodules that it closes over."""

    def __init__(self, fn, *parts):
        super().__init__()
        self.fn, self.parts = fn, torch.nn.ModuleList(parts)

    def forward(self, *args):
        return self.fn(*args)


def tensors(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def op_types(proto):
    return [node.op_type for node in proto.graph.node]


def nodes_of(graph):
    for node in graph.node:
        yield node
        for body in (x.g for x in node.attribute if x.HasField("g")):
            yield from nodes_of(body)


def count_of(proto, op):
    return sum(node.op_type == op for node in nodes_of(proto.graph))


def declared_shape(value):
    return [d.dim_param or d.dim_value for d in value.type.tensor_type.shape.dim]


def export(model, *inputs, sizes=SIZES, **options):
    """The file, as a ModelProto. Its inputs are in0, in1 and so on."""
    names = [f"in{i}" for i in range(len(inputs))]
    dynamic = {
        name: {i: axis for i, axis in enumerate(spec.axes) if isinstance(axis, str)}
        for name, spec in zip(names, inputs, strict=True)
    }
    model = model if isinstance(model, torch.nn.Module) else Fn(model)
    args = tuple(spec.tensor(sizes[0]) for spec in inputs)
    symport.export(
        model, args, file := io.BytesIO(), input_names=names, dynamic_axes=dynamic, **options
    )
    return onnx.load_from_string(file.getvalue())


def stock_session(proto):
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 1
    return ort.InferenceSession(proto.SerializeToString(), settings, ["CPUExecutionProvider"])


def run(session, *args):
    feed = {f"in{i}": arg.numpy(force=True) for i, arg in enumerate(args)}
    return [torch.from_numpy(np.asarray(output)) for output in session.run(None, feed)]


def check(model, *inputs, sizes=SIZES, tolerance=1e-4, open_session=stock_session, **options):
    """Asserts that the file agrees with eager at each set of sizes, and returns it."""
    torch.manual_seed(0)
    proto = export(model, *inputs, sizes=sizes, **options)
    onnx.checker.check_model(proto, full_check=True)
    session = open_session(proto)
    if isinstance(model, torch.nn.Module):
        model.eval()
    for chosen in sizes:
        args = [spec.tensor(chosen) for spec in inputs]
        with torch.no_grad():
            wanted = [x.cpu() for x in tensors(model(*(arg.clone() for arg in args)))]
        got = run(session, *args)
        torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)
        for output, tensor in zip(proto.graph.output, wanted, strict=True):
            declared = [chosen.get(size, size) for size in declared_shape(output)]
            pairs = zip(declared, tensor.shape, strict=True)
            assert all(isinstance(said, str) or said == size for said, size in pairs), declared
    return proto


def row(name, model, *inputs, opsets=(11, 20, 23), **options):
    """One line of an operator table: see `table`."""
    return pytest.param(model, inputs, opsets, options, id=name)


def table(*rows):
    """A test that runs `check` on each row, at each of the row's opsets."""

    @pytest.mark.parametrize(("model", "inputs", "opsets", "options"), rows)
    def test(model, inputs, opsets, options):
        for opset in opsets:
            proto = check(model, *inputs, opset_version=opset, custom_ops="forbid", **options)
            assert [entry.version for entry in proto.opset_import] == [opset]

    return test
