"""Compares the values inside a file, in ONNX Runtime, with those that PyTorch computes.

Values are paired by their contents and not by their names, so any exporter's file will do.
"""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .. import _C
from .._calls import flat_tensors
from .._protos import metadata_of, nodes_inside, text
from .file_runner import FileRunner

# Gives the relative error of the first tensor against the second, and what differs, if anything.
Compare = Callable[[torch.Tensor, torch.Tensor], tuple[float, str]]

# A value that is further than this from all of PyTorch's is taken to have no counterpart.
_FURTHEST_COUNTERPART = 0.05
_SAMPLED_ELEMENTS = 64
_MOST_CANDIDATES = 8


@dataclasses.dataclass(frozen=True)
class LayerError:
    layer: str
    operator: str
    error: float


def errors_by_layer(runner: FileRunner, compare: Compare) -> list[LayerError]:
    """On the example, after the last node of each module that has a counterpart."""
    ends = []
    for layer, nodes in itertools.groupby(runner.nodes(), layer_of):
        ends += list(nodes)[-1 if layer else 0 :]
    eager = _EagerValues(runner, runner.example.tensors)
    values = runner.values(ends, runner.example.tensors)
    errors = []
    for node in ends:
        value = values.get(node.output[0])
        if value is None or not value.is_floating_point() or not _is_telling(value):
            continue
        nearest = eager.nearest(value)
        if nearest is not None and (error := compare(value, nearest)[0]) <= _FURTHEST_COUNTERPART:
            errors.append(LayerError(layer_of(node) or node.name, node.op_type, error))
    return errors


def locate_divergence(
    runner: FileRunner, inputs: Sequence[torch.Tensor], output: str, compare: Compare
) -> str:
    """Names the first node on the way to `output` after which no value is one of PyTorch's."""
    nodes = runner.nodes()
    eager = _EagerValues(runner, inputs)
    values = runner.values(nodes, inputs)
    wanted = runner.wanted(inputs)[[port.name for port, _ in runner.outputs].index(output)]
    if output in values and not compare(values[output], wanted)[1]:
        return (
            f"The nodes agree when each is run apart: {runner.runtime_name}'s fusion of them is "
            "the cause."
        )

    def agrees(name: str) -> bool:
        if name == output or name not in values or not _is_telling(values[name]):
            return False
        nearest = eager.nearest(values[name])
        return nearest is not None and not compare(values[name], nearest)[1]

    flowing = {port.name for port, _ in runner.inputs}
    for node in nodes:
        if flowing.intersection(_data_inputs(node)):
            flowing.update(node.output)
    needed = {output}
    sound: set[str] = set()
    suspects: list[onnx.NodeProto] = []
    for node in reversed(nodes):
        if sound.intersection(node.output) or any(map(agrees, flowing.intersection(node.output))):
            sound.update(_data_inputs(node))
        elif needed.intersection(node.output):
            needed.update(_data_inputs(node))
            suspects.insert(0, node)
    # A node whose kind of result PyTorch never has is only a step within one operator.
    likely = [
        node
        for node in suspects
        if any(x in flowing and x in values and eager.has_kind(values[x]) for x in node.output)
    ]
    if not suspects:
        return ""
    return f"The first node that diverges is {_describe((likely or suspects[-1:])[0])}."


def _describe(node: onnx.NodeProto) -> str:
    metadata = metadata_of(node)
    origin = "".join(
        f" {word} {metadata[key]}"
        for word, key in (("for", "symport.operator"), ("at", "symport.source"))
        if key in metadata
    )
    return f"{text(node.op_type)} {text(node.name or node.output[0])!r}{origin}"


def layer_of(node: onnx.NodeProto) -> str:
    return text(node.name).rpartition("/")[0]


def _data_inputs(node: onnx.NodeProto) -> list[str]:
    if node.op_type in ("Shape", "Size"):
        return []
    inner = (name for other in nodes_inside(node) for name in other.input)
    return [name for name in (*node.input, *inner) if name]


def _is_telling(value: torch.Tensor) -> bool:
    """A tensor of zeros or ones would find a counterpart by chance."""
    return bool(((value != 0) & (value != 1)).any()) or (
        value.numel() > _SAMPLED_ELEMENTS and bool((value != value.flatten()[0]).any())
    )


class _EagerValues(TorchDispatchMode):
    """Every tensor that one run of the model computes."""

    def __init__(self, runner: FileRunner, inputs: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self._seen: list[torch.Tensor] = []
        with self:
            runner.wanted(inputs)
        self._by_kind: dict[Any, list[torch.Tensor]] = collections.defaultdict(list)
        for tensor in self._seen:
            if tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized):
                stored = _C.as_stored([tensor])[0]
                self._by_kind[stored.shape, stored.dtype].append(stored)
        self._samples: dict[Any, torch.Tensor] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else its import would take seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func._schema.is_mutable:
            self._seen += [tensor.clone() for tensor in flat_tensors(args[:1])]
        result = func(*args, **(kwargs or {}))
        self._seen += flat_tensors(result)
        return result

    def has_kind(self, value: torch.Tensor) -> bool:
        return (value.shape, value.dtype) in self._by_kind

    def nearest(self, value: torch.Tensor) -> torch.Tensor | None:
        kind = value.shape, value.dtype
        if kind not in self._by_kind or value.numel() == 0:
            return None
        if kind not in self._samples:
            self._samples[kind] = torch.stack(list(map(_sample, self._by_kind[kind])))
        distances = (self._samples[kind] - _sample(value)).abs().amax(1)
        # Samples may tie, as those of a tensor before and after a write to a part of it do.
        close = (distances <= 2 * distances.min()).nonzero().flatten().tolist()[:_MOST_CANDIDATES]
        candidates: list[torch.Tensor] = [self._by_kind[kind][index] for index in close]
        return min(candidates, key=lambda x: float((_finite(x) - _finite(value)).abs().max()))


def _finite(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float().nan_to_num(1e30, 1e31, -1e31)


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    generator = torch.Generator().manual_seed(0)
    places = torch.randint(tensor.numel(), (_SAMPLED_ELEMENTS,), generator=generator, device="cpu")
    return _finite(tensor.reshape(-1)[places])
