"""Checks of files that have custom nodes."""

import io

import onnx
import pytest
import support
import symport
import torch

ROWS = support.floats("n", 6)

expects_custom_nodes = pytest.mark.filterwarnings("ignore:The file has custom nodes")


def function(forward, symbolic=None):
    """An autograd.Function whose forward takes no context."""
    methods = {"forward": staticmethod(lambda ctx, *args: forward(*args))}
    if symbolic:
        methods["symbolic"] = staticmethod(symbolic)
    return type("Made", (torch.autograd.Function,), methods)


def check_standard(model, *inputs, **options):
    return support.check(model, *inputs, custom_ops="forbid", **options)


def check_custom(model, *inputs, **options):
    def open_session(proto):
        return symport.session(proto.SerializeToString())

    return support.check(model, *inputs, open_session=open_session, **options)


def report_of(model, *args, **options):
    return symport.export(support.Fn(model), args, io.BytesIO(), **options)


def custom_nodes(proto):
    return [node for node in proto.graph.node if node.domain]


def custom_ops(proto):
    return [f"{node.domain}::{node.op_type}" for node in custom_nodes(proto)]


def attributes(node):
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def output_shapes(proto):
    return [support.declared_shape(output) for output in proto.graph.output]


def through_numpy(x):
    """The same values, by a way that no trace can follow."""
    return torch.from_numpy(x.numpy(force=True).copy())
