"""symport verify."""

import argparse
import contextlib
import dataclasses

import torch

from .._calls import Function, remembered_functions
from .._capture.model_state import ModelState, module_of
from .._errors import ExportError, UsageError
from .._exporting.export import export
from .._exporting.option_checks import tolerance
from .._files.conformance import Conformance, check_file
from .._files.file_summary import FileSummary, summarize
from .._runtime.session import library_path
from .._runtime.targets import runtime_named
from .input_specs import InputSpec
from .inputs import apply_inputs, naming_the_example
from .outcome import Exit, Outcome
from .saved_files import has_suffix
from .sources import load_subject
from .subject import Subject


def run(arguments: argparse.Namespace) -> Outcome:
    if has_suffix(arguments.model, ".onnx") and not has_suffix(arguments.file, ".onnx"):
        raise UsageError(f"the file comes first: symport verify {arguments.model} {arguments.file}")
    summary = summarize(arguments.file)
    runtime = runtime_named(arguments.runtime)
    library = library_path(arguments.library) if arguments.library else None
    subject = load_subject(arguments)
    try:
        declared = _declared_inputs(summary, subject)
    except UsageError:
        if not (arguments.input or subject.has_example):
            raise
        declared = []
    subject = apply_inputs(subject, arguments, declared)
    with naming_the_example(subject):
        result = check_file(
            arguments.file,
            subject.example(),
            sizes=arguments.sizes,
            # A hub model's axes are symport's own choice, which another exporter need not share.
            dynamic_axes=subject.dynamic_axes if arguments.input or arguments.dynamic else {},
            tolerance=tolerance(arguments.rtol, arguments.atol),
            functions=_functions_of(subject) if summary.custom_nodes else (),
            left_out=arguments.without_outputs,
            runtime=runtime,
            library=library,
        )
    result.notes += [f"Note: {note}" for note in subject.notes]
    data = {"path": arguments.file, "agrees": result.agrees, **dataclasses.asdict(result)}
    text = _text(arguments, result, runtime.title if runtime else "ONNX Runtime")
    return Outcome(data, text, Exit.DONE if result.agrees else Exit.REFUSED)


def _functions_of(subject: Subject) -> list[Function]:
    """The Python functions that custom nodes may call: those that an export of the model meets."""
    with contextlib.suppress(ExportError):
        export(subject.model, subject.args, kwargs=subject.keywords, verify=False, state="io")
    return remembered_functions()


def _text(arguments: argparse.Namespace, result: Conformance, runtime: str) -> str:
    verdict = "differs from" if result.differs else "agrees with"
    if result.gap and not result.differs:
        verdict = "is not shown to agree with"
    return f"{arguments.file} {verdict} {arguments.model} in {runtime}.\n{result}"


def _declared_inputs(summary: FileSummary, subject: Subject) -> list[InputSpec]:
    """Dynamic axes get a size of 2 if they come first, and otherwise one that suits the rank."""
    chosen: dict[str, int] = {}
    specs = []
    weights = ModelState(module_of(subject.model)).weights
    for port in summary.inputs:
        if port.name in weights:  # state, or a weight that the file was written without
            continue
        dtype = getattr(torch, port.dtype, None)
        if port.shape is None or not isinstance(dtype, torch.dtype):
            raise UsageError(f"nothing can be drawn for the file's input {port}; give --input")
        axes = port.dynamic_axes()
        for index, name in axes.items():
            chosen.setdefault(name, 2 if index == 0 else 64 if len(port.shape) > 3 else 16)
        sizes = [x if isinstance(x, int) else chosen[axes[i]] for i, x in enumerate(port.shape)]
        specs.append(InputSpec(port.name, dtype, tuple(sizes), {}))
    return specs
