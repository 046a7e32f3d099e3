"""Swaps a symbolic's custom nodes for the ai.symport node that their metadata holds."""

from collections.abc import Callable

import onnx
from google.protobuf import json_format

from .._protos import all_graphs, metadata_of

GROUP_KEY = "symport.group"
STAND_IN_KEY = "symport.stand_in"


def swap_stand_ins(
    model: onnx.ModelProto, wanted: Callable[[onnx.NodeProto, list[onnx.NodeProto]], bool]
) -> bool:
    """Swaps each group for which `wanted(stand_in, nodes)`, and says whether there was one."""
    swapped = [_swap_in_graph(graph, wanted) for graph in all_graphs(model.graph)]
    if not any(swapped):
        return False
    _drop_unused_constants(model.graph)
    if all(opset.domain != "ai.symport" for opset in model.opset_import):
        model.opset_import.add(domain="ai.symport", version=1)
    return True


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
        metadata = metadata_of(node)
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
