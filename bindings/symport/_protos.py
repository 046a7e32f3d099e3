"""Reads parts of ONNX's messages."""

from collections.abc import Iterator

import onnx


def text(value: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def text_attribute(node: onnx.NodeProto, name: str) -> str:
    return next((text(a.s) for a in node.attribute if a.name == name), "")


def metadata_of(owner: onnx.ModelProto | onnx.NodeProto) -> dict[str, str]:
    return {entry.key: text(entry.value) for entry in owner.metadata_props}


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Each graph comes before its subgraphs, so the caller may change its nodes."""
    yield graph
    for node in graph.node:
        yield from _graphs_inside(node)


def nodes_inside(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    return (inner for graph in _graphs_inside(node) for inner in graph.node)


def _graphs_inside(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield from all_graphs(attribute.g)
