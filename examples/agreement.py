"""What the examples share: running a file at sizes that the exporter never saw."""

import warnings

import numpy as np
import onnx
import symport
import torch

# The examples print what the warning about custom nodes would say.
warnings.simplefilter("ignore", symport.ExportWarning)


def describe(path):
    graph = onnx.load(path).graph
    custom = [f"{node.domain}::{node.op_type}" for node in graph.node if node.domain]
    print(f"  {len(graph.node)} nodes; custom: {', '.join(custom) or 'none'}")
    for output in graph.output:
        kind = output.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
        sizes = ", ".join(axis.dim_param or str(axis.dim_value) for axis in kind.shape.dim)
        print(f"  {output.name}: {dtype}[{sizes}]")


def compare(session, model, *args):
    """Prints how far the file is from PyTorch, and raises if that is more than rounding."""
    feed = {each.name: arg.numpy() for each, arg in zip(session.get_inputs(), args, strict=True)}
    with torch.no_grad():
        wanted = [result.numpy() for result in model(*args) if result is not None]
    pairs = list(zip(session.run(None, feed), wanted, strict=True))
    for got, result in pairs:
        torch.testing.assert_close(got, result, rtol=1e-4, atol=1e-5)
    largest = max(np.abs(got - result).max() for got, result in pairs)
    print(f"  at {list(args[0].shape)}, ONNX Runtime agrees with PyTorch to {largest:.1e}")
