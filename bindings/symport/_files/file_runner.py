"""Any ONNX file in a runtime, as a function of its model's tensors."""

import os
import tempfile
from collections.abc import Collection, Sequence
from typing import Any

import onnx
import onnxruntime as ort
import torch

from .. import _C
from .._calls import Function
from .._errors import UsageError
from .._inputs.example import Example
from .._protos import metadata_of
from .._runtime.session import quiet_options, session, set_data_folder
from .._runtime.session_io import run_session
from .._runtime.stand_ins import GROUP_KEY
from .._runtime.targets import answers_in
from .file_summary import FileSummary, Port
from .onnx_file import read_model

_MOST_SECONDS = 3600


class RuntimeFailure(Exception):
    """The runtime does not load the file, or does not run it."""


class FileRunner:
    """Pairs inputs and outputs by name where the model has all the file's, and else by position.

    It is used while the example's program is ready.
    """

    def __init__(
        self,
        summary: FileSummary,
        example: Example,
        functions: Sequence[Function] = (),
        left_out: Collection[str] = (),
        *,
        runtime: "_C.Target | None" = None,
        library: str | None = None,
    ) -> None:
        self._runtime, self._library = runtime, library
        self.runtime_name = runtime.title if runtime else "ONNX Runtime"
        self.summary, self.example, self._functions = summary, example, functions
        example.program.name_other_weights()
        weights = example.program.weights
        # State, and weights that the file was written without.
        self._weights = {
            port.name: weights[port.name]
            for port in summary.inputs
            if port.name in weights and port.name not in example.names
        }
        ports = [port for port in summary.inputs if port.name not in self._weights]
        self.inputs = self._pair("inputs", ports, example.names)
        self.lacking_inputs = _unpaired(example.names, self.inputs)
        self._check_types()
        states = {f"{name}.next" for name in self._weights}
        ports = [port for port in summary.outputs if port.name not in states]
        results = example.program.learn_outputs(len(ports))
        names = example.name_outputs(results, taken=())
        if unknown := [name for name in left_out if name not in names]:
            raise UsageError(f"the model has no output {unknown[0]!r}; it has {', '.join(names)}")
        kept = [name for name in names if name not in left_out]
        pairs = self._pair("outputs", ports, kept)
        self.outputs = [(port, names.index(kept[index])) for port, index in pairs]
        self.lacking_outputs = _unpaired(kept, pairs)
        self._session: ort.InferenceSession | None = None

    def _pair(self, kind: str, ports: list[Port], names: list[str]) -> list[tuple[Port, int]]:
        if ports and all(port.name in names for port in ports):
            return [(port, names.index(port.name)) for port in ports]
        if len(ports) != len(names):
            raise UsageError(
                f"the {kind} of {self.summary.path} are {[port.name for port in ports]}, and "
                f"cannot be paired with the model's, which are {names}"
            )
        return [(port, index) for index, port in enumerate(ports)]

    def _check_types(self) -> None:
        stored = _C.as_stored(self.example.tensors)
        for port, index in self.inputs:
            tensor = stored[index]
            given = Port(port.name, str(tensor.dtype).removeprefix("torch."), list(tensor.shape))
            fits = port.shape is None or (
                len(port.shape) == tensor.dim()
                and all(
                    not isinstance(declared, int) or declared == size
                    for declared, size in zip(port.shape, tensor.shape, strict=True)
                )
            )
            if given.dtype != port.dtype or not fits:
                raise UsageError(f"{self.summary.path} takes {port}, but the example is {given}")

    def wanted(self, inputs: Sequence[torch.Tensor], seed: int = 0) -> list[torch.Tensor]:
        """Eager's results, in the file's order."""
        results = self.example.program.run([tensor.detach().clone() for tensor in inputs], seed)
        return [results[index] for _, index in self.outputs]

    def run(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        names = [port.name for port, _ in self.outputs]
        if self._runtime:
            given = self._run_elsewhere(self._runtime, self.summary.path, inputs)
            by_name = dict(zip((port.name for port in self.summary.outputs), given, strict=True))
            return [by_name[name] for name in names]
        self._session = self._session or self._open(self.summary.path, quiet_options())
        outputs = self._run(self._session, names, inputs)
        for (port, _), output in zip(self.outputs, outputs, strict=True):
            if output is None:
                raise UsageError(f"only tensors of numbers can be compared, and not {port}")
        return outputs

    def nodes(self) -> list[onnx.NodeProto]:
        return list(read_model(self.summary.path).graph.node)

    def values(
        self, nodes: Sequence[onnx.NodeProto], inputs: Sequence[torch.Tensor]
    ) -> dict[str, torch.Tensor]:
        """What these nodes give. The runtime then fuses none of them."""
        model = read_model(self.summary.path)
        names = [
            name
            for node in nodes
            if self._library or GROUP_KEY not in metadata_of(node)
            for name in filter(None, node.output)
        ]
        if not names:
            return {}
        declared = {output.name for output in model.graph.output}
        model.graph.output.extend(onnx.ValueInfoProto(name=x) for x in names if x not in declared)
        if self._runtime:
            onnx.load_external_data_for_model(model, os.path.dirname(self.summary.path))
            with tempfile.TemporaryDirectory(prefix="symport-") as folder:
                onnx.save(model, path := os.path.join(folder, "model.onnx"))
                given = self._run_elsewhere(self._runtime, path, inputs)
            return dict(zip((x.name for x in model.graph.output), given, strict=True))
        options = quiet_options()
        # Some of its fusions remove a node although its value is asked for.
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        set_data_folder(options, model, self.summary.path)
        values = self._run(self._open(model.SerializeToString(), options), names, inputs)
        return {name: x for name, x in zip(names, values, strict=True) if x is not None}

    def _feed(self, inputs: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
        return {port.name: inputs[index] for port, index in self.inputs} | self._weights

    def _run_elsewhere(
        self, runtime: "_C.Target", path: str, inputs: Sequence[torch.Tensor]
    ) -> list[torch.Tensor]:
        ((outcome, outputs, why),) = answers_in(runtime, path, [self._feed(inputs)], _MOST_SECONDS)
        if outcome == _C.Outcome.OUTPUTS:
            return outputs
        verb = "does not load it" if outcome == _C.Outcome.NOT_LOADED else "raises"
        raise RuntimeFailure(f"{runtime.title} {verb}: {why}")

    def _run(
        self, runtime: ort.InferenceSession, names: list[str], inputs: Sequence[torch.Tensor]
    ) -> list[Any]:
        try:
            return run_session(runtime, self._feed(inputs), names)
        except Exception as error:
            raise RuntimeFailure(f"ONNX Runtime raises: {str(error).strip()}") from error

    def _open(self, source: str | bytes, options: ort.SessionOptions) -> ort.InferenceSession:
        try:
            return session(source, self._functions, options=options, library=self._library)
        except Exception as error:
            raise RuntimeFailure(f"ONNX Runtime does not load it: {str(error).strip()}") from error


def _unpaired(names: Sequence[str], pairs: Sequence[tuple[Port, int]]) -> list[str]:
    paired = {index for _, index in pairs}
    return [name for index, name in enumerate(names) if index not in paired]
