"""An export that has no file yet."""

import dataclasses
import functools
import io
import os
import tempfile
from collections.abc import Callable
from typing import Any

import onnx
import torch

from .. import _C
from .._errors import ExportError
from .._inputs.example import Example
from .._inputs.matching import tensors_in_place
from .._patching import turn
from .._runtime.session import session
from .._runtime.session_io import run_session
from .._scopes import in_own_scope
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
    if hasattr(stream, "flush"):
        stream.flush()


@dataclasses.dataclass
class Source:
    """The graph, and what it was made from. It is made while the model is borrowed."""

    exported: "_C.Exported"
    example: Example
    options: "_C.ExportOptions"
    writing: "_C.WriteOptions"
    training: bool | None
    export_again: Callable[..., object]  # takes the options that are to differ

    def __post_init__(self) -> None:
        program = self.example.program
        self._as_given = program.as_given
        constants = program.named_constants()
        self._names = [name for name, _ in constants]
        self._memory = [tensor.detach() for _, tensor in constants]
        # No count of writes sees those through `.data`, of a fused optimizer, or of NumPy.
        self._fingerprints = _C.fingerprints(self._memory)

    def _changed_weights(self) -> list[str]:
        rows = zip(self._names, self._fingerprints, _C.fingerprints(self._memory), strict=True)
        return [name for name, first, now in rows if now != first]

    def hold_weights(self) -> None:
        """Until the scope ends, they are those that were verified."""
        _C.hold(turn)
        if not self._changed_weights():
            return
        # A module's `train` may be what changes them, as when it merges an adapter.
        self.example.borrow(self.training, in_onnx_export=False)
        _refuse_changes(self._changed_weights())

    def refuse_other_model(self) -> None:
        _C.Scope(self.hold_weights).run()
        names = self._as_given.changed_attributes()
        is_mode_set = self.training is not None
        _refuse_changes([x for x in names if not (is_mode_set and x.endswith("training"))])


def _refuse_changes(names: list[str]) -> None:
    if names:
        what = repr(names[0]) if names[0] else "a tensor that the model reads"
        raise ExportError(f"{what} has changed since the export; export again")


def has_weights_as_inputs(options: "_C.WriteOptions") -> bool:
    return options.keep_initializers_as_inputs or not options.export_params


@dataclasses.dataclass(frozen=True, repr=False)
class ExportedModel(Report):
    """A Report that also holds the graph. It refers to the model's weights, and has no copy."""

    _source: Source

    @in_own_scope
    def save(
        self,
        destination: Destination,
        *,
        include_initializers: bool | None = None,
        keep_initializers_as_inputs: bool | None = None,
        external_data: bool | None = None,
    ) -> None:
        """Writes the file. An option that is left out is as it was in the export."""
        source = self._source
        options = _C.WriteOptions(source.writing)
        if check_destination(destination) is None:
            options.external_data = None
        if include_initializers is not None:
            options.export_params = bool(include_initializers)
        if keep_initializers_as_inputs is not None:
            options.keep_initializers_as_inputs = bool(keep_initializers_as_inputs)
        if external_data is not None:
            options.external_data = bool(external_data)
        if has_weights_as_inputs(options) and not has_weights_as_inputs(source.writing):
            # This graph has weights that were computed from the model's, which nobody could feed.
            source.refuse_other_model()
            source.export_again(
                f=destination,
                export_params=options.export_params,
                keep_initializers_as_inputs=options.keep_initializers_as_inputs,
                external_data=options.external_data,
            )
        else:
            source.hold_weights()
            write(source.exported, destination, options)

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
        """Runs the graph in ONNX Runtime on the model's arguments, and gives its flat outputs.

        The inputs for state follow those, or go by their names.
        """
        example = self._source.example
        states = self.inputs[len(example.names) :]
        feed = {name: kwargs.pop(name) for name in states if name in kwargs}
        by_position = [name for name in states if name not in feed]
        if (count := len(args) - len(by_position)) < 0:
            raise TypeError(f"the graph takes {self.inputs}, and got {len(args)} by position")
        feed.update(zip(by_position, args[count:], strict=True))
        args, keywords = (args[:count], kwargs) if kwargs else example.split(args[:count])
        tensors = tensors_in_place(example.program, args, keywords)
        feed.update(zip(example.names, tensors, strict=True))
        runtime, _ = self._session
        return tuple(run_session(runtime, feed))

    @functools.cached_property
    def _session(self) -> tuple[Any, object]:
        """With the folder of its file, which is removed when nothing refers to it."""
        folder = tempfile.TemporaryDirectory()
        self.save(path := os.path.join(folder.name, "model.onnx"), include_initializers=True)
        return session(path), folder
