"""An export that has no file yet."""

import dataclasses
import functools
import io
import os
import tempfile
from typing import Any

import onnx
import torch

from .. import _C
from .._capture.model_state import Writes
from .._errors import ExportError
from .._inputs.example import Example
from .._runtime.session import session
from .._runtime.session_io import run_session
from .._structure import array_leaves
from .option_checks import Destination, check_destination
from .report import Report


def write(exported: "_C.Exported", f: Destination, options: "_C.WriteOptions") -> None:
    if (path := check_destination(f, options.external_data)) is not None:
        return exported.write_to_path(path, options)
    stream: Any = f

    def write_all(content: bytes) -> None:
        count = stream.write(content)
        # Only a stream without a buffer takes less than it is given.
        while isinstance(stream, io.RawIOBase) and count != len(content):
            content = content[count or 0 :]
            count = stream.write(content)

    exported.write_to_stream(write_all, options)


@dataclasses.dataclass
class Source:
    """The graph, and what it was made from."""

    exported: "_C.Exported"
    example: Example
    options: "_C.ExportOptions"
    writing: "_C.WriteOptions"

    def __post_init__(self) -> None:
        self.writes = Writes(self.example.program.weights)


@dataclasses.dataclass(frozen=True, repr=False)
class ExportedModel(Report):
    """A Report that also holds the graph. It refers to the model's weights, and has no copy."""

    _source: Source

    def save(
        self,
        destination: Destination,
        *,
        include_initializers: bool | None = None,
        keep_initializers_as_inputs: bool | None = None,
        external_data: bool | None = None,
    ) -> None:
        """Writes the file. An option that is left out is as it was in the export."""
        if changed := self._source.writes.names():
            raise ExportError(f"{changed[0]!r} has changed since the export; export again")
        options = _C.WriteOptions(self._source.writing)
        if include_initializers is not None:
            options.export_params = bool(include_initializers)
        if keep_initializers_as_inputs is not None:
            options.keep_initializers_as_inputs = bool(keep_initializers_as_inputs)
        if external_data is not None:
            options.external_data = bool(external_data)
        write(self._source.exported, destination, options)

    @property
    def model_proto(self) -> onnx.ModelProto:
        """A new copy on each use, with the weights inside."""
        self.save(file := io.BytesIO(), external_data=False)
        return onnx.load_from_string(file.getvalue())

    def optimize(self) -> None:
        """Scripts call this on PyTorch's ONNXProgram. The export has done it already."""
        if not self._source.options.optimize:
            raise ExportError("optimize() cannot follow optimize=False; export with optimize=True")

    def __call__(self, *args: Any, **kwargs: Any) -> tuple[torch.Tensor, ...]:
        """Runs the graph in ONNX Runtime on the model's arguments, and gives its flat outputs."""
        tensors = self._source.example.tensors_like((*args, kwargs) if kwargs else args)
        if len(tensors) != len(self.inputs):
            way = "; convert arrays with torch.from_numpy" if array_leaves((args, kwargs)) else ""
            raise TypeError(f"the graph takes {self.inputs}, and got {len(tensors)} tensors{way}")
        runtime, _ = self._session
        return tuple(run_session(runtime, dict(zip(self.inputs, tensors, strict=True))))

    @functools.cached_property
    def _session(self) -> tuple[Any, object]:
        """With the folder of its file, which is removed when nothing refers to it."""
        folder = tempfile.TemporaryDirectory()
        self.save(path := os.path.join(folder.name, "model.onnx"), include_initializers=True)
        return session(path), folder
