"""Swaps a symbolic's custom nodes for the ai.symport node that their metadata holds."""

from collections.abc import Callable, Iterator

import onnx
from google.protobuf import json_format

GROUP_KEY = "symport.group"
STAND_IN_KEY = "symport.stand_in"


def text_attribute(node: onnx.NodeProto, name: str) -> str:
    return next((a.s.decode() for a in node.attribute if a.name == name), "")


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Each graph comes before its subgraphs, so the caller may change its nodes."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_graphs(attribute.g)


def swap_stand_ins(
    model: onnx.ModelProto, wanted: Callable[[onnx.NodeProto, list[onnx.NodeProto]], bool]
) -> bool:
    """Swaps each group for which `wanted(stand_in, nodes)`, and says whether there was one."""
    swapped = [_swap_in_graph(graph, wanted) for graph in all_graphs(model.graph)]
    if any(swapped):
        _drop_unused_constants(model.graph)
    if any(swapped) and all(opset.domain != "ai.symport" for opset in model.opset_import):
        model.opset_import.add(domain="ai.symport", version=1)
    return any(swapped)


def _drop_unused_constants(graph: onnx.GraphProto) -> None:
    """ONNX Runtime would print a warning for each."""
    graphs = list(all_graphs(graph))
    used = {name for each in graphs for node in each.node for name in node.input}
    used |= {value.name for each in graphs for value in (*each.input, *each.output)}
    for position in reversed(range(len(graph.initializer))):
        if graph.initializer[position].name not in used:
            del graph.initializer[position]


def _swap_in_graph(
    graph: onnx.GraphProto, wanted: Callable[[onnx.NodeProto, list[onnx.NodeProto]], bool]
) -> bool:
    groups: dict[str, list[int]] = {}
    stand_ins: dict[str, onnx.NodeProto] = {}
    for position, node in enumerate(graph.node):
        metadata = {entry.key: entry.value for entry in node.metadata_props}
        if (group := metadata.get(GROUP_KEY)) is not None:
            groups.setdefault(group, []).append(position)
            if STAND_IN_KEY in metadata:
                stand_ins[group] = json_format.Parse(metadata[STAND_IN_KEY], onnx.NodeProto())

    dropped: list[int] = []
    swapped = False
    for group, stand_in in stand_ins.items():
        *others, last = groups[group]
        if wanted(stand_in, [graph.node[position] for position in groups[group]]):
            graph.node[last].CopyFrom(stand_in)
            dropped += others
            swapped = True
    for position in sorted(dropped, reverse=True):
        del graph.node[position]
    return swapped
