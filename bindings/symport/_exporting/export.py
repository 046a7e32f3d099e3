"""symport.export."""

import functools
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch

from .. import _C
from .._custom.named_calls import named_call
from .._errors import ExportError, UsageError, warn
from .._inputs.dynamic_shapes import DynamicAxes, InputAxes, axes_by_name, input_axes
from .._inputs.example import Example
from .._runtime.session import library_path
from .._runtime.targets import ONNX_RUNTIME, target_named
from .._scopes import in_own_scope
from . import html_report, model_remarks, option_checks
from .export_route import compare_routes
from .exported_model import ExportedModel, Source, has_weights_as_inputs, write
from .option_checks import Destination, choice
from .precision_options import calibration_items, precision
from .progress import progress
from .report import Guard, Loss, Report
from .runtime_check import runs_in_target, runtime_for


@in_own_scope
def export(
    model: Any,
    args: Any = (),
    f: Destination | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: DynamicAxes | None = None,
    dynamic_shapes: Any = None,
    opset_version: int | None = None,
    verify: bool | Literal["onnxruntime"] = True,
    verify_inputs: Sequence[Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    check_assertions: bool = True,
    vouch: Sequence[str] | None = None,
    target: str | None = None,
    dtype: torch.dtype | str | None = None,
    quantize: Literal["int8", "int8-static", "int4"] | None = None,
    calibration: Iterable[Any] | None = None,
    max_kl: float | None = None,
    min_cosine: float | None = None,
    custom_ops: Literal["allow", "forbid", "named"] = "allow",
    library: str | os.PathLike[str] | None = None,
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
    report: bool | str | os.PathLike[str] = False,
    artifacts_dir: str | os.PathLike[str] = ".",
    verbose: bool | None = None,
    **others: Any,
) -> Report:
    """Exports `model(*args, **kwargs)` to the ONNX file `f`, and verifies it against PyTorch.

    The arguments that `torch.onnx.export` also has mean the same. docs/api.md describes them all.
    Without `f`, the result is an `ExportedModel`, which can be saved.
    Raises `ExportError`, and writes nothing, rather than write a file that it knows to be wrong.
    """
    given = dict(locals())
    given |= given.pop("others") | {"report": False, "verbose": False, "_keep_graph": False}
    # The hook wants a result that can be saved again, as PyTorch's is.
    keeps_graph = others.pop("_keep_graph", False) or f is None
    names_weights = others.pop("_name_weights", False)
    caches, data_suffix = others.pop("_caches", []), others.pop("_data_suffix", None)
    option_checks.refuse_unhonoured(others)
    chosen = None if target is None else target_named(target)
    lowered = precision(dtype, quantize, calibration, max_kl, min_cosine)
    if lowered and (keep_initializers_as_inputs or not export_params):
        raise UsageError("dtype and quantize change the weights, so those cannot be inputs")
    library = None if library is None else library_path(library)
    if library and chosen and chosen.key != ONNX_RUNTIME:
        raise UsageError(f"a library is for ONNX Runtime, and the target is {chosen.title}")
    path = None if f is None else option_checks.check_destination(f, external_data)
    page_path = option_checks.report_path(report, artifacts_dir, path)
    example = Example.of(
        model,
        args,
        kwargs=kwargs,
        input_names=input_names,
        output_names=output_names,
        dynamic_axes=dynamic_axes,
        names_weights=names_weights,
        **others,
    )
    example.refuse_arrays()
    program = example.program
    axes = input_axes(example, dynamic_axes, dynamic_shapes)

    opsets = option_checks.custom_opsets(custom_opsets)
    options = _C.ExportOptions()
    options.caches = caches
    if chosen:
        options.target = f"{chosen.key}:{chosen.release[0]}.{chosen.release[1]}"
        options.opset = min(options.opset, chosen.newest_opset)
    if opset_version is not None:
        options.opset = option_checks.opset(opset_version)
    options.verify = bool(choice("verify", verify, (True, False, "onnxruntime")))
    options.defers_to_runtime = True
    choice("custom_ops", custom_ops, ("allow", "forbid", "named"))
    options.allow_custom_nodes = custom_ops != "forbid"
    options.names_custom_nodes = custom_ops == "named" or library is not None
    options.name_call = named_call
    options.state_as_io = choice("state", state, ("refuse", "io")) == "io"
    options.check_assertions = choice("check_assertions", check_assertions, (True, False))
    program.vouched.extend(option_checks.vouched_lines(vouch))
    options.vouched = [_C.Location(*line) for line in program.vouched]
    options.optimize = bool(optimize)
    options.fold_weights = bool(
        do_constant_folding and export_params and not keep_initializers_as_inputs
    )
    options.tolerance = option_checks.tolerance(rtol, atol)
    extra = list(map(example.tensors_like, option_checks.verify_inputs(verify_inputs, verify)))
    samples = [example.tensors, *extra]
    if calibration is not None:
        given["calibration"] = items = calibration_items(calibration)
        # A loader gives each batch as a list.
        takes_list = any(isinstance(x, list) for x in program.arguments[0])
        items = [tuple(x) if isinstance(x, list) and not takes_list else x for x in items]
        samples = [example.tensors_like(item, "calibration") for item in items]

    writing = _C.WriteOptions()
    writing.external_data = None if external_data is None else bool(external_data)
    writing.data_suffix = data_suffix or writing.data_suffix
    writing.export_params = bool(export_params)
    writing.keep_initializers_as_inputs = bool(keep_initializers_as_inputs)
    writing.source_locations = bool(source_locations)

    in_training = option_checks.wants_training(training, others.get("dynamo"))
    with (
        example.exclusive(in_training, in_onnx_export),
        progress() as step,
    ):
        options.progress = step
        while True:
            start = time.monotonic()
            try:
                exported = _export_with_axes(example, axes, extra, options, writing)
                vouched = model_remarks.vouched_guards(program, program.refuse_python_state())
            except ExportError as error:
                error.args = (model_remarks.explain_refusal(program, str(error)),)
                raise
            _name_outputs(exported, example, dynamic_axes or {})
            _name_weights(exported, example, writing)
            exported.set_custom_opsets(opsets)
            for guard in vouched:
                exported.add_vouched(f"{guard.condition} ({Path(guard.place).name})")
            runtime = runtime_for(chosen, library, exported.input_names, time.monotonic() - start)
            place = None if lowered else path
            commit, retry = (
                exported.verify_file(runtime, options, place, writing) if verify else (None, None)
            )
            if not retry:
                break
            options = retry
        if lowered:
            commit = exported.lower_precision(lowered, samples, runtime, options, path, writing)
        exported.forget_trials()
        fields = exported.report
        fields["losses"] = [Loss(*loss) for loss in fields["losses"]]
        if chosen:
            fields["target"] = chosen.title
        if chosen and chosen.key != ONNX_RUNTIME and not (verify and runs_in_target(chosen)):
            fields["runtime"] += f" For {chosen.title}, the file was only held to the table."
        guards = [*(Guard(*guard) for guard in fields.pop("guards")), *vouched]
        ports = exported.input_names, exported.output_names
        result = Report(path, options.opset, *ports, **fields, guards=guards)
        result.repairs.extend(model_remarks.repairs(program))
        result.notes.extend(model_remarks.notes(program, in_onnx_export))
        result.warnings.extend(
            model_remarks.warnings(program, training is None and in_training is None)
        )
        if verify:
            result.warnings.extend(compare_routes(program, example.tensors, options.tolerance))
        if page_path:
            step("measuring the error by layer")
            text = html_report.render(result, exported, example)
            commit_page = _C.stage_file(page_path, text.encode("utf-8", "backslashreplace"))
        step("writing")
        if commit:
            commit()
        elif f is not None:
            write(exported, f, writing)
        if page_path:
            commit_page()
        if keeps_graph:
            again = functools.partial(export, **given)
            source = Source(exported, example, options, writing, in_training, again)

    _warn(result)
    if verbose:
        print(result)
    if not keeps_graph:
        return result
    return ExportedModel(**vars(result), _source=source)


def _export_with_axes(
    example: Example,
    axes: InputAxes,
    extra: list[list[torch.Tensor]],
    options: "_C.ExportOptions",
    writing: "_C.WriteOptions",
) -> "_C.Exported":
    """Again, if some Dim.AUTO proves to be static, or if the run shows weights to name."""
    program = example.program
    name_weights = program.name_other_weights if has_weights_as_inputs(writing) else lambda: None
    name_weights()
    while True:
        options.inputs, options.axis_rules = axes.specs(example), axes.rules
        options.optional_axes = sorted(axes.optional)
        weight_count = len(program.weights)
        exported = _export_program(example, extra, options)
        name_weights()
        is_settled = not axes.settle(exported.report["unverified_axes"])
        if not writing.export_params:
            model_remarks.refuse_packed_weights(program)
        if is_settled and len(program.weights) == weight_count:
            return exported


def _export_program(
    example: Example, extra: list[list[torch.Tensor]], options: "_C.ExportOptions"
) -> "_C.Exported":
    program = example.program
    while True:
        try:
            return _C.export_program(program, example.tensors, extra, options)
        except RuntimeError as error:
            if not program.enable_gradients(error):
                raise


def _name_outputs(exported: "_C.Exported", example: Example, dynamic_axes: DynamicAxes) -> None:
    results = example.program.outputs or []
    names = example.name_outputs(results, taken=exported.input_names)
    known = [*exported.input_names, *names]
    if unknown := [
        name for name in dynamic_axes if name not in [*known, *example.weight_names.values()]
    ]:
        raise UsageError(
            f"dynamic_axes names {unknown[0]!r}, but the inputs and outputs are {known}"
        )
    exported.name_outputs(names, axes_by_name(dynamic_axes, names, results))


def _name_weights(exported: "_C.Exported", example: Example, writing: "_C.WriteOptions") -> None:
    program = example.program
    # A constant without a name stays in the file.
    unnamed = []
    if has_weights_as_inputs(writing):
        # No input can take a sparse tensor.
        sparse = [name for name, x in program.weights.items() if x.layout != torch.strided]
        members = (f"{name}.{part}" for name in sparse for part in ("indices", "values"))
        unnamed = [*program.plain_attributes(), *members]
    exported.rename_weights({**dict.fromkeys(unnamed, ""), **example.weight_names})
    writing.weight_order = [example.weight_names.get(name, name) for name in program.weights]


def _warn(report: Report) -> None:
    messages = list(report.warnings)
    if report.checks:
        conditions = "; ".join(report.checks)
        limits = (x for x in report.guards if any(c.startswith(x.condition) for c in report.checks))
        reasons = dict.fromkeys(x.how for x in limits if x.ending == "checked" and ": " in x.how)
        message = f"The file raises, where PyTorch would answer, unless: {conditions}"
        message += "".join(f"\n{how[0].upper()}{how[1:]}." for how in reasons)
        messages.append(model_remarks.with_sources(message))
    if report.custom_nodes:
        nodes = "; ".join(report.custom_nodes)
        messages.append(f"The file has custom nodes: {nodes}. {report.needs}")
    for message in messages:
        warn(message)
