"""Opens a file in ONNX Runtime so that symport's custom nodes run."""

import contextlib
import mmap
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx
import onnxruntime as ort
import torch

from .._calls import (
    Function,
    FunctionCall,
    MissingFunction,
    qualified_name,
    remembered_function,
)
from .._errors import UsageError
from .._protos import nodes_inside, text_attribute
from .host import FunctionHost, runtime_library
from .stand_ins import STAND_IN_KEY, swap_stand_ins

_DATA_FOLDER_KEY = "session.model_external_initializers_file_folder_path"


def session(
    model: str | os.PathLike[str] | bytes,
    functions: Iterable[Function] | Mapping[str, Function] = (),
    *,
    providers: Sequence[str | tuple[str, dict[str, Any]]] | None = None,
    options: ort.SessionOptions | None = None,
    library: str | os.PathLike[str] | None = None,
) -> ort.InferenceSession:
    """An ONNX Runtime session that can run the custom nodes of a file, or of its bytes.

    Nothing is imported or loaded because the file names it. Dispatcher operators must be loaded
    already. Python functions are those that this process has exported, or else `functions`:
    autograd.Function classes and functions marked with `opaque`, matched by name, or a mapping from
    the names in the file. A missing one raises LookupError.

    `providers` defaults to the CPU. The runtime library is registered with `options`.

    `library` is one of operators for ONNX Runtime, as `symport kernels` makes. It must then have
    each named node of the file, and none is left to PyTorch.
    """
    options = options or ort.SessionOptions()
    options.register_custom_ops_library(runtime_library())
    source = model if isinstance(model, bytes) else os.fspath(model)
    opener = _Opener(KnownFunctions(functions), options, providers or ["CPUExecutionProvider"])
    if library is not None:
        options.register_custom_ops_library(library_path(library))
        return opener.open(source)
    return opener.open_swapped(source) if _has_stand_ins(source) else opener.open(source)


def library_path(library: Any) -> str:
    """Absolute, or else the system would search for it."""
    if not isinstance(library, str | os.PathLike) or not os.path.isfile(library):
        raise UsageError(f"the library {library} is not a file. Build it, and name its .so file.")
    return os.path.abspath(library)


class KnownFunctions:
    """Finds the function for a name in a file. The caller's come before this process's exports."""

    def __init__(
        self, given: Iterable[Function] | Mapping[str, Function], caller: str = "symport.session"
    ) -> None:
        self._caller = caller
        self._named = dict(given) if isinstance(given, Mapping) else {}
        self._listed = [] if isinstance(given, Mapping) else list(dict.fromkeys(given))
        self._claims: dict[Function, str] = {}

    def restore(self, name: str, arguments: str) -> FunctionCall:
        function = self._named.get(name) or self._match(name) or remembered_function(name)
        if function is None:
            raise MissingFunction(
                f"the model calls the Python function {name}, which this process has not "
                f"exported. Import it, and pass it in {self._caller}(path, functions=[...])."
            )
        return FunctionCall.restore(function, arguments)

    def _match(self, name: str) -> Function | None:
        stem = name.partition("#")[0]
        found = [f for f in self._listed if qualified_name(f) == stem]
        # A script's functions have another module once they are imported, and the reverse.
        found = found or [f for f in self._listed if _same_but_for_main(qualified_name(f), stem)]
        if not found:
            return None
        if len(found) > 1 or self._claims.setdefault(found[0], name) != name:
            raise MissingFunction(
                f"more than one function is called {stem}. Say which is which, with "
                f"{self._caller}(path, functions={{{name!r}: ...}})."
            )
        return found[0]


def _same_but_for_main(first: str, second: str) -> bool:
    return any(
        script.startswith("__main__.") and other.endswith(script.removeprefix("__main__"))
        for script, other in ((first, second), (second, first))
    )


class _Session(ort.InferenceSession):
    def __init__(self, host: FunctionHost, *args: Any) -> None:
        self._function_host = host
        with host.installed():
            super().__init__(*args)

    def set_providers(self, *args: Any, **kwargs: Any) -> None:
        """This creates the kernels anew."""
        with self._function_host.installed():
            super().set_providers(*args, **kwargs)


class _Opener:
    def __init__(
        self, functions: KnownFunctions, options: ort.SessionOptions, providers: Sequence[Any]
    ) -> None:
        self._functions, self._options, self._providers = functions, options, providers

    def open(self, source: str | bytes) -> ort.InferenceSession:
        host = FunctionHost(self._functions.restore)
        try:
            return _Session(host, source, self._options, self._providers)
        except Exception:
            if host.refusal is not None:
                raise host.refusal from None
            raise

    def open_swapped(self, source: str | bytes) -> ort.InferenceSession:
        """Leaves to ONNX Runtime the nodes that it knows, or that have no stand-in at hand."""
        if isinstance(source, bytes):
            model = onnx.load_from_string(source)
        else:
            model = onnx.load(source, format="protobuf", load_external_data=False)
            set_data_folder(self._options, model, source)

        def is_needed(stand_in: onnx.NodeProto, nodes: list[onnx.NodeProto]) -> bool:
            return not all(map(_runtime_may_know, nodes)) and self._can_run(stand_in)

        swapped = swap_stand_ins(model, is_needed)
        try:
            return self.open(model.SerializeToString() if swapped else source)
        except Exception:
            if not swap_stand_ins(model, lambda *_: True):
                raise
        # Either this works, or its error names the function or operator that is missing.
        return self.open(model.SerializeToString())

    def _can_run(self, stand_in: onnx.NodeProto) -> bool:
        if stand_in.op_type == "Operator":
            name, overload = (text_attribute(stand_in, key) for key in ("operator", "overload"))
            with contextlib.suppress(RuntimeError):
                torch._C._dispatch_find_schema_or_throw(name, overload)
                return True
        else:
            name, arguments = (text_attribute(stand_in, key) for key in ("function", "arguments"))
            with contextlib.suppress(MissingFunction):
                self._functions.restore(name, arguments)
                return True
        return False


def _runtime_may_know(node: onnx.NodeProto) -> bool:
    nodes = [node, *nodes_inside(node)]
    return all(not n.domain or n.domain.startswith(("ai.onnx", "com.microsoft")) for n in nodes)


def quiet_options() -> ort.SessionOptions:
    """For a caller that handles ONNX Runtime's errors, which it would otherwise also print."""
    options = ort.SessionOptions()
    options.log_severity_level = 4
    return options


def set_data_folder(options: ort.SessionOptions, model: onnx.ModelProto, path: str) -> None:
    if any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer)):
        options.add_session_config_entry(_DATA_FOLDER_KEY, os.path.dirname(os.path.abspath(path)))


def _has_stand_ins(source: str | bytes) -> bool:
    """Searches without parsing, which would copy the weights."""
    mark = STAND_IN_KEY.encode()
    if isinstance(source, bytes):
        return mark in source
    if os.path.getsize(source) == 0:
        return False
    with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as view:
        return view.find(mark) >= 0
