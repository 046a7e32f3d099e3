"""symport.export."""

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, Literal

import torch

from . import _C, _naming
from ._errors import ExportError, ExportWarning
from ._model_state import preserved_generators, training_mode
from ._options import check_destination, choice, refuse_unhonoured, wants_training
from ._program import Program
from ._report import HOW_TO_RUN_CUSTOM_NODES, Report
from ._runtime_check import verify_in_onnxruntime
from ._structure import tensor_leaves

# An export patches PyTorch and seeds the global generators, so exports take turns.
_turn = threading.RLock()


def export(
    model: Callable[..., Any],
    args: Any = (),
    f: str | os.PathLike[str] | IO[bytes] | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: _naming.DynamicAxes | None = None,
    dynamic_shapes: Any = None,
    opset_version: int | None = None,
    verify: bool | Literal["onnxruntime"] = True,
    verify_inputs: Sequence[Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    custom_ops: Literal["allow", "forbid"] = "allow",
    state: Literal["refuse", "io"] = "refuse",
    in_onnx_export: bool = False,
    optimize: bool = True,
    external_data: bool | None = None,
    source_locations: bool = False,
    export_params: bool = True,
    keep_initializers_as_inputs: bool | None = False,
    do_constant_folding: bool = True,
    training: Any = None,
    custom_opsets: Mapping[str, int] | None = None,
    verbose: bool | None = None,
    **others: Any,
) -> Report:
    """Exports `model(*args, **kwargs)` to the ONNX file `f`, and verifies it against PyTorch.

    The arguments that `torch.onnx.export` also has mean the same. docs/api.md describes them all.
    Raises `ExportError`, and writes nothing, rather than write a file that it knows to be wrong.
    """
    refuse_unhonoured(others)
    path = check_destination(f)
    if not callable(model):
        raise ExportError(
            f"the model must be a module or a function, and is {type(model).__name__}"
        )
    program = Program(model, *_split_arguments(args, kwargs))
    parameters = _naming.parameter_names(model, len(program.arguments[0]))
    defaults = _naming.default_input_names(program.inputs, parameters)
    inputs = _naming.choose_names("input_names", input_names, defaults, output_names or ())
    if dynamic_shapes is not None and dynamic_axes:
        raise ExportError("give either dynamic_axes or dynamic_shapes, not both")
    if dynamic_shapes is None:
        axes = _naming.axes_by_name(dynamic_axes or {}, inputs, program.inputs)
    else:
        axes = _naming.axes_by_position(
            dynamic_shapes, inputs, program.inputs, parameters, list(program.arguments[1])
        )

    options = _C.ExportOptions()
    options.inputs = [
        _C.InputSpec(name, named, not leaf.is_packed)
        for name, named, leaf in zip(inputs, axes, program.inputs, strict=True)
    ]
    if opset_version is not None:
        options.opset = choice("opset_version", opset_version, _C.OPSETS)
    options.verify = bool(choice("verify", verify, (True, False, "onnxruntime")))
    options.keep_probes = verify == "onnxruntime"
    options.allow_custom_nodes = choice("custom_ops", custom_ops, ("allow", "forbid")) == "allow"
    options.state_as_io = choice("state", state, ("refuse", "io")) == "io"
    options.optimize = bool(optimize)
    options.fold_weights = bool(
        do_constant_folding and export_params and not keep_initializers_as_inputs
    )
    if rtol is not None or atol is not None:
        options.tolerance = _C.Tolerance(
            1e-3 if rtol is None else rtol, 1e-4 if atol is None else atol
        )
    if verify_inputs and not verify:
        raise ExportError("verify_inputs has no use with verify=False")
    extra = [_verification_tensors(program, given) for given in verify_inputs or ()]

    writing = _C.WriteOptions()
    writing.external_data = external_data
    writing.export_params = bool(export_params)
    writing.keep_initializers_as_inputs = bool(keep_initializers_as_inputs)
    writing.source_locations = bool(source_locations)

    with (
        _turn,
        preserved_generators(),
        training_mode(program.module, wants_training(training)),
        program.ready(in_onnx_export),
    ):
        exported = _export_program(program, extra, options)
        program.refuse_python_state()
        _name_outputs(exported, program, output_names, dynamic_axes or {})
        exported.set_custom_opsets(dict(custom_opsets or {}))
        fields = exported.report
        if verify == "onnxruntime":
            fields["notes"] += verify_in_onnxruntime(exported, program, options)
        if path is None:
            exported.write_to_stream(f.write, writing)  # type: ignore[union-attr]
        else:
            exported.write_to_path(path, writing)

    fields["repairs"] += program.repairs
    fields["notes"] += _notes(program, in_onnx_export)
    report = Report(path, options.opset, exported.input_names, exported.output_names, **fields)
    _warn(report)
    if verbose:
        print(report)
    return report


def _split_arguments(
    args: Any, kwargs: Mapping[str, Any] | None
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    is_plain_tuple = isinstance(args, tuple) and not hasattr(args, "_fields")
    return (args if is_plain_tuple else (args,)), kwargs or {}


def _verification_tensors(program: Program, given: Any) -> list[torch.Tensor]:
    """A dict holds keyword arguments if the example has only those, or if it ends the tuple."""
    positional, keywords = program.arguments
    args, _ = _split_arguments(given, None)
    if keywords and len(args) == len(positional) + 1 and isinstance(args[-1], Mapping):
        args, keywords = (
            args[:-1],
            {name: args[-1].get(name, old) for name, old in keywords.items()},
        )
    return [leaf.value for leaf in tensor_leaves((args, keywords))]


def _export_program(
    program: Program, extra: list[list[torch.Tensor]], options: "_C.ExportOptions"
) -> "_C.Exported":
    example = [leaf.value for leaf in program.inputs]
    try:
        return _C.export_program(program, example, extra, options)
    except RuntimeError as error:
        if not program.adopt_stray_parameters(error):
            raise
    return _C.export_program(program, example, extra, options)


def _name_outputs(
    exported: "_C.Exported",
    program: Program,
    given: Sequence[str] | None,
    dynamic_axes: _naming.DynamicAxes,
) -> None:
    results = program.outputs or []
    defaults = _naming.default_output_names(results)
    names = _naming.choose_names("output_names", given, defaults, exported.input_names)
    known = [*exported.input_names, *names]
    if unknown := [name for name in dynamic_axes if name not in known]:
        raise ExportError(
            f"dynamic_axes names {unknown[0]!r}, but the inputs and outputs are {known}"
        )
    exported.name_outputs(names, _naming.axes_by_name(dynamic_axes, names, results))


def _notes(program: Program, in_onnx_export: bool) -> list[str]:
    notes = []
    if program.consulted_export_flag:
        notes.append(
            f"the model asked torch.onnx.is_in_onnx_export(), and was told {in_onnx_export}"
        )
    if dropped := _naming.default_output_names(program.dropped_outputs):
        notes.append(f"results that are Python numbers are not in the file: {', '.join(dropped)}")
    return notes


def _warn(report: Report) -> None:
    messages = list(report.warnings)
    if report.checks:
        conditions = "; ".join(report.checks)
        messages.append(f"The file raises, where PyTorch would answer, unless: {conditions}")
    if report.custom_nodes:
        nodes = "; ".join(report.custom_nodes)
        messages.append(f"The file has custom nodes: {nodes}. {HOW_TO_RUN_CUSTOM_NODES}")
    for message in messages:
        warnings.warn(message, ExportWarning, stacklevel=3)
